"""Puts a case's table of rewards over the source's own, and hands both to the rules with the log's."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.data.keyed import KEYS, Keyed, key_checks
from ibe_opt.data.logs import Log
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.reading import read_table
from ibe_opt.data.transitions import merged, stated_entries
from ibe_opt.errors import also_checking
from ibe_opt.parts.reward_rules import remarks, settled
from ibe_opt.parts.rewards import Origin, Rewards, Unlisted
from ibe_opt.strictness import is_strict


@dataclass(frozen=True, eq=False)
class RewardTable:
    name: str
    numbers: Keyed
    minimises: bool

    def rewards(self, model: ParsedModel, wanted: list[csr_array], support: str) -> Rewards:
        """To be maximised. A table keyed by the next state and one more column is spelt out on `wanted` moves."""
        numbers = self.numbers
        rewards = Rewards(numbers.by_pair(), numbers.by_arrival(), numbers.listed())
        if rewards.is_empty:
            pattern = self._one_move_a_row(model)
            for moves in wanted:
                pattern = entries.widened(pattern, moves)
            pattern = entries.filled(pattern, model.active) if support == "all" else pattern
            rewards = Rewards(listed=stated_entries(pattern, numbers.at(entries.entry_rows(pattern), pattern.indices)))
        return -rewards if self.minimises else rewards

    def _one_move_a_row(self, model: ParsedModel) -> csr_array:
        """So that no row of the table is missed in the search for a rule, or for the worst reward."""
        n_actions, active = len(model.actions), model.active.reshape(len(model.states), -1)
        key, arrivals = np.divmod(self.numbers.keys, len(model.states))
        if "state" in self.numbers.sizes:
            pairs = key * n_actions + active.argmax(axis=1)[key]
        else:
            pairs = active.argmax(axis=0)[key] * n_actions + key
        return merged(pairs, arrivals, None, None, model.kernel.shape)[0]


def read_reward_table(source: Any, model: ParsedModel, column: str, *, notes: list[str], **options: Any) -> RewardTable:
    """A table of `column`, which is reward or cost."""
    table = read_table(source, (column,), KEYS, **options)
    notes += table.notes
    with also_checking(*key_checks(table, model.states, model.actions)):
        values = table.numbers(column, empty=True)
    numbers = Keyed.of(table, column, values, model.states, model.actions)
    if "state" in table and is_strict():
        advice = (
            "That state is terminal, so nothing is paid in it. To pay on entering it, key the table by `next_state` "
            "too; to pay in every step there, take the state out of `terminal`; otherwise make this 0."
        )
        table.refuse(column, model.ends[table.indices("state", model.states)] & (np.nan_to_num(values) != 0), advice)
    return RewardTable(table.name, numbers, column == "cost")


def with_rewards(
    parsed: ParsedModel,
    table: RewardTable | None = None,
    log: Log | None = None,
    support: str = "possible",
    also: csr_array | None = None,
    unlisted: Unlisted | None = None,
) -> ParsedModel:
    """`parsed`, with a reward for its own transitions, the log's and those of `also`, wherever there is one."""
    logged, counts = (None, None) if log is None else (log.rewards, log.counts)
    own = Rewards() if parsed.rewards is None else -parsed.rewards if parsed.minimises else parsed.rewards
    origin = replace(own.origin, unlisted=unlisted or own.origin.unlisted, logged=logged)
    if table is None and origin.stated.is_empty and logged is None and unlisted is None:
        return parsed
    minimises = (table or (logged if origin.stated.is_empty else None) or parsed).minimises
    notes, active = list(parsed.notes), parsed.active
    if table is not None:
        wanted = [moves for moves in (parsed.kernel, counts, logged and logged.means, also) if moves is not None]
        top = table.rewards(parsed, wanted, support)
        left = np.count_nonzero(np.isnan(top.on(parsed.kernel)) & entries.spread(parsed.kernel, active))
        if left and not origin.stated.is_empty:
            word, negated = "cost" if minimises else "reward", ", negated" if parsed.minimises != minimises else ""
            notes.append(f"{table.name} has no {word} for {left:,} transitions, which keep the source's{negated}.")
            origin = replace(origin, stated=top.over(origin.stated), examples=_examples(origin, top), table=top)
        else:
            origin = replace(origin, stated=top, examples=top.listed, table=top)
    rewards = settled(origin, parsed.kernel, active)
    notes += remarks(rewards, parsed.kernel, counts, active, minimises)
    return replace(parsed, rewards=-rewards if minimises else rewards, minimises=minimises, notes=tuple(notes))


def _examples(source: Origin, table: Rewards) -> csr_array | None:
    """The source's examples with the table's. A change to some of a pair's moves is an exception, and no example."""
    own = source.examples
    if own is None or table.listed is None:
        return table.listed if own is None else own
    changed = entries.values_on(own, table.listed, np.nan)
    in_part = entries.spread(own, entries.reduce_rows(own, np.isnan(changed)) > 0)
    return table.with_listed(entries.with_data(own, np.where(in_part, own.data, changed))).listed
