"""The MuJoCo families: the bodies' parameters vary by Table A.1, and Ant and Humanoid seek goals by Eq. A.16."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ibe_opt.data.gymnasium_making import make
from ibe_opt.errors import import_extra
from ibe_opt.meta.neural.tasks import GoalTask, Task
from ibe_opt.meta.settings import Locomotion
from ibe_opt.meta.variation import SparseGoal, multiplier, on_semicircle

_IDS = {"hopper": "Hopper-v5", "walker": "Walker2d-v5", "ant": "Ant-v5", "humanoid": "Humanoid-v5"}
_BASES = {"body_mass": 1.5, "body_inertia": 1.5, "dof_damping": 1.3, "geom_friction": 1.5}
# The semicircle's radius, C and D.
_GOALS = {"ant": (2.0, 4.0, 0.8), "humanoid": (3.0, 3.0, 0.8)}
_OWN_BODY_REWARDS = ("reward_ctrl", "reward_contact", "reward_survive")


@dataclass(frozen=True, eq=False)
class BodyGoalTask(GoalTask):
    """The goal replaces the reward for moving forward. The control and contact costs and the survival bonus stay."""

    def facts(self, next_observation: np.ndarray, reward: float, info: Mapping[str, Any]) -> Sequence[float]:
        return super().facts(next_observation, sum(info[name] for name in _OWN_BODY_REWARDS), info)


def vary_body(body: Any, spread: float, rng: np.random.Generator) -> None:
    """Scale each kind of parameter of a MuJoCo environment by one multiplier."""
    for name, base in _BASES.items():
        getattr(body.model, name)[:] *= multiplier(base, spread, rng)
    # The solver keeps quantities that it derives from masses and inertias.
    import_extra("mujoco", "mujoco").mj_setConst(body.model, body.data)


def locomotion_task(family: Locomotion, rng: np.random.Generator) -> Task:
    seeks_goal = family.family in _GOALS
    options = {"max_episode_steps": family.horizon, "exclude_current_positions_from_observation": not seeks_goal}
    if family.family == "ant":
        # Contact forces would be 78 of 107 entries, and mostly 0.
        options["include_cfrc_ext_in_observation"] = False
    environment = make(_IDS[family.family], options)
    vary_body(environment.unwrapped, family.spread, rng)
    if not seeks_goal:
        return Task(environment)
    distance, peak, radius = _GOALS[family.family]
    return BodyGoalTask(environment, SparseGoal(on_semicircle(distance, rng), peak, radius), (0, 1), keep_reward=True)
