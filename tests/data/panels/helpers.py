"""Simulated panels, and their likelihood written out with matrix powers."""

from collections import Counter

import numpy as np
import pandas as pd
from scipy.optimize import minimize

# Well, ill and dead, under two actions.
KERNEL = np.array([[[0.8, 0.15, 0.05], [0.6, 0.3, 0.1]], [[0.3, 0.5, 0.2], [0.1, 0.6, 0.3]], [[0, 0, 1], [0, 0, 1]]])


def simulated(kernel, ids, *, ends, between="same", gaps=(1, 2, 3, 5), visits=5, seed=0):
    """The last state is terminal. Each id starts in another, and a visit's action is random."""
    rng, (size, n_actions, _), rows = np.random.default_rng(seed), kernel.shape, []
    who, time, state = np.arange(ids), np.zeros(ids, dtype=int), rng.integers(0, size - 1, ids)
    for _ in range(visits):
        action, gap = rng.integers(0, n_actions, len(who)), rng.choice(gaps, len(who))
        rows.append(np.column_stack([who, time, state, action]))
        who, time, state, action, gap = (part[state < size - 1] for part in (who, time, state, action, gap))
        for step in range(max(gaps)):
            moving = (step < gap) & ((state < size - 1) | (ends == "by_visit"))
            chances = kernel[state, action if step == 0 or between == "same" else between].cumsum(axis=1)
            drawn = (rng.random((len(who), 1)) > chances[:, :-1]).sum(axis=1)
            time, state = time + moving, np.where(moving, drawn, state)
    return pd.DataFrame(np.vstack(rows), columns=["id", "time", "state", "action"])


def likeliest(panel, shape, *, ends, between="same"):
    """By quasi-Newton steps on the log-likelihood. State -1 is any but the last."""
    rows = panel.sort_values(["id", "time"]).to_numpy()
    follows = rows[1:, 0] == rows[:-1, 0]
    gaps = Counter(
        (*old[2:], new[1] - old[1], new[2])
        for old, new in zip(*(part[follows].tolist() for part in (rows[:-1], rows[1:])), strict=True)
    )

    def kernel_of(logits):
        kernel = np.zeros(shape)
        weights = np.exp(logits.reshape(-1, *shape[1:]))
        kernel[:-1], kernel[-1, :, -1] = weights / weights.sum(axis=2, keepdims=True), ends == "by_visit"
        return kernel

    def loss(logits):
        kernel, total = kernel_of(logits), 0.0
        for (state, action, length, end), times in gaps.items():
            later = kernel[:, action if between == "same" else between]
            arrival = kernel[state, action] @ np.linalg.matrix_power(later, length - 1)
            total -= times * np.log(arrival[:-1].sum() if end < 0 else arrival[end])
        return total / len(rows)

    start = np.repeat(np.eye(shape[0])[:-1, None], shape[1], axis=1)
    return kernel_of(minimize(loss, start.ravel(), method="BFGS", options={"gtol": 1e-7}).x)[:-1]


def frequencies(matrix, n_actions):
    """The first rows of an (S·A, S) matrix as a kernel on the three states."""
    rows = matrix.toarray()[: 2 * n_actions, :3]
    return (rows / rows.sum(axis=1, keepdims=True)).reshape(2, n_actions, 3)
