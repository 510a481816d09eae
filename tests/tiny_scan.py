"""A small grammar of our own, written in the layout of SCAN's files."""

import itertools

VERBS = {"hop": "HOP", "jump": "JUMP", "sit": "SIT"}
PHRASES = {verb: [action] for verb, action in VERBS.items()}
PHRASES |= {f"{verb} again": [action] * 2 for verb, action in VERBS.items()}
COMMANDS = PHRASES | {
    f"{a} then {b}": PHRASES[a] + PHRASES[b] for a, b in itertools.product(PHRASES, repeat=2)
}


def write_scan(folder):
    """Two splits. As in SCAN, add-jump's training file has "jump" only alone, and many times."""
    with_jump = [command for command in COMMANDS if "jump" in command and command != "jump"]
    for subfolder, split, test, repeats in (
        ("add_prim_split", "addprim_jump", with_jump, ["jump"] * 5),
        ("simple_split", "simple", [*COMMANDS][6::3], []),
    ):
        train = [command for command in COMMANDS if command not in test] + repeats
        (folder / subfolder).mkdir(parents=True)
        for kind, commands in {"train": train, "test": test}.items():
            lines = (f"IN: {c} OUT: {' '.join(COMMANDS[c])}\n" for c in commands)
            (folder / subfolder / f"tasks_{kind}_{split}.txt").write_text("".join(lines))
    return folder
