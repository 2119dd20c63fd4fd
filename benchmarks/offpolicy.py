"""Evaluation from logged episodes.

python -m benchmarks.offpolicy coverage   # the default interval's coverage and width on every problem
python -m benchmarks.offpolicy choices    # the same for the other intervals, and the self-normalised estimator
python -m benchmarks.offpolicy estimators # each estimator's error on the 7×7 grid
python -m benchmarks.offpolicy speed      # a million logged steps, against parsing them
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import csv
from scipy import stats

import ibe_opt as ibe
from benchmarks.offpolicy_problems import HELD_OUT, HORIZON, ORDINARY, RARE, Problem, grid_scene
from benchmarks.timing import least_time
from ibe_opt.offpolicy import read_episodes, simulate_episodes
from ibe_opt.offpolicy.choices import ESTIMATORS

PROBLEMS = RARE | ORDINARY | HELD_OUT
CHOICES = {
    "bootstrap": {"interval": "bootstrap"},
    "bernstein": {"interval": "bernstein"},
    "self_normalised_doubly_robust": {"estimator": "self_normalised_doubly_robust"},
}


def measured(problem: Problem, choices: dict[str, dict[str, str]], runs: int) -> pd.DataFrame:
    """A row for each choice of options. Each run draws a new log, which they share."""
    rows = []
    for run in range(runs):
        trial = problem(np.random.default_rng(run))
        for name, options in choices.items():
            arguments = (trial.source, trial.policy, trial.log)
            result = ibe.evaluate_episodes(*arguments, seed=run, jobs=1, **trial.options, **options)
            (low, high), error = result.interval or (np.nan, np.nan), result.value - trial.truth
            covered = np.nan if result.interval is None else float(low <= trial.truth <= high)
            student = stats.t.ppf(0.975, result.episodes - 1) * stats.sem(result.estimates)
            plug_in = result.plug_in - trial.truth
            rows.append((name, covered, high - low, abs(error) <= student, 2 * student, error, plug_in, trial.truth))
    columns = ["choice", "covered", "width", "plain", "plain_width", "error", "plug_in", "truth"]
    return (
        pd.DataFrame(rows, columns=columns)
        .groupby("choice", sort=False)
        .agg(
            coverage=("covered", "mean"),
            median_width=("width", "median"),
            plain_t_coverage=("plain", "mean"),
            plain_t_width=("plain_width", "median"),
            bias=("error", "mean"),
            rmse=("error", root_mean_square),
            plug_in_rmse=("plug_in", root_mean_square),
            mean_value=("truth", "mean"),
        )
    )


def report(problems: dict[str, Problem], choices: dict[str, dict[str, str]], runs: int) -> None:
    table = pd.concat({name: measured(problem, choices, runs) for name, problem in problems.items()})
    print(f"{runs} runs each\n{table.to_string(float_format='{:.4g}'.format)}")


def root_mean_square(errors: pd.Series) -> float:
    return float(np.sqrt(np.square(errors).mean()))


def speed(steps: int) -> None:
    rng = np.random.default_rng(0)
    source, target, behaviour, policy = grid_scene(rng)
    endless = replace(target, horizon=None)
    logs = {
        "episodes of 15 steps": (source, simulate_episodes(target, behaviour, -(-steps // HORIZON), rng)),
        "truncated at 1,000 steps": (
            replace(source, horizon=None),
            simulate_episodes(endless, policy, -(-steps // 1000), rng, max_steps=1000),
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (model, log) in logs.items():
            path = Path(folder) / "episodes.csv"
            log.to_frame(model).to_csv(path, index=False)
            seconds = {
                "read_episodes": best_time(read_episodes, path, model),
                "pandas.read_csv": best_time(pd.read_csv, path),
                "pyarrow.csv.read_csv": best_time(csv.read_csv, path),
            }
            alone, whole = (best_time(ibe.evaluate_episodes, model, policy, given) for given in (log, path))
            print(f"{len(log.pairs):,} steps, {name}: evaluated in {alone:.3f} s, or {whole:.3f} s from the file")
            for parser, taken in seconds.items():
                print(f"  {alone / taken:5.2f} and {whole / taken:5.2f} times {parser} ({taken:.3f} s)")


def best_time(function, *arguments) -> float:
    return least_time(lambda: function(*arguments), repeats=5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["coverage", "choices", "estimators", "speed"])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--steps", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.what == "speed":
        speed(arguments.steps)
    elif arguments.what == "estimators":
        report({"grid": PROBLEMS["grid"]}, {name: {"estimator": name} for name in ESTIMATORS}, arguments.runs)
    else:
        report(PROBLEMS, CHOICES if arguments.what == "choices" else {"default": {}}, arguments.runs)
