"""What every algorithm returns, and how it gives up."""

from collections.abc import Sequence
from typing import NamedTuple

from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import SolverError


class Solved(NamedTuple):
    """Values in rewards. Both the true values and the policy's own lie within `error_bound` of them."""

    values: Floats
    error_bound: float
    policy: Ints | None = None
    notes: tuple[str, ...] = ()


class OutOfReach(SolverError):
    """Rounding keeps the bound too wide. `solved` is what could be proven, if anything."""

    def __init__(self, message: str, solved: Solved | None = None) -> None:
        super().__init__(message)
        self.solved = solved


def closest(failures: Sequence[Exception]) -> Exception:
    """The failure that proved the narrowest bound; the first if none proved any."""
    bounds = {
        failure: failure.solved.error_bound
        for failure in failures
        if isinstance(failure, OutOfReach) and failure.solved and failure.solved.error_bound < float("inf")
    }
    return min(bounds, key=bounds.__getitem__) if bounds else failures[0]
