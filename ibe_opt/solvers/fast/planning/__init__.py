"""The loops of planning: nature's rows and duals, the choice among actions, and sweeps over a Markov chain."""

from typing import Any

import numpy as np

from ibe_opt.solvers.fast.compiling import REORDERED, kernels, steps

# An unsigned index spares numba a test for a negative one.
unsigned: Any = np.uint64
signed: Any = np.int64

# The bounds on rounding allow for sums in any order.
kernel, inlined = kernels(REORDERED, allocate=False), steps(REORDERED)
