"""Small transfers, and values by dense linear algebra."""

import numpy as np

import ibe_opt as ibe
from ibe_opt.environments.simulate import simulate_counts


def transfer(seed=0, samples=6, states=6, unit=1.0, costs=False, **setting):
    """A pooled fit and its truth. The last state is the one to make terminal."""
    rng = np.random.default_rng(seed)
    before = rng.dirichlet(np.ones(states), (states, 3))
    after = 0.3 * before + 0.7 * rng.dirichlet(np.full(states, 0.5), (states, 3))
    rewards = unit * (rng.random((states, 1)) + 0.1 * rng.random((states, 3)))
    options = {"discount": 0.9, **({"costs": -rewards} if costs else {"rewards": rewards}), **setting}
    source, truth = (ibe.MDP.from_arrays(kernel, **options) for kernel in (before, after))
    return ibe.estimate(source, simulate_counts(truth, rng, per_pair=samples, rewards=False)), truth


def with_draws(fit, kernels):
    """The fit, with these dense kernels as its draws."""
    return drawing(fit, [fit.mdp.with_kernel(ibe.MDP.from_arrays(kernel, discount=0.5).kernel) for kernel in kernels])


def drawing(fit, models):
    class Fixed(type(fit)):
        def draws(self, n, rng):
            return iter(models[:n])

    fixed = object.__new__(Fixed)
    vars(fixed).update(vars(fit))
    return fixed


def some_draws(fit, count):
    shape = (*fit.mdp.available.shape, -1)
    return [model.kernel.toarray().reshape(shape) for model in fit.draws(count, np.random.default_rng(1))]
