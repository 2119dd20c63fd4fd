from itertools import combinations
from math import comb, log

import numpy as np
import pytest
from scipy import optimize, special, stats

from ibe_opt.mdp import MDP
from ibe_opt.solvers.fast.certificate import Caps, worst_rows
from ibe_opt.theory import binomial
from ibe_opt.theory.certificate.confidence_sets import confidence_limits, state_ranks
from ibe_opt.theory.sample import Sample
from tests.theory.helpers import counts_at_first, dense, draw, random_rows, same_rows


def test_limits_are_clopper_pearsons_or_a_little_wider():
    successes = np.arange(21.0)
    exact = np.array([stats.binomtest(count, 20).proportion_ci(0.98) for count in range(21)])
    lower, upper = (limit(successes, 20.0, np.log(0.01)) for limit in (binomial.lower_limit, binomial.upper_limit))
    assert (lower <= exact[:, 0]).all() and (upper >= exact[:, 1]).all()
    assert np.column_stack([lower, upper]) == pytest.approx(exact, abs=0.005)


def random_caps(rng, size, samples):
    row = rng.dirichlet(np.ones(size))
    group = rng.integers(3, size=size).astype(np.int32)
    lower, center = row * rng.random(size), 0.8 * row + 0.2 * rng.dirichlet(np.ones(size))
    upper = row + 0.4 * rng.random(size)
    slack = np.array([[(row - lower)[group <= level].sum() + 0.2 * rng.random() for level in range(2)]])
    nearest, radius = np.clip(center, lower, upper), 0.2 + 0.2 * rng.random()
    budget = np.array([radius - np.maximum(nearest - center, 0).sum()])
    by_row = (np.array([number], dtype=float) for number in (samples, 1.5, size))
    ends, merged = np.array([0, size], dtype=np.int32), np.zeros(size, dtype=bool)
    return Caps(ends, lower, upper, group, nearest, row * samples, merged, budget, slack, *by_row), center, radius


def least_mean(caps, outcomes):
    means, masses, order = np.empty(1), np.empty(len(outcomes)), np.arange(len(outcomes), dtype=np.int32)
    assert worst_rows(caps, np.zeros(1, dtype=np.int32), outcomes, order, masses, means) == -1
    assert masses.sum() == pytest.approx(1) and masses @ outcomes == pytest.approx(means[0])
    return means[0]


def programmed_mean(caps, outcomes, center, radius, sets=(), limits=()):
    size = len(outcomes)
    on_q = [*((caps.group <= level) * 1.0 for level in range(2)), *sets]
    caps_on_q = [*(caps.slack[0] + [caps.lower[caps.group <= level].sum() for level in range(2)]), *limits]
    matrix = np.block([[np.array(on_q), np.zeros((len(on_q), size))], [np.eye(size), -np.eye(size)]])
    gains = np.repeat([0.0, 1.0], size)
    return optimize.linprog(
        np.append(outcomes, np.zeros(size)),
        np.vstack([matrix, gains]),
        [*caps_on_q, *center, radius],
        [1 - gains],
        [1],
        [*zip(caps.lower, caps.upper, strict=True), *[(0, None)] * size],
    ).fun


@pytest.mark.parametrize("seed", range(20))
def test_each_kind_of_cap_matches_a_linear_program_and_together_they_stay_below_it(seed):
    rng = np.random.default_rng(seed)
    size = 40 if seed == 0 else 6
    caps, center, radius = random_caps(rng, size, 0)
    outcomes = rng.normal(size=size)
    no_ball, no_groups = caps._replace(budget=np.ones(1)), caps._replace(slack=np.ones((1, 2)))
    assert least_mean(no_ball, outcomes) == pytest.approx(programmed_mean(no_ball, outcomes, center, 1))
    assert least_mean(no_groups, outcomes) == pytest.approx(programmed_mean(no_groups, outcomes, center, radius))
    assert least_mean(caps, outcomes) <= programmed_mean(caps, outcomes, center, radius) + 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_caps_from_counts_match_root_finding_over_every_subset(seed):
    rng = np.random.default_rng(seed)
    caps, center, _ = random_caps(rng, 5, 60)
    caps = caps._replace(lower=np.zeros(5), upper=np.ones(5), budget=np.ones(1), slack=np.ones((1, 2)))
    outcomes = rng.normal(size=5)

    def cap(members):
        share, allowed = caps.counts[list(members)].sum() / 60, (1.5 + log(comb(5, min(len(members), 2)))) / 60

        def excess(mass):
            return special.rel_entr([share, 1 - share], [mass, 1 - mass]).sum() - allowed

        return optimize.brentq(excess, share, 1 - 1e-15) if excess(1 - 1e-15) > 0 else 1.0

    order = np.argsort(outcomes)
    by_hand = outcomes.max() - np.diff(outcomes[order]) @ [cap(order[:size]) for size in range(1, 5)]
    assert least_mean(caps, outcomes) == pytest.approx(by_hand, abs=1e-9)
    subsets = [members for size in range(1, 5) for members in combinations(range(5), size)]
    sets = [np.isin(np.arange(5), members) * 1.0 for members in subsets]
    assert by_hand <= programmed_mean(caps, outcomes, center, 1, sets, map(cap, subsets)) + 1e-9


def test_all_limits_hold_together_as_often_as_stated():
    rng = np.random.default_rng(0)
    source = same_rows([0.1] * 10 + [0.0] * 10)
    truth, failures = np.array([0.08] * 10 + [0.1, 0.05] + [0.05 / 8] * 8), 0
    for _ in range(400):
        everything = Sample.of(source, counts_at_first(draw(rng, truth, 60)), (), "possible", 0.0)
        sample = everything.where(everything.samples > 0)
        limits = confidence_limits(sample, np.log(0.5), state_ranks(everything, use_log=True), sequential=False)
        stored = truth[sample.kernel.indices]
        nested = [stored[limits.group <= level].sum() for level in range(limits.group_caps.shape[1])]
        gaps = [*(stored - limits.lower), *(limits.upper - stored), limits.rest[0] - (1 - stored.sum())]
        failures += min(*gaps, *(limits.group_caps[0] - nested)) < -1e-12
    assert 20 < failures < 200


def test_a_rows_own_data_never_choose_its_groups():
    rng = np.random.default_rng(0)
    source = MDP.from_arrays(random_rows(rng, 12, 1), rng.random((12, 1)), discount=0.9)
    counts, groups = draw(rng, dense(source), 20), []
    for state in range(12):
        counts[0, 0] = 500 * np.eye(12)[state]
        sample = Sample.of(source, counts, (), "possible", 0.0)
        groups.append(confidence_limits(sample, -3.0, state_ranks(sample, use_log=True), sequential=False).group)
    changes = np.ptp(groups, axis=0)
    assert not changes[:12].any() and changes[12:].any()


def test_sequential_limits_survive_stopping_at_the_luckiest_moment():
    rng, source = np.random.default_rng(0), same_rows([0.5, 0.5])
    trials, failures = np.arange(1, 20_001), {False: 0, True: 0}
    for _ in range(150):
        heads = np.cumsum(rng.random(len(trials)) < 0.5)
        stop = np.argmax((heads - trials / 2) / np.sqrt(trials))
        sample = Sample.of(source, counts_at_first([heads[stop], stop + 1 - heads[stop]]), (), "possible", 0.0)
        for sequential in failures:
            failures[sequential] += (
                confidence_limits(sample, np.log(0.1), state_ranks(sample, use_log=False), sequential=sequential).lower[
                    0
                ]
                > 0.5
            )
    assert failures[True] < 15 < failures[False]
