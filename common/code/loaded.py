"""What a stage really loads that reading its code cannot tell: modules named by text, and files.

Python's audit events report each module that is run, each file that is opened and each folder that
is listed. What a module loads while it is imported counts for every stage that imports it. What a
stage loads counts for that stage's later calls in the process too, since it may have cached it.
"""

import functools
import importlib
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, Literal, NamedTuple

from common.code.contents import Stamp, content_of, names_in, stamp_of
from common.code.reach import Code, code_at, code_of
from common.code.sources import is_library, is_plumbing, module_at, noting_added_paths
from common.errors import UsageError
from common.files import digest

Kind = Literal["module", "name", "file", "listing"]  # a name is one in a module: `a.b.function`

_OURS = os.path.join(Path(__file__).resolve().parents[1], "")
_PASSES_THROUGH = (os.path.join(_OURS, "files.py"), __file__)
_FOLDER_READERS = {"pandas", "pyarrow"}  # which take a folder of Parquet files for one table
_PATH_MODULES = {"pathlib", "glob", "os", "posixpath"}
# Settings of the machine, and caches. A model from a hub is known by its name.
_SYSTEM = (
    *("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/var/cache/"),
    *(os.path.expanduser(f"~/.{name}") for name in ("cache/", "config/", "netrc", "triton/")),
    *(os.path.realpath(v) for k, v in os.environ.items() if v and k in ("HF_HOME", "HF_HUB_CACHE")),
)
# The functions of pkgutil and Hydra that look up a dotted name, with the parameter that holds it.
_BY_NAME = {"resolve_name": "name", "_locate": "path"}
_EVENTS = {"open", "exec", "os.listdir", "os.scandir"}


class Load(NamedTuple):
    kind: Kind
    path: str

    def hash(self) -> str | None:
        """Of what is there now."""
        path = Path(self.path)
        try:
            if self.kind == "name":
                return code_of((self.path,)).hash
            if self.kind == "module":
                return code_at(path).hash
            return content_of(path) if self.kind == "file" else digest(names_in(path))
        except (OSError, UsageError):
            return None


class Seen(NamedTuple):
    hash: str
    stamp: Stamp | None
    by_statement: bool  # a module that an `import` statement ran, which reading may have found too


@dataclass
class Watch:
    """One stage's loads. While `anywhere` is false, only the files under `home` count."""

    home: str
    anywhere: bool = True
    seen: dict[Load, Seen] = field(default_factory=dict)


_at_import: dict[str, dict[Load, Seen]] = defaultdict(dict)  # by the path of the module
_by_stage: dict[str, dict[Load, Seen]] = defaultdict(dict)
_written: set[str] = set()
_watches: list[Watch] = []
_ignored: set[str] = set()
targets: set[str] = set()  # the names that recipes have given, which count for those recipes alone
_busy = threading.local()


def ignore(folder: Path) -> None:
    """A store, whose files have hashes of their own."""
    _ignored.add(os.path.join(os.path.realpath(folder), ""))


@contextmanager
def watching(stage: str, home: Path, anywhere: bool = True) -> Iterator[None]:
    if anywhere:  # a new call, which will read again any file that has changed since the last
        for load, seen in [*_by_stage[stage].items()]:
            if load.kind in ("file", "listing") and load.hash() != seen.hash:
                del _by_stage[stage][load]
    _watches.append(Watch(os.path.join(home, ""), anywhere, _by_stage[stage]))
    try:
        with importing():
            yield
    finally:
        _watches.pop()


@contextmanager
def importing() -> Iterator[None]:
    """`import_module` raises no event for a module that is imported already, so it is wrapped."""
    bootstrap: Any = importlib._bootstrap
    plain = bootstrap._gcd_import

    def noted(*arguments: Any) -> Any:
        module, caller = plain(*arguments), sys._getframe(1)
        if caller.f_code.co_name == "import_module" and (path := getattr(module, "__file__", None)):
            asker = caller.f_back
            variable = asker and _BY_NAME.get(asker.f_code.co_name)
            name = asker.f_locals.get(variable) if asker and variable else None
            whole = not isinstance(name, str)
            _note("module", path, caller, name=None if whole else str(name).replace(":", "."))
        return module

    bootstrap._gcd_import = noted
    try:
        with noting_added_paths():
            yield
    finally:
        bootstrap._gcd_import = plain


def loaded_by(stage: str, code: Code, known: Collection[str] = ()) -> dict[Load, Seen]:
    """Without what `code` covers, and without the files and folders that are `known` otherwise."""
    loads, modules = dict(_by_stage[stage]), set(code.paths)
    modules |= {load.path for load in loads if load.kind == "module"}
    queue = [*modules]
    while queue:
        for load, seen in _at_import.get(queue.pop(), {}).items():
            if load not in loads or loads[load].by_statement:
                loads[load] = seen
            if load.kind == "module" and load.path not in modules:
                modules.add(load.path)
                queue.append(load.path)
    folders = tuple(os.path.join(path, "") for path in known)
    return {
        load: seen
        for load, seen in loads.items()
        if not (seen.by_statement and load.path in code.paths)
        and not f"{os.path.realpath(load.path)}/".startswith(folders)
        and _lasts(load)
    }


def _lasts(load: Load) -> bool:
    if load.kind == "name":
        return load.path not in targets
    return os.path.exists(load.path) and os.path.realpath(load.path) not in _written


def note_reader(owner: Any, name: str) -> None:
    """Wrap a function that reads its first argument natively, where Python raises no event."""
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def noted(*arguments: Any, **options: Any) -> Any:
        if (
            arguments
            and isinstance(arguments[0], str | Path)
            and "w" not in options.get("mode", "")
        ):
            _note("file", arguments[0], sys._getframe(1))
        return plain(*arguments, **options)

    setattr(owner, name, noted)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    subject, caller = arguments[0], sys._getframe(1)
    if event == "exec":
        if getattr(subject, "co_name", "") == "<module>" and subject.co_filename.endswith(".py"):
            by_statement = caller.f_code.co_name == "_call_with_frames_removed"
            _note("module", subject.co_filename, caller, by_statement)
    elif isinstance(subject, str | os.PathLike) or subject is None:
        if event != "open":
            _note("listing", subject or ".", caller)
        elif not arguments[2] & (os.O_WRONLY | os.O_CREAT):
            _note("file", subject or ".", caller)
        elif _watches:
            _written.add(os.path.realpath(subject or "."))


def _note(
    kind: Kind, subject: Any, caller: FrameType, by_statement: bool = False, name: str | None = None
) -> None:
    if getattr(_busy, "noting", False) or is_library(path := str(os.fspath(subject))):
        return
    _busy.noting = True
    try:
        with suppress(OSError, ValueError):
            load = Load(kind, os.path.realpath(path))
            seen = _destination(load, caller)
            if name:
                load = Load("name", name)
            elif kind != "module":  # as it was opened, since a link may be pointed elsewhere
                load = Load(kind, os.path.abspath(path))
            if seen is not None and _lasts(load) and (content := load.hash()):
                by_statement &= load not in seen or seen[load].by_statement
                stamp = (
                    stamp_of(Path(load.path)) if os.path.isfile(path) and kind == "file" else None
                )
                seen[load] = Seen(content, stamp, by_statement)
    finally:
        _busy.noting = False


def _destination(load: Load, caller: FrameType) -> dict[Load, Seen] | None:
    """Where the load counts: for the module that is being imported, for a stage, or nowhere."""
    path = load.path
    if is_library(path) or f"{path}/".startswith((*_SYSTEM, *_ignored)) or "torchinductor" in path:
        return None
    frames = [*_frames(caller)]
    asking = next((frame for frame in frames if _is_source(frame)), None)
    if asking is None or asking.f_code.co_filename.startswith(_OURS):
        return None
    between = {
        f.f_globals.get("__name__", "").split(".")[0] for f in frames[: frames.index(asking)]
    }
    direct = between <= _PATH_MODULES
    if load.kind == "module":
        if not path.endswith(".py") or is_plumbing(module_at(Path(path))):
            return None
    elif "linecache" in between or (
        not direct and (load.kind == "listing" or path.endswith((".py", ".pyc")))
    ):
        return None  # a library is looking for a module, or for a line of a traceback
    elif load.kind == "file" and not (os.path.isfile(path) or between & _FOLDER_READERS):
        return None
    for frame in filter(_is_source, frames):
        file = frame.f_code.co_filename
        if file.startswith(_OURS):
            break
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
            return _at_import[os.path.realpath(file)]
    if _watches and (_watches[-1].anywhere or load.kind == "module"):
        return _watches[-1].seen
    return _watches[-1].seen if _watches and path.startswith(_watches[-1].home) else None


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_source(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    if file.startswith("<") or file in _PASSES_THROUGH:
        return False
    return file.startswith(_OURS) or not is_library(os.path.realpath(file))


sys.addaudithook(_audit)
