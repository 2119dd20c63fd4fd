"""Jobs that start from a user's own counts or inspections, with no second model."""

import numpy as np
import pytest
from scipy.stats import beta

from tests.cli.helpers import line_of, read_csv, run, run_json, write_case, write_csv
from tests.experiments.helpers import write_experiment

ARMS = {"counts": {"usual": "usual.csv", "drug": "drug.csv"}}
BOTH = "--policy", "all:usual", "--policy", "all:drug"


def trial(folder, **keys):
    """In a year 30 of 100 die under usual care, and 10 of 50 on the drug."""
    write_csv(folder / "usual.csv", ",alive,dead", [("alive", 70, 30)])
    write_csv(folder / "drug.csv", ",alive,dead", [("alive", 40, 10)])
    write_csv(folder / "values.csv", "Arm,Price (£),Utility,Code", [("usual", 100, 1, 7), ("drug", 300, 1, 8)])
    columns = {"action": "Arm", "cost": "Price (£)", "qaly": "Utility", "Code": None}
    case = {"source": ARMS, "outcomes": {"table": "values.csv", "columns": columns}, "terminal": ["dead"]}
    case |= {"objective": {"qaly": 10_000, "cost": -1}, "discount": 1, "horizon": 2, "initial": "alive"}
    return write_case(folder, **(case | keys))


def bridges(folder, source=(), **keys):
    """A wide panel whose work is blank unless there was some."""
    rows = [(f"b{at}", "good", "good", "poor", "", "") for at in range(8)]
    rows += [("b8", "poor", "good", "good", "fix", ""), ("b9", "poor", "poor", "", "", "")]
    write_csv(folder / "wide.csv", "id,Deck 2020,Deck 2021,Deck 2022,Work 2020,Work 2021", rows)
    panel = {"panel": "wide.csv", "columns": {"state": "Deck", "action": "Work"}, **dict(source)}
    return write_case(folder, **({"source": panel, "discount": 0.9} | keys))


def test_outcomes_are_renamed_or_ignored_by_columns(tmp_path):
    usual, drug = run_json("compare", trial(tmp_path), *BOTH, "--ratio", "cost/qaly")["policies"]
    assert list(usual["outcomes"]) == ["cost", "qaly"]
    assert drug["ratio"]["value"] == pytest.approx((300 * 1.8 - 100 * 1.7) / 0.1)


def test_a_source_of_counts_has_the_bands_of_their_beta_distribution(tmp_path):
    found = run_json("forecast", trial(tmp_path, draws=2000), "--policy", "all:drug", "--steps", 1)
    band = found["bands"]["shares"]["dead"]
    assert [band["low"][1], band["high"][1]] == pytest.approx(beta(10, 40).ppf([0.025, 0.975]), abs=0.01)
    for keys in ({"draws": 0}, {"method": "mle"}):
        assert run_json("forecast", trial(tmp_path, **keys))["bands"] is None


def test_its_comparison_has_intervals_and_writes_its_draws(tmp_path):
    drug = run_json("compare", trial(tmp_path), *BOTH, "--out", tmp_path / "out")["policies"][1]
    low, high = drug["difference"]["outcomes"]["qaly"]["interval"]
    assert low < 0 < 0.2 < high
    assert len(read_csv(tmp_path / "out/draws.csv")) >= 200


def test_the_same_counts_cannot_be_the_target_too(tmp_path):
    assert "same data as the `source`" in run("solve", trial(tmp_path, target=ARMS), status=2).stderr


def test_a_sensitivity_run_of_the_case_needs_no_log_and_names_a_switch_at_any_setting(tmp_path):
    vary = {"objective.qaly": [100, 10_000], "horizon": [1, 2]}
    path = write_experiment(tmp_path, case=trial(tmp_path).name, vary=vary, methods=["case"], holdout=0, seeds=1)
    shown = run("experiment", path, "--out", tmp_path / "out", "--jobs", 1).stdout
    assert "With horizon = 2: Along objective.qaly, the policy switches between 100 and 10,000" in shown
    assert "is.sensitivity" not in (tmp_path / "out/report.html").read_text()


def test_blank_actions_are_asked_about_when_they_are_most(tmp_path):
    assert "empty, as in 18 of 19 moves" in run("check", bridges(tmp_path), status=2).output
    case = bridges(tmp_path, {"empty_action": "wait"}, initial="good")
    shares = run_json("forecast", case, "--policy", "all:wait", "--steps", 2)["shares"]
    assert shares["good"] == pytest.approx([1, 9 / 17, (9 / 17) ** 2])


def test_the_start_may_be_counted_from_a_list_of_individuals(tmp_path):
    write_csv(tmp_path / "now.csv", "state,area", [("good", 1), ("poor", 2), ("", 9), ("good", 5)])
    for count, good in ((None, 2 / 3), ("area", 6 / 8)):
        case = bridges(tmp_path, {"empty_action": "wait"}, initial={"table": "now.csv", "columns": {"count": count}})
        assert run_json("forecast", case, "--steps", 1)["shares"]["good"][0] == pytest.approx(good)


def test_a_long_run_mean_that_no_draw_moves_has_no_interval_of_rounding(tmp_path):
    moves = [("a", "a", 31), ("a", "b", 7), ("b", "b", 53), ("b", "c", 11), ("c", "c", 9)]
    write_csv(tmp_path / "log.csv", "state,next_state,count", moves)
    write_csv(tmp_path / "values.csv", "state,good,poor", [("a", 1, 0), ("b", 1, 0), ("c", 0, 1)])
    case = write_case(tmp_path, source={"log": "log.csv"}, outcomes="values.csv", objective="good", average=True)
    outcomes = run_json("compare", case)["policies"][0]["outcomes"]
    assert [outcomes[name]["interval"] for name in ("good", "poor")] == [[0, 0], [1, 1]]


def test_a_chains_forecast_shows_a_rare_default_and_no_policy(tmp_path):
    kernel = np.hstack([np.full((7, 7), 0.9993 / 7), np.full((7, 1), 0.0007)])
    write_csv(tmp_path / "m.csv", ",a,b,c,d,e,f,g,default", zip("abcdefg", *kernel.T, strict=True))
    case = write_case(tmp_path, source={"matrix": "m.csv"}, terminal=["default"], discount=0.9, initial="a")
    shown = run("forecast", case, "--steps", 2).stdout
    assert line_of(shown, "step").endswith("default") and "Policy" not in shown


def test_a_panel_that_is_also_the_episodes_has_each_note_once(tmp_path):
    write_csv(tmp_path / "costs.csv", "state,cost", [("good", 0), ("poor", 1)])
    case = bridges(tmp_path, {"empty_action": "wait"}, costs="costs.csv")
    notes = run_json("evaluate", case, "--policy", "all:wait", "--episodes", tmp_path / "wide.csv")["notes"]
    assert sum("wide panel" in note for note in notes) == 1
