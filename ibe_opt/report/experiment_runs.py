"""An experiment's runs as its tables and figures show them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any

import pandas as pd

from ibe_opt.experiments.sampling import Resampled
from ibe_opt.experiments.sensitivity import Sweep
from ibe_opt.experiments.study import Results
from ibe_opt.pipeline import Run
from ibe_opt.report.formatting import as_text, level
from ibe_opt.report.summary import value_noun

_UNITS = {"per_pair": "samples a pair", "total": "samples in all", "episodes": "episodes"}


@dataclass(frozen=True, eq=False)
class ShownRuns:
    """The rows of `results`, with each oracle's name marked, and how they fall into settings."""

    results: Results

    @cached_property
    def names(self) -> dict[str, str]:
        rows = self.results.to_frame()
        oracles = rows.groupby("method", sort=False)["oracle"].any()
        return {str(label): f"{label} (oracle)" if oracle else str(label) for label, oracle in oracles.items()}

    @cached_property
    def rows(self) -> pd.DataFrame:
        rows = self.results.to_frame()
        baselines = [label for label, each in self.results.design.methods.items() if each.kind == "baseline"]
        shown = {"method": rows["method"].map(self.names), "baseline": rows["method"].isin(baselines)}
        return rows.assign(**shown, scenario=self.results.scenario_numbers)

    @property
    def noun(self) -> str:
        return value_noun(self.results.design.setup.case.source)

    @property
    def unit(self) -> str:
        return _UNITS[self.results.design.setup.sampler.kind]

    @cached_property
    def dimensions(self) -> list[str]:
        """The columns that take several values. The first is the horizontal axis."""
        design = self.results.design
        return ["samples"] * (len(design.setup.sampler.sizes) > 1) + design.swept

    @property
    def splits_a_log(self) -> bool:
        return isinstance(self.results.design.setup.sampler, Resampled)

    @property
    def interval(self) -> str:
        """The name of the draws' interval."""
        return f"{level(Run(self.results.design.setup.case).test_confidence)} interval in the target"

    @property
    def compares_methods(self) -> bool:
        """False where the seeds' runs add nothing to a sensitivity."""
        return self.results.whole_log is None or self.has("held_out_log_likelihood") or "samples" in self.dimensions

    def moves(self, measure: str, column: str) -> bool:
        """False where a sensitivity's key moves the measure far less than the seeds do."""
        if self.results.whole_log is None or column == "samples":
            return True
        others = ["method", *(other for other in self.dimensions if other != column)]
        runs = self.rows.groupby([*others, column])[measure].agg(["mean", "std"]).groupby(others)
        return bool((runs["mean"].max() - runs["mean"].min() > 0.1 * runs["std"].max().fillna(0) + 1e-9).any())

    def sweeps(self, key: str) -> Iterator[tuple[str, list[Sweep]]]:
        """A sensitivity's runs along `key`, for each setting of the other keys, with its description."""
        assert self.results.whole_log is not None
        for sweeps in self.results.whole_log.sweeps(key):
            yield ", ".join(starmap(self._stated, sweeps[0].setting.items())), sweeps

    def has(self, measure: str) -> bool:
        return bool(self.rows[measure].notna().any())

    def groups(self, rows: pd.DataFrame, columns: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
        """The rows of each combination of `columns`, with its description."""
        for values, part in rows.groupby(list(columns), sort=False, dropna=False) if columns else [((), rows)]:
            yield ", ".join(map(self._stated, columns, values)), part

    def _stated(self, column: str, value: Any) -> str:
        text = as_text(value)
        if column == "samples":
            return f"{text} {self.unit}"
        return f"radius {text}" if column == "radius" else f"{column} = {text}"
