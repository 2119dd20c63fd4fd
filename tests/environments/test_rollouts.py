import numpy as np
import pytest
from scipy import stats

from ibe_opt.environments.discretise import Discretisation, discretise
from ibe_opt.environments.rollouts import Rollouts


def interval(returns, possible=(0, 500)):
    return Rollouts(np.array(returns, dtype=float), np.ones(len(returns), dtype=int), possible).interval


@pytest.mark.parametrize("successes", [0, 100])
def test_equal_returns_get_the_exact_binomial_interval(successes):
    exact = stats.binomtest(successes, 100).proportion_ci()
    np.testing.assert_allclose(interval([5 * successes] * 100), np.multiply(exact, 500))


@pytest.mark.parametrize("rate", [0.005, 0.015, 0.03, 0.05, 0.1])
def test_the_interval_keeps_its_level_however_rare_failures_are(rate):
    ends = np.array([interval([50] * failures + [500] * (100 - failures)) for failures in range(101)])
    covers = (ends[:, 0] <= 500 - 450 * rate) & (500 - 450 * rate <= ends[:, 1])
    assert stats.binom.pmf(range(101), 100, rate) @ covers >= 0.95


@pytest.mark.parametrize(
    ("name", "kwargs", "possible"),
    [
        ("CartPole-v1", {}, (1, 20)),
        ("CartPole-v1", {"sutton_barto_reward": True}, (-1, 0)),
        ("Acrobot-v1", {}, (-20, 0)),
    ],
)
def test_possible_returns_follow_the_rewards_and_the_horizon(name, kwargs, possible):
    made = discretise(name, Discretisation(bins=2, samples=2), discount=0.9, kwargs=kwargs, horizon=20)
    assert made.simulator.rollouts([0] * made.mdp.n_states, episodes=2).possible == possible
