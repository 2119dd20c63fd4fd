"""An experiment's summary tables, figures and page."""

import base64
import json
from collections.abc import Mapping
from itertools import islice
from typing import Any

import pandas as pd

from ibe_opt.experiments.design import Design
from ibe_opt.experiments.study import CHANGES, Results
from ibe_opt.report import experiment_tables as tables
from ibe_opt.report.experiment_figures import MOST_PANELS, Figures, NamedFigure, figure_names
from ibe_opt.report.experiment_runs import ShownRuns
from ibe_opt.report.formatting import number
from ibe_opt.report.page import render
from ibe_opt.report.plots import rendered
from ibe_opt.report.summary import describe_criterion

_MOST_LISTED = 20
_SENSITIVITY = ("sensitivity.csv", "switches.csv")


def file_names(design: Design) -> list[str]:
    """Every file that `report_files` may return."""
    figures = (f"{name}.{kind}" for name in figure_names(design) for kind in ("png", "svg"))
    return ["summary.csv", CHANGES, "fisher.csv", *_SENSITIVITY * design.is_sensitivity, "report.html", *figures]


def report_files(results: Results) -> dict[str, pd.DataFrame | str | bytes]:
    files: dict[str, pd.DataFrame | str | bytes] = {"summary.csv": results.summary()}
    shown, sensitivity = ShownRuns(results), []

    def saved(chart: NamedFigure) -> tuple[NamedFigure, str]:
        figure = chart.draw()
        vector = rendered(figure, "svg")
        files.update({f"{chart.name}.svg": vector, f"{chart.name}.png": rendered(figure, "png")})
        return chart, base64.b64encode(vector).decode()

    if results.whole_log is not None:
        files |= dict(zip(_SENSITIVITY, (results.sensitivity(), results.switches()), strict=True))
        for key in results.whole_log.keys:
            settings = list(islice(tables.sensitivity_tables(shown, key), MOST_PANELS))
            sensitivity.append((key, settings, saved(Figures(shown).sensitivity(key))))
    if not shown.has("value"):
        files[CHANGES] = results.policy_changes()
    if results.information is not None:
        files["fisher.csv"] = results.information
    headline = tables.headline(shown)
    files["report.html"] = render(
        "experiment.html",
        name=results.design.title,
        shown=shown,
        results=results,
        headline=headline,
        comparisons=list(islice(tables.comparisons(shown, headline), MOST_PANELS + 1)),
        decisions=list(islice(tables.decision_tables(shown), MOST_PANELS + 1)),
        most=MOST_PANELS,
        figures=list(map(saved, Figures(shown).others())),
        sensitivity=sensitivity,
        methods=_method_rows(shown),
        facts=_facts(shown),
        case=json.dumps(results.design.configuration["case"], indent=2, ensure_ascii=False, default=str)[:20_000],
    )
    return files


def _method_rows(shown: ShownRuns) -> list[list[str]]:
    settings = {label: prepared.settings for label, prepared in shown.results.design.methods.items()}
    runs = shown.rows.groupby("method")
    seeds, times = runs["seed"].nunique(), runs["seconds"].median()
    return [
        [
            name,
            "; ".join(f"{key}: {_brief(value)}" for key, value in settings.get(label, {}).items()),
            number(seeds[name]),
            number(times[name], 2),
        ]
        for label, name in shown.names.items()
    ]


def _facts(shown: ShownRuns) -> list[tuple[str, str]]:
    design = shown.results.design
    setup = design.setup
    source = setup.case.source
    return [
        ("Model", f"{source.n_states:,} states, {source.n_actions:,} actions, {describe_criterion(source)}"),
        ("Data", f"{setup.sampler}{' Every method gets the same data for a seed.' * setup.has_data}"),
        (shown.unit.capitalize(), _brief(setup.sampler.sizes)),
        *([("Radii", _brief(design.keys.radii))] if design.keys.radii else []),
        *((key, _brief(values)) for key, values in design.keys.vary.items()),
        ("Seeds", _brief(shown.results.seeds)),
    ]


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_brief(item)}" for key, item in islice(value.items(), _MOST_LISTED)) + "}"
    if isinstance(value, list):
        return ", ".join(map(_brief, value[:_MOST_LISTED])) + (", …" if len(value) > _MOST_LISTED else "")
    return str(value)
