"""A graph's folder: a shard for each owner, and the record that binds every file by its hash.

graph.json            the record, written last
owner0.safetensors    ... owner3.safetensors
directory.json        the directory's name and fields, and how the interpreter is asked
interpreter/ parent/  each model's config and tokeniser
"""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from transformers import LlamaConfig

from common.study import check_file, file_hash, read_record, write_bytes, write_record, write_with
from peer_experts.chat import Chat
from peer_experts.directory import Directory
from peer_experts.low_rank import merged
from peer_experts.owners import OWNERS, RECORD
from peer_experts.part import Tensors
from peer_experts.pretrained import Pretrained, read_tensors
from peer_experts.share import Share, Unsplit, owner_of

MODELS = ("interpreter", "parent")
READ_ONLY = 0o444


@dataclass(frozen=True)
class Weights:
    """A whole graph, before it is split."""

    models: Mapping[str, Pretrained]
    tensors: Tensors

    @classmethod
    def of(
        cls,
        interpreter: Pretrained,
        parent: Pretrained,
        update: Tensors,
        expert: Tensors,
        dtype: torch.dtype,
        one_base: bool,
    ) -> "Weights":
        first = interpreter.tensors(dtype)
        parts = {"interpreter": first, "expert": {n: t.to(dtype) for n, t in expert.items()}}
        if one_base:
            parts["update"] = dict(update)
        else:
            parts["parent"] = merged(parent.tensors(dtype), update)
        tensors = {f"{model}/{n}": t for model, own in parts.items() for n, t in own.items()}
        return cls({"interpreter": interpreter, "parent": parent}, tensors)

    @property
    def configs(self) -> dict[str, LlamaConfig]:
        return {role: model.config for role, model in self.models.items()}

    @property
    def chats(self) -> dict[str, Chat]:
        return {role: model.chat for role, model in self.models.items()}

    def unsplit(self, device: str) -> Unsplit:
        return Unsplit(Share(self.configs, {k: t.to(device) for k, t in self.tensors.items()}))


def write_graph(
    folder: Path, weights: Weights, directory: Directory, notes: Mapping[str, Any]
) -> dict[str, str]:
    """Each of `notes` becomes a JSON file that the record binds. Returns every file's hash."""
    texts = {"directory": directory.plain(), **notes}
    contents = {f"{name}.json": json.dumps(own, indent=1).encode() for name, own in texts.items()}
    for role, model in weights.models.items():
        contents |= {f"{role}/{path.name}": path.read_bytes() for path in model.text_files}
    files = {name: write_bytes(folder / name, own, READ_ONLY) for name, own in contents.items()}
    parameters, configs = [], weights.configs
    for owner in range(OWNERS):
        shard = {k: t for k, t in weights.tensors.items() if owner_of(k, configs) == owner}
        save = functools.partial(safetensors.torch.save_file, shard)
        files[_shard(owner)] = write_with(folder / _shard(owner), save, READ_ONLY)
        parameters.append(sum(tensor.numel() for tensor in shard.values()))
    write_record(folder / RECORD, {"files": files, "parameters": parameters})
    return files | {RECORD: file_hash(folder / RECORD)}


def _shard(owner: int) -> str:
    return f"owner{owner}.safetensors"


@dataclass(frozen=True)
class StoredGraph:
    """Each file is checked against the record before it is read."""

    folder: Path

    @property
    def remedy(self) -> str:
        return f"Restore it, or delete {self.folder} and make the graph again."

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_record(self.folder / RECORD, self.remedy)

    def checked(self, name: str) -> Path:
        path = self.folder / name
        check_file(path, self.record["files"][name], self.remedy)
        return path

    def note(self, name: str) -> Any:
        return json.loads(self.checked(f"{name}.json").read_bytes())

    def share(self, owner: int, device: str) -> Share:
        configs = {m: LlamaConfig.from_dict(self.note(f"{m}/config")) for m in MODELS}
        tensors = read_tensors(self.checked(_shard(owner)))
        return Share(configs, {key: tensor.to(device) for key, tensor in tensors})

    def texts(self) -> tuple[dict[str, Chat], Directory]:
        """What owner 0 needs besides its shard. It checks all files but the shards."""
        for name in self.record["files"].keys() - map(_shard, range(OWNERS)):
            self.checked(name)
        chats = {model: Chat(self.folder / model) for model in MODELS}
        return chats, Directory.model_validate(self.note("directory"))
