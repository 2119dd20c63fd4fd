import numpy as np
import pandas as pd
import pytest

from ibe_opt import MDP, InputError, evaluate

STAY = np.repeat(np.eye(3)[:, None], 2, axis=1)
REWARDS = np.array([[1.0, 2], [3, 4], [5, 6]])
STATES, ACTIONS = ["low", "mid", "high"], ["wait", "act"]


def model(rewards=REWARDS, states=STATES, actions=ACTIONS, **options):
    return MDP.from_arrays(STAY, rewards, discount=0.5, states=states, actions=actions, **options)


@pytest.mark.parametrize(
    "policy",
    [
        pd.DataFrame({"act": [1.0, 1, 0], "wait": [0.0, 0, 1]}, index=["high", "low", "mid"]),
        pd.DataFrame({"act": [1, 1, 0], "wait": [0, 0, 1]}, index=pd.Index(["high", "low", "mid"], name="state")),
        pd.DataFrame({"action": ["act", "act", "wait"]}, index=pd.Index(["high", "low", "mid"], name="state")),
        pd.DataFrame({"State": ["high", "low", "mid"], "action": ["act", "act", "wait"], "policy": 0}),
        pd.Series({"high": "act", "low": "act", "mid": "wait"}, dtype="category"),
        pd.Categorical(["act", "wait", "act"], ["act", "wait"], ordered=True),
    ],
)
def test_a_policy_is_read_by_its_labels(policy):
    assert evaluate(model(), policy).values == pytest.approx([4, 6, 12])


def test_text_that_spells_a_number_is_a_label():
    policy = pd.Categorical(["1", "0", "1"])
    assert evaluate(model(actions=["1", "0"]), policy).values == pytest.approx([2, 8, 10])


@pytest.mark.parametrize(
    "terminal",
    [
        pd.Series({"high": True, "low": False, "mid": False}),
        pd.Series({"high": 1, "low": 0, "mid": 0}),
        pd.Series(["high"], index=["x"]),
        {"high": True, "low": False},
        [0, 0, 1],
    ],
    ids=str,
)
def test_terminal_flags_are_not_taken_for_states(terminal):
    assert model(terminal=terminal).terminal.tolist() == [False, False, True]


def test_numbers_on_an_axis_are_labels_where_the_model_has_them():
    rewards = pd.DataFrame(REWARDS, index=[0.0, 1.0, 2.0], columns=ACTIONS)
    mdp = model(rewards, [2, 0, 1], initial=pd.Series([0.5, 0.3, 0.2]))
    assert (mdp.initial.tolist(), mdp.expected_rewards.tolist()) == ([0.2, 0.5, 0.3], [5, 6, 1, 2, 3, 4])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"rewards": pd.DataFrame(REWARDS, index=["High", "low", "mid"])}, "Did you mean 'high'"),
        ({"rewards": pd.DataFrame(REWARDS, index=["mid", "low", "mid"])}, "names state 'mid' twice"),
        ({"initial": pd.Series([0.5, 0.5], index=["low", "low"])}, "names state low twice"),
        ({"states": set(STATES)}, "Give a list"),
    ],
)
def test_labels_that_do_not_fit_never_fall_back_to_position(arguments, expected):
    with pytest.raises(InputError, match=expected):
        model(**arguments)


def test_categories_are_read_by_value_and_never_by_code():
    frame = pd.DataFrame(
        {
            "state": pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
            "next_state": pd.Categorical(["high", "high"], ["high", "mid", "low"]),
            "probability": pd.Categorical([1.0, 1.0], [0.5, 1.0]),
            "reward": [1, 2],
        }
    )
    mdp = MDP.from_frame(frame, discount=0.5, terminal=pd.Series({"low": False, "high": True}))
    assert (list(mdp.states), mdp.terminal.tolist()) == (["low", "high"], [False, True])
    assert mdp.kernel.toarray().tolist() == [[0, 1], [0, 1]]
