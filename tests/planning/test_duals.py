"""Kullback-Leibler, χ² and Wasserstein balls, against CVXPY, long decimals and hand arithmetic."""

from dataclasses import replace
from decimal import Decimal, localcontext

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csr_array

import ibe_opt as ibe
from ibe_opt.environments.synthetic import garnet, slippery_grid
from ibe_opt.planning import action_values

KL, CHI = ibe.KullbackLeibler, ibe.ChiSquare


def one_step(rows, rewards):
    """Each state has one of `rows`, and is worth the worst-case mean of its own `rewards`."""
    return ibe.MDP.from_arrays(rows[:, None], rewards[:, None], discount=1, horizon=1)


@pytest.mark.parametrize("kind", ["kl", "chi", "plane", "line", "value-aware", "graph"])
def test_worst_rows_lie_in_the_ball_and_have_cvxpys_least_mean(kind):
    rng, size = np.random.default_rng(0), 11
    mdp = garnet(size, 1, size, rng)
    p, values, radii = mdp.kernel.toarray(), rng.integers(0, 5, size) * 1.0, 10 ** rng.uniform(-3, 0.5, (size, 1))
    points, ring = rng.random((size, 2 if kind == "plane" else 1)), nx.cycle_graph(size)
    lengths = nx.floyd_warshall_numpy(ring) if kind == "graph" else np.linalg.norm(points[:, None] - points, axis=2)
    block = {
        "kl": KL(radii),
        "chi": CHI(radii),
        "value-aware": ibe.ValueAwareWasserstein(radii, points[:, 0]),
        "graph": ibe.Wasserstein(radii, graph=ring),
    }.get(kind, ibe.Wasserstein(radii, points))
    q, plans = cp.Variable(p.shape, nonneg=True), cp.Variable((size, size**2), nonneg=True)
    held = [cp.sum(q, axis=1) == 1]
    if kind in ("kl", "chi"):
        distances = cp.sum(cp.rel_entr(q, p) if kind == "kl" else cp.square(q - p) / p, axis=1)
    else:
        distances = plans @ lengths.ravel()
        held += [plans @ np.kron(np.eye(size), np.ones((size, 1))) == p, plans @ np.tile(np.eye(size), (size, 1)) == q]
    cp.Problem(cp.Minimize(cp.sum(q @ values)), [*held, distances <= radii[:, 0]]).solve(solver=cp.CLARABEL)
    rows = ibe.worst_case(mdp, values, [block]).toarray()
    assert rows @ values == pytest.approx(q.value @ values, abs=1e-6)
    cp.Problem(cp.Minimize(cp.sum(distances)), [*held, q == rows]).solve(solver=cp.CLARABEL)
    assert (distances.value <= radii[:, 0] + 1e-6).all()


def greatest_dual(kind, row, outcomes, radius):
    """The dual's maximum, by golden section over the logarithm of its variable, in 60 digits."""
    with localcontext(prec=60):
        used = [(Decimal(mass), Decimal(outcome)) for mass, outcome in zip(row, outcomes, strict=True) if mass]
        total, least, radius = sum(mass for mass, _ in used), min(outcome for _, outcome in used), Decimal(radius)
        used = [(mass / total, outcome - least) for mass, outcome in used]

        def dual(exponent):
            x = exponent.exp()
            if kind is KL:
                return -x * (radius + sum(mass * max(-y / x, Decimal(-5000)).exp() for mass, y in used).ln())
            return x - ((1 + radius) * sum(mass * max(x - y, 0) ** 2 for mass, y in used)).sqrt()

        low, high = Decimal(-50), Decimal(35)
        for _ in range(110):
            left, right = (high - (high - low) * Decimal(share) for share in ("0.618", "0.382"))
            low, high = (left, high) if dual(left) < dual(right) else (low, right)
        return least + dual(low)


@pytest.mark.parametrize("kind", [KL, CHI])
@pytest.mark.parametrize("seed", range(3))
def test_the_bound_holds_to_rounding_with_tiny_probabilities_near_ties_and_any_radius(kind, seed):
    rng, size = np.random.default_rng(seed), 9
    rows = rng.random((size, size)) * rng.choice([1, 1, 0, 0, 1e-9, 1e-17, 1e-300], (size, size)) + 0.1 * np.eye(size)
    rows /= rows.sum(axis=1, keepdims=True)
    rewards = rng.integers(0, 3, (size, size)) + rng.choice([0, 1e-9, 1], (size, 1)) * rng.random((size, size))
    radii = rng.permutation([1e-24, 1e-12, 1e-6, 1e-3, 0.05, 0.7, 4, 600, 1e6])
    result = ibe.plan(one_step(rows, rewards), [kind(radii[:, None])])
    for value, *row in zip(result.values, rows, rewards, radii, strict=True):
        assert abs(Decimal(value) - greatest_dual(kind, *row)) <= result.error_bound <= 1e-12


@pytest.mark.parametrize("kind", [KL, CHI])
def test_only_an_infinite_radius_reaches_a_successor_without_probability(kind):
    mdp = ibe.MDP.from_arrays([[[0.5, 0.5, 0]]] * 3, [[[2, 1, -7]]] * 3, discount=1, horizon=1)
    plan = ibe.plan(mdp, [kind([[0], [1e9], [np.inf]])], support="all")
    assert plan.values == pytest.approx([1.5, 1, -7], abs=1e-12)
    assert plan.immovable == 1


@pytest.mark.parametrize(
    ("ball", "closing"),
    [
        (KL, -np.log(0.9)),
        (CHI, 1 / 9),
        (lambda radius: ibe.Wasserstein(radius, [0, 3]), 0.3),
        (lambda radius: ibe.Wasserstein(radius, [[0, 0], [3, 4]]), 0.5),
    ],
)
def test_at_discount_one_nature_closes_an_exit_exactly_when_the_radius_covers_it(ball, closing):
    mdp = ibe.MDP.from_arrays([[[0.9, 0.1]], [[0, 0]]], [[[0, 1]], [[0, 0]]], discount=1, terminal=[1])
    values = [ibe.plan(mdp, [ball(share * closing)]).values[0] for share in (0.99, 1, 2)]
    assert values == pytest.approx([1, 0, 0], abs=1e-8)


@pytest.mark.parametrize("ball", [KL(0.1), CHI(0.3), ibe.Wasserstein(0.02, np.random.default_rng(0).random((36, 2)))])
def test_units_do_not_matter(ball):
    mdp = slippery_grid(6, np.random.default_rng(0))
    base = ibe.plan(mdp, [ball])
    for factor in (1e-120, 1e120):
        plan = ibe.plan(replace(mdp, rewards=mdp.rewards.mapped(lambda rewards, by=factor: rewards * by)), [ball])
        assert np.array_equal(plan.policy, base.policy)
        assert plan.values / factor == pytest.approx(base.values, rel=1e-7)


def test_a_row_whose_outcomes_come_to_tie_forgets_its_last_price():
    # The successors pay differently in the last step, and their futures make up for it.
    rewards = np.array([[0, 1e12, 0], [0, 0, 0], [0, 0, 1e12]])
    mdp = replace(one_step(np.array([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]]), rewards), horizon=2)
    assert ibe.plan(mdp, [ibe.Wasserstein(0.1, [0, 1, 2])]).values[0] == pytest.approx(1e12)


@pytest.mark.parametrize(
    "ball", [KL(0.05), CHI(0.1), ibe.ValueAwareWasserstein(0.01), ibe.Wasserstein(0.3, graph=nx.path_graph(400))]
)
def test_a_slowly_mixing_plan_is_worth_its_policy_against_its_worst_rows(ball):
    mdp = slippery_grid(20, np.random.default_rng(0), 0.999, holes=0.0)
    plan = ibe.plan(mdp, [ball])
    worst = mdp.with_kernel(csr_array(ibe.worst_case(mdp, plan.values, [ball])))
    assert ibe.evaluate(worst, plan.policy).values == pytest.approx(plan.values, abs=1e-5)
    assert np.nanmax(action_values(worst, plan.values) - plan.values[:, None]) <= 1e-8


@pytest.mark.parametrize(
    "ball",
    [KL(0.1), ibe.ValueAwareWasserstein(0.1), ibe.Wasserstein(0.1, [[0, 0]]), ibe.Wasserstein(0.1, graph=nx.Graph())],
)
def test_a_model_of_terminal_states_alone_is_worth_nothing(ball):
    assert ibe.plan(ibe.MDP.from_arrays([[[1.0]]], [[3.0]], terminal=[0], discount=0.5), [ball]).values.tolist() == [0]


def test_outcomes_whose_squared_difference_underflows_count_as_equal():
    rows = np.tile([0.62, 0.07, 0.31], (3, 1))
    rewards = np.column_stack([[-3.29e-162, -2.5e-162, -4e-162], np.zeros(3), np.ones(3)])
    # A mass m loses at most √(radius·m·(1 − m)).
    least = 0.31 - (0.3 * 0.31 * 0.69) ** 0.5
    assert ibe.plan(one_step(rows, rewards), [CHI(0.3)]).values == pytest.approx(least, abs=1e-12)
    assert ibe.plan(one_step(rows, rewards), [CHI(0.49)], tolerance=1e-12).values == pytest.approx(0, abs=1e-12)
