"""A certificate scales with the rewards, and does not depend on the units of a block's own numbers."""

import numpy as np
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from ibe_opt.theory.certificate.programs import Programs
from tests.theory.helpers import draw, random_rows

KNOWLEDGE = {
    "none": lambda states, k: [],
    "ball": lambda states, k: [ibe.TotalVariation(0.05)],
    "transport": lambda states, k: [ibe.Wasserstein(0.1, points=np.arange(states))],
    "value-aware": lambda states, k: [ibe.ValueAwareWasserstein(0.02 * k)],
}


@pytest.mark.parametrize(("discount", "horizon"), [(0.99, None), (1, 5), (1, None)])
@pytest.mark.parametrize("name", KNOWLEDGE)
def test_the_bound_scales_and_keeps_its_notes(name, discount, horizon):
    rng, states = np.random.default_rng(0), 6
    kernel, rewards = rng.dirichlet([1, 1, 1, 1, 1, 3], (states, 1)), rng.normal(size=(states, 1))
    counts = rng.multinomial(200, kernel)
    counts[-1] = 0

    def certified(k):
        source = ibe.MDP.from_arrays(kernel, rewards * k, discount=discount, horizon=horizon, terminal=[states - 1])
        return ibe.lower_bound(source, counts, np.zeros(states, dtype=int), KNOWLEDGE[name](states, k))

    base = certified(1)
    for factor in (1e-11, 1e9):
        other = certified(factor)
        assert other.values / factor == pytest.approx(base.values, abs=1e-6)
        assert other.notes == base.notes


IN_UNITS = {
    "value-aware": lambda points, k: ibe.ValueAwareWasserstein(0.05 * k),
    "transport": lambda points, k: ibe.Wasserstein(0.05 * k, points * k),
    "moments": lambda points, k: ibe.Moment([0.02 * k, 0.02 / k], (points + 1e3) * [k, 1 / k]),
}


@pytest.mark.parametrize("route", ["fast", "highs", "priced"])
@pytest.mark.parametrize("name", IN_UNITS)
def test_rewards_and_features_of_any_scale_give_one_bound(name, route, monkeypatch):
    monkeypatch.setattr(Programs, "_priced_size", lambda *_: 0 if route == "priced" else np.inf)
    rng = np.random.default_rng(1)
    kernel, rewards, points = random_rows(rng, 7, 1, 0.4), rng.normal(size=(7, 1)), rng.normal(size=(7, 2))
    counts, solver = draw(rng, kernel, 40), "highs" if route == "priced" else route

    def certified(k, blocks):
        source = ibe.MDP.from_arrays(kernel, rewards * k, discount=0.9)
        return ibe.lower_bound(source, counts, [0] * 7, blocks, solver=solver).values / k

    base = certified(1, IN_UNITS[name](points, 1))
    assert base.mean() > certified(1, []).mean() + 0.1
    for k in (1e-9, 1e-4, 1e5, 1e9):
        assert certified(k, IN_UNITS[name](points, k)) == pytest.approx(base, abs=1e-6)


@pytest.mark.parametrize("solver", ["fast", "highs"])
@pytest.mark.parametrize("is_bounded", [True, False])
@pytest.mark.parametrize("k", [1e-15, 1e-12, 1.0, 1e12])
def test_a_tiny_coefficient_on_a_huge_variable_counts(k, is_bounded, solver):
    class AtMostHalf(ibe.SideInformation):
        def build(self, block, q, row):
            block.z = pyo.Var(bounds=(0, 0.5 / k if is_bounded else None))
            block.size = pyo.Constraint(expr=block.z <= 0.5 / k)
            block.cap = pyo.Constraint(expr=q[2] <= k * block.z)

    costs = np.broadcast_to([0.0, 1.0, 5.0], (3, 1, 3))
    source = ibe.MDP.from_arrays(np.full((3, 1, 3), 1 / 3), costs=costs, discount=0.9)
    # Half the mass goes to the dearest state, and half to the next.
    assert ibe.lower_bound(source, None, [0] * 3, [AtMostHalf()], solver=solver).value == pytest.approx(30)
