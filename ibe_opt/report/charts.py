"""What a chart shows, apart from how it is drawn: by `drawing` with Matplotlib, or by `charts.html` in a page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.decisions.schedule import stretches

# The first six are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#8c510a"),
    *("#b2182b", "#7f9f00", "#01665e", "#777777", "#e7298a", "#253494", "#bf812d", "#222222"),
    *("#00b8c4", "#ff7f6e"),
)
# Pale enough to be written on.
FILLS = ("#cfe0f1", "#f6c391", "#96d5bf", "#e6b8d3", "#f3e78a", "#b9aadb", "#d2b48c", "#c9c9c9", "#8fc1e3", "#f19c9c")


@dataclass(frozen=True, eq=False)
class Series:
    """Numbers, each with its interval if `low` and `high` are given."""

    name: str
    values: Any
    low: Any = None
    high: Any = None


@dataclass(frozen=True, eq=False)
class Lines:
    """Curves with their bands.

    Attributes
    ----------
    categories
        Names for `x`, which then counts them.
    marks
        The places of vertical lines.
    band
        What the bands are.
    """

    title: str
    x: Any
    x_label: str
    series: Sequence[Series]
    in_percent: bool = False
    log_x: bool = False
    categories: Sequence[str] = ()
    marks: Sequence[float] = ()
    band: str = ""

    @property
    def y_axis(self) -> "Axis":
        return Axis.over(*_numbers(self.series), 0 if self.in_percent else None, rounded=True)


@dataclass(frozen=True, eq=False)
class Dots:
    """A row for each label, with a dot and an interval from each series."""

    title: str
    labels: Sequence[str]
    series: Sequence[Series]

    @property
    def x_axis(self) -> "Axis":
        return Axis.over(*_numbers(self.series), rounded=True)


@dataclass(frozen=True, eq=False)
class Strips:
    """A row for each label, coloured by the rule that holds between each two `edges`.

    `rules` (labels, edges − 1) are positions in `names`, or −1 for none.
    """

    title: str
    labels: Sequence[str]
    rules: Ints
    names: Sequence[str]
    edges: Floats
    x_label: str

    @property
    def fills(self) -> dict[int, str]:
        """For each rule that is shown."""
        shown = np.unique(self.rules[self.rules >= 0]).tolist()
        numbers = shown if len(self.names) <= len(FILLS) else range(len(shown))
        return {rule: FILLS[number % len(FILLS)] for rule, number in zip(shown, numbers, strict=True)}

    @property
    def rows(self) -> list[list[tuple[int, int, int]]]:
        return [[stretch for stretch in stretches(row) if stretch[2] >= 0] for row in self.rules]


@dataclass(frozen=True, eq=False)
class Histogram:
    """The `counts` between each two `edges`, under an estimate and its interval. `beyond` lie off the scale.

    With `of_gain`, the bars below 0 are losses.
    """

    title: str
    edges: Floats
    counts: Ints
    middle: float
    ends: tuple[float, float]
    of_gain: bool
    beyond: int

    @classmethod
    def of(cls, title: str, sample: Floats, middle: float, ends: Any, *, of_gain: bool = False) -> "Histogram | None":
        """None if the sample has no spread."""
        if not len(finite := sample[np.isfinite(sample)]):
            return None
        shown = np.array([*np.quantile(finite, [0.005, 0.995], method="nearest"), *ends, *[0.0] * of_gain])
        low, high = shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()
        if high - low <= 1e-6 * max(abs(low), abs(high)):
            return None
        # Bins start at multiples of their width, so none holds both a gain and a loss.
        width = _round_step((high - low) / 40)
        edges = width * np.arange(math.floor(low / width), math.floor(high / width) + 2)
        counts = np.histogram(finite, edges)[0]
        return cls(title, edges, counts, middle, ends, of_gain, len(sample) - int(counts.sum()))


@dataclass(frozen=True, eq=False)
class Heatmap:
    """A matrix, blank where it is NaN. `labels` name its rows and columns alike; `texts` go by row and column."""

    title: str
    values: Floats
    labels: Sequence[str] = ()
    texts: Mapping[tuple[int, int], str] = field(default_factory=dict)
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Axis:
    """A linear scale in a page, on which `place` gives percentages."""

    low: float
    high: float
    ticks: list[float]

    @classmethod
    def over(cls, *numbers: Any, whole: bool = False, rounded: bool = False) -> "Axis":
        """With `whole` the ticks are whole numbers, and with `rounded` the axis ends at ticks."""
        every = np.concatenate([np.ravel(each) for each in numbers if each is not None]).astype(float)
        finite = every[np.isfinite(every)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
        if high - low <= 1e-9 * max(abs(low), abs(high)):
            low, high = min(low, 0.0), max(high, 0.0) or float(low >= 0)
        step = max(_round_step((high - low) / 6), float(whole))
        if rounded:
            low, high = step * math.floor(low / step + 1e-9), step * math.ceil(high / step - 1e-9)
        ticks = step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        return cls(low, high, ticks.tolist())

    def place(self, numbers: Any) -> Any:
        shares = np.nan_to_num((np.asarray(numbers, float) - self.low) / (self.high - self.low))
        return (100 * shares.clip(0, 1)).round(2).tolist()

    def points(self, x: Any, y_axis: "Axis", y: Any) -> list[str]:
        """For an SVG of 100 by 100 whose horizontal axis this is."""
        return [f"{left:g},{100 - up:.4g}" for left, up in zip(self.place(x), y_axis.place(y), strict=True)]


Chart = Lines | Dots | Strips | Histogram | Heatmap


def _numbers(series: Sequence[Series]) -> list[Any]:
    return [numbers for each in series for numbers in (each.values, each.low, each.high)]


def _round_step(least: float) -> float:
    """The first of 1, 2 or 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
