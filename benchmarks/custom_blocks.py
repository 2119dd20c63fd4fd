"""Blocks as a Pyomo modeller writes them, with no thought for how they are compiled."""

from dataclasses import dataclass

import pyomo.environ as pyo

import ibe_opt as ibe


@dataclass(frozen=True)
class HazardCap(ibe.SideInformation):
    states: frozenset[int]
    slack: float

    def build(self, block, q, row):
        hazards = [j for j in q if j in self.states]
        if hazards:
            limit = sum(row.center[j] for j in hazards) + self.slack
            block.cap = pyo.Constraint(expr=sum(q[j] for j in hazards) <= limit)


@dataclass(frozen=True)
class Dominates(ibe.SideInformation):
    """No tail is lighter than the center's."""

    def build(self, block, q, row):
        def tail(_, k):
            return sum(q[j] for j in q if j >= k) >= sum(row.center[j] for j in q if j >= k)

        block.tails = pyo.Constraint(list(q)[1:], rule=tail)


@dataclass(frozen=True)
class L1Ball(ibe.SideInformation):
    radius: float

    def build(self, block, q, row):
        block.gap = pyo.Var(list(q))
        block.above = pyo.Constraint(list(q), rule=lambda _, j: block.gap[j] >= q[j] - row.center[j])
        block.below = pyo.Constraint(list(q), rule=lambda _, j: block.gap[j] >= row.center[j] - q[j])
        block.budget = pyo.Constraint(expr=sum(block.gap.values()) <= self.radius)


@dataclass(frozen=True)
class KlBall(ibe.SideInformation):
    radius: float

    def build(self, block, q, row):
        block.budget = pyo.Constraint(expr=sum(q[j] * pyo.log(q[j] / row.center[j]) for j in q) <= self.radius)


@dataclass(frozen=True)
class PositionalKlBall(ibe.SideInformation):
    """The same ball, with the promise that lets one run of `build` serve pairs with different successors."""

    radius: float
    is_positional = True

    def build(self, block, q, row):
        terms = (entry * pyo.log(entry / p) for entry, p in zip(q.values(), row.probabilities, strict=True))
        block.budget = pyo.Constraint(expr=sum(terms) <= self.radius)
