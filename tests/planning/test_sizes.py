"""Sizes and shapes on both sides of where the algorithms change, against sorting and a direct solve."""

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spsolve

import ibe_opt as ibe
from ibe_opt.environments.synthetic import garnet, slippery_grid


@pytest.mark.parametrize("longest", [3, 7, 20, 70, 110])
def test_a_ball_takes_from_the_best_successors_of_ragged_rows_with_ties(longest):
    rng, size = np.random.default_rng(longest), 123
    stored = rng.random((size, size)).argsort(axis=1) < rng.integers(1, longest + 1, (size, 1))
    weights = stored * rng.integers(1, 4, stored.shape)
    p, rewards = weights / weights.sum(axis=1, keepdims=True), rng.integers(0, 9, stored.shape) / 4
    radii = rng.choice([0, 0.05, 0.25, 0.5, 2], (size, 1))
    mdp, ball = ibe.MDP.from_arrays(csr_array(p), rewards[:, None], discount=1, horizon=1), [ibe.TotalVariation(radii)]
    order = np.argsort(-rewards, axis=1)
    mass, outcomes = (np.take_along_axis(table, order, axis=1) for table in (p, rewards))
    taken = np.clip(radii - (mass.cumsum(axis=1) - mass), 0, mass)
    least = ((mass - taken) * outcomes).sum(axis=1) + taken.sum(axis=1) * rewards.min(1, where=stored, initial=9)
    q = ibe.worst_case(mdp, np.zeros(size), ball).toarray()
    assert ibe.plan(mdp, ball).values == pytest.approx(least, abs=1e-13)
    assert (q * rewards).sum(axis=1) == pytest.approx(least, abs=1e-13)
    assert q.sum(axis=1) == pytest.approx(1, abs=1e-13)
    assert q.min() >= 0 and not q[~stored].any()
    assert (np.abs(q - p).sum(axis=1, keepdims=True) / 2 <= radii + 1e-13).all()


MODELS = {
    "small": lambda rng: garnet(200, 4, 5, rng, 0.99),
    "deterministic": lambda rng: garnet(500, 3, 1, rng, 0.999),
    "holes": lambda rng: slippery_grid(30, rng, 0.999),
    "open": lambda rng: slippery_grid(30, rng, 0.999, holes=0.0),
    "many entries": lambda rng: garnet(300, 5, 200, rng, 0.9),
}


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_the_bound_holds_whichever_way_the_states_are_numbered(name, backwards):
    made = MODELS[name](np.random.default_rng(0))
    kernel, rewards = made.kernel, made.expected_rewards
    if backwards:
        kernel, rewards = kernel[::-1][:, ::-1], rewards[::-1]
    mdp = ibe.MDP.from_arrays(kernel, rewards.reshape(made.available.shape), discount=made.discount)
    plan = ibe.plan(mdp, tolerance=1e-6)
    pairs = np.arange(mdp.n_states) * mdp.n_actions + plan.policy
    system = (eye_array(mdp.n_states) - mdp.discount * kernel[pairs]).tocsc()
    exact = spsolve(system, rewards[pairs])
    # One solve rounds by more than the bound has to spare. Measured from the middle, the residual rounds less.
    away = exact - (middle := np.median(exact))
    exact += spsolve(system, rewards[pairs] - (1 - mdp.discount) * middle - system @ away)
    best = (rewards + mdp.discount * (kernel @ exact)).reshape(mdp.n_states, -1).max(axis=1)
    assert np.abs(plan.values - exact).max() <= plan.error_bound + 1e-10
    assert (best - exact).max() <= 2 * plan.error_bound + 1e-10
