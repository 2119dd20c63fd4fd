import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ibe_opt as ibe
from tests.data.helpers import reward

COLUMNS = ["state", "action", "next_state", "probability", "cost"]
# The cost is the action's, and 100 more for entering the ditch. No row has two successors.
ROAD = [
    ("road", "fast", "road", 1, 1),
    ("road", "slow", "road", 1, 2),
    ("road", "swerve", "ditch", 1, 103),
    ("ditch", "slow", "road", 1, 2),
]
SKID = pd.DataFrame({"state": "road", "action": "fast", "next_state": ["road", "ditch"], "count": [80, 20]})


def model(rows, **options):
    return ibe.MDP.from_frame(pd.DataFrame(rows, columns=COLUMNS), discount=0.95, **options)


def cost(mdp, move):
    return reward(mdp, *move.split())


def test_a_deterministic_source_shows_no_rule():
    with pytest.raises(ibe.InputError, match=r"action fast: the cost of moving to state ditch .*`unlisted_rewards: "):
        ibe.estimate(model(ROAD), SKID)


def test_a_state_that_the_source_never_enters_is_not_priced_by_the_pair():
    rows = [("road", "fast", "road", 1, 1), ("ditch", "fast", "road", 1, 1)]
    assert np.isnan(cost(model(rows), "road fast ditch"))


@pytest.mark.parametrize(
    ("unlisted", "into_ditch", "into_road"), [("pair", 1, 103), ("next_state", 103, 2), ("worst", 103, 103)]
)
def test_unlisted_rewards_prices_only_the_moves_that_are_not_stated(unlisted, into_ditch, into_road):
    fit = ibe.estimate(model(ROAD, unlisted_rewards=unlisted), SKID, method="mle")
    assert (cost(fit.mdp, "road fast ditch"), cost(fit.mdp, "road swerve road")) == (into_ditch, into_road)
    assert [cost(fit.mdp, " ".join(row[:3])) for row in ROAD] == [1, 2, 103, 2]
    assert -fit.mdp.expected_rewards[fit.mdp.pair("road", "fast")] == pytest.approx(0.8 + 0.2 * into_ditch)
    assert any(f"`unlisted_rewards: {unlisted}`" in note for note in fit.notes)


def test_every_constructor_takes_unlisted_rewards():
    kernel, rewards = sparse.csr_array(np.eye(2)), sparse.csr_array(np.diag([3.0, 5.0]))
    for name, worst in (("rewards", 3), ("costs", 5)):
        mdp = ibe.MDP.from_arrays(kernel, **{name: rewards}, discount=0.9, unlisted_rewards="worst")
        assert reward(mdp, 0, 0, 1) == reward(mdp, 1, 0, 0) == worst
    cliff = ibe.MDP.from_gymnasium("CliffWalking-v1", discount=0.9, unlisted_rewards="next_state")
    assert (reward(cliff, 25, 1, 36), reward(cliff, 25, 1, 13)) == (-100, -1)
    with pytest.raises(ibe.InputError, match=r"cannot be 'next'.*'next_state'"):
        model(ROAD, unlisted_rewards="next")


def test_a_declared_rule_with_nothing_to_go_by_says_so():
    with pytest.raises(ibe.InputError, match="`unlisted_rewards: next_state` finds no such move"):
        ibe.estimate(model(ROAD[:2] + ROAD[3:], unlisted_rewards="next_state"), SKID)


BY_PAIR = [("a", "x", "a", 0.5, 1), ("a", "x", "b", 0.5, 1), ("b", "x", "a", 1, 2), ("c", "x", "c", 1, 7)]
BY_ARRIVAL = [("a", "x", "a", 0.5, 1), ("a", "x", "b", 0.5, 4), ("b", "x", "a", 1, 1), ("c", "x", "c", 1, 7)]


def test_a_row_with_several_successors_shows_the_rule():
    assert cost(model(BY_PAIR), "b x c") == 2
    assert cost(model(BY_ARRIVAL), "b x c") == 7


def test_a_terminal_states_row_shows_no_rule():
    rows = [*ROAD, ("end", "slow", "end", 0.5, 0), ("end", "slow", "road", 0.5, 0)]
    assert np.isnan(cost(model(rows, terminal="end"), "road fast ditch"))


@pytest.mark.parametrize("costs", [[50, 50], [49, 51]], ids=["exact", "noisy"])
def test_the_log_refutes_an_inferred_rule(costs):
    def after(costs):
        log = pd.DataFrame({"state": "b", "action": "x", "next_state": "c", "cost": costs * 10})
        return ibe.estimate(model(BY_PAIR), log, method="mle").mdp

    assert cost(after(costs), "b x c") == 50
    assert np.isnan(cost(after(costs), "a x c"))
    assert cost(after([value - 48 for value in costs]), "a x c") == 1


def test_a_dense_array_that_is_filled_only_where_moves_are_possible_says_nothing_elsewhere():
    kernel = np.array([[[1.0, 0]], [[0, 1.0]]])
    blank = ibe.MDP.from_arrays(kernel, costs=[[[3, 0]], [[0, 5]]], discount=0.9)
    with pytest.raises(ibe.InputError, match="unlisted_rewards"):
        ibe.estimate(blank, [[[1, 1]], [[0, 0]]])
    for costs in ([[[3, 0]], [[1, 5]]], [[[3, 0]], [[0, 0]]]):
        assert reward(ibe.MDP.from_arrays(kernel, costs=costs, discount=0.9), 0, 0, 1) == 0
