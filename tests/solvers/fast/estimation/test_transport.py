"""Both Wasserstein kernels, and the distances that they rest on."""

import tracemalloc

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import ibe_opt as ibe
from ibe_opt.solvers.fast.estimation import ground, transport_costs
from tests.estimation.reference import ground_costs, transport_cost
from tests.solvers.fast.estimation.helpers import (
    awkward_bounds,
    awkward_features,
    awkward_problem,
    chain,
    fitted,
    lattice,
    one_row,
)

ON_A_LINE = [
    lambda radius, places: ibe.Wasserstein(radius, points=places),
    lambda radius, places: ibe.ValueAwareWasserstein(radius, values=places),
]


@pytest.mark.parametrize("block", ON_A_LINE)
def test_the_nearest_states_give_first_and_equals_give_in_proportion(block):
    # The neighbours hold 0.4 at distance 0.1, so a radius of 0.02 takes half of each; the far state keeps all.
    p, places = [0.1, 0.3, 0.3, 0.3], [0.1, 0.2, 0.3, 0.9]
    np.testing.assert_allclose(one_row(p, [0, 5, 0, 0], block(0.02, places)), [0.05, 0.5, 0.15, 0.3], atol=1e-12)
    emptied = one_row(p, [0, 5, 0, 0], block(0.04, places))
    assert emptied[0] == emptied[2] == 0
    np.testing.assert_allclose(emptied, [0, 0.7, 0, 0.3], atol=1e-12)


@pytest.mark.parametrize("block", ON_A_LINE)
def test_radius_zero_still_moves_mass_between_equal_places(block):
    row = one_row([0.1, 0.2, 0.3, 0.1, 0.3], [3, 1, 0, 0, 0], block(0, [1, 1, 1, 2, 2]))
    np.testing.assert_allclose(row, [0.45, 0.15, 0, 0.1, 0.3], atol=1e-15)


@pytest.mark.parametrize("radius", [5, np.inf])
def test_mass_stays_where_no_path_leads_to_the_data(radius):
    block = ibe.Wasserstein(radius, graph=nx.DiGraph([(1, 0), (0, 2)]))
    np.testing.assert_allclose(one_row([0.1, 0.2, 0.3, 0.4], [4, 0, 0, 0], block), [0.3, 0, 0.3, 0.4], atol=1e-15)


def random_graph(rng, size):
    graph = nx.gnp_random_graph(size, 0.3, seed=int(rng.integers(1000)), directed=True)
    nx.set_edge_attributes(graph, {edge: rng.integers(3) / 10 for edge in graph.edges}, "weight")
    return graph


@pytest.mark.parametrize("tabulated", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_transport_costs_match_a_linear_program(seed, tabulated, monkeypatch):
    if not tabulated:
        monkeypatch.setattr(ground, "MAX_DENSE_ENTRIES", 0)
        monkeypatch.setattr(ground, "_SMALL_GRAPH", 0)
    rng = np.random.default_rng(seed)
    first, second = rng.multinomial(12, np.full(8, 1 / 8), (2, 8)) / 12
    if seed % 2:
        block = ibe.Wasserstein(0, graph=random_graph(rng, 8))
        lengths = dict(nx.all_pairs_dijkstra_path_length(block.graph))
        costs = np.array([[lengths[tail].get(head, 1e4) for head in range(8)] for tail in range(8)])
    else:
        block = ibe.Wasserstein(0, points=lattice(2, 4) if seed else rng.normal(size=(8, 3)))
        costs = ground_costs(block, 8)
    expected = np.array([transport_cost(costs, p, q) for p, q in zip(first, second, strict=True)])
    measured = transport_costs(block, chain(first), second.ravel())
    np.testing.assert_allclose(measured, np.where(expected > 100, np.inf, expected), atol=1e-9)


@pytest.mark.parametrize("method", ["mle", "pooled"])
def test_on_awkward_lines_both_kernels_agree_and_spend_the_radius(method):
    for seed in range(100 if method == "mle" else 25):
        rng = np.random.default_rng(seed)
        source, rows, counts, _ = awkward_problem(rng, leaks=True)
        places = awkward_features(rng, source.n_states, 1)[:, 0]
        order, scale = np.argsort(places), np.ptp(places) + 1e-3

        def distance(others, rows=rows, order=order, places=places):
            return np.abs(np.cumsum((others - rows)[:, order], axis=1))[:, :-1] @ np.diff(places[order])

        unbounded = distance(fitted(source, counts, method=method))
        radii = awkward_bounds(rng, unbounded + 1e-6 * scale)
        by_pair = radii.reshape(source.available.shape)
        general, on_line = (fitted(source, counts, block(by_pair, places), method=method) for block in ON_A_LINE)
        np.testing.assert_allclose(general, on_line, atol=1e-6, err_msg=str(seed))
        np.testing.assert_allclose(on_line.sum(axis=1), 1, atol=1e-10)
        for estimate in (general, on_line):
            np.testing.assert_allclose(distance(estimate), np.minimum(radii, unbounded), atol=1e-9 * scale)


def test_in_awkward_spaces_the_radius_is_spent_exactly():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        source, _, counts, frequencies = awkward_problem(rng, leaks=True)
        points = awkward_features(rng, source.n_states, rng.integers(2, 5))
        ruler, scale = ibe.Wasserstein(0, points=points), np.ptp(points, axis=0).max() + 1e-3
        unbounded = transport_costs(ruler, source, frequencies.ravel())
        radii = awkward_bounds(rng, unbounded + 1e-6 * scale)
        rows = fitted(source, counts, ibe.Wasserstein(radii.reshape(source.available.shape), points=points))
        spent = transport_costs(ruler, source, rows.ravel())
        np.testing.assert_allclose(spent, np.minimum(radii, unbounded), atol=1e-9 * scale, err_msg=str(seed))


@pytest.mark.parametrize("form", ["points", "graph"])
def test_a_large_sparse_model_needs_no_table_of_distances(form):
    size = 5_000
    stay, move = sparse.eye_array(size), sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    source = ibe.MDP.from_arrays((stay + move) / 2, discount=0.9)
    distances = {form: np.arange(size) if form == "points" else nx.path_graph(size)}
    ibe.estimate(source, stay, [ibe.Wasserstein(0.1, **distances)], method="mle")  # Compiling takes memory too.
    block = ibe.Wasserstein(0.1, **distances)
    tracemalloc.start()
    kernel = ibe.estimate(source, stay, [block], method="mle").mdp.kernel
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(kernel.diagonal(), [0.6] * (size - 1) + [0.5 + 0.1 / (size - 1)])
    assert peak < size**2 / 4
