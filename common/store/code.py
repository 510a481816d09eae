"""Hashes of source code, blind to comments, docstrings and layout.

The code behind a function is its module and all that this imports, directly or not, from the same
top-level package or from `common`. Nothing is imported to find it, so `status` stays free of torch.
"""

import ast
import functools
import importlib.util
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from common.errors import UsageError
from common.store.files import digest

# These move bytes and check settings. A change to them cannot change a result.
PLUMBING = ("common.store", "common.errors", "common.settings")


def module_of(target: str) -> str:
    """The module that holds `package.module.name`."""
    module = target.rpartition(".")[0]
    if not module or _source(module) is None:
        raise UsageError(f"Cannot find the module of '{target}'. Is its package installed?")
    return module


def check_defined(target: str) -> None:
    """Refuse a misspelt class before a worker has to import it."""
    module = module_of(target)
    name = target.rpartition(".")[2]
    if not re.search(rf"\b{re.escape(name)}\b", cast(Path, _source(module)).read_text()):
        raise UsageError(f"There is no '{target}'. Check the `_target_` that names it.")


def closure(modules: Iterable[str], also_within: Iterable[str] = ()) -> frozenset[str]:
    queue = list(modules)
    packages = {name.partition(".")[0] for name in (*queue, *also_within, "common")}
    found = set(queue)
    while queue:
        for name in _parsed(queue.pop())[1]:
            ours = name.partition(".")[0] in packages and not name.startswith(PLUMBING)
            if ours and name not in found and _source(name):
                found.add(name)
                queue.append(name)
    return frozenset(found)


def code_hash(modules: Iterable[str]) -> str:
    return digest({name: _parsed(name)[0] for name in modules})[:10]


@functools.cache
def _source(module: str) -> Path | None:
    top, *rest = module.split(".")
    spec = importlib.util.find_spec(top)
    if spec is None:
        return None
    if spec.submodule_search_locations is None:
        return Path(spec.origin) if spec.origin and spec.has_location and not rest else None
    for folder in spec.submodule_search_locations:
        stem = Path(folder, *rest)
        for path in (stem / "__init__.py", stem.with_suffix(".py")):
            if path.is_file():
                return path
    return None


@functools.cache
def _parsed(module: str) -> tuple[str, tuple[str, ...]]:
    """A module's normal form and the names that it imports. Cached, as imports are."""
    path = _source(module)
    assert path is not None
    try:
        tree = ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise UsageError(f"{path}, line {error.lineno}: {error.msg}.") from None
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    imported: list[str] = []
    return digest(_normal(tree, package, imported)), tuple(imported)


def _normal(node: object, package: str, imported: list[str]) -> object:
    """The tree as lists. Empty fields are dropped: each Python version adds some of its own."""
    if isinstance(node, list):
        return [_normal(item, package, imported) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.Import | ast.ImportFrom):
        imported.extend(_imports(node, package))
    fields = [
        (name, _normal(value, package, imported))
        for name, value in ast.iter_fields(node)
        if value is not None
    ]
    return [type(node).__name__, *(field for field in fields if field[1] != [])]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imports(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    else:
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield base
        yield from (f"{base}.{alias.name}" for alias in node.names)
