"""One arm's curriculum in one world, with the world's two sealed tests."""

import itertools
from collections.abc import Sequence

import pandas as pd

from common.study import Generated, Split, stream
from transfer_placebo import lessons
from transfer_placebo.audit import audit_curricula, audit_tests
from transfer_placebo.lessons import Row
from transfer_placebo.recipe import PLACEBO_OF, TARGET_LESSONS, Arm, Curriculum
from transfer_placebo.worlds import Domain, Nested, World, draw_world

UNSEEN_SOURCE = 80  # expressions in the test of the source skill
Expressions = Sequence[tuple[Domain, Nested]]


def generate(curriculum: Curriculum) -> Generated:
    arm, world = curriculum.arm, draw_world(curriculum.seed, curriculum.world, curriculum.domains)
    target_lessons, target_test = _lessons_and_test(
        curriculum, [world.target], TARGET_LESSONS, None
    )
    source_lessons, source_test = _lessons_and_test(
        curriculum, world.sources, curriculum.lessons, UNSEEN_SOURCE
    )
    taught = target_lessons if arm in (Arm.TARGET_STRUCTURE, Arm.TARGET_PLACEBO) else source_lessons
    tests = {
        name: pd.DataFrame([lessons.nested(*expression, arm.traced) for expression in expressions])
        for name, expressions in (("target", target_test), ("unseen_source", source_test))
    }

    # Both arms of the pair are drawn, so that a mismatch stops the grid before any training.
    pair = next((pair for pair in PLACEBO_OF.items() if arm in pair), (arm,))
    rows = {side: _training_rows(curriculum, world, side, taught) for side in pair}
    if len(pair) == 2:
        audit_curricula(curriculum.world, *rows.values())
    audit_tests(curriculum.world, rows[arm], tests.values())

    punctuation = lessons.PUNCTUATION + (lessons.BLANK + lessons.THEN) * arm.traced
    return Generated(
        {"train": Split(rows[arm])}
        | {name: Split(test, ("answer",)) for name, test in tests.items()},
        {
            "alphabet": punctuation + world.names,
            "target_values": world.target.values,
            "answer_length": len(tests["target"]["answer"][0]),
        },
    )


def _lessons_and_test(
    curriculum: Curriculum, domains: Sequence[Domain], taught: int, tested: int | None
) -> tuple[Expressions, Expressions]:
    """Divide the nested expressions into lessons and a test.

    Each domain gives `taught` lessons, all of which have an atomic placebo. The test takes `tested`
    of the remaining expressions from the domains in turn, or all of them if `tested` is None.
    """
    chosen: list[tuple[Domain, Nested]] = []
    remaining = []
    for domain in domains:
        rng = stream(curriculum.seed, "lessons", curriculum.world, domain.operators)
        order = rng.permutation(domain.expression_count).tolist()
        teachable = (number for number in order if domain.placebo_facts(domain.expression(number)))
        numbers = dict.fromkeys(itertools.islice(teachable, taught))
        chosen += [(domain, domain.expression(number)) for number in numbers]
        remaining.append([(domain, number) for number in reversed(order) if number not in numbers])
    in_turn = itertools.chain.from_iterable(zip(*remaining, strict=True))
    test = itertools.islice(in_turn, tested)
    return chosen, [(domain, domain.expression(number)) for domain, number in test]


def _training_rows(
    curriculum: Curriculum, world: World, arm: Arm, taught: Expressions
) -> pd.DataFrame:
    rng = stream(curriculum.seed, "placebo", curriculum.world)
    write = lessons.WRITERS[arm]
    written = [write(domain, expression, rng) for domain, expression in taught] if write else []
    by_kind = {
        "target_fact": lessons.facts(world.target, arm.traced),
        "source_fact": [
            row for source in world.sources for row in lessons.facts(source, arm.traced)
        ],
        "lesson": written,
    }
    rows = [(*row, kind) for kind, of_kind in by_kind.items() for row in of_kind]
    return pd.DataFrame(rows, columns=[*Row._fields, "kind"])
