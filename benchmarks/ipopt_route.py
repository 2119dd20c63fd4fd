"""`estimate(solver="ipopt")` against a plain loop that builds and solves each pair's Pyomo model, and CVXPY.

    python -m benchmarks.ipopt_route

The loop uses the same blocks, the same bridge to Ipopt and the reduced transport plan. It solves once, so it
keeps the mass that the tie-break leaves behind. It and CVXPY are timed on a sample of the pairs.
"""

import argparse
import time
import warnings

import numpy as np
import pyomo.environ as pyo

import ibe_opt as ibe
from benchmarks.estimation import GOALS, binding_block, peer_time, transfer
from ibe_opt.arrays import Floats
from ibe_opt.solvers.ipopt import solve_model


def plain_solve(block: ibe.SideInformation, source: ibe.MDP, pair: int, counts: Floats) -> Floats:
    row = ibe.Row(source, pair, receivers=counts > 0 if type(block) is ibe.Wasserstein else None)
    model = pyo.ConcreteModel()
    model.q = pyo.Var(range(source.n_states), bounds=(0, None), initialize=1 / source.n_states)
    model.simplex = pyo.Constraint(expr=sum(model.q.values()) == 1)
    model.side = block.as_block(model.q, row)
    weights = (counts / counts.sum() + 1e-6 * row.center).tolist()
    if isinstance(block, ibe.LowDimensional):
        likelihood = sum(weights[j] * model.side.log_q[j] for j in model.q) - model.side.penalty / counts.sum()
    else:
        likelihood = sum(weights[j] * pyo.log(model.q[j]) for j in model.q)
    model.objective = pyo.Objective(expr=likelihood, sense=pyo.maximize)
    solve_model(model)
    return np.array([q.value for q in model.q.values()])


def compare(name: str, states: int, actions: int, seconds: float) -> str:
    source, counts, points = transfer(states, actions, 10, np.random.default_rng(0))
    block = binding_block(name, source, counts, points)
    started = time.perf_counter()
    fitted = ibe.estimate(source, counts, [block], method="mle", solver="ipopt").mdp.kernel.toarray()
    ours = (time.perf_counter() - started) / len(fitted)

    counts, times = counts.reshape(fitted.shape), []
    while sum(times) < seconds and len(times) < len(fitted):
        pair, started = len(times), time.perf_counter()
        row = plain_solve(block, source, pair, counts[pair])
        times.append(time.perf_counter() - started)
        if (gap := np.abs(row - fitted[pair])[counts[pair] > 0].sum() / 2) > 1e-3:
            raise SystemExit(f"{name}: the loop's row differs from ours by {gap:.1e} in TV.")
    loop = float(np.mean(times))
    cvxpy, _, _ = peer_time(block, source.kernel.toarray(), counts, fitted, seconds)
    cells = f"{ours * 1e3:.1f} | {loop * 1e3:.1f} | {loop / ours:.1f}× | {cvxpy * 1e3:.1f}"
    return f"| {name} | {states} | {len(fitted)} | {cells} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--blocks", nargs="+", choices=list(GOALS), default=list(GOALS))
    parser.add_argument("--seconds", type=float, default=1.0, help="for the loop, and for each of CVXPY's formulations")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    # Loads the libraries and starts the workers, as any earlier call would have.
    compare("tv", 240, 1, 0.01)
    print("| Block | States | Pairs | Ours, ms a pair | Plain loop, ms | Ratio | CVXPY, ms |")
    print("|---|---|---|---|---|---|---|")
    for states, actions in ((16, 4), (240, 1)):
        for name in options.blocks:
            print(compare(name, states, actions, options.seconds), flush=True)


if __name__ == "__main__":
    main()
