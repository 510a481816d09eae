"""What each of the three analyses hands to its report, beside the metrics and verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from common.results import Findings
from opm.plan import Plan
from opm.recipe import OpmRecipe
from opm.results.effects import Effect
from opm.results.mechanism import MechanismFindings, ProbeCounts
from opm.results.tuning import Tuning

COVERAGE_POINT = ["withheld_pairs", "examples", "condition"]
# Accuracy on two splits, then on only the pairs that every run withholds.
COVERAGE_SCORES = ["interpolation", "recombination", "always_withheld"]


@dataclass(frozen=True)
class OpmFindings(Findings):
    plan: Plan
    recipe: OpmRecipe  # of the first run; all runs have the same data
    accuracies: pd.DataFrame  # a row for each condition, seed, split and pair
    effects: Mapping[str, Effect]  # by the condition that the treatment is compared with
    helped: Effect | None  # between the two conditions that were given the same help
    curves: pd.DataFrame  # a row for each condition, seed and validation
    leakage_probes: ProbeCounts
    tunings: Mapping[str, Tuning]  # by condition
    mechanism: MechanismFindings | None
    links: pd.DataFrame  # as in `Scores`
    shortcuts: pd.DataFrame  # their accuracies: a row for each withheld pair, a column for each

    def unit_scores(self) -> pd.DataFrame:
        return self.accuracies.pivot_table("accuracy", ["condition", "seed"], "split").reset_index()

    @property
    def conditions(self) -> list[str]:
        return list(self.accuracies["condition"].unique())

    @property
    def is_published_task(self) -> bool:
        return not (self.recipe.data.relation_corruptions or self.recipe.data.strict)


@dataclass(frozen=True)
class PilotFindings(Findings):
    plan: Plan
    pooled: Tuning  # over all conditions together; this one makes the choice
    tunings: Mapping[str, Tuning]  # by condition


@dataclass(frozen=True)
class CoverageFindings(Findings):
    runs: pd.DataFrame  # a row for each run: `COVERAGE_POINT`, `seed` and `COVERAGE_SCORES`

    def unit_scores(self) -> pd.DataFrame:
        return self.runs
