"""Expectation-maximisation for the one-step kernel behind gaps of several steps.

Each round takes the expected counts under the present kernel, and makes their frequencies the next kernel. Pairs of
rounds are extrapolated as in SQUAREM (Varadhan and Roland, 2008), and an extrapolation is kept only if it raises the
objective: the log-likelihood, plus Σ prior · log P. It stops when several cycles together gain next to nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.data.panels.paths import Paths
from ibe_opt.errors import SolverError

# A gain of g in log-likelihood is a move of √(2g) standard errors. This one is for each row that is learnt.
_LEAST_GAIN, _PATIENCE, _MOST_CYCLES = 1e-7, 5, 5_000
# A later start must be this much likelier to replace an earlier, more natural one.
_CLEARLY_BETTER = 3.0
# A move that the maximum does not use only tends to a count of 0.
_VANISHING = 1e-3


@dataclass(frozen=True, eq=False)
class _Point:
    kernel: Floats
    objective: float
    counts: Floats


@dataclass(frozen=True, eq=False)
class Likelihood:
    """All arrays but `weight` are on the entries of `allowed`.

    Attributes
    ----------
    weight
        How often each gap of `paths` was seen.
    direct, prior
        The counts of the one-step gaps, and the imagined counts that steady a short panel.
    learnt
        The other entries keep their starting values.
    """

    allowed: csr_array
    paths: Paths
    weight: Floats
    direct: Floats
    prior: Floats
    learnt: Bools

    def expected_counts(self, starts: Sequence[Floats]) -> Floats:
        """At the best maximum that is reached from any of `starts`. The first must explain every gap."""
        best = self._maximised(self._at(starts[0]))
        for start in starts[1:]:
            other = self._maximised(self._at(np.where(self.learnt, start, starts[0])))
            best = other if other.objective > best.objective + _CLEARLY_BETTER else best
        unused = self.learnt & (best.counts < _VANISHING) & (self.prior == 0)
        pruned = self._at(normalised(self.allowed, np.where(unused, 0.0, best.kernel), best.kernel))
        return (pruned if pruned.objective > best.objective - _CLEARLY_BETTER else best).counts

    def _at(self, kernel: Floats) -> _Point:
        likelihood, inferred = self.paths.flows(kernel)
        known = self.direct + self.prior
        with np.errstate(divide="ignore"):
            objective = self.weight @ np.log(likelihood) + known[known > 0] @ np.log(kernel[known > 0])
        return _Point(kernel, float(objective), self.direct + inferred)

    def _next(self, point: _Point) -> Floats:
        return normalised(self.allowed, (point.counts + self.prior) * self.learnt, point.kernel)

    def _maximised(self, point: _Point) -> _Point:
        rows = np.count_nonzero(entries.reduce_rows(self.allowed, point.counts * self.learnt))
        history, longest = [point.objective], 1.0
        while np.isfinite(point.objective) and len(history) < _MOST_CYCLES:
            point, longest = self._cycle(point, longest)
            history.append(point.objective)
            # Many small gains mean a ridge, along which the panel cannot tell kernels apart.
            enough = _LEAST_GAIN * rows * (1 + (len(history) / 100) ** 2) + 1e-12 * abs(point.objective)
            if len(history) > _PATIENCE and point.objective - history[-1 - _PATIENCE] <= enough:
                return point
        if np.isfinite(point.objective):
            raise SolverError(
                "The panel's gaps say too little about single steps for their estimate to settle. Give a longer `step`."
            )
        return point

    def _cycle(self, point: _Point, longest: float) -> tuple[_Point, float]:
        """Two rounds, extrapolated to at most `longest` times their length. Returns the next such limit too."""
        once = self._at(self._next(point))
        twice = self._next(once)
        change = once.kernel - point.kernel
        bend = twice - once.kernel - change
        # Measured in standard errors, a rare move counts as much as a common one.
        scale = once.counts / np.maximum(once.kernel, 1e-100) ** 2
        length = np.sqrt((scale @ change**2) / max(scale @ bend**2, 1e-300))
        length = min(max(length, 1.0), longest)
        # A move at 0 could never grow again.
        extrapolated = np.maximum(point.kernel + 2 * length * change + length**2 * bend, 0.1 * twice)
        proposed = self._at(normalised(self.allowed, extrapolated, twice))
        settled = self._at(self._next(proposed)) if np.isfinite(proposed.objective) else proposed
        if settled.objective >= once.objective:
            return settled, 4 * longest if length == longest else longest
        return self._at(twice), max(length / 4, 1.0)


def normalised(pattern: csr_array, weights: Floats, otherwise: Floats) -> Floats:
    """`weights` as a distribution in each row; `otherwise` in a row that has none."""
    totals = entries.spread(pattern, entries.reduce_rows(pattern, weights))
    return np.divide(weights, totals, out=otherwise.astype(np.float64), where=totals > 0)
