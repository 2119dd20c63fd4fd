"""Runs a study's tasks into a folder, and resumes after an interruption.

>>> with Runner(None, "experiment", {"seeds": 2}) as runner:
...     runner.run(lambda seed: [{"seed": seed, "square": seed**2}], [2, 3], jobs=1).square.tolist()
[4, 9]

The results of two versions of ibe-opt never mix: another version's finished study is read, and its unfinished one is
refused.
"""

import json
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import pandas as pd

from ibe_opt import progress
from ibe_opt.data.writing import write_table
from ibe_opt.errors import InputError
from ibe_opt.experiments.journal import Journal, Record
from ibe_opt.experiments.provenance import mismatch, provenance, same_version
from ibe_opt.output.results import RECORD, ResultsFolder
from ibe_opt.parallel import run_tasks

Task = TypeVar("Task")

JOURNAL = "progress.sqlite"
RESULTS = "results.csv"
_AFRESH = f"{ResultsFolder.elsewhere}, or start afresh by deleting the results there, and {JOURNAL}"
_log = logging.getLogger("ibe_opt")


class Runner:
    """A study of `command` and its folder, locked while open. With `out=None` nothing is written.

    Parameters
    ----------
    configuration, defaults
        Plain data that decides the tasks and their results, and its dotted keys that the user did not state. A folder
        of another configuration is refused.
    inputs
        Files that the results depend on. A folder made from other contents is refused.
    outputs
        Further files that will be written, so that a clash with the user's is refused before any work.

    Attributes
    ----------
    made_by
        The version of ibe-opt that computed the folder's results, if it is not this one.
    """

    def __init__(
        self,
        out: str | os.PathLike[str] | None,
        command: str,
        configuration: Mapping[str, Any],
        *,
        defaults: Iterable[str] = (),
        inputs: Sequence[Path] = (),
        outputs: Iterable[str] = (),
    ) -> None:
        self.folder = None if out is None else ResultsFolder(out, command, inputs)
        self.written: list[Path] = []
        self.made_by: str | None = None
        self._outputs = (RECORD, RESULTS, *outputs)
        self._provenance = provenance(configuration, defaults, inputs)

    def __enter__(self) -> Self:
        with self._explained(), ExitStack() as opened:
            if self.folder is None:
                self._journal = opened.enter_context(closing(Journal(None)))
                self._journal.open()
            else:
                self._claim(self.folder, opened)
            self._opened = opened.pop_all()
        return self

    def __exit__(self, *raised: object) -> None:
        self._opened.close()

    def run(
        self,
        function: Callable[[Task], Iterable[Record]],
        tasks: Sequence[Task],
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
        description: str = "Running",
        table: Callable[[pd.DataFrame], pd.DataFrame] = lambda rows: rows,
    ) -> pd.DataFrame:
        """Run the tasks that have not finished, and return the rows of all, in the order of `tasks`.

        A row maps columns to numbers, text, None or lists of them. `results.csv` holds `table(rows)`; it grows as
        tasks finish. A row that maps file names to bytes is saved as those files instead.
        """
        pending, due = self._pending(len(tasks)), 0.0
        self.save({})
        outcomes = run_tasks(function, [tasks[index] for index in pending], jobs=jobs, scheduler=scheduler)
        try:
            with progress.task(description, len(tasks)) as advance, closing(outcomes):
                advance(len(tasks) - len(pending))
                for index, rows in outcomes:
                    rows = list(rows)
                    if files := {name: data for row in rows for name, data in row.items() if isinstance(data, bytes)}:
                        self.save(files)
                        rows = [row for row in rows if files.keys().isdisjoint(row)]
                    with self._explained():
                        self._journal.add(pending[index], rows)
                    advance(1)
                    if self.folder is not None and (start := time.monotonic()) >= due:
                        self.save({RESULTS: table(self._journal.rows())})
                        # However long the table grows, rewriting it takes a fiftieth of the time at most.
                        due = start + max(1.0, 50 * (time.monotonic() - start))
        finally:
            if not (all_rows := self._journal.rows()).empty:
                self.save({RESULTS: table(all_rows)})
        return all_rows

    def save(self, files: Mapping[str, pd.DataFrame | str | bytes]) -> None:
        """Put files in the folder, all or none."""
        if self.folder is not None:
            writers = {name: _writer(content) for name, content in files.items()}
            saved = self.folder.save(writers, self._provenance, adding=True)
            self.written += [path for path in saved if path not in self.written]

    def _pending(self, total: int) -> list[int]:
        """The positions of the tasks that have yet to finish."""
        finished = self._journal.finished()
        if self.made_by is not None and self.folder is not None:
            if len(finished) < (total := self._provenance.get("tasks", total)):
                raise InputError(
                    f"{self.folder.path} holds {len(finished):,} of {total:,} tasks, from ibe-opt {self.made_by}, "
                    f"whose results may differ from this version's. Finish it with that version. {_AFRESH}."
                )
            return []
        if finished:
            _log.info("Resuming: %s of %s tasks had finished.", f"{len(finished):,}", f"{total:,}")
        else:
            self._provenance = {**self._provenance, "tasks": total}
            with self._explained():
                self._journal.begin(self._provenance)
        return [index for index in range(total) if index not in finished]

    def _claim(self, folder: ResultsFolder, opened: ExitStack) -> None:
        """Lock the folder, and refuse it unless its results, if it has any, are this study's."""
        journal = folder.path / JOURNAL
        folder.sets_aside = journal.exists()
        opened.enter_context(folder)
        if not journal.exists():
            folder.check(self._outputs)
            if folder.record.exists():
                raise InputError(
                    f"{folder.path} holds results without their {JOURNAL}. {folder.elsewhere}, or move them."
                )
        self._journal = opened.enter_context(closing(Journal(journal)))
        stored = self._journal.open()
        folder.sets_aside, folder.also_ours = True, self._journal.hashes()
        folder.check(self._outputs)
        # With no finished task there is nothing to mix up: a run that failed at once may be corrected in place.
        if stored is not None:
            if difference := mismatch(stored, self._provenance):
                raise InputError(f"{folder.path} holds results of another configuration: {difference}. {_AFRESH}.")
            self.made_by = None if same_version(stored, self._provenance) else stored["version"]
            self._provenance = stored

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            place = self.folder.path / JOURNAL if self.folder else JOURNAL
            raise InputError(f"{place} cannot be used ({error}). {ResultsFolder.elsewhere}.") from error


def of_another_version(out: str | os.PathLike[str]) -> bool:
    """Whether another version of ibe-opt began a study in this folder."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return not same_version(json.loads(Path(out, RECORD).read_bytes()), provenance({}, (), ()))
    return False


def made_by_note(version: str) -> str:
    return (
        f"ibe-opt {version} computed these results, and they were only redrawn. "
        "For this version's results, choose another `--out` folder."
    )


def _writer(content: pd.DataFrame | str | bytes) -> Callable[[Path], object]:
    if isinstance(content, pd.DataFrame):
        return lambda path: write_table(content, path)
    return lambda path: path.write_bytes(content.encode() if isinstance(content, str) else content)
