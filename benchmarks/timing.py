"""Times repeated calls, in their steady state: importing this turns off the running of kernels as Python."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from ibe_opt.solvers.fast import compiling

Clock = Callable[[], float]
compiling.LOADING = compiling.COMPILING = 0


def timings(
    call: Callable[[], object], repeats: int = 1, seconds: float = 0.0, clock: Clock = time.perf_counter
) -> list[float]:
    """The seconds of each call, of at least `repeats` and as many more as fill `seconds`."""
    times: list[float] = []
    deadline = clock() + seconds
    while len(times) < repeats or clock() < deadline:
        start = clock()
        call()
        times.append(clock() - start)
    return times


def least_time(
    call: Callable[[], object], seconds: float = 0.0, repeats: int = 1, clock: Clock = time.perf_counter
) -> float:
    return min(timings(call, repeats, seconds, clock))


def median_time(call: Callable[[], object], seconds: float = 0.5) -> float:
    """After one call that compiles."""
    call()
    return statistics.median(timings(call, 3, seconds))


def least_times(calls: list[Callable[[], object]], repeats: int, clock: Clock = time.perf_counter) -> list[float]:
    """Taken in turns, so that a busy spell hits every call alike."""
    rounds = [[least_time(call, clock=clock) for call in calls] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def cpu_timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def cpu_time(call: Callable[[], object]) -> float:
    return cpu_timed(call)[0]
