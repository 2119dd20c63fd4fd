"""`ibe-opt evaluate`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ibe_opt.cli import options, policies, terminal
from ibe_opt.offpolicy.choices import DOMAINS, ESTIMATORS, INTERVALS

if TYPE_CHECKING:
    import numpy as np

    from ibe_opt.arrays import Floats
    from ibe_opt.offpolicy import Episodes
    from ibe_opt.pipeline import Run


def _by_name(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]] | None:
    values: dict[str, list[str]] = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter("write it as NAME=VALUE, such as episode=patient.")
        values.setdefault(name, []).append(value)
    return values or None


def _headers(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, list[str] | None] | None:
    headers = _by_name(context, parameter, given) or {}
    return {name: list(filter(None, dict.fromkeys(values))) or None for name, values in headers.items()} or None


@click.command(short_help="Value a given policy, in the model or from logged episodes.")
@policies.option(required=True)
@options.confidence("Of the certified bound; with --episodes, of the interval, where the default is 0.95.")
@click.option(
    "--policy-from-log/--no-policy-from-log",
    default=True,
    help="Whether the policy may have been chosen with the case's log. If not, the certified bound is tighter.",
)
@click.option(
    "--episodes",
    type=click.Path(exists=True, path_type=Path),
    help="Estimate the value from these episodes: a table, a panel, or a Minari dataset's folder.",
)
@click.option(
    "--estimator",
    type=click.Choice(ESTIMATORS),
    metavar="NAME",
    help=f"{', '.join(ESTIMATORS)}. The first is the default.",
)
@click.option("--interval", type=click.Choice(INTERVALS), help="The kind of interval; t by default.")
@click.option("--folds", type=int, metavar="N", help="Folds for cross-fitting the critic; 2 by default.")
@click.option("--domain", type=click.Choice(DOMAINS), help="Whose episodes to use; the target's by default.")
@click.option(
    "--columns",
    multiple=True,
    callback=_headers,
    metavar="OURS=THEIRS",
    help="Rename a column of the episodes; OURS= goes without it. Repeat OURS for a label of several columns.",
)
@click.option(
    "--where",
    multiple=True,
    callback=_by_name,
    metavar="COLUMN=VALUE",
    help="Keep the episodes' rows that match. Repeat a column to allow several values.",
)
@click.option("--encoding", metavar="NAME", help="Of the episodes' table; UTF-8 by default.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where the table leaves it open.")
@click.option(
    "--missing",
    multiple=True,
    callback=lambda context, parameter, given: list(filter(None, given)) if given else None,
    metavar="TEXT",
    help="A spelling of a missing state or action in the episodes. Repeatable; '' alone makes NA and the like labels.",
)
@click.option("--sheet", metavar="NAME", help="Of the episodes' workbook; its only one by default.")
@click.option("--step", metavar="LENGTH", help="The model's step in a panel of episodes, such as 1, 1y or row.")
@click.option("--ends", type=click.Choice(["exact", "by_visit"]), help="How a panel of episodes dates their ends.")
@click.option("--date-format", metavar="FORMAT", help="A panel's dates, such as %d/%m/%Y.")
@options.nature
@options.as_json
@options.case_request
def command(
    request: options.Request,
    policy: str,
    policy_from_log: bool,
    episodes: Path | None,
    as_json: bool,
    **episode_options: Any,
) -> None:
    """Say what a policy is worth in the target of CASE: in the estimate, as `solve` does, or from logged episodes.

    \b
    ibe-opt evaluate case.yml --policy results/policy.csv --confidence 0.95
    ibe-opt evaluate case.yml --policy baseline
    ibe-opt evaluate case.yml --policy results/policy.csv --episodes episodes.csv
    """
    given = {name: value for name, value in episode_options.items() if value is not None}
    if given and episodes is None:
        option = next(iter(given)).replace("_", "-")
        raise click.UsageError(f"--{option} applies to logged episodes. Add --episodes, or leave it out.")
    if policy == "best" and not policy_from_log:
        raise click.UsageError("`best` is chosen with the log. Leave out --no-policy-from-log.")
    run = request.load()
    case = run.case
    from ibe_opt.pipeline.policies import policy_in

    notes: list[str] = []
    shares = policy_in(run, policy, notes)
    if notes:
        run = replace(run, case=replace(case, notes=(*case.notes, *notes)))
    if episodes is None:
        _from_model(run, shares, policy_from_log, as_json)
    else:
        _from_episodes(run, shares, episodes, given, as_json)


def _from_model(run: Run, policy: Floats, policy_from_log: bool, as_json: bool) -> None:
    from ibe_opt.pipeline import assess
    from ibe_opt.report import summary
    from ibe_opt.report.tables import values_excerpt

    result = assess(run, policy, policy_from_log=policy_from_log)
    if as_json:
        terminal.show_json(result.to_dict())
    else:
        terminal.show_facts(summary.result_rows(result))
        terminal.show_excerpt(values_excerpt(result, terminal.MOST_ROWS), "--json gives all.")
    terminal.tell_notes(result.notes)


def _from_episodes(run: Run, policy: Floats, episodes: Path, given: dict[str, Any], as_json: bool) -> None:
    from ibe_opt.case.sources import EPISODE_KEYS, panel_keys
    from ibe_opt.offpolicy import evaluate_episodes, read_episodes
    from ibe_opt.pipeline import score
    from ibe_opt.report import summary

    case = run.case
    stated = {name: given.pop(name) for name in EPISODE_KEYS if name in given}
    keys = panel_keys(case.settings, case.folder, episodes)
    columns = keys.get("columns", {}) | stated.get("columns", {})
    logged = read_episodes(episodes, case.source, **keys | stated | {"columns": columns})
    result = evaluate_episodes(
        case.source,
        policy,
        logged,
        counts=case.counts,
        side_information=case.side_information,
        solver=case.solver.estimate,
        ipopt_options=case.solver.ipopt_options,
        confidence=run.test_confidence,
        seed=case.seed,
        jobs=run.jobs,
        **run.estimation_options,
        **given,
    )
    truth = score(_starting_as(run, logged, result.names), policy)
    notes = list(dict.fromkeys([*run.case_notes, *result.notes, *(truth.notes if truth else ())]))
    if case.ambiguity:
        notes.append("Episodes give the plain value: `ambiguity` does not enter the estimate.")
    if case.source.outcomes:
        notes.append("Episodes give one value. For the `outcomes` and `limits`, evaluate without --episodes.")
    if run.scheduler is not None:
        notes.append("`scheduler` is not used with episodes.")
    if as_json:
        scored = {"truth": truth.to_dict()} if truth else {}
        terminal.show_json(result.to_dict() | scored | {"oracle": case.oracle, "notes": notes})
    else:
        terminal.show_facts([*result.summary_rows(), *summary.oracle_rows(case), *summary.truth_rows(truth, case)])
    terminal.tell_notes(notes)


def _starting_as(run: Run, logged: Episodes, names: np.ndarray) -> Run:
    """The run with a truth that starts where the named episodes do, so that its value is the one they estimate."""
    import numpy as np

    if (truth := run.case.truth) is None:
        return run
    used = set(names.tolist())
    starts = logged.states[logged.layout.first][[name in used for name in logged.names.tolist()]]
    initial = np.bincount(starts, minlength=truth.n_states) / len(starts)
    return replace(run, case=replace(run.case, truth=replace(truth, initial=initial)))
