"""The information-based estimator (Eq. 5 of the paper).

>>> import ibe_opt as ibe
>>> source = ibe.MDP.from_arrays([[[0.2, 0.6, 0.2]]] * 3, discount=0.9)
>>> counts = [[[1, 0, 0]], [[0, 0, 0]], [[0, 0, 0]]]
>>> ibe.estimate(source, counts, [ibe.TotalVariation(0.2)], method="mle").mdp.kernel.toarray()[0].round(3)
array([0.4 , 0.45, 0.15])
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.estimation.problem import Method, Unseen, likelihood, needs_solving
from ibe_opt.estimation.result import Estimate, Tight
from ibe_opt.mdp import MDP, Support
from ibe_opt.models.side_information import Blocks
from ibe_opt.parallel import worker_count
from ibe_opt.solvers.dispatch import first_solver
from ibe_opt.solvers.likelihood import Likelihood
from ibe_opt.solvers.options import as_options

if TYPE_CHECKING:
    import pyomo.environ as pyo


def estimate(
    source: MDP,
    counts: Any,
    side_information: Blocks = (),
    *,
    method: Method = "pooled",
    support: Support = "possible",
    unseen: Unseen = "source",
    smoothing: float = 0.0,
    solver: str | Sequence[str] = ("fast", "ipopt"),
    ipopt_options: Mapping[str, Any] | str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Estimate:
    """For each pair, the row q that maximises Σ f log q within the side information.

    Parameters
    ----------
    counts : dense (S, A, S), sparse (S·A, S), or a data frame of state, action, next_state and count
    side_information
        Blocks that all hold together, centred on the source.
    method
        `"mle"`: f is the pair's own frequencies. `"pooled"`: f is shrunk across pairs that look alike.
    support
        `"possible"`: the successors that the source lists, and those observed. `"all"`: every state.
    unseen
        What `"mle"` gives a pair without data, as far as the blocks allow.
    smoothing
        The share of each source row that is first spread evenly over its support.
    solver
        `"fast"`, `"ipopt"`, or a list: the first that is installed and can solve the problem.
    jobs, scheduler
        The number of cores (all by default), or the address of a Dask scheduler for Ipopt's pairs.
    """
    worker_count(jobs)
    ipopt_options = as_options("ipopt_options", ipopt_options)
    problem = likelihood(
        source, counts, side_information, method=method, support=support, unseen=unseen, smoothing=smoothing, jobs=jobs
    )
    needed = replace(problem, pairs=np.flatnonzero(needs_solving(problem, method, unseen)))

    def fit(solver: str) -> tuple[Floats, Tight | None]:
        kernels, general = _by_kernel(needed) if solver == "fast" else ([], needed.pairs)
        if len(needed.pairs) == len(needed.samples):
            rows = np.empty_like(needed.weights)
        else:
            rows = needed.weights.copy() if len(needed.pairs) else needed.weights
        if solver == "ipopt":
            from ibe_opt.solvers.ipopt import load_cyipopt

            load_cyipopt()
        tight = None
        if len(general):
            from ibe_opt.solvers.likelihood_general import GeneralSolver

            route = GeneralSolver(replace(needed, pairs=general), rows, ipopt_options, jobs, scheduler)
            (route.by_engine if solver == "fast" else route.by_ipopt)()
            tight = Tight(general, route.tight)
        for part in kernels:
            from ibe_opt.solvers.fast import estimation as fast

            fast.solve(part, rows, jobs)
        return rows, tight

    (rows, tight), chosen = first_solver(solver, {name: partial(fit, name) for name in ("fast", "ipopt")})
    fitted = replace(problem.mdp, kernel=entries.with_data(problem.mdp.kernel, rows), notes=())
    return Estimate(fitted, method, chosen, source, problem, tight)


def estimation_model(
    source: MDP,
    counts: Any,
    side_information: Blocks = (),
    *,
    pair: tuple[object, object] | None = None,
    method: Method = "pooled",
    support: Support = "possible",
    unseen: Unseen = "source",
    smoothing: float = 0.0,
) -> pyo.ConcreteModel:
    """The NLP that `estimate` solves for `pair`, a state and an action; without one, for all pairs.

    The objective is the log-likelihood per sample, with the tie-break. Pairs that share variables with
    `pair` come with it.
    """
    from ibe_opt.solvers.likelihood_model import likelihood_model

    problem = likelihood(
        source, counts, side_information, method=method, support=support, unseen=unseen, smoothing=smoothing
    )
    return likelihood_model(problem, None if pair is None else source.as_pair(pair))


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
