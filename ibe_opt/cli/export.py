"""`ibe-opt export`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ibe_opt import limits, progress
from ibe_opt.cli import options, terminal
from ibe_opt.errors import InputError

if TYPE_CHECKING:
    import pyomo.environ as pyo

    from ibe_opt.pipeline import Run

_NEGATED = "An .mps file can only minimise, so its optimum is minus the {}. An .lp file keeps the sign."


@click.command(short_help="Write the estimation NLP, or the worst-case or planning LP, for another solver.")
@click.option(
    "--problem", type=click.Choice(["estimate", "worst-case", "plan"]), required=True, help="The model to write."
)
@options.pair("Only this pair. Without it, all pairs go in one model.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="PATH",
    help="The file, whose suffix chooses the format: .nl, .lp or .mps.",
)
@options.nature
@options.case_request
def command(request: options.Request, problem: str, pair: tuple[str, str] | None, output: Path) -> None:
    """Write one of CASE's optimisation problems, and print the files' names.

    `estimate` is the likelihood under the side information. `worst-case` is nature's choice within the ambiguity,
    at the robust optimal values. `plan` is the occupancy LP of the estimate, with the limits. An existing file is
    replaced only if it is an unchanged export.

    \b
    ibe-opt export cases/frozenlake.yml --problem estimate --pair 6 2 -o pair.nl
    ibe-opt export cases/frozenlake.yml --problem worst-case -o nature.lp
    ibe-opt export cases/maintenance/case.yml --problem plan -o plan.lp
    """
    if problem == "estimate" and output.suffix.lower() in (".lp", ".mps"):
        raise InputError(f"{output}: the estimation problem is nonlinear, which {output.suffix} cannot hold. Use .nl.")
    if problem == "plan" and pair is not None:
        raise click.UsageError("--problem plan links all pairs. Leave out --pair.")
    from ibe_opt.output.exports import ExportFolder
    from ibe_opt.report.summary import ORACLE
    from ibe_opt.solvers.export import SUFFIXES, export

    if output.suffix.lower() not in SUFFIXES:
        raise click.BadParameter(f"end it with {', '.join(SUFFIXES)}, to choose the format.", param_hint="--output")
    run = request.load()
    indices = pair and options.pair_indices(run.case.source, pair)
    if pair is None and problem != "plan":
        source = run.case.source
        size = source.active.sum() * source.n_states if run.case.support == "all" else source.kernel.nnz
        limits.check_size("Transitions to export", size, limits.MAX_EXPORTED_TRANSITIONS, "Choose one with --pair.")
    build = {"estimate": _estimation_model, "worst-case": _worst_case_model, "plan": _occupancy_model}[problem]
    with ExportFolder(output, run.case.inputs) as folder, progress.task("Exporting"):
        written = folder.save(lambda draft: export(build(run, indices), draft))
    for file in written:
        terminal.show(str(file))
    negated = output.suffix.lower() == ".mps" and run.case.source.minimises != (run.nature == "best")
    optimum = "best-case value" if run.nature == "best" else "worst-case cost"
    if problem == "plan":
        negated, optimum = output.suffix.lower() == ".mps" and not run.mdp.minimises, "best value"
    terminal.tell_notes(run.case_notes + [ORACLE] * run.case.oracle + [_NEGATED.format(optimum)] * negated)


def _estimation_model(run: Run, pair: tuple[int, int] | None) -> pyo.ConcreteModel:
    from ibe_opt.estimation import estimation_model

    case = run.case
    if case.counts is None:
        raise InputError("The case has no `target`, so there is nothing to estimate. Add one, or export `worst-case`.")
    settings = {"pair": pair, "features": case.features, **run.estimation_options}
    return estimation_model(case.source, case.counts, case.side_information, **settings)


def _occupancy_model(run: Run, pair: tuple[int, int] | None) -> pyo.ConcreteModel:
    """A limit with a `chance` has the tightened bound for which `solve` plans."""
    from ibe_opt.parts.outcome_limits import without_chances
    from ibe_opt.planning import occupancy_model

    if run.ambiguity:
        raise InputError("A plan under `ambiguity` is no linear program. Export `worst-case`, or --set ambiguity=null.")
    bounds = without_chances(run.case.limits)
    if any(given.get("chance") for given in run.case.limits.values()):
        for name, limit in run.chosen_plan.limits.items():
            bounds[name] |= {} if limit.tightened_to is None else {limit.side: limit.tightened_to}
    return occupancy_model(run.mdp, limits=bounds)


def _worst_case_model(run: Run, pair: tuple[int, int] | None) -> pyo.ConcreteModel:
    from ibe_opt.planning import worst_case_model

    if not run.ambiguity:
        raise InputError(
            "The case has no `ambiguity`, so there is no worst case. "
            "Add one, such as with --set 'ambiguity=[total_variation: {radius: 0.1}]'."
        )
    values = run.next_values(run.target_plan)
    return worst_case_model(
        run.mdp, run.ambiguity, pair=pair, values=values, nature=run.nature, support=run.case.support
    )
