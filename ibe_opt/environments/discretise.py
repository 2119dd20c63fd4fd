"""A finite model of a continuous Gymnasium environment, sampled from each cell of a grid.

>>> short = discretise("CartPole-v1", Discretisation(bins=[1, 1, 6, 6]), discount=0.99)
>>> long = discretise("CartPole-v1", Discretisation(parameters={"length": 1.0}), discount=0.99, like=short)
>>> long.mdp.n_states, long.mdp.states[-1]
(37, '(terminated)')
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ibe_opt import entries, limits, progress
from ibe_opt.arrays import Floats
from ibe_opt.data.transitions import END
from ibe_opt.environments.cells import Cells
from ibe_opt.environments.geometry import scaled
from ibe_opt.environments.physics import System, system_of
from ibe_opt.environments.rollouts import Simulator
from ibe_opt.errors import InputError, check_whole
from ibe_opt.mdp import MDP
from ibe_opt.parts.rewards import Rewards

_SAMPLES = 100
# States stepped in one call: few enough to stay in the processor's cache.
_BATCH = 16_384


@dataclass(frozen=True)
class Discretisation:
    """How to discretise. Whatever is None takes the environment's default.

    Attributes
    ----------
    parameters
        Physical parameters, by the names of Gymnasium's attributes.
    bins
        Cells along each coordinate, or one number for all.
    bounds
        The lowest and highest value of each coordinate. States beyond them count in the outer cells.
    actions
        For Pendulum, the number of evenly spaced torques.
    samples
        Points drawn from each cell, and stepped with every action.
    """

    parameters: dict[str, float] | None = None
    bins: int | list[int] | None = None
    bounds: list[tuple[float, float]] | None = None
    actions: int | None = None
    samples: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.parameters, Mapping | None):
            raise InputError(f"`parameters` is {self.parameters!r}. Give a map from names to numbers.")
        for count in () if self.bins is None else np.array(self.bins, dtype=object).ravel():
            check_whole("bins", count, 1)
        for name, least in (("actions", 2), ("samples", 1), ("seed", 0)):
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), least)
        if self.bounds is not None:
            ends = entries.as_floats("bounds", self.bounds)
            if ends.shape[1:] != (2,) or not (np.isfinite(ends).all() and (ends[:, 0] < ends[:, 1]).all()):
                raise InputError(f"`bounds` is {self.bounds!r}. Give a finite [low, high] for each coordinate.")


@dataclass(frozen=True, eq=False)
class Discretised:
    """`features` (S, d) are the cells' centres scaled to [−1, 1]; `settings` has every default filled in."""

    mdp: MDP
    features: Floats
    feature_names: tuple[str, ...]
    simulator: Simulator
    settings: Discretisation


def discretise(
    environment_id: str,
    settings: Discretisation | None = None,
    *,
    discount: float,
    kwargs: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    initial: Any = None,
    terminal: Any = None,
    like: Discretised | None = None,
) -> Discretised:
    """Discretise CartPole, Acrobot or Pendulum. A last state, `(terminated)`, ends the first two.

    With `like`, the model has the cells and actions of that one, and its `samples` and `seed` by default.
    Physical parameters are never inherited. The features are the cells' centres, scaled to [−1, 1], and `initial` is
    the distribution of `reset`. The result has `mdp`, `features`, and a `simulator` for rollouts.

    Each system has these coordinates, with their default bounds and bins, and these `parameters`:

    - `CartPole-v1`: `position` ±2.4 (6), `velocity` ±2 (6), `angle` ±0.209 (12), `angular_velocity` ±3 (24);
      `length` (half the pole), `masscart`, `masspole`, `gravity`, `force_mag`, `tau`, `x_threshold`,
      `theta_threshold_radians`.
    - `Acrobot-v1`: `angle_1` and `angle_2` ±π, `velocity_1` ±2π, `velocity_2` ±4.5π (8 each); `LINK_LENGTH_1`,
      `LINK_MASS_1`, `LINK_MASS_2`, `LINK_COM_POS_1`, `LINK_COM_POS_2`, `LINK_MOI`, `MAX_VEL_1`, `MAX_VEL_2`, `dt`,
      `torque_noise_max`.
    - `Pendulum-v1`: `angle` ±π, `angular_velocity` ±8 (41 each); `m`, `l`, `g`, `dt`, `max_speed`, `max_torque`.
    """
    if terminal is not None and np.size(terminal):
        raise InputError(f"{environment_id} decides where its episodes end. Remove `terminal`.")
    settings = settings or Discretisation()
    system = system_of(environment_id, kwargs, settings.parameters or {})
    if like is not None:
        settings = _inherited(settings, system, like)
    cells, actions = _cells(system, settings), system.actions(settings.actions)
    samples, seed = settings.samples or _SAMPLES, settings.seed or 0
    if like is not None and (cells, len(actions)) != (like.simulator.cells, like.mdp.n_actions):
        raise InputError(
            "The source and the truth must have the same cells and actions. "
            "Give `bins`, `bounds` and `actions` for the source only."
        )
    n_states = cells.size + system.ends
    limits.check_model_size(n_states, len(actions))
    steps, advice = cells.size * len(actions) * samples, "Lower `bins` or `samples`."
    limits.check_size("Cells times actions times samples", steps, limits.MAX_TRANSITIONS, advice)
    kernel, rewards = _sample(system, cells, actions, samples, np.random.default_rng(seed))
    mdp = MDP.from_arrays(
        kernel,
        rewards,
        discount=discount,
        horizon=horizon,
        initial=np.pad(cells.shares(system.start), (0, int(system.ends))) if initial is None else initial,
        terminal=np.arange(n_states) == cells.size,
        states=[*range(cells.size), END] if system.ends else None,
    )
    features, names = scaled(cells.centres()), system.coordinates
    if system.ends:
        features = np.column_stack([np.pad(features, ((0, 1), (0, 0))), 2.0 * mdp.terminal - 1])
        names = (*names, "terminated")
    filled = Discretisation(settings.parameters, list(cells.bins), list(cells.bounds), len(actions), samples, seed)
    return Discretised(mdp, features, names, Simulator(system, cells, actions, mdp), filled)


def _inherited(settings: Discretisation, system: System, like: Discretised) -> Discretisation:
    if type(system) is not type(like.simulator.system):
        raise InputError(
            f"The source is {like.simulator.system.name} and the truth {system.name}. "
            "Give one environment, with other `parameters`."
        )
    stated = {name: value for name, value in vars(settings).items() if value is not None}
    return replace(like.settings, **{"parameters": None, **stated})


def _cells(system: System, settings: Discretisation) -> Cells:
    given: Any = system.bins if settings.bins is None else settings.bins
    bins = [given] * len(system.coordinates) if isinstance(given, Integral) else given
    bounds = [(-end, end) for end in system.extent()] if settings.bounds is None else settings.bounds
    for name, values in (("bins", bins), ("bounds", bounds)):
        if len(values) != len(system.coordinates):
            raise InputError(f"`{name}` has {len(values)} entries. Give one each for {', '.join(system.coordinates)}.")
    for axis in system.angles:
        if max(map(abs, bounds[axis])) > np.pi + 0.01:
            raise InputError(f"`bounds` of {system.coordinates[axis]} are {bounds[axis]}. Give radians within ±π.")
    return Cells(tuple(map(int, bins)), tuple((float(low), float(high)) for low, high in bounds), system.angles)


def _sample(
    system: System, cells: Cells, actions: list[Any], samples: int, rng: np.random.Generator
) -> tuple[csr_array, Rewards]:
    n_states, n_actions = cells.size + system.ends, len(actions)
    blocks, means = [], np.zeros((n_states, n_actions))
    width = max(1, _BATCH // samples)
    with progress.task(f"Discretising {system.name}", cells.size) as advance:
        for first in range(0, cells.size, width):
            size = min(width, cells.size - first)
            origins = np.repeat(np.arange(size), samples)
            states = cells.sample(first + origins, rng)
            # No episode acts where it has ended, so such points count only in cells that have no others.
            live = ~system.ended(states)
            live |= (np.bincount(origins, live) == 0)[origins]
            origins, states = origins[live], states[:, live]
            drawn, arrivals = np.bincount(origins), []
            for index, action in enumerate(actions):
                arrived, rewards = _step(system, cells, states, action, rng)
                means[first : first + size, index] = np.bincount(origins, rewards) / drawn
                arrivals.append(arrived)
            pairs = (origins * n_actions + np.arange(n_actions)[:, None]).ravel()
            block = csr_array((np.ones(len(pairs)), (pairs, np.concatenate(arrivals))), (size * n_actions, n_states))
            block.data /= entries.spread(block, np.repeat(drawn, n_actions))
            blocks.append(block)
            advance(size)
    kernel = sparse.vstack([*blocks, csr_array((system.ends * n_actions, n_states))], format="csr")
    if (on_arrival := system.arrival_rewards()) is not None:
        return kernel, Rewards(by_arrival=np.repeat(on_arrival, (cells.size, 1)))
    return kernel, Rewards(by_pair=means.ravel())


def _step(system: System, cells: Cells, states: Floats, action: Any, rng: np.random.Generator) -> tuple[Any, Floats]:
    try:
        with np.errstate(all="raise", under="ignore"):
            moved, rewards = system.step(states, action, rng)
    except ArithmeticError as error:
        raise InputError(f"{system.name} overflows with these `parameters` and `bounds`. Check their units.") from error
    return np.where(system.ended(moved), cells.size, cells.index(moved)), rewards
