"""Analyse and report. A change here retrains nothing."""

import numpy as np

from common import results
from scan.data import lexicon_of, renamed

NOTE = """Exact match on the test file: means and 95% t intervals over n seeds (the unit). The \
shortcut is no model: it renames a command's verbs, looks it up in the training rows, and renames \
back. Published for add-jump, not measured here: 0.988, up from 0.140 (Li et al., EMNLP 2019)."""


def templates(rows, lexicon):
    """Each example with its verbs and their actions numbered in the order of the command."""
    for command, actions in zip(rows.command, rows.actions, strict=True):
        verbs = dict.fromkeys(word for word in command.split() if word in lexicon)
        names = {word: f"<{n}>" for n, verb in enumerate(verbs) for word in (verb, lexicon[verb])}
        yield renamed(command, names), renamed(actions, names)


def analyse(grid, plan):
    scores, metrics = {}, {}
    for run in grid.runs:
        test, train = grid.labelled(run.data, "test"), run.data.read("train")
        right = run.by_split()["test"].answer == test.actions
        scores.setdefault(run.recipe.condition, []).append(right.mean())
    for name, values in scores.items():
        low, high = np.clip(results.mean_interval(values, 0.95), 0, 1)
        stats = {"accuracy": np.mean(values), "low": low, "high": high, "n": len(values)}
        metrics |= {f"{stat}/{name}": value for stat, value in stats.items()}
    known = set(templates(train, lexicon := lexicon_of(train)))
    metrics["shortcut"] = np.mean([pair in known for pair in templates(test, lexicon)])
    verdict = results.too_few(len(scores.get("best", ())), plan.min_seeds, "seeds of `best`")
    if metrics.get("n/best", 0) >= plan.min_seeds:
        mean = metrics["accuracy/best"]
        verdict = results.Outcome.of(mean >= plan.target), f"Its mean is {mean:.4f}."
    return results.Findings(
        metrics, {"best": results.Verdict(f"`best` reaches {plan.target}", *verdict)}
    )


def report(findings):
    metrics, rows = findings.metrics, []
    for name in (key.removeprefix("n/") for key in metrics if key.startswith("n/")):
        mean, low, high, n = (metrics[f"{s}/{name}"] for s in ("accuracy", "low", "high", "n"))
        rows.append([name, f"{mean:.4f}", results.interval(low, high) if n > 1 else "–", str(n)])
    rows.append(["shortcut", f"{metrics['shortcut']:.4f}", "–", "–"])
    columns = ["Condition", "Accuracy", "Interval", "n"]
    return results.Document("SCAN", [results.Table("main", "Test accuracy", columns, rows, NOTE)])
