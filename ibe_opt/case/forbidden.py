"""The moves that a case's side information rules out."""

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.case.model import Case
from ibe_opt.errors import InfeasibleError
from ibe_opt.models.side_information import Blocks


def blocks_forbid(case: Case, side_information: Blocks) -> csr_array | None:
    """(S·A, S): ones at the moves of the support that a built-in block rules out; None if none of them has a count."""
    from ibe_opt.estimation.forbidden import forbidden_entries
    from ibe_opt.estimation.problem import bound_to_source
    from ibe_opt.estimation.support import centered
    from ibe_opt.models.box import entry_bounds

    blocks = bound_to_source(side_information, case.source)
    center, counts = centered(case.source, case.counts, blocks, support=case.support, smoothing=case.smoothing)
    try:
        bounds = entry_bounds(center, blocks)
    except InfeasibleError:
        return None  # Estimating reports it.
    ones, forbidden = np.ones(len(counts)), np.zeros(len(counts), dtype=bool)
    for _, marks in forbidden_entries(center, blocks, ones, *bounds):
        forbidden |= marks
    return entries.selected(entries.with_data(center.kernel, ones), forbidden) if counts[forbidden].any() else None
