"""Plausible targets: rows drawn about the pooled estimate, and then brought within the blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError
from ibe_opt.estimation.pooled import Pooled
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import group_numbers
from ibe_opt.solvers.likelihood import Likelihood

# Samples at the estimate that are added to those behind one set of parameters, so that a short log leaves them unsure.
_ADDED_SAMPLES = 2.0


@dataclass(frozen=True, eq=False)
class Posterior:
    """`solve` gives the rows of a problem that differs from `problem` in its weights and samples alone."""

    pooled: Pooled
    problem: Likelihood
    solve: Callable[[Likelihood], Any]

    def draws(self, mean: MDP, n: int, rng: Any) -> Iterator[MDP]:
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"`n` is {n!r}. Give a whole number of draws.")
        try:
            rng = np.random.default_rng(rng)
        except (TypeError, ValueError) as error:
            raise InputError(f"`rng` is {rng!r}. Give a NumPy generator, or a whole number from 0.") from error
        return (mean.with_kernel(entries.with_data(mean.kernel, self._rows(mean, rng))) for _ in range(n))

    def _rows(self, mean: MDP, rng: np.random.Generator) -> Floats:
        problem = replace(self.problem, weights=self.pooled.sampler.draw(self.problem.weights, rng))
        if (self.pooled.plain & mean.active).any():
            problem = self._reweighted(problem, mean, rng)
        rows = self.solve(problem)[0] if len(problem.pairs) else problem.weights
        rows[self._unused] = mean.kernel.data[self._unused]
        return rows

    def _reweighted(self, problem: Likelihood, mean: MDP, rng: np.random.Generator) -> Likelihood:
        """Pairs under a parametric block are fitted again to randomly weighted counts: Bayes's bootstrap."""
        kernel, worth = mean.kernel, self.pooled.sampler.worth
        chosen = self.pooled.plain & mean.active
        places = np.flatnonzero(entries.spread(kernel, chosen))
        added = entries.spread(kernel, _ADDED_SAMPLES / self._sharing)[places] * kernel.data[places]
        counts = np.zeros(kernel.nnz)
        counts[places] = (rng.standard_gamma(worth * self.pooled.counts[places] + added) + 1e-6 * added) / worth
        samples = np.where(chosen, entries.reduce_rows(kernel, counts), problem.samples)
        problem.weights[places] = counts[places] / entries.spread(kernel, samples)[places]
        return replace(problem, samples=samples)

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
