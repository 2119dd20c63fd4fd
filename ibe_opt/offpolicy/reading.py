"""Reads logged episodes, and refuses those that cannot have happened."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.data.headers import Columns
from ibe_opt.data.missing import Missing, as_missing, null_cells, spelt_missing
from ibe_opt.data.opening import open_table
from ibe_opt.data.reading import read_table
from ibe_opt.data.table import Table
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP, check_mdp
from ibe_opt.offpolicy import unused_columns
from ibe_opt.offpolicy.episodes import Episodes
from ibe_opt.offpolicy.layout import Layout
from ibe_opt.offpolicy.panel_episodes import is_panel, panel_table
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.spelling import END, as_seen

_REQUIRED = ("episode", "state")
_OPTIONAL = ("next_state", "step", "reward", "cost", "terminated", "truncated", "propensity", "domain", "count")
_PAID = ("reward", "cost")
_ROUNDING = 1e-6
# Enough steps to tell a column of costs from one of rewards.
_SIGN_SAMPLE = 20_000


def read_episodes(
    episodes: Any,
    mdp: MDP,
    *,
    columns: Columns | None = None,
    where: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    step: str | float | None = None,
    ends: str | None = None,
    date_format: str | None = None,
    empty_action: str | None = None,
) -> Episodes:
    """Read a table with one row a step, in any order; a panel of id, time, state and action; or a local Minari dataset.

    Parameters
    ----------
    episodes
        A CSV, Excel or Parquet file, a data frame, a Minari dataset or its folder.
    mdp
        Gives the labels, the actions of each state and the terminal states.
    missing
        Spellings of a missing state or action; by default the usual ones, such as NA, that the model lacks as labels.
        An episode is cut short before its first step with such a cell.
    step, ends, date_format, empty_action
        As beside a case's `panel`. Each id is an episode, which is cut short before its first unobserved step.
    """
    check_mdp("mdp", mdp)
    columns = columns or {}
    required, optional = (
        (_REQUIRED, (*_OPTIONAL, "action")) if mdp.n_actions == 1 else ((*_REQUIRED, "action"), _OPTIONAL)
    )
    timing = {
        key: value
        for key, value in {"step": step, "ends": ends, "date_format": date_format, "empty_action": empty_action}.items()
        if value is not None
    }
    if hasattr(episodes, "iterate_episodes") or (isinstance(episodes, str | os.PathLike) and Path(episodes).is_dir()):
        from ibe_opt.offpolicy.minari_datasets import minari_table

        table = minari_table(episodes, required, optional, columns, where)
    else:
        expected = (*required, "id", "time")
        opened = open_table(episodes, expected, columns=columns, encoding=encoding, decimal=decimal, sheet=sheet)
        if is_panel(opened, columns):
            table = panel_table(opened, mdp, columns=columns, where=where, missing=missing, **timing)
            # What is left of a panel has no missing cells.
            timing, missing = {}, ()
        else:
            table = read_table(opened, required, optional, columns=columns, where=where)
    if timing:
        raise InputError(
            f"`{next(iter(timing))}` applies to a panel, and {table.name} is a table of episodes. Remove it."
        )
    if not len(table):
        raise InputError(f"{table.name} holds no steps. Give episodes, or evaluate the policy in the model alone.")
    if mdp.n_actions > 1:
        unused_columns.check_propensities(table)
    if "count" in table:
        advice = "Give each episode its own rows, or, if this does not count episodes, add `columns: {count: null}`."
        table.refuse("count", table.numbers("count", empty=True) > 1, advice)
    table.encode(*(name for name in ("episode", "terminated", "truncated") if name in table))
    return _Reader(table, mdp, as_missing(missing)).episodes()


class _Reader:
    """Works on arrays in the order of episode and step; `order` leads back to the table's rows."""

    def __init__(self, table: Table, mdp: MDP, missing: Missing) -> None:
        self.table, self.mdp, self.missing, self.notes = table, mdp, missing, list(table.notes)
        self.closing: Table | None = None
        # A column that is named for one of the outcomes is not all that a step paid.
        own = None if mdp.objective else "cost" if mdp.minimises else "reward"
        self.paid = [name for name in _PAID if name in table and (name == own or name not in mdp.outcomes)]
        self.names, episode = _episode_numbers(table, missing)
        self.layout = Layout(np.bincount(episode))
        self.order = _order(table, episode, self.layout, self.names)
        unused_columns.check_outcomes(table, self.order, self.layout)
        unused_columns.check_times(table, self.order, self.layout)
        visited = self._indices("state", mdp.states)
        if "next_state" in table:
            self.states, self.next_states = visited, self._indices("next_state", mdp.states)
        else:
            self.states, self.next_states = np.delete(visited, self.layout.last), np.delete(visited, self.layout.first)
            self._set_closing_rows_aside()
        self.actions = self._indices("action", mdp.actions) if "action" in table else np.zeros_like(self.states)
        self.flagged = self._ending("terminated")
        self._ending("truncated")
        if min(self.states.min(), self.actions.min(), self.next_states.min()) < 0:
            self._cut_before_missing_cells()

    def _indices(self, column: str, labels: Labels) -> Ints:
        """Each row's position among `labels`; −1 where it is missing."""
        table = self.table
        absent = spelt_missing(table, column, self.missing, labels) | null_cells(table, column, self.missing, labels)
        if not absent.any():
            return table.indices(column, labels)[self.order]
        found = np.full(len(table), -1)
        found[~absent] = table.select(~absent).indices(column, labels)
        return found[self.order]

    def _blank(self, table: Table, column: str) -> Bools:
        labels = self.mdp.actions if column == "action" else None
        return table.empty(column) | spelt_missing(table, column, self.missing, labels)

    def _set_closing_rows_aside(self) -> None:
        """Without `next_state`, each episode closes with a row of its final state, which is no step."""
        table, closing = self.table, self.order[self.layout.last]
        self.closing = table.select(closing)
        column = next((name for name in ("action", "reward", "cost") if name in table), "reward")
        acting = closing[~self._blank(self.closing, column)] if column in table else closing
        if len(acting):
            unused = f" (unused: {', '.join(table.unused[:20])})" if table.unused else ""
            raise InputError(
                f"{table.locate(acting.min())}: without a column `next_state`, nothing says where this episode's last "
                f"step led. Add it, name it with `columns: {{next_state: HEADER}}`{unused}, or close each episode "
                f"with a row that has its final `state` and an empty `{column}`."
            )
        if (alone := self.layout.lengths == 1).any():
            raise InputError(f"{table.locate(closing[alone].min())}: this episode has no step. Remove its row.")
        for name in filter(table.__contains__, _PAID):
            filled = self.closing.select(~self._blank(self.closing, name))
            paid = np.nan_to_num(filled.numbers(name, empty=True)) != 0
            filled.refuse(name, paid, "This row closes its episode and is no step. Move that to the step that paid it.")
        self._keep(np.delete(self.order, self.layout.last), self.layout.lengths - 1)

    def _keep(self, rows: Ints, lengths: Ints) -> None:
        self.table, self.order, self.layout = self.table.select(rows), np.arange(len(rows)), Layout(lengths)

    def _cut_before_missing_cells(self) -> None:
        """What follows a gap cannot be weighted or dated, so the episode counts as truncated there."""
        layout, table = self.layout, self.table
        if (lost := self.flagged & (self.next_states[layout.last] < 0)).any():
            raise InputError(
                f"{table.locate(self.order[layout.last[lost]].min())}: the state in which this episode ends is "
                "missing. Give it one, such as a terminal state of the model."
            )
        absent = (self.states < 0) | (self.actions < 0) | (self.next_states < 0)
        lengths = np.minimum.reduceat(np.where(absent, layout.step, layout.spread(layout.lengths)), layout.first)
        kept, whole = layout.step < layout.spread(lengths), lengths == layout.lengths
        opening = f"{table.locate(self.order[absent].min())}: a state or action of this step is missing"
        if not kept.any():
            raise InputError(f"{opening}, as in every episode's first. Fill those in, or correct `missing`.")
        self.notes.append(
            f"{opening}. {np.count_nonzero(~whole):,} episodes are cut short before such a step, which leaves out "
            f"{np.count_nonzero(~kept):,} steps. That assumes that cells go missing whatever happened."
        )
        self.states, self.actions, self.next_states = self.states[kept], self.actions[kept], self.next_states[kept]
        self.names, self.flagged = self.names[lengths > 0], (self.flagged & whole)[lengths > 0]
        self._keep(self.order[kept], lengths[lengths > 0])

    def episodes(self) -> Episodes:
        mdp, last, next_states = self.mdp, self.layout.last, self.next_states
        pairs = self.states.astype(np.intp) * mdp.n_actions + self.actions
        self._check_path(self.states, pairs, next_states)
        if mdp.states[-1] == END:
            ended = self.flagged if "terminated" in self.table else self._ended_by_the_model(pairs[last])
            next_states[last[ended & ~mdp.terminal[next_states[last]]]] = mdp.n_states - 1
        return Episodes(
            self.layout,
            mdp.n_actions,
            pairs,
            next_states.astype(np.intp),
            self._rewards(pairs, next_states),
            self._propensities(),
            self.flagged | mdp.terminal[next_states[last]],
            self._from_source(),
            self.names,
            tuple(self.notes),
            logged_costs="cost" in self.paid,
        )

    def _ended_by_the_model(self, pairs: Ints) -> Bools:
        """(E,): the last steps that surely end their episode, in a model whose moves, not its states, end them."""
        mdp, last = self.mdp, self.layout.last
        chances = entries.reduce_rows(mdp.kernel, mdp.kernel.data * (mdp.kernel.indices == mdp.n_states - 1))[pairs]
        sure = chances > 1 - _ROUNDING
        if (unsure := (chances > 0) & ~sure & ~mdp.terminal[self.next_states[last]]).any():
            raise InputError(
                f"{self.table.locate(self.order[last[unsure]].min())}: in the model this state and action may end the "
                "episode, and the log does not say whether they did. Add a `terminated` column."
            )
        return sure

    def _refuse(self, column: str, wrong: Bools, advice: str) -> None:
        if wrong.any():
            raise InputError(f"{self.table.describe(column, self.order[wrong].min())}{advice}")

    def _ending(self, column: str) -> Bools:
        """(E,): a flag that only an episode's last step may have."""
        if column not in self.table:
            return np.zeros(len(self.layout), dtype=bool)
        flags = self.table.flags(column)[self.order]
        at_end = flags[self.layout.last]
        flags[self.layout.last] = False
        self._refuse(
            column, flags, ", but the episode has later steps. Give them another `episode`, or clear the flag."
        )
        if self.closing is not None:
            filled = ~self._blank(self.closing, column)
            at_end[filled] |= self.closing.select(filled).flags(column)
        return at_end

    def _check_path(self, states: Ints, pairs: Ints, next_states: Ints) -> None:
        mdp = self.mdp
        if (inactive := ~mdp.active[pairs]).any():
            advice = ", which is terminal in the model. End the episode before it, or take it out of `terminal`."
            self._refuse("state", mdp.terminal[states], advice)
            self._refuse("action", inactive, ", which this state lacks in the model. Correct it, or add its rows.")
        broken = next_states[:-1] != states[1:]
        broken[self.layout.last[:-1]] = False
        if broken.any():
            at = int(np.argmax(broken))
            raise InputError(
                f"{self.table.describe('state', self.order[at + 1])}, but the step before "
                f"({self.table.locate(self.order[at])}) led to {mdp.states[next_states[at]]!r}. "
                "Correct one of them, or start another `episode` here."
            )

    def _rewards(self, pairs: Ints, next_states: Ints) -> Floats:
        table, mdp = self.table, self.mdp
        if len(self.paid) > 1:
            raise InputError(
                f"{table.name} has both `reward` and `cost`. Drop one, such as by `columns: {{cost: null}}`."
            )
        if not self.paid:
            rewards = mdp.rewards.at(pairs, next_states)
            named = "next_state" if "next_state" in table else "state"
            advice = ", and this move's reward is stated nowhere. Log `reward`, or state `unlisted_rewards`."
            self._refuse(named, np.isnan(rewards), advice)
            return self._with_logged_outcomes(rewards, pairs, next_states)
        name, other, sign = ("reward", "cost", 1.0) if "reward" in self.paid else ("cost", "reward", -1.0)
        rewards = sign * table.numbers(name)[self.order]
        sample = slice(None, None, 1 + len(pairs) // _SIGN_SAMPLE)
        stated = mdp.rewards.at(pairs[sample], next_states[sample])
        as_named, as_other = np.nansum(np.abs(stated - rewards[sample])), np.nansum(np.abs(stated + rewards[sample]))
        if sign == mdp.sign or as_other >= as_named:
            return rewards
        if as_other > _ROUNDING * as_named:
            raise InputError(
                f"{table.name}: the column `{name}` is nearer to the model's {other}s than to their negatives. Call it "
                f"`{other}` if it holds {other}s; otherwise negate it and call it `{other}`."
            )
        self.notes.append(f"{table.name}: the column `{name}` holds the model's {other}s, and is read as {other}s.")
        return -rewards

    def _with_logged_outcomes(self, rewards: Floats, pairs: Ints, next_states: Ints) -> Floats:
        """The model's `rewards`, in which a logged `reward` or `cost` that is an outcome replaces the model's."""
        table, mdp = self.table, self.mdp
        logged = [name for name in _PAID if name in table]
        for name in filter(mdp.objective.get, logged):
            surplus = table.numbers(name)[self.order] - mdp.outcomes[name].at(pairs, next_states)
            rewards = rewards + mdp.objective[name] * surplus
        self.notes.append(
            f"{table.name}: the column `{logged[0]}` is read as that outcome. The rest of each reward is the model's."
            if logged
            else f"{table.name} has no `reward` or `cost`, so the model's are used."
        )
        return rewards

    def _propensities(self) -> Floats:
        if "propensity" not in self.table:
            return np.full(len(self.table), np.nan)
        given = self.table.numbers("propensity", empty=True)
        advice = "Give the logged action's probability, above 0 and at most 1, or leave the cell empty."
        self.table.refuse("propensity", (given <= 0) | (given > 1 + _ROUNDING), advice)
        return given[self.order]

    def _from_source(self) -> Bools:
        if "domain" not in self.table:
            return np.zeros(len(self.layout), dtype=bool)
        return _in_source(self.table)[self.order[self.layout.first]]


def _in_source(table: Table) -> Bools:
    coded = table.coded("domain")
    texts = [text.casefold() for text in coded.texts]
    table.refuse("domain", coded.having([text not in ("source", "target") for text in texts]), "Give source or target.")
    return coded.having([text == "source" for text in texts])


def _episode_numbers(table: Table, missing: Missing) -> tuple[np.ndarray, Ints]:
    """The episodes' names, in an order that does not depend on the rows', and each row's position among them."""
    coded = table.coded("episode")
    texts = list(map(as_seen, coded.texts))
    nameless = table.empty("episode") | spelt_missing(table, "episode", missing, None)
    table.refuse("episode", nameless, "Give each row its episode. If that is its name, add `missing: []`.")
    ordered = sorted(sorted(dict.fromkeys(texts)), key=len)
    position = dict(zip(ordered, range(len(ordered)), strict=True))
    names, numbers = np.array(ordered, dtype=object), np.array([position[text] for text in texts])
    if "domain" not in table:
        return names, numbers[coded.codes]
    # Each domain may number its episodes from the start.
    keys = 2 * numbers[coded.codes] + _in_source(table)
    used = np.bincount(keys) > 0
    return names[np.flatnonzero(used) // 2], (np.cumsum(used) - 1)[keys]


def _order(table: Table, episode: Ints, layout: Layout, names: np.ndarray) -> Ints:
    """The rows by episode and step. Without `step`, each episode's rows are in order already."""
    if "step" not in table:
        return np.argsort(episode, kind="stable")
    steps = table.numbers("step")
    table.refuse("step", steps != np.floor(steps), "Number each episode's steps 0, 1, 2 and so on.")
    start = steps.min()
    if (steps - start < layout.lengths[episode]).all():
        order = np.full(len(steps), -1)
        order[layout.first[episode] + (steps - start).astype(np.intp)] = np.arange(len(steps))
        if order.min() >= 0:
            return order
    order = np.lexsort((steps, episode))
    at = int(np.argmax(steps[order] - start != layout.step))
    row, expected = order[at], start + layout.step[at]
    opening = f"{table.describe('step', row)}, but episode {names[episode[row]]}"
    if steps[row] < expected:
        raise InputError(
            f"{opening} has that step already ({table.locate(order[at - 1])}). Drop one, or rename its episode."
        )
    domain = ", give all its rows one `domain`" if "domain" in table else ""
    raise InputError(
        f"{opening} has no step {expected:.0f}. Each row is one step of the model, numbered from {start:.0f}: add the "
        f"missing rows{domain}, or end the episode before the gap."
    )
