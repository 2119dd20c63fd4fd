"""One state and action in full: its source row, its counts, its estimate and its worst case."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.decisions.schedule import likeliest
from ibe_opt.pipeline import Solution
from ibe_opt.policy import rule_at, shares
from ibe_opt.report.changes import pair_values, planned_rows
from ibe_opt.report.coverage import samples_by_pair
from ibe_opt.report.formatting import Excerpt, chance, number
from ibe_opt.report.summary import baseline_name, describe_blocks, value_noun
from ibe_opt.report.tables import action_names, largest, named

_PROBABILITIES = ("source", "smoothed", "frequency", "estimate", "worst_case", "best_case", "truth")


@dataclass(frozen=True, eq=False)
class Explanation:
    """With a horizon, everything here is of the first step.

    Attributes
    ----------
    columns
        Numbers for each of `successors`.
    action_values
        For each of the state's `actions`: the value of taking it once, then following the policy.
    binding
        For each block of side information that applies here, whether it holds the estimate back.
    """

    solution: Solution
    pair: int
    successors: Ints
    columns: dict[str, Floats]
    actions: Ints
    action_values: Floats
    binding: dict[str, bool]

    @property
    def samples(self) -> Floats:
        """For each of the model's actions."""
        return samples_by_pair(self.solution.case).reshape(self.solution.mdp.available.shape)[self.state]

    @property
    def state(self) -> int:
        return self.pair // self.solution.mdp.n_actions

    @property
    def action(self) -> int:
        return self.pair % self.solution.mdp.n_actions

    @property
    def chosen(self) -> int:
        return int(likeliest(self.solution.policy)[0, self.state])

    @property
    def moved(self) -> float:
        """The total variation between the estimate and the source."""
        return 0.0 if self.solution.estimate is None else float(self.solution.estimate.moved.flat[self.pair])

    @property
    def nature_moves(self) -> float | None:
        """The total variation between the worst case and the planned row; None without ambiguity."""
        if (chosen := self.columns.get(f"{self.solution.run.nature}_case")) is None:
            return None
        planned = self.columns.get("estimate", self.columns["source"])
        return float(np.abs(chosen - planned).sum() / 2)

    @property
    def contradictions(self) -> list[str]:
        return [str(found) for found in self.solution.run.contradictions.found if found.pair == self.pair]

    def facts(self) -> list[tuple[str, str]]:
        rows = []
        if self.solution.estimate is not None:
            rows.append(("Samples", number(self.samples[self.action])))
            rows.append(("Estimate", f"moves {number(self.moved, 4)} of the source's probability"))
        for name, text in describe_blocks(self.solution.case.side_information).items():
            if name in self.binding:
                rows.append(("Bound", f"{text} {'binds' if self.binding[name] else 'does not bind'}"))
        rows += [("Contradiction", text) for text in self.contradictions]
        if self.nature_moves is not None:
            ambiguity = ", ".join(describe_blocks(self.solution.case.ambiguity).values())
            name = f"{self.solution.run.nature.capitalize()} case"
            rows.append((name, f"moves {number(self.nature_moves, 4)} of the probability, under {ambiguity}"))
        if self.solution.case.limits:
            # A state's choice is not judged alone: it may lose, to leave room for another's.
            if self._looks_beaten():
                rows.append(("Decision", "another action is worth more here, but the `limits` count against it"))
        elif (decision := self.solution.decision) is not None:
            baseline = baseline_name(self.solution.case)
            if not np.isnan(share := decision.chance_better[self.state]):
                rows.append(
                    ("Decision", f"this state leaves {baseline}; the chance that this is better is {chance(share)}")
                )
            elif self._looks_beaten():
                rows.append(("Decision", f"keeps {baseline}: the evidence for a change is too weak"))
        return rows

    def _looks_beaten(self) -> bool:
        merits = self.solution.mdp.sign * self.action_values
        return bool(merits.max() > merits[self.actions == self.chosen][0] + 2 * self.solution.error_bound)

    def successors_excerpt(self, most: int) -> Excerpt:
        """The likeliest successors in any column, in the model's order."""
        sizes = np.max([self.columns[name] for name in _PROBABILITIES if name in self.columns], axis=0)
        shown = np.sort(largest(sizes, most))
        if len(shown) < len(sizes):
            shown = shown[sizes[shown] > 0]
        columns: dict[str, Any] = {"Next state": named(self.solution.mdp.states, self.successors[shown])}
        for name, values in self.columns.items():
            cells = [f"{value:.4f}" if value >= 5e-5 else number(value, 1) for value in values[shown]]
            columns[name.replace("_", " ").capitalize()] = cells if name in _PROBABILITIES else values[shown]
        return Excerpt.of(columns, len(sizes), words=["Next state"])

    def actions_excerpt(self, most: int) -> Excerpt:
        """The state's actions: the chosen one, then the best."""
        mdp = self.solution.mdp
        shown = largest(np.where(self.actions == self.chosen, np.inf, mdp.sign * self.action_values), most)
        actions = self.actions[shown]
        columns: dict[str, Any] = {"Action": named(action_names(self.solution.case), actions)}
        columns[f"{'relative ' * mdp.average}{value_noun(mdp)} if taken".capitalize()] = self.action_values[shown]
        if self.solution.estimate is not None:
            columns["Samples"] = self.samples[actions]
        rule = shares(rule_at(self.solution.policy, 0)[self.state : self.state + 1], mdp.n_actions)[0, actions]
        columns[""] = [
            "chosen" if share == 1 else f"chosen, probability {share:.3g}" if share else "" for share in rule
        ]
        return Excerpt.of(columns, len(self.actions), words=["Action", ""])

    def to_dict(self) -> dict[str, Any]:
        solution, mdp = self.solution, self.solution.mdp
        rows = zip(
            named(mdp.states, self.successors), *(values.tolist() for values in self.columns.values()), strict=True
        )
        return {
            "state": mdp.states[self.state],
            "action": mdp.actions[self.action],
            "samples": float(self.samples[self.action]),
            "moved": self.moved,
            "binding": self.binding,
            "contradictions": self.contradictions,
            "successors": [dict(zip(["next_state", *self.columns], row, strict=True)) for row in rows],
            "action_values": dict(zip(named(mdp.actions, self.actions), self.action_values.tolist(), strict=True)),
            "chosen": mdp.actions[self.chosen],
            "method": solution.method,
            "solver": solution.solver,
            "oracle": solution.oracle,
            "notes": list(solution.notes),
        }


def explain(solution: Solution, state: int, action: int) -> Explanation:
    case, mdp, estimate = solution.case, solution.mdp, solution.estimate
    pair, actions = mdp.pair(state, action), np.flatnonzero(mdp.available[state])
    pairs, next_values = state * mdp.n_actions + actions, solution.run.next_values(solution.plan)
    planned = planned_rows(solution, next_values, pairs)
    rows, binding = {"source": case.source.kernel[[pair]]}, {}
    if estimate is not None:
        if case.smoothing:
            rows["smoothed"] = estimate.center.kernel[[pair]]
        rows["count"] = estimate.counts[[pair]]
        if samples := rows["count"].sum():
            rows["frequency"] = rows["count"] / samples
        rows["estimate"] = mdp.kernel[[pair]]
        named_blocks = zip(estimate.binding.items(), case.side_information, strict=True)
        binding = {name: bool(binds.flat[pair]) for (name, binds), block in named_blocks if block.applies(mdp)[pair]}
    if case.ambiguity:
        rows[f"{solution.run.nature}_case"] = planned[pairs == pair]
    if case.truth is not None and case.truth.active[pair]:
        rows["truth"] = case.truth.kernel[[pair]]
    successors = np.unique(np.concatenate([row.indices for row in rows.values()]))
    columns = {name: _at(row, successors) for name, row in rows.items()}
    columns["cost" if mdp.minimises else "reward"] = mdp.sign * mdp.rewards.at(
        np.full(len(successors), pair), successors
    )
    columns[f"next_{'relative_' * mdp.average}{value_noun(mdp)}"] = next_values[successors]
    values = pair_values(solution, next_values, pairs, planned)
    return Explanation(solution, pair, successors, columns, actions, values, binding)


def _at(row: csr_array, successors: Ints) -> Floats:
    pattern = entries.from_parts(np.ones(len(successors)), successors, np.array([0, len(successors)]), row.shape)
    return entries.values_on(pattern, row)
