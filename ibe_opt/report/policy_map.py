"""A grid world's policy as a picture: shaded by value, with the changed decisions marked."""

import base64
import io
from dataclasses import dataclass

import numpy as np

from ibe_opt.arrays import Bools, Ints
from ibe_opt.decisions.schedule import likeliest
from ibe_opt.environments.environment import Grid
from ibe_opt.pipeline import Solution
from ibe_opt.report.changes import Changes
from ibe_opt.report.summary import rounded

# Past this, symbols are too small to read and too many to store, so each cell is a pixel.
MOST_DRAWN_CELLS = 1600
WORST, BEST, CHANGED, TERMINAL = (244, 248, 253), (116, 168, 222), (217, 108, 20), (72, 82, 96)
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BY_ACTION = ((0, 114, 178), (240, 228, 66), (0, 158, 115), (204, 121, 167), (86, 180, 233), (230, 159, 0))


@dataclass(frozen=True)
class Cell:
    state: str
    row: int
    column: int
    fill: str
    symbol: str
    was: str
    tip: str


@dataclass(frozen=True)
class Panel:
    """One layer of the grid, as `cells` or as a PNG `image`."""

    title: str
    rows: int
    columns: int
    cells: list[Cell]
    image: str = ""


@dataclass(frozen=True)
class PolicyMap:
    """`action_colours` is the key to a map of pixels, and empty for one of symbols."""

    panels: list[Panel]
    worst: float
    best: float
    action_colours: dict[str, str]


def colour(channels: object) -> str:
    return "#" + np.asarray(channels, dtype=np.uint8).tobytes().hex()


def policy_map(solution: Solution, grid: Grid, changes: Changes | None) -> PolicyMap:
    """With a horizon, the map is of the first step."""
    mdp, states = solution.mdp, np.arange(len(grid.cells))
    layers, rows, columns = grid.cells.T
    terminal, merit = mdp.terminal[states], mdp.sign * solution.values[states]
    scaled = merit[~terminal & np.isfinite(merit)]
    low, high = (scaled.min(), scaled.max()) if len(scaled) else (0.0, 0.0)
    shades = WORST + np.outer(np.clip((merit - low) / (high - low or 1.0), 0, 1), np.subtract(BEST, WORST))
    shades[terminal] = TERMINAL
    actions = likeliest(solution.policy)[0, states]
    old = actions if changes is None else np.where(terminal, actions, likeliest(changes.before)[0, states])

    def cell(state: int) -> Cell:
        symbol, was, tip = "", "", "terminal"
        if not terminal[state]:
            symbol, tip = (
                grid.symbols[actions[state]],
                f"action {mdp.actions[actions[state]]}, {rounded(solution, solution.values[state])}",
            )
            was = grid.symbols[old[state]] if old[state] != actions[state] else ""
        return Cell(mdp.states[state], rows[state], columns[state], colour(shades[state]), symbol, was, tip)

    size, panels, key = (int(rows.max()) + 1, int(columns.max()) + 1), [], {}
    if as_pixels := len(states) > MOST_DRAWN_CELLS:
        palette = np.resize(_BY_ACTION, (mdp.n_actions, 3))
        key = {symbol: colour(shade) for symbol, shade in zip(grid.symbols, palette, strict=True)}
        views = {"action": np.where(terminal[:, None], TERMINAL, palette[actions]), "value": shades}
        if (old != actions).any():
            views["changed"] = np.where(
                (old != actions)[:, None], CHANGED, np.where(terminal[:, None], TERMINAL, WORST)
            )
    for layer, title in enumerate(grid.layers):
        here = layers == layer
        if as_pixels:
            for name, shown in views.items():
                caption = f"{title}: {name}" if title else name.capitalize()
                panels.append(Panel(caption, *size, [], _image(size, grid.cells, shown, here)))
        elif here.any():
            panels.append(Panel(title, *size, [cell(state) for state in states[here]]))
    return PolicyMap(panels, mdp.sign * low, mdp.sign * high, key)


def _image(size: tuple[int, int], cells: Ints, shades: np.ndarray, chosen: Bools) -> str:
    from matplotlib.image import imsave

    pixels, png = np.full((*size, 3), 255, dtype=np.uint8), io.BytesIO()
    pixels[cells[chosen, 1], cells[chosen, 2]] = shades[chosen]
    imsave(png, pixels, format="png", metadata={"Software": "ibe-opt"})
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
