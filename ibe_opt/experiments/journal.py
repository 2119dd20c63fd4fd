"""A study's finished tasks, in SQLite. Each is one transaction, so a run killed at any moment leaves whole tasks."""

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from ibe_opt.experiments.provenance import Provenance
from ibe_opt.output.results import as_json

Record = dict[str, Any]


class Journal:
    """With `path=None` it lives in memory."""

    def __init__(self, path: Path | None) -> None:
        self._database = sqlite3.connect(path or ":memory:", timeout=1)

    def open(self) -> Provenance | None:
        """What the finished tasks came from; None if there are none."""
        database = self._database
        # The folder's lock keeps others out. This spares SQLite its shared memory, which network drives lack.
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        with database:
            database.execute("BEGIN")
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.execute("CREATE TABLE record (json TEXT)")
                database.execute("CREATE TABLE tasks (position INTEGER PRIMARY KEY, rows TEXT)")
                database.execute("INSERT INTO record VALUES ('null')")
        (stored,) = database.execute("SELECT json FROM record").fetchone()
        # A log that is only appended to survives a power cut without a flush for each task.
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
        return json.loads(stored) if self.finished() else None

    def close(self) -> None:
        self._database.close()

    def begin(self, provenance: Provenance) -> None:
        with self._database:
            self._database.execute("UPDATE record SET json = ?", (as_json(provenance),))

    def add(self, position: int, rows: Iterable[Record]) -> None:
        with self._database:
            self._database.execute("INSERT INTO tasks VALUES (?, ?)", (position, as_json(list(rows))))

    def finished(self) -> set[int]:
        return {position for (position,) in self._database.execute("SELECT position FROM tasks")}

    def rows(self) -> pd.DataFrame:
        stored = self._database.execute("SELECT rows FROM tasks ORDER BY position")
        frame = pd.DataFrame([row for (rows,) in stored for row in json.loads(rows)])
        return frame.rename(columns={"scene": "scenario"})  # As 0.1.0 stored it.

    def hashes(self) -> list[tuple[str, str]]:
        """The names and hashes of the files written, which 0.1.0 kept here and not in `run.json`."""
        listed = self._database.execute("SELECT 1 FROM sqlite_master WHERE name = 'files'").fetchone()
        return self._database.execute("SELECT name, sha256 FROM files").fetchall() if listed else []
