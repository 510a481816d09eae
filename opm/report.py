"""The fifth stage: put the tables, figures and remarks of an OPM experiment in order."""

from common.results import Document, planning_remark, published
from opm.results.accuracy_tables import accuracy_tables
from opm.results.diagnostic_tables import diagnostic_tables
from opm.results.figures import figures
from opm.results.findings import OpmFindings
from opm.results.link_tables import link_tables
from opm.results.mechanism_tables import mechanism_tables
from opm.results.tuning_table import tuning_table

PUBLISHED = published("opm")


def report(findings: OpmFindings) -> Document:
    primary, *others = accuracy_tables(findings)
    tables = [primary, *link_tables(findings), *others]
    if findings.mechanism:
        tables += mechanism_tables(findings.mechanism, findings.metrics, findings.plan)
    if findings.plan.tuned:
        tables.append(tuning_table(findings.tunings, findings.plan))
    tables += diagnostic_tables(findings)
    return Document(
        "Do shared operation modules recombine?",
        [table for table in tables if table.rows],
        figures(findings),
        _remarks(findings),
    )


def _remarks(findings: OpmFindings) -> list[str]:
    recipe, plan = findings.recipe, findings.plan
    return [
        f"Withheld from training: {', '.join(recipe.data.withheld)}. These runs have width "
        f"{recipe.model.width}, depth {recipe.model.layers} and {recipe.trainer.max_steps:,} "
        "steps.",
        *_about_the_task(findings),
        *planning_remark(findings.metrics.get("seeds_to_detect"), "seeds", plan.margin, plan.level),
    ]


def _about_the_task(findings: OpmFindings) -> list[str]:
    if findings.recipe.data.strict:
        return ["Each false example breaks one link of its rule. No figure is published."]
    return [
        f"Published figures are from {PUBLISHED['source']}: {PUBLISHED['size']}, on its own "
        "data. They were not measured here."
        if findings.is_published_task
        else "Some false examples change only a relation word. No figure is published.",
        "In this task no false example breaks only the start of a chain, and few need its middle "
        "link, so a high score on CHAIN or LIFT does not show that a model learnt to chain facts. "
        "The table of broken links does test that.",
        "A world stores only two SAME facts, so a CHAIN over SAME has no false middle here: "
        "its false examples all change the endpoint.",
    ]
