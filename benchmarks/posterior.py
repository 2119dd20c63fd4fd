"""The pooled estimator alone on the realistic transfers, with 95% intervals over seeds.

    python -m benchmarks.posterior [--seeds N] [--first-seed N] [--jobs N]

It prints the regret of the plain plan, with the states' coordinates and without, and how often the mean of the draws,
give or take 1.96 standard deviations, covers the true value of the source's policy.
"""

import argparse

import numpy as np
import pandas as pd

import ibe_opt as ibe
from benchmarks.sample_efficiency import with_intervals
from benchmarks.suites_realistic import LOGS, PROBLEMS, SET_ASIDE, Transfer
from ibe_opt.parallel import run_tasks

DRAWS = 30
MEASURES = {"source's policy": 2, "no coordinates": 2, "coordinates": 2, "covered": 0}


def one_seed(seed: int) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for name in PROBLEMS:
        run = Transfer(name, seed)
        for log in LOGS:
            fits = [ibe.estimate(run.source, run.log(log), features=given, jobs=1) for given in (None, run.features)]
            policies = [run.baseline, *(ibe.plan(fit.mdp, jobs=1).policy for fit in fits)]
            values = [ibe.evaluate(draw, run.baseline, jobs=1).value for draw in fits[1].draws(DRAWS, seed)]
            covered = abs(np.mean(values) - run.value(run.baseline)) <= 1.96 * np.std(values, ddof=1)
            keys = {"seed": seed, "suite": "set aside" if name in SET_ASIDE else "tuned", "problem": name}
            rows.append(keys | dict(zip(MEASURES, [*map(run.regret, policies), 100.0 * covered], strict=True)))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000, help="seeds from 1000 were not used in tuning")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    finished = dict(
        run_tasks(one_seed, range(options.first_seed, options.first_seed + options.seeds), jobs=options.jobs)
    )
    rows = pd.DataFrame([row for index in sorted(finished) for row in finished[index]])
    for by in ("problem", "suite"):
        means = rows.groupby(["seed", by], sort=False, as_index=False)[list(MEASURES)].mean()
        table = {measure: with_intervals(means, measure, [by], digits) for measure, digits in MEASURES.items()}
        print(pd.DataFrame(table).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
