"""Planning under the sets that are solved through their duals, against planning under total variation;
and sets by state, against the same by pair.

    python -m benchmarks.planning_sets [--jobs N] [--cpu] [--only pair|state]

Each time is for a whole call of `plan` at its default accuracy, so the value-aware one includes the plain plan that
places the states. Each answer is checked on a sample of states against the Pyomo block, solved by HiGHS or Ipopt.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from math import isqrt
from typing import Any

import networkx as nx
import numpy as np

import ibe_opt as ibe
from benchmarks.timing import Clock, least_time
from ibe_opt.environments.synthetic import garnet, slippery_grid
from ibe_opt.planning import action_values

MODELS = {
    "Dense, 240 states and 5 actions": partial(garnet, 240, 5, 240, discount=0.95),
    "Garnet, 10,000 states, 10 successors": partial(garnet, 10_000, 4, 10, discount=0.95),
    "Garnet, 2,000 states, 100 successors": partial(garnet, 2000, 4, 100, discount=0.95),
    "Slippery grid, 100², discount .99": partial(slippery_grid, 100, discount=0.99),
}
BALLS = {"TV": ibe.TotalVariation(0.1), "KL": ibe.KullbackLeibler(0.1), "χ²": ibe.ChiSquare(0.2)}
CHECKED_STATES = 2


def sets(states: int) -> dict[str, ibe.SideInformation]:
    """The states fill the rows of a square, which gives their points and their graph."""
    cells = np.column_stack(np.divmod(np.arange(states), isqrt(states)))
    graph = nx.grid_2d_graph(*(cells.max(axis=0) + 1).tolist()).subgraph(map(tuple, cells.tolist()))
    return {
        "KL": BALLS["KL"],
        "χ²": BALLS["χ²"],
        "Value-aware": ibe.ValueAwareWasserstein(0.02),
        "Wasserstein, points": ibe.Wasserstein(0.3, cells),
        "Wasserstein, graph": ibe.Wasserstein(0.3, graph=nx.convert_node_labels_to_integers(graph, ordering="sorted")),
    }


def backed_up(mdp: ibe.MDP, block: ibe.SideInformation, plan: ibe.Plan, pairs: np.ndarray, policy: Any) -> np.ndarray:
    """(S·A,): the action values, with the rows of `pairs` chosen by HiGHS or Ipopt."""
    rows = ibe.worst_case(mdp, plan.values, [block], pairs=pairs, policy=policy, solver=["highs", "ipopt"])
    others = mdp.kernel.multiply(~np.isin(np.arange(len(mdp.active)), pairs)[:, None])
    return action_values(mdp.with_kernel((rows + others).tocsr()), plan.values).ravel()


def check(mdp: ibe.MDP, block: ibe.SideInformation, plan: ibe.Plan) -> None:
    states = np.random.default_rng(0).choice(np.flatnonzero(~mdp.terminal), CHECKED_STATES, replace=False)
    pairs = states * mdp.n_actions + plan.policy[states]
    worth = backed_up(mdp, block, plan, pairs, None)
    if np.abs(worth[pairs] - plan.values[states]).max() > 2 * plan.error_bound + 1e-8:
        raise SystemExit(f"{block.block_name()}: the values are not a fixed point of the Pyomo block's backup.")


def check_by_state(mdp: ibe.MDP, block: ibe.SideInformation, plan: ibe.Plan) -> None:
    states = np.random.default_rng(0).choice(np.flatnonzero(np.count_nonzero(plan.policy, axis=1) > 1), CHECKED_STATES)
    pairs = np.unique(states[:, None] * mdp.n_actions + np.arange(mdp.n_actions))
    block = replace(block, where={"state": states.tolist()})
    # Nature can hold every action to the state's value, and the plan's mix no lower.
    for policy in (None, plan.policy):
        worth = backed_up(mdp, block, plan, pairs, policy).reshape(-1, mdp.n_actions)[states]
        value = worth.max(axis=1) if policy is None else (policy[states] * worth).sum(axis=1)
        if np.abs(value - plan.values[states]).max() > 2 * plan.error_bound + 1e-8:
            raise SystemExit(f"{block.block_name()}: the values by state are not those of the Pyomo model's game.")


def timed(mdp: ibe.MDP, block: ibe.SideInformation, jobs: int | None, clock: Clock) -> float:
    call = partial(ibe.plan, mdp, [block], jobs=jobs)
    (check_by_state if block.is_by_state else check)(mdp, block, call())
    return least_time(call, 0.5, clock=clock)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--only", choices=("pair", "state"), help="print one of the two tables")
    parser.add_argument("--cpu", action="store_true", help="count one thread's CPU time, for a busy machine")
    options, names = parser.parse_args(), list(sets(4))
    timing = (1, time.process_time) if options.cpu else (options.jobs, time.perf_counter)
    models = {name: make(np.random.default_rng(0)) for name, make in MODELS.items()}
    if options.only != "state":
        print(f"| Model | TV, ms | {' | '.join(names)} |\n|---|---|{'---|' * len(names)}")
        for name, mdp in models.items():
            first, *times = (timed(mdp, block, *timing) for block in (BALLS["TV"], *sets(mdp.n_states).values()))
            cells = [f"{1e3 * own:,.1f} ({own / first:,.1f}×)" for own in times]
            print(f"| {name} | {1e3 * first:.1f} | {' | '.join(cells)} |", flush=True)
    if options.only != "pair":
        print(f"\n| By state, ms (÷ by pair) | {' | '.join(BALLS)} |\n|---|{'---|' * len(BALLS)}")
        for name, mdp in models.items():
            both = [
                [timed(mdp, replace(ball, per=per), *timing) for per in ("pair", "state")] for ball in BALLS.values()
            ]
            cells = [f"{1e3 * by_state:,.1f} ({by_state / by_pair:.1f}×)" for by_pair, by_state in both]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
