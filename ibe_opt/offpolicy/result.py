"""The value that logged episodes give a policy."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.display import Displayed

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class EpisodeEvaluation(Displayed):
    """Values are in the user's sign, and for episodes that start as the logged ones do.

    Attributes
    ----------
    interval
        None where no interval holds its level; a note then says why.
    standard_error
        The noise that the log shows. Rare events make `interval` wider than a multiple of it.
    plug_in
        The policy's value in the model estimated from all the data.
    effective_sample_size, largest_weight
        (Σw)²/Σw² and max w, over the whole episodes' importance weights w.
    missing_overlap
        The share of the policy's discounted steps, in that model, on pairs that were never logged.
    truncated
        The number of episodes whose log stops before their end.
    """

    value: float
    interval: tuple[float, float] | None
    standard_error: float
    plug_in: float
    effective_sample_size: float
    largest_weight: float
    missing_overlap: float
    episodes: int
    steps: int
    truncated: int
    estimator: str
    interval_method: str
    confidence: float
    folds: int
    method: str
    solver: dict[str, str]
    minimises: bool
    estimated_propensities: bool
    notes: tuple[str, ...]
    names: np.ndarray = field(repr=False)
    estimates: Floats = field(repr=False)
    weights: Floats = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        shown = {item.name: getattr(self, item.name) for item in fields(self) if item.repr}
        return shown | {"interval": self.interval and list(self.interval), "notes": list(self.notes)}

    def to_frame(self) -> pd.DataFrame:
        """Each episode's own estimate, whose mean is `value`, and its importance weight."""
        import pandas as pd

        return pd.DataFrame({"episode": self.names.tolist(), "estimate": self.estimates, "weight": self.weights})

    def summary_rows(self) -> list[tuple[str, str]]:
        name, interval = "cost" if self.minimises else "value", ("Interval", "none; see the notes")
        if self.interval is not None:
            low, high = self.interval
            interval = (f"{100 * self.confidence:g}% interval", f"{low:.6g} to {high:.6g} ({self.interval_method})")
        return [
            (name.capitalize(), f"{self.value:.6g} ({self.estimator.replace('_', ' ')})"),
            interval,
            (f"Plug-in {name}", f"{self.plug_in:.6g} ({self.method} estimate)"),
            ("Episodes", f"{self.episodes:,}, with {self.steps:,} steps; {self.truncated:,} truncated"),
            ("Effective sample size", f"{self.effective_sample_size:,.1f}"),
            ("Largest weight", f"{self.largest_weight:.4g}"),
            ("Missing overlap", f"{self.missing_overlap:.2%} of the policy's steps"),
            ("Solvers", ", ".join(f"{stage}: {solver}" for stage, solver in self.solver.items())),
        ]
