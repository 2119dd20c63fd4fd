"""The rows from which the shift is measured: the source's, with some mass on the zeros that the log has reached."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.estimation.pooled.coordinates import Coordinates
from ibe_opt.estimation.pooled.reach import ordinary_states, reached
from ibe_opt.estimation.pooled.stakes import Stakes
from ibe_opt.mdp import MDP

# Of the marked entries of a center, those to which the blocks allow no mass.
Forbids = Callable[[MDP, Bools], Bools]

# Keeps products of probabilities and multipliers away from underflow.
_LEAST_PROBABILITY = 1e-200


@dataclass(frozen=True, eq=False)
class Start:
    """`center` also stores the successors that were reached. The rest have one number for each of its entries.

    Attributes
    ----------
    stated
        The center on the successors that were fixed before the log was seen, and otherwise 0.
    listed
        What the source lists, if only with probability 0.
    kinds
        For each kind of successor that was reached, its weights.
    """

    center: MDP
    counts: Floats
    stated: Floats
    listed: Bools
    kinds: list[Any]

    @classmethod
    def of(
        cls,
        source: MDP,
        center: MDP,
        counts: Floats,
        open_rows: Bools,
        forbids: Forbids,
        where: Coordinates,
        stakes: Stakes,
    ) -> Self:
        kernel = narrow = center.kernel
        stated, listed = _stated_probabilities(center, source, counts)
        unlisted = entries.selected(entries.with_data(kernel, counts), ~listed & (counts > 0) & (stated == 0))
        if not (kinds := reached(source, unlisted, open_rows, where, stakes)):
            return cls(center, counts, stated, listed, [])
        for kind in kinds:
            kernel = entries.widened(kernel, kind)
        places = entries.positions(kernel, entries.entry_rows(narrow), narrow.indices)

        def moved(values: Any) -> Any:
            wide = np.zeros(kernel.nnz, values.dtype)
            wide[places] = values
            return wide

        stated = moved(stated)
        weights = [(entries.values_on(kernel, kind) * (stated == 0)).astype(np.float32) for kind in kinds]
        center, counts = center.with_kernel(kernel), moved(counts)
        if (forbidden := forbids(center, (sum(weights) > 0) & (counts == 0))).any():
            weights = [kind * ~forbidden for kind in weights]
        return cls(center, counts, stated, moved(listed), weights)

    @cached_property
    def added(self) -> Bools:
        """The successors that were reached."""
        return sum(self.kinds, np.zeros(len(self.counts), np.float32)) > 0

    def base(self, counts: Floats, samples: Floats) -> csr_array:
        """Listed zeros start from the frequency with which the log reaches them, and so do added successors."""
        kernel, base = self.center.kernel, self.stated
        for weights in (self.listed & (base == 0), *([sum(self.kinds)] if self.kinds else [])):
            if seen := counts[weights > 0].sum():
                base = base + weights * np.float64(seen / (samples @ entries.reduce_rows(kernel, weights)))
        base = base if base is self.stated else _normalised(kernel, base)
        if (tiny := (base > 0) & (base < _LEAST_PROBABILITY)).any():
            base = np.where(tiny, _LEAST_PROBABILITY, base)
        return entries.with_data(kernel, base)

    def singled_out(self, source: MDP) -> Bools:
        """The moves that may learn from moves into other states. A row that lists most states singles out none."""
        kernel = self.center.kernel
        chosen = self.listed & entries.spread(kernel, 2 * np.diff(source.kernel.indptr) <= source.n_states)
        return chosen | (self.added & ordinary_states(source)[kernel.indices]) if self.kinds else chosen


def _stated_probabilities(center: MDP, source: MDP, counts: Floats) -> tuple[Floats, Bools]:
    kernel = center.kernel
    if source.kernel.data.all() and np.count_nonzero(kernel.data) == source.kernel.nnz:
        return kernel.data, kernel.data > 0
    listed = ~np.isnan(entries.values_on(kernel, source.kernel, np.nan))
    # Smoothing gives mass to observed successors too, which is no prior knowledge unless every state has it.
    partial_rows = entries.spread(kernel, np.diff(kernel.indptr) < center.n_states)
    return _normalised(kernel, np.where(~listed & (counts > 0) & partial_rows, 0.0, kernel.data)), listed


def _normalised(kernel: csr_array, weights: Floats) -> Floats:
    totals = entries.reduce_rows(kernel, weights)
    return weights / entries.spread(kernel, np.where(totals > 0, totals, 1.0))
