"""A smooth convex block, for estimation and planning alike. `ibe.KullbackLeibler` is the built-in one."""

from dataclasses import dataclass

import pyomo.environ as pyo

import ibe_opt as ibe


@dataclass(frozen=True)
class KlBall(ibe.SideInformation):
    """KL(q ‖ center) = Σ q·log(q/center) is at most `radius`."""

    radius: float

    def build(self, block: pyo.Block, q: pyo.Var, row: ibe.Row) -> None:
        center, radius = row.center, row.at(self.radius)
        # A radius of 0 leaves one point, which a solver finds far more easily from bounds.
        block.pinned = pyo.Constraint(
            [j for j in q if center[j] == 0 or radius == 0], rule=lambda _, j: q[j] == center[j]
        )
        if radius > 0:
            divergence = sum(q[j] * pyo.log(q[j] / center[j]) for j in q if center[j] > 0)
            block.budget = pyo.Constraint(expr=divergence <= radius)
