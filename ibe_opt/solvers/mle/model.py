"""A `Likelihood` as a Pyomo model, to export or to solve by hand."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyomo.environ as pyo

from ibe_opt.arrays import Ints, ranges
from ibe_opt.models.assembly import Assembly
from ibe_opt.models.declarations import special
from ibe_opt.solvers.likelihood import Likelihood
from ibe_opt.solvers.mle.general import compiler_of, units
from ibe_opt.solvers.mle.objective import weights_of


def likelihood_model(problem: Likelihood, pair: int | None = None) -> pyo.ConcreteModel:
    """One model whose objective adds up its units': all of them, or the one that holds `pair`."""
    compiler = compiler_of(problem)
    alone, linked = units(compiler, problem.pairs)
    chosen = [unit for unit in (*alone[:, None], *linked) if pair is None or pair in unit]
    model, parts = compiler.assembly.feasible_set([compiler.row(pair) for unit in chosen for pair in unit.tolist()])
    remaining = iter(parts)
    terms = [
        term for unit in chosen for term in _terms(problem, compiler.assembly, unit, [next(remaining) for _ in unit])
    ]
    model.objective = pyo.Objective(expr=sum(terms), sense=pyo.maximize)
    return model


def _terms(problem: Likelihood, assembly: Assembly, unit: Ints, parts: Sequence[pyo.Block]) -> Iterator[Any]:
    logarithms, penalties = [], []
    for part in parts:
        blocks = assembly.built_blocks(part).values()
        penalties += [penalty for block in blocks for penalty in special(block, "penalty")]
        stated = {j: log_q[j] for block in blocks for log_q in special(block, "log_q") for j in log_q}
        logarithms += [stated[j] if j in stated else pyo.log(q) for j, q in part.q.items()]
    _, places = ranges(problem.mdp.kernel.indptr[unit], problem.mdp.kernel.indptr[unit + 1])
    (data,), (ties,), (weight,) = weights_of(problem, unit[None], places[None], bool(penalties))
    yield from (factor * log for factor, log in zip((data + ties).tolist(), logarithms, strict=True) if factor > 0)
    yield from (-float(weight) * penalty for penalty in penalties)
