"""The logged transitions that the source did not expect: it rules them out, or they are far too frequent for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betainc

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.report.formatting import Excerpt, counted, number, percent

if TYPE_CHECKING:
    from ibe_opt.estimation import Estimate

# The chance of calling any transition too frequent, if the target is the source.
_FALSE_ALARM = 0.05
# A panel's inferred counts may be fractions, and less than this is no sighting.
_LEAST_COUNT = 0.5


@dataclass(frozen=True, eq=False)
class Surprises:
    """`places` are entries of the estimate's kernel, the clearest first, and `expected` their source probabilities."""

    estimate: Estimate
    places: Ints
    expected: Floats

    @classmethod
    def of(cls, estimate: Estimate) -> Surprises:
        kernel, counts = estimate.mdp.kernel, estimate.counts.data
        seen = np.flatnonzero(counts >= _LEAST_COUNT)
        source = entries.values_on(kernel, estimate.source.kernel)
        samples = estimate.samples.ravel()
        count, size, expected = counts[seen], samples[entries.rows_of(kernel, seen)], source[seen]
        # An exact binomial tail, shared among all the moves that could have been too frequent.
        level = _FALSE_ALARM / max(np.diff(kernel.indptr)[samples > 0].sum(), 1)
        tails = np.ones(len(seen))
        suspect = (count > size * expected) & (expected**count <= level)
        tails[suspect] = betainc(count[suspect], (size - count + 1)[suspect], expected[suspect])
        found = np.flatnonzero(tails <= level)
        found = found[np.lexsort((-count[found], tails[found], expected[found] > 0))]
        return cls(estimate, seen[found], expected[found])

    def __bool__(self) -> bool:
        return len(self.places) > 0

    def __str__(self) -> str:
        ruled_out = int(np.count_nonzero(self.expected == 0))
        kinds = {
            "that the source rules out": ruled_out,
            "far more often than it predicts": len(self.places) - ruled_out,
        }
        if not ruled_out:
            kinds = {"far more often than the source predicts": len(self.places)}
        return ", and ".join(f"{counted(count, 'transition')} {kind}" for kind, count in kinds.items() if count)

    def named(self, most: int) -> str:
        """The clearest, in one line."""
        columns = self._columns(list(self.estimate.mdp.actions), most)
        under = [f" under {action}" for action in columns.get("Action", ())] or [""] * len(columns["State"])
        rows = zip(columns["State"], columns["Next state"], under, columns["Seen"], columns["Source"], strict=True)
        texts = [f"{state} → {to}{action} ({seen}; source {source})" for state, to, action, seen, source in rows]
        return ", ".join(texts) + f", and {len(self.places) - most:,} more" * (len(self.places) > most)

    def excerpt(self, actions: Sequence[str], most: int) -> Excerpt:
        return Excerpt.of(self._columns(actions, most), len(self.places), words=["State", "Action", "Next state"])

    def _columns(self, actions: Sequence[str], most: int) -> dict[str, Any]:
        mdp, places = self.estimate.mdp, self.places[:most]
        pairs = entries.rows_of(mdp.kernel, places)
        seen = zip(self.estimate.counts.data[places], self.estimate.samples.ravel()[pairs], strict=True)
        return {
            "State": mdp.states.take(pairs // mdp.n_actions),
            **({"Action": [actions[action] for action in pairs % mdp.n_actions]} if mdp.n_actions > 1 else {}),
            "Next state": mdp.states.take(mdp.kernel.indices[places]),
            "Seen": [f"{number(count, 3)} of {number(size, 3)}" for count, size in seen],
            "Source": list(map(percent, self.expected[:most])),
            "Estimate": list(map(percent, mdp.kernel.data[places])),
        }
