"""The analysis plan of a peer-experts experiment. The gate's thresholds are in the recipe."""

from common.study import AnalysisPlan, Draws, Fraction, Level, Seed


class Plan(AnalysisPlan):
    draws: Draws
    level: Level
    bootstrap_seed: Seed
    aim: Fraction | None = None  # a target for the final's accuracy, above the gate's
