"""Splits a `nogil` kernel's work over threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ibe_opt.arrays import Ints
from ibe_opt.parallel import core_count, worker_count

Outcome = TypeVar("Outcome")
# What a kernel returns when every row is solved; otherwise it returns the pair that failed.
SOLVED = -1
# Nanoseconds of work: less than the first does not repay waking a thread; the second keeps Ctrl-C prompt.
_WORTH_A_THREAD = 3e5
_LONGEST_BATCH = 5e7


def in_threads(work: Callable[[int, int], Outcome], size: int, threads: int) -> list[Outcome]:
    """Call `work(start, stop)` on `threads` even parts of `range(size)`, the first in this thread."""
    threads = min(threads, size)
    if threads <= 1:
        return [work(0, size)]
    first, *others = pairwise(size * part // threads for part in range(threads + 1))
    running = [_pool(os.getpid()).submit(work, *part) for part in others]
    return [work(*first), *(future.result() for future in running)]


def in_batches(solve: Callable[[Ints], int], tasks: Ints, work: float, jobs: int | None) -> int:
    """Deal `tasks`, which take about `work` nanoseconds, to threads. Returns the least failure, or SOLVED."""
    tasks = np.ascontiguousarray(tasks, dtype=np.int64)
    shares = max(1, int(work / _WORTH_A_THREAD))
    threads = min(worker_count(jobs), shares)
    # Rows differ in cost, so each thread takes several batches, as it becomes free.
    count = max(1 + int(work / _LONGEST_BATCH), min(8 * threads, shares) if threads > 1 else 1)
    size = max(1, -(-len(tasks) // count))
    starts = iter(range(0, len(tasks), size))

    def drain(*_: int) -> int:
        try:
            for start in starts:
                if (failed := solve(tasks[start : start + size])) != SOLVED:
                    return failed
            return SOLVED
        finally:
            # A failure or an interrupt in one thread leaves the others nothing to start.
            for _start in starts:
                pass

    return min((failed for failed in in_threads(drain, threads, threads) if failed != SOLVED), default=SOLVED)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child inherits the object without its threads."""
    return ThreadPoolExecutor(core_count(), thread_name_prefix="ibe-opt")
