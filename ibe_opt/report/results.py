"""The files that `solve`, `compare` and `forecast` write with `--out`."""

import platform
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ibe_opt import __version__, progress
from ibe_opt.case.model import Case
from ibe_opt.data.files import digest
from ibe_opt.data.writing import write_table
from ibe_opt.output.results import RECORD, ResultsFolder
from ibe_opt.pipeline import Run, Solution, solve
from ibe_opt.report.page import render
from ibe_opt.report.solution_page import solution_page
from ibe_opt.report.summary import Rows

FILES = ("policy.csv", "kernel.csv", "pairs.csv", "report.html")
FILES_OF_DRAWS = ("intervals.csv", "draws.csv")
_LIBRARIES = ("numpy", "scipy", "numba", "pyomo", "cyipopt", "highspy", "pandas", "pyarrow", "gymnasium")


def solve_into(out: Path, run: Run, title: str) -> tuple[Solution, list[Path]]:
    """Solve a case, and write its files and `run.json`, all or none. A folder that will not do is refused first."""
    case = run.case
    with ResultsFolder(out, "solve", case.inputs, FILES_OF_DRAWS) as folder:
        names = FILES + FILES_OF_DRAWS * run.has_draws
        folder.check((RECORD, *names))
        hashes = _hashes(case.inputs)
        solution = solve(case, jobs=run.jobs, scheduler=run.scheduler)
        writers = [
            lambda path: write_table(solution.to_frame(), path),
            lambda path: write_table(solution.mdp.to_frame(), path),
            lambda path: write_table(_pairs_table(solution), path),
            lambda path: _write_page(solution_page(solution, title), path),
        ]
        if (decision := solution.decision) is not None:
            writers.append(lambda path: write_table(decision.intervals_frame(), path))
            writers.append(lambda path: write_table(decision.draws_frame(), path))
        with progress.task("Writing results"):
            return solution, folder.save(
                dict(zip(names, writers, strict=True)), _record(case, hashes, solution.headline())
            )


def findings_into(
    out: Path,
    run: Run,
    title: str,
    view: ModuleType,
    compute: Callable[[], Any],
    facts: Rows,
    options: Mapping[str, Any],
    policies: Sequence[Path],
) -> tuple[Any, list[Path]]:
    """The same for the result of `compute`, whose `view` is the module `comparison` or `forecast`."""
    from ibe_opt.report.drawing import drawn
    from ibe_opt.report.plots import rendered

    def write_page(path: Path) -> None:
        parts = {"findings": view.section(result), "facts": facts, "notes": result.notes}
        _write_page(render("findings_page.html", title=title, heading=view.HEADING, **parts), path)

    def write_chart(path: Path) -> None:
        path.write_bytes(rendered(drawn([[chart] for chart in view.charts(result)], title), "png"))

    writers: dict[str, Callable[[Path], object]] = {
        name: lambda path: write_table(view.FILES[path.name](result), path)
        for name in view.FILES
        if name not in FILES_OF_DRAWS or run.has_draws or run.draws_from_source
    }
    writers |= {"chart.png": write_chart, "report.html": write_page}
    inputs = (*run.case.inputs, *policies)
    with ResultsFolder(out, view.COMMAND, inputs, FILES_OF_DRAWS) as folder:
        folder.check((RECORD, *writers))
        hashes, result = _hashes(inputs), compute()
        headline = {"confidence": result.confidence, "draws": result.draws, "notes": result.notes}
        return result, folder.save(writers, _record(run.case, hashes, headline) | {"options": options})


def _write_page(page: str, path: Path) -> None:
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def _pairs_table(solution: Solution) -> pd.DataFrame:
    if solution.estimate is not None:
        return solution.estimate.pairs_frame()
    mdp = solution.mdp
    states, actions = np.divmod(np.flatnonzero(mdp.active), mdp.n_actions)
    labels = {"state": mdp.states.take(states), "action": mdp.actions.take(actions)}
    return pd.DataFrame(labels | {"samples": 0, "moved": 0.0, "binding": "", "solver": ""})


def _hashes(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): digest(path) for path in paths if path.is_file()}


def _record(case: Case, hashes: dict[str, str], result: Mapping[str, Any]) -> dict[str, Any]:
    """The facts of `run.json`."""
    versions = {name: metadata.version(name) for name in _LIBRARIES if name in sys.modules}
    return {
        "case": case.settings,
        "versions": {"ibe-opt": __version__, "python": platform.python_version(), **versions},
        "inputs": hashes,
        "result": result,
    }
