"""Blocks' parameters from tables: radii and bounds, and the edges of a graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.data import unused
from ibe_opt.data.keyed import KEYS, Keyed, key_checks
from ibe_opt.data.reading import read_table
from ibe_opt.data.table import Table
from ibe_opt.data.transitions import stated_entries
from ibe_opt.errors import InputError, also_checking
from ibe_opt.parts.labels import Index, Labels

if TYPE_CHECKING:
    from ibe_opt.mdp import MDP


def read_bound(
    source: Any,
    mdp: MDP,
    column: str,
    free: float,
    possible: csr_array | None = None,
    *,
    notes: list[str],
    **options: Any,
) -> Floats | csr_array:
    """(S, A), with `free` where the table is silent; or, if it has a next_state column, the entries that it bounds.

    `possible` holds the transitions that may get probability, and is None for a bound that is by pair only.
    """
    # One file may serve both ends of an interval.
    ends = [end for end in ("lower", "upper") if end != column and column in ("lower", "upper")]
    table = read_table(source, (column,), (*KEYS, *ends), **options)
    notes += table.notes
    keyed = _keyed(table, column, mdp, by_transition=possible is not None)
    by_pair = keyed.by_pair()
    if by_pair is not None or possible is None:
        return _freed(by_pair, free, table, column, mdp, notes).reshape(mdp.available.shape)
    pairs = entries.entry_rows(possible)
    values = keyed.at(pairs, possible.indices)
    if count := np.count_nonzero(np.isnan(values) & mdp.active[pairs]):
        notes.append(f"{table.name} has no `{column}` for {count:,} transitions, which it leaves unconstrained.")
    listed = keyed.listed()
    return stated_entries(possible, values) if listed is None else listed


def read_by_feature(source: Any, mdp: MDP, features: Labels, *, notes: list[str], **options: Any) -> Floats:
    """(S, A, m), from a table of bound by any of state, action and feature."""
    table = read_table(source, ("bound",), (*KEYS, "feature"), **options)
    notes += table.notes
    feature = table.indices("feature", features) if "feature" in table else None
    bounds = np.empty((mdp.active.size, len(features)))
    for index in range(len(features)):
        rows = table if feature is None else table.select(feature == index)
        bounds[:, index] = _keyed(rows, "bound", mdp, by_transition=False, needs_key=feature is None).by_pair()
    return _freed(bounds, np.inf, table, "bound", mdp, notes).reshape(*mdp.available.shape, -1)


def _keyed(table: Table, column: str, mdp: MDP, *, by_transition: bool, needs_key: bool = True) -> Keyed:
    if "next_state" in table and not by_transition:
        raise InputError(f"{table.name} has a `next_state` column, but `{column}` is by state and action. Remove it.")
    with also_checking(*key_checks(table, mdp.states, mdp.actions)):
        values = table.numbers(column, empty=True, infinite=True, negative=False)
    return Keyed.of(table, column, values, mdp.states, mdp.actions, needs_key=needs_key)


def _freed(bounds: Any, free: float, table: Table, column: str, mdp: MDP, notes: list[str]) -> Floats:
    absent = np.isnan(bounds)
    if count := np.count_nonzero(absent.reshape(mdp.active.size, -1).any(axis=1) & mdp.active):
        notes.append(f"{table.name} has no `{column}` for {count:,} pairs, which it leaves unconstrained.")
    return np.where(absent, free, bounds)


def read_graph(source: Any, states: Labels, *, directed: bool, notes: list[str], **options: Any) -> Any:
    """A networkx graph over state indices, from a table of state, next_state and, optionally, weight."""
    import networkx as nx

    table = read_table(source, ("state", "next_state"), ("weight",), **options)
    unused.check_numbers(table, "weight")
    notes += table.notes
    if not len(table):
        raise InputError(f"{table.name} has no edges, so no probability could move. Add rows of state and next_state.")
    with also_checking(*key_checks(table, states, states)):
        weights = table.numbers("weight", negative=False) if "weight" in table else np.ones(len(table))
        tails, heads = (table.indices(column, states).tolist() for column in ("state", "next_state"))
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.add_nodes_from(map(Index, range(len(states))))
    graph.add_weighted_edges_from(zip(tails, heads, weights.tolist(), strict=True))
    return graph
