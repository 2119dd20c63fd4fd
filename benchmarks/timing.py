"""Times repeated calls."""

import statistics
import time
from collections.abc import Callable


def timings(call: Callable[[], object], repeats: int = 1, seconds: float = 0.0) -> list[float]:
    """The seconds of each call, of at least `repeats` and as many more as fill `seconds`."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < repeats or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def least_time(call: Callable[[], object], seconds: float = 0.0, repeats: int = 1) -> float:
    return min(timings(call, repeats, seconds))


def median_time(call: Callable[[], object], seconds: float = 0.5) -> float:
    """After one call that compiles."""
    call()
    return statistics.median(timings(call, 3, seconds))
