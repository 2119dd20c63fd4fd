from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ibe_opt as ibe
from ibe_opt.meta.grid import grid_task, grid_tasks
from ibe_opt.meta.kernels import Kernels
from ibe_opt.meta.replay import Replay, Round
from ibe_opt.meta.settings import Grid, TabularStudy
from ibe_opt.meta.tabular import Trainer, train
from ibe_opt.meta.transfer import Transfer
from ibe_opt.meta.world import World
from ibe_opt.offpolicy.layout import Layout
from ibe_opt.offpolicy.recursion import Steps


def rng(seed=0):
    return np.random.default_rng(seed)


def cell(x, y):
    return 7 * x + y


def row(task, state, action):
    found = task.kernel[[task.pair(state, action)]]
    return {int(state): chance for state, chance in zip(found.indices, found.data, strict=True) if chance}


def test_a_grids_moves_and_rewards_by_hand():
    task = grid_task(Grid(spread=0), [5, 5], 0.95, rng())
    expected = {cell(3, 4): 0.67, cell(4, 3): 0.075 + 0.08, cell(2, 3): 0.075, cell(3, 3): 0.1}
    assert row(task, cell(3, 3), "up") == pytest.approx(expected)
    assert row(task, cell(6, 0), "down") == pytest.approx({cell(6, 0): 0.925, cell(5, 0): 0.075})
    rewards = task.expected_rewards.reshape(7, 7, 4)[..., 0]
    assert_allclose([rewards[5, 5], rewards[5, 4], rewards[4, 4], rewards[5, 3]], [2, 1, 2 - np.sqrt(2), 0])
    turned = grid_task(Grid(spread=0, slip=0, stall=0, wind=0, steering=0.3), [5, 5], 0.95, rng())
    assert row(turned, cell(3, 3), "up") == pytest.approx({cell(3, 4): 0.7, cell(4, 3): 0.3})


def test_parameters_are_scaled_by_a_uniform_power():
    stalls = [row(task, cell(3, 3), "up")[cell(3, 3)] for task in grid_tasks(Grid(), 200, 0.95, rng())]
    powers = np.log(np.array(stalls) / 0.1) / np.log(1.3)
    assert np.abs(powers).max() <= 3
    assert_allclose(np.quantile(powers, [0.05, 0.5, 0.95]), [-2.7, 0, 2.7], atol=0.5)


def test_scores_are_fractions_of_each_tasks_optimum():
    tasks, policies = grid_tasks(Grid(), 3, 0.95, rng()), rng().dirichlet([1] * 4, (3, 49))
    expected = [ibe.evaluate(*own).value / ibe.plan(own[0]).value for own in zip(tasks, policies, strict=True)]
    assert_allclose(World(tasks).scores(policies), expected, atol=1e-9)


def test_episodes_are_borrowed_from_others_by_relabelled_return():
    replay = Replay(3, capacity=2, horizon=4)
    for number, returns in enumerate([np.full((3, 3), 50.0), [[9, 0.99, 0]] * 3, [[9, 1.99, 0.99]] * 3]):
        marks = 100 * number + 10 * np.arange(3)[:, None] + np.arange(4)
        replay.add(Round({"mark": marks}, np.array([4, 4, 3]), np.array([False, False, True])), np.array(returns))
    segments, mark = replay.borrowed(np.array([0]), 20_000, 2, rng()), replay.at(np.arange(24), "mark")
    first = mark[segments.rows[segments.layout.first]]
    episodes, counts = np.unique(first // 10, return_counts=True)
    assert episodes.tolist() == [11, 12, 21, 22]
    assert_allclose(counts / 20_000, np.array([1, 0.01, 2, 1]) / 4.01, atol=0.01)
    assert (mark[segments.rows[segments.layout.last]] == first + 1).all()
    assert set(mark[segments.rows[replay.at(segments.rows, "ends")]]) == {122, 222}
    assert set(mark[replay.own_steps(np.array([2]), 100, rng(), recent=1)].ravel()) == {220, 221, 222}


@pytest.mark.parametrize(
    ("method", "next_value", "weight"),
    [
        ("relabel", 4, 1),
        ("weighted", 4, 3),
        # X′ = 4 + 2·(1 + 0.5·w·2 − 5), with w = d = 3, or the MSE weight (0.5·2 − 1)/(2·0.5·2) = 0.
        ("doubly_robust", 2, 1),
        ("drae", -4, 1),
        ("drat", 4, 1),
    ],
)
def test_a_borrowed_steps_target_by_hand(method, next_value, weight):
    both = np.ones(2)
    steps = Steps(Layout(np.array([2])), 0.5, both, 2 * both, np.array([4.0, 2]), 4 * both, 5 * both, 3 * both)
    targets, weights = Transfer(method, "zero").targets(steps)
    assert (targets.tolist(), weights[0]) == ([1 + 0.5 * next_value, 1 + 0.5 * 2], weight)


def test_a_centred_target_by_hand():
    """k = 2 and d = 3 are cut to 1. X′ − V′ = k·(backup − Q) = 7 − 5 at the second step, and 0 after it."""
    both = np.ones(2)
    steps = Steps(Layout(np.array([2])), 0.5, both, 2 * both, np.array([4.0, 2]), 4 * both, 5 * both, 3 * both)
    transfer, backup = Transfer("centred", "zero"), np.array([6.0, 7])
    assert transfer.targets(steps, backup)[0].tolist() == [6 + 0.5 * 2, 7]
    smaller = replace(steps, policy_ratio=both / 2, dynamics_ratio=both / 4)
    assert transfer.targets(smaller, backup)[0].tolist() == [6 + 0.5 * 0.25 * 0.5 * 2, 7]


def test_centred_targets_beat_relabelling_where_dynamics_conflict():
    """Two tasks share a goal, and one's every move is turned clockwise, so the other's steps mislead it."""
    keys = {"size": 3, "start": [0, 0], "goals": [[2, 2]], "radius": 0.5, "slip": 0, "stall": 0, "wind": 0, "spread": 0}
    tasks = [grid_task(Grid(**keys, steering=turn), [2, 2], 0.8, rng()) for turn in (0, 1)]
    study = TabularStudy(tasks=Grid(**keys), epochs=40, discount=0.8, training={"exploration": 0.8})
    relabel, centred = (train(tasks, [], method, study, rng())[1].training[-1] for method in ("relabel", "centred"))
    assert centred == pytest.approx(1) and relabel < 0.8


def test_the_floor_follows_the_last_epochs_variance_weight():
    one = np.ones(1)
    steps, transfer = (
        Steps(Layout(np.array([1])), 0.5, one, 2 * one, 4 * one, 4 * one, 4 * one),
        Transfer("drat", "variance"),
    )
    transfer.targets(steps)
    transfer.end_epoch()
    assert transfer.floor == pytest.approx((3 - 4 / 2) / (0.5 * 4))


def test_a_kernel_borrows_where_its_task_has_no_steps_and_follows_its_own_where_it_has():
    kernels = Kernels(World(grid_tasks(Grid(), 2, 0.95, rng())))
    owners, pairs, arrivals = np.repeat([(0, 0, 1), (0, 1, 7), (1, 1, 7), (1, 1, 1)], [10, 500, 100, 400], axis=0).T
    kernels.count(owners, pairs, arrivals)
    asked = np.array([(1, 0, 1), (0, 1, 7), (1, 1, 7), (0, 8, 2)]).T
    assert_allclose(kernels.probability(*asked), [1, 1, 0.2, 1], atol=0.03)


def test_drat_learns_sooner_than_tasks_alone_and_adapts():
    study = TabularStudy(tasks=Grid(), epochs=10, discount=0.95)
    tasks, unseen = grid_tasks(study.tasks, 12, 0.95, rng()), grid_tasks(study.tasks, 9, 0.95, rng(1))
    alone, drat, planning = (
        train(tasks, unseen, method, study, rng())[1] for method in ("no_transfer", "drat", "planning")
    )
    assert min(drat.training[-1], planning.training[-1]) > alone.training[-1] + 0.3
    assert planning.adaptation["tasks"][-1] > planning.adaptation["tasks"][0] + 0.3


def test_learning_alone_reaches_the_optimal_values_of_a_deterministic_grid():
    family = Grid(size=2, start=[0, 0], goals=[[1, 1]], slip=0, stall=0, wind=0, horizon=30)
    study = TabularStudy(tasks=family, epochs=20, discount=0.5, training={"exploration": 1, "step_size": 1})
    trainer = Trainer(grid_tasks(family, 2, 0.5, rng()), "no_transfer", study, rng())
    assert [trainer.epoch() for _ in range(20)][-1] == pytest.approx(1)
    assert_allclose(trainer.action_values.max(axis=2)[0], [2 - np.sqrt(2) + 1.5, 3, 3, 4], atol=1e-6)
