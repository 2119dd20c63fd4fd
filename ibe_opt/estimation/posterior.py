"""Plausible targets: rows drawn about the pooled estimate, and then brought within the blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ibe_opt import entries, progress
from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError
from ibe_opt.estimation.pooled import Pooled
from ibe_opt.estimation.solving import RowSolver
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import group_numbers
from ibe_opt.solvers.likelihood import Likelihood

# Samples at the estimate that are added to those behind one set of parameters, so that a short log leaves them unsure.
_ADDED_SAMPLES = 2.0


@dataclass(frozen=True, eq=False)
class Posterior:
    """`make_solver` is called at the first draw, for a solver of `problem`."""

    pooled: Pooled
    problem: Likelihood
    make_solver: Callable[[], RowSolver]

    def draws(self, mean: MDP, n: int, rng: Any) -> Iterator[MDP]:
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"`n` is {n!r}. Give a whole number of draws.")
        try:
            rng = np.random.default_rng(rng)
        except (TypeError, ValueError) as error:
            raise InputError(f"`rng` is {rng!r}. Give a NumPy generator, or a whole number from 0.") from error
        return (mean.with_kernel(entries.with_data(mean.kernel, self._rows(mean, rng))) for _ in range(n))

    def _rows(self, mean: MDP, rng: np.random.Generator) -> Floats:
        weights, samples = self.pooled.sampler.draw(self.problem.weights, rng), self.problem.samples
        if (self.pooled.plain & mean.active).any():
            samples = self._reweight(weights, mean, rng)
        with progress.shown_by(None):
            rows, _ = self._solver.rows(weights, samples)
        rows[self._unused] = mean.kernel.data[self._unused]
        return rows

    def _reweight(self, weights: Floats, mean: MDP, rng: np.random.Generator) -> Floats:
        """Give pairs under a parametric block randomly weighted counts, the Bayesian bootstrap. Returns the samples."""
        kernel, worth = mean.kernel, self.pooled.sampler.worth
        chosen = self.pooled.plain & mean.active
        places = np.flatnonzero(entries.spread(kernel, chosen))
        added = entries.spread(kernel, _ADDED_SAMPLES / self._sharing)[places] * kernel.data[places]
        counts = np.zeros(kernel.nnz)
        counts[places] = (rng.standard_gamma(worth * self.pooled.counts[places] + added) + 1e-6 * added) / worth
        samples = np.where(chosen, entries.reduce_rows(kernel, counts), self.problem.samples)
        weights[places] = counts[places] / entries.spread(kernel, samples)[places]
        return samples

    @cached_property
    def _solver(self) -> RowSolver:
        return self.make_solver()

    @cached_property
    def _sharing(self) -> Floats:
        """(S·A,): how many pairs share each pair's parameters."""
        mdp, sizes = self.problem.mdp, np.ones(len(self.problem.samples))
        for block in self.problem.blocks:
            if block.n_parameters is not None and (groups := group_numbers(block, mdp)) is not None:
                applies = block.applies(mdp)
                sizes[applies] = np.bincount(groups[applies])[groups[applies]]
        return sizes

    @cached_property
    def _unused(self) -> Any:
        """The entries of terminal states."""
        return np.flatnonzero(entries.spread(self.problem.mdp.kernel, ~self.problem.mdp.active))
