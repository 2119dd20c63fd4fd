"""`ibe-opt check`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ibe_opt.cli import options, terminal
from ibe_opt.errors import InputError

if TYPE_CHECKING:
    from ibe_opt.report.checkup import Checkup

_MOST_LISTED = 10


@click.command(short_help="Find a case's mistakes, and show what its log covers and contradicts.")
@options.as_json
@options.case_request
def command(request: options.Request, as_json: bool) -> None:
    """List every mistake in CASE at once, the data's coverage, and the bounds that the log contradicts.

    The exit status is 2 for a mistake. A contradicted bound is not one: the case still runs.
    """
    from ibe_opt.case import CaseError

    try:
        run = request.load()
    except InputError as error:
        problems = error.problems
        if as_json:
            terminal.show_json({"problems": problems})
    else:
        from ibe_opt.report.checkup import Checkup

        checkup = Checkup.of(run)
        problems = checkup.problems
        if as_json:
            terminal.show_json(checkup.to_dict())
        else:
            _show(checkup)
        terminal.tell_notes(checkup.notes)
    if problems:
        raise CaseError(problems)


def _show(checkup: Checkup) -> None:
    from ibe_opt.report.summary import case_rows

    case, contradictions = checkup.run.case, checkup.run.contradictions
    terminal.show_facts(case_rows(case))
    for excerpt in checkup.excerpts(_MOST_LISTED):
        terminal.show_excerpt(excerpt, "`solve --out` lists every pair in pairs.csv.")
    terminal.show()
    if found := contradictions.found:
        terminal.show("Bounds that the log contradicts, allowing for sampling noise:", bold=True)
        for finding in found[:_MOST_LISTED]:
            terminal.show(f"- {finding}")
        if len(found) > _MOST_LISTED:
            terminal.show(f"… and {len(found) - _MOST_LISTED:,} more. --json gives all.")
    elif case.counts is not None and case.side_information and not contradictions.notes:
        terminal.show("The log is consistent with the stated bounds. That does not prove them.")
    if not checkup.problems:
        terminal.show("No mistakes found.")
