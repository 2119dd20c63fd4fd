"""Under `average`, long-run shares that fall into several recurrent classes.

The rule x(s, a)/Σₐ x(s, a) keeps the process in whichever class it enters, and so need not give each class its share.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InfeasibleError, in_words
from ibe_opt.parts.outcome_limits import SIDES
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning.limited.problem import Problem
from ibe_opt.planning.limited.visits import chain_visits
from ibe_opt.planning.results import Plan
from ibe_opt.policy import chain_of

# The horizon that a refusal suggests.
_PERIOD = 50


def classes_of(problem: Problem, shares: Floats) -> tuple[Ints, Ints]:
    """The states that have a share in (S, A), and the number of each one's recurrent class."""
    mdp, states = problem.mdp, np.flatnonzero(shares.any(axis=1))
    moves = entries.selected(mdp.kernel, entries.spread(mdp.kernel, shares.ravel() > 0) & (mdp.kernel.data > 0))
    chain = csr_array((moves.data, moves.indices, moves.indptr[:: mdp.n_actions]), (mdp.n_states,) * 2)
    return states, connected_components(chain[states][:, states], connection="weak")[1]


def approach(problem: Problem, shares: Floats) -> Problem:
    """The problem of entering the classes: it ends there, and pays each class's means."""
    mdp, (states, classes) = problem.mdp, classes_of(problem, shares)
    means = np.zeros((1 + len(problem.rows), mdp.n_states))
    means[:, states] = _means(problem, shares, states, classes)[1][:, classes]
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
    return np.asarray(chain_visits(mdp, chain_of(rule, mdp.kernel)).T * rule)


def refusal(problem: Problem, shares: Floats, value: float) -> InfeasibleError:
    """Describes the two largest classes, whose own means are where a limit needs no division."""
    mdp, (states, classes) = problem.mdp, classes_of(problem, shares)
    masses, means = _means(problem, shares, states, classes)
    parts = []
    for number in np.argsort(-masses)[:2]:
        members = mdp.states.take(states[classes == number])
        totals = {name: SIDES[side] * mean[number] for (name, side), mean in zip(problem.rows, means[1:], strict=True)}
        figures = " and ".join(f"`{name}` is {total + 0.0:.8g}" for name, total in totals.items())
        parts.append(f"{masses[number]:.1%} of cases for ever in {in_words(members, len(members), 3)}, where {figures}")
    if (ended := 1 - masses.sum()) > 1e-6:
        parts.append(f"{ended:.1%} in terminal states")
    division = (
        ", and ".join(parts) if len(parts) > 1 else "cases in sets of states that almost never lead to each other"
    )
    return InfeasibleError(
        f"Under `average`, the best mean within the `limits`, {mdp.sign * value:.6g}, keeps {division}. No rule by "
        f"state was found that divides them so. {over_a_period(problem)}"
    )


def over_a_period(problem: Problem) -> str:
    """The settings under which the same means a step have a plan, since its rule may then change."""
    totals = " and ".join(
        f"`limits.{name}.{side}` to {SIDES[side] * bound * _PERIOD:.10g}"
        for (name, side), bound in zip(problem.rows, problem.bounds, strict=True)
    )
    return (
        f"A plan over a period can divide them. For the same mean over {_PERIOD} steps, set `discount` to 1, "
        f"`horizon` to {_PERIOD} and {totals}."
    )


def _means(problem: Problem, shares: Floats, states: Ints, classes: Ints) -> tuple[Floats, Floats]:
    """Each class's share of the long run, and (1 + K, classes) its means of the objective and of the rows."""
    masses = np.bincount(classes, shares[states].sum(axis=1)).astype(np.float64)
    by_pair = np.vstack([problem.mdp.expected_rewards, problem.costs]).reshape(-1, *shares.shape)
    return masses, np.array([np.bincount(classes, row[states]) for row in (by_pair * shares).sum(axis=2)]) / masses
