"""Sweeps towards the solution of x = b + γ·P·x, for a Markov chain P in CSR form."""

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.planning import kernel, signed, unsigned
from ibe_opt.solvers.fast.planning.rows import dot

BLOCK = 16
# Sweeping a block costs as much as skipping this many.
_SKIPS = 64


@sized_by("data")
@kernel
def jacobi(
    indptr: Ints, indices: Ints, data: Floats, discount: float, b: Floats, x: Floats, out: Floats, start: int, stop: int
) -> tuple[float, float]:
    """out = b + γ·P·x on the states from `start` to `stop`. Returns the range of out − x."""
    low, high = np.inf, -np.inf
    for state in range(unsigned(start), unsigned(stop)):
        mean = dot(indices, data, unsigned(indptr[state]), unsigned(indptr[state + unsigned(1)]), x)
        out[state] = b[state] + discount * mean
        low, high = min(low, out[state] - x[state]), max(high, out[state] - x[state])
    return low, high


@sized_by("data")
@kernel
def solve_self_loops(indptr: Ints, indices: Ints, data: Floats, discount: float, b: Floats) -> tuple[float, float]:
    """Rewrite the system in place as x = b + P·x, with no state leading to itself.

    Returns the total of P above its diagonal, and below.
    """
    later = total = 0.0
    for state in range(len(b)):
        stay = 0.0
        for entry in range(indptr[state], indptr[state + 1]):
            stay += data[entry] if indices[entry] == state else 0.0
        scale = 1 / (1 - discount * stay)
        b[state] *= scale
        for entry in range(indptr[state], indptr[state + 1]):
            data[entry] *= 0.0 if indices[entry] == state else discount * scale
            later, total = later + (data[entry] if indices[entry] > state else 0.0), total + data[entry]
    return later, total - later


@sized_by("data")
@kernel
def gauss_seidel(indptr: Ints, indices: Ints, data: Floats, b: Floats, weight: float, x: Floats) -> float:
    """x = weight·b + P·x up the states and then down, in place. Returns the largest change on the way down."""
    size, change = len(x), 0.0
    for direction in range(2):
        change = 0.0
        for step in range(size):
            state = unsigned(size - 1 - step if direction else step)
            start, stop = unsigned(indptr[state]), unsigned(indptr[state + unsigned(1)])
            new = weight * b[state] + dot(indices, data, start, stop, x)
            change = max(change, abs(new - x[state]))
            x[state] = new
    return change


@sized_by("indices")
@kernel
def link_blocks(indptr: Ints, indices: Ints, marks: Ints, links: Ints) -> int:
    """List in the rows of `links` each block of `BLOCK` states and a block that it leads to. Returns how many.

    `marks` holds −1 for each block.
    """
    size, count = len(indptr) - 1, 0
    for block in range(len(marks)):
        for entry in range(unsigned(indptr[block * BLOCK]), unsigned(indptr[min(size, (block + 1) * BLOCK)])):
            reached = indices[entry] // np.uint32(BLOCK)
            links[0, unsigned(count)], links[1, unsigned(count)] = block, reached
            count += marks[reached] != block
            marks[reached] = block
    return count


@sized_by("links")
@kernel
def index_links(links: Ints, count: int, starts: Ints, sources: Ints) -> None:
    """The blocks that lead to block b become `sources[starts[b]:starts[b + 1]]`. `starts` is zeros, two to spare."""
    for at in range(count):
        starts[links[1, at] + 2] += 1
    for block in range(2, len(starts)):
        starts[block] += starts[block - 1]
    for at in range(count):
        sources[starts[links[1, at] + 1]] = links[0, at]
        starts[links[1, at] + 1] += 1


@sized_by("data")
@kernel
def settle(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    b: Floats,
    x: Floats,
    starts: Ints,
    sources: Ints,
    is_due: Bools,
    target: float,
    lean: int,
    sweeps: int,
) -> float:
    """Gauss-Seidel on x = b + P·x over the blocks that are due, down the states and up again.

    If the chain leads mostly to later states (`lean` is 1) or earlier ones (−1), five passes in six start there.
    A block that changes by more than `target` makes its sources due. It stops once none is, or after the work of
    `sweeps` whole sweeps. Returns the largest change of the last pass.
    """
    blocks, largest, passes = len(is_due), np.inf, 0
    left = sweeps * blocks * _SKIPS
    while left > 0 and largest > target:
        largest, passes, left = 0.0, passes + 1, left - blocks
        is_down = passes % 2 == 1 if lean == 0 else (lean > 0) == (passes % 6 != 0)
        for step in range(blocks):
            block = blocks - 1 - step if is_down else step
            if not is_due[block]:
                continue
            first, last, change = block * BLOCK, min(len(x), (block + 1) * BLOCK) - 1, 0.0
            for offset in range(last - first + 1):
                state = unsigned(last - offset if is_down else first + offset)
                start, stop = unsigned(indptr[state]), unsigned(indptr[state + unsigned(1)])
                new = b[state] + dot(indices, data, start, stop, x)
                change, x[state] = max(change, abs(new - x[state])), new
            is_due[block], largest, left = False, max(largest, change), left - _SKIPS
            if change > target:
                for at in range(starts[block], starts[block + 1]):
                    is_due[sources[at]] = True
    return largest


@sized_by("data")
@kernel
def bicgstab(
    indptr: Ints, indices: Ints, data: Floats, x: Floats, r: Floats, work: Floats, target: float, steps: int
) -> None:
    """Add to x the solution of (I − G)·d = r, where G is a symmetric Gauss-Seidel sweep with b = 0.

    It stops once r, which it overwrites, is within `target` in every state, or when the method breaks down.
    `work` is (4, S).
    """
    size = len(x)
    shadow, p, v, t = work[0], work[1], work[2], work[3]
    rho = 0.0
    for i in range(size):
        shadow[i] = p[i] = v[i] = r[i]
        rho += r[i] * r[i]
    for _ in range(steps):
        gauss_seidel(indptr, indices, data, r, 0.0, v)
        along = 0.0
        for i in range(size):
            v[i] = p[i] - v[i]
            along += shadow[i] * v[i]
        alpha = rho / along
        if not abs(alpha) < np.inf:
            return
        for i in range(size):
            t[i] = r[i] = r[i] - alpha * v[i]
        gauss_seidel(indptr, indices, data, r, 0.0, t)
        tr = tt = 0.0
        for i in range(size):
            t[i] = r[i] - t[i]
            tr += t[i] * r[i]
            tt += t[i] * t[i]
        omega = tr / tt if tt > 0 else 0.0
        previous, rho, beyond = rho, 0.0, 0
        for i in range(size):
            x[i] += alpha * p[i] + omega * r[i]
            r[i] -= omega * t[i]
            rho += shadow[i] * r[i]
            beyond += abs(r[i]) > target
        beta = rho / previous * alpha / omega
        if beyond == 0 or not 0 < abs(beta) < np.inf:
            return
        for i in range(size):
            v[i] = p[i] = r[i] + beta * (p[i] - omega * v[i])


@sized_by("indices")
@kernel
def bandwidth(indptr: Ints, indices: Ints, limit: int) -> int:
    """The furthest that any state lies from a successor, or some distance over `limit`."""
    width = 0
    for state in range(len(indptr) - 1):
        for entry in range(indptr[state], indptr[state + 1]):
            width = max(width, abs(signed(indices[entry]) - state))
        if width > limit:
            break
    return width


@sized_by("data")
@kernel
def eliminate(indptr: Ints, indices: Ints, data: Floats, discount: float, width: int, band: Floats, x: Floats) -> None:
    """Solve (I − γ·P)·y = x in place, by Gaussian elimination within `width` of the diagonal.

    `band` is S·(2·width + 1) zeros. The system is an M-matrix, which needs no pivoting.
    """
    size = len(x)
    for state in range(size):
        # Column j of row i lies at i·2·width + width + j.
        row = unsigned(state * 2 * width + width)
        band[row + unsigned(state)] += 1.0
        for entry in range(indptr[state], indptr[state + 1]):
            band[row + indices[entry]] -= discount * data[entry]
        for earlier in range(max(0, state - width), state):
            above = unsigned(earlier * 2 * width + width)
            factor = band[row + unsigned(earlier)] / band[above + unsigned(earlier)]
            if factor != 0:
                for column in range(unsigned(earlier + 1), unsigned(min(size, earlier + width + 1))):
                    band[row + column] -= factor * band[above + column]
                x[state] -= factor * x[earlier]
    for state in range(size - 1, -1, -1):
        row, total = unsigned(state * 2 * width + width), x[state]
        for column in range(unsigned(state + 1), unsigned(min(size, state + width + 1))):
            total -= band[row + column] * x[column]
        x[state] = total / band[row + unsigned(state)]
