"""Blocks that name states, on rows whose successors all differ."""

import numpy as np
import pyomo.environ as pyo
import pytest

from ibe_opt.environments.synthetic import garnet
from ibe_opt.solvers.compiler import pairs
from tests.solvers.compiler.test_shortcuts import Custom, assert_own_programs

WEIGHTS = np.arange(30) % 7


def capped(choose):
    def recipe(block, q, row):
        if chosen := choose(q, row):
            block.cap = pyo.Constraint(expr=sum(q[j] for j in chosen) <= sum(row.center[j] for j in chosen) + 0.1)

    return Custom(recipe)


def quietly(q, row):
    try:
        return [j for j in q if j % 2]
    except Exception:
        return []


TRACED = {
    "in a list": lambda q, row: [j for j in q if j in [2, np.int64(17)]],
    "by its label": lambda q, row: [j for j in q if j == row.mdp.states.index("17")],
    "one state": lambda q, row: [4] * (4 in q),
    "above a state": lambda q, row: [j for j in q if 20 < j],  # noqa: SIM300
    "the last": lambda q, row: [max(q)],
    "by reward": lambda q, row: [j for j, _ in q.items() if row.rewards[j] > -100],
}
UNTRACED = {
    "in a set": lambda q, row: [j for j in q if j in {2, 17}],
    "in an array": lambda q, row: [j for j in q if j in np.array([2, 17])],
    "by NumPy": lambda q, row: [j for j, is_in in zip(q, np.isin(list(q), [2, 17]), strict=True) if is_in],
    "by weight": lambda q, row: [j for j in q if WEIGHTS[j] == 0],
    "by label": lambda q, row: [j for j in q if f"{j}" == "17"],
    "by index": lambda q, row: [j for j in q if q[j].index() == 17],
    "by name": lambda q, row: [j for j in q if f"{q[j]}" == "q[17]"],
    "through the model": lambda q, row: list(q)[: 1 + (17 in q[max(q)].parent_component())],
    "by a state's center": lambda q, row: list(q)[: 1 + (row.center[17] > 0)],
    "in a handler": quietly,
}


@pytest.mark.parametrize("name", TRACED | UNTRACED)
def test_each_pair_gets_its_own_program(name, monkeypatch):
    mdp, block = garnet(30, 4, 3, rng := np.random.default_rng(0)), capped((TRACED | UNTRACED)[name])
    runs, listing = [], pairs.BlockReader.listing
    monkeypatch.setattr(pairs.BlockReader, "listing", lambda *arguments: runs.append(0) or listing(*arguments))
    assert_own_programs(mdp, [block], rng)
    assert name in UNTRACED or len(runs) < 40
