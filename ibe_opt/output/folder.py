"""The one writer of result files, with their lock and their overwrite guard.

Among the files that belong together, one is the record: it holds the hashes that tell them from the user's files.
Three hidden entries, named after the record, exist only while a run writes or after one was killed:

- `.NAME.lock` keeps other runs out.
- `.NAME.unfinished/` holds the drafts, and later the results that they replace. It can always be deleted.
- `.NAME.ready/` is the drafts' folder once all are whole. From then on they will move in, if not in this run then
  at the start of the next.
"""

import logging
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import ClassVar, Self

from ibe_opt.errors import InputError
from ibe_opt.output.lock import Busy, locked


class Folder(ABC):
    """The folder of the file `record`, locked while open. No file among `inputs` is ever replaced."""

    # What errors call our files, and what they advise.
    noun: ClassVar[str]
    elsewhere: ClassVar[str]

    def __init__(self, record: Path, inputs: Collection[Path] = ()) -> None:
        self.path, self.record, self._inputs = record.parent, record, inputs
        # Whether a file of the user's that is in the way is renamed, rather than refused.
        self.sets_aside = False
        # Results that only some runs write. Those of an earlier run are removed with its other results.
        self.optional: Collection[str] = ()
        self._lock, self._scratch, self._ready = (
            self.path / f".{record.name}.{role}" for role in ("lock", "unfinished", "ready")
        )

    @abstractmethod
    def vouches_for(self, path: Path) -> bool:
        """Whether the record shows this ordinary file to be an earlier result, unchanged."""

    def __enter__(self) -> Self:
        with self._explained(), ExitStack() as opened:
            opened.enter_context(self._present())
            opened.enter_context(locked(self._lock))
            self._settle()
            self._opened = opened.pop_all()
        return self

    def __exit__(self, *raised: object) -> None:
        with self._explained(), self._opened:
            self._settle()

    def check(self, names: Iterable[str]) -> list[Path]:
        """Refuse to write `names` over an input or a file of the user's. Returns the files to set aside instead."""
        foreign = []
        with self._explained():
            for path in filter(os.path.lexists, (self.path / name for name in names)):
                if self._is_input(path):
                    raise InputError(
                        f"{path} is an input of this case, and a result would replace it. {self.elsewhere}."
                    )
                if path.is_symlink() or not path.is_file() or not self.vouches_for(path):
                    foreign.append(path)
        if foreign and not self.sets_aside:
            raise InputError(
                f"{foreign[0]} exists, and is not an unchanged {self.noun}. {self.elsewhere}, or move that file."
            )
        return foreign

    def write(self, draft: Callable[[Path], object]) -> list[Path]:
        """Let `draft` fill an empty folder with the record and other files, and move them in, all or none."""
        with self._explained():
            self._settle()
            self._scratch.mkdir()
            draft(self._scratch)
            names = self._names_in(self._scratch)
            self._make_way(names)
            self._scratch.rename(self._ready)
            self._move_in(names)
            self._settle()
        return [self.path / name for name in names]

    @contextmanager
    def _present(self) -> Iterator[None]:
        """Keeps the folder in existence while it is open. By default it must exist already."""
        yield

    def _is_input(self, path: Path) -> bool:
        return path.exists() and any(source.exists() and path.samefile(source) for source in self._inputs)

    def _settle(self) -> None:
        """Finish the write that was cut short, if its drafts were whole, and otherwise drop them."""
        if self._ready.is_dir() and not self._ready.is_symlink():
            names = self._names_in(self._ready)
            self._make_way(names)
            self._move_in(names)
        if os.path.lexists(self._scratch):
            shutil.rmtree(self._scratch)

    def _names_in(self, drafts: Path) -> list[str]:
        """The record comes last, so that it vouches for the old files until they are gone."""
        return sorted((path.name for path in drafts.iterdir()), key=lambda name: (name == self.record.name, name))

    def _make_way(self, names: list[str]) -> None:
        for path in self.check(names):
            free = (path.with_stem(f"{path.stem}.yours-{number}") for number in count(1))
            kept = path.rename(next(name for name in free if not os.path.lexists(name)))
            logging.getLogger("ibe_opt").warning("%s is not as it was written, so it is kept as %s.", path, kept.name)

    def _move_in(self, names: list[str]) -> None:
        # The old files are moved out first, so that the files of two runs never mix. A single file with its record is
        # replaced in one step instead, since a reader may be watching it grow.
        if len(names) > 2:
            self._scratch.mkdir(exist_ok=True)
            unwanted = (self.path / name for name in self.optional if name not in names)
            stale = [
                path for path in unwanted if path.is_file() and not self._is_input(path) and self.vouches_for(path)
            ]
            for path in filter(os.path.lexists, [*stale, *(self.path / name for name in names)]):
                path.replace(self._scratch / path.name)
        for name in names:
            (self._ready / name).replace(self.path / name)
        self._ready.rmdir()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Busy as error:
            raise InputError(f"Another run is writing {self.record}. {self.elsewhere}, or wait for it.") from error
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror or error}. {self.elsewhere}.") from error
