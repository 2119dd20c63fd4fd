"""A point that moves by its action times a gain, with noise, towards a goal that it cannot see."""

from typing import Any

import gymnasium
import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.meta.neural.tasks import GoalTask
from ibe_opt.meta.settings import PointRobot
from ibe_opt.meta.variation import SparseGoal, multiplier, on_semicircle

_GAIN_BASE = 1.5
_PEAK, _RADIUS = 1.0, 0.2
_SEMICIRCLE_RADIUS = 0.6
# The paper's box of goals. It states no start, so the robot starts before the middle of the near face.
_LOW, _HIGH, _START_IN_SPACE = (0.2, -0.4, 0.5), (0.5, 0.4, 1.5), (0.0, 0.0, 1.0)


class Point(gymnasium.Env):
    def __init__(self, start: Floats, gain: float, noise: float) -> None:
        self.start, self.gain, self.noise = start, gain, noise
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, start.shape, np.float64)
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, start.shape, np.float64)
        self._position = start

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._position = self.start.copy()
        return self._position, {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        self._position = self._position + self.gain * action + self.np_random.normal(0, self.noise, len(action))
        return self._position, 0.0, False, False, {}


def point_robot_task(family: PointRobot, rng: np.random.Generator) -> GoalTask:
    if family.dimensions == 2:
        start, location = np.zeros(2), on_semicircle(_SEMICIRCLE_RADIUS, rng)
    else:
        start, location = np.array(_START_IN_SPACE), rng.uniform(_LOW, _HIGH)
    robot = Point(start, family.gain * multiplier(_GAIN_BASE, family.spread, rng), family.noise)
    # The dense reward is minus the distance, everywhere.
    goal = SparseGoal(location, _PEAK, _RADIUS) if family.reward == "sparse" else SparseGoal(location, 0.0, np.inf)
    return GoalTask(robot, goal, range(family.dimensions))
