"""An experiment's results as tables of text, for the terminal and the page."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ibe_opt.experiments.summary import summarise
from ibe_opt.report.experiment_runs import ShownRuns
from ibe_opt.report.formatting import Excerpt, as_text, number, percent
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
class MeansTable:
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


def headline(shown: ShownRuns) -> Headline:
    if shown.has("regret") and shown.rows["regret_percent"].count() == shown.rows["regret"].count():
        return Headline("regret_percent", "Regret, from 0 for the optimal policy to 100 for a random one", 1)
    if shown.has("regret"):
        return Headline("regret", "Regret", 1)
    if shown.has("held_out_log_likelihood"):
        return Headline("held_out_log_likelihood", "Log-likelihood of a held-out transition; higher is better", -1)
    return Headline("policy_changes", "States whose action differs from the source's", 0)


def comparisons(shown: ShownRuns, measure: Headline) -> Iterator[MeansTable]:
    rows, dimensions = shown.rows, shown.dimensions
    if measure.column == "held_out_log_likelihood":
        dimensions = [column for column in dimensions if column != "radius" and shown.moves(measure.column, column)]
        rows = rows.drop_duplicates(["method", "samples", "seed", *dimensions])
    across, *others = dimensions or ["samples"]
    for setting, part in shown.groups(rows, others):
        levels = part[across].unique()
        levels = levels[np.unique(np.linspace(0, len(levels) - 1, MOST_COLUMNS).round().astype(int))]
        summary = summarise(part, measure.column, ["method", across]).set_index(["method", across])
        methods = part.groupby("method", sort=False)["oracle"].any()
        summary = summary.reindex(pd.MultiIndex.from_product([methods.index, levels]))
        means, highs = (summary[name].to_numpy().reshape(len(methods), -1) for name in ("mean", "high"))
        # A mean that leaves out failed runs, which may be the hardest, is never marked as the best.
        failed = part.groupby(["method", across])["error"].count().reindex(summary.index).to_numpy() > 0
        ranked = np.where(
            methods.to_numpy()[:, None] | failed.reshape(means.shape) | np.isnan(means), np.inf, measure.sign * means
        )
        best = (ranked == ranked.min(axis=0)) & np.isfinite(ranked) & (measure.sign != 0)
        header = [shown.unit if across == "samples" else across]
        header += map(as_text, levels)
        cells = [list(map(_cell, *columns)) for columns in zip(means, highs - means, best, strict=True)]
        yield MeansTable(setting, header, list(zip(methods.index, cells, strict=True)))


def _cell(mean: float, margin: float, best: bool) -> Cell:
    return Cell(
        number(mean, 3 if abs(mean) < 100 else 4),
        f"± {number(margin, 2)}" if margin > 1e-12 * abs(mean) else "",
        bool(best),
    )


def sensitivity_tables(shown: ShownRuns, key: str) -> Iterator[tuple[str, str, Excerpt]]:
    """For each setting of the other keys: its description, where the first method's policy switches, and its table."""
    for setting, (sweep, *others) in shown.sweeps(key):
        setting = ", ".join(filter(None, (f"method {sweep.method}" * bool(others), setting)))
        yield setting, finding(sweep), sweep_excerpt(sweep, shown.noun, shown.interval)


def short_tables(shown: ShownRuns) -> Iterator[tuple[str, Excerpt]]:
    """For a terminal or a notebook, each under its title: any sensitivity, then the methods' means."""
    for key in shown.results.whole_log.keys if shown.results.whole_log else ():
        tables = sensitivity_tables(shown, key)
        setting, found, excerpt = next(tables)
        other = next((f" With {each}: {text}" for each, text, _ in tables if text != found), "")
        yield f"{found[:-1]} ({setting}).{other}" if setting else found, excerpt
    if shown.compares_methods:
        measure = headline(shown)
        for at, table in enumerate(comparisons(shown, measure)):
            title = "\n\n".join(filter(None, (f"{measure.title}. Means over the seeds." * (not at), table.setting)))
            rows = [(method, *(cell.mean for cell in cells)) for method, cells in table.rows]
            yield title, Excerpt(table.header, rows, list(range(1, len(table.header))), 0)


def decision_tables(shown: ShownRuns) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    """At the largest sample size: each setting, a header, and the states where methods most often leave the source."""
    changes = shown.results.policy_changes()
    changes = changes.assign(method=changes["method"].map(shown.names))
    if "samples" in shown.dimensions:
        changes = changes[changes["samples"] == shown.rows["samples"].max()]
    for setting, part in shown.groups(changes, shown.dimensions) if len(changes) else ():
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
