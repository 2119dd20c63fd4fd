import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ibe_opt import MDP, InputError
from tests.data.helpers import by_name, load

STATES, ACTIONS = ["low", "mid", "high"], ["wait", "act"]
MOVES = {("high", "act", "low"): 1, ("mid", "wait", "high"): 1, ("low", "wait", "mid"): 1}
PLAIN = pd.DataFrame(list(MOVES), columns=["state", "action", "next_state"]).assign(probability=1.0)


def ordered(states=STATES, next_states=STATES):
    kinds = {"state": states, "action": ACTIONS, "next_state": next_states}
    return PLAIN.astype({name: pd.CategoricalDtype(order, ordered=True) for name, order in kinds.items() if order})


def assert_in_order(mdp):
    assert (list(mdp.states), list(mdp.actions), by_name(mdp, mdp.kernel)) == (STATES, ACTIONS, MOVES)


@pytest.mark.parametrize(
    "frame",
    [
        ordered(),
        dict(ordered()),
        pa.table(ordered()),
        ordered().set_index(["state", "action"]),
        ordered(next_states=None),
        ordered(states=["low", "unseen", "mid", "high"]),
    ],
)
def test_an_ordered_categorical_orders_the_model(frame):
    assert_in_order(MDP.from_frame(frame, discount=0.9))


def test_a_polars_enum_orders_the_model(tmp_path):
    pl = pytest.importorskip("polars")
    kinds = {"state": pl.Enum(STATES), "action": pl.Enum(ACTIONS), "next_state": pl.Enum(STATES)}
    frame = pl.DataFrame(PLAIN.to_dict("list"), schema_overrides=kinds)
    frame.write_parquet(tmp_path / "m.parquet", row_group_size=1)
    for given in (frame, frame.to_dict(), tmp_path / "m.parquet"):
        assert_in_order(MDP.from_frame(given, discount=0.9))


@pytest.mark.parametrize("key", ["table", "log"])
def test_parquet_keeps_the_order(tmp_path, key):
    ordered().to_parquet(tmp_path / "m.parquet", row_group_size=1)
    assert_in_order(load(tmp_path, f"source: {{{key}: m.parquet}}").source)


def test_unordered_categories_give_the_natural_order():
    mdp = MDP.from_frame(PLAIN.astype({"state": pd.CategoricalDtype(STATES)}), discount=0.9)
    assert list(mdp.states) == ["high", "low", "mid"]


def test_the_bins_of_a_cut_are_states_in_their_order():
    bins = pd.cut([50, -7, -1], [-10, -5, 0, 100])
    mdp = MDP.from_frame(pd.DataFrame({"state": bins, "next_state": bins, "probability": 1}), discount=0.9)
    assert list(mdp.states) == ["(-10, -5]", "(-5, 0]", "(0, 100]"]


def test_the_arguments_outrank_the_categories_and_place_an_initial_array():
    frame = ordered(STATES[::-1], STATES)
    with pytest.raises(InputError, match="has the state 'low' before 'mid', and another does not"):
        MDP.from_frame(frame, discount=0.9)
    mdp = MDP.from_frame(frame, discount=0.9, states=iter(STATES), actions=np.array(ACTIONS), initial=[1, 0, 0])
    assert_in_order(mdp)
    assert mdp.initial.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"states": ["low", "mid"]}, "has the state 'high', which `states` lacks"),
        ({"states": ["low", "mid", "hihg"]}, "has no state 'hihg', which `states` lists. Did you mean 'high'"),
        ({"states": [*STATES, "low"]}, "lists 'low' twice"),
        ({"states": set(STATES)}, "Give a list"),
        ({"actions": [*ACTIONS, "sell"]}, "has no action 'sell'"),
    ],
)
def test_labels_that_are_missing_or_extra_are_named(arguments, expected):
    with pytest.raises(InputError, match=expected):
        MDP.from_frame(PLAIN, discount=0.9, **arguments)


@pytest.mark.parametrize("states", [STATES, [10, 2, 7]])
def test_a_model_comes_back_from_its_frame_in_its_order(states):
    kernel = np.random.default_rng(0).dirichlet(np.ones(3), (3, 2))
    mdp = MDP.from_arrays(kernel, discount=0.9, states=states, actions=ACTIONS)
    back = MDP.from_frame(mdp.to_frame(), discount=0.9)
    assert (back.states, back.actions) == (mdp.states, mdp.actions)
    np.testing.assert_array_equal(back.kernel.toarray(), mdp.kernel.toarray())
