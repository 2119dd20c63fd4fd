from dataclasses import dataclass

import numpy as np

import ibe_opt as ibe


@dataclass(frozen=True, eq=False)
class Custom(ibe.SideInformation):
    recipe: object
    links: object = None

    def build(self, block, q, row):
        return self.recipe(block, q, row)

    def groups(self, mdp):
        return self.links


def chain(costs=(0, 1, 9)):
    return ibe.MDP.from_arrays(np.tile([0.6, 0.35, 0.05], (3, 1, 1)), costs=np.array(costs)[:, None], discount=0.9)


def same_counts(*counts):
    return np.tile(np.array(counts, dtype=float), (3, 1, 1))
