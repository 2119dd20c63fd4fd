"""The tables that a reader sees of a result: a bounded number of rows, whatever the model's size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.case.model import Case
from ibe_opt.decisions.schedule import likeliest
from ibe_opt.mdp import MDP
from ibe_opt.parts.labels import Labels
from ibe_opt.pipeline import Assessment, Solution
from ibe_opt.policy import rule_at
from ibe_opt.report.changes import Changes
from ibe_opt.report.coverage import samples_by_pair
from ibe_opt.report.formatting import Excerpt, chance, number, significant
from ibe_opt.report.policies import rules_named, rules_over_time
from ibe_opt.report.summary import supported_digits, value_noun

if TYPE_CHECKING:
    from ibe_opt.estimation import Estimate


def named(labels: Labels | Sequence[str], indices: Ints) -> list[str]:
    """For a few of many labels, quicker than `Labels.take`."""
    return [labels[index] for index in indices]


def action_names(case: Case) -> list[str]:
    """Labels; in a grid world, whose labels are numbers, each with its symbol."""
    labels = list(case.source.actions)
    return labels if case.grid is None else list(map("{} {}".format, labels, case.grid.symbols))


def shown_values(result: Assessment, states: Ints) -> Any:
    values = result.values[states]
    return values if result.decision is None else significant(values, supported_digits(result))


def largest(sizes: Floats, most: int) -> Ints:
    """The positions of the `most` largest sizes, largest first; equal ones in their own order."""
    return np.argsort(-sizes, kind="stable")[:most]


def values_excerpt(result: Assessment, most: int) -> Excerpt:
    deciding = np.flatnonzero(~result.mdp.terminal)
    shown = deciding[:most]
    columns: dict[str, Any] = {
        "State": named(result.mdp.states, shown),
        value_noun(result.mdp).capitalize(): shown_values(result, shown),
    }
    return Excerpt.of(columns, len(deciding), words=["State"])


def policy_excerpt(solution: Solution, changes: Changes | None, most: int) -> Excerpt:
    """The first states' decisions. With a horizon, the figures are those of the first step."""
    mdp = solution.mdp
    if mdp.n_actions == 1:
        return values_excerpt(solution, most)
    deciding = np.flatnonzero(~mdp.terminal)
    shown, names = deciding[:most], action_names(solution.case)
    columns: dict[str, Any] = {
        "State": named(mdp.states, shown),
        "Action": rules_over_time(solution.policy, shown, names),
    }
    words = list(columns)
    if changes is not None and (differs := changes.differs[:, shown].any(axis=0)).any():
        words.append(f"{changes.owner}, if other")
        columns[words[-1]] = np.where(differs, rules_over_time(changes.before, shown, names), "").tolist()
        if (chances := changes.chances) is not None:
            by_state = dict(zip(shown[differs], chances, strict=False))
            columns["Chance better"] = [chance(by_state[state]) if state in by_state else "" for state in shown]
    columns[value_noun(mdp).capitalize()] = shown_values(solution, shown)
    if solution.estimate is not None:
        columns["Samples"] = solution.estimate.samples[shown, likeliest(rule_at(solution.policy, 0)[shown])[0]]
    return Excerpt.of(columns, len(deciding), words=words)


def changes_excerpt(changes: Changes, most: int) -> Excerpt:
    """The changed decisions that matter most: by their gain, or else by the steps that they last."""
    solution = changes.solution
    mdp, case, names = solution.mdp, solution.case, action_names(solution.case)
    # Under limits a change is not judged alone: it may lose, to leave room for another.
    has_gains = mdp.horizon is None and not case.limits
    weights = changes.gains if has_gains else changes.differs[:, changes.states].sum(axis=0)
    shown = largest(weights, most)
    steps, states = changes.first_steps[shown], changes.states[shown]
    words: dict[str, Any] = {
        "State": named(mdp.states, states),
        f"{changes.owner} action": rules_named(changes.before, steps, states, names),
        "New action": rules_named(solution.policy, steps, states, names),
    }
    figures: dict[str, Any] = {}
    if (chances := changes.chances) is not None:
        figures["Chance better"] = list(map(chance, chances[shown]))
    if solution.estimate is not None:
        old, new = (samples_by_pair(case)[pairs[shown]] for pairs in (changes.old_pairs, changes.new_pairs))
        figures |= {f"Samples, {changes.owner.lower()} action": old, "Samples, new action": new}
    if has_gains:
        gains = weights[shown] if chances is None else significant(weights[shown], 2)
        figures["Saving" if mdp.minimises else "Gain"] = [gain or "tie" for gain in gains]
    elif mdp.horizon is not None:
        figures |= {"First at step": steps, "Steps changed": weights[shown]}
    return Excerpt.of(words | figures, len(weights), words=words)


def decisions_excerpt(solution: Solution, changes: Changes | None, most: int) -> Excerpt:
    """The policy if it fits, and otherwise its changes, if it has any."""
    if np.count_nonzero(~solution.mdp.terminal) > most and changes and len(changes.states):
        return changes_excerpt(changes, most)
    return policy_excerpt(solution, changes, most)


def transitions_excerpt(mdp: MDP, most: int) -> Excerpt:
    possible = np.flatnonzero((mdp.kernel.data > 0) & entries.spread(mdp.kernel, mdp.active))
    shown = possible[:most]
    pairs, arrivals = entries.rows_of(mdp.kernel, shown), mdp.kernel.indices[shown]
    words: dict[str, Any] = {"State": named(mdp.states, pairs // mdp.n_actions)}
    words |= {"Action": named(mdp.actions, pairs % mdp.n_actions)} if mdp.n_actions > 1 else {}
    words |= {"Next state": named(mdp.states, arrivals)}
    paid = {"Cost" if mdp.minimises else "Reward": mdp.sign * mdp.rewards.at(pairs, arrivals)}
    return Excerpt.of(words | {"Probability": mdp.kernel.data[shown]} | paid, len(possible), words=words)


def moves_excerpt(estimate: Estimate, actions: Sequence[str], most: int) -> Excerpt:
    """The pairs whose rows moved furthest from the source, each with the successor that gained most."""
    mdp, moved = estimate.mdp, estimate.moved.ravel()
    total = int(np.count_nonzero(moved > 1e-9))
    pairs = largest(moved, min(most, total))
    gainers = []
    for pair in pairs:
        row = slice(*mdp.kernel.indptr[pair : pair + 2])
        before, after = estimate.center.kernel.data[row], mdp.kernel.data[row]
        at = np.argmax(after - before)
        gainers.append(f"{mdp.states[mdp.kernel.indices[row][at]]}: {number(before[at], 3)} → {number(after[at], 3)}")
    columns: dict[str, Any] = {
        "State": named(mdp.states, pairs // mdp.n_actions),
        "Action": [actions[action] for action in pairs % mdp.n_actions],
        "Next state that gained most": gainers,
        "Moved": [f"{distance:.3f}" for distance in moved[pairs]],
        "Samples": estimate.samples.ravel()[pairs],
    }
    if any(binds.flat[pairs].any() for binds in estimate.binding.values()):
        binding = estimate.binding.items()
        columns["Held back by"] = [", ".join(name for name, binds in binding if binds.flat[pair]) for pair in pairs]
    if mdp.n_actions == 1:
        del columns["Action"]
    return Excerpt.of(columns, total, words=set(columns) - {"Moved", "Samples"})
