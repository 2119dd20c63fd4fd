"""Estimates and robustly plans a random model of a million states, and one a tenth the size.

    python -m benchmarks.scale

Each size runs in a process of its own, which keeps the caller's arrays alive to the end: a sparse kernel, rewards
and sparse counts. Its peak memory includes them, and Python.
The time is for building the model, estimating and planning.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.sparse import csr_array

import ibe_opt as ibe
from ibe_opt.arrays import Floats
from ibe_opt.environments.synthetic import random_subsets

ACTIONS, SUCCESSORS, RADIUS, DISCOUNT = 4, 10, 0.1, 0.95
MEMORY_GOAL, TIME_GOAL = 4, 25
_ROWS_AT_ONCE = 100_000


def callers_arrays(states: int, samples: int, rng: np.random.Generator) -> tuple[csr_array, Floats, csr_array]:
    """A Garnet, and counts from a target that is half redrawn. Drawn in parts, so that this sets no peak."""
    shape = (states * ACTIONS, SUCCESSORS)
    successors, probabilities, counts = np.empty(shape, np.int32), np.empty(shape), np.empty(shape)
    for start in range(0, shape[0], _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        rows = rng.dirichlet(np.ones(SUCCESSORS), (2, len(counts[part])))
        successors[part] = np.sort(random_subsets(rows.shape[1], SUCCESSORS, states, rng))
        probabilities[part], counts[part] = rows[0], rng.multinomial(samples, rows.mean(axis=0))
    starts = np.arange(shape[0] + 1, dtype=np.int32) * SUCCESSORS
    kernel = csr_array((probabilities.ravel(), successors.ravel(), starts), shape=(shape[0], states))
    log = csr_array((counts.ravel(), successors.flatten(), starts.copy()), shape=kernel.shape)
    log.eliminate_zeros()
    return kernel, rng.random((states, ACTIONS)), log


def measure(states: int, samples: int, method: str) -> tuple[list[float], float]:
    """Seconds for the model, the estimate and the plan, and the peak memory in GiB."""
    for size in (min(states, 10_000), states):  # The first round compiles.
        kernel, rewards, log = callers_arrays(size, samples, np.random.default_rng(0))
        marks = [time.perf_counter()]
        source = ibe.MDP.from_arrays(kernel, rewards, discount=DISCOUNT)
        marks.append(time.perf_counter())
        fit = ibe.estimate(source, log, [ibe.TotalVariation(RADIUS)], method=method, solver="fast")
        marks.append(time.perf_counter())
        plan = ibe.plan(fit.mdp, [ibe.TotalVariation(RADIUS)], solver="fast")
        marks.append(time.perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
    if fit.moved.max() > RADIUS + 1e-9 or plan.error_bound > 1e-6:
        raise SystemExit("The estimate left its ball, or the plan is not accurate to 1e-6.")
    return np.diff(marks).tolist(), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--states", type=int, default=1_000_000)
    parser.add_argument("--samples", type=int, default=10, help="for each pair")
    parser.add_argument("--methods", nargs="+", choices=["mle", "pooled"], default=["mle", "pooled"])
    options = parser.parse_args()
    print("| Method | States | Model, s | Estimate, s | Plan, s | Total ÷ the smaller's | Peak, GiB |")
    print("|---|---|---|---|---|---|---|")
    for method in options.methods:
        totals = []
        for states in (options.states // 10, options.states):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, peak = pool.submit(measure, states, options.samples, method).result()
            totals.append(sum(seconds))
            parts = " | ".join(f"{part:.2f}" for part in seconds)
            print(f"| {method} | {states:,} | {parts} | {totals[-1] / totals[0]:.1f} | {peak:.2f} |", flush=True)
    print(f"\nThe goals at a million states are {MEMORY_GOAL} GiB and {TIME_GOAL} times the smaller model's time.")


if __name__ == "__main__":
    main()
