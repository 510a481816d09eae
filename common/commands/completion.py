"""Tab completion in bash, of verbs, flags, config groups and keys."""

import os
import re
import shlex
from collections.abc import Collection, Sequence

from hydra.core.object_type import ObjectType
from hydra.plugins.completion_plugin import CompletionPlugin
from omegaconf.errors import OmegaConfBaseException

from common.errors import UsageError
from common.experiment.command_line import Parser, split_overrides
from common.experiment.composer import Composer
from common.experiment.points import experiment_choices, first_cell

INSTALL = 'eval "$(withheld -sc install=bash)"'
_SCRIPTS = {
    "install=bash": """\
_withheld() {
    local IFS=$'\\n' command=${1/#\\~/$HOME}
    COMPREPLY=($(COMP_LINE=${COMP_LINE:0:COMP_POINT} COMP_WORD=$2 "$command" -sc query=bash))
} 2>/dev/null
complete -o nospace -o default -F _withheld withheld""",
    "uninstall=bash": "complete -r withheld; unset -f _withheld",
}


def shell_completion(action: str, parser: Parser, verbs: Collection[str]) -> None:
    if action in _SCRIPTS:
        print(_SCRIPTS[action])
    elif action == "query=bash":
        line = os.environ.get("COMP_LINE", "")
        word = re.split(r"\s", line)[-1]
        # Bash replaces only what follows the last of its separators, `=` among them.
        kept = len(word.removesuffix(os.environ.get("COMP_WORD", word)))
        try:
            candidates = _candidates(shlex.split(line.removesuffix(word))[1:], word, parser, verbs)
        except UsageError, OmegaConfBaseException, ValueError:  # the line is still being typed
            return
        for candidate in sorted({*candidates}):
            if candidate.startswith(word):
                print(candidate[kept:] + " " * (candidate[-1] not in "=./"))
    else:
        raise UsageError(f"Tab completion is for bash. Turn it on with: {INSTALL}")


def _candidates(
    before: Sequence[str], word: str, parser: Parser, verbs: Collection[str]
) -> list[str]:
    """Return whole words. Where there are none, bash completes a file's name."""
    if word.startswith("-"):
        return [flag for flag in parser._option_string_actions if flag.startswith("--")]
    flags = parser.read(before)
    if not flags.words:
        return [*verbs]
    compose = Composer(flags.config_dir)
    task, launcher = split_overrides(flags.words[1:])
    key, equals, values = word.partition("=")
    if equals:
        earlier = values[: values.rfind(",") + 1]
        return [f"{key}={earlier}{option}" for option in _options(compose, key, task)]
    groups = [*compose.loader.get_group_options("", ObjectType.GROUP), "hydra/launcher"]
    config = compose((*first_cell(compose, task), *launcher))
    # Only the groups that this experiment has: a study's own folder looks like a group too.
    chosen = [f"{group}=" for group in groups if group in config.hydra.runtime.choices]
    keys = CompletionPlugin._get_matches(config, word)
    return [*chosen, *(key for key in keys if not re.match(r"hydra\.(?!launcher)", key))]


def _options(compose: Composer, group: str, task: Sequence[str]) -> list[str]:
    if group == "experiment":
        return compose.experiment_names()
    options = compose.loader.get_group_options(group) if compose.is_group(group) else []
    experiments = experiment_choices(task)
    if group != "condition" or not experiments:
        return options
    study = compose((experiments[0],)).study.name
    return [
        name for name in options if compose.read(f"condition/{name}").get("condition_of") == study
    ]
