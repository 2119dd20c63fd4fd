"""How well `decide` and `collect` do on the realistic transfers, with 95% intervals over seeds.

    python -m benchmarks.decisions [suite] [collect] [lake] [buses --data FOLDER] [--old CLONE] [--seeds N]

CLONE is a checkout of version 0.1.0, whose estimator then runs on the same logs. The rivals' settings are chosen in
hindsight, as the best on the very runs that are reported: once for all problems, and once for each.
Regret is 0 for the optimal policy and 100 for the uniformly
random one; widths are in the same points. FOLDER holds the files that `benchmarks.transfer` names.
"""

import argparse
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import ibe_opt as ibe
from benchmarks.sample_efficiency import ratio, with_intervals
from benchmarks.suites_realistic import LOGS, PROBLEMS, TUNED, Transfer, transfer
from ibe_opt import entries
from ibe_opt.case import build_case
from ibe_opt.experiments.safe_improvement import DirichletShrinkage, Spibb
from ibe_opt.parallel import run_tasks
from ibe_opt.parts.logged import LoggedRewards, carrying
from ibe_opt.planning import action_values

CASES = Path(__file__).parents[1] / "cases"
RIVALS = {
    "SPIBB": [Spibb(*keys) for keys in product((1, 3, 10, 20), (0, 10, 50, 200))],
    "Dirichlet": [DirichletShrinkage(strength) for strength in (1, 3, 10, 20, 50, 150, 500)],
}
CHANCE_BANDS = (0, 0.6, 0.8, 0.95, 1)
# Samples for each pair, on average, after each round.
ADVISED, EVEN = (2, 4, 8, 16), (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 144)
_OLD_ESTIMATOR = """
import pickle, sys, ibe_opt as ibe
assert not hasattr(ibe, "decide"), "--old is not version 0.1.0"
kernels = [
    ibe.estimate(ibe.MDP.from_arrays(kernel, discount=0.5, terminal=terminal), counts, jobs=1).mdp.kernel
    for kernel, terminal, counts in pickle.load(sys.stdin.buffer)
]
pickle.dump(kernels, sys.stdout.buffer)
"""

Rows = list[dict[str, Any]]


def old_policies(clone: Path | None, cases: Sequence[ibe.Case]) -> list[dict[str, Any]]:
    """For each case, the plan in 0.1.0's estimate. Only its kernel is used, which does not depend on the rewards."""
    if clone is None:
        return [{}] * len(cases)
    given = pickle.dumps([(case.source.kernel, case.source.terminal, csr_array(case.counts)) for case in cases])
    done = subprocess.run([sys.executable, "-c", _OLD_ESTIMATOR], cwd=clone, input=given, stdout=-1, check=True)
    models = (case.source.with_kernel(kernel) for case, kernel in zip(cases, pickle.loads(done.stdout), strict=True))
    return [{"0.1.0": ibe.plan(model, jobs=1).policy} for model in models]


def policies_of(case: ibe.Case, seed: int) -> tuple[ibe.Decision, dict[str, Any]]:
    fit = ibe.estimate(case.source, case.counts, features=case.features, jobs=1)
    decision = ibe.decide(fit, seed=seed, jobs=1)
    plain = ibe.plan(fit.mdp, jobs=1).policy
    return decision, {"baseline": decision.baseline, "caution 0": plain, "decide": decision.policy}


def suite_runs(clone: Path | None, seed: int) -> Rows:
    runs = [(name, kind, transfer(name, seed)) for name in PROBLEMS for kind in LOGS]
    logs = [run.log(kind) for _, kind, run in runs]
    cases = [
        ibe.Case(run.source.with_logged(log.rewards), log, features=run.features, baseline=run.baseline)
        for (_, _, run), log in zip(runs, logs, strict=True)
    ]
    rows = []
    for (name, kind, run), case, old in zip(runs, cases, old_policies(clone, cases), strict=True):
        decision, policies = policies_of(case, seed)
        for rival in (rival for settings in RIVALS.values() for rival in settings):
            fitted = rival.fit(ibe.Trial(case, np.random.default_rng(seed)))
            policies[repr(rival)] = ibe.plan(fitted, jobs=1).policy if isinstance(fitted, ibe.MDP) else fitted
        regrets = {method: run.regret(policy) for method, policy in (policies | old).items()}
        rows.append({"seed": seed, "problem": name, "log": kind, **regrets, **_honesty(run, decision)})
    return rows


def _honesty(run: Transfer, decision: ibe.Decision) -> dict[str, Any]:
    truth, point = run.truth, abs(run.best - run.random) / 100
    own = ibe.evaluate(truth, decision.policy, jobs=1)
    gain, slack = truth.sign * (own.value - run.value(run.baseline)), 1e-4 * point
    changed = np.flatnonzero(~np.isnan(decision.chance_better))
    worth = truth.sign * action_values(truth, own.values)
    edges = worth[changed, decision.policy[changed]] - worth[changed, run.baseline[changed]]
    row = {"chances": decision.chance_better[changed], "right": (np.sign(edges) * (abs(edges) > 1e-6 * point) + 1) / 2}
    for name, true, (low, high) in (
        ("gain", gain, decision.gain_interval),
        ("value", own.value, decision.value_interval),
    ):
        row |= {f"{name} covered": 100.0 * (low - slack <= true <= high + slack), f"{name} width": (high - low) / point}
    return row | {"claimed": decision.gain / point, "delivered": gain / point, "switches": decision.switches}


def report_suite(part: str, runs: pd.DataFrame) -> None:
    best = {name: runs[list(map(repr, settings))].mean().idxmin() for name, settings in RIVALS.items()}
    for name, settings in RIVALS.items():
        own_best = runs.groupby("problem")[list(map(repr, settings))].transform("mean").idxmin(axis=1)
        runs = runs.assign(**{f"{name}, by problem": [runs.at[row, column] for row, column in own_best.items()]})
    rivals = [*best.values(), *(f"{name}, by problem" for name in RIVALS)]
    methods = [name for name in ("baseline", "0.1.0", *rivals, "caution 0", "decide") if name in runs]
    long = runs.melt(["seed", "baseline"], methods[1:], "method", "regret")
    long["over 1 point worse, %"] = 100.0 * (long["regret"] > long["baseline"] + 1)
    by_seed = long.groupby(["seed", "method"], sort=False, as_index=False).mean()
    table = pd.DataFrame({name: with_intervals(by_seed, name, ["method"], 2) for name in long.columns[-2:]})
    means = runs.drop(columns=["problem", "log", "chances", "right"]).groupby("seed").mean()
    table["decide's regret ÷ this"] = [ratio(means["decide"], means[method]) for method in table.index]
    print(f"\n== {part}: {len(runs):,} runs, baseline's regret {runs['baseline'].mean():.2f} ==\n{table.to_string()}")
    honesty = means[["gain covered", "value covered", "claimed", "delivered"]].melt(var_name="measure")
    print(with_intervals(honesty, "value", ["measure"], 2).to_string(header=False))
    switched = runs[runs["switches"]]
    print(f"Median widths: gain {runs['gain width'].median():.1f}, value {runs['value width'].median():.1f}")
    print(
        f"In the {len(switched):,} runs that switch, the gain is covered in {switched['gain covered'].mean():.1f}%, "
        f"at a median width of {switched['gain width'].median():.1f}"
    )
    changes = runs[["seed", "chances", "right"]].explode(["chances", "right"]).dropna().astype(float)
    changes["rated"] = pd.cut(changes["chances"], CHANCE_BANDS).astype(str)
    bands = changes.groupby(["rated", "seed"], as_index=False).mean()
    calibration = {name: with_intervals(bands, name, ["rated"], 2) for name in ("chances", "right")}
    print(pd.DataFrame(calibration | {"changes": changes.groupby("rated").size()}).to_string())
    summary = dict.fromkeys([*methods, "gain covered", "value covered"], "mean")
    summary |= dict.fromkeys(["gain width", "value width"], "median")
    for key in ("problem", "log"):
        table = runs.groupby(key, sort=False).agg(summary).rename(columns={text: name for name, text in best.items()})
        print(table.round(1).to_string())


def sampled(truth: ibe.MDP, wanted: np.ndarray, rng: np.random.Generator) -> csr_array:
    kernel, counts = truth.kernel, np.zeros(truth.kernel.nnz)
    for pair in np.flatnonzero(wanted):
        row = slice(*kernel.indptr[pair : pair + 2])
        counts[row] = rng.multinomial(wanted[pair], kernel.data[row] / kernel.data[row].sum())
    return entries.with_data(kernel, counts)


def collection_runs(seed: int) -> Rows:
    """Both ways start from the same one sample of each pair, and are scored by the plan in the estimate."""
    rows = []
    for number, name in enumerate(PROBLEMS):
        run = transfer(name, seed)
        active = run.truth.active.astype(int)

        def fitted(counts: csr_array, run: Transfer = run) -> ibe.Estimate:
            seen = entries.selected(counts, counts.data > 0)
            logged = LoggedRewards.exact(entries.with_data(seen, run.truth.rewards.on(seen)), run.truth.minimises)
            return ibe.estimate(run.source, carrying(seen.copy(), logged), features=run.features, jobs=1)

        for way, sizes in (("advised", ADVISED), ("even", EVEN)):
            rng = np.random.default_rng([seed, number])
            fit = fitted(counts := sampled(run.truth, active, rng))
            for before, size in zip((1, *sizes), sizes, strict=False):
                wanted = (size - before) * active
                if way == "advised":
                    wanted = ibe.collect(fit, int(wanted.sum()), seed, jobs=1).ravel()
                counts = entries.with_data(counts, counts.data + sampled(run.truth, wanted, rng).data)
                regret = run.regret(ibe.plan((fit := fitted(counts)).mdp, jobs=1).policy)
                rows.append({"seed": seed, "problem": name, "way": way, "samples": size, "regret": regret})
    return rows


def report_collection(part: str, runs: pd.DataFrame) -> None:
    by_seed = runs.pivot_table("regret", "seed", ["way", "samples"])
    print(f"\n== {part}: mean regret by samples a pair ==\n{by_seed.mean().unstack().round(2).to_string()}")

    def worth(means: pd.Series) -> np.ndarray:
        """The even samples that reach the same regret, over the advised ones. It cannot pass the last of `EVEN`."""
        curve = np.log(np.minimum.accumulate(means["even"].to_numpy()))
        return np.exp(np.interp(-np.log(means["advised"].to_numpy()), -curve, np.log(EVEN))) / ADVISED

    rng = np.random.default_rng(0)
    resampled = np.array([worth(by_seed.sample(frac=1, replace=True, random_state=rng).mean()) for _ in range(500)])
    for size, times, column in zip(ADVISED, worth(by_seed.mean()), resampled.T, strict=True):
        low, high = np.quantile(column, [0.025, 0.975])
        print(f"{size} advised samples a pair are worth {times:.1f} ({low:.1f} to {high:.1f}) times as many even ones")


def real_transfer(title: str, cases: Sequence[ibe.Case], clone: Path | None, score: Callable, digits: int) -> None:
    rows = []
    for case, old in zip(cases, old_policies(clone, cases), strict=True):
        decision, policies = policies_of(case, case.seed)
        values = {name: ibe.evaluate(case.truth, policy, jobs=1).value for name, policy in (old | policies).items()}
        best, (low, high) = ibe.plan(case.truth, jobs=1).value, decision.value_interval
        scores = {name: score(value, best) for name, value in values.items()}
        paired = {"decide − 0.1.0": scores["decide"] - scores["0.1.0"]} if old else {}
        rows.append(scores | paired | {"value covered": 1.0 * (low <= values["decide"] <= high)})
    table = with_intervals(pd.DataFrame(rows).melt(var_name="method"), "value", ["method"], digits)
    print(f"\n== {title}: {len(cases)} runs ==\n{table.to_string(header=False)}")


def buses(folder: Path) -> list[ibe.Case]:
    models = {"source": "bus_groups_1_to_3.csv", "truth": "bus_group_8.csv", "discount": 0.9999, "initial": {"0": 1}}
    panel = {"panel": "rust_bus_panel.csv", "columns": {"id": "bus", "time": "month"}}
    fleet = pd.read_csv(folder / panel["panel"]).query("group == 8")["bus"].unique().tolist()
    return [build_case({**models, "target": panel | {"where": {"bus": bus}}}, folder) for bus in fleet]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["suite", "collect", "lake", "buses"])
    parser.add_argument("--old", type=Path, metavar="CLONE")
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, default=20, help="ten times as many for the lake")
    parser.add_argument("--first-seed", type=int, default=4000, help="seeds from 4000 were not used in tuning")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    if "buses" in options.parts and options.data is None:
        parser.error("buses needs --data")
    first, seeds = options.first_seed, options.seeds
    for name in options.parts:
        if name == "buses":
            excess = lambda value, best: 100 * (value / best - 1)  # noqa: E731
            real_transfer("Buses, excess cost in %", buses(options.data), options.old, excess, 2)
        elif name == "lake":
            lakes = [ibe.load_case(CASES / "slippery_lake.yml", set={"seed": first + at}) for at in range(10 * seeds)]
            real_transfer("FrozenLake, value", lakes, options.old, lambda value, best: value, 4)
        else:
            task = partial(suite_runs, options.old) if name == "suite" else collection_runs
            finished = dict(run_tasks(task, range(first, first + seeds), jobs=options.jobs))
            runs = pd.DataFrame([row for index in sorted(finished) for row in finished[index]])
            is_tuned = runs["problem"].isin(TUNED)
            for part, chosen in (("Tuned", runs[is_tuned]), ("Set aside", runs[~is_tuned]), ("All", runs)):
                (report_suite if name == "suite" else report_collection)(part, chosen)


if __name__ == "__main__":
    main()
