"""Gives a reward to the moves for which the model states none: the log's, or else that of a rule.

The rule is the user's `unlisted_rewards`, or one that the known rewards show. A single successor shows nothing:
in a deterministic model every reward depends on the state and action alone, whatever it is really paid for.
"""

from dataclasses import replace
from typing import get_args

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import check_choice
from ibe_opt.parts.logged import LoggedRewards
from ibe_opt.parts.rewards import Origin, Rewards, Unlisted

NO_REWARDS = "No rewards or costs are given, so every reward is 0."


def settled(origin: Origin, kernel: csr_array, active: Bools) -> Rewards:
    """Each move's reward: as stated, else as logged, else by rule, else NaN."""
    stated, logged = origin.stated, origin.logged
    if origin.unlisted is not None:
        check_choice("unlisted_rewards", origin.unlisted, get_args(Unlisted))
    if logged is not None:
        logged = logged.where(entries.spread(logged.means, active))
        if origin.table is not None:
            logged = logged.where(np.isnan(origin.table.on(logged.means)))
        origin = replace(origin, logged=logged if logged.means.nnz else None)
    if stated.is_empty and origin.logged is None:
        return Rewards(np.zeros(len(active)), settled_from=origin)
    if stated.cover(active):
        return stated if origin.logged is None and origin.table is None else replace(stated, settled_from=origin)
    new = None if logged is None else logged.where(np.isnan(stated.on(logged.means)))
    known = stated if new is None or not new.means.nnz else stated.over(Rewards(listed=new.means))
    if origin.unlisted is None:
        rule = _inferred(origin.examples, new, kernel, active)
    else:
        rule = declared(origin.unlisted, known, kernel, active)
    if rule.has_rule and not known.has_rule and known.listed is not None:
        # The planners are quickest where a rule alone says it all.
        listed = known.listed
        exceptions = entries.selected(listed, entries.spread(listed, active) & (listed.data != rule.on(listed)))
        known = Rewards(listed=exceptions if exceptions.nnz else None)
    return replace(known.over(rule), settled_from=origin)


def declared(unlisted: Unlisted, known: Rewards, kernel: csr_array, active: Bools) -> Rewards:
    """The worst `known` reward of each pair, of each next state, or of all."""
    if unlisted == "worst":
        extremes = known.extremes(active)
        return Rewards() if extremes is None else Rewards(np.full(len(active), extremes[0]))
    pattern = _with_listed_moves(kernel, known)
    values = np.where(entries.spread(pattern, active), known.on(pattern), np.nan)
    if unlisted == "pair":
        return Rewards(entries.reduce_rows(pattern, values, np.fmin, np.nan))
    by_arrival = np.full(kernel.shape[1], np.nan)
    np.fmin.at(by_arrival, pattern.indices, values)
    return Rewards(by_arrival=by_arrival)


def followed(examples: csr_array) -> Rewards:
    """The rules that all of `examples` follow, if only by accident."""
    pairs, states = examples.shape
    by_pair = _rule(entries.entry_rows(examples), examples.data, pairs)
    return Rewards(by_pair, _rule(examples.indices, examples.data, states))


def remarks(rewards: Rewards, source: csr_array, counts: csr_array | None, active: Bools, minimises: bool) -> list[str]:
    """What was not taken from the model, among the moves of the `source` kernel and of the log."""
    origin, word, notes = rewards.origin, "cost" if minimises else "reward", []
    if rewards.settled_from is None or rewards.are_absent:
        return []
    if (logged := origin.logged) is not None and counts is not None:
        logged = logged.where(entries.values_on(logged.means, counts) > 0)
        expected = origin.stated.on(logged.means)
        if used := np.count_nonzero(np.isnan(expected)):
            negated = ", negated" if logged.minimises != minimises else ""
            notes.append(f"The {word}s of {used:,} transitions are the log's means{negated}.")
        if differing := np.count_nonzero(gaps := logged.shortfalls(expected)):
            notes.append(
                f"On {differing:,} transitions the log's {word}s differ from the model's, by up to "
                f"{np.abs(gaps).max():.3g}. The plan uses the model's; to use the log's, take those out of the model."
            )
    if origin.stated.cover(active):
        return notes
    moves = entries.selected(source, source.data > 0)
    moves = moves if counts is None else entries.widened(moves, entries.selected(counts, counts.data > 0))
    open_moves = np.isnan(origin.stated.on(moves)) & entries.spread(moves, active)
    if origin.logged is not None:
        open_moves &= np.isnan(entries.values_on(moves, origin.logged.means, np.nan))
    if count := np.count_nonzero(~np.isnan(rewards.on(entries.selected(moves, open_moves)))):
        how = (
            "the one that all others of its state and action, or all others into its next state, have"
            if origin.unlisted is None
            else f"one by `unlisted_rewards: {origin.unlisted}`"
        )
        notes.append(f"No {word} is stated for {count:,} transitions. Each gets {how}.")
    return notes


def _with_listed_moves(pattern: csr_array, rewards: Rewards) -> csr_array:
    pattern = pattern if rewards.listed is None else entries.widened(pattern, rewards.listed)
    return pattern if rewards.fallback is None else _with_listed_moves(pattern, rewards.fallback)


def _inferred(examples: csr_array | None, new: LoggedRewards | None, kernel: csr_array, active: Bools) -> Rewards:
    """The rule that the model's `examples` show and the log's `new` transitions do not refute."""
    if examples is not None:
        examples = entries.selected(examples, entries.spread(examples, active))
    rule = Rewards() if examples is None else _shown(examples, kernel, active)
    if new is None or not new.means.nnz:
        return rule
    expected = rule.on(new.means)
    is_refuted = new.shortfalls(expected).any()
    if new.is_noisy:
        return Rewards() if is_refuted else rule
    if not is_refuted and not np.isnan(expected).any():
        return rule
    together = Rewards(listed=examples).with_listed(new.means).listed
    return _shown(together, kernel, active)


def _shown(examples: csr_array, kernel: csr_array, active: Bools) -> Rewards:
    """The one rule that `examples` single out. Where both fit, a move gets only a reward on which they agree."""
    rules = followed(examples)
    pair_is_tested = np.diff(examples.indptr).max() > 1
    if rules.by_arrival is None:
        return rules if pair_is_tested else Rewards()
    if rules.by_pair is None:
        return rules
    if pair_is_tested and (examples.data == examples.data[0]).all():
        unstated = np.isnan(entries.values_on(kernel, examples, np.nan)) & entries.spread(kernel, active)
        # One reward for everything; unless it is a list of the moves that pay, with the rest left out.
        if not unstated.any():
            return Rewards(rules.by_pair)
    return rules


def _rule(keys: Ints, rewards: Floats, size: int) -> Floats | None:
    """The reward of each key, if the key alone decides it."""
    rule = np.full(size, np.nan)
    rule[keys] = rewards
    return rule if np.array_equal(rule[keys], rewards) else None
