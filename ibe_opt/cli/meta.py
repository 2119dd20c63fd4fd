"""`ibe-opt meta`."""

import math
from pathlib import Path

import click

from ibe_opt.cli import options, terminal


@click.command(short_help="Meta-train on a family of tasks, and adapt to unseen ones.")
@click.argument("path", metavar="FILE", type=options.FILE)
@options.out("Write the tables, curves and learners here. An interrupted run resumes.", required=True)
@options.overrides
@options.jobs
@options.scheduler
def command(path: Path, out: Path, overrides: tuple[str, ...], jobs: int | None, scheduler: str | None) -> None:
    """Train every method of FILE with each seed on a family of tasks that lend each other their episodes.

    \b
    ibe-opt meta cases/meta/grid.yml --out grid
    ibe-opt meta cases/meta/point_robot.yml --out quick --set seeds=1
    """
    from ibe_opt.meta.study import RANDOM
    from ibe_opt.report.meta import run_meta

    results = run_meta(path, out, set=overrides, jobs=jobs, scheduler=scheduler)
    summary = results.summary()
    # Two decimals, or as many as show two figures of the largest mean.
    largest = summary["mean"].abs().max()
    text = f"{{:.{1 - math.floor(math.log10(largest)) if 0 < largest < 0.1 else 2}f}}"
    margins = (summary["high"] - summary["mean"]).map(f" ± {text}".format, na_action="ignore").fillna("")
    cells = summary.assign(cell=summary["mean"].map(text.format) + margins.astype(str))
    random, cells = cells[cells["stage"] == RANDOM], cells[cells["stage"] != RANDOM]
    stages = list(cells["stage"].unique())
    terminal.show(f"Mean {results.measure} over the seeds, with its 95% interval.\n")
    rows = [[method, *own["cell"]] for method, own in cells.groupby("method", sort=False)]
    terminal.show_table(rows, header=["method", *stages], right=range(1, len(stages) + 1))
    if len(random):
        terminal.show(f"\nA random policy scores {random['cell'].iloc[0]}.")
    if results.ways:
        terminal.show("The last two columns adapt each learner to the unseen tasks in both ways.")
    terminal.tell_notes(results.notes)
    learners = "" if results.notes else "the learners, "
    terminal.tell(f"Wrote {learners}results.csv, summary.csv and learning_curves.png to {out}.")
