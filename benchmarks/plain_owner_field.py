"""One fork as a plain job: load the Foundation, train, and answer at each scored step."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from lightning import Callback, Trainer
from torch import Tensor

from benchmarks.plain_decoder import PlainDecoder
from benchmarks.plain_lightning import plain_fit, run_under_hydra
from common.store.data import Dataset, ensure_dataset
from owner_field.answering import scored_examples
from owner_field.generate import generate
from owner_field.model import BYTES, END, as_bytes, from_bytes
from owner_field.recipe import ForkRecipe
from owner_field.rules import MAX_ANSWER
from owner_field.train import balanced_fit


@torch.no_grad()
def plain_answers(model: PlainDecoder, prompts: Sequence[str]) -> list[str]:
    """Greedy decoding with a cache, in batches of one length."""
    answers: dict[str, str] = {}
    for length in {len(as_bytes(prompt)) for prompt in prompts}:
        batch = [prompt for prompt in prompts if len(as_bytes(prompt)) == length]
        tokens = new = BYTES.encode([*map(as_bytes, batch)])
        cache: dict[int, Tensor] = {}
        for _ in range(MAX_ANSWER + 1):
            new = model.next_logits(new, cache).argmax(1, keepdim=True)
            tokens = torch.cat([tokens, new], dim=1)
            if (tokens[:, length:] == ord(END)).any(dim=1).all():
                break
        answers |= dict(zip(batch, BYTES.decode(tokens[:, length:]), strict=True))
    return [from_bytes(answers[prompt].partition(END)[0]) for prompt in prompts]


def plain_fork(
    recipe: ForkRecipe, data: Dataset, foundation: Mapping[str, Tensor]
) -> tuple[PlainDecoder, dict[int, list[str]]]:
    prompts, answers = scored_examples(data)["prompt"].tolist(), {}

    class Score(Callback):
        def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
            if trainer.global_step in (0, *recipe.score_at, recipe.trainer.max_steps):
                answers[trainer.global_step] = plain_answers(pl_module.model.eval(), prompts)
                pl_module.train()

        on_train_start = on_train_batch_end

    table, quotas = (
        data.read("acquisition").assign(family="rule"),
        {"rule": recipe.trainer.batch_size},
    )
    model, fit = balanced_fit(table, quotas, recipe.foundation.model, recipe.seed)
    model.load_state_dict(foundation)
    return plain_fit(fit, recipe.trainer, [Score()]), answers


def job(config: str, folder: Path) -> None:
    recipe = ForkRecipe.model_validate_json(config)
    ensure_dataset(folder, {}, lambda: generate(recipe.dataset()))
    (stored,) = folder.parent.glob(f"runs/*/{recipe.parent().condition}-*/*/weights.safetensors")
    model, answers = plain_fork(recipe, Dataset(folder), safetensors.torch.load_file(stored))
    safetensors.torch.save_file(model.state_dict(), folder / "weights.safetensors")
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    run_under_hydra(job)
