"""Bounds read from the true target, as in the paper's experiments. No real user has them."""

from dataclasses import replace

import numpy as np

from ibe_opt import entries
from ibe_opt.errors import InputError
from ibe_opt.estimation.distances import distance, side_by_side
from ibe_opt.estimation.problem import bound_to_source
from ibe_opt.estimation.support import smoothed
from ibe_opt.mdp import MDP, Support
from ibe_opt.models.blocks.density_ratio import ratios
from ibe_opt.models.parameters import Listed
from ibe_opt.models.side_information import SideInformation
from ibe_opt.parts.logged import LoggedRewards


def with_truths_successors(source: MDP, truth: MDP) -> MDP:
    """`source`, also listing the truth's successors, with the truth's reward where its own is unknown."""
    widened, _ = side_by_side(source, truth)
    kernel = widened.kernel
    if kernel.nnz == source.kernel.nnz:
        return source
    if not (np.isnan(source.rewards.on(kernel)) & entries.spread(kernel, source.active)).any():
        return widened
    # Those of the truth may refute a rule that priced others, so they stand in for every guess.
    origin, rewards = source.rewards.origin, truth.rewards.on(kernel)
    taken = np.isnan(origin.stated.on(kernel)) & ~np.isnan(rewards)
    if origin.logged is not None:
        taken &= np.isnan(entries.values_on(kernel, origin.logged.means, np.nan))
    shown = entries.selected(entries.with_data(kernel, rewards), taken)
    return widened.with_logged(LoggedRewards.exact(shown, source.minimises))


def with_oracle_bound(
    block: SideInformation,
    source: MDP,
    truth: MDP,
    *,
    local: bool = False,
    smoothing: float = 0.0,
    support: Support = "possible",
) -> SideInformation:
    """`block` with the least radius or bound that holds the truth, around the smoothed source.

    With `local`, a density ratio gets the paper's entrywise bound, the true ratio plus 1.
    """
    center = with_truths_successors(source, truth)
    (block,) = bound_to_source([block], center)
    if smoothing:
        center = smoothed(center.on_support(support), smoothing)
    known, name = block.enclosure(center), block.block_name()
    if local and not (known.is_exact and known.ratio is not None):
        raise InputError(f"`oracle_local` is for density_ratio only. Give {name} `oracle`.")
    if known.ratio is not None or np.any(known.keeps_zeros):
        entrywise = ratios(*side_by_side(center, truth))
        if (infinite := np.isinf(entrywise) & entries.spread(center.kernel, block.applies(center))).any():
            entry = int(np.argmax(infinite))
            raise InputError(
                f"{center.describe(entries.row_of(center.kernel, entry))}: the truth reaches state "
                f"{center.states[center.kernel.indices[entry]]} and the source does not, so the oracle's "
                f"{name.replace('_', ' ')} is infinite. Set `smoothing`."
            )
        if local:
            bound = Listed(entries.with_data(center.kernel, entrywise + 1), elsewhere=2.0)
            return replace(block, bound=bound)  # type: ignore[call-arg]
    return replace(block, **{"radius" if hasattr(block, "radius") else "bound": distance(block, center, truth)})
