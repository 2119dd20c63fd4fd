"""Linear ambiguity sets other than knapsacks, and the blocks that must be refused."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.sparse import csr_array

import ibe_opt as ibe
from ibe_opt import limits, progress
from ibe_opt.environments.synthetic import garnet
from ibe_opt.solvers.region import Region

POINTS = np.random.default_rng(1).random((5, 2))


@dataclass(frozen=True, eq=False)
class Custom(ibe.SideInformation):
    rule: object

    def build(self, block, q, row):
        self.rule(block, q, row)


def curved(block, q, row):
    block.ball = pyo.Constraint(expr=sum(q[j] ** 2 for j in q) <= 0.9)


def switched(block, q, row):
    block.switch = pyo.Var(within=pyo.Binary)
    block.cap = pyo.Constraint(expr=q[0] <= block.switch)


def bare(block, q, row):
    block.cap = q[0] <= 0.1


@pytest.fixture
def mdp():
    return garnet(5, 2, 5, np.random.default_rng(0), discount=0.9)


def test_value_aware_transport_lowers_each_mean_by_its_radius():
    mdp = ibe.MDP.from_arrays([[[0.5, 0.5]], [[0.5, 0.5]]], [[1], [0]], discount=0.5)
    # The values differ by 1, so each step loses 0.5 × 0.1, which totals 0.1.
    assert ibe.plan(mdp, [ibe.ValueAwareWasserstein(0.1)]).values == pytest.approx([1.4, 0.4], abs=1e-6)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (Custom(switched), r"State 0, action 0: custom\.switch is an integer"),
        (Custom(bare), r"custom\.cap is a bare comparison"),
        (ibe.LowDimensional(POINTS), "low_dimensional is for estimation only"),
    ],
)
def test_a_block_that_is_not_convex_is_refused_by_name(mdp, block, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.plan(mdp, [block])
    with pytest.raises(ibe.InputError, match=message):
        ibe.worst_case_model(mdp, [block], pair=(0, 0), values=np.zeros(5))


def test_highs_refuses_a_curved_set_by_name_and_the_next_solver_takes_it(mdp):
    with pytest.raises(ibe.InputError, match=r"State 0, action 0: custom\.ball is nonlinear"):
        ibe.plan(mdp, [Custom(curved)], solver="highs")
    assert ibe.plan(mdp, [Custom(curved)], solver=["highs", "fast"]).solver == "fast"


@pytest.mark.parametrize("solver", ["fast", "highs"])
def test_an_empty_set_names_its_pair(mdp, solver):
    with pytest.raises(ibe.InfeasibleError, match="State 3, action 1: no distribution satisfies interval"):
        ibe.plan(mdp, [ibe.Interval(upper=0.1, where={"state": 3, "action": 1})], solver=solver)


@pytest.mark.parametrize("solver", ["fast", "highs"])
def test_a_lower_bound_brings_its_successor_into_the_support(solver):
    mdp = ibe.MDP.from_arrays([[[1, 0]], [[0, 1]]], [[1], [0]], discount=0.5)
    block = ibe.Interval(csr_array([[0, 0.2], [0, 0]]), csr_array([[1, 0.2], [0, 1]]))
    assert ibe.plan(mdp, [block], solver=solver).values[0] == pytest.approx(1 / (1 - 0.5 * 0.8))


def test_evaluation_builds_each_of_the_policys_programs_once_and_no_other(mdp):
    built = []
    ibe.evaluate(mdp, [1, 0, 1, 1, 0], [Custom(lambda block, q, row: built.append((row.state, row.action)))])
    assert built == [(0, 1), (1, 0), (2, 1), (3, 1), (4, 0)]


def test_a_set_without_a_kernel_is_asked_for_few_rows(monkeypatch):
    asked, solve = [], Region.worst
    monkeypatch.setattr(Region, "worst", lambda self, *given: (asked.append(len(given[1])), solve(self, *given))[1])
    mdp = garnet(200, 4, 10, np.random.default_rng(0), discount=0.999)
    plan = ibe.plan(mdp, [ibe.TotalVariation(0.2), ibe.DensityRatio(2)])
    assert plan.immovable == 0
    assert 800 <= sum(asked) <= 4 * 800


def test_a_failed_solve_is_an_error(mdp):
    with pytest.raises(ibe.SolverError, match="Iteration limit"):
        ibe.plan(mdp, [ibe.TotalVariation(0.1)], solver="highs", highs_options={"simplex_iteration_limit": 1})
    with pytest.raises(ibe.InputError, match="HiGHS refuses the option nonsense"):
        ibe.plan(mdp, [ibe.TotalVariation(0.1)], solver="highs", highs_options={"nonsense": 1})


def test_loose_solver_tolerances_widen_the_bound_rather_than_break_it(mdp):
    blocks, options = [ibe.TotalVariation(0.3)], {"dual_feasibility_tolerance": 200.0}
    loose, exact = ibe.plan(mdp, blocks, solver="highs", highs_options=options, tolerance=50), ibe.plan(mdp, blocks)
    assert 100 * exact.error_bound < np.abs(loose.values - exact.values).max() <= loose.error_bound
    with pytest.raises(ibe.SolverError, match="cannot be proven"):
        ibe.plan(mdp, blocks, solver="highs", highs_options=options)


def test_too_many_variables_are_refused_after_a_few_pairs(monkeypatch):
    built = []
    monkeypatch.setattr(limits, "MAX_ENGINE_VARIABLES", 10_000)
    with pytest.raises(ibe.InputError, match="Variables of the pairs' programs"):
        ibe.plan(garnet(1000, 2, 30, np.random.default_rng(0)), [Custom(lambda block, q, row: built.append(row.pair))])
    assert len(built) < 100


def test_long_work_reports_its_progress(mdp):
    steps = {}

    def display(description, total):
        return nullcontext(steps.setdefault((description, total), []).append)

    with progress.shown_by(display):
        ibe.plan(mdp, [ibe.TotalVariation(0.1)], solver="highs")
    assert sum(sum(done) for (task, _), done in steps.items() if task == "Compiling the sets") == 10
    assert steps["Planning", None]
