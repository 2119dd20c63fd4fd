"""What each kind of result shows of itself: a few facts, short tables, and charts. See `display.Displayed`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.errors import InputError, check_choice
from ibe_opt.report import answer, comparison, forecast, model_charts, summary, tables
from ibe_opt.report.changes import Changes
from ibe_opt.report.charts import Chart, Dots, Histogram, Series
from ibe_opt.report.formatting import Excerpt, chance, counted, number
from ibe_opt.report.page import render
from ibe_opt.report.policies import rules_over_time
from ibe_opt.report.shift import Shift
from ibe_opt.report.summary import Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ibe_opt.mdp import MDP

Tables = list[tuple[str, Excerpt]]
_MOST_ROWS, _MOST_NOTES = 10, 3


@dataclass(frozen=True, eq=False)
class View:
    result: Any

    def facts(self) -> Rows:
        """The most telling first."""
        return []

    def tables(self) -> Tables:
        return []

    def charts(self) -> list[Chart]:
        return []

    def gist(self) -> str:
        return "; ".join(f"{name} {' '.join(text.split())}" for name, text in self.facts()[:2] if text)

    def figures(self) -> dict[str, Callable[[], Figure]]:
        from ibe_opt.report.drawing import drawn

        return {"summary": lambda: drawn([[chart] for chart in charts])} if (charts := self.charts()) else {}

    def html(self) -> str:
        shown = {"title": type(self.result).__name__, "facts": self.facts(), "tables": self.tables()}
        return render("view.html", notes=self.result.notes, most_notes=_MOST_NOTES, **shown)

    def plot(self, name: str | None) -> Figure:
        from matplotlib import pyplot

        if not (figures := self.figures()):
            raise InputError(
                f"This {type(self.result).__name__} has nothing to draw. See its `to_frame()` and `notes`."
            )
        check_choice("name", name := name or next(iter(figures)), figures)
        figure = figures[name]()
        return pyplot.figure(FigureClass=lambda **_: figure)  # type: ignore[arg-type]


def _by_state(mdp: MDP, policy: Any, **figures: Any) -> Tables:
    """The first states that are not terminal: what the policy does there, and each of `figures` (S,)."""
    deciding = np.flatnonzero(~mdp.terminal)
    shown = deciding[:_MOST_ROWS]
    words: dict[str, Any] = {"State": mdp.states.take(shown)}
    if policy is not None and mdp.n_actions > 1:
        words["Action"] = rules_over_time(policy, shown, list(mdp.actions))
    columns = {name.capitalize(): np.asarray(column)[shown].tolist() for name, column in figures.items()}
    return [("", Excerpt.of(words | columns, len(deciding), words=words))]


def _last_rows(frame: Any) -> Excerpt:
    words = [name for name in frame if frame[name].dtype.kind not in "fiu"]
    return Excerpt.of(frame.tail(_MOST_ROWS).to_dict("list"), len(frame), words=words)


class _Model(View):
    def facts(self) -> Rows:
        outcomes = [("Outcomes", ", ".join(self.result.outcomes))]
        return [*summary.model_rows(self.result), *outcomes, ("Transitions", number(self.result.kernel.nnz))]

    def tables(self) -> Tables:
        return [("", tables.transitions_excerpt(self.result, _MOST_ROWS))]

    def charts(self) -> list[Chart]:
        return model_charts.kernel_charts(self.result)


class _Case(View):
    def facts(self) -> Rows:
        return summary.case_rows(self.result)

    def gist(self) -> str:
        return f"{summary.describe_model(self.result.source)}; log: {dict(self.facts())['Log']}"

    def charts(self) -> list[Chart]:
        return model_charts.kernel_charts(self.result.source)


class _Estimate(View):
    def gist(self) -> str:
        fit = self.result
        return f"{fit.method}, from {counted(fit.samples.sum(), 'transition')}; {summary.describe_model(fit.mdp)}"

    def facts(self) -> Rows:
        fit = self.result
        log = ("Log", str(summary.Coverage.of(fit.samples.ravel()[fit.mdp.active])))
        method = ("Method", summary.describe_estimation(fit))
        return [("Model", summary.describe_model(fit.mdp)), log, *summary.surprise_rows(fit), method]

    def tables(self) -> Tables:
        moves = tables.moves_excerpt(self.result, list(self.result.mdp.actions), _MOST_ROWS)
        return [("Where it moved furthest from the source", moves)]

    def charts(self) -> list[Chart]:
        return [model_charts.moves_chart(self.result)]


class _Values(View):
    """A plan, or an evaluation, which has no policy."""

    def facts(self) -> Rows:
        result, mdp = self.result, self.result.mdp
        value = (summary.value_noun(mdp).capitalize(), number(result.value) + summary.each_step(mdp))
        solver = ("Solver", f"{result.solver}, numerical error at most {number(result.error_bound, 2)}")
        return [value, *summary.outcome_rows(result, mdp), *summary.model_rows(mdp), solver]

    def tables(self) -> Tables:
        mdp = self.result.mdp
        return _by_state(mdp, getattr(self.result, "policy", None), **{summary.value_noun(mdp): self.result.values})

    def charts(self) -> list[Chart]:
        return model_charts.value_charts(self.result.mdp, self.result.values, getattr(self.result, "policy", None))


class _Decision(View):
    def facts(self) -> Rows:
        decision, mdp = self.result, self.result.plan.mdp
        rows = summary.figure_rows(summary.expected_figures(decision), mdp)
        if not np.isnan(decision.chance_of_gain):
            rows.append(("Chance of a gain", chance(decision.chance_of_gain)))
        if decision.baseline is not None and mdp.n_actions > 1:
            changed = int(np.count_nonzero(~np.isnan(decision.chance_better_by_step).all(axis=0)))
            rows.append(
                ("Policy", f"leaves the baseline in {changed:,} of {counted(int((~mdp.terminal).sum()), 'state')}")
            )
        return [*rows, *summary.outcome_rows(decision, mdp, decision.confidence), *summary.model_rows(mdp)]

    def tables(self) -> Tables:
        decision, mdp = self.result, self.result.plan.mdp
        figures = {f"{summary.value_noun(mdp)} in the estimate": decision.plan.values}
        if decision.switches and not decision.limits:
            # At the first step that differs, and only as far as the table goes.
            chances = decision.chance_better_by_step[:, : np.searchsorted((~mdp.terminal).cumsum(), _MOST_ROWS) + 1]
            firsts = (steps[~np.isnan(steps)][:1] for steps in chances.T)
            figures["chance better"] = ["".join(map(chance, first)) for first in firsts]
        return _by_state(mdp, decision.policy, **figures)

    def charts(self) -> list[Chart]:
        return [*filter(None, [answer.histogram(self.result)]), *_Values(self.result.plan).charts()]


class _Assessment(View):
    def gist(self) -> str:
        return "; ".join(f"{name} {' '.join(text.split())}" for name, text in summary.value_rows(self.result)[:2])

    def facts(self) -> Rows:
        return summary.result_rows(self.result)

    def tables(self) -> Tables:
        return [("", tables.values_excerpt(self.result, _MOST_ROWS))]

    def charts(self) -> list[Chart]:
        spread = self.result.decision and answer.histogram(self.result.decision)
        return [*filter(None, [spread]), *_Values(self.result.evaluation).charts()]


class _Solution(_Assessment):
    def facts(self) -> Rows:
        return answer.solution_rows(self.result, Changes.of(self.result))

    def tables(self) -> Tables:
        return [("", tables.decisions_excerpt(self.result, Changes.of(self.result), _MOST_ROWS))]

    def charts(self) -> list[Chart]:
        solution, grid = self.result, self.result.case.grid
        shift, charts = Shift.of(solution, Changes.of(solution)), super().charts()
        if grid is not None and len(grid.layers) == 1:
            charts[-1] = model_charts.grid_chart(solution.plan, grid)
        return [shift.chart(), *charts] if shift else charts


class _Certificate(View):
    def facts(self) -> Rows:
        name, figure, meaning = summary.certified_bound(self.result)
        assumed = [("" if at else "Assuming", text) for at, text in enumerate(self.result.assumptions)]
        return [(name, f"{figure} ({meaning})"), ("Start", summary.describe_start(self.result.mdp)), *assumed]

    def tables(self) -> Tables:
        return [] if self.result.values is None else _by_state(self.result.mdp, None, bound=self.result.values)

    def charts(self) -> list[Chart]:
        if self.result.values is None:
            return []
        return model_charts.value_charts(self.result.mdp, self.result.values, None, self.facts()[0][0])


class _Episodes(View):
    def facts(self) -> Rows:
        return self.result.summary_rows()

    def charts(self) -> list[Chart]:
        result, noun = self.result, "cost" if self.result.minimises else "value"
        ends = result.interval or (result.value, result.value)
        series = Series(noun, [result.value, result.plug_in], [ends[0], np.nan], [ends[1], np.nan])
        spread = Histogram.of(f"Each episode's estimate of the {noun}", result.estimates, result.value, ends)
        return [
            Dots(noun.capitalize(), [result.estimator.replace("_", " "), "plug-in"], [series]),
            *filter(None, [spread]),
        ]


class _Comparison(View):
    def gist(self) -> str:
        return f"{self.result.best} is the best of {len(self.result.policies)}"

    def facts(self) -> Rows:
        return [("Finding", comparison.headline(self.result)), ("Start", summary.describe_start(self.result.mdp))]

    def tables(self) -> Tables:
        return comparison.tables(self.result)

    def charts(self) -> list[Chart]:
        # One policy alone has no differences to draw.
        first, noun = self.result.policies[0], summary.value_noun(self.result.mdp).capitalize()
        series = Series(noun, [first.value.value], *([end] for end in first.value.interval or ()))
        return [*comparison.charts(self.result)] or [Dots(noun, [first.name], [series])]


class _Forecast(View):
    def gist(self) -> str:
        sizes = {"step": self.result.steps, "state": len(self.result.shares), "draw": self.result.draws}
        return ", ".join(counted(size, noun) for noun, size in sizes.items())

    def facts(self) -> Rows:
        return [("Covers", forecast.headline(self.result)), ("Start", summary.describe_start(self.result.mdp))]

    def tables(self) -> Tables:
        return forecast.tables(self.result)

    def charts(self) -> list[Chart]:
        return [*forecast.charts(self.result)]


class _Experiment(View):
    def facts(self) -> Rows:
        runs = f"{len(self.result.scenario_numbers):,}, of which {len(self.result.failures):,} failed"
        return [("Experiment", self.result.design.title), ("Runs", runs)]

    def tables(self) -> Tables:
        from ibe_opt.report.experiment_runs import ShownRuns
        from ibe_opt.report.experiment_tables import short_tables

        return list(islice(short_tables(ShownRuns(self.result)), 3))

    def figures(self) -> dict[str, Callable[[], Figure]]:
        from ibe_opt.report.experiment_figures import Figures
        from ibe_opt.report.experiment_runs import ShownRuns

        figures, whole_log = Figures(ShownRuns(self.result)), self.result.whole_log
        charts = [*map(figures.sensitivity, whole_log.keys if whole_log else ()), *figures.others()]
        return {chart.name: chart.draw for chart in charts}


class _Study(View):
    def facts(self) -> Rows:
        rows = self.result.training
        return [("Methods", ", ".join(rows["method"].unique())), ("Seeds", number(rows["seed"].nunique()))]

    def tables(self) -> Tables:
        return [(f"Mean {self.result.measure}, with its 95% interval", _last_rows(self.result.summary()))]

    def figures(self) -> dict[str, Callable[[], Figure]]:
        from ibe_opt.report.meta import learning_curves

        return {"learning_curves": lambda: learning_curves(self.result)}


# By name, so that showing a plan does not load the libraries of a study.
_VIEWS = {
    "MDP": _Model,
    "Case": _Case,
    "Estimate": _Estimate,
    "Plan": _Values,
    "Evaluation": _Values,
    "Decision": _Decision,
    "Assessment": _Assessment,
    "Solution": _Solution,
    "Certificate": _Certificate,
    "EpisodeEvaluation": _Episodes,
    "Comparison": _Comparison,
    "Forecast": _Forecast,
    "Results": _Experiment,
    "MetaResults": _Study,
}


def view_of(result: Any) -> View:
    return next(_VIEWS[cls.__name__] for cls in type(result).__mro__ if cls.__name__ in _VIEWS)(result)
