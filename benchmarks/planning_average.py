"""Average reward against mdpsolver, both to an error of 1e-6, by CPU time on one thread.

    python -m benchmarks.planning_average [--only TEXT]

mdpsolver gets the quickest of its algorithms for each model. Building either side's model is not timed. It assumes
one aperiodic recurrent class, so the models have one, and it returns no gain, so the gain of its policy is compared.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import mdpsolver
import numpy as np

import ibe_opt as ibe
from benchmarks.planning import dense, queue
from benchmarks.timing import cpu_time
from ibe_opt.environments.synthetic import garnet, kernel_from_rows

TOLERANCE = 1e-6
SETTINGS = [{"algorithm": "mpi", "parIterLim": limit} for limit in (100, 20, 5)] + [{"algorithm": "vi"}]


def inventory(states: int, rng: np.random.Generator) -> ibe.MDP:
    """Order up to seven batches of 5; a day's demand is up to 19."""
    stock, order = np.repeat(np.arange(states), 8), np.tile(5 * np.arange(8), states)
    held, chances = np.minimum(stock + order, states - 1), rng.dirichlet(np.full(20, 5.0))
    left = np.maximum(held[:, None] - np.arange(20), 0)
    rewards = (held[:, None] - left) @ chances - 0.5 * order - 2.0 * (order > 0) - 0.02 * held
    kernel = kernel_from_rows(left, np.tile(chances, (len(held), 1)), states)
    return ibe.MDP.from_arrays(kernel, rewards.reshape(states, 8), average=True)


def torus(side: int, rng: np.random.Generator) -> ibe.MDP:
    """A slippery walk that collects a random reward in each cell."""
    rows, columns = np.divmod(np.repeat(np.arange(side**2), 4), side)
    near = (rows[:, None] + [0, 1, 0, -1, 0]) % side * side + (columns[:, None] + [1, 0, -1, 0, 0]) % side
    kernel = kernel_from_rows(near, np.tile(0.1 + 0.5 * np.eye(4, 5), (side**2, 1)), side**2)
    return ibe.MDP.from_arrays(kernel, np.repeat(rng.random((side**2, 1)), 4, axis=1), average=True)


MODELS: dict[str, Callable[[np.random.Generator], ibe.MDP]] = {
    "dense 100×5": partial(dense, 100, 5),
    "dense 400×5": partial(dense, 400, 5),
    "Garnet 1,000": partial(garnet, 1000, 4, 10),
    "Garnet 20,000": partial(garnet, 20_000, 4, 10),
    "3 successors": partial(garnet, 10_000, 4, 3),
    "50 actions": partial(garnet, 1000, 50, 10),
    "queue 500": partial(queue, 500),
    "inventory 300": partial(inventory, 300),
    "torus 20²": partial(torus, 20),
    "torus 50²": partial(torus, 50),
}


def peer(mdp: ibe.MDP) -> tuple[float, list[int]]:
    """mdpsolver's least time and its policy. Each run gets a new model, since a solved one starts from its answer."""
    cuts, actions = mdp.kernel.indptr[1:-1], mdp.n_actions
    rows = ([row.tolist() for row in np.split(part, cuts)] for part in (mdp.kernel.data, mdp.kernel.indices))
    chances, columns = ([part[at : at + actions] for at in range(0, len(part), actions)] for part in rows)
    rewards = mdp.expected_rewards.reshape(-1, actions).tolist()

    def run(settings: dict[str, Any]) -> tuple[float, list[int], dict[str, Any]]:
        model = mdpsolver.model()
        model.mdp(rewards=rewards, tranMatProbs=chances, tranMatColumns=columns)
        options = {"criterion": "average", "tolerance": 2 * TOLERANCE, "parallel": False, "makeFinalCheck": False}
        return cpu_time(partial(model.solve, **options, **settings)), model.getPolicy(), settings

    quickest = min(map(run, SETTINGS), key=lambda found: found[0])
    return min(quickest[0], run(quickest[2])[0], run(quickest[2])[0]), quickest[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="run the models whose names contain this")
    only, ratios = parser.parse_args().only, []
    print("| Model | mdpsolver, ms | ibe-opt, ms | Speed-up |\n|---|---|---|---|")
    for name in filter(lambda name: only in name, MODELS):
        mdp = replace(MODELS[name](np.random.default_rng(0)), discount=1.0, average=True)
        theirs, policy = peer(mdp)
        solve = partial(ibe.plan, mdp, tolerance=TOLERANCE, jobs=1)
        if np.abs(solve().values - ibe.evaluate(mdp, policy, tolerance=TOLERANCE).values).max() > 4 * TOLERANCE:
            raise SystemExit(f"{name}: the gain differs from that of mdpsolver's policy.")
        ours = min(cpu_time(solve) for _ in range(6))
        ratios.append(theirs / ours)
        print(f"| {name} | {1e3 * theirs:.2f} | {1e3 * ours:.2f} | {ratios[-1]:.1f}× |", flush=True)
    print(f"\n{np.exp(np.log(ratios).mean()):.1f}× on the geometric mean, and at least {min(ratios):.1f}×.")


if __name__ == "__main__":
    main()
