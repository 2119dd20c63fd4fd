import json
import re

import pytest
from pytest import approx

from tests.cli.helpers import BOUND, ROBUST, ROOT, chain, gamble, line_of, run, run_json, write_case, write_csv


def test_json_has_the_fixed_keys(tmp_path):
    result = run_json("solve", gamble(tmp_path))
    assert result.pop("error_bound") <= 1e-6
    assert result == {
        "value": approx(1),
        "values": approx({"done": 0, "lost": 0, "start": 1, "won": 0}),
        "policy": {"start": "safe"},
        "objective": "reward",
        "robust": False,
        "method": "mle",
        "solver": {"estimate": "fast", "plan": "fast"},
        "oracle": False,
        "truth": approx({"value": 1, "optimal_value": 1, "regret": 0}, abs=1e-6),
        "lower_bound": None,
        "upper_bound": None,
        "certificate": None,
        "notes": [],
    }


def test_the_summary_names_the_method_the_values_and_the_changed_decision(tmp_path):
    summary = run("solve", gamble(tmp_path)).stdout
    assert line_of(summary, "Log") == "10 transitions from 1 of 2 state-action pairs (50%), a median of 10 each"
    assert line_of(summary, "Method") == "mle, solver fast"
    assert line_of(summary, "Estimated value") == "1 (in the estimate)"
    assert line_of(summary, "True value") == "1 (optimum 1, regret 0)"
    assert line_of(summary, "start") == "safe risky 1 0"


def test_a_fixed_radius_is_never_called_a_guarantee(tmp_path):
    result = run("solve", gamble(tmp_path, **BOUND, **ROBUST))
    assert line_of(result.stdout, "Worst-case value").startswith("1.2 (over the ambiguity")
    assert "cannot move 1 pair" in line_of(result.stdout, "Planning")
    assert not re.search("guarantee|certif", result.output, re.IGNORECASE)


def test_a_certificate_comes_with_its_assumptions(tmp_path):
    path = gamble(tmp_path, paid="cost", wins=200, losses=800, confidence=0.99)
    result, summary = run_json("solve", path), run("solve", path).stdout
    assert (
        line_of(summary, "Certified upper bound")
        == f"{result['upper_bound']:.6g} (on the cost in the target, at 99% confidence)"
    )
    assert all(assumption in summary for assumption in result["certificate"]["assumptions"])


def test_the_summary_marks_an_oracle(tmp_path):
    path = gamble(tmp_path, side_information=[{"total_variation": {"radius": "oracle"}}])
    assert "true target" in line_of(run("solve", path).stdout, "Oracle")


def test_notes_go_to_standard_error(tmp_path):
    result = run("solve", gamble(tmp_path, wins=200, losses=800, **BOUND), "--json")
    (note,) = json.loads(result.stdout)["notes"]
    assert "State start, action risky: the log contradicts total_variation" in note
    assert result.stderr == f"Note: {note}\n"


def test_the_summary_says_that_no_rewards_were_given(tmp_path):
    write_csv(tmp_path / "source.csv", "state,next_state,probability", [("a", "a", 1)])
    summary = run("solve", write_case(tmp_path, source="source.csv", discount=0.5)).stdout
    assert line_of(summary, "Model").endswith("every reward is 0")


def test_a_markov_chain_shows_costs_and_no_decisions(tmp_path):
    summary = run("solve", chain(tmp_path)).stdout
    assert line_of(summary, "State") == "Cost"
    # Ill costs 4 / (1 − 0.5), so well costs (1 + 0.5 · 0.25 · 8) / (1 − 0.5 · 0.75).
    assert (line_of(summary, "ill"), line_of(summary, "well")) == ("8.0", "3.2")


def test_set_overrides_and_removes_keys(tmp_path):
    path = gamble(tmp_path, **BOUND)
    assert run_json("solve", path, "--set", "side_information.0.total_variation.radius=1e-1")["value"] == approx(2.1)
    assert run_json("solve", path, "--set", "target=null", "--jobs", "1")["value"] == approx(2.4)


@pytest.mark.parametrize("solvers", [{"estimate": "fast", "plan": "fast"}, {"estimate": "ipopt", "plan": "highs"}])
def test_a_plugins_block_is_solved_by_every_solver(tmp_path, solvers):
    pytest.importorskip("cyipopt")
    (plugin := tmp_path / "floor.py").write_text(
        "from dataclasses import dataclass\n"
        "import pyomo.environ as pyo\n"
        "import ibe_opt as ibe\n"
        "@dataclass(frozen=True)\n"
        "class Keeps(ibe.SideInformation):\n"
        "    share: float\n"
        "    def build(self, block, q, row):\n"
        "        block.floor = pyo.Constraint(q.index_set(), rule=lambda _, j: q[j] >= self.share * row.center[j])\n"
    )
    path = gamble(
        tmp_path, side_information=[{"keeps": {"share": 0.75}}], ambiguity=[{"keeps": {"share": 0.9}}], solver=solvers
    )
    result = run_json("solve", path, "--plugin", plugin)
    assert result["solver"] == solvers
    assert result["value"] == approx(3 * 0.8 * 0.75 * 0.9, abs=1e-5)
    assert "keeps" in run("solve", path, status=2).stderr


def test_labels_reach_the_terminal_as_text(tmp_path):
    names = {"start": "[bold red]=1+1[/]", "safe": "<b>x</b>\x1b[2J", "risky": "日本\nx"}
    path = gamble(tmp_path, names=names)
    assert line_of(run("solve", path).stdout, names["start"]) == r"<b>x</b>\x1b[2J 日本\nx 1 0"
    assert run_json("solve", path)["policy"] == {names["start"]: names["safe"]}


def test_a_long_policy_shows_its_largest_changes_or_else_its_first_states():
    arguments = ("solve", ROOT / "cases/taxi.yml", "--set", "solver=null", "--set", "ambiguity=null")
    new, old = (run_json(*arguments, *more)["policy"] for more in ((), ("--set", "target=null")))
    *rows, last = run(*arguments).stdout.splitlines()[-21:]
    assert last.startswith(f"… and {sum(new[state] != old[state] for state in new) - 20} more.")
    assert all((was, now) == (old[state], new[state]) for state, was, _, now, *_ in map(str.split, rows))
    gains = [float(row.split()[-1]) for row in rows]
    assert gains == sorted(gains, reverse=True)
    assert run(*arguments, "--set", "target=null").stdout.splitlines()[-1].startswith("… and 88 more.")


def test_a_discretised_truth_is_also_scored_in_the_real_environment(tmp_path):
    model = {"gymnasium": "CartPole-v1", "discretise": {"bins": [1, 1, 4, 4], "samples": 30}}
    path = write_case(tmp_path, source=model, truth=model, discount=0.95, rollouts=4)
    rollouts = run_json("solve", path)["truth"]["rollouts"]
    assert rollouts["episodes"] == 4
    # CartPole pays 1 a step, and pushing one way topples it within 11.
    assert rollouts["mean_return"] == rollouts["mean_length"] > 11
    assert line_of(run("solve", path).stdout, "Real environment").startswith(
        f"mean return {rollouts['mean_return']:.1f}"
    )


def test_a_cluster_that_nothing_would_run_on_gets_a_note(tmp_path):
    (note,) = run_json("solve", gamble(tmp_path, target=None), "--scheduler", "unused")["notes"]
    assert note.startswith("`scheduler` is not used")


def test_the_confidence_option_is_the_cases_key(tmp_path):
    path = gamble(tmp_path, confidence=0.5)
    result = run_json("solve", path, "--confidence", "0.9")
    assert result["certificate"]["confidence"] == 0.9
    assert result == run_json("solve", path, "--set", "confidence=0.9")
