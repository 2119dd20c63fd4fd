"""One-way and monotone blocks, against hand arithmetic and CVXPY."""

from itertools import pairwise

import cvxpy as cp
import numpy as np
import pytest

import ibe_opt as ibe

STAGES = ["mild", "moderate", "severe", "dead"]


def stages(row=(0.4, 0.3, 0.2, 0.1)):
    rewards = [[3], [2], [1], [0]]
    return ibe.MDP.from_arrays([[row]] * 4, rewards, discount=0.9, states=STAGES, terminal=["dead"])


@pytest.mark.parametrize("others", [[], [ibe.TotalVariation(1)]])
def test_one_way_takes_away_backward_moves_and_leaves_unordered_states_free(others):
    counts = np.zeros((4, 1, 4))
    counts[1, 0] = [0, 3, 1, 0]
    fit = ibe.estimate(stages(), counts, [ibe.OneWay(["mild", "severe"]), *others], method="mle")
    expected = [[0.4, 0.3, 0.2, 0.1], [0, 0.75, 0.25, 0], [0, 1 / 2, 1 / 3, 1 / 6]]
    assert fit.mdp.kernel.toarray()[:3] == pytest.approx(np.array(expected), abs=1e-6)


def test_the_best_that_one_way_allows_is_to_stay():
    mdp = ibe.MDP.from_arrays([[[0.5, 0.5]]] * 2, costs=[[1], [0]], discount=0.5)
    for solver in ("fast", "highs"):
        assert ibe.plan(mdp, [ibe.OneWay([0, 1])], solver=solver).values == pytest.approx([2, 0], abs=1e-6)


@pytest.mark.parametrize("block", [ibe.OneWay, ibe.Monotone])
@pytest.mark.parametrize(
    ("order", "message"),
    [("mild", "list of two or more"), (["mild", "mild"], "twice"), (["mild", "sever"], "Did you mean 'severe'")],
)
def test_a_wrong_order_is_explained(block, order, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.estimate(stages(), None, [block(order)])


def test_monotone_pools_two_rows_that_are_out_of_order():
    source = ibe.MDP.from_arrays([[[0.5, 0.5]]] * 2, discount=0.9)
    fit = ibe.estimate(source, [[[2, 8]], [[21, 9]]], [ibe.Monotone([0, 1])], method="mle")
    assert fit.mdp.kernel.toarray()[:, 1] == pytest.approx([17 / 40] * 2, abs=1e-6)


@pytest.mark.parametrize(("size", "width", "listed"), [(7, 4, 7), (7, 4, 5), (28, 27, 28), (28, 27, 27)])
def test_monotone_is_the_likeliest_model_that_is_stochastically_ordered(size, width, listed):
    rng = np.random.default_rng(size + listed)
    order = rng.permutation(size)[:listed]
    kernel = np.zeros((size, 2, size))
    for row in kernel.reshape(-1, size):
        row[[*rng.choice(size, width - 2, replace=False), order[0], order[-1]]] = 1.0
        row /= row.sum()
    kernel[order[1], 1] = 0
    source = ibe.MDP.from_arrays(kernel, discount=0.9, terminal=[int(order[2])])
    applies = source.active.reshape(size, 2) & (np.arange(size) != order[3])[:, None]
    counts = rng.integers(1, 20, kernel.shape) * (kernel > 0) * source.active.reshape(size, 2, 1)
    fit = ibe.estimate(source, counts, [ibe.Monotone(order.tolist(), where=applies)], method="mle")
    for action in range(2):
        q, seen = cp.Variable((size, size), nonneg=True), counts[:, action]
        rows = [cp.sum(q, axis=1) == seen.any(axis=1), q <= (seen > 0)]
        for earlier, later in pairwise(state for state in order if applies[state, action]):
            rows += [cp.sum(q[earlier, order[k:]]) + cp.sum(q[later, order[:k]]) <= 1 for k in range(1, listed)]
        cp.Problem(cp.Maximize(seen[seen > 0] @ cp.log(q[seen > 0]) / seen.sum()), rows).solve(solver="CLARABEL")
        found = fit.mdp.kernel.toarray()[action::2]
        assert found[seen > 0] == pytest.approx(q.value[seen > 0], abs=3e-4)


def test_monotone_is_contradicted_only_by_a_log_that_is_out_of_order():
    source, block = ibe.MDP.from_arrays([[[0.5, 0.5]]] * 2, discount=0.9), ibe.Monotone([0, 1])
    assert not ibe.contradictions(source, [[[80, 20]], [[20, 80]]], [block])
    assert ibe.contradictions(source, [[[20, 80]], [[80, 20]]], [block])


def test_monotone_is_no_ambiguity_set():
    with pytest.raises(ibe.InputError, match=r"monotone in `ambiguity` .* pairs"):
        ibe.plan(stages(), [ibe.Monotone(STAGES)])


def test_a_jump_that_a_later_state_does_not_list_asks_for_every_successor():
    rows = np.array([[0.8, 0.2, 0], [0, 1, 0], [0, 0, 1]])[:, None]
    source, counts = ibe.MDP.from_arrays(rows, np.ones((3, 1)), discount=0.9), [[[8, 1, 1]], [[0, 0, 0]], [[0, 0, 1]]]
    with pytest.raises(ibe.ImpossibleDataError, match="support: all"):
        ibe.estimate(source, counts, [ibe.Monotone([0, 1, 2])], method="mle")
    fit = ibe.estimate(source, counts, [ibe.Monotone([0, 1, 2])], method="mle", support="all")
    assert fit.mdp.kernel.toarray()[:2, 2] == pytest.approx([0.1, 0.1], abs=1e-4)
