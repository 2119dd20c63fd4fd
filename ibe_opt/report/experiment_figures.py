"""Which figures an experiment gets, and what each shows."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import pandas as pd

from ibe_opt.experiments.design import Design
from ibe_opt.report.drawing import drawn
from ibe_opt.report.experiment_runs import ShownRuns
from ibe_opt.report.plots import Panel, curves
from ibe_opt.report.sensitivity import sweep_charts
from ibe_opt.theory import evaluation_error_bound

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS, MOST_SWEEPS = 12, 6
# With more curves than this, the baselines get panels of their own.
_MOST_CURVES = 9


@dataclass(frozen=True, eq=False)
class NamedFigure:
    """A figure that has yet to be drawn. `name` is the stem of its files."""

    name: str
    title: str
    caption: str
    draw: Callable[[], Figure]


@dataclass(frozen=True)
class _Measure:
    title: str
    column: str
    label: str
    caption: str
    log: bool = False
    by_radius: bool = True


def _measures(noun: str) -> dict[str, _Measure]:
    """`noun` is value or cost."""
    return {
        "value": _Measure(
            f"{noun.capitalize()} in the true target",
            "value",
            noun,
            f"The {noun} of each method's policy in the truth; at a radius, its worst case around the truth.",
        ),
        "regret": _Measure(
            "Regret",
            "regret",
            "regret",
            "The gap to the truth's optimal policy. It is 0 where every seed's policy is optimal.",
            log=True,
        ),
        "kernel_error": _Measure(
            "Error of the estimated transitions",
            "kernel_error",
            "mean total variation",
            "The distance from the truth's rows, averaged over the pairs.",
            log=True,
            by_radius=False,
        ),
        "held_out": _Measure(
            "Likelihood of the held-out transitions",
            "held_out_log_likelihood",
            "log-likelihood a transition",
            "Higher is better. A probability below one in a million counts as that.",
            by_radius=False,
        ),
        "policy_changes": _Measure(
            "Decisions that differ from the source's",
            "policy_changes",
            "states with another action",
            "Against the source's optimal policy without ambiguity.",
        ),
        "seconds": _Measure("Time", "seconds", "seconds", "To fit and plan, on one core.", log=True),
    }


def figure_names(design: Design) -> list[str]:
    """The stems of the figures that this design may get."""
    chosen = design.keys.figures
    if chosen is None:
        known = design.setup.case.truth is not None
        chosen = ["value", "regret", "kernel_error", "held_out"] if known else ["held_out", "policy_changes"]
    sweeps = [_sweep_name(column) for column in (*design.varied, "radius")]
    sweeps += [_sweep_name(column, "sensitivity") for column in design.swept if design.is_sensitivity]
    return list(dict.fromkeys([*chosen, *sweeps, *(["fisher"] if design.keys.fisher else [])]))


def _sweep_name(column: str, kind: str = "by") -> str:
    return f"{kind}_" + re.sub(r"[^A-Za-z0-9]+", "_", column)[:80]


@dataclass(frozen=True, eq=False)
class Figures:
    """Chooses the figures that say something about these runs."""

    shown: ShownRuns

    def sensitivity(self, key: str) -> NamedFigure:
        title, settings = f"Planned {self.shown.noun}", list(islice(self.shown.sweeps(key), MOST_SWEEPS + 1))
        stacks = [
            sweep_charts(sweeps, ", ".join(filter(None, (title, setting))), self.shown.interval)
            for setting, sweeps in settings[:MOST_SWEEPS]
        ]
        caption = "A switch lies somewhere between two values that were tried, and is drawn halfway."
        caption += f" These are the first {MOST_SWEEPS} settings." * (len(settings) > MOST_SWEEPS)
        title = f"{title} and policy by {key}"
        return NamedFigure(
            _sweep_name(key, "sensitivity"), title, caption, lambda: drawn(stacks, self.shown.results.design.title)
        )

    def others(self) -> Iterator[NamedFigure]:
        wanted, measures = figure_names(self.shown.results.design), _measures(self.shown.noun)
        main = self.shown.dimensions[0] if self.shown.dimensions else "samples"
        for name in filter(measures.__contains__, wanted):
            column, is_asked_for = measures[name].column, bool(self.shown.results.design.keys.figures)
            if self.shown.has(column) and (
                is_asked_for or (self.shown.compares_methods and self.shown.moves(column, main))
            ):
                yield self._figure(name, measures[name], main)
        if "error_bound" in wanted and self.shown.has("max_kernel_error"):
            yield from self._error_bound(main)
        for column in self.shown.dimensions[1:] if self.shown.dimensions[:1] != ["radius"] else ["radius"]:
            measure, has_points = (
                self._sweep(column, measures),
                column != "radius" or self.shown.rows[column].nunique() > 2,
            )
            if has_points and self.shown.compares_methods and self.shown.moves(measure.column, column):
                yield self._figure(_sweep_name(column), measure, column)
        if (information := self.shown.results.information) is not None and len(information):
            yield self._fisher(information)

    def _sweep(self, column: str, measures: dict[str, _Measure]) -> _Measure:
        if not self.shown.has("value"):
            measure = measures[
                "held_out" if column != "radius" and self.shown.has("held_out_log_likelihood") else "policy_changes"
            ]
        elif column == "radius":
            noun = self.shown.noun
            caption = (
                f"The plain {noun} in the truth of the policy planned at each radius: what caution gains or loses."
            )
            measure = _Measure("", "plain_value", f"plain {noun}", caption)
        else:
            measure = replace(measures["regret"], log=False, caption="The gap to the truth's optimal policy.")
        return replace(measure, title=f"How much {'the robust radius' if column == 'radius' else column} matters")

    def _figure(self, name: str, measure: _Measure, x: str) -> NamedFigure:
        rows = self.shown.rows.dropna(subset=measure.column)
        others = [
            column for column in self.shown.dimensions if column != x and (measure.by_radius or column != "radius")
        ]
        if not measure.by_radius and x != "radius":
            # Each estimate counts once, however many radii it was planned at.
            rows = rows.drop_duplicates(["method", "scenario", "samples", "seed"])
        split = rows["method"].nunique() > _MOST_CURVES and rows["baseline"].nunique() > 1 and measure.by_radius
        panels = []
        for title, part in self.shown.groups(rows, others):
            levels = self._optimum(part) if measure.column == "value" else {}
            panel = self._panel(part, x, measure.column, title, measure.label, measure.log)
            for side, chosen in _sides(part) if split else [("", part)]:
                panels.append(replace(panel, rows=chosen, title=", ".join(filter(None, (title, side))), levels=levels))
        share_y = "row" if split else measure.column == "policy_changes"
        return self._assembled(name, measure.title, measure.caption, panels, share_y=share_y)

    def _panel(self, rows: pd.DataFrame, x: str, y: str, title: str, label: str, log_y: bool) -> Panel:
        positive = rows[x][rows[x] > 0] if pd.api.types.is_numeric_dtype(rows[x]) else rows[x][:0]
        log_x = len(positive) > 0 and positive.max() >= 20 * positive.min()
        x_label = {"samples": self.shown.unit, "radius": "robust radius"}.get(x, x)
        return Panel(rows, x, y, "method", title, x_label, label, log_x, log_y)

    def _assembled(self, name: str, title: str, caption: str, panels: list[Panel], **options: Any) -> NamedFigure:
        if len(panels) > MOST_PANELS:
            caption += f" These are the first {MOST_PANELS} of {len(panels):,} panels; summary.csv has all."
        oracles = [name for label, name in self.shown.names.items() if name != label]
        seeds = "splits of one log" if self.shown.splits_a_log else "seeds"
        defaults: dict[str, Any] = {
            "order": list(self.shown.names.values()),
            "dashed": oracles,
            "title": f"{self.shown.results.design.title}: {title.lower()[:1]}{title[1:]}",
            # A shaded band would be mistaken for the value's uncertainty.
            "whiskers": self.shown.splits_a_log,
            "note": f"Means over the {seeds}, with their 95% intervals",
        }
        options = defaults | options
        if len(panels) == 1:
            options["size"] = (7.5, 4.0)
        return NamedFigure(name, title, caption, lambda: curves(panels[:MOST_PANELS], **options))

    def _optimum(self, rows: pd.DataFrame) -> dict[str, float]:
        optima = rows["optimal_value"].unique()
        return {"optimum": float(optima[0])} if len(optima) == 1 else {}

    def _error_bound(self, x: str) -> Iterator[NamedFigure]:
        rows, scenarios = (
            self.shown.rows[~self.shown.rows["baseline"]].dropna(subset=["max_kernel_error", "value_error"]),
            self.shown.results.design.scenarios,
        )
        truths = {number: scenarios[number].setup.case.truth for number in rows["scenario"].unique()}
        factors = {number: float(evaluation_error_bound(truth, 1.0)) for number, truth in truths.items() if truth}
        rows = rows.assign(bound=rows["max_kernel_error"] * rows["scenario"].map(factors))
        panels = [
            self._panel(part, x, column, ", ".join(filter(None, (title, side))), label, True)
            for title, part in islice(
                self.shown.groups(rows, [each for each in self.shown.dimensions if each != x]), MOST_PANELS
            )
            for column, side, label in (("value_error", "error", "largest gap in value"), ("bound", "bound", ""))
        ]
        caption = (
            "Left: the policy's largest loss over the states. Right: the bound on it from the estimate's largest "
            "error in total variation. The bound assumes the same rewards and successors in estimate and truth, and a "
            "total_variation ball."
        )
        if panels:
            yield self._assembled("error_bound", "Error against its bound", caption, panels, share_y="row")

    def _fisher(self, information: pd.DataFrame) -> NamedFigure:
        titles = {
            "least_information": "least trace of the Fisher information",
            "inverse": "its inverse",
            "cramer_rao_bound": "trace of the Cramér–Rao bound",
        }
        panels = [
            Panel(information, "samples", column, "knowledge", title, "samples of the row", "", log_x=True, log_y=True)
            for column, title in titles.items()
        ]
        caption = "For one row of the truth, with and without knowledge of the first moments of the next state's index."
        return self._assembled(
            "fisher", "Information in the samples", caption, panels, columns=3, size=(3.3, 3.0), order=(), note=""
        )


def _sides(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The estimators; and the baselines, beside the best estimator with an oracle and the best without."""
    estimators = rows[~rows["baseline"]]
    regrets = estimators.dropna(subset="regret").groupby(["oracle", "method"])["regret"].mean()
    best = [method for _, method in regrets.groupby(level="oracle").idxmin()]
    return [("estimators", estimators), ("baselines", rows[rows["baseline"] | rows["method"].isin(best)])]
