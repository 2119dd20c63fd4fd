"""`nature="best"`, against enumeration and linear programs."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

import ibe_opt as ibe

SIZE = 4
CRITERIA = [{"discount": 0.9}, {"discount": 0.9, "horizon": 3}, {"discount": 1}, {"average": True}]


def model(seed, criterion, sign="rewards"):
    rng = np.random.default_rng(seed)
    kernel = 0.1 + 0.6 * rng.dirichlet(np.ones(SIZE), (SIZE, 2))
    terminal = [] if "average" in criterion else [SIZE - 1]
    return ibe.MDP.from_arrays(kernel, **{sign: rng.normal(size=kernel.shape)}, terminal=terminal, **criterion)


def with_corners_as_actions(mdp, width):
    """In the best case nature is one more choice, and the corners of a box are enough."""
    kernel = mdp.kernel.toarray()
    corners = np.array([c for c in product((-width, width), repeat=SIZE) if np.isclose(sum(c), 0)])
    rows = (kernel[:, None] + corners).reshape(SIZE, -1, SIZE)
    rewards = np.repeat(mdp.entry_rewards.reshape(-1, 1, SIZE), len(corners), axis=1).reshape(rows.shape)
    criterion = {"average": True} if mdp.average else {"discount": mdp.discount, "horizon": mdp.horizon}
    return ibe.MDP.from_arrays(rows, rewards, terminal=mdp.terminal, **criterion)


@pytest.mark.parametrize("solver", ["fast", "highs"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_best_case_is_the_plain_plan_over_the_corners(criterion, solver):
    for seed, sign in product(range(3), ("rewards", "costs")):
        mdp = model(seed, criterion, sign)
        kernel = mdp.kernel.toarray().reshape(SIZE, 2, SIZE)
        options = {"ambiguity": [ibe.Interval(kernel - 0.05, kernel + 0.05)], "nature": "best", "solver": solver}
        exact = mdp.sign * ibe.plan(with_corners_as_actions(mdp, 0.05)).values
        plan = ibe.plan(mdp, **options)
        assert plan.values == pytest.approx(exact, abs=1e-6)
        assert ibe.evaluate(mdp, plan.policy, **options).values == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "block",
    [
        ibe.TotalVariation(0.05),
        ibe.TotalVariation(0.05, per="state"),
        ibe.KullbackLeibler(0.01),
        ibe.ChiSquare(0.02),
        ibe.DensityRatio(1.1),
        ibe.ValueAwareWasserstein(0.01),
    ],
)
def test_no_policy_has_a_better_best_case_than_the_plan(block, criterion):
    mdp = model(5, criterion, "costs")
    plan = ibe.plan(mdp, [block], nature="best")
    assert plan.value < ibe.plan(mdp).value - 1e-4
    if mdp.horizon is None:
        each = [ibe.evaluate(mdp, policy, [block], nature="best").values for policy in product(range(2), repeat=SIZE)]
        assert plan.values == pytest.approx(np.min(each, axis=0), abs=1e-6)


def test_the_best_rows_solve_the_linear_program():
    mdp, values = model(0, {"discount": 0.9}, "costs"), np.array([1.0, -2.0, 0.5, 0.0])
    rows = ibe.worst_case(mdp, values, [ibe.DensityRatio(1.5)], nature="best").toarray()
    for pair in np.flatnonzero(mdp.active):
        costs = 0.9 * values - mdp.entry_rewards.reshape(-1, SIZE)[pair]
        bounds = [(0, 1.5 * share) for share in mdp.kernel.toarray()[pair]]
        assert rows[pair] @ costs == pytest.approx(linprog(costs, A_eq=np.ones((1, SIZE)), b_eq=1, bounds=bounds).fun)


def test_a_tolerance_beyond_double_precision_is_met_in_the_best_case_too():
    mdp = model(0, {"discount": 0.9})
    large = replace(mdp, rewards=mdp.rewards.mapped(lambda rewards: 1e9 * rewards))
    ball = [ibe.TotalVariation(0.1)]
    plan = ibe.plan(large, ball, nature="best", tolerance=5e-6)
    assert plan.values / 1e9 == pytest.approx(ibe.plan(mdp, ball, nature="best").values)


def test_another_word_is_refused():
    with pytest.raises(ibe.InputError, match="`nature`"):
        ibe.plan(model(0, {"discount": 0.9}), nature="kind")
