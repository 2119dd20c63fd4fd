"""Times repeated calls."""

import statistics
import time
from collections.abc import Callable

Clock = Callable[[], float]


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
