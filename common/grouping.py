"""Grouping items by a key."""

from collections.abc import Callable, Hashable, Iterable


def group_by[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Collect the items of equal key. Groups and their items keep the order of `items`."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return [*groups.values()]
