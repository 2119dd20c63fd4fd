"""The certificate's linear programs for moments and one transport block, by column generation.

A row is a flow x along arcs from the center's states i to any states j; without a transport block all mass leaves
one origin, for nothing. Few arcs ever carry mass, so a program holds only those that have had a negative reduced
cost c̄. Its optimum plus Σ pᵢ·min(0, minⱼ c̄ᵢⱼ) is a floor under the whole program's, whichever arcs it holds.
`row_programs` builds the same sets from the blocks themselves, over every state.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import compress
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from ibe_opt import progress
from ibe_opt.arrays import Floats, Ints
from ibe_opt.models.blocks import Moment, Wasserstein
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation
from ibe_opt.solvers.highs import LinearProgram
from ibe_opt.solvers.program import Program
from ibe_opt.theory.confidence_sets import Limits
from ibe_opt.theory.knowledge import Conflict
from ibe_opt.theory.sample import Sample
from ibe_opt.theory.unlisted_rewards import stated_range

# Costs run from 0 to 1, and HiGHS solves to 1e-10.
_INACCURACY = 1e-9
_WORTH_ADDING = -1e-10
_DISTANCES_KEPT = 25_000_000


class PricedPrograms:
    """For each of `rows`, those that a block applies to, its set within the confidence limits."""

    def __init__(self, sample: Sample, blocks: Sequence[Any], limits: Limits, radius: Floats) -> None:
        self.sample, self.limits, self.radius = sample, limits, radius
        self.states, self.least_reward = np.arange(sample.n_states), stated_range(sample.center)[0]
        remembered = lru_cache(_DISTANCES_KEPT // sample.n_states)
        self._from_state = remembered(lambda block, state: block.distances(np.array([state]), self.states)[0])
        applies = np.array([block.applies(sample.center)[sample.pairs] for block in blocks])
        self.rows: dict[int, _Flow] = {}
        covered = np.flatnonzero(applies.any(axis=0)).tolist()
        with progress.task("Building the certificate's programs", len(covered)) as advance:
            for row in covered:
                self.rows[row] = self._flow(row, list(compress(blocks, applies[:, row])))
                advance(1)

    def worst(self, row: int, worth: Floats) -> tuple[float, Ints, Floats]:
        """The least mean of reward + `worth`, rounded down, and the states and masses that attain it."""
        flow, pair = self.rows[row], int(self.sample.pairs[row])
        outcomes = self.sample.assured_rewards(pair, flow.states) + worth[flow.states]
        least, span = outcomes.min(), np.ptp(outcomes)
        if (solved := flow.minimise((outcomes - least) / (span or 1.0))) is None:
            raise Conflict(pair)
        mean, masses = solved
        reached = np.flatnonzero(masses > 0)
        return float(least + span * (mean - _INACCURACY)), flow.states[reached], masses[reached] / masses[reached].sum()

    def _rewards(self, pair: int, states: Ints) -> Floats:
        rewards = self.sample.center.rewards.at(np.full(len(states), pair), states)
        return np.where(np.isfinite(rewards), rewards, self.least_reward)

    def _flow(self, row: int, blocks: list[Any]) -> _Flow:
        mdp, kernel = self.sample.center, self.sample.kernel
        place, part = Row(mdp, int(self.sample.pairs[row])), slice(*kernel.indptr[row : row + 2])
        stored, center = kernel.indices[part], kernel.data[part]
        states = self.states if self.limits.rest[row] > 0 else stored
        moments = [
            (block.features, block.bounds(mdp)[place.state, place.action]) for block in blocks if _is_moment(block)
        ]
        mover: Any = next((block for block in blocks if not _is_moment(block)), None)
        origins = stored[center > 0]

        # A short row keeps its own distances. Long ones share each origin's distances to every state.
        is_short = 4 * len(states) < len(self.states)

        def distances() -> Any:
            if type(mover) is Wasserstein:
                if is_short:
                    return mover.distances(origins, states)
                return np.array([self._from_state(mover, state) for state in origins.tolist()])[:, states]
            positions = mover.values[states]
            if mover.with_rewards:
                positions = positions + mdp.sign * self._rewards(place.pair, states) / (mdp.discount or 1.0)
            return np.abs(positions[np.searchsorted(states, origins), None] - positions)

        transport = (
            None if mover is None else (cache(distances) if is_short else distances, float(place.at(mover.radius)))
        )
        return _Flow(
            states, stored, center, moments, transport, _limited(self.limits, row, part, center, self.radius[row])
        )


def _is_moment(block: SideInformation) -> bool:
    return type(block) is Moment


def _limited(limits: Limits, row: int, part: slice, center: Floats, radius: float) -> Program:
    """Over the stored masses q and their gains on the center. The rows that arcs enter come first: what arrives at
    each stored state, then the rest and the total variation, which both count the arcs to other states."""
    size, caps = len(center), limits.group_caps[row]
    unit, groups = np.eye(size), limits.group[part] <= np.arange(len(caps))[:, None]
    on_masses = np.vstack([-unit, np.zeros((2, size)), unit, groups])
    on_gains = np.vstack([np.zeros((size + 1, size)), np.ones(size), -unit, np.zeros(groups.shape)])
    upper = np.concatenate([np.zeros(size), [limits.rest[row], radius], center, caps])
    return Program(
        cost=np.zeros(2 * size),
        matrix=csr_array(np.hstack([on_masses, on_gains])),
        row_lower=np.where(np.arange(len(upper)) < size, 0.0, -np.inf),
        row_upper=upper,
        lower=np.append(limits.lower[part], np.zeros(size)),
        upper=np.append(limits.upper[part], np.ones(size)),
        start=np.zeros(2 * size),
    )


class _Flow:
    """One row's program. Its rows are those of `_limited`, each origin's supply, the budget, and the moments."""

    def __init__(
        self,
        states: Ints,
        stored: Ints,
        center: Floats,
        moments: list[tuple[Floats, Floats]],
        transport: tuple[Callable[[], Floats], float] | None,
        limited: Program,
    ) -> None:
        self.states, self.stored, self.first_arc = states, np.searchsorted(states, stored), len(limited.lower)
        self.moments = [(features, center @ features[stored]) for features, _ in moments]
        distances, budget = transport or (lambda: np.zeros((1, len(states))), np.inf)
        # HiGHS's tolerances are absolute, and a value-aware distance is in the rewards' units.
        unit = (lengths := distances()).max(where=np.isfinite(lengths), initial=0.0) or 1.0
        self.distances, budget = lambda: distances() / unit, budget / unit
        self.supply = center[center > 0] if transport else np.ones(1)
        self.supply_row = len(limited.row_lower)
        self.budget_row = self.supply_row + len(self.supply)
        bounds = np.concatenate([np.empty(0), *(bound for _, bound in moments)])
        row_lower = np.concatenate([limited.row_lower, self.supply, [-np.inf], -bounds])
        matrix = limited.matrix.copy()
        matrix.resize((len(row_lower), self.first_arc))
        row_upper = np.concatenate([limited.row_upper, self.supply, [budget], bounds])
        self.bare = replace(limited, matrix=matrix, row_lower=row_lower, row_upper=row_upper)
        # The arcs that leave the center as it is, numbered origin · len(states) + destination.
        heads = self.stored[center > 0]
        self.staying = (np.arange(len(heads)) if transport else 0) * len(states) + heads
        self.program = LinearProgram(self.bare)
        self.arcs: Ints = np.empty(0, dtype=np.intp)

    def minimise(self, costs: Floats) -> tuple[float, Floats] | None:
        """A floor on the least mean of `costs`, and masses on `states` that attain it; None if the set is empty."""
        distances = self.distances()
        shifts = np.hstack([np.empty((len(costs), 0)), *(all_[self.states] - mean for all_, mean in self.moments)])
        if not len(self.arcs):
            self.arcs = self._feasible_arcs(distances, shifts)
            self.program.add_columns(self._columns(self.arcs, distances, shifts))
        if (
            solved := self._generate(self.program, np.zeros(self.first_arc), self.arcs, costs, distances, shifts)
        ) is None:
            return None
        floor, flows, self.arcs = solved
        return floor, np.bincount(self.arcs % len(costs), flows, len(costs)).astype(np.float64, copy=False)

    def _feasible_arcs(self, distances: Floats, shifts: Floats) -> Ints:
        """Phase one: the log's limits may exclude the center, so find the arcs that bring the arrivals nearest to q."""
        program, gaps = LinearProgram(self.bare), np.eye(len(self.bare.row_lower), len(self.stored))
        program.add_columns(csc_array(np.hstack([gaps, -gaps])))
        program.add_columns(self._columns(self.staying, distances, shifts))
        penalties = np.append(np.zeros(self.first_arc), np.ones(2 * len(self.stored)))
        solved = self._generate(program, penalties, self.staying, np.zeros(len(self.states)), distances, shifts)
        return self.staying if solved is None else solved[2]

    def _generate(
        self, program: LinearProgram, leading: Floats, arcs: Ints, costs: Floats, distances: Floats, shifts: Floats
    ) -> tuple[float, Floats, Ints] | None:
        """Solve, adding each origin's best arc until none helps. `leading` are the costs of the other columns."""
        size, origins = len(self.stored), np.arange(len(self.supply))
        closed = np.isinf(distances)
        lengths = np.where(closed, 0.0, distances)
        while True:
            priced = np.concatenate([leading, costs[arcs % len(costs)]])
            if (solution := program.minimise(priced)) is None:
                return None
            duals = program.multipliers()
            arrival = np.full(len(costs), duals[size] + duals[size + 1])
            arrival[self.stored] = duals[:size]
            reduced = (costs - arrival - shifts @ duals[self.budget_row + 1 :]) - duals[self.budget_row] * lengths
            reduced[closed] = np.inf
            best = reduced.argmin(axis=1)
            gains = reduced[origins, best] - duals[self.supply_row : self.budget_row]
            added = (origins * len(costs) + best)[gains < _WORTH_ADDING]
            if not (added := added[~np.isin(added, arcs)] if len(added) else added).size:
                floor = priced @ solution + self.supply @ np.minimum(gains, 0.0)
                return float(floor), solution[len(leading) :], arcs
            program.add_columns(self._columns(added, distances, shifts))
            arcs = np.append(arcs, added)

    def _columns(self, arcs: Ints, distances: Floats, shifts: Floats) -> csc_array:
        origins, heads = np.divmod(arcs, len(self.states))
        size, columns = len(self.stored), np.zeros((len(self.bare.row_lower), len(arcs)))
        columns[:size] = self.stored[:, None] == heads
        columns[size : size + 2] = ~columns[:size].any(axis=0)
        columns[self.supply_row + origins, np.arange(len(arcs))] = 1.0
        columns[self.budget_row] = distances[origins, heads]
        columns[self.budget_row + 1 :] = shifts[heads].T
        return csc_array(columns)
