from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ibe_opt.offpolicy import estimators
from ibe_opt.offpolicy.intervals import sampled_margins
from ibe_opt.offpolicy.layout import Layout
from ibe_opt.offpolicy.recursion import Steps, recurse


@pytest.fixture
def steps():
    rng, layout = np.random.default_rng(0), Layout(np.array([3, 1, 5, 2, 5, 4]))
    reward, value, action_value = rng.normal(size=(3, 20))
    next_value = layout.following(value, np.array([0, 1.5, 0, -2, 0.3, 0]))
    return Steps(layout, 0.9, reward, rng.uniform(0.2, 2, 20), next_value, value, action_value, rng.uniform(0.5, 2, 20))


def test_the_banded_solve_and_the_stepwise_rule_agree_with_a_loop(steps):
    expected = np.zeros(20)
    for row in reversed(range(20)):
        ahead = steps.next_value[row] if row in steps.layout.last else expected[row + 1]
        change = steps.reward[row] + 0.9 * steps.dynamics_ratio[row] * ahead - steps.action_value[row]
        expected[row] = steps.value[row] + steps.policy_ratio[row] * change
    assert_allclose(recurse(steps), expected, atol=1e-12)
    assert_allclose(recurse(steps, lambda rows, _: steps.dynamics_ratio[rows]), expected, atol=1e-12)


def test_an_action_that_the_policy_never_takes_leaves_the_critic(steps):
    never = replace(steps, policy_ratio=np.zeros(20))
    assert_allclose(estimators.doubly_robust(never), steps.value)
    assert_allclose(estimators.drae(never), steps.value)
    assert_allclose(estimators.self_normalised(never), steps.value[steps.layout.first])


def weighted_estimate(steps, shares):
    """Self-normalised doubly robust estimation on padded episodes, each counted with its share."""
    weights, residuals = np.ones((6, 5)), np.zeros((6, 5))
    for episode, (first, length) in enumerate(zip(steps.layout.first, steps.layout.lengths, strict=True)):
        rows = slice(first, first + length)
        ratios, dynamics = steps.policy_ratio[rows], steps.dynamics_ratio[rows]
        weights[episode, :length] = np.cumprod(ratios * dynamics) / dynamics
        weights[episode, length:] = weights[episode, length - 1]
        residuals[episode, :length] = (
            steps.reward[rows] + 0.9 * dynamics * steps.next_value[rows] - steps.action_value[rows]
        )
    by_step = shares @ (weights * residuals) / (shares @ weights)
    return shares @ steps.value[steps.layout.first] + by_step @ 0.9 ** np.arange(5)


def test_self_normalised_numbers_are_the_estimate_plus_each_episodes_influence(steps):
    even, numbers = np.full(6, 1 / 6), estimators.self_normalised(steps)
    assert numbers.mean() == pytest.approx(weighted_estimate(steps, even), abs=1e-12)
    moved = [[weighted_estimate(steps, even + side * (alone - even)) for side in (1e-6, -1e-6)] for alone in np.eye(6)]
    assert_allclose(numbers - numbers.mean(), np.subtract(*np.transpose(moved)) / 2e-6, atol=1e-7)


def interval_of(kind, sample, confidence, rng):
    return sample.mean() + sampled_margins(kind, sample, confidence, rng, shortfall=0.0) * (-1, 1)


def test_intervals_match_scipy_and_the_bernstein_formula():
    rng = np.random.default_rng(1)
    sample = rng.exponential(size=300)
    assert_allclose(interval_of("t", sample, 0.9, rng), stats.ttest_1samp(sample, 0).confidence_interval(0.9))
    peer = stats.bootstrap([sample], np.mean, method="percentile", rng=rng).confidence_interval
    assert_allclose(interval_of("bootstrap", sample, 0.95, rng), peer, atol=0.015)
    half = np.sqrt(2 * sample.var(ddof=1) * np.log(80) / 300) + 7 * np.ptp(sample) * np.log(80) / (3 * 299)
    assert_allclose(interval_of("bernstein", sample, 0.95, rng), sample.mean() + np.array([-half, half]))


def test_the_bootstrap_of_many_episodes_has_the_right_width():
    rng = np.random.default_rng(2)
    sample = 100 + rng.exponential(size=10_001)
    widths = [np.ptp(interval_of(kind, sample, 0.95, rng)) for kind in ("bootstrap", "t")]
    assert widths[0] == pytest.approx(widths[1], rel=0.08)
