"""The kinds of value that a module or a callback may hold, and how to look inside each."""

import enum
import functools
import random
import sys
import types
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningDataModule, LightningModule
from lightning.fabric.utilities.data import AttributeDict
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import CombinedLoader
from torch import Tensor, nn
from torch.utils import data

from common.settings import Settings

SCALARS = {type(None), bool, int, float, complex, str, bytes}
MAPPINGS = {dict, OrderedDict, defaultdict, Counter, AttributeDict}
CONTAINERS = MAPPINGS | {list, tuple, deque, set}
TENSORS = {Tensor, nn.Parameter}
GENERATORS = {torch.Generator, np.random.Generator, np.random.RandomState, random.Random}
HOLDERS = (
    *(nn.Module, Callback, LightningDataModule, types.SimpleNamespace),
    *(data.DataLoader, data.Dataset, data.Sampler, CombinedLoader),
)
# Apart from `HOLDERS`, these libraries' objects (tables, tokenizers, files) hold no training state.
_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {
    *("torch", "lightning", "numpy", "pandas", "pyarrow", "scipy", "sklearn", "matplotlib"),
    *("transformers", "tokenizers", "datasets", "omegaconf", "wandb", "rich"),
}
_NO_HOLDERS = (type, tuple, enum.Enum, Settings, Tensor, Logger, torch.optim.Optimizer)
_MODULE_STATE = {"training", "_parameters", "_buffers", "_modules"}
_NOT_STATE = {*vars(LightningModule()), "_iterator", "trainer"} - _MODULE_STATE


def is_holder(value: Any) -> bool:
    """Whether `value` is an object whose attributes may hold training state."""
    kind: Any = type(value)
    return _holds_state(kind) and hasattr(value, "__dict__")


@functools.cache
def _holds_state(kind: type) -> bool:
    if issubclass(kind, HOLDERS):
        return True
    is_user_class = kind.__module__.partition(".")[0] not in _LIBRARIES
    return is_user_class and not issubclass(
        kind, (*_NO_HOLDERS, torch.optim.lr_scheduler.LRScheduler)
    )


def attributes_of(holder: object) -> list[tuple[str, Any]]:
    """List an object's attributes, except for the bookkeeping of torch and Lightning."""
    return [(name, value) for name, value in vars(holder).items() if name not in _NOT_STATE]


def items_of(container: Any) -> list[tuple[Any, Any]]:
    return [*(container.items() if isinstance(container, dict) else enumerate(container))]


def generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def checksum(numbers: Tensor | np.ndarray) -> int:
    if isinstance(numbers, Tensor):
        if numbers.layout is not torch.strided or numbers.is_meta or numbers.is_quantized:
            return id(numbers)
        flat = numbers.detach().cpu().contiguous().view(-1)
        numbers = flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy()
    if numbers.dtype.kind not in "biufc":
        return id(numbers)
    return zlib.crc32(np.ascontiguousarray(numbers).data)


def fingerprint(value: Any, depth: int = 8) -> Any:
    """Return a value that is equal for equal content. Opaque objects count by their identity."""
    kind = type(value)
    if kind in SCALARS or isinstance(
        value, np.generic | enum.Enum | Settings | torch.device | range
    ):
        return value if value == value else "NaN"
    if isinstance(value, Tensor | np.ndarray):
        return value.dtype, value.shape, checksum(value)
    if kind in GENERATORS:
        return fingerprint(generator_state(value))
    if not depth or isinstance(value, LightningModule):  # a bound method leads back to the model
        return kind.__qualname__
    if isinstance(value, list | tuple | deque | set | dict):
        return [(key, fingerprint(item, depth - 1)) for key, item in items_of(value)]
    if isinstance(value, types.FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, fingerprint([captured, value.__defaults__], depth - 1)
    if isinstance(value, types.MethodType):
        return value.__func__, fingerprint(value.__self__, depth - 1)
    if isinstance(value, functools.partial):
        return fingerprint([value.func, value.args, value.keywords], depth - 1)
    if is_holder(value) or kind.__module__.startswith("transformers."):
        return kind, fingerprint(dict(attributes_of(value)), depth - 1)
    return id(value)
