import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ibe_opt as ibe

KERNEL = np.array([[[0.5, 0.5, 0]], [[0, 0.5, 0.5]], [[0, 0, 1.0]]])
REWARDS = np.ones((3, 1))


def model(kernel=KERNEL, rewards=REWARDS, **options):
    return ibe.MDP.from_arrays(kernel, rewards, **{"discount": 0.9, **options})


def test_only_a_sparse_kernel_lists_its_zeros():
    assert model().kernel.nnz == 5
    listed = sparse.csr_array(([1.0, 0.0, 1.0, 1.0], [0, 2, 1, 2], [0, 2, 3, 4]))
    assert model(listed).kernel.nnz == 4


def test_the_callers_arrays_are_neither_changed_nor_kept():
    kernel, rewards = sparse.csr_array(0.999 * KERNEL[:, 0]), REWARDS.copy()
    mdp = model(kernel, rewards)
    assert kernel.sum() == pytest.approx(2.997)
    kernel.data[:], rewards[:] = 0, 0
    assert mdp.kernel.sum() == pytest.approx(3)
    assert mdp.rewards.by_pair.tolist() == [1, 1, 1]


@pytest.mark.parametrize("scale, note", [(1 + 2e-16, None), (0.999, "within 1% of 1"), (100, "in percent")])
def test_rounded_rows_and_percentages_are_rescaled(scale, note):
    mdp = model(scale * KERNEL)
    assert mdp.kernel.toarray() == pytest.approx(KERNEL[:, 0], abs=1e-15)
    assert [note in text for text in mdp.notes] == ([True] if note else [])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"kernel": 1.2 * KERNEL}, "State 0, action 0: the probabilities total 1.2"),
        ({"kernel": -KERNEL}, "probability -0.5"),
        ({"kernel": np.ones((2, 3))}, r"shape \(2, 3\)"),
        ({"kernel": KERNEL * [[[1]], [[1]], [[0]]]}, "State 2 has no outgoing transition.*`terminal`"),
        ({"rewards": np.ones((2, 2))}, "`rewards` has shape"),
        ({"rewards": np.full((3, 1), np.inf)}, "is infinite"),
        ({"costs": REWARDS}, "Both `rewards` and `costs`"),
        ({"discount": 1.5}, "`discount` is 1.5"),
        ({"discount": 1}, "`terminal`.*`horizon`"),
        ({"horizon": 0}, "`horizon` is 0"),
        ({"horizon": 10**12}, "over the limit"),
        ({"terminal": [3]}, "no state 3"),
        ({"initial": [1, 1, 1]}, "`initial` totals 3"),
        ({"states": "aab"}, "Two states are labelled 'a'"),
    ],
)
def test_a_bad_model_says_what_is_wrong(options, message):
    with pytest.raises(ibe.InputError, match=message):
        model(**options)


def test_states_are_named_by_label_or_by_index():
    mdp = model(states=["new", "worn", "dead"], terminal=["dead"], initial={"worn": 0.25, 0: 0.75})
    assert mdp.terminal.tolist() == [False, False, True]
    assert mdp.initial.tolist() == [0.75, 0.25, 0]


def reward_of_a_surprise(kernel, rewards):
    """The reward that the model gives to 0 → 2, which its kernel lacks."""
    counts = sparse.csr_array(([1], ([0], [2])), shape=(3, 3))
    fit = ibe.estimate(model(kernel, sparse.csr_array(rewards)), counts, method="mle")
    return fit.mdp.expected_rewards[0]


def test_an_unlisted_transition_follows_the_rule_that_all_rewards_follow():
    listed = KERNEL[:, 0] > 0
    assert reward_of_a_surprise(KERNEL, listed * [[1], [2], [3]]) == 1
    assert reward_of_a_surprise(KERNEL, listed * [1, 2, 3]) == 3


@pytest.mark.parametrize(
    "kernel, rewards",
    [(KERNEL, [[1, 2, 0], [0, 3, 4], [0, 0, 5]]), (np.eye(3)[:, None], np.diag([1, 2, 3]))],
    ids=["no rule", "two rules that disagree"],
)
def test_an_unlisted_transition_without_one_answer_is_refused(kernel, rewards):
    with pytest.raises(ibe.InputError, match="State 0, action 0: the reward of moving to state 2 is stated nowhere"):
        reward_of_a_surprise(kernel, np.array(rewards))


def test_a_number_is_never_taken_silently_for_the_wrong_state():
    assert model(states=[10, 20, 30], terminal=[30]).terminal.tolist() == [False, False, True]
    assert model(states=[1, 2, 3], terminal=["2"]).terminal.tolist() == [False, True, False]
    with pytest.raises(ibe.InputError, match="State 2 may mean the one labelled 2, or the one at index 2"):
        model(states=[1, 2, 3], terminal=[2])


def test_pandas_arguments_are_read_by_their_labels():
    mdp = model(
        rewards=pd.DataFrame({"0": [3, 1, 2]}, index=list("cab")),
        initial=pd.Series({"c": 0.75, "a": 0.25}),
        states="abc",
    )
    assert mdp.expected_rewards.tolist() == [1, 2, 3]
    assert mdp.initial.tolist() == [0.25, 0, 0.75]
    assert model(initial=pd.Series({2: 1.0, 1: 0, 0: 0})).initial.tolist() == [0, 0, 1]
    assert model(states="abc", initial="b").initial.tolist() == [0, 1, 0]


def test_a_model_and_an_estimate_read_back_from_their_frames():
    mdp = model(rewards=None, costs=np.arange(9.0).reshape(3, 1, 3), states="abc")
    for frame in (mdp.to_frame(), ibe.estimate(mdp, None).to_frame()):
        again = ibe.MDP.from_frame(frame, discount=0.9)
        assert again.kernel.toarray() == pytest.approx(KERNEL[:, 0])
        assert (again.sign * again.expected_rewards).tolist() == [0.5, 4.5, 8]


@pytest.mark.parametrize("states", [None, ["ill", "well"]])
def test_a_chains_frames_are_read_by_their_labels(states):
    kernel = pd.DataFrame([[0.1, 0.9], [0.6, 0.4]], index=["well", "ill"], columns=["ill", "well"])
    by_move = pd.DataFrame([[0, 10], [1, 20]], index=["ill", "well"], columns=["well", "ill"])
    well, ill = (0, 1) if states is None else (1, 0)
    for rewards, expected in ((by_move, [2.9, 6]), (pd.Series({"ill": 3, "well": 7}), [7, 3])):
        mdp = ibe.MDP.from_arrays(kernel, rewards, discount=0.9, states=states)
        assert mdp.kernel[well, ill] == 0.1
        np.testing.assert_allclose(mdp.expected_rewards[[well, ill]], expected)
