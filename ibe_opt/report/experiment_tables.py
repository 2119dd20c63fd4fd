"""An experiment's results as tables of text, for the terminal and the page."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ibe_opt.experiments.summary import summarise
from ibe_opt.report.experiment_figures import Gallery
from ibe_opt.report.figures import Excerpt, number, percent
from ibe_opt.report.sensitivity import finding, sweep_excerpt

MOST_COLUMNS = 10
MOST_STATES = 25


@dataclass(frozen=True)
class Cell:
    """A mean, the half-width of its interval, and whether no method without an oracle does better."""

    mean: str
    margin: str = ""
    best: bool = False


@dataclass(frozen=True)
class Comparison:
    """A row for each method, at one setting of the other dimensions."""

    setting: str
    header: list[str]
    rows: list[tuple[str, list[Cell]]]


@dataclass(frozen=True)
class Headline:
    """The measure by which methods are compared. `sign` is 1 if less is better, and 0 if neither is."""

    column: str
    title: str
    sign: int


def headline(gallery: Gallery) -> Headline:
    if gallery.has("regret") and gallery.rows["regret_percent"].count() == gallery.rows["regret"].count():
        return Headline("regret_percent", "Regret, from 0 for the optimal policy to 100 for a random one", 1)
    if gallery.has("regret"):
        return Headline("regret", "Regret", 1)
    if gallery.has("held_out_log_likelihood"):
        return Headline("held_out_log_likelihood", "Log-likelihood of a held-out transition; higher is better", -1)
    return Headline("policy_changes", "States whose action differs from the source's", 0)


def comparisons(gallery: Gallery, measure: Headline) -> Iterator[Comparison]:
    rows, dimensions = gallery.rows, gallery.dimensions
    if measure.column == "held_out_log_likelihood":
        dimensions = [column for column in dimensions if column != "radius" and gallery.moves(measure.column, column)]
        rows = rows.drop_duplicates(["method", "samples", "seed", *dimensions])
    across, *others = dimensions or ["samples"]
    for setting, part in gallery.groups(rows, others):
        levels = part[across].unique()
        levels = levels[np.unique(np.linspace(0, len(levels) - 1, MOST_COLUMNS).round().astype(int))]
        summary = summarise(part, measure.column, ["method", across]).set_index(["method", across])
        methods = part.groupby("method", sort=False)["oracle"].any()
        summary = summary.reindex(pd.MultiIndex.from_product([methods.index, levels]))
        means, highs = (summary[name].to_numpy().reshape(len(methods), -1) for name in ("mean", "high"))
        # A mean without the runs that failed, which may be the hardest, wins nothing.
        failed = part.groupby(["method", across])["error"].count().reindex(summary.index).to_numpy() > 0
        ranked = np.where(
            methods.to_numpy()[:, None] | failed.reshape(means.shape) | np.isnan(means), np.inf, measure.sign * means
        )
        best = (ranked == ranked.min(axis=0)) & np.isfinite(ranked) & (measure.sign != 0)
        header = [gallery.unit if across == "samples" else across]
        header += [level if isinstance(level, str) else number(level) for level in levels]
        cells = [list(map(_cell, *columns)) for columns in zip(means, highs - means, best, strict=True)]
        yield Comparison(setting, header, list(zip(methods.index, cells, strict=True)))


def _cell(mean: float, margin: float, best: bool) -> Cell:
    return Cell(
        number(mean, 3 if abs(mean) < 100 else 4),
        f"± {number(margin, 2)}" if margin > 1e-12 * abs(mean) else "",
        bool(best),
    )


def sensitivity_tables(gallery: Gallery, key: str) -> Iterator[tuple[str, str, Excerpt]]:
    """For each setting of the other keys: its description, where the first method's policy switches, and its table."""
    for setting, (sweep, *others) in gallery.sweeps(key):
        setting = ", ".join(filter(None, (f"method {sweep.method}" * bool(others), setting)))
        yield setting, finding(sweep), sweep_excerpt(sweep, gallery.word, gallery.interval)


def short_tables(gallery: Gallery) -> Iterator[tuple[str, Excerpt]]:
    """For a terminal or a notebook, each under its title: any sensitivity, then the methods' means."""
    for key in gallery.results.whole_log.keys if gallery.results.whole_log else ():
        setting, found, excerpt = next(sensitivity_tables(gallery, key))
        yield f"{found[:-1]} ({setting})." if setting else found, excerpt
    if gallery.compares_methods:
        measure = headline(gallery)
        for at, table in enumerate(comparisons(gallery, measure)):
            title = "\n\n".join(filter(None, (f"{measure.title}. Means over the seeds." * (not at), table.setting)))
            rows = [(method, *(cell.mean for cell in cells)) for method, cells in table.rows]
            yield title, Excerpt(table.header, rows, list(range(1, len(table.header))), 0)


def decision_tables(gallery: Gallery) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    """At the largest sample size: each setting, a header, and the states where methods most often leave the source."""
    changes = gallery.results.policy_changes()
    changes = changes.assign(method=changes["method"].map(gallery.names))
    if "samples" in gallery.dimensions:
        changes = changes[changes["samples"] == gallery.rows["samples"].max()]
    for setting, part in gallery.groups(changes, gallery.dimensions) if len(changes) else ():
        weights = part.groupby("state", sort=False)["share"].sum()
        states = weights.nlargest(MOST_STATES).index
        likeliest = part[part["state"].isin(states)].sort_values("share", ascending=False, kind="stable")
        likeliest = likeliest.drop_duplicates(["method", "state"])
        texts = {(row.state, row.method): f"{row.action} ({percent(row.share)})" for row in likeliest.itertuples()}
        before, methods = (
            dict(zip(likeliest["state"], likeliest["source_action"], strict=True)),
            list(part["method"].unique()),
        )
        rows = [[state, before[state], *(texts.get((state, method), "") for method in methods)] for state in states]
        if len(weights) > MOST_STATES:
            setting = "; ".join(filter(None, (setting, f"{MOST_STATES} of {len(weights):,} states")))
        yield setting, ["State", "Source's action", *methods], rows
