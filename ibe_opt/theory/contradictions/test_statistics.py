"""From what a block says of its set to what a log can refute: a bound on the mass of a set, or on a score's mean."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.models import box, parameters
from ibe_opt.models.knowledge import MassLimit, Score, Transport
from ibe_opt.models.side_information import SideInformation
from ibe_opt.theory.binomial import log_choose, log_share
from ibe_opt.theory.sample import Sample

# Sets gather the entries whose counts are this many standard deviations above the block's.
_EXCESSES = (-2.0, 0.0, 2.0)


@dataclass(frozen=True, eq=False)
class Statistic:
    """If the block holds, the mean of `scores` (by entry; no state scores below 0) is at most `limit` (by row).

    Attributes
    ----------
    scores
        A mask stands for a set of next states.
    family
        Statistics of one family share a union bound.
    log_choices
        By row: the log of the number of statistics that the log chose this one from. None if it had no say.
    """

    scores: Floats | Bools
    limit: Floats
    subject: str
    family: str
    log_choices: Floats | None = None


def is_described(block: SideInformation, center: MDP) -> bool:
    """Whether `stated_statistics` are all the block's tests, so that no program need be built for them."""
    return block.says("scores") or block.enclosure(center).is_exact


def stated_statistics(block: SideInformation, sample: Sample) -> Iterator[Statistic]:
    """Those of the block's enclosure and its scores."""
    center, known = sample.center, block.enclosure(sample.center)
    statements = list(block.scores(center) or ())
    if known.radius is not None and not any(isinstance(statement, MassLimit) for statement in statements):
        radius = box.radii(center, [block])
        statements.insert(0, MassLimit(lambda mass, pairs: mass + radius[pairs]))
    yield from _box(*box.block_bounds(center, block), sample, is_ratio=known.ratio is not None)
    for number, statement in enumerate(statements):
        if isinstance(statement, MassLimit):
            found = _sets(statement, sample)
        elif isinstance(statement, Transport):
            found = _transport(statement, sample)
        elif isinstance(statement, Score):
            found = _score(statement, sample)
        else:
            raise InputError(f"{block.block_name()} gives {statement!r} from `scores`. Give ibe_opt.Score objects.")
        yield from (replace(statistic, family=f"{number} {statistic.family}") for statistic in found)


def _sets(limit: MassLimit, sample: Sample) -> Iterator[Statistic]:
    center = sample.kernel.data

    def statistic(members: Bools, family: str, log_choices: Floats | None = None) -> Statistic:
        most = limit.most(sample.total(center * members), sample.pairs)
        return Statistic(members, most, "a set of next states", family, log_choices)

    likely = sample.unsmoothed * sample.spread(sample.n_listed + 1) > 1
    yield statistic(likely, "likely")
    yield statistic(~likely, "unlikely")
    yield statistic(~_is_at(sample, _first_largest(sample, sample.unsmoothed)), "off the mode")
    for members in _excess_sets(sample, center):
        # The unlisted states count as one outcome, so that S does not enter the union bound.
        yield statistic(members | ~sample.listed, "sets", _subset_choices(sample, members) + np.log(2))
        if not sample.listed.all():
            yield statistic(members & sample.listed, "sets", _subset_choices(sample, members) + np.log(2))


def _box(floors: Floats | None, caps: Floats | None, sample: Sample, *, is_ratio: bool) -> Iterator[Statistic]:
    if caps is None:
        return
    cap = caps[sample.origin]

    def capped(members: Bools) -> Statistic:
        unlisted = sample.total(members & ~sample.listed)
        choices = log_choose(sample.n_states - sample.n_listed, unlisted) - log_share(unlisted)
        limit = sample.total(cap * members)
        return Statistic(members, limit, "a set of next states", "sets", _subset_choices(sample, members) + choices)

    yield from map(capped, _excess_sets(sample, cap, (0.0, 2.0)))
    yield capped(_is_at(sample, _first_largest(sample, _excess(sample, cap))))
    if is_ratio:
        # The small entries together: each alone may be too rare to test.
        small = sample.listed & (cap * sample.spread(sample.n_listed) < 1)
        yield Statistic(small, sample.total(cap * small), "the rare next states", "rare")
    if floors is not None and floors.any():
        floor = floors[sample.origin] * sample.listed
        scarcest = _is_at(sample, _first_largest(sample, np.where(floor > 0, -_excess(sample, floor), -np.inf)))
        for short in (scarcest, (floor > 0) & (_excess(sample, floor) < 0)):
            limit = 1 - sample.total(floor * short)
            subject = "the next states outside a set with lower bounds"
            yield Statistic(~short, limit, subject, "floors", _subset_choices(sample, short))


def _score(score: Score, sample: Sample) -> Iterator[Statistic]:
    values = parameters.features_on(sample.center, "values", parameters.checked_features("values", score.values))[:, 0]
    # The range is over all states: a jump too rare to be logged can still move the mean.
    yield _shift(sample, (values - values.min())[sample.kernel.indices], sample.of_pairs(score.rise), score.subject)


def _transport(transport: Transport, sample: Sample) -> Iterator[Statistic]:
    radius = sample.of_pairs(transport.radius)
    if transport.lengths is not None:
        yield from _around_on_graph(transport.lengths, sample, radius)
    if transport.positions is None:
        return
    points = transport.positions(sample.origin)
    for axis, coordinate in zip(transport.axes, points.T, strict=True):
        yield from _along(sample, coordinate, radius, axis)

    def distances(landmarks: Ints) -> Floats:
        gaps = points - points[sample.spread(landmarks)]
        return np.sqrt(np.einsum("ij,ij->i", gaps, gaps))

    yield from _around(sample, distances, radius)


def _around_on_graph(between: Callable[[Ints, Ints], Floats], sample: Sample, radius: Floats) -> Iterator[Statistic]:
    """Paths may be one-way, and cost a search each, so only rows that stray from the center are measured."""
    rows = np.split(sample.kernel.indices, sample.kernel.indptr[1:-1])
    strays = entries.reduce_rows(sample.kernel, np.abs(_excess(sample, sample.kernel.data)), np.maximum) > 2

    def lengths(landmarks: Ints, inward: bool) -> Floats:
        measured = [np.zeros(len(row)) for row in rows]
        for index in np.flatnonzero(strays):
            ends = (rows[index], sample.kernel.indices[landmarks[index : index + 1]])
            measured[index] = between(*(ends if inward else ends[::-1])).ravel()
        return np.concatenate(measured)

    return _around(sample, partial(lengths, inward=False), radius, partial(lengths, inward=True))


def _along(sample: Sample, positions: Floats, radius: Floats, name: str) -> Iterator[Statistic]:
    """Transport bounds the mean of any 1-Lipschitz score, so one cut off below the listed states will do."""
    for way, signed in (("rise", positions), ("fall", -positions)):
        least = entries.reduce_rows(sample.kernel, np.where(sample.listed, signed, np.inf), np.minimum)
        yield _shift(sample, np.maximum(signed - sample.spread(least), 0.0), radius, f"the {way} in {name}")


def _around(
    sample: Sample, outward: Callable[[Ints], Floats], radius: Floats, inward: Callable[[Ints], Floats] | None = None
) -> Iterator[Statistic]:
    """The distance from the center's mode, and the nearness to the state that gained most."""
    center = sample.kernel.data
    away = outward(_first_largest(sample, sample.unsmoothed))
    beyond = sample.total(np.isinf(away) & (center > 0)) > 0
    # Where the center holds all its mass within reach of the mode, a state out of reach is impossible.
    scores = np.where(np.isinf(away), 1e30, away)
    measured = _shift(sample, scores, np.where(beyond, np.inf, radius), "the move away from the likeliest state")
    yield measured if inward is None else Statistic(scores, measured.limit, measured.subject, "away", 0 * radius)
    gainer = _first_largest(sample, _excess(sample, center))
    toward = (inward or outward)(gainer)
    reach = entries.reduce_rows(sample.kernel, np.where(sample.listed & np.isfinite(toward), toward, 0.0), np.maximum)
    near = _shift(sample, np.maximum(sample.spread(reach) - toward, 0.0), radius, "the move toward one state")
    choices = np.log(2 * np.where(sample.listed[gainer], sample.n_listed, sample.n_states))
    yield Statistic(near.scores, near.limit, near.subject, near.family, choices)


def _shift(sample: Sample, scores: Floats, bound: Floats, subject: str) -> Statistic:
    return Statistic(scores, sample.total(sample.kernel.data * scores) + bound, subject, subject)


def _excess(sample: Sample, probabilities: Floats) -> Floats:
    expected = sample.spread(sample.samples) * probabilities
    return (sample.counts - expected) / np.sqrt(expected * (1 - np.minimum(probabilities, 1.0)) + 0.25)


def _excess_sets(sample: Sample, probabilities: Floats, cuts: tuple[float, ...] = _EXCESSES) -> Iterator[Bools]:
    excess = _excess(sample, probabilities)
    return (excess > cut for cut in cuts)


def _subset_choices(sample: Sample, members: Bools) -> Floats:
    """A union bound over the subsets of the listed entries that favours the very small and the very large."""
    size = sample.total(members & sample.listed)
    return log_choose(sample.n_listed, size) - log_share(np.minimum(size, sample.n_listed - size)) + np.log(2)


def _first_largest(sample: Sample, by_entry: Floats) -> Ints:
    """The entry of each row where `by_entry` peaks."""
    peaks = np.flatnonzero(by_entry == sample.spread(entries.reduce_rows(sample.kernel, by_entry, np.maximum)))
    return peaks[np.searchsorted(peaks, sample.kernel.indptr[:-1])]


def _is_at(sample: Sample, chosen: Ints) -> Bools:
    mask = np.zeros(sample.kernel.nnz, dtype=bool)
    mask[chosen] = True
    return mask
