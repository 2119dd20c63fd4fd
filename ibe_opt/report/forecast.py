"""A forecast in words, tables and charts, for the terminal and a page alike."""

from collections.abc import Callable, Container, Mapping
from typing import Any

import numpy as np
from markupsafe import Markup

from ibe_opt.arrays import Ints
from ibe_opt.decisions import Forecast
from ibe_opt.decisions.forecasting import Band
from ibe_opt.report.charts import Lines, Series
from ibe_opt.report.formatting import Excerpt, bracketed, counted, level, percent
from ibe_opt.report.page import render

COMMAND, HEADING = "forecast", "Forecast"
FILES: Mapping[str, Callable[[Forecast], Any]] = {"forecast.csv": Forecast.to_frame}
_ROWS, _COLUMNS, _CURVES, _POINTS = 12, 6, 8, 200


def headline(result: Forecast) -> str:
    text = f"The next {counted(result.steps, 'step')}, not discounted."
    if result.draws:
        text += f" Bands are {level(result.confidence)} intervals from {counted(result.draws, 'draw')}."
    return text


def tables(result: Forecast) -> list[tuple[str, Excerpt]]:
    """Each under its title. A long forecast shows evenly spaced steps."""
    title, shown = _states(result, _COLUMNS)
    found = [(title, _table(list(shown.items()), _spaced(result.steps + 1, _ROWS), _share))]
    if result.outcomes:
        columns = [*result.outcomes.items(), *((f"{name} so far", band) for name, band in result.totals.items())]
        found.append(("Outcomes in each step", _table(columns, _spaced(result.steps, _ROWS), bracketed)))
    return found


def charts(result: Forecast) -> list[Lines]:
    def chart(title: str, bands: Mapping[str, Band], count: int, in_percent: bool) -> Lines:
        steps = _spaced(count, _POINTS)
        series = [
            Series(name, *(None if each is None else each[steps] for each in band)) for name, band in bands.items()
        ]
        meaning = f"{level(result.confidence)} intervals" * bool(result.draws)
        return Lines(title, steps, "step", series, in_percent=in_percent, band=meaning)

    found = [chart(*_states(result, _CURVES), result.steps + 1, True)]
    if result.steps > 1:
        if len(taken := {name: band for name, band in result.actions.items() if band.value.any()}) > 1:
            found.append(chart(*_fullest("Share given each action", taken, _CURVES, len(taken)), result.steps, True))
        found += [
            chart(f"{name} in each step", {name: band}, result.steps, False) for name, band in result.outcomes.items()
        ]
    return found


def section(result: Forecast) -> Markup:
    """The inside of a page's section."""
    shown = {"headline": headline(result), "tables": tables(result), "drawn": charts(result)}
    return Markup(render("findings.html", charts_first=True, **shown))


def _states(result: Forecast, most: int) -> tuple[str, dict[str, Band]]:
    """A few ends, such as death or default, are what is asked about, however rare they are."""
    mdp = result.mdp
    ends = np.flatnonzero(mdp.terminal)
    first = mdp.states.take(ends) if len(ends) <= most / 2 else ()
    return _fullest("Share in each state", result.shares, most, mdp.n_states, first)


def _fullest(
    title: str, bands: Mapping[str, Band], most: int, total: int, first: Container[str] = ()
) -> tuple[str, dict[str, Band]]:
    names = list(bands)
    sizes = [np.inf if name in first else band.value.sum() for name, band in bands.items()]
    kept = np.sort(np.argsort(np.negative(sizes), kind="stable")[:most])
    title += f" ({len(kept)} of {total:,})" * (len(kept) < total)
    return title, {names[at]: bands[names[at]] for at in kept}


def _spaced(count: int, most: int) -> Ints:
    """About `most` of the first `count` steps, a round number apart, and the last."""
    stride = next(size for power in range(6) for unit in (1, 2, 5) if (size := unit * 10**power) * most >= count - 1)
    return np.unique(np.append(np.arange(0, count, stride), count - 1))


def _table(columns: list[tuple[str, Band]], steps: Ints, cell: Callable[..., str]) -> Excerpt:
    def text(band: Band, step: int) -> str:
        figures = [float(each[step]) for each in band if each is not None]
        return cell(*figures[: 3 if len(set(figures)) > 1 else 1])

    rows = [(str(step), *(text(band, step) for _, band in columns)) for step in steps]
    return Excerpt(["step", *(name for name, _ in columns)], rows, list(range(len(columns) + 1)), 0)


def _share(middle: float, *ends: float) -> str:
    # Sums of shares miss 1 by rounding.
    shown = [percent(round(share, 12)) for share in (middle, *ends)]
    return "{} ({} to {})".format(shown[0], *(end.rstrip("%") for end in shown[1:])) if ends else shown[0]
