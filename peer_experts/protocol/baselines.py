"""Two cheap stand-ins for the interpreter: classifiers of the field, fitted on exposed wordings.

Each finds the name on the roster. Unlike the interpreter, each needs labelled questions for every
field, so neither can serve a user's own table.
"""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from transformers import AutoModel, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from common.study import Workspace
from peer_experts.data.questions import exposed_pools
from peer_experts.data.wordings import FRAMES, QUESTIONS, dealt, filled, framed
from peer_experts.llama.pretrained import recorded_model
from peer_experts.recipe import GraphRecipe
from peer_experts.serving.answer import Answer
from peer_experts.serving.directory import Directory, masked
from peer_experts.serving.interpreter import rewritten_or_declined
from peer_experts.serving.subject import SUBJECT

PENALTY = 0.01  # the weight of the L2 penalty
ENCODED_AT_ONCE = 64
Reader = Callable[[Sequence[str]], list[Answer]]


def baseline(
    kind: str,
    recipe: GraphRecipe,
    directory: Directory,
    asked: Collection[str],
    workspace: Workspace,
) -> Reader:
    """Fit `tfidf` or `encoder` on every exposed wording that is not among those `asked`.

    Each wording is shown in every frame, so that the frames say nothing about the field.
    """
    examples = [
        (masked(filled(framed(question, frame), SUBJECT, directory.name), SUBJECT, SUBJECT), field)
        for field in QUESTIONS
        for name in exposed_pools(recipe.data.sealed_wordings)
        for _, question in dealt(field, name)
        if not any(framed(question, frame) in asked for frame in FRAMES)
        for frame in FRAMES
    ]
    if kind == "tfidf":
        features = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    else:
        model = recorded_model(recipe.graph.baseline_encoder or "", workspace)
        features = FunctionTransformer(sentence_encoder(model.folder))
    classifier = make_pipeline(features, LogisticRegression(alpha=PENALTY, max_iter=1000))
    classifier.fit(*map(list, zip(*examples, strict=True)))

    def read(questions: Sequence[str]) -> list[Answer]:
        names = [max(directory.people_in(question), key=len, default="") for question in questions]
        pairs = [*zip(questions, names, strict=True)]
        fields = classifier.predict([masked(q, name or SUBJECT, SUBJECT) for q, name in pairs])
        return [
            rewritten_or_declined(directory, Answer(q, "expert", "", name=name, field=str(field)))
            for (q, name), field in zip(pairs, fields, strict=True)
        ]

    return read


def sentence_encoder(folder: Path) -> Callable[[Sequence[str]], Any]:
    """Texts to unit vectors: the mean of a pretrained encoder's last states."""
    disable_progress_bar()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModel.from_pretrained(folder, use_kernels=False)  # which would be downloaded

    @torch.inference_mode()
    def encode(texts: Sequence[str]) -> Any:
        sums = []
        for start in range(0, len(texts), ENCODED_AT_ONCE):
            batch = tokenizer(
                [*texts[start : start + ENCODED_AT_ONCE]], padding=True, return_tensors="pt"
            )
            states = model(batch.input_ids, batch.attention_mask).last_hidden_state
            sums.append((states * batch.attention_mask[..., None]).sum(1))
        return torch.nn.functional.normalize(torch.cat(sums).float()).numpy()

    return encode
