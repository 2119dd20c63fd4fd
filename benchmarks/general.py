"""Combinations of blocks, and users' blocks: `estimate` against CVXPY with Clarabel, and `plan` against HiGHS.

    python -m benchmarks.general

With 10 successors each pair has its own; with 240 all pairs share them. Our time is for the whole call. CVXPY's is for
the quickest of three formulations, on a sample of the pairs. The run fails if the two likelihoods differ.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import ibe_opt as ibe
from benchmarks.custom_blocks import Dominates, HazardCap, KlBall, L1Ball, PositionalKlBall
from benchmarks.timing import median_time
from ibe_opt.arrays import Floats

SIZES = {10: (2500, 4), 240: (240, 4)}
STACKED = {10: 100, 240: 8}
# Dense transport plans are timed on this many pairs.
HEAVY_PAIRS = 32
TV = ibe.TotalVariation(0.2)


def sets(points: Floats) -> dict[str, list[ibe.SideInformation]]:
    return {
        "tv+moment": [TV, ibe.Moment(0.02, points)],
        "tv+ratio": [TV, ibe.DensityRatio(2.0)],
        "tv+value_aware": [TV, ibe.ValueAwareWasserstein(0.01, points[:, 0])],
        "tv+wasserstein": [TV, ibe.Wasserstein(0.03, points)],
        "hazard_cap": [HazardCap(frozenset(range(0, len(points), 5)), 0.02)],
        "dominates": [Dominates()],
        "l1_ball": [L1Ball(0.4)],
        "kl_ball": [KlBall(0.1)],
        "positional_kl_ball": [PositionalKlBall(0.1)],
    }


def transfer(successors: int, states: int, actions: int, rng: np.random.Generator) -> tuple[ibe.MDP, Any]:
    """A random source, and 30 samples a pair from a target that is half redrawn."""
    pairs = states * actions
    columns = np.sort([rng.choice(states, successors, replace=False) for _ in range(pairs)]).ravel()
    rows = rng.dirichlet(np.ones(successors), (2, pairs))

    def matrix(numbers: Floats) -> sparse.csr_array:
        return sparse.csr_array((numbers.ravel(), columns, np.arange(pairs + 1) * successors), (pairs, states))

    source = ibe.MDP.from_arrays(matrix(rows[0]), rng.random((states, actions)), discount=0.95)
    return source, matrix(rng.multinomial(30, rows.mean(axis=0)).astype(float))


def limits(block: Any, q: Any, p: Floats, states: Any, given: Callable[[Callable[..., Floats]], Any]) -> list[Any]:
    """The block for a matrix of rows `q`. `given(f)` is f(p, states), as numbers or as a parameter."""
    center, (count, size) = given(lambda p, _: p), p.shape

    def totals(weights: Callable[..., Floats]) -> Any:
        """Σ weights·(q − p), by row."""
        offset = given(lambda p, states: (weights(states) * p).sum(axis=1))
        return cp.sum(cp.multiply(given(lambda _, states: weights(states)), q), axis=1) - offset

    match block:
        case ibe.TotalVariation():
            return [cp.sum(cp.pos(q - center), axis=1) <= block.radius]
        case L1Ball():
            return [cp.sum(cp.pos(q - center), axis=1) <= block.radius / 2]
        case ibe.DensityRatio():
            return [q <= block.bound * center]
        case ibe.Moment():
            shifts = [totals(column.__getitem__) for column in block.features.T]
            return [limit for shift in shifts for limit in (shift <= block.bound, shift >= -block.bound)]
        case HazardCap():
            return [totals(lambda states: np.isin(states, list(block.states)) * 1.0) <= block.slack]
        case Dominates():
            return [cp.cumsum(q - center, axis=1)[:, :-1] <= 0]
        case KlBall() | PositionalKlBall():
            return [cp.sum(cp.rel_entr(q, center), axis=1) <= block.radius]
        case ibe.ValueAwareWasserstein():
            # `peer_time` has sorted the successors along the line.
            flow, gaps = cp.Variable((count, size - 1)), given(lambda _, states: np.diff(block.values[states]))
            chain = sparse.eye(size - 1, size) - sparse.eye(size - 1, size, k=1)
            return [(flow @ chain == center - q), cp.sum(cp.multiply(gaps, cp.abs(flow)), axis=1) <= block.radius]
    plan = cp.Variable((count, size * size), nonneg=True)
    lengths = given(lambda _, states: np.array([cdist(*[block.points[own]] * 2).ravel() for own in states]))
    leaving, entering = (
        sparse.kron(sparse.eye(size), np.ones((size, 1))),
        sparse.kron(np.ones((size, 1)), sparse.eye(size)),
    )
    return [plan @ leaving == center, plan @ entering == q, cp.sum(cp.multiply(lengths, plan), axis=1) <= block.radius]


def rebuilt(blocks: list[Any], p: Floats, f: Floats, states: Any) -> Callable[..., Any]:
    """A new problem for each call, with a cone for each observed successor only. Several rows make one problem."""

    def solve(p: Floats, f: Floats, states: Any) -> float | None:
        q = cp.Variable(p.shape, nonneg=True)
        held = [limit for block in blocks for limit in limits(block, q, p, states, lambda make: make(p, states))]
        return optimum(cp.Problem(cp.Maximize(f[f > 0] @ cp.log(q[f > 0])), [cp.sum(q, axis=1) == 1, *held]))

    return solve


def parametrised(blocks: list[Any], p: Floats, f: Floats, states: Any) -> Callable[..., Any]:
    """One problem, compiled once. What all pairs share stays a constant."""
    parameters = []

    def given(make: Callable[..., Floats]) -> Any:
        if np.array_equal(first := make(p[:1], states[:1]), make(p[1:2], states[1:2])):
            return first
        parameters.append((cp.Parameter(first.shape, nonneg=bool(first.min() >= 0)), make))
        return parameters[-1][0]

    q, weights = cp.Variable((1, p.shape[1])), cp.Parameter(p.shape[1], nonneg=True)
    held = [limit for block in blocks for limit in limits(block, q, p[:1], states[:1], given)]
    problem = cp.Problem(cp.Maximize(weights @ cp.log(q[0])), [cp.sum(q) == 1, *held])

    def solve(p: Floats, f: Floats, states: Any) -> float | None:
        weights.value = f[0]
        for parameter, make in parameters:
            parameter.value = make(p, states)
        return optimum(problem)

    return solve


def optimum(problem: cp.Problem) -> float | None:
    try:
        problem.solve(solver=cp.CLARABEL)
    except cp.SolverError:
        return None
    return float(problem.value) if problem.status == cp.OPTIMAL else None


def peer_time(blocks: list[Any], source: ibe.MDP, counts: Any, fitted: Floats, seconds: float) -> tuple[float, str]:
    """CVXPY's median time for a pair that it solves, and the formulation that takes it."""
    size = source.kernel.indptr[1]
    states, p, f, ours = (
        part.reshape(-1, size) for part in (source.kernel.indices, source.kernel.data, counts.data, fitted)
    )
    line = next((block.values for block in blocks if isinstance(block, ibe.ValueAwareWasserstein)), None)
    order = np.argsort(states if line is None else line[states], axis=1)
    states, p, f, ours = (np.take_along_axis(part, order, axis=1) for part in (states, p, f / 30, ours))
    results = []
    for name, formulation, count in (
        ("rebuilt", rebuilt, 1),
        ("parametrised", parametrised, 1),
        ("stacked", rebuilt, STACKED[size]),
    ):
        if count > 1 and results and min(results)[0] > 0.1:
            continue
        solve, times, began = formulation(blocks, p, f, states), [], time.perf_counter()
        for start in range(0, len(p) - count, count):
            rows, started = slice(start, start + count), time.perf_counter()
            if (best := solve(p[rows], f[rows], states[rows])) is not None:
                times.append((time.perf_counter() - started) / count)
                if abs(best - f[rows][f[rows] > 0] @ np.log(ours[rows][f[rows] > 0])) > 1e-4 * count:
                    raise SystemExit(f"{name}: CVXPY's likelihood differs from ours from pair {start}.")
            if time.perf_counter() - began > seconds and (len(times) > 1 or start > 10 * count):
                break
        if times:
            results.append((float(np.median(times)), name))
    return min(results)


def compare(name: str, successors: int, options: argparse.Namespace) -> str:
    rng, (states, actions) = np.random.default_rng(options.seed), SIZES[successors]
    source, counts = transfer(successors, states, actions, rng)
    blocks, fits, pairs = sets(rng.random((states, 2)))[name], [], states * actions
    if name == "tv+wasserstein" and successors > 10:
        blocks = [replace(block, where={"state": range(HEAVY_PAIRS // actions)}) for block in blocks]
        pairs = HEAVY_PAIRS
    ours = median_time(lambda: fits.append(ibe.estimate(source, counts, blocks, method="mle", solver="fast")))
    ours /= pairs
    theirs, how = peer_time(blocks, source, counts, fits[0].mdp.kernel.data, options.seconds)
    return f"| {name} | {successors} | {ours * 1e6:,.1f} | {theirs * 1e6:,.0f} ({how}) | {theirs / ours:,.1f}× |"


def compare_plans(name: str, successors: int, options: argparse.Namespace) -> str:
    rng, states = np.random.default_rng(options.seed), 500 if successors == 10 else successors
    source, _ = transfer(successors, states, 4 if successors == 10 else 2, rng)
    blocks, plans = sets(rng.random((states, 2)))[name], {}
    ours = median_time(lambda: plans.update(fast=ibe.plan(source, blocks, solver="fast")))
    if "kl" in name:
        return f"| {name} | {successors} | {ours:.2f} | | |"
    started = time.perf_counter()
    other = ibe.plan(source, blocks, solver="highs")
    theirs = time.perf_counter() - started
    if np.abs(other.values - plans["fast"].values).max() > other.error_bound + plans["fast"].error_bound:
        raise SystemExit(f"{name}: the two plans' values differ by more than their bounds.")
    return f"| {name} | {successors} | {ours:.2f} | {theirs:.2f} | {theirs / ours:,.1f}× |"


def main() -> None:
    names = list(sets(np.zeros((1, 2))))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=names, default=names)
    parser.add_argument("--successors", nargs="+", type=int, choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--jobs", nargs="+", choices=["estimate", "plan"], default=["estimate", "plan"])
    parser.add_argument("--seconds", type=float, default=0.5, help="for each of CVXPY's formulations")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="cvxpy")
    if "estimate" in options.jobs:
        print("| Set | Successors | Ours, µs a pair | CVXPY, µs | Ratio |\n|---|---|---|---|---|")
        for successors in options.successors:
            for name in options.sets:
                print(compare(name, successors, options), flush=True)
    if "plan" in options.jobs:
        print("\n| Set | Successors | `fast`, s | `highs`, s | Ratio |\n|---|---|---|---|---|")
        for successors in options.successors:
            for name in options.sets:
                if name != "tv+wasserstein" or successors == 10:
                    print(compare_plans(name, successors, options), flush=True)


if __name__ == "__main__":
    main()
