"""An experiment that varies a key without a truth."""

import json
import sqlite3
from contextlib import closing

import pytest

import ibe_opt as ibe
from tests.cli.helpers import gamble, read_csv, run, write_case, write_csv
from tests.experiments.helpers import gamble_experiment, write_experiment

POOLED = {"truth": None, "method": None, "draws": 40, "wins": 10, "losses": 90}
RADIUS = "side_information.total_variation.radius"


def patience(folder, **keys):
    """`now` pays 1 and ends. `later` pays 2 one step on, so it wins above a discount of a half."""
    rows = [("start", "now", "done", 1, 1), ("start", "later", "wait", 1, 0), ("wait", "now", "done", 1, 2)]
    write_csv(folder / "source.csv", "state,action,next_state,probability,reward", rows)
    return write_case(folder, source="source.csv", discount=0.9, terminal=["done"], initial="start", **keys).name


def test_without_a_log_the_planned_value_and_the_switch_are_those_of_hand_arithmetic(tmp_path):
    path = write_experiment(tmp_path, case=patience(tmp_path), vary={"discount": [0.8, 0.2, 0.6, 0.4]})
    shown = run("experiment", path, "--out", tmp_path / "out", "--jobs", 1).stdout
    assert "switches between 0.4 and 0.6" in shown and "start: now → later" in shown and "seeds" not in shown
    rows = read_csv(tmp_path / "out/sensitivity.csv")
    assert [float(row["planned_value"]) for row in rows] == pytest.approx([1.6, 1, 1.2, 1])
    assert {row["value_low"] for row in rows} == {""}
    (switch,) = read_csv(tmp_path / "out/switches.csv")
    names = ("key", "previous", "discount", "state", "previous_action", "action")
    assert [switch[name] for name in names] == ["discount", "0.4", "0.6", "start", "now", "later"]
    assert [path.name for path in (tmp_path / "out").glob("*.png")] == ["sensitivity_discount.png"]


def test_with_a_log_each_row_is_what_solve_says_whatever_the_seeds(tmp_path):
    bound = {"side_information": [{"total_variation": {"radius": 1}}]}
    path = gamble_experiment(tmp_path, POOLED | bound, vary={RADIUS: [0.1, 0.9]}, seeds=[5, 6])
    results = ibe.run_experiment(path, jobs=1)
    rows = results.sensitivity().query("method == 'case'")
    for radius, row in zip((0.1, 0.9), rows.itertuples(), strict=True):
        solution = ibe.solve(ibe.load_case(tmp_path / "case.yml", set={RADIUS: radius}))
        decision = solution.decision
        figures = [solution.value, decision.value, *decision.value_interval, decision.gain]
        assert [row.planned_value, row.value, row.value_low, row.value_high, row.gain] == pytest.approx(figures)
    assert results.switches()[["method", "previous_action", "action"]].to_numpy().tolist() == [
        ["case", "risky", "safe"]
    ]
    assert len(results.to_frame()) == 8


def test_only_the_draws_interval_is_shaded_or_named_for_the_value(tmp_path):
    path = gamble_experiment(
        tmp_path, POOLED, vary={"discount": [0.5, 0.9]}, methods=["case"], seeds=3, figures=["held_out"]
    )
    results = ibe.run_experiment(path, jobs=1)
    assert "planned_value_seeds_low" in results.summary() and "planned_value_low" not in results.summary()

    def bands(name):
        return [each for each in results.plot(name).axes[0].collections if "FillBetween" in type(each).__name__]

    assert not bands("held_out")
    (band,), rows = bands("sensitivity_discount"), results.sensitivity()
    heights = band.get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == pytest.approx((rows["value_low"].min(), rows["value_high"].max()))


def test_a_likelihood_that_the_key_cannot_move_is_not_drawn(tmp_path):
    path = gamble_experiment(tmp_path, {"truth": None}, vary={"discount": [0.5, 0.9]}, seeds=2)
    ibe.run_experiment(path, tmp_path / "out", jobs=1)
    assert [path.name for path in (tmp_path / "out").glob("*.png")] == ["sensitivity_discount.png"]


def test_a_varied_limit_gives_outcomes_and_prices_and_one_that_cannot_be_met_fails_alone(tmp_path):
    # `risky` is worth 2.4 against 1, and spends 3 against 1: each unit of the budget buys 0.7.
    write_csv(tmp_path / "spend.csv", "action,spend", [("safe", 1), ("risky", 3)])
    case = {"truth": None, "target": None, "outcomes": "spend.csv", "limits": {"spend": {"at_most": 2}}}
    path = gamble_experiment(tmp_path, case, vary={"limits.spend.at_most": [0.5, 1.5, 2, 4]})
    results = ibe.run_experiment(path, jobs=1)
    rows = results.sensitivity()
    assert rows["error"].notna().tolist() == [True, False, False, False]
    assert rows["planned_value"][1:].tolist() == pytest.approx([1.35, 1.7, 2.4])
    assert rows["outcomes.spend"][1:].tolist() == pytest.approx([1.5, 2, 3])
    assert rows["limits.spend.price"][1:].tolist() == pytest.approx([0.7, 0.7, 0])
    assert results.switches()["action"].tolist() == ["risky"]


def test_with_a_truth_a_policy_that_breaks_a_limit_is_marked(tmp_path):
    # `risky` loses 2 times of 10 in the source and 3 of 4 in the truth, where `safe` is best.
    write_csv(tmp_path / "losses.csv", "next_state,losses", [("lost", 1), ("won", 0), ("done", 0)])
    case = {"outcomes": "losses.csv", "limits": {"losses": {"at_most": 0.1}}}
    results = ibe.run_experiment(gamble_experiment(tmp_path, case, methods=["source", "vanilla"]), jobs=1)
    rows = results.to_frame()
    assert rows["value"].tolist() == pytest.approx([0.5 + 0.5 * 0.75, 1])
    assert rows["limits_kept"].tolist() == [0, 1] and "source breaks a limit" in results.notes[-1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "needs data, or a key to `vary`"),
        ({"vary": {"discount": [0.2, 0.8]}, "methods": ["pooled"]}, "pooled needs data"),
        ({"vary": {"discount": [0.2, 0.8]}, "samples": [5]}, "`samples` needs data"),
    ],
)
def test_without_a_log_what_needs_one_is_refused(tmp_path, keys, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.run_experiment(write_experiment(tmp_path, case=patience(tmp_path), **keys), jobs=1)


def test_an_interrupted_run_finishes_its_sensitivity(tmp_path):
    path = write_experiment(tmp_path, case=gamble(tmp_path, **POOLED).name, vary={"discount": [0.5, 0.9]}, seeds=1)
    whole = ibe.run_experiment(path, tmp_path / "out", jobs=1).sensitivity()
    with closing(sqlite3.connect(tmp_path / "out/progress.sqlite")) as journal, journal:
        last = json.loads((tmp_path / "out/run.json").read_text())["tasks"] - 1
        journal.execute("DELETE FROM tasks WHERE position = ?", (last,))
    assert ibe.run_experiment(path, tmp_path / "out", jobs=1).sensitivity().equals(whole)
