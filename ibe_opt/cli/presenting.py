"""Computes a comparison or a forecast, writes its `--out` folder, and prints it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ibe_opt.cli import policies, terminal

if TYPE_CHECKING:
    from ibe_opt.pipeline import Run


def present(
    view: ModuleType,
    compute: Callable[[], Any],
    run: Run,
    *,
    title: str,
    given: Iterable[str],
    asked: Mapping[str, Any],
    out: Path | None,
    as_json: bool,
) -> None:
    """`view` is the result's module in `report`. `given` are the policies, and `asked` the options, as typed."""
    from ibe_opt.report.summary import case_rows

    def noted() -> Any:
        result = compute()
        notes = (*run.notes, *run.contradictions.in_brief(), *result.notes)
        return replace(result, notes=tuple(dict.fromkeys(notes)))

    facts = [("Policy", asked["policy"])] if "policy" in asked and run.case.source.n_actions > 1 else []
    facts += case_rows(run.case)
    written: list[Path] = []
    if out is None:
        result = noted()
    else:
        from ibe_opt.report.results import findings_into

        result, written = findings_into(out, run, title, view, noted, facts, asked, policies.files_among(given))
    if as_json:
        terminal.show_json(result.to_dict() | {"oracle": run.case.oracle})
    else:
        terminal.show(view.headline(result))
        for caption, table in view.tables(result):
            terminal.show(f"\n{caption}")
            terminal.show_table(table.rows, header=table.header, right=table.right)
        terminal.show()
        terminal.show_facts(facts)
    terminal.tell_notes(result.notes)
    terminal.tell_written(written)
