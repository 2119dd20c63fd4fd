"""Arguments and options that several commands share. Each is a decorator."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ibe_opt import progress

if TYPE_CHECKING:
    from ibe_opt.mdp import MDP
    from ibe_opt.pipeline import Run

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _applied_jobs(context: click.Context, parameter: click.Parameter, value: int | None) -> int | None:
    if value is not None and value < 1 and value != -1:
        raise click.BadParameter("give a whole number from 1, or -1 for all cores.")
    if value not in (None, -1) and "numpy" not in sys.modules:
        # BLAS and Arrow size their own thread pools as they load.
        os.environ.setdefault("OMP_NUM_THREADS", str(value))
    return value


overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a key of the file: a dotted path and a YAML value; null removes it. Repeatable.",
)
plugin = click.option(
    "--plugin", multiple=True, type=FILE, metavar="FILE.py", help="Run this file for its custom blocks. Repeatable."
)
jobs = click.option("--jobs", "-j", type=int, callback=_applied_jobs, metavar="N", help="Cores to use; all by default.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run the parallel work on this Dask cluster.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

nature = click.option(
    "--nature",
    type=click.Choice(["worst", "best", "both"]),
    help="The case of the ambiguity to take; `both` adds the best to the worst.",
)


def out(help: str, *, required: bool = False) -> Callable[[Command], Command]:
    folder = click.Path(file_okay=False, path_type=Path)
    return click.option("--out", type=folder, required=required, metavar="DIR", help=help)


def confidence(help: str) -> Callable[[Command], Command]:
    """For a `case_request`, which turns it into an override, so that run.json records it."""
    level = click.FloatRange(0, 1, min_open=True, max_open=True)
    return click.option("--confidence", type=level, metavar="LEVEL", help=help)


def pair(help: str, *, required: bool = False) -> Callable[[Command], Command]:
    return click.option("--pair", nargs=2, required=required, metavar="STATE ACTION", help=help)


def case_options(command: Command) -> Command:
    """`--set`, `--plugin` and `--jobs`, as the arguments `overrides`, `plugin` and `jobs`."""
    return overrides(plugin(jobs(command)))


@dataclass(frozen=True)
class Request:
    """A case as the command line names it, and where to compute it."""

    path: Path
    overrides: Sequence[str]
    plugin: Sequence[Path]
    jobs: int | None
    scheduler: str | None

    @property
    def title(self) -> str:
        """For a page. A `case.yml` goes by its folder."""
        return (self.path.stem == "case" and self.path.absolute().parent.name) or self.path.stem

    def load(self) -> Run:
        with progress.task("Reading"):
            from ibe_opt.case import load_case

            case = load_case(self.path, set=self.overrides, plugin=self.plugin)
            # Only now, so that a mistake in the case is reported without waiting for the solvers to load.
            from ibe_opt.pipeline import Run

            return Run(case, self.jobs, self.scheduler)


def case_request(command: Callable[..., None]) -> Callable[..., None]:
    """`CASE`, `case_options` and `--scheduler`, gathered into a `Request` as the first argument."""

    @click.argument("path", metavar="CASE", type=FILE)
    @case_options
    @scheduler
    @wraps(command)
    def gathering(**given: Any) -> None:
        for key in ("confidence", "nature"):
            if (value := given.pop(key, None)) is not None:
                given["overrides"] += (f"{key}={value}",)
        command(Request(*(given.pop(field.name) for field in fields(Request))), **given)

    return gathering


def pair_indices(mdp: MDP, pair: tuple[str, str]) -> tuple[int, int]:
    """The state and the action that `--pair` names."""
    from ibe_opt.parts.labels import index_of

    found = index_of(pair[0], mdp.states), index_of(pair[1], mdp.actions)
    mdp.pair(*found)
    return found
