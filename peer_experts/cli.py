"""The `peer-experts` command: teach an expert a table of facts, and ask a graph questions."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from common.console import prepare_console
from common.errors import exit_status
from common.experiment.study import Extra
from common.launch.devices import visible_gpus
from common.study import UsageError
from peer_experts.asking import Questions, answer_all
from peer_experts.owners import Owners
from peer_experts.serving.placement import OWNERS, RECORD, RING_SIZE, Placement

EXTRA = Extra(name="experts", module="transformers")
INTERPRETER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PARENT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        prepare_console()
    options = _parser().parse_args(arguments)
    return exit_status(EXTRA.check) or exit_status(lambda: options.action(options))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="peer-experts", description=__doc__)
    verbs = parser.add_subparsers(required=True)
    teach = verbs.add_parser("teach", help="learn a table of facts")
    teach.set_defaults(action=_teach)
    teach.add_argument("table", type=Path, help="CSV: a header, a column of names, and the fields")
    teach.add_argument("--name", help="of the directory (default: the file's)")
    teach.add_argument("--interpreter", default=INTERPRETER, help="a model (default: %(default)s)")
    teach.add_argument("--parent", default=PARENT, help="a model (default: %(default)s)")
    teach.add_argument("--updates", type=_positive(int), help="at most (default: 60 views a fact)")
    teach.add_argument("--lr", type=_positive(float), help="default: by the parent's width")
    ask = verbs.add_parser("ask", help="show each question's route, interpretation and answer")
    ask.set_defaults(action=_ask, form="text")
    ask.add_argument("questions", nargs="*", metavar="question", help="default: standard input")
    ask.add_argument("--file", type=Path, help="of questions, one to a line")
    which = ask.add_mutually_exclusive_group()
    which.add_argument("--name", help="of the directory (default: the one taught last)")
    which.add_argument("--graph", type=Path, help="any graph's folder, such as a prepared run's")
    forms = ask.add_mutually_exclusive_group()
    for form, what in (("json", "one JSON list"), ("jsonl", "a line of JSON for each answer")):
        forms.add_argument(
            f"--{form}", action="store_const", dest="form", const=form, help=f"print {what}"
        )
    for verb in (teach, ask):
        verb.add_argument("--root", type=Path, default=Path("outputs"), help="default: outputs")
    return parser


def _positive(kind: Callable[[str], Any]) -> Callable[[str], Any]:
    """An argparse type that accepts only positive values of `kind`."""

    def positive(text: str) -> Any:
        if not (value := kind(text)) > 0:
            raise ValueError
        return value

    return positive


def _taught_folder(root: Path, name: str) -> Path:
    if not name.strip() or name.startswith(".") or "/" in name:
        raise UsageError(f"'{name}' cannot name a directory. Give another with --name.")
    return root / "taught" / name


def _teach(options: argparse.Namespace) -> None:
    from peer_experts.teach.table import read_table

    if not options.table.is_file():
        raise UsageError(f"There is no file {options.table}.")
    name = options.name or options.table.stem
    facts, folder = read_table(options.table), _taught_folder(options.root, name)
    count = int((facts != "").to_numpy().sum())
    print(f"{count:,} facts of {len(facts):,} names: {', '.join(facts.columns)}", file=sys.stderr)

    from peer_experts.teach.teaching import TeachingJob, teach

    models, device = (options.interpreter, options.parent), "cuda:0" if visible_gpus() else "cpu"
    job = TeachingJob(name, facts, *models, device, options.updates, options.lr)
    unlearned = teach(job, folder, lambda line: print(line, file=sys.stderr)).unlearned
    print(f"The expert knows {count - len(unlearned):,} of {count:,} facts. It is in {folder}.")
    if unlearned:
        examples = "; ".join(f"the {field} of {person}" for person, field in unlearned[:5])
        print(f"`ask` declines the rest, such as {examples}. More --updates may teach them.")


def _graph_folder(options: argparse.Namespace) -> Path:
    """The graph that the options name, or else the one taught last."""
    if options.graph or options.name:
        folder: Path = options.graph or _taught_folder(options.root, options.name)
        if not (folder / RECORD).exists():
            raise UsageError(f"{folder} holds no graph: it has no {RECORD}.")
        return folder
    records = [*options.root.glob(f"taught/[!.]*/{RECORD}")]
    if not records:
        raise UsageError(
            f"Nothing is taught in {options.root}. Run `peer-experts teach facts.csv`."
        )
    return max(records, key=lambda record: record.stat().st_mtime).parent


def _ask(options: argparse.Namespace) -> None:
    from joblib import cpu_count

    folder, gpus = _graph_folder(options), visible_gpus()
    if options.file and options.questions:
        raise UsageError("Give questions or --file, not both.")
    if "TORCHELASTIC_RUN_ID" in os.environ:
        _as_one_owner(folder, options, gpus, cpu_count())
        return
    questions = Questions(options.questions, options.file)
    devices = [f"cuda:{rank % gpus}" if gpus else "cpu" for rank in range(OWNERS)]
    with Owners(folder, devices, cpu_count(), fp32_fallback=True) as owners:
        answer_all(owners.answer, questions, options.form)


def _as_one_owner(folder: Path, options: argparse.Namespace, gpus: int, cores: int) -> None:
    """Be the owner whose rank torchrun gave this process. Only owner 0 reads and answers."""
    from peer_experts.serving.owner import Relay, start_owner

    rank, world_size, local_rank, local_size = (
        int(os.environ[key]) for key in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    )
    if world_size != OWNERS:
        raise UsageError(f"A graph has {OWNERS} owners, and torchrun started {world_size}.")
    device = f"cuda:{local_rank % gpus}" if gpus else "cpu"
    in_flight = RING_SIZE if local_size == 1 or gpus >= local_size else 1
    owner = start_owner(
        folder,
        Placement(rank, "env://", device, cores, gpus >= local_size, in_flight, fp32_fallback=True),
    )
    if isinstance(owner, Relay):
        owner.serve()
        return
    try:
        answer_all(owner.answer, Questions(options.questions, options.file), options.form)
    finally:
        owner.stop()
