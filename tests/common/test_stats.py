from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from common.stats.bootstrap import percentile_interval, two_level_draws
from common.stats.paired import equivalence_p, holm, paired_t
from common.stats.power import units_to_detect
from common.stats.sign import sign_power, sign_test


def test_the_bootstrap_matches_a_plain_resampling_of_rows():
    rng = np.random.default_rng(0)
    seeds, worlds, cells = 4, 30, 2
    rows = rng.integers(1, 20, (worlds, cells)) * np.where(np.arange(worlds) < 5, 10, 1)[:, None]
    skill = rng.uniform(0.5, 0.7, (seeds, 1, 2, 1)) + 0.3 * (np.arange(worlds) < 5)[
        :, None, None
    ] * [[1], [0]]
    correct = rng.binomial(rows[None, :, None], skill)

    def plain_draw():
        effects = []
        for seed in rng.integers(seeds, size=seeds):
            drawn = rng.integers(worlds, size=worlds)
            accuracy = (correct[seed, drawn].sum(0) / rows[drawn].sum(0)).mean(1)
            effects.append(accuracy[0] - accuracy[1])
        return np.mean(effects)

    plain = np.array([plain_draw() for _ in range(4000)])
    draws = two_level_draws(correct, rows, 4000, rng)
    ours = draws[:, 0] - draws[:, 1]
    assert stats.ks_2samp(ours, plain).pvalue > 0.01
    by_world = (correct / rows[:, None]).mean(axis=(0, 1, 3))  # weighting worlds equally is wrong
    assert by_world[0] - by_world[1] < percentile_interval(ours, 0.5)[0]


def test_the_bootstrap_is_paired():
    rng = np.random.default_rng(0)
    draws = two_level_draws(
        rng.integers(9, size=(5, 20, 1, 3)).repeat(2, axis=2), np.full((20, 3), 9), 200, rng
    )
    assert draws[:, 0].std() > 0
    assert (draws[:, 0] == draws[:, 1]).all()


def test_seven_wins_eight_losses_and_a_tie_give_the_published_p():
    assert sign_test(7, 8) == Fraction(22_819, 32_768)


@given(st.integers(0, 300), st.integers(1, 300))
def test_the_sign_test_matches_scipys(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(
        stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    )


@given(st.integers(1, 60), st.floats(0.05, 0.95))
def test_power_is_the_chance_that_the_sign_test_rejects(units, rate):
    rejecting = [wins for wins in range(units + 1) if sign_test(wins, units - wins) <= 0.05]
    assert sign_power(units, rate, 0.05) == pytest.approx(
        stats.binom.pmf(rejecting, units, rate).sum()
    )


def test_paired_tests_give_the_textbook_values_and_none_without_spread():
    t = paired_t([1, 2, 3, 4, 5], 0.95)
    assert (t.low, t.high, t.p) == pytest.approx((1.0368, 4.9632, 0.01324), abs=1e-4)
    assert equivalence_p([1, 2, 3, 4, 5], 4.9632) == pytest.approx(0.025, abs=1e-4)
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    assert paired_t([0.5], 0.95) is paired_t([0.5, 0.5], 0.95) is equivalence_p([0, 0], 1) is None


@pytest.mark.parametrize(
    ("spread", "units"), [(1.0, 34), (0.5, 10), (5.0, 787), (0.1264, 3), (1e-4, 2)]
)
def test_the_units_needed_are_those_of_the_power_tables(spread, units):
    assert units_to_detect([-spread, 0, spread], 0.5, 0.95) == units
    assert units_to_detect([spread, spread], 0.5, 0.95) is None
