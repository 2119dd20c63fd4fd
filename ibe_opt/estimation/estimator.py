"""The information-based estimator (Eq. 5 of the paper).

>>> import ibe_opt as ibe
>>> source = ibe.MDP.from_arrays([[[0.2, 0.6, 0.2]]] * 3, discount=0.9)
>>> counts = [[[1, 0, 0]], [[0, 0, 0]], [[0, 0, 0]]]
>>> ibe.estimate(source, counts, [ibe.TotalVariation(0.2)], method="mle").mdp.kernel.toarray()[0].round(3)
array([0.4 , 0.45, 0.15])
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import entries, progress
from ibe_opt.estimation.impossible import Impossible
from ibe_opt.estimation.problem import EstimationMethod, Unseen, likelihood, needs_solving
from ibe_opt.estimation.result import Estimate
from ibe_opt.estimation.solving import SOLVERS, RowSolver, likeliest_rows
from ibe_opt.mdp import MDP, Support
from ibe_opt.models.side_information import Blocks
from ibe_opt.parallel import worker_count
from ibe_opt.solvers.dispatch import first_solver
from ibe_opt.solvers.options import as_options

if TYPE_CHECKING:
    import pyomo.environ as pyo


def estimate(
    source: MDP,
    counts: Any,
    side_information: Blocks = (),
    *,
    method: EstimationMethod = "pooled",
    support: Support = "possible",
    unseen: Unseen = "source",
    smoothing: float = 0.0,
    impossible: Impossible = "error",
    features: Any = None,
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
    impossible
        `"drop"` leaves out, with a note, the logged moves that the blocks forbid.
    features : (S, d)
        The states' coordinates, from which `"pooled"` learns how the shift varies and where it leads.
    solver
        `"fast"`, `"ipopt"`, or a list: the first that is installed and can solve the problem.
    jobs, scheduler
        The number of cores (all by default), or the address of a Dask scheduler for Ipopt's pairs.
    """
    worker_count(jobs)
    ipopt_options = as_options("ipopt_options", ipopt_options)
    options = {"support": support, "unseen": unseen, "smoothing": smoothing, "features": features, "jobs": jobs}
    with progress.task("Estimating"):
        problem, pooled = likelihood(source, counts, side_information, method=method, impossible=impossible, **options)
        needed = replace(problem, pairs=np.flatnonzero(needs_solving(problem, method, unseen)))
        how = (needed, ipopt_options, jobs, scheduler)
        (rows, tight), chosen = first_solver(solver, {name: partial(likeliest_rows, name, *how) for name in SOLVERS})
    fitted = replace(problem.mdp, kernel=entries.with_data(problem.mdp.kernel, rows), notes=())
    posterior = None
    if pooled is not None:
        from ibe_opt.estimation.posterior import Posterior

        posterior = Posterior(pooled, needed, partial(RowSolver, chosen, *how, repeated=True))
    return Estimate(fitted, method, chosen, source, problem, tight, posterior)


def estimation_model(
    source: MDP,
    counts: Any,
    side_information: Blocks = (),
    *,
    pair: tuple[object, object] | None = None,
    method: EstimationMethod = "pooled",
    support: Support = "possible",
    unseen: Unseen = "source",
    smoothing: float = 0.0,
    impossible: Impossible = "error",
    features: Any = None,
) -> pyo.ConcreteModel:
    """The NLP that `estimate` solves for `pair`, a state and an action; without one, for all pairs.

    The objective is the log-likelihood per sample, with the tie-break. Pairs that share variables with
    `pair` come with it.
    """
    from ibe_opt.solvers.mle.model import likelihood_model

    options = {"support": support, "unseen": unseen, "smoothing": smoothing, "features": features}
    problem, _ = likelihood(source, counts, side_information, method=method, impossible=impossible, **options)
    return likelihood_model(problem, None if pair is None else source.as_pair(pair))
