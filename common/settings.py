"""Typed, frozen settings: what a config becomes once it has left the command line."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)
from pydantic_core import to_jsonable_python

from common.errors import UsageError

Seed = Annotated[int, Field(strict=True, ge=0, lt=2**63)]
Count = Annotated[int, Field(strict=True, ge=1)]
Positive = Annotated[float, Field(strict=True, gt=0)]
Fraction = Annotated[float, Field(strict=True, ge=0, le=1)]
Rate = Annotated[float, Field(strict=True, ge=0, lt=1)]
Width = Annotated[Count, Field(le=16_384)]
Level = Annotated[float, Field(gt=0, lt=1)]  # of an interval
Draws = Annotated[Count, Field(ge=100, le=1_000_000)]  # of a bootstrap
Units = Annotated[Count, Field(ge=2)]  # seeds or worlds that a verdict needs; one has no spread
Text = Annotated[str, BeforeValidator(lambda v: str(v) if type(v) is int else v)]  # YAML's 12 too
Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]

FP32, BF16 = "32-true", "bf16-mixed"
_PRECISIONS = {"32": FP32, "fp32": FP32, "bf16": BF16}
Precision = Annotated[
    Literal["32-true", "bf16-mixed"], BeforeValidator(lambda p: _PRECISIONS.get(str(p), p))
]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def plain(self) -> dict[str, Any]:
        """Dump as JSON values, without defaults, so that a new option renames no stored run."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    @classmethod
    @functools.cache
    def nested_classes(cls) -> tuple[type[BaseModel], ...]:
        """Return this class and every settings class nested in it."""
        queue: list[Any] = [cls]
        classes: dict[type[BaseModel], None] = {}
        while queue:
            queue += get_args(kind := queue.pop())
            if isinstance(kind, type) and issubclass(kind, BaseModel) and kind not in classes:
                classes[kind] = None
                queue += [field.annotation for field in kind.model_fields.values()]
        return tuple(classes)

    @classmethod
    @functools.cache
    def has_inputs(cls) -> bool:
        return any("sha256" in kind.model_fields for kind in cls.nested_classes())

    @classmethod
    @functools.cache
    def defaults(cls) -> dict[str, Any]:
        """Return the default of each field as JSON, keyed by `Class.field`."""
        return {
            f"{kind.__name__}.{name}": to_jsonable_python(field.default, fallback=lambda _: None)
            for kind in cls.nested_classes()
            for name, field in kind.model_fields.items()
            if not (field.is_required() or field.default_factory)
        }


class Targeted(Settings):
    """Names a class or a function, whose code is hashed with the runs that use it."""

    target: str = Field(alias="_target_")


class OptimizerSettings(Targeted):
    """A torch optimiser, with its arguments other than the rate, the betas and the decay."""

    model_config = ConfigDict(extra="allow")

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _rate_and_decay_stand_once(self) -> Self:
        if twice := {"lr", "betas", "weight_decay"} & self.arguments.keys():
            raise ValueError(f"set trainer.{min(twice)} instead")
        return self


ADAMW = OptimizerSettings(_target_="torch.optim.AdamW")
ONE_DEVICE = "a cell trains on one device, with no DDP or FSDP. Several GPUs train several cells"
MAX_SNAPSHOTS = 2_000  # of one run
# The trainer settings that may differ between the members of a pack.
PER_MEMBER = ("lr", "final_lr", "warmup_steps", "weight_decay", "betas")


class TrainerSettings(Settings):
    """The rate warms up linearly, then decays to `final_lr` by a cosine, unless that is None."""

    max_steps: Annotated[Count, Field(le=100_000_000)]
    batch_size: Annotated[Count, Field(le=65_536)]
    lr: Positive
    final_lr: Annotated[float, Field(ge=0)] | None
    warmup_steps: Annotated[int, Field(ge=0)]
    betas: tuple[Rate, Rate]
    weight_decay: Annotated[float, Field(ge=0)]
    clip: Positive | None
    validate_every: Count
    precision: Precision
    optimizer: OptimizerSettings = ADAMW
    accumulate_grad_batches: Count = 1
    max_epochs: Count | None = None
    snapshot_every: Count | None = None

    @model_validator(mode="after")
    def _snapshots_are_bounded(self) -> Self:
        if self.snapshot_every and self.max_steps > MAX_SNAPSHOTS * self.snapshot_every:
            raise ValueError(
                f"trainer.snapshot_every={self.snapshot_every} would keep over {MAX_SNAPSHOTS:,} "
                f"copies of the weights in {self.max_steps:,} steps"
            )
        return self


class TransformerSettings(Settings):
    width: Width
    layers: Annotated[Count, Field(le=64)]
    heads: Count
    feed_forward: Width
    deviation: Positive  # of the initial weights

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"model.heads={self.heads} must divide model.width={self.width}")
        return self


class DecoderSettings(TransformerSettings):
    copy_head: StrictBool
    frozen_tokens: StrictBool


class DataSettings(Settings):
    seed: Seed


class Recipe(Settings):
    """All that decides a run's result, apart from the code. Each study adds its own fields."""

    condition: Name
    seed: Seed
    data: DataSettings
    trainer: TrainerSettings

    def dataset(self) -> Settings:
        """Return the settings that `generate` is given. Cells with equal ones share their data."""
        return self.data

    def parent(self) -> Recipe | None:
        """Return the recipe of the run that this one starts from, if there is one."""
        return None

    def shape(self) -> dict[str, Any]:
        """Return the settings that must be equal for cells to be tried in one pack."""
        excluded = ("condition", "seed", "data", "trainer")
        return {key: value for key, value in self.plain().items() if key not in excluded}


Grid = Sequence[tuple[Mapping[str, Any], Recipe]]  # each cell's axes and recipe


class AnalysisPlan(Settings):
    """The contrasts and thresholds of an experiment. Each study adds its own fields."""

    def faults(self, grid: Grid) -> Iterator[str]:
        """Describe each thing that this plan names and the declared grid lacks."""
        return iter(())


def with_fp32[S: Settings](settings: S) -> S:
    """Copy `settings`, with fp32 as the precision of every trainer in them."""
    if isinstance(settings, TrainerSettings):
        return settings.model_copy(update={"precision": FP32})
    nested = {name: with_fp32(value) for name, value in settings if isinstance(value, Settings)}
    return settings.model_copy(update=nested)


def checked[S: Settings](kind: type[S], values: Mapping[str, Any], under: str = "") -> S:
    """Validate `values` as settings of class `kind`, or raise an error naming each bad key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults: dict[str, str] = {}
        for fault in error.errors():
            key = _dotted_key(values, fault["loc"], under, missing=fault["type"] == "missing")
            faults.setdefault(key, _describe_fault(key, fault))
        raise UsageError("\n".join(faults.values())) from None


def _dotted_key(values: Any, location: tuple[int | str, ...], under: str, missing: bool) -> str:
    """Return the key as a user would type it, without the parts that name a union's branches."""
    parts = [under] if under else []
    for part in location:
        if not isinstance(values, Mapping) or not (part in values or missing):
            break
        parts.append(str(part))
        values = values.get(part)
    return ".".join(parts)


def _describe_fault(key: str, fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        return unknown_key(key)
    if fault["type"] == "missing":
        return f"The key '{key}' needs a value."
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if isinstance(fault["input"], Mapping):
        return f"Bad settings{f' under {key!r}' if key else ''}: {reason}."
    return f"Bad value for '{key}' ({fault['input']!r}): {reason}."


def unknown_key(key: str) -> str:
    if re.search(r"(^|trainer\.)(devices|num_nodes|strategy|accelerator|gpus)$", key):
        return f"There is no '{key}': {ONE_DEVICE}, and hydra.launcher.devices chooses which."
    return f"Unknown key '{key}'. Run the command with `--cfg job` in its place to list the keys."
