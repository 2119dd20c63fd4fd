"""Discount 1: loops that pay nothing, exits that nature closes, and values that are unbounded."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.sparse import csr_array

import ibe_opt as ibe
from ibe_opt.environments.geometry import grid_moves
from ibe_opt.environments.synthetic import kernel_from_rows
from ibe_opt.parts.rewards import Rewards
from tests.planning.helpers import KINDS, exact_values, one_hot, random_model, random_policy, random_set

both_solvers = pytest.mark.parametrize("solver", ["fast", "highs"])
ALMOST_ONE = 1 - Fraction(1, 10**30)
STAY, LEAVE = [1, 0], [0, 1]


def one_state(rows, **rewards):
    """State `here` has an action for each of `rows`; state `end` is terminal."""
    ((name, given),) = rewards.items()
    kernel, table = [rows, np.zeros_like(rows)], [given, np.zeros_like(given)]
    return ibe.MDP.from_arrays(kernel, discount=1, terminal=["end"], states=["here", "end"], **{name: table})


@pytest.mark.parametrize(("solver", "models"), [("fast", 25), ("highs", 6)])
@pytest.mark.parametrize("rewards", [(0, 0, 0, 1), (0, 0, 0, -1), (0, 0, 0, 1, -1.5), (-1, -2.5, 1, 0)])
def test_values_are_the_limit_of_exact_discounted_ones(rewards, solver, models):
    rng, solved = np.random.default_rng([len(rewards), int(2 * sum(rewards)) + 10, models]), 0
    for _ in range(models):
        states = int(rng.integers(2, 5))
        mdp, table = random_model(rng, states=states, discount=1, terminal=[states - 1], rewards=rewards)
        blocks, vertices = random_set(rng, mdp, rng.choice(KINDS))
        for policy in (None, random_policy(rng, mdp)):
            exact = exact_values(mdp, table, vertices, policy, ALMOST_ONE)
            solve, arguments = (ibe.plan, [blocks]) if policy is None else (ibe.evaluate, [policy, blocks])
            if np.abs(exact).max() > 1e15:
                with pytest.raises(ibe.UnboundedError) as refusal:
                    solve(mdp, *arguments, solver=solver)
                assert abs(exact[int(str(refusal.value).split(":")[0].split()[1])]) > 1e15
                continue
            result, solved = solve(mdp, *arguments, solver=solver, tolerance=1e-8), solved + 1
            assert np.abs(result.values - exact).max() <= result.error_bound + 1e-20 <= 1e-8
            if policy is None:
                attained = exact_values(mdp, table, vertices, one_hot(mdp, result.policy), ALMOST_ONE)
                assert np.abs(result.values - attained).max() <= result.error_bound + 1e-20
    assert solved >= models


@both_solvers
@pytest.mark.parametrize(
    ("rewards", "action", "value"),
    [
        ([-1, -5], 1, -5),
        ([0, 1], 1, 1),
        ([0, 0], 1, 0),
        ([0, -1], 0, 0),
        ([-1e-6, -1e4], 1, -1e4),
        ([0, 1e-9], 1, 1e-9),
    ],
)
def test_a_self_loop_is_chosen_only_when_it_beats_the_exit(rewards, action, value, solver):
    plan = ibe.plan(one_state([STAY, LEAVE], rewards=rewards), [ibe.TotalVariation(0.1)], solver=solver)
    assert plan.policy.tolist() == [action, 0]
    assert abs(plan.values[0] - value) <= plan.error_bound <= 1e-6


@both_solvers
@pytest.mark.parametrize(("radius", "value"), [(0.05, 1), (0.1, 0), (0.2, 0)])
def test_nature_closes_an_exit_no_larger_than_the_radius(radius, value, solver):
    mdp = one_state([[0.9, 0.1]], rewards=[[0, 1]])
    assert ibe.plan(mdp, [ibe.TotalVariation(radius)], solver=solver).values[0] == pytest.approx(value, abs=1e-9)


@both_solvers
def test_nature_forces_a_costly_exit_that_the_model_lists_with_probability_zero(solver):
    kernel = csr_array(([1.0, 0.0], [0, 1], [0, 2, 2]), shape=(2, 2))
    mdp = ibe.MDP.from_arrays(kernel, costs=[[0, 3], [0, 0]], discount=1, terminal=[1])
    assert ibe.plan(mdp, solver=solver).values[0] == pytest.approx(0, abs=1e-9)
    assert ibe.plan(mdp, [ibe.TotalVariation(0.001)], solver=solver).values[0] == pytest.approx(3, abs=1e-6)


@both_solvers
def test_an_unbounded_value_is_refused_with_its_state_and_the_discount(solver):
    with pytest.raises(ibe.UnboundedError, match=r"State here: its value is unbounded at discount 1.*rises"):
        ibe.plan(one_state([LEAVE, STAY], rewards=[5, 1e-3]), solver=solver)
    with pytest.raises(ibe.UnboundedError, match=r"State here: its cost is unbounded.*worst case.*rises"):
        ibe.plan(one_state([[0.9, 0.1]], costs=[1]), [ibe.TotalVariation(0.1)], solver=solver)
    with pytest.raises(ibe.UnboundedError, match=r"State here.*falls"):
        ibe.evaluate(one_state([STAY, LEAVE], rewards=[-1, 0]), [0, 0], solver=solver)


def test_a_loop_whose_rewards_cancel_has_the_limit_of_its_finite_horizon_values():
    # After the first step the chain is in either state with probability ½, and gains nothing more.
    kernel = [[[0.5, 0.5, 0]], [[0.5, 0.5, 0]], [[0, 0, 0]]]
    mdp = ibe.MDP.from_arrays(kernel, [[1], [-1], [0]], discount=1, terminal=[2])
    assert ibe.plan(mdp).values == pytest.approx([1, -1, 0], abs=1e-9)


def walk(side, slips):
    """A grid whose last cell is terminal. A move is replaced by each of the four with probability `slips`."""
    successors = np.repeat(grid_moves(side, side), 4, axis=0)
    kernel = kernel_from_rows(successors, np.tile((1 - 4 * slips) * np.eye(4) + slips, (side**2, 1)), side**2)
    kernel.eliminate_zeros()
    return kernel


@pytest.mark.parametrize("blocks", [[], [ibe.TotalVariation(0.04)]])
def test_a_sure_goal_is_proven_although_a_policy_could_dawdle_for_ages(blocks):
    side = 25
    goal = Rewards(by_arrival=np.eye(side**2)[-1])
    mdp = ibe.MDP.from_arrays(walk(side, 0.05), goal, discount=1, terminal=[side**2 - 1])
    plan = ibe.plan(mdp, blocks, tolerance=1e-8)
    assert plan.values[:-1] == pytest.approx(1, abs=1e-8)


def test_rewards_for_progress_cancel_on_every_loop_and_total_the_distance():
    side = 6
    distance = (2 * side - 2 - np.add.outer(np.arange(side), np.arange(side))).ravel()
    progress = np.repeat(distance, 4)[:, None] - distance
    mdp = ibe.MDP.from_arrays(walk(side, 0.0), progress, discount=1, terminal=[side**2 - 1])
    plan = ibe.plan(mdp)
    assert plan.values == pytest.approx(distance, abs=1e-6)
    assert ibe.evaluate(mdp, plan.policy).values == pytest.approx(distance, abs=1e-6)


def test_a_long_corridor_is_walked_to_its_end():
    size = 5000
    successors = np.clip(np.arange(size)[:, None] + [0, -1, 1], 0, size - 1).reshape(-1, 1)
    goal = Rewards(by_arrival=np.eye(1, size, size - 1)[0])
    kernel = kernel_from_rows(successors, np.ones(successors.shape), size)
    plan = ibe.plan(ibe.MDP.from_arrays(kernel, goal, discount=1, terminal=[size - 1]))
    assert (plan.policy[:-1] == 2).all()
    assert plan.values[:-1] == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("options", [{"discount": 1}, {"discount": 0.5}, {"discount": 1, "horizon": 2}])
@both_solvers
def test_a_model_of_terminal_states_alone_is_worth_nothing(options, solver):
    mdp = ibe.MDP.from_arrays([[[1.0]]], [[3.0]], terminal=[0], **options)
    assert ibe.plan(mdp, [ibe.TotalVariation(0.1)], solver=solver).values.tolist() == [0]
    assert ibe.evaluate(mdp, [0], solver=solver).values.tolist() == [0]


def test_ages_spent_among_nearly_worthless_states_do_not_stop_the_proof():
    # The walk drifts away from its one exit, which pays 1e-7 and takes about 4³⁰ steps to reach.
    depth, kernel = 30, np.zeros((32, 1, 32))
    walk = np.arange(depth)
    kernel[walk, 0, np.maximum(walk - 1, 0)], kernel[walk, 0, walk + 1], kernel[depth, 0, -1] = 0.8, 0.2, 1
    mdp = ibe.MDP.from_arrays(kernel, 1e-7 * (np.arange(32) == depth), discount=1, terminal=[31])
    plan = ibe.plan(mdp, [ibe.TotalVariation(0.05)], tolerance=1e-6)
    assert np.abs(plan.values[:-1] - 1e-7).max() <= plan.error_bound <= 1e-7
    # Without a tolerance, an error as large as the value is no answer.
    plan = ibe.plan(mdp, [ibe.TotalVariation(0.05)])
    assert np.abs(plan.values[:-1] - 1e-7).max() <= plan.error_bound <= 1e-13
