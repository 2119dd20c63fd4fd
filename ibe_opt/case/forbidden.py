"""The moves that a case's side information rules out."""

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.case.model import Case
from ibe_opt.errors import InfeasibleError
from ibe_opt.models.side_information import Blocks


def blocks_forbid(case: Case, side_information: Blocks) -> csr_array | None:
    """(S·A, S): ones at the moves of the support that the blocks rule out; None if none of them has a count."""
    from ibe_opt.estimation.forbidden import forbidden_moves
    from ibe_opt.estimation.problem import bound_to_source
    from ibe_opt.estimation.support import supported

    blocks = bound_to_source(side_information, case.source)
    center = supported(case.source, case.counts, blocks, case.support, case.smoothing)
    try:
        forbidden = forbidden_moves(center, blocks, entries.spread(center.kernel, center.active))
    except InfeasibleError:
        return None  # Estimating reports it.
    if not entries.values_on(center.kernel, case.counts)[forbidden].any():
        return None
    return entries.selected(entries.with_data(center.kernel, np.ones(len(forbidden))), forbidden)
