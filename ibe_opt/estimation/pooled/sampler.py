"""Draws rows about their posterior means: one draw of the common shift for all, and then each row's own noise."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammainc, gammaincinv

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.estimation.pooled.spread import Doubts
from ibe_opt.estimation.pooled.terms import Terms
from ibe_opt.solvers.fast.pooled import draws
from ibe_opt.solvers.fast.threads import in_threads

# No set of terms holds a real shift exactly, so Laplace's covariance is too small. Three allowances were fitted to
# the coverage of intervals: a factor; doubt about the shift's size, which shrinkage understates; and a tilt towards
# better or worse outcomes, in proportion to how far the rows have moved.
_WIDER, _DOUBT_OF_SIZE, _DOUBT_OF_VALUE = 1.1, 0.5, 0.15
# A tilt only resembles a long shift along coordinates, and what it misses, of second order, differs by action.
_DOUBT_BY_ACTION = 0.5
# With this many samples of its own, a row has half the variance from the common shift.
_SELF_RELIANT = 100.0
# Inferred counts look smoother than samples, so their rows are taken to stray like a Dirichlet of this strength.
_INFERRED_STRENGTH = 16.0


@dataclass(frozen=True, eq=False)
class Sampler:
    """What draws need of the fit.

    Attributes
    ----------
    theta, curvature, precisions, irrelevance
        See `Shift`.
    worth
        The independent observations that one count stands for: below 1 where unobserved steps were inferred.
    """

    center: csr_array
    mean: Floats
    samples: Floats
    terms: Terms
    theta: Floats
    curvature: Floats
    precisions: Floats
    irrelevance: float
    doubts: Doubts
    worth: float
    threads: int

    def draw(self, mean: Floats, rng: np.random.Generator) -> Floats:
        """Rows whose mean is `mean`, which may lack entries that the blocks forbid. They have the same zeros."""
        effects = self.terms.effects(self._root @ rng.standard_normal(len(self.theta)))
        chances, rows = np.frombuffer(rng.bytes(len(mean)), np.uint8), np.empty(len(mean))
        arguments = (self.center.indptr, mean, effects, self._by_row, _gamma_table(), chances, rows)
        in_threads(lambda start, stop: draws.perturb(*arguments, start, stop), len(self.samples), self.threads)
        return rows

    @cached_property
    def _root(self) -> Floats:
        """A square root of the covariance of θ."""
        precision, theta = self.worth * self.curvature + np.diag(self.precisions), self.theta
        covariance = _WIDER**2 * np.linalg.inv(precision)
        # If the coordinates tell nothing, their terms are known to be 0.
        geometric = covariance[chosen := self.terms.is_geometric]
        covariance -= self.irrelevance * geometric.T @ np.linalg.solve(geometric[:, chosen], geometric)
        covariance += _DOUBT_OF_SIZE**2 * np.outer(theta, theta) / np.sqrt(1 + theta @ precision @ theta)
        distances = entries.reduce_rows(self.center, np.abs(self.mean - self.center.data)) / 2
        moved = np.average(distances, weights=np.minimum(self.samples, 1) + 1e-9)
        common, own = np.split(self.terms.along_value, [1])
        covariance[common, common] += (_DOUBT_OF_VALUE * moved) ** 2
        covariance[own, own] += (1 - self.irrelevance) * (_DOUBT_BY_ACTION * moved**2) ** 2
        return np.linalg.cholesky((covariance + covariance.T) / 2 + 1e-10 * np.eye(len(theta)))

    @cached_property
    def _by_row(self) -> Floats:
        """(S·A, 3): the Dirichlet strengths that give the variances of `doubts`, and the share of the common noise."""
        samples = self.worth * self.samples
        least = 0.0 if self.worth == 1 else 1 / (1 + _INFERRED_STRENGTH + samples)
        # A part of a row may have no choice of successor, and so the prior's variance however long the log.
        variances = np.clip(self.doubts[:2], least, 1 / (1 + samples))
        shared = self.doubts.shared / np.sqrt(1 + samples / _SELF_RELIANT)
        return np.column_stack([*np.maximum(1 - variances, 0.3) / variances, shared])


@cache
def _gamma_table() -> Floats:
    """(shapes, 256): the mean of a gamma variable, whose own mean is 1, in each of 256 equally likely ranges."""
    shapes = draws.shapes()[:, None]
    below = gammainc(shapes + 1, gammaincinv(shapes, np.linspace(0, 1, 257)))
    # No draw takes a possible move away, which at discount 1 could leave a state no way out.
    return 256 * np.diff(below) + 1e-6
