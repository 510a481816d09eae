"""The analysis plan of an OPM experiment. Changing it retrains nothing."""

from collections import defaultdict
from collections.abc import Iterator

from pydantic import StrictBool

from common.study import AnalysisPlan, Draws, Fraction, Grid, Level, Name, Seed, Settings, Units


class Mechanism(Settings):
    """The published thresholds."""

    recombination: Fraction = 0.80
    necessity: Fraction = 0.20  # the least that zeroing a module costs its operation
    specificity: Fraction = 0.05  # and the most that it costs the others
    sentinel_shift: Fraction = 1e-7
    without_updates: Fraction = 0.60
    leakage_probe: Fraction = 0.525
    evidence_probe: Fraction = 0.55


class Help(Settings):
    treatment: Name
    rival: Name
    aim: Fraction


class Plan(AnalysisPlan):
    treatment: Name
    rival: Name  # H1 is the treatment against this condition
    interpolation_peers: tuple[Name, ...]
    margin: Fraction
    interpolation_slack: Fraction
    min_seeds: Units
    level: Level
    draws: Draws
    bootstrap_seed: Seed
    mechanism: Mechanism | None = Mechanism()
    controls: tuple[Name, ...] = ()
    learned: Fraction = 0.98  # on observed cells; below it a control supports no conclusion
    h1_needs_learning: StrictBool = False  # the same for H1, whose published rule does not ask it
    matched: Fraction = 0.02  # FLOPs this close to the treatment's count as equal
    tuned: tuple[str, ...] = ()  # axes that validation decides, the first preferred lowest
    tie: Fraction = 0.001
    help: Help | None = None

    def between(self, own: Help) -> "Plan":
        """H1 again, between two conditions that were given the same help."""
        pair = {"treatment": own.treatment, "rival": own.rival, "interpolation_peers": (own.rival,)}
        return self.model_copy(update=pair)

    def faults(self, grid: Grid) -> Iterator[str]:
        seeds = defaultdict(list)
        for axes, recipe in grid:
            seeds[recipe.condition].append(
                sorted((k, str(v)) for k, v in axes.items() if k != "condition")
            )
        helped = (self.help.treatment, self.help.rival) if self.help else ()
        for name in (
            self.treatment,
            self.rival,
            *self.interpolation_peers,
            *self.controls,
            *helped,
        ):
            if name not in seeds:
                yield f"it names the condition '{name}', which has no cell"
        if any(sorted(own) != sorted(seeds[self.treatment]) for own in seeds.values()):
            yield "effects are paired, so each condition needs the same seeds and settings"
        if missing := [key for key in self.tuned if any(key not in axes for axes, _ in grid)]:
            yield f"it tunes '{missing[0]}', which is not an axis of every grid"
