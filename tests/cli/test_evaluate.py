import pytest
from pytest import approx

from tests.cli.helpers import ROBUST, chain, gamble, line_of, run, run_json, write_csv

EPISODES = "episode,step,state,action,reward,next_state,terminated,propensity"


def policy(folder, *rows, header="state,action"):
    return "--policy", write_csv(folder / "policy.csv", header, rows)


def episodes(folder, header=EPISODES):
    """Forty episodes of a fair coin's choices, in which `risky` wins 5 times of 20."""
    outcomes = [("safe", 1, "done")] * 20 + [("risky", 3, "won")] * 5 + [("risky", 0, "lost")] * 15
    rows = [(number, 0, "start", *outcome, True, 0.5) for number, outcome in enumerate(outcomes)]
    return "--episodes", write_csv(folder / "episodes.csv", header, rows)


def test_a_policy_is_valued_in_the_estimate_and_in_the_truth(tmp_path):
    arguments = ("evaluate", gamble(tmp_path), *policy(tmp_path, ("start", "risky")))
    result = run_json(*arguments)
    assert (result["value"], result["method"]) == (approx(0.6), "mle")
    assert result["truth"] == approx({"value": 0.75, "optimal_value": 1, "regret": 0.25})
    assert line_of(run(*arguments).stdout, "True value") == "0.75 (optimum 1, regret 0.25)"


def test_a_random_policy_meets_the_worst_case_in_costs(tmp_path):
    mixed = policy(tmp_path, ("start", "risky", 0.25), ("start", "safe", 0.75), header="state,action,probability")
    result = run_json("evaluate", gamble(tmp_path, paid="cost", **ROBUST), *mixed)
    assert result["value"] == approx(0.25 * 3 * 0.3 + 0.75)
    assert result["truth"]["regret"] == approx(0.75 * (1 - 0.75))


def test_a_policy_fixed_before_the_log_is_certified_more_tightly(tmp_path):
    path = gamble(tmp_path, wins=200, losses=800)
    arguments = ("evaluate", path, *policy(tmp_path, ("start", "risky")), "--confidence", "0.9")
    assert 0.4 < run_json(*arguments)["lower_bound"] < run_json(*arguments, "--no-policy-from-log")["lower_bound"] < 0.6


def test_a_wrong_policy_is_refused_with_its_line(tmp_path):
    result = run("evaluate", gamble(tmp_path), *policy(tmp_path, ("start", "riksy")), status=2)
    assert "policy.csv, line 2" in result.stderr


def test_episodes_need_no_target(tmp_path):
    arguments = ("evaluate", gamble(tmp_path, target=None), *policy(tmp_path, ("start", "risky")), *episodes(tmp_path))
    result = run_json(*arguments)
    low, high = result["interval"]
    assert (result["estimator"], result["confidence"], result["oracle"]) == ("doubly_robust", 0.95, False)
    assert low < result["truth"]["value"] < high
    assert result["plug_in"] == approx(0.75)
    assert line_of(run(*arguments).stdout, "95% interval") == f"{low:.6g} to {high:.6g} (t)"


def test_the_estimator_the_interval_and_the_columns_can_be_chosen(tmp_path):
    logged = episodes(tmp_path, EPISODES.replace("episode", "patient"))
    arguments = ("evaluate", gamble(tmp_path, **ROBUST), *policy(tmp_path, ("start", "risky")), *logged)
    choices = ("--estimator", "importance_sampling", "--interval", "bootstrap", "--confidence", "0.8")
    result = run_json(*arguments, *choices, "--columns", "episode=patient")
    assert (result["value"], result["interval_method"], result["confidence"]) == (
        approx(5 * 2 * 3 / 40),
        "bootstrap",
        0.8,
    )
    assert any("`ambiguity`" in note for note in result["notes"])
    assert run_json(*arguments, *choices, "--columns", "episode=patient", "--where", "action=risky")["episodes"] == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--interval", "t"), "Add --episodes"), (("--columns", "id"), "NAME=VALUE"), (("--confidence", "95"), "0<x<1")],
)
def test_a_misplaced_option_is_refused(tmp_path, options, message):
    assert message in run("evaluate", gamble(tmp_path), *policy(tmp_path, ("start", "safe")), *options, status=2).stderr


def test_the_truth_is_scored_from_where_the_episodes_start(tmp_path):
    # From `initial` it would be half as much, since `done` is worth 0.
    path = gamble(tmp_path, initial={"start": 0.5, "done": 0.5})
    result = run_json("evaluate", path, *policy(tmp_path, ("start", "risky")), *episodes(tmp_path))
    assert result["truth"] == approx({"value": 0.75, "optimal_value": 1, "regret": 0.25})


def test_the_truth_starts_as_the_episodes_of_the_chosen_domain(tmp_path):
    path = chain(tmp_path, truth="source.csv")
    rows = [(1, "ill", "ill", "target"), (2, "ill", "ill", "target"), (3, "well", "ill", "source")]
    logged = write_csv(tmp_path / "episodes.csv", "episode,state,next_state,domain", rows)
    result = run_json("evaluate", path, *policy(tmp_path, ("well", 0), ("ill", 0)), "--episodes", logged)
    assert result["truth"]["value"] == approx(4 / (1 - 0.5)) == result["value"]


def test_a_column_named_twice_in_where_matches_either_value(tmp_path):
    arguments = ("evaluate", gamble(tmp_path), *policy(tmp_path, ("start", "risky")), *episodes(tmp_path))
    assert run_json(*arguments, "--where", "next_state=won", "--where", "next_state=lost")["episodes"] == 20


def test_an_estimator_without_an_interval_prints_none(tmp_path):
    arguments = ("evaluate", gamble(tmp_path), *policy(tmp_path, ("start", "risky")), *episodes(tmp_path))
    arguments += ("--estimator", "per_decision")
    shown = run(*arguments)
    assert run_json(*arguments)["interval"] is None
    assert "% interval" not in shown.stdout and "There is no interval" in shown.stderr


def test_missing_cells_can_be_spelt(tmp_path):
    rows = [(1, "start", "safe", "done"), (2, "start", "safe", "done"), (3, "start", "unknown", "done")]
    logged = write_csv(tmp_path / "episodes.csv", "episode,state,action,next_state", rows)
    arguments = ("evaluate", gamble(tmp_path), *policy(tmp_path, ("start", "safe")), "--episodes", logged)
    assert "line 4" in run(*arguments, status=2).stderr
    assert run_json(*arguments, "--missing", "unknown")["episodes"] == 2


def test_a_column_can_be_done_without_but_not_mapped_twice(tmp_path):
    logged = episodes(tmp_path, EPISODES.replace("terminated", "ward"))
    arguments = ("evaluate", gamble(tmp_path), *policy(tmp_path, ("start", "risky")), *logged)
    assert "ward" in run(*arguments, status=2).stderr
    assert run_json(*arguments, "--columns", "terminated=")["truncated"] == 0
    assert "several headers" in run(*arguments, "--columns", "step=ward", "--columns", "step=step", status=2).stderr
