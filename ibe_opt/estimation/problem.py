"""Everything that happens before a solver is chosen: support, weights, unseen pairs, impossible data."""

from functools import cache
from typing import Any, Literal

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.errors import check_choice
from ibe_opt.estimation.counts import aligned
from ibe_opt.estimation.forbidden import forbidden_entries
from ibe_opt.estimation.support import centered, uniform_rows
from ibe_opt.limits import MAX_DENSE_ENTRIES
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models.blocks import BUILT_IN, DensityRatio, Interval, LowDimensional, TotalVariation, Wasserstein
from ibe_opt.models.box import entry_bounds
from ibe_opt.models.side_information import Blocks, bind_blocks
from ibe_opt.solvers.likelihood import Likelihood, impossible_data

Method = Literal["pooled", "mle"]
Unseen = Literal["source", "uniform"]

# Alone, these put no mass on a state that is neither listed nor observed.
_STAY_ON_THE_LISTED = (TotalVariation, Wasserstein, DensityRatio, LowDimensional)


def bound_to_source(side_information: Any, source: MDP) -> Blocks:
    @cache
    def optimal_values() -> Floats:
        from ibe_opt.planning import plan

        return plan(source).values

    return bind_blocks("side_information", side_information, source, optimal_values)


def likelihood(
    source: MDP,
    counts: Any,
    side_information: Any,
    *,
    method: Method,
    support: Support,
    unseen: Unseen,
    smoothing: float,
    jobs: int | None = None,
) -> Likelihood:
    """The problem for every active pair."""
    check_mdp("source", source)
    check_choice("method", method, ("pooled", "mle"))
    check_choice("unseen", unseen, ("source", "uniform"))
    source, counts = aligned(source, counts)
    blocks = bound_to_source(side_information, source)
    too_large = source.kernel.shape[0] * source.n_states > MAX_DENSE_ENTRIES
    stays_listed = not blocks or (len(blocks) == 1 and type(blocks[0]) in _STAY_ON_THE_LISTED)
    if support == "all" and too_large and stays_listed and unseen == "source" and not smoothing:
        support = "possible"
    center, observed = centered(source, counts, blocks, support=support, smoothing=smoothing)
    samples = entries.reduce_rows(center.kernel, observed)
    weights = _weights(source, center, blocks, observed, samples, method, unseen, jobs)
    lower, upper = entry_bounds(center, blocks)
    for names, forbidden in forbidden_entries(center, blocks, weights, lower, upper):
        if (impossible := forbidden & (observed > 0)).any():
            raise impossible_data(center, int(np.argmax(impossible)), names)
        if forbidden.any():
            weights = _without(center, weights, forbidden, upper)
    return Likelihood(center, blocks, np.flatnonzero(center.active), weights, samples, lower, upper, observed)


def needs_solving(problem: Likelihood, method: Method, unseen: Unseen) -> Bools:
    """(S·A,): the pairs whose weights may not be their answer."""
    center = problem.mdp
    keeps_center = (problem.samples == 0) & (method == "mle" and unseen == "source")
    needed = np.zeros(len(keeps_center), dtype=bool)
    for block in problem.blocks:
        holds_center = type(block) in BUILT_IN and type(block) not in (Interval, DensityRatio)
        skipped = keeps_center & (holds_center and block.groups(center) is None)
        needed |= block.applies(center) & ~skipped
    return needed


def _weights(
    source: MDP,
    center: MDP,
    blocks: Blocks,
    observed: Floats,
    samples: Floats,
    method: Method,
    unseen: Unseen,
    jobs: int | None,
) -> Floats:
    kernel = center.kernel
    plain = np.full(len(samples), method == "mle") | ~center.active
    for block in blocks:
        if isinstance(block, LowDimensional):
            plain |= block.applies(center)
    if not plain.all():
        from ibe_opt.estimation.pooled import pooled_frequencies

        pooled = pooled_frequencies(center, observed, jobs, source)
        if not plain.any():
            return pooled
    weights = entries.spread(kernel, np.where(samples > 0, samples, 1.0))
    np.divide(observed, weights, out=weights)
    if not samples.all():
        np.copyto(weights, kernel.data, where=entries.spread(kernel, samples == 0))
        if unseen == "uniform" and method == "mle":
            np.copyto(weights, uniform_rows(center), where=entries.spread(kernel, center.active & (samples == 0)))
    return weights if plain.all() else np.where(entries.spread(kernel, plain), weights, pooled)


def _without(center: MDP, weights: Floats, forbidden: Bools, upper: Floats | None) -> Floats:
    """Drop weight that no observation backs. A row left with none is spread over what is allowed."""
    kernel = center.kernel
    weights = np.where(forbidden, 0.0, weights)
    emptied = center.active & (entries.reduce_rows(kernel, weights) == 0)
    weights[entries.spread(kernel, emptied) & ~forbidden & (upper is None or upper > 0)] = 1.0
    changed = entries.reduce_rows(kernel, forbidden) > 0
    return weights / entries.spread(kernel, np.where(changed, entries.reduce_rows(kernel, weights), 1.0))
