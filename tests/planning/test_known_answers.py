"""Published values, hand arithmetic, and models large enough to reach every way of solving a chain."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import ibe_opt as ibe
from ibe_opt.environments.paper import built_in
from ibe_opt.environments.synthetic import garnet, kernel_from_rows, slippery_grid
from ibe_opt.planning import action_values, fast_nature, linear
from tests.planning.helpers import ball_vertices


@pytest.mark.parametrize(
    ("name", "plain", "robust", "solver"),
    [
        ("frozenlake", 22.24469, 11.27075, "fast"),
        ("frozenlake", 22.24469, 11.27075, "highs"),
        ("cliffwalking", 10.42911, -18.38746, "fast"),
        ("cliffwalking", 10.42911, -18.38746, "highs"),
        ("taxi", 45.44206, -10.20365, "fast"),
    ],
)
def test_built_in_environments(name, plain, robust, solver):
    truth, options = built_in(name, discount=0.95).truth, {"solver": solver, "tolerance": 1e-8}
    assert ibe.plan(truth, **options).value == pytest.approx(plain, abs=5e-6)
    assert ibe.plan(truth, [ibe.TotalVariation(0.1)], **options).value == pytest.approx(robust, abs=5e-6)


@pytest.mark.parametrize(
    ("name", "kwargs", "value"),
    [
        ("FrozenLake-v1", {}, 0.542026),
        ("CliffWalking-v1", {}, -12.247898),
        ("CliffWalking-v1", {"is_slippery": True}, -46.352672),
        ("Taxi-v4", {}, 6.327464),
    ],
)
def test_gymnasium_environments(name, kwargs, value):
    mdp = ibe.MDP.from_gymnasium(name, discount=0.99, kwargs=kwargs)
    assert ibe.plan(mdp, tolerance=1e-8).value == pytest.approx(value, abs=5e-7)


@pytest.mark.parametrize(
    ("name", "value"), [("FrozenLake-v1", 14 / 17), ("FrozenLake8x8-v1", 1), ("CliffWalking-v1", -13)]
)
def test_gymnasium_environments_without_discounting(name, value):
    assert ibe.plan(ibe.MDP.from_gymnasium(name, discount=1), tolerance=1e-8).value == pytest.approx(value, abs=1e-8)


@pytest.mark.parametrize("radius", [0.32, 0.333])
def test_a_walk_along_the_lakes_edge_arrives_however_long_nature_delays_it(radius):
    """It never risks a hole, and each slip keeps a chance of at least 1/3 − radius."""
    lake, ball = ibe.MDP.from_gymnasium("FrozenLake8x8-v1", discount=1), [ibe.TotalVariation(radius)]
    plan = ibe.plan(lake, ball)
    for worth in (plan, ibe.evaluate(lake, plan.policy, ball)):
        assert abs(worth.value - 1) <= worth.error_bound < 1e-8


def cycles(kernel, rewards, vertices):
    """Whether policy iteration that changes both players' choices at once revisits a choice without converging."""
    values, seen = np.zeros(len(rewards)), []
    while True:
        picks = [int((rows @ values).argmin()) for rows in vertices]
        rows = np.array([rows[pick] for rows, pick in zip(vertices, picks, strict=True)]).reshape(kernel.shape)
        chosen = (np.arange(len(rewards)), (rewards + 0.99 * rows @ values).argmax(axis=1))
        values = np.linalg.solve(np.eye(len(rewards)) - 0.99 * rows[chosen], rewards[chosen])
        if (key := values.round(8).tolist()) in seen:
            return key != seen[-1]
        seen.append(key)


def test_models_on_which_simultaneous_policy_iteration_cycles_are_solved():
    rng, found = np.random.default_rng(0), 0
    for _ in range(300):
        mdp = garnet(6, 2, 2, rng, discount=0.99)
        kernel, rewards = mdp.kernel.toarray(), mdp.expected_rewards.reshape(6, 2)
        vertices = [ball_vertices(row, np.flatnonzero(row), 0.5) for row in kernel]
        if cycles(kernel.reshape(6, 2, 6), rewards, vertices):
            found += 1
            for solver in ("fast", "highs"):
                values = ibe.plan(mdp, [ibe.TotalVariation(0.5)], solver=solver, tolerance=1e-8).values
                worst = np.reshape([(rows @ values).min() for rows in vertices], (6, 2))
                assert (rewards + 0.99 * worst).max(axis=1) == pytest.approx(values, abs=1e-9)
    assert found


def corridor(size):
    steps = np.clip(np.arange(size)[:, None, None] + np.array([[-1, 0], [1, 0]]), 0, size - 1).reshape(-1, 2)
    kernel = kernel_from_rows(steps, np.tile([0.7, 0.3], (2 * size, 1)), size)
    return ibe.MDP.from_arrays(kernel, np.outer(np.arange(size) == size - 1, [1, 1]), discount=0.999)


def islands(size, rng):
    """Two halves that mix quickly within themselves, and with each other once in 10,000 steps."""
    successors = (np.arange(2 * size) // size * (size // 2))[:, None] + rng.integers(size // 2, size=(2 * size, 5))
    successors[:, -1] = rng.integers(size, size=2 * size)
    probabilities = np.column_stack([0.9999 * rng.dirichlet(np.ones(4), 2 * size), np.full(2 * size, 1e-4)])
    kernel = kernel_from_rows(successors, probabilities, size)
    return ibe.MDP.from_arrays(kernel, rng.random((size, 2)), discount=0.9999)


SHAPES = {
    "islands": lambda rng: islands(600, rng),
    "dense": lambda rng: garnet(150, 3, 150, rng, 0.99),
    "quickly mixing": lambda rng: garnet(600, 4, 8, rng, 0.9999),
    "many actions": lambda rng: garnet(150, 60, 3, rng, 0.99),
    "deterministic": lambda rng: garnet(900, 3, 1, rng, 0.999),
    "grid": lambda rng: slippery_grid(30, rng, 0.99),
    "corridor": lambda rng: corridor(1500),
    "rare exit": lambda rng: replace(garnet(500, 2, 5, rng, 0.999), terminal=np.arange(500) == 0),
}


def exact_value(mdp, policy, kernel):
    pairs = np.arange(mdp.n_states) * mdp.n_actions + policy
    chain = sparse.diags_array(mdp.discount * ~mdp.terminal) @ kernel[pairs]
    return spsolve((sparse.eye_array(mdp.n_states) - chain).tocsc(), mdp.expected_rewards[pairs])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "blocks", [[], [ibe.TotalVariation(0.15)], [ibe.DensityRatio(1.3)]], ids=["plain", "ball", "box"]
)
def test_larger_models_reach_an_equilibrium_that_a_direct_solve_confirms(shape, blocks):
    mdp = SHAPES[shape](np.random.default_rng(0))
    plan = ibe.plan(mdp, blocks, tolerance=1e-7)
    worst = ibe.worst_case(mdp, plan.values, blocks)
    values = exact_value(mdp, plan.policy, worst)
    assert plan.values == pytest.approx(values, abs=2e-7)
    assert ibe.evaluate(mdp, plan.policy, blocks, tolerance=1e-7).values == pytest.approx(values, abs=2e-7)
    gains = action_values(mdp.with_kernel(worst), values) - values[:, None]
    assert np.nanmax(gains) <= 1e-7


def test_a_chain_that_defeats_the_krylov_method_is_factorised(monkeypatch):
    monkeypatch.setattr(linear, "_KRYLOV_STEPS", 0)
    mdp = slippery_grid(20, np.random.default_rng(0), 0.9999, holes=0.0)
    policy = np.zeros(400, dtype=int)
    assert ibe.evaluate(mdp, policy).values == pytest.approx(exact_value(mdp, policy, mdp.kernel), abs=1e-6)


@pytest.mark.parametrize(
    ("block", "support"),
    [
        (ibe.TotalVariation(0.1), "all"),
        (ibe.KullbackLeibler(0.1), "possible"),
        (ibe.ChiSquare(1.5), "possible"),
        (ibe.ValueAwareWasserstein(0.05), "possible"),
    ],
)
def test_threads_do_not_change_the_result(monkeypatch, block, support):
    for module in (fast_nature, linear):
        monkeypatch.setattr(module, "ENTRIES_PER_THREAD", 100)
    mdp = garnet(301, 3, 6, np.random.default_rng(0))
    one, three = (ibe.plan(mdp, [block], support=support, jobs=jobs) for jobs in (1, 3))
    assert np.array_equal(one.values, three.values)
    assert np.array_equal(one.policy, three.policy)


def test_rough_solves_do_not_diverge_near_discount_one():
    mdp, ball = slippery_grid(70, np.random.default_rng(1), 0.9999), [ibe.TotalVariation(0.1)]
    plan = ibe.plan(mdp, ball)
    worst = ibe.worst_case(mdp, plan.values, ball)
    assert plan.values == pytest.approx(exact_value(mdp, plan.policy, worst), abs=2e-6)
