"""Planning under the sets that are solved through their duals, against planning under total variation.

    python -m benchmarks.planning_sets [--jobs N]

Each time is for a whole call of `plan` at its default accuracy, so the value-aware one includes the plain plan that
places the states. Each answer is checked on a sample of states against the Pyomo block, solved by HiGHS or Ipopt.
"""

import argparse
import timeit
from functools import partial
from math import isqrt

import networkx as nx
import numpy as np

import ibe_opt as ibe
from ibe_opt.environments.synthetic import garnet, slippery_grid
from ibe_opt.planning import action_values

MODELS = {
    "Dense, 240 states and 5 actions": partial(garnet, 240, 5, 240, discount=0.95),
    "Garnet, 10,000 states, 10 successors": partial(garnet, 10_000, 4, 10, discount=0.95),
    "Garnet, 2,000 states, 100 successors": partial(garnet, 2000, 4, 100, discount=0.95),
    "Slippery grid, 100², discount .99": partial(slippery_grid, 100, discount=0.99),
}
CHECKED_STATES = 2


def sets(states: int) -> dict[str, ibe.SideInformation]:
    """The states fill the rows of a square, which gives their points and their graph."""
    cells = np.column_stack(np.divmod(np.arange(states), isqrt(states)))
    graph = nx.grid_2d_graph(*(cells.max(axis=0) + 1).tolist()).subgraph(map(tuple, cells.tolist()))
    return {
        "KL": ibe.KullbackLeibler(0.1),
        "χ²": ibe.ChiSquare(0.2),
        "Value-aware": ibe.ValueAwareWasserstein(0.02),
        "Wasserstein, points": ibe.Wasserstein(0.3, cells),
        "Wasserstein, graph": ibe.Wasserstein(0.3, graph=nx.convert_node_labels_to_integers(graph, ordering="sorted")),
    }


def check(mdp: ibe.MDP, block: ibe.SideInformation, plan: ibe.Plan) -> None:
    states = np.random.default_rng(0).choice(np.flatnonzero(~mdp.terminal), CHECKED_STATES, replace=False)
    pairs = states * mdp.n_actions + plan.policy[states]
    rows = ibe.worst_case(mdp, plan.values, [block], pairs=pairs, solver=["highs", "ipopt"])
    others = mdp.kernel.multiply(~np.isin(np.arange(len(mdp.active)), pairs)[:, None])
    worth = action_values(mdp.with_kernel((rows + others).tocsr()), plan.values).ravel()
    if np.abs(worth[pairs] - plan.values[states]).max() > 2 * plan.error_bound + 1e-8:
        raise SystemExit(f"{block.block_name()}: the values are not a fixed point of the Pyomo block's backup.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int)
    jobs, names = parser.parse_args().jobs, list(sets(4))
    print(f"| Model | TV, ms | {' | '.join(names)} |\n|---|---|{'---|' * len(names)}")
    for name, make in MODELS.items():
        mdp, times = make(np.random.default_rng(0)), []
        for block in (ibe.TotalVariation(0.1), *sets(mdp.n_states).values()):
            call = partial(ibe.plan, mdp, [block], jobs=jobs)
            check(mdp, block, call())
            once = timeit.timeit(call, number=1)
            times.append(min([once, *timeit.repeat(call, number=1, repeat=int(0.5 / once))]))
        cells = [f"{1e3 * time:,.1f} ({time / times[0]:,.1f}×)" for time in times[1:]]
        print(f"| {name} | {1e3 * times[0]:.1f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
