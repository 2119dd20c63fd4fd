"""`impossible: drop`: a log without the moves that the blocks forbid."""

from typing import Any, Literal

from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.data.expected_counts import ExpectedCounts
from ibe_opt.errors import check_choice
from ibe_opt.estimation.counts import as_counts
from ibe_opt.estimation.forbidden import forbidden_moves
from ibe_opt.estimation.support import supported
from ibe_opt.mdp import MDP, Support
from ibe_opt.models.side_information import Blocks
from ibe_opt.parts.logged import Counts, carrying

Impossible = Literal["error", "drop"]


def possible_counts(
    source: MDP, counts: Any, blocks: Blocks, impossible: Impossible, *, support: Support, smoothing: float
) -> tuple[Any, tuple[str, ...]]:
    """Under `drop`: the log without the moves that the bound `blocks` forbid, and a note if there are any."""
    check_choice("impossible", impossible, ("error", "drop"))
    if impossible == "error" or not blocks:
        return counts, ()
    kept = logged = as_counts(source, counts)
    while True:
        # A move that is left out also leaves the support, which changes a smoothed center.
        center = supported(source, kept, blocks, support, smoothing)
        observed = entries.values_on(center.kernel, kept)
        if not (forbidden := forbidden_moves(center, blocks, observed > 0)).any():
            break
        kept = entries.selected(entries.with_data(center.kernel, observed), (observed > 0) & ~forbidden)
        if not smoothing:
            break
    if kept is logged:
        return counts, ()
    dropped = entries.selected(logged, entries.values_on(logged, kept) == 0)
    return _like(counts, kept), (_note(source, dropped, logged.data.sum()),)


def _like(counts: Any, kept: csr_array) -> Any:
    """`kept`, with what else `counts` carries."""
    if not isinstance(counts, Counts):
        return kept
    if isinstance(counts, ExpectedCounts):
        kept = ExpectedCounts(kept)
        kept.gaps = counts.gaps
        if counts.observed is not None:
            kept.observed = entries.selected(counts.observed, entries.values_on(counts.observed, kept) > 0)
    return carrying(kept, counts.rewards, counts.notes)


def _note(source: MDP, dropped: csr_array, total: float) -> str:
    most = int(dropped.data.argmax())
    state, action = divmod(entries.row_of(dropped, most), source.n_actions)
    return (
        f"Left out of the log, because the side information forbids them: {dropped.data.sum():,.6g} of {total:,.0f} "
        f"transitions, most often from state {source.states[state]} to {source.states[dropped.indices[most]]} under "
        f"action {source.actions[action]}."
    )
