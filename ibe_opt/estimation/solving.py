"""Hands each pair of a `Likelihood` to a special kernel, or to a general solver."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.likelihood import Likelihood

SOLVERS = ("fast", "ipopt")


class Tight(NamedTuple):
    """The pairs that were solved from compiled programs, and (blocks, S·A) where each block is at its limit."""

    pairs: Ints
    marks: Bools


class RowSolver:
    """Solves `problem` with the solver of this `name`; if `repeated`, often, and with other weights and samples."""

    def __init__(
        self,
        name: str,
        problem: Likelihood,
        ipopt_options: Mapping[str, Any] | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        repeated: bool = False,
    ) -> None:
        self._name, self._problem, self._jobs, self._general = name, problem, jobs, None
        self._kernels, pairs = _by_kernel(problem) if name == "fast" else ([], problem.pairs)
        if name == "ipopt":
            from ibe_opt.solvers.ipopt import load_cyipopt

            load_cyipopt()
        if len(pairs):
            from ibe_opt.solvers.mle.general import GeneralSolver
            from ibe_opt.solvers.mle.repeated import RepeatedSolver

            route = RepeatedSolver if repeated else GeneralSolver
            self._general = route(replace(problem, pairs=pairs), np.empty(0), ipopt_options, jobs, scheduler)

    def rows(self, weights: Floats, samples: Floats) -> tuple[Floats, Tight | None]:
        """A number for each entry of the kernel. Pairs outside the problem keep their weights."""
        if not len(self._problem.pairs):
            return weights, None
        rows, tight = np.empty_like(weights) if len(self._problem.pairs) == len(samples) else weights.copy(), None
        if (route := self._general) is not None:
            route.problem, route.out = replace(route.problem, weights=weights, samples=samples), rows
            (route.by_engine if self._name == "fast" else route.by_ipopt)()
            tight = Tight(route.problem.pairs, route.tight)
        for part in self._kernels:
            from ibe_opt.solvers.fast import estimation as fast

            fast.solve(replace(part, weights=weights, samples=samples), rows, self._jobs)
        return rows, tight


def likeliest_rows(name: str, problem: Likelihood, *options: Any) -> tuple[Floats, Tight | None]:
    """Solve once. `options` are `RowSolver`'s."""
    return RowSolver(name, problem, *options).rows(problem.weights, problem.samples)


def _by_kernel(problem: Likelihood) -> tuple[list[Likelihood], Ints]:
    """The parts that a special kernel solves, and the other pairs."""
    if not len(problem.pairs):
        return [], problem.pairs
    from ibe_opt.solvers.fast.estimation import has_kernel

    parts = list(_by_blocks(problem))
    general = [part.pairs for part in parts if not has_kernel(part.blocks)]
    if general and any(block.groups(problem.mdp) is not None for block in problem.blocks):
        return [], problem.pairs
    return [part for part in parts if has_kernel(part.blocks)], np.sort(np.concatenate([problem.pairs[:0], *general]))


def _by_blocks(problem: Likelihood) -> Iterator[Likelihood]:
    """Split the pairs by the blocks that apply to them."""
    if all(block.where is None for block in problem.blocks):
        yield problem
        return
    applies = np.array([block.applies(problem.mdp)[problem.pairs] for block in problem.blocks])
    kinds, kind = np.unique(applies, axis=1, return_inverse=True)
    for number, chosen in enumerate(kinds.T):
        blocks = tuple(block for block, used in zip(problem.blocks, chosen, strict=True) if used)
        yield replace(problem, blocks=blocks, pairs=problem.pairs[kind == number])
