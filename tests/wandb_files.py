"""Reading back the files that W&B writes offline."""

import json
import struct
from dataclasses import dataclass, field

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7
WHOLE, LAST = 1, 4


@dataclass
class OfflineRun:
    id: str = ""
    group: str = ""
    job_type: str = ""
    config: dict = field(default_factory=dict)
    history: list = field(default_factory=list)


def _records(content):
    """The file is a LevelDB log: blocks of pieces, each with a checksum, a length and a type."""
    at, pieces = HEADER, b""
    while at + HEADER <= len(content):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pieces += content[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (WHOLE, LAST):
            yield Record.FromString(pieces)
            pieces = b""


def _values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def offline_runs(root):
    runs = []
    for path in sorted(root.glob("wandb/offline-run-*/*.wandb")):
        run = OfflineRun()
        for record in _records(path.read_bytes()):
            if record.HasField("run"):
                run.id, run.group, run.job_type = (
                    record.run.run_id,
                    record.run.run_group,
                    record.run.job_type,
                )
                run.config |= _values(record.run.config.update)
            if record.HasField("history"):
                run.history.append(_values(record.history.item))
        runs.append(run)
    return runs
