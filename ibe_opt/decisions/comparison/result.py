"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ibe_opt.arrays import Floats
from ibe_opt.decisions.comparison.ratios import Ratio
from ibe_opt.decisions.intervals import spread_out
from ibe_opt.decisions.valuation import difference
from ibe_opt.display import Displayed
from ibe_opt.errors import InputError, check_choice
from ibe_opt.mdp import MDP
from ibe_opt.planning import Limit, Total

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class ComparedPolicy:
    """One policy of a `Comparison`. Each `Total` has its `value` in the estimate, and with draws an `interval`.

    Attributes
    ----------
    value, outcomes
        In the user's sign: with costs, the value is a cost.
    difference, outcome_differences
        This policy's figure less the first policy's, draw by draw.
    chance_best
        The share of the draws, widened as the intervals are, in which its value is the best. None without draws.
    competes
        Whether it can be best: not if it breaks the limits and another policy keeps them.
    ratio
        Against the first policy.
    incremental
        Against the policy before it on the efficient frontier, if it lies on that.
    dominated_by
        The policy that is better in both of the ratio's outcomes, or the two of which a mix is.
    robust_value
        The value under the `ambiguity`.
    """

    name: str
    policy: Any = field(repr=False)
    value: Total
    outcomes: Mapping[str, Total]
    limits: Mapping[str, Limit]
    difference: Total = field(default=Total(0.0))
    outcome_differences: Mapping[str, Total] = field(default_factory=dict)
    chance_best: float | None = None
    competes: bool = True
    ratio: Ratio | None = None
    incremental: Ratio | None = None
    dominated_by: tuple[str, ...] = ()
    robust_value: float | None = None

    @property
    def keeps_limits(self) -> bool:
        """In the estimate, and in as many draws as a limit's `chance` asks."""
        return all(
            limit.kept and (limit.chance is None or limit.chance >= (limit.required_chance or 0.0))
            for limit in self.limits.values()
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as in the JSON's `policies`."""

        def each(parts: Mapping[str, Total | Limit]) -> dict[str, Any]:
            return {name: part.to_dict() for name, part in parts.items()}

        return {
            "name": self.name,
            **self.value.to_dict(),
            "outcomes": each(self.outcomes),
            "difference": self.difference.to_dict() | {"outcomes": each(self.outcome_differences)},
            "chance_best": self.chance_best,
            "ratio": self.ratio and asdict(self.ratio),
            "incremental": self.incremental and asdict(self.incremental),
            "dominated_by": list(self.dominated_by),
            "limits": each(self.limits),
            "robust_value": self.robust_value,
        }


@dataclass(frozen=True, eq=False)
class Comparison(Displayed):
    """Policies side by side, in the order given. `comparison[name]` is one of them.

    Attributes
    ----------
    ratio, better
        The ratio's two outcomes, and for each 1 if more of it is better or −1 if less is.
    draws
        How many lie behind the intervals and the chances.
    """

    mdp: MDP = field(repr=False)
    policies: tuple[ComparedPolicy, ...]
    ratio: tuple[str, str] | None
    better: tuple[float, float]
    discount_rate: Mapping[str, float]
    discount_first: bool
    confidence: float
    draws: int
    notes: tuple[str, ...]

    def __iter__(self) -> Iterator[ComparedPolicy]:
        return iter(self.policies)

    def __getitem__(self, name: str) -> ComparedPolicy:
        check_choice("name", name, names := [each.name for each in self.policies])
        return self.policies[names.index(name)]

    @property
    def best(self) -> str:
        """The name of the first policy whose value in the estimate is the best, of those that compete."""
        rivals = [each for each in self.policies if each.competes]
        values, errors = np.array([(self.mdp.sign * each.value.value, each.value.error_bound) for each in rivals]).T
        return rivals[int(np.argmax(values + errors >= (values - errors).max()))].name

    def acceptability(self, prices: ArrayLike) -> dict[str, Floats]:
        """Each policy's chance of being best in the ratio's two outcomes, at each price of its denominator."""
        if self.ratio is None or not self.draws:
            raise InputError("`acceptability` needs draws and a `ratio`. Compare in a pooled estimate, and give one.")
        above, below = (
            sign * np.array([each.outcomes[name].draws for each in self.policies])
            for name, sign in zip(self.ratio, self.better, strict=True)
        )
        competes = [each.competes for each in self.policies]
        with np.errstate(invalid="ignore"):
            found = [chances_best(above + (price * below if price else 0.0), competes) for price in np.ravel(prices)]
        return dict(zip((each.name for each in self.policies), np.transpose(found), strict=True))

    def to_frame(self) -> pd.DataFrame:
        """A row for each policy and `measure`: the objective, each outcome, and the ratio with its `verdict`."""
        import pandas as pd

        def cells(figure: Total | Ratio, name: str = "value") -> dict[str, Any]:
            ends = [f"{name}_{end}".removeprefix("value_") for end in ("low", "high")] * bool(self.draws)
            return {name: figure.value, **dict(zip(ends, figure.interval or (np.nan, np.nan), strict=False))}

        rows: list[dict[str, Any]] = []
        for each in self.policies:
            gaps = (each.difference, *each.outcome_differences.values())
            for (measure, total), gap in zip((("objective", each.value), *each.outcomes.items()), gaps, strict=True):
                rows.append({"policy": each.name, "measure": measure} | cells(total) | cells(gap, "difference"))
                if self.draws and total is each.value:
                    rows[-1]["chance_best"] = each.chance_best
            if self.ratio and each.ratio:
                labels = {"policy": each.name, "measure": "/".join(self.ratio)}
                rows.append(labels | cells(each.ratio) | {"verdict": each.ratio.verdict})
        return pd.DataFrame(rows)

    def draws_frame(self) -> pd.DataFrame:
        """A row for each policy and draw, with the value and each outcome in it."""
        import pandas as pd

        def column(totals: Sequence[Total]) -> Floats:
            return np.array([total.draws for total in totals if total.draws is not None]).ravel()

        names = np.array([each.name for each in self.policies], dtype=object)
        columns = {"policy": names.repeat(self.draws), "draw": np.tile(np.arange(self.draws), len(names))}
        columns["value"] = column([each.value for each in self.policies])
        for name in self.mdp.outcomes:
            columns[f"{name} (outcome)" if name in columns else name] = column(
                [p.outcomes[name] for p in self.policies]
            )
        return pd.DataFrame(columns)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as `compare --json` prints it."""
        return {
            "policies": [each.to_dict() for each in self.policies],
            "best": self.best,
            "objective": "cost" if self.mdp.minimises else "reward",
            "ratio": self.ratio and list(self.ratio),
            "discount_rate": dict(self.discount_rate),
            "discount_first": self.discount_first,
            "confidence": self.confidence,
            "draws": self.draws,
            "notes": list(self.notes),
        }


def chances_best(worth: Floats, competes: Sequence[bool]) -> Floats:
    """From (policies, draws), in which more is better. One more draw is shared by all, since few prove little."""
    worth, allowed = spread_out(np.where(np.isnan(worth), -np.inf, worth)), np.array(competes)[:, None]
    wins = allowed & (difference(worth, worth.max(axis=0, where=allowed, initial=-np.inf)) == 0)
    return np.asarray(np.hstack([wins / wins.sum(axis=0), allowed / allowed.sum()]).mean(axis=1))
