"""What one pair's log never shows is neither invented nor erased on the strength of other pairs."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import ibe_opt as ibe
from ibe_opt.environments.simulate import simulate_counts

RARE = [0.0, 1e-9, 1e-6, 1e-3]
RING = 40


def machines(failures, skips=0.0, states=RING, advance=0.3, floor=None):
    """A ring on which each action stays, advances, skips a state or fails. Zeros of the last two are listed.

    `failures` and `skips` are by state and action. With `floor`, every state is listed, with at least that.
    """
    failures = np.broadcast_to(failures, (states, np.shape(failures)[-1]))
    actions, skips = failures.shape[1], np.broadcast_to(skips, failures.shape)
    kernel = np.full((states + 1, actions, states + 1), floor or 0.0)
    listed = np.full(kernel.shape, floor is not None)
    for state, onward in enumerate(np.broadcast_to(advance, states)):
        rest = 1 - failures[state] - skips[state]
        targets = (state, (state + 1) % states, (state + 2) % states, states)
        chances = (rest * (1 - onward), rest * onward, skips[state], failures[state])
        for target, chance in zip(targets, chances, strict=True):
            kernel[state, :, target] += chance
            listed[state, :, target] = True
    kernel[states, :, 0], listed[states, :, 0] = 1, True
    kernel = (kernel / kernel.sum(axis=2, keepdims=True)).reshape(-1, states + 1)
    rows, columns = np.nonzero(listed.reshape(kernel.shape))
    return ibe.MDP.from_arrays(csr_array((kernel[rows, columns], (rows, columns)), kernel.shape), discount=0.95)


def last_actions_failures(model, matrix):
    return matrix.toarray().reshape(model.n_states, model.n_actions, -1)[:-1, -1, -1]


def unseen_failures(source, truth, sizes=(2, 10, 100), where=slice(None), **options):
    """The last action's estimated chances of failing, at the states and in the logs where it never did."""
    found = []
    for seed, size in enumerate(sizes):
        counts = simulate_counts(truth, np.random.default_rng(seed), per_pair=size)
        estimate = last_actions_failures(source, ibe.estimate(source, counts, **options).mdp.kernel)
        found.append(estimate[where][last_actions_failures(source, counts)[where] == 0])
    return np.concatenate(found)


def assert_kept(estimates, rare):
    """One in a thousand may move threefold, since thousands of samples show it. Rarer moves do not move."""
    factor = 3 if rare == 1e-3 else 1.02
    assert rare / factor <= estimates.min()
    assert estimates.max() <= rare * factor


@pytest.mark.parametrize("samples", [5, 20, 100, 1000])
def test_a_safe_action_stays_the_plan_when_its_sibling_is_noisy(samples):
    kernel, costs = np.zeros((2, 3, 2)), np.array([[0, 1, 10], [1e5] * 3])
    kernel[0], kernel[1, 0] = [[0.9, 0.1], [1 - 1e-6, 1e-6], [1, 0]], [1, 0]
    model = ibe.MDP.from_arrays(kernel, costs=costs, discount=0.95, initial=0)
    # v = 1 + 0.95·((1 − 1e-6)·v + 1e-6·(1e5 + 0.95·v))
    optimum = (1 + 0.95 * 0.1) / (0.05 + 0.95 * 0.05e-6)
    for seed in range(10):
        counts = simulate_counts(model, np.random.default_rng(seed), per_pair=samples)
        plan = ibe.plan(ibe.estimate(model, counts).mdp)
        assert plan.policy[0] == 1
        assert plan.value == pytest.approx(optimum, rel=1e-3)


@pytest.mark.parametrize("rare", RARE)
@pytest.mark.parametrize("states", [1, RING])
@pytest.mark.parametrize(
    ("before", "after"), [([0.1], [0.1]), ([0.1], [0.5]), ([0.3], [0.01]), ([None], [0.2]), ([None] * 4, [0.2] * 4)]
)
def test_other_actions_failures_leave_a_rare_one_alone(rare, states, before, after):
    source = machines([chance or rare for chance in before] + [rare], states=states)
    assert_kept(unseen_failures(source, machines([*after, rare], states=states)), rare)


@pytest.mark.parametrize("rare", RARE)
@pytest.mark.parametrize("siblings", [1, 4])
def test_an_action_that_was_never_tried_keeps_its_rare_failure(rare, siblings):
    source, truth = machines([rare] * (siblings + 1)), machines([0.2] * siblings + [rare])
    counts = simulate_counts(truth, np.random.default_rng(0), total=5000).toarray()
    counts[siblings :: siblings + 1] = 0
    assert_kept(last_actions_failures(source, ibe.estimate(source, counts).mdp.kernel), rare)


@pytest.mark.parametrize("rare", RARE[1:-1])
def test_a_change_among_a_rows_common_moves_does_not_erase_its_rare_failure(rare):
    truth = machines([rare], advance=np.resize([0.02, 0.98], RING))
    assert_kept(unseen_failures(machines([rare]), truth), rare)


@pytest.mark.parametrize("rare", RARE[:-1])
@pytest.mark.parametrize("floor", [None, 0.0, 1e-12])
def test_a_harmless_rare_move_that_becomes_common_does_not_raise_a_failure(rare, floor):
    source = machines([rare] * 2, rare, floor=floor)
    assert_kept(unseen_failures(source, machines([rare] * 2, 0.2)), rare + (floor or 0))


@pytest.mark.parametrize(("support", "successors"), [("possible", 4), ("all", RING + 1)])
def test_smoothing_gives_an_unseen_failure_its_share_and_no_more(support, successors):
    estimates = unseen_failures(machines([0.0] * 2), machines([0.2, 0], 0.2), smoothing=1e-6, support=support)
    assert_kept(estimates, 1e-6 / successors)


@pytest.mark.parametrize("rare", RARE[:-1])
@pytest.mark.parametrize(("changed", "sizes"), [(2, (2, 10, 100)), (RING // 2, (30, 100))])
def test_failures_at_some_states_do_not_spread_to_the_rest(rare, changed, sizes):
    worn = np.arange(RING) < changed
    truth = machines(np.where(worn, 0.2, rare)[:, None])
    assert_kept(unseen_failures(machines([rare]), truth, sizes, where=~worn), rare)


@pytest.mark.parametrize(("rare", "floor"), [(0.0, None), (1e-9, None), (1e-3, None), (1e-6, 0.0)])
def test_a_failure_that_became_common_everywhere_is_learnt_where_it_was_not_seen(rare, floor):
    estimates = unseen_failures(machines([0.1, rare], floor=floor), machines([0.1, 0.1]), sizes=[10])
    assert np.median(estimates) == pytest.approx(0.1, rel=0.5)


def test_a_long_log_without_failures_lowers_a_rare_one():
    assert unseen_failures(machines([0.1, 1e-3]), machines([0.1, 0.0]), sizes=[10**6]).max() < 1e-5


@pytest.mark.parametrize("rate", [1.0, 0.999])
def test_slips_of_several_actions_to_several_states_teach_all_pairs(rate):
    source, truth = (
        ibe.MDP.from_gymnasium("FrozenLake8x8-v1", discount=0.99, kwargs={"success_rate": r}) for r in (rate, 0.5)
    )
    counts = simulate_counts(truth, np.random.default_rng(0), total=40)
    errors = abs(ibe.estimate(source, counts).mdp.kernel - truth.kernel).sum(axis=1)[truth.active] / 2
    assert errors.mean() < 0.15


def test_a_siblings_noise_moves_an_uncommon_failure_by_a_small_factor():
    model = machines([0.1, 0.01], states=1)
    estimates = unseen_failures(model, model, sizes=[10] * 20)
    assert estimates.min() > 0.01 / 3
    assert estimates.max() < 0.01 * 3
