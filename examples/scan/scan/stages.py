"""Train and predict. A change to a stage makes stale what rests on it."""

from common.fit import ExactMatch, TextTask
from common.study import stream
from scan.data import lexicon_of, renamed


def train(recipe, data):
    rows, held = data.read("train"), data.read("validation")
    # With the lexicon, an action is spelt as its verb, so that a copy head can write it.
    verbs = {action: verb for verb, action in lexicon_of(rows).items() if recipe.lexicon}
    rows, held = (t.assign(actions=[renamed(a, verbs) for a in t.actions]) for t in (rows, held))
    pairs = [*zip(rows.command, rows.actions, strict=True)]
    symbols = [*rows.command, *rows.actions, *held.command, *data.read("test").command]
    if recipe.spare_verbs:  # each example has its verbs replaced by made-up ones, drawn anew
        rng, pairs = stream(recipe.seed, "spare verbs"), pairs * recipe.copies
        symbols += [f"<{n}>" for n in range(recipe.spare_verbs)]
        for index, pair in enumerate(pairs):
            drawn = rng.choice(recipe.spare_verbs, len(verbs), replace=False)
            names = {verb: f"<{n}>" for verb, n in zip(verbs.values(), drawn, strict=True)}
            pairs[index] = [renamed(text, names) for text in pair]
    options = {"model": recipe.model, "batch_size": recipe.trainer.batch_size, "seed": recipe.seed}
    task = TextTask(*zip(*pairs, strict=True), extra_symbols=symbols, **options)
    return task.as_fit(ExactMatch(held.command, held.actions))


def predict(recipe, data, model):
    rows, lexicon = data.read("test"), lexicon_of(data.read("train")) if recipe.lexicon else {}
    answers = [renamed(answer, lexicon) for answer in model.answer(rows.command)]
    return rows[["example"]].assign(split="test", answer=answers)
