"""The objective of a compiled `Likelihood`, and what is read from its solution.

A *unit* is one pair, or all those that blocks link.
"""

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers import presolve
from ibe_opt.solvers.compiler.batch import CONSTRAINT, PENALTY, SIMPLEX, Batch
from ibe_opt.solvers.compiler.pairs import Piece
from ibe_opt.solvers.likelihood import LEFTOVER, TIE_BREAK, Likelihood
from ibe_opt.solvers.program import Program

# A probability that no solver resolves.
NEGLIGIBLE = 1e-9
# A slack within this share of its row's largest coefficient is tight.
_BINDS = 1e-7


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
