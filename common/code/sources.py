"""Finding and reading the source of a user's modules and of ours, without importing them."""

import ast
import functools
import importlib.util
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common.code.libraries import is_installed
from common.code.syntax import Import, Summary, imports_of, is_docstring, last_name
from common.errors import UsageError

# "Plumbing" moves bytes, checks settings and hands out work. Editing it cannot change a result.
PLUMBING = (
    *("common.code", "common.errors", "common.experiment", "common.settings", "common.store"),
    *("common.launch.job", "common.tracking", "common.training.memory", "common.input_file"),
    "common.files",
)
# A definition that uses only these calls and decorators has no effect until it is used.
_INERT_CALLS = {
    *("Field", "TypeVar", "NewType", "BeforeValidator", "AfterValidator", "Path", "getLogger"),
    *("dict", "list", "tuple", "set", "frozenset", "range", "len", "int", "float", "str", "object"),
    *("compile", "partial", "tensor", "array", "split", "join", "sorted", "max", "min", "sum"),
}
_INERT_DECORATORS = {
    *("dataclass", "cache", "lru_cache", "contextmanager", "wraps", "overload", "final", "unique"),
    *("no_grad", "inference_mode", "enable_grad", "compile", "script", "total_ordering"),
}

# The paths of `common` and of what a `_target_` names, which count even where they are installed.
_project_packages = {os.path.join(Path(__file__).resolve().parents[1], "")}
# Folders that a module put on `sys.path` as it ran. `status` runs no module, so no command looks
# there, and what was imported from there is recorded as the stage runs.
added_paths: set[str] = set()
parsed: dict[Path, str] = {}  # the name of the module in each file that has been read


class Source:
    """A module's top-level statements, sorted into definitions, imports and side effects."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        try:
            tree = ast.parse(path.read_bytes(), path)
        except SyntaxError as error:
            raise UsageError(f"{path}, line {error.lineno}: {error.msg}.") from None
        self.statements = [node for node in tree.body if not _never_runs(node)]
        self.definitions: dict[str, list[int]] = defaultdict(list)  # these matter only if used
        self.effects: list[int] = []  # these matter whenever the module is imported
        self.imports: dict[str, list[Import]] = defaultdict(list)  # by the name that each binds
        for index, node in enumerate(self.statements):
            self._classify(index, node)
        self._summaries: dict[int, Summary] = {}

    def _classify(self, index: int, node: ast.stmt) -> None:
        if names := _defined_names(node):
            for name in names:
                self.definitions[name].append(index)
            return
        if not isinstance(node, ast.Import | ast.ImportFrom):
            self.effects.append(index)
        for child in ast.walk(node):
            if isinstance(child, ast.Import | ast.ImportFrom):
                for imported in imports_of(child, self.package):
                    self.imports[imported.bound].append(imported)

    def summary(self, node: ast.AST, owner: str = "") -> Summary:
        if id(node) not in self._summaries:
            self._summaries[id(node)] = Summary([node], self.package, owner)
        return self._summaries[id(node)]

    @property
    def file(self) -> str:
        """The module's path, relative to the folder on `sys.path` that holds it."""
        return "/".join(self.path.parts[-self.package.count(".") - 1 - bool(self.package) :])


def _never_runs(node: ast.stmt) -> bool:
    if isinstance(node, ast.If) and not node.orelse:
        test = ast.unparse(node.test)
        return test.endswith("TYPE_CHECKING") or test == "__name__ == '__main__'"
    return is_docstring(node)


def _defined_names(node: ast.stmt) -> list[str]:
    """Return the names that a statement defines, or none if it may have side effects."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        inert = all(last_name(decorator) in _INERT_DECORATORS for decorator in node.decorator_list)
        return [node.name] if inert else []
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return []
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    names = [n for t in targets for n in (t.elts if isinstance(t, ast.Tuple) else [t])]
    calls = {last_name(child) for child in ast.walk(node) if isinstance(child, ast.Call)}
    if calls <= _INERT_CALLS and all(isinstance(name, ast.Name) for name in names):
        return [last_name(name) for name in names]
    return []


def is_library(path: str) -> bool:
    return is_installed(path) and not path.startswith(tuple(_project_packages))


def is_plumbing(module: str) -> bool:
    return any(module == name or module.startswith(f"{name}.") for name in PLUMBING)


@functools.cache
def path_of(module: str) -> Path | None:
    top, *rest = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # as `__main__` of a notebook
        return None
    if spec is None:
        return None
    if spec.submodule_search_locations is None:
        is_source = spec.origin and spec.origin.endswith(".py") and not rest
        return Path(str(spec.origin)).resolve() if is_source else None
    for folder in spec.submodule_search_locations:
        stem = Path(folder, *rest)
        for path in (stem / "__init__.py", stem.with_suffix(".py")):
            if path.is_file():
                return path.resolve()
    return None


@functools.cache
def source_of(module: str) -> Source | None:
    """Parse a module, or return None for a library or plumbing. Cached, as imports are."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or is_plumbing(module):
        return None
    path = path_of(top)
    if path is not None and is_library(str(path)):
        return None
    path = path_of(module)
    if path is None or is_library(str(path)) or str(import_root(module)) in added_paths:
        return None
    return source_at(path, module)


@functools.cache
def source_at(path: Path, module: str) -> Source:
    parsed[path] = module
    return Source(path, module)


def module_at(path: Path) -> str:
    """Work out a file's module name from the `__init__.py` files above it."""
    parts = [] if path.name == "__init__.py" else [path.stem]
    for folder in path.parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def import_root(module: str) -> Path:
    """Return the folder on `sys.path` that holds the module."""
    path = path_of(module)
    assert path is not None
    return path.parents[module.count(".") + (path.name == "__init__.py")]


def module_of(target: str) -> str:
    """Return the module of `package.module.name`, and count its package as the user's code."""
    module = target.rpartition(".")[0]
    if not module or path_of(module) is None:
        raise UsageError(f"Cannot find the module of '{target}'. Is its package installed?")
    top = module.partition(".")[0]
    if top != "torch" and top not in sys.stdlib_module_names:
        package_path = str(import_root(module) / top)
        if f"{package_path}.py" not in _project_packages:
            _project_packages.update((f"{package_path}{os.sep}", f"{package_path}.py"))
            source_of.cache_clear()
    return module


def check_defined(target: str) -> None:
    """Refuse a misspelt class before a worker has to import it."""
    path, name = path_of(module_of(target)), target.rpartition(".")[2]
    assert path is not None
    if not re.search(rf"\b{re.escape(name)}\b".encode(), path.read_bytes()):
        raise UsageError(f"There is no '{target}'. Check the `_target_` that names it.")


@contextmanager
def noting_added_paths() -> Iterator[None]:
    before = [*map(os.path.realpath, sys.path)]
    try:
        yield
    finally:
        added_paths.update({*map(os.path.realpath, sys.path)} - {*before})
