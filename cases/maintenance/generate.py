"""Generates the tables of the maintenance example beside this script. Every figure is invented."""

import csv
from pathlib import Path

import numpy as np

STATES = ["good", "fair", "poor", "critical"]
# For each state and action: what a year costs, and the days on which the bridge is open.
YEAR = {
    ("good", "wait"): (0, 365),
    ("good", "seal"): (5000, 365),
    ("fair", "wait"): (0, 350),
    ("fair", "seal"): (7000, 350),
    ("fair", "repair"): (95000, 345),
    ("poor", "wait"): (0, 300),
    ("poor", "repair"): (70000, 280),
    ("critical", "wait"): (0, 120),
    ("critical", "rebuild"): (400000, 150),
}
# The county's rule today: the worst first.
PRACTICE = {"good": "wait", "fair": "wait", "poor": "wait", "critical": "rebuild"}


def model(wear: float) -> dict[tuple[str, str], np.ndarray]:
    """Next year's condition. `wear` multiplies every chance of getting worse."""
    rows = {}
    for state, action in YEAR:
        at = STATES.index(state)
        rows[state, action] = row = np.zeros(len(STATES))
        if action == "repair":
            row[:2] = {"fair": (0.9, 0.1), "poor": (0.3, 0.7)}[state]
        elif action == "rebuild" or state == "critical":
            row[0 if action == "rebuild" else at] = 1
        else:
            row[at + 1] = wear * (0.05, 0.04, 0.06)[at] * (0.6 if action == "seal" else 1)
            row[at] = 1 - row.sum()
    return rows


def inspections(county: dict[tuple[str, str], np.ndarray], rng: np.random.Generator) -> list[list[object]]:
    rows: list[list[object]] = []
    for bridge in range(1, 121):
        state = rng.choice(STATES, p=[0.4, 0.35, 0.2, 0.05])
        for year in range(2018, 2026):
            action = PRACTICE[state] if rng.random() < 0.6 else rng.choice([a for s, a in YEAR if s == state])
            rows.append([f"B{bridge}", f"{year}-04-01", state, action])
            state = rng.choice(STATES, p=county[state, action])
    return rows


def write(folder: Path) -> None:
    national = [
        [*pair, to, round(p, 6)] for pair, row in model(1).items() for to, p in zip(STATES, row, strict=True) if p
    ]
    tables = {
        "national.csv": [["state", "action", "next_state", "probability"], *national],
        "inspections.csv": [["bridge", "date", "state", "action"], *inspections(model(2), np.random.default_rng(0))],
        "values.csv": [["state", "action", "spend", "open_days"], *([*pair, *year] for pair, year in YEAR.items())],
        "practice.csv": [["state", "action"], *PRACTICE.items()],
    }
    for name, rows in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    write(Path(__file__).parent)
