"""`solve`, `evaluate`, `explain` and `collect` under the default method, on the gamble of `helpers`."""

import re

import numpy as np
import pytest

import ibe_opt as ibe
from tests.cli.helpers import BOUND, ROBUST, ROOT, gamble, line_of, read_csv, run, run_json, write_csv

POOLED = {"method": None, "draws": 50}


def test_a_clear_gain_leads_the_summary_with_only_the_digits_it_supports(tmp_path):
    case = gamble(tmp_path, wins=200, losses=800, **POOLED)
    printed, result = run("solve", case).stdout, run_json("solve", case)
    assert printed.startswith("Switch?") and line_of(printed, "Switch?").startswith("Yes.")
    # `safe` pays 1 and `risky` 3 · 0.2, give or take 1.96 · 3 · √(0.2 · 0.8 / 1000) = 0.074.
    expected = result["expected"]
    assert expected["gain"] == pytest.approx(0.4, abs=0.03) and expected["value"] == pytest.approx(1)
    assert np.ptp(expected["gain_interval"]) == pytest.approx(0.16, abs=0.07)
    assert re.fullmatch(r"0\.\d\d \(95%: 0\.\d\d to 0\.\d\d\) over the source's policy", line_of(printed, "Gain"))
    assert result["policy"] == {"start": "safe"} and result["chance_better"]["start"] > 0.95


def test_with_costs_a_saving_is_positive(tmp_path):
    case = gamble(tmp_path, paid="cost", wins=200, losses=800, **POOLED)
    expected = run_json("solve", case)["expected"]
    assert (expected["value"], expected["gain"]) == pytest.approx((0.6, 0.4), abs=0.03)
    assert line_of(run("solve", case).stdout, "Saving").startswith("0.")


def test_weak_evidence_keeps_the_baseline_unless_caution_is_0(tmp_path):
    case = gamble(tmp_path, wins=325, losses=675, caution=3, **POOLED)
    assert line_of(run("solve", case).stdout, "Switch?").startswith("No. Keep the source's policy")
    assert "too weak" in run("explain", case, "--pair", "start", "risky").stdout
    result = run_json("solve", case)
    assert (result["chance_better"], result["expected"]["gain"]) == ({}, 0)
    assert result["value"] == pytest.approx(0.975, abs=0.01)
    for change in ("caution=0", "draws=0"):
        assert run_json("solve", case, "--set", change)["policy"] == {"start": "safe"}


def test_the_gain_is_over_the_cases_baseline(tmp_path):
    write_csv(tmp_path / "now.csv", "state,action", [("start", "safe")])
    case = gamble(tmp_path, wins=600, losses=400, baseline="now.csv", **POOLED)
    assert run_json("solve", case)["expected"]["gain"] == pytest.approx(0.8, abs=0.04)
    assert "over the baseline" in run("solve", case).stdout
    given = run_json("evaluate", case, "--policy", tmp_path / "now.csv")["expected"]
    assert (given["value"], given["gain"]) == (pytest.approx(1), 0)


@pytest.mark.parametrize("keys", [{}, {"horizon": 2}, ROBUST], ids=["plain", "horizon", "robust"])
def test_a_random_baseline_that_is_kept_is_written_and_read_back(tmp_path, keys):
    write_csv(tmp_path / "now.csv", "state,action,probability", [("start", "safe", 0.3), ("start", "risky", 0.7)])
    case = gamble(tmp_path, wins=33, losses=67, baseline="now.csv", caution=100, **POOLED, **keys)
    assert "safe 30%" in run("solve", case, "--out", tmp_path / "out").stdout
    result = run_json("solve", case)
    assert np.ravel(result["policy"])[0] == {"start": {"safe": 0.3, "risky": 0.7}}
    again = run_json("evaluate", case, "--policy", tmp_path / "out/policy.csv")
    assert again["value"] == pytest.approx(result["value"])
    assert run_json("explain", case, "--pair", "start", "risky")["chosen"] == "risky"


def test_out_holds_the_draws_and_drops_them_with_the_run_that_made_them(tmp_path):
    case, out = gamble(tmp_path, wins=20, losses=80, **POOLED), tmp_path / "out"
    expected = run_json("solve", case, "--out", out)["expected"]
    gains = [float(row["gain"]) for row in read_csv(out / "draws.csv")]
    assert len(gains) == 50 and 0.8 * np.mean(gains) < expected["gain"] < np.mean(gains)
    (won,) = (row for row in read_csv(out / "intervals.csv") if row["next_state"] == "won")
    assert 0.08 < float(won["low"]) < 0.2 < float(won["high"]) < 0.36
    assert "expected" not in run_json("solve", case, "--set", "draws=0", "--out", out)
    assert not (out / "draws.csv").exists() and not (out / "intervals.csv").exists()
    run("solve", case, "--out", out)
    (out / "draws.csv").write_text("mine")
    run("solve", case, "--set", "draws=0", "--out", out)
    assert (out / "draws.csv").read_text() == "mine"


def test_the_interval_of_the_pumps_holds_their_true_cost():
    solution = ibe.solve(ibe.load_case(ROOT / "cases/pumps.yml", set={"confidence": None}))
    assert solution.decision.value_interval.low < solution.truth.value < solution.decision.value_interval.high


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"caution": 0.5}, "`caution` needs the draws of `method: pooled`"),
        ({"method": None, "caution": -1}, "`caution`"),
        ({"method": None, "draws": 1}, "at least 2"),
        ({"method": None, "baseline": "absent.csv"}, "baseline: There is no file"),
    ],
)
def test_a_wrong_key_is_named(tmp_path, keys, message):
    assert message in run("solve", gamble(tmp_path, **keys), status=2).stderr


@pytest.mark.parametrize("keys", [{}, {"target": None}], ids=["log", "no log"])
def test_collect_asks_for_the_uncertain_action(tmp_path, keys):
    case, path = gamble(tmp_path, **POOLED, **keys), tmp_path / "wanted.csv"
    printed = run("collect", case, "--samples", 200, "-o", path).stdout
    assert [line.split() for line in printed.splitlines()[:2]] == [
        ["state", "action", "samples"],
        ["start", "risky", "190"],
    ]
    assert [row["samples"] for row in read_csv(path)] == ["190", "10"]
    assert run_json("collect", case, "--samples", 200)["samples"][0] == {
        "state": "start",
        "action": "risky",
        "samples": 190,
    }


def test_collect_replaces_only_its_own_unchanged_table(tmp_path):
    case, path = gamble(tmp_path, **POOLED), tmp_path / "wanted.csv"
    for samples in (20, 40):
        run("collect", case, "--samples", samples, "-o", path)
    assert sum(int(row["samples"]) for row in read_csv(path)) == 40
    path.write_text(path.read_text().replace("38", "39"))
    assert "not an unchanged" in run("collect", case, "--samples", 5, "-o", path, status=2).stderr
    assert "is an input" in run("collect", case, "--samples", 5, "-o", tmp_path / "log.csv", status=2).stderr
    assert "pooled" in run("collect", case, "--samples", 5, "--set", "draws=0", status=2).stderr


def test_collect_says_truly_which_keys_it_uses(tmp_path):
    notes = " ".join(
        run_json("collect", gamble(tmp_path, **POOLED, **BOUND, **ROBUST, target=None), "--samples", 9)["notes"]
    )
    assert "`ambiguity` does not enter" in notes and "not used" not in notes


def test_collect_writes_no_csv_under_a_workbooks_name(tmp_path):
    refused = run("collect", gamble(tmp_path, **POOLED), "--samples", 9, "-o", tmp_path / "wanted.xlsx", status=2)
    assert ".csv" in refused.stderr and not (tmp_path / "wanted.xlsx").exists()


def test_a_lone_baseline_keeps_its_name(tmp_path):
    compared = run_json("compare", gamble(tmp_path, **POOLED), "--policy", "usual=baseline")["policies"]
    assert [each["name"] for each in compared] == ["usual", "best"]
