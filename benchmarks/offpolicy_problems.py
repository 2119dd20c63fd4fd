"""Problems for off-policy evaluation. Each draws a log, and knows the policy's true value.

The intervals were designed on `RARE` and `ORDINARY`. `HELD_OUT` had no part in that.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

import ibe_opt as ibe
from ibe_opt.meta.grid import grid_task
from ibe_opt.meta.settings import Grid
from ibe_opt.offpolicy import Episodes, simulate_episodes

DISCOUNT, HORIZON = 0.95, 15
# A radius of 0 pins the critic to the source, however much is logged.
PINNED = {"side_information": [ibe.TotalVariation(0.0)], "method": "mle"}

Generator = np.random.Generator


@dataclass(frozen=True)
class Trial:
    source: ibe.MDP
    policy: Any
    log: Episodes
    truth: float
    options: dict[str, Any] = field(default_factory=dict)


Problem = Callable[[Generator], Trial]


def trial(
    source: ibe.MDP, target: ibe.MDP, behaviour: Any, policy: Any, episodes: int, rng: Generator, cut: int | None = None
) -> Trial:
    log = simulate_episodes(target, behaviour, episodes, rng, max_steps=cut)
    return Trial(source, policy, log, ibe.evaluate(target, policy, jobs=1).value)


def pinned(problem: Problem) -> Problem:
    return lambda rng: replace(problem(rng), options=PINNED)


def without_propensities(problem: Problem) -> Problem:
    def draw(rng: Generator) -> Trial:
        drawn = problem(rng)
        return replace(drawn, log=replace(drawn.log, propensities=np.full(len(drawn.log.pairs), np.nan)))

    return draw


def nearly_greedy(mdp: ibe.MDP, exploration: float) -> np.ndarray:
    best = ibe.plan(replace(mdp, horizon=None), jobs=1).policy
    shares = (1 - exploration) * np.eye(mdp.n_actions)[best] + exploration / mdp.n_actions
    shares *= mdp.available
    return shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)


def machine(
    rng: Generator,
    chance: float = 0.002,
    believed: float = 1e-4,
    episodes: int = 30,
    runs: float = 1.0,
    horizon: int | None = 20,
    paid: str = "costs",
    lasts: float = 0.0,
) -> Trial:
    """Running costs 1 and may lead to a breakdown that costs 1,000 a step. The log runs with the chance `runs`.

    A breakdown goes on with the chance `lasts`, which the source has as 0.
    """

    def model(p: float, stay: float) -> ibe.MDP:
        kernel, amounts = [[[1 - p, p], [1, 0]], [[1 - stay, stay]] * 2], {paid: [[1, 3], [1000, 1000]]}
        return ibe.MDP.from_arrays(kernel, discount=DISCOUNT, horizon=horizon, initial=0, **amounts)

    return trial(model(believed, 0), model(chance, lasts), [[runs, 1 - runs], [1, 0]], [0, 0], episodes, rng, cut=20)


def ladder(rng: Generator, episodes: int = 200) -> Trial:
    """The policy climbs 8 rungs to a prize, and the log tosses a coin. The top rungs slip more than the source says."""

    def model(grip: float) -> ibe.MDP:
        kernel, rungs = np.zeros((9, 2, 9)), np.arange(9)
        holds = np.where(rungs > 4, grip, 0.95)
        kernel[:, 0, 0], kernel[:, 1, 0], kernel[rungs, 1, np.minimum(rungs + 1, 8)] = 1, 1 - holds, holds
        return ibe.MDP.from_arrays(kernel, np.outer(rungs == 8, [1.0, 1.0]), discount=1, horizon=14, initial=0)

    return trial(model(0.95), model(0.4), [[0.5, 0.5]] * 9, [1] * 9, episodes, rng)


def delivery(rng: Generator, chance: float = 0.004, episodes: int = 60) -> Trial:
    """Discount 1: five legs, on each of which the fast road may end in a crash that costs 500."""

    def model(p: float) -> ibe.MDP:
        kernel, costs = np.zeros((2, 7, 2, 7))
        for leg in range(5):
            kernel[leg, 0, [leg, leg + 1, 6]], kernel[leg, 1, [leg, leg + 1]] = (0.1, 0.9 - p, p), (0.4, 0.6)
        costs[:], costs[:, :, 6] = 1, 500
        return ibe.MDP.from_arrays(kernel, costs=costs, discount=1, terminal=[5, 6], initial=0)

    return trial(model(1e-4), model(chance), [[0.8, 0.2]] * 7, [0] * 7, episodes, rng)


def lottery(rng: Generator, chance: float = 0.03, episodes: int = 200) -> Trial:
    """One decision. The policy buys a ticket that may win 100, and one logged episode in five does so."""

    def model(p: float) -> ibe.MDP:
        kernel, rewards = np.zeros((2, 3, 2, 3))
        kernel[0], rewards[0, 1, 2] = [[0, 1, 0], [0, 1 - p, p]], 100
        return ibe.MDP.from_arrays(kernel, rewards, discount=1, terminal=[1, 2], initial=0)

    return trial(model(0.001), model(chance), [[0.8, 0.2]] * 3, [1] * 3, episodes, rng)


def grid_scene(rng: Generator) -> tuple[ibe.MDP, ibe.MDP, np.ndarray, np.ndarray]:
    """A source and a target with the goal (5, 5), a 0.4-greedy logging policy for (4, 5), and a 0.2-greedy policy."""
    source, target = (grid_task(Grid(spread=3.0), [5, 5], DISCOUNT, rng) for _ in range(2))
    elsewhere = replace(target, rewards=grid_task(Grid(), [4, 5], DISCOUNT, rng).rewards)
    return source, target, nearly_greedy(elsewhere, 0.4), nearly_greedy(target, 0.2)


def grid(
    rng: Generator, episodes: int = 200, on_policy: bool = False, turned: bool = False, horizon: int | None = HORIZON
) -> Trial:
    """Off policy, the weights are heavy-tailed. The `turned` source turns half of all moves by 90°."""
    source, target, behaviour, policy = grid_scene(rng)
    source = grid_task(Grid(steering=0.5, spread=0), [5, 5], DISCOUNT, rng) if turned else source
    source, target = (replace(mdp, horizon=horizon) for mdp in (source, target))
    return trial(source, target, policy if on_policy else behaviour, policy, episodes, rng, cut=HORIZON)


def dense(rng: Generator, episodes: int = 100) -> Trial:
    """Six states, two actions, five steps, mild weights and an unrelated source."""
    rewards = rng.normal(size=(6, 2))
    source, target = (
        ibe.MDP.from_arrays(rng.dirichlet([1] * 6, (6, 2)), rewards, discount=0.9, horizon=5) for _ in range(2)
    )
    return trial(source, target, rng.dirichlet([8, 8], 6), rng.dirichlet([2, 2], 6), episodes, rng)


def hidden_state(rng: Generator, episodes: int = 300) -> Trial:
    """The logged states are not Markov: each episode follows one of two kernels, and the log does not say which."""
    kernels, rewards = rng.dirichlet([0.5] * 4, (3, 4, 2)), rng.normal(size=(4, 2))
    whole = np.zeros((8, 2, 8))
    whole[:4, :, :4], whole[4:, :, 4:] = kernels[:2]
    target = ibe.MDP.from_arrays(whole, np.tile(rewards, (2, 1)), discount=DISCOUNT, horizon=8)
    behaviour, policy = rng.dirichlet([8, 8], 4), rng.dirichlet([2, 2], 4)
    drawn = trial(target, target, np.tile(behaviour, (2, 1)), np.tile(policy, (2, 1)), episodes, rng)
    log = replace(drawn.log, pairs=drawn.log.pairs % 8, next_states=drawn.log.next_states % 4)
    return Trial(ibe.MDP.from_arrays(kernels[2], rewards, discount=DISCOUNT, horizon=8), policy, log, drawn.truth)


@cache
def _gymnasium(name: str, key: str, before: Any, after: Any, exploration: float) -> tuple[Any, ...]:
    source, target = (ibe.MDP.from_gymnasium(name, discount=0.99, kwargs={key: value}) for value in (before, after))
    policy = ibe.plan(source, jobs=1).policy
    return source, target, nearly_greedy(source, exploration), policy, ibe.evaluate(target, policy, jobs=1).value


def gymnasium(setting: tuple[Any, ...], rng: Generator, episodes: int = 200) -> Trial:
    """The source's own policy, logged with some random actions."""
    source, target, behaviour, policy, truth = _gymnasium(*setting)
    return Trial(source, policy, simulate_episodes(target, behaviour, episodes, rng, max_steps=100), truth)


def garnet(rng: Generator, episodes: int = 100, hazard: float = 0.0) -> Trial:
    """40 states with 4 successors a pair. With a `hazard`, a third of the pairs may fall into a costly last state."""
    successors, rewards = rng.random((41, 3, 40)).argsort(axis=2)[:, :, :4], rng.random((41, 3))
    risky, rewards[40] = rng.random((41, 3)) < 1 / 3, -300 if hazard else 0

    def model(p: float) -> ibe.MDP:
        kernel = np.zeros((41, 3, 41))
        np.put_along_axis(kernel, successors, rng.dirichlet([2] * 4, (41, 3)) * (1 - p * risky[..., None]), axis=2)
        kernel[:, :, 40] = p * risky
        return ibe.MDP.from_arrays(kernel, rewards, discount=0.9, horizon=10, initial=0)

    source, target = model(hazard / 30), model(hazard)
    return trial(source, target, nearly_greedy(source, 0.4), nearly_greedy(source, 0.1), episodes, rng)


def patients(rng: Generator, episodes: int = 40) -> Trial:
    """Years of life, discounted by 3%, from five years of follow-up. The source has deaths ten times too rare."""

    def model(risk: float) -> ibe.MDP:
        kernel = [[[0.9 - risk, 0.1, risk]], [[0.2, 0.8 - 3 * risk, 3 * risk]], [[0, 0, 0]]]
        return ibe.MDP.from_arrays(kernel, [1, 0.7, 0], discount=0.97, terminal=[2], initial=0)

    return trial(model(0.0008), model(0.008), [0] * 3, [0] * 3, episodes, rng, cut=5)


def queue(rng: Generator, episodes: int = 50) -> Trial:
    """A queue of up to 8, whose overflow costs 200. Arrivals are commoner than the source says."""

    def model(arrival: float) -> ibe.MDP:
        kernel, costs = np.zeros((9, 2, 9)), np.add.outer(0.1 * np.arange(9), [0, 0.3])
        for length, (action, service) in ((n, a) for n in range(9) for a in enumerate((0.4, 0.55))):
            moves = np.clip([length - 1, length, length + 1], 0, 8)
            np.add.at(kernel[length, action], moves, (service, 1 - service - arrival, arrival))
        costs[8] += 200
        return ibe.MDP.from_arrays(kernel, costs=costs, discount=0.98, horizon=30, initial=0)

    policy = np.eye(2)[(np.arange(9) > 3).astype(int)]
    return trial(model(0.15), model(0.33), 0.9 * policy + 0.05, policy, episodes, rng)


def noisy_rewards(rng: Generator, episodes: int = 100) -> Trial:
    """Logged rewards have skewed noise with mean 0, of which the model says nothing."""
    drawn = dense(rng, episodes)
    noise = rng.lognormal(size=len(drawn.log.pairs)) - np.exp(0.5)
    return replace(drawn, log=replace(drawn.log, rewards=drawn.log.rewards - noise))


RARE: dict[str, Problem] = {
    "machine, 1.2 breakdowns expected": machine,
    "machine, 3 expected": partial(machine, chance=0.005),
    "machine, 6 expected": partial(machine, chance=0.01),
    "machine, 40 expected, 1,000 episodes": partial(machine, episodes=1000),
    "machine, 5 episodes": partial(machine, chance=0.02, episodes=5),
    "machine, gains": partial(machine, chance=0.004, paid="rewards"),
    "machine, source without breakdowns": partial(machine, chance=0.004, believed=0),
    "machine, source with too many": partial(machine, believed=0.05),
    "machine, breakdowns last longer than the source says": partial(machine, lasts=0.8),
    "machine, no horizon": partial(machine, chance=0.004, horizon=None),
    "machine, off policy": partial(machine, episodes=100, runs=0.85),
    "machine, off policy, pinned critic": pinned(partial(machine, episodes=200, runs=0.8)),
    "machine, estimated propensities": without_propensities(partial(machine, episodes=100, runs=0.85)),
    "delivery, discount 1": delivery,
    "lottery": lottery,
    "ladder": ladder,
}
ORDINARY: dict[str, Problem] = {
    "grid": grid,
    "grid, wrong source": partial(grid, turned=True),
    "grid, critic pinned to a wrong source": pinned(partial(grid, turned=True)),
    "grid, estimated propensities": without_propensities(grid),
    "grid, no horizon": partial(grid, horizon=None),
    "grid, on policy": partial(grid, on_policy=True),
    "dense, 10 episodes": partial(dense, episodes=10),
    "dense, 100 episodes": dense,
    "dense, 3,000 episodes": partial(dense, episodes=3000),
    "hidden state": hidden_state,
    "Taxi, dry to rainy": partial(gymnasium, ("Taxi-v4", "is_rainy", False, True, 0.2)),
}
HELD_OUT: dict[str, Problem] = {
    "FrozenLake, 0.9 to 0.6": partial(gymnasium, ("FrozenLake-v1", "success_rate", 0.9, 0.6, 0.2)),
    "FrozenLake, 1 to 0.99, 50 episodes": partial(
        gymnasium, ("FrozenLake-v1", "success_rate", 1.0, 0.99, 0.1), episodes=50
    ),
    "Garnet": garnet,
    "Garnet with a hazard": partial(garnet, hazard=0.008),
    "patients": patients,
    "queue": queue,
    "noisy rewards": noisy_rewards,
}
