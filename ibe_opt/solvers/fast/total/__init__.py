"""The loops of total reward: strongly connected components, and the bounds on each one's values."""

from typing import Any

import numpy as np

from ibe_opt.solvers.fast.compiling import kernels, steps

# An unsigned index spares numba a test for a negative one.
unsigned: Any = np.uint64
signed: Any = np.int64
ONE = unsigned(1)

kernel, inlined = kernels(allocate=False), steps()
