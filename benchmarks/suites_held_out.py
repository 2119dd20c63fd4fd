"""Shifts that were held out when the pooled estimator was first tuned. Its present terms were tuned on them too."""

from functools import partial

import numpy as np
from scipy.stats import poisson

from benchmarks.suites import DISCOUNT, Suite, Transfer, blended, built_in, reweighted, small_garnet
from ibe_opt import entries
from ibe_opt.environments.discretise import Discretisation, discretise
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.environments.synthetic import kernel_from_rows
from ibe_opt.mdp import MDP


def _inventory(rng: np.random.Generator) -> Transfer:
    """Order 0 to 5 units, up to a stock of 30, against Poisson demand whose mean changes."""

    def shop(mean: float) -> MDP:
        chances = np.tile(poisson.pmf(demand, mean) / poisson.cdf(demand[-1], mean), (len(stock), 1))
        return MDP.from_arrays(kernel_from_rows(left, chances, 31), rewards, discount=DISCOUNT)

    demand, orders = np.arange(13), np.arange(6)
    stock = np.minimum(np.arange(31)[:, None] + orders, 30).ravel()
    left = np.maximum(stock[:, None] - demand, 0)
    rewards = -0.15 * np.arange(31)[:, None] - 0.5 * orders - 1.0 * (orders > 0)
    rewards[0] -= 12
    return shop(2.0), shop(rng.uniform(2.8, 4.0))


def _queue(rng: np.random.Generator) -> Transfer:
    """Three service speeds. Arrivals rise, and the fastest server is slower than the source says."""

    def line(arrival: float, service: list[float]) -> MDP:
        down = np.tile(service, 40)
        chances = np.column_stack([down, 1 - down - arrival, np.full(120, arrival)])
        moves = np.clip(np.repeat(np.arange(40), 3)[:, None] + (-1, 0, 1), 0, 39)
        costs = 0.3 * np.arange(40)[:, None] + (0.0, 0.6, 1.5)
        return MDP.from_arrays(kernel_from_rows(moves, chances, 40), costs=costs, discount=DISCOUNT)

    return line(0.2, [0.15, 0.3, 0.55]), line(rng.uniform(0.25, 0.4), [0.15, 0.33, rng.uniform(0.35, 0.45)])


def _source_from_a_log(rng: np.random.Generator) -> Transfer:
    truth = small_garnet(rng, successors=10)
    counts = simulate_counts(truth, rng, per_pair=15)
    return reweighted(truth.with_kernel(counts), counts.data), truth


def _swapped_actions(rng: np.random.Generator) -> Transfer:
    """Two actions trade places in a third of the states."""
    source, pairs = small_garnet(rng), np.arange(200).reshape(50, 4)
    swapped = rng.random(50) < 1 / 3
    pairs[swapped] = pairs[swapped][:, [1, 0, 2, 3]]
    return source, source.with_kernel(entries.as_matrix("kernel", source.kernel[pairs.ravel()]))


def _dense(share: float, rng: np.random.Generator) -> Transfer:
    rewards = rng.random((30, 3))
    source, other = (MDP.from_arrays(rng.dirichlet([0.2] * 30, (30, 3)), rewards, discount=DISCOUNT) for _ in range(2))
    return source, blended(source, other, share)


def _same_successors_unrelated(rng: np.random.Generator) -> Transfer:
    source = small_garnet(rng)
    return source, reweighted(source, rng.exponential(size=source.kernel.nnz) ** 2)


def _frozen_lake(source_rate: float, rng: np.random.Generator) -> Transfer:
    lake = partial(MDP.from_gymnasium, "FrozenLake8x8-v1", discount=0.99)
    return lake(kwargs={"success_rate": source_rate}), lake(kwargs={"success_rate": rng.uniform(0.4, 0.7)})


def _heavier_pendulum(rng: np.random.Generator) -> Transfer:
    source = discretise("Pendulum-v1", Discretisation(bins=15, actions=3), discount=DISCOUNT)
    heavier = Discretisation(parameters={"m": rng.uniform(1.3, 2.0), "g": rng.uniform(7, 13)})
    return source.mdp, discretise("Pendulum-v1", heavier, discount=DISCOUNT, like=source).mdp


HELD_OUT: Suite = {
    "inventory": _inventory,
    "queue": _queue,
    "source from a log": _source_from_a_log,
    "swapped actions": _swapped_actions,
    "dense, half redrawn": partial(_dense, 0.5),
    "dense, unrelated": partial(_dense, 1.0),
    "same successors, unrelated": _same_successors_unrelated,
    "FrozenLake 8x8": partial(_frozen_lake, 0.9),
    "FrozenLake 8x8, deterministic": partial(_frozen_lake, 1.0),
    "heavier pendulum": _heavier_pendulum,
    "cartpole_lds": partial(built_in, "cartpole_lds"),
}
