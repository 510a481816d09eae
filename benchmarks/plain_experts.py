"""A graph as three whole transformers models, answering through `generate`."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from peer_experts.data.lessons import trained_wording
from peer_experts.llama.chat import Turn
from peer_experts.llama.layers import Tensors
from peer_experts.serving import interpretation
from peer_experts.serving.directory import Directory
from peer_experts.serving.graph import GraphWeights


class PlainGraph:
    """The models share the tensors of `weights`, whose parent must be stored whole."""

    def __init__(self, weights: GraphWeights, directory: Directory) -> None:
        self.directory, self.chats = directory, weights.chats
        self.models = {
            "interpreter": _model(weights, "interpreter"),
            "parent": _model(weights, "parent"),
            "expert": _model(weights, "parent", "expert"),
        }

    def answer(self, questions: Sequence[str], batch: int, cache: bool) -> list[list[int]]:
        """The tokens of each interpretation, then those of its answer."""
        directory, chat, asked = self.directory, self.chats["interpreter"], []
        assert directory.reading is not None
        repeated = directory.setting.endswith("repeated")
        prompts = [interpretation.conversation(directory.reading, q, repeated) for q in questions]
        interpretations = self.generate(
            "interpreter", prompts, interpretation.MAX_TOKENS, batch, cache
        )
        for question, tokens in zip(questions, interpretations, strict=True):
            output = chat.decode(tokens)
            name, field, fault = interpretation.checked(output, question, directory.fields)
            asked.append(
                [("user", question if fault else trained_wording(directory.name, name, field))]
            )
        answers = self.generate("expert", asked, directory.answer_tokens, batch, cache)
        return [first + second for first, second in zip(interpretations, answers, strict=True)]

    @torch.inference_mode()
    def generate(
        self, model: str, prompts: Sequence[Sequence[Turn]], limit: int, batch: int, cache: bool
    ) -> list[list[int]]:
        tokenizer = self.chats["interpreter" if model == "interpreter" else "parent"].tokenizer
        end, generated = tokenizer.eos_token_id, []
        for start in range(0, len(prompts), batch):
            inputs = tokenizer.apply_chat_template(
                [
                    [{"role": role, "content": text} for role, text in turns]
                    for turns in prompts[start : start + batch]
                ],
                add_generation_prompt=True,
                padding=True,
                return_tensors="pt",
                tokenizer_kwargs={"padding_side": "left"},
            )
            rows = self.models[model].generate(
                **inputs, max_new_tokens=limit, use_cache=cache, eos_token_id=end, pad_token_id=end
            )
            for row in rows[:, inputs["input_ids"].shape[1] :].tolist():
                generated.append(row[: row.index(end) + 1] if end in row else row)
        return generated


def _model(weights: GraphWeights, *layered: str) -> Any:
    """A transformers model of the named models' tensors. A later one's replace an earlier one's."""
    tensors = {
        name: tensor
        for model in layered
        for key, tensor in weights.tensors.items()
        if (name := key.removeprefix(f"{model}/")) != key
    }
    return whole_model(weights.configs[layered[0]], tensors)


def whole_model(config: LlamaConfig, tensors: Tensors) -> Any:
    named = {n if n.startswith("lm_head") else f"model.{n}": t for n, t in tensors.items()}
    config, dtype = copy.deepcopy(config), next(iter(tensors.values())).dtype
    return LlamaForCausalLM.from_pretrained(  # Kernels for a GPU would be downloaded.
        None, config=config, state_dict=named, dtype=dtype, use_kernels=False
    )
