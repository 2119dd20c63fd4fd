"""Checks that a block may be read over more successors than the source lists.

The blocks' sets are compared in a few directions, over each row's own successors and over a longer list. That can
show a reading to be wrong. It cannot prove one right, so the certificate still states which it assumed.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InfeasibleError
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import SideInformation
from ibe_opt.solvers.compiler.batch import VECTORS
from ibe_opt.solvers.compiler.pairs import Compiler, Piece
from ibe_opt.solvers.region import Region, Solver
from ibe_opt.theory.error_bounds import stated_range
from ibe_opt.theory.sample import with_states

UNKNOWN_REWARDS = "it reads the rewards of successors, which the model does not give for every transition"
_SHRINKS = "its meaning depends on which successors are listed, so it says nothing of a target that has others"
_TRADES = "mass on other states loosens what it says of the listed ones, and the model is too large to list every state"
_FEW_PAIRS, _MANY_PAIRS, _FEW_STATES, _MOST_COEFFICIENTS = 4, 500, 32, 10_000
_DIRECTIONS, _NOISE = 2, 1e-7
# What mass outside a row's own successors costs, against 0 to 1 on them.
_AVOIDED = 100.0


class _Probe(Region):
    rough = _NOISE / _AVOIDED


class _Lenient(_Probe):
    def _refuse_empty(self, piece: Piece, lanes: Ints) -> None:
        """A set may hold a row only once more successors are listed."""


def why_not_extensible(block: SideInformation, mdp: MDP, pairs: Ints, states: Ints, solver: Solver) -> str | None:
    """Why `block` cannot be built for `pairs` over their successors and `states`, which may be all of them.

    A short list is checked on many pairs against a few more states, and on a few against as many as can be built.
    """
    if not len(pairs):
        return None
    if len(states) == mdp.n_states:
        return _compared(block, mdp, pairs, states, solver, has_rest=False)
    rng = np.random.default_rng(0)
    pairs, others, count = rng.permutation(pairs), rng.permutation(mdp.n_states), _FEW_STATES
    while count < min(mdp.n_states, _MOST_COEFFICIENTS):
        wide = with_states(mdp, pairs[:1], np.sort(others[:count]))
        if len(Compiler(wide, [block]).pieces(pairs[:1])[0].batch.rows) > _MOST_COEFFICIENTS:
            break
        count *= 4
    for n_pairs, n_states in ((_MANY_PAIRS, _FEW_STATES), (_FEW_PAIRS, count)):
        longer = np.union1d(states, others[:n_states])
        if reason := _compared(block, mdp, np.sort(pairs[:n_pairs]), longer, solver, has_rest=True):
            return reason
    return None


def _compared(
    block: SideInformation, mdp: MDP, pairs: Ints, states: Ints, solver: Solver, *, has_rest: bool
) -> str | None:
    wide = with_states(mdp, pairs, states)
    if wide.rewards is not mdp.rewards:
        least, most = stated_range(mdp)
        other = with_states(mdp, pairs, states, most + (max(abs(least), abs(most)) or 1.0))
        if list(_numbers(block, wide, pairs)) != list(_numbers(block, other, pairs)):
            return UNKNOWN_REWARDS
    short, long = _Lenient(Compiler(mdp, [block]), solver, None, 1), _Probe(Compiler(wide, [block]), solver, None, 1)
    for costs in np.random.default_rng(0).random((_DIRECTIONS, mdp.kernel.nnz)):
        for own in (costs, 1 - costs):
            # Listing more successors must take no row away.
            most_own = _least(short, own, pairs)[1]
            solved = np.isfinite(most_own)
            spread = entries.values_on(wide.kernel, entries.with_data(mdp.kernel, own), _AVOIDED)
            try:
                if (_least(long, spread, pairs[solved])[0] > most_own[solved] + _NOISE).any():
                    return _SHRINKS
            except InfeasibleError:
                return _SHRINKS
            if has_rest:
                # Nor may it let the row's own successors hold more than they could alone.
                spread = np.where(spread == _AVOIDED, 0.0, -spread)
                least_own = _least(short, -own, pairs[solved])[0]
                if (_least(long, spread, pairs[solved])[1] < least_own - _NOISE).any():
                    return _TRADES
    return None


def _least(region: Region, outcomes: Floats, pairs: Ints) -> tuple[Floats, Floats]:
    """Bounds on each pair's least mean, from below and from above."""
    means, gaps = region.least_means(outcomes, pairs, np.empty(len(outcomes)))
    return means - gaps, means + gaps


def _numbers(block: SideInformation, mdp: MDP, pairs: Ints) -> Iterator[bytes]:
    """All that the block's programs hold."""
    for piece in Compiler(mdp, [block]).all_pieces(pairs):
        batch = piece.batch
        numbers = [getattr(batch, name) for name in VECTORS]
        numbers += [part for terms in batch.terms for part in (terms.factors, terms.constants)]
        arrays = [array for part in numbers for array in (part.shared, part.table)]
        yield from (array.tobytes() for array in (piece.entries, batch.rows, batch.columns, *arrays))
