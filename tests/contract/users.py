"""Blocks as users write them. Each `limits` states the same set again, for CVXPY's matrix of all rows."""

from dataclasses import dataclass
from itertools import pairwise

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo

import ibe_opt as ibe


class Block(ibe.SideInformation):
    is_linear = is_shown_convex = True

    def cost(self, q, p):
        """The penalties of all rows."""
        return 0


class HeavierTails(Block):
    def build(self, block, q, row):
        block.cuts = pyo.Set(initialize=list(q)[1:])
        block.base = pyo.Param(block.cuts, initialize=lambda _, k: row.center[k:].sum(), mutable=True)
        block.tail = pyo.Expression(block.cuts, rule=lambda _, k: pyo.quicksum(q[j] for j in q if j >= k))
        block.band = pyo.Constraint(block.cuts, rule=lambda b, k: pyo.inequality(b.base[k], b.tail[k], b.base[k] + 0.2))

    def limits(self, q, p):
        tails = (q - p) @ np.tri(p.shape[1])
        return [tails >= 0, tails <= 0.2]


class SinglePeak(Block):
    """Leaves out its center, unless that has one peak."""

    def build(self, block, q, row):
        block.slopes = pyo.ConstraintList()
        for left, right in pairwise(q):
            block.slopes.add(q[left] >= q[right] if left >= row.center.argmax() else q[right] >= q[left])

    def limits(self, q, p):
        rises = np.arange(p.shape[1] - 1) < p.argmax(axis=1)[:, None]
        return [cp.multiply(2 * rises - 1, cp.diff(q, axis=1)) >= 0]


class Drift(Block):
    """The mean has moved, so the center is never in the set. In odd units, through a free variable."""

    def build(self, block, q, row):
        block.mean = pyo.Var()
        block.define = pyo.Constraint(expr=block.mean == sum(1e6 * j * q[j] for j in q))
        block.shift = pyo.Constraint(expr=1e-6 * block.mean == row.center @ np.arange(row.mdp.n_states) + 0.1)

    def limits(self, q, p):
        return [(q - p) @ np.arange(p.shape[1]) == 0.1]


class UpperTail(Block):
    """The best third of the mass averages at least 3."""

    def build(self, block, q, row):
        def share(part, j):
            part.mass = pyo.Var(within=pyo.NonNegativeReals)
            part.cap = pyo.Constraint(expr=part.mass <= q[j])

        block.share = pyo.Block(list(q), rule=share)
        block.third = pyo.Constraint(expr=sum(part.mass for part in block.share.values()) == 1 / 3)
        block.floor = pyo.Constraint(expr=sum(j * block.share[j].mass for j in q) >= 1)

    def limits(self, q, p):
        mass = cp.Variable(p.shape, nonneg=True)
        return [mass <= q, cp.sum(mass, axis=1) == 1 / 3, mass @ np.arange(p.shape[1]) >= 1]


class BoundsOnQ(Block):
    def build(self, block, q, row):
        for j, entry in q.items():
            entry.bounds = (row.center[j] - 0.1, row.center[j] + 0.1)
        q[row.state].fix(row.center[row.state])

    def limits(self, q, p):
        stays = np.repeat(np.eye(p.shape[1], dtype=bool), len(p) // p.shape[1], axis=0)
        return [cp.abs(q - p) <= 0.1, q[stays] == p[stays]]


class Absolute(Block):
    def build(self, block, q, row):
        block.ball = pyo.Constraint(expr=(0, sum(abs(q[j] - row.center[j]) for j in q), 0.3))

    def limits(self, q, p):
        return [cp.sum(cp.abs(q - p), axis=1) <= 0.3]


class Kinked(Block):
    """A gain counts twice."""

    def build(self, block, q, row):
        block.change, block.cost = pyo.Var(list(q), bounds=(-1, 1)), pyo.Var(list(q))
        block.link = pyo.Constraint(list(q), rule=lambda b, j: b.change[j] == q[j] - row.center[j])
        shape = {"pw_pts": [-1, 0, 1], "f_rule": [1, 0, 2], "pw_constr_type": "LB"}
        block.shape = pyo.Piecewise(list(q), block.cost, block.change, **shape)
        block.ball = pyo.Constraint(expr=sum(block.cost.values()) <= 0.3)

    def limits(self, q, p):
        return [cp.sum(cp.maximum(p - q, 2 * (q - p)), axis=1) <= 0.3]


@dataclass(frozen=True)
class Hellinger(Block):
    radius: float
    is_linear = False

    def build(self, block, q, row):
        gaps = (pyo.sqrt(q[j]) - row.center[j] ** 0.5 for j in q)
        block.ball = pyo.Constraint(expr=sum(gap**2 for gap in gaps) / 2 <= self.radius)

    def limits(self, q, p):
        return [cp.sum(cp.multiply(np.sqrt(p), cp.sqrt(q)), axis=1) >= 1 - self.radius if self.radius else q == p]


@dataclass(frozen=True)
class Euclidean(Block):
    radius: float
    is_linear = False

    def build(self, block, q, row):
        block.ball = pyo.Constraint(expr=pyo.sqrt(sum((q[j] - row.center[j]) ** 2 for j in q)) <= self.radius)

    def limits(self, q, p):
        return [cp.norm(q - p, axis=1) <= self.radius if self.radius else q == p]


class SquaredMoments(Block):
    is_linear = False

    def build(self, block, q, row):
        shifts = (sum((j / 4) ** power * (q[j] - row.center[j]) for j in q) for power in (1, 2))
        block.ball = pyo.Constraint(expr=pyo.inequality(0, sum(shift**2 for shift in shifts), 0.01))

    def limits(self, q, p):
        return [cp.norm((q - p) @ (np.arange(p.shape[1])[:, None] / 4) ** [1, 2], axis=1) <= 0.1]


@dataclass(frozen=True)
class Squares(Block):
    unit: float
    is_linear = False

    def build(self, block, q, row):
        block.ball = pyo.Constraint(expr=self.unit * sum((q[j] - row.center[j]) ** 2 for j in q) <= self.unit / 100)

    def limits(self, q, p):
        return [cp.norm(q - p, axis=1) <= 0.1]


class Likely(Block):
    """A likelihood region around the center."""

    is_linear = False

    def build(self, block, q, row):
        terms = (row.center[j] * pyo.log(q[j] / row.center[j]) for j in q if row.center[j] > 0)
        block.floor = pyo.Constraint(expr=sum(terms) >= -0.05)

    def limits(self, q, p):
        return [cp.sum(cp.rel_entr(p, q), axis=1) <= 0.05]


class Product(Block):
    """Convex, though its expression does not show it."""

    is_linear = is_shown_convex = False

    def build(self, block, q, row):
        block.floor = pyo.Constraint(expr=q[1] * q[2] >= 0.04)

    def limits(self, q, p):
        return [cp.geo_mean(own[1:3]) >= 0.2 for own in q]


class Penalised(Block):
    def build(self, block, q, row):
        block.cap = pyo.Constraint(expr=q[1] <= row.center[1] + 0.05)
        block.penalty = pyo.Expression(expr=sum(9 * (q[j] - row.center[j]) ** 2 + j * q[j] for j in q))

    def limits(self, q, p):
        return [(q - p)[:, 1] <= 0.05]

    def cost(self, q, p):
        return 9 * cp.sum_squares(q - p) + cp.sum(q @ np.arange(p.shape[1]))


class ByAction(Block):
    def groups(self, mdp):
        return np.tile(np.arange(mdp.n_actions), (mdp.n_states, 1))


class OneRate(ByAction):
    """Under one action, every state has the same chance of reaching state 1."""

    def build(self, block, q, row):
        def create():
            block.rate = pyo.Var(bounds=(0, 1))
            return block.rate

        block.tie = pyo.Constraint(expr=q[1] == row.shared("rate", create))

    def limits(self, q, p):
        return [q[2:, 1] == q[:-2, 1]]


class Reversible(ByAction):
    def build(self, block, q, row):
        earlier = row.shared("rows", dict)
        block.balance = pyo.Constraint(list(earlier), rule=lambda _, j: q[j] == earlier[j][row.state])
        earlier[row.state] = q

    def limits(self, q, p):
        return [q[action::2] == q[action::2].T for action in range(2)]


USERS = {
    **{kind.block_name(): kind() for kind in (HeavierTails, SinglePeak, Drift, UpperTail, BoundsOnQ, Absolute, Kinked)},
    **{kind.block_name(): kind() for kind in (SquaredMoments, Likely, Product, Penalised, OneRate, Reversible)},
    "large squares": Squares(1e9),
    "small squares": Squares(1e-9),
    "hellinger": Hellinger(0.02),
    "hellinger of 0": Hellinger(0),
    "euclidean": Euclidean(0.15),
    "euclidean of 0": Euclidean(0),
}
