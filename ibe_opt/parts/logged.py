"""What a log holds beside its counts: the rewards that it shows."""

from __future__ import annotations

from copy import copy, deepcopy
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints

# Rewards that were stored in single precision still count as equal.
_SAME = 1e-6
# About the chance that noise alone is taken for a difference from the model.
_FALSE_ALARM = 0.01


@dataclass(frozen=True, eq=False)
class LoggedRewards:
    """The rewards of the transitions in a log, always to be maximised.

    Attributes
    ----------
    means : (S·A, S)
    sizes, variances : by entry of `means`
        How many rewards each mean rests on, and their variance. The size is infinite where a mean is exact, as all
        are unless some transition was logged with different rewards.
    extremes
        The least and the greatest single reward.
    minimises
        Whether the log calls them costs.
    """

    means: csr_array
    sizes: Floats
    variances: Floats
    extremes: tuple[float, float]
    minimises: bool

    @classmethod
    def exact(cls, means: csr_array, minimises: bool) -> LoggedRewards:
        sizes, variances = (np.broadcast_to(value, means.nnz) for value in (np.inf, 0.0))
        return cls(means, sizes, variances, _extremes(means.data), minimises)

    @classmethod
    def of_rows(
        cls, means: csr_array, pairs: Ints, next_states: Ints, weights: Floats | None, values: Floats, minimises: bool
    ) -> LoggedRewards:
        """From a log's rows and their `means`, both in the log's own sign. A NaN value is not stated."""
        logged = cls.exact(means, minimises)
        rows = slice(None) if not np.isnan(values).any() else ~np.isnan(values)
        found, values = entries.positions(means, pairs[rows], next_states[rows]), values[rows]
        deviations = values - means.data[found]
        if (np.abs(deviations) > _SAME * np.abs(values)).any():
            weights = np.ones(len(values)) if weights is None else weights[rows]
            sizes = np.bincount(found, weights, means.nnz).astype(np.float64)
            variances = np.bincount(found, weights * deviations**2, means.nnz) / np.where(sizes > 0, sizes, 1.0)
            logged = cls(means, sizes, variances, _extremes(values), minimises)
        return -logged if minimises else logged

    def __neg__(self) -> LoggedRewards:
        least, greatest = self.extremes
        return replace(self, means=entries.with_data(self.means, -self.means.data), extremes=(-greatest, -least))

    @property
    def is_noisy(self) -> bool:
        return bool(np.isfinite(self.sizes).any())

    def where(self, kept: Bools) -> LoggedRewards:
        """The entries that the mask marks."""
        if kept.all():
            return self
        return replace(
            self, means=entries.selected(self.means, kept), sizes=self.sizes[kept], variances=self.variances[kept]
        )

    def over(self, other: LoggedRewards | None) -> LoggedRewards:
        """These rewards, and `other`'s for the transitions that they lack."""
        if other is None or other is self:
            return self
        union = entries.widened(self.means, other.means)

        def joined(own: Floats, others: Floats) -> Floats:
            first = entries.values_on(union, entries.with_data(self.means, np.array(own)), np.nan)
            second = entries.values_on(union, entries.with_data(other.means, np.array(others)))
            return np.where(np.isnan(first), second, first)

        means = entries.with_data(union, joined(self.means.data, other.means.data))
        sizes, variances = joined(self.sizes, other.sizes), joined(self.variances, other.variances)
        extremes = _extremes(np.array([*self.extremes, *other.extremes]))
        return LoggedRewards(means, sizes, variances, extremes, self.minimises)

    def shortfalls(self, expected: Floats) -> Floats:
        """By entry, `expected` less the mean, where rounding and noise cannot explain it; otherwise, and for NaN, 0."""
        with np.errstate(invalid="ignore"):
            gaps = expected - self.means.data
        compared = np.isfinite(gaps) & (self.sizes > 0)
        gaps = np.where(compared & (np.abs(gaps) > _SAME * np.abs(expected)), gaps, 0.0)
        if not (noisy := compared & np.isfinite(self.sizes)).any():
            return gaps
        counted = np.isfinite(self.sizes)
        freedom = max(np.maximum(self.sizes[counted] - 1, 0).sum(), 1.0)
        pooled = self.sizes[counted] @ self.variances[counted] / freedom
        sizes, own = self.sizes[noisy], gaps[noisy]
        # A few rewards can agree by chance, so no transition counts as steadier than the log as a whole.
        variances = np.maximum(self.variances[noisy], pooled)
        critical = -NormalDist().inv_cdf(_FALSE_ALARM / 2 / (len(sizes) + 1))
        # A shift too slight to show in any one transition may show in their total.
        total = sizes @ own
        common = total / sizes.sum() if abs(total) > critical * np.sqrt(sizes @ variances) else 0.0
        gaps[noisy] = np.where(np.abs(own) > critical * np.sqrt(variances / sizes), own, common)
        return gaps


def _extremes(values: Floats) -> tuple[float, float]:
    return (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)


class Counts(csr_array):
    """(S·A, S): a log's counts, as a sparse array that also carries the log's `rewards` and `notes`.

    A matrix that is computed from this one has neither.
    """

    rewards: LoggedRewards | None = None
    notes: tuple[str, ...] = ()

    def copy(self) -> Any:
        return deepcopy(self)


def carrying(counts: csr_array, rewards: LoggedRewards | None, notes: tuple[str, ...] = ()) -> Counts:
    """`counts`, whose arrays are shared, with these rewards and notes."""
    carrier = copy(counts) if isinstance(counts, Counts) else Counts(counts)
    carrier.rewards, carrier.notes = rewards, notes
    return carrier
