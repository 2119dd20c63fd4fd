"""What one training run measures."""

from typing import NamedTuple


class Curves(NamedTuple):
    """Mean scores.

    Attributes
    ----------
    random, training
        On the training tasks: of a random policy, and after each epoch.
    adaptation
        On unseen tasks, in each episode, by the way of adapting.
    """

    random: float
    training: list[float]
    adaptation: dict[str, list[float]]
