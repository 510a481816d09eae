"""Hashing a statement, and collecting the names that it uses.

The hash ignores comments, docstrings, layout, annotations and the wording of messages.
"""

import ast
import importlib.util
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from common.files import content_hash

Dotted = tuple[str, ...]  # `a.b.c` as ("a", "b", "c")
ANY = "*"  # in `Summary.dumped`, stands for an object whose class is unknown

_MESSAGE_CALLS = {"print", "warn", "warning", "info", "debug", "error", "exception"}
_DUMPING_METHODS = {"model_dump", "model_dump_json", "plain"}
_DUMPING_CALLS = {"dict", "vars", "getattr"}
_UNHASHED = {"ctx", "type_comment", "kind", "type_params", "simple"}


class Import(NamedTuple):
    bound: str  # the name that it binds, or `*`
    target: Dotted  # what that name stands for
    module: str  # the module that it runs


def imports_of(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[Import]:
    for alias in node.names:
        if isinstance(node, ast.Import):
            parts = tuple(alias.name.split("."))
            yield Import(alias.asname or parts[0], parts if alias.asname else parts[:1], alias.name)
        elif package or not node.level:
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            name = () if alias.name == "*" else (alias.name,)
            yield Import(alias.asname or alias.name, (*base.split("."), *name), base)


def last_name(node: ast.AST | None) -> str:
    """Return the `c` of `a.b.c`, `a.b.c(...)` or `a.b.c[...]`."""
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "attr", None) or getattr(node, "id", "")


def is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class Summary:
    """The hash of some syntax nodes, with the names that they use.

    The nodes lie in a module of `package`, and `owner` names the class that `self` stands for.
    """

    def __init__(self, nodes: Iterable[ast.AST], package: str, owner: str = "") -> None:
        self.names: set[Dotted] = set()  # the non-local names that are read
        self.attributes: set[str] = set()  # read from any object
        self.dumped: set[str] = set()  # the attributes, variables and classes read as a whole
        self.imports: list[Import] = []
        self._package, self._tokens = package, list[str]()
        self._local: set[str] = set()
        self._global: set[str] = set()
        self._classes: dict[str, list[str]] = defaultdict(list, self=[owner])  # by variable
        self._annotated = False
        self._visit([*nodes])
        self.hash = content_hash(" ".join(self._tokens).encode())[:16]

    def _visit(self, node: Any) -> None:
        if type(node) is list:
            for item in node:
                if not (is_docstring(item) or _is_plain_message(item)):
                    self._visit(item)
        elif not isinstance(node, ast.AST):
            self._tokens.append(repr(node))
        else:
            kind = type(node).__name__
            self._tokens.append(kind)
            getattr(self, f"_on_{kind}", self._visit_fields)(node)

    def _visit_fields(self, node: ast.AST, skipped: Iterable[str] = ()) -> None:
        """Skip empty fields, since each Python version adds some of its own."""
        for name in node._fields:
            value = getattr(node, name, None)
            if value is not None and value != [] and name not in _UNHASHED and name not in skipped:
                self._tokens.append(name)
                self._visit(value)
        self._tokens.append(")")

    def _on_Constant(self, node: ast.Constant) -> None:
        self._tokens.append(repr(node.value))

    def _on_Name(self, node: ast.Name) -> None:
        self._tokens.append(node.id)
        if type(node.ctx) is ast.Store:
            self._local.add(node.id)
        else:
            self.names.add((node.id,))

    def _on_Attribute(self, node: Any) -> None:
        chain = []
        while type(node) is ast.Attribute:
            chain.append(node.attr)
            node = node.value
        self.attributes.update(chain)
        self._tokens.append(".".join(chain))
        if type(node) is ast.Name:
            self._tokens.append(node.id)
            self.names.add((node.id, *reversed(chain)))
        else:
            self._visit(node)

    def _on_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.imports += imports_of(node, self._package)
        self._visit_fields(node)

    _on_ImportFrom = _on_Import

    def _on_Global(self, node: ast.Global) -> None:
        self._global.update(node.names)
        self._visit_fields(node)

    def _on_MatchClass(self, node: ast.MatchClass) -> None:
        self.attributes.update(node.kwd_attrs)
        self._visit_fields(node)

    def _on_Call(self, node: ast.Call) -> None:
        called = last_name(node.func)
        if called in _DUMPING_METHODS and isinstance(node.func, ast.Attribute):
            self._mark_dumped(node.func.value, certain=True)
        elif called == "getattr" and len(node.args) > 1 and type(node.args[1]) is ast.Constant:
            self.attributes.add(str(node.args[1].value))
        elif called in _DUMPING_CALLS and node.args:
            self._mark_dumped(node.args[0], certain=False)
        self._visit_fields(node)

    def _on_For(self, node: ast.For) -> None:
        self._mark_dumped(node.iter, certain=False)
        self._visit_fields(node)

    def _mark_dumped(self, node: ast.AST, certain: bool) -> None:
        """Note that all of an object's fields are read, as by `model_dump` or by iterating."""
        if isinstance(node, ast.Attribute):
            self.dumped.add(node.attr)
        elif isinstance(node, ast.Name):
            self.dumped.update(self._classes[node.id] or [ANY if certain else node.id])
        elif certain:
            self.dumped.add(ANY)

    def _on_Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Call) and last_name(node.value.func) in _MESSAGE_CALLS:
            self._visit_message(node.value)
            self._visit([child for child in ast.walk(node.value) if type(child) is ast.Call][1:])
        else:
            self._visit_fields(node)

    def _on_Raise(self, node: ast.Raise) -> None:
        if isinstance(node.exc, ast.Call):
            self._visit_message(node.exc)
        else:
            self._visit_fields(node)

    def _visit_message(self, call: ast.Call) -> None:
        self._visit([call.func, *(arg for arg in call.args if not _is_text(arg)), *call.keywords])

    def _on_Assert(self, node: ast.Assert) -> None:
        self._visit_fields(node, skipped=["msg"])

    def _on_arg(self, node: ast.arg) -> None:
        self._local.add(node.arg)
        if node.annotation:
            self._classes[node.arg] = [*filter(None, map(last_name, ast.walk(node.annotation)))]
        self._visit_fields(node, skipped=() if self._annotated else ["annotation"])

    def _on_AnnAssign(self, node: ast.AnnAssign) -> None:
        if self._annotated or last_name(node.annotation) in ("ClassVar", "InitVar"):
            self._visit_fields(node)
        else:  # the same as without its annotation
            self._tokens[-1] = "Assign"
            self._visit_fields(ast.Assign([node.target], node.value))  # type: ignore[arg-type]

    def _on_ClassDef(self, node: ast.ClassDef) -> None:
        outer, self._local = (self._local, self._annotated), set()
        self._annotated = any("BaseModel" in last_name(base) for base in node.bases)
        self._classes["self"] = [node.name]
        self._visit_fields(node)
        self._local, self._annotated = outer

    def _on_FunctionDef(self, node: Any) -> None:
        decorators = getattr(node, "decorator_list", [])
        defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        outer = self._annotated
        # `singledispatch` dispatches on annotations, so there they count.
        self._annotated = any(last_name(decorator) == "register" for decorator in decorators)
        self._visit_scope(node, outside=[*decorators, *defaults], skipped=["returns"])
        self._annotated = outer

    _on_AsyncFunctionDef = _on_Lambda = _on_FunctionDef

    def _on_ListComp(self, node: Any) -> None:
        for generator in node.generators:
            self._mark_dumped(generator.iter, certain=False)
        self._visit_scope(node, outside=[node.generators[0].iter])

    _on_SetComp = _on_DictComp = _on_GeneratorExp = _on_ListComp

    def _visit_scope(
        self, node: ast.AST, outside: list[ast.AST], skipped: Iterable[str] = ()
    ) -> None:
        """`outside` holds the parts of `node` that are evaluated in the enclosing scope."""
        self._visit(outside)
        names, local = self.names, self._local
        self.names, self._local = set(), set()
        self._visit_fields(node, skipped)
        hidden = self._local - self._global
        names.update(name for name in self.names if name[0] not in hidden)
        self.names, self._local = names, local


def _is_plain_message(node: object) -> bool:
    """Whether a statement only prints or logs a message, and calls nothing to build it."""
    if not (isinstance(node, ast.Expr) and last_name(node.value) in _MESSAGE_CALLS):
        return False
    return sum(isinstance(child, ast.Call | ast.NamedExpr) for child in ast.walk(node)) == 1


def _is_text(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_text(node.left) or _is_text(node.right)
    constant = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return constant or isinstance(node, ast.JoinedStr)
