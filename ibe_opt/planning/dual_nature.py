"""Nature for the balls that have a one-dimensional dual: Kullback-Leibler, χ² and Wasserstein."""

from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from ibe_opt import entries, limits
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.mdp import MDP, Support
from ibe_opt.models.blocks import KullbackLeibler, ValueAwareWasserstein
from ibe_opt.models.side_information import Blocks
from ibe_opt.planning.fast_nature import Choosing, least_radii
from ibe_opt.planning.nature import ROUNDING
from ibe_opt.solvers.fast.paths import lengths_within_rows
from ibe_opt.solvers.fast.planning import balls

_NOTHING = np.empty(0)
_UNWRITTEN = (np.empty(0, dtype=np.uint32), np.empty(0, dtype=np.uint32), _NOTHING)
# A divergence this small moves less mass than rounding does.
_NO_DIVERGENCE = 1e-30


class _Dual(Choosing):
    """`_ball` selects the kernel; `_is_sure` marks the pairs that can certainly move."""

    _dimensions = 1
    _ball: tuple[Any, ...]
    radii: Floats
    _is_sure: Bools

    def __init__(self, mdp: MDP, blocks: Blocks, support: Support, cores: int) -> None:
        super().__init__(mdp, blocks, support, cores)
        self._multipliers = np.zeros(len(mdp.active))
        self._tolerance = 2 * (self._longest + self._dimensions + 8) * ROUNDING
        self._gaps = [0.0]

    def face(self, values: Floats, discount: float) -> None:
        super().face(values, discount)
        self._gaps = [0.0]

    def error(self, size: float) -> float:
        return super().error(size) + max(self._gaps)

    def relaxed(self, values: Floats, discount: float, due: Floats, drift: float, offset: float) -> Floats:
        values, pairs = values.copy(), np.flatnonzero(due <= drift).astype(np.uint32)
        self.face(values, discount)
        lowered, out = self._balls()._replace(rewards=self.rewards - offset), np.empty(len(pairs))
        for direction in 2 * (pairs[::-1].copy(), pairs):
            self._respond(lowered, direction, out, relaxed=(values, float(discount)))
        return values

    def movable(self, pairs: Bools) -> Bools:
        """Only a set of one row has the same least and greatest mean in a generic direction."""
        moves = pairs & (self.radii >= 0) & (np.diff(self.indptr) > 1)
        if len(unsure := np.flatnonzero(moves & ~self._is_sure).astype(np.uint32)):
            direction, means = np.random.default_rng(0).random(self.mdp.n_states), np.empty((2, len(unsure)))
            bare = self._balls()._replace(rewards=np.zeros(len(pairs)), bonus=_NOTHING)
            for worth, out in zip((direction, -direction), means, strict=True):
                self._respond(bare._replace(worth=worth), unsure, out)
            moves[unsure] = -means.sum(axis=0) > 1e-12
        return moves

    def _entry_cost(self) -> int:
        return 8

    def _back_up(self, pairs: Ints, out: Floats) -> None:
        self._respond(self._balls(), pairs, out)

    def _write_rows(self, pairs: Ints, *written: Any) -> None:
        self._respond(self._balls(), pairs, np.empty(len(pairs)), written)

    def _balls(self) -> balls.Balls:
        bonus = _NOTHING if self.bonus is None else self.bonus
        sets = (self.indptr, self.indices, self.mass, self.radii, self._multipliers)
        return balls.Balls(*sets, self.rewards, bonus, self.worth)

    def _respond(
        self, sets: balls.Balls, pairs: Ints, out: Floats, written: Any = _UNWRITTEN, relaxed: Any = (_NOTHING, 0.0)
    ) -> None:
        scratch = balls.scratch(self._longest, self._dimensions)
        self._gaps.append(balls.respond(sets, pairs, out, written, relaxed, self._tolerance, *scratch, *self._ball))


class Divergence(_Dual):
    """Kullback-Leibler or χ² balls. A finite radius keeps to the center's successors, whatever the support."""

    def __init__(self, mdp: MDP, blocks: Blocks, support: Support, cores: int) -> None:
        radii = least_radii(mdp, blocks)
        super().__init__(mdp.on_support(support) if radii.max() == np.inf else mdp, blocks, support, cores)
        self.radii = np.where(radii > _NO_DIVERGENCE, radii, -1.0)
        self._ball = (isinstance(blocks[0], KullbackLeibler), None, None, None, None)
        self._multipliers += 1

    @staticmethod
    def combines(blocks: Blocks) -> bool:
        return len(set(map(type, blocks))) == 1

    def movable(self, pairs: Bools) -> Bools:
        stored = np.diff(self.indptr)
        used = stored if self.mass.min(initial=1.0) > 0 else entries.reduce_rows(self.mdp.kernel, self.mass > 0)
        return pairs & (self.radii > 0) & (np.where(self.radii == np.inf, stored, used) > 1)


class Transport(_Dual):
    """One Wasserstein ball: on a line, between points or along a graph."""

    def __init__(self, mdp: MDP, blocks: Blocks, support: Support, cores: int) -> None:
        block: Any = blocks[0]
        mdp = mdp.on_support(support)
        self.radii = least_radii(mdp, blocks)
        self._is_sure = self.radii > 0
        line = points = paths = None
        if isinstance(block, ValueAwareWasserstein):
            is_by_state = not block.with_rewards or mdp.rewards.depend_on_pair_alone
            line = _line(mdp, block.values) if is_by_state else _sorted_rows(mdp.kernel, block.positions(mdp))
        elif block.graph is not None:
            paths, self._is_sure = _paths(mdp.kernel, block.graph, self.radii >= 0), np.zeros_like(mdp.active)
        elif block.points.shape[1] == 1:
            line = _line(mdp, block.points[:, 0])
        else:
            points, self._dimensions = block.points, block.points.shape[1]
        self._ball = (None, True, line, points, paths)
        super().__init__(mdp, blocks, support, cores)

    @staticmethod
    def combines(blocks: Blocks) -> bool:
        return len(blocks) == 1

    def _entry_cost(self) -> int:
        return 16 * (1 + self.mdp.row_extremes[0] if self._ball[2] is None else 1)


def _line(mdp: MDP, positions: Floats) -> balls.Line:
    """The line of `positions` by state. Rows that store every state share one order."""
    if (np.diff(mdp.kernel.indptr)[mdp.active] == mdp.n_states).all():
        return _sorted_rows(csr_array(np.ones((1, mdp.n_states))), positions)
    return _sorted_rows(mdp.kernel, positions[mdp.kernel.indices])


def _sorted_rows(kernel: csr_array, positions: Floats) -> balls.Line:
    line, sizes = balls.Line(np.zeros(kernel.nnz, dtype=np.uint32), np.zeros(kernel.nnz)), np.diff(kernel.indptr)
    for size in np.flatnonzero(np.bincount(sizes)).tolist():
        places = kernel.indptr[:-1][sizes == size, None] + np.arange(size)
        order = positions[places].argsort(axis=1, kind="stable")
        line.order[places], line.gaps[places[:, :-1]] = order, np.diff(positions[places[:, :1] + order])
    return line


def _paths(kernel: csr_array, graph: Any, moves: Bools) -> tuple[Floats, Ints, Ints, Ints]:
    """Shortest paths: from each origin to its row's successors, or between all states if that table is smaller.

    Returns the table, where each entry's lengths start in it followed by whether they run over the states, and the
    kernel's pattern.
    """
    states, pairs = kernel.shape[1], entries.entry_rows(kernel)
    tails, heads, weights = np.array(list(graph.edges(data="weight"))).reshape(-1, 3).T
    arcs = csr_array((weights, (tails.astype(np.int32), heads.astype(np.int32))), shape=(states, states))
    is_origin = (kernel.data > 0) & moves[pairs]
    sizes = np.diff(kernel.indptr)[pairs] * is_origin
    advice = "Give Wasserstein `points`, or fewer successors."
    limits.check_size("Paths between successors", min(sizes.sum(), states**2), limits.MAX_TRANSITIONS, advice)
    pattern = kernel.indptr.astype(np.uint32), kernel.indices.astype(np.uint32)
    if states**2 <= sizes.sum():
        return csgraph.dijkstra(arcs).ravel(), np.append(kernel.indices * np.int64(states), 1), *pattern
    table, firsts = lengths_within_rows(arcs, kernel, is_origin, graph.graph)
    return table, np.append(firsts, 0), *pattern
