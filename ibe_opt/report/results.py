"""The files that `solve --out` writes."""

import platform
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ibe_opt import __version__, progress
from ibe_opt.case.model import Case
from ibe_opt.data.files import digest
from ibe_opt.data.writing import write_table
from ibe_opt.output.results import RECORD, ResultsFolder
from ibe_opt.pipeline import Run, Solution, solve
from ibe_opt.report.solution_page import solution_page

FILES = ("policy.csv", "kernel.csv", "pairs.csv", "report.html")
FILES_OF_DRAWS = ("intervals.csv", "draws.csv")
_LIBRARIES = ("numpy", "scipy", "numba", "pyomo", "cyipopt", "highspy", "pandas", "pyarrow", "gymnasium")


def solve_into(out: Path, run: Run, title: str) -> tuple[Solution, list[Path]]:
    """Solve a case, and write its files and `run.json`, all or none. A folder that will not do is refused first."""
    case = run.case
    folder = ResultsFolder(out, "solve", case.inputs)
    folder.optional = FILES_OF_DRAWS
    with folder:
        names = FILES + FILES_OF_DRAWS * run.has_draws
        folder.check((RECORD, *names))
        hashes = input_hashes(case.inputs)
        solution = solve(case, jobs=run.jobs, scheduler=run.scheduler)
        writers = [
            lambda path: write_table(solution.to_frame(), path),
            lambda path: write_table(solution.mdp.to_frame(), path),
            lambda path: write_table(pairs_table(solution), path),
            lambda path: path.write_text(solution_page(solution, title), encoding="utf-8", errors="backslashreplace"),
        ]
        if (decision := solution.decision) is not None:
            writers.append(lambda path: write_table(decision.intervals_frame(), path))
            writers.append(lambda path: write_table(decision.draws_frame(), path))
        with progress.task("Writing results"):
            return solution, folder.save(
                dict(zip(names, writers, strict=True)), record(case, hashes, solution.headline())
            )


def pairs_table(solution: Solution) -> pd.DataFrame:
    if solution.estimate is not None:
        return solution.estimate.pairs_frame()
    mdp = solution.mdp
    states, actions = np.divmod(np.flatnonzero(mdp.active), mdp.n_actions)
    labels = {"state": mdp.states.take(states), "action": mdp.actions.take(actions)}
    return pd.DataFrame(labels | {"samples": 0, "moved": 0.0, "binding": "", "solver": ""})


def input_hashes(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): digest(path) for path in paths if path.is_file()}


def record(case: Case, hashes: dict[str, str], result: Mapping[str, Any]) -> dict[str, Any]:
    """The facts of `run.json`."""
    versions = {name: metadata.version(name) for name in _LIBRARIES if name in sys.modules}
    return {
        "case": case.settings,
        "versions": {"ibe-opt": __version__, "python": platform.python_version(), **versions},
        "inputs": hashes,
        "result": result,
    }
