from pathlib import Path

import gymnasium
import numpy as np
import pytest

import ibe_opt as ibe
from ibe_opt.environments.cells import Cells
from ibe_opt.environments.discretise import Discretisation, discretise
from ibe_opt.environments.physics import system_of

IDS = ["CartPole-v1", "Acrobot-v1", "Pendulum-v1"]


def build(name="CartPole-v1", like=None, kwargs=None, horizon=None, **settings):
    return discretise(name, Discretisation(**settings), discount=0.99, like=like, kwargs=kwargs, horizon=horizon)


@pytest.mark.parametrize("name", IDS)
def test_a_batch_steps_as_gymnasium_steps_each_state(name):
    rng, default = np.random.default_rng(0), system_of(name, None, {})
    changed = {
        key: getattr(default.core, key) * rng.uniform(0.7, 1.3) for key in default.positive + default.non_negative
    }
    system = system_of(name, None, changed)
    states = rng.uniform(-1, 1, (len(system.coordinates), 60)) * np.array(system.extent())[:, None]
    for action in system.actions(None):
        moved, rewards = system.step(states, action, rng)
        for state, expected, reward, ended in zip(states.T, moved.T, rewards, system.ended(moved), strict=True):
            system.environment.reset()
            system.core.state = state
            assert system.environment.step(action)[1:3] == (pytest.approx(reward), ended)
            assert np.exp(1j * system.core.state) == pytest.approx(np.exp(1j * expected))


@pytest.mark.parametrize("name", IDS)
def test_every_parameter_changes_the_kernel(name):
    base = build(name, bins=5, samples=10)
    system = base.simulator.system
    for key in system.positive + system.non_negative:
        other = build(name, like=base, parameters={key: getattr(system.core, key) * 0.3 or 1.0})
        assert (other.mdp.kernel != base.mdp.kernel).nnz, key
    assert not (build(name, like=base).mdp.kernel != base.mdp.kernel).nnz
    assert (build(name, like=base, seed=1).mdp.kernel != base.mdp.kernel).nnz


def test_cartpoles_derived_constants_follow():
    core = system_of("CartPole-v1", None, {"length": 2, "masspole": 0.3, "masscart": 4}).core
    assert (core.polemass_length, core.total_mass) == pytest.approx((0.6, 4.3))


def test_parameters_do_not_leak_into_other_environments():
    source = build("Acrobot-v1", bins=2, parameters={"LINK_MASS_1": 3})
    assert build("Acrobot-v1", like=source).simulator.system.core.LINK_MASS_1 == 1
    assert gymnasium.make("Acrobot-v1").unwrapped.LINK_MASS_1 == 1


def test_a_pendulum_row_by_hand():
    # Without gravity, torque 2 adds 3·2·.05 = .3 to the speed, which leaves a cell of width 1 three times in ten.
    mdp = build("Pendulum-v1", parameters={"g": 0}, bins=[1, 16], actions=3, samples=20_000).mdp
    rows = mdp.kernel.toarray().reshape(16, 3, 16)
    assert rows[8, :, 7:10] == pytest.approx(np.array([[0.3, 0.7, 0], [0, 1, 0], [0, 0.7, 0.3]]), abs=0.01)
    assert mdp.expected_rewards[8 * 3 + 1] == pytest.approx(-(np.pi**2 + 0.1) / 3, rel=0.02)


def test_cells_wrap_angles_and_extend_outwards():
    cells = Cells((4, 2), ((-np.pi, np.pi), (-1, 1)), angles=(0,))
    assert cells.index(np.array([[0.1, np.pi + 0.1, -0.1], [-50, 50, 0.5]])).tolist() == [4, 1, 3]
    numbers = np.arange(8).repeat(20)
    assert np.array_equal(cells.index(cells.sample(numbers, np.random.default_rng(0))), numbers)


@pytest.mark.parametrize(("name", "bins"), list(zip(IDS, [[2, 1, 9, 1], [1, 41, 2, 1], [3, 9]], strict=True)))
def test_the_initial_distribution_is_that_of_reset(name, bins):
    made, environment, starts = build(name, bins=bins, samples=1), gymnasium.make(name), []
    environment.reset(seed=0)
    for _ in range(4000):
        environment.reset()
        starts.append(environment.unwrapped.state)
    shares = np.bincount(made.simulator.cells.index(np.array(starts).T), minlength=made.mdp.n_states) / 4000
    assert made.mdp.initial == pytest.approx(shares, abs=0.025)


def test_rewards_are_known_for_transitions_that_were_never_sampled():
    pairs, arrivals = np.array([0, 0]), np.array([15, 16])
    assert build("Acrobot-v1", bins=2).mdp.rewards.at(pairs, arrivals).tolist() == [-1, 0]
    assert build(bins=2).mdp.rewards.at(pairs, arrivals).tolist() == [1, 1]
    assert build(bins=2, kwargs={"sutton_barto_reward": True}).mdp.rewards.at(pairs, arrivals).tolist() == [0, -1]


@pytest.mark.parametrize(("name", "least"), [("CartPole-v1", 400), ("Acrobot-v1", -130), ("Pendulum-v1", -250)])
def test_the_planned_policy_controls_the_real_environment(name, least):
    # Random actions return about 22, −500 and −1,200.
    made = build(name)
    assert made.features.shape == (made.mdp.n_states, len(made.feature_names))
    assert made.simulator.rollouts(ibe.plan(made.mdp).policy, episodes=10).mean > least


def test_rollouts_are_seeded_and_use_the_parameters():
    usual = build(bins=1)
    long = build(like=usual, parameters={"length": 5})
    push = np.ones(2, dtype=int)
    first, again = (usual.simulator.rollouts(push, episodes=130, seed=4) for _ in range(2))
    assert np.array_equal(first.returns, again.returns)
    assert np.array_equal(first.returns, first.lengths)
    assert first.to_dict()["episodes"] == 130
    # Under a constant push the pole falls in about 9 steps, and one ten times as long takes √10 times that.
    assert 9 < first.interval[0] < first.mean < first.interval[1] < 10
    assert long.simulator.rollouts(push).mean / first.mean == pytest.approx(np.sqrt(10), rel=0.1)


def test_rollouts_follow_a_policy_by_step_up_to_the_horizon():
    simulator = build(bins=1, horizon=14).simulator
    alternating = np.tile(np.arange(14)[:, None] % 2, 2)
    assert simulator.rollouts(alternating, episodes=5).returns.tolist() == [14] * 5
    assert simulator.rollouts(0 * alternating, episodes=5).returns.max() < 12


def test_the_shipped_case_beats_the_sources_policy_on_every_log_and_in_the_real_target_on_average():
    path, returns = Path(__file__).parents[2] / "cases" / "cartpole_length.yml", []
    for seed in range(5):
        case = ibe.load_case(path, set={"seed": seed, "draws": 0})
        untransferred, truth = ibe.plan(case.source).policy, ibe.solve(case).truth
        assert truth.value > ibe.evaluate(case.truth, untransferred).value
        returns.append(truth.rollouts.mean)
    # The cells hide much of the real dynamics, so one log's policy may do worse there.
    assert np.mean(returns) > case.simulator.rollouts(untransferred, episodes=100).interval[1]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("CartPole-v1", {"parameters": {"lenght": 1}}, "Did you mean 'length'"),
        ("CartPole-v1", {"parameters": {"polemass_length": 1}}, "no parameter"),
        ("Acrobot-v1", {"parameters": {"LINK_LENGTH_2": 2}}, "LINK_COM_POS_2"),
        ("CartPole-v1", {"parameters": {"length": 0}}, "above 0"),
        ("CartPole-v1", {"parameters": {"gravity": float("nan")}}, "finite"),
        ("Acrobot-v1", {"parameters": {"dt": 1e200}, "bins": 2}, "overflows"),
        ("Pendulum-v1", {"parameters": {"l": 1e200}, "bins": 2}, "overflows"),
        ("Pendulum-v1", {"parameters": {"g": 9}, "kwargs": {"g": 8}}, "once"),
        ("CartPole-v1", {"bins": [3, 3]}, "position, velocity, angle"),
        ("CartPole-v1", {"bins": [3, 3, 0, 3]}, "whole number from 1"),
        ("CartPole-v1", {"bins": 10**6}, "over the limit"),
        ("CartPole-v1", {"samples": 10**9}, "over the limit"),
        ("CartPole-v1", {"actions": 3}, "of its own"),
        ("Pendulum-v1", {"bounds": [(1, -1), (0, 1)]}, r"\[low, high\]"),
        ("Pendulum-v1", {"bounds": [(-180, 180), (-8, 8)]}, "radians"),
        ("FrozenLake-v1", {}, "Remove `discretise`"),
        ("MountainCar-v0", {}, "Only CartPole, Acrobot and Pendulum"),
    ],
)
def test_wrong_settings_are_refused(name, settings, message):
    with pytest.raises(ibe.InputError, match=message):
        build(name, **settings)


def test_the_truth_must_have_the_sources_cells():
    source = build(bins=[2, 3, 2, 2])
    with pytest.raises(ibe.InputError, match="same cells"):
        build(like=source, bins=[3, 2, 2, 2])
    with pytest.raises(ibe.InputError, match="one environment"):
        build("Acrobot-v1", like=source)
