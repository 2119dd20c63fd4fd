"""Appendix E: how far an estimate can be from the target when both satisfy the side information."""

from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.estimation.problem import bound_to_source
from ibe_opt.estimation.support import centered
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models.box import entry_bounds, radii
from ibe_opt.models.parameters import bound_on, by_pair, checked_bound
from ibe_opt.theory.error_bounds import low_dimensional_radius


def deviation_bound(
    source: MDP,
    side_information: Any,
    *,
    samples: Any = 0,
    confidence: float = 0.95,
    support: Support = "possible",
    smoothing: float = 0.0,
) -> Floats:
    """(S, A): the most total variation between two rows on the support that satisfy the blocks.

    That is 2R for a radius R in total variation, and follows from each other block's `enclosure`.
    Its maximum is a δ for Theorems 1 and 2. A block without an `enclosure` bounds nothing. `LowDimensional` gives
    Lemma 6's asymptotic radius, from `samples` (a number or (S, A)) and `confidence`.
    """
    check_mdp("source", source)
    samples = bound_on(source, "samples", checked_bound("samples", samples))
    blocks = bound_to_source(side_information, source)
    center, _ = centered(source, None, blocks, support=support, smoothing=smoothing)
    bound = np.minimum(center.active, 2 * radii(center, blocks, stored_only=True))
    for block in blocks:
        if (dimensions := block.n_parameters) is not None:
            pairs = max(1, int(center.active.sum()))
            own = low_dimensional_radius(by_pair(samples, center), dimensions, pairs=pairs, confidence=confidence)
            bound = np.where(block.applies(center), np.minimum(bound, own), bound)
    # Two rows differ by Σ max(q, q′) − 1, which is also 1 − Σ min(q, q′).
    lower, upper = entry_bounds(center, blocks)
    if upper is not None:
        bound = np.minimum(bound, entries.reduce_rows(center.kernel, upper) - 1)
    if lower is not None:
        bound = np.minimum(bound, 1 - entries.reduce_rows(center.kernel, lower))
    return np.maximum(bound, 0.0).reshape(center.available.shape)
