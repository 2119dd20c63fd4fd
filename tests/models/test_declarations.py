"""All that a block declares is either honoured or refused."""

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.core.expr.numeric_expr import MaxExpression
from pyomo.gdp import Disjunction
from pyomo.mpec import Complementarity, complements

import ibe_opt as ibe
from tests.models.helpers import Custom, chain, same_counts

JOBS = {
    "estimate": lambda blocks: ibe.estimate(chain(), same_counts(3, 3, 4), blocks, jobs=1),
    "ipopt": lambda blocks: ibe.estimate(chain(), same_counts(3, 3, 4), blocks, solver="ipopt", jobs=1),
    "plan": lambda blocks: ibe.plan(chain(), blocks),
    "certificate": lambda blocks: ibe.lower_bound(chain(), same_counts(3, 3, 4), [0, 0, 0], blocks),
    "export": lambda blocks: ibe.worst_case_model(chain(), blocks, pair=(0, 0), values=np.zeros(3)),
}


def first_row(blocks, *counts, **options):
    return ibe.estimate(chain(), same_counts(*counts), blocks, method="mle", **options).mdp.kernel.toarray()[0]


def band(width):
    def recipe(block, q, row):
        for j in q:
            q[j].bounds = (row.center[j] - width, row.center[j] + width)

    return Custom(recipe)


@pytest.mark.parametrize("solver", ["fast", "ipopt"])
@pytest.mark.parametrize("widths", [(0.02, 0.3), (0.3, 0.02)])
def test_two_blocks_bounds_on_q_both_hold(widths, solver):
    blocks = [band(width) for width in widths]
    assert first_row(blocks, 0, 2, 8, solver=solver) == pytest.approx([0.58, 0.35, 0.07], abs=1e-7)
    worst = ibe.worst_case(chain(), [0, 1, 9], blocks, solver=solver).toarray()[0]
    assert worst == pytest.approx([0.58, 0.35, 0.07], abs=1e-7)


@pytest.mark.parametrize("solver", ["fast", "highs", "ipopt"])
def test_a_negative_floor_does_not_let_a_probability_be_negative(solver):
    worst = ibe.worst_case(chain(), [5, 9, 0], [band(0.1)], solver=solver).toarray()[0]
    assert worst == pytest.approx([0.55, 0.45, 0], abs=1e-7)


@pytest.mark.parametrize("step", [1, -1])
def test_a_fixed_probability_must_lie_within_another_blocks_bounds(step):
    with pytest.raises(ibe.InfeasibleError, match="custom with custom_2"):
        first_row([band(0.02), Custom(lambda block, q, row: q[2].fix(0.5))][::step], 3, 3, 4)


def piecewise(block, q, row):
    block.x, block.y = pyo.Var(bounds=(0, 1)), pyo.Var(bounds=(0, 1))
    block.f = pyo.Piecewise(block.y, block.x, pw_pts=[0, 0.1, 0.2, 1], pw_constr_type="EQ", f_rule=[0, 0.5, 0.9, 1])


def inner_objective(block, q, row):
    block.inner = pyo.Block()
    block.inner.goal = pyo.Objective(expr=q[0])


def yielded(block, q, row):
    yield q[2] <= 0.05


def declares(make, name="part"):
    return lambda block, q, row: setattr(block, name, make(q))


REFUSED = {
    "piecewise": (piecewise, "SOSConstraint"),
    "sos": (declares(lambda q: pyo.SOSConstraint(var=q, sos=1)), "custom.part is of type SOSConstraint"),
    "disjunction": (declares(lambda q: Disjunction(expr=[[q[2] <= 0.05], [q[1] <= 0.04]])), "of type Disjunct"),
    "complements": (declares(lambda q: Complementarity(expr=complements(q[1] >= 0, q[2] >= 0))), "Complementarity"),
    "logic": (declares(lambda q: pyo.LogicalConstraint(expr=pyo.atmost(1, q[1] >= 0.1, q[2] >= 0.1))), "Logical"),
    "objective": (inner_objective, "custom.inner.goal is an objective"),
    "list": (declares(lambda q: [pyo.Constraint(expr=q[2] <= 0.05)]), "custom.part holds components"),
    "dict": (declares(lambda q: {2: (pyo.Constraint(expr=q[2] <= 0.05),)}), "custom.part holds components"),
    "expression": (declares(lambda q: pyo.Expression(expr=q[2] <= 0.05)), "custom.part"),
    "returned": (lambda block, q, row: pyo.Constraint(expr=q[2] <= 0.05), "returns or yields constraints"),
    "yielded": (yielded, "returns or yields constraints"),
    "maximum": (declares(lambda q: pyo.Constraint(expr=MaxExpression((q[1], q[2])) <= 0.3)), "custom.part uses max"),
    "indexed penalty": (declares(lambda q: pyo.Expression([1], rule={1: q[1]}), "penalty"), "custom.penalty has"),
    "bare penalty": (declares(lambda q: 9 * q[2], "penalty"), "custom.penalty has the wrong form"),
    "no groups": (lambda block, q, row: row.shared("rate", dict), "without `groups`"),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("name", REFUSED)
def test_what_no_solver_would_honour_is_refused_or_left_out_by_name(name, job):
    recipe, message = REFUSED[name]
    if (name, job) == ("maximum", "certificate"):
        assert "Not assumed: custom" in " ".join(JOBS[job]([Custom(recipe)]).assumptions)
        return
    with pytest.raises(ibe.InputError, match=f"State 0, action 0: .*{message}"):
        JOBS[job]([Custom(recipe)])


@pytest.mark.parametrize("shape", [(3,), (3, 1)])
def test_groups_tie_pairs_in_the_estimate_as_in_its_model(shape):
    def tie(block, q, row):
        def create():
            block.rate = pyo.Var()
            return block.rate

        block.tie = pyo.Constraint(expr=q[0] == row.shared("rate", create))

    counts, blocks = np.array([[[8, 1, 1]], [[2, 4, 4]], [[5, 3, 2]]]), [Custom(tie, np.zeros(shape))]
    assert ibe.estimate(chain(), counts, blocks, method="mle").mdp.kernel.toarray()[:, 0] == pytest.approx(0.5)
    variables = ibe.estimation_model(chain(), counts, blocks).component_data_objects(pyo.Var)
    assert sum("rate" in variable.name for variable in variables) == 1


@pytest.mark.parametrize("solver", ["fast", "highs"])
@pytest.mark.parametrize("unit", [1e-14, 1e-12, 1e12])
def test_a_variables_unit_changes_neither_the_plan_nor_the_certificate(unit, solver):
    def half(block, q, row):
        block.room = pyo.Var(bounds=(0, 0.5 / unit))
        block.cap = pyo.Constraint(expr=q[2] <= unit * block.room)

    # Nature sends half to each of the two dear states, so every later step costs 5.
    expected = 10 / 3 + 0.9 * 5 / 0.1
    assert ibe.plan(chain(), [Custom(half)], solver=solver).value == pytest.approx(expected)
    certificate = ibe.lower_bound(chain(), same_counts(0, 0, 0), [0, 0, 0], [Custom(half)], solver=solver)
    assert certificate.value == pytest.approx(expected)
    assert first_row([Custom(half)], 1, 1, 8) == pytest.approx([0.25, 0.25, 0.5])


def test_a_block_that_links_pairs_is_not_said_to_be_assumed():
    linked = Custom(lambda block, q, row: row.shared("rows", list).append(q), np.zeros(3))
    certificate = ibe.lower_bound(chain(), same_counts(3, 3, 4), [0, 0, 0], [linked])
    (said,) = (line for line in certificate.assumptions if "custom" in line)
    assert said.startswith("Not assumed: custom, because it links pairs")
