"""Draws `charts` with Matplotlib."""

import textwrap
from collections.abc import Sequence
from functools import singledispatch
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, PercentFormatter

from ibe_opt.report.charts import COLOURS, Chart, Dots, Heatmap, Histogram, Lines, Strips
from ibe_opt.report.formatting import tick
from ibe_opt.report.plots import MOST_MARKERS, Picture, name_categories, scale_x, styled

_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small", "loc": "upper left", "bbox_to_anchor": (1, 1)}


def drawn(stacks: Sequence[Sequence[Chart]], title: str = "") -> Figure:
    """Stacks of charts, two abreast. Strips under curves share their horizontal axis."""
    columns = min(len(stacks), 2)
    rows, height = -(-len(stacks) // columns), max(sum(map(_inches, stack)) for stack in stacks)
    with styled():
        figure = Picture(figsize=(2.5 + 6 * columns, rows * height + 0.3 * bool(title)), layout="constrained")
        cells = figure.add_gridspec(rows, columns)
        for place, stack in enumerate(stacks):
            heights = [_inches(chart) - 0.6 for chart in stack]
            parts = cells[place].subgridspec(len(stack), 1, height_ratios=heights) if stack[1:] else [cells[place]]
            grid = [figure.add_subplot(parts[row]) for row in range(len(stack))]
            for chart, axes in zip(stack, grid, strict=True):
                _draw(chart, axes)
                axes.set_title(textwrap.fill(chart.title, 70), loc="left")
            if [type(chart) for chart in stack] == [Lines, Strips]:
                grid[1].sharex(grid[0])
                grid[0].set(xlabel="", xlim=stack[1].edges[[0, -1]])  # type: ignore[union-attr]
                grid[0].tick_params(labelbottom=False)
                _scale(stack[0], grid[1])
        _drop_repeated_legends(figure)
        if title:
            figure.suptitle(title, fontweight="bold")
    return figure


def _drop_repeated_legends(figure: Figure) -> None:
    """Of curves' legends that say the same, the last stays."""
    seen = set()
    for axes in reversed(figure.axes):
        if axes.lines and (legend := axes.get_legend()):
            if (names := tuple(text.get_text() for text in legend.get_texts())) in seen:
                legend.remove()
            seen.add(names)


def _inches(chart: Chart) -> float:
    return 1.3 + 0.26 * len(chart.labels) if isinstance(chart, Dots | Strips) else 3.2


@singledispatch
def _draw(chart: Chart, axes: Axes) -> None:
    raise NotImplementedError(type(chart))


@_draw.register
def _(chart: Histogram, axes: Axes) -> None:
    colours = np.where(chart.of_gain & (chart.edges[:-1] < 0), COLOURS[1], COLOURS[0])
    axes.bar(chart.edges[:-1], chart.counts, np.diff(chart.edges), align="edge", color=colours, edgecolor="white")
    above = 1.1 * chart.counts.max()
    axes.plot(np.clip(chart.ends, *chart.edges[[0, -1]]), [above, above], color="black")
    axes.plot(chart.middle, above, "o", color="black")
    axes.xaxis.set_major_formatter(_TICKS)
    axes.set_yticks([])


@_draw.register
def _(chart: Lines, axes: Axes) -> None:
    handles: list[Any] = []
    for series, colour in zip(chart.series, cycle(COLOURS)):
        marker = "o" if len(chart.x) <= MOST_MARKERS else None
        handles += axes.plot(chart.x, series.values, color=colour, marker=marker, markersize=4)
        if series.low is not None:
            axes.fill_between(chart.x, series.low, series.high, color=colour, alpha=0.15, linewidth=0)
            if chart.categories:
                axes.vlines(chart.x, series.low, series.high, color=colour, alpha=0.5)
    names = [series.name for series in chart.series]
    if chart.band and any(series.low is not None for series in chart.series):
        handles, names = [*handles, Patch(color="grey", alpha=0.25, linewidth=0)], [*names, chart.band]
    if marks := [axes.axvline(place, color="black", linestyle=":", linewidth=1) for place in chart.marks]:
        handles, names = [*handles, marks[0]], [*names, "the policy switches"]
    if len(handles) > 1:
        axes.legend(handles, [textwrap.fill(name[:80], 34) for name in names], **_LEGEND)
    axes.yaxis.set_major_formatter(PercentFormatter(1) if chart.in_percent else _TICKS)
    _scale(chart, axes)


@_draw.register
def _(chart: Dots, axes: Axes) -> None:
    handles = []
    for number, (series, colour) in enumerate(zip(chart.series, cycle(COLOURS))):
        places = np.arange(len(chart.labels)) + 0.5 * ((number + 0.5) / len(chart.series) - 0.5)
        handles += axes.plot(series.values, places, "o", color=colour, markersize=5)
        if series.low is not None:
            axes.hlines(places, series.low, series.high, color=colour)
    if len(handles) > 1:
        axes.legend(handles, [series.name for series in chart.series], **_LEGEND)
    axes.xaxis.set_major_formatter(_TICKS)
    _name_rows(axes, chart.labels)


@_draw.register
def _(chart: Strips, axes: Axes) -> None:
    fills, edges = chart.fills, chart.edges
    for row, stretches in enumerate(chart.rows):
        spans = [(edges[start], edges[stop] - edges[start]) for start, stop, _ in stretches]
        axes.broken_barh(spans, (row - 0.45, 0.9), facecolors=[fills[rule] for *_, rule in stretches], linewidth=0)
    shown = list(fills)[:12]
    names = [textwrap.fill(chart.names[rule][:80], 34) for rule in shown]
    axes.legend([Patch(color=fills[rule]) for rule in shown], names, **_LEGEND)
    axes.grid(False)
    scale_x(axes, np.round(edges), False)
    axes.set(xlim=edges[[0, -1]], xlabel=chart.x_label)
    _name_rows(axes, chart.labels)


@_draw.register
def _(chart: Heatmap, axes: Axes) -> None:
    image = axes.imshow(chart.values, cmap=_SHADES if chart.texts else "Blues", clim=chart.limits, aspect="auto")
    axes.figure.colorbar(image, ax=axes)
    for (row, column), text in chart.texts.items():
        axes.text(column, row, text, ha="center", va="center", fontsize="large")
    axes.grid(False)
    if chart.labels:
        name_categories(axes, chart.labels)
        _name_rows(axes, chart.labels)
    else:
        axes.set(xticks=[], yticks=[])


_SHADES = LinearSegmentedColormap.from_list("pale", ["#f4f8fd", "#74a8de"]).with_extremes(bad="#485260")
_TICKS = FuncFormatter(lambda value, position: tick(round(value, 12)))


def _scale(chart: Any, axes: Axes) -> None:
    if chart.categories:
        name_categories(axes, chart.categories)
    else:
        scale_x(axes, np.asarray(chart.x, float), chart.log_x)
    axes.set_xlabel(chart.x_label)


def _name_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [label if len(label) <= 40 else label[:39] + "…" for label in labels])
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)
