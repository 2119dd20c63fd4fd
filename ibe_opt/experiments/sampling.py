"""Each seed's data: drawn from the truth, or from the case's own log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries, limits
from ibe_opt.arrays import Ints
from ibe_opt.case.inputs import Inputs
from ibe_opt.case.model import Case
from ibe_opt.case.schema import Simulate
from ibe_opt.data.policies import read_policy
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.errors import InputError
from ibe_opt.experiments.schema import SampleKind, Samples
from ibe_opt.mdp import MDP

DEFAULT_HOLDOUT = 0.25
GIVE_DATA = "Give the case a `target` log, or a `truth` to simulate"


@dataclass(frozen=True, eq=False)
class Simulated:
    """Draws what `solve` would, given the seed and the size."""

    truth: MDP
    kind: SampleKind
    sizes: list[int]
    options: Mapping[str, Any] = field(default_factory=dict)
    held_out: ClassVar[int] = 0

    def __str__(self) -> str:
        return "Simulated from the truth."

    def draw(self, size: int, seed: int) -> tuple[csr_array, None]:
        options = {self.kind: size, **self.options}
        return simulate_counts(self.truth, np.random.default_rng(seed), **options), None


@dataclass(frozen=True, eq=False)
class Resampled:
    """Sets `held_out` of a log's transitions aside, the same for every size, and draws from the rest."""

    log: csr_array
    kind: SampleKind
    sizes: list[int]
    held_out: int

    def __str__(self) -> str:
        aside = f", of which each seed holds out {self.held_out:,}" if self.held_out else ""
        return f"A log of {self.log.sum():,.0f} transitions{aside}." if self.log.nnz else "No log."

    def draw(self, size: int, seed: int) -> tuple[csr_array, csr_array | None]:
        if self.kind == "total" and size >= self.log.sum() and not self.held_out:
            return self.log, None
        rng, counts = np.random.default_rng(seed), self.log.data.astype(np.int64)
        aside = rng.multivariate_hypergeometric(counts, self.held_out)
        counts -= aside
        if self.kind == "total":
            counts = rng.multivariate_hypergeometric(counts, size)
        else:
            for pair in np.flatnonzero(entries.reduce_rows(self.log, counts) > size):
                row = slice(*self.log.indptr[pair : pair + 2])
                counts[row] = rng.multivariate_hypergeometric(counts[row], size)
        return self._matrix(counts), self._matrix(aside) if self.held_out else None

    def _matrix(self, counts: Ints) -> csr_array:
        matrix = entries.with_data(self.log, counts.astype(np.float64)).copy()
        matrix.eliminate_zeros()
        return matrix


def sampler_for(case: Case, samples: Samples | None, holdout: float | None) -> Simulated | Resampled:
    """From the case's log if it has one, and otherwise from its truth. With neither, every log is empty."""
    simulate = case.settings.get("target", {}).get("simulate")
    if case.counts is not None and simulate is None:
        return _resampled(case.counts, samples, DEFAULT_HOLDOUT if holdout is None and not case.truth else holdout or 0)
    if case.truth is None:
        if samples is not None or holdout:
            raise InputError(f"`{'holdout' if holdout else 'samples'}` needs data. {GIVE_DATA}, or remove it.")
        return Resampled(csr_array(case.source.kernel.shape), "total", [0], 0)
    if holdout:
        raise InputError("`holdout` splits a log, and this case simulates its data. Remove it.")
    stated = None if simulate is None else Simulate.model_validate(simulate)
    if samples is None:
        if stated is None:
            raise InputError("The case has no `target`. Give `samples`, such as [1, 10, 100], to simulate one.")
        samples = Samples.model_validate(stated.model_dump(include={"per_pair", "total", "episodes"}))
    options = {}
    if stated is not None and samples.kind == "episodes":
        policy = stated.policy and Inputs(case.folder).read(read_policy, stated.policy, case.truth)
        options = {"policy": policy, "max_steps": stated.max_steps}
    return Simulated(case.truth, samples.kind, samples.sizes, options)


def _resampled(log: csr_array, samples: Samples | None, holdout: float) -> Resampled:
    total = int(np.ceil(log.sum()))
    if samples is None and not holdout:
        return Resampled(log, "total", [total], 0)
    if (log.data != np.round(log.data)).any():
        raise InputError("The log's counts are not whole, so it cannot be split. Set `holdout: 0`; drop `samples`.")
    limits.check_size("Transitions to split", total, limits.MAX_SPLIT, "Set `holdout: 0`, and drop `samples`.")
    if holdout and total < 2:
        raise InputError(f"The log has {total} transitions, too few to hold any out. Set `holdout: 0`.")
    held_out = min(max(round(holdout * total), 1), total - 1) if holdout else 0
    if samples is None:
        return Resampled(log, "total", [total - held_out], held_out)
    if samples.kind == "episodes":
        raise InputError("`samples.episodes` needs a simulated target. For a log, use `total` or `per_pair`.")
    if samples.kind == "total" and max(samples.sizes) > total - held_out:
        raise InputError(
            f"`samples` asks for {max(samples.sizes):,} transitions, but the log has {total - held_out:,}"
            f"{f' once {held_out:,} are held out' if held_out else ''}. Ask for fewer."
        )
    return Resampled(log, samples.kind, samples.sizes, held_out)
