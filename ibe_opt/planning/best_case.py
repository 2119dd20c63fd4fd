"""The best case, for every set and solver at once: the greatest mean of y is minus the least mean of −y."""

from dataclasses import replace
from typing import Literal

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.mdp import MDP
from ibe_opt.planning.nature import Nature, Rows

Side = Literal["worst", "best"]
SIDES = ("worst", "best")


def opposed(mdp: MDP) -> MDP:
    """The model with its aim turned round. Values in the user's sign stay, so its worst case is the best."""
    return replace(mdp, rewards=-mdp.rewards, minimises=not mdp.minimises)


class Helping(Nature):
    """Chooses the row that maximises, by asking `opponent`, which minimises in the opposed model."""

    helps = True

    def __init__(self, opponent: Nature) -> None:
        self.opponent, self.mdp = opponent, opposed(opponent.mdp)
        self.threads, self.is_passive, self.is_costly = opponent.threads, opponent.is_passive, opponent.is_costly
        self.dtype, self.rounding = opponent.dtype, opponent.rounding
        self.reaches_all = opponent.reaches_all

    @property
    def reward_scale(self) -> float:
        return self.opponent.reward_scale

    @reward_scale.setter
    def reward_scale(self, scale: float) -> None:
        self.opponent.reward_scale = scale

    def face(self, values: Floats, discount: float) -> None:
        self.opponent.face(-values, discount)

    def back_up(self, pairs: Ints, out: Floats) -> None:
        self.opponent.back_up(pairs, out)
        np.negative(out[: len(pairs)], out=out[: len(pairs)])

    def rows(self, pairs: Ints) -> Rows:
        return self.opponent.rows(pairs)

    def error(self, size: float) -> float:
        return self.opponent.error(size)

    def movable(self, pairs: Bools) -> Bools:
        return self.opponent.movable(pairs)

    def keep_to(self, pairs: Bools) -> None:
        self.opponent.keep_to(pairs)

    def sharpen(self) -> bool:
        return self.opponent.sharpen()
