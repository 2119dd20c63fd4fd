"""Every block goes through every job and solver. Each agrees with CVXPY, or refuses by the block's name."""

import sys
from dataclasses import replace
from functools import cache

import highspy
import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.core.expr.calculus.derivatives import differentiate

import ibe_opt as ibe
from ibe_opt.solvers.ipopt import solve_model
from tests.contract import reference
from tests.contract.reference import ACTIONS, REWARDS, SETS, SOURCE, STATES, is_linear, links_pairs, short_log, truth
from tests.estimation.reference import listing_everything

pytestmark = pytest.mark.parametrize("name", SETS)
POLICY, VALUES = np.array([0, 1, 1, 0, 1]), np.array([3.0, -1.0, 0.5, 2.0, 0.0])


def by_pair(rows):
    return rows.reshape(STATES, ACTIONS, -1)


@cache
def fitted(name, method="mle", solver=("fast", "ipopt")):
    return ibe.estimate(SOURCE, by_pair(short_log(name)), SETS[name], method=method, solver=solver, jobs=1)


def is_ambiguity(name):
    return name != "low_dimensional" and not links_pairs(name) and reference.is_shown_convex(name)


def refusal(name):
    return pytest.raises(ibe.InputError, match="|".join(block.block_name() for block in SETS[name]))


def by_each_solver(name, job):
    """The results of the solvers that can take the set. The others must say why not."""
    results = {}
    for solver in ("fast", "highs", "ipopt"):
        if is_ambiguity(name) and (is_linear(name) or solver != "highs"):
            results[solver] = job(solver)
        elif solver != "highs" or not name.endswith("of 0"):
            with refusal(name):
                job(solver)
    return results


@pytest.mark.parametrize("method", ["mle", "pooled"])
def test_estimate(name, method, monkeypatch):
    counts, slow = short_log(name), fitted(name, method, "ipopt")
    if name == "low_dimensional":
        weights, expected = np.ones(counts.shape), reference.likeliest_tilts(*SETS[name], counts)
    else:
        weights = ibe.estimate(SOURCE, by_pair(counts), method=method).mdp.kernel.toarray() * (truth(name) > 0)
        expected, _ = reference.likeliest(SETS[name], weights * (counts.sum(axis=1) / weights.sum(axis=1))[:, None])
    rows = slow.mdp.kernel.toarray()
    assert rows[weights > 0] == pytest.approx(expected[weights > 0], abs=1e-4)

    monkeypatch.setitem(sys.modules, "cyipopt", None)
    if not reference.is_shown_convex(name):
        with refusal(name):
            fitted(name, method, "fast")
        return
    fast = fitted(name, method, "fast")
    assert (fast.solver, slow.solver) == ("fast", "ipopt")
    assert fast.mdp.kernel.toarray()[weights > 0] == pytest.approx(rows[weights > 0], abs=1e-5)
    # The tie-break weighs a millionth as much, so it is settled less finely.
    assert fast.mdp.kernel.toarray() == pytest.approx(rows, abs=1e-3)
    assert fast.mdp.kernel.sum(axis=1) == pytest.approx(1, abs=1e-12)
    assert fast.mdp.kernel.data.min() >= 0


def test_worst_case(name):
    found = by_each_solver(name, lambda solver: ibe.worst_case(SOURCE, VALUES, SETS[name], solver=solver))
    expected = reference.worst_means(name, VALUES) if found else None
    for solver, rows in found.items():
        assert rows @ VALUES == pytest.approx(expected, abs=2e-6), solver
        assert rows @ VALUES == pytest.approx(found["fast"] @ VALUES, abs=1e-8), solver


def test_plan(name):
    plans = by_each_solver(name, lambda solver: ibe.plan(SOURCE, SETS[name], solver=solver, tolerance=1e-7, jobs=1))
    if plans:
        backups = REWARDS + 0.6 * reference.worst_means(name, plans["fast"].values).reshape(REWARDS.shape)
    for solver, plan in plans.items():
        assert plan.solver == solver
        assert plan.values == pytest.approx(backups.max(axis=1), abs=2e-6), solver
        assert np.array_equal(plan.policy, backups.argmax(axis=1))
        assert np.abs(plan.values - plans["fast"].values).max() <= plan.error_bound + plans["fast"].error_bound


def test_evaluate(name):
    found = by_each_solver(name, lambda solver: ibe.evaluate(SOURCE, POLICY, SETS[name], solver=solver, jobs=1))
    if found:
        backups = REWARDS + 0.6 * reference.worst_means(name, found["fast"].values).reshape(REWARDS.shape)
    for solver, evaluation in found.items():
        assert evaluation.values == pytest.approx(backups[np.arange(STATES), POLICY], abs=5e-6), solver


def test_certificate(name):
    """It holds, it is no worse for the block, and it says whether it assumed the block."""
    counts = by_pair(np.random.default_rng(1).multinomial(12, truth(name)))
    exact = ibe.evaluate(replace(SOURCE, kernel=listing_everything(truth(name))), POLICY).value
    plain = ibe.lower_bound(SOURCE, counts, POLICY).value
    fast, highs = (ibe.lower_bound(SOURCE, counts, POLICY, SETS[name], solver=s, jobs=1) for s in ("fast", "highs"))
    for certificate in (fast, highs):
        assert plain - 1e-5 <= certificate.value <= exact + 1e-9
        said = " ".join([*certificate.assumptions, *certificate.notes])
        assert all(block.block_name() in said for block in SETS[name])
    if is_ambiguity(name):
        assert fast.value >= ibe.evaluate(SOURCE, POLICY, SETS[name]).value - 1e-5
    if is_linear(name):
        assert fast.value == pytest.approx(highs.value, abs=1e-5)


def test_contradictions(name):
    rng = np.random.default_rng(2)
    assert ibe.contradictions(SOURCE, by_pair(rng.multinomial(2000, truth(name))), SETS[name]) == []
    if is_ambiguity(name) and is_linear(name):
        outside = by_pair(rng.multinomial(100_000, reference.TARGET * (reference.CENTER > 0) + 0.0))
        assert ibe.contradictions(SOURCE, outside, SETS[name])


@cache
def solved_model(name):
    """Pair (0, 1), and those linked to it."""
    model = ibe.estimation_model(SOURCE, by_pair(short_log(name)), SETS[name], pair=(0, 1), method="mle")
    if not name.endswith("of 0"):
        solve_model(model)
    return model


def test_export(name, tmp_path):
    model = solved_model(name)
    ibe.export(model, tmp_path / "estimate.nl")
    assert len((tmp_path / "estimate.col").read_text().split()) >= STATES - 1
    if not name.endswith("of 0"):
        q, seen = (model.pair[0, 1] if links_pairs(name) else model).q, short_log(name)[1] > 0
        own = np.array([entry.value for entry in q.values()])
        assert own[seen] == pytest.approx(fitted(name).mdp.kernel.toarray()[1, seen], abs=1e-4)

    if name == "low_dimensional" or links_pairs(name):
        with refusal(name):
            ibe.worst_case_model(SOURCE, SETS[name], values=VALUES)
        return
    nature = ibe.worst_case_model(SOURCE, SETS[name], values=VALUES)
    if not is_linear(name) or name == "absolute":
        with pytest.raises(ibe.InputError, match="nl"):
            ibe.export(nature, tmp_path / "nature.lp")
        return
    ibe.export(nature, tmp_path / "nature.lp")
    (highs := highspy.Highs()).silent()
    highs.readModel(str(tmp_path / "nature.lp"))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(REWARDS.sum() + 0.6 * reference.worst_means(name, VALUES).sum())


@pytest.mark.parametrize("solver", [("fast", "ipopt"), "ipopt"], ids=["fast", "ipopt"])
def test_prices(name, solver):
    """They are multipliers: by Pyomo's derivatives, they balance the objective in each variable that can move."""
    model, fit, prices = solved_model(name), fitted(name, "mle", solver), {}
    for state in range(STATES if links_pairs(name) else 1):
        prefix = f"pair[{state},1]." if links_pairs(name) else ""
        prices |= {prefix + key: price for key, price in fit.prices(state, 1).items()}
    constraints = list(model.component_data_objects(pyo.Constraint, active=True))
    assert sorted(prices) == sorted(constraint.name for constraint in constraints)
    if name.endswith("of 0") or name == "absolute":
        return
    lagrangian = model.objective.expr
    for constraint in constraints:
        price = prices[constraint.name]
        if not constraint.equality:
            assert price >= 0
            assert price * min(constraint.lslack(), constraint.uslack(), 1e12) < 1e-4
            price *= 1 if constraint.uslack() < constraint.lslack() else -1
        lagrangian -= price * constraint.body
    free = [
        x
        for x in model.component_data_objects(pyo.Var)
        if x.value is not None and (x.lb is None or x.value > x.lb + 1e-4) and (x.ub is None or x.value < x.ub - 1e-4)
    ]
    assert differentiate(lagrangian, wrt_list=free) == pytest.approx([0] * len(free), abs=2e-3)
