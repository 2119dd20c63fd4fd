"""The tables that a reader sees of a result: a bounded number of rows, whatever the model's size."""

from typing import Any

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.case.model import Case
from ibe_opt.decisions.following import is_random
from ibe_opt.parts.labels import Labels
from ibe_opt.pipeline import Assessment, Solution
from ibe_opt.report.coverage import samples_by_pair
from ibe_opt.report.decisions import Changes, likeliest
from ibe_opt.report.figures import Excerpt, chance, number, significant
from ibe_opt.report.summary import supported_digits, value_noun


def named(labels: Labels, indices: Ints) -> list[str]:
    return [labels[index] for index in indices]


def actions_named(case: Case, actions: Ints) -> list[str]:
    """Labels; in a grid world, whose labels are numbers, each with its symbol."""
    labels = named(case.source.actions, actions)
    if case.grid is None:
        return labels
    return [f"{label} {case.grid.symbols[action]}" for label, action in zip(labels, actions, strict=True)]


def rules_named(case: Case, policy: Any, steps: Any, states: Ints) -> list[str]:
    """What the policy does at each of these steps and states: an action, or several with their probabilities."""
    if not is_random(policy):
        return actions_named(case, np.atleast_2d(policy)[steps, states])
    rules = policy.reshape(-1, *case.source.available.shape)[steps, states]
    return [
        ", ".join(
            name + f" {number(share, 2)}" * bool(share < 1)
            for name, share in zip(actions_named(case, np.flatnonzero(rule)), rule[rule > 0], strict=True)
        )
        for rule in rules
    ]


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
    """The first states' decisions; with a horizon, at the first step."""
    mdp = solution.mdp
    if mdp.n_actions == 1:
        return values_excerpt(solution, most)
    deciding = np.flatnonzero(~mdp.terminal)
    shown = deciding[:most]
    actions, case = likeliest(solution.policy)[0, shown], solution.case
    action = "Action" if mdp.horizon is None else "First action"
    columns: dict[str, Any] = {"State": named(mdp.states, shown), action: rules_named(case, solution.policy, 0, shown)}
    words = list(columns)
    if changes is not None and (differs := changes.differs[0, shown]).any():
        words.append(f"{changes.owner}, if other")
        columns[words[-1]] = np.where(differs, rules_named(case, changes.before, 0, shown), "").tolist()
        if solution.decision is not None:
            chances = solution.decision.chance_better[shown]
            columns["Chance better"] = ["" if np.isnan(share) else chance(share) for share in chances]
    columns[value_noun(mdp).capitalize()] = shown_values(solution, shown)
    if solution.estimate is not None:
        columns["Samples"] = solution.estimate.samples[shown, actions]
    return Excerpt.of(columns, len(deciding), words=words)


def changes_excerpt(changes: Changes, most: int) -> Excerpt:
    """The changed decisions that matter most: by their gain, or with a horizon by the steps that they last."""
    mdp, case = changes.solution.mdp, changes.solution.case
    weights = changes.gains if mdp.horizon is None else changes.differs[:, changes.states].sum(axis=0)
    shown = largest(weights, most)
    old, new = changes.old_pairs[shown], changes.new_pairs[shown]
    words: dict[str, Any] = {
        "State": named(mdp.states, changes.states[shown]),
        f"{changes.owner} action": rules_named(case, changes.before, changes.first_steps[shown], changes.states[shown]),
        "New action": actions_named(case, new % mdp.n_actions),
    }
    figures: dict[str, Any] = {}
    if (chances := changes.chances) is not None:
        figures["Chance better"] = list(map(chance, chances[shown]))
    if changes.solution.estimate is not None:
        samples = samples_by_pair(case)
        figures |= {f"Samples, {changes.owner.lower()} action": samples[old], "Samples, new action": samples[new]}
    if mdp.horizon is None:
        gains = weights[shown] if chances is None else significant(weights[shown], 2)
        figures["Saving" if mdp.minimises else "Gain"] = [gain or "tie" for gain in gains]
    else:
        figures |= {"First at step": changes.first_steps[shown], "Steps changed": weights[shown]}
    return Excerpt.of(words | figures, len(weights), words=words)


def moves_excerpt(solution: Solution, most: int) -> Excerpt:
    """The pairs whose rows moved furthest from the source, each with the successor that gained most."""
    estimate = solution.estimate
    assert estimate is not None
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
        "Action": actions_named(solution.case, pairs % mdp.n_actions),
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
