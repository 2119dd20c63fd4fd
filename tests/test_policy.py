from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ibe_opt as ibe

MODEL = ibe.MDP.from_arrays(
    np.full((2, 3, 2), 0.5), [[0, 1, 0], [0, 0, 3]], discount=0.5, states=["a", "b"], actions=["x", "y", "z"]
)


def test_a_policy_may_be_a_plan_a_frame_a_map_or_labels():
    plan = ibe.plan(MODEL)
    by_state = {"b": "z", "a": "y"}
    for policy in (plan, plan.to_frame(), by_state, pd.Series(by_state), ["y", "z"]):
        # Each state pays its reward, and then the mean of 2 a step, worth 4, at half price.
        assert ibe.evaluate(MODEL, policy).values == pytest.approx([3, 5], abs=1e-6)


def test_a_map_that_leaves_a_state_out_is_refused():
    with pytest.raises(ibe.InputError, match="State b: `policy` has no action"):
        ibe.evaluate(MODEL, {"a": "y"})


def test_one_action_everywhere_leaves_a_state_its_only_action_and_refuses_a_choice():
    def model(second):
        kernel = np.array([[1, 1, 1], second])[..., None] * [0, 1]
        return ibe.MDP.from_arrays(kernel, [[1, 2, 3], [4, 5, 6]], discount=0.5, actions=["x", "y", "z"])

    assert ibe.evaluate(model([0, 0, 1]), "all:y").values == pytest.approx([8, 12])
    with pytest.raises(ibe.InputError, match="State 1: `all:y` does not say which"):
        ibe.evaluate(model([1, 0, 1]), "all:y")


def test_a_rule_from_a_step_holds_until_the_states_next_one():
    mdp = replace(MODEL, horizon=4, discount=1.0)
    table = pd.DataFrame({"from_step": [3, 0, 0, 1], "state": ["a", "a", "b", "b"], "action": ["x", "y", "x", "z"]})
    # Half the time in each state: `a` pays 1 in three steps, and `b` pays 3 in three.
    assert ibe.evaluate(mdp, table).value == pytest.approx(6)
    with pytest.raises(ibe.InputError, match="no action for state b at step 0"):
        ibe.evaluate(mdp, table.drop(2))
    with pytest.raises(ibe.InputError, match="or call the column `from_step`"):
        ibe.evaluate(mdp, table.rename(columns={"from_step": "step"}))
