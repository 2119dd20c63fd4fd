"""`ibe-opt solve`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ibe_opt.cli import options, terminal

if TYPE_CHECKING:
    from ibe_opt.pipeline import Solution


@click.command(short_help="Say whether to switch policy, what that gains, and how sure it is.")
@options.out("Write report.html, policy.csv, the other tables and run.json here.")
@options.confidence("Of the intervals, 0.95 by default. Stating it also certifies a bound on the value.")
@options.nature
@options.as_json
@options.case_request
def command(request: options.Request, out: Path | None, as_json: bool) -> None:
    """Estimate the target of CASE, decide on a policy, and give its value and its gain with intervals.

    \b
    ibe-opt solve cases/frozenlake.yml
    ibe-opt solve cases/frozenlake.yml --confidence 0.95 --out results
    """
    run = request.load()
    from ibe_opt.pipeline import solve

    written: list[Path] = []
    if out is None:
        solution = solve(run.case, jobs=run.jobs, scheduler=run.scheduler)
    else:
        from ibe_opt.report.results import solve_into

        solution, written = solve_into(out, run, request.title)
    if as_json:
        terminal.show_json(solution.to_dict())
    else:
        _show(solution)
    terminal.tell_notes(solution.notes)
    terminal.tell_written(written)


def _show(solution: Solution) -> None:
    from ibe_opt.report.answer import solution_rows
    from ibe_opt.report.changes import Changes
    from ibe_opt.report.tables import decisions_excerpt

    changes = Changes.of(solution)
    terminal.show_facts(solution_rows(solution, changes))
    table = decisions_excerpt(solution, changes, terminal.MOST_ROWS)
    terminal.show_excerpt(table, "--out and --json give the whole policy.")
