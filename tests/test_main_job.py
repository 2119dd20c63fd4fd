"""The shipped cases from end to end, on every solver, checked against plain value iteration.

`.ci/lowest` runs this at the lowest versions of all dependencies too.
"""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.cli.helpers import ROOT, run, run_json
from tests.solvers.readers import highs

RADIUS = 0.1
ROBUST = ("--set", f"ambiguity=[total_variation: {{radius: {RADIUS}}}]")


def robust_values(kernel, discount):
    """Nature moves `RADIUS` of each row from its best successors to its worst."""
    sign, paid = (-1, "cost") if "cost" in kernel else (1, "reward")
    states = pd.Index(kernel["state"].unique())
    rows = [
        (
            states.get_loc(state),
            states.get_indexer(row["next_state"]),
            row["probability"].to_numpy(),
            row[paid].to_numpy(),
        )
        for (state, _), row in kernel.groupby(["state", "action"])
    ]
    values, change = np.zeros(len(states)), np.inf
    while change > 1e-10 * np.abs(values).max():
        best = np.full(len(states), -np.inf)
        for state, successors, chances, payments in rows:
            outcomes = sign * payments + discount * values[successors]
            order = np.argsort(-outcomes)
            taken = np.diff(np.minimum(np.cumsum(chances[order]), RADIUS), prepend=0)
            best[state] = max(best[state], chances @ outcomes - taken @ outcomes[order] + RADIUS * outcomes.min())
        values, change = best, np.abs(best - values).max()
    return dict(zip(states, sign * values, strict=True))


@pytest.mark.parametrize("name", ["frozenlake", "pumps"])
def test_every_solver_gives_the_same_right_answer_and_exports_it(tmp_path, name):
    pytest.importorskip("cyipopt")
    case = (ROOT / f"cases/{name}.yml", *ROBUST, "--set", "discount=0.8", "--jobs", 1)
    kernels = []
    for estimator, planner in (("fast", "fast"), ("ipopt", "highs")):
        solvers = ("--set", f"solver={{estimate: {estimator}, plan: {planner}}}")
        result = run_json("solve", *case, *solvers, "--confidence", 0.95, "--out", tmp_path)
        assert result["solver"] == {"estimate": estimator, "plan": planner}
        kernels.append(
            pd.read_csv(tmp_path / "kernel.csv", dtype=dict.fromkeys(("state", "action", "next_state"), str))
        )
        assert result["values"] == approx(robust_values(kernels[-1], 0.8), rel=1e-5, abs=1e-5)
        low, high = result["lower_bound"], result["upper_bound"]
        assert low <= result["truth"]["value"] if high is None else result["truth"]["value"] <= high
        assert "</html>" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert kernels[0]["probability"].to_numpy() == approx(kernels[1]["probability"].to_numpy(), abs=1e-5)
    evaluated = run_json("evaluate", *case, "--set", "confidence=null", "--policy", tmp_path / "policy.csv")
    assert evaluated["value"] == approx(result["value"], rel=1e-4)
    state, action = next(iter(result["policy"].items()))
    run("export", *case, "--problem", "worst-case", "--pair", state, action, "-o", tmp_path / "nature.lp")
    assert highs(tmp_path / "nature.lp") == approx(result["values"][state], rel=1e-4)
    run("export", *case, "--problem", "estimate", "-o", tmp_path / "fit.nl")
    assert "total_variation" in (tmp_path / "fit.row").read_text()
