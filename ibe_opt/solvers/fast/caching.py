"""Where compiled kernels are kept. They are run as they are found, so nobody else may be able to write there."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import config, njit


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
