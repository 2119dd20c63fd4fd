"""The same backups in extended precision, for values too large or futures too long for 53 bits.

A backup's rounding grows with the values and adds up over the future, so costs in dollars can put an absolute
tolerance out of reach. numba has no wider type; these are NumPy's `longdouble`, and run only when needed.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.planning.bellman import Following, Operator, Optimising, Sweep
from ibe_opt.planning.fast_nature import Knapsack, Plain
from ibe_opt.planning.nature import ROUNDING, Nature, Rows
from ibe_opt.solvers.fast.planning.rows import SNAP

_BATCH_ENTRIES = 500_000


def in_extended_precision(operator: Operator) -> Operator | None:
    """An operator to start again with; None if the set is no knapsack, or this machine's `longdouble` no wider."""
    sets = operator.nature
    if not (isinstance(sets, Knapsack) or type(sets) is Plain) or ExtendedNature.rounding >= ROUNDING:
        return None
    nature = ExtendedNature(sets)
    finer: Operator
    if isinstance(operator, Optimising):
        finer = ExtendedOptimising(nature, operator.discount, operator.candidates)
    else:
        assert isinstance(operator, Following)
        finer = Following(nature, operator.discount, operator.policy)
    if nature.mdp.horizon is None and np.isfinite(operator.values).all():
        finer.move(operator.values)
        if isinstance(finer, ExtendedOptimising):
            finer.keep_gaps(operator)
    return finer


class ExtendedNature(Nature):
    """The sets of a fast nature, solved by sorting. Rows are padded to a few lengths, and those handled together."""

    dtype = np.longdouble
    rounding = float(np.finfo(np.longdouble).eps) / 2

    def __init__(self, sets: Plain) -> None:
        self.sets, self.mdp, self.reward_scale, self.is_passive = sets, sets.mdp, sets.reward_scale, sets.is_passive
        self.reaches_all, self.is_opposed = sets.reaches_all, sets.is_opposed
        lengths = np.diff(self.mdp.kernel.indptr)
        self._sizes = np.minimum(1 << np.frexp(lengths - 1)[1], lengths.max())
        terms = (2 if self.is_passive else 6) * int(lengths.max()) + 12
        self._relative_error = terms * self.rounding

    def face(self, values: Floats, discount: float) -> None:
        self._worth, self._snapped = self.dtype(discount) * values, 0.0
        arrival = self.mdp.rewards.by_arrival if self.sets.reaches_all else None
        self._outside = self._worth if arrival is None else self._worth + arrival
        self._sink = int(self._outside.argmin())

    def back_up(self, pairs: Ints, out: Floats) -> None:
        for places, _, mass, outcomes in self._batches(pairs):
            out[places] = (mass * outcomes).sum(axis=1)

    def rows(self, pairs: Ints) -> Rows:
        starts = np.concatenate([[0], np.cumsum(self._sizes[pairs] + self.sets.reaches_all)])
        rows = Rows(starts.astype(np.uint32), np.empty(starts[-1], np.uint32), np.empty(starts[-1], self.dtype))
        for places, successors, mass, _ in self._batches(pairs):
            written = starts[places, None] + np.arange(mass.shape[1])
            rows.indices[written], rows.data[written] = successors, mass
        return rows

    def error(self, size: float) -> float:
        return (self._relative_error + 2 * self._snapped) * (size + self.reward_scale)

    def movable(self, pairs: Bools) -> Bools:
        return self.sets.movable(pairs)

    def _batches(self, pairs: Ints) -> Iterator[tuple[Ints, Ints, Any, Any]]:
        """Places in `pairs`, and for each the successors, nature's mass on them, and their reward plus value."""
        sizes = self._sizes[pairs]
        for size in np.unique(sizes).tolist():
            alike = np.flatnonzero(sizes == size)
            for places in np.array_split(alike, 1 + (len(alike) - 1) * size // _BATCH_ENTRIES):
                yield places, *self._respond(pairs[places], size)

    def _respond(self, pairs: Ints, size: int) -> tuple[Ints, Any, Any]:
        sets, mdp = self.sets, self.mdp
        entries = mdp.kernel.indptr[pairs, None] + np.arange(size)
        # A short row repeats its last successor, without mass or room.
        last = mdp.kernel.indptr[pairs + 1, None] - 1
        real, entries = entries <= last, np.minimum(entries, last)
        successors, mass = mdp.kernel.indices[entries], (sets.mass[entries] * real).astype(self.dtype)
        by_pair = mdp.expected_rewards[pairs, None] if mdp.rewards.depend_on_pair_alone else None
        outcomes = self._worth[successors] + (mdp.entry_rewards[entries] if by_pair is None else by_pair)
        if sets.reaches_all:
            column = np.zeros((len(pairs), 1), dtype=self.dtype)
            successors = np.hstack([successors, np.full(column.shape, self._sink)])
            outcomes = np.hstack([outcomes, column + self._outside[self._sink] + (0 if by_pair is None else by_pair)])
            mass = np.hstack([mass, column])
        if sets.room is not None:
            mass += self._spend(1 - mass.sum(axis=1), (sets.room[entries] * real).astype(self.dtype), outcomes)
        mass /= mass.sum(axis=1, keepdims=True)
        if sets.room is None and sets.budgets is not None:
            above = outcomes > outcomes.min(axis=1, keepdims=True)
            taken = self._spend(sets.budgets[pairs], mass * above, -outcomes)
            mass -= taken
            mass[np.arange(len(pairs)), outcomes.argmin(axis=1)] += taken.sum(axis=1)
        return successors, mass, outcomes

    def _spend(self, budgets: Any, room: Any, keys: Any) -> Any:
        """Fill each row's `room`, least key first, until its budget runs out."""
        order = np.argsort(keys, axis=1, kind="stable")
        room = np.take_along_axis(room, order, axis=1)
        left = budgets[:, None] - (room.cumsum(axis=1) - room)
        shares = np.clip(left, 0, room)
        if self.mdp.discount == 1 and self.mdp.horizon is None:
            # Exits close exactly as they do in the kernels.
            snapped = np.where(left <= SNAP, 0, np.where(room <= left + SNAP, room, shares))
            self._snapped = max(self._snapped, float(np.abs(snapped - shares).sum(axis=1).max()))
            shares = snapped
        spent = np.empty_like(shares)
        np.put_along_axis(spent, order, shares, axis=1)
        return spent


class ExtendedOptimising(Optimising):
    """Chooses among the pairs that are due with NumPy, since the kernels have no such type."""

    def keep_gaps(self, coarser: Any) -> None:
        """Take over what an operator with the same values knows of how far each pair trails."""
        self._due[:], self._drift = coarser._due, coarser._drift + 8 * ROUNDING * self.size

    def sweep(self, margin: float = 0.0) -> Sweep:
        nature, mdp = self.nature, self.nature.mdp
        pairs = np.flatnonzero(self._due <= self._drift + margin)
        nature.face(self.values, self.discount)
        nature.back_up(pairs, found := np.empty(len(pairs), dtype=nature.dtype))
        worth = np.full(mdp.available.shape, -np.inf, dtype=nature.dtype)
        worth.flat[pairs] = found
        best = np.where(mdp.terminal, 0, worth.max(axis=1))
        gaps = best[:, None] - worth
        for choice, within in ((self._chosen, margin), (self._leading, 0.0)):
            choice[:] = np.arange(mdp.n_states) * mdp.n_actions + (gaps <= within).argmax(axis=1)
        self._due[pairs] = self._drift + gaps.ravel()[pairs]
        self._drift += 2 * nature.error(self.size)
        residual = best - self.values
        loss = float(gaps.ravel()[self._chosen].max(where=~mdp.terminal, initial=0.0))
        return Sweep(residual, residual.min(), residual.max(), nature.error(self.size), loss)
