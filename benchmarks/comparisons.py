"""How often the 95% intervals of `compare` and `forecast` hold the truth, in the generated examples.

python -m benchmarks.comparisons [LOGS]
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import ibe_opt as ibe
from ibe_opt.environments.simulate import simulate_counts

CASES = Path(__file__).parents[1] / "cases"
EARLY = {"good": "wait", "fair": "repair", "poor": "repair", "critical": "rebuild"}
# The generator's shift, two policies, and the ratio.
EXAMPLES = {
    "health": (1.7, {"first": "all:usual", "second": "all:drug"}, "cost/qaly"),
    "maintenance": (2, {"first": CASES / "maintenance/practice.csv", "second": EARLY}, "spend/open_days"),
}


def true_model(source: ibe.MDP, name: str, shift: float) -> ibe.MDP:
    script = runpy.run_path(str(CASES / name / "generate.py"))
    kernel = source.kernel.toarray()
    for pair, row in script["model"](shift).items():
        kernel[source.pair(*pair), list(map(source.states.index, script["STATES"]))] = row
    return source.with_kernel(ibe.MDP.from_arrays(kernel, discount=0.5, terminal=source.terminal).kernel)


def covered(fit: ibe.Estimate, truth: ibe.MDP, policies: dict[str, object], ratio: str) -> dict[str, float]:
    found, true = (ibe.compare(each, policies, ratio=ratio).policies[1] for each in (fit, truth))
    ahead, real = (ibe.forecast(each, found.policy, 20) for each in (fit, truth))

    def holds(ours: object, theirs: object) -> float:
        return np.nan if ours.interval is None else float(ours.interval[0] <= theirs.value <= ours.interval[1])

    def within(part: str) -> float:
        bands = zip(getattr(ahead, part).values(), getattr(real, part).values(), strict=True)
        inside = [((low <= true) & (true <= high))[low < high] for (_, low, high), (true, _, _) in bands]
        return float(np.concatenate(inside).mean())

    gaps = zip(found.outcome_differences.values(), true.outcome_differences.values(), strict=True)
    shares = {"differences": np.mean([holds(*pair) for pair in gaps]), "ratio": holds(found.ratio, true.ratio)}
    return shares | {"ratio bounded": found.ratio.interval is not None} | {p: within(p) for p in ("shares", "totals")}


def main(logs: int = 100) -> None:
    rows, rng = [], np.random.default_rng(0)
    for name, (shift, policies, ratio) in EXAMPLES.items():
        source = ibe.load_case(CASES / name / "case.yml").source
        truth = true_model(source, name, shift)
        for samples in (20, 200):
            for _ in range(logs):
                fit = ibe.estimate(source, simulate_counts(truth, rng, per_pair=samples, rewards=False), jobs=1)
                rows.append({"example": name, "samples a pair": samples} | covered(fit, truth, policies, ratio))
    print(pd.DataFrame(rows).groupby(["example", "samples a pair"]).mean().round(3).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
