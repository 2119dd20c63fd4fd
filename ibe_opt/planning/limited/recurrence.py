"""Under `average`, long-run shares that fall into several recurrent classes.

The rule x(s, a)/Σₐ x(s, a) keeps the process in whichever class it enters, and so need not give each class its share.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InfeasibleError
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning.limited.problem import Problem
from ibe_opt.planning.limited.visits import chain_visits
from ibe_opt.planning.results import Plan


def classes_of(problem: Problem, shares: Floats) -> tuple[Ints, Ints]:
    """The states that have a share in (S, A), and the number of each one's recurrent class."""
    mdp, states = problem.mdp, np.flatnonzero(shares.any(axis=1))
    moves = entries.selected(mdp.kernel, entries.spread(mdp.kernel, shares.ravel() > 0) & (mdp.kernel.data > 0))
    chain = csr_array((moves.data, moves.indices, moves.indptr[:: mdp.n_actions]), (mdp.n_states,) * 2)
    return states, connected_components(chain[states][:, states], connection="weak")[1]


def approach(problem: Problem, shares: Floats) -> Problem:
    """The problem of entering the classes: it ends there, and pays each class's means."""
    mdp, (states, classes) = problem.mdp, classes_of(problem, shares)
    masses, means = np.bincount(classes, shares[states].sum(axis=1)), np.zeros((1 + len(problem.rows), mdp.n_states))
    for mean, by_pair in zip(means, (mdp.expected_rewards, *problem.costs), strict=True):
        totals = (shares * by_pair.reshape(shares.shape)).sum(axis=1)
        mean[states] = (np.bincount(classes, totals[states]) / masses)[classes]
    ends = mdp.terminal | shares.any(axis=1)
    # Arriving anywhere beats going round for ever.
    rewards = Rewards(by_arrival=ends * (means[0] - means[0].min() + problem.unit))
    model = replace(problem.rewarded(mdp.expected_rewards), rewards=rewards, terminal=ends, average=False)
    costs = (mdp.kernel @ means[1:].T).T * model.active
    return Problem(model, costs, problem.bounds - means[1:] @ mdp.initial + 1e-9 * problem.units, problem.rows)


def tied_shares(priced: Plan, unit: float) -> Floats:
    """(S, A): the long-run shares of choosing evenly among the actions that are as good as this plan's."""
    mdp = priced.mdp
    worth = np.where(mdp.active, mdp.expected_rewards + mdp.kernel @ priced.relative_values, -np.inf)
    worth = worth.reshape(mdp.available.shape)
    tied = worth >= worth.max(axis=1, keepdims=True) - 1e-6 * unit
    rule = tied / tied.sum(axis=1, keepdims=True)
    choices = csr_array((rule.ravel(), np.arange(rule.size), np.arange(0, rule.size + 1, mdp.n_actions)))
    return np.asarray(chain_visits(mdp, choices @ mdp.kernel).T * rule)


def refusal(problem: Problem, shares: Floats, value: float) -> InfeasibleError:
    states, classes = classes_of(problem, shares)
    largest = np.argsort(-np.bincount(classes, shares[states].sum(axis=1)))[:2]
    named = " and ".join(problem.mdp.states[states[classes == number][0]] for number in largest)
    where = f"states {named}" if len(largest) > 1 else "sets of states"
    return InfeasibleError(
        f"Under `average`, the best mean within the `limits` is {problem.mdp.sign * value:.6g}. It divides the long "
        f"run between {where} that then do not lead to each other, or almost never, and no rule by state was found "
        "that divides it so. Use a `discount` or a `horizon`, or change the limit."
    )
