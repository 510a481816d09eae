"""The study's `report`: the tables and figures of each graph."""

from collections.abc import Iterator
from dataclasses import replace

from common.results import ABSENT, Document, Table, interval, number, published
from peer_experts.analyse import UNITS, Assessment, PeerFindings
from peer_experts.plan import Plan
from peer_experts.recipe import BASELINES, MATCHING, SKILLS, Stage
from peer_experts.results.figures import LABELS, figures

PUBLISHED = published("peer_experts")
COUNTS = {"correct" if name == "graph" else name: label for name, label in LABELS.items()}
SHOWN_WORDINGS = 12


def report(findings: PeerFindings) -> Document:
    tables, drawn_figures = [], []
    for assessment in findings.assessments:
        suffix, title = f"_{assessment.label.replace('/', '_')}", f" ({assessment.label})"
        suffix, title = (suffix, title) if assessment.label else ("", "")
        for table in _tables(assessment, findings.plan):
            tables.append(replace(table, name=table.name + suffix, title=table.title + title))
        for figure in figures(assessment.graph):
            drawn_figures.append(
                replace(figure, name=figure.name + suffix, title=figure.title + title)
            )
    recipe = findings.assessments[0].graph.recipe
    mix, retained = recipe.expert.mix, recipe.data.retained
    remarks = [
        f"The interpreter is {recipe.graph.interpreter}. The parent is {recipe.tuning.model} with "
        f"an update of rank {recipe.tuning.rank}, after {recipe.tuning.trainer.max_steps} updates "
        f"of {recipe.tuning.trainer.batch_size} documents; the original tuned all weights for "
        f"about {PUBLISHED['parent_updates']}. The expert had {recipe.trainer.max_steps:,} "
        f"updates of {recipe.trainer.batch_size} documents.",
        f"Each of those batches replayed {SKILLS * mix.skill_sets} skills and {mix.conversations} "
        f"conversations (published, {PUBLISHED['replayed']}). Retention is checked on "
        f"{SKILLS * retained.skill_sets} skills and up to {retained.conversations} conversations "
        f"(published, {PUBLISHED['retained']}).",
        f"Published figures are from {PUBLISHED['source']}, with its own prompts and wordings.",
    ]
    return Document(
        "A learned expert behind a preserved interpreter", tables, drawn_figures, remarks
    )


def _tables(assessment: Assessment, plan: Plan) -> Iterator[Table]:
    yield _answers(assessment)
    if assessment.checks:
        rows = [
            [c.name, c.rule, c.measured, "pass" if c.passed else "FAIL"] for c in assessment.checks
        ]
        note = "One graph. The time is that of all the final's answers and retention checks."
        yield Table("gate", "The gate", ["Check", "Rule", "Found", "Result"], rows, note, 2)
    yield from (
        _accuracy(assessment, plan),
        _errors(assessment),
        _wordings(assessment),
        _probe(assessment),
        _owners(assessment),
    )
    yield _learned(assessment)


def _answers(assessment: Assessment) -> Table:
    rows = []
    for split in reversed([*assessment.graph.splits]):
        total = assessment.metrics[f"{split}/total"]
        for key, way in COUNTS.items():
            if f"{split}/{key}" not in assessment.metrics:
                continue
            right, published_count = assessment.metrics[f"{split}/{key}"], PUBLISHED[split].get(key)
            published_text = (
                ABSENT
                if published_count is None
                else f"{published_count:,}/{PUBLISHED['questions']:,}"
            )
            rows.append([split, way, f"{right:,}/{total:,}", number(right / total), published_text])
    note = "Counts of questions for one graph, with no interval. Development only selects."
    columns = ["Questions", "Answered by", "Right", "Accuracy", "Published"]
    return Table("answers", "Right answers in wordings never trained on", columns, rows, note, 2)


def _accuracy(assessment: Assessment, plan: Plan) -> Table:
    metrics = assessment.metrics
    rows = [
        [
            split,
            str(assessment.graph.known(split)["name"].nunique()),
            str(metrics[f"{split}/wordings"]),
            number(metrics[f"{split}/accuracy"]),
            *(
                interval(
                    metrics[f"{split}/accuracy/{unit}/low"],
                    metrics[f"{split}/accuracy/{unit}/high"],
                )
                for unit in UNITS
            ),
            interval(metrics[f"{split}/gain_low"], metrics[f"{split}/gain_high"]),
        ]
        for split in assessment.graph.splits
    ]
    columns = ["Questions", "People", "Wordings", "Accuracy", *(f"Over {unit}" for unit in UNITS)]
    note = (
        f"{plan.level:.0%} percentile intervals from {plan.draws:,} draws of the unit named. The "
        "gain over the parent is drawn over people. Few wordings give too narrow an interval."
    )
    return Table("accuracy", "Accuracy with the interpreter", [*columns, "Gain"], rows, note)


def _errors(assessment: Assessment) -> Table:
    kinds = {
        "Wrong, after a wrong or invalid interpretation": ("errors/interpreter", "total"),
        "Wrong, after the right interpretation": ("errors/expert", "total"),
        "Declined, though in the directory": ("declined", "total"),
        "Answered, though the person is unknown": (
            "unknown_person/answered",
            "unknown_person/total",
        ),
        "Answered, though the field is unknown": ("unknown_field/answered", "unknown_field/total"),
    }
    if assessment.graph.recipe.graph.baseline_encoder:
        kinds |= {
            f"The same, by {label}": (f"unknown_field/{name}/answered", "unknown_field/total")
            for name, label in BASELINES.items()
        }

    def out_of(split: str, keys: tuple[str, str]) -> str:
        counts = [assessment.metrics.get(f"{split}/{key}") for key in keys]
        return ABSENT if None in counts else "{:,}/{:,}".format(*counts)

    rows = [
        [kind, *(out_of(s, keys) for s in assessment.graph.splits)] for kind, keys in kinds.items()
    ]
    note = "Counts of questions, with no interval. A wrongly declined question is also a wrong one."
    settings = assessment.graph.recipe.graph
    if settings.reading.guided or MATCHING in settings.probed:
        note += (
            " The interpreter's span is matched to a stored roster of names, so a stranger can be "
            "answered only in a question that also names someone listed. None of these does."
        )
    return Table("errors", "Errors, by cause", ["Error", *assessment.graph.splits], rows, note)


def _wordings(assessment: Assessment) -> Table:
    split = [*assessment.graph.splits][-1]
    groups = assessment.graph.known(split).groupby("wording")
    counts = groups[["graph", "understood", "expert_alone"]].sum().assign(total=groups.size())
    worst = counts.loc[(counts["graph"] / counts["total"]).sort_values(kind="stable").index]
    rows = [
        [str(wording), *map(str, row)] for wording, row in worst.head(SHOWN_WORDINGS).iterrows()
    ]
    columns = ["Wording", "Right", "Interpreted", "Expert alone", "Asked"]
    note = (
        f"The {len(rows)} weakest of {len(counts)} in the {split} questions. Counts, no interval."
    )
    return Table("wordings", "Wordings", columns, rows, note)


def _probe(assessment: Assessment) -> Table:
    probe, total = assessment.graph.evidence(Stage.PROBE), assessment.metrics["probe/total"]
    kinds, same = ("interpretations", "answers"), assessment.metrics["replay/same"]
    rows = [
        [
            *setting.split("/"),
            *(f"{counts[kind]}/{total}" for kind in kinds),
            *(_published_probe(setting, kind) for kind in kinds),
        ]
        for setting, counts in probe["counts"].items()
    ]
    columns = ["Interpreter", "Instruction", *map(str.capitalize, kinds)]
    note = (
        f"Exploratory: {total} exposed questions, no interval. The graph uses {probe['best']}. Its "
        f"four owners gave {same} of those {total} outputs token for token."
    )
    return Table(
        "probe", "The probe", [*columns, *(f"Published {k}" for k in kinds)], rows, note, 2
    )


def _published_probe(setting: str, kind: str) -> str:
    counts = PUBLISHED["probe"].get(setting.replace("inline_", ""))
    return f"{counts[kind]}/{PUBLISHED['probed']}" if counts else ABSENT


def _owners(assessment: Assessment) -> Table:
    parameters = assessment.graph.evidence(Stage.PREPARED)["parameters"]
    usage = assessment.graph.evidence(Stage.FINAL).get("usage", [{}] * len(parameters))
    rows = [
        [
            str(owner),
            f"{count:,}",
            *(f"{used[key] / 1e9:.2f}" if used else ABSENT for key in ("peak_memory", "sent")),
        ]
        for owner, (count, used) in enumerate(zip(parameters, usage, strict=True))
    ]
    rows.append(["all", f"{sum(parameters):,}", ABSENT, ABSENT])
    note = (
        f"Published: {PUBLISHED['stored_parameters']:,} parameters. Memory is the process's, in "
        "the final, and leaves out a GPU's. Where the final was resumed, both cover its last "
        "attempt."
    )
    columns = ["Owner", "Stored parameters", "Peak memory (GB)", "Sent (GB)"]
    return Table("owners", "The four owners", columns, rows, note)


def _learned(assessment: Assessment) -> Table:
    rows = [["expert", "facts in the trained wording", number(assessment.graph.facts_learned)]]
    rows += [
        ["parent", str(skill), number(accuracy)]
        for skill, accuracy in assessment.graph.skills.items()
    ]
    sets = assessment.graph.recipe.data.retained.skill_sets
    note = f"Exact answers over every fact, and over {sets} new sets of records. No interval."
    return Table("parts", "What each part learned", ["Part", "Task", "Accuracy"], rows, note, 2)
