"""The likeliest tilt q ∝ p·exp(δ·φ) of each group of pairs, by Newton's method on δ.

Without a ridge the best δ may be infinite. The rows still converge, and the entries that tend to 0 are set to 0.
"""

from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.models.blocks import LowDimensional
from ibe_opt.solvers.fast.estimation.curvature import (
    Curvature,
    add_covariance,
    damp,
    flat_directions,
    newton_direction,
    reset,
    slope,
)
from ibe_opt.solvers.fast.estimation.rows import (
    add_multiple,
    bits,
    check_solved,
    copy,
    dot,
    from_bits,
    kernel,
    largest,
    step,
    summing_step,
)
from ibe_opt.solvers.fast.threads import SOLVED, in_batches
from ibe_opt.solvers.likelihood import Likelihood

# A Newton decrement, squared and for each sample, at which one more step is exact to rounding.
_CONVERGED = 1e-13


class _Data(NamedTuple):
    """`features` is (A or 1, d, S). Group g holds `pairs[starts[g]:starts[g + 1]]`."""

    indptr: Ints
    indices: Ints
    center: Floats
    weights: Floats
    samples: Floats
    features: Floats
    pairs: Ints
    starts: Ints
    ridge: float


class _Room(NamedTuple):
    """`shifts` holds the features of the pair in `loaded`, less their observed mean; `ranges` their extent."""

    shifts: Floats
    loaded: Ints
    ranges: Floats
    logits: Floats
    centred: Floats
    tilt: Floats
    trial: Floats
    direction: Floats
    gradient: Floats
    extents: Floats
    curvature: Curvature

    @classmethod
    def of_size(cls, size: int, d: int) -> "_Room":
        shifts, centred = np.zeros((2, d, size))
        ranges, tilt, trial, direction, gradient, extents = np.zeros((6, d))
        loaded, logits, curvature = np.full(1, -1), np.zeros(size), Curvature.of_size(d)
        return cls(shifts, loaded, ranges, logits, centred, tilt, trial, direction, gradient, extents, curvature)


def solve(problem: Likelihood, out: Floats, jobs: int | None) -> None:
    mdp, (block,), pairs = problem.mdp, problem.blocks, problem.pairs.astype(np.int64)
    assert isinstance(block, LowDimensional)
    matrix, starts = mdp.kernel, np.arange(len(pairs) + 1)
    if (groups := block.groups(mdp)) is not None:
        pairs = pairs[np.argsort(groups[pairs], kind="stable")]
        starts = np.flatnonzero(np.diff(groups[pairs], prepend=-1, append=-1))
    features = block.features.reshape(-1, *block.features.shape[-2:]).transpose(0, 2, 1).copy()
    rows = matrix.indptr, matrix.indices.view(np.uint32), matrix.data, problem.weights
    data = _Data(*rows, np.asarray(problem.samples, np.float64), features, pairs, starts, block.ridge)
    sizes, d = np.diff(matrix.indptr)[pairs], features.shape[1]
    longest, work = int(sizes.max()), 10.0 * d * int(sizes.sum())
    tasks = np.arange(len(starts) - 1)
    check_solved(mdp, in_batches(lambda part: _groups(part, data, _Room.of_size(longest, d), out), tasks, work, jobs))


@kernel
def _groups(groups: Ints, data: _Data, room: _Room, out: Floats) -> int:
    for group in groups:
        pairs = data.pairs[data.starts[group] : data.starts[group + 1]]
        if not _fit(data, room, pairs, out):
            return pairs[0]
        for pair in pairs:
            _write(data, room, pair, out)
    return SOLVED


@step
def _fit(data: _Data, room: _Room, pairs: Ints, out: Floats) -> bool:
    """Leave δ in `tilt` and the last step in `direction`.

    The loss is nearly linear wherever a few successors hold all the mass, so a step that would change a logit by
    more than a trusted amount is damped, in Levenberg's way.
    """
    tilt, trial, direction, d = room.tilt, room.trial, room.direction, len(room.tilt)
    samples, unvisited = 0.0, False
    for pair in pairs:
        samples += data.samples[pair]
        unvisited |= data.samples[pair] == 0
    for k in range(d):
        tilt[k] = trial[k] = direction[k] = room.extents[k] = 0.0
    if samples == 0:
        return True
    loss, trusted = _evaluate(data, room, pairs, out), 50.0
    for attempt in range(5000):
        decrement = newton_direction(room.curvature, room.gradient, room.extents, samples, direction)
        rounding = _rounding(room, loss, samples)
        # Features that differ by little more than rounding can keep δ growing long after the means match.
        matched = attempt > 200 and slope(room.gradient, room.extents) <= 1e-9 * samples
        # Over a short step the curvature hardly changes, which bounds the error that the step leaves.
        within_a_step = data.ridge > 0 and _reach(room) < 1e-3 and _reach(room) ** 2 * decrement <= 4e-18 * samples
        if matched or within_a_step or decrement <= _CONVERGED * samples + min(rounding, 1e-8 * samples):
            add_multiple(1.0, direction, trial, d)
            if _reach(room) < 1 or _evaluate(data, room, pairs, out) <= loss + rounding:
                copy(trial, tilt)
            if data.ridge == 0 and unvisited:
                _shorten(data, room, pairs, loss + rounding, out)
            return True
        if _reach(room) > trusted:
            damp(room.curvature, room.gradient, room.extents, trusted)
            decrement = newton_direction(room.curvature, room.gradient, room.extents, samples, direction)
        length, reach = 1.0, _reach(room)
        while True:
            copy(tilt, trial)
            add_multiple(length, direction, trial, d)
            new_loss = _evaluate(data, room, pairs, out)
            if new_loss <= loss - 0.1 * length * decrement + rounding + 1e-12 * samples:
                break
            length /= 3
            if not length * reach > 1e-9:
                return False
        loss, trusted = new_loss, min(4 * trusted, 1e15) if length == 1 else max(length * reach, 1.0)
        copy(trial, tilt)
    return False


@step
def _reach(room: _Room) -> float:
    """The most that `direction` can change a logit."""
    reach = 0.0
    for k in range(len(room.tilt)):
        reach += abs(room.direction[k]) * room.extents[k]
    return reach


@step
def _shorten(data: _Data, room: _Room, pairs: Ints, best: float, out: Floats) -> None:
    """Of the δ that fit equally well, take the shortest: pairs without data may tell them apart."""
    curvature, d = room.curvature, len(room.tilt)
    copy(room.tilt, room.trial)
    for k in range(flat_directions(curvature)):
        add_multiple(-dot(curvature.rows[k], room.tilt, d), curvature.rows[k], room.trial, d)
    if _evaluate(data, room, pairs, out) <= best:
        copy(room.trial, room.tilt)


@step
def _rounding(room: _Room, loss: float, samples: float) -> float:
    """The error of the loss, which grows with the terms of the logits that matter."""
    size = abs(loss) + 10 * samples
    for k in range(len(room.tilt)):
        size += abs(room.trial[k]) * np.sqrt(samples * room.curvature.squares[k])
    return 2e-15 * size


@summing_step
def _evaluate(data: _Data, room: _Room, pairs: Ints, out: Floats) -> float:
    """The penalised loss at `trial`, up to a constant. Sets its gradient and curvature."""
    gradient, curvature, d = room.gradient, room.curvature, len(room.trial)
    loss = data.ridge / 2 * dot(room.trial, room.trial, d)
    reset(curvature, data.ridge)
    for k in range(d):
        gradient[k] = data.ridge * room.trial[k]
    for pair in pairs:
        samples = data.samples[pair]
        if samples == 0:
            continue
        q = out[data.indptr[pair] : data.indptr[pair + 1]]
        loss += samples * _tilt_row(data, room, pair, room.trial, q)
        for k in range(d):
            shifts, centred = room.shifts[k], room.centred[k]
            mean = dot(q, shifts, len(q))
            for j in range(len(q)):
                centred[j] = shifts[j] - mean
            gradient[k] += samples * mean
            curvature.squares[k] += samples * mean * mean
            room.extents[k] = max(room.extents[k], room.ranges[k])
        add_covariance(curvature, room.centred, q, samples)
    return loss


@summing_step
def _load(data: _Data, room: _Room, pair: int) -> None:
    start, stop = data.indptr[pair], data.indptr[pair + 1]
    successors, p, f = data.indices[start:stop], data.center[start:stop], data.weights[start:stop]
    features, likeliest = data.features[pair % len(data.features)], successors[largest(f)]
    room.loaded[0] = pair
    for k in range(len(features)):
        shifts, feature, widest = room.shifts[k], features[k], 0
        origin = feature[likeliest]
        for j in range(len(p)):
            shifts[j] = feature[successors[j]] - origin
        mean = dot(f, shifts, len(p))
        for j in range(len(p)):
            shifts[j] = shifts[j] - mean if p[j] > 0 else 0.0
            widest = max(widest, bits(abs(shifts[j])))
        room.ranges[k] = from_bits(widest)


@summing_step
def _set_logits(room: _Room, tilt: Floats, size: int) -> float:
    """Returns the largest, which is at least 0 because their observed mean is 0."""
    logits, highest = room.logits, 0
    for j in range(size):
        logits[j] = 0.0
    for k in range(1, len(tilt)):
        add_multiple(tilt[k], room.shifts[k], logits, size)
    factor, shifts = tilt[0], room.shifts[0]
    for j in range(size):
        logits[j] += factor * shifts[j]
        highest = max(highest, bits(logits[j]))
    return from_bits(highest)


@summing_step
def _tilt_row(data: _Data, room: _Room, pair: int, tilt: Floats, q: Floats) -> float:
    """Write the tilted row. Returns the logarithm of its normaliser."""
    if room.loaded[0] != pair:
        _load(data, room, pair)
    p, logits = data.center[data.indptr[pair] : data.indptr[pair + 1]], room.logits
    if dot(tilt, tilt, len(tilt)) == 0:
        copy(p, q)
        return 0.0
    highest = _set_logits(room, tilt, len(p))
    # Large logits get headroom, in case the largest belongs to a successor with p near the least float.
    offset, total = max(highest - 300, 0.0), 0.0
    for j in range(len(p)):
        q[j] = p[j] * _exp(logits[j] - offset)
        total += q[j]
    if total < 1e-290:
        offset, total = offset - 300, 0.0
        for j in range(len(p)):
            q[j] = p[j] * _exp(logits[j] - offset)
            total += q[j]
    inverse = 1 / total
    for j in range(len(p)):
        q[j] *= inverse
    return offset + np.log(total)


@step
def _exp(power: float) -> float:
    """exp of a power under 700, to 3 units of rounding. Unlike the library's, a loop of these vectorises."""
    whole = np.floor(max(power, -700.0) * 1.4426950408889634 + 0.5)
    x = (power - whole * 0.6931471803691238) - whole * 1.9082149292705877e-10
    square = x * x
    even = 1 / 720 + square * (1 / 40320 + square * (1 / 3628800 + square * (1 / 479001600)))
    odd = 1 / 5040 + square * (1 / 362880 + square * (1 / 39916800))
    series = (
        1 + x + square * (1 / 2 + square * (1 / 24 + square * even) + x * (1 / 6 + square * (1 / 120 + square * odd)))
    )
    return series * from_bits((int(whole) + 1023) << 52) if power > -700 else 0.0


@summing_step
def _write(data: _Data, room: _Room, pair: int, out: Floats) -> None:
    start, stop = data.indptr[pair], data.indptr[pair + 1]
    p, f, q = data.center[start:stop], data.weights[start:stop], out[start:stop]
    _tilt_row(data, room, pair, room.tilt, q)
    if data.ridge > 0:
        return
    # Newton's method takes about 1 from the logit of a vanishing entry at every step, however late.
    _set_logits(room, room.direction, len(q))
    drift, total, miss = dot(q, room.logits, len(q)), 0.0, 0.0
    for j in range(len(q)):
        unobserved = f[j] == 0 or data.samples[pair] == 0
        if unobserved and (q[j] < 1e-13 * p[j] or (q[j] < 1e-10 and room.logits[j] - drift < -0.01)):
            q[j] = 0.0
        total += q[j]
        miss += abs(q[j] - f[j])
    for j in range(len(q)):
        q[j] = f[j] if miss < 1e-11 else q[j] / total
