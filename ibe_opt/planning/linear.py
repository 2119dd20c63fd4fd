"""Solves x = b + γ·P·x approximately, by the method that suits the chain P.

Jacobi sweeps come first, since nothing beats them on a chain that mixes quickly. Once they are seen to crawl,
a small or banded chain is eliminated, and any other gets Gauss-Seidel sweeps over the parts that still change, then
BiCGStab, and at last a sparse factorisation. No answer is trusted: the caller measures its own residual.
"""

from functools import partial
from math import isqrt

import numpy as np
from scipy.sparse import csr_array, eye_array

from ibe_opt.arrays import Floats
from ibe_opt.planning.fast_nature import ENTRIES_PER_THREAD
from ibe_opt.planning.nature import Rows
from ibe_opt.solvers.fast.planning import chains
from ibe_opt.solvers.fast.threads import in_threads

SMALL_STATES = 128
_NARROW = 16
TINY_STATES = 32
# Jacobi crawls when a sweep leaves more than the first of the span, and than the second times the discount.
_CRAWLING, _BARELY_MIXING = 0.85, 0.94
# A chain leans one way if this many times more mass moves that way than the other.
_LEANING = 1.5
_KRYLOV_STEPS = 100
_RESTARTS = 4
_LOCAL_STATES = 20_000


class ChainSolver:
    """Remembers what has failed, because a model's chains are alike."""

    def __init__(self, discount: float, threads: int) -> None:
        self.discount, self.threads = discount, threads
        self.mixes_slowly = discount == 1
        self.shortfall, self._factorises = 0.0, False

    def solve(self, chain: Rows, b: Floats, target: float, sweeps: int | None = None) -> Floats:
        """An x whose residual has a span of about `target`, or not finite. The chain is overwritten.

        With `sweeps`, Gauss-Seidel stops after that much work, and `shortfall` is then its last change.
        """
        self.shortfall = 0.0
        if b.dtype != np.float64:
            # The caller refines in extended precision; one solve can only gain as many digits as it has.
            chain, b = chain._replace(data=chain.data.astype(np.float64)), b.astype(np.float64)
            target = max(float(target), 1e-14 * np.abs(b).max())
        x = b.copy()
        if len(b) > TINY_STATES and not self.mixes_slowly:
            x = self._jacobi(chain, b, x, target)
            if not self.mixes_slowly:
                return x
        widest = len(b) if len(b) <= SMALL_STATES else _NARROW
        if (width := chains.bandwidth(chain.indptr, chain.indices, widest)) <= widest:
            x[:] = b
            chains.eliminate(*chain, self.discount, width, np.zeros(len(b) * (2 * width + 1)), x)
            return x
        b = b.copy()
        later, earlier = chains.solve_self_loops(*chain, self.discount, b)
        lean = int(later > _LEANING * earlier) - int(earlier > _LEANING * later)
        if not self._factorises:
            change = _gauss_seidel(chain, b, x, target, sweeps, lean)
            self.shortfall = change if change > target else 0.0
            if change <= target or sweeps is not None or _krylov(chain, b, x, target):
                return x
            self._factorises = True
        return _factorised(chain, b)

    def _jacobi(self, chain: Rows, b: Floats, x: Floats, target: float) -> Floats:
        threads = min(self.threads, len(chain.data) // ENTRIES_PER_THREAD)
        out, spans = np.empty_like(x), [np.inf] * 3
        while True:
            ranges = in_threads(partial(chains.jacobi, *chain, self.discount, b, x, out), len(x), threads)
            lows, highs = zip(*ranges, strict=True)
            x, out = out, x
            spans.append(max(highs) - min(lows))
            if spans[-1] <= target:
                return x
            if not spans[-1] < max(_CRAWLING, _BARELY_MIXING * self.discount) ** 3 * spans[-4]:
                self.mixes_slowly = True
                return x


def _gauss_seidel(chain: Rows, b: Floats, x: Floats, target: float, sweeps: int | None, lean: int) -> float:
    """Sweep where x still changes, for `sweeps` or as long as that converges quickly. Returns the last change."""
    blocks = -(-len(x) // chains.BLOCK)
    links, starts = np.empty((2, len(chain.data) + 1), dtype=np.int32), np.zeros(blocks + 2, dtype=np.int32)
    count = chains.link_blocks(chain.indptr, chain.indices, np.full(blocks, -1, dtype=np.int32), links)
    chains.index_links(links, count, starts, sources := np.empty(count, dtype=np.int32))
    settle = partial(chains.settle, *chain, b, x, starts, sources, np.ones(blocks, dtype=bool), target / 10, lean)
    if sweeps is not None:
        return settle(sweeps)
    before, change = np.inf, settle(4)
    while target < change < 0.5 * before:
        before, change = change, settle(16)
    return change


def _krylov(chain: Rows, b: Floats, x: Floats, target: float) -> bool:
    """BiCGStab on the fixed point of a symmetric Gauss-Seidel sweep."""
    work, least = np.empty((4, len(x))), np.inf
    # A small chain with only local moves factorises quickly, so it is given up on sooner.
    reach = 2 * isqrt(len(x))
    restarts = 1 if len(x) <= _LOCAL_STATES and chains.bandwidth(*chain[:2], reach) <= reach else _RESTARTS
    for restart in range(restarts + 1):
        before = x.copy()
        if chains.gauss_seidel(*chain, b, 1.0, x) <= max(target, 1e-15 * np.abs(x).max()):
            return True
        change = x - before
        largest = float(np.abs(change).max())
        if restart == restarts or not largest < 100 * (least := min(least, largest)):
            break
        x[:] = before
        chains.bicgstab(*chain, x, change, work, target, _KRYLOV_STEPS)
    return False


def _factorised(chain: Rows, b: Floats) -> Floats:
    from scipy.sparse.linalg import splu

    matrix = csr_array((chain.data, chain.indices.view(np.int32), chain.indptr.view(np.int32)), shape=(len(b),) * 2)
    try:
        # The system is an M-matrix, which needs no pivoting.
        factors = splu((eye_array(len(b)) - matrix).tocsc(), diag_pivot_thresh=0.0)
    except RuntimeError:
        return np.full(len(b), np.nan)
    return np.asarray(factors.solve(b))
