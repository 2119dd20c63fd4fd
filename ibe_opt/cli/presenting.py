"""Computes a comparison or a forecast, prints it, and writes its `--out` folder."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ibe_opt.cli import terminal

if TYPE_CHECKING:
    from ibe_opt.pipeline import Run

_DRAWS = "draws.csv"


@dataclass(frozen=True)
class Presenter:
    """`view` is the result's module in `report`. `asked` are the command's options, which name `files`."""

    view: ModuleType
    path: Path
    run: Run
    asked: Mapping[str, Any]
    files: Sequence[Path]

    def present(self, compute: Callable[[], Any], out: Path | None, as_json: bool) -> None:
        def noted() -> Any:
            result = compute()
            notes = (*self.run.notes, *self.run.contradictions.in_brief(), *result.notes)
            return replace(result, notes=tuple(dict.fromkeys(notes)))

        result, written = (noted(), []) if out is None else self._saved(noted, out)
        if as_json:
            terminal.show_json(result.to_dict() | {"oracle": self.run.case.oracle})
        else:
            terminal.show(self.view.headline(result))
            for title, table in self.view.tables(result):
                terminal.show(f"\n{title}")
                terminal.show_table(table.rows, header=table.header, right=table.right)
            terminal.show()
            terminal.show_facts(self._facts())
        terminal.tell_notes(result.notes)
        if written:
            terminal.tell(f"Wrote {', '.join(file.name for file in written)} to {out}.")

    def _facts(self) -> list[tuple[str, str]]:
        from ibe_opt.report.summary import case_rows

        policy = [("Policy", self.asked["policy"])] if "policy" in self.asked else []
        return [*policy, *case_rows(self.run.case)]

    def _saved(self, compute: Callable[[], Any], out: Path) -> tuple[Any, list[Path]]:
        """A folder that will not do is refused before anything is computed."""
        from ibe_opt.data.writing import write_table
        from ibe_opt.output.results import RECORD, ResultsFolder
        from ibe_opt.report.drawing import drawn
        from ibe_opt.report.page import render
        from ibe_opt.report.plots import rendered
        from ibe_opt.report.results import input_hashes, record

        view, case = self.view, self.run.case
        inputs = (*case.inputs, *self.files)
        title = (self.path.absolute().parent.name if self.path.stem == "case" else "") or self.path.stem

        def write_page(path: Path) -> None:
            parts = {"findings": view.section(result), "facts": self._facts(), "notes": result.notes}
            page = render("findings_page.html", title=title, heading=view.HEADING, **parts)
            path.write_text(page, encoding="utf-8", errors="backslashreplace")

        def write_chart(path: Path) -> None:
            path.write_bytes(rendered(drawn([[chart] for chart in view.charts(result)], title), "png"))

        writers: dict[str, Callable[[Path], object]] = {
            name: lambda path: write_table(view.FILES[path.name](result), path)
            for name in view.FILES
            if name != _DRAWS or self.run.has_draws
        }
        writers |= {"chart.png": write_chart, "report.html": write_page}
        with ResultsFolder(out, view.COMMAND, inputs) as folder:
            folder.optional = [_DRAWS]
            folder.check((RECORD, *writers))
            hashes, result = input_hashes(inputs), compute()
            facts = {"confidence": result.confidence, "draws": result.draws, "notes": result.notes}
            return result, folder.save(writers, record(case, hashes, facts) | {"options": self.asked})
