"""The analysis plan of an OPM experiment. Changing it retrains nothing."""

from collections import defaultdict
from collections.abc import Iterator

from pydantic import StrictBool

from common.study import AnalysisPlan, Draws, Fraction, Grid, Level, Name, Seed, Settings, Units


class Mechanism(Settings):
    """The thresholds of the mechanism criteria. The defaults are the published ones."""

    recombination: Fraction = 0.80  # accuracy on withheld pairs must be above this
    necessity: Fraction = 0.20  # the least that zeroing a module costs its operation
    specificity: Fraction = 0.05  # zeroing a module must cost the other operations less
    sentinel_shift: Fraction = 1e-7  # zeroing the unused modules must move each logit by less
    without_updates: Fraction = 0.60  # the highest accuracy allowed with every module zeroed
    leakage_probe: Fraction = 0.525  # the highest accuracy allowed to a probe on the data
    evidence_probe: Fraction = 0.55  # the highest accuracy allowed to a probe on one fact's vector


class Help(Settings):
    """Two conditions that get the same help in training, such as interchange."""

    treatment: Name
    rival: Name
    aim: Fraction  # the mean accuracy on withheld pairs that the treatment should reach


class Aim(Settings):
    """What the treatment should reach on withheld pairs, as lower bounds over seeds."""

    accuracy: Fraction
    each_kind: Fraction | None = None  # on each kind of strict false example


class Plan(AnalysisPlan):
    treatment: Name
    rival: Name  # H1 is the treatment against this condition
    interpolation_peers: tuple[Name, ...]  # the treatment must keep up with these on observed pairs
    margin: Fraction  # the lead on withheld pairs that H1 must exceed
    interpolation_slack: Fraction  # how far the treatment may fall behind those peers
    min_seeds: Units
    level: Level
    draws: Draws
    bootstrap_seed: Seed
    mechanism: Mechanism | None = Mechanism()
    controls: tuple[Name, ...] = ()
    learned: Fraction = 0.98  # a control below this on observed pairs supports no conclusion
    h1_needs_learning: StrictBool = False  # applies `learned` to H1; the published rule does not
    matched: Fraction = 0.02  # FLOPs this close to the treatment's count as equal
    tuned: tuple[str, ...] = ()  # grid axes whose values are chosen by validation scores
    tie: Fraction = 0.001  # validation scores this close are tied, and the lowest setting wins
    help: Help | None = None
    aim: Aim | None = None

    def between(self, treatment: str, rival: str) -> Plan:
        """Return this plan with H1 asked of two other conditions."""
        roles = {"treatment": treatment, "rival": rival, "interpolation_peers": (rival,)}
        return self.model_copy(update=roles)

    def faults(self, grid: Grid) -> Iterator[str]:
        by_condition = defaultdict(list)
        for axes, recipe in grid:
            by_condition[recipe.condition].append(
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
            if name not in by_condition:
                yield f"it names the condition '{name}', which has no cell"
        if any(
            sorted(points) != sorted(by_condition[self.treatment])
            for points in by_condition.values()
        ):
            yield "effects are paired, so each condition needs the same seeds and settings"
        if self.aim and self.help:
            yield "it has two aims, in 'aim' and in 'help'"
        if missing := [key for key in self.tuned if any(key not in axes for axes, _ in grid)]:
            yield f"it tunes '{missing[0]}', which is not an axis of every grid"
