import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ibe_opt as ibe
from benchmarks.certificate_rewards import cliff, steps
from ibe_opt.data.expected_counts import ExpectedCounts
from ibe_opt.environments.simulate import simulate_counts
from tests.test_reward_rules import BY_PAIR, model

# One step, from a: its value is the mean cost of that step.
ONE_STEP = {"horizon": 1, "initial": "a"}


def from_a(next_states, **columns):
    return pd.DataFrame({"state": "a", "action": "x", "next_state": next_states, **columns})


def certified(source, log, blocks=(), **options):
    return ibe.lower_bound(source, log, [0] * source.n_states, blocks, jobs=1, **options)


def says(lines, words):
    return any(words in line for line in lines)


@pytest.mark.parametrize(
    ("logged", "unlisted"),
    [("means", None), ("means", "pair"), ("steps", None), ("none", "worst"), ("none", "next_state")],
)
def test_the_bound_holds_from_the_dry_cliff_to_the_slippery_one(logged, unlisted):
    source, truth = cliff(False, unlisted), cliff(True)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        log = (
            steps(truth, rng)
            if logged == "steps"
            else simulate_counts(truth, rng, per_pair=150, rewards=logged == "means")
        )
        policy = ibe.plan(ibe.estimate(source, log, jobs=1).mdp, jobs=1).policy
        values = ibe.evaluate(truth, policy, jobs=1).values
        assert (ibe.lower_bound(source, log, policy, jobs=1).values <= values + 1e-6).all()
        if unlisted != "worst":
            assert truth.initial @ values == pytest.approx(ibe.plan(truth, jobs=1).value, rel=0.01)


def test_the_cliff_without_logged_rewards_asks_for_the_rule():
    counts = simulate_counts(cliff(True), np.random.default_rng(0), per_pair=20, rewards=False)
    with pytest.raises(ibe.InputError, match="unlisted_rewards"):
        ibe.lower_bound(cliff(False), counts, [0] * 48)


@pytest.mark.parametrize(
    "blocks",
    [
        [],
        [ibe.Moment(9.0, [[0.0], [1.0], [2.0]])],
        [ibe.Moment(9.0, [[0.0], [1.0], [2.0]]), ibe.ValueAwareWasserstein(99)],
    ],
    ids=["alone", "moment", "value_aware"],
)
def test_an_inferred_rule_serves_the_plan_and_only_a_declared_one_the_certificate(blocks):
    log = from_a(["a", "c"], count=[10**8, 10**8])
    inferred, stated = model(BY_PAIR, **ONE_STEP), model(BY_PAIR, unlisted_rewards="pair", **ONE_STEP)
    assert ibe.plan(ibe.estimate(inferred, log).mdp).value == pytest.approx(1)
    cautious, trusting = certified(inferred, log, blocks), certified(stated, log, blocks)
    assert cautious.value == pytest.approx((1 + 7) / 2, abs=0.01)
    assert says(cautious.assumptions, "no more than 7") and says(cautious.notes, "unlisted_rewards")
    assert trusting.value == pytest.approx(1, abs=1e-6)
    assert says(trusting.assumptions, "`unlisted_rewards`")


def test_a_declared_rule_that_the_log_refutes_is_not_assumed():
    source = model(BY_PAIR, unlisted_rewards="pair", **ONE_STEP)
    log = pd.DataFrame({"state": ["b"], "action": "x", "next_state": "c", "cost": 50})
    certificate = certified(source, log)
    assert certificate.value == pytest.approx(50)
    assert says(certificate.notes, "leaves out `unlisted_rewards: pair`")


@pytest.mark.parametrize(("logged", "bound", "unseen"), [(1, 1, 2), (0.5, 1, 2), (6, 6, 7)])
def test_logged_costs_above_the_models_raise_the_bound(logged, bound, unseen):
    source = ibe.MDP.from_arrays(np.eye(2)[:, None], costs=[1, 2], states="ab", actions="x", discount=1, horizon=1)
    certificate = certified(source, from_a(["a"], count=10**8, cost=logged))
    np.testing.assert_allclose(certificate.values, [bound, unseen], atol=1e-4)
    assert says(certificate.assumptions, "has the source's costs") == (logged <= 1)


def test_noise_about_the_models_costs_contradicts_nothing_and_a_shift_does():
    source = ibe.MDP.from_arrays([[[1.0]]], costs=[5], states="a", actions="x", discount=1, horizon=1)
    noise = np.random.default_rng(0).uniform(-2, 2, 2000)
    assert certified(source, from_a("a", cost=5 + noise)).value == pytest.approx(5)
    assert 5.3 < certified(source, from_a("a", cost=5.3 + noise)).value < 5.6


def test_the_mean_of_noisy_costs_is_not_taken_as_certain():
    source, rng = (
        ibe.MDP.from_arrays([[[1.0]]], states="a", actions="x", discount=1, horizon=1),
        np.random.default_rng(0),
    )
    slack = {}
    for size, runs in ((100, 40), (10_000, 5)):
        spikes = rng.binomial(size, 0.2, runs)
        logs = (from_a("a", cost=[0, 10], count=[size - count, count]) for count in spikes)
        bounds = np.array([certified(source, log).value for log in logs])
        assert (10 * spikes / size < 2).any() and (bounds > 2).all()
        slack[size] = bounds.mean() - 2
    assert slack[10_000] < 0.25 < slack[100] < 3


def test_expected_counts_are_no_sample():
    source = ibe.MDP.from_arrays([[[0.5, 0.5]], [[0, 1]]], [1, 0], discount=0.9)
    observed, block = sparse.csr_array([[6.0, 4], [0, 0]]), [ibe.TotalVariation(0.05)]
    expected = ExpectedCounts(np.array([[900.2, 100.3], [0, 0]]))
    expected.observed = observed
    for counts in (expected, expected.copy()):
        certificate = certified(source, counts, sequential=False)
        assert certificate.value == certified(source, observed, sequential=True).value
        assert says(certificate.notes, "10 one-step transitions")
    assert not ibe.contradictions(source, expected, block)
    assert ibe.contradictions(source, np.rint(expected.toarray()), block)
    radius = ibe.theory.total_variation_upper_bound
    np.testing.assert_array_equal(radius(source, expected), radius(source, observed))

    weights = expected.toarray()
    assert certified(source, weights).value is None
    for bound in (lambda: radius(source, weights), lambda: ibe.contradictions(source, weights, block)):
        with pytest.raises(ibe.InputError, match="not for weights or expected counts"):
            bound()
