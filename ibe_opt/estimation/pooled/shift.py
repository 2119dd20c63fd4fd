"""Fits the coefficients θ of the shift that rows have in common, by Newton's method.

The log's own evidence sets the variance of each term's prior, so a term that the log does not support stays near 0.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from ibe_opt.arrays import Floats
from ibe_opt.estimation.pooled.rows import KnownRows
from ibe_opt.estimation.pooled.terms import Terms
from ibe_opt.solvers.fast.pooled import directions, newton

# Multiples of a term's usual variance, and the belief in each: for other terms, and for main ones. The first is none.
_MULTIPLES = np.array([1e-3, 0.1, 0.3, 1, 3, 10, 30, 100])
_BELIEFS = np.array([[none, 2, 2, 1.5, 1, 0.5, 0.25, 0.12] for none in (40, 4)])
_FIRST_MULTIPLES = (0.1, 3.0)
# In standard deviations of log m: the longest step, and one after which the likelihood is nearly quadratic.
_LONGEST_STEP, _SHORT_STEP = 0.5, 0.14
_SHORT_STEPS, _MOST_STEPS = 2, 14
# The squared length of the last step, in standard errors.
_SETTLED = 2.0
# The log odds that the coordinates tell nothing. They are high, since the evidence is taken at fitted variances.
_DOUBT_OF_COORDINATES = 3.0
_SAMPLE_ENTRIES = 150_000


class Shift:
    """Each fit starts from the last. `curvature` is the log-likelihood's at `theta`, and `variances` are by term.

    `irrelevance` is the chance that the coordinates tell nothing about the shift.
    """

    def __init__(self, known: KnownRows, terms: Terms) -> None:
        self._known, self._terms = known, terms
        rows = known.sample(known.base.data, terms.directions, terms.of_state, _SAMPLE_ENTRIES)
        positions, places = known.entries_of(rows)
        listed = known.base.data[positions] > 0
        positions, places = positions[listed], places[listed]
        design = terms.design(positions, rows // (len(known.samples) // len(terms.of_state)))
        self._rows, self._sample = (
            rows[places],
            (np.searchsorted(places, np.arange(len(rows) + 1)), *design, known.groups[rows]),
        )
        self._offsets, self._counts = np.log(known.base.data[positions]), known.counts[positions]
        self.theta, self.irrelevance = np.zeros(len(terms.column_of)), float(not terms.is_geometric.any())
        self.curvature = np.zeros((len(self.theta),) * 2)
        first = _FIRST_MULTIPLES if len(rows) else _BELIEFS @ _MULTIPLES / _BELIEFS.sum(axis=1)
        self.variances = np.array([term.variance * first[int(term.main)] for term in terms.terms])

    @property
    def precisions(self) -> Floats:
        """The prior's, for each θ."""
        return 1 / np.repeat(self.variances, [term.size for term in self._terms.terms])

    def write_mean(self, trust: Floats, mean: Floats) -> None:
        """Fit with each row's counts scaled by `trust` (S·A,), and write every row's m."""
        self._fit(self._counts * trust[self._rows])
        self._known.run(directions.tilt, self._known.base.data, self._terms.effects(self._averaged()), mean)

    def _averaged(self) -> Floats:
        """θ, averaged with what it would be if the coordinates told nothing. Their many terms' noise adds up."""
        chosen, precisions = self._terms.is_geometric, self.precisions
        if not chosen.any():
            return self.theta
        columns = np.linalg.solve(self.curvature + np.diag(precisions), np.eye(len(chosen))[:, chosen])
        pull = np.linalg.solve(columns[chosen], self.theta[chosen])
        # The Savage–Dickey ratio.
        evidence = (pull @ self.theta[chosen] + np.linalg.slogdet(columns[chosen] * precisions[chosen])[1]) / 2
        self.irrelevance = float(expit(_DOUBT_OF_COORDINATES - evidence))
        return self.theta - self.irrelevance * columns @ pull

    def _fit(self, counts: Floats) -> None:
        total, logs, short_steps = max(counts.sum(), 1e-300), self._log_shares(self.theta), 0

        def length(step: Floats) -> float:
            return float(np.sqrt(abs(step @ self.curvature @ step) / total))

        for _ in range(_MOST_STEPS):
            slope, self.curvature = self._derivatives(counts, np.exp(logs))
            score = slope + self.curvature @ self.theta
            covariance: Any = np.linalg.inv(self.curvature + np.diag(self.precisions))
            # Far from the mode, the quadratic would find evidence for every term.
            if length(covariance @ score - self.theta) < _SHORT_STEP:
                self._learn_variances(score, covariance)
                short_steps += 1
            step, precisions = covariance @ score - self.theta, self.precisions
            step /= max(1, length(step) / _LONGEST_STEP)
            before = counts @ logs - precisions @ self.theta**2 / 2
            for _ in range(50):
                logs = self._log_shares(self.theta + step)
                if counts @ logs - precisions @ (self.theta + step) ** 2 / 2 >= before - 1e-6:
                    break
                step /= 2
            self.theta += step
            if short_steps >= _SHORT_STEPS and length(step) ** 2 * total < _SETTLED:
                return

    def _log_shares(self, theta: Floats) -> Floats:
        return newton.log_shares(*self._sample, self._offsets, self._terms.by_group(theta))

    def _derivatives(self, counts: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood's slope and curvature. A group's sums serve all θ that share a column."""
        terms, shape = self._terms, (len(self._terms.of_action), self._terms.columns.shape[1])
        slopes, curvatures = np.zeros(shape), np.zeros((*shape, shape[1]))
        newton.derivatives(*self._sample, shares, counts, slopes, curvatures)
        curvatures += np.tril(curvatures, -1).mT
        slope, curvature = np.zeros_like(self.theta), np.zeros_like(self.curvature)
        for group, factors in enumerate(terms.of_action[:, terms.action_of]):
            used = np.flatnonzero(factors)
            columns, factors = terms.column_of[used], factors[used]
            slope[used] += slopes[group, columns] * factors
            curvature[np.ix_(used, used)] += curvatures[group, columns][:, columns] * factors * factors[:, None]
        return slope, curvature

    def _learn_variances(self, score: Floats, covariance: Floats) -> None:
        """Give each term in turn the variance that shrinks it as its posterior does, and update `covariance`."""
        last = 0
        for number, term in enumerate(self._terms.terms):
            part, before = slice(last, last := last + term.size), self.variances[number]
            left, axes = np.linalg.eigh(covariance[part, part])
            left, columns = np.maximum(left, 1e-14), covariance[:, part] @ axes
            # What the log says of this term alone, given the other terms' priors.
            information, along = np.maximum(1 / left - 1 / before, 0), score @ columns / left
            choices = term.variance * _MULTIPLES
            evidence = log_evidence(along, information, choices[:, None]).sum(axis=1)
            weights = _BELIEFS[int(term.main)] * np.exp(evidence - evidence.max()) / (1 + choices * information.mean())
            self.variances[number] = weights @ choices / weights.sum()
            change = 1 / self.variances[number] - 1 / before
            covariance -= (columns * (change / (1 + change * left))) @ columns.T


def log_evidence(score: Floats, information: Floats, variance: Floats | float) -> Floats:
    """The log evidence for an effect of this prior variance, against none."""
    return 0.5 * (score**2 / (1 / variance + information) - np.log1p(variance * information))
