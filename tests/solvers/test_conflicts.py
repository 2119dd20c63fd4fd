"""An empty set is blamed on the right pair, and on the fewest blocks."""

import sys

import numpy as np
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from ibe_opt.models import blocks as built_in
from ibe_opt.solvers.compiler.expressions import compile_model
from ibe_opt.solvers.conflicts import is_empty
from tests.contract import users
from tests.contract.reference import CENTER, POINTS, SOURCE, short_log
from tests.models.helpers import Custom

COUNTS = short_log("kullback_leibler").reshape(5, 2, 5)
JOBS = {
    "estimate": lambda blocks, solver: ibe.estimate(SOURCE, COUNTS, blocks, solver=solver, jobs=1),
    "plan": lambda blocks, solver: ibe.plan(SOURCE, blocks, solver=solver, jobs=1),
}
ROUTES = [("estimate", "fast"), ("estimate", "ipopt"), ("plan", "fast"), ("plan", "ipopt")]


class Floor(ibe.SideInformation):
    """Far from the center at one pair alone, which is traced with the others."""

    def build(self, block, q, row):
        block.floor = pyo.Constraint(expr=q[4] >= row.at(np.where(np.arange(10).reshape(5, 2) == 5, 0.8, 0.0)))


@pytest.mark.parametrize(
    ("other", "job", "solver"),
    [
        *((ibe.TotalVariation(0.1), *route) for route in [*ROUTES, ("plan", "highs")]),
        *((other, *route) for other in (built_in.KullbackLeibler(0.05), users.Euclidean(0.1)) for route in ROUTES),
        (users.Hellinger(0), "estimate", "fast"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.block_name(),
)
def test_two_of_four_blocks_conflict_at_one_pair(other, job, solver, monkeypatch):
    if solver != "ipopt":
        monkeypatch.setitem(sys.modules, "cyipopt", None)
    blocks = [ibe.Moment(5.0, POINTS), other, ibe.DensityRatio(1000), Floor()]
    with pytest.raises(
        ibe.InfeasibleError, match=rf"^State 2, action 1: .* satisfies {other.block_name()} with floor\."
    ):
        JOBS[job](blocks, solver)


@pytest.mark.parametrize(("job", "solver"), ROUTES)
@pytest.mark.parametrize(
    "recipe",
    [
        lambda block, q, row: block.add_component("cap", pyo.Constraint(expr=q[1] + q[2] <= -0.1 * row.state + 0.35)),
        lambda block, q, row: block.add_component(
            "cap", pyo.Constraint(expr=sum(x**2 for x in q.values()) <= 0.39 - 0.05 * row.state)
        ),
    ],
    ids=["linear", "curved"],
)
def test_a_block_that_is_empty_by_itself_is_named_alone(recipe, job, solver):
    with pytest.raises(ibe.InfeasibleError, match=r"^State 4, action 0: no distribution satisfies custom\."):
        JOBS[job]([ibe.TotalVariation(0.99), Custom(recipe, where={"action": 0})], solver)


@pytest.mark.parametrize(("job", "solver"), ROUTES)
def test_three_blocks_of_which_any_two_agree(job, solver):
    floors = [ibe.Moment(5.0, POINTS), *(Custom(lambda _, q, row, j=j: q[j].setlb(0.4)) for j in (1, 2, 3))]
    with pytest.raises(ibe.InfeasibleError, match=r"satisfies custom with custom_2 with custom_3\."):
        JOBS[job](floors, solver)


@pytest.mark.parametrize("solver", ["fast", "ipopt"])
def test_a_link_is_not_blamed_for_one_pairs_conflict(solver):
    with pytest.raises(ibe.InfeasibleError, match=r"^State 2, action 1: .* satisfies total_variation with floor\."):
        JOBS["estimate"]([users.OneRate(), ibe.TotalVariation(0.3), Floor()], solver)


@pytest.mark.parametrize("solver", ["fast", "ipopt"])
def test_a_conflict_through_a_link_names_the_pairs_at_its_ends(solver):
    assert abs(CENTER[2, 1] - CENTER[6, 1]) > 0.01
    known = ibe.TotalVariation(0.001, where={"state": [1, 3], "action": 0})
    expected = r"^State 1, action 0; State 3, action 0: no distribution satisfies one_rate with total_variation\."
    with pytest.raises(ibe.InfeasibleError, match=expected):
        JOBS["estimate"]([users.OneRate(), ibe.Moment(5.0, POINTS), known], solver)


@pytest.mark.parametrize(("least", "expected"), [(0.0, False), (0.9, True)])
def test_a_steep_penalty_does_not_make_a_set_look_empty(least, expected):
    model = pyo.ConcreteModel()
    model.q = pyo.Var(range(2), bounds=(0, 1), initialize=0.5)
    model.simplex = pyo.Constraint(expr=sum(model.q.values()) == 1)
    model.ball = pyo.Constraint(expr=sum((q - 0.5) ** 2 for q in model.q.values()) <= 0.01)
    model.floor = pyo.Constraint(expr=model.q[1] >= least)
    model.penalty = pyo.Objective(expr=100 * model.q[0] ** 2)
    assert is_empty(compile_model(model, model.q.values()).program, 2) == expected
