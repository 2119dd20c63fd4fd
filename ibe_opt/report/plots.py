"""Curves of a mean over seeds with its 95% interval, as PNG or SVG.

Figures are built without pyplot, so no window opens and the user's backend and styles are left alone.
"""

import io
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ibe_opt.experiments.summary import summarise
from ibe_opt.report.charts import COLOURS

# Markers differ too, so that no curve is told by its colour alone.
_MARKERS = "osD^vP<>Xph"
_STYLE = {
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    # A label such as `$5 to $9` is text, not mathematics.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "ibe-opt",
}
MOST_MARKERS = 15


class Picture(Figure):
    """A figure that a notebook shows once, whether it is a cell's result or is left open in pyplot."""

    def _ipython_display_(self) -> None:
        from IPython.display import display_png
        from matplotlib import pyplot

        display_png(rendered(self, "png", dpi=100), raw=True)
        pyplot.close(self)


@dataclass(frozen=True, eq=False)
class Panel:
    """One pair of axes: a curve of the mean of `y` against `x` for each value of `series`.

    Attributes
    ----------
    rows
        One for each run. A text column `x` is drawn as categories.
    levels
        Horizontal lines, by their names in the legend.
    """

    rows: pd.DataFrame
    x: str
    y: str
    series: str = "method"
    title: str = ""
    x_label: str | None = None
    y_label: str | None = None
    log_x: bool = False
    log_y: bool = False
    levels: Mapping[str, float] = field(default_factory=dict)


def curves(
    panels: Sequence[Panel],
    *,
    columns: int = 2,
    title: str = "",
    order: Sequence[str] = (),
    dashed: Collection[str] = (),
    share_y: bool | Literal["row"] = False,
    size: tuple[float, float] = (4.8, 3.3),
    whiskers: bool = False,
    note: str = "",
) -> Figure:
    """A grid of panels, each of `size` inches, above one legend.

    A curve's colour follows its place in `order`, so it can be the same in every figure. With `whiskers` the
    intervals are not shaded. `note`, above the legend, says what they are.
    """
    drawn = list(dict.fromkeys(str(name) for panel in panels for name in panel.rows[panel.series].unique()))
    names = list(dict.fromkeys([*order, *drawn]))
    styles = {name: _line_style(names.index(name), name in dashed) for name in names if name in drawn}
    levels = dict.fromkeys(name for panel in panels for name in panel.levels)
    styles |= {name: _level_style(index) for index, name in enumerate(levels)}
    columns = min(columns, len(panels))
    rows = -(-len(panels) // columns)
    width = max(size[0] * columns, 6.4)
    legend_columns = max(1, min(len(styles), int(width / (0.7 + 0.072 * max(map(len, styles), default=0)))))
    height = size[1] * rows + 0.22 * -(-len(styles) // legend_columns) + 0.3 * bool(title) + 0.2 * bool(note)
    with styled():
        figure = Picture(figsize=(width, height), layout="constrained")
        grid = figure.subplots(rows, columns, squeeze=False, sharey=share_y).ravel()
        sharing = columns if share_y == "row" else len(panels) if share_y else 1
        for start in range(0, len(panels), sharing):
            _draw_on_one_scale(grid[start : start + sharing], panels[start : start + sharing], styles, whiskers)
        for axes in grid[len(panels) :]:
            axes.remove()
        handles = [Line2D([], [], **style) for style in styles.values()]
        legend = {"ncols": legend_columns, "frameon": False, "handlelength": 3, "title": note or None}
        figure.legend(handles, list(styles), loc="outside lower center", **legend)
        if title:
            figure.suptitle(title, fontweight="bold")
    return figure


def rendered(figure: Figure, kind: Literal["png", "svg"], *, dpi: int = 130) -> bytes:
    """The figure as a file's contents, the same every time."""
    buffer = io.BytesIO()
    with styled():
        figure.savefig(buffer, format=kind, dpi=dpi, metadata={"Date": None} if kind == "svg" else None)
        # Laying out takes as long as drawing, and once serves every format.
        figure.set_layout_engine("none")
    return buffer.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The SVG keeps such labels as text, for the reader's own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _line_style(index: int, dashed: bool) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 4,
        "linewidth": 1.5,
        "linestyle": (0, (4, 2)) if dashed else "-",
    }


def _level_style(index: int) -> dict[str, Any]:
    return {"color": "black", "linewidth": 1.0, "linestyle": (":", "-.")[index % 2]}


def _draw_on_one_scale(
    grid: Iterable[Axes], panels: Sequence[Panel], styles: Mapping[str, Mapping[str, Any]], whiskers: bool
) -> None:
    summaries = [summarise(panel.rows, panel.y, [panel.series, panel.x]) for panel in panels]
    summaries = [summary[np.isfinite(summary["mean"])] for summary in summaries]
    means = np.concatenate([summary["mean"].to_numpy(float) for summary in summaries])
    positive = means[means > 0]
    # Beside a mean of 0, a linear axis shows less than a decade better.
    log_y = all(panel.log_y for panel in panels) and len(positive) > 0
    log_y = log_y and (len(positive) == len(means) or positive.max() >= 10 * positive.min())
    for axes, panel, summary in zip(grid, panels, summaries, strict=False):
        if log_y:
            _scale_y(axes, means)
            # An interval that reaches 0 would stretch the axis.
            summary = summary.assign(low=summary["low"].clip(lower=summary["mean"] / 10))
        _draw(axes, panel, summary, styles, whiskers)


def _draw(
    axes: Axes, panel: Panel, summary: pd.DataFrame, styles: Mapping[str, Mapping[str, Any]], whiskers: bool
) -> None:
    if summary[panel.x].nunique() == 1:
        # One point a curve: side by side, so that none hides another.
        axes.set_xticks([(len(summary) - 1) / 2], [_category(summary[panel.x].iloc[0])])
        axes.set_xlim(-1, len(summary))
        summary = summary.assign(**{panel.x: range(len(summary))})
    elif pd.api.types.is_numeric_dtype(summary[panel.x]) and not pd.api.types.is_bool_dtype(summary[panel.x]):
        scale_x(axes, summary[panel.x].to_numpy(float), panel.log_x)
    else:
        positions, categories = pd.factorize(summary[panel.x].map(_category))
        summary = summary.assign(**{panel.x: positions})
        name_categories(axes, list(categories))
    for name, curve in summary.sort_values(panel.x).groupby(panel.series, sort=False):
        style, x = styles[str(name)], curve[panel.x].to_numpy(float)
        axes.plot(x, curve["mean"], markevery=-(-len(x) // MOST_MARKERS), **style)
        if whiskers or len(x) == 1:
            axes.vlines(x, curve["low"], curve["high"], color=style["color"], alpha=0.5)
        else:
            axes.fill_between(x, curve["low"], curve["high"], color=style["color"], alpha=0.13, linewidth=0)
    for name, level in panel.levels.items():
        axes.axhline(level, **styles[name])
    axes.set_title(panel.title, wrap=True)
    axes.set_xlabel(panel.x if panel.x_label is None else panel.x_label)
    axes.set_ylabel(panel.y if panel.y_label is None else panel.y_label)


def _scale_y(axes: Axes, means: Any) -> None:
    """Logarithmic, with a linear foot if a mean is 0: the best curves must not vanish."""
    least = means[means > 0].min()
    if (means > 0).all():
        axes.set_yscale("log")
        if means.max() < 10 * least:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
    else:
        decades = np.log10(means.max() / least)
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(least)), linscale=max(0.5, decades / 8))
    axes.yaxis.set_major_formatter(FuncFormatter(_tick))
    # Minor ticks are most of the time that a figure takes to draw.
    axes.yaxis.set_minor_locator(NullLocator())


def scale_x(axes: Axes, x: Any, logarithmic: bool) -> None:
    if logarithmic and (x > 0).any():
        if (x > 0).all():
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=x[x > 0].min(), linscale=0.5)
        axes.xaxis.set_major_formatter(FuncFormatter(_tick))
        axes.xaxis.set_minor_locator(NullLocator())
        if len(ticks := np.unique(x)) <= 5:
            axes.set_xticks(ticks)
    elif (x == np.round(x)).all():
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def name_categories(axes: Axes, names: Sequence[str]) -> None:
    slanted: dict[str, Any] = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 40 else {}
    axes.set_xticks(range(len(names)), [name[:30] for name in names], **slanted)


def _category(value: object) -> str:
    return _tick(value, None) if isinstance(value, float | np.integer) else str(value)


def _tick(value: Any, position: object) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:g}"
