"""Recording what a stage loads as it runs: files, and modules that it imports by name.

Reading the stage's code cannot reveal these. Python's audit events report each module that is run,
each file that is opened and each folder that is listed. What a module loads while it is imported
counts for every stage that imports it. What a stage loads also counts for that stage's later calls
in the process, since it may have cached it.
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

Kind = Literal["module", "name", "file", "listing"]  # a "name" is dotted, as in `a.b.function`

_COMMON_FOLDER = os.path.join(Path(__file__).resolve().parents[1], "")
# A load made in these files counts for their caller.
_TRANSPARENT_FILES = (os.path.join(_COMMON_FOLDER, "files.py"), __file__)
_FOLDER_READERS = {"pandas", "pyarrow"}  # these read a folder of Parquet files as one table
_PATH_MODULES = {"pathlib", "glob", "os", "posixpath"}
# The machine's settings and caches do not count. A model from a hub is identified by its name.
_SYSTEM_PATHS = (
    *("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/var/cache/"),
    *(os.path.expanduser(f"~/.{name}") for name in ("cache/", "config/", "netrc", "triton/")),
    *(os.path.realpath(v) for k, v in os.environ.items() if v and k in ("HF_HOME", "HF_HUB_CACHE")),
)
# The functions of pkgutil and Hydra that look up a dotted name, with the parameter that holds it.
_NAME_RESOLVERS = {"resolve_name": "name", "_locate": "path"}
_EVENTS = {"open", "exec", "os.listdir", "os.scandir"}


class Load(NamedTuple):
    """One thing that was loaded: its kind, and its path or dotted name."""

    kind: Kind
    path: str

    def hash(self) -> str | None:
        """Hash what is at the path now, or return None if it cannot be read."""
        path = Path(self.path)
        try:
            if self.kind == "name":
                return code_of((self.path,)).hash
            if self.kind == "module":
                return code_at(path).hash
            return content_of(path) if self.kind == "file" else digest(names_in(path))
        except OSError, UsageError:
            return None


class Seen(NamedTuple):
    """The state of a `Load` at the time when it was loaded."""

    hash: str
    stamp: Stamp | None
    by_statement: bool  # run by an `import` statement, so `reach` may have found it too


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
targets: set[str] = set()  # dotted names from recipes, which count only for those recipes
_busy = threading.local()


def forget_stages(kept: Collection[str]) -> None:
    """Drop the record of what stages have loaded, except in the packages that stay imported."""
    for stage in [s for s in _by_stage if s.partition(".")[0] not in kept]:
        del _by_stage[stage]
    for path in [p for p in _at_import if module_at(Path(p)).partition(".")[0] not in kept]:
        del _at_import[path]


def ignore(folder: Path) -> None:
    """Do not record loads under `folder`. Meant for a store, whose files have their own hashes."""
    _ignored.add(os.path.join(os.path.realpath(folder), ""))


@contextmanager
def watching(stage: str, home: Path, anywhere: bool = True) -> Iterator[None]:
    """Record what is loaded inside the block as loads of `stage`."""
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
    """Record calls of `import_module`, which raises no event if the module is already imported."""
    bootstrap: Any = importlib._bootstrap
    original = bootstrap._gcd_import

    def recording_import(*arguments: Any) -> Any:
        module, caller = original(*arguments), sys._getframe(1)
        if caller.f_code.co_name == "import_module" and (path := getattr(module, "__file__", None)):
            requester = caller.f_back
            variable = requester and _NAME_RESOLVERS.get(requester.f_code.co_name)
            name = requester.f_locals.get(variable) if requester and variable else None
            whole_module = not isinstance(name, str)
            _record_load(
                "module", path, caller, name=None if whole_module else str(name).replace(":", ".")
            )
        return module

    bootstrap._gcd_import = recording_import
    try:
        with noting_added_paths():
            yield
    finally:
        bootstrap._gcd_import = original


def loaded_by(stage: str, code: Code, known: Collection[str] = ()) -> dict[Load, Seen]:
    """Return what `stage` has loaded, except what `code` covers and the paths in `known`."""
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
        and _is_input(load)
    }


def _is_input(load: Load) -> bool:
    """False for a recipe's target, and for a file that is gone or that a stage wrote."""
    if load.kind == "name":
        return load.path not in targets
    return os.path.exists(load.path) and os.path.realpath(load.path) not in _written


def note_reader(owner: Any, name: str) -> None:
    """Wrap a function that opens its first argument in native code, where no event is raised."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def recording_reader(*arguments: Any, **options: Any) -> Any:
        if (
            arguments
            and isinstance(arguments[0], str | Path)
            and "w" not in options.get("mode", "")
        ):
            _record_load("file", arguments[0], sys._getframe(1))
        return original(*arguments, **options)

    setattr(owner, name, recording_reader)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    subject, caller = arguments[0], sys._getframe(1)
    if event == "exec":
        if getattr(subject, "co_name", "") == "<module>" and subject.co_filename.endswith(".py"):
            by_statement = caller.f_code.co_name == "_call_with_frames_removed"
            _record_load("module", subject.co_filename, caller, by_statement)
    elif isinstance(subject, str | os.PathLike) or subject is None:
        if event != "open":
            _record_load("listing", subject or ".", caller)
        elif not arguments[2] & (os.O_WRONLY | os.O_CREAT):
            _record_load("file", subject or ".", caller)
        elif _watches:
            _written.add(os.path.realpath(subject or "."))


def _record_load(
    kind: Kind, subject: Any, caller: FrameType, by_statement: bool = False, name: str | None = None
) -> None:
    if getattr(_busy, "noting", False) or is_library(path := str(os.fspath(subject))):
        return
    _busy.noting = True
    try:
        with suppress(OSError, ValueError):
            load = Load(kind, os.path.realpath(path))
            seen = _record_for(load, caller)
            if name:
                load = Load("name", name)
            elif kind != "module":  # as it was opened, since a link may be pointed elsewhere
                load = Load(kind, os.path.abspath(path))
            if seen is not None and _is_input(load) and (content := load.hash()):
                by_statement &= load not in seen or seen[load].by_statement
                stamp = (
                    stamp_of(Path(load.path)) if os.path.isfile(path) and kind == "file" else None
                )
                seen[load] = Seen(content, stamp, by_statement)
    finally:
        _busy.noting = False


def _record_for(load: Load, caller: FrameType) -> dict[Load, Seen] | None:
    """Return the record that a load belongs in: an importing module's, a stage's, or none."""
    path = load.path
    if (
        is_library(path)
        or f"{path}/".startswith((*_SYSTEM_PATHS, *_ignored))
        or "torchinductor" in path
    ):
        return None
    frames = [*_frames(caller)]
    requester = next((frame for frame in frames if _is_project_frame(frame)), None)
    if requester is None or requester.f_code.co_filename.startswith(_COMMON_FOLDER):
        return None
    libraries_between = {
        f.f_globals.get("__name__", "").split(".")[0] for f in frames[: frames.index(requester)]
    }
    direct = libraries_between <= _PATH_MODULES
    if load.kind == "module":
        if not path.endswith(".py") or is_plumbing(module_at(Path(path))):
            return None
    elif "linecache" in libraries_between or (
        not direct and (load.kind == "listing" or path.endswith((".py", ".pyc")))
    ):
        return None  # a library is looking for a module, or for a line of a traceback
    elif load.kind == "file" and not (os.path.isfile(path) or libraries_between & _FOLDER_READERS):
        return None
    for frame in filter(_is_project_frame, frames):
        file = frame.f_code.co_filename
        if file.startswith(_COMMON_FOLDER):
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


def _is_project_frame(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    if file.startswith("<") or file in _TRANSPARENT_FILES:
        return False
    return file.startswith(_COMMON_FOLDER) or not is_library(os.path.realpath(file))


sys.addaudithook(_audit)
