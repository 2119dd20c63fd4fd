"""How often the 95% bound holds when the target makes moves whose rewards the source does not state.

python -m benchmarks.certificate_rewards [--runs N]
"""

import argparse

import gymnasium
import numpy as np
import pandas as pd

import ibe_opt as ibe
from benchmarks.certificate import share, table
from ibe_opt.environments.simulate import simulate_counts

SAMPLES = 150
SETTINGS = [
    ("The truth's means", None),
    ("Each step's own", None),
    ("None", "worst"),
    ("None", "next_state"),
    ("None", "pair"),
    ("The truth's means", "pair"),
]


def cliff(slippery: bool, unlisted: str | None = None) -> ibe.MDP:
    kwargs = {"is_slippery": slippery}
    return ibe.MDP.from_gymnasium("CliffWalking-v1", discount=0.95, kwargs=kwargs, unlisted_rewards=unlisted)


def steps(truth: ibe.MDP, rng: np.random.Generator) -> pd.DataFrame:
    """Gymnasium's own outcomes. A fall and a step against the wall can end in one state, so rewards are noisy."""
    outcomes, rows = gymnasium.make("CliffWalking-v1", is_slippery=True).unwrapped.P, []
    for state, action in np.argwhere(truth.active.reshape(truth.available.shape)).tolist():
        listed = outcomes[state][action]
        counts = rng.multinomial(SAMPLES, [outcome[0] for outcome in listed])
        rows += [(state, action, *outcome[1:3], count) for outcome, count in zip(listed, counts, strict=True)]
    return pd.DataFrame(rows, columns=["state", "action", "next_state", "reward", "count"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs, truth, rows = parser.parse_args().runs, cliff(True), []
    for logged, unlisted in SETTINGS:
        source, held, bounds, values = cliff(False, unlisted), 0, [], []
        for run in range(runs):
            rng = np.random.default_rng(run)
            if logged == "Each step's own":
                log = steps(truth, rng)
            else:
                log = simulate_counts(truth, rng, per_pair=SAMPLES, rewards=logged != "None")
            policy = ibe.plan(ibe.estimate(source, log, jobs=1).mdp, jobs=1).policy
            bound, true = ibe.lower_bound(source, log, policy, jobs=1), ibe.evaluate(truth, policy, jobs=1)
            held += bool((bound.values <= true.values + 1e-6).all())
            bounds.append(bound.value)
            values.append(true.value)
        setting = "Not set" if unlisted is None else f"`{unlisted}`"
        rows.append([logged, setting, share(held, runs), f"{np.median(bounds):,.1f}", f"{np.median(values):,.1f}"])
    table(["Logged rewards", "`unlisted_rewards`", "Certificate holds", "Median bound", "Median true value"], rows)
    print(f"The optimum is {ibe.plan(truth).value:.1f}.")


if __name__ == "__main__":
    main()
