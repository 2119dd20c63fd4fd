"""Nature for sets by state (s-rectangular), where a state's actions share one radius.

A backup is max over action probabilities π of min over rows with Σₐ d(qₐ, pₐ) ≤ radius of Σₐ πₐ·qₐ·(r + γV).
It is still a monotone contraction, so the algorithms and their bounds are those of sets by pair.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError, SolverError, UnboundedError
from ibe_opt.mdp import MDP
from ibe_opt.models import blocks as built_in
from ibe_opt.models.side_information import Blocks
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning.attempts import solve
from ibe_opt.planning.bellman import Optimising
from ibe_opt.planning.best_case import Helping
from ibe_opt.planning.nature import ROUNDING, Nature, Rows, StateNature
from ibe_opt.solvers.dispatch import Unsuited
from ibe_opt.solvers.fast.planning import states

_NOTHING = np.empty(0)
# A divergence this small moves less mass than rounding does.
_NO_RADIUS = 1e-30
_INSTEAD = "Set a `discount` below 1 or a `horizon`, or remove `per`, which is more cautious."


def nature_by_state(
    mdp: MDP, blocks: Blocks, by_pair: Callable[..., Nature], solver: str, options: Mapping[str, Any], mixes: bool
) -> Nature:
    """Nature for blocks of which some are by state. Unless the policy `mixes` actions, each has the whole radius.

    `by_pair(blocks, mdp)` makes the solver's nature for blocks by pair.
    """
    alone = partial(by_pair, [block.by_pair() for block in blocks])
    if not mixes and all(block.holds_center for block in blocks):
        return alone(mdp)
    if mixes and mdp.average:
        raise InputError(f"`per: state` has no proven bound for a random policy under `average`. {_INSTEAD}")
    nature: StateNature
    if solver != "fast":
        from ibe_opt.planning.state_programs import Programs

        nature = Programs(alone(mdp), blocks, solver, options, mixes)
    elif len(blocks) == 1 and type(blocks[0]) in _KERNELS:
        nature = _KERNELS[type(blocks[0])](alone(mdp), blocks[0])
    else:
        raise Unsuited(
            "By state it takes one total_variation, kullback_leibler or chi_square block alone. For others use "
            "`highs` if all are linear, or `ipopt`."
        )
    nature.count_steps = partial(_longest_run, mdp, alone)
    return nature


def _longest_run(mdp: MDP, alone: Callable[[MDP], Nature], used: Bools) -> float:
    """The best case of a reward of 1 a step, over the sets by pair, which hold those by state."""
    steps = np.full(1, np.inf)
    if mdp.terminal.any():
        counted = replace(mdp, rewards=Rewards(by_pair=-np.ones(len(mdp.active))))
        with suppress(SolverError, UnboundedError):
            solved = solve(Optimising(Helping(alone(counted)), 1.0, used), None)
            steps = solved.values + solved.error_bound
    if not steps.max() < np.inf:
        raise InputError(
            "At discount 1, `per: state` has a proven bound only if the process ends whatever the policy and nature "
            f"do, and here it may not. {_INSTEAD}"
        )
    return max(float(steps.max()), 1.0)


class _Shared(StateNature):
    """Divides each state's radius among its actions. Their rows are then those of balls by pair."""

    alone: Any

    def __init__(self, alone: Any, block: Any) -> None:
        super().__init__(alone)
        self.threads, mdp = alone.threads, self.mdp
        self._movable, self._moves = alone.movable(mdp.active), block.applies(mdp)
        budgets = np.broadcast_to(block.radius, mdp.available.shape)[:, 0]
        self._budgets = np.where(budgets > _NO_RADIUS, budgets, 0.0)
        self._moves = self._moves & np.repeat(self._budgets > 0, mdp.n_actions)
        alone.radii.fill(-1.0)
        self._unpaid, self._bonus = alone.rewards, _NOTHING if alone.bonus is None else alone.bonus
        self._means = alone.rewards
        if alone.bonus is not None:
            self._mean_bonus = entries.reduce_rows(mdp.kernel, mdp.kernel.data * alone.bonus)
            self._means = self._mean_bonus

    def _charge(self, charges: Floats) -> None:
        self.alone.rewards = self._unpaid - charges
        self._means = self.alone.rewards if self.alone.bonus is None else self._mean_bonus - charges

    def face(self, values: Floats, discount: float) -> None:
        super().face(values, discount)
        alone = self.alone
        alone.face(values, discount)
        self._slack = ROUNDING * self.reward_scale
        self._game = states.Game(
            *(alone.indptr, alone.indices, alone.mass, self._bonus, alone.worth, alone.rewards, self._means),
            *(self._budgets, self._moves, alone.radii, self.shares),
        )

    def back_up(self, pairs: Ints, out: Floats) -> None:
        game, size = self._game, len(pairs)
        leaders, ends, starts, places = np.empty((4, size + 1), dtype=np.uint32)
        count = states.lead(game, pairs, out, leaders, ends)
        self.alone.back_up(leaders[:count], held := np.empty(count))
        found = states.Contests(starts, places)
        if count := states.settle(game, pairs, self._is_following, out, leaders[:count], ends, held, found):
            self._gaps.append(self._contest(pairs, out, states.Contests(starts[: count + 1], places)))

    def rows(self, pairs: Ints) -> Rows:
        return self.alone.rows(pairs)

    def error(self, size: float) -> float:
        self.alone.reward_scale = self.reward_scale
        return super().error(size) + self.alone.error(size)

    def movable(self, pairs: Bools) -> Bools:
        return pairs & self._movable

    def _reward_sizes(self) -> Floats:
        return self.alone._reward_sizes()

    @abstractmethod
    def _contest(self, pairs: Ints, out: Floats, found: states.Contests) -> float:
        """Solve the contested states, and return a bound on their errors."""


class _Variation(_Shared):
    def _contest(self, pairs: Ints, out: Floats, found: states.Contests) -> float:
        from ibe_opt.solvers.fast.planning import state_variation as kernels

        alone, work = self.alone, kernels.scratch(self.mdp.n_actions, self.mdp.row_extremes[0])
        return kernels.contest(self._game, pairs, self._is_following, out, found, alone.order, alone.outside, work)


class _Divergence(_Shared):
    def __init__(self, alone: Any, block: Any) -> None:
        super().__init__(alone, block)
        self._is_entropy, self._tilts = isinstance(block, built_in.KullbackLeibler), np.zeros(len(self.shares))

    def _contest(self, pairs: Ints, out: Floats, found: states.Contests) -> float:
        from ibe_opt.solvers.fast.planning import state_divergences as kernels

        longest, sizes = self.mdp.row_extremes[0], np.diff(found.starts)
        turns = sizes.astype(np.min_scalar_type(self.mdp.n_actions)).argsort(kind="stable")
        settings = (self._tilts, self._is_entropy, 2 * (longest + 9) * ROUNDING, self._slack)
        work = kernels.scratch(self.mdp.n_actions, longest)
        return kernels.contest(self._game, pairs, self._is_following, out, found, turns, *settings, *work)


# Exact types only: a subclass may describe another set.
_KERNELS: dict[type, type[_Shared]] = {
    built_in.TotalVariation: _Variation,
    built_in.KullbackLeibler: _Divergence,
    built_in.ChiSquare: _Divergence,
}
