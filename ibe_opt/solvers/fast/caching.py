"""Where compiled kernels are kept. They are run as they are found, so nobody else may be able to write there."""

import logging
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core import event

_NOT_KEPT = "to keep them, set NUMBA_CACHE_DIR to a folder that only you can write"


class _CompilationNotice(event.Listener):
    said = False

    def on_start(self, happening: event.Event) -> None:
        kernel = happening.data["dispatcher"]
        if not self.said and kernel.py_func.__module__.startswith(__package__):
            self.said = True
            later = "later runs skip this" if kernel.stats.cache_path else _NOT_KEPT
            logging.getLogger("ibe_opt").info("Compiling the fast solvers that this run uses; %s.", later)

    def on_end(self, happening: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


def cached_njit(function: Callable[..., Any], **options: Any) -> Any:
    """`njit`, cached where numba chooses, or else in a private temporary folder, or else not at all."""
    # numba raises this when it can write nowhere.
    with suppress(RuntimeError):
        kernel = njit(cache=True, **options)(function)
        folder = Path(kernel.stats.cache_path)
        # Whoever can write beside the source can change the source too.
        if folder.parent == Path(function.__code__.co_filename).parent or _is_private(folder):
            return kernel
    if os.name == "posix":
        configured = config.CACHE_DIR
        try:
            with suppress(OSError, RuntimeError):
                folder = Path(tempfile.gettempdir(), f"ibe-opt-{os.geteuid()}")
                folder.mkdir(mode=0o700, exist_ok=True)
                if _is_private(folder):
                    config.CACHE_DIR = str(folder)
                    return njit(cache=True, **options)(function)
        finally:
            config.CACHE_DIR = configured
    return njit(**options)(function)


@cache
def _is_private(folder: Path) -> bool:
    return os.name != "posix" or all(map(_is_closed_to_others, {folder.absolute(), folder.resolve()}))


def _is_closed_to_others(folder: Path) -> bool:
    """Whether no other user can write to `folder`, or put another in its place."""
    user = os.geteuid()
    # A container may show root under another number.
    trusted = (user, 0, Path("/").stat().st_uid)
    for path in (*reversed(folder.parents), folder):
        found = path.lstat()
        if found.st_uid not in trusted:
            return False
        # A group with the user's number holds that user alone.
        others_write = found.st_mode & (stat.S_IWOTH | (stat.S_IWGRP if found.st_gid != user else 0))
        # In a sticky folder, such as /tmp, others can add entries and cannot move ours.
        sticky = found.st_mode & stat.S_ISVTX and path != folder
        if others_write and not sticky and not stat.S_ISLNK(found.st_mode):
            return False
    return True
