"""A panel's gaps on a model's states and actions, and what they show without any inference."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.data.logs import arrivals
from ibe_opt.data.panels.paths import OPEN, LongGaps
from ibe_opt.data.panels.reading import Panel
from ibe_opt.data.panels.visits import Gaps
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.transitions import Transitions, merged
from ibe_opt.errors import InputError, suggestion
from ibe_opt.parts import spelling
from ibe_opt.parts.labels import Labels


def between_action(panel: Panel, actions: Labels) -> int | None:
    """The action that `between` names; None for the last visit's."""
    if panel.between in (None, "same"):
        return None
    if (found := int(spelling.positions([str(panel.between)], actions)[0])) < 0:
        advice = suggestion(str(panel.between), ["same", *actions])
        raise InputError(f"`between` is {panel.between!r}, but the model has no such action. {advice}")
    return found


@dataclass(frozen=True, eq=False)
class PanelTransitions:
    """Each of `gaps` takes `pair`, then the action `later`, and ends in the state `end`. NaN is no `reward`.

    `final` (S,) marks the states that no unobserved step leaves.
    """

    model: ParsedModel
    gaps: Gaps
    pair: Ints
    later: Ints
    end: Ints
    reward: Floats | None
    final: Bools

    @classmethod
    def of(cls, panel: Panel, model: ParsedModel) -> "PanelTransitions":
        gaps, rows = panel.gaps, panel.rows
        assert gaps is not None
        listed, action = rows.transitions(model.states, model.actions), between_action(panel, model.actions)
        later = listed.pair % len(model.actions) if action is None else np.full(len(listed.pair), action)
        if (known := gaps.acting >= 0).any():
            later[known] = gaps.table.only("action").select(gaps.acting[known]).indices("action", model.actions)
        kept = ~model.ends[listed.pair // len(model.actions)]
        end, reward = arrivals(rows, listed, model)[kept], None if listed.reward is None else listed.reward[kept]
        final = model.ends | np.isin(np.arange(len(model.states)), spelling.positions(panel.final, model.states))
        if gaps.is_exact and not final.any():
            raise InputError("`ends: exact` tells of terminal states, and there are none. List them under `terminal`.")
        return cls(model, gaps.select(kept), listed.pair[kept], later[kept], end, reward, final)

    def select(self, kept: Bools) -> "PanelTransitions":
        own = {name: getattr(self, name)[kept] for name in ("pair", "later", "end")}
        reward = None if self.reward is None else self.reward[kept]
        return replace(self, gaps=self.gaps.select(kept), reward=reward, **own)

    @property
    def state(self) -> Ints:
        return self.pair // len(self.model.actions)

    @cached_property
    def is_single(self) -> Bools:
        """The gaps that show one step."""
        return (self.gaps.length == 1) & ~self.gaps.is_open

    @cached_property
    def direct(self) -> csr_array:
        return self.tally(self.is_single)

    @cached_property
    def _distinct(self) -> tuple[Ints, Ints]:
        """One of each kind of long gap, and the number of its kind."""
        chosen = np.flatnonzero(~self.is_single)
        keys = np.array(
            [part[chosen] for part in (self.pair, self.later, self.gaps.length, self.end, self.gaps.is_open)]
        )
        order = np.lexsort(keys)
        first = np.flatnonzero(np.diff(keys[:, order], prepend=-1).any(axis=0))
        return chosen[order[first]], np.diff(first, append=len(order))

    @property
    def examples(self) -> Ints:
        """A gap for each of `long`."""
        return self._distinct[0]

    def are_like(self, gaps: Ints) -> Bools:
        """The gaps of the same kinds as these."""
        keys = np.array([self.pair, self.later, self.gaps.length, self.end, self.gaps.is_open])
        kinds = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
        return np.isin(kinds, kinds[gaps])

    @cached_property
    def long(self) -> LongGaps:
        at, times = self._distinct
        end = np.where(self.gaps.is_open[at], OPEN, self.end[at])
        return LongGaps(self.pair[at], self.later[at], self.gaps.length[at], end, times.astype(np.float64))

    @property
    def visited(self) -> Bools:
        """(S,): the states that some visit shows."""
        return np.bincount(np.append(self.state, self.end), minlength=len(self.model.states)) > 0

    @property
    def taken(self) -> Bools:
        """(S·A,): the pairs that some visit shows."""
        return np.bincount(self.pair, minlength=self.model.kernel.shape[0]) > 0

    def tally(self, chosen: Bools | Ints) -> csr_array:
        """(S·A, S): the chosen gaps, each as if it were one step."""
        return merged(self.pair[chosen], self.end[chosen], None, None, self.model.kernel.shape)[0]

    def jumps(self, chosen: Bools | Ints) -> csr_array:
        """(S·A, S): each chosen gap's move, under its first action and its later one."""
        pairs = np.append(self.pair[chosen], self.state[chosen] * len(self.model.actions) + self.later[chosen])
        return merged(pairs, np.tile(self.end[chosen], 2), None, None, self.model.kernel.shape)[0]

    def rough_counts(self) -> csr_array:
        """(S·A, S): as if each gap had stayed where it began, and moved at most once."""
        state, waited = self.state, self.gaps.length - 1.0
        pairs = np.concatenate([self.pair, state * len(self.model.actions) + self.later])
        weights = np.append(np.ones(len(state)), waited)
        return merged(pairs, np.append(self.end, state), weights, None, self.model.kernel.shape)[0]

    def sample(self) -> csr_array:
        """(S·A, S): one-step transitions that are a fair sample of each pair's.

        A dated ending always shows in its own step, and any other move only if a visit happens to follow at once, so
        the one-step gaps hold too many endings. But every gap shows whether its first step ended. So go through each
        pair's gaps, ids in random order, and for each that did not end at once take one of the other one-step moves,
        until those run out.
        """
        # Where `ends` is not exact, a long gap that ends shows that endings wait for a visit like any other move.
        if not self.gaps.is_exact and (self.final[self.end] & ~self.is_single).any():
            return self.direct
        ids = self.gaps.table.coded("id")
        # Files are often sorted by outcome.
        rank = np.empty(len(ids.texts), dtype=np.int64)
        rank[np.argsort(ids.texts)] = np.random.default_rng(0).permutation(len(rank))
        order = np.lexsort((rank[ids.codes[self.gaps.before]], self.pair))
        pair, is_single = self.pair[order], self.is_single[order]
        ended = is_single & self.final[self.end[order]]
        went_on: Ints = np.cumsum(~ended) - ~ended
        earlier = went_on - went_on[np.searchsorted(pair, pair)]
        available = np.bincount(pair, is_single & ~ended)[pair]
        return self.tally(order[is_single & (~ended | (earlier <= available))])

    def rewarded(self, counts: csr_array) -> Transitions:
        """The single steps whose reward the rows give, among the moves of `counts`.

        On a longer gap a reward may be one step's or the total. It is one step's if all of its pair's agree although
        their gaps differ in length, or are 0.
        """
        model, direct = self.model, self.gaps.is_direct
        if (reward := self.reward) is None:
            return Transitions(model.states, model.actions, self.pair[:0], self.end[:0], None)
        stated = ~np.isnan(reward)

        def least_and_range(values: Floats) -> tuple[Floats, Floats]:
            least, most = np.full((2, counts.shape[0]), np.nan)
            np.fmin.at(least, self.pair[stated], values[stated])
            np.fmax.at(most, self.pair[stated], values[stated])
            return least, most - least

        rate, variation = least_and_range(reward)
        is_rate = (variation == 0) & ((least_and_range(self.gaps.length.astype(np.float64))[1] > 0) | (rate == 0))
        steady = entries.selected(counts, entries.spread(counts, is_rate))
        pairs = entries.entry_rows(steady)
        pair, end = np.append(self.pair[direct], pairs), np.append(self.end[direct], steady.indices)
        return Transitions(model.states, model.actions, pair, end, None, np.append(reward[direct], rate[pairs]))

    def describe(self, gap: int) -> str:
        """Opens a message."""
        states, gaps = self.model.states, self.gaps
        end = "one that is not terminal" if gaps.is_open[gap] else f"state {states[self.end[gap]]}"
        return (
            f"{gaps.table.locate(gaps.before[gap])}: this row's id goes from state {states[self.state[gap]]} to {end} "
            f"in {gaps.length[gap]:,} steps"
        )
