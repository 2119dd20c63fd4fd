"""Arguments, results and messages."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from ibe_opt.environments.synthetic import garnet
from ibe_opt.planning import action_values
from ibe_opt.policy import as_probabilities

both_solvers = pytest.mark.parametrize("solver", ["fast", "highs"])
BALL = [ibe.TotalVariation(0.1)]


def machine(**options):
    """A worn machine cannot run, and a scrapped one is terminal."""
    kernel = [[[0.8, 0.2, 0], [1, 0, 0]], [[0, 0, 0], [0.5, 0, 0.5]], [[0, 0, 0], [0, 0, 1]]]
    labels = {"states": ["new", "worn", "scrap"], "actions": ["run", "fix"], "terminal": ["scrap"]}
    return ibe.MDP.from_arrays(kernel, costs=[[1, 5], [0, 4], [9, 9]], **{"discount": 0.5, **labels, **options})


@both_solvers
def test_costs_are_reported_as_costs_with_labels(solver):
    # Nature makes wear 0.3 and return 0.6: new = 1 + 0.35·new + 0.15·worn, and worn = 4 + 0.3·new.
    new = 1.6 / 0.605
    plan = ibe.plan(machine(initial={"new": 1}), BALL, solver=solver)
    frame = plan.to_frame()
    assert frame[["state", "action"]].to_numpy().tolist() == [["new", "run"], ["worn", "fix"], ["scrap", "fix"]]
    assert frame["value"].tolist() == pytest.approx([new, 4 + 0.3 * new, 0])
    assert plan.value == pytest.approx(new)
    assert plan.immovable == 1
    assert "cannot move 1 of 3 pairs" in plan.notes[0]
    evaluation = ibe.evaluate(machine(), plan.policy, BALL, solver=solver)
    assert list(evaluation.to_frame()) == ["state", "value"]
    assert (evaluation.immovable, evaluation.notes) == (0, ())


def test_a_horizon_of_one_is_exactly_one_reward_and_longer_ones_have_steps():
    assert ibe.plan(machine(horizon=1)).values.tolist() == [1, 4, 0]
    frame = ibe.plan(machine(horizon=2)).to_frame()
    assert list(frame) == ["step", "state", "action", "value"]
    assert frame["step"].tolist() == [0, 0, 0, 1, 1, 1]
    assert frame["value"][0] == pytest.approx(1 + 0.5 * (0.8 * 1 + 0.2 * 4))


def test_action_values_are_in_the_users_sign_and_missing_where_there_is_no_choice():
    expected = [[1 + 0.5 * (0.8 * 2 + 0.2 * 6), 6], [np.nan, 4.5], [np.nan, np.nan]]
    np.testing.assert_allclose(action_values(machine(), [2, 6, 0]), expected)


@both_solvers
def test_the_worst_case_moves_mass_to_the_costlier_state(solver):
    rows = ibe.worst_case(machine(), [2, 6, 0], BALL, pairs=[0], solver=solver).toarray()
    assert rows[0] == pytest.approx([0.7, 0.3, 0])
    assert not rows[1:].any()
    everywhere = ibe.worst_case(machine(), [2, 6, 0], BALL, support="all", solver=solver).toarray()
    assert everywhere[3] == pytest.approx([0.5, 0.1, 0.4])


def optimum(model):
    pyo.SolverFactory("appsi_highs").solve(model)
    return pyo.value(model.objective)


def test_the_worst_case_model_has_the_robust_action_value_as_its_optimum():
    mdp = machine()
    assert optimum(ibe.worst_case_model(mdp, BALL, pair=("new", "run"))) == pytest.approx(1.6 / 0.605)
    only_running = [ibe.TotalVariation(0.1, where={"action": "run"})]
    assert optimum(ibe.worst_case_model(mdp, only_running, values=[2, 6, 0])) == pytest.approx(2.6 + 6 + 4.5)


@both_solvers
@pytest.mark.parametrize("rewards", [0.0, -1.0, 0.1])
@pytest.mark.parametrize("options", [{}, {"horizon": 4}])
def test_actions_that_tie_give_the_first(rewards, options, solver):
    kernel = np.random.default_rng(0).dirichlet(np.ones(5), (5, 3))
    mdp = ibe.MDP.from_arrays(kernel, np.full((5, 3), rewards), discount=0.9, **options)
    assert not ibe.plan(mdp, BALL, solver=solver).policy.any()


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], r"shape \(2,\)"),
        ([0, 0, 0], "State worn: `policy` takes action run, which the state lacks"),
        ([2, 1, 0], "State new: `policy` holds 2"),
        ([-1, 1, 0], "holds -1"),
        ([0.5, 1, 0], "holds 0.5"),
        (["run", "fit", "fix"], "no action 'fit'"),
        ([[0.5, 0.4], [0, 1], [0, 0]], "State new: the probabilities in `policy` total 0.9"),
        ([[1.5, -0.5], [0, 1], [0, 0]], "the least is -0.5"),
        ([[np.nan, 1], [0, 1], [0, 0]], "total nan"),
        ([[1, 0], [0.5, 0.5], [0, 0]], "State worn: `policy` takes action run"),
    ],
)
def test_a_wrong_policy_is_refused_with_its_state(policy, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.evaluate(machine(), policy)


def test_whatever_a_policy_holds_at_a_terminal_state_is_ignored():
    assert as_probabilities(machine(), [0, 1, -1]).tolist() == [[1, 0], [0, 1], [0, 1]]
    assert as_probabilities(machine(horizon=2), [[0, 1, 7], [1, 1, 7]]).shape == (2, 3, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": 0}, "`tolerance`"),
        ({"tolerance": "1e-6"}, "`tolerance`"),
        ({"support": "every"}, "`support`"),
        ({"solver": "simplex"}, "`solver`"),
        ({"jobs": 0}, "`jobs`"),
        ({"highs_options": 3}, "`highs_options`"),
        ({"ipopt_options": 3}, "`ipopt_options`"),
        ({"ambiguity": 0.1}, "Give blocks"),
        ({"ambiguity": [ibe.KullbackLeibler(0.1)], "solver": "highs"}, "kullback_leibler.budget is nonlinear"),
        ({"ambiguity": [ibe.Monotone(["new", "worn", "scrap"])]}, "monotone in `ambiguity` links pairs"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.plan(machine(), **options)


def test_a_reward_that_is_stated_nowhere_is_refused_under_support_all():
    mdp = garnet(6, 2, 2, np.random.default_rng(0))
    mdp = ibe.MDP.from_arrays(mdp.kernel, mdp.kernel * 3, discount=0.9)
    with pytest.raises(ibe.InputError, match="stated nowhere"):
        ibe.plan(mdp, BALL, support="all")


@pytest.mark.parametrize("blocks", [[], BALL, [ibe.DensityRatio(2)], [ibe.KullbackLeibler(0.1)]])
def test_a_sparse_model_is_not_made_dense_under_support_all(blocks):
    mdp = garnet(6000, 2, 3, np.random.default_rng(0))
    ibe.plan(garnet(200, 2, 3, np.random.default_rng(0)), blocks)
    tracemalloc.start()
    try:
        assert ibe.plan(mdp, blocks, support="all").error_bound <= 1e-6
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_fast_run_loads_neither_pyomo_nor_highs():
    script = (
        "import sys, ibe_opt as ibe\n"
        "ibe.plan(ibe.MDP.from_arrays([[[1.0]]], [[1.0]], discount=0.5), [ibe.TotalVariation(0.1)])\n"
        "print(sorted({'pyomo', 'highspy', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "[]"
