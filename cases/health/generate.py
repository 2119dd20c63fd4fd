"""Generates the tables of the health example beside this script. The disease and every figure are invented."""

import csv
from pathlib import Path

import numpy as np

STATES = ["mild", "moderate", "severe", "dead"]
# For each state: a year's QALYs, its cost under usual care, and the drug's relative risk of getting worse.
YEAR = {"mild": (0.9, 600, 0.75), "moderate": (0.7, 2400, 0.45), "severe": (0.4, 11000, 0.9)}
DRUG_PRICE = 2600


def model(pace: float) -> dict[tuple[str, str], np.ndarray]:
    """Next year's state. `pace` multiplies every chance of getting worse."""
    worse = {"mild": [0, 0.07, 0.01, 0.01], "moderate": [0, 0, 0.07, 0.02], "severe": [0, 0, 0, 0.14]}
    rows = {}
    for index, (state, chances) in enumerate(worse.items()):
        for action, risk in (("usual", 1), ("drug", YEAR[state][2])):
            rows[state, action] = row = pace * risk * np.array(chances)
            row[index] = 1 - row.sum()
    return rows


def registry(clinic: dict[tuple[str, str], np.ndarray], rng: np.random.Generator) -> list[list[object]]:
    """Yearly visits. Whether a patient has the drug is left to chance."""
    rows: list[list[object]] = []
    for patient in range(1, 161):
        state, action = rng.choice(STATES[:2]), rng.choice(["usual", "drug"])
        for year in range(rng.integers(2018, 2023), 2026):
            rows.append([f"P{patient}", f"{year}-06-01", state, "" if state == "dead" else action])
            if state == "dead":
                break
            state = rng.choice(STATES, p=clinic[state, action])
    return rows


def write(folder: Path) -> None:
    trial = [[*pair, to, round(p, 6)] for pair, row in model(1).items() for to, p in zip(STATES, row, strict=True) if p]
    values = [
        [state, action, YEAR[state][1] + DRUG_PRICE * (action == "drug"), YEAR[state][0]] for state, action in model(1)
    ]
    tables = {
        "trial.csv": [["state", "action", "next_state", "probability"], *trial],
        "registry.csv": [["patient", "date", "state", "action"], *registry(model(1.7), np.random.default_rng(0))],
        "values.csv": [["state", "action", "cost", "qaly"], *values],
    }
    for name, rows in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    write(Path(__file__).parent)
