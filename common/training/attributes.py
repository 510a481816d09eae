"""Saving the state that objects keep in ordinary attributes, which Lightning's checkpoints omit.

Examples are a step counter, a replay buffer, a metric's totals, a layer's eval mode and a sampler's
generator. Numbers, text, tensors, arrays, random generators, optimisers, schedulers and containers
are covered, and so are the user's objects that are made of those.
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
UNWATCHED_ARRAY = 1 << 26  # bytes; a loader's array of this size is taken to be constant data

# A value that cannot be saved as it is becomes a dict with one of these tags as its only key.
_STATE = "its state"  # of a generator, an optimiser or a scheduler
_PARTS = "some of its parts"  # of a container whose other parts need no restoring
_OBJECT = "its class and content"
_NOT_SAVED = object()

Saved = dict[str, dict[str, Any]]  # by the path of the object, then by attribute


class Attributes:
    """Saves and restores attributes. Large values that are unchanged since `watch` are left out.

    Loaders are inspected in every epoch and are mostly data. So with `of_loaders`, every tensor
    counts as large, and torch's version counter alone decides whether it has changed.
    """

    def __init__(self, of_loaders: bool = False, optimizers: bool = True) -> None:
        self._of_loaders, self._optimizers = of_loaders, optimizers
        self._roots: dict[str, object] = {}
        self._watched: dict[int, object] = {}  # the objects that were there from the start, by id
        self._large: dict[int, tuple[object, Any]] = {}  # by id: the value and its first signature

    def watch(self, roots: Mapping[str, object]) -> None:
        """Track these named objects and all that they hold, and note their large values."""
        self._roots |= roots
        for _, holder in self._walk(roots, include_new=True):
            self._watched[id(holder)] = holder
            queue = [value for _, value in attributes_of(holder)]
            while queue:
                if self._is_large(value := queue.pop()):
                    self._large[id(value)] = value, self._signature(value)
                elif type(value) in CONTAINERS:
                    queue += [item for _, item in items_of(value)]

    def save(self) -> Saved:
        """Collect the attributes to save. Tensors and arrays are the live ones, not copies."""
        saved = {
            path: self._encode_items(attributes_of(holder))
            for path, holder in self._walk(self._roots)
        }
        return {path: values for path, values in saved.items() if values}

    def unsaveable(self) -> dict[str, Any]:
        """Fingerprint each attribute that `save` cannot hold, so that a change can be noticed."""
        return {
            f"{path}.{name}": fingerprint(value) if callable(value) else _pickle_checksum(value)
            for path, holder in self._walk(self._roots)
            for name, value in attributes_of(holder)
            if type(value) not in CONTAINERS
            and not (self._is_large(value) or is_holder(value))
            and not isinstance(value, Optimizer | LRScheduler)
            and self._encode(value, ()) is _NOT_SAVED
        }

    def restore(self, saved: Saved) -> None:
        """Put saved values back. Raise `LookupError` if the objects differ too much for that."""
        holders = dict(self._walk(self._roots))
        if absent := saved.keys() - holders.keys():
            raise LookupError(f"`{min(absent)}` was made during training")
        storages = {
            tensor.untyped_storage().data_ptr()
            for holder in holders.values()
            if isinstance(holder, nn.Module)
            for tensor in (*holder.parameters(recurse=False), *holder.buffers(recurse=False))
        }
        for path, values in saved.items():
            current = vars(holders[path])
            parameters = values.get("_parameters", {})
            if parameters.get(_PARTS, parameters).keys() - current.get("_parameters", {}).keys():
                raise LookupError(f"`{path}` got other parameters during training")
            for name, value in values.items():
                current[name] = _restore_value(current.get(name), value, storages)

    def _is_restored_in_place(self, value: object) -> bool:
        """Whether the object is saved under its path. Others are saved by value and rebuilt."""
        return id(value) in self._watched or isinstance(value, HOLDERS)

    def _walk(
        self, roots: Mapping[str, object], include_new: bool = False
    ) -> Iterator[tuple[str, object]]:
        """Yield each object that holds state, with its dotted path, breadth first."""
        queue, seen = deque[tuple[str, Any]](roots.items()), set()
        while queue:
            path, value = queue.popleft()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if type(value) in CONTAINERS and len(value) < LARGE_CONTAINER:
                children = items_of(value)
            elif is_holder(value) and (include_new or self._is_restored_in_place(value)):
                yield path, value
                children = attributes_of(value)
            else:
                continue
            queue += [(f"{path}.{k}", child) for k, child in children if type(child) not in SCALARS]

    def _is_large(self, value: Any) -> bool:
        least = 0 if self._of_loaders else LARGE_TENSOR
        if type(value) in TENSORS:
            return not value.requires_grad and value.numel() >= least
        if type(value) is np.ndarray:
            return value.size >= least
        return type(value) in CONTAINERS and len(value) >= LARGE_CONTAINER

    def _signature(self, value: Any) -> Any:
        """Return enough to tell later whether a large value has been changed in place."""
        if isinstance(value, Tensor):
            if self._of_loaders:
                return value.is_inference() or value._version
            return checksum(value), value.requires_grad
        if isinstance(value, np.ndarray):
            return (self._of_loaders and value.nbytes >= UNWATCHED_ARRAY) or checksum(value)
        if not self._of_loaders and (signature := _pickle_checksum(value)) != id(value):
            return signature
        return [*(value.values() if type(value) in MAPPINGS else value)]

    def _is_unchanged(self, value: Any) -> bool:
        signature, first = self._signature(value), self._large[id(value)][1]
        if isinstance(signature, list) and isinstance(first, list):
            return len(signature) == len(first) and all(
                map(operator.is_, signature, first, strict=True)
            )
        return signature == first

    def _encode_items(
        self, items: list[tuple[Any, Any]], ancestors: tuple[int, ...] = ()
    ) -> dict[Any, Any]:
        encoded = ((key, self._encode(value, ancestors)) for key, value in items)
        return {key: content for key, content in encoded if content is not _NOT_SAVED}

    def _encode(self, value: Any, ancestors: tuple[int, ...]) -> Any:
        """Return `value` as a checkpoint holds it, or `_NOT_SAVED`.

        `ancestors` has the ids of the objects that contain it, so that a cycle is cut.
        """
        kind = type(value)
        if kind in SCALARS or isinstance(value, np.number | np.bool_):
            return value
        if id(value) in ancestors or (id(value) in self._large and self._is_unchanged(value)):
            return _NOT_SAVED
        if kind in TENSORS or (kind is np.ndarray and value.dtype.kind in "biufc"):
            return value
        if kind in GENERATORS:
            return {_STATE: generator_state(value)}
        ancestors = (*ancestors, id(value))
        if kind in CONTAINERS:
            return self._encode_container(value, ancestors)
        if isinstance(value, Optimizer | LRScheduler):
            return {_STATE: value.state_dict()} if self._optimizers else _NOT_SAVED
        if isinstance(value, enum.Enum):
            items = [("name", value.name)]
        elif isinstance(value, tuple) and hasattr(value, "_fields"):
            items = items_of(tuple(value))
        elif is_holder(value) and not self._is_restored_in_place(value):
            items = attributes_of(value)
        else:
            return _NOT_SAVED
        encoded = self._encode_items(items, ancestors)
        return {_OBJECT: (kind.__module__, kind.__qualname__, encoded, len(encoded) == len(items))}

    def _encode_container(self, value: Any, ancestors: tuple[int, ...]) -> Any:
        kind, items = type(value), items_of(value)
        if not all(type(key) in SCALARS or type(key) is tuple for key, _ in items):
            return _NOT_SAVED
        encoded = self._encode_items(items, ancestors)
        if len(encoded) < len(items):
            return {_PARTS: encoded} if encoded and kind is not set else _NOT_SAVED
        if kind in MAPPINGS:
            return encoded
        if kind is set and any(type(item) is dict for item in encoded.values()):
            return _NOT_SAVED
        return [*encoded.values()] if kind is deque else kind(encoded.values())


def _pickle_checksum(value: object) -> int:
    try:
        return zlib.crc32(pickle.dumps(value))
    except pickle.PicklingError, TypeError, AttributeError, RuntimeError:
        return id(value)


def _restore_value(current: Any, saved: Any, storages: set[int]) -> Any:
    """Return the restored value. Whatever another object may share is updated in place.

    `storages` has the addresses of the parameters' and buffers' memory.
    """
    if isinstance(saved, Tensor):
        shared = isinstance(current, Tensor) and current.untyped_storage().data_ptr() in storages
        if not (shared and (current.shape, current.dtype) == (saved.shape, saved.dtype)):
            return saved
        current.detach().copy_(saved.detach())
        if isinstance(current, nn.Parameter):
            current.requires_grad_(saved.requires_grad)
        return current
    if type(saved) not in CONTAINERS:
        return saved
    tag = next(iter(saved)) if type(saved) is dict and len(saved) == 1 else None
    if tag == _STATE:
        return _load_state(current, saved[_STATE])
    if tag == _OBJECT:
        return _restore_object(current, saved[_OBJECT], storages)
    current_items = dict(items_of(current)) if type(current) in CONTAINERS else {}
    items = saved[_PARTS].items() if tag == _PARTS else items_of(saved)
    restored = {key: _restore_value(current_items.get(key), item, storages) for key, item in items}
    if tag == _PARTS:
        if not current_items:
            raise LookupError("a container was filled during training with objects of a library")
        restored, saved = current_items | restored, current
    if type(saved) in MAPPINGS:
        target = current if type(current) in MAPPINGS else {}
        target.clear()
        for key, item in restored.items():
            target[key] = item
        return target
    if type(current) in (list, deque) and type(saved) is not tuple:
        current.clear()
        current.extend(restored.values())
        return current
    return type(saved)(restored.values())


def _restore_object(current: Any, description: Any, storages: set[int]) -> Any:
    module, name, saved, complete = description
    kind: Any = type(current)
    if (kind.__module__, kind.__qualname__) != (module, name):
        current, kind = None, sys.modules.get(module)
        for attribute in name.split("."):
            kind = getattr(kind, attribute, None)
        if not (complete and isinstance(kind, type)):
            raise LookupError(f"a {name} was made during training, and cannot be made again")
    if issubclass(kind, enum.Enum):
        return kind[saved["name"]]
    if issubclass(kind, tuple):
        items = dict(enumerate(current or ()))
        items |= {
            key: _restore_value(items.get(key), item, storages) for key, item in saved.items()
        }
        return tuple.__new__(kind, items.values())
    current = object.__new__(kind) if current is None else current
    for key, item in saved.items():
        vars(current)[key] = _restore_value(vars(current).get(key), item, storages)
    return current


def _load_state(current: Any, state: Any) -> Any:
    if isinstance(current, np.random.Generator):
        current.bit_generator.state = state
    elif isinstance(current, random.Random):
        current.setstate(state)
    elif isinstance(current, torch.Generator | np.random.RandomState):
        current.set_state(state)
    elif isinstance(current, Optimizer | LRScheduler):
        current.load_state_dict(state)
    else:
        raise LookupError("a generator, an optimiser or a scheduler was made during training")
    return current


def copy_saved(saved: Saved) -> Saved:
    """Deep-copy what `save` returned, so that further training does not change it."""
    return {
        path: {k: v if type(v) in SCALARS else copy.deepcopy(v) for k, v in values.items()}
        for path, values in saved.items()
    }
