"""Exact algorithms in numba for the problems that the built-in blocks define.

A first run compiles only the kernels that it calls, and says so through the `ibe_opt` logger.
"""

import logging

from numba.core import event

_NOT_KEPT = "to keep them, set NUMBA_CACHE_DIR to a folder that only you can write"


class _CompilationNotice(event.Listener):
    said = False

    def on_start(self, happening: event.Event) -> None:
        kernel = happening.data["dispatcher"]
        if not self.said and kernel.py_func.__module__.startswith(__name__):
            self.said = True
            later = "later runs skip this" if kernel.stats.cache_path else _NOT_KEPT
            logging.getLogger("ibe_opt").info("Compiling the fast solvers that this run uses; %s.", later)

    def on_end(self, happening: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
