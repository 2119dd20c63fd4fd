import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import ibe_opt as ibe
from ibe_opt.solvers.fast.estimation import ground
from ibe_opt.solvers.fast.paths import lengths_within_rows

STATES = 301


def graph_of(kind, rng):
    """One-way arcs, with some states out of reach. A shuffled ring's paths are too long for sweeps."""
    tails = rng.permutation(STATES) if kind == "ring" else rng.integers(0, STATES, 3 * STATES)
    heads = np.roll(tails, 1) if kind == "ring" else rng.integers(0, STATES, 3 * STATES)
    return sparse.csr_array((rng.random(len(tails)), (tails, heads)), shape=(STATES, STATES))


def rows(rng):
    heads = (np.arange(STATES)[:, None] + rng.integers(1, 70, (STATES, 4)).cumsum(axis=1)) % STATES
    return sparse.csr_array((rng.dirichlet(np.ones(4), STATES).ravel(), (np.arange(STATES).repeat(4), heads.ravel())))


@pytest.mark.parametrize("kind", ["random", "ring"])
def test_lengths_within_rows_are_scipys_whatever_was_asked_before(kind):
    rng, kept = np.random.default_rng(0), {}
    arcs, kernel = graph_of(kind, rng), rows(rng)
    lengths, successors = sparse.csgraph.dijkstra(arcs), kernel.indices.reshape(-1, 4)
    for is_origin in rng.random((2, kernel.nnz)) < 0.8:
        table, firsts = lengths_within_rows(arcs, kernel, is_origin, kept)
        expected = lengths[successors[:, :, None], successors[:, None, :]].reshape(-1, 4)
        np.testing.assert_array_equal(table[firsts[is_origin, None] + np.arange(4)], expected[is_origin])


def test_an_estimate_is_the_same_when_its_distances_are_too_many_to_keep(monkeypatch):
    rng = np.random.default_rng(1)
    graph = nx.from_scipy_sparse_array(graph_of("random", rng), create_using=nx.DiGraph)
    source = ibe.MDP.from_arrays(rows(rng), discount=0.9)
    counts = source.kernel.copy()
    counts.data = rng.poisson(2, counts.nnz).astype(float)

    def estimate():
        return ibe.estimate(source, counts, [ibe.Wasserstein(0.2, graph=graph)], method="mle").mdp.kernel.data

    from_table = estimate()
    monkeypatch.setattr(ground, "MAX_DENSE_ENTRIES", 0)
    np.testing.assert_allclose(from_table, estimate(), atol=1e-12)
    assert np.abs(from_table - source.kernel.data).max() > 0.1
