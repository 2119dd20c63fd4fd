"""What a run's model and policy are worth: against the truth, the held-out transitions and the source's policy."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.case.model import Case
from ibe_opt.decisions.schedule import likeliest
from ibe_opt.errors import InputError, SolverError, UnboundedError
from ibe_opt.estimation.distances import distance
from ibe_opt.estimation.problem import bound_to_source
from ibe_opt.mdp import MDP
from ibe_opt.models import box
from ibe_opt.models.blocks import TotalVariation
from ibe_opt.models.side_information import Blocks
from ibe_opt.pipeline import Run
from ibe_opt.pipeline.scoring import carried_over
from ibe_opt.planning import Evaluation
from ibe_opt.policy import uniform_policy

# A held-out transition that a model rules out would make its log-likelihood −∞, whatever it got right.
LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True, eq=False)
class Reference:
    """One radius of an experiment: its ambiguity, and the truth's optimum under it, which regret is measured from.

    Attributes
    ----------
    optimal_values : (S,)
        The truth's, in the worst case over `ambiguity`; None without a truth.
    span
        The regret of the uniformly random policy; NaN where that is 0, unbounded or unprovable.
    error_bound
        Of `optimal_values`.
    """

    radius: float
    ambiguity: Blocks
    optimal_values: Floats | None = None
    optimal_value: float = np.nan
    span: float = np.nan
    error_bound: float = 0.0


def references(case: Case, radii: list[float] | None) -> list[Reference]:
    """One for each of `radii`; without any, one for the case's own ambiguity."""
    run = Run(case)
    blocks = run.ambiguity
    has_radius = len(blocks) == 1 and hasattr(blocks[0], "radius")
    if radii is None:
        stated: Any = getattr(blocks[0], "radius", None) if has_radius else None if blocks else 0.0
        return [_reference(run, np.nan if stated is None or np.ndim(stated) else float(stated), blocks)]
    if blocks and not has_radius:
        raise InputError(
            "`radii` sets the radius of the case's one ambiguity block, and this case has several, or one without a "
            "radius. Remove `radii`, and name the key to change under `vary`."
        )
    ball: Any = blocks[0] if blocks else TotalVariation(0.0)
    balls = [(radius, replace(ball, radius=radius)) for radius in radii]
    return [_reference(run, radius, () if _is_center(ball, case.source) else (ball,)) for radius, ball in balls]


def _is_center(ball: Any, mdp: MDP) -> bool:
    """Some balls of radius 0 still move mass at no cost."""
    if ball.radius or not ball.holds_center:
        return False
    return not box.radii(mdp, bound_to_source(ball.by_pair(), mdp))[ball.applies(mdp)].any()


def _reference(run: Run, radius: float, ambiguity: Blocks) -> Reference:
    truth = run.case.truth
    if truth is None:
        return Reference(radius, ambiguity)
    best = run.limited_plan(truth, ambiguity)
    try:
        random = run.evaluate(truth, uniform_policy(truth), ambiguity)
        span = _unless_within(truth.sign * (best.value - random.value), 2 * (best.error_bound + random.error_bound))
    except (UnboundedError, SolverError):
        span = np.nan
    return Reference(radius, ambiguity, best.values, best.value, span or np.nan, best.error_bound)


def _unless_within(loss: float, error: float) -> float:
    """A loss that the solver's `error` could explain is none."""
    return loss if loss > error else 0.0


def source_policy(case: Case) -> Any:
    """The source's optimal policy, within any limits; None if it has none."""
    return Run(replace(case, baseline=None)).baseline


class Scorer:
    """Scores policies in the truth, each once: methods often agree, and so do radii."""

    def __init__(self, case: Case) -> None:
        self._run = Run(case)
        self._known: dict[tuple[bytes, int], Evaluation] = {}

    def scores(self, policy: Any, reference: Reference) -> dict[str, float]:
        truth = self._run.case.truth
        if truth is None or reference.optimal_values is None:
            return {}
        own = self._evaluated(truth, policy, reference.ambiguity)
        error = reference.error_bound + own.error_bound
        loss, kept = truth.sign * (reference.optimal_value - own.value), [limit.kept for limit in own.limits.values()]
        # A policy that breaks a limit may do better than the best within them.
        regret = _unless_within(loss, error) if all(kept) or abs(loss) <= error else loss
        differs = reference.optimal_values != own.values
        gaps = truth.sign * (reference.optimal_values[differs] - own.values[differs])
        gap = _unless_within(float(gaps.max(initial=0.0)), error)
        return {
            "value": own.value,
            "optimal_value": reference.optimal_value,
            "regret": regret,
            "regret_percent": 100 * regret / reference.span,
            "plain_value": self._evaluated(truth, policy, ()).value,
            "value_error": gap,
            **({"limits_kept": float(all(kept))} if kept else {}),
        }

    def _evaluated(self, truth: MDP, policy: Any, ambiguity: Blocks) -> Evaluation:
        # A user's block may not be hashable.
        key = policy.tobytes(), id(ambiguity) if ambiguity else 0
        if key not in self._known:
            carried, _ = carried_over(policy, self._run.case.source, truth)
            self._known[key] = self._run.evaluate(truth, carried, ambiguity, judging=True)
        return self._known[key]


def model_scores(model: MDP, truth: MDP | None, held_out: csr_array | None) -> dict[str, float]:
    scores: dict[str, float] = {}
    if truth is not None and (compared := model.active & truth.active).any():
        errors = distance(TotalVariation(0.0), model, truth).ravel()[compared]
        scores |= {"kernel_error": float(errors.mean()), "max_kernel_error": float(errors.max())}
    if held_out is not None:
        predicted = entries.values_on(held_out, model.kernel)
        logarithms = np.log(np.maximum(predicted, LEAST_PROBABILITY))
        scores["held_out_log_likelihood"] = float(np.average(logarithms, weights=held_out.data))
        scores["held_out_ruled_out"] = float(np.average(predicted < LEAST_PROBABILITY, weights=held_out.data))
    return scores


def changed_decisions(policy: Any, before: Any, source: MDP) -> tuple[Ints, Ints, Ints]:
    """The states where `policy` differs from `before`, with the old and the new action at the first step that does.

    A randomised policy counts as its likeliest action.
    """
    old, new = np.broadcast_arrays(likeliest(before), likeliest(policy))
    differs = (old != new) & ~source.terminal
    states = np.flatnonzero(differs.any(axis=0))
    steps = differs[:, states].argmax(axis=0)
    return states, old[steps, states], new[steps, states]
