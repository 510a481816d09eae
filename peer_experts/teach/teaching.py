"""Making a graph from a user's facts. Its parent is a pretrained model, with no tuning.

The graph asks its expert only in the trained wording, so the expert is taught no other.
"""

import math
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch

from common.fit import has_native_bf16, prepare_process, train_in_folder, tried_device
from common.study import TrainerSettings, checked, digest, file_lock
from peer_experts.data.lessons import question_rows
from peer_experts.fitting.corpus import Corpus
from peer_experts.llama.layers import LlamaLayers
from peer_experts.llama.pretrained import DTYPES, Pretrained
from peer_experts.recipe import MATCHING
from peer_experts.serving.directory import Directory
from peer_experts.serving.graph import GraphWeights, write_graph
from peer_experts.teach.drill import DrilledExpert, UntilAllAreKnown, UntilFewAreGained

BATCH_SIZE, VIEWS_PER_FACT, MIN_UPDATES = 32, 60, 200
CHECKS = 15  # of every fact, in the usual number of updates
LARGE_TABLE = 5_000  # facts, above which the last few are not waited for by default
LR_TIMES_WIDTH = 0.576  # 1e-3 for the 135M model
QUIET_SECONDS = 60  # after which the next sign of progress is shown
CHECKPOINT_FORMAT = 3  # Checkpoints of another format are not resumed.


@dataclass(frozen=True)
class TeachingJob:
    """The options of `peer-experts teach`. `updates` and `lr` have defaults that fit the job."""

    name: str
    facts: pd.DataFrame
    interpreter: str
    parent: str
    device: str
    updates: int | None = None
    lr: float | None = None


class _Progress:
    """Shows each check, and between checks a line now and then."""

    def __init__(self, show: Callable[[str], None], facts: int) -> None:
        self.show, self.facts, self.shown = show, facts, time.monotonic()

    def read(self, facts: int) -> None:
        self._if_quiet(f"reading: {facts:,} of {self.facts:,} facts")

    def updated(self, step: int) -> None:
        self._if_quiet(f"update {step:,}")

    def checked(self, row: dict[str, float]) -> None:
        self.show(f"update {row['step']:,}: {row['score/facts']:.1%} learned")
        self.shown = time.monotonic()

    def _if_quiet(self, line: str) -> None:
        if time.monotonic() - self.shown >= QUIET_SECONDS:
            self.show(line)
            self.shown = time.monotonic()


def teach(job: TeachingJob, folder: Path, show: Callable[[str], None]) -> Directory:
    """Train an expert and store its graph in `folder`. `show` is given lines of progress.

    An interrupted job resumes. A graph already in `folder` stays until the new one is complete.
    """
    device = tried_device(job.device)
    models = {name: Pretrained(name) for name in (job.interpreter, job.parent)}
    interpreter, parent = models[job.interpreter], models[job.parent]
    rows = question_rows(job.name, job.facts, forms=1)
    settings = _trainer_settings(job, len(rows), parent.config.hidden_size)
    dtype = DTYPES[settings.precision]
    for model in models.values():  # A model that cannot be served fails before training.
        _ = model.tensor_names, model.chat.prompts([[("user", job.name)]])
    prepare_process(torch.get_num_threads(), device)
    identity = digest(
        [rows.to_dict("list"), str(parent.folder), settings.plain(), CHECKPOINT_FORMAT]
    )[:12]
    work = folder.with_name(f".{folder.name}.{identity}")
    with file_lock(folder.with_name(f".{folder.name}.lock")):
        corpus = Corpus(parent.chat, {"questions": rows})
        progress = _Progress(show, len(rows))
        whole = LlamaLayers(parent.config, parent.tensors(dtype, job.device))
        expert = DrilledExpert(whole, corpus, work, on_read=progress.read)
        del whole  # the frozen layers have done their work
        torch.manual_seed(0)
        waits = job.updates or len(rows) <= LARGE_TABLE
        stop = UntilAllAreKnown() if waits else UntilFewAreGained()
        fit = corpus.fit(expert, {"questions": BATCH_SIZE}, 0, [stop])
        advice = "Try a lower --lr."
        train_in_folder(fit, settings, device, work, progress.checked, advice, progress.updated)

        missed = rows[~expert.known.numpy()]
        directory = Directory(
            name=job.name,
            aliases=("directory",),
            fields=tuple(job.facts.columns),
            setting=MATCHING,
            answer_tokens=max(len(document.answer) for document in corpus.documents),
            roster={
                name: tuple(values.index[values != ""]) for name, values in job.facts.iterrows()
            },
            unlearned=tuple(zip(missed["name"], missed["field"], strict=True)),
        )
        layers = expert.cpu().tail.state_dict()
        weights = GraphWeights.of(interpreter, parent, {}, layers, dtype, one_base=len(models) == 1)
        write_graph(work / "graph", weights, directory, {})
        if folder.exists():
            folder.rename(work / "replaced")
        (work / "graph").rename(folder)
        shutil.rmtree(work)
    return directory


def _trainer_settings(job: TeachingJob, facts: int, width: int) -> TrainerSettings:
    usual = max(MIN_UPDATES, math.ceil(VIEWS_PER_FACT * facts / BATCH_SIZE))
    updates = job.updates or usual
    lr = job.lr or LR_TIMES_WIDTH / width
    values = {
        "max_steps": updates,
        "batch_size": BATCH_SIZE,
        "lr": lr,
        "final_lr": lr / 10,
        "warmup_steps": 8,
        "betas": (0.9, 0.95),
        "weight_decay": 0,
        "clip": 1.0,
        "validate_every": math.ceil(min(updates, usual) / CHECKS),
        "precision": "bf16" if has_native_bf16(job.device) else "32",
    }
    return checked(TrainerSettings, values)
