"""The state that objects keep in ordinary attributes, which Lightning's checkpoints leave out.

That is a step counter, a list of outputs, a metric's totals, a layer's eval mode, or a sampler's
own generator. It covers numbers, text, tensors, arrays, random generators and containers of those,
in the objects given and in the objects that they hold.
"""

import copy
import enum
import functools
import operator
import random
import sys
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningDataModule, LightningModule
from lightning.fabric.utilities.data import AttributeDict
from lightning.pytorch.utilities import CombinedLoader
from torch import Tensor, nn
from torch.utils import data

from common.settings import Settings

# From these sizes on, a value is saved only if it has changed.
LARGE_TENSOR, LARGE_CONTAINER = 1 << 16, 1 << 10
UNWATCHED_ARRAY = 1 << 26  # bytes; so large an array is taken for data, which nobody changes

_SCALARS = {type(None), bool, int, float, complex, str, bytes}
_MAPPINGS = {dict, OrderedDict, defaultdict, Counter, AttributeDict}
_SEQUENCES = {list, tuple, deque, set}
_CONTAINERS = _MAPPINGS | _SEQUENCES
_TENSORS = {Tensor, nn.Parameter}
_GENERATORS = {torch.Generator, np.random.Generator, np.random.RandomState, random.Random}
_HOLDERS = (
    *(nn.Module, Callback, LightningDataModule, SimpleNamespace),
    *(data.DataLoader, data.Dataset, data.Sampler, CombinedLoader),
)
# Their other objects are tables, tokenizers, optimisers, files and the like.
_LIBRARIES = sys.stdlib_module_names | {
    *("torch", "lightning", "numpy", "pandas", "pyarrow", "scipy", "sklearn", "matplotlib"),
    *("transformers", "tokenizers", "datasets", "omegaconf", "wandb", "rich"),
}
_MODULE_STATE = {"training", "_parameters", "_buffers", "_modules"}
_NOT_STATE = {*vars(LightningModule()), "_iterator", "trainer"} - _MODULE_STATE
_GENERATOR = "random generator"  # the key under which one's state is saved
_PARTIAL = "some parts"  # the key for a container of which only some parts were saved
_NO_DATA = object()

Saved = dict[str, dict[str, Any]]  # by the path of the object, then by attribute


def attributes_of(holder: object) -> list[tuple[str, Any]]:
    """Without those in which torch and Lightning keep their own records."""
    return [(name, value) for name, value in vars(holder).items() if name not in _NOT_STATE]


class Attributes:
    """Saves and restores attributes. What is large and still as it was at `watch` is left out."""

    def __init__(self, large_tensor: int = LARGE_TENSOR) -> None:
        self._large_tensor = large_tensor
        self._roots: dict[str, object] = {}
        self._large: dict[int, tuple[object, Any]] = {}  # by id: the value, and its first mark

    def watch(self, roots: Mapping[str, object]) -> None:
        self._roots |= roots
        for _, holder in self._holders(roots):
            self._note(holder)

    def save(self) -> Saved:
        """The tensors and arrays in it are the live ones, not copies."""
        saved: Saved = {}
        for path, holder in self._holders(self._roots):
            for name, value in attributes_of(holder):
                if (content := self._content(value)) is not _NO_DATA:
                    saved.setdefault(path, {})[name] = content
        return saved

    def restore(self, saved: Saved) -> None:
        holders = dict(self._holders(self._roots))
        if absent := saved.keys() - holders.keys():
            raise LookupError(f"`{min(absent)}` was made during training")
        storages = {
            tensor.untyped_storage().data_ptr()
            for holder in holders.values()
            if isinstance(holder, nn.Module)
            for tensor in (*holder.parameters(recurse=False), *holder.buffers(recurse=False))
        }
        for path, values in saved.items():
            present = vars(holders[path])
            for name, value in values.items():
                present[name] = _restored(present.get(name), value, storages)

    def _holders(self, roots: Mapping[str, object]) -> Iterator[tuple[str, object]]:
        queue, seen = deque(roots.items()), set()
        while queue:
            path, value = queue.popleft()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if type(value) in _CONTAINERS:
                if len(value) >= LARGE_CONTAINER:  # type: ignore[arg-type]
                    continue
                parts = _items(value)
            elif _is_holder(value):
                yield path, value
                parts = attributes_of(value)
            else:
                continue
            queue += [(f"{path}.{k}", part) for k, part in parts if type(part) not in _SCALARS]

    def _note(self, holder: object) -> None:
        queue = [value for _, value in attributes_of(holder)]
        while queue:
            value = queue.pop()
            if self._is_large(value):
                self._large[id(value)] = value, _mark(value)
            elif type(value) in _CONTAINERS:
                queue += [part for _, part in _items(value)]

    def _is_large(self, value: Any) -> bool:
        if type(value) in _TENSORS:
            return not nn.parameter.is_lazy(value) and value.numel() >= self._large_tensor
        if type(value) is np.ndarray:
            return value.size >= self._large_tensor
        return type(value) in _CONTAINERS and len(value) >= LARGE_CONTAINER

    def _content(self, value: Any) -> Any:
        """`value` as a checkpoint holds it, or `_NO_DATA`."""
        kind = type(value)
        if kind in _SCALARS or isinstance(value, np.number | np.bool_):
            return value
        if id(value) in self._large and _is_unchanged(value, self._large[id(value)][1]):
            return _NO_DATA
        if kind in _TENSORS or (kind is np.ndarray and value.dtype.kind in "biufc"):
            return value
        if kind in _GENERATORS:
            return {_GENERATOR: generator_state(value)}
        if kind not in _CONTAINERS:
            return _NO_DATA
        parts = {key: self._content(part) for key, part in _items(value)}
        if not all(type(key) in _SCALARS or type(key) is tuple for key in parts):
            return _NO_DATA
        kept = {key: part for key, part in parts.items() if part is not _NO_DATA}
        if len(kept) < len(parts):
            return {_PARTIAL: kept} if kept and kind is not set else _NO_DATA
        if kind in _MAPPINGS:
            return kept
        return [*kept.values()] if kind is deque else kind(kept.values())


def _items(container: Any) -> list[tuple[Any, Any]]:
    return [*(container.items() if type(container) in _MAPPINGS else enumerate(container))]


def _is_holder(value: Any) -> bool:
    kind: Any = type(value)
    return _holds_state(kind) and hasattr(value, "__dict__")


@functools.cache
def _holds_state(kind: type) -> bool:
    if issubclass(kind, _HOLDERS):
        return True
    ours = kind.__module__.partition(".")[0] not in _LIBRARIES
    return ours and not issubclass(kind, type | enum.Enum | Settings | Tensor)


def _mark(value: Any) -> Any:
    """Enough to tell later whether a large value has been changed in place."""
    if isinstance(value, Tensor):
        return value.is_inference() or value._version, value.requires_grad
    if isinstance(value, np.ndarray):
        watched = value.nbytes < UNWATCHED_ARRAY and value.dtype.kind in "biufc"
        return watched and zlib.crc32(np.ascontiguousarray(value).data)
    return [*(value.values() if type(value) in _MAPPINGS else value)]


def _is_unchanged(value: Any, first_mark: Any) -> bool:
    mark = _mark(value)
    if isinstance(mark, list):
        return len(mark) == len(first_mark) and all(map(operator.is_, mark, first_mark))
    return mark == first_mark


def _restored(present: Any, saved: Any, storages: set[int]) -> Any:
    """In place wherever something else may hold the same object."""
    if isinstance(saved, Tensor):
        shared = isinstance(present, Tensor) and present.untyped_storage().data_ptr() in storages
        if not (shared and (present.shape, present.dtype) == (saved.shape, saved.dtype)):
            return saved
        present.detach().copy_(saved.detach())
        if isinstance(present, nn.Parameter):
            present.requires_grad_(saved.requires_grad)
        return present
    if type(saved) not in _CONTAINERS:
        return saved
    if type(saved) is dict and saved.keys() == {_GENERATOR}:
        _set_generator_state(present, saved[_GENERATOR])
        return present
    earlier = dict(_items(present)) if type(present) in _CONTAINERS else {}
    if type(saved) is dict and saved.keys() == {_PARTIAL}:
        parts = earlier | {
            key: _restored(earlier.get(key), part, storages)
            for key, part in saved[_PARTIAL].items()
        }
        saved = present
    else:
        parts = {key: _restored(earlier.get(key), part, storages) for key, part in _items(saved)}
    if type(saved) in _MAPPINGS:
        target = present if type(present) in _MAPPINGS else {}
        target.clear()
        for key, part in parts.items():
            target[key] = part
        return target
    if type(present) in (list, deque) and type(saved) is not tuple:
        present.clear()
        present.extend(parts.values())
        return present
    return type(saved)(parts.values())


def generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def copied(saved: Saved) -> Saved:
    """For a state that is kept while training goes on."""
    return {
        path: {k: v if type(v) in _SCALARS else copy.deepcopy(v) for k, v in values.items()}
        for path, values in saved.items()
    }


def fingerprint(value: Any, depth: int = 8) -> Any:
    """Equal for two values of equal content. What cannot be looked into counts by its identity."""
    kind = type(value)
    if kind in _SCALARS or isinstance(value, np.generic | enum.Enum | Settings | torch.dtype):
        return value if value == value else "NaN"
    if isinstance(value, Tensor):
        if value.numel() >= LARGE_TENSOR or value.layout is not torch.strided:
            return id(value), _mark(value)
        return value.dtype, value.shape, repr(value.tolist())
    if isinstance(value, np.ndarray):
        return value.shape, _mark(value) or id(value)
    if kind in _GENERATORS:
        return fingerprint(generator_state(value))
    if depth and isinstance(value, list | tuple | deque | set | dict):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return [(key, fingerprint(part, depth - 1)) for key, part in parts]
    if depth and _is_holder(value) and not isinstance(value, nn.Module | Callback):
        return kind, fingerprint(dict(attributes_of(value)), depth - 1)
    return id(value)
