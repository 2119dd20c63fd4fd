"""The target's transition counts, in any of the forms that callers give."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.parts.logged import Counts


def aligned(source: MDP, counts: Any) -> tuple[MDP, Any]:
    """The source with the log's rewards and notes, and the log as an array. A second call changes nothing."""
    counts = _as_array(source, counts)
    # `as_counts` refuses any other shape.
    if not isinstance(counts, Counts) or counts.shape != source.kernel.shape:
        return source, counts
    rewarded = source.with_logged(counts.rewards)
    if notes := [note for note in counts.notes if note not in source.notes]:
        rewarded = replace(rewarded, notes=(*source.notes, *notes))
    if rewarded.outcomes or not rewarded.rewards.depend_on_pair_alone:
        rewarded.check_rewards()
    return rewarded, counts


def on_every_entry(source: MDP, counts: Any) -> Floats | None:
    """A flat copy of a dense array of counts, if it is valid and the source stores every entry too."""
    shape = (source.n_states, source.n_actions, source.n_states)
    if not (isinstance(counts, np.ndarray) and counts.shape == shape and entries.is_full(source.kernel)):
        return None
    if counts.dtype.kind not in "iuf":
        return None
    rows = np.array(counts, dtype=np.float64, order="C").reshape(source.kernel.shape)
    return rows.ravel() if rows.min() >= 0 and rows.max() < np.inf and not rows[~source.active].any() else None


def as_counts(source: MDP, counts: Any) -> csr_array:
    """(S·A, S), checked, without stored zeros. `counts` is dense, sparse, a data frame or None."""
    counts = csr_array(source.kernel.shape) if counts is None else _as_array(source, counts)
    matrix = entries.as_matrix("counts", counts, source.kernel.shape)
    valid = np.isfinite(matrix.data) & (matrix.data >= 0)
    if not valid.all():
        entry = int(np.argmin(valid))
        raise InputError(
            f"{source.describe(entries.row_of(matrix, entry))}: next state {source.states[matrix.indices[entry]]} "
            f"has count {matrix.data[entry]}. Give a number from 0."
        )
    matrix.eliminate_zeros()
    stray = (np.diff(matrix.indptr) > 0) & ~source.active
    if stray.any():
        pair = int(np.argmax(stray))
        if source.terminal[pair // source.n_actions]:
            problem = "the log leaves this terminal state. Drop those transitions, or take it out of `terminal`"
        else:
            problem = "the log uses an action that the source lacks here. Drop those transitions, or add its rows"
        raise InputError(f"{source.describe(pair)}: {problem}.")
    return matrix


def _as_array(source: MDP, counts: Any) -> Any:
    if sparse.issparse(counts) or not hasattr(counts, "columns"):
        return counts
    from ibe_opt.data.frames import counts_from_frame

    return counts_from_frame(source, counts)
