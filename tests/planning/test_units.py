"""Without a tolerance, the rewards' units change nothing but the values' units."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import ibe_opt as ibe
from ibe_opt.environments.synthetic import kernel_from_rows
from tests.planning.helpers import KINDS, iterated, one_hot, random_model, random_policy, random_set
from tests.planning.test_undiscounted import walk

FACTORS = (1e-9, 3e-4, 7e5, 1e9)
BALL = [ibe.TotalVariation(0.05)]
both_solvers = pytest.mark.parametrize("solver", ["fast", "highs"])
every_criterion = pytest.mark.parametrize(("discount", "horizon"), [(0.95, None), (1, 12), (1, None)])


def scaled(mdp, factor):
    return replace(mdp, rewards=mdp.rewards.mapped(lambda rewards: rewards * factor))


def ending(rng, states=6):
    """A kernel whose last state is terminal and is reached with probability 0.2 a step, and costs for it."""
    kernel = np.zeros((states + 1, 2, states + 1))
    kernel[:-1, :, :-1], kernel[:-1, :, -1] = 0.8 * rng.dirichlet(np.ones(states), (states, 2)), 0.2
    return kernel, np.vstack([rng.random((states, 2)), [0, 0]])


def by_iteration(kernel, costs, discount, horizon):
    """Least costs and first actions by value iteration, whose rounding is relative to each value."""
    values = np.zeros(len(kernel))
    for _ in range(horizon or 400):
        worth = (kernel * (costs + discount * values)).sum(axis=2)
        values = worth.min(axis=1)
    return values, worth.argmin(axis=1)


@pytest.mark.parametrize(("solver", "models"), [("fast", 15), ("highs", 2)])
def test_scaled_values_match_brute_force_and_keep_the_policy(solver, models):
    rng = np.random.default_rng(models)
    for _ in range(models):
        mdp, table = random_model(rng, rewards=(0, 1, -1, 0.3))
        blocks, vertices = random_set(rng, mdp, rng.choice(KINDS[1:]))
        policy, base = random_policy(rng, mdp), ibe.plan(mdp, blocks)
        optimal, followed = iterated(mdp, table, vertices), iterated(mdp, table, vertices, policy)
        assert iterated(mdp, table, vertices, one_hot(mdp, base.policy)) == pytest.approx(optimal, abs=1e-7)
        for factor in FACTORS:
            plan = ibe.plan(scaled(mdp, factor), blocks, solver=solver)
            assert np.array_equal(plan.policy, base.policy)
            assert np.abs(plan.values / factor - optimal).max() <= plan.error_bound / factor + 1e-12 <= 1e-7
            evaluation = ibe.evaluate(scaled(mdp, factor), policy, blocks, solver=solver)
            assert evaluation.values / factor == pytest.approx(followed, abs=1e-7)


@every_criterion
@pytest.mark.parametrize("name", ["wasserstein", "value-aware"])
def test_linear_sets_scale(name, discount, horizon):
    kernel, costs = ending(np.random.default_rng(1), 4)
    mdp = ibe.MDP.from_arrays(kernel, costs=costs, discount=discount, horizon=horizon, terminal=[4])

    def solved(factor):
        ball = (
            ibe.Wasserstein(0.05, points=np.arange(5))
            if name == "wasserstein"
            else ibe.ValueAwareWasserstein(0.02 * factor)
        )
        plan = ibe.plan(scaled(mdp, factor), [ball])
        return plan.policy, plan.values / factor, ibe.worst_case(scaled(mdp, factor), factor * costs[:, 0], [ball])

    policy, values, rows = solved(1)
    assert (values[:-1] > ibe.plan(mdp).values[:-1] + 0.01).all()
    for other_policy, other_values, other_rows in map(solved, (1e-9, 1e9)):
        assert np.array_equal(other_policy, policy)
        assert other_values == pytest.approx(values, rel=1e-7)
        assert abs(other_rows - rows).max() < 1e-7


@every_criterion
@pytest.mark.parametrize("blocks", [[], BALL])
def test_exact_ties_go_to_the_same_action_in_any_units(blocks, discount, horizon):
    # On the diagonal, down and right are equally good.
    side = 7
    options = {"discount": discount, "horizon": horizon, "terminal": [side**2 - 1]}
    mdp = ibe.MDP.from_arrays(walk(side, 0.05), costs=np.ones((side**2, 4)), **options)
    policy = ibe.plan(mdp, blocks).policy
    if horizon is None:
        assert len(set(policy[: -1 : side + 1])) == 1
    for factor in FACTORS:
        assert np.array_equal(ibe.plan(scaled(mdp, factor), blocks).policy, policy)


def test_a_model_too_large_to_be_solved_exactly_scales():
    rng, size = np.random.default_rng(2), 5500
    successors = (np.repeat(np.arange(size), 2)[:, None] + rng.integers(-3, 4, (2 * size, 4))) % size
    kernel, rewards = kernel_from_rows(successors, rng.dirichlet(np.ones(4), 2 * size), size), rng.random((size, 2))
    values = np.zeros(size)
    for _ in range(300):
        worth = rewards + 0.9 * (kernel @ values).reshape(size, 2)
        values = worth.max(axis=1)
    for factor in (1e-9, 1, 1e3, 1e9):
        plan = ibe.plan(ibe.MDP.from_arrays(kernel, rewards * factor, discount=0.9))
        assert np.array_equal(plan.policy, worth.argmax(axis=1))
        assert plan.values / factor == pytest.approx(values, rel=1e-8)
        assert plan.error_bound <= 1e-6 or factor == 1e9


@every_criterion
@pytest.mark.parametrize("chance", [1e-8, 1e-14])
def test_a_rare_failure_keeps_its_digits(chance, discount, horizon):
    kernel, risks = ending(np.random.default_rng(3))
    kernel, costs = np.pad(kernel, [(0, 1), (0, 0), (0, 1)]), np.zeros((8, 2, 8))
    kernel[:7, :, 7], kernel[:7, :, 6], costs[..., 7] = chance * risks, kernel[:7, :, 6] - chance * risks, 1
    values, actions = by_iteration(kernel, costs, discount, horizon)
    plan = ibe.plan(ibe.MDP.from_arrays(kernel, costs=costs, discount=discount, horizon=horizon, terminal=[6, 7]))
    assert np.array_equal(np.atleast_2d(plan.policy)[0], actions)
    assert np.abs(plan.values - values).max() <= plan.error_bound <= 1e-8 * values[:6].min()


@both_solvers
@every_criterion
def test_a_huge_penalty_on_a_transition_costs_no_precision(solver, discount, horizon):
    kernel, costs = ending(np.random.default_rng(4), 3)
    options = {"discount": discount, "horizon": horizon, "terminal": [3]}
    without = ibe.plan(ibe.MDP.from_arrays(kernel, costs=costs, **options), BALL, tolerance=1e-9)
    forbidden = np.zeros((4, 1, 4))
    forbidden[:3, 0, 0] = 1e20
    table = np.concatenate([np.broadcast_to(costs[..., None], kernel.shape), forbidden], axis=1)
    for factor in (1e-9, 1):
        mdp = ibe.MDP.from_arrays(kernel[:, [0, 1, 0]], costs=table * factor, **options)
        plan = ibe.plan(mdp, BALL, solver=solver)
        assert np.array_equal(plan.policy, without.policy)
        assert np.abs(plan.values / factor - without.values).max() <= plan.error_bound / factor + 1e-9 <= 1e-7


def test_at_discount_1_a_penalty_is_paid_if_a_long_enough_future_repays_it():
    # Staying costs 1 a step for 10⁷ steps on average; leaving costs 10⁶ once.
    kernel = [[[1 - 1e-7, 1e-7], [0, 1]], [[0, 0], [0, 0]]]
    plan = ibe.plan(ibe.MDP.from_arrays(kernel, costs=[[1, 1e6], [0, 0]], discount=1, terminal=[1]))
    assert (plan.policy[0], plan.values[0]) == (1, pytest.approx(1e6))


def with_trap(penalty, **options):
    """A model with an avoidable state that costs `penalty` a step, and the arrays that state it."""
    kernel, costs = ending(np.random.default_rng(5))
    kernel, costs = np.pad(kernel, [(0, 1), (0, 1), (0, 1)]), np.pad(costs, [(0, 1), (0, 1)])
    kernel[:6, 2, 7], kernel[7, :, 6:], costs[7] = 1, 0.5, penalty
    mdp = ibe.MDP.from_arrays(csr_array(kernel.reshape(-1, 8)), costs=costs, terminal=[6], **options)
    return mdp, kernel, costs[..., None]


@every_criterion
def test_a_state_of_huge_value_does_not_excuse_errors_in_the_others(discount, horizon):
    mdp, kernel, costs = with_trap(1e10, discount=discount, horizon=horizon)
    values, actions = by_iteration(kernel, costs, discount, horizon)
    for factor in (1e-9, 1, 1e9):
        plan = ibe.plan(scaled(mdp, factor))
        assert np.array_equal(np.atleast_2d(plan.policy)[0], actions)
        assert plan.values / factor == pytest.approx(values, rel=1e-5)


def test_values_that_a_penalty_swamps_are_refused_unless_the_error_is_accepted():
    mdp, _, _ = with_trap(1e22, discount=0.9)
    with pytest.raises(ibe.SolverError, match="Shrink any huge penalty"):
        ibe.plan(mdp)
    assert ibe.plan(mdp, tolerance=1e12).values[7] == pytest.approx(1e22 / 0.55)


@both_solvers
@every_criterion
def test_values_of_0_need_no_size(solver, discount, horizon):
    kernel, costs = ending(np.random.default_rng(6), 2)
    options = {"discount": discount, "horizon": horizon, "terminal": [2]}
    plan = ibe.plan(ibe.MDP.from_arrays(kernel, 0 * costs, **options), BALL, solver=solver)
    assert (plan.error_bound, plan.values.any(), plan.policy.any()) == (0, False, False)
    for stake in (1e-9, 1e9):
        # A fair bet, which then ends.
        bet = [[[0, 0.25, 0.75]], [[0, 0, 0]], [[0, 0, 0]]], [[[0, 3 * stake, -stake]], [[0, 0, 0]], [[0, 0, 0]]]
        mdp = ibe.MDP.from_arrays(*bet, **options | {"terminal": [1, 2]})
        plan = ibe.plan(mdp, [ibe.DensityRatio(1)], solver=solver)
        assert abs(plan.values[0]) <= plan.error_bound <= 1e-9 * stake


def test_a_stated_tolerance_stays_absolute():
    mdp = ibe.MDP.from_arrays([[[1.0]]], [[1e15]], discount=0.5)
    assert ibe.plan(mdp).value == 2e15
    with pytest.raises(ibe.SolverError, match="Raise `tolerance`"):
        ibe.plan(mdp, tolerance=1e-3)
