"""The paper's bounds on value errors, corrected, and the deviations that they take.

Each takes the model, for its discount γ, horizon and reward range Δr, and a number or an array, to which it
applies entrywise. Theorems 1, 2 and 7 are multiples of one lemma: kernels within δ in total variation give any
policy values within γδΔr/(1 − γ)². Their robust forms need the two kernels to have the same support.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP, check_mdp
from ibe_opt.models.labelled import is_labelled
from ibe_opt.theory.checks import check_comparable, failure_probability, from_zero, positive, product


def stated_range(mdp: MDP) -> tuple[float, float]:
    """The least and the greatest finite reward that the model gives for any transition, possible or not."""
    return mdp.rewards.extremes(mdp.active) or (0.0, 0.0)


def reward_range(mdp: MDP) -> float:
    """Δr, over every stated reward, since another kernel may make other transitions. It includes a terminal 0."""
    check_mdp("mdp", mdp)
    return float(np.ptp([*stated_range(mdp), *([0.0] if mdp.terminal.any() else [])]))


def deviation(first: MDP, second: MDP) -> float:
    """δ: the largest total variation between the two models' rows."""
    check_mdp("first", first)
    check_comparable("second", second, first)
    difference = abs(first.kernel - second.kernel)
    return float(difference.sum(axis=1)[first.active].max(initial=0.0) / 2)


def training_error_bound(mdp: MDP, deviation: ArrayLike) -> Any:
    """Theorem 1: the planned optimal values are within γδΔr/(1 − γ)² of the target's.

    With rewards by next state the factor γ goes; with a horizon the geometric sums are cut short.
    """
    return product(from_zero("deviation", deviation), product(reward_range(mdp), _sensitivity(mdp)))


def evaluation_error_bound(mdp: MDP, deviation: ArrayLike) -> Any:
    """Theorem 2: in the target, the planned policy loses at most twice `training_error_bound`."""
    return 2 * training_error_bound(mdp, deviation)


def suboptimality_bound(mdp: MDP, radius: ArrayLike) -> Any:
    """Theorem 7: planning robustly in a ball that holds the target loses at most 2γRΔr/(1 − γ)².

    The paper's R/(1 − γ)² is too small.
    """
    return evaluation_error_bound(mdp, from_zero("radius", radius))


def value_aware_bound(mdp: MDP, radius: ArrayLike, mismatch: ArrayLike = 1.0) -> Any:
    """Theorems 13 and 14: the planned policy loses at most 4γLβ/(1 − γ).

    The estimate and the target are within β = `radius` of the source in a value-aware distance, and L is the
    `mismatch_factor` against that distance's values. L = 1 is Theorem 13, which needs a distance that no
    policy's values in the estimate outgrow; the target's optimal values do not give one.
    """
    check_mdp("mdp", mdp)
    if not mdp.rewards.depend_on_pair_alone:
        raise InputError("Theorems 13 and 14 need rewards by state and action. Use `evaluation_error_bound`.")
    slope = from_zero("mismatch", mismatch)
    # A radius of 0 still lets mass move between states that tie.
    scale = np.where(np.isinf(slope), np.inf, product(from_zero("radius", radius), slope))
    return product(scale, 4 * mdp.discount * _steps(mdp))


def mismatch_factor(values: Any, reference: Any) -> float:
    """Eq. 15: L, the largest |V(s) − V(s′)| / |reference(s) − reference(s′)|.

    `values` is (S,), or (policies, S) for the largest over several. Theorem 14 needs the values, in the estimate,
    of the planned policy and of the target's optimal one. L is infinite where only `reference` ties.
    """
    if is_labelled(values) and is_labelled(reference):
        values = values.T.reindex(reference.index).T
    stacked, line = np.atleast_2d(entries.as_floats("values", values)), entries.as_floats("reference", reference)
    if stacked.shape[1:] != line.shape or not (np.isfinite(stacked).all() and np.isfinite(line).all()):
        raise InputError(f"`values` {stacked.shape} and `reference` {line.shape} need a finite number for each state.")
    # On a line, the steepest slope is between neighbours.
    order = np.argsort(line)
    rises = np.abs(np.diff(stacked[:, order]))
    with np.errstate(divide="ignore"):
        return float(np.max(product(rises, 1 / np.diff(line[order])), initial=0.0))


def low_dimensional_radius(samples: ArrayLike, dimensions: int, *, pairs: int = 1, confidence: float = 0.95) -> Any:
    """Lemma 6: the TV radius √(x/(4n)) about a fit with `dimensions` free parameters, x a χ² quantile.

    It holds at all `pairs` at once as n = `samples` grows, and certifies nothing at small n.
    """
    from scipy.special import chdtri

    quantile = chdtri(positive("dimensions", dimensions), failure_probability(confidence) / positive("pairs", pairs))
    with np.errstate(divide="ignore"):
        return np.minimum(np.sqrt(quantile / (4 * from_zero("samples", samples))), 1.0)


def _steps(mdp: MDP) -> float:
    """Σ γᵗ over the decisions."""
    mdp.refuse_average("A bound of the paper's")
    if mdp.horizon is not None:
        return float(_powers(mdp).sum())
    return np.inf if mdp.discount == 1 else 1 / (1 - mdp.discount)


def _powers(mdp: MDP) -> Floats:
    return mdp.discount ** np.arange(mdp.horizon or 0, dtype=np.float64)


def _sensitivity(mdp: MDP) -> float:
    """How far values move for each unit of δ·Δr: each step risks the span of what follows it."""
    immediate = not mdp.rewards.depend_on_pair_alone
    if mdp.horizon is None:
        return (1.0 if immediate else mdp.discount) * _steps(mdp) ** 2
    return float(_powers(mdp) @ (np.arange(mdp.horizon) + immediate))
