"""The Pyomo form of a `Likelihood`: which pairs go in one NLP, and that NLP's objective."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from scipy.sparse import csgraph, csr_array

from ibe_opt.arrays import Floats, Ints
from ibe_opt.models.assembly import Assembly
from ibe_opt.models.blocks import TotalVariation, Wasserstein
from ibe_opt.models.declarations import special
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import group_numbers
from ibe_opt.solvers.likelihood import Likelihood

# ε: the weight of the center, which chooses among rows of equal likelihood.
TIE_BREAK = 1e-6


@dataclass(frozen=True, eq=False)
class Objective:
    """Maximise Σ (data + ties)·log q + `from_blocks`. The arrays run over one unit's `entries` of the kernel.

    `from_blocks` holds the penalties, and the terms of the entries whose logarithm a block states itself.
    """

    entries: Ints
    sizes: Ints
    data: Floats
    ties: Floats
    from_blocks: Any | None


def units(problem: Likelihood) -> list[Ints]:
    """The pairs of each NLP: one, unless blocks share variables between pairs."""
    pairs, links = problem.pairs, []
    for block in problem.blocks:
        if (groups := group_numbers(block, problem.mdp)) is not None:
            members = np.flatnonzero(block.applies(problem.mdp)[pairs])
            _, first, group = np.unique(groups[pairs[members]], return_index=True, return_inverse=True)
            links.append((members, members[first][group]))
    if not links:
        return list(pairs[:, None])
    tails, heads = np.hstack(links)
    _, unit = csgraph.connected_components(csr_array((np.ones(len(tails)), (tails, heads)), (len(pairs),) * 2))
    return np.split(pairs[np.argsort(unit, kind="stable")], np.cumsum(np.bincount(unit))[:-1])


def rows_of(problem: Likelihood, assembly: Assembly, unit: Ints) -> list[Row]:
    """Under one distance ball alone, mass only stays or moves to a successor with weight."""
    rows = []
    for pair in unit.tolist():
        row = Row(problem.mdp, pair)
        kinds = [type(block) for name, block in assembly.blocks.items() if assembly.applies[name][pair]]
        if kinds in ([TotalVariation], [Wasserstein]):
            row = Row(problem.mdp, pair, destinations=row.successors[problem.weights[row.entries] > 0])
        rows.append(row)
    return rows


def objective_of(problem: Likelihood, assembly: Assembly, unit: Ints, parts: Sequence[pyo.Block]) -> Objective:
    """The log-likelihood per sample of one unit, whose pairs are built in `parts`."""
    kernel = problem.mdp.kernel
    sizes = kernel.indptr[unit + 1] - kernel.indptr[unit]
    entries = np.concatenate([np.arange(*kernel.indptr[pair : pair + 2]) for pair in unit])
    penalties = []
    logarithms: dict[int, Any] = {}
    for part, offset in zip(parts, np.cumsum(sizes) - sizes, strict=True):
        for block in assembly.built_blocks(part).values():
            penalties += special(block, "penalty")
            for log_q in special(block, "log_q"):
                logarithms |= {column: log_q[j] for column, j in enumerate(part.q, offset) if j in log_q}
    samples = problem.samples[unit] if len(unit) > 1 or penalties else np.ones(1)
    scale = float(samples.mean()) or 1.0
    data = problem.weights[entries] * np.repeat(samples / scale, sizes)
    ties = np.where(data > 0, 0.0, TIE_BREAK * kernel.data[entries])
    if problem.upper is not None:
        ties[problem.upper[entries] == 0] = 0.0
    terms = [float(data[column] + ties[column]) * log_q for column, log_q in logarithms.items()]
    data[list(logarithms)] = ties[list(logarithms)] = 0.0
    terms += [-penalty / scale for penalty in penalties]
    return Objective(entries, sizes, data, ties, sum(terms) if terms else None)


def likelihood_model(problem: Likelihood) -> pyo.ConcreteModel:
    """All of `problem` as one model, whose objective adds up its units'."""
    assembly, all_units = Assembly(problem.mdp, problem.blocks), units(problem)
    model, parts = assembly.feasible_set([row for unit in all_units for row in rows_of(problem, assembly, unit)])
    remaining, terms = iter(parts), []
    for unit in all_units:
        own = [next(remaining) for _ in unit]
        objective = objective_of(problem, assembly, unit, own)
        weighted = zip((objective.data + objective.ties).tolist(), probabilities(own), strict=True)
        terms += [weight * pyo.log(q) for weight, q in weighted if weight > 0]
        if objective.from_blocks is not None:
            terms.append(objective.from_blocks)
    model.objective = pyo.Objective(expr=sum(terms), sense=pyo.maximize)
    return model


def probabilities(parts: Sequence[pyo.Block]) -> list[Any]:
    return [q for part in parts for q in part.q.values()]
