"""Every kernel in the table gives the answer of its Pyomo block."""

import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

import ibe_opt as ibe
from ibe_opt.errors import SolverError
from ibe_opt.solvers.fast import estimation as fast
from ibe_opt.solvers.likelihood import Likelihood
from tests.solvers.fast.estimation.helpers import chain, fitted, lattice

POINTS = lattice(3, 3)
GRID = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3))
RING = nx.DiGraph([(j, (j + 1) % 9, {"weight": j % 3 / 4}) for j in range(9)])

# Each takes the source's (S, A, S) rows and a looseness: 1 binds, and 1,000 does not.
CASES = {
    "tv": lambda rows, loose: [ibe.TotalVariation(0.2 * loose)],
    "ratio": lambda rows, loose: [ibe.DensityRatio(1.5 * loose)],
    "interval": lambda rows, loose: [ibe.Interval(rows * 0.5 * (loose == 1), rows + 0.1 * loose)],
    "boxes": lambda rows, loose: [ibe.DensityRatio(2 * loose), ibe.Interval(0, rows + 0.15 * loose)],
    "moment": lambda rows, loose: [ibe.Moment(0.03 * loose, POINTS)],
    "pinned_moment": lambda rows, loose: [ibe.Moment([loose - 1, np.inf, loose - 1], POINTS[:, [0, 1, 0]])],
    "points": lambda rows, loose: [ibe.Wasserstein(0.07 * loose, points=POINTS)],
    "graph": lambda rows, loose: [ibe.Wasserstein(0.3 * loose, graph=GRID)],
    "directed": lambda rows, loose: [ibe.Wasserstein(0.1 * loose, graph=RING)],
    "values": lambda rows, loose: [ibe.ValueAwareWasserstein(0.05 * loose, values=POINTS.sum(axis=1))],
    "tilt": lambda rows, loose: [ibe.LowDimensional(POINTS * 4)],
    "shared_tilt": lambda rows, loose: [ibe.LowDimensional(POINTS * 4, ridge=0, shared=True)],
}


def problem(shape, seed=0):
    """Nine states: uniform rows, where everything ties; random dense ones; or sparse ones."""
    rng = np.random.default_rng(seed)
    rows = np.ones((9, 1, 9)) if shape == "ties" else 0.2 + rng.random((9, 1, 9))
    if shape == "sparse":
        rows *= (rng.random(rows.shape) < 0.5) | np.eye(9, dtype=bool)[:, None]
    rows /= rows.sum(axis=2, keepdims=True)
    target = rng.random(rows.shape) * (rows > 0)
    samples = np.array([1, 1, 2, 3, 0, 5, 10, 30, 1000])[:, None]
    counts = rng.multinomial(samples, target / target.sum(axis=2, keepdims=True))
    return ibe.MDP.from_arrays(rows, rng.random((9, 1)), discount=0.9999), rows, counts


def test_the_cases_cover_the_table():
    """These logs go backwards, so `test_orders` checks one_way's kernel."""
    rows = problem("dense")[1]
    assert {type(block) for case in CASES.values() for block in case(rows, 1)} == set(fast.KERNELS) - {ibe.OneWay}


@pytest.mark.parametrize(
    ("shape", "method"), [("ties", "mle"), ("dense", "mle"), ("sparse", "mle"), ("dense", "pooled")]
)
@pytest.mark.parametrize("case", CASES)
def test_fast_and_ipopt_agree(case, shape, method):
    pytest.importorskip("cyipopt")
    source, rows, counts = problem(shape)
    blocks = CASES[case](rows, 1)
    quick, slow = (
        ibe.estimate(source, counts, blocks, method=method, solver=name, jobs=1) for name in ("fast", "ipopt")
    )
    assert np.abs((quick.mdp.kernel - slow.mdp.kernel).toarray()).sum(axis=1).max() / 2 <= 1e-3
    assert method == "pooled" or any(binds.any() for binds in quick.binding.values())
    values = [
        np.linalg.solve(np.eye(9) - 0.9999 * fit.mdp.kernel.toarray(), source.expected_rewards) for fit in (quick, slow)
    ]
    np.testing.assert_allclose(*values, rtol=1e-3)


@pytest.mark.parametrize("case", [case for case in CASES if "tilt" not in case])
def test_feasible_frequencies_come_back_exactly(case):
    source, rows, counts = problem("dense")
    assert np.array_equal(fitted(source, counts, *CASES[case](rows, 1000)), fitted(source, counts))


@pytest.mark.parametrize(
    "block",
    [
        ibe.TotalVariation(0.5),
        ibe.DensityRatio(2),
        ibe.Interval(0, 1),
        ibe.Moment(0.5, [0, 1]),
        ibe.Wasserstein(0.5, points=[0, 1]),
        ibe.ValueAwareWasserstein(0.5, values=[0, 1]),
        ibe.LowDimensional([0, 1], ridge=0),
    ],
    ids=lambda block: block.block_name(),
)
def test_no_leak_is_left_that_would_drain_the_value(block):
    # A leak of 5e-6 would turn the value 1/(1 − γ) = 10,000 into 9,524.
    source = chain([[0.5, 0.5], [0, 1]], discount=0.9999)
    assert fitted(source, [[10, 0], [0, 0]], block).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("case", CASES)
def test_threads_change_nothing(case):
    rng = np.random.default_rng(0)
    rows = rng.dirichlet(np.full(9, 5), (9, 2000 if case in ("tv", "ratio", "interval", "boxes") else 150))
    source, counts = chain(rows.reshape(-1, 9)), rng.multinomial(4, rows)
    alone, together = (fitted(source, counts, *CASES[case](rows, 1), jobs=jobs) for jobs in (1, 3))
    assert np.array_equal(alone, together)


def test_a_subclass_or_a_mixture_has_no_kernel():
    class Wider(ibe.TotalVariation):
        pass

    assert not fast.has_kernel([Wider(0.1)])
    assert not fast.has_kernel([ibe.TotalVariation(0.1), ibe.DensityRatio(2)])
    assert fast.has_kernel([ibe.Interval(), ibe.DensityRatio(2), ibe.Interval()])


def test_a_kernel_that_cannot_converge_names_its_pair():
    source, weights = chain([[0.5, 0.5], [0.5, 0.5]]), np.array([1, 0, 1e300, 1e-300])
    broken = Likelihood(source, [ibe.Moment(0.1, [0, 1])], np.arange(2), weights, np.ones(2))
    with pytest.raises(SolverError, match="State 1, action 0"):
        fast.solve(broken, np.zeros(4), 1)


def test_a_fast_run_loads_one_kernel_and_no_pyomo():
    script = """
import sys
import ibe_opt as ibe
source = ibe.MDP.from_arrays([[[0.5, 0.5]]] * 2, discount=0.9)
ibe.estimate(source, [[[3, 0]]] * 2, [ibe.TotalVariation(0.1)], method="mle")
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {name for name in fast.KERNELS.values() if f"{fast.__name__}.{name}" in loaded} == {"total_variation"}
    assert not {"pyomo", "cyipopt"} & set(loaded)
