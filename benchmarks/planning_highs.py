"""Nature's inner solve in HiGHS, compiled once and warm-started, against rebuilding it through Pyomo.

    python -m benchmarks.planning_highs

Both sides answer the same value vectors, the first few steps of value iteration from a random start, and must
agree. The rebuilt side uses Pyomo's in-memory HiGHS interface on a sample of the pairs.
"""

import time

import numpy as np
import pyomo.environ as pyo

import ibe_opt as ibe
from ibe_opt.environments.paper import built_in
from ibe_opt.environments.synthetic import garnet
from ibe_opt.models.assembly import Assembly
from ibe_opt.models.side_information import bind_blocks
from ibe_opt.planning.ambiguity import choose_nature

STEPS = 6
REBUILT_PAIRS = 8


def compare(mdp: ibe.MDP, block: ibe.SideInformation) -> tuple[float, float, float]:
    """Seconds for one pair: to build and first solve, to re-solve, and to rebuild and solve."""
    rng, pairs = np.random.default_rng(0), np.flatnonzero(mdp.active).astype(np.uint32)
    nature, solver = choose_nature(mdp, [block], "possible", "highs", None, 1)[0], pyo.SolverFactory("appsi_highs")
    assembly = Assembly(mdp, bind_blocks("ambiguity", block, mdp, lambda: ibe.plan(mdp).values))
    values, worth, ours, rebuilt = rng.normal(size=mdp.n_states), np.empty(len(pairs)), [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        nature.face(values, mdp.discount)
        nature.back_up(pairs, worth)
        ours.append((time.perf_counter() - start) / len(pairs))
        for pair in rng.choice(len(pairs), REBUILT_PAIRS, replace=False).tolist():
            start = time.perf_counter()
            model = assembly.worst_case_model([ibe.Row(mdp, pair)], values)
            solver.solve(model)
            rebuilt.append(time.perf_counter() - start)
            if abs(pyo.value(model.objective) - worth[pair]) > 1e-6:
                raise SystemExit(f"{mdp.describe(pair)}: the two solves disagree.")
        values = worth.reshape(mdp.n_states, -1).max(axis=1)
    return ours[0], float(np.mean(ours[1:])), float(np.mean(rebuilt[1:]))


def main() -> None:
    rng = np.random.default_rng(0)
    lake, cliff = (built_in(name, discount=0.95).truth for name in ("frozenlake", "cliffwalking"))
    cases = {
        "frozenlake, total variation": (lake, ibe.TotalVariation(0.1)),
        "frozenlake, Wasserstein": (lake, ibe.Wasserstein(0.1, points=rng.random((16, 2)))),
        "cliffwalking, total variation": (cliff, ibe.TotalVariation(0.1)),
        "cliffwalking, moments": (cliff, ibe.Moment(0.05, rng.random((38, 3)))),
        "dense 240×1, total variation": (garnet(240, 1, 240, rng), ibe.TotalVariation(0.1)),
        "Garnet 200, density ratio": (garnet(200, 4, 10, rng), ibe.DensityRatio(1.5)),
    }
    print("| Model and set | Built once, ms | Each solve, ms | Rebuilt through Pyomo, ms | Speed-up |")
    print("|---|---|---|---|---|")
    for name, case in cases.items():
        built, ours, rebuilt = compare(*case)
        print(
            f"| {name} | {1e3 * built:.2f} | {1e3 * ours:.3f} | {1e3 * rebuilt:.1f} | {rebuilt / ours:.0f}× |",
            flush=True,
        )


if __name__ == "__main__":
    main()
