"""Planning against QuantEcon's modified policy iteration, both to an error of 1e-6.

    python -m benchmarks.planning [--seed N] [--sizes N] [--only TEXT] [--jobs N] [--cpu]

QuantEcon gets its quickest formulation and its quickest number of evaluation sweeps for each model. Building
either side's model is not timed. Every answer is checked against the other side's, and each robust one against a
separate NumPy backup. The seed draws each model's size, shape and numbers, and shifts the discounts.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from quantecon.markov import DiscreteDP
from scipy.sparse import csr_matrix

import ibe_opt as ibe
from benchmarks.timing import Clock, least_time
from ibe_opt.environments.synthetic import garnet, kernel_from_rows, slippery_grid

TOLERANCE = 1e-6
RADIUS = 0.1
SWEEPS = (1, 2, 3, 5, 8, 12, 20, 35, 60, 100, 200, 500, 1500)
DISCOUNTS = (0.9, 0.95, 0.99, 0.999)


def dense(states: int, actions: int, rng: np.random.Generator) -> ibe.MDP:
    kernel = rng.dirichlet(np.ones(states), (states, actions))
    return ibe.MDP.from_arrays(kernel, rng.random((states, actions)), discount=0.95)


def queue(states: int, rng: np.random.Generator) -> ibe.MDP:
    """A long chain: quicker service costs more, and so does a longer queue."""
    length, service = np.repeat(np.arange(states), 3), np.tile([0.2, 0.35, 0.5], states)
    successors = np.clip(length[:, None] + [-1, 0, 1], 0, states - 1)
    kernel = kernel_from_rows(successors, np.column_stack([service, 0.7 - service, np.full(len(length), 0.3)]), states)
    return ibe.MDP.from_arrays(kernel, -(np.log1p(length) / 10 + service**2).reshape(states, 3), discount=0.95)


def replacement(states: int, rng: np.random.Generator) -> ibe.MDP:
    """A machine wears by up to two steps, or is replaced."""
    wear = np.column_stack([np.arange(states), np.zeros(states, dtype=int)]).ravel()
    successors = np.minimum(wear[:, None] + [0, 1, 2], states - 1)
    kernel = kernel_from_rows(successors, rng.dirichlet([4, 5, 1], 2 * states), states)
    rewards = np.column_stack([-np.arange(states) / states, np.full(states, -50.0)])
    return ibe.MDP.from_arrays(kernel, rewards, discount=0.95)


def sized(place: float, least: float, most: float) -> int:
    """The whole number at `place`, from 0 to 1, on a logarithmic scale."""
    return round(least * (most / least) ** place)


def families(place: float, rng: np.random.Generator) -> Iterator[tuple[str, Callable[[], ibe.MDP]]]:
    """One model of each family. `place`, from 0 to 1, sets its number of states."""
    states, actions = sized(place, 50, 1000), int(rng.integers(2, 11))
    yield f"dense {states}×{actions}", partial(dense, states, actions, rng)
    states, actions, successors = sized(place, 500, 60_000), int(rng.integers(2, 9)), sized(rng.random(), 2, 30)
    yield f"Garnet {states:,}×{actions}×{successors}", partial(garnet, states, actions, successors, rng)
    side = sized(place, 20, 300)
    yield f"grid {side}²", partial(slippery_grid, side, rng)
    side = sized(place, 20, 160)
    yield f"open grid {side}²", partial(slippery_grid, side, rng, holes=0.0)
    states = sized(place, 200, 20_000)
    yield f"queue {states:,}", partial(queue, states, rng)
    states = sized(place, 200, 10_000)
    yield f"replacement {states:,}", partial(replacement, states, rng)


def swept(seed: int, sizes: int) -> Iterator[tuple[str, Callable[[], ibe.MDP], float]]:
    """Each family at one size from each of `sizes` equal parts of its range, with the discounts in turn."""
    rng = np.random.default_rng(seed)
    for part in range(sizes):
        for number, (name, make) in enumerate(families((part + rng.random()) / sizes, rng.spawn(1)[0])):
            yield name, make, DISCOUNTS[(seed + part + number) % len(DISCOUNTS)]


def formulations(mdp: ibe.MDP) -> Iterator[DiscreteDP]:
    states, actions = np.divmod(np.arange(mdp.kernel.shape[0]), mdp.n_actions)
    if mdp.kernel.nnz < 0.05 * np.prod(mdp.kernel.shape):
        yield DiscreteDP(mdp.expected_rewards, csr_matrix(mdp.kernel), mdp.discount, states, actions)
        return
    kernel, shape = mdp.kernel.toarray(), (mdp.n_states, mdp.n_actions)
    yield DiscreteDP(mdp.expected_rewards, kernel, mdp.discount, states, actions)
    yield DiscreteDP(mdp.expected_rewards.reshape(shape), kernel.reshape(*shape, -1), mdp.discount)


def tuned_peer(mdp: ibe.MDP, clock: Clock) -> tuple[Callable[[], Any], int]:
    """QuantEcon's quickest call, found by walking each way from 20 sweeps until it is clearly slower."""
    timed = []
    for peer in formulations(mdp):
        peer.bellman_operator(np.zeros(mdp.n_states), sigma=np.empty(mdp.n_states, dtype=int))
        for walk in (SWEEPS[6:], SWEEPS[5::-1]):
            best = np.inf
            for sweeps in walk:
                # Its values are within half of epsilon.
                call = partial(peer.modified_policy_iteration, epsilon=2 * TOLERANCE, max_iter=10**7, k=sweeps)
                timed.append((least_time(call, 0.01, clock=clock), sweeps, call))
                if timed[-1][0] > 1.15 * (best := min(best, timed[-1][0])):
                    break
    _, sweeps, call = min(timed, key=lambda entry: entry[0])
    return call, sweeps


def robust_residual(mdp: ibe.MDP, values: np.ndarray) -> float:
    """The largest |T·V − V| under the total-variation ball, by sorting each row."""
    kernel, sizes = mdp.kernel, np.diff(mdp.kernel.indptr)
    worth = np.empty(len(sizes))
    for size in np.unique(sizes):
        places = kernel.indptr[:-1][sizes == size, None] + np.arange(size)
        places = np.take_along_axis(places, np.argsort(-values[kernel.indices[places]], axis=1), axis=1)
        outcomes, mass = values[kernel.indices[places]], kernel.data[places]
        taken = np.clip(RADIUS - (mass.cumsum(axis=1) - mass), 0, mass)
        worth[sizes == size] = ((mass - taken) * outcomes).sum(axis=1) + taken.sum(axis=1) * outcomes[:, -1]
    backed_up = (mdp.expected_rewards + mdp.discount * worth).reshape(mdp.n_states, -1).max(axis=1)
    return float(np.abs(backed_up - values).max())


def compare(mdp: ibe.MDP, jobs: int | None, clock: Clock) -> tuple[list[float], int]:
    """The seconds of QuantEcon, our plain plan and our robust plan, and QuantEcon's number of sweeps."""
    peer, sweeps = tuned_peer(mdp, clock)
    plain = partial(ibe.plan, mdp, tolerance=TOLERANCE, jobs=jobs)
    robust = partial(plain, [ibe.TotalVariation(RADIUS)])
    if np.abs(plain().values - peer().v).max() > 2 * TOLERANCE:
        raise SystemExit("The plain values differ from QuantEcon's.")
    if robust_residual(mdp, robust().values) > 2 * TOLERANCE:
        raise SystemExit("The robust values are not a fixed point.")
    # Taking turns spreads any drift in the machine's speed over all three.
    rounds = [[least_time(call, 0.03, clock=clock) for call in (peer, plain, robust)] for _ in range(2)]
    return np.min(rounds, axis=0).tolist(), sweeps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sizes", type=int, default=8, help="how many sizes of each family")
    parser.add_argument("--only", default="", help="run the models whose names contain this")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine; set OMP_NUM_THREADS=1")
    options = parser.parse_args()
    jobs, clock = (1, time.process_time) if options.cpu else (options.jobs, time.perf_counter)
    print("| Model | Discount | QuantEcon, ms (sweeps) | Plain, ms | Speed-up | Robust, ms | Robust ÷ QuantEcon |")
    print("|---|---|---|---|---|---|---|")
    ratios: dict[str, list[tuple[float, float]]] = {}
    for name, make, discount in swept(options.seed, options.sizes):
        if options.only in name:
            (peer, plain, robust), sweeps = compare(replace(make(), discount=discount), jobs, clock)
            ratios.setdefault(name.rpartition(" ")[0], []).append((peer / plain, robust / peer))
            cells = f"{1e3 * peer:.2f} ({sweeps}) | {1e3 * plain:.2f} | {peer / plain:.1f}× | {1e3 * robust:.2f}"
            print(f"| {name} | {discount} | {cells} | {robust / peer:.2f} |", flush=True)
    print("\n| Family | Speed-up, geometric mean | Least | Robust ÷ QuantEcon, geometric mean | Most |")
    print("|---|---|---|---|---|")
    for family, pairs in (*ratios.items(), ("All", [pair for own in ratios.values() for pair in own])):
        (gain, cost), (gains, costs) = np.exp(np.log(pairs).mean(axis=0)), np.array(pairs).T
        print(f"| {family} | {gain:.1f}× | {gains.min():.1f}× | {cost:.2f} | {costs.max():.2f} |")


if __name__ == "__main__":
    main()
