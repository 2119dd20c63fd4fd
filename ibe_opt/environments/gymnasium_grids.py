"""How to draw those of Gymnasium's environments that are grids."""

from collections.abc import Mapping
from typing import Any

from ibe_opt.data.gymnasium_tables import opened
from ibe_opt.environments.environment import Grid
from ibe_opt.environments.geometry import ARROWS, lattice


def grid_of(environment: Any, kwargs: Mapping[str, Any] | None = None) -> Grid | None:
    """How to draw FrozenLake, CliffWalking or Taxi; None for any other environment."""
    from gymnasium.envs import toy_text

    core = opened(environment, kwargs).unwrapped
    up, right, down, left = ARROWS
    if isinstance(core, toy_text.FrozenLakeEnv):
        return Grid(lattice([0], range(core.nrow), range(core.ncol)), (left, down, right, up))
    if isinstance(core, toy_text.CliffWalkingEnv):
        return Grid(lattice([0], *map(range, core.shape)), ARROWS)
    if isinstance(core, toy_text.TaxiEnv):
        cells = lattice(range(5), range(5), range(20))[:, [2, 0, 1]]
        stands = ("red", "green", "yellow", "blue")
        layers = tuple(f"{origin} to {destination}" for origin in (*stands, "aboard") for destination in stands)
        return Grid(cells, (down, up, right, left, "P", "D"), layers)
    return None
