from itertools import product

import numpy as np
import pandas as pd
import pytest

import ibe_opt as ibe
from ibe_opt import theory
from ibe_opt.estimation.distances import distance
from tests.theory.helpers import dense, draw, leaky_source, random_rows, same_rows


@pytest.mark.parametrize("seed", range(24))
def test_theorems_1_2_and_7_hold_on_random_models(seed):
    rng = np.random.default_rng(seed)
    truth = random_rows(rng, 4, 3)
    fitted = truth + rng.choice([0.02, 0.5]) * (random_rows(rng, 4, 3) - truth)
    options = [{"discount": 0.3}, {"discount": 0.8, "terminal": [0]}, {"discount": 1, "horizon": 3}][seed % 3]
    rewards = 5 + rng.normal(size=(4, 3) if seed % 2 else truth.shape)
    target, estimate = (ibe.MDP.from_arrays(rows, rewards, **options) for rows in (truth, fitted))
    deviation = theory.deviation(estimate, target)
    assert deviation == pytest.approx(np.abs(truth - fitted)[len(options.get("terminal", ())) :].sum(axis=2).max() / 2)
    for ball in ([], [ibe.TotalVariation(deviation)]):
        planned, best = ibe.plan(estimate, ball), ibe.plan(target, ball).values
        loss = (best - ibe.evaluate(target, planned.policy, ball).values).max()
        assert np.abs(planned.values - best).max() <= theory.training_error_bound(target, deviation)
        assert loss <= theory.evaluation_error_bound(target, deviation)
    plain_loss = (ibe.plan(target).values - ibe.evaluate(target, planned.policy).values).max()
    assert max(loss, plain_loss) <= theory.suboptimality_bound(target, deviation)


@pytest.mark.parametrize("horizon", [None, 5])
@pytest.mark.parametrize("rewards", [[[3.0], [0.0]], [[[3.0, 0.0]]] * 2], ids=["by pair", "by next state"])
def test_theorem_1_is_attained_by_a_small_leak(rewards, horizon):
    target, estimate = (
        ibe.MDP.from_arrays([[[1 - leak, leak]], [[0, 1]]], rewards, discount=0.8, horizon=horizon)
        for leak in (0, 1e-4)
    )
    error = (ibe.plan(target, tolerance=1e-8).values - ibe.plan(estimate, tolerance=1e-8).values)[0]
    assert 0.999 < error / theory.training_error_bound(target, 1e-4) <= 1


def test_theorem_7_as_printed_fails_and_the_corrected_one_holds():
    def model(leaks):
        kernel = [[[1 - leak, leak] for leak in leaks], [[0, 1]] * 2]
        return ibe.MDP.from_arrays(kernel, [[1, 1], [0, 0]], discount=0.95)

    target, ball = model((0.00199, 0)), [ibe.TotalVariation(0.001, where={"state": 0})]
    policy = ibe.plan(model((0.00099, 0.001)), ball).policy
    gap = ibe.plan(target, ball, support="all").values[0] - ibe.evaluate(target, policy, ball, support="all").values[0]
    assert gap == pytest.approx(0.70, abs=0.01)
    assert 0.001 / 0.05**2 < gap < theory.suboptimality_bound(target, 0.001) == pytest.approx(0.76)


def value_aware_loss(source, estimate, target, line):
    """The planned policy's loss, and the radius about the source that holds both other models."""
    radius = max(distance(ibe.ValueAwareWasserstein(0, line), source, other).max() for other in (estimate, target))
    planned, best = ibe.plan(estimate).policy, ibe.plan(target)
    values = [ibe.evaluate(estimate, policy).values for policy in (planned, best.policy)]
    return (best.values - ibe.evaluate(target, planned).values).max(), radius, theory.mismatch_factor(values, line)


def test_theorem_13_fails_under_the_targets_own_values():
    true_moves, fitted_moves = np.eye(2)[[[1, 1], [0, 1]]], np.eye(2)[[[0, 1], [1, 0]]]
    source, estimate, target = (
        ibe.MDP.from_arrays(kernel, [[1.0, 0.8], [0.9, 0.1]], discount=0.9)
        for kernel in ((true_moves + fitted_moves) / 2, fitted_moves, true_moves)
    )
    # The target's optimal values nearly tie, so its metric hardly sees that the estimate has the moves wrong.
    loss, radius, mismatch = value_aware_loss(source, estimate, target, ibe.plan(target).values)
    assert (loss, theory.value_aware_bound(source, radius)) == pytest.approx((8.4737, 0.9474), abs=1e-3)
    assert loss <= theory.value_aware_bound(source, radius, mismatch)


@pytest.mark.parametrize("seed", range(15))
def test_theorem_14_holds_on_random_models(seed):
    rng = np.random.default_rng(seed)
    rewards = rng.random((3, 1)) + 0.2 * rng.random((3, 3))
    source, estimate, target = (ibe.MDP.from_arrays(random_rows(rng, 3, 3), rewards, discount=0.7) for _ in range(3))
    loss, radius, mismatch = value_aware_loss(source, estimate, target, ibe.plan(source).values)
    assert loss <= theory.value_aware_bound(source, radius, mismatch) < np.inf


def test_mismatch_factor_is_the_steepest_slope_and_infinite_at_a_tie():
    values, line = np.random.default_rng(0).normal(size=(2, 9))
    slopes = [abs((values[i] - values[j]) / (line[i] - line[j])) for i, j in product(range(9), repeat=2) if i != j]
    assert theory.mismatch_factor(values, line) == pytest.approx(max(slopes))
    assert theory.mismatch_factor([0, 1, 2], [0, 0, 1]) == np.inf
    assert theory.mismatch_factor([1, 1, 2], [0, 0, 1]) == 1
    assert theory.value_aware_bound(leaky_source(), 0.0, np.inf) == np.inf


def test_reward_range_includes_the_zero_of_terminal_states():
    rewards = [[5.0], [7.0], [100.0]]
    assert theory.reward_range(ibe.MDP.from_arrays(np.eye(3)[:, None], rewards, discount=0.9)) == 95
    ending = ibe.MDP.from_arrays(np.eye(3)[:, None], rewards, discount=1, terminal=[2])
    assert theory.reward_range(ending) == 7
    assert theory.training_error_bound(ending, [0.0, 0.1]).tolist() == [0, np.inf]


def test_lemma_6s_radius_covers_a_fitted_tilt():
    rng, row = np.random.default_rng(0), np.full(200, 1 / 200)
    features = np.arange(200) % 2
    source = same_rows(row)
    fit = ibe.estimate(source, draw(rng, dense(source), 2000), [ibe.LowDimensional(features, ridge=0)], method="mle")
    radius = theory.low_dimensional_radius(2000, 1, confidence=0.8)
    assert radius == pytest.approx(1.2816 / np.sqrt(8000), rel=1e-4)
    # With a balanced binary feature the radius is exact, so it fails in about a fifth of the rows.
    assert 0.1 < (fit.moved > radius).mean() < 0.3


def test_deviations_of_each_block():
    source, line = same_rows([0.5, 0.3, 0.2]), [0, 2, 6]
    cases = [
        (ibe.TotalVariation(0.1), 0.2),
        (ibe.Wasserstein(0.1, line), 0.1),
        (ibe.ValueAwareWasserstein(0.1, line), 0.1),
        (ibe.DensityRatio(1.25), 0.25),
        (ibe.Interval(lower=0.3), 0.1),
        (ibe.Moment(0, line), 1.0),
        (ibe.TotalVariation(0.1, where={"state": 1}), 1.0),
    ]
    for block, expected in cases:
        assert theory.deviation_bound(source, [block])[0, 0] == pytest.approx(expected)
    tilt = theory.deviation_bound(
        source, [ibe.LowDimensional(line), ibe.TotalVariation(0.4)], samples=[[0], [99], [99]]
    )
    assert tilt[:2, 0] == pytest.approx([0.8, theory.low_dimensional_radius(99, 1, pairs=3)])


def test_equal_moments_leave_the_greatest_deviation():
    source, counts = same_rows([0.5, 0, 0.5]), np.tile([0, 9, 0], (3, 1, 1))
    fit = ibe.estimate(source, counts, [ibe.Moment(0, [0, 1, 2])], method="mle")
    assert theory.deviation(fit.mdp, source) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda: theory.training_error_bound(leaky_source(), -0.1),
        lambda: theory.training_error_bound(0.9, 0.1),
        lambda: theory.deviation(leaky_source(), same_rows([1, 0, 0])),
        lambda: theory.low_dimensional_radius(10, 0),
        lambda: theory.mismatch_factor([1, 2], [1, 2, 3]),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(ibe.InputError):
        call()


def test_labels_in_another_order_are_never_compared_by_position():
    table = pd.DataFrame({"state": list("aab"), "next_state": list("abb"), "probability": [0.2, 0.8, 1]})
    first, second = (ibe.MDP.from_frame(table, discount=0.9, states=list(order)) for order in ("ab", "ba"))
    with pytest.raises(ibe.InputError, match="states in another order"):
        theory.deviation(first, second)
    values = pd.Series({"c": 5, "a": 0, "b": 1})
    assert theory.mismatch_factor(values, values.sort_index()) == 1
    samples, tilt = pd.Series({"b": 1, "a": 1000}), [ibe.LowDimensional([0, 1])]
    found = theory.deviation_bound(first, tilt, samples=samples.to_frame("0"))
    assert found[0, 0] == pytest.approx(theory.low_dimensional_radius(1000, 1, pairs=2))


def test_the_value_aware_bound_refuses_rewards_by_next_state():
    # At discount 0 the formula is 0, yet such rewards move with the kernel.
    mdp = ibe.MDP.from_arrays([[[0.5, 0.5]]] * 2, [[[0, 1]]] * 2, discount=0)
    with pytest.raises(ibe.InputError, match="rewards by state and action"):
        theory.value_aware_bound(mdp, 0.1)


def test_a_long_run_mean_is_not_bounded_as_if_it_were_a_total():
    mdp = ibe.MDP.from_arrays([[[0.5, 0.5]]] * 2, [[0], [1]], average=True)
    episodes = pd.DataFrame({"episode": [0], "state": 0, "next_state": 1})
    for call in (
        lambda: theory.training_error_bound(mdp, 0.1),
        lambda: ibe.lower_bound(mdp, np.ones((2, 1, 2)), [0, 0]),
        lambda: ibe.evaluate_episodes(mdp, [0, 0], episodes),
    ):
        with pytest.raises(ibe.InputError, match="not available under `average`"):
            call()
