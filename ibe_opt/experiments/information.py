"""How much the samples of one row can tell, with and without knowledge of its moments (the paper's Fig. 20)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ibe_opt import limits
from ibe_opt.case.model import Case
from ibe_opt.errors import InputError
from ibe_opt.experiments.schema import Fisher
from ibe_opt.parts.labels import index_of
from ibe_opt.theory import cramer_rao_bound, least_information_model


@dataclass(frozen=True, eq=False)
class TrueRow:
    """The positive `probabilities` of a row of the truth, at `points`: the states' indices, scaled to [0, 1]."""

    probabilities: np.ndarray
    points: np.ndarray
    moments: int

    @classmethod
    def of(cls, case: Case, keys: Fisher) -> "TrueRow":
        truth = case.truth
        if truth is None:
            raise InputError("`fisher` describes a row of the true target. Add `truth`, or remove `fisher`.")
        row = truth.kernel[[truth.pair(index_of(keys.state, truth.states), index_of(keys.action, truth.actions))]]
        row.eliminate_zeros()
        limits.check_size(
            "Entries of the information matrix", row.nnz**2, limits.MAX_DENSE_ENTRIES, "Choose another row."
        )
        if row.nnz <= keys.moments + 1:
            raise InputError(
                f"`fisher`: {keys.moments} moments fix a row of {row.nnz} successors. Use fewer, or another row."
            )
        return cls(row.data, row.indices / (truth.n_states - 1), keys.moments)

    def information(self, sizes: list[int]) -> pd.DataFrame:
        """For each size: Eq. 52's least trace of the Fisher information, and the trace of the Cramér–Rao bound."""
        import pyomo.environ as pyo

        from ibe_opt.solvers.ipopt import solve_model

        powers = self.points[:, None] ** np.arange(1, self.moments + 1)
        rows = []
        for known, features in (("without moments", None), ("with moments", powers)):
            model = least_information_model(self.points, 1, () if features is None else self.probabilities @ features)
            solve_model(model)
            least, variance = pyo.value(model.objective), cramer_rao_bound(self.probabilities, 1, features).trace()
            rows += [(known, size, size * least, 1 / (size * least), variance / size) for size in sizes if size]
        return pd.DataFrame(rows, columns=["knowledge", "samples", "least_information", "inverse", "cramer_rao_bound"])
