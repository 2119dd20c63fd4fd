"""Four transfers between real models, each scored in its true target, with 95% intervals over buses or seeds.

    python -m benchmarks.transfer [lake] [sepsis] [cartpole] [buses --data FOLDER] [--seeds N]

FOLDER holds rust_bus_panel.csv, bus_groups_1_to_3.csv and bus_group_8.csv (Rust, 1987). For sepsis, first run
`python cases/icu_sepsis/build.py`.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import ibe_opt as ibe
from benchmarks.sample_efficiency import with_intervals
from ibe_opt.case import build_case
from ibe_opt.data.policies import read_policy
from ibe_opt.environments.simulate import simulate_counts

CASES = Path(__file__).parents[1] / "cases"
FIRST_SEED = 1000
DEATH = 713

Methods = dict[str, dict[str, object]]
METHODS: Methods = {"source policy": {"counts": None}, "frequencies": {"method": "mle"}, "pooled": {}}


def compare(title: str, runs: Iterable[ibe.Case], methods: Methods, score: Callable, digits: int) -> None:
    """Print each method's mean `score(case, policy)` over the runs, and that of the truth's own policy."""
    rows = []
    for case in runs:
        given = {"counts": case.counts, "features": case.features}
        models = {name: ibe.estimate(case.source, **given | how).mdp for name, how in methods.items()}
        for name, model in (models | {"true model": case.truth}).items():
            rows.append({"method": name, "score": score(case, ibe.plan(model, tolerance=1e-5).policy)})
    table = with_intervals(pd.DataFrame(rows), "score", ["method"], digits)
    print(f"\n== {title}: {len(rows) // len(table)} runs ==\n{table.to_string(header=False)}")


def value(case: ibe.Case, policy: np.ndarray) -> float:
    return ibe.evaluate(case.truth, policy, tolerance=1e-5).value


def reseeded(name: str, seeds: range) -> Iterator[ibe.Case]:
    return (ibe.load_case(CASES / name, set={"seed": seed}) for seed in seeds)


def buses(folder: Path) -> None:
    def one_bus(bus: int) -> ibe.Case:
        log = {"panel": "rust_bus_panel.csv", "columns": {"id": "bus", "time": "month"}, "where": {"bus": bus}}
        models = {"source": "bus_groups_1_to_3.csv", "truth": "bus_group_8.csv"}
        return build_case({**models, "target": log, "discount": 0.9999, "initial": {"0": 1}}, folder)

    def excess_cost(case: ibe.Case, policy: np.ndarray) -> float:
        return 100 * (value(case, policy) / ibe.plan(case.truth, tolerance=1e-5).value - 1)

    fleet = pd.read_csv(folder / "rust_bus_panel.csv").query("group == 8")["bus"].unique().tolist()
    loose = {"side_information": [ibe.TotalVariation(0.7)]}
    methods = METHODS | {"frequencies, TV 0.7": loose | {"method": "mle"}, "pooled, TV 0.7": loose}
    compare("Buses, groups 1 to 3 to one of group 8, excess cost in %", map(one_bus, fleet), methods, excess_cost, 2)


def lake(seeds: range) -> None:
    compare("FrozenLake-v1, success rate 0.9 to 0.4, value", reseeded("slippery_lake.yml", seeds), METHODS, value, 4)


def sepsis(seeds: range) -> None:
    case = ibe.load_case(CASES / "icu_sepsis" / "case.yml")
    clinicians = read_policy(CASES / "icu_sepsis" / "clinicians.csv", case.source)
    logs = (simulate_counts(case.truth, np.random.default_rng(s), episodes=300, policy=clinicians) for s in seeds)
    death = (np.arange(case.source.n_states) == case.source.states.index(str(DEATH)))[:, None] * 1.0
    doses = np.array([int(action) // 5 for action in case.source.actions])
    linear = np.stack([np.hstack([death, dose * death]) for dose in doses])
    tilts = {
        "tilt on death, linear in the dose": ibe.LowDimensional(linear, shared=True),
        "tilt on death, one for each dose": ibe.LowDimensional(death, shared=np.tile(doses, (len(death), 1))),
        "tilt on death, one for each action": ibe.LowDimensional(death, shared="action"),
    }
    methods = METHODS | {name: {"side_information": [block]} for name, block in tilts.items()}
    compare("ICU-Sepsis, 300 episodes, survival", (replace(case, counts=log) for log in logs), methods, value, 4)


def cartpole(seeds: range) -> None:
    """Each seed draws the discretisation, the log and the rollouts anew."""
    cases = [
        ibe.load_case(CASES / "cartpole_length.yml", set={"seed": seed, "source.discretise.seed": seed})
        for seed in seeds
    ]

    def mean_return(case: ibe.Case, policy: np.ndarray) -> float:
        return case.simulator.rollouts(policy, episodes=20, seed=case.seed).mean

    compare("CartPole, pole length 1.0 to 0.5, return in the real environment", cases, METHODS, mean_return, 0)
    compare("The same, value in the discretised target", cases, METHODS, value, 1)


def main() -> None:
    seeded = {"lake": (lake, 200), "sepsis": (sepsis, 40), "cartpole": (cartpole, 15)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("transfers", nargs="+", choices=[*seeded, "buses"])
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int)
    options = parser.parse_args()
    if "buses" in options.transfers and options.data is None:
        parser.error("buses needs --data")
    for name in options.transfers:
        if name == "buses":
            buses(options.data)
        else:
            run, seeds = seeded[name]
            run(range(FIRST_SEED, FIRST_SEED + (options.seeds or seeds)))


if __name__ == "__main__":
    main()
