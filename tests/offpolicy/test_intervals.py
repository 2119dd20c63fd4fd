from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import ibe_opt as ibe
from ibe_opt.offpolicy import evaluate_episodes, simulate_episodes
from ibe_opt.offpolicy.choices import ESTIMATORS
from ibe_opt.parts.rewards import Rewards
from tests.offpolicy.helpers import random_transfer

PINNED = {"side_information": [ibe.TotalVariation(0.0)], "method": "mle"}


def logged(mdp, policy, episodes, seed=0, **options):
    return simulate_episodes(mdp, policy, episodes, np.random.default_rng(seed), **options)


def gamble(chance, paid="costs"):
    """One decision. Action 1 leads with `chance` to state 2, for 1,000; everything else is free."""
    kernel = np.zeros((3, 2, 3))
    kernel[0] = [[0, 1, 0], [0, 1 - chance, chance]]
    amounts = {paid: Rewards(by_arrival=np.array([0, 0, 1000.0]))}
    return ibe.MDP.from_arrays(kernel, discount=1, terminal=[1, 2], initial=0, **amounts)


def gambles(events, size):
    arrivals = np.where(np.arange(size) < events, 2, 1)
    return {"episode": range(size), "state": [0] * size, "action": [1] * size, "next_state": arrivals}


def machine(chance, stays=0.0, **options):
    """Running costs 1 and may break the machine, which then costs 1,000 a step. Idling costs 3."""
    kernel = [[[1 - chance, chance], [1, 0]], [[1 - stays, stays]] * 2]
    options = {"discount": 0.95, "horizon": 20} | options
    return ibe.MDP.from_arrays(kernel, costs=[[1, 3], [1000, 1000]], initial=0, **options)


@pytest.mark.parametrize("paid", ["costs", "rewards"])
@pytest.mark.parametrize("believed", [0, 1e-4, 0.2])
@pytest.mark.parametrize("events", [0, 1, 2, 5])
def test_a_rare_event_gets_the_exact_binomial_limit(events, believed, paid):
    result = evaluate_episodes(gamble(believed, paid), [1, 0, 0], gambles(events, 400))
    exact = stats.binomtest(events, 400).proportion_ci()
    assert result.interval[1] == pytest.approx(1000 * exact.high, rel=0.04)
    assert 0 <= result.interval[0] <= 1000 * exact.low


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99])
def test_exact_coverage_at_every_chance_of_a_rare_event(confidence):
    counts, chances = np.arange(30), np.geomspace(1e-4, 0.04, 200)[:, None]
    results = (evaluate_episodes(gamble(1e-4), [1, 0, 0], gambles(k, 300), confidence=confidence) for k in counts)
    low, high = np.transpose([result.interval for result in results]) / 1000
    coverage = (stats.binom.pmf(counts, 300, chances) * ((low <= chances) & (chances <= high))).sum(axis=1)
    assert coverage.min() >= confidence


@pytest.mark.parametrize(
    ("source", "target", "runs", "options"),
    [
        (machine(1e-4), machine(0.002), 1.0, {}),
        (machine(1e-4), machine(0.002, stays=0.8), 1.0, {}),
        (machine(0, horizon=None), machine(0.002, horizon=None), 1.0, {}),
        (machine(1e-4, discount=1), machine(0.01, discount=1), 0.7, PINNED),
    ],
    ids=["rare", "longer than the source says", "impossible in the source", "logged only with little weight"],
)
def test_coverage_of_rare_breakdowns(source, target, runs, options):
    truth = ibe.evaluate(target, [0, 0]).value
    logs = (logged(target, [[runs, 1 - runs], [1, 0]], 30, seed, max_steps=20) for seed in range(30))
    low, high = np.transpose([evaluate_episodes(source, [0, 0], log, **options).interval for log in logs])
    assert np.count_nonzero((low <= truth) & (truth <= high)) >= 28


def test_the_allowance_for_an_unseen_event_shrinks_as_one_over_the_episodes():
    results = (evaluate_episodes(machine(1e-4), [0, 0], logged(machine(0), [0, 0], size)) for size in (100, 1000))
    few, many = (np.ptp(result.interval) for result in results)
    assert few == pytest.approx(10 * many, rel=0.02) and many > 0


def test_a_rare_first_state_is_allowed_for():
    model = ibe.MDP.from_arrays([[[1, 0]], [[1, 0]]], costs=[0, 1000], discount=1, horizon=1, initial=[0.98, 0.02])
    result = evaluate_episodes(model, [0, 0], logged(replace(model, initial=np.array([1.0, 0])), [0, 0], 100))
    assert result.interval == pytest.approx((0, 1000 * stats.binomtest(0, 100).proportion_ci().high))


def test_an_action_that_happens_never_to_be_logged_may_bring_anything():
    log = gambles(0, 100) | {"action": [0] * 100, "propensity": [0.99] * 100}
    assert evaluate_episodes(gamble(1e-4), [[0.9, 0.1]] * 3, log).interval == pytest.approx((0, 100), abs=0.1)


def test_steps_beyond_every_log_are_not_taken_on_the_sources_word():
    def ageing(late_risk):
        risks = np.where(np.arange(6) < 3, 0.02, late_risk)
        kernel = np.zeros((7, 1, 7))
        kernel[range(6), 0, [1, 2, 3, 4, 5, 5]], kernel[:6, 0, 6] = 1 - risks, risks
        return ibe.MDP.from_arrays(kernel, [1] * 6 + [0], discount=0.95, terminal=[6], initial=0)

    low, high = evaluate_episodes(ageing(0.02), [0] * 7, logged(ageing(0.4), [0] * 7, 2000, max_steps=3)).interval
    assert low < ibe.evaluate(ageing(0.4), [0] * 7).value < high


def test_a_move_whose_cost_is_unknown_may_cost_the_most_that_is_stated():
    kernel, costs = (sparse.csr_array((row, ([0, 1], [1, 1])), shape=(4, 2)) for row in ([1.0, 1], [2.0, 50]))
    source = ibe.MDP.from_arrays(kernel, costs=costs, discount=1, horizon=1, terminal=[1], initial=0)
    result = evaluate_episodes(source, [0, 0], logged(source, [0, 0], 200))
    assert result.interval == pytest.approx((2, 2 + 48 * stats.binomtest(0, 200).proportion_ci().high))


def test_the_interval_closes_on_the_truth_where_states_are_not_markov():
    """Half the episodes alternate between two states and half stay put, so the pooled steps look like coin flips."""
    source = ibe.MDP.from_arrays([[[0.5, 0.5]]] * 2, [0, 1], discount=1, horizon=3, initial=0)
    paths = np.tile([[0, 1, 0, 1], [0, 0, 0, 0]], (5000, 1))
    log = {"episode": np.arange(30_000) // 3, "state": paths[:, :-1].ravel(), "next_state": paths[:, 1:].ravel()}
    result = evaluate_episodes(source, [0, 0], log)
    assert result.interval[0] < 0.5 < result.interval[1] < 0.52 < result.plug_in


@pytest.mark.parametrize("estimator", ["drae", "importance_sampling", "per_decision", "self_normalised"])
def test_estimators_whose_intervals_fail_have_none(estimator):
    result = evaluate_episodes(gamble(0.1), [1, 0, 0], gambles(3, 20), estimator=estimator)
    assert result.interval is None and result.to_dict()["interval"] is None and "Interval none" in repr(result)
    assert "no interval" in result.notes[0] and "95%" not in str(result.summary_rows())


def test_source_episodes_give_no_interval():
    result = evaluate_episodes(gamble(0.1), [1, 0, 0], gambles(3, 20) | {"domain": ["source"] * 20}, domain="all")
    assert result.interval is None and "source episodes" in result.notes[0]


def test_without_stated_costs_every_possible_move_must_be_logged():
    source = ibe.MDP.from_arrays(gamble(0.01).kernel, discount=1, terminal=[1, 2], initial=0)
    unseen = evaluate_episodes(source, [1, 0, 0], gambles(0, 50) | {"cost": [1, 2] * 25})
    assert unseen.interval is None and "states no rewards or costs" in unseen.notes[0]
    seen = evaluate_episodes(source, [1, 0, 0], gambles(1, 400) | {"cost": [1000] + [0] * 399})
    assert seen.interval[1] == pytest.approx(1000 * stats.binomtest(1, 400).proportion_ci().high, rel=0.04)


@pytest.mark.parametrize("horizon", [None, 4])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_results_scale_with_the_unit_of_the_rewards(estimator, horizon):
    source, target, behaviour, policy = random_transfer(5, by_arrival=True, horizon=4)
    log = logged(target, behaviour, 40)
    log = replace(log, terminated=np.arange(40) < 3)

    def in_units(unit):
        model = replace(source, rewards=source.rewards.mapped(lambda rewards: unit * rewards), horizon=horizon)
        result = evaluate_episodes(model, policy, replace(log, rewards=unit * log.rewards), estimator=estimator)
        figures = [result.value, result.plug_in, result.standard_error, *(result.interval or ())]
        return np.divide(figures, unit), result.notes

    figures, notes = in_units(1.0)
    for unit in (1e-13, 1e9):
        scaled, scaled_notes = in_units(unit)
        assert_allclose(scaled, figures, rtol=1e-6)
        assert scaled_notes == notes
