"""The code that some functions and classes can reach, found by reading it.

That is each definition that they name, directly or not, and each top-level statement that does more
than define something, in every module that they import. A module that is handled as an object, or
that looks names up by text, counts whole. Of a settings class, only the fields and methods count
whose names are read somewhere: the values of the others cannot have mattered.
"""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from common.code.sources import Source, module_at, module_of, source_at, source_of
from common.code.syntax import ANY, Dotted, Import, Summary, is_docstring, last_name
from common.files import digest

_BY_TEXT = {"globals", "eval", "exec"}
_BY_REGISTRY = {"__subclasses__", "__init_subclass__", "metaclass"}  # use a class unnamed
# They only move values into another recipe, and those values are in that recipe's name.
_RECIPE_METHODS = ("dataset", "parent")


@dataclass(frozen=True)
class Code:
    files: dict[str, str]  # the hash of what is reached in each file that has any of it
    paths: frozenset[str]  # of every module that is imported
    attributes: frozenset[str]  # the names that are read from any object

    @functools.cached_property
    def hash(self) -> str:
        return digest(self.files)[:10]


@functools.cache
def code_of(targets: tuple[str, ...]) -> Code:
    """Of functions and classes, by their dotted names."""
    reach = _Reach()
    for target in targets:
        module_of(target)
    for target in targets:
        reach.target(tuple(target.split(".")))
    return reach.finished()


@functools.cache
def code_at(path: Path) -> Code:
    """Of a whole file."""
    reach = _Reach()
    reach.whole(source_at(path, module_at(path)))
    return reach.finished()


@dataclass(eq=False)
class _Member:
    """A field or a method of a settings class."""

    source: Source
    owner: str
    node: ast.stmt
    name: str


class _Reach:
    def __init__(self) -> None:
        self.parts: dict[Source, dict[tuple[int, int, str], str]] = {}  # hashes, by their place
        self.attributes: set[str] = set()
        self.dumped: set[str] = set()
        self.waiting: list[_Member] = []  # until their names are read
        self.bases: dict[str, set[str]] = defaultdict(set)  # of the settings classes
        self.seen: set[object] = set()
        self.queue: list[tuple[Source, Summary]] = []

    def finished(self) -> Code:
        while self.queue or self._admit_members() or self._admit_registries():
            while self.queue:
                self._follow(*self.queue.pop())
        files = {
            source.file: digest([parts[place] for place in sorted(parts)])[:10]
            for source, parts in self.parts.items()
            if parts
        }
        paths = frozenset(str(source.path) for source in self.parts)
        return Code(files, paths, frozenset(self.attributes))

    def _first_time(self, *key: object) -> bool:
        new = key not in self.seen
        self.seen.add(key)
        return new

    def target(self, name: Dotted) -> None:
        """`name` starts with a top-level module."""
        if not self._first_time("target", name):
            return
        for depth in range(1, len(name) + 1):
            if source := self._imported(".".join(name[:depth])):
                if rest := name[depth:]:
                    self._global(source, rest)
                else:
                    self.whole(source)

    def whole(self, source: Source) -> None:
        if self._first_time("whole", source):
            self._run(source)
            for name in (*source.definitions, *source.imports):
                self._global(source, (name,))

    def _imported(self, module: str) -> Source | None:
        if package := module.rpartition(".")[0]:
            self._imported(package)
        if source := source_of(module):
            self._run(source)
        return source

    def _run(self, source: Source) -> None:
        """What happens when the module is imported."""
        if source not in self.parts:
            self.parts[source] = {}
            for each in (each for own in source.imports.values() for each in own):
                self._run_import(each)
            for index in source.effects:
                self._include(source, source.statements[index])

    def _run_import(self, each: Import) -> None:
        self._imported(each.module)
        self._imported(".".join(each.target))  # where `from package import module`

    def _global(self, source: Source, name: Dotted) -> None:
        head, rest = name[0], name[1:]
        for each in source.imports.get(head, ()):
            self.parts[source][0, 0, f"{head} {each.target}"] = f"{head} {each.target}"
            self.target((*each.target, *rest))
        for index in source.definitions.get(head, ()):
            self._include(source, source.statements[index])
        if head not in source.definitions and head not in source.imports:
            for each in source.imports.get("*", ()):
                self.target((*each.target, *name))
            if "__getattr__" in source.definitions:
                self.whole(source)

    def _include(self, source: Source, node: ast.stmt) -> None:
        if not self._first_time(node):
            return
        if isinstance(node, ast.ClassDef) and _is_settings(source, node):
            self._include_settings(source, node)
        else:
            self._add(source, node, source.summary(node))

    def _add(self, source: Source, node: ast.stmt, summary: Summary) -> None:
        movable = [node] == [
            source.statements[i] for i in source.definitions.get(getattr(node, "name", ""), ())
        ]
        place = (0, 0, summary.hash) if movable else (node.lineno, node.col_offset, "")
        self.parts[source][place] = summary.hash
        self.queue.append((source, summary))

    def _follow(self, source: Source, summary: Summary) -> None:
        self.attributes |= summary.attributes
        self.dumped |= summary.dumped
        for each in summary.imports:
            self._run_import(each)
        for name in summary.names:
            self._global(source, name)
            for each in summary.imports:
                if each.bound == name[0]:
                    self.target((*each.target, *name[1:]))
            if name[0] in _BY_TEXT or name[:2] == ("sys", "modules"):
                self.whole(source)

    def _include_settings(self, source: Source, node: ast.ClassDef) -> None:
        self.bases[node.name].update(map(last_name, node.bases))
        self._add(source, node, Summary([ast.Name(node.name, ast.Store()), *node.bases], ""))
        for member in node.body:
            name = getattr(member, "name", None) or last_name(getattr(member, "target", None))
            if name.startswith(("__", "model_post")) or not (name or is_docstring(member)):
                self._add(source, member, source.summary(member, node.name))
            elif name:
                self.waiting.append(_Member(source, node.name, member, name))

    def _admit_members(self) -> bool:
        for name in [*self.dumped]:
            self.dumped |= self.bases.get(name, set())
        before = len(self.waiting), len(self.dumped)
        waiting, self.waiting = self.waiting, []
        self.waiting += [member for member in waiting if not self._admitted(member)]
        return bool(self.queue) or (len(self.waiting), len(self.dumped)) != before

    def _admitted(self, member: _Member) -> bool:
        """Whether there is nothing more to take from it."""
        source, node, name = member.source, member.node, member.name
        if not isinstance(node, ast.AnnAssign):
            if name in self.attributes or name in _RECIPE_METHODS:
                summary = Summary([node], source.package, member.owner)
                if name in _RECIPE_METHODS:
                    summary.dumped.clear()
                self._add(source, node, summary)
                return True
            return False
        dumped = not self.dumped.isdisjoint((ANY, member.owner))
        if not (dumped or name in self.attributes):
            return False
        if node.value is not None and self._first_time(node):  # no run's name holds a default
            self._add(source, node, source.summary(node))
        dumped |= name in self.dumped
        for where, kind in _classes_in(source, node.annotation):
            self._run(where)
            self._include(where, kind)
            if dumped:
                self.dumped.add(kind.name)
        return dumped

    def _admit_registries(self) -> bool:
        hooks = {
            getattr(member, "name", None) or getattr(member, "arg", "")
            for key in self.seen
            if isinstance(node := key[0], ast.ClassDef)  # type: ignore[index]
            for member in (*node.body, *node.keywords)
        }
        if not _BY_REGISTRY.isdisjoint(self.attributes | hooks):
            for source in [*self.parts]:
                for node in source.statements:
                    if isinstance(node, ast.ClassDef):
                        self._include(source, node)
        return bool(self.queue)


def _lookup(
    source: Source, name: Dotted, depth: int = 8
) -> Iterable[tuple[Source, ast.stmt] | str]:
    """The statements that define a name. For one of a library or of plumbing, its full name."""
    for index in source.definitions.get(name[0], ()):
        yield source, source.statements[index]
    for each in source.imports.get(name[0], ()) if depth else ():
        *module, last = *each.target, *name[1:]
        where = source_of(".".join(module)) if module else None
        yield from _lookup(where, (last,), depth - 1) if where else [".".join((*module, last))]


def _is_settings(source: Source, node: ast.ClassDef) -> bool:
    for found in (f for name in Summary(node.bases, "").names for f in _lookup(source, name)):
        if isinstance(found, str):
            if found.startswith("common.settings."):
                return True
            continue
        where, base = found
        if base is not node and isinstance(base, ast.ClassDef) and _is_settings(where, base):
            return True
    return False


def _classes_in(
    source: Source, annotation: ast.AST, depth: int = 8
) -> Iterable[tuple[Source, ast.ClassDef]]:
    """Those that an annotation names, through any aliases."""
    texts = [n.value for n in ast.walk(annotation) if isinstance(n, ast.Constant)]
    names = Summary([annotation], "").names | {(t,) for t in texts if isinstance(t, str)}
    for found in (found for name in names for found in _lookup(source, name)):
        if not isinstance(found, str):
            where, node = found
            if isinstance(node, ast.ClassDef):
                yield where, node
            elif depth and isinstance(node, ast.Assign):
                yield from _classes_in(where, node.value, depth - 1)
