"""What can be said of a case before planning: its mistakes, what its log covers, and what its log contradicts."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ibe_opt import planning
from ibe_opt.errors import InputError, problems_of
from ibe_opt.pipeline import Run
from ibe_opt.report.coverage import BANDS, Coverage, samples_by_pair
from ibe_opt.report.formatting import Excerpt, percent
from ibe_opt.report.tables import named


@dataclass(frozen=True, eq=False)
class Checkup:
    """`problems` are the mistakes that show only once the model, the log and the blocks meet."""

    run: Run
    problems: list[str]
    notes: list[str]

    @classmethod
    def of(cls, run: Run) -> "Checkup":
        problems: list[str] = []
        try:
            mdp, notes = run.mdp, run.notes
        except InputError as error:
            mdp, notes = run.case.source, run.case_notes
            problems += error.problems
        problems += problems_of(run.check_chances)
        try:
            if run.ambiguity:
                # One answer of nature's shows a set that is empty, not linear, or beyond the chosen solver.
                planning.worst_case(
                    mdp, np.zeros(mdp.n_states), run.ambiguity, nature=run.nature, **run.planning_options
                )
            if run.case.limits:
                run.limited_plan(mdp)
        except InputError as error:
            problems += error.problems
        return cls(run, problems, [*notes, *run.contradictions.notes])

    @property
    def coverage(self) -> Coverage | None:
        case = self.run.case
        return None if case.counts is None else Coverage.of(samples_by_pair(case)[case.source.active])

    def excerpts(self, most: int) -> list[Excerpt]:
        """The pairs by their number of samples, and the first that have none."""
        if (coverage := self.coverage) is None:
            return []
        mdp = self.run.case.source
        shares = [percent(count / max(coverage.pairs, 1)) for count in coverage.bands]
        bands = Excerpt.of({"Samples": BANDS, "Pairs": coverage.bands, "Share": shares}, len(BANDS), words=["Samples"])
        unseen = (mdp.active & (samples_by_pair(self.run.case) == 0)).reshape(mdp.available.shape)
        states = np.flatnonzero(unseen.any(axis=1))
        actions = (named(mdp.actions, np.flatnonzero(row)) for row in unseen[states[:most]])
        columns = {
            "State": named(mdp.states, states[:most]),
            "Actions without data": [", ".join(names[:most] + ["…"] * (len(names) > most)) for names in actions],
        }
        return [bands, Excerpt.of(columns, len(states), words=columns)] if len(states) else [bands]

    def to_dict(self) -> dict[str, Any]:
        mdp, coverage = self.run.case.source, self.coverage
        contradictions = [
            {
                "block": found.block,
                "state": mdp.states[found.pair // mdp.n_actions],
                "action": mdp.actions[found.pair % mdp.n_actions],
                "p_value": found.p_value,
                "message": str(found),
            }
            for found in self.run.contradictions.found
        ]
        return {
            "problems": self.problems,
            "coverage": coverage and asdict(coverage) | {"bands": dict(zip(BANDS, coverage.bands, strict=True))},
            "contradictions": contradictions,
            "step": self.run.case.step,
            "oracle": self.run.case.oracle,
            "notes": self.notes,
        }
