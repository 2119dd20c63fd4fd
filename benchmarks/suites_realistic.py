"""Transfers of the kinds that users bring: a model of a real process, a target that differs for a physical reason,
and the coordinates that a table of states would give. Each is drawn from a generator.

The estimator and the decision rule were tuned on `TUNED`, never on `SET_ASIDE`.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.stats import binom, nbinom, norm, poisson

import ibe_opt as ibe
from benchmarks.suites import DISCOUNT, reweighted, small_garnet
from ibe_opt.arrays import Floats, Ints
from ibe_opt.environments.discretise import Discretisation, Discretised, discretise
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.environments.synthetic import kernel_from_rows, slippery_grid
from ibe_opt.parts.logged import Counts
from ibe_opt.policy import uniform_policy

# Samples of every pair, or episodes of the source's policy.
LOGS = (1, 5, 25, "episodes")
_EPISODE_STEPS = 50


class Problem(NamedTuple):
    source: ibe.MDP
    truth: ibe.MDP
    features: Floats


class Transfer:
    """A problem with its source's policy, `baseline`, and the true values that regret is measured between."""

    def __init__(self, name: str, seed: int) -> None:
        self._seed = [seed, list(PROBLEMS).index(name)]
        self.source, self.truth, self.features = PROBLEMS[name](np.random.default_rng(self._seed))
        self.baseline = ibe.plan(self.source, jobs=1).policy
        self.best = ibe.plan(self.truth, jobs=1).value
        self.random = self.value(uniform_policy(self.truth))

    def value(self, policy: np.ndarray) -> float:
        return ibe.evaluate(self.truth, policy, jobs=1).value

    def regret(self, policy: np.ndarray) -> float:
        """0 for the optimal policy, and 100 for the uniformly random one."""
        return 100 * (self.best - self.value(policy)) / (self.best - self.random)

    def log(self, kind: int | str) -> Counts:
        """One of `LOGS`. Episodes that run their full length total five steps for each pair."""
        rng = np.random.default_rng([*self._seed, LOGS.index(kind)])
        if isinstance(kind, int):
            return simulate_counts(self.truth, rng, per_pair=kind)
        episodes = max(10, int(5 * self.truth.active.sum()) // _EPISODE_STEPS)
        return simulate_counts(self.truth, rng, episodes=episodes, policy=self.baseline, max_steps=_EPISODE_STEPS)


def _model(successors: Ints, chances: Floats, **rest: object) -> ibe.MDP:
    """From arrays that broadcast to (S, A, outcomes). Outcomes rarer than 1e-4 are left out, as a modeller would."""
    successors, chances = np.broadcast_arrays(successors, np.where(chances < 1e-4, 0, chances))
    states, _, width = successors.shape
    chances = chances / chances.sum(axis=2, keepdims=True)
    kernel = kernel_from_rows(successors.reshape(-1, width), chances.reshape(-1, width), states)
    kernel.eliminate_zeros()
    return ibe.MDP.from_arrays(kernel, **{"discount": DISCOUNT} | rest)


def _lattice(*sides: int) -> Ints:
    return np.array(list(product(*map(range, sides))))


def _inventory(rng: np.random.Generator) -> Problem:
    """Order 0 to 10 units in pairs. Demand is higher and more erratic than the source's."""
    stock, orders, demand = np.arange(31)[:, None], 2 * np.arange(6), np.arange(20)
    left = np.maximum(np.minimum(stock + orders, 30)[..., None] - demand, 0)
    costs = 0.15 * stock + 0.3 * orders + 1.5 * (orders > 0) + 12 * (stock == 0)
    erratic = nbinom.pmf(demand, 12, 12 / (12 + rng.uniform(3.6, 4.8)))
    return Problem(_model(left, poisson.pmf(demand, 3), costs=costs), _model(left, erratic, costs=costs), stock)


def _queue(rng: np.random.Generator) -> Problem:
    """Three service speeds. Arrivals rise, and the fastest server is slower than the source says."""
    length = np.arange(30)[:, None]

    def line(arrival: float, service: Floats) -> ibe.MDP:
        chances = np.column_stack([service, 1 - service - arrival, np.full(3, arrival)])
        successors, costs = np.clip(length[..., None] + (-1, 0, 1), 0, 29), 0.25 * length + (0, 0.6, 1.5)
        return _model(successors, chances, costs=costs, discount=0.99, initial=0)

    slower = np.array([0.15, 0.3, rng.uniform(0.45, 0.52)])
    return Problem(line(0.2, np.array([0.15, 0.3, 0.55])), line(rng.uniform(0.25, 0.35), slower), length)


def _maintenance(rng: np.random.Generator) -> Problem:
    """Run, service or replace a machine whose last level of wear is failure. It wears faster, above all when old."""
    wear, steps = np.arange(25)[:, None], np.arange(8)
    after = np.hstack([wear, np.where(wear < 24, np.maximum(wear - 4, 0), 24), 0 * wear])[..., None]
    costs = 0.02 * wear + (0, 4, 9) + 40 * (wear == 24)

    def machine(rate: float, ageing: float) -> ibe.MDP:
        return _model(np.minimum(after + steps, 24), poisson.pmf(steps, rate + ageing * after), costs=costs, initial=0)

    return Problem(machine(0.5, 0.01), machine(rng.uniform(0.7, 1.0), rng.uniform(0.04, 0.1)), wear)


def _grid(slips: tuple[float, float], wind: Floats | float, rng: np.random.Generator) -> Problem:
    layout = rng.integers(2**31)
    source, truth = (
        slippery_grid(9, np.random.default_rng(layout), DISCOUNT, holes=0.12, slip=slip, wind=blown)
        for slip, blown in zip(slips, (0, wind), strict=True)
    )
    return Problem(source, truth, _lattice(9, 9))


def _wind(rng: np.random.Generator) -> Problem:
    """A wind that the source lacks, strongest along one column."""
    return _grid((0.1, 0.15), rng.uniform(0.25, 0.4) * np.exp(-(((np.arange(9) - rng.uniform(2, 6)) / 2.5) ** 2)), rng)


def _local_change(rng: np.random.Generator) -> Problem:
    """A strong draught in one 3 × 3 patch."""
    patch = (np.abs(_lattice(9, 9) - rng.integers(3, 7, 2)).max(axis=1) <= 1).reshape(9, 9)
    return _grid((0.2, 0.2), 0.6 * patch, rng)


def _no_change(rng: np.random.Generator) -> Problem:
    return _grid((0.2, 0.2), 0.0, rng)


@cache
def _taxi_in(rainy: bool) -> ibe.MDP:
    return ibe.MDP.from_gymnasium("Taxi-v4", discount=DISCOUNT, kwargs={"is_rainy": rainy})


def _taxi(rng: np.random.Generator) -> Problem:
    """Rain makes a deterministic taxi skid."""
    source = _taxi_in(False)
    features = np.pad(_lattice(5, 5, 5, 4), ((0, source.n_states - 500), (0, 0)))
    return Problem(source, _taxi_in(True), features)


@cache
def _discretised(name: str, bins: tuple[int, ...], actions: int | None) -> Discretised:
    return discretise(name, Discretisation(bins=list(bins), actions=actions), discount=DISCOUNT)


def _simulator(
    name: str, bins: tuple[int, ...], actions: int | None, rng: np.random.Generator, **ranges: tuple[float, float]
) -> Problem:
    source = _discretised(name, bins, actions)
    changed = Discretisation(
        {key: rng.uniform(*ends) for key, ends in ranges.items()}, seed=int(rng.integers(1, 2**31))
    )
    return Problem(source.mdp, discretise(name, changed, discount=DISCOUNT, like=source).mdp, source.features)


def _health(rng: np.random.Generator) -> Problem:
    """Severity and frailty under four doses, until death. Here high doses help less, and kill more of the frail."""
    features, dose = _lattice(10, 4), np.arange(4)
    severity, frailty = features.T[..., None]
    moves = _lattice(3, 2) - (1, 0)
    onward = 4 * np.clip(severity + moves[:, 0], 0, 9) + np.minimum(frailty + moves[:, 1], 3)
    successors = np.pad(onward, ((0, 1), (0, 1)), constant_values=40)[:, None]
    quality = np.pad(1 - 0.06 * severity - 0.05 * frailty - 0.01 * dose, ((0, 1), (0, 0)))

    def cohort(benefit: float, toxicity: float) -> ibe.MDP:
        better, worse = 0.1 + benefit * dose, 0.3 - 0.4 * benefit * dose
        death = 1 / (1 + np.exp(4.2 - 0.3 * severity - 0.2 * frailty - toxicity * dose * (1 + frailty)))[..., None]
        alive = np.kron(np.column_stack([better, 1 - better - worse, worse]), (0.95, 0.05))
        chances = np.pad(np.concatenate([(1 - death) * alive, death], axis=2), ((0, 1), (0, 0), (0, 0)), "edge")
        return _model(successors, chances, rewards=quality, terminal=[40], discount=0.97)

    truth = cohort(rng.uniform(0.1, 0.12), rng.uniform(0.05, 0.08))
    return Problem(cohort(0.12, 0.02), truth, np.pad(features, ((0, 1), (0, 0))))


def _meaningless_coordinates(rng: np.random.Generator) -> Problem:
    source = small_garnet(rng)
    truth = reweighted(source, source.kernel.data * rng.lognormal(0, 0.6, source.kernel.nnz))
    return Problem(source, truth, rng.permutation(_lattice(10, 5)))


def _reservoir(rng: np.random.Generator) -> Problem:
    """Release water through four seasons. The wet ones are drier than the source says."""
    features, release, inflow = _lattice(20, 4), np.arange(5), np.arange(14)
    level, season = features.T[..., None]
    released = np.minimum(release, level)
    successors = 4 * np.minimum((level - released)[..., None] + inflow, 19) + (season[..., None] + 1) % 4
    rewards = np.sqrt(released) * np.array([1, 1.2, 2, 1.2])[season] - 3 * (level == 19) - 2 * (level < 2)

    def dam(means: Floats) -> ibe.MDP:
        return _model(successors, poisson.pmf(inflow, means[season][..., None]), rewards=rewards)

    means = np.array([4, 2.5, 0.7, 2])
    return Problem(dam(means), dam(means * rng.uniform((0.5, 0.5, 0.8, 0.8), (0.75, 0.9, 1.2, 1.2))), features)


def _two_queues(rng: np.random.Generator) -> Problem:
    """One server chooses between two queues. The second's jobs are slower and more frequent than the source says."""
    features = _lattice(9, 9)
    moves = np.array([(1, 0), (0, 1), (-1, 0), (0, -1), (0, 0)])
    successors = (np.clip(features[:, None] + moves, 0, 8) @ (9, 1))[:, None]
    costs = (features @ (1, 1.3))[:, None] + np.zeros(2)

    def shop(arrivals: tuple[float, float], service: tuple[float, float]) -> ibe.MDP:
        events = np.hstack([np.tile(arrivals, (2, 1)), np.diag(service)])
        return _model(successors, np.column_stack([events, 1 - events.sum(axis=1)]), costs=costs)

    truth = shop((0.15, rng.uniform(0.15, 0.22)), (rng.uniform(0.45, 0.5), rng.uniform(0.3, 0.38)))
    return Problem(shop((0.15, 0.15), (0.45, 0.45)), truth, features)


def _fishery(rng: np.random.Generator) -> Problem:
    """Harvest a share of a stock that grows more slowly, and less steadily, than the source says."""
    stock, share = np.arange(40)[:, None], np.linspace(0, 0.4, 5)
    kept = (stock * (1 - share))[..., None]

    def sea(growth: float, noise: float) -> ibe.MDP:
        mean = 0.3 + kept * (1 + growth * (1 - kept / 36))
        below = norm.cdf(np.arange(39) + 0.5, mean, 0.5 + noise * mean)
        return _model(np.arange(40), np.diff(below, prepend=0, append=1), rewards=stock * share - 4 * share)

    return Problem(sea(0.6, 0.06), sea(rng.uniform(0.25, 0.42), rng.uniform(0.06, 0.11)), stock)


def _bookings(rng: np.random.Generator) -> Problem:
    """Price 12 seats over 10 periods, at discount 1. Customers mind high prices more than the source says."""
    features, prices, sold = _lattice(10, 13), np.array([4, 6, 8, 10]), np.arange(5)
    period, seats = features.T[..., None, None]
    successors = np.where(period < 9, 13 * (period + 1) + np.maximum(seats - sold, 0), 130)
    # Keyed by the two states, so that every move has a reward.
    revenue = np.maximum(seats - np.append(features[:, 1], 13), 0) * prices[:, None]
    padded = partial(np.pad, pad_width=((0, 1), (0, 0), (0, 0)), mode="edge")

    def market(interest: float, aversion: float) -> ibe.MDP:
        buying = np.minimum(interest * (1 + 0.05 * period) * np.exp(-aversion * (prices[:, None] - 4)), 1)
        chances = padded(binom.pmf(sold, 4, buying))
        return _model(padded(successors), chances, rewards=padded(revenue), terminal=[130], discount=1, initial=12)

    truth = market(rng.uniform(0.45, 0.6), rng.uniform(0.15, 0.2))
    return Problem(market(0.55, 0.13), truth, np.pad(features, ((0, 1), (0, 0))))


def _icy_cliff(rng: np.random.Generator) -> Problem:
    """A walker beside a cliff, whom the source takes to be nearly sure-footed."""
    features, headings = _lattice(5, 10), np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
    reached = np.clip(features[:, None] + headings, 0, (4, 9)) @ (10, 1)
    successors = reached[:, (np.arange(4)[:, None] + (0, 1, 3)) % 4]
    fallen = (np.arange(50) > 40) & (np.arange(50) < 49)
    successors[fallen] = 40
    costs = np.where(fallen, 25.0, 1.0)[:, None] + np.zeros(4)

    def walker(slip: float) -> ibe.MDP:
        return _model(successors, np.array([1 - slip, slip / 2, slip / 2]), costs=costs, terminal=[49], initial=40)

    return Problem(walker(0.01), walker(rng.uniform(0.1, 0.3)), features)


def _epidemic(rng: np.random.Generator) -> Problem:
    """Four levels of restriction among 40 people. The disease spreads faster here, and people comply less."""
    infected, strictness, cases = np.arange(41)[:, None], np.arange(4) / 3, np.arange(41)
    costs = 0.3 * infected + 0.6 * np.maximum(infected - 15, 0) + 5 * strictness**1.5

    def town(spread: float, compliance: float) -> ibe.MDP:
        risk = 1 - np.exp(-spread * (1 - compliance * strictness) * (infected + 0.3) / 40)
        caught = binom.pmf(cases, 40 - infected[..., None], risk[..., None])
        still_ill = binom.pmf(cases, infected, 0.7)
        chances = [[np.convolve(new, old)[:41] for new in rows] for rows, old in zip(caught, still_ill, strict=True)]
        return _model(cases, np.array(chances), costs=costs, initial=3)

    return Problem(town(0.42, 0.7), town(rng.uniform(0.5, 0.65), rng.uniform(0.5, 0.7)), infected)


def _battery(rng: np.random.Generator) -> Problem:
    """Buy, hold or sell a unit of charge. Prices here are higher, and stay high or low for longer."""
    features, trade = _lattice(8, 12), np.array([-1, 0, 1])
    charge, price = features.T[..., None]
    after = np.clip(charge + trade, 0, 7)
    rewards = (charge - after) * (2 + price) - 0.4 * np.abs(charge - after)

    def market(level: float, memory: float) -> ibe.MDP:
        below = norm.cdf(np.arange(11) + 0.5, (level + memory * (price - level))[..., None], 1.3)
        return _model(12 * after[..., None] + np.arange(12), np.diff(below, prepend=0, append=1), rewards=rewards)

    return Problem(market(4.5, 0.5), market(rng.uniform(5.5, 7.5), rng.uniform(0.65, 0.85)), features)


def _bridge(rng: np.random.Generator) -> Problem:
    """Leave, patch or rebuild a deck with a rating and a coating. Salt wears both faster, and more patches fail."""
    features, moves = _lattice(9, 4), _lattice(3, 2)
    damage, rust = features.T[..., None]
    starts = np.stack([np.maximum(damage - (0, 0, 9), 0), np.maximum(damage - (0, 2, 9), 0)], axis=2)[..., None]
    coating = (rust * (1, 0, 0))[..., None, None]
    successors = (4 * np.minimum(starts + moves[:, 0], 8) + np.minimum(coating + moves[:, 1], 3)).reshape(36, 3, -1)
    costs = 0.05 * damage**2 + 25 * (damage == 8) + (0, 5, 22)

    def network(wear: float, holds: float) -> ibe.MDP:
        worsening = binom.pmf(moves[:, 0], 2, wear * (1 + 0.6 * coating)) * binom.pmf(moves[:, 1], 1, 2 * wear)
        return _model(successors, (worsening * [[1 - holds], [holds]]).reshape(36, 3, -1), costs=costs, discount=0.97)

    return Problem(network(0.06, 0.9), network(rng.uniform(0.09, 0.16), rng.uniform(0.5, 0.8)), features)


def _ward(rng: np.random.Generator) -> Problem:
    """Admit up to four planned patients a day to 30 beds. Here stays are longer and emergencies more frequent."""
    beds, planned, everyone = np.arange(35)[:, None], np.arange(5), np.arange(50)
    rewards = planned - 4.0 * np.maximum(beds - 29, 0)

    def hospital(staying: float, emergencies: float) -> ibe.MDP:
        left, arriving = binom.pmf(everyone, (beds + planned)[..., None], staying), poisson.pmf(everyone, emergencies)
        chances = np.apply_along_axis(lambda row: np.convolve(row, arriving)[:50], 2, left)
        return _model(np.minimum(everyone, 34), chances, rewards=rewards)

    return Problem(hospital(0.8, 2.5), hospital(rng.uniform(0.81, 0.85), rng.uniform(2.7, 3.5)), beds)


def _customers(rng: np.random.Generator) -> Problem:
    """No offer, a letter or a discount, by recency and frequency. Here letters do less and discounts more."""
    features = _lattice(10, 5)
    recency, frequency = features.T[..., None]
    lapsed = np.where(recency < 9, 5 * (recency + 1) + frequency, 50)
    successors = np.pad(np.hstack([np.minimum(frequency + 1, 4), lapsed, 50 + 0 * lapsed]), ((0, 1), (0, 0)), "edge")
    rewards = np.pad((recency == 0) * (20 + 3 * frequency) - np.array([0, 0.8, 2.5]), ((0, 1), (0, 0)))

    def shop(lift: Floats) -> ibe.MDP:
        buying = 1 / (1 + np.exp(1.8 + 0.2 * recency - 0.2 * frequency - lift))
        chances = np.pad(
            np.stack([buying, 0.97 * (1 - buying), 0.03 * (1 - buying)], 2), ((0, 1), (0, 0), (0, 0)), "edge"
        )
        return _model(successors[:, None], chances, rewards=rewards, terminal=[50], discount=0.97)

    truth = shop(rng.uniform((-0.3, -0.2, 0.9), (0.1, 0.3, 1.4)))
    return Problem(shop(np.array([0, 0.5, 0.7])), truth, np.pad(features, ((0, 1), (0, 0))))


def _river(rng: np.random.Generator) -> Problem:
    """Row across a river to a landing above a weir. The current, quickest midstream, is stronger than on the chart."""
    features, strokes, drift = _lattice(8, 12), np.array([(1, 0), (1, -1), (0, -1), (-1, 0)]), np.arange(4)
    across, down = features.T[..., None, None]
    successors = 12 * np.clip(across + strokes[:, :1], 0, 7) + np.clip(down + strokes[:, 1:] + drift, 0, 11)
    weir = features[:, 1] == 11
    successors[weir] = 4
    costs = np.where(weir, 15.0, 1.0)[:, None] + (0, 0.3, 0, 0)

    def stream(current: float) -> ibe.MDP:
        chances = binom.pmf(drift, 3, current * (0.15 + np.sin(np.pi * across / 7)))
        return _model(successors, chances, costs=costs, terminal=[91], initial=4)

    return Problem(stream(0.2), stream(rng.uniform(0.35, 0.55)), features)


Problems = dict[str, Callable[[np.random.Generator], Problem]]
TUNED: Problems = {
    "inventory": _inventory,
    "queue": _queue,
    "maintenance": _maintenance,
    "wind": _wind,
    "taxi": _taxi,
    "cartpole": partial(_simulator, "CartPole-v1", (1, 3, 8, 8), None, length=(0.25, 0.35), force_mag=(7, 10)),
    "pendulum": partial(_simulator, "Pendulum-v1", (15, 15), 3, m=(1.3, 2.0), g=(8, 12)),
    "health": _health,
    "local change": _local_change,
    "no change": _no_change,
    "meaningless coordinates": _meaningless_coordinates,
    "reservoir": _reservoir,
    "two queues": _two_queues,
    "fishery": _fishery,
    "bookings": _bookings,
    "icy cliff": _icy_cliff,
    "acrobot": partial(_simulator, "Acrobot-v1", (4, 4, 5, 5), None, LINK_MASS_2=(1.2, 1.6)),
}
SET_ASIDE: Problems = {
    "epidemic": _epidemic,
    "battery": _battery,
    "bridge": _bridge,
    "ward": _ward,
    "customers": _customers,
    "river": _river,
}
PROBLEMS = TUNED | SET_ASIDE

transfer = cache(Transfer)
