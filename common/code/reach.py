"""Finding and hashing the code that some functions and classes can reach, by static analysis.

The reached code is each definition that they name, directly or not, and each top-level statement
with side effects in every module that they import. A module counts whole if it is handled as an
object, or if it looks names up by string. In a settings class, only the fields and methods whose
names are read somewhere count, since the others cannot affect a result.
"""

import ast
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from common.code.sources import Source, module_at, module_of, source_at, source_of
from common.code.syntax import ANY, Dotted, Import, Summary, is_docstring, last_name
from common.files import digest

_DYNAMIC_LOOKUPS = {"globals", "eval", "exec"}
# With these, code can use a class without naming it.
_REGISTRY_HOOKS = {"__subclasses__", "__init_subclass__", "metaclass"}
# These methods only copy values into another recipe, whose name already covers those values.
_RECIPE_METHODS = ("dataset", "parent")


@dataclass(frozen=True)
class Code:
    """The code that was reached, as hashes."""

    files: dict[str, str]  # by file, the hash of the code reached in it
    paths: frozenset[str]  # of every module that is imported
    attributes: frozenset[str]  # the names that are read from any object
    dumped: frozenset[str]  # the objects and classes whose fields are all read at once

    @functools.cached_property
    def hash(self) -> str:
        return digest(self.files)[:10]


@functools.cache
def code_of(targets: tuple[str, ...]) -> Code:
    """Find the code that the functions and classes with these dotted names can reach."""
    reach = _Reach()
    for target in targets:
        module_of(target)
    for target in targets:
        reach.add_target(tuple(target.split(".")))
    return reach.finish()


@functools.cache
def code_at(path: Path) -> Code:
    """Find the code that a whole file can reach."""
    reach = _Reach()
    reach.add_module(source_at(path, module_at(path)))
    return reach.finish()


@dataclass(eq=False)
class _SettingsMember:
    """A field or a method of a settings class."""

    source: Source
    owner: str
    node: ast.stmt
    name: str


class _Reach:
    """A search from some starting points through the names that each statement uses."""

    def __init__(self) -> None:
        self.hashes: dict[Source, dict[tuple[int, int, str], str]] = {}  # by position in the file
        self.attributes: set[str] = set()
        self.dumped: set[str] = set()
        self.waiting: list[_SettingsMember] = []  # members whose names have not been read yet
        self.bases: dict[str, set[str]] = defaultdict(set)  # of the settings classes
        self.seen: set[object] = set()
        self.queue: list[tuple[Source, Summary]] = []

    def finish(self) -> Code:
        while self.queue or self._admit_members() or self._admit_registries():
            while self.queue:
                self._follow(*self.queue.pop())
        files = {
            source.file: digest([hashes[place] for place in sorted(hashes)])[:10]
            for source, hashes in self.hashes.items()
            if hashes
        }
        paths = frozenset(str(source.path) for source in self.hashes)
        return Code(files, paths, frozenset(self.attributes), frozenset(self.dumped))

    def _is_new(self, *key: object) -> bool:
        new = key not in self.seen
        self.seen.add(key)
        return new

    def add_target(self, name: Dotted, modules: int = 1) -> None:
        """Include what a dotted name refers to. Its first `modules` parts are known to be modules.

        Those are not looked up as attributes, which would never end in a package that has
        `from .layers import *` or `from .layers import layers`.
        """
        if not self._is_new("target", name, modules):
            return
        for depth in range(modules, len(name) + 1):
            if source := self._import_module(".".join(name[:depth])):
                if rest := name[depth:]:
                    self._follow_global(source, rest)
                else:
                    self.add_module(source)

    def add_module(self, source: Source) -> None:
        if self._is_new("whole", source):
            self._run_module(source)
            for name in (*source.definitions, *source.imports):
                self._follow_global(source, (name,))

    def _import_module(self, module: str) -> Source | None:
        if package := module.rpartition(".")[0]:
            self._import_module(package)
        if source := source_of(module):
            self._run_module(source)
        return source

    def _run_module(self, source: Source) -> None:
        """Include what runs when the module is imported: its imports and its side effects."""
        if source not in self.hashes:
            self.hashes[source] = {}
            for imported in itertools.chain.from_iterable(source.imports.values()):
                self._run_import(imported)
            for index in source.effects:
                self._include(source, source.statements[index])

    def _run_import(self, imported: Import) -> None:
        self._import_module(imported.module)
        self._import_module(".".join(imported.target))  # for `from package import module`

    def _follow_import(self, imported: Import, rest: Dotted) -> None:
        modules = min(imported.module.count(".") + 1, len(imported.target))
        self.add_target((*imported.target, *rest), modules)

    def _follow_global(self, source: Source, name: Dotted) -> None:
        head, rest = name[0], name[1:]
        for imported in source.imports.get(head, ()):
            self.hashes[source][0, 0, f"{head} {imported.target}"] = f"{head} {imported.target}"
            self._follow_import(imported, rest)
        for index in source.definitions.get(head, ()):
            self._include(source, source.statements[index])
        if head not in source.definitions and head not in source.imports:
            for imported in source.imports.get("*", ()):
                self._follow_import(imported, name)
            if "__getattr__" in source.definitions:
                self.add_module(source)

    def _include(self, source: Source, node: ast.stmt) -> None:
        if not self._is_new(node):
            return
        if isinstance(node, ast.ClassDef) and _is_settings(source, node):
            self._include_settings(source, node)
        else:
            self._add(source, node, source.summary(node))

    def _add(self, source: Source, node: ast.stmt, summary: Summary) -> None:
        """Record a statement's hash. A function or class that is defined once may move freely."""
        movable = [node] == [
            source.statements[i] for i in source.definitions.get(getattr(node, "name", ""), ())
        ]
        place = (0, 0, summary.hash) if movable else (node.lineno, node.col_offset, "")
        self.hashes[source][place] = summary.hash
        self.queue.append((source, summary))

    def _follow(self, source: Source, summary: Summary) -> None:
        self.attributes |= summary.attributes
        self.dumped |= summary.dumped
        for imported in summary.imports:
            self._run_import(imported)
        for name in summary.names:
            self._follow_global(source, name)
            for imported in summary.imports:
                if imported.bound == name[0]:
                    self._follow_import(imported, name[1:])
            if name[0] in _DYNAMIC_LOOKUPS or name[:2] == ("sys", "modules"):
                self.add_module(source)

    def _include_settings(self, source: Source, node: ast.ClassDef) -> None:
        self.bases[node.name].update(map(last_name, node.bases))
        self._add(source, node, Summary([ast.Name(node.name, ast.Store()), *node.bases], ""))
        for member in node.body:
            name = getattr(member, "name", None) or last_name(getattr(member, "target", None))
            if name.startswith(("__", "model_post")) or not (name or is_docstring(member)):
                self._add(source, member, source.summary(member, node.name))
            elif name:
                self.waiting.append(_SettingsMember(source, node.name, member, name))

    def _admit_members(self) -> bool:
        """Include the waiting members that are now known to be read. Return whether any was."""
        for name in [*self.dumped]:
            self.dumped |= self.bases.get(name, set())
        before = len(self.waiting), len(self.dumped)
        waiting, self.waiting = self.waiting, []
        self.waiting += [member for member in waiting if not self._admit(member)]
        return bool(self.queue) or (len(self.waiting), len(self.dumped)) != before

    def _admit(self, member: _SettingsMember) -> bool:
        """Include a member if it is read. Return whether it can leave the waiting list."""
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
        if node.value is not None and self._is_new(node):  # no run's name holds a default
            self._add(source, node, source.summary(node))
        dumped |= name in self.dumped
        for class_source, class_node in _classes_in(source, node.annotation):
            self._run_module(class_source)
            self._include(class_source, class_node)
            if dumped:
                self.dumped.add(class_node.name)
        return dumped

    def _admit_registries(self) -> bool:
        """Include every class if the code may find classes without naming them."""
        hooks = {
            getattr(member, "name", None) or getattr(member, "arg", "")
            for key in self.seen
            if isinstance(node := key[0], ast.ClassDef)  # type: ignore[index]
            for member in (*node.body, *node.keywords)
        }
        if not _REGISTRY_HOOKS.isdisjoint(self.attributes | hooks):
            for source in [*self.hashes]:
                for node in source.statements:
                    if isinstance(node, ast.ClassDef):
                        self._include(source, node)
        return bool(self.queue)


def _lookup(
    source: Source, name: Dotted, depth: int = 8
) -> Iterable[tuple[Source, ast.stmt] | str]:
    """Yield the statements that define a name, or its full name if a library or plumbing does."""
    for index in source.definitions.get(name[0], ()):
        yield source, source.statements[index]
    for imported in source.imports.get(name[0], ()) if depth else ():
        *module, last = *imported.target, *name[1:]
        origin = source_of(".".join(module)) if module else None
        yield from (_lookup(origin, (last,), depth - 1) if origin else [".".join((*module, last))])


def _is_settings(source: Source, node: ast.ClassDef) -> bool:
    for definition in (f for name in Summary(node.bases, "").names for f in _lookup(source, name)):
        if isinstance(definition, str):
            if definition.startswith("common.settings."):
                return True
            continue
        base_source, base = definition
        if base is not node and isinstance(base, ast.ClassDef) and _is_settings(base_source, base):
            return True
    return False


def _classes_in(
    source: Source, annotation: ast.AST, depth: int = 8
) -> Iterable[tuple[Source, ast.ClassDef]]:
    """Yield the classes that an annotation names, following any type aliases."""
    constants = [n.value for n in ast.walk(annotation) if isinstance(n, ast.Constant)]
    names = Summary([annotation], "").names | {(t,) for t in constants if isinstance(t, str)}
    for definition in (definition for name in names for definition in _lookup(source, name)):
        if not isinstance(definition, str):
            defining_source, node = definition
            if isinstance(node, ast.ClassDef):
                yield defining_source, node
            elif depth and isinstance(node, ast.Assign):
                yield from _classes_in(defining_source, node.value, depth - 1)
