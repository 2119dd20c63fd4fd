import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import RescaleAction

import ibe_opt as ibe
from ibe_opt.meta.grid import grid_task
from ibe_opt.meta.neural.point_robot import Point
from ibe_opt.meta.neural.tasks import GoalTask
from ibe_opt.meta.settings import Grid
from ibe_opt.meta.variation import SparseGoal

GRID = {"family": "grid", "size": 3, "start": [1, 0], "goals": [[0, 2], [2, 2]], "radius": 0.5, "train": 2, "test": 0}
GRID |= {"slip": 0, "stall": 0, "wind": 0}


class Line(Point):
    """A user's own environment, which pays the reward itself."""

    def __init__(self, goal, gain=0.22):
        super().__init__(np.zeros(1), gain, 0.05)
        self.goal = goal

    def step(self, action):
        position, *_ = super().step(action)
        distance = abs(position[0] - self.goal)
        return position, (1 - distance) * (distance < 0.25), False, False, {}


class Room(gymnasium.Env):
    """The 3×3 grid, as a user would write it."""

    observation_space, action_space = Discrete(9), Discrete(4)

    def __init__(self, goal):
        self.goal = goal

    def reset(self, *, seed=None, options=None):
        self.cell = np.array([1, 0])
        return 3, {}

    def step(self, action):
        reward = 2.0 * (self.cell.tolist() == self.goal)
        self.cell = np.clip(self.cell + [(0, 1), (1, 0), (0, -1), (-1, 0)][action], 0, 2)
        return self.cell @ (3, 1), reward, False, False, {}


def earned(environment, policy, steps):
    (observation, _), total = environment.reset(seed=0), 0
    for _ in range(steps):
        action = policy(observation)
        assert environment.action_space.contains(action)
        observation, reward, *_ = environment.step(action)
        total += reward
    return total


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A tabular learner of `planning`, and a neural one of `relabel` whose task 0 lies to the left."""
    folder, goals = tmp_path_factory.mktemp("learners"), [0.4, -0.4]
    study = {"seeds": 1, "discount": 0.8, "epochs": 8}
    grid = {"tasks": GRID, "methods": "planning", "epochs": 15, "training": {"exploration": 1}}
    ibe.run_meta(study | grid, folder / "grid", jobs=1)
    training = {"updates": 40, "hidden": [32, 32], "learning_rate": 0.01, "target_rate": 0.1}
    ibe.run_meta(
        {**study, "tasks": {"family": "custom", "horizon": 8, "train": 2, "test": 0}, "training": training},
        folder / "line",
        set=["methods=relabel"],
        draw_task=lambda _: GoalTask(Point(np.zeros(1), 0.2, 0.05), SparseGoal(np.array([goals.pop()]), 1, 0.25), [0]),
        jobs=1,
    )
    for path in list(folder.glob("*/*.npz")):
        shutil.copy(path, folder)
    return folder


@pytest.mark.parametrize(("goal", "task"), [(-0.45, 0), (0.35, 1)])
def test_a_neural_learner_adapts_to_a_users_environment(saved, goal, task):
    learner = ibe.load_learner(saved, "relabel", 0)
    policy = learner.adapt(Line(goal), 3)
    assert policy.task == task and earned(Line(goal), policy, 8) > 5 > earned(Line(-goal), policy, 8)
    assert policy.to_frame().iloc[-1].tolist() == [3, policy.returns[-1], task]
    assert learner.adapt(Line(goal), 3).to_frame().equals(policy.to_frame())


def test_a_policy_adapted_by_latent_keeps_the_goal_that_its_episodes_found(saved):
    learner = ibe.load_learner(saved, "relabel", 0)
    policies = {goal: learner.adapt(Line(goal), 8, adaptation="latent") for goal in (-0.4, 0.4)}
    found = [goal for goal, policy in policies.items() if policy.returns.any()]
    assert found and all(policies[goal].task is None and earned(Line(goal), policies[goal], 8) > 5 for goal in found)


def test_a_neural_learner_tells_tasks_apart_by_their_dynamics_alone(tmp_path):
    gains, training = [-0.2, 0.2], {"updates": 50, "hidden": [32, 32], "learning_rate": 0.01, "target_rate": 0.1}
    study = {"tasks": {"family": "custom", "horizon": 8, "train": 2, "test": 0}, "training": training, "seeds": 1}
    study |= {"discount": 0.8, "epochs": 10, "methods": "no_transfer", "adaptation": "tasks"}
    ibe.run_meta(study, tmp_path, draw_task=lambda _: Line(0.4, gains.pop()), jobs=1)
    learner = ibe.load_learner(tmp_path, "no_transfer", 0)
    assert [learner.adapt(Line(0.4, gain), 1).task for gain in (0.22, -0.22)] == [0, 1]


@pytest.mark.parametrize("task", [0, 1])
def test_a_tabular_learner_adapts_to_an_environment_or_a_model(saved, task):
    learner, goal = ibe.load_learner(saved, "planning", 0), GRID["goals"][task]
    model = grid_task(Grid(**GRID), goal, 0.8, np.random.default_rng(5))
    for policy in (learner.adapt(Room(goal), 3), learner.adapt(model, 3)):
        # The goal is three moves away, and a wall keeps the robot there.
        assert policy.task == task and earned(Room(goal), policy, 10) == 2 * 7


@pytest.mark.parametrize(
    ("method", "environment", "options", "message"),
    [
        ("relabel", Point(np.zeros(2), 0.1, 0), {}, "observations of 2 numbers, and the learner's had 1"),
        ("relabel", RescaleAction(Line(0), np.float64(0), np.float64(5)), {}, r"were from \[-1.\] to \[1.\]"),
        ("relabel", "Pendulum-v1", {}, "is a str. Give a Gymnasium environment"),
        ("relabel", Line(0), {"episodes": 0}, "`episodes` is 0"),
        ("relabel", Line(0), {"episodes": 10**9}, "at most 100,000"),
        ("relabel", Line(0), {"adaptation": "task"}, "Did you mean 'tasks'"),
        ("planning", gymnasium.make("FrozenLake-v1"), {}, r"Discrete\(9\) and Discrete\(4\)"),
        ("planning", Room([0, 2]), {"adaptation": "latent"}, "needs a neural learner"),
    ],
)
def test_what_does_not_fit_a_learner_is_refused(saved, method, environment, options, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.load_learner(saved, method, 0).adapt(environment, **{"episodes": 1, **options})


def test_a_policy_refuses_a_wrong_observation(saved):
    with pytest.raises(ibe.InputError, match="Give 1 finite numbers"):
        ibe.load_learner(saved, "relabel", 0).adapt(Line(0), 1)([0, 0])
    with pytest.raises(ibe.InputError, match="from 0 to 8"):
        ibe.load_learner(saved, "planning", 0).adapt(Room([0, 2]), 1)(-1)


def test_a_missing_learner_is_explained(saved):
    with pytest.raises(ibe.InputError, match=r"Did you mean 'learner_relabel_0\.npz'"):
        ibe.load_learner(saved, "relabel", 1)
    with pytest.raises(ibe.InputError, match=r"0\.1\.0 saved none"):
        ibe.load_learner(Path(__file__).parents[1] / "output" / "made_by_0_1_0" / "meta", "relabel", 0)


def test_a_pickle_in_a_learner_never_runs(saved, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    arrays = dict(np.load(saved / "learner_relabel_0.npz"))
    np.savez(tmp_path / "learner_relabel_0.npz", **arrays | {"latents": np.array([Touch()])})
    with pytest.raises(ibe.InputError, match="not a learner that can be read"):
        ibe.load_learner(tmp_path, "relabel", 0)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("method", ["relabel", "planning"])
def test_a_damaged_learner_is_refused(saved, tmp_path, method):
    whole = saved / f"learner_{method}_0.npz"
    arrays, path = dict(np.load(whole)), tmp_path / whole.name
    for name, array in arrays.items():
        others = {key: value for key, value in arrays.items() if key != name}
        for damaged in ({}, {name: np.full(array.shape, np.nan)}, {name: np.repeat(array, 5, axis=-1)}):
            np.savez(path, **others, **damaged)
            with pytest.raises(ibe.InputError, match="not a learner that can be read"):
                ibe.load_learner(tmp_path, method, 0)
    path.write_bytes(whole.read_bytes()[:-100])
    with pytest.raises(ibe.InputError, match="not a learner that can be read"):
        ibe.load_learner(tmp_path, method, 0)
