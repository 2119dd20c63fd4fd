"""Compiles blocks for many pairs, running each `build` as seldom as gives every pair its own program.

1. A block that `is_positional` is traced once for all the pairs with one number of successors.
2. Any block is traced once for the pairs with the same successors.
3. A user's block is traced with stand-ins for the successors, once for each way that its tests of them come out.
4. The other pairs are built one by one, and those whose programs have one structure are gathered.

All the pairs of a trace take one path through `build`. For a user's block, one of them is also built alone, and the
trace is kept only if the two programs agree.
"""

from __future__ import annotations

import logging
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
from pyomo.common.gc_manager import PauseGC

from ibe_opt.arrays import Bools, Floats, Ints, classes, ranges
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.models.assembly import Assembly, interior_start
from ibe_opt.models.declarations import constraints_of
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import Blocks, SideInformation
from ibe_opt.parallel import run_shared_if_long
from ibe_opt.solvers.compiler.batch import CONSTRAINT, SIMPLEX, Batch, Numbers, intersection, padded
from ibe_opt.solvers.compiler.block_reader import BlockReader, read_block
from ibe_opt.solvers.compiler.expressions import Listing
from ibe_opt.solvers.compiler.traced_numbers import Number, Trace, Untraceable, with_traced_builtins
from ibe_opt.solvers.compiler.traced_row import TracedRow
from ibe_opt.solvers.compiler.traced_states import REVEALING
from ibe_opt.solvers.compiler.type_tests import TYPE_TESTS, is_users, names_used
from ibe_opt.solvers.compiler.zero_radius import with_points_stated
from ibe_opt.solvers.program import Program

# A trace costs about as much as building this many pairs; with its check, twice as many.
_FEWEST_TRACED = 3
# Pairs times the square of their successors, in one slice: a transport plan has a number for each.
_SLICE = 60_000_000
_MOST_PAIRS, _FEWEST_PAIRS = 50_000, 16
# Entries of the pairs that are built one by one between two collections of Pyomo's garbage, and in one task.
_CHUNK_ENTRIES = 5000
# Coefficients in all the lanes of a batch that is not worth its fixed cost, if there are more than a few such.
_SMALL_BATCH, _FEW_BATCHES = 2000, 4
# A block that could not be traced so many times running is not tried again.
_MOST_FAILURES = 3
# A trace with stand-ins reads all the pairs, so it must serve at least one in this many.
_MOST_PATHS = 200

Parts = list[tuple[Ints, Batch]]


@dataclass(frozen=True, eq=False)
class Piece:
    """Lane i of `batch` is the set of `pairs[i]`, whose probabilities are the kernel's `entries[i]`.

    A lane has one pair, unless blocks link several; `row_pairs` then says which of them states each row.
    """

    pairs: Ints
    entries: Ints
    batch: Batch
    row_pairs: Ints | int = 0

    def in_lanes(self, lanes: Ints) -> Piece:
        return Piece(self.pairs[lanes], self.entries[lanes], self.batch.in_lanes(lanes), self.row_pairs)


class Compiler:
    """`receivers` marks the kernel's entries that can gain mass; all of them by default."""

    def __init__(self, mdp: MDP, blocks: Blocks, receivers: Bools | None = None, jobs: int | None = 1) -> None:
        self.mdp, self.assembly, self.receivers = mdp, Assembly(mdp, blocks), receivers
        self.names, self.blocks, self.jobs = list(self.assembly.blocks), list(blocks), jobs

    def slices(self, pairs: Ints) -> Iterator[Ints]:
        """Parts of `pairs` for `pieces`: each has one number of successors, the same blocks, and a bounded size."""
        indptr = self.mdp.kernel.indptr
        sizes = indptr[pairs + 1] - indptr[pairs]
        for kind in classes([sizes, *(applies[pairs] for applies in self.assembly.applies.values())]):
            count = min(_MOST_PAIRS, max(_FEWEST_PAIRS, _SLICE // int(sizes[kind[0]]) ** 2))
            yield from np.array_split(pairs[kind], -(-len(kind) // count))

    def pieces(self, pairs: Ints) -> list[Piece]:
        """The programs of one of the `slices`."""
        used = [number for number, name in enumerate(self.names) if self.assembly.applies[name][pairs[0]]]
        entries = self._ordered_entries(pairs, [self.blocks[number] for number in used])
        by_block = [_BlockCompiler(self, number, pairs, entries).parts() for number in used]
        by_block.insert(0, [(np.arange(len(pairs)), _simplex(self.mdp.kernel.data[entries]))])
        part_of, lane_of = np.empty((2, len(by_block), len(pairs)), dtype=np.intp)
        for block, parts in enumerate(by_block):
            for part, (lanes, _) in enumerate(parts):
                part_of[block, lanes], lane_of[block, lanes] = part, np.arange(len(lanes))
        pieces = []
        for lanes in classes(part_of):
            own = [parts[part][1] for parts, part in zip(by_block, part_of[:, lanes[0]], strict=True)]
            batch = intersection([batch.in_lanes(at) for batch, at in zip(own, lane_of[:, lanes], strict=True)])
            pieces.append(Piece(pairs[lanes, None], entries[lanes], batch))
        return pieces

    def all_pieces(self, pairs: Ints) -> Iterator[Piece]:
        """The programs of `pairs`, each alone, compiled one slice at a time."""
        for part in self.slices(pairs):
            yield from self.pieces(part)

    def together(self, pairs: Ints) -> tuple[Piece, Listing]:
        """The one program of `pairs`, from their whole Pyomo model, and the components behind it."""
        rows = [self.row(pair) for pair in pairs.tolist()]
        with PauseGC(), naming(self.mdp, rows[0].pair):
            model, parts = self.assembly.feasible_set(rows)
            listing, offset = Listing(q for part in parts for q in part.q.values()), 0
            owners: list[tuple[int, int]] = []
            for position, part in enumerate(parts):
                listing.add_constraints([part.simplex])
                owners.append((SIMPLEX, position))
                for name, block in self.assembly.built_blocks(part).items():
                    read_block(listing, block, part.q, offset)
                    owners += [(self.names.index(name), position)] * (len(listing.roles) - len(owners))
                offset += len(part.q)
            # A block may also have put constraints beside itself.
            known = set(map(id, listing.components))
            listing.add_constraints(constraint for constraint in constraints_of(model) if id(constraint) not in known)
        owners += [(SIMPLEX, 0)] * (len(listing.roles) - len(owners))
        listing.start[:offset] = [q.value for q in listing.variables[:offset]]
        listing.model = model
        blocks, positions = np.array(owners).T
        _, entries = ranges(self.mdp.kernel.indptr[pairs], self.mdp.kernel.indptr[pairs + 1])
        return Piece(pairs[None], entries[None], listing.single(blocks), positions), listing

    def describe(self, piece: Piece, row: int) -> str:
        """The pair and the Pyomo component behind a row of a piece, to open a message."""
        if piece.pairs.shape[1] > 1:
            pair, listing = piece.pairs[0, np.asarray(piece.row_pairs)[row]], self.together(piece.pairs[0])[1]
            return f"{self.mdp.describe(pair)}: {listing.components[row].name}"
        owners, pair = piece.batch.owners, int(piece.pairs[0, 0])
        block, alone = self.blocks[owners[row]], self.row(pair, piece.entries[0])
        listing = BlockReader(block.build, self.names[owners[row]]).listing(alone.successors.tolist(), alone)
        return f"{self.mdp.describe(pair)}: {listing.components[np.count_nonzero(owners[:row] == owners[row])].name}"

    def row(self, pair: int, entries: Ints | None = None) -> Row:
        row = Row(self.mdp, pair, order=entries, shared_components=None, frames=self.assembly.frames)
        return row if self.receivers is None else replace(row, receivers=self.receivers[row.entries])

    def _ordered_entries(self, pairs: Ints, blocks: Sequence[SideInformation]) -> Ints:
        """(pairs, successors). Where no block minds the order, it is the one that makes the programs most alike."""
        indptr = self.mdp.kernel.indptr
        entries = indptr[pairs, None] + np.arange(indptr[pairs[0] + 1] - indptr[pairs[0]])
        if not all(block.is_positional for block in blocks):
            return entries
        keys = [key for block in blocks if (key := block.sort_keys(self.mdp, entries)) is not None]
        keys += [] if self.receivers is None else [self.receivers[entries]]
        return np.take_along_axis(entries, np.lexsort(keys[::-1]), axis=1) if keys else entries


class _BlockCompiler:
    """One block on the pairs of a slice, which are numbered as its lanes."""

    def __init__(self, compiler: Compiler, number: int, pairs: Ints, entries: Ints) -> None:
        self.compiler, self.number, self.pairs, self.entries = compiler, number, pairs, entries
        self.block, self.successors = compiler.blocks[number], compiler.mdp.kernel.indices[entries]
        self.reader = BlockReader(self.block.build, compiler.names[number])
        self.is_checked = is_users(self.block) or not self.block.is_positional
        self.fewest = _FEWEST_TRACED * (1 + self.is_checked)
        self.done: Parts = []

    def parts(self) -> Parts:
        left: Ints = np.arange(len(self.pairs))
        if len(left) >= self.fewest and TYPE_TESTS.isdisjoint(names := names_used(self.block)):
            left = self._traced_by_successors(
                self._traced(left, is_aligned=False) if self.block.is_positional else left
            )
            if is_users(self.block) and not self.block.is_positional and REVEALING.isdisjoint(names):
                self.fewest = max(self.fewest, len(left) // _MOST_PATHS)
                left = self._traced(left, is_aligned=False)
        chunks = np.array_split(left, 1 + left.size * self.entries.shape[1] // _CHUNK_ENTRIES)
        self.reader.model = None
        built = sorted(run_shared_if_long(self._one_by_one, chunks, jobs=self.compiler.jobs), key=itemgetter(0))
        center = self.compiler.mdp.kernel.data
        return [
            (lanes, with_points_stated(batch, center[self.entries[lanes]]) if batch.terms else batch)
            for lanes, batch in _gathered(self.done + [part for _, parts in built for part in parts])
        ]

    def _traced_by_successors(self, lanes: Ints) -> Ints:
        left, failures = [lanes[:0]], 0
        for group in classes(self.successors[lanes].T):
            rest = lanes[group]
            if len(group) >= self.fewest and failures < _MOST_FAILURES:
                rest = self._traced(rest, is_aligned=True)
                failures = failures + 1 if len(rest) == len(group) else 0
            left.append(rest)
        return np.concatenate(left)

    def _traced(self, lanes: Ints, *, is_aligned: bool) -> Ints:
        """Trace `lanes` for as long as that pays. Returns those that remain."""
        while len(lanes) >= self.fewest and (found := self._trace(lanes, is_aligned)):
            kept, batch = found
            if self.is_checked and not _agree(batch.program(-1), self._alone(lanes[kept[-1]]).single()):
                break
            self.done.append((lanes[kept], batch))
            lanes = np.delete(lanes, kept)
        return lanes

    def _trace(self, lanes: Ints, is_aligned: bool) -> tuple[Ints, Batch] | None:
        """The places in `lanes` of those that one run of `build` serves, and their programs."""
        compiler, entries, trace = self.compiler, self.entries[lanes], Trace(len(lanes), self.fewest)
        receivers = None if compiler.receivers is None else compiler.receivers[entries]
        row = TracedRow(compiler.row(int(self.pairs[0])), trace, self.pairs[lanes], entries, receivers, is_aligned)
        try:
            with PauseGC(), _silence(), np.errstate(all="ignore"):
                keys = self.successors[lanes[0]].tolist() if is_aligned else list(range(entries.shape[1]))
                build = with_traced_builtins(self.block.build)
                build = build if is_aligned or self.block.is_positional else row.with_stand_ins(build)
                listing = BlockReader(build, self.reader.name).listing(keys, row)
        except (Untraceable, Exception):
            # If the mistake is the block's own, building a pair alone will report it.
            return None
        finally:
            kept = trace.end()
        if trace.is_broken:
            return None
        flat = listing.numbers()
        traced = [place for place, number in enumerate(flat) if type(number) is Number and number.trace is trace]
        found = Numbers.of(np.array([flat[place].lanes for place in traced]).reshape(-1, len(lanes)).T[kept])
        for place, number in zip(traced, found.shared.tolist(), strict=True):
            flat[place] = number
        numbers = Numbers(np.array(flat, dtype=np.float64), np.array(traced, dtype=np.intp)[found.varying], found.table)
        return kept, listing.batch(numbers, self.number)

    def _alone(self, lane: int) -> Listing:
        row = self.compiler.row(int(self.pairs[lane]), self.entries[lane] if self.block.is_positional else None)
        with naming(row.mdp, row.pair):
            return self.reader.listing(self.successors[lane].tolist(), row)

    def _one_by_one(self, lanes: Ints) -> Parts:
        found: dict[Hashable, tuple[Listing, list[int], list[Floats]]] = {}
        with PauseGC():
            for lane in lanes.tolist():
                listing = self._alone(lane)
                _, members, numbers = found.setdefault(listing.structure(), (listing, [], []))
                members.append(lane)
                numbers.append(np.array(listing.numbers(), dtype=np.float64))
        self.reader.model = None
        return [
            (np.array(members), listing.batch(Numbers.of(np.array(numbers)), self.number))
            for listing, members, numbers in found.values()
        ]


def _gathered(parts: Parts) -> Parts:
    """Every batch has a fixed cost, so small ones are merged where they are alike."""
    merged: Parts = []
    alike: dict[int, Parts] = {}
    for lanes, batch in parts:
        if len(lanes) * len(batch.rows) < _SMALL_BATCH and not batch.terms and (batch.roles == CONSTRAINT).all():
            alike.setdefault(batch.shape[1], []).append((lanes, batch))
        else:
            merged.append((lanes, batch))
    for group in alike.values():
        whole = padded([batch for _, batch in group]) if len(group) > _FEW_BATCHES else None
        merged += group if whole is None else [(np.concatenate([lanes for lanes, _ in group]), whole)]
    return merged


def _simplex(center: Floats) -> Batch:
    one, start = Numbers.same([1.0], len(center)), Numbers.of(interior_start(center))
    return Batch.on_probabilities(np.zeros(center.shape[1], dtype=np.intp), one, one, start, SIMPLEX)


def _agree(traced: Program, alone: Batch) -> bool:
    """Whether two programs differ by no more than the order in which sums were taken."""

    def arrays(program: Program) -> list[Any]:
        matrix, terms = program.matrix, [vars(terms).values() for terms in program.terms]
        vectors = [program.row_lower, program.row_upper, program.lower, program.upper]
        return [matrix.indptr, matrix.indices, matrix.data, *vectors, *(part for parts in terms for part in parts)]

    first, second = arrays(traced), arrays(alone.program(0))
    return len(first) == len(second) and all(
        own == other
        if isinstance(own, tuple)
        else own.shape == other.shape and np.allclose(own, other, rtol=1e-12, atol=1e-15)
        for own, other in zip(first, second, strict=True)
    )


@contextmanager
def naming(mdp: MDP, pair: int) -> Iterator[None]:
    """Open any complaint about a block's components with the pair."""
    try:
        yield
    except InputError as error:
        if str(error).startswith("State "):
            raise
        raise InputError(f"{mdp.describe(pair)}: {error}") from error


@contextmanager
def _silence() -> Iterator[None]:
    """Pyomo logs each exception that passes through it, and a trace that gives up is no error."""
    logger = logging.getLogger("pyomo")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
