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


def likeliest_rows(
    solver: str,
    problem: Likelihood,
    ipopt_options: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> tuple[Floats, Tight | None]:
    """A number for each entry of the kernel. Pairs outside the problem keep their weights."""
    kernels, general = _by_kernel(problem) if solver == "fast" else ([], problem.pairs)
    if len(problem.pairs) == len(problem.samples):
        rows = np.empty_like(problem.weights)
    else:
        rows = problem.weights.copy() if len(problem.pairs) else problem.weights
    if solver == "ipopt":
        from ibe_opt.solvers.ipopt import load_cyipopt

        load_cyipopt()
    tight = None
    if len(general):
        from ibe_opt.solvers.likelihood_general import GeneralSolver

        route = GeneralSolver(replace(problem, pairs=general), rows, ipopt_options, jobs, scheduler)
        (route.by_engine if solver == "fast" else route.by_ipopt)()
        tight = Tight(general, route.tight)
    for part in kernels:
        from ibe_opt.solvers.fast import estimation as fast

        fast.solve(part, rows, jobs)
    return rows, tight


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
