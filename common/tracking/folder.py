"""The folder `<root>/wandb`: which runs have been delivered, and which wait there to be synced.

offline-run-<time>-<id>/   a whole run, for `wandb sync`
receipts/<place>/<id>      the run is whole in that place: "offline", or a server and entity
waited/                    the seconds for which Slurm tasks have waited for the server
scratch/                   the client's files of runs that are open
run-<time>-<id>/, sent/    an earlier release's online runs, and its receipts for either mode
"""

import os
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from common.files import write_bytes
from common.tracking.upload import Upload

_HEADER_BYTES = 7  # all that a killed client has usually written
_RUN_FOLDER = re.compile(r"(?:offline-)?run-(?P<time>\w+)-(?P<id>[0-9a-f]{16}(?:-module)?)\w*")


class WandbFolder:
    def __init__(self, root: Path) -> None:
        self.path = root / "wandb"

    @cached_property
    def _folders(self) -> dict[str, list[Path]]:
        """Map each id to the folders of its runs, oldest first."""
        names = os.listdir(self.path) if self.path.exists() else []
        folders = defaultdict(list)
        for match in sorted(filter(None, map(_RUN_FOLDER.fullmatch, names)), key=lambda m: m[1]):
            folders[match["id"]].append(self.path / match[0])
        return folders

    def receipt(self, place: str, identifier: str) -> Path:
        return self.path / "receipts" / place / identifier

    def _old_receipt(self, identifier: str) -> Path:
        return self.path / "sent" / identifier

    def knows(self, identifier: str) -> bool:
        return identifier in self._folders or self._old_receipt(identifier).exists()

    def has_any_receipt(self, identifier: str) -> bool:
        receipts = self.path.glob(f"receipts/*/{identifier}")
        return any(receipts) or self._old_receipt(identifier).exists()

    def earlier_release_sent(self, identifier: str) -> bool:
        """Return whether an earlier release's receipt is for a run that it wrote online."""
        folders = self._folders.get(identifier)
        online = bool(folders and folders[-1].name.startswith("run-"))
        return online and self._old_receipt(identifier).exists()

    def unsynced(self, identifier: str) -> list[Path]:
        files = self._offline_files(identifier)
        return [file for file in files if not sync_mark(file).exists()]

    def _offline_files(self, identifier: str) -> list[Path]:
        folders = self._folders.get(identifier, [])
        offline = (folder for folder in folders if folder.name.startswith("offline-"))
        return [file for folder in offline for file in folder.glob("*.wandb")]

    def skip_old_segments(self) -> None:
        """Make `wandb sync` skip the partial runs that earlier releases left.

        One file without records stops the whole sync, and a later segment repeats an earlier one.
        """
        for identifier in self._folders:
            if identifier.endswith("-module"):
                continue
            files = self._offline_files(identifier)
            latest = [file for file in files if file.stat().st_size > _HEADER_BYTES][-1:]
            for file in {*files} - {*latest}:
                sync_mark(file).touch()

    def new_scratch(self) -> Path:
        return self.path / "scratch" / uuid.uuid4().hex

    def keep_offline_run(self, scratch: Path) -> Path:
        """Move a finished run to where `wandb sync` looks, and return its file."""
        (folder,) = scratch.glob("wandb/offline-run-*")
        (file,) = folder.rename(self.path / folder.name).glob("*.wandb")
        shutil.rmtree(scratch, ignore_errors=True)
        return file


def sync_mark(file: Path) -> Path:
    """Return the path of the file whose presence makes `wandb sync` skip an offline run."""
    return file.with_suffix(".wandb.synced")


@contextmanager
def sole_delivery(upload: Upload) -> Iterator[bool]:
    """Keep other processes from delivering this run, and yield whether it is still wanted."""
    with FileLock(f"{upload.receipt}.lock"):
        yield not os.path.exists(upload.receipt)


def write_receipt(upload: Upload) -> None:
    for file in map(Path, upload.replaces):
        if file.exists():
            sync_mark(file).touch()
    write_bytes(Path(upload.receipt), b"")
