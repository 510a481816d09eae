"""A graph's folder: a shard for each owner, and a record of every file's hash.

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
from peer_experts.llama.chat import Chat
from peer_experts.llama.layers import Tensors
from peer_experts.llama.lora import merged
from peer_experts.llama.pretrained import Pretrained, read_tensors
from peer_experts.recipe import MATCHING
from peer_experts.serving.directory import Directory
from peer_experts.serving.placement import OWNERS, RECORD
from peer_experts.serving.shard import Shard, Unsharded, owner_of

MODELS = ("interpreter", "parent")
READ_ONLY = 0o444


@dataclass(frozen=True)
class GraphWeights:
    """All of a graph's tensors, named as in `shard`, with the models that they came from."""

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
    ) -> GraphWeights:
        """With `one_base` the parent is kept as its update, and otherwise as a merged model."""
        interpreter_tensors = interpreter.tensors(dtype)
        by_model = {
            "interpreter": interpreter_tensors,
            "expert": {n: t.to(dtype) for n, t in expert.items()},
        }
        if one_base:
            by_model["update"] = dict(update)
        else:
            by_model["parent"] = merged(parent.tensors(dtype), update)
        tensors = {
            f"{model}/{n}": t
            for model, model_tensors in by_model.items()
            for n, t in model_tensors.items()
        }
        return cls({"interpreter": interpreter, "parent": parent}, tensors)

    @classmethod
    def untuned(cls, model: Pretrained, dtype: torch.dtype) -> GraphWeights:
        """A pretrained model as both interpreter and parent, with no expert."""
        return cls.of(model, model, {}, {}, dtype, one_base=True)

    @property
    def configs(self) -> dict[str, LlamaConfig]:
        return {role: model.config for role, model in self.models.items()}

    @property
    def chats(self) -> dict[str, Chat]:
        return {role: model.chat for role, model in self.models.items()}

    def unsharded(self, device: str) -> Unsharded:
        return Unsharded(Shard(self.configs, {k: t.to(device) for k, t in self.tensors.items()}))


def write_graph(
    folder: Path, weights: GraphWeights, directory: Directory, notes: Mapping[str, Any]
) -> dict[str, str]:
    """Store a graph, and each of `notes` as a JSON file. Returns the files' hashes."""
    documents = {"directory": directory.plain(), **notes}
    contents = {
        f"{name}.json": json.dumps(value, indent=1).encode() for name, value in documents.items()
    }
    for role, model in weights.models.items():
        contents |= {f"{role}/{path.name}": path.read_bytes() for path in model.text_files}
    files = {
        name: write_bytes(folder / name, content, READ_ONLY) for name, content in contents.items()
    }
    parameters, configs = [], weights.configs
    for owner in range(OWNERS):
        shard = {k: t for k, t in weights.tensors.items() if owner_of(k, configs) == owner}
        save = functools.partial(safetensors.torch.save_file, shard)
        files[_shard_file(owner)] = write_with(folder / _shard_file(owner), save, READ_ONLY)
        parameters.append(sum(tensor.numel() for tensor in shard.values()))
    write_record(folder / RECORD, {"files": files, "parameters": parameters})
    return files | {RECORD: file_hash(folder / RECORD)}


def _shard_file(owner: int) -> str:
    return f"owner{owner}.safetensors"


@dataclass(frozen=True)
class StoredGraph:
    """A graph's folder. Each file is checked against the record before it is read."""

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

    def read_json(self, name: str) -> Any:
        return json.loads(self.checked(f"{name}.json").read_bytes())

    def shard(self, owner: int, device: str, dtype: torch.dtype | None = None) -> Shard:
        """Load an owner's shard, in `dtype` or else as it was stored."""
        configs = {m: LlamaConfig.from_dict(self.read_json(f"{m}/config")) for m in MODELS}
        tensors = read_tensors(self.checked(_shard_file(owner)))
        return Shard(configs, {key: tensor.to(device, dtype) for key, tensor in tensors})

    def chats_and_directory(self) -> tuple[dict[str, Chat], Directory]:
        """What owner 0 needs besides its shard. All files but the shards are checked."""
        for name in self.record["files"].keys() - map(_shard_file, range(OWNERS)):
            self.checked(name)
        chats = {model: Chat(self.folder / model) for model in MODELS}
        directory = self.read_json("directory")
        # Only a taught graph has aliases. One of format 1 stores a prompt that took one column for
        # another, and the matching interpreter needs no more than that graph holds.
        if directory.get("aliases"):
            directory["setting"] = MATCHING
        return chats, Directory.model_validate(directory)
