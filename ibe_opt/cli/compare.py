"""`ibe-opt compare`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from ibe_opt.cli import options, policies
from ibe_opt.cli.presenting import present


def _rates(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    rates = {}
    for name, equals, text in (pair.rpartition("=") for pair in given):
        from pydantic import TypeAdapter, ValidationError

        from ibe_opt.case.discounts import Rate, factor_of

        try:
            rate = TypeAdapter(Rate).validate_python(text if equals and name not in rates else None)
        except ValidationError:
            raise click.BadParameter("give each outcome one rate, as in qaly=1.5% or qaly=0.015.") from None
        rates[name] = round(1 / factor_of(rate) - 1, 14)
    return rates


@click.command(short_help="Set policies side by side, with their differences and the chance that each is best.")
@policies.option(
    "Repeatable. Differences are from the first. With fewer than two, `baseline` comes first.", multiple=True
)
@click.option("--ratio", metavar="OUTCOME/OUTCOME", help="Add the ratio of two outcomes' differences, as in cost/qaly.")
@click.option(
    "--discount-rate",
    multiple=True,
    callback=_rates,
    metavar="OUTCOME=RATE",
    help="Discount one outcome at its own rate, as in qaly=1.5%. Repeatable.",
)
@click.option("--discount-first", is_flag=True, help="Discount the first step too: outcomes fall at each step's end.")
@options.out("Write comparison.csv, draws.csv, chart.png, report.html and run.json here.")
@options.confidence("Of the intervals, 0.95 by default.")
@options.as_json
@options.case_request
def command(
    request: options.Request, policy: Sequence[tuple[str, str]], out: Path | None, as_json: bool, **settings: object
) -> None:
    """Value several policies in the target of CASE, all in the same draws. By default: `baseline` and `best`.

    \b
    ibe-opt compare cases/pumps.yml --policy baseline --policy best
    ibe-opt compare case.yml --policy usual=all:usual --policy targeted.csv --ratio cost/qaly
    """
    if len(policy) < 2:
        first = [each for each in policy if each[1] == "baseline"] or [("", "baseline")]
        policy = first + ([each for each in policy if each not in first] or [("", "best")])
    named = _named(policy)
    run = request.load()
    from ibe_opt.pipeline.policies import compare_in
    from ibe_opt.report import comparison

    compute, asked = partial(compare_in, run, named, **settings), {"policies": named, **settings}
    present(comparison, compute, run, title=request.title, given=named.values(), asked=asked, out=out, as_json=as_json)


def _named(given: Sequence[tuple[str, str]]) -> dict[str, str]:
    """A file goes by its stem, or by its path where two share one."""
    stems = [name or (Path(policy).stem if policies.files_among([policy]) else policy) for name, policy in given]
    names = [
        stem if stems.count(stem) == 1 else name or policy for stem, (name, policy) in zip(stems, given, strict=True)
    ]
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise click.UsageError(f"Two policies are named {twice!r}. Give different ones, or name them: NAME=POLICY.")
    return dict(zip(names, (policy for _, policy in given), strict=True))
