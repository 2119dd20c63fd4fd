"""Charts of a model, an estimate and the values of states, bounded in size whatever the model's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.decisions.schedule import likeliest
from ibe_opt.mdp import MDP
from ibe_opt.report.charts import Chart, Dots, Heatmap, Lines, Series
from ibe_opt.report.policies import policy_strips, rules_named
from ibe_opt.report.summary import value_noun
from ibe_opt.report.tables import largest

if TYPE_CHECKING:
    from ibe_opt.environments.environment import Grid
    from ibe_opt.estimation import Estimate
    from ibe_opt.planning import Plan

_MOST_ROWS, _MOST_MOVES, _MOST_ACTIONS, _MOST_BLOCKS = 30, 15, 6, 100


def kernel_charts(mdp: MDP) -> list[Chart]:
    """The first actions' transition matrices. Many states are merged into blocks of neighbours."""
    size = min(mdp.n_states, _MOST_BLOCKS)
    labels = list(mdp.states) if mdp.n_states <= _MOST_ROWS else []
    charts: list[Chart] = []
    for action in range(min(mdp.n_actions, _MOST_ACTIONS)):
        moves = mdp.kernel[action :: mdp.n_actions].tocoo()
        rows, columns = (index.astype(np.int64) * size // mdp.n_states for index in moves.coords)
        shares = np.bincount(rows * size + columns, moves.data, size * size).reshape(size, size)
        totals = shares.sum(axis=1, keepdims=True)
        title = f"From each state (row) to the next{f', under {mdp.actions[action]}' * (mdp.n_actions > 1)}"
        title += f", in {size} blocks of states" * (size < mdp.n_states)
        charts.append(Heatmap(title, shares / np.where(totals > 0, totals, np.nan), labels, limits=(0, 1)))
    return charts


def moves_chart(fit: Estimate) -> Dots:
    """The transitions that moved furthest from the source."""
    mdp, source = fit.mdp, fit.center.kernel.data
    places = largest(np.abs(mdp.kernel.data - source), _MOST_MOVES)
    pairs = entries.rows_of(mdp.kernel, places)
    samples = fit.samples.ravel()[pairs]
    states, actions = np.divmod(pairs, mdp.n_actions)
    labels = mdp.states.take(states) + " → " + mdp.states.take(mdp.kernel.indices[places])
    labels = list(labels + " under " + mdp.actions.take(actions) if mdp.n_actions > 1 else labels)
    logged = Series("log", fit.counts.data[places] / np.where(samples > 0, samples, np.nan))
    series = [Series("source", source[places]), Series("estimate", mdp.kernel.data[places]), logged]
    return Dots("The probabilities that moved most", labels, series)


def value_charts(mdp: MDP, values: Floats, policy: Any, name: str = "") -> list[Chart]:
    """A horizon's policy over time; then each state's value beside its action, or of many states their spread."""
    name, states, actions = name or value_noun(mdp).capitalize(), np.flatnonzero(~mdp.terminal), list(mdp.actions)
    has_choice = policy is not None and mdp.n_actions > 1
    charts: list[Chart] = [policy_strips(mdp, policy, actions, _MOST_ROWS)] if has_choice and mdp.horizon else []
    if len(states) > _MOST_ROWS:
        percents = np.linspace(0, 100, 201)
        ordered = np.percentile(values[states], percents, method="nearest")
        return [
            *charts,
            Lines(f"{name} of the {len(states):,} states", percents, "percentile", [Series(name, ordered)]),
        ]
    labels = mdp.states.take(states).tolist()
    if has_choice and mdp.horizon is None:
        labels = list(map("{}: {}".format, labels, rules_named(policy, 0, states, actions)))
    return [*charts, Dots(f"{name} by state", labels, [Series(name, values[states])])]


def grid_chart(plan: Plan, grid: Grid) -> Heatmap:
    """A grid of one layer, shaded by value, with the first step's actions where they are large enough to read."""
    _, rows, columns = grid.cells.T
    deciding = np.flatnonzero(~plan.mdp.terminal[: len(rows)])
    values = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    values[rows[deciding], columns[deciding]] = plan.values[deciding]
    symbols, actions = {}, likeliest(plan.policy)[0]
    if max(values.shape) <= _MOST_ROWS:
        symbols = {(rows[state], columns[state]): grid.symbols[actions[state]] for state in deciding}
    return Heatmap(f"{value_noun(plan.mdp).capitalize()} and policy", values, texts=symbols)
