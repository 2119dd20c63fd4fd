"""Which pairs to sample next.

An error e in a pair's mean next value changes the difference between two policies' values by e times the difference
in their visits to the pair. So a pair's stake is w = σ·δ, where σ is the standard deviation of its next value, and
δ the root mean square difference in visits between each draw's best policy and the estimate's. Σ w²/n is least when
the samples n, old and new together, are in proportion to w (Neyman's allocation).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt import entries, planning
from ibe_opt.arrays import Floats, Ints
from ibe_opt.decisions.draws import Draws, check_fit, default_draws, generator
from ibe_opt.decisions.fixed_policy import FixedPolicy
from ibe_opt.errors import InputError, SolverError, UnboundedError, check_whole
from ibe_opt.estimation import Estimate
from ibe_opt.limits import MAX_SAMPLES, check_size
from ibe_opt.mdp import MDP
from ibe_opt.parts.outcome_limits import SIDES, Limit, without_chances
from ibe_opt.parts.outcomes import weighted
from ibe_opt.planning.solve import Limits, checked_limits

# The share that is spread evenly, to find changes that the draws do not expect.
_EVEN = 0.1
# Each draw is planned in, so fewer are used than for a decision.
_MOST_DRAWS = 40
# Where no draw would decide otherwise, this little weight on the policy's own visits sharpens its value instead.
_OWN_VISITS = 1e-3


def collect(
    fit: Estimate,
    samples: int,
    seed: int | np.random.Generator = 0,
    *,
    limits: Limits = None,
    draws: int | None = None,
    jobs: int | None = None,
) -> Ints:
    """(S, A): how many of `samples` new transitions to draw from each pair, so as to improve the decision most.

    The advice is best followed in rounds that each about double the log. `draws` is at most 40 by default.
    `limits`, as for `decide`, charge their outcomes at the prices that they have in the estimate.
    """
    check_fit(fit)
    check_whole("samples", samples, 0)
    check_size("`samples`", samples, MAX_SAMPLES, "Ask for fewer.")
    if not fit.mdp.active.any():
        raise InputError("Every state is terminal, so there is no pair to sample. Check `terminal`.")
    checked_limits(fit.mdp, limits)
    plan = planning.plan(fit.mdp, limits=without_chances(limits), jobs=jobs)
    fit = at_prices(fit, plan.limits) if plan.limits else fit
    mdp = fit.mdp
    models = Draws(fit, min(default_draws(fit), _MOST_DRAWS) if draws is None else draws, seed, keep=False)
    stakes, is_open = _stakes(FixedPolicy(mdp, plan.policy), mdp, models, jobs)
    even = is_open / is_open.sum()
    wanted = samples * even
    if stakes.any():
        wanted = _EVEN * wanted + _filled(stakes, fit.samples.ravel() + _EVEN * wanted, (1 - _EVEN) * samples)
    return _rounded(wanted, int(samples), generator(seed, 1)).reshape(mdp.available.shape)


def at_prices(fit: Estimate, limits: Mapping[str, Limit]) -> Estimate:
    """The estimate with a reward that charges for the outcomes at a plan's prices, and so stands in for its limits."""
    weights = {name: -SIDES[limit.side] * limit.price for name, limit in limits.items() if limit.side and limit.price}
    rewards = weighted({"": fit.mdp.rewards, **fit.mdp.outcomes}, {"": 1.0, **weights})
    return replace(fit, mdp=replace(fit.mdp, rewards=rewards))


def _stakes(current: FixedPolicy, mdp: MDP, models: Draws, jobs: int | None) -> tuple[Floats, Any]:
    """(S·A,): each pair's w, and whether a sample could teach anything, as it cannot where the blocks fix the row."""
    visits, squares, varies = current.visits(mdp), np.zeros(len(mdp.active)), np.zeros(len(mdp.active), dtype=bool)
    for model, _ in models.each("Planning in each draw"):
        varies |= entries.reduce_rows(mdp.kernel, entries.values_on(mdp.kernel, model.kernel) != mdp.kernel.data) > 0
        try:
            best = planning.plan(model, jobs=jobs).policy
        except (UnboundedError, SolverError):
            # At discount 1 a draw may have no best policy, and then it says nothing about the choice.
            continue
        squares += (FixedPolicy(model, best).visits(model) - current.visits(model)) ** 2
    differences = np.sqrt(squares / models.count) + _OWN_VISITS * visits
    # A row with one successor varies in no draw, but a sample may still show another.
    is_open = mdp.active & (varies | (entries.reduce_rows(mdp.kernel, mdp.kernel.data > 0) == 1))
    is_open = is_open if is_open.any() else mdp.active
    return differences * _deviations(mdp, current) * is_open, is_open


def _deviations(mdp: MDP, current: FixedPolicy) -> Floats:
    """σ, in units of the largest outcome. With a horizon, of the steps' mean values."""
    kernel = mdp.kernel
    outcomes = mdp.entry_rewards + mdp.discount * current.ahead()[kernel.indices]
    # An endless future counts as twice the largest finite one.
    largest = 2 * np.abs(outcomes).max(where=np.isfinite(outcomes), initial=0.0)
    outcomes = np.clip(outcomes, -largest, largest)
    outcomes /= np.abs(outcomes).max() or 1.0
    outcomes -= entries.spread(kernel, entries.reduce_rows(kernel, kernel.data * outcomes))
    return np.sqrt(entries.reduce_rows(kernel, kernel.data * outcomes**2))


def _filled(stakes: Floats, held: Floats, samples: float) -> Floats:
    """max(level·stakes − held, 0), at the level where that totals `samples`."""
    pairs = np.flatnonzero(stakes > 1e-12 * stakes.max())
    pairs = pairs[np.argsort(held[pairs] / stakes[pairs])]
    level = ((samples + np.cumsum(held[pairs])) / np.cumsum(stakes[pairs])).min()
    return np.asarray(np.maximum(level * stakes - held, 0.0))


def _rounded(wanted: Floats, total: int, rng: np.random.Generator) -> Ints:
    """Whole numbers with that total, each right on average (systematic sampling, in a random order)."""
    order = rng.permutation(np.flatnonzero(wanted > 0))
    counts = np.zeros(len(wanted), dtype=np.int64)
    if total:
        running = np.cumsum(wanted[order])
        marks = np.minimum(np.floor(running / running[-1] * total + rng.random()), total).astype(np.int64)
        counts[order] = np.diff(marks, prepend=0)
    return counts
