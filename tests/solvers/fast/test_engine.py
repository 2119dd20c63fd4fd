"""The general engine on rows and sets that are hard for an interior point, without Ipopt to fall back on."""

import sys
from contextlib import nullcontext

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy import optimize

import ibe_opt as ibe
from ibe_opt.models import blocks as built_in
from ibe_opt.solvers.compiler.pairs import Compiler
from ibe_opt.solvers.fast import engine, threads
from tests.contract import users
from tests.estimation.reference import listing_everything
from tests.models.helpers import Custom

KINDS = ["plain", "skewed", "zeros", "single"]


@pytest.fixture(autouse=True)
def plain_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cyipopt", None)


def transfer(kind, size=8, actions=2):
    rng = np.random.default_rng(KINDS.index(kind))
    size = 1 if kind == "single" else size
    rows = rng.dirichlet(np.ones(size), size * actions)
    if kind == "skewed":
        rows = 10 ** (-30 * rng.random(rows.shape) ** 2)
    if kind == "zeros":
        rows *= rows >= np.quantile(rows, 0.4, axis=1, keepdims=True)
    rows /= rows.sum(axis=1, keepdims=True)
    target = rng.dirichlet(np.ones(size), len(rows)) * (rows > 1e-4)
    counts = rng.multinomial(rng.choice([0, 1, 5, 100], len(rows)), target / target.sum(axis=1, keepdims=True))
    source = ibe.MDP.from_arrays(listing_everything(rows), rng.random((size, actions)), discount=0.9)
    return source, counts.reshape(size, actions, size)


def l1_ball(radius, unit):
    """Total variation, through free variables."""

    def recipe(block, q, row):
        block.gap, block.sides = pyo.Var(list(q)), pyo.ConstraintList()
        for j in q:
            block.sides.add(block.gap[j] / unit >= q[j] - row.center[j])
            block.sides.add(block.gap[j] >= unit * (row.center[j] - q[j]))
        block.budget = pyo.Constraint(expr=sum(block.gap.values()) <= 2 * unit * radius)

    return Custom(recipe)


def kl_ball(radius):
    def recipe(block, q, row):
        block.zeros = pyo.Constraint([j for j in q if row.center[j] == 0], rule=lambda _, j: q[j] == 0)
        terms = (q[j] * pyo.log(q[j] / row.center[j]) for j in q if row.center[j] > 0)
        block.ball = pyo.Constraint(expr=sum(terms) <= radius)

    return Custom(recipe)


def worst_with_gaps(source, block, values):
    means, gaps = np.empty((2, source.active.size))
    for piece in Compiler(source, [block]).pieces(np.arange(len(means))):
        form = engine.StandardForm(piece.batch, source.kernel.data[piece.entries], for_estimation=False)
        costs, pairs = values[source.kernel.indices[piece.entries]], piece.pairs[:, 0]
        rows, gaps[pairs] = engine.minimise(
            form, np.arange(len(pairs)), costs, tolerance=1e-13, width=len(values), jobs=1
        )
        means[pairs] = (rows * costs).sum(axis=1)
    return means, gaps


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("radius", "unit"), [(0, 1), (1e-6, 1), (0.2, 1e-7), (0.2, 1e7), (1e3, 1)])
def test_a_users_l1_ball_is_total_variation(kind, radius, unit):
    source, counts = transfer(kind)
    for method in ("mle", "pooled"):
        ours, exact = (
            ibe.estimate(source, counts, [block], method=method, solver="fast").mdp.kernel.data
            for block in (l1_ball(radius, unit), ibe.TotalVariation(radius))
        )
        assert ours[counts.ravel() > 0] == pytest.approx(exact[counts.ravel() > 0], abs=1e-5)
        assert ours == pytest.approx(exact, abs=1e-3)
    values = np.random.default_rng(0).random(source.n_states)
    means, gaps = worst_with_gaps(source, l1_ball(radius, unit), values)
    assert (np.abs(means - ibe.worst_case(source, values, [ibe.TotalVariation(radius)]) @ values) <= gaps + 1e-14).all()
    assert np.median(gaps) < 1e-11


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("radius", [0, 1e-6, 0.2, 1e3])
def test_the_gap_bounds_the_error_under_a_users_kl_ball(kind, radius):
    source, _ = transfer(kind)
    values, center = np.random.default_rng(0).random(source.n_states), source.kernel.toarray()

    def least_mean(p):
        """The worst row is p·exp(−t·values), for the t that spends the radius."""
        own, p = values[p > 0] - values[p > 0].min(), p[p > 0]

        def tilted(t):
            return p * np.exp(-t * own) / (p @ np.exp(-t * own))

        def excess(t):
            return -t * tilted(t) @ own - np.log(p @ np.exp(-t * own)) - radius

        return (
            tilted(0 if radius == 0 else 1e6 if excess(1e6) < 0 else optimize.brentq(excess, 0, 1e6, xtol=1e-15)) @ own
        )

    exact = [least_mean(p) + values[p > 0].min() for p in center]
    means, gaps = worst_with_gaps(source, kl_ball(radius), values)
    assert (np.abs(means - exact) <= gaps + 1e-12).all()
    assert gaps.max() < 1e-10


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("block", [kl_ball(0), users.Hellinger(0), users.Euclidean(0)], ids=["kl", "hellinger", "l2"])
def test_a_curved_ball_of_radius_zero_holds_the_center_and_binds(block, kind):
    source, counts = transfer(kind)
    fit = ibe.estimate(source, counts, [block, ibe.DensityRatio(9)], method="mle")
    assert fit.mdp.kernel.data == pytest.approx(source.kernel.data, abs=1e-12)
    assert fit.binding[block.block_name()].any() == (kind != "single")


@pytest.mark.parametrize("chance", [1e-6, 1e-9, 1e-15, 1e-25])
def test_a_binding_block_does_not_inflate_a_rare_failure(chance):
    source = ibe.MDP.from_arrays(np.tile([0.5, 0.5 - chance, chance], (3, 1, 1)), np.zeros((3, 1)), discount=0.9)
    counts = np.tile([90, 10, 0], (3, 1, 1))
    free = ibe.estimate(source, counts).mdp.kernel.toarray()[0]
    capped = ibe.estimate(source, counts, [Custom(lambda block, q, row: q[0].setub(0.6))]).mdp.kernel.toarray()[0]
    assert capped[2] == pytest.approx(0.4 * free[2] / free[1:].sum(), rel=1e-4, abs=0)


def test_ipopt_and_the_engine_agree_on_a_likelihood_region_around_skewed_rows(monkeypatch):
    source, counts = transfer("skewed")
    fast = ibe.estimate(source, counts, [users.Likely()], method="mle").mdp.kernel.data
    monkeypatch.undo()
    slow = ibe.estimate(source, counts, [users.Likely()], method="mle", solver="ipopt", jobs=1).mdp.kernel.data
    assert fast == pytest.approx(slow, abs=1e-5)


def test_threads_change_no_digit(monkeypatch):
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 1)
    source, counts = transfer("zeros", actions=9)
    blocks = [ibe.TotalVariation(0.2), built_in.ChiSquare(0.2)]
    assert np.array_equal(*(ibe.estimate(source, counts, blocks, jobs=jobs).mdp.kernel.data for jobs in (1, 2)))
    assert np.array_equal(*(ibe.plan(source, blocks, jobs=jobs).values for jobs in (1, 2)))


def test_forty_linked_rows():
    source, counts = transfer("plain", size=40, actions=1)
    rows = ibe.estimate(source, counts, [built_in.Monotone(list(range(40)))], method="mle").mdp.kernel.toarray()
    assert np.diff(rows.cumsum(axis=1), axis=0).max() < 1e-7
    # Equal rows are monotone too.
    seen = counts[:, 0] > 0
    assert counts[:, 0][seen] @ np.log((rows / (counts.sum(axis=0) / counts.sum()).clip(1e-300))[seen]) > 0


def test_a_dense_transport_plan_beside_a_slack_block_is_wasserstein_alone():
    source, counts = transfer("plain", size=90, actions=1)
    rng, where = np.random.default_rng(0), {"state": [0, 1, 2, 3]}
    ball, values = ibe.Wasserstein(0.05, rng.random((90, 2)), where=where), rng.random(90)
    both, seen = [ball, ibe.TotalVariation(0.999, where=where)], counts.ravel() > 0
    ours, exact = (ibe.estimate(source, counts, blocks, method="mle").mdp.kernel.data for blocks in (both, [ball]))
    assert ours[seen] == pytest.approx(exact[seen], abs=1e-5)
    assert ibe.worst_case(source, values, both) @ values == pytest.approx(
        ibe.worst_case(source, values, [ball]) @ values
    )


@pytest.mark.parametrize(
    "rule",
    [
        lambda block, q: sum(x**2 for x in q.values()) >= 0.3,
        lambda block, q: sum(x**2 for x in q.values()) == 0.3,
        lambda block, q: (0.01, (q[0] - 0.2) ** 2, 1),
        lambda block, q: pyo.sqrt(q[0] ** 2 + q[1] ** 2) >= 0.2,
        lambda block, q: pyo.sqrt(q[0] ** 2 - q[1] ** 2) <= 0.2,
        lambda block, q: abs(q[0] - 0.2) >= 0.1,
        lambda block, q: (q[0] - 0.2) ** 3 <= q[1] - 0.1,
        lambda block, q: pyo.log(block.free**2) >= q[0],
    ],
)
def test_a_set_that_may_not_be_convex_is_refused_by_name(rule):
    def recipe(block, q, row):
        block.free = pyo.Var(initialize=1)
        block.shape = pyo.Constraint(expr=rule(block, q))

    with pytest.raises(ibe.InputError, match=r"State 0, action 0: custom\.shape does not show that its set is convex"):
        ibe.plan(transfer("plain")[0], [ibe.TotalVariation(0.5), Custom(recipe)], solver="fast")


@pytest.mark.parametrize(("gap", "samples", "is_refused"), [(5e-7, 100, False), (5e-7, 10**6, True), (5e-6, 100, True)])
def test_an_unfinished_estimate_stands_only_if_the_log_could_not_tell(gap, samples, is_refused, monkeypatch):
    minimise = engine.minimise

    def unfinished(*arguments, **options):
        x, gaps = minimise(*arguments, **options)
        return x, gaps + gap

    monkeypatch.setattr(engine, "minimise", unfinished)
    source = ibe.MDP.from_arrays(np.full((2, 1, 2), 0.5), np.ones((2, 1)), discount=0.9)
    with pytest.raises(ibe.MissingExtraError, match="did not converge") if is_refused else nullcontext():
        fit = ibe.estimate(source, np.tile([samples, 0], (2, 1, 1)), [ibe.ChiSquare(0.04)], method="mle", jobs=1)
        assert fit.mdp.kernel.toarray()[0] == pytest.approx([0.6, 0.4])
