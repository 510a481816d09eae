"""The state that objects keep in ordinary attributes, which Lightning's checkpoints leave out.

That is a step counter, a replay buffer, a metric's totals, a layer's eval mode, or a sampler's own
generator. It covers numbers, text, tensors, arrays, random generators, optimisers, schedulers,
containers, and the user's objects that are made of those.
"""

import copy
import enum
import operator
import pickle
import random
import sys
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from common.training.values import (
    CONTAINERS,
    GENERATORS,
    HOLDERS,
    MAPPINGS,
    SCALARS,
    TENSORS,
    attributes_of,
    checksum,
    fingerprint,
    generator_state,
    is_holder,
    items_of,
)

# From these sizes on, a value is saved only if it has changed.
LARGE_TENSOR, LARGE_CONTAINER = 1 << 16, 1 << 10
UNWATCHED_ARRAY = 1 << 26  # bytes; so large an array in a loader is data, which nobody changes

# What is not saved as itself is saved as a dict with one of these for its key.
_STATE = "its state"  # of a generator, an optimiser or a scheduler
_PARTS = "some of its parts"  # of a container whose other parts need no restoring
_OBJECT = "its class and content"
_NO_DATA = object()

Saved = dict[str, dict[str, Any]]  # by the path of the object, then by attribute


class Attributes:
    """Saves and restores attributes. What is large and still as it was at `watch` is left out.

    Loaders are looked at in each epoch and are mostly data. So with `of_loaders`, every tensor is
    large, and one that torch does not know to have changed is taken to be unchanged.
    """

    def __init__(self, of_loaders: bool = False, optimizers: bool = True) -> None:
        self._of_loaders, self._optimizers = of_loaders, optimizers
        self._roots: dict[str, object] = {}
        self._watched: dict[int, object] = {}  # the objects that were there from the start, by id
        self._large: dict[int, tuple[object, Any]] = {}  # by id: the value, and its first mark

    def watch(self, roots: Mapping[str, object]) -> None:
        self._roots |= roots
        for _, holder in self._holders(roots, every=True):
            self._watched[id(holder)] = holder
            queue = [value for _, value in attributes_of(holder)]
            while queue:
                if self._is_large(value := queue.pop()):
                    self._large[id(value)] = value, self._mark(value)
                elif type(value) in CONTAINERS:
                    queue += [part for _, part in items_of(value)]

    def save(self) -> Saved:
        """The tensors and arrays in it are the live ones, not copies."""
        found = {
            path: self._contents(attributes_of(own)) for path, own in self._holders(self._roots)
        }
        return {path: values for path, values in found.items() if values}

    def unsaveable(self) -> dict[str, Any]:
        """A mark of each attribute that `save` cannot hold, which changes when that does."""
        return {
            f"{path}.{name}": fingerprint(value) if callable(value) else _pickled(value)
            for path, holder in self._holders(self._roots)
            for name, value in attributes_of(holder)
            if type(value) not in CONTAINERS
            and not (self._is_large(value) or is_holder(value))
            and not isinstance(value, Optimizer | LRScheduler)
            and self._content(value, ()) is _NO_DATA
        }

    def restore(self, saved: Saved) -> None:
        """`LookupError` says that the objects are too unlike those that were saved."""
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
            parameters = values.get("_parameters", {})
            if parameters.get(_PARTS, parameters).keys() - present.get("_parameters", {}).keys():
                raise LookupError(f"`{path}` got other parameters during training")
            for name, value in values.items():
                present[name] = _restored(present.get(name), value, storages)

    def _has_a_path(self, value: object) -> bool:
        """Any other object of the user's is saved as a value, and can be made anew."""
        return id(value) in self._watched or isinstance(value, HOLDERS)

    def _holders(
        self, roots: Mapping[str, object], every: bool = False
    ) -> Iterator[tuple[str, object]]:
        queue, seen = deque[tuple[str, Any]](roots.items()), set()
        while queue:
            path, value = queue.popleft()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if type(value) in CONTAINERS and len(value) < LARGE_CONTAINER:
                parts = items_of(value)
            elif is_holder(value) and (every or self._has_a_path(value)):
                yield path, value
                parts = attributes_of(value)
            else:
                continue
            queue += [(f"{path}.{k}", part) for k, part in parts if type(part) not in SCALARS]

    def _is_large(self, value: Any) -> bool:
        least = 0 if self._of_loaders else LARGE_TENSOR
        if type(value) in TENSORS:
            return not value.requires_grad and value.numel() >= least
        if type(value) is np.ndarray:
            return value.size >= least
        return type(value) in CONTAINERS and len(value) >= LARGE_CONTAINER

    def _mark(self, value: Any) -> Any:
        """Enough to tell later whether a large value has been changed in place."""
        if isinstance(value, Tensor):
            if self._of_loaders:
                return value.is_inference() or value._version
            return checksum(value), value.requires_grad
        if isinstance(value, np.ndarray):
            return (self._of_loaders and value.nbytes >= UNWATCHED_ARRAY) or checksum(value)
        if not self._of_loaders and (mark := _pickled(value)) != id(value):
            return mark
        return [*(value.values() if type(value) in MAPPINGS else value)]

    def _is_unchanged(self, value: Any) -> bool:
        mark, first = self._mark(value), self._large[id(value)][1]
        if isinstance(mark, list) and isinstance(first, list):
            return len(mark) == len(first) and all(map(operator.is_, mark, first))
        return mark == first

    def _contents(
        self, items: list[tuple[Any, Any]], within: tuple[int, ...] = ()
    ) -> dict[Any, Any]:
        contents = ((key, self._content(part, within)) for key, part in items)
        return {key: content for key, content in contents if content is not _NO_DATA}

    def _content(self, value: Any, within: tuple[int, ...]) -> Any:
        """`value` as a checkpoint holds it, or `_NO_DATA`. `within` has the ids around it."""
        kind = type(value)
        if kind in SCALARS or isinstance(value, np.number | np.bool_):
            return value
        if id(value) in within or (id(value) in self._large and self._is_unchanged(value)):
            return _NO_DATA
        if kind in TENSORS or (kind is np.ndarray and value.dtype.kind in "biufc"):
            return value
        if kind in GENERATORS:
            return {_STATE: generator_state(value)}
        within = (*within, id(value))
        if kind in CONTAINERS:
            return self._container(value, within)
        if isinstance(value, Optimizer | LRScheduler):
            return {_STATE: value.state_dict()} if self._optimizers else _NO_DATA
        if isinstance(value, enum.Enum):
            items = [("name", value.name)]
        elif isinstance(value, tuple) and hasattr(value, "_fields"):
            items = items_of(tuple(value))
        elif is_holder(value) and not self._has_a_path(value):
            items = attributes_of(value)
        else:
            return _NO_DATA
        kept = self._contents(items, within)
        return {_OBJECT: (kind.__module__, kind.__qualname__, kept, len(kept) == len(items))}

    def _container(self, value: Any, within: tuple[int, ...]) -> Any:
        kind, items = type(value), items_of(value)
        if not all(type(key) in SCALARS or type(key) is tuple for key, _ in items):
            return _NO_DATA
        kept = self._contents(items, within)
        if len(kept) < len(items):
            return {_PARTS: kept} if kept and kind is not set else _NO_DATA
        if kind in MAPPINGS:
            return kept
        if kind is set and any(type(part) is dict for part in kept.values()):
            return _NO_DATA
        return [*kept.values()] if kind is deque else kind(kept.values())


def _pickled(value: object) -> int:
    try:
        return zlib.crc32(pickle.dumps(value))
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError):
        return id(value)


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
    if type(saved) not in CONTAINERS:
        return saved
    tag = next(iter(saved)) if type(saved) is dict and len(saved) == 1 else None
    if tag == _STATE:
        return _with_state(present, saved[_STATE])
    if tag == _OBJECT:
        return _restored_object(present, saved[_OBJECT], storages)
    earlier = dict(items_of(present)) if type(present) in CONTAINERS else {}
    items = saved[_PARTS].items() if tag == _PARTS else items_of(saved)
    parts = {key: _restored(earlier.get(key), part, storages) for key, part in items}
    if tag == _PARTS:
        if not earlier:
            raise LookupError("a container was filled during training with objects of a library")
        parts, saved = earlier | parts, present
    if type(saved) in MAPPINGS:
        target = present if type(present) in MAPPINGS else {}
        target.clear()
        for key, part in parts.items():
            target[key] = part
        return target
    if type(present) in (list, deque) and type(saved) is not tuple:
        present.clear()
        present.extend(parts.values())
        return present
    return type(saved)(parts.values())


def _restored_object(present: Any, description: Any, storages: set[int]) -> Any:
    module, name, saved, whole = description
    kind: Any = type(present)
    if (kind.__module__, kind.__qualname__) != (module, name):
        present, kind = None, sys.modules.get(module)
        for part in name.split("."):
            kind = getattr(kind, part, None)
        if not (whole and isinstance(kind, type)):
            raise LookupError(f"a {name} was made during training, and cannot be made again")
    if issubclass(kind, enum.Enum):
        return kind[saved["name"]]
    if issubclass(kind, tuple):
        parts = dict(enumerate(present or ()))
        parts |= {key: _restored(parts.get(key), part, storages) for key, part in saved.items()}
        return tuple.__new__(kind, parts.values())
    present = object.__new__(kind) if present is None else present
    for key, part in saved.items():
        vars(present)[key] = _restored(vars(present).get(key), part, storages)
    return present


def _with_state(present: Any, state: Any) -> Any:
    if isinstance(present, np.random.Generator):
        present.bit_generator.state = state
    elif isinstance(present, random.Random):
        present.setstate(state)
    elif isinstance(present, torch.Generator | np.random.RandomState):
        present.set_state(state)
    elif isinstance(present, Optimizer | LRScheduler):
        present.load_state_dict(state)
    else:
        raise LookupError("a generator, an optimiser or a scheduler was made during training")
    return present


def copied(saved: Saved) -> Saved:
    """For a state that is kept while training goes on."""
    return {
        path: {k: v if type(v) in SCALARS else copy.deepcopy(v) for k, v in values.items()}
        for path, values in saved.items()
    }
