import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ibe_opt as ibe
from ibe_opt.meta.neural.families import draw_task
from ibe_opt.meta.neural.rollouts import roll_out
from ibe_opt.meta.neural.tasks import Spaces
from ibe_opt.meta.settings import Gymnasium, Locomotion, PointRobot, Sawyer

IDS = {"hopper": "Hopper-v5", "walker": "Walker2d-v5", "ant": "Ant-v5", "humanoid": "Humanoid-v5"}


def tasks_of(family, count):
    rng = np.random.default_rng(0)
    return [draw_task(family, rng) for _ in range(count)]


def test_point_robots_in_the_plane_and_in_space():
    plane, space = (tasks_of(PointRobot(dimensions=size), 200) for size in (2, 3))
    goals = np.array([task.goal.location for task in plane])
    assert_allclose(np.hypot(*goals.T), 0.6)
    assert goals[:, 1].min() >= 0 and goals[:, 0].min() < -0.55 and goals[:, 0].max() > 0.55
    goals, gains = np.array([task.goal.location for task in space]), [task.environment.gain for task in space]
    assert_allclose([goals.min(axis=0), goals.max(axis=0)], [(0.2, -0.4, 0.5), (0.5, 0.4, 1.5)], atol=0.03)
    assert_allclose([min(gains), max(gains)], [0.1 / 1.5, 0.15], atol=0.003)
    places = space[0].goal.location + np.outer([0, 0.19, 0.21], [0, 1, 0])
    assert_allclose(space[0].reward(np.column_stack([np.zeros(3), places])), [1, 0.81, 0])


def test_the_dense_point_robot_pays_minus_its_distance():
    (task,) = tasks_of(PointRobot(reward="dense"), 1)
    assert_allclose(task.reward(np.array([[0, 0, 0], [0, *task.goal.location + np.array([3, 4])]])), [-0.6, -5])


@pytest.mark.filterwarnings("ignore:Constant")
def test_sawyer_pays_where_meta_worlds_own_expert_succeeds_and_trains():
    expert = pytest.importorskip("metaworld.policies").SawyerPushV3Policy()
    tasks = tasks_of(Sawyer(), 2)
    for task in tasks:
        (observation, _), rewards = task.environment.reset(seed=0), []
        for _ in range(100):
            # The expert is told the goal, where Meta-World's full observation has it.
            action = expert.get_action(np.concatenate([observation, np.zeros(25), task.goal.location, [0.02]]))
            observation, reward, _, _, info = task.environment.step(action.clip(-1, 1))
            rewards.append(task.reward(np.array(task.facts(observation, reward, info))))
        assert rewards[0] == 0 and info["success"] and rewards[-1] == pytest.approx(1 - info["obj_to_target"], abs=0.01)
    assert len({task.environment.unwrapped.model.body_mass.sum() for task in tasks}) == 2
    study = {"tasks": {"family": "sawyer", "train": 2, "test": 1, "horizon": 5}, "discount": 0.9, "epochs": 1}
    brief = {"seeds": 1, "methods": "drat", "training": {"first_episodes": 1, "updates": 2}, "adaptation_episodes": 1}
    assert len(ibe.run_meta(study | brief, jobs=1).adaptation) == 1


@pytest.mark.parametrize("name", IDS)
def test_bodies_are_scaled_as_in_the_papers_table(name):
    pytest.importorskip("mujoco")
    plain, powers = gymnasium.make(IDS[name]).unwrapped.model, []
    for task in tasks_of(Locomotion(family=name), 4):
        model = task.environment.unwrapped.model
        for key, base in (("body_mass", 1.5), ("body_inertia", 1.5), ("dof_damping", 1.3), ("geom_friction", 1.5)):
            factor = getattr(model, key).sum() / getattr(plain, key).sum()
            assert_allclose(getattr(model, key), factor * getattr(plain, key))
            powers.append(np.log(factor) / np.log(base))
        assert model.body_subtreemass[0] == pytest.approx(model.body_mass.sum())
    assert 2 < np.abs(powers).max() <= 3 and len(set(powers)) == 16


@pytest.mark.parametrize(("name", "circle", "peak"), [("ant", 2.0, 4.0), ("humanoid", 3.0, 3.0)])
def test_a_sparse_goal_replaces_the_reward_for_going_forward(name, circle, peak):
    pytest.importorskip("mujoco")
    task, other = tasks_of(Locomotion(family=name), 2)
    body, goal = task.environment.unwrapped, task.goal.location
    assert np.hypot(*goal) == pytest.approx(circle) and goal[1] >= 0
    for offset, is_near in ((0.5, True), (1.0, False)):
        task.environment.reset(seed=0)
        body.set_state(np.concatenate([goal + np.array([offset, 0]), body.data.qpos[2:]]), body.data.qvel)
        observation, reward, _, _, info = task.environment.step(np.full(body.action_space.shape, 0.2))
        facts, own_body = np.array(task.facts(observation, reward, info)), reward - info["reward_forward"]
        distance = np.hypot(*(body.data.qpos[:2] - goal))
        assert task.reward(facts) == pytest.approx(own_body + is_near * (peak - distance))
        assert other.reward(facts) == pytest.approx(own_body)


@pytest.mark.parametrize("name", ["hopper", "walker"])
def test_hopper_and_walker_keep_their_dense_reward_and_may_fall(name):
    pytest.importorskip("mujoco")
    tasks = tasks_of(Locomotion(family=name), 2)
    tasks = [type(task)(gymnasium.wrappers.RecordEpisodeStatistics(task.environment)) for task in tasks]
    spaces = Spaces(tasks)
    episodes = roll_out(tasks, spaces, lambda _: (-np.ones((2, spaces.action_size)), 0), 200, np.random.default_rng(0))
    assert episodes.terminated.all()
    assert episodes.lengths.tolist() == [task.environment.length_queue[0] for task in tasks]
    assert_allclose(episodes.totals(episodes.columns["reward"]), [task.environment.return_queue[0] for task in tasks])


def test_any_environment_is_scaled_by_argument_or_attribute():
    scales = {"scale_kwargs": {"g": {"value": 10, "base": 2}}, "scale_attributes": {"m": {"spread": 2}}}
    bodies = [task.environment.unwrapped for task in tasks_of(Gymnasium(id="Pendulum-v1", **scales), 100)]
    for name, low, high in (("g", 5, 20), ("m", 1 / 2.25, 2.25)):
        values = [getattr(body, name) for body in bodies]
        assert low <= min(values) < 1.15 * low and high / 1.15 < max(values) <= high


def test_a_heavier_cart_is_slower_to_push():
    heavy = {"masscart": {"value": 100, "spread": 0}}
    (task,) = tasks_of(Gymnasium(id="CartPole-v1", scale_attributes=heavy), 1)
    before, _ = task.environment.reset(seed=0)
    after, *_ = task.environment.step(1)
    # A force of 10 on a mass of about 100, for 0.02 seconds.
    assert after[1] - before[1] == pytest.approx(0.002, rel=0.01)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"id": "os:Pendulum-v1"}, "may not run code"),
        ({"scale_attributes": {"max_sped": {}}}, "Did you mean 'max_speed'"),
        ({"scale_kwargs": {"g": {}}}, "Give it a `value`"),
        ({"goals": {"position": [3], "low": [0], "high": [1]}}, "0 to 2"),
    ],
)
def test_wrong_families_are_refused(keys, message):
    with pytest.raises(ibe.InputError, match=message):
        tasks_of(Gymnasium(**{"id": "Pendulum-v1", **keys}), 1)
