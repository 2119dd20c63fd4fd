"""The CPU time of the whole default `solve`, on one core, against version 0.1.0's, which has no draws.

    python -m benchmarks.decisions_speed CLONE [--states N]

CLONE is a checkout of version 0.1.0. Each figure is the least of three runs, after one that compiles.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import ibe_opt as ibe
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.environments.synthetic import garnet, slippery_grid


def cases(states: int) -> dict[str, ibe.Case]:
    rng, side, found = np.random.default_rng(0), round(states**0.5), {}
    for actions, successors in ((4, 10), (2, 3)):
        source = garnet(states, actions, successors, rng, discount=0.95)
        rows = source.kernel.data.reshape(-1, successors)
        kernel = source.kernel.copy()
        kernel.data = (rows + rng.dirichlet(np.ones(successors), len(rows))).ravel() / 2
        counts = simulate_counts(source.with_kernel(kernel), rng, per_pair=10)
        found[f"Random, {actions} actions with {successors} successors"] = ibe.Case(source, counts)
    source, truth = (slippery_grid(side, np.random.default_rng(1), slip=slip) for slip in (0.1, 0.3))
    counts = simulate_counts(truth, rng, per_pair=10)
    found["A slippery grid"] = ibe.Case(source, counts)
    places = np.indices((side, side)).reshape(2, -1).T.astype(float)
    found["The same, with coordinates"] = ibe.Case(source, counts, features=places)
    return found | {"The grid, unchanged": ibe.Case(source, simulate_counts(source, rng, per_pair=10))}


def seconds(case: ibe.Case) -> float:
    marks = []
    for _ in range(4):
        start = time.process_time()
        ibe.solve(case, jobs=1)
        marks.append(time.process_time() - start)
    return min(marks[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path, nargs="?", help="without it, this version's seconds are printed as JSON")
    parser.add_argument("--states", type=int, default=100_000)
    options = parser.parse_args()
    if options.clone is None:
        print(json.dumps({name: seconds(case) for name, case in cases(options.states).items()}))
        return
    command = [sys.executable, "-P", __file__, "--states", str(options.states)]
    old, new = (
        json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tree), "OMP_NUM_THREADS": "1"}))
        for tree in (options.clone.resolve(), Path(__file__).parents[1])
    )
    print("| Model | 0.1.0, s | Now, s | Ratio |\n|---|---|---|---|")
    for name in new:
        print(f"| {name} | {old[name]:.2f} | {new[name]:.2f} | {new[name] / old[name]:.1f} |")


if __name__ == "__main__":
    main()
