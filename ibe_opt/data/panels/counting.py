"""A panel as the target's log, or as a model of its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.data.expected_counts import ExpectedCounts
from ibe_opt.data.logs import Log, counted, logged_rewards
from ibe_opt.data.long_tables import model_from_log
from ibe_opt.data.panels.expectation import Likelihood, normalised
from ibe_opt.data.panels.paths import SMALL_STATES, Paths, paths_for
from ibe_opt.data.panels.reading import Panel, read_panel
from ibe_opt.data.panels.transitions import PanelTransitions, between_action
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.transitions import Transitions, merged, model_of
from ibe_opt.errors import InputError, check_choice
from ibe_opt.parts.logged import Counts, LoggedRewards, carrying

if TYPE_CHECKING:
    from ibe_opt.mdp import MDP

# Under `pooled`, the source counts for this many transitions a pair while the unobserved steps are filled in.
_PRIOR_WEIGHT = 8.0
# The share of a starting row that is spread evenly, since a move that starts at 0 stays there.
_EVEN_SHARE = 0.02
# A model of up to this many states may make moves that no gap shows.
_FREE_STATES = 32


def counts_from_panel(
    mdp: MDP,
    panel: Any,
    *,
    method: str = "pooled",
    support: str = "possible",
    notes: list[str] | None = None,
    **options: Any,
) -> Counts:
    """(S·A, S): count a data frame or file of id, time, state and action, for `estimate` and `lower_bound`.

    `options` are the keys that stand beside a case's `panel`, such as `step`, `between`, `ends` and `columns`. Give
    the `method` and `support` that you estimate with. `notes` receives what was assumed or dropped.
    """
    check_choice("method", method, ("pooled", "mle"))
    check_choice("support", support, ("possible", "all"))
    model = ParsedModel.of(mdp)
    log = panel_log(read_panel(panel, model, **options), model, method, support)
    if notes is not None:
        notes += log.notes
    return carrying(log.counts, log.rewards, log.notes)


def panel_log(
    panel: Panel, source: ParsedModel, method: str, support: str, forbidden: csr_array | None = None, drop: bool = False
) -> Log:
    """The target's counts. Unobserved steps make the moves that `support` allows, but none that `forbidden` stores.

    Such a move that was seen is counted, and teaches nothing. With `drop`, gaps that need one are left out.
    """
    between_action(panel, source.actions)
    log = counted(panel.rows, source)
    if panel.gaps is None:
        return log
    moves = PanelTransitions.of(panel, source)
    if moves.is_single.all():
        return replace(log, rewards=_logged(panel, moves, log.counts))
    listed = entries.selected(source.kernel, entries.spread(source.kernel, source.active))
    listed = entries.filled(listed, source.active) if support == "all" else listed
    notes, seen, apart = [*log.notes, *_notes(moves)], moves, np.zeros(len(moves.pair), dtype=bool)
    if forbidden is not None:
        apart = moves.is_single & (entries.positions(forbidden, moves.pair, moves.end) >= 0)
        moves = moves.select(~apart)

    def allowing(matrix: csr_array) -> csr_array:
        kept = entries.spread(matrix, source.active)
        if forbidden is not None:
            kept &= entries.values_on(matrix, forbidden) == 0
        return entries.widened(entries.selected(matrix, kept), moves.direct)

    allowed = allowing(listed)
    paths, starts, unexplained = _prepared(moves, allowed, is_source=True)
    if len(jumping := unexplained):
        allowed = allowing(entries.widened(listed, moves.jumps(jumping)))
        paths, starts, unexplained = _prepared(moves, allowed, is_source=True)
    if len(jumping := np.setdiff1d(jumping, unexplained)):
        notes.append(
            f"{moves.describe(jumping[0])}, which the source's moves cannot do. As in a log, the move that was "
            f"seen is added ({len(jumping):,} kinds of gap in all). `support: all` would allow any."
        )
    if len(unexplained) and drop and forbidden is not None:
        is_out = moves.are_like(unexplained)
        notes.append(
            f"{moves.describe(unexplained[0])}, which the side information forbids. Such gaps are left out "
            f"({np.count_nonzero(is_out):,} in all)."
        )
        moves, unexplained = moves.select(~is_out), unexplained[:0]
        if not moves.is_single.all():
            paths, starts, unexplained = _prepared(moves, allowed, is_source=True)
    if len(unexplained):
        advice = "set `support: all`" if forbidden is None else "loosen the side information, or set `impossible: drop`"
        _refuse(moves, unexplained[0], f"list the moves that it needs in the source with probability 0, or {advice}")
    # Left free, a state that no visit shows would be bent to explain the noise of the others.
    learnt = np.repeat(moves.visited, len(source.actions))
    prior = normalised(allowed, allowed.data, allowed.data) * (_PRIOR_WEIGHT if method == "pooled" else 0.0)
    found = moves.direct if moves.is_single.all() else _inferred(moves, allowed, paths, starts, prior, learnt, learnt)
    counts = ExpectedCounts(entries.as_matrix("counts", found + seen.tally(apart)) if apart.any() else found)
    counts.observed, counts.gaps = seen.sample(), len(seen.pair)
    return replace(log, counts=counts, rewards=_logged(panel, seen, counts), notes=tuple(notes))


def panel_model(panel: Panel, *, initial: Any = None, terminal: Any = None) -> ParsedModel:
    """The model under which the panel is likeliest."""
    rough = model_from_log(panel.rows, initial=initial, terminal=terminal)
    action = between_action(panel, rough.actions)
    if panel.gaps is None:
        return rough
    moves, notes = PanelTransitions.of(panel, rough), list(rough.notes)
    counts = moves.direct
    if not moves.is_single.all():
        allowed = _plausible(moves)
        paths, starts, unexplained = _prepared(moves, allowed, is_source=False)
        if len(unexplained):
            _refuse(moves, unexplained[0], "list the state under `terminal` if the process ends there")
        # An action that no visit shows in a state is not offered there, unless `between` names it.
        offered = moves.taken | (np.arange(allowed.shape[0]) % len(rough.actions) == action)
        counts = _inferred(moves, allowed, paths, starts, np.zeros(allowed.nnz), np.ones_like(offered), offered)
        notes[-1:] = _notes(moves)
        if unseen := np.count_nonzero((np.diff(counts.indptr) == 0) & np.repeat(~rough.ends, len(rough.actions))):
            notes.append(f"An action is never chosen in a state where the panel lacks it ({unseen:,} pairs).")
    rewards = _means(moves.rewarded(counts), counts)
    listed = Transitions(
        rough.states,
        rough.actions,
        entries.entry_rows(counts),
        counts.indices,
        normalised(counts, counts.data, counts.data),
        None if rewards is None else entries.values_on(counts, rewards, np.nan),
    )
    fitted = model_of(listed, terminal=rough.ends)
    samples = entries.reduce_rows(counts, counts.data)
    return replace(rough, kernel=fitted.kernel, rewards=fitted.rewards, notes=tuple(notes), samples=samples)


def _means(rows: Transitions, counts: csr_array) -> csr_array | None:
    return merged(rows.pair, rows.next_state, None, rows.reward, counts.shape)[1]


def _logged(panel: Panel, moves: PanelTransitions, counts: csr_array) -> LoggedRewards | None:
    rows = moves.rewarded(counts)
    return logged_rewards(rows, _means(rows, counts), panel.rows.minimises)


def _plausible(moves: PanelTransitions) -> csr_array:
    """Without a source: from a state that is ever left, staying, and wherever a gap from it ends under any action."""
    model, size = moves.model, len(moves.model.states)
    state = moves.state
    reach = merged(np.tile(state, 2), np.append(moves.end, state), None, None, (size, size))[0]
    if size <= _FREE_STATES:
        reach = entries.filled(reach, np.diff(reach.indptr) > 0)
    rows = csr_array(reach[np.repeat(np.arange(size), len(model.actions))])
    is_used = np.tile(np.bincount(moves.long.later, minlength=len(model.actions)) > 0, size)
    return entries.selected(rows, entries.spread(rows, is_used | moves.taken))


def _prepared(moves: PanelTransitions, allowed: csr_array, *, is_source: bool) -> tuple[Paths, list[Floats], Ints]:
    """The paths, the kernels to start from, and a gap of each kind that no path explains."""
    paths = paths_for(moves.long, allowed, moves.final, is_exact=moves.gaps.is_exact)
    starts = list(_starts(moves, allowed, is_source))
    return paths, starts, np.sort(moves.examples[paths.flows(starts[0])[0] == 0])


def _starts(moves: PanelTransitions, allowed: csr_array, is_source: bool) -> Iterator[Floats]:
    """The likelihood can have several maxima: staying put and swapping twice look alike after two steps."""
    even = normalised(allowed, np.ones(allowed.nnz), allowed.data)
    rough = entries.values_on(allowed, moves.rough_counts())
    staying = normalised(allowed, rough, even)

    def positive(kernel: Floats) -> Floats:
        # Spread over each step of a long gap, the even share would leave it no likelihood.
        share = min(_EVEN_SHARE, 1 / moves.gaps.length.max())
        return (1 - share) * kernel + share * even

    if is_source:
        source = normalised(allowed, allowed.data, even)
        yield positive((source + normalised(allowed, rough, source)) / 2)
    else:
        yield positive(staying)
    if allowed.shape[1] <= SMALL_STATES:
        leaves = entries.entry_rows(allowed) // len(moves.model.actions) != allowed.indices
        yield positive(normalised(allowed, leaves * (source if is_source else 1.0), even))


def _inferred(
    moves: PanelTransitions,
    allowed: csr_array,
    paths: Paths,
    starts: list[Floats],
    prior: Floats,
    learnt: Bools,
    offered: Bools,
) -> csr_array:
    """The expected counts of the pairs that a visit shows, and of `offered` ones that are passed at least once."""
    direct, is_learnt = entries.values_on(allowed, moves.direct), entries.spread(allowed, learnt)
    counts = Likelihood(allowed, paths, moves.long.weight, direct, prior, is_learnt).expected_counts(starts)
    kept = moves.taken | (offered & (entries.reduce_rows(allowed, counts) > 1 - 1e-9))
    return entries.selected(entries.with_data(allowed, counts), entries.spread(allowed, kept) & (counts > 0))


def _refuse(moves: PanelTransitions, gap: int, advice: str) -> None:
    raise InputError(
        f"{moves.describe(gap)}, which no sequence of possible moves does. Check `step`, `between` and `ends`, "
        f"or {advice}."
    )


def _notes(moves: PanelTransitions) -> list[str]:
    name, lengths = moves.gaps.table.name, moves.gaps.length
    notes = [
        f"{name}: {np.count_nonzero(~moves.is_single):,} of {len(lengths):,} gaps have steps that nobody observed; the "
        f"longest spans {lengths.max():,}. Their moves are inferred, so the counts are expected ones."
    ]
    if (common := int(np.gcd.reduce(lengths))) > 1:
        notes.append(
            f"{name}: every gap is a multiple of {common} steps, and other one-step kernels may fit it as well."
        )
    if moves.reward is not None:
        notes.append(
            f"{name}: rewards and costs come from the gaps of one step, and from pairs whose rows all state the same "
            "one, however long the gap."
        )
    return notes
