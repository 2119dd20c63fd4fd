"""One unit's nonlinear program, from the checks before a solver to the check after, and Ipopt on a stack of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import ImpossibleDataError, InfeasibleError, SolverError
from ibe_opt.models.side_information import block_names
from ibe_opt.solvers import ipopt, presolve
from ibe_opt.solvers.compiler.batch import CONSTRAINT
from ibe_opt.solvers.compiler.pairs import Compiler, Piece
from ibe_opt.solvers.conflicts import empty_set, is_empty
from ibe_opt.solvers.likelihood import LEFTOVER, Likelihood, impossible_data
from ibe_opt.solvers.mle.objective import NEGLIGIBLE, binding, cleaned, objective_of, with_objective_rows
from ibe_opt.solvers.nonlinear import LOGARITHM, Terms
from ibe_opt.solvers.program import OBJECTIVE, Program, stack

# Ipopt's barrier acts like one more weight on every entry. Scaling up puts it far below the tie-break's.
_SCALE = 1e3
# `tol` is relative to the multipliers, so one unit without an interior would loosen it for its whole stack.
_OPTIONS = {
    "nlp_scaling_method": "none",
    "tol": 2e-10,
    "compl_inf_tol": 1e-8,
    "acceptable_compl_inf_tol": 1e-6,
    "bound_mult_init_val": _SCALE,
}


class UnitProblem:
    """One lane. The first columns of `program` are its probabilities. `answer` is None until it is solved."""

    program: Program
    x: Floats

    def __init__(self, problem: Likelihood, piece: Piece, lane: int = 0) -> None:
        self.problem, self.piece, self.lanes, batch = problem, piece, np.array([lane]), piece.batch
        self.pairs, self.entries = piece.pairs[lane], piece.entries[lane]
        (self.data,), (self.ties,), self.penalty_weight = objective_of(problem, piece, self.lanes)
        self.plain = len(self.pairs) == 1 and (batch.roles == CONSTRAINT).all()
        stated = with_objective_rows(batch, batch.program(lane).started(), self.data, self.ties, self.penalty_weight[0])
        self.stated, self.scales, _ = presolve.scaled(stated, batch.size)
        self.columns = np.arange(batch.size)
        self.center, self.observed = problem.mdp.kernel.data[self.entries], problem.observed(self.entries)
        self.answer: Floats | None = None
        self.tight = np.zeros((len(problem.blocks), len(self.pairs)), dtype=bool)

        self._reduce(self.stated)
        # Ipopt would report success with a probability of 1e-8 where the data are impossible.
        if ((self.data > 0) & (self.center == 0)).any():
            self.fix_zeros(self.columns[(self.data > 0) & (self.center == 0)])
        if self.plain and self._is_feasible(target := self.data / self.data.sum()):
            self.answer = target

    def with_objective(self, ties: Floats) -> Program:
        weights = self.data + ties
        used = np.flatnonzero((weights > 0) & (self.program.lower < self.program.upper)[self.columns])
        logs = Terms(
            LOGARITHM, np.full(len(used), OBJECTIVE), -_SCALE * weights[used], used[:, None], np.empty((len(used), 0))
        )
        stated = (
            replace(terms, factors=np.where(terms.rows == OBJECTIVE, _SCALE, 1.0) * terms.factors)
            for terms in self.program.terms
        )
        return replace(self.program, cost=_SCALE * self.program.cost, terms=(*stated, logs))

    def leftovers(self, x: Floats) -> Bools:
        return (self.ties > 0) & (x[self.columns] < LEFTOVER * self.center)

    def check_possible(self, q: Floats) -> None:
        """A curved row may hold an observed entry at 0 without presolve seeing it."""
        if (self.observed & (q < NEGLIGIBLE) & (self.center == 0)).any() and self.program.nonlinear_rows.any():
            raise self._impossible(int(np.argmin(np.where(self.observed, q, 1))))

    def accept(self, x: Floats) -> None:
        """Check the answer, then clear the mass that only the barrier holds, though a logarithm would notice."""
        self.check_possible(q := x[self.columns])
        ipopt.check_feasible(self.stated, x)
        (x[self.columns],) = cleaned(self.problem, self.piece, self.lanes, q[None], self.data[None], self.ties[None])
        self.answer, self.x = x[self.columns], x
        if len(self.tight) > 1:
            activities = self.piece.batch.program(self.lanes).activity(x * self.scales)[None, :-1]
            self.tight = binding(self.piece, self.lanes, activities, len(self.tight))[:, 0]

    def restore_interior(self) -> None:
        """After a failure: find what the rows pin only together, or that they contradict each other."""
        self.fix_zeros(self.columns)
        self.program = presolve.with_independent_equations(self.program)

    def infeasible(self) -> InfeasibleError:
        return empty_set(Compiler(self.problem.mdp, self.problem.blocks), self.piece, int(self.lanes[0]))

    def _impossible(self, column: int) -> ImpossibleDataError:
        names, owners = block_names(self.problem.blocks), np.unique(self.piece.batch.owners)
        stated = " with ".join(names[at] for at in owners[1:])
        return impossible_data(self.problem.mdp, self.entries[column], stated, is_linked=len(self.pairs) > 1)

    def _reduce(self, program: Program) -> None:
        if (reduced := presolve.presolved(program)) is None:
            raise self.infeasible()
        # The logarithm takes all of a cap that is too small for Ipopt to resolve.
        slivers = self.columns[(reduced.upper[self.columns] < NEGLIGIBLE) & (self.data + self.ties > 0)]
        self.program = reduced.with_fixed(slivers, reduced.upper[slivers])
        forbidden = reduced.upper[self.columns] <= 0
        if (forbidden & self.observed).any():
            raise self._impossible(int(np.argmax(forbidden & self.observed)))
        self.data[forbidden] = self.ties[forbidden] = 0.0
        if self.plain and not self.data.any():
            self.data[~forbidden] = 1 / np.count_nonzero(~forbidden)

    def fix_zeros(self, candidates: Ints) -> None:
        if (zeros := presolve.always_zero(self.program, candidates)) is None:
            raise self.infeasible()
        if len(zeros):
            self._reduce(self.program.with_fixed(zeros, self.center[zeros] * (self.center[zeros] < NEGLIGIBLE)))

    def _is_feasible(self, q: Floats) -> bool:
        pinned = presolve.presolved(self.program.with_fixed(self.columns, q))
        if pinned is None or (q < self.program.lower[self.columns] - 1e-15).any():
            return False
        if (pinned.lower == pinned.upper).all():
            return self.stated.violation(np.concatenate([q, pinned.lower[len(q) :]])) <= 1e-12
        return not pinned.terms and presolve.relaxation(pinned).minimise(np.zeros(1)) is not None


def solve_together(units: Sequence[UnitProblem], options: Mapping[str, Any] | None) -> None:
    """Solve the units as one stacked NLP. One bad unit fails a stack, so then each is tried alone."""
    try:
        _solve_stack(units, options)
    except ipopt.Stalled:
        for unit in units:
            if unit.answer is None:
                _solve_alone(unit, options)


def _solve_alone(unit: UnitProblem, options: Mapping[str, Any] | None) -> None:
    unit.restore_interior()
    failure = ipopt.Stalled("")
    for strategy in ({}, {"mu_strategy": "monotone"}, {"mu_strategy": "monotone", "obj_scaling_factor": 1 / _SCALE}):
        try:
            return _solve_stack([unit], {**strategy, **(options or {})})
        except ipopt.Stalled as stalled:
            failure = stalled
    if unit.program.nonlinear_rows.any() and (failure.infeasible or is_empty(unit.stated, len(unit.columns))):
        raise unit.infeasible() from failure
    raise SolverError(
        f"{unit.problem.mdp.describe(unit.pairs[0])}: {failure} "
        "Check that the blocks are smooth and leave some room, or change `ipopt_options`."
    ) from failure


def _solve_stack(units: Sequence[UnitProblem], options: Mapping[str, Any] | None) -> None:
    options = {**_OPTIONS, **(options or {})}
    cuts = np.cumsum([len(unit.program.lower) for unit in units])[:-1]
    answer = ipopt.minimise(stack([unit.with_objective(unit.ties) for unit in units]), options)
    parts = np.split(answer.x, cuts)
    leftovers = [unit.leftovers(x) for unit, x in zip(units, parts, strict=True)]
    if any(x[: len(mask)][mask].sum() > NEGLIGIBLE for x, mask in zip(parts, leftovers, strict=True)):
        # Without its weight a leftover falls to 0, unless a constraint needs it.
        programs = [unit.with_objective(unit.ties * ~mask) for unit, mask in zip(units, leftovers, strict=True)]
        for unit, x, mask, multipliers in zip(
            units, parts, leftovers, np.split(answer.lower_multipliers, cuts), strict=True
        ):
            multipliers[: len(mask)][mask] += _SCALE * unit.ties[mask] / np.maximum(x[: len(mask)][mask], 1e-300)
        parts = np.split(ipopt.minimise(stack(programs), options, warm=answer).x, cuts)
    for unit, x in zip(units, parts, strict=True):
        unit.accept(x)
