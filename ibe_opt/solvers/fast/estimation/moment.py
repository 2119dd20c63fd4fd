"""The likeliest row whose feature means stay near p's.

The first solve fixes q on the observed successors, and finds the unobserved ones that can hold the rest.
A second shares that rest among them, with p as the weights.
"""

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.models.blocks import Moment
from ibe_opt.solvers.fast.estimation.interior_point import Program, maximise
from ibe_opt.solvers.fast.estimation.rows import (
    ROUNDING,
    bits,
    copy,
    dot,
    from_bits,
    kernel,
    largest,
    solve_rows,
    step,
    summing_step,
)
from ibe_opt.solvers.fast.threads import SOLVED
from ibe_opt.solvers.likelihood import Likelihood

# As a share of its feature's range, no bound is tighter: an interior point needs an interior.
_LEAST_BOUND = 1e-12
# Mass that can be removed from an entry without solving again.
_NEGLIGIBLE = 2e-12


def solve(problem: Likelihood, out: Floats, jobs: int | None) -> None:
    mdp, (block,) = problem.mdp, problem.blocks
    assert isinstance(block, Moment)
    matrix, features, bounds = mdp.kernel, block.features.T.copy(), block.bounds(mdp)

    def batch(pairs: Ints, indptr: Ints) -> int:
        size = int((indptr[pairs + 1] - indptr[pairs]).max())
        room = Program.of_size(size, len(features)), np.zeros(size, np.uint32)
        limits = np.ascontiguousarray(bounds[np.divmod(pairs, mdp.n_actions)])
        indices = matrix.indices.view(np.uint32)
        return _rows(pairs, indptr, indices, matrix.data, problem.weights, features, limits, out, *room)

    solve_rows(batch, mdp, problem.pairs, jobs=jobs, entry_cost=50 * len(features))


@kernel
def _rows(
    pairs: Ints,
    indptr: Ints,
    indices: Ints,
    center: Floats,
    weights: Floats,
    features: Floats,
    bounds: Floats,
    out: Floats,
    program: Program,
    places: Ints,
) -> int:
    for task, pair in enumerate(pairs):
        start, stop = indptr[pair], indptr[pair + 1]
        p, f, q = center[start:stop], weights[start:stop], out[start:stop]
        m = _load(p, f, indices[start:stop], features, bounds[task], program)
        if m == 0:
            copy(f, q)
            continue
        for j in range(len(p)):
            places[j], program.weights[j] = j, f[j]
        if not _fit(program, places, len(p), m, 1.0, q):
            return pair
        n, rest = _pose_ties(program, places, m, p, f, q)
        if n and not _fit(program, places, n, m, rest, q):
            return pair
    return SOLVED


@summing_step
def _load(p: Floats, f: Floats, successors: Ints, features: Floats, bounds: Floats, program: Program) -> int:
    """Centre and scale the features whose bounds can bind. Returns their number, or 0 if f is feasible."""
    n, m, broken, likeliest = len(p), 0, False, successors[largest(p)]
    for k in range(len(features)):
        line, feature = program.features[m], features[k]
        origin = feature[likeliest]
        for j in range(n):
            line[j] = feature[successors[j]] - origin
        mean, widest = dot(p, line, n), 0
        for j in range(n):
            line[j] -= mean
            widest = max(widest, bits(abs(line[j])))
        scale = from_bits(widest)
        if bounds[k] >= scale or scale < 1e-300:
            continue
        for j in range(n):
            line[j] *= 1 / scale
        bound = bounds[k] / scale
        broken |= abs(dot(f, line, n)) > bound * (1 + ROUNDING) + 1e-15
        program.high[m] = max(bound, _LEAST_BOUND)
        program.low[m] = -program.high[m]
        m += 1
    return m if broken else 0


@step
def _fit(program: Program, places: Ints, n: int, m: int, mass: float, q: Floats) -> bool:
    """Write the program's answer, times `mass`, into `q` at `places`. Entries that tend to 0 get exactly 0.

    Where such an entry is about to be needed it nears 0 slowly, so the others are solved again without it.
    If they cannot do without it, it stays.
    """
    primal, dual, weights = program.primal, program.dual, program.weights
    kept = n
    for attempt in range(3):
        if not maximise(program, kept, m):
            return attempt > 0
        total = 0.0
        for j in range(kept):
            if weights[j] < 1e-14 and primal[j] < _NEGLIGIBLE and primal[j] < dual[j]:
                primal[j] = min(primal[j], weights[j] / dual[j])
            total += primal[j]
        lingering = False
        for j in range(n):
            q[places[j]] = primal[j] * (mass / total) if j < kept else 0.0
            lingering |= j < kept and weights[j] == 0 and 0 < primal[j] < 30 * dual[j]
        if not lingering:
            break
        solved, kept = kept, 0
        for j in range(solved):
            if weights[j] > 0 or primal[j] >= 30 * dual[j]:
                _swap(program, places, m, j, kept)
                kept += 1
    return True


@step
def _swap(program: Program, places: Ints, m: int, first: int, second: int) -> None:
    features, weights = program.features, program.weights
    places[first], places[second] = places[second], places[first]
    weights[first], weights[second] = weights[second], weights[first]
    for k in range(m):
        features[k, first], features[k, second] = features[k, second], features[k, first]


@step
def _pose_ties(program: Program, places: Ints, m: int, p: Floats, f: Floats, q: Floats) -> tuple[int, float]:
    """Narrow the program to the unobserved entries that hold mass. Returns their number (0: no choice) and mass."""
    n, mass, prior = 0, 0.0, 0.0
    for j in range(len(p)):
        if f[places[j]] == 0 and q[places[j]] > 0:
            mass, prior = mass + q[places[j]], prior + p[places[j]]
            _swap(program, places, m, j, n)
            n += 1
    if n < 2 or prior == 0:
        return 0, 0.0
    for j in range(len(p)):
        program.primal[j] = q[places[j]]
    for k in range(m):
        line = program.features[k]
        shift, mean = dot(program.primal, line, len(p)), dot(program.primal, line, n) / mass
        program.low[k] = min(max((program.low[k] - shift) / mass, -4.0), -_LEAST_BOUND)
        program.high[k] = max(min((program.high[k] - shift) / mass, 4.0), _LEAST_BOUND)
        for j in range(n):
            line[j] -= mean
    for j in range(n):
        program.weights[j] = p[places[j]] / prior
    return n, mass
