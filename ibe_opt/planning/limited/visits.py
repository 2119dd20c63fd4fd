"""How often a policy is in each state, to nearly full precision."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import SolverError
from ibe_opt.mdp import MDP
from ibe_opt.planning.linear import ChainSolver
from ibe_opt.planning.moves import as_rows
from ibe_opt.solvers.dispatch import Unsuited

# The flow that may be unaccounted for, as a share of all visits: what is aimed at, and what is accepted.
_AIM, _ALLOWED = 1e-14, 1e-12
# Stands for discount 1 in a closed class, where the system is singular. It affects only the rate of convergence.
_ALMOST_ONE = 1 - 1e-11
_MOST_ROUNDS = 20


def visits(mdp: MDP, policy: Ints) -> Floats:
    """(H, S): the discounted visits from `initial`, or under `average` the long-run shares; 0 in terminal states."""
    firsts, going = np.arange(mdp.n_states) * mdp.n_actions, ~mdp.terminal
    if mdp.horizon is not None:
        found, present = np.zeros(policy.shape), mdp.initial
        for step, rule in enumerate(policy):
            found[step] = present * going
            present = mdp.discount * (found[step] @ mdp.kernel[firsts + rule])
        return found
    return chain_visits(mdp, mdp.kernel[firsts + policy])


def chain_visits(mdp: MDP, chain: csr_array) -> Floats:
    """The same without a horizon, for the (S, S) chain of any policy."""
    going = ~mdp.terminal
    chain = entries.selected(chain, entries.spread(chain, going) & (chain.data > 0))
    found = np.zeros((1, mdp.n_states))
    states = np.flatnonzero(_reached(chain, mdp.initial) & going)
    chain, initial = chain[states], mdp.initial[states]
    if not len(states):
        return found
    if mdp.discount < 1:
        found[0, states] = _balanced(chain[:, states], initial, mdp.discount)
        return found
    classes = connected_components(inside := chain[:, states], connection="strong")[1]
    numbers = np.full(mdp.n_states, -1)
    numbers[states] = classes
    owners = entries.spread(chain, classes)
    closed = ~np.isin(classes, owners[owners != numbers[chain.indices]])
    if closed.any() and not mdp.average:
        raise Unsuited("At discount 1 it met a policy that may never end. Use `highs`.")
    passing = _balanced(inside[~closed][:, ~closed], initial[~closed], 1.0)
    if mdp.average:
        arrivals = (initial + passing @ inside[~closed])[closed]
        found[0, states[closed]] = _stationary(inside[closed][:, closed], arrivals, classes[closed])
    else:
        found[0, states] = passing
    return found


def _reached(chain: csr_array, initial: Floats) -> Bools:
    """By one search from a further state, which leads to the initial ones."""
    size, starts = len(initial), np.flatnonzero(initial)
    heads = np.append(chain.indices, starts).astype(np.int32)
    graph = csr_array((np.ones(len(heads)), heads, np.append(chain.indptr, len(heads))), (size + 1, size + 1))
    return np.isin(np.arange(size), breadth_first_order(graph, size, return_predecessors=False))


def _balanced(chain: csr_array, initial: Floats, discount: float) -> Floats:
    """The x with x = initial + γ·x·P."""
    return _refined(chain, initial, discount, initial, lambda x: x)


def _stationary(chain: csr_array, arrivals: Floats, classes: Ints) -> Floats:
    """The x with x = x·P in which each closed class keeps what arrives in it."""
    masses = np.bincount(classes, arrivals)[classes]

    def rescaled(x: Floats) -> Floats:
        return np.asarray(x * masses / np.bincount(classes, x)[classes].clip(1e-300))

    return _refined(chain, 0 * arrivals, 1.0, rescaled(np.ones(len(classes))), rescaled, _ALMOST_ONE)


def _refined(
    chain: csr_array, b: Floats, discount: float, x: Floats, adjusted: Callable[[Floats], Floats], most: float = 1.0
) -> Floats:
    arrivals, solver = csr_array(chain.T), ChainSolver(min(discount, most), threads=1)
    # Jacobi's test of convergence is for rows that total 1, and here the columns do.
    solver.mixes_slowly, before = True, np.inf
    for _ in range(_MOST_ROUNDS):
        residual = b + discount * (arrivals @ x) - x
        left, total = np.abs(residual).sum(), np.abs(x).sum()
        if left <= _AIM * total or before / 2 < left <= _ALLOWED * total:
            return np.maximum(x, 0.0)
        target = max(_AIM * total / len(x) / 10, 1e-9 * np.abs(residual).max())
        x, before = adjusted(x + solver.solve(as_rows(arrivals), residual, target)), left
    raise SolverError("A policy's visits did not converge, because the process mixes too slowly. Lower `discount`.")
