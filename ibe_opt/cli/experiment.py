"""`ibe-opt experiment`."""

from __future__ import annotations

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ibe_opt.cli import options, terminal

if TYPE_CHECKING:
    from ibe_opt.experiments.study import Results

_MOST_TABLES = 6


@click.command(short_help="Vary any key of a case; compare methods over sample sizes, radii and seeds.")
@click.argument("path", metavar="FILE", type=options.FILE)
@options.out("Write results.csv, the figures and report.html here. An interrupted run resumes.", required=True)
@options.case_options
@options.scheduler
def command(
    path: Path, out: Path, overrides: tuple[str, ...], plugin: tuple[Path, ...], jobs: int | None, scheduler: str | None
) -> None:
    """Run every method of FILE on each seed's data, at every sample size, radius and varied value.

    Without a truth, also solve each varied value on the whole log, and show where the policy switches.

    \b
    ibe-opt experiment cases/experiments/frozenlake.yml --out lake
    ibe-opt experiment cases/experiments/frozenlake.yml --out quick --set seeds=3 --set discount=0.9
    """
    from ibe_opt.errors import InputError, SolverError
    from ibe_opt.report.experiment import run_experiment

    results = run_experiment(path, out, set=overrides, plugin=plugin, jobs=jobs, scheduler=scheduler)
    _show(results)
    terminal.tell_notes(results.notes)
    tables = "sensitivity.csv, switches.csv, " * (results.whole_log is not None)
    terminal.tell(f"Wrote {tables}results.csv, summary.csv, the figures and report.html to {out}.")
    if failed := len(results.failures) or len(results.unsolved):
        error = SolverError if results.solver_failed else InputError
        table = out / ("results.csv" if len(results.failures) else "sensitivity.csv")
        raise error(f"Runs that failed: {failed:,}. The column `error` of {table} says why.")


def _show(results: Results) -> None:
    from ibe_opt.report.experiment_runs import ShownRuns
    from ibe_opt.report.experiment_tables import short_tables

    for number, (title, table) in enumerate(islice(short_tables(ShownRuns(results)), _MOST_TABLES + 1)):
        if number:
            terminal.show()
        if number == _MOST_TABLES:
            terminal.show("summary.csv has the other settings.")
        else:
            terminal.show(title, bold=True)
            terminal.show_excerpt(table, "sensitivity.csv has all.")
