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


CRITERIA = {
    "discounted": {"discount": 0.9},
    "horizon": {"discount": 0.9, "horizon": 5, "terminal": [5]},
    "total": {"discount": 1, "terminal": [5]},
    "average": {"average": True},
}


def with_outcomes(criterion):
    """A fit with a cost by pair and QALYs by transition, those as (S, A, S), and policies as probabilities."""
    rng, shape = np.random.default_rng(2), (6, 3, 6)
    cost, qaly = rng.random((6, 3)), rng.random(shape)
    setting = {"outcomes": {"cost": cost, "qaly": qaly}, "objective": {"qaly": 3, "cost": -1}, **CRITERIA[criterion]}
    source = ibe.MDP.from_arrays(rng.dirichlet(np.ones(6), (6, 3)), **setting)
    counts = rng.multinomial(12, rng.dirichlet(np.full(6, 0.3), (6, 3)))
    fit = ibe.estimate(source, counts * ~source.terminal[:, None, None])
    steps = (source.horizon,) if source.horizon else ()
    policies = {
        "fixed": np.eye(3)[[1] * 6],
        "varied": np.eye(3)[rng.integers(3, size=(*steps, 6))],
        "random": rng.dirichlet(np.ones(3), (*steps, 6)),
    }
    return fit, {"cost": np.broadcast_to(cost[..., None], shape), "qaly": qaly}, policies


def dense_total(mdp, kernel, policy, table):
    """The total of `table` from `initial`, or its long-run mean."""
    rules = np.broadcast_to(policy, (mdp.horizon or 1, *kernel.shape[:2])) * ~mdp.terminal[:, None]
    chains, paid = np.einsum("tsa,san->tsn", rules, kernel), np.einsum("tsa,san,san->ts", rules, kernel, table)
    if mdp.average:
        return mdp.initial @ np.linalg.matrix_power(chains[0], 2**14) @ paid[0]
    if mdp.horizon is None:
        return mdp.initial @ np.linalg.solve(np.eye(len(kernel)) - mdp.discount * chains[0], paid[0])
    values = np.zeros(len(kernel))
    for chain, reward in zip(chains[::-1], paid[::-1], strict=True):
        values = reward + mdp.discount * chain @ values
    return mdp.initial @ values
