"""The objective of a compiled `Likelihood`, and one unit's NLP, from the checks before a solver to the check after.

A unit is one pair, or all those that blocks link.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import ImpossibleDataError, InfeasibleError, SolverError
from ibe_opt.models.side_information import block_names
from ibe_opt.solvers import ipopt, presolve
from ibe_opt.solvers.compiler.batch import CONSTRAINT, PENALTY, SIMPLEX, Batch
from ibe_opt.solvers.compiler.pairs import Compiler, Piece
from ibe_opt.solvers.conflicts import empty_set, is_empty
from ibe_opt.solvers.likelihood import LEFTOVER, TIE_BREAK, Likelihood, impossible_data
from ibe_opt.solvers.nonlinear import LOGARITHM, Terms
from ibe_opt.solvers.program import OBJECTIVE, Program, stack

# Ipopt's barrier acts like one more weight on every entry. Scaling up puts it far below the tie-break's.
_SCALE = 1e3
NEGLIGIBLE = 1e-9
_BINDS = 1e-7
# `tol` is relative to the multipliers, so one unit without an interior would loosen it for its whole stack.
_OPTIONS = {
    "nlp_scaling_method": "none",
    "tol": 2e-10,
    "compl_inf_tol": 1e-8,
    "acceptable_compl_inf_tol": 1e-6,
    "bound_mult_init_val": _SCALE,
}


def weights_of(problem: Likelihood, pairs: Ints, places: Ints, has_penalty: bool) -> tuple[Floats, Floats, Floats]:
    """Units maximise Σ (data + ties)·log q − weight·penalties, the log-likelihood per sample. Arrays are by unit."""
    data, weight = problem.weights[places], np.ones(len(pairs))
    if pairs.shape[1] > 1 or has_penalty:
        samples = problem.samples[pairs]
        weight /= np.where(samples.any(axis=1), samples.mean(axis=1), 1.0)
        # A pair without data has no say in what the unit shares, but keeps to its default as far as it can.
        shares = np.where(samples > 0, samples * weight[:, None], TIE_BREAK)
        data = data * np.repeat(shares, _sizes(problem, pairs[0]), axis=1)
    ties = np.where(data > 0, 0.0, TIE_BREAK * problem.mdp.kernel.data[places])
    return data, ties if problem.upper is None else ties * (problem.upper[places] > 0), weight


def objective_of(problem: Likelihood, piece: Piece, lanes: Ints) -> tuple[Floats, Floats, Floats]:
    return weights_of(problem, piece.pairs[lanes], piece.entries[lanes], PENALTY in piece.batch.roles)


def with_objective_rows(batch: Batch, program: Program, data: Floats, ties: Floats, weight: float) -> Program:
    """Move the penalties, and the logarithms that blocks state, to the objective. Those entries lose their weights."""
    roles = batch.roles[batch.roles != CONSTRAINT]
    factors = np.where(roles == PENALTY, weight, -(data + ties)[np.maximum(roles, 0)])
    data[roles[roles >= 0]] = ties[roles[roles >= 0]] = 0.0
    return program.with_objective(batch.roles != CONSTRAINT, factors)


def cleaned(problem: Likelihood, piece: Piece, lanes: Ints, q: Floats, data: Floats, ties: Floats) -> Floats:
    """The rows `q`, without the mass that only a barrier holds. Where they differ no more from f, they are f."""
    center, weights = problem.mdp.kernel.data[piece.entries[lanes]], problem.weights[piece.entries[lanes]]
    is_left = ((ties > 0) & (q < LEFTOVER * center)) | (center == 0) | (q < LEFTOVER * NEGLIGIBLE)
    q = np.where((weights == 0) & (q < NEGLIGIBLE) & is_left, 0.0, np.maximum(q, 0.0))
    sizes = _sizes(problem, piece.pairs[lanes[0]])
    q /= np.repeat(np.add.reduceat(q, np.cumsum(sizes) - sizes, axis=1), sizes, axis=1).clip(1e-300)
    is_unmoved = (np.abs(q - weights) <= 0.1 * NEGLIGIBLE) & ((q > 0) == (weights > 0))
    return np.where(is_unmoved.all(axis=1, keepdims=True), weights, q)


def binding(piece: Piece, lanes: Ints, activities: Floats, n_blocks: int) -> Bools:
    """(blocks, lanes, pairs): a block binds if one of its inequalities is tight, or if it has equations alone."""
    batch = piece.batch
    lower, upper, sizes = batch.row_lower.at(lanes), batch.row_upper.at(lanes), np.zeros(len(batch.roles))
    np.maximum.at(sizes, batch.rows, np.abs(batch.coefficients.at(lanes[0])))
    if batch.terms:
        sizes = np.where(batch.nonlinear_rows, presolve.curved_units(batch.program(lanes[0])), sizes)
    is_single = (np.bincount(batch.rows, minlength=len(sizes)) == 1) & ~batch.nonlinear_rows
    # A bound of 0 on one variable is tight whenever that is 0, and says nothing.
    slack = np.minimum(
        np.where(is_single & (lower == 0), np.inf, activities - lower),
        np.where(is_single & (upper == 0), np.inf, upper - activities),
    )
    is_equation = lower == upper
    is_tight = ~is_equation & (slack <= _BINDS * sizes)
    stated = np.flatnonzero((batch.owners != SIMPLEX) & (batch.roles == CONSTRAINT))
    keys = (batch.owners * piece.pairs.shape[1] + piece.row_pairs)[stated]
    order = np.argsort(keys, kind="stable")
    found, starts = np.unique(keys[order], return_index=True)
    binds = np.zeros((len(lanes), n_blocks * piece.pairs.shape[1]), dtype=bool)

    def has(marked: Bools) -> Bools:
        return np.logical_or.reduceat(marked[:, stated[order]], starts, axis=1)

    if len(found):
        binds[:, found] = has(is_tight)
        binds[:, found] |= has(is_equation) & ~has(~is_equation & (np.isfinite(lower) | np.isfinite(upper)))
    return binds.reshape(len(lanes), n_blocks, -1).swapaxes(0, 1)


def _sizes(problem: Likelihood, pairs: Ints) -> Ints:
    return problem.mdp.kernel.indptr[pairs + 1] - problem.mdp.kernel.indptr[pairs]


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
        return impossible_data(self.problem.mdp, self.entries[column], " with ".join(names[at] for at in owners[1:]))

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
