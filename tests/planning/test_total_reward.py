"""Discount 1 on the model's graph: components in order, infinite values, and processes that last for ages."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import csr_array, eye_array, kron
from scipy.stats import binom

import ibe_opt as ibe
from ibe_opt.environments.synthetic import kernel_from_rows
from tests.planning.helpers import KINDS, exact_values, one_hot, random_policy, random_set

ALMOST_ONE = 1 - Fraction(1, 10**60)


def from_rows(rows, **options):
    import pandas as pd

    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "cost"])
    return ibe.MDP.from_frame(table, discount=1, **options)


def with_ditch(toll, risk=0.1, **options):
    """The road home costs 3. The shortcut costs 1, and may end in a ditch that costs `toll` a step for ever."""
    rows = [("start", "road", "home", 1, 3), ("start", "shortcut", "home", 1 - risk, 1)]
    rows += [("start", "shortcut", "ditch", risk, 1), ("ditch", "wait", "ditch", 1, toll)]
    return from_rows(rows, **{"terminal": ["home"], "initial": "start"} | options)


def chosen(plan, state):
    return plan.mdp.actions[plan.policy[plan.mdp.states.index(state)]]


def sparse_model(rng, rewards):
    """Few successors and many self-loops, so that traps and end components are common. It starts at its end."""
    states, actions = int(rng.integers(3, 7)), int(rng.integers(1, 4))
    weights = np.zeros((states * actions, states))
    for pair, row in enumerate(weights):
        heads = [pair // actions] if rng.random() < 0.15 else rng.integers(0, states, rng.integers(1, 4))
        row[heads] = rng.integers(1, 4, len(heads))
    table = np.broadcast_to(rng.choice(rewards, (len(weights), 1)), weights.shape)
    kernel, last = csr_array(weights / weights.sum(axis=1, keepdims=True)), states - 1
    return ibe.MDP.from_arrays(
        kernel, table[:, 0].reshape(states, -1), discount=1, terminal=[last], initial=last
    ), table


def assert_exact(result, exact):
    finite = np.abs(exact) < 1e30
    assert np.array_equal(result.values[~finite], np.copysign(np.inf, exact[~finite]))
    assert np.abs(result.values - exact)[finite].max() <= result.error_bound + 1e-20 <= 1e-8


@pytest.mark.parametrize("rewards", [(0, 0, 1), (0, 0, -1), (-1, -2), (0, 0, 1, -1.7)])
def test_finite_and_infinite_values_match_rational_arithmetic(rewards):
    rng, infinite = np.random.default_rng(len(rewards) + int(sum(rewards)) + 3), 0
    for _ in range(25):
        mdp, table = sparse_model(rng, rewards)
        blocks, vertices = random_set(rng, mdp, rng.choice(("plain", *KINDS)))
        plan, policy = ibe.plan(mdp, blocks), random_policy(rng, mdp)
        assert_exact(plan, exact_values(mdp, table, vertices, None, ALMOST_ONE))
        assert_exact(plan, exact_values(mdp, table, vertices, one_hot(mdp, plan.policy), ALMOST_ONE))
        assert_exact(ibe.evaluate(mdp, policy, blocks), exact_values(mdp, table, vertices, policy, ALMOST_ONE))
        infinite += np.isinf(plan.values).any()
    assert infinite


@pytest.mark.parametrize(("states", "back", "successors"), [(300, 0, 3), (300, 2, 2), (300, 8, 3), (500, 500, 12)])
def test_least_costs_match_a_linear_program(states, back, successors):
    # From no cycles, through many small components, to one that is too dense to eliminate.
    rng = np.random.default_rng(back)
    heads = np.repeat(np.arange(states), 2)[:, None] + rng.integers(-back, back + 3, (2 * states, successors))
    heads[:, 0] = np.repeat(np.arange(states), 2) + 1
    kernel = kernel_from_rows(heads.clip(0, states - 1), rng.dirichlet(np.ones(successors), len(heads)), states)
    costs = rng.random((states, 2))
    plan = ibe.plan(ibe.MDP.from_arrays(kernel, costs=costs, discount=1, terminal=[states - 1]))
    slack = (kron(eye_array(states), np.ones((2, 1))) - kernel).tocsr()[:-2, :-1]
    exact = linprog(-np.ones(states - 1), slack, costs.ravel()[:-2], bounds=(None, None)).x
    assert plan.values[:-1] == pytest.approx(exact, rel=1e-7)
    assert ibe.evaluate(plan.mdp, plan.policy).values == pytest.approx(plan.values, abs=2 * plan.error_bound)
    assert plan.error_bound <= 1e-9 * exact.max()


def test_at_most_50_heads_in_100_flips():
    size = 101 * 101
    successors = np.minimum(np.arange(size)[:, None] + [101, 102], size - 1)
    flips, heads = np.divmod(np.arange(size), 101)
    wins = np.where(flips == 99, ((heads <= 50) * 1.0 + (heads <= 49)) / 2, 0.0)
    kernel = kernel_from_rows(successors, np.full(successors.shape, 0.5), size)
    plan = ibe.plan(ibe.MDP.from_arrays(kernel, wins, discount=1, terminal=flips == 100, initial=0))
    assert abs(plan.value - binom.cdf(50, 100, 0.5)) <= plan.error_bound + 1e-15 <= 1e-12


@pytest.mark.parametrize("solver", ["fast", "highs"])
@pytest.mark.parametrize("blocks", [[], [ibe.TotalVariation(0.05)]])
@pytest.mark.parametrize("risk", [0.1, 1e-10])
def test_an_avoidable_trap_is_avoided_and_alone_is_infinite(risk, blocks, solver):
    plan = ibe.plan(mdp := with_ditch(1, risk), blocks, solver=solver)
    assert (chosen(plan, "start"), plan.value) == ("road", pytest.approx(3))
    assert plan.values[mdp.states.index("ditch")] == np.inf
    assert "infinite in state ditch" in plan.notes[0]


def test_an_infinite_value_is_an_error_only_where_the_process_may_start():
    with pytest.raises(ibe.UnboundedError, match=r"State ditch: its cost is unbounded.*rises.*`initial`"):
        ibe.plan(with_ditch(1, initial={"start": 0.99, "ditch": 0.01}))
    with pytest.raises(ibe.UnboundedError, match="State start"):
        ibe.evaluate(with_ditch(1), {"start": "shortcut", "ditch": "wait"})


def test_a_risk_of_endless_loss_outweighs_a_chance_of_endless_gain():
    rows = [("start", "bet", "heaven", 0.9, 0), ("start", "bet", "hell", 0.1, 0), ("start", "pass", "home", 1, 2)]
    rows += [("heaven", "wait", "heaven", 1, -1), ("hell", "wait", "hell", 1, 1)]
    plan = ibe.plan(from_rows(rows, terminal=["home"], initial="start"))
    assert (chosen(plan, "start"), plan.value) == ("pass", pytest.approx(2))
    assert [plan.values[plan.mdp.states.index(state)] for state in ("heaven", "hell")] == [-np.inf, np.inf]


@pytest.mark.parametrize("blocks", [[], [ibe.TotalVariation(0.05)]])
def test_a_note_says_when_the_policy_may_never_end(blocks):
    def says_so(result):
        return any("may never reach a terminal state" in note and "state ditch" in note for note in result.notes)

    plan = ibe.plan(mdp := with_ditch(0, 0.5), blocks)
    assert (chosen(plan, "start"), plan.value, says_so(plan)) == ("shortcut", pytest.approx(1), True)
    assert says_so(ibe.evaluate(mdp, plan.policy, blocks))
    assert not says_so(ibe.evaluate(mdp, {"start": "road", "ditch": "wait"}, blocks))


def test_a_free_absorbing_state_needs_no_declaring():
    rows = [("well", "x", "well", 0.9, 1), ("well", "x", "dead", 0.1, 1), ("dead", "x", "dead", 1, 0)]
    plan = ibe.plan(from_rows(rows, initial="well"))
    assert (plan.value, plan.notes) == (pytest.approx(10), ())


def test_a_policy_that_seeks_an_endless_gain_finds_it():
    # The loop between a and b gains only on average, and only by b's second action.
    rows = [("a", "x", "home", 1, -5), ("a", "y", "b", 1, 2), ("b", "x", "a", 1, -1), ("b", "y", "a", 1, -3)]
    plan = ibe.plan(from_rows(rows, terminal=["home"], initial="home"))
    assert plan.values.tolist() == [-np.inf, -np.inf, 0]
    assert (chosen(plan, "a"), chosen(plan, "b")) == ("y", "y")


@pytest.mark.parametrize("radius", [0.1, 0.24, 0.2499])
def test_nature_may_stretch_a_walk_to_any_length(radius):
    # Each step costs 1 and goes up with probability ¼, less the radius. The longest takes about 10⁴⁰ steps.
    depth = 10
    heads = (np.arange(depth + 1)[:, None] + [-1, 1]).clip(0, depth)
    kernel = kernel_from_rows(heads, np.tile([0.75, 0.25], (depth + 1, 1)), depth + 1)
    mdp = ibe.MDP.from_arrays(kernel, costs=np.ones(depth + 1), discount=1, terminal=[depth], initial=0)
    up, climb, total = Fraction(0.25) - Fraction(radius), 0, 0
    for _ in range(depth):
        climb = (1 + (1 - up) * climb) / up
        total += climb
    for result in (
        ibe.plan(mdp, [ibe.TotalVariation(radius)]),
        ibe.evaluate(mdp, [0] * 11, [ibe.TotalVariation(radius)]),
    ):
        assert abs(result.value - float(total)) <= result.error_bound <= 1e-7 * total


@pytest.mark.parametrize(("ball", "closes"), [(ibe.TotalVariation, 1 / 3), (ibe.KullbackLeibler, np.log(1.5))])
def test_the_slippery_cliff_is_solved_up_to_the_radius_that_closes_its_exit(ball, closes):
    cliff = ibe.MDP.from_gymnasium("CliffWalking-v1", discount=1, kwargs={"is_slippery": True})
    plans = [ibe.plan(cliff, [ball(share * closes)]) for share in (0.3, 0.99)]
    assert plans[1].value < -1e15 < plans[0].value < -100
    assert all(plan.error_bound <= 1e-6 * -plan.value for plan in plans)
    with pytest.raises(ibe.UnboundedError):
        ibe.plan(cliff, [ball(1.01 * closes)])
    ended = ibe.plan(replace(cliff, initial=1.0 * cliff.terminal), [ball(1.01 * closes)])
    assert np.isneginf(ended.values[~cliff.terminal]).all()


def test_a_case_with_a_trap_and_a_log_is_decided(tmp_path):
    with_ditch(1).to_frame().to_csv(tmp_path / "model.csv", index=False)
    (tmp_path / "log.csv").write_text("state,action,next_state,count\nstart,road,home,20\nstart,shortcut,home,5\n")
    case = "source: model.csv\ntarget: log.csv\nterminal: [home]\ninitial: start\ndiscount: 1\ndraws: 20\n"
    (tmp_path / "case.yml").write_text(case)
    result = ibe.solve(ibe.load_case(tmp_path / "case.yml")).to_dict()
    assert (result["policy"]["start"], result["value"]) == ("road", pytest.approx(3))
    assert any("infinite in state ditch" in note for note in result["notes"])
