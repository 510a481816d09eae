"""A pretrained Llama model, by its name on Hugging Face or from a folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import huggingface_hub
import safetensors
import torch
from huggingface_hub.utils.tqdm import disable_progress_bars
from torch import Tensor
from transformers import LlamaConfig

from common.study import UsageError, WithheldError, Workspace, describe, digest, file_hash
from peer_experts.llama.chat import Chat

DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16}
MIN_LAYERS = 4  # one for each of the first two owners, and the two that the expert replaces
TEXT_FILES = ("config.json", "tokenizer*", "special_tokens_map.json", "chat_template.jinja")
WEIGHT_FILES = "model*.safetensors"


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Copy out a safetensors file's tensors, reopening it for each one.

    A file that stayed mapped would count towards the process's memory beside the copies.
    """
    with safetensors.safe_open(path, "pt") as file:
        names = file.keys()
    for name in names:
        with safetensors.safe_open(path, "pt") as file:
            yield name, file.get_tensor(name).clone()


@dataclass(frozen=True)
class Pretrained:
    name: str

    @cached_property
    def folder(self) -> Path:
        """The folder of the model's files, which are downloaded if need be."""
        folder = Path(self.name).expanduser()
        if not folder.is_dir():
            patterns = [*TEXT_FILES, WEIGHT_FILES]
            try:
                folder = Path(huggingface_hub.snapshot_download(self.name, allow_patterns=patterns))
            except Exception as error:
                raise UsageError(
                    f"The model '{self.name}' is no folder, and Hugging Face did not supply it "
                    f"({describe(error)})."
                ) from None
        for pattern in ("config.json", "tokenizer.json", WEIGHT_FILES):
            if not any(folder.glob(pattern)):
                raise UsageError(f"The model '{self.name}' has no {pattern}.")
        return folder

    @property
    def text_files(self) -> list[Path]:
        """The config and the tokeniser's files."""
        return sorted(path for pattern in TEXT_FILES for path in self.folder.glob(pattern))

    @cached_property
    def config(self) -> LlamaConfig:
        values = LlamaConfig.get_config_dict(self.folder)[0]
        if values.get("model_type") != "llama" or values["num_hidden_layers"] < MIN_LAYERS:
            raise UsageError(f"'{self.name}' is not a Llama model of {MIN_LAYERS} layers or more.")
        return LlamaConfig.from_dict(values)

    @cached_property
    def chat(self) -> Chat:
        return Chat(self.folder)

    def tensors(self, dtype: torch.dtype, device: str = "cpu") -> dict[str, Tensor]:
        return {
            name.removeprefix("model."): tensor.to(device, dtype)
            for path in sorted(self.folder.glob(WEIGHT_FILES))
            for name, tensor in read_tensors(path)
            if not (name == "lm_head.weight" and self.config.tie_word_embeddings)
        }


def recorded_model(name: str, workspace: Workspace) -> Pretrained:
    """Open a model, record the hash of its files, and check that earlier stages read the same."""
    disable_progress_bars()  # The launcher shows progress itself.
    model = Pretrained(name)
    files = [*model.text_files, *model.folder.glob(WEIGHT_FILES)]
    files_hash = digest({path.name: file_hash(path) for path in files})
    for run in workspace.ancestors:
        if run.manifest["evidence"].get("models", {}).get(name, files_hash) != files_hash:
            raise WithheldError(
                f"The model '{name}' has changed since {run.name} read it. "
                "Restore it, or give the new one another name or `root`."
            )
    workspace.evidence.setdefault("models", {})[name] = files_hash
    return model
