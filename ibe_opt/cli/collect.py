"""`ibe-opt collect`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ibe_opt.cli import options, terminal
from ibe_opt.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ibe_opt.pipeline import Run


@click.command(short_help="Say which states and actions to sample next.")
@click.option("--samples", type=click.IntRange(0), required=True, metavar="N", help="The transitions you can collect.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PATH",
    help="Also write the table to this CSV file.",
)
@options.as_json
@options.case_request
def command(request: options.Request, samples: int, output: Path | None, as_json: bool) -> None:
    """Share N new samples among the pairs of CASE, so as to improve the decision most.

    Collect in rounds that each about double the log, and ask again after each.

    \b
    ibe-opt collect cases/pumps.yml --samples 200 -o wanted.csv
    """
    run = request.load()
    from scipy.sparse import csr_array

    from ibe_opt.data.workbooks import is_workbook
    from ibe_opt.output.tables import TableFolder
    from ibe_opt.report.formatting import Excerpt

    if run.case.method != "pooled" or run.case.draws == 0:
        raise InputError("`collect` needs the draws of `method: pooled`. Remove `method: mle` or `draws: 0`.")
    if is_workbook(output):
        raise click.BadParameter("the table is written as CSV, which Excel opens. End it with .csv.", param_hint="-o")
    if run.case.counts is None:
        run = replace(run, case=replace(run.case, counts=csr_array(run.case.source.kernel.shape)))
    if output is None:
        table = _wanted(run, samples)
    else:
        with TableFolder(output, run.case.inputs) as folder:
            folder.check([output.name])
            folder.save(table := _wanted(run, samples))
    notes = run.notes + ["The samples serve the plain plan: `ambiguity` does not enter them."] * bool(
        run.case.ambiguity
    )
    if as_json:
        terminal.show_json({"samples": table.to_dict("records"), "notes": notes})
    else:
        shown = table if output is None else table.head(terminal.MOST_ROWS)
        excerpt = Excerpt.of(shown.astype(str).to_dict("list"), len(table), words=["state", "action"])
        terminal.show_table(excerpt.rows, header=excerpt.header, right=excerpt.right)
        if excerpt.left_out:
            terminal.show(f"… and {excerpt.left_out:,} more, in {output}.")
    terminal.tell_notes(notes)


def _wanted(run: Run, samples: int) -> pd.DataFrame:
    """The pairs that get any samples, most first."""
    import pandas as pd

    from ibe_opt.decisions import collect

    case, mdp = run.case, run.case.source
    assert run.estimate is not None
    counts = collect(run.estimate, samples, case.seed, limits=case.limits, draws=case.draws, jobs=run.jobs)
    states, actions = counts.nonzero()
    table = {"state": mdp.states.take(states), "action": mdp.actions.take(actions), "samples": counts[states, actions]}
    return pd.DataFrame(table).sort_values("samples", ascending=False, kind="stable")
