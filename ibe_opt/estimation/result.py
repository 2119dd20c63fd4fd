"""An estimated model, and how the data and the side information shaped it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats
from ibe_opt.display import Displayed
from ibe_opt.errors import InputError
from ibe_opt.estimation.solving import Tight
from ibe_opt.mdp import MDP
from ibe_opt.models.box import block_bounds
from ibe_opt.models.side_information import block_names
from ibe_opt.parts.reward_rules import remarks
from ibe_opt.solvers.likelihood import Likelihood

if TYPE_CHECKING:
    import pandas as pd

    from ibe_opt.estimation.posterior import Posterior

_UNMOVED = 1e-7


@dataclass(frozen=True, eq=False)
class Estimate(Displayed):
    """`mdp` is the source with the estimated kernel, which stores every possible successor, even at 0."""

    mdp: MDP
    method: str
    solver: str
    _source: MDP = field(repr=False)
    _problem: Likelihood = field(repr=False)
    _tight: Tight | None = field(repr=False)
    _posterior: Posterior | None = field(repr=False)

    def draws(self, n: int, rng: np.random.Generator | int | None = None) -> Iterator[MDP]:
        """`n` plausible targets within the blocks, made one at a time on the estimate's entries."""
        if self._posterior is None:
            raise InputError('`method="mle"` gives one model and no draws. Estimate with `method="pooled"`.')
        return self._posterior.draws(self.mdp, n, rng)

    @property
    def source(self) -> MDP:
        """The source as it was given."""
        return self._source

    @property
    def center(self) -> MDP:
        """The source after smoothing, on the estimate's entries."""
        return self._problem.mdp

    @property
    def counts(self) -> csr_array:
        """(S·A, S), on the estimate's entries."""
        return entries.with_data(self.mdp.kernel, self._problem.counts)

    @property
    def samples(self) -> Floats:
        """(S, A): the transitions observed from each pair."""
        return self._problem.samples.reshape(self.mdp.available.shape)

    @cached_property
    def moved(self) -> Floats:
        """(S, A): the total variation between each row and the center's."""
        return self._distance_from(self.center.kernel.data).reshape(self.mdp.available.shape)

    @cached_property
    def binding(self) -> dict[str, Bools]:
        """For each block by name, (S, A): the pairs where it holds the estimate back from the data."""
        problem, kernel = self._problem, self.mdp.kernel
        held = self._distance_from(problem.weights) > _UNMOVED
        binding = {}
        for number, (name, block) in enumerate(zip(block_names(problem.blocks), problem.blocks, strict=True)):
            tight = block.applies(problem.mdp)
            is_one_of_boxes = len(problem.blocks) > 1 and block.enclosure(problem.mdp).is_exact
            floor, cap = block_bounds(problem.mdp, block) if is_one_of_boxes else (None, None)
            if cap is not None:
                touching = (kernel.data >= cap * (1 - _UNMOVED)) & (problem.weights > 0) & (cap < 1)
                if floor is not None:
                    touching |= (kernel.data <= floor * (1 + _UNMOVED)) & (floor > 0)
                tight = entries.reduce_rows(kernel, touching) > 0
            if self._tight is not None and len(problem.blocks) > 1:
                tight = tight.copy()
                tight[self._tight.pairs] = self._tight.marks[number, self._tight.pairs]
            binding[name] = (held & tight).reshape(self.mdp.available.shape)
        return binding

    @cached_property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if not self._problem.samples.any():
            notes.append("The log is empty, so no data move the estimate from the source.")
        listed = entries.values_on(self.mdp.kernel, self._source.kernel)
        if surprises := np.count_nonzero((self.counts.data > 0) & (listed == 0)):
            notes.append(f"Observed transitions to which the source gives probability 0: {surprises:,}.")
        center, source = self.center, self._source
        of_log = [*center.notes, *remarks(center.rewards, source.kernel, self.counts, center.active, center.minimises)]
        return (*notes, *(note for note in of_log if note not in source.notes))

    def prices(self, state: object, action: object) -> dict[str, float]:
        """Each of a pair's constraints by name, with what Σ f log q gains for each unit by which it is loosened.

        An equation's price is for raising its right-hand side. The names are those of `estimation_model`.
        """
        from ibe_opt.solvers.mle.prices import shadow_prices

        return shadow_prices(self._problem, self.mdp.kernel.data, self.mdp.pair(state, action))

    def to_frame(self) -> pd.DataFrame:
        """One row for each possible transition: its probability in the source, its count, estimate and reward."""
        import pandas as pd

        mdp, pairs = self.mdp, entries.entry_rows(self.mdp.kernel)
        columns = {
            "state": mdp.states.take(pairs // mdp.n_actions),
            "action": mdp.actions.take(pairs % mdp.n_actions),
            "next_state": mdp.states.take(mdp.kernel.indices),
            "source": self.center.kernel.data,
            "count": self.counts.data,
            "probability": mdp.kernel.data,
            "cost" if mdp.minimises else "reward": mdp.sign * mdp.entry_rewards + 0.0,
        }
        return pd.DataFrame(columns)[mdp.active[pairs]].reset_index(drop=True)

    def pairs_frame(self) -> pd.DataFrame:
        """One row for each pair: its samples, how far it moved, the blocks that bind, and the solver."""
        import pandas as pd

        states, actions = np.divmod(np.flatnonzero(self.mdp.active), self.mdp.n_actions)
        binding = np.full(len(states), "", dtype=object)
        for name, binds in self.binding.items():
            chosen = binds[states, actions]
            binding[chosen] = np.where(binding[chosen] == "", name, binding[chosen] + f" {name}")
        columns = {
            "state": self.mdp.states.take(states),
            "action": self.mdp.actions.take(actions),
            "samples": self.samples[states, actions],
            "moved": self.moved[states, actions],
            "binding": binding,
            "solver": self.solver,
        }
        return pd.DataFrame(columns)

    def _distance_from(self, rows: Floats) -> Floats:
        return entries.reduce_rows(self.mdp.kernel, np.abs(self.mdp.kernel.data - rows)) / 2
