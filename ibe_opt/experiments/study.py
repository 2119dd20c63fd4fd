"""Runs a design's tasks, and tabulates their rows. A task is all methods and radii on one seed's data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from ibe_opt.display import Displayed
from ibe_opt.errors import InputError, MissingExtraError
from ibe_opt.experiments.design import Design
from ibe_opt.experiments.journal import Record
from ibe_opt.experiments.runner import Runner, made_by_note
from ibe_opt.experiments.scenario import Scenario
from ibe_opt.experiments.sensitivity import WHOLE_LOG, Sensitivity, whole_log_rows
from ibe_opt.experiments.summary import summarise
from ibe_opt.parts.spelling import unescaped

CHANGES = "policy_changes.csv"
# A scenario, with a sample size and a seed, or None for the whole log.
_Task = tuple[int, tuple[int, int] | None]
_KEPT = "limits_kept"
_LABELS = ["state", "source_action", "action"]
MEASURES = (
    "value",
    "regret",
    "regret_percent",
    "kernel_error",
    "seconds",
    "plain_value",
    "planned_value",
    "value_error",
    "max_kernel_error",
    "held_out_log_likelihood",
    "held_out_ruled_out",
    "policy_changes",
)


@dataclass(frozen=True, eq=False)
class Results(Displayed):
    """What an experiment found.

    Attributes
    ----------
    files
        Those written to its folder.
    made_by
        The version of ibe-opt that computed the rows, if it is not this one.
    whole_log
        The runs behind `sensitivity` and `switches`, if a key was varied without a truth.
    """

    design: Design
    _rows: pd.DataFrame
    files: Sequence[Path] = ()
    made_by: str | None = None
    # The changed decisions as that version labelled them. It may have numbered the states otherwise.
    _labels: pd.DataFrame | None = None
    whole_log: Sensitivity | None = None

    def to_frame(self) -> pd.DataFrame:
        """One row for each run, as in `results.csv`."""
        return _table(self.design, self._rows)

    @property
    def scenario_numbers(self) -> pd.Series:
        """For each run, its position in `design.scenarios`."""
        return self._rows["scenario"]

    @property
    def seeds(self) -> list[int]:
        return self._rows["seed"].unique().tolist()

    @cached_property
    def information(self) -> pd.DataFrame | None:
        """What `fisher` asks for, as in `fisher.csv`. None without that key, or without Ipopt."""
        if self.design.true_row is None or _lacks_ipopt():
            return None
        return self.design.true_row.information(self.design.setup.sampler.sizes)

    @property
    def settings(self) -> list[str]:
        """The columns that, with the seed, name a run."""
        return ["method", *self.design.varied, "samples", "radius"]

    def summary(self) -> pd.DataFrame:
        """For each setting, each measure's mean over the seeds and its 95% interval, as in `summary.csv`."""
        rows = self.to_frame()
        by_setting = rows.groupby(self.settings, sort=False, dropna=False)
        table = by_setting.agg(oracle=("oracle", "any"), runs=("seed", "size"), failed=("error", "count")).reset_index()
        for measure in rows[_measures(rows)].dropna(axis=1, how="all"):
            # A sensitivity also has the draws' interval, so the seeds' interval is named as such.
            ends = f"{measure}_seeds" if measure == "planned_value" and self.whole_log else measure
            names = {"mean": measure, "low": f"{ends}_low", "high": f"{ends}_high"}
            means = summarise(rows, measure, self.settings).drop(columns="runs").rename(columns=names)
            table = table.merge(means, how="left", on=self.settings)
        return table

    def sensitivity(self) -> pd.DataFrame:
        """What `solve` gives at each varied value, with the draws' intervals, as in `sensitivity.csv`."""
        return self._checked_whole_log().to_frame()

    def switches(self) -> pd.DataFrame:
        """Each state whose action changes between two neighbouring values of a key, as in `switches.csv`."""
        return self._checked_whole_log().switches()

    def _checked_whole_log(self) -> Sensitivity:
        if self.whole_log is None:
            raise InputError("These results hold no sensitivity. Run an experiment that has `vary` and no `truth`.")
        return self.whole_log

    def policy_changes(self) -> pd.DataFrame:
        """Without a truth: each decision that differs from the source's, and the share of the seeds that make it."""
        changes, columns = [], [*self.settings, *_LABELS, "share"]
        rows = self._rows.reindex(columns=[*self.settings, "scenario", "decisions"]).dropna(subset="decisions")
        for (scenario, *setting), runs in rows.groupby(["scenario", *self.settings], sort=False, dropna=False):
            source = self.design.scenarios[scenario].setup.case.source
            made = pd.DataFrame(np.hstack(runs["decisions"].tolist()).T.astype(np.int64)).value_counts().sort_index()
            states, old, new = (made.index.get_level_values(level) for level in range(3))
            if self._labels is None:
                states, old, new = source.states.take(states), source.actions.take(old), source.actions.take(new)
            values = (*setting, states, old, new, made.to_numpy() / len(runs))
            changes.append(pd.DataFrame(dict(zip(columns, values, strict=True))))
        changes = [table for table in changes if len(table)]
        table = pd.concat(changes, ignore_index=True) if changes else pd.DataFrame(columns=columns)
        return table if self._labels is None else table.assign(**self._labels)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The runs that ended in an error, which leaves their measures empty."""
        return self.to_frame().dropna(subset="error")

    @property
    def unsolved(self) -> pd.DataFrame:
        """The rows of `sensitivity` that ended in an error."""
        return self.failures[:0] if self.whole_log is None else self.whole_log.rows.dropna(subset="error")

    @property
    def solver_failed(self) -> bool:
        tables = (self._rows, self.unsolved)
        return any("solver_failed" in rows and bool(rows["solver_failed"].eq(True).any()) for rows in tables)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.design.notes)
        if self.made_by is not None:
            notes = [made_by_note(self.made_by), *(f"As this version reads the case: {note}" for note in notes)]
        for label, seeds in self._rows.groupby("method", sort=False)["seed"].nunique().items():
            if seeds < len(self.seeds):
                notes.append(f"{label} ran on the first {seeds} of the {len(self.seeds)} seeds.")
        for label, kept in (
            self._rows.groupby("method", sort=False)[_KEPT].mean().items() if _KEPT in self._rows else ()
        ):
            if kept < 1:
                notes.append(
                    f"{label} breaks a limit in the truth in {1 - kept:.0%} of its runs, which may flatter its regret."
                )
        if self.design.true_row is not None and (reason := _lacks_ipopt()):
            notes.append(f"The Fisher information is left out. {reason}")
        for label, failed in self.failures.groupby("method", sort=False):
            first, runs = failed.iloc[0], (self._rows["method"] == label).sum()
            notes.append(
                f"{label} failed in {len(failed):,} of {runs:,} runs, which its means leave out. "
                f"With {first['samples']:,} samples and seed {first['seed']}: {first['error']}"
            )
        for _, run in self.unsolved.drop_duplicates("method").iterrows():
            setting = ", ".join(f"{key} = {run[key]}" for key in self.design.swept)
            notes.append(f"{run['method']} failed on the whole log, first at {setting}: {run['error']}")
        return tuple(notes)


def run_study(design: Design, runner: Runner, *, jobs: int | None, scheduler: str | None) -> Results:
    # Seed by seed, so that an unfinished study already has every curve.
    tasks: list[_Task] = [
        (number, (size, seed))
        for seed in design.keys.seed_list
        for number, scenario in enumerate(design.scenarios)
        for size in scenario.setup.sampler.sizes
    ]
    if design.is_sensitivity and runner.made_by is None:
        tasks += [(number, None) for number in range(len(design.scenarios))]
    work, table = partial(_rows_of, design.scenarios), partial(_table, design)
    labels = _stored_labels(runner)
    rows = runner.run(work, tasks, jobs=jobs, scheduler=scheduler, table=table)
    whole_log = None
    if WHOLE_LOG in rows:
        settings = ["method", *design.varied, "radius"]
        whole_log = Sensitivity.of(rows.dropna(subset=WHOLE_LOG), settings, design.swept)
    return Results(design, _by_seed(rows), runner.written, runner.made_by, labels, whole_log)


def _stored_labels(runner: Runner) -> pd.DataFrame | None:
    if runner.made_by is None or runner.folder is None:
        return None
    if not (path := runner.folder.path / CHANGES).is_file() or not runner.folder.vouches_for(path):
        return None
    return pd.read_csv(path, usecols=_LABELS, dtype=str, keep_default_na=False).map(unescaped)


def _lacks_ipopt() -> str | None:
    from ibe_opt.solvers.ipopt import load_cyipopt

    try:
        load_cyipopt()
    except MissingExtraError as error:
        return str(error)
    return None


def _rows_of(scenarios: Sequence[Scenario], task: _Task) -> list[Record]:
    number, sample = task
    rows = whole_log_rows(scenarios[number]) if sample is None else scenarios[number].rows(*sample)
    return [row | {"scenario": number} for row in rows]


def _by_seed(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows[WHOLE_LOG].isna()] if WHOLE_LOG in rows else rows


def _measures(rows: pd.DataFrame) -> list[str]:
    return [*MEASURES, *[_KEPT] * (_KEPT in rows)]


def _table(design: Design, rows: pd.DataFrame) -> pd.DataFrame:
    columns = ["method", *design.varied, "samples", "radius", "seed", *_measures(rows)]
    return (
        _by_seed(rows)
        .reindex(columns=[*columns, "optimal_value", "oracle", "transitions", "error"])
        .astype(dict.fromkeys(MEASURES, float))
    )
