"""Meta-World's Sawyer arm, which pushes a puck to a goal that it cannot see."""

import pickle

import gymnasium
import numpy as np

from ibe_opt.errors import import_extra
from ibe_opt.meta.neural.locomotion import vary_body
from ibe_opt.meta.neural.tasks import GoalTask
from ibe_opt.meta.settings import Sawyer
from ibe_opt.meta.variation import SparseGoal

# The paper states no C or D for this family. The puck starts at least 0.2 from the goal.
_PEAK, _RADIUS = 1.0, 0.1
# The hand, the gripper's opening, and the puck's position and orientation. Meta-World pads and repeats them.
_OBSERVED, _PUCK_ON_TABLE = 11, (4, 5)


def sawyer_task(family: Sawyer, rng: np.random.Generator) -> GoalTask:
    metaworld = import_extra("metaworld", "metaworld")
    kind = metaworld.ALL_V3_ENVIRONMENTS["push-v3"]
    arm = kind()
    goal = rng.uniform(arm.goal_space.low, arm.goal_space.high)
    # Meta-World takes a task only as a pickle.
    task = {"env_cls": kind, "rand_vec": np.append(arm.obj_init_pos, goal), "partially_observable": True}
    arm.set_task(metaworld.Task("push-v3", pickle.dumps(task)))
    vary_body(arm, family.spread, rng)
    # MuJoCo may have recomputed the weld by which actions move the hand.
    arm.reset_mocap_welds()
    space = gymnasium.spaces.Box(-np.inf, np.inf, (_OBSERVED,), np.float64)
    environment = gymnasium.wrappers.TransformObservation(arm, lambda observation: observation[:_OBSERVED], space)
    return GoalTask(environment, SparseGoal(goal[:2], _PEAK, _RADIUS), _PUCK_ON_TABLE)
