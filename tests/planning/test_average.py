"""Average reward, against linear programs, brute force and hand arithmetic."""

from itertools import cycle, permutations, product

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import ibe_opt as ibe
from ibe_opt.environments.synthetic import garnet, kernel_from_rows


def random_model(seed, states=7, actions=2, most=2):
    """Few successors, mostly nearby, so that models are often multichain and periodic."""
    rng = np.random.default_rng(seed)
    kernel = np.zeros((states, actions, states))
    for state, action in np.ndindex(states, actions):
        near = np.arange(max(0, state - seed % 3), min(states, state + 3))
        successors = rng.choice(near, min(len(near), rng.integers(1, most + 1)), replace=False)
        kernel[state, action, successors] = rng.dirichlet(np.full(len(successors), 3.0))
    rewards = rng.normal(size=kernel.shape if seed % 2 else (states, actions))
    terminal = [states - 1] if seed % 5 == 0 else []
    return kernel, rewards, terminal


def absorbing(kernel, rewards, terminal):
    kernel, means = kernel.copy(), (kernel * rewards).sum(axis=2) if rewards.ndim == 3 else rewards.copy()
    kernel[terminal], means[terminal] = 0.0, 0.0
    kernel[terminal, :, terminal] = 1.0
    return kernel, means


def optimal_gains(kernel, means):
    """The multichain linear program: the least g with g ≥ P·g and g + h ≥ r + P·h."""
    states, actions = means.shape
    own = np.repeat(np.eye(states), actions, axis=0)
    change = kernel.reshape(-1, states) - own
    rows = np.block([[change, 0 * own], [-own, change]])
    limits = np.append(np.zeros(len(own)), -means.ravel())
    return linprog(np.repeat([1.0, 0.0], states), rows, limits, bounds=(None, None)).x[:states]


def chain_gains(chains, means):
    """By the limit of the lazy chain, for any leading axes."""
    limit = (chains + np.eye(chains.shape[-1])) / 2
    for _ in range(45):
        limit = limit @ limit
        limit /= limit.sum(axis=-1, keepdims=True)
    return (limit @ means[..., None])[..., 0]


def policy_gains(kernel, means, shares):
    return chain_gains(np.einsum("sa,sat->st", shares, kernel), (shares * means).sum(axis=1))


def test_plans_match_the_linear_program_and_their_policies_attain_it():
    differing = 0
    for seed in range(90):
        kernel, rewards, terminal = random_model(seed)
        plan = ibe.plan(ibe.MDP.from_arrays(kernel, rewards, average=True, terminal=terminal))
        kernel, means = absorbing(kernel, rewards, terminal)
        exact = optimal_gains(kernel, means)
        assert plan.error_bound < 1e-7
        assert plan.values == pytest.approx(exact, abs=plan.error_bound + 1e-11)
        own = policy_gains(kernel, means, np.eye(2)[plan.policy])
        assert plan.values == pytest.approx(own, abs=plan.error_bound + 1e-12)
        taken = np.arange(7), plan.policy
        assert plan.values + plan.bias == pytest.approx(means[taken] + kernel[taken] @ plan.bias, abs=1e-5)
        differing += np.ptp(exact) > 1e-3
    assert differing > 30


@pytest.mark.parametrize("is_random", [False, True])
def test_any_policy_is_evaluated_to_its_bound(is_random):
    for seed in range(45):
        kernel, costs, terminal = random_model(seed)
        rng = np.random.default_rng(seed)
        policy = rng.choice([0, 0.3, 1], 7) if is_random else rng.integers(2, size=7)
        shares = np.column_stack([1 - policy, policy])
        mdp = ibe.MDP.from_arrays(kernel, costs=costs, average=True, terminal=terminal)
        worth = ibe.evaluate(mdp, shares if is_random else policy)
        assert worth.error_bound < 1e-7
        exact = policy_gains(*absorbing(kernel, costs, terminal), shares)
        assert worth.values == pytest.approx(exact, abs=worth.error_bound + 1e-12)


def extreme_gains(kernel, rewards, terminal, radius):
    """(policies, nature's choices, S), for rows of at most two successors, whose balls have two ends."""
    states = len(kernel)
    ends = np.stack([kernel, kernel], axis=2)
    for state, action in np.ndindex(kernel.shape[:2]):
        if len(successors := np.flatnonzero(kernel[state, action])) == 2:
            first = np.clip(kernel[state, action, successors[0]] + np.array([-radius, radius]), 0, 1)
            ends[state, action][:, successors] = np.column_stack([first, 1 - first])
    means = (ends * (rewards[:, :, None] if rewards.ndim == 3 else rewards[..., None, None])).sum(axis=-1)
    ends[terminal], means[terminal] = 0.0, 0.0
    ends[terminal, ..., terminal] = 1.0
    choices = np.array(list(product(range(2), repeat=states)))
    taken = np.arange(states), choices[:, None], choices[None]
    return chain_gains(ends[taken], means[taken])


@pytest.mark.parametrize("nature", ["worst", "best"])
@pytest.mark.parametrize("radius", [0.05, 0.45])
def test_robust_plans_match_brute_force(nature, radius):
    differing = 0
    for seed in range(24):
        kernel, rewards, terminal = random_model(seed, states=5)
        mdp = ibe.MDP.from_arrays(kernel, rewards, average=True, terminal=terminal)
        gains = extreme_gains(kernel, rewards, terminal, radius)
        by_policy = gains.min(axis=1) if nature == "worst" else gains.max(axis=1)
        options = {"ambiguity": [ibe.TotalVariation(radius)], "nature": nature}
        plan = ibe.plan(mdp, **options)
        assert plan.error_bound < 1e-6
        assert plan.values == pytest.approx(by_policy.max(axis=0), abs=plan.error_bound + 1e-12)
        own = by_policy[int("".join(map(str, plan.policy)), 2)]
        assert plan.values == pytest.approx(own, abs=plan.error_bound + 1e-12)
        first = ibe.evaluate(mdp, np.zeros(5, dtype=int), **options)
        assert first.values == pytest.approx(by_policy[0], abs=first.error_bound + 1e-12)
        differing += np.ptp(plan.values) > 1e-3
    assert differing > 5


@pytest.mark.parametrize("solver", ["fast", "highs"])
def test_nature_tilts_the_choice_between_two_fates(solver):
    kernel = [[[0.5, 0.3, 0.2]], [[0, 1, 0]], [[0, 0, 1]]]
    mdp = ibe.MDP.from_arrays(kernel, [[100.0], [4.0], [1.0]], average=True)
    ball = [ibe.TotalVariation(0.1)]
    assert ibe.plan(mdp, ball, solver=solver).values == pytest.approx([0.4 * 4 + 0.6, 4, 1])
    assert ibe.plan(mdp, ball, solver=solver, nature="best").values == pytest.approx([0.8 * 4 + 0.2, 4, 1])


def test_a_curved_set_agrees_with_the_chance_of_each_fate():
    kernel = [[[0.5, 0.3, 0.2]], [[0, 1, 0]], [[0, 0, 1]]]
    ball = [ibe.KullbackLeibler(0.02)]
    reaching = ibe.MDP.from_arrays(kernel, np.tile([0.0, 4, 1], (3, 1, 1)), discount=1, terminal=[1, 2])
    plan = ibe.plan(ibe.MDP.from_arrays(kernel, [[7.0], [4.0], [1.0]], average=True), ball)
    assert plan.values[0] == pytest.approx(ibe.plan(reaching, ball).values[0], abs=1e-6)


@pytest.mark.parametrize("block", [ibe.KullbackLeibler(0.02), ibe.DensityRatio(1.2), ibe.TotalVariation(0.0)])
def test_stored_zeros_that_the_set_cannot_reach_change_nothing(block):
    mdp = ibe.MDP.from_arrays([[[0.5, 0.3, 0.2]], [[0, 1, 0]], [[0, 0, 1]]], [[7.0], [4.0], [1.0]], average=True)
    assert ibe.plan(mdp.on_support("all"), [block]).values == pytest.approx(ibe.plan(mdp, [block]).values, abs=1e-6)


def test_a_long_cycle_has_its_mean():
    size = 3000
    kernel = sparse.csr_array((np.ones(size), (np.arange(size), (np.arange(size) + 1) % size)))
    plan = ibe.plan(ibe.MDP.from_arrays(kernel, np.arange(size, dtype=float), average=True))
    assert plan.values == pytest.approx(np.full(size, (size - 1) / 2), abs=plan.error_bound + 1e-9)


def test_a_queue_whose_far_end_is_a_long_way_back_has_the_gain_of_a_short_one():
    def queue(size):
        length, service = np.repeat(np.arange(size), 2), np.tile([0.2, 0.5], size)
        successors = np.clip(length[:, None] + [-1, 0, 1], 0, size - 1)
        kernel = kernel_from_rows(successors, np.column_stack([service, 0.7 - service, 0.3 + 0 * service]), size)
        costs = (np.log1p(length) / 10 + service**2).reshape(size, 2)
        return ibe.MDP.from_arrays(kernel, costs=costs, average=True)

    assert ibe.plan(queue(10_000)).value == pytest.approx(ibe.plan(queue(200)).value, rel=1e-7)


def test_rare_switches_between_two_regimes_still_count():
    mdp = ibe.MDP.from_arrays([[[1 - 3e-9, 3e-9]], [[1e-9, 1 - 1e-9]]], [0.0, 1.0], average=True)
    assert ibe.plan(mdp).values == pytest.approx([0.75, 0.75], abs=1e-6)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-10])
def test_a_stated_tolerance_is_met(tolerance):
    for seed in range(20):
        kernel, rewards, terminal = random_model(seed, states=9, most=3)
        plan = ibe.plan(ibe.MDP.from_arrays(kernel, rewards, average=True, terminal=terminal), tolerance=tolerance)
        assert plan.error_bound <= tolerance
        exact = optimal_gains(*absorbing(kernel, rewards, terminal))
        assert plan.values == pytest.approx(exact, abs=plan.error_bound + 1e-11)


def test_the_best_case_of_density_ratios_is_the_linear_program_over_their_corners():
    for seed in range(16, 29):
        kernel, rewards, terminal = random_model(seed, states=12, most=3)
        corners = np.zeros((12, 2, 6, 12))
        for state, action in np.ndindex(12, 2):
            orders = cycle(permutations(np.flatnonzero(kernel[state, action])))
            for corner, order in zip(corners[state, action], map(list, orders), strict=False):
                corner[order] = np.diff(np.minimum(np.cumsum(1.5 * kernel[state, action, order]), 1), prepend=0)
        exact = optimal_gains(*absorbing(corners.reshape(12, 12, 12), np.repeat(rewards, 6, axis=1), terminal))
        mdp = ibe.MDP.from_arrays(kernel, rewards, average=True, terminal=terminal)
        assert ibe.plan(mdp, [ibe.DensityRatio(1.5)], nature="best").values == pytest.approx(exact, abs=1e-6)


def test_large_components_side_by_side_keep_their_own_gains():
    parts = [garnet(600, 2, 3, np.random.default_rng(seed)) for seed in range(2)]
    rewards = [part.expected_rewards.reshape(-1, 2) * scale for part, scale in zip(parts, (1, 3), strict=True)]
    apart = [ibe.plan(ibe.MDP.from_arrays(p.kernel, r, average=True)) for p, r in zip(parts, rewards, strict=True)]
    kernel = sparse.block_diag([part.kernel for part in parts], format="csr")
    plan = ibe.plan(ibe.MDP.from_arrays(kernel, np.vstack(rewards), average=True))
    assert plan.values == pytest.approx(np.concatenate([own.values for own in apart]), rel=1e-7)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_units_do_not_matter(unit):
    for seed in range(10):
        kernel, rewards, terminal = random_model(seed)
        plain, scaled = (
            ibe.plan(ibe.MDP.from_arrays(kernel, rewards * by, average=True, terminal=terminal)) for by in (1, unit)
        )
        assert scaled.values / unit == pytest.approx(plain.values, abs=1e-7)


def test_a_huge_penalty_is_paid_once_for_a_better_future_and_otherwise_costs_no_digits():
    leaving = ibe.MDP.from_arrays([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, -1e12], [2, 2]], average=True)
    plan = ibe.plan(leaving)
    assert plan.policy[0] == 1
    assert plan.values == pytest.approx([2, 2])
    mixing = ibe.MDP.from_arrays(np.full((2, 2, 2), 0.5), [[1, -1e20], [2, -1e20]], average=True)
    assert ibe.plan(mixing).values == pytest.approx([1.5, 1.5], abs=1e-9)


def test_a_process_that_always_ends_says_that_its_mean_is_0():
    plan = ibe.plan(ibe.MDP.from_arrays([[[0.5, 0.5]], [[0, 1]]], [[1], [0]], average=True, terminal=[1]))
    assert plan.values == pytest.approx([0, 0], abs=1e-12)
    assert "discount: 1" in plan.notes[0]


def test_a_value_aware_ball_measures_by_the_bias():
    # The bias differs by 2, so a radius of 0.2 moves a tenth of the mass.
    mdp = ibe.MDP.from_arrays(np.full((2, 1, 2), 0.5), [[2.0], [0.0]], average=True)
    assert ibe.plan(mdp, [ibe.ValueAwareWasserstein(0.2)]).value == pytest.approx(0.8)


@pytest.mark.parametrize("given", [{"discount": 0.9}, {"discount": 1}, {"horizon": 3}])
def test_average_stands_alone(given):
    with pytest.raises(ibe.InputError, match=f"`average` cannot stand beside `{next(iter(given))}`"):
        ibe.MDP.from_arrays([[[1.0]]], [[1.0]], average=True, **given)
