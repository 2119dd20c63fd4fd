"""How far one model is from another, in the measure of a block."""

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError
from ibe_opt.estimation.problem import bound_to_source
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import SideInformation


def distance(block: SideInformation, first: MDP, second: MDP) -> Floats:
    """The least radius or bound with which `block`, centred on `first`, holds `second`.

    The shape is (S, A), or (S, A, m) for `Moment`. Pairs that either model lacks count as equal.
    """
    from ibe_opt.solvers.fast import estimation as kernels

    (block,) = bound_to_source([block], first)
    center, other = side_by_side(first, second)
    if (measured := kernels.distances(block, center, other)) is None:
        raise InputError(f"{block.block_name()} has no radius to measure. Give a number, or write its `distance`.")
    return measured.reshape(center.available.shape + measured.shape[1:])


def side_by_side(first: MDP, second: MDP) -> tuple[MDP, Floats]:
    """`first` on the entries of both, and the probabilities of `second` there."""
    if first.kernel.shape != second.kernel.shape:
        raise InputError(f"Cannot compare {first} with {second}. Give them the same states and actions.")
    compared = first.active & second.active
    own = second.kernel if compared.all() else entries.selected(second.kernel, entries.spread(second.kernel, compared))
    kernel: csr_array = entries.widened(first.kernel, own)
    other = np.where(entries.spread(kernel, compared), entries.values_on(kernel, own), kernel.data)
    return first.with_kernel(kernel), other
