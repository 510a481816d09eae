"""A pretrained Llama model, by its name on Hugging Face or from a folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import huggingface_hub
import safetensors
import torch
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.utils.tqdm import disable_progress_bars
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM

from common.study import UsageError, WithheldError, Workspace, describe, digest, file_hash
from peer_experts.llama.chat import Chat

DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16}
MIN_LAYERS = 4  # one for each of the first two owners, and the two that the expert replaces
TEXT_FILES = ("config.json", "tokenizer*", "special_tokens_map.json", "chat_template.jinja")
WEIGHT_FILES = "model*.safetensors"
NEEDED_FILES = ("config.json", "tokenizer.json", WEIGHT_FILES)
EMBEDDINGS, HEAD = "embed_tokens.weight", "lm_head.weight"


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Copy out a safetensors file's tensors, reopening it for each one.

    A file that stayed mapped would count towards the process's memory beside the copies.
    """
    with safetensors.safe_open(path, "pt") as file:
        names = file.keys()
    for name in names:
        with safetensors.safe_open(path, "pt") as file:
            yield name, file.get_tensor(name).clone()


def _snapshot(name: str) -> Path:
    """A model's folder in Hugging Face's cache. The hub is asked only for what is missing."""
    patterns = [*TEXT_FILES, WEIGHT_FILES]
    with suppress(LocalEntryNotFoundError):
        folder = Path(
            huggingface_hub.snapshot_download(name, allow_patterns=patterns, local_files_only=True)
        )
        if all(any(folder.glob(pattern)) for pattern in NEEDED_FILES):
            return folder
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))


@dataclass(frozen=True)
class Pretrained:
    name: str

    @cached_property
    def folder(self) -> Path:
        """The folder of the model's files, which are downloaded if need be."""
        folder = Path(self.name).expanduser()
        if not folder.is_dir():
            try:
                folder = _snapshot(self.name)
            except Exception as error:
                raise UsageError(
                    f"The model '{self.name}' is no folder, and Hugging Face did not supply it "
                    f"({describe(error)})."
                ) from None
        for pattern in NEEDED_FILES:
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

    @cached_property
    def tensor_names(self) -> dict[str, str]:
        """Our name for each stored tensor that the model uses. No weight is read.

        A checkpoint that does not fit its config is refused here, before anything trains.
        """
        shapes: dict[str, list[int]] = {}
        for path in self.folder.glob(WEIGHT_FILES):
            with safetensors.safe_open(path, "pt") as file:
                shapes |= {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        # The rotary frequencies, which older checkpoints store, follow from the config.
        stored = {name.removeprefix("model."): name for name in shapes if "rotary_emb" not in name}
        if self.config.tie_word_embeddings and HEAD in stored:
            stored.setdefault(EMBEDDINGS, stored.pop(HEAD))
        with torch.device("meta"):
            parameters = LlamaForCausalLM(self.config).named_parameters()
        needed = {name.removeprefix("model."): [*tensor.shape] for name, tensor in parameters}
        found = {ours: shapes[name] for ours, name in stored.items()}
        for name in needed | found:
            if needed.get(name) != found.get(name):
                raise UsageError(
                    f"The weights of '{self.name}' do not fit its config: {name} is "
                    f"{found.get(name, 'absent')}, and should be {needed.get(name, 'absent')}."
                )
        return {name: ours for ours, name in stored.items()}

    def tensors(self, dtype: torch.dtype, device: str = "cpu") -> dict[str, Tensor]:
        names = self.tensor_names
        return {
            names[name]: tensor.to(device, dtype)
            for path in sorted(self.folder.glob(WEIGHT_FILES))
            for name, tensor in read_tensors(path)
            if name in names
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
