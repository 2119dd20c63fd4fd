"""Everything that happens before a solver is chosen: support, weights, unseen pairs, impossible data."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.errors import check_choice
from ibe_opt.estimation.counts import aligned
from ibe_opt.estimation.forbidden import forbidden_entries, forbidden_moves, without_weight
from ibe_opt.estimation.impossible import Impossible, possible_counts
from ibe_opt.estimation.support import centered, uniform_rows
from ibe_opt.limits import MAX_DENSE_ENTRIES
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models.box import entry_bounds
from ibe_opt.models.side_information import Blocks, bind_blocks
from ibe_opt.solvers.likelihood import Likelihood, impossible_data

if TYPE_CHECKING:
    from ibe_opt.estimation.pooled import Pooled

EstimationMethod = Literal["pooled", "mle"]
Unseen = Literal["source", "uniform"]


def bound_to_source(side_information: Any, source: MDP) -> Blocks:
    @cache
    def optimal_values() -> Floats:
        from ibe_opt.planning import plan

        return plan(source).relative_values

    return bind_blocks("side_information", side_information, source, optimal_values)


def likelihood(
    source: MDP,
    counts: Any,
    side_information: Any,
    *,
    method: EstimationMethod,
    support: Support,
    unseen: Unseen,
    smoothing: float,
    impossible: Impossible = "error",
    features: Any = None,
    jobs: int | None = None,
) -> tuple[Likelihood, Pooled | None]:
    """The problem for every active pair, and the pooled model that gave its weights."""
    check_mdp("source", source)
    check_choice("method", method, ("pooled", "mle"))
    check_choice("unseen", unseen, ("source", "uniform"))
    source, counts = aligned(source, counts)
    blocks = bound_to_source(side_information, source)
    too_large = source.kernel.shape[0] * source.n_states > MAX_DENSE_ENTRIES
    if support == "all" and too_large and unseen == "source" and not smoothing and _stay_listed(source, blocks):
        support = "possible"
    counts, dropped = possible_counts(source, counts, blocks, impossible, support=support, smoothing=smoothing)
    if dropped:
        source = replace(source, notes=(*source.notes, *dropped))
    center, observed = centered(source, counts, blocks, support=support, smoothing=smoothing)
    plain, pooled = np.full(len(center.active), method == "mle") | ~center.active, None
    for block in blocks:
        if block.n_parameters is not None:
            plain |= block.applies(center)
    if method == "pooled":
        from ibe_opt.estimation.pooled import pool

        def forbids(wider: MDP, asked: Bools) -> Bools:
            return forbidden_moves(wider, blocks, asked)

        pooled = pool(source, center, observed, plain, forbids, counts, features, jobs)
        center, observed = pooled.center, pooled.counts
    samples = entries.reduce_rows(center.kernel, observed)
    weights = _weights(center, observed, samples, plain, pooled, unseen)
    lower, upper = entry_bounds(center, blocks)
    for names, forbidden in forbidden_entries(center, blocks, weights, lower, upper):
        if (seen := forbidden & (observed > 0)).any():
            raise impossible_data(center, int(np.argmax(seen)), names, blocks)
        if forbidden.any():
            weights = without_weight(center, weights, forbidden, upper)
    return Likelihood(center, blocks, np.flatnonzero(center.active), weights, samples, lower, upper, observed), pooled


def needs_solving(problem: Likelihood, method: EstimationMethod, unseen: Unseen) -> Bools:
    """(S·A,): the pairs whose weights may not be their answer."""
    center = problem.mdp
    keeps_center = (problem.samples == 0) & (method == "mle" and unseen == "source")
    needed = np.zeros(len(keeps_center), dtype=bool)
    for block in problem.blocks:
        skipped = keeps_center & (block.holds_center and block.groups(center) is None)
        needed |= block.applies(center) & ~skipped
    return needed


def _stay_listed(source: MDP, blocks: Blocks) -> bool:
    """Whether the estimate puts no mass on a state that is neither listed nor observed."""
    if len(blocks) != 1:
        return not blocks
    known = blocks[0].enclosure(source)
    return blocks[0].limits_transport or known.ratio is not None or bool(np.all(known.keeps_zeros))


def _weights(
    center: MDP, observed: Floats, samples: Floats, plain: Bools, pooled: Pooled | None, unseen: Unseen
) -> Floats:
    kernel = center.kernel
    if pooled is not None and not (plain & center.active).any():
        return pooled.mean
    weights = entries.spread(kernel, np.where(samples > 0, samples, 1.0))
    np.divide(observed, weights, out=weights)
    if not samples.all():
        np.copyto(weights, kernel.data, where=entries.spread(kernel, samples == 0))
        if unseen == "uniform" and pooled is None:
            np.copyto(weights, uniform_rows(center), where=entries.spread(kernel, center.active & (samples == 0)))
    return weights if pooled is None else np.where(entries.spread(kernel, plain), weights, pooled.mean)
