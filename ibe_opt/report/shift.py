"""How the value moved from the source's: first by the change of environment, then by the change of policy."""

from dataclasses import dataclass

import numpy as np

from ibe_opt.decisions import intervals
from ibe_opt.errors import InputError
from ibe_opt.pipeline import Solution
from ibe_opt.report.changes import Changes
from ibe_opt.report.charts import Dots, Series
from ibe_opt.report.formatting import number, supported
from ibe_opt.report.summary import baseline_name, each_step, value_noun


@dataclass(frozen=True, eq=False)
class Shift:
    """The baseline in the source, the baseline in the target, and there the new policy, if it differs.

    All are plain values, without ambiguity. The first has no interval, and without draws none has.
    """

    solution: Solution
    values: list[float]
    ends: list[tuple[float, float]]

    @classmethod
    def of(cls, solution: Solution, changes: Changes | None) -> "Shift | None":
        """None without a target, or where a value is unbounded."""
        run, mdp, decision = solution.run, solution.mdp, solution.decision
        if solution.estimate is None or (baseline := run.baseline) is None:
            return None
        switches = bool(changes and len(changes.states))
        try:
            is_planned = run.case.baseline is None and not run.case.limits
            values = [(run.source_plan if is_planned else run.evaluate(run.case.source, baseline)).value]
            if decision is None:
                values += [run.evaluate(mdp, baseline).value] * switches
                values += [run.evaluate(mdp, solution.policy).value if run.ambiguity else solution.value]
        except InputError:
            return None
        ends = [(value, value) for value in values]
        if decision is not None:
            if switches:
                # Taken from the gain, so that the two moves add up.
                values.append(decision.value - mdp.sign * decision.gain)
                with np.errstate(invalid="ignore"):
                    draws = mdp.sign * decision.value_draws - decision.gain_draws
                    span = np.clip(intervals.interval(draws, decision.confidence), *intervals.attainable(mdp))
                ends.append((min(mdp.sign * span), max(mdp.sign * span)))
            values, ends = [*values, decision.value], [*ends, decision.value_interval]
        return cls(solution, values, ends) if np.isfinite(values).all() else None

    @property
    def figures(self) -> list[str]:
        """`values`, as precisely as the target's are known."""
        if self.solution.decision is None:
            return [number(value) for value in self.values]
        spans = [self.values[0] - self.values[1] + np.array(self.ends[1]), *self.ends[1:]]
        return [supported(value, *ends)[0] for value, ends in zip(self.values, spans, strict=True)]

    def __str__(self) -> str:
        mdp, (source, kept, *new) = self.solution.mdp, self.figures
        subject = "the chain" if mdp.n_actions == 1 else baseline_name(self.solution.case)
        verb = "costs" if mdp.minimises else "is worth"
        text = f"{subject.capitalize()} {verb} {source}{each_step(mdp)} in the source. "
        text += f"In the target, expect {kept}{_change(*self.values[:2])}"
        return text + (f", and {new[0]} with the new policy." if new else ".")

    def chart(self) -> Dots:
        old = "" if len(self.values) == 2 else ", policy unchanged"
        places = ["In the source", f"In the target{old}", "In the target, new policy"][: len(self.values)]
        series = Series("", self.values, *zip(*self.ends, strict=True))
        return Dots(value_noun(self.solution.mdp).capitalize(), places, [series])


def _change(before: float, after: float) -> str:
    if not (before > 0 and after > 0) or abs(after / before - 1) < 0.005:
        return ""
    if after > 3 * before:
        return f" ({number(after / before, 2)} times as much)"
    return f" ({abs(after / before - 1):.0%} {'more' if after > before else 'less'})"
