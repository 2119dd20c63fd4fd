"""What the algorithms for average reward return."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.planning.bellman import Operator
from ibe_opt.planning.solution import Solved

# Solves an operator at discount 1, to a tolerance.
TotalSolver = Callable[[Operator, float], Solved]


class Gains(Solved):
    """`values` are the gains g, and `bias` is an h with g + h ≈ r + P·h under the policy.

    `span` is that of h, if h alone proves the bound.
    """

    bias: Floats
    span: float

    @classmethod
    def of(cls, values: Floats, error_bound: float, policy: Any, bias: Floats, span: float = np.inf) -> "Gains":
        gains = cls(values, float(error_bound), policy)
        gains.bias, gains.span = np.asarray(bias, dtype=np.float64), span
        return gains
