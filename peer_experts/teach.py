"""Making a guided graph of a user's own facts. The parent is a pretrained model as it is.

A guided graph asks its expert only in the trained wording, so that is all that it is taught.
"""

import itertools
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
from filelock import FileLock

from common.fit import prepare_process, train_in_folder
from common.study import TrainerSettings, checked, digest
from peer_experts.answering import no_field
from peer_experts.directory import Directory, folded
from peer_experts.expert import Expert, Recall
from peer_experts.graph import Weights, write_graph
from peer_experts.lessons import question_rows
from peer_experts.part import Part
from peer_experts.pretrained import DTYPES, Pretrained
from peer_experts.recipe import Example, Reading
from peer_experts.shelf import Shelf

BATCH, EXPOSURES, MIN_UPDATES = 32, 60, 200
RATE_TIMES_WIDTH = 0.576  # 1e-3 for the 135M model
EXAMPLES = (
    ("What is the {field} of {name}?", "Tomas Reyl"),
    ("Tell me {name}'s {field}.", "Ines Darrow"),
    ("In the directory, which {field} does {name} have?", "Brightwater Mill"),
    ("{name}: I need the {field}, please.", "Suki Valen"),
)
WORK = 2  # the layout of the checkpoints; those of another are not resumed
NO_FIELDS = ("blood type", "star sign", "favourite film", "shoe size")


@dataclass(frozen=True)
class Course:
    name: str
    facts: pd.DataFrame
    interpreter: str
    parent: str
    device: str
    updates: int | None = None
    lr: float | None = None


def teach(course: Course, folder: Path, on_row: Callable[[dict[str, float]], None]) -> Directory:
    """It resumes if interrupted. A graph already in `folder` stays until the new one is whole."""
    models = {name: Pretrained(name) for name in (course.interpreter, course.parent)}
    interpreter, parent = models[course.interpreter], models[course.parent]
    rows = question_rows(course.name, course.facts, forms=1)
    settings = _settings(course, len(rows), parent.config.hidden_size)
    dtype, device = DTYPES[settings.precision], torch.device(course.device)
    _ = interpreter.config  # a bad model fails before training
    prepare_process(torch.get_num_threads(), device)
    identity = digest([rows.to_dict("list"), str(parent.folder), settings.plain(), WORK])[:12]
    work = folder.with_name(f".{folder.name}.{identity}")
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        shelf = Shelf(parent.chat, {"questions": rows})
        expert = Expert(Part(parent.config, parent.tensors(dtype, course.device)), shelf, work)
        fit = shelf.fit(expert, {"questions": BATCH}, 0, [Recall(range(len(rows)))])
        train_in_folder(fit, settings, device, work, on_row, if_diverged="Try a lower --lr.")

        right = expert.to(course.device).answers(range(len(rows)))
        missed = rows[[not right[number] for number in range(len(rows))]]
        directory = Directory(
            name=course.name,
            aliases=("directory",),
            fields=tuple(course.facts.columns),
            reading=_reading([*course.facts.columns]),
            setting="original/once",
            answer_tokens=max(len(document.answer) for document in shelf.documents),
            roster={name: tuple(own.index[own != ""]) for name, own in course.facts.iterrows()},
            unlearned=tuple(zip(missed["name"], missed["field"], strict=True)),
        )
        layers = expert.cpu().tail.state_dict()
        weights = Weights.of(interpreter, parent, {}, layers, dtype, one_base=len(models) == 1)
        write_graph(work / "graph", weights, directory, {})
        if folder.exists():
            folder.rename(work / "replaced")
        (work / "graph").rename(folder)
        shutil.rmtree(work)
    return directory


def _settings(course: Course, facts: int, width: int) -> TrainerSettings:
    updates = course.updates or max(MIN_UPDATES, math.ceil(EXPOSURES * facts / BATCH))
    lr = course.lr or RATE_TIMES_WIDTH / width
    has_bf16 = course.device != "cpu" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    values = {
        "max_steps": updates,
        "batch_size": BATCH,
        "lr": lr,
        "final_lr": lr / 10,
        "warmup_steps": 8,
        "betas": (0.9, 0.95),
        "weight_decay": 0,
        "clip": 1.0,
        "validate_every": math.ceil(updates / 8),
        "precision": "bf16" if has_bf16 else "32",
    }
    return checked(TrainerSettings, values)


def _reading(fields: Sequence[str]) -> Reading:
    other = no_field(fields)
    absent = [field for field in NO_FIELDS if field not in map(folded, fields)][:2]
    asked = [(field, field) for field in itertools.islice(itertools.cycle(fields), len(EXAMPLES))]
    for place, field in enumerate(absent):
        asked.insert(1 + 3 * place, (field, other))
    examples = [
        Example(question=wording.format(field=word, name=name), name=name, field=field)
        for (wording, name), (word, field) in zip(itertools.cycle(EXAMPLES), asked)
    ]
    instruction = (
        "Say whom or what the quoted question is about, and which column of the directory would "
        f"answer it. The columns are: {'; '.join(fields)}. The question may use other words for a "
        f"column. If no column would answer it, the field is {other}. Reply with JSON."
    )
    return Reading(instruction=instruction, examples=tuple(examples), guided=True)
