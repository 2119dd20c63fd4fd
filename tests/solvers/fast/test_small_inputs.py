"""On small inputs a kernel runs as Python or compiled, as time decides. No result may show which."""

import math

import numpy as np
import pytest
from numba import config
from scipy import sparse

import ibe_opt as ibe
from ibe_opt.solvers.fast import compiling
from ibe_opt.solvers.fast.compiling import Kernel


@pytest.fixture
def as_python(monkeypatch):
    monkeypatch.setattr(Kernel, "all_spent", 0.0)
    monkeypatch.setattr(compiling, "LOADING", np.inf)


def model(rng, states=7, **options):
    """Uneven rows with rare moves and self-loops, and rewards by transition. The last state may be the end."""
    kernel = rng.dirichlet(np.full(states, 0.4), (states, 3)) * (rng.random((states, 3, states)) < 0.7)
    kernel[..., -1] += 0.05
    kernel[0] = kernel[1]
    rewards = rng.normal(size=kernel.shape)
    rewards[-1] = 0
    return ibe.MDP.from_arrays(kernel / kernel.sum(axis=2, keepdims=True), rewards, layout="state_first", **options)


def slow_chain(rng, states=160):
    """Too wide to eliminate, and too slow for Jacobi's sweeps."""
    heads = (np.arange(states).repeat(2)[:, None] + [-1, 1, 40]) % states
    chances = rng.dirichlet([30, 30, 0.3], 2 * states)
    kernel = sparse.csr_array((chances.ravel(), (np.arange(2 * states).repeat(3), heads.ravel())))
    return ibe.MDP.from_arrays(kernel, rng.normal(size=(states, 2)), discount=0.999)


def deciding(rng):
    source = model(rng, discount=0.9)
    truth = source.kernel.toarray() ** 0.5
    counts = rng.multinomial(rng.choice([0, 3, 300], len(truth)), truth / truth.sum(axis=1, keepdims=True))
    counts[:3] = counts[3:6]
    results = []
    for blocks in ([ibe.TotalVariation(0.1)], [ibe.DensityRatio(1.3)]):
        fit = ibe.estimate(source, counts.reshape(7, 3, 7), blocks)
        decision = ibe.decide(fit, draws=10)
        bound = ibe.lower_bound(source, counts.reshape(7, 3, 7), decision.policy)
        results += [fit.mdp.kernel.data, decision.policy, decision.gain_interval, bound.values]
    return results


def planning(rng):
    sets = [[], [ibe.TotalVariation(0.03)], [ibe.DensityRatio(1.02)]]
    criteria = [{"discount": 0.95}, {"average": True}, {"discount": 1, "terminal": [6]}]
    plans = [ibe.plan(model(rng, **criterion), blocks) for criterion in criteria for blocks in sets]
    plans.append(ibe.plan(model(rng, discount=0.9), [ibe.TotalVariation(0.3, per="state")]))
    return [part for plan in plans for part in (plan.values, plan.error_bound)]


def sweeping(rng):
    mdp = slow_chain(rng)
    return [ibe.plan(mdp, [ibe.TotalVariation(0.001)]).values, ibe.evaluate(mdp, np.zeros(160, int)).values]


@pytest.mark.parametrize("job", [deciding, planning, sweeping])
def test_python_and_compiled_code_agree_to_the_last_bit_and_fastmath_to_rounding(job, as_python, monkeypatch):
    interpreted = job(np.random.default_rng(0))
    assert 0 < Kernel.all_spent < np.inf
    monkeypatch.setattr(compiling, "LOADING", 0)
    monkeypatch.setattr(compiling, "COMPILING", 0)
    exact = job(np.random.default_rng(0))
    monkeypatch.setattr(compiling, "SMALL", -1)
    for first, second, third in zip(interpreted, exact, job(np.random.default_rng(0)), strict=True):
        np.testing.assert_array_equal(first, second)
        np.testing.assert_allclose(first, third, rtol=1e-7, atol=1e-7)


def test_python_divides_by_zero_and_overflows_as_compiled_code_does(as_python):
    edges = compiling.sized_by("x")(compiling.kernels()(_edges))
    assert edges(np.zeros(1), 0.0) == (np.inf, -np.inf, np.inf)
    assert 0 < Kernel.all_spent < np.inf


def test_a_kernel_is_compiled_once_python_has_taken_as_long_and_then_serves_later_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiling, "LOADING", 0)
    first, later = (compiling.sized_by("x")(compiling.kernels()(_edges)) for _ in range(2))
    monkeypatch.setattr(compiling, "COMPILING", 1e-12)
    first(np.ones(1), 1.0)
    assert not first.form("exact").signatures
    first(np.ones(1), 1.0)
    assert first.form("exact").signatures
    later(np.ones(1), 1.0)
    assert later.form("exact").stats.cache_hits


def _edges(x, zero):
    return 1 / zero, math.log(x[0]), math.exp(1000.0)
