"""The plausible targets that a decision looks at: how many, and the same ones on every pass."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ibe_opt import entries, progress
from ibe_opt.arrays import Floats
from ibe_opt.decisions.frequencies import Frequencies
from ibe_opt.errors import InputError, check_whole
from ibe_opt.estimation import Estimate
from ibe_opt.mdp import MDP
from ibe_opt.solvers.fast.estimation import takes_one_pass

FEWEST, MOST = 8, 200
# By default the draws together cost as much as this many transitions, which is also the most kept between passes.
_TRANSITIONS = 40_000_000
# Valuing a policy costs about this many transitions for each state; and under `average`, where it starts cold.
_BY_STATE, _BY_STATE_ON_AVERAGE = 40, 300
# What it costs, in transitions, to bring one within blocks that need iterating, and one pair on Ipopt.
_BY_ITERATING, _BY_IPOPT = 40, 20_000
# A step of a horizon costs this share of a draw, and as much as this many transitions besides.
_STEP_SHARE, _STEP_OVERHEAD = 0.1, 10_000


def default_draws(fit: Estimate | Frequencies) -> int:
    mdp = fit.mdp
    work = mdp.kernel.nnz + (_BY_STATE_ON_AVERAGE if mdp.average else _BY_STATE) * mdp.n_states
    work += _STEP_SHARE * (mdp.horizon or 0) * (mdp.kernel.nnz + _STEP_OVERHEAD)
    problem = fit._posterior.problem if isinstance(fit, Estimate) and fit._posterior else None
    by_ipopt = isinstance(fit, Estimate) and fit.solver == "ipopt"
    if problem is not None and (by_ipopt or not takes_one_pass(problem.blocks)):
        sizes = np.diff(mdp.kernel.indptr)[problem.pairs]
        work += _BY_ITERATING * sizes.sum() + _BY_IPOPT * len(sizes) * by_ipopt
    return int(np.clip(_TRANSITIONS / work, FEWEST, MOST))


def check_fit(fit: Any) -> None:
    if not isinstance(fit, Estimate):
        raise InputError(f"`fit` is of type {type(fit).__name__}. Give the result of ibe.estimate(source, counts).")
    if fit.method != "pooled":
        raise InputError(f"`fit` was made by `method: {fit.method}`, which has no draws. Use `method: pooled`.")


def generator(seed: Any, stream: int = 0) -> np.random.Generator:
    """A stream of its own, since a case's seed also simulates its log."""
    if isinstance(seed, np.random.Generator):
        return seed
    check_whole("seed", seed, 0)
    return np.random.default_rng([seed, 0xDEC1DE, stream])


class Draws:
    """Each pass gives every draw with its pairs' mean rewards. Draws that are too large to keep are made again."""

    def __init__(self, fit: Estimate | Frequencies, count: int | None, seed: Any, keep: bool = True) -> None:
        count = default_draws(fit) if count is None else count
        check_whole("draws", count, 2)
        self.fit, self.count = fit, int(count)
        self.are_kept = keep and self.count * fit.mdp.kernel.nnz <= _TRANSITIONS
        self._seed = int(generator(seed).integers(2**63))
        self._kept: list[tuple[MDP, Floats]] = []

    def each(self, description: str) -> Iterator[tuple[MDP, Floats]]:
        with progress.task(description, self.count) as advance:
            for draw in self._kept or self._made():
                yield draw
                advance(1)

    def _made(self) -> Iterator[tuple[MDP, Floats]]:
        mdp, kept = self.fit.mdp, []
        for model in self.fit.draws(self.count, np.random.default_rng(self._seed)):
            draw = model, mean_rewards(model, mdp)
            if self.are_kept:
                kept.append(draw)
            yield draw
        self._kept = kept


def model_and_draws(fit: Any, draws: int | Draws | None, seed: Any) -> tuple[MDP, Draws | None]:
    """From an estimate or a model. Only a `pooled` estimate has draws, and `draws=0` wants none."""
    if not isinstance(fit, Estimate | MDP):
        raise InputError(f"`fit` is of type {type(fit).__name__}. Give the result of ibe.estimate, or an MDP.")
    if isinstance(fit, MDP):
        return fit, draws if isinstance(draws, Draws) else None
    if isinstance(draws, Draws):
        return fit.mdp, draws
    return fit.mdp, None if draws == 0 or fit.method != "pooled" else Draws(fit, draws, seed, keep=False)


def mean_rewards(model: MDP, measure: MDP) -> Floats:
    """(S·A,): the rewards of `measure`, averaged by a draw on the same entries. Looking each one up again is slow."""
    if measure.rewards.depend_on_pair_alone:
        return measure.expected_rewards
    return entries.reduce_rows(model.kernel, model.kernel.data * measure.entry_rewards)
