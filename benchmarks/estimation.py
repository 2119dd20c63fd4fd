"""`estimate` against CVXPY with Clarabel, and the pooled fit against `mle`.

    python -m benchmarks.estimation

Our time is for the whole call, on all pairs. CVXPY's is for its quickest formulation, on a sample of the pairs.
Each ratio is of median times. The run fails if an answer of ours is less likely than CVXPY's or breaks its bound.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import ibe_opt as ibe
from benchmarks.estimation_peers import formulations
from benchmarks.timing import median_time
from ibe_opt.arrays import Floats
from ibe_opt.estimation.distances import distance

GOALS = {
    "tv": 2000,
    "density_ratio": 1000,
    "low_dimensional": 1000,
    "moment": 150,
    "value_aware": 100,
    "wasserstein": 20,
}
GOAL_STATES = 240
POOLED_GOAL = 5


def transfer(states: int, actions: int, samples: int, rng: np.random.Generator) -> tuple[ibe.MDP, Floats, Floats]:
    """A dense random source, counts from a target that is half redrawn, and four coordinates for each state."""
    rows = rng.dirichlet(np.ones(states), (2, states, actions))
    source = ibe.MDP.from_arrays(rows[0], rng.random((states, actions)), discount=0.95)
    return source, rng.multinomial(samples, rows.mean(axis=0)), rng.uniform(-1, 1, (states, 4))


def binding_block(
    name: str, source: ibe.MDP, counts: Floats, points: Floats, share: float = 0.5
) -> ibe.SideInformation:
    """A block whose bound is `share` of the median distance to the frequencies."""
    if name == "low_dimensional":
        return ibe.LowDimensional(points)
    if name == "density_ratio":
        return ibe.DensityRatio(2.0)
    values = ibe.plan(source).values
    makers: dict[str, Callable[[float], ibe.SideInformation]] = {
        "tv": ibe.TotalVariation,
        "moment": lambda bound: ibe.Moment(bound, points),
        "value_aware": lambda radius: ibe.ValueAwareWasserstein(radius, values=values),
        "wasserstein": lambda radius: ibe.Wasserstein(radius, points=points),
    }
    frequencies = ibe.estimate(source, counts, method="mle").mdp
    return makers[name](float(np.median(distance(makers[name](0.0), source, frequencies))) * share)


def peer_time(block: Any, rows: Floats, counts: Floats, fitted: Floats, seconds: float) -> tuple[float, str, float]:
    """CVXPY's median time for a solved pair, its formulation, and how far its answers are from ours."""
    results = []
    for formulation in formulations(block):
        solve, times, gaps = formulation(block, rows.shape[1]), [], []
        solve(rows[-1], counts[-1])
        began = time.perf_counter()
        for p, observed, ours in zip(rows, counts, fitted, strict=True):
            start = time.perf_counter()
            if (theirs := solve(p, observed)) is not None:
                times.append(time.perf_counter() - start)
                gaps.append(disagreement(block, observed, ours, theirs))
            if len(times) >= 5 and time.perf_counter() - began > seconds:
                break
        if times:
            results.append((float(np.median(times)), formulation.__name__, max(gaps)))
    return min(results)


def disagreement(block: Any, counts: Floats, ours: Floats, theirs: Floats) -> float:
    """The TV between two rows where the maximiser is unique, once ours is known to be as likely."""
    seen = counts > 0
    if isinstance(block, ibe.LowDimensional):
        seen[:] = True
    elif (shortfall := counts[seen] @ np.log(theirs[seen] / ours[seen]) / counts.sum()) > 1e-4:
        raise SystemExit(f"{block.block_name()}: CVXPY's row is likelier than ours by {shortfall:.1e} a sample.")
    if (gap := float(np.abs(ours - theirs)[seen].sum() / 2)) > 1e-3:
        raise SystemExit(f"{block.block_name()}: CVXPY's row differs from ours by {gap:.1e} in TV.")
    return gap


def check_bound(block: Any, source: ibe.MDP, fitted: ibe.MDP) -> None:
    if not isinstance(block, ibe.LowDimensional):
        bound = block.radius if hasattr(block, "radius") else block.bound
        if (excess := (distance(block, source, fitted) - bound).max()) > 1e-7:
            raise SystemExit(f"{block.block_name()}: our estimate breaks its bound by {excess:.1e}.")


def compare(name: str, states: int, samples: int, options: argparse.Namespace) -> str:
    source, counts, points = transfer(states, options.actions, samples, np.random.default_rng(options.seed))
    block = binding_block(name, source, counts, points, options.share)

    def fit(method: Any = "mle") -> ibe.Estimate:
        return ibe.estimate(source, counts, [block], method=method, solver="fast", jobs=options.jobs)

    ours, pooled, result = median_time(fit), median_time(lambda: fit("pooled")), fit()
    check_bound(block, source, result.mdp)
    binds, pooled_binds = (estimate.binding[block.block_name()].mean() for estimate in (result, fit("pooled")))
    rows = source.kernel.toarray()
    theirs, how, gap = peer_time(block, rows, counts.reshape(rows.shape), result.mdp.kernel.toarray(), options.seconds)
    ratio = theirs * len(rows) / ours
    missed = " missed" if ratio < GOALS[name] else ""
    goal = f"{GOALS[name]:,}×{missed}" if states == GOAL_STATES else ""
    return (
        f"| {name} | {states} | {samples} | {binds:.0%} "
        f"| {ours / len(rows) * 1e6:,.1f} | {theirs * 1e6:,.0f} ({how}) | {ratio:,.0f}× | {goal} | {gap:.0e} "
        f"| {pooled / ours:.1f} (binds {pooled_binds:.0%}) |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--blocks", nargs="+", choices=list(GOALS), default=list(GOALS))
    parser.add_argument("--states", nargs="+", type=int, default=[48, GOAL_STATES])
    parser.add_argument("--samples", nargs="+", type=int, default=[10, 150])
    parser.add_argument("--actions", type=int, default=5)
    parser.add_argument("--share", type=float, default=0.5, help="each radius, as a share of the distance to f")
    parser.add_argument("--jobs", type=int, help="our threads; all cores by default")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each of CVXPY's formulations")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    print("| Block | States | Samples | Binds | Ours, µs a pair | CVXPY, µs | Ratio | Goal | TV apart | Pooled ÷ mle |")
    print("|---|---|---|---|---|---|---|---|---|---|")
    for name in options.blocks:
        for states in options.states:
            for samples in options.samples:
                print(compare(name, states, samples, options), flush=True)
    print(f"\nThe goal for pooled ÷ mle is {POOLED_GOAL}, with Wasserstein at {GOAL_STATES} states and 150 samples.")


if __name__ == "__main__":
    main()
