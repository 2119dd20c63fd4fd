"""A lock between processes, which the system frees when its holder ends, however it ends."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Busy(Exception):
    """Another run holds the lock."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock on the file `path`, or raise `Busy`. A file that a killed holder left behind locks nothing."""
    while True:
        with path.open("ab") as file:
            _take(file.fileno())
            # The last holder removes the file, perhaps just after we opened it. That one excludes nobody.
            if not _is_at(path, file.fileno()):
                continue
            try:
                yield
            finally:
                # Windows removes no open file.
                with suppress(PermissionError, FileNotFoundError):
                    path.unlink()
            return


def _take(descriptor: int) -> None:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError) as error:
        raise Busy from error


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
