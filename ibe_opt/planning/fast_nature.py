"""Nature for the plain model, total-variation balls and boxes, in closed form."""

from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.mdp import MDP, Support
from ibe_opt.models import box, parameters
from ibe_opt.models.blocks import DensityRatio
from ibe_opt.models.side_information import Blocks
from ibe_opt.planning.nature import ROUNDING, Nature, Rows, covered
from ibe_opt.solvers.fast.compiling import SMALL
from ibe_opt.solvers.fast.planning import rows as kernels
from ibe_opt.solvers.fast.planning import short_rows
from ibe_opt.solvers.fast.threads import in_threads

# Handing work to another thread costs about as much as this many entries.
ENTRIES_PER_THREAD = 150_000
_NO_ORDER = np.empty(0, dtype=np.uint32)
_UNWRITTEN = (_NO_ORDER, _NO_ORDER, np.empty(0))


class Plain(Nature):
    """No choice: every pair keeps its row. The sets below add their bounds to it."""

    is_passive = True

    def __init__(self, mdp: MDP, blocks: Blocks, support: Support, cores: int) -> None:
        self.mdp, kernel = mdp, mdp.kernel
        self._thread_share = 1 + int(ENTRIES_PER_THREAD / self._entry_cost())
        self.threads = max(1, min(cores, kernel.nnz // self._thread_share))
        self.indptr, self.indices = _unsigned(kernel.indptr), _unsigned(kernel.indices)
        self.mass: Floats = kernel.data
        self.room: Floats | None = None
        self.budgets: Floats | None = None
        self.bonus: Floats | None = None
        self._arrival: Floats | None = None
        self._movable: Any = False
        self.rewards = mdp.expected_rewards
        by_pair = mdp.rewards.depend_on_pair_alone
        self.reward_scale = _magnitude(self.rewards if by_pair else mdp.entry_rewards)
        self._longest, defect = mdp.row_extremes
        # One rounding for each term of the row's total and of its mean, and a few for the rest of a backup.
        self.relative_error = defect + (2 * self._longest + 6) * ROUNDING
        self.order, self._sink, self.outside = _NO_ORDER, -1, np.inf
        self._scratch = self._new_scratch()
        self._space = Rows(_NO_ORDER, _NO_ORDER, np.empty(0))

    @staticmethod
    def combines(blocks: Blocks) -> bool:
        """Whether several blocks of this nature's kinds make one set of its kind."""
        return True

    def face(self, values: Floats, discount: float) -> None:
        self.worth = discount * values
        if self._arrival is not None:
            self.worth += self._arrival
        self._is_flat = self.bonus is None and not self.worth[0] and not self.worth.any()

    def back_up(self, pairs: Ints, out: Floats) -> None:
        if self._is_flat:
            self.rewards.take(pairs, out=out[: len(pairs)], mode="clip")
        else:
            self._back_up(pairs, out)

    def relaxed(self, values: Floats, discount: float, due: Floats, drift: float, offset: float) -> Floats:
        values = values.copy()
        self.face(values, discount)
        self.order = _NO_ORDER
        kernels.relax(values, due, drift, discount, 2, self.rewards - offset, *self._arguments())
        return values

    def rows(self, pairs: Ints) -> Rows:
        starts = np.empty(len(pairs) + 1, dtype=np.uint32)
        kernels.lay_out(pairs, self.indptr, int(self._sink >= 0), starts)
        size = int(starts[-1])
        if size > len(self._space.data):
            self._space = Rows(starts, np.empty(size + size // 8, dtype=np.uint32), np.empty(size + size // 8))
        rows = Rows(starts, self._space.indices[:size], self._space.data[:size])

        def write(start: int, stop: int) -> None:
            self._write_rows(pairs[start:stop], starts[start:], rows.indices, rows.data)

        in_threads(write, len(pairs), min(self.threads, size // self._thread_share))
        return rows

    def error(self, size: float) -> float:
        return self.relative_error * (size + self.reward_scale)

    def movable(self, pairs: Bools) -> Bools:
        return pairs & self._movable

    def _reward_sizes(self) -> Floats:
        kernel = self.mdp.kernel
        if self.reaches_all:
            return np.full(kernel.shape[0], self.reward_scale)
        if self.is_passive:
            return entries.reduce_rows(kernel, kernel.data * np.abs(self.mdp.entry_rewards))
        return super()._reward_sizes()

    def _entry_cost(self) -> float:
        """What one entry costs, in plain multiplications on a sparse row. Full rows need no lookups, and vectorise."""
        return 1 / 8 if entries.is_full(self.mdp.kernel) else 1

    def _back_up(self, pairs: Ints, out: Floats) -> None:
        kernels.back_up(pairs, out, self.rewards, *self._arguments())

    def _write_rows(self, pairs: Ints, *written: Any) -> None:
        kernels.write_rows(pairs, *written, self._sink, *self._arguments())

    def _arguments(self) -> tuple[Any, ...]:
        """What the kernels need to know of the sets and the values, with scratch space for one thread."""
        sets = (self.indptr, self.indices, self.mass, self.room, self.budgets, self.bonus)
        scratch = self._scratch if self.threads == 1 else self._new_scratch()
        return (*sets, self.worth, self.order, self.outside, *scratch)

    def _new_scratch(self) -> tuple[Floats, Ints]:
        # The padding keeps two threads off one cache line.
        return np.empty(self._longest + 16), np.empty(self._longest + 32, dtype=np.uint32)


class Choosing(Plain):
    """A nature that has a choice judges a successor by its reward and value together."""

    is_passive = False

    def __init__(self, mdp: MDP, blocks: Blocks, support: Support, cores: int) -> None:
        super().__init__(mdp, blocks, support, cores)
        if not mdp.rewards.depend_on_pair_alone:
            self.rewards = np.zeros(mdp.kernel.shape[0])
            if (arrival := _arrival_rewards(mdp)) is None:
                self.bonus = mdp.entry_rewards
            else:
                self._arrival, self.reward_scale = arrival, _magnitude(arrival)


class Knapsack(Choosing):
    """What balls and boxes share: they rank the successors."""

    _best_first: bool

    def __init__(self, mdp: MDP, blocks: Blocks, support: Support, cores: int) -> None:
        super().__init__(mdp, blocks, support, cores)
        self.relative_error += (4 * self._longest + 4) * ROUNDING + 4 * kernels.SNAP
        self._ranks_states = self._longest == mdp.n_states and self.bonus is None

    def face(self, values: Floats, discount: float) -> None:
        super().face(values, discount)
        if self._ranks_states:
            self.order = (-self.worth if self._best_first else self.worth).argsort(kind="stable").astype(np.uint32)

    def _entry_cost(self) -> float:
        return 1 / 3 if entries.is_full(self.mdp.kernel) else 1.5


class Ball(Knapsack):
    """Total-variation balls. Under `support: all` the moved mass may also go to the worst state of all."""

    _best_first = True

    def __init__(self, mdp: MDP, blocks: Blocks, support: Support, cores: int) -> None:
        rankable = mdp.rewards.depend_on_pair_alone or _arrival_rewards(mdp) is not None
        self.reaches_all = support == "all" and rankable and not entries.is_full(mdp.kernel)
        super().__init__(mdp if self.reaches_all else mdp.on_support(support), blocks, support, cores)
        self.budgets = self.radii = radii = least_radii(mdp, blocks).clip(0, 1)
        has_choice = mdp.n_states > 1 if self.reaches_all else np.diff(self.indptr) > 1
        self._movable = (radii > 0) & has_choice
        # At discount 1 it matters which of two equal successors gives its mass, as one may be an exit.
        is_endless = mdp.discount == 1 and mdp.horizon is None
        self._is_short = short_rows.SHORTEST <= self._longest <= short_rows.LONGEST and not (
            self.reaches_all or self._ranks_states or is_endless or len(self.mass) <= SMALL
        )

    def face(self, values: Floats, discount: float) -> None:
        super().face(values, discount)
        if self.reaches_all:
            self._sink = int(self.worth.argmin())
            self.outside = float(self.worth[self._sink])

    def _back_up(self, pairs: Ints, out: Floats) -> None:
        if self._is_short:
            self._respond(pairs, out, _UNWRITTEN)
        else:
            super()._back_up(pairs, out)

    def _write_rows(self, pairs: Ints, *written: Any) -> None:
        if self._is_short:
            self._respond(pairs, _UNWRITTEN[2], written)
        else:
            super()._write_rows(pairs, *written)

    def _respond(self, pairs: Ints, out: Floats, written: Any) -> None:
        sets = (self.rewards, self.indptr, self.indices, self.mass, self.radii, self.bonus, self.worth)
        short_rows.respond(pairs, out, written, *sets, short_rows.scratch(self._longest))


class Box(Knapsack):
    """Intervals and density ratios: a lower and an upper bound on each entry."""

    _best_first = False

    def __init__(self, mdp: MDP, blocks: Blocks, support: Support, cores: int) -> None:
        if not all(type(block) is DensityRatio and _is_finite(block.bound) for block in blocks):
            mdp = mdp.on_support(support)
        super().__init__(mdp, blocks, support, cores)
        kernel = mdp.kernel
        lower, upper = box.entry_bounds(mdp, blocks)
        assert upper is not None
        lower = np.zeros(kernel.nnz) if lower is None else lower
        if not (inside := covered(mdp, blocks)).all():
            kept = entries.spread(kernel, ~inside)
            lower[kept] = upper[kept] = kernel.data[kept]
        room = np.maximum(np.subtract(upper, lower, out=upper), 0.0, out=upper)
        floors, rooms = entries.reduce_rows(kernel, lower), entries.reduce_rows(kernel, room)
        # Bounds that miss a total of 1 by rounding hold one row: themselves, rescaled.
        totals = np.where(mdp.active, np.maximum(floors, np.minimum(floors + rooms, 1.0)), 1.0)
        if (totals != 1).any():
            scale = entries.spread(kernel, totals)
            lower /= scale
            room /= scale
        budgets = 1 - floors / totals
        self.mass, self.room, self.budgets = lower, room, np.where(budgets > kernels.SNAP, budgets, 0.0)
        slack = np.minimum(budgets, rooms - budgets) > 1e-12
        has_choice = entries.reduce_rows(kernel, room > 0) > 1
        self._movable = slack & has_choice


def least_radii(mdp: MDP, blocks: Any) -> Floats:
    """(S·A,): the least radius among the balls that apply to each pair; −1 where none does."""
    radii = np.where(covered(mdp, blocks), np.inf, -1.0)
    for block in blocks:
        radius = block.radius if np.ndim(block.radius) == 0 else parameters.by_pair(block.radius, mdp)
        np.minimum(radii, radius, out=radii, where=block.applies(mdp))
    return radii


def _arrival_rewards(mdp: MDP) -> Floats | None:
    """The reward of reaching each state, if nothing else decides a reward."""
    rewards = mdp.rewards
    if rewards.by_pair is None and rewards.listed is None and rewards.by_arrival is not None:
        return rewards.by_arrival if np.isfinite(rewards.by_arrival).all() else None
    return None


def _is_finite(bound: Any) -> bool:
    if isinstance(bound, parameters.Listed):
        return _is_finite(bound.matrix.data) and _is_finite(bound.elsewhere)
    return bool(np.isfinite(bound).all())


def _magnitude(numbers: Floats) -> float:
    return float(max(numbers.max(initial=0.0), -numbers.min(initial=0.0)))


def _unsigned(indices: Ints) -> Ints:
    """Unsigned indices spare the kernels a test for negative ones."""
    return indices.astype(np.int32, copy=False).view(np.uint32)
