"""The test statistics that a block's program shows: each linear constraint on `q` alone bounds a score's mean."""

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.models.side_information import SideInformation
from ibe_opt.solvers.compiler.batch import CONSTRAINT, SIMPLEX, Batch
from ibe_opt.solvers.compiler.pairs import Compiler
from ibe_opt.theory.contradictions.test_statistics import Statistic
from ibe_opt.theory.sample import Sample

# Of each row's constraints, only those that the log breaks most clearly are tested.
_TESTED = 3
# Coefficients that are held at once.
_HELD = 2_000_000


def linear_statistics(block: SideInformation, sample: Sample) -> tuple[list[Statistic], Bools]:
    """The statistics, and the rows with other constraints: nonlinear ones, or those on further variables."""
    compiler, n_rows = Compiler(sample.center, [block]), len(sample.pairs)
    scores, limits = np.zeros((_TESTED, sample.kernel.nnz)), np.full((_TESTED, n_rows), np.inf)
    choices, unread = np.zeros(n_rows), np.zeros(n_rows, dtype=bool)
    for piece in compiler.all_pieces(sample.pairs):
        batch = piece.batch
        stated = (batch.owners != SIMPLEX) & (batch.roles == CONSTRAINT)
        direct = stated & ~batch.nonlinear_rows
        direct[batch.rows[batch.columns >= batch.size]] = False
        unread[np.searchsorted(sample.pairs, piece.pairs[:, 0])] = (stated & ~direct).any()
        chunks = min(batch.n_lanes, 1 + batch.n_lanes * int(direct.sum()) * batch.size // _HELD)
        for lanes in np.array_split(np.arange(batch.n_lanes), chunks) if direct.any() else ():
            rows = np.searchsorted(sample.pairs, piece.pairs[lanes, 0])
            places = np.searchsorted(sample.origin, piece.entries[lanes])
            found, bounds = _inequalities(batch, direct, lanes)
            broken = _most_broken(found, bounds, sample.counts[places] / sample.samples[rows, None])
            for rank, chosen in enumerate(broken.T):
                scores[rank, places] = found[np.arange(len(lanes)), chosen]
                limits[rank, rows] = bounds[np.arange(len(lanes)), chosen]
            choices[rows] = np.log(np.maximum(np.isfinite(bounds).sum(axis=1), 1))
    subject = "what one of its constraints limits"
    # A constraint on an unlisted state is built only where the log shows that state, one of many that it might have.
    strays = [sample.total(own * ~sample.listed) > 0 for own in scores]
    statistics = [
        Statistic(own, limit, subject, "constraints", choices + stray * np.log(sample.n_states))
        for own, limit, stray in zip(scores, limits, strays, strict=True)
    ]
    if choices.any():
        return statistics, unread
    # With one constraint a row the log had no choice on the listed states, and the rows can be tested together.
    together = Statistic(scores[0] * sample.listed, limits[0], subject, "listed")
    return [together, *statistics[:1] * bool(strays[0].any())], unread


def _inequalities(batch: Batch, direct: Bools, lanes: Ints) -> tuple[Floats, Floats]:
    """Scores from 0 (lanes, inequalities, successors), and the limits on their means; infinite if never reached."""
    rows, kept = np.zeros((len(lanes), int(direct.sum()), batch.size)), direct[batch.rows]
    rows[:, (np.cumsum(direct) - 1)[batch.rows[kept]], batch.columns[kept]] = batch.coefficients.at(lanes)[:, kept]
    scores = np.hstack([rows, -rows])
    limits = np.hstack([batch.row_upper.at(lanes)[:, direct], -batch.row_lower.at(lanes)[:, direct]])
    least = scores.min(axis=2)
    return scores - least[..., None], np.where(limits < scores.max(axis=2), limits - least, np.inf)


def _most_broken(scores: Floats, limits: Floats, frequencies: Floats) -> Ints:
    gaps = np.nan_to_num(limits, posinf=0.0)[..., None] - scores
    means, squares = (np.einsum("lis,ls->li", part, frequencies) for part in (gaps, gaps**2))
    return np.argsort(np.where(np.isfinite(limits), means / (np.sqrt(squares) + 1e-300), np.inf))[:, :_TESTED]
