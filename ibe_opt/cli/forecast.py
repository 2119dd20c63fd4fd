"""`ibe-opt forecast`."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from ibe_opt.cli import options, policies
from ibe_opt.cli.presenting import present


@click.command(short_help="Give the share of each state and each outcome, step by step.")
@click.option("--steps", type=click.IntRange(1), metavar="N", help="How far to look; by default the horizon.")
@policies.option("By default `best`.", default="best")
@click.option("--states", multiple=True, metavar="STATE", help="Follow only this state. Repeatable.")
@options.out("Write forecast.csv, chart.png, report.html and run.json here.")
@options.confidence("Of the bands, 0.95 by default.")
@options.as_json
@options.case_request
def command(
    request: options.Request, steps: int | None, policy: str, states: tuple[str, ...], out: Path | None, as_json: bool
) -> None:
    """Follow a policy in the target of CASE, from its `initial`. Nothing is discounted.

    \b
    ibe-opt forecast cases/pumps.yml --steps 24
    ibe-opt forecast cases/pumps.yml --steps 24 --policy baseline --out forecast
    """
    run = request.load()
    from ibe_opt.parts.labels import index_of
    from ibe_opt.pipeline.policies import forecast_in
    from ibe_opt.report import forecast

    followed = [index_of(state, run.case.source.states) for state in states] or None
    asked = {"policy": policy, "steps": steps, "states": states}
    compute = partial(forecast_in, run, policy, steps, followed)
    present(forecast, compute, run, title=request.title, given=[policy], asked=asked, out=out, as_json=as_json)
