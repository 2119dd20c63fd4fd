import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import ibe_opt as ibe
from ibe_opt.offpolicy import evaluate_episodes, simulate_episodes
from ibe_opt.offpolicy.choices import ESTIMATORS, INTERVALS
from ibe_opt.offpolicy.visits import share_cut_off
from ibe_opt.parts.rewards import Rewards
from tests.offpolicy.helpers import grid_transfer, random_transfer

PINNED = {"side_information": [ibe.TotalVariation(0.0)], "method": "mle"}


def logged(mdp, policy, episodes, seed=0, **options):
    return simulate_episodes(mdp, policy, episodes, np.random.default_rng(seed), **options)


def at_starts(mdp, policy, log):
    return ibe.evaluate(mdp, policy).values[log.states[log.layout.first]].mean()


def has_note(result, words):
    return any(words in note for note in result.notes)


def misleading_source(target):
    """A source whose rows put the target's probabilities on other states."""
    rows = np.roll(target.kernel.toarray(), 1, axis=1) ** 4
    return target.with_kernel(ibe.MDP.from_arrays(rows / rows.sum(axis=1, keepdims=True), discount=0.5).kernel)


@pytest.fixture
def bandit():
    """One decision. The model says that the arms pay 0 and 2 on average."""
    kernel = np.zeros((3, 2, 3))
    kernel[0] = [[0, 1, 0], [0, 0.5, 0.5]]
    mdp = ibe.MDP.from_arrays(
        kernel, Rewards(by_arrival=np.array([0, 0, 4.0])), discount=1, terminal=[1, 2], initial={0: 1}
    )
    columns = {"action": [1, 1, 1, 0], "next_state": [2, 2, 1, 1], "reward": [4, 4, 0, 0], "propensity": [0.5] * 4}
    return mdp, pd.DataFrame({"episode": range(4), "step": 0, "state": 0, "terminated": True, **columns})


@pytest.mark.parametrize(
    ("estimator", "value"),
    [
        ("doubly_robust", 2 + (2 * 2 + 2 * 2 - 2 * 2) / 4),
        ("self_normalised_doubly_robust", 2 + (2 + 2 - 2) / 3),
        ("importance_sampling", (2 * 4 + 2 * 4) / 4),
        ("per_decision", (2 * 4 + 2 * 4) / 4),
        ("self_normalised", (4 + 4) / 3),
    ],
)
def test_one_decision_by_hand(bandit, estimator, value):
    result = evaluate_episodes(bandit[0], [1, 0, 0], bandit[1], estimator=estimator, **PINNED)
    assert (result.value, result.plug_in) == pytest.approx((value, 2))
    assert (result.effective_sample_size, result.largest_weight, result.missing_overlap) == pytest.approx((3, 2, 0))
    assert result.to_frame()["estimate"].mean() == pytest.approx(value)
    assert result.to_frame()["weight"].tolist() == [2, 2, 2, 0]


def test_estimated_propensities_are_frequencies(bandit):
    result = evaluate_episodes(bandit[0], [1, 0, 0], bandit[1].drop(columns="propensity"), estimator="per_decision")
    assert result.value == pytest.approx(8 / 3)
    assert result.estimated_propensities and has_note(result, "4 steps have no `propensity`")


def test_an_episode_never_informs_its_own_critic(bandit):
    """With one episode a fold, the three pulls of arm 1 get the critics 2, 2 and 4, and arm 0's gets 8/3."""
    result = evaluate_episodes(bandit[0], [1, 0, 0], bandit[1], folds=4, method="mle")
    assert_allclose(result.estimates, [2 + 2 * 2, 2 + 2 * 2, 4 - 2 * 4, 8 / 3])
    assert result.plug_in == pytest.approx(8 / 3)


def test_counts_that_hold_the_episodes_do_not_reach_the_critics(bandit):
    mdp, frame = bandit
    same, other = np.zeros((2, 3, 2, 3))
    same[0], other[0, 1, 1] = [[0, 1, 0], [0, 1, 2]], 5
    alone, twice, more = (evaluate_episodes(mdp, [1, 0, 0], frame, counts=c, method="mle") for c in (None, same, other))
    assert twice.to_dict() == alone.to_dict()
    assert more.plug_in == pytest.approx(4 * 2 / 8)


@pytest.mark.parametrize("by_arrival", [False, True])
@pytest.mark.parametrize("estimator", [name for name in ESTIMATORS if name != "drae"])
def test_a_long_log_finds_the_value_despite_a_wrong_critic(estimator, by_arrival):
    _, target, behaviour, policy = random_transfer(3, by_arrival, terminal=[2])
    source, log = misleading_source(target), logged(target, behaviour, 60_000)
    result = evaluate_episodes(source, policy, log, estimator=estimator, **PINNED)
    truth = at_starts(target, policy, log)
    assert abs(result.value - truth) < 4 * result.standard_error < abs(result.plug_in - truth)


def test_a_policy_that_changes_with_the_step():
    source, target, behaviour, _ = random_transfer(1)
    policy, log = np.array([[0, 1, 0], [1, 1, 0], [0, 0, 1]]), logged(target, behaviour, 20_000)
    result = evaluate_episodes(source, policy, log, **PINNED)
    assert abs(result.value - at_starts(target, policy, log)) < 4 * result.standard_error
    assert result.plug_in == pytest.approx(at_starts(source, policy, log))


@pytest.mark.parametrize("horizon", [None, 12])
def test_the_interval_allows_for_a_wrong_critic_after_truncation(horizon):
    """Two logged steps leave most of the value to the critic, which is pinned to the source."""
    _, target, behaviour, policy = random_transfer(3)
    target = replace(target, horizon=horizon, discount=0.9)
    source = misleading_source(target)
    results = []
    for seed in range(40):
        log = logged(target, behaviour, 400, seed, max_steps=2)
        result = evaluate_episodes(source, policy, log, **PINNED)
        results.append((result.value - at_starts(target, policy, log), result.standard_error))
    errors, standard_errors = np.transpose(results)
    bias_of_the_critic = abs(result.plug_in - at_starts(target, policy, log))
    assert abs(errors.mean()) < 0.25 * bias_of_the_critic
    assert np.count_nonzero(np.abs(errors) < 2 * standard_errors) >= 35
    assert result.truncated == 400 and has_note(result, "stop before their end")


def test_the_share_cut_off_is_kaplan_meier():
    _, target, behaviour, _ = random_transfer(0, horizon=4)
    log = logged(target, behaviour, 4)
    log = replace(
        log, layout=type(log.layout)(np.array([1, 1, 2, 4])), terminated=np.array([True, False, False, False])
    )
    assert_allclose(share_cut_off(log, 4), [0, 1 / 3, 1 - 2 / 3 * 1 / 2])


def test_steps_past_the_horizon_are_not_valued():
    source, target, behaviour, _ = random_transfer(0, horizon=5)
    log = logged(target, behaviour, 50)
    result = evaluate_episodes(replace(source, horizon=1), behaviour, log, estimator="per_decision")
    assert result.value == pytest.approx(log.rewards[log.layout.first].mean())
    assert (result.steps, result.truncated) == (50, 0) and has_note(result, "outlast the horizon")


@pytest.mark.parametrize("interval", INTERVALS)
def test_costs_are_reported_as_costs(interval):
    source, target, behaviour, policy = random_transfer(2)
    frame = logged(target, behaviour, 100).to_frame(target)
    as_rewards = evaluate_episodes(source, policy, frame, interval=interval)
    frame = frame.assign(cost=-frame.pop("reward"))
    as_costs = evaluate_episodes(replace(source, minimises=True), policy, frame, interval=interval)
    assert_allclose([as_costs.value, as_costs.plug_in], [-as_rewards.value, -as_rewards.plug_in])
    assert_allclose(as_costs.interval, [-as_rewards.interval[1], -as_rewards.interval[0]])
    assert as_costs.summary_rows()[0][0] == "Cost"


def test_logged_rewards_count_where_the_model_has_none():
    source, target, behaviour, policy = random_transfer(4, by_arrival=True)
    log = logged(target, behaviour, 20_000)
    result = evaluate_episodes(replace(source, rewards=Rewards(by_pair=np.zeros(6))), policy, log)
    assert_allclose([result.value, result.plug_in], at_starts(target, policy, log), atol=0.04)
    assert has_note(result, "differ from the model's")


def test_a_logged_move_that_the_source_lacks_brings_its_reward():
    kernel, rewards = (sparse.csr_array(([a, b], ([0, 1], [1, 1])), shape=(2, 2)) for a, b in ((1.0, 1.0), (1.0, 2.0)))
    source = ibe.MDP.from_arrays(kernel, Rewards(listed=rewards), discount=0.5, horizon=1)
    frame = {"episode": [0, 1], "state": [0, 0], "next_state": [0, 1], "reward": [7, 1]}
    assert evaluate_episodes(source, [0, 0], frame, method="mle").plug_in == pytest.approx(4)


@pytest.mark.parametrize("stated", [True, False])
def test_actions_that_are_never_logged_widen_the_interval(bandit, stated):
    source = bandit[0]
    frame = logged(source, [0, 0, 0], 50).to_frame(source).drop(columns=[] if stated else "propensity")
    result = evaluate_episodes(source, [[0.75, 0.25]] * 3, frame)
    assert (result.value, result.missing_overlap) == pytest.approx((0.5, 0.25))
    # The arm might pay anything from 0 to 4, whatever the model says.
    assert result.interval[0] <= 0 and result.interval[1] >= 1
    assert has_note(result, "State 0, action 1")


def test_source_episodes_are_left_out_unless_asked_for():
    source, target, behaviour, policy = random_transfer(3, by_arrival=True)
    own, borrowed = (logged(mdp, behaviour, 4000).to_frame(mdp) for mdp in (target, source))
    both = pd.concat([own.assign(domain="target"), borrowed.assign(domain="Source")])
    default, alone = evaluate_episodes(source, policy, both), evaluate_episodes(source, policy, own)
    assert (default.value, default.interval) == (alone.value, alone.interval)
    assert has_note(default, "4,000 source episodes are left out")
    reweighted = evaluate_episodes(source, policy, both, domain="source")
    assert abs(reweighted.value - reweighted.plug_in) < 4 * reweighted.standard_error
    assert abs(reweighted.value - ibe.evaluate(source, policy).value) > 4 * reweighted.standard_error
    assert evaluate_episodes(source, policy, both, domain="all").episodes == 8000
    with pytest.raises(ibe.InputError, match="0 have `domain` target"):
        evaluate_episodes(source, policy, borrowed.assign(domain="source"))


def test_notes_on_starts_and_endings():
    source, target, behaviour, policy = grid_transfer()
    frame = logged(target, behaviour, 30).to_frame(target)
    assert not has_note(evaluate_episodes(source, policy, frame), "`initial`")
    assert has_note(evaluate_episodes(replace(source, initial=np.full(49, 1 / 49)), policy, frame), "`initial`")
    frame = frame[(frame["episode"] > 0) | (frame["step"] < 5)]
    flagged = frame.assign(terminated=frame["episode"] != frame["episode"].shift(-1), truncated=False)
    ended = evaluate_episodes(replace(source, horizon=None), behaviour, flagged, estimator="per_decision")
    assert ended.value == pytest.approx((frame["reward"] * 0.95 ** frame["step"]).sum() / 30)
    assert has_note(ended, "`terminated` where the model goes on")


def test_a_time_limit_flagged_as_an_end_is_asked_about():
    source, target, behaviour, policy = grid_transfer()
    frame, endless = logged(target, behaviour, 30).to_frame(target), replace(source, horizon=None)
    done = frame.assign(terminated=frame["truncated"]).drop(columns="truncated")
    with pytest.raises(ibe.InputError, match=r"as at a time limit.*`horizon: 15`"):
        evaluate_episodes(endless, policy, done)
    for model, options in ((source, {}), (endless, {"columns": {"terminated": None}})):
        assert evaluate_episodes(model, policy, done, **options).value == evaluate_episodes(model, policy, frame).value


def test_a_large_sparse_model_at_discount_one():
    size = 100_000
    onward = sparse.eye_array(size, k=1, format="csr")
    source = ibe.MDP.from_arrays(onward, np.ones(size), discount=1, terminal=[size - 1], initial={size - 2001: 1})
    result = evaluate_episodes(source, np.zeros(size, int), logged(source, np.zeros(size, int), 3, max_steps=5))
    assert (result.value, result.missing_overlap) == pytest.approx((2000, 1995 / 2000), rel=1e-5)


def test_the_result_is_plain_json():
    source, target, behaviour, policy = grid_transfer()
    shown = json.loads(json.dumps(evaluate_episodes(source, policy, logged(target, behaviour, 20)).to_dict()))
    assert shown["interval"][0] < shown["value"] < shown["interval"][1]
    assert (shown["episodes"], shown["steps"], shown["confidence"]) == (20, 300, 0.95)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "doubly-robust"}, "Did you mean 'doubly_robust'"),
        ({"interval": "z"}, "`interval`"),
        ({"confidence": 95}, "`confidence` is 95"),
        ({"folds": 1}, "`folds` is 1"),
        ({"where": {"episode": 0}}, "needs 2 episodes"),
    ],
)
def test_wrong_options(bandit, options, message):
    with pytest.raises(ibe.InputError, match=message):
        evaluate_episodes(bandit[0], [1, 0, 0], bandit[1], **options)


def test_weights_that_overflow_are_refused():
    source, target, behaviour, policy = random_transfer(0, horizon=400)
    frame = logged(target, behaviour, 4).to_frame(target).assign(propensity=0.001)
    with pytest.raises(ibe.InputError, match="overflow"):
        evaluate_episodes(source, policy, frame)


def test_weight_that_the_log_lacks_joins_the_standard_error():
    """The policy takes action 1 for 20 steps, which pays 20. One logged episode in a million does so."""
    target = ibe.MDP.from_arrays([[[1.0], [1.0]]], [[0.0, 1.0]], discount=1, horizon=20)
    result = evaluate_episodes(target, [1], logged(target, [[0.5, 0.5]], 30), estimator="per_decision")
    assert result.value + 2 * stats.sem(result.estimates) < 20 < result.value + 2 * result.standard_error


@pytest.mark.parametrize("interval", ["t", "bootstrap"])
def test_many_ordinary_episodes_get_nearly_the_textbook_interval(interval):
    source, target, behaviour, policy = random_transfer(0)
    result = evaluate_episodes(source, policy, logged(target, behaviour, 3000), interval=interval)
    low, high = stats.ttest_1samp(result.estimates, 0).confidence_interval()
    assert result.interval[0] <= low + 1e-12 and high - 1e-12 <= result.interval[1]
    assert np.ptp(result.interval) < 1.15 * (high - low)


def test_a_fold_that_shows_an_endless_loop_is_judged_by_the_source():
    source = ibe.MDP.from_arrays([[[0.5, 0.5]], [[0, 0]]], [1.0, 0.0], discount=1, terminal=[1], initial={0: 1})
    frame = {"episode": [0, 1], "state": [0, 0], "next_state": [0, 1], "reward": [1, 1]}
    assert evaluate_episodes(source, [0, 0], frame, method="mle").plug_in == pytest.approx(2)


def test_logged_costs_stay_costs_when_the_model_states_neither():
    frame = {"episode": [0, 1], "state": [0, 0], "next_state": [0, 0], "cost": [3, 5]}
    result = evaluate_episodes(ibe.MDP.from_arrays([[[1.0]]], discount=1, horizon=1), [0], frame)
    assert (result.value, result.plug_in, result.minimises) == (4, 4, True)
