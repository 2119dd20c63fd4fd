"""Puts blocks, the simplex and an objective together.

A model of one pair has `q`, `simplex`, a sub-block named after each block, and `objective`. A model of
several has the first three under `pair[state, action]`.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.mdp import MDP
from ibe_opt.models.declarations import build_blocks, check_components
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import Blocks, SideInformation, by_name, group_numbers


class Assembly:
    """Builds models of `mdp`'s pairs, each with the blocks that apply to it."""

    def __init__(self, mdp: MDP, blocks: Blocks) -> None:
        self.mdp = mdp
        self.blocks: Mapping[str, SideInformation] = by_name(blocks)
        self.applies: Mapping[str, Bools] = {name: block.applies(mdp) for name, block in self.blocks.items()}
        self.groups: Mapping[str, Ints | None] = {name: group_numbers(side, mdp) for name, side in self.blocks.items()}
        self.frames: dict[int, Any] = {}

    def feasible_set(self, rows: Sequence[Row]) -> tuple[pyo.ConcreteModel, list[pyo.Block]]:
        """A model without an objective, and the part of it that holds each row's `q`."""
        # Python would spend half the time looking for garbage among the new components.
        with PauseGC():
            return self._feasible_set(rows)

    def _feasible_set(self, rows: Sequence[Row]) -> tuple[pyo.ConcreteModel, list[pyo.Block]]:
        model = pyo.ConcreteModel(name="ibe_opt")
        if len(rows) == 1:
            parts = [model]
        else:
            model.pair = pyo.Block([(row.state, row.action) for row in rows])
            parts = list(model.pair.values())
        for part, row in zip(parts, rows, strict=True):
            self._add_simplex(part, row)
        for name, side in self.blocks.items():
            groups, places = self.groups[name], []
            shared: dict[int, dict[Hashable, Any]] = {}
            for part, row in zip(parts, rows, strict=True):
                if self.applies[name][row.pair]:
                    part.add_component(name, block := pyo.Block(concrete=True))
                    components = None if groups is None else shared.setdefault(int(groups[row.pair]), {})
                    places.append((block, part.q, replace(row, shared_components=components, frames=self.frames)))
            build_blocks(side.build, places)
        for part, row in zip(parts, rows, strict=True):
            check_components(part, row)
        if len(rows) > 1:
            # A block may also have put components on the whole model.
            check_components(model, rows[0])
        return model, parts

    def worst_case_model(self, rows: Sequence[Row], values: Floats) -> pyo.ConcreteModel:
        """Nature's choice of Σ q·(r + γ·values), in the user's sign: the least reward or the greatest cost."""
        model, parts = self.feasible_set(rows)
        mdp = self.mdp
        terms = []
        for part, row in zip(parts, rows, strict=True):
            outcomes = mdp.sign * mdp.entry_rewards[row.entries] + mdp.discount * values[row.successors]
            terms += [outcome * q for outcome, q in zip(outcomes.tolist(), part.q.values(), strict=True)]
        model.objective = pyo.Objective(expr=sum(terms), sense=pyo.maximize if mdp.minimises else pyo.minimize)
        return model

    def built_blocks(self, part: pyo.Block) -> dict[str, pyo.Block]:
        """The blocks in one pair's part of a model, by name."""
        return {name: block for name in self.blocks if (block := part.component(name)) is not None}

    def _add_simplex(self, part: pyo.Block, row: Row) -> None:
        successors, start = row.successors.tolist(), interior_start(row.probabilities).tolist()
        part.q = pyo.Var(successors, bounds=(0, None), initialize=dict(zip(successors, start, strict=True)))
        part.simplex = pyo.Constraint(expr=sum(part.q.values()) == 1)


def interior_start(center: Floats) -> Floats:
    """Inside the simplex, and never the center itself, where a distance has no derivative."""
    ramp = np.linspace(1, 2, center.shape[-1])
    return 0.9 * center + 0.1 * ramp / ramp.sum()
