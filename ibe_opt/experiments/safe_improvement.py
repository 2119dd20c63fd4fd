"""Methods that stay near the source or its policy: ours, `decide`, and its two usual rivals."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.case.fields import Size, Whole
from ibe_opt.case.model import Case
from ibe_opt.decisions.baseline import for_each_step, simplest
from ibe_opt.decisions.fixed_policy import FixedPolicy
from ibe_opt.errors import InputError
from ibe_opt.estimation import Estimate
from ibe_opt.experiments.method import Method, Trial
from ibe_opt.mdp import MDP
from ibe_opt.pipeline import Run
from ibe_opt.planning import action_values
from ibe_opt.policy import chosen, shares

_MOST_IMPROVEMENTS = 1000
# A gain under this share of the value may be the evaluation's own error.
_CLEAR = 1e-7


def shrunk(source: MDP, counts: csr_array, strength: float) -> MDP:
    """Each row's posterior mean under Dirichlet(`strength` × the source's row). A pair without data keeps its row."""
    kernel = entries.widened(source.kernel, counts)
    observed = entries.values_on(kernel, counts)
    samples = entries.spread(kernel, entries.reduce_rows(kernel, observed))
    prior = np.where(samples > 0, strength, 1.0)
    return source.with_kernel(entries.with_data(kernel, (observed + prior * kernel.data) / (samples + prior)))


@dataclass(frozen=True)
class DirichletShrinkage(Method):
    """Plans in the posterior mean, with each source row as a prior worth `strength` samples."""

    strength: Size = 10.0

    def fit(self, trial: Trial) -> MDP:
        return shrunk(trial.source, trial.counts, self.strength)


@dataclass(frozen=True)
class Spibb(Method):
    """Safe policy improvement with baseline bootstrapping (Laroche, Trichelair and Tachet des Combes, 2019).

    A pair with fewer than `threshold` samples keeps the baseline's probability, and the rest of a state's goes to its
    best other action. The model is the frequencies, or with `strength` those of `dirichlet_shrinkage`.
    """

    threshold: Size = 10.0
    strength: Size = 0.0

    def fit(self, trial: Trial) -> Any:
        if (baseline := Run(trial.case).baseline) is None:
            raise InputError("The source has no optimal policy to start from. Give the case a `baseline`.")
        mdp = shrunk(trial.source, trial.counts, self.strength)
        is_known = ((trial.counts.sum(axis=1) >= self.threshold) & mdp.active).reshape(mdp.available.shape)
        policy = shares(for_each_step(mdp, baseline), mdp.n_actions).copy()
        if mdp.horizon is not None:
            values = np.zeros(mdp.n_states)
            for step in reversed(range(mdp.horizon)):
                worth = mdp.sign * np.nan_to_num(action_values(mdp, mdp.sign * values))
                policy[step] = _improved(policy[step], worth, is_known)
                values = chosen(policy[step], worth)
            return simplest(policy)
        for _ in range(_MOST_IMPROVEMENTS):
            ((_, worth, _),) = FixedPolicy(mdp, policy).backups(mdp, mdp.expected_rewards)
            policy, before = _improved(policy, worth, is_known), policy
            if np.array_equal(policy, before):
                break
        return simplest(policy)


def _improved(rule: Floats, worth: Floats, is_known: Bools) -> Floats:
    """Move the known actions' probability to the best of them, where that is a clear gain."""
    best = shares(np.where(is_known, worth, -np.inf).argmax(axis=1), worth.shape[1])
    moved = rule * ~is_known + best * (rule * is_known).sum(axis=1, keepdims=True)
    before = chosen(rule, worth)
    return np.where((chosen(moved, worth) > before + _CLEAR * np.abs(before))[:, None], moved, rule)


@dataclass(frozen=True)
class Decide(Method):
    """`decide` on the pooled estimate, without side information. Keys that are left out are the case's."""

    caution: Size | None = None
    draws: Annotated[Whole, Field(ge=2)] | None = None

    def fit(self, trial: Trial) -> Estimate | None:
        return Run(replace(trial.case, method="pooled", side_information=())).estimate

    def case_for(self, case: Case) -> Case:
        caution = case.caution if self.caution is None else self.caution
        return replace(case, caution=caution, draws=self.draws or case.draws or None)
