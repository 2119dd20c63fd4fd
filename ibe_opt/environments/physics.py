"""Gymnasium's classic-control systems, with their physical parameters set, stepped from many states at once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from ibe_opt.arrays import Bools, Floats
from ibe_opt.data.gymnasium_making import make
from ibe_opt.errors import InputError, check_names


class System(ABC):
    """A real environment, and what discretising needs to know about it. Batches of states are (d, N).

    Attributes
    ----------
    positive, non_negative
        The parameters that may be set, which are attributes of Gymnasium's class.
    angles
        The coordinates that wrap around at ±π.
    ends
        Whether episodes can terminate.
    start
        Episodes start uniformly within ± these.
    """

    coordinates: ClassVar[tuple[str, ...]]
    positive: ClassVar[tuple[str, ...]]
    non_negative: ClassVar[tuple[str, ...]]
    angles: ClassVar[tuple[int, ...]] = ()
    ends: ClassVar[bool] = True
    start: ClassVar[tuple[float, ...]]
    bins: ClassVar[tuple[int, ...]]

    def __init__(self, environment: Any, parameters: Mapping[str, float]) -> None:
        self.environment, self.core, self.name = environment, environment.unwrapped, environment.spec.id
        check_names(self.name, parameters, self.positive + self.non_negative)
        for name, value in parameters.items():
            number = isinstance(value, Real) and not isinstance(value, bool) and 0 <= value < np.inf
            if not number or (value == 0 and name in self.positive):
                least = "above 0" if name in self.positive else "from 0"
                raise InputError(f"{self.name}: `{name}` is {value!r}. Give a finite number {least}.")
            setattr(self.core, name, float(value))

    @abstractmethod
    def extent(self) -> tuple[float, ...]:
        """The default bounds are ± these."""

    @abstractmethod
    def step(self, states: Floats, action: Any, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The next states and the rewards."""

    def ended(self, states: Floats) -> Bools:
        return np.zeros(states.shape[1], dtype=bool)

    def arrival_rewards(self) -> tuple[float, float] | None:
        """The rewards of going on and of ending, if nothing else matters."""
        return None

    def actions(self, count: int | None) -> list[Any]:
        """What the environment takes for each of the model's actions."""
        if count not in (None, self.core.action_space.n):
            raise InputError(f"{self.name} has {self.core.action_space.n} actions of its own. Leave `actions` out.")
        return list(range(self.core.action_space.n))


class CartPole(System):
    coordinates = ("position", "velocity", "angle", "angular_velocity")
    positive = ("length", "masscart", "masspole", "tau", "x_threshold", "theta_threshold_radians")
    non_negative = ("gravity", "force_mag")
    start = (0.05, 0.05, 0.05, 0.05)
    bins = (6, 6, 12, 24)

    def __init__(self, environment: Any, parameters: Mapping[str, float]) -> None:
        super().__init__(environment, parameters)
        # Gymnasium derives these once, in its constructor.
        self.core.total_mass = self.core.masspole + self.core.masscart
        self.core.polemass_length = self.core.masspole * self.core.length

    def extent(self) -> tuple[float, ...]:
        return self.core.x_threshold, 2.0, self.core.theta_threshold_radians, 3.0

    def step(self, states: Floats, action: Any, rng: np.random.Generator) -> tuple[Floats, Floats]:
        from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

        batch: Any = CartPoleVectorEnv(states.shape[1], sutton_barto_reward=self.core._sutton_barto_reward)
        for name in (*self.positive, *self.non_negative, "total_mass", "polemass_length"):
            setattr(batch, name, getattr(self.core, name))
        batch.state = states
        rewards = batch.step(np.full(states.shape[1], action))[1]
        return batch.state, rewards.astype(np.float64)

    def ended(self, states: Floats) -> Bools:
        return (np.abs(states[0]) > self.core.x_threshold) | (np.abs(states[2]) > self.core.theta_threshold_radians)

    def arrival_rewards(self) -> tuple[float, float] | None:
        return (0.0, -1.0) if self.core._sutton_barto_reward else None


class Acrobot(System):
    coordinates = ("angle_1", "angle_2", "velocity_1", "velocity_2")
    positive = ("LINK_LENGTH_1", "LINK_MASS_1", "LINK_MASS_2", "LINK_MOI", "MAX_VEL_1", "MAX_VEL_2", "dt")
    non_negative = ("LINK_COM_POS_1", "LINK_COM_POS_2", "torque_noise_max")
    angles = (0, 1)
    start = (0.1, 0.1, 0.1, 0.1)
    bins = (8, 8, 8, 8)

    def __init__(self, environment: Any, parameters: Mapping[str, float]) -> None:
        if "LINK_LENGTH_2" in parameters:
            raise InputError("Gymnasium's Acrobot uses `LINK_LENGTH_2` only to draw. Set `LINK_COM_POS_2` instead.")
        super().__init__(environment, parameters)

    def extent(self) -> tuple[float, ...]:
        # Swinging up needs half the speed limits, and cells beyond that would be wasted.
        return np.pi, np.pi, self.core.MAX_VEL_1 / 2, self.core.MAX_VEL_2 / 2

    def step(self, states: Floats, action: Any, rng: np.random.Generator) -> tuple[Floats, Floats]:
        core = self.core
        torque = core.AVAIL_TORQUE[action] + core.torque_noise_max * rng.uniform(-1, 1, states.shape[1])

        def slope(at: Floats) -> Floats:
            return np.array(core._dsdt([*at, torque])[:4])

        # Gymnasium's own Runge-Kutta step takes one state at a time.
        first = slope(states)
        second = slope(states + core.dt / 2 * first)
        third = slope(states + core.dt / 2 * second)
        moved = states + core.dt / 6 * (first + 2 * second + 2 * third + slope(states + core.dt * third))
        limits = np.array([[core.MAX_VEL_1], [core.MAX_VEL_2]])
        moved[2:] = np.clip(moved[2:], -limits, limits)
        return moved, np.where(self.ended(moved), 0.0, -1.0)

    def ended(self, states: Floats) -> Bools:
        return -np.cos(states[0]) - np.cos(states[0] + states[1]) > 1

    def arrival_rewards(self) -> tuple[float, float]:
        return -1.0, 0.0


class Pendulum(System):
    coordinates = ("angle", "angular_velocity")
    positive = ("m", "l", "dt", "max_speed", "max_torque")
    non_negative = ("g",)
    angles = (0,)
    ends = False
    start = (np.pi, 1.0)
    bins = (41, 41)

    def extent(self) -> tuple[float, ...]:
        return np.pi, self.core.max_speed

    def step(self, states: Floats, action: Any, rng: np.random.Generator) -> tuple[Floats, Floats]:
        self.core.state = states
        rewards = self.core.step(action)[1]
        return self.core.state, rewards

    def actions(self, count: int | None) -> list[Any]:
        return list(np.linspace(-self.core.max_torque, self.core.max_torque, count or 5)[:, None])


def system_of(environment_id: str, kwargs: Mapping[str, Any] | None, parameters: Mapping[str, float]) -> System:
    from gymnasium.envs import classic_control

    systems: dict[type, type[System]] = {
        classic_control.CartPoleEnv: CartPole,
        classic_control.AcrobotEnv: Acrobot,
        classic_control.PendulumEnv: Pendulum,
    }
    environment = make(environment_id, kwargs)
    if type(environment.unwrapped) not in systems:
        advice = "Remove `discretise`" if hasattr(environment.unwrapped, "P") else "Give a log of it as the source"
        raise InputError(f"Only CartPole, Acrobot and Pendulum can be discretised, not {environment_id}. {advice}.")
    if repeated := set(kwargs or ()) & set(parameters):
        raise InputError(f"`{repeated.pop()}` is in both `kwargs` and `parameters`. Give it once.")
    return systems[type(environment.unwrapped)](environment, parameters)
