import itertools

import cvxpy as cp
import numpy as np
import pytest

import ibe_opt as ibe
from tests.estimation.reference import KINDS, assert_optimal, excess, random_block, random_problem


def fit_by_ipopt(source, counts, blocks):
    return ibe.estimate(source, counts, blocks, method="mle", solver="ipopt", jobs=1)


@pytest.mark.parametrize("looseness", [0, 0.2, 50], ids=["zero", "binding", "slack"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_block_alone(kind, looseness):
    rng = np.random.default_rng([KINDS.index(kind), int(10 * looseness)])
    source, counts = random_problem(rng)
    blocks = [random_block(kind, rng, source, looseness)]
    assert assert_optimal(source, counts, blocks, fit_by_ipopt(source, counts, blocks)) >= 3


@pytest.mark.parametrize("kind", ["tv", "points", "graph", "value", "moment", "interval", "hazard"])
def test_a_log_that_leaves_the_sources_support(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    source, counts = random_problem(rng, leaks=True, samples=(3, 30))
    assert (counts[:, 0][source.kernel.toarray() == 0] > 0).any()
    blocks = [random_block(kind, rng, source, 0.2)]
    assert assert_optimal(source, counts, blocks, fit_by_ipopt(source, counts, blocks)) >= 3


@pytest.mark.parametrize("kinds", [*itertools.combinations(KINDS, 2), KINDS], ids="+".join)
def test_blocks_combined(kinds):
    rng = np.random.default_rng([KINDS.index(kind) for kind in kinds])
    source, counts = random_problem(rng, states=4)
    blocks = [random_block(kind, rng, source, rng.choice([0, 0.1, 0.3, 50], p=[0.1, 0.4, 0.4, 0.1])) for kind in kinds]
    assert assert_optimal(source, counts, blocks, fit := fit_by_ipopt(source, counts, blocks)) >= 1
    fast, seen = ibe.estimate(source, counts, blocks, method="mle", solver="fast"), counts.ravel() > 0
    assert fast.mdp.kernel.data[seen] == pytest.approx(fit.mdp.kernel.data[seen], abs=1e-5)


def best_tilt(source, counts, features, ridge, states):
    """The rows of `states` under the one δ that CVXPY finds for them."""
    rows, tilt = source.kernel.toarray(), cp.Variable(features.shape[1])
    likelihood = -ridge / 2 * cp.sum_squares(tilt)
    for state in states:
        possible = rows[state] > 0
        logits = np.log(rows[state, possible]) + features[possible] @ tilt
        likelihood += counts[state, 0, possible] @ logits - counts[state].sum() * cp.log_sum_exp(logits)
    problem = cp.Problem(cp.Maximize(likelihood))
    problem.solve(solver=cp.CLARABEL)
    assert problem.status == cp.OPTIMAL
    tilted = rows[states] * np.exp(features @ tilt.value)
    return tilted / tilted.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("ridge, samples", [(0.5, (0, 1, 10)), (3.0, (5,)), (0.0, (300,))])
@pytest.mark.parametrize("groups", [[0, 1, 2, 3, 4, 5], [0, 0, 0, 0, 0, 0], [0, 1, 0, 1, 1, 2]])
def test_low_dimensional(ridge, samples, groups):
    rng = np.random.default_rng(4)
    source, counts = random_problem(rng, samples=samples)
    features, groups = rng.normal(size=(6, 2)), np.array(groups)
    shared = {6: False, 1: True}.get(len(set(groups)), groups[:, None])
    fit = fit_by_ipopt(source, counts, [ibe.LowDimensional(features, ridge, shared)])
    for group in set(groups):
        states = np.flatnonzero(groups == group)
        expected = best_tilt(source, counts, features, ridge, states)
        assert fit.mdp.kernel.toarray()[states] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_low_dimensional_with_another_block_matches_a_search_over_the_tilt(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    source, counts = random_problem(rng, states=3, zeros=False, samples=(40,))
    feature, other = np.arange(3.0), random_block(kind, rng, source, 0.1)
    fit = fit_by_ipopt(source, counts, [ibe.LowDimensional(feature, ridge=0.5), other])
    p, seen = source.kernel.toarray()[0], counts[0, 0]

    def row(tilt):
        return p * np.exp(tilt * feature) / (p @ np.exp(tilt * feature))

    # The likelihood is concave in δ, so walk from 0 towards its peak until the other block objects.
    grid = np.linspace(-8, 8, 16001)
    inside, outside = 0.0, grid[np.argmax([seen @ np.log(row(tilt)) - tilt**2 / 4 for tilt in grid])]
    for _ in range(16):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if excess(other, row(middle), p, 0) <= 1e-9 else (inside, middle)
    assert fit.mdp.kernel.toarray()[0] == pytest.approx(row(inside), abs=1e-3)
