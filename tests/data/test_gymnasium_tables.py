import sys

import gymnasium
import numpy as np
import pytest

import ibe_opt as ibe
from ibe_opt.environments.gymnasium_grids import grid_of

STEPS = {"↑": (-1, 0), "→": (0, 1), "↓": (1, 0), "←": (0, -1)}


class Table(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(1)

    def __init__(self, table):
        self.P = table


@pytest.mark.parametrize(
    ("name", "kwargs", "value"),
    [
        ("FrozenLake-v1", None, 0.542026),
        ("CliffWalking-v1", None, -12.247898),
        ("CliffWalking-v1", {"is_slippery": True}, -46.352672),
        ("Taxi-v4", None, 6.327464),
    ],
)
def test_known_values(name, kwargs, value):
    mdp = ibe.MDP.from_gymnasium(name, discount=0.99, kwargs=kwargs)
    assert ibe.plan(mdp, tolerance=1e-7).value == pytest.approx(value, abs=1e-6)


def test_the_cliff_goal_ends_although_its_table_goes_on():
    assert ibe.plan(ibe.MDP.from_gymnasium("CliffWalking-v1", discount=1)).value == pytest.approx(-13)


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [("Taxi-v4", {"is_rainy": True}), ("FrozenLake-v1", {"success_rate": 0.7, "reward_schedule": [5, -3, -0.1]})],
)
def test_the_planned_value_is_what_stepping_the_environment_returns(name, kwargs):
    environment = gymnasium.make(name, max_episode_steps=30, **kwargs)
    plan = ibe.plan(ibe.MDP.from_gymnasium(environment, discount=1, horizon=30))
    returns = np.zeros(600)
    for episode in range(600):
        state, _ = environment.reset(seed=episode)
        for rule in plan.policy:
            state, reward, terminated, *_ = environment.step(int(rule[state]))
            returns[episode] += reward
            if terminated:
                break
    assert plan.value == pytest.approx(returns.mean(), abs=3.5 * returns.std() / np.sqrt(600))


def test_the_time_limit_is_noted_unless_a_horizon_is_set():
    assert "horizon: 100" in " ".join(ibe.MDP.from_gymnasium("FrozenLake-v1", discount=0.9).notes)
    assert not ibe.MDP.from_gymnasium("FrozenLake-v1", discount=0.9, horizon=100).notes


def test_initial_and_terminal_can_be_given():
    lake = ibe.MDP.from_gymnasium("FrozenLake-v1", discount=0.9, initial={"14": 1}, terminal=["3"])
    assert lake.initial[14] == 1
    assert np.flatnonzero(lake.terminal).tolist() == [3, 5, 7, 11, 12, 15]


def test_a_table_of_lists_without_an_initial_distribution():
    mdp = ibe.MDP.from_gymnasium(Table([[[(0.5, 0, 1, False), (0.5, 1, 3, True)]], [[(1, 1, 0, True)]]]), discount=1)
    assert ibe.plan(mdp).values == pytest.approx([4, 0])
    assert "uniformly" in " ".join(mdp.notes)


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("FrozenLake-v1", {"desc": ["SFFF", "FFFF", "FFFG"], "is_slippery": False}),
        ("CliffWalking-v1", {}),
        ("Taxi-v4", {}),
    ],
)
def test_arrows_point_where_the_table_leads(name, kwargs):
    grid, table = grid_of(name, kwargs), gymnasium.make(name, **kwargs).unwrapped.P
    state = np.flatnonzero((grid.cells[:, 1:] == (2, 2) if name == "Taxi-v4" else grid.cells[:, 1:] == (1, 1)).all(1))[
        0
    ]
    for action, symbol in enumerate(grid.symbols[:4]):
        assert tuple(grid.cells[table[state][action][0][1]] - grid.cells[state]) == (0, *STEPS[symbol])


def test_an_id_cannot_import_a_module():
    with pytest.raises(ibe.InputError, match="may not run code"):
        ibe.MDP.from_gymnasium("this:FrozenLake-v1", discount=0.9)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("environment", "kwargs", "message"),
    [
        ("CartPole-v1", None, "`discretise`"),
        ("Blackjack-v1", None, "no transition table"),
        ("FrozenLak-v1", None, "FrozenLake"),
        ("FrozenLake-v1", {"slippery": True}, "unexpected keyword argument 'slippery'"),
        ("FrozenLake-v1", {"is_slippery": "no"}, "true or false"),
        ("FrozenLake-v1", {"success_rate": 1.5}, "from 0 to 1"),
        ("FrozenLake-v1", {"map_name": None}, "another map each time"),
        ("Taxi-v4", {"fickle_passenger": True}, "outside the transition table"),
        (gymnasium.wrappers.ClipReward(gymnasium.make("CliffWalking-v1"), -1, 1), None, "ClipReward"),
        (gymnasium.make("CliffWalking-v1"), {"is_slippery": True}, "apply to an id"),
        (Table({0: {0: [(1.0, 2, 0, False)]}}), None, r"P\[0\]\[0\] leads to state 2"),
        (Table({0: {0: [(1.0, 0, 0)]}}), None, "cannot be read"),
        (7, None, "Gymnasium environment or its id"),
    ],
)
def test_what_the_table_cannot_describe_is_refused(environment, kwargs, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.MDP.from_gymnasium(environment, discount=0.9, kwargs=kwargs)
