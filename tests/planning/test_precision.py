"""The bound holds, against rational arithmetic, where rounding is what limits it."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import ibe_opt as ibe
from ibe_opt.parts.rewards import Rewards

needs_wide_floats = pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="longdouble is no wider here")
SETS = {
    "plain": ([], {}, Fraction(1, 1024)),
    "ball": ([ibe.TotalVariation(2**-12)], {}, Fraction(5, 4096)),
    "ball over all states": ([ibe.TotalVariation(2**-12)], {"support": "all"}, Fraction(5, 4096)),
    "ratio": ([ibe.DensityRatio(1.5)], {}, Fraction(3, 2048)),
}


def leaky(reward, **options):
    """State 0 pays `reward`, or half of it, and ends with probability 1/1024."""
    kernel = [[[1023 / 1024, 1 / 1024]] * 2, [[0, 1]] * 2]
    return ibe.MDP.from_arrays(kernel, [[reward / 2, reward], [0, 0]], terminal=[1], **options)


def assert_proven(result, exact, tolerance):
    assert abs(Fraction(result.values[0]) - exact) <= result.error_bound <= tolerance


@pytest.mark.parametrize("solver", ["fast", "highs"])
def test_one_state_at_discount_9999_is_worth_ten_thousand(solver):
    mdp = ibe.MDP.from_arrays([[[1.0]]], [[1.0]], discount=0.9999)
    plan = ibe.plan(mdp, [ibe.TotalVariation(0.1)], solver=solver, tolerance=1e-8)
    assert_proven(plan, 1 / (1 - Fraction(0.9999)), 1e-8)
    assert abs(plan.value - 10_000) < 1e-8


@needs_wide_floats
@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(("discount", "horizon"), [(0.9999, None), (1, None), (1, 300)])
def test_large_rewards_still_meet_the_default_tolerance(name, discount, horizon):
    blocks, options, leak = SETS[name]
    reward, stay = 12_345, Fraction(discount) * (1 - leak)
    exact = reward * (1 - (stay**horizon if horizon else 0)) / (1 - stay)
    mdp = leaky(reward, discount=discount, horizon=horizon)
    plan = ibe.plan(mdp, blocks, **options)
    assert_proven(plan, exact, 1e-6)
    assert (plan.policy[..., 0] == 1).all()
    assert plan.values.dtype == np.float64
    assert_proven(ibe.evaluate(mdp, [[0.5, 0.5], [1, 0]], blocks, **options), exact * 3 / 4, 1e-6)


@needs_wide_floats
def test_scaling_the_rewards_scales_the_values():
    rng = np.random.default_rng(0)
    kernel, rewards = rng.dirichlet(np.ones(120), (120, 3)), rng.random(120)
    small = ibe.MDP.from_arrays(kernel, Rewards(by_arrival=rewards), discount=0.99)
    large = replace(small, rewards=Rewards(by_arrival=rewards * 2**20))
    for blocks in ([], [ibe.TotalVariation(0.1)], [ibe.Interval(0.001, 0.05)]):
        first, second = ibe.plan(small, blocks, tolerance=1e-9), ibe.plan(large, blocks)
        assert second.error_bound <= 1e-6
        assert np.abs(first.values - second.values / 2**20).max() <= first.error_bound + 1e-12


@pytest.mark.parametrize(("discount", "horizon"), [(0.9, None), (1, None), (1, 5)])
@pytest.mark.parametrize("solver", ["fast", "highs"])
def test_a_tolerance_below_the_spacing_of_floats_is_an_error_and_never_a_number(discount, horizon, solver):
    mdp = leaky(1e13, discount=discount, horizon=horizon)
    with pytest.raises(ibe.SolverError, match="Raise `tolerance`"):
        ibe.plan(mdp, [ibe.TotalVariation(0.01)], solver=solver, tolerance=1e-6)


@pytest.mark.parametrize("solver", ["fast", "highs"])
@pytest.mark.parametrize("horizon", [None, 4])
def test_an_action_forbidden_by_a_huge_penalty_costs_no_precision(solver, horizon):
    rng, ball = np.random.default_rng(0), [ibe.TotalVariation(0.1)]
    kernel, costs = rng.dirichlet(np.ones(4), (4, 3)), rng.random((4, 3))
    costs[:, 0] = 1e20
    mdp = ibe.MDP.from_arrays(kernel, costs=costs, discount=0.99, horizon=horizon)
    without = ibe.plan(ibe.MDP.from_arrays(kernel[:, 1:], costs=costs[:, 1:], discount=0.99, horizon=horizon), ball)
    plan = ibe.plan(mdp, ball, solver=solver, tolerance=1e-8)
    assert np.array_equal(plan.policy, without.policy + 1)
    assert plan.values == pytest.approx(without.values, abs=1e-6)
    assert ibe.evaluate(mdp, plan.policy, ball, solver=solver).values == pytest.approx(without.values, abs=2e-6)


def test_a_large_outlay_that_the_future_repays_is_still_chosen():
    # Paying 90,000 once brings 1,000 a step, which is worth 99,000 at the next step's discount.
    kernel = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    plan = ibe.plan(ibe.MDP.from_arrays(kernel, [[0, -9e4], [1e3, -1e12]], discount=0.99))
    assert plan.policy.tolist() == [1, 0]
    assert plan.values[0] == pytest.approx(9000)
