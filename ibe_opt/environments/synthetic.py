"""Sparse models of any size, for tests and benchmarks."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ibe_opt import limits
from ibe_opt.arrays import Floats, Ints
from ibe_opt.environments.geometry import grid_moves
from ibe_opt.errors import InputError, check_share, check_whole
from ibe_opt.mdp import MDP


def garnet(states: int, actions: int, successors: int, rng: np.random.Generator, discount: float = 0.95) -> MDP:
    """A random model: distinct successors with flat Dirichlet probabilities, and rewards r(s, a) in [0, 1)."""
    for name, size in (("states", states), ("actions", actions), ("successors", successors)):
        check_whole(name, size, 1)
    if successors > states:
        raise InputError(f"`successors` is {successors}, but there are {states} states. Give at most that many.")
    limits.check_model_size(states, actions, states * actions * successors)
    columns = random_subsets(states * actions, successors, states, rng)
    probabilities = rng.dirichlet(np.ones(successors), states * actions)
    kernel = kernel_from_rows(columns, probabilities, states)
    return MDP.from_arrays(kernel, rng.random((states, actions)), discount=discount)


def slippery_grid(
    side: int,
    rng: np.random.Generator,
    discount: float = 0.95,
    *,
    slip: float = 0.2,
    holes: float = 0.05,
    wind: ArrayLike = 0.0,
) -> MDP:
    """A square grid whose last cell is a goal. The goal and the holes absorb, and are not marked terminal.

    Each step pays 1 in the goal, −1 in a hole and −0.01 elsewhere.

    Parameters
    ----------
    slip
        The probability of moving to either side of the chosen direction (up, right, down, left).
    holes
        The probability that a cell is a hole. The first cell never is.
    wind : a number, or (side, side)
        The probability of being blown up a row, whatever the action.
    """
    check_whole("side", side, 2)
    check_share("slip", slip)
    check_share("holes", holes)
    states = side * side
    limits.check_model_size(states, 4, 16 * states)
    absorbing = rng.random(states) < holes
    absorbing[[0, -1]] = False, True
    rewards = np.where(absorbing, -1.0, -0.01)
    rewards[-1] = 1
    moves = np.where(absorbing[:, None], np.arange(states)[:, None], grid_moves(side, side))
    directions = [(action, (action + 1) % 4, (action - 1) % 4, 0) for action in range(4)]
    gusts = np.repeat(np.broadcast_to(wind, (side, side)).ravel(), 4)[:, None]
    probabilities = np.hstack([(1 - gusts) * (1 - slip, slip / 2, slip / 2), gusts])
    kernel = kernel_from_rows(moves[:, directions].reshape(-1, 4), probabilities, states)
    kernel.eliminate_zeros()
    return MDP.from_arrays(kernel, np.repeat(rewards[:, None], 4, axis=1), discount=discount)


def random_subsets(count: int, size: int, population: int, rng: np.random.Generator) -> Ints:
    """(count, size): uniform draws without replacement from range(population), by Floyd's algorithm."""
    chosen = np.empty((size, count), dtype=np.int32)
    for column, top in enumerate(range(population - size, population)):
        draw = rng.integers(top + 1, size=count, dtype=np.int32)
        chosen[column] = np.where((chosen[:column] == draw).any(axis=0), top, draw)
    return chosen.T


def kernel_from_rows(successors: Ints, probabilities: Floats, states: int) -> csr_array:
    """A kernel from two (S·A, k) arrays. A successor that a row repeats gets the sum."""
    pairs, width = successors.shape
    parts = (probabilities.flatten(), successors.flatten(), np.arange(pairs + 1) * width)
    kernel = csr_array(parts, shape=(pairs, states))
    kernel.sum_duplicates()
    return kernel
