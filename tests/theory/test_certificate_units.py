"""Without a tolerance, a certificate scales with the rewards."""

import numpy as np
import pytest

import ibe_opt as ibe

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
