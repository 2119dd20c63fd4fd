"""Planning under limits, by CPU time on one thread.

    python -m benchmarks.planning_limits [--states N] [--limits K] [--whole]

Each limit asks for 5% less of an outcome than the best policy without limits brings. `--whole` also gives the whole
occupancy LP to HiGHS and compares the values, which takes minutes beyond a few thousand states.
"""

import argparse
from math import isqrt

import numpy as np

import ibe_opt as ibe
from benchmarks.timing import cpu_timed
from ibe_opt.environments.synthetic import garnet, kernel_from_rows
from ibe_opt.errors import InfeasibleError

CRITERIA = {
    "discount 0.95": {"discount": 0.95},
    "discount 0.999": {"discount": 0.999},
    "discount 1": {"discount": 1},
    "horizon 50": {"discount": 0.97, "horizon": 50},
    "average": {"average": True},
}


def kernels(states: int, rng: np.random.Generator) -> dict[str, object]:
    """Four actions each: random successors, a slippery square, and wear that an action may set back."""
    side = isqrt(states - 1) + 1
    rows, columns = np.divmod(np.arange(side**2).repeat(4)[:, None], side)
    near = (rows + np.array([0, 1, 0, -1])).clip(0, side - 1) * side + (columns + np.array([1, 0, -1, 0])).clip(
        0, side - 1
    )
    moves = np.tile([[0, 1, 3, -back] for back in range(4)], (states, 1))
    worn = (np.arange(states).repeat(4)[:, None] + moves).clip(0, states - 1)
    return {
        "random": garnet(states, 4, 5, rng).kernel,
        "grid": kernel_from_rows(near, np.tile(0.1 + 0.6 * np.eye(4), (side**2, 1)), side**2),
        "chain": kernel_from_rows(worn, np.tile([0.3, 0.3, 0.1, 0.3], (4 * states, 1)), states),
    }


def timed(mdp: ibe.MDP, **options: object) -> tuple[ibe.Plan, float]:
    seconds, plan = cpu_timed(lambda: ibe.plan(mdp, jobs=1, **options))
    return plan, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=20_000)
    parser.add_argument("--limits", type=int, default=1)
    parser.add_argument("--whole", action="store_true")
    given, rng = parser.parse_args(), np.random.default_rng(0)
    for name, kernel in kernels(given.states, rng).items():
        states = kernel.shape[1]
        costs, *spent = rng.random((1 + given.limits, states, 4))
        outcomes = {f"spend {number}": table for number, table in enumerate(spent)}
        for criterion, options in CRITERIA.items():
            ends = list(range(states - 1, 0, -500)) if criterion == "discount 1" else None
            mdp = ibe.MDP.from_arrays(kernel, costs=costs, outcomes=outcomes, terminal=ends, **options)
            limits = {key: {"at_most": 0.95 * total.value} for key, total in timed(mdp)[0].outcomes.items()}
            line = f"{name:7}{criterion:15}"
            try:
                plan, seconds = timed(mdp, limits=limits, solver="fast")
                line += f"{seconds:6.1f} s, proven to {plan.error_bound / plan.value:.0e}"
                if given.whole:
                    line += "; HiGHS"
                    whole, longer = timed(mdp, limits=limits, solver="highs")
                    line += f" takes {longer / seconds:.1f} times, off by {abs(whole.value / plan.value - 1):.0e}"
            except InfeasibleError as error:
                line += f" refuses: {error}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
