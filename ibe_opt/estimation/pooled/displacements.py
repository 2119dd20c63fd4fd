"""How far each successor lies from its row's mean, along a coordinate or in worth."""

from typing import Any

import numpy as np

from ibe_opt.arrays import Bools, Floats
from ibe_opt.estimation.pooled.rows import KnownRows
from ibe_opt.solvers.fast.pooled import directions

# A displacement is measured mostly against its own row's spread, and partly against the usual row's.
_OWN_SPREAD = 0.9


class Displacements:
    """Along a `place`, as for `directions.moments`, in units of `unit` standard deviations.

    Attributes
    ----------
    stored : one for each entry
        In bytes; see `directions.UNIT`.
    centers, variances, scales : (S·A,)
        The mean and variance of each row's place, and the length that a displacement of 1 stands for.
    """

    def __init__(self, known: KnownRows, active: Bools, place: tuple[Any, ...], step: float, unit: float = 1.0) -> None:
        self._known, base = known, known.base
        centers, self.variances = np.empty((2, len(active)))
        known.run(directions.moments, base.indices, base.data, *place, centers, self.variances)
        usual = np.median(self.variances[active]) if active.any() else 0.0
        self.scales: Floats = unit * np.sqrt(_OWN_SPREAD * self.variances + (1 - _OWN_SPREAD) * usual + step**2 / 4)
        self.stored = np.empty(base.nnz, np.int8)
        known.run(directions.displace, base.indices, *place, centers, self.scales, self.stored)
        self.centers: Floats = np.nan_to_num(centers)

    def times(self, factors: Floats) -> Any:
        """`stored`, times a number from −1 to 1 for each row."""
        scaled = np.empty_like(self.stored)
        self._known.run(directions.scale_rows, self.stored, factors, scaled)
        return scaled

    def action_effects(self, active: Bools) -> Floats:
        """(S·A,): the displacement of each row's mean from the average over its state's `active` (S, A) actions."""
        centers = self.centers.reshape(active.shape) * active
        averages = centers @ np.ones(active.shape[1]) / np.maximum(active @ np.ones(active.shape[1]), 1)
        return ((centers - averages[:, None]) * active).ravel() / self.scales
