"""The witnesses of a user's block: each linear constraint on `q` alone bounds the mean of a score."""

from dataclasses import replace

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.models.assembly import Assembly
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation
from ibe_opt.solvers.compiler.expressions import compile_model
from ibe_opt.solvers.program import Program
from ibe_opt.theory.sample import Sample
from ibe_opt.theory.witnesses import Witness

# Of each row's constraints, only those that the log breaks most clearly are tested.
_TESTED = 3


def linear_witnesses(block: SideInformation, sample: Sample) -> tuple[list[Witness], Bools]:
    """The witnesses, and the rows with other constraints: nonlinear ones, or those on further variables."""
    assembly, n_rows = Assembly(sample.center, [block]), len(sample.pairs)
    scores, limits = np.zeros((_TESTED, sample.kernel.nnz)), np.full((_TESTED, n_rows), np.inf)
    choices, unread = np.zeros(n_rows), np.zeros(n_rows, dtype=bool)
    for index, pair in enumerate(sample.pairs.tolist()):
        model, _ = assembly.feasible_set([Row(sample.center, pair)])
        model.simplex.deactivate()
        part = slice(*sample.kernel.indptr[index : index + 2])
        found, bounds, is_whole = _inequalities(compile_model(model, model.q.values()).program, len(model.q))
        unread[index] = not is_whole
        broken = _most_broken(found, bounds, sample.counts[part] / sample.samples[index])
        scores[: len(broken), part], limits[: len(broken), index] = found[broken], bounds[broken]
        choices[index] = np.log(max(len(bounds), 1))
    subject = "what one of its constraints limits"
    witnesses = [Witness(*parts, subject, "constraints", choices) for parts in zip(scores, limits, strict=True)]
    if not choices.any():
        # With one constraint a row the log had no choice, and the rows can be tested together.
        return [replace(witnesses[0], log_choices=None)], unread
    return witnesses, unread


def _inequalities(program: Program, size: int) -> tuple[Floats, Floats, bool]:
    """Scores from 0 with limits on their means, and whether they are all that the program says."""
    direct = ~program.nonlinear_rows & (entries.reduce_rows(program.matrix, program.matrix.indices >= size) == 0)
    bounded = np.flatnonzero((program.lower[:size] > 0) | (program.upper[:size] < 1))
    rows = np.vstack([program.matrix[direct][:, :size].toarray(), bounded[:, None] == np.arange(size)])
    uppers = np.concatenate([program.row_upper[direct], program.upper[bounded]])
    lowers = np.concatenate([program.row_lower[direct], program.lower[bounded]])
    scores, limits = np.vstack([rows, -rows]), np.concatenate([uppers, -lowers])
    least, binding = scores.min(axis=1), limits < scores.max(axis=1)
    return (scores - least[:, None])[binding], (limits - least)[binding], bool(direct.all())


def _most_broken(scores: Floats, limits: Floats, frequencies: Floats) -> Ints:
    spread = np.sqrt((scores - limits[:, None]) ** 2 @ frequencies) + 1e-300
    return np.argsort((limits - scores @ frequencies) / spread)[:_TESTED]
