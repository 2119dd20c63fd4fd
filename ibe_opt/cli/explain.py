"""`ibe-opt explain`."""

import click

from ibe_opt.cli import options, terminal


@click.command(short_help="Show one pair's source, counts, estimate and worst case side by side.")
@options.pair("The labels of the state and the action.", required=True)
@options.nature
@options.as_json
@options.case_request
def command(request: options.Request, pair: tuple[str, str], as_json: bool) -> None:
    """Solve CASE and show, for one state and action, where each next state's probability came from, which bounds
    bind, and how the state's actions compare. With a horizon, it shows the first step.

    \b
    ibe-opt explain cases/frozenlake.yml --pair 6 2
    """
    run = request.load()
    case = run.case
    state, action = options.pair_indices(case.source, pair)
    from ibe_opt.pipeline import Solution
    from ibe_opt.report import summary
    from ibe_opt.report.pair import explain

    solution = Solution(run, run.chosen_plan, certificate=None, truth=None, decision=run.decision)
    explanation = explain(solution, state, action)
    if as_json:
        terminal.show_json(explanation.to_dict())
    else:
        terminal.show(case.source.describe(explanation.pair), bold=True)
        terminal.show_facts(explanation.facts() + summary.method_rows(solution) + summary.oracle_rows(case))
        terminal.show_excerpt(
            explanation.successors_excerpt(terminal.MOST_ROWS), "They are less likely; --json has all."
        )
        terminal.show_excerpt(explanation.actions_excerpt(terminal.MOST_ROWS), "--json has all.")
    terminal.tell_notes(solution.notes)
