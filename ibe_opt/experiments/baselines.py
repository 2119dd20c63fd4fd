"""The paper's baselines, in tabular form.

The fitted methods iterate Q(s, a) = r + γ·(a weighted mean of max Q(s′, ·)) to its fixed point, which is planning
in the weighted frequencies; a pair without weight keeps Q = r. They and Q-learning give one policy, not a robust
one, which is then scored at every radius.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from ibe_opt import entries, limits
from ibe_opt.arrays import Floats, Ints
from ibe_opt.case.fields import Number, Positive, Size, Whole, one_of
from ibe_opt.case.model import Case
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.errors import InputError
from ibe_opt.estimation.distances import distance, side_by_side
from ibe_opt.estimation.oracle import with_truths_successors
from ibe_opt.estimation.problem import bound_to_source
from ibe_opt.estimation.support import centered
from ibe_opt.experiments import contrastive
from ibe_opt.experiments.method import Method, Trial
from ibe_opt.mdp import MDP
from ibe_opt.models import box
from ibe_opt.models.blocks import TotalVariation
from ibe_opt.models.side_information import Blocks
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.rewards import Rewards
from ibe_opt.pipeline import Run


def _word_or_number(value: Any) -> str:
    return "word" if isinstance(value, str) else "number"


Count = Annotated[Positive, Field(le=10**9)]
Share = Annotated[Number, Field(gt=0, le=1)]
Widening: Any = one_of(_word_or_number, "Give a number or `oracle`.", word=Literal["oracle"], number=Size)
# For each pair; `same` is as many in all as the target's log has.
SourceSamples: Any = one_of(_word_or_number, "Give a whole number or `same`.", word=Literal["same"], number=Count)


@dataclass(frozen=True)
class Source(Method):
    """Plans in the source and ignores the log."""

    uses_data = False

    def fit(self, trial: Trial) -> MDP:
        return trial.source


@dataclass(frozen=True)
class SourceRobust(Method):
    """Plans in a TV ball around the source, widened by `radius`; by default by each pair's true distance."""

    radius: Widening = "oracle"
    uses_data = False

    @property
    def oracle(self) -> bool:
        return self.radius == "oracle"

    def prepare(self, case: Case) -> Method:
        if not self.oracle:
            return _WidenedBall(case.source, np.asarray(self.radius))
        assert case.truth is not None
        source = with_truths_successors(case.source, case.truth)
        return _WidenedBall(source, distance(TotalVariation(0), source, case.truth))

    def fit(self, trial: Trial) -> MDP:
        return self.prepare(trial.case).fit(trial)


@dataclass(frozen=True, eq=False)
class _WidenedBall(Method):
    source: MDP
    widening: Floats
    uses_data = False

    def fit(self, trial: Trial) -> MDP:
        return self.source

    def ambiguity(self, blocks: Blocks) -> Blocks:
        if not blocks:
            return (TotalVariation(self.widening),)
        if any(block.is_by_state for block in blocks):
            raise InputError("source_robust widens each pair's own ball. Remove `per: state`, or that method.")
        source, (ball, *others) = self.source, bound_to_source(blocks, self.source)
        if others or not ball.enclosure(source).is_ball:
            raise InputError("source_robust widens a total_variation ball. Make that the only `ambiguity`.")
        radius = np.where(ball.applies(source), box.radii(source, [ball]), 0.0)
        return (TotalVariation(self.widening + radius.reshape(source.available.shape)),)


@dataclass(frozen=True)
class Fqi(Method):
    """Fitted Q-iteration on the target's samples."""

    def fit(self, trial: Trial) -> Ints:
        return fitted_policy(trial.case, trial.counts)


@dataclass(frozen=True)
class Iwfqi(Method):
    """Fitted Q-iteration that adds samples of the source, each weighted by the true density ratio."""

    source_samples: SourceSamples = 1000

    @property
    def oracle(self) -> bool:
        return True

    def fit(self, trial: Trial) -> Ints:
        assert trial.case.truth is not None
        drawn = _source_counts(trial, self.source_samples)
        source, true = side_by_side(trial.source, trial.case.truth)
        ratios = entries.values_on(drawn, entries.with_data(source.kernel, true)) / entries.values_on(
            drawn, source.kernel
        )
        return fitted_policy(trial.case, trial.counts + entries.with_data(drawn, drawn.data * ratios))


@dataclass(frozen=True)
class Igdf(Method):
    """Fitted Q-iteration that adds the source's samples that look most like the target's, by a learned score h.

    The top share `keep` of the source's samples fill half of each batch and weigh exp(`alpha`·h); the target's
    fill the other half and weigh 1. The fit is that of infinitely many, large batches.
    """

    source_samples: SourceSamples = 1000
    keep: Share = 0.75
    alpha: Annotated[Number, Field(ge=0, le=100)] = 2.0
    dimensions: Annotated[Positive, Field(le=1024)] = 8
    updates: Count = 200
    rate: Share = 0.01
    batch: Annotated[Whole, Field(ge=2, le=4096)] = 128

    def fit(self, trial: Trial) -> Ints:
        target, drawn = trial.counts, _source_counts(trial, self.source_samples)
        if not target.sum() or not drawn.sum():
            return fitted_policy(trial.case, target + drawn)
        encoders = contrastive.train(target, drawn, trial.rng, self.dimensions, self.updates, self.rate, self.batch)
        score = contrastive.cosines(*encoders, drawn)
        kept = top_share(score, drawn.data, self.keep)
        weights = kept / kept.sum() * np.exp(self.alpha * score)
        return fitted_policy(trial.case, target / target.sum() + entries.with_data(drawn, weights))


@dataclass(frozen=True)
class QLearning(Method):
    """Replays the target's samples, shuffled, with step visits^−`decay`.

    It makes `passes` passes, or more where that gives the visited pairs fewer than `updates` updates on average.
    """

    decay: Share = 0.85
    passes: Count = 1
    updates: Annotated[Whole, Field(le=10**9)] = 2000

    def fit(self, trial: Trial) -> Ints:
        from ibe_opt.solvers.fast.baselines import replay_q_learning

        trial.source.refuse_average("`q_learning`")
        mdp, counts = centered(trial.source, trial.counts)
        limits.check_size("Samples for q_learning", counts.sum(), limits.MAX_REPLAYED, "Use fewer, or leave it out.")
        if (counts % 1).any():
            # Rounding at random keeps the shares of weighted or expected counts.
            counts = np.floor(counts + trial.rng.random(len(counts)))
        seen = np.flatnonzero(counts)
        pairs = entries.entry_rows(mdp.kernel)[seen]
        log = np.repeat(np.arange(len(seen), dtype=np.int32), counts[seen].astype(np.int64))
        passes = max(self.passes, -(-self.updates * len(np.unique(pairs)) // max(len(log), 1)))
        start = np.where(mdp.available.ravel(), mdp.expected_rewards, -np.inf)
        q = np.repeat(start[:, None], mdp.horizon or 1, axis=1)
        samples = log, pairs, mdp.kernel.indices[seen], mdp.entry_rewards[seen]
        finite = mdp.horizon is not None
        replay_q_learning(q, *samples, mdp.terminal, mdp.discount, finite, passes, float(self.decay), trial.rng)
        policy = q.reshape(mdp.n_states, mdp.n_actions, -1).argmax(axis=1).T
        return policy if finite else policy[0]


def fitted_policy(case: Case, weights: csr_array) -> Ints:
    """The greedy policy at the fixed point of fitted Q-iteration on transitions with these weights (S·A, S)."""
    source = case.source
    mdp, weight = centered(source, weights)
    totals = entries.reduce_rows(mdp.kernel, weight)
    shares = weight / entries.spread(mdp.kernel, np.where(totals > 0, totals, 1.0))
    rewards = np.where(totals > 0, entries.reduce_rows(mdp.kernel, shares * mdp.entry_rewards), mdp.expected_rewards)
    # A pair without weight pays its reward and ends, in one more state.
    states, actions, used = source.n_states, source.n_actions, np.flatnonzero(shares)
    ending = np.flatnonzero(mdp.available.ravel() & (totals == 0))
    rows = np.concatenate([entries.entry_rows(mdp.kernel)[used], ending])
    columns = np.concatenate([mdp.kernel.indices[used], np.full(len(ending), states)])
    kernel = csr_array(
        (np.concatenate([shares[used], np.ones(len(ending))]), (rows, columns)), ((states + 1) * actions, states + 1)
    )
    fitted = replace(
        mdp,
        kernel=entries.as_matrix("kernel", kernel),
        rewards=Rewards(by_pair=np.append(rewards, np.zeros(actions))),
        initial=np.append(mdp.initial, 0.0),
        terminal=np.append(mdp.terminal, True),
        states=Labels("state", states + 1),
    )
    return Run(replace(case, support="possible")).plan(fitted).policy[..., :states]


def top_share(scores: Floats, counts: Floats, share: float) -> Floats:
    """How many of each entry's `counts` lie in the best `share` of all, by score."""
    order = np.argsort(-scores, kind="stable")
    better = np.empty(len(scores))
    better[order] = np.cumsum(counts[order]) - counts[order]
    return np.clip(share * counts.sum() - better, 0, counts)


def _source_counts(trial: Trial, samples: int | str) -> csr_array:
    if samples == "same":
        return simulate_counts(trial.source, trial.rng, total=round(trial.counts.sum()))
    return simulate_counts(trial.source, trial.rng, per_pair=int(samples))
