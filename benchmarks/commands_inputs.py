"""One model and its log, in every form that the readers take.

States lie on a ring. Each of 4 actions has 6 nearby successors, one far away, and a small chance of failing to `s0`.
The log has about 5 samples a pair, in episodes of 20 steps, from a target whose rows are noisy and drift.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

ACTIONS, SUCCESSORS, STEPS = np.array(["wait", "push", "pull", "swap"]), 8, 20
# Dense files stop here.
MOST_DENSE = 2000


def write_inputs(folder: Path, states: int) -> None:
    rng, labels = np.random.default_rng(2), np.array([f"s{state}" for state in range(states)])
    state, action, place = np.indices((states, len(ACTIONS), SUCCESSORS))
    jump = np.where(place < 6, place + action - 4, rng.integers(5, states - 5, (states, len(ACTIONS), 1)))
    successor = np.where(place < 7, 1 + (state - 1 + jump) % (states - 1), 0)
    chance = rng.dirichlet([2, 4, 6, 6, 4, 2, 1, 0.5], (states, len(ACTIONS)))
    output = ((1 + np.sin(state / 3) + action / 4 + rng.random((states, len(ACTIONS), 1))) * (state > 0)).round(3)
    truth = (chance * rng.lognormal(place / 10, 0.3, chance.shape)).cumsum(axis=2)

    def write(name: str, **columns: object) -> pd.DataFrame:
        table = pd.DataFrame({header: np.ravel(column) for header, column in columns.items()})
        table.to_csv(folder / f"{name}.csv", index=False)
        return table

    folder.mkdir(parents=True, exist_ok=True)
    keys = {"state": labels[state], "action": ACTIONS[action]}
    source = write("source", **keys, next_state=labels[successor], probability=chance, reward=output)
    source.to_parquet(folder / "source.parquet")
    by_pair = {header: column[..., 0] for header, column in keys.items()}
    write("outcomes", **by_pair, output=output[..., 0], spend=(action * (state > 0))[..., 0])
    angle = 2 * np.pi * np.arange(states) / states
    write("states", state=labels, x=states / 6 * np.cos(angle), y=states / 6 * np.sin(angle))
    write("policy", state=labels, action=ACTIONS[np.arange(states) % 3])
    ends = np.append(np.arange(1, states + 1) % states, rng.integers(0, states, 2 * states))
    edges = np.array([np.tile(np.arange(states), 3), ends])
    tails, heads = np.unique(np.hstack([edges, edges[::-1]])[:, np.tile(edges[0] != ends, 2)], axis=1)
    write("graph", state=labels[tails], next_state=labels[heads], weight=1 + (tails + heads) % 7 / 7)

    path, taken = np.empty((STEPS + 1, states), int), rng.integers(0, len(ACTIONS), (STEPS + 1, states))
    path[0], taken[1::2] = np.arange(states), taken[:-1:2]
    for step in range(STEPS):
        rows = truth[path[step], taken[step]]
        drawn = (rows < rng.random((states, 1)) * rows[:, -1:]).sum(axis=1)
        path[step + 1] = successor[path[step], taken[step], drawn]
    unit, time = np.indices((states, STEPS + 1))
    panel = write("panel", id=unit, time=time, state=labels[path.T], action=ACTIONS[taken.T])
    # An action is held for two steps, and half of the visits between are missed.
    panel[(panel["time"] % 2 == 0) | (rng.random(len(panel)) < 0.5)].to_csv(folder / "gaps.csv", index=False)
    waves = {
        f"{name}{step}": column[step]
        for name, column in (("state", labels[path]), ("action", ACTIONS[taken]))
        for step in range(STEPS + 1)
    }
    write("wide", id=np.arange(states), **waves)
    moves = {"state": labels[path[:-1].T], "action": ACTIONS[taken[:-1].T], "next_state": labels[path[1:].T]}
    write("episodes", episode=unit[:, 1:], **moves, propensity=np.full(states * STEPS, 1 / len(ACTIONS)))
    log = pd.DataFrame({header: column.ravel() for header, column in moves.items()}).query("state != 's0'")
    log.to_csv(folder / "log.csv", index=False)
    log.to_excel(folder / "log.xlsx", index=False)

    pairs = state * len(ACTIONS) + action
    kernel = sparse.csr_array((chance.ravel(), (pairs.ravel(), successor.ravel())))
    sparse.save_npz(folder / "source.npz", kernel)
    rows = pd.DataFrame({"s": state.ravel(), "a": action.ravel(), "j": successor.ravel(), "p": chance.ravel()})
    text = rows.to_csv(sep=" ", header=False, index=False)
    (folder / "source.tra").write_text(f"{states} {kernel.shape[0]} {len(rows)}\n{text}")
    if states <= MOST_DENSE:
        pd.DataFrame(kernel[:: len(ACTIONS)].toarray(), labels, labels).to_csv(folder / "matrix.csv")
