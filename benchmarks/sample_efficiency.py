"""Regret of the pooled estimator and of plain frequencies, by samples a pair, with 95% intervals over seeds.

    python -m benchmarks.sample_efficiency [SUITE ...] [--samples N ...] [--seeds N] [--first-seed N] [--jobs N]

Regret is 0 for the optimal policy and 100 for the uniformly random one. Both methods see the same logs.
"""

import argparse
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

import ibe_opt as ibe
from benchmarks import suites
from benchmarks.suites_held_out import HELD_OUT
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.experiments.summary import summarise
from ibe_opt.parallel import run_tasks
from ibe_opt.policy import uniform_policy

# Each suite with its sample sizes. Three times each of 2, 5 and 10 is among the varied suite's.
SUITES = {
    "varied": (suites.VARIED, (2, 5, 6, 10, 15, 30)),
    "unrelated": (suites.UNRELATED, (1, 2, 5, 10, 50)),
    "convergence": (suites.VARIED | suites.UNRELATED, (10, 100, 1000, 10_000, 100_000)),
    "paper": (suites.PAPER, (1, 5, 10, 50)),
    "awkward": (suites.AWKWARD, (1, 2, 5, 10, 50)),
    "held-out": (HELD_OUT, (1, 2, 5, 10, 50)),
}
METHODS = {"frequencies": "mle", "pooled": "pooled"}


def one_seed(tasks: suites.Suite, sizes: Sequence[int], seed: int) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for number, (task, draw) in enumerate(tasks.items()):
        rng = np.random.default_rng([seed, number])
        source, truth = draw(rng)
        best = ibe.plan(truth, jobs=1).value
        uniform = uniform_policy(truth)
        worst = ibe.evaluate(truth, uniform, jobs=1).value
        for samples in sizes:
            counts = simulate_counts(truth, rng, per_pair=samples)
            for name, method in METHODS.items():
                fitted = ibe.estimate(source, counts, method=method, jobs=1).mdp
                value = ibe.evaluate(truth, ibe.plan(fitted, jobs=1).policy, jobs=1).value
                distance = abs(fitted.kernel - truth.kernel).sum(axis=1)[truth.active].mean() / 2
                regret = 100 * (best - value) / (best - worst)
                rows.append(
                    {"seed": seed, "task": task, "n": samples, "method": name, "regret": regret, "TV": distance}
                )
    return rows


def with_intervals(rows: pd.DataFrame, measure: str, by: list[str], digits: int) -> pd.Series:
    """Text such as "1.23 ± 0.04" for each combination of `by`."""
    summary = summarise(rows, measure, by).set_index(by)
    return summary.apply(lambda row: f"{row['mean']:.{digits}f} ± {row['high'] - row['mean']:.{digits}f}", axis=1)


def ratio(above: pd.Series, below: pd.Series) -> str:
    """The ratio of two means over the same seeds, with a paired bootstrap's 95% interval."""
    draws = np.random.default_rng(0).integers(len(above), size=(2000, len(above)))
    low, high = np.quantile(above.to_numpy()[draws].mean(axis=1) / below.to_numpy()[draws].mean(axis=1), [0.025, 0.975])
    return f"{above.mean() / below.mean():.2f} ({low:.2f} to {high:.2f})"


def report(suite: str, rows: pd.DataFrame) -> None:
    by_seed = rows.groupby(["seed", "method", "n"], sort=False, as_index=False)[["regret", "TV"]].mean()
    print(f"\n== {suite}: {rows['seed'].nunique()} seeds ==")
    if rows["task"].nunique() > 1 and suite != "convergence":
        print(with_intervals(rows, "regret", ["task", "method", "n"], 1).unstack(sort=False).to_string(), end="\n\n")
    for measure, digits in (("regret", 3 if suite == "convergence" else 2), ("TV", 4)):
        table = with_intervals(by_seed, measure, ["method", "n"], digits).unstack(sort=False)
        print(f"Mean {measure}\n{table.to_string()}")
    regret = by_seed.pivot(index="seed", columns=["method", "n"], values="regret")
    sizes = rows["n"].unique()
    if suite == "varied":
        for n in sizes[np.isin(3 * sizes, sizes)]:
            print(
                f"Pooled at {n} over frequencies at {3 * n}:", ratio(regret["pooled", n], regret["frequencies", 3 * n])
            )
    elif suite != "convergence":
        for n in sizes:
            print(f"Pooled over frequencies at {n}:", ratio(regret["pooled", n], regret["frequencies", n]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--samples", type=int, nargs="+", help="samples a pair, instead of the suite's own")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000, help="seeds from 1000 were not used in tuning")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite {unknown.pop()!r}")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for suite in options.suites or SUITES:
        tasks, sizes = SUITES[suite]
        finished = dict(run_tasks(partial(one_seed, tasks, options.samples or sizes), seeds, jobs=options.jobs))
        report(suite, pd.DataFrame([row for index in sorted(finished) for row in finished[index]]))


if __name__ == "__main__":
    main()
