"""Outcomes and limits in a case. In the gamble `risky` also costs 4, and `safe` costs nothing."""

import pytest

from tests.cli.helpers import gamble, line_of, read_csv, run, run_json, write_csv
from tests.solvers.readers import READERS


def case(folder, names=None, **keys):
    """Winning pays 3 with probability 0.8 in the estimate and 0.25 in the truth. The budget allows a quarter."""
    safe, risky = ((names or {}).get(name, name) for name in ("safe", "risky"))
    write_csv(folder / "values.csv", "action,cost,tries", [(safe, 0, 0), (risky, 4, 1)])
    settings = {"outcomes": "values.csv", "limits": {"cost": {"at_most": 1}}, **keys}
    return gamble(folder, wins=8, losses=2, names=names, **settings)


def test_a_random_policy_is_reported_written_certified_scored_and_read_back(tmp_path):
    path = case(tmp_path, confidence=0.9)
    result = run_json("solve", path, "--out", tmp_path / "out")
    assert result["policy"]["start"] == pytest.approx({"safe": 0.75, "risky": 0.25})
    assert result["value"] == pytest.approx(0.75 + 0.25 * 2.4)
    assert result["outcomes"]["tries"] == {"value": pytest.approx(0.25), "interval": None, "expected": None}
    assert result["limits"]["cost"]["price"] == pytest.approx(1.4 / 4)
    assert 0 < result["lower_bound"] < result["truth"]["value"]
    assert result["truth"]["value"] == pytest.approx(0.75 + 0.25 * 0.75)
    assert result["truth"]["limits_kept"] == {"cost": True}
    shares = {row["action"]: float(row["probability"]) for row in read_csv(tmp_path / "out/policy.csv")}
    assert shares == pytest.approx(result["policy"]["start"])
    again = run_json("evaluate", path, "--policy", tmp_path / "out/policy.csv")
    assert again["value"] == pytest.approx(result["value"])
    assert again["limits"]["cost"]["kept"] and again["limits"]["cost"]["price"] is None


def test_a_given_policy_may_break_a_limit(tmp_path):
    policy = write_csv(tmp_path / "policy.csv", "state,action", [("start", "risky")])
    limit = run_json("evaluate", case(tmp_path, method="pooled", draws=10), "--policy", policy)["limits"]["cost"]
    assert (limit["value"], limit["kept"], limit["chance"]) == (pytest.approx(4), False, 0)


def test_tables_with_different_keys_make_one_objective(tmp_path):
    write_csv(tmp_path / "ends.csv", "next_state,prize", [("start", 0), ("done", 1), ("won", 10), ("lost", 0)])
    path = case(tmp_path, outcomes=["values.csv", "ends.csv"], objective={"prize": 1, "cost": -1}, limits=None)
    result = run_json("solve", path)
    assert (result["value"], result["outcomes"]["prize"]["value"]) == pytest.approx((4, 8))
    assert (result["truth"]["value"], result["truth"]["optimal_value"]) == pytest.approx((-1.5, 1))
    assert any("`objective` replaces" in note for note in result["notes"])


def test_the_chance_is_the_share_of_draws_csv_and_the_export_has_its_bound(tmp_path):
    write_csv(tmp_path / "ends.csv", "next_state,losses", [("start", 0), ("done", 0), ("won", 0), ("lost", 1)])
    limits = {"losses": {"at_most": 0.1, "chance": 0.9}}
    path = case(tmp_path, outcomes="ends.csv", limits=limits, method="pooled", draws=50)
    result = run_json("solve", path, "--out", tmp_path / "out")
    kept = [float(row["losses"]) <= 0.1 for row in read_csv(tmp_path / "out/draws.csv")]
    assert result["limits"]["losses"]["chance"] == sum(kept) / 50 >= 0.9
    run("export", path, "--problem", "plan", "-o", tmp_path / "plan.lp")
    assert READERS[0](tmp_path / "plan.lp") == pytest.approx(result["value"])


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(("suffix", "sign"), [(".lp", 1), (".mps", -1)])
@pytest.mark.parametrize("keys", [{}, {"horizon": 2}])
def test_other_solvers_find_the_same_optimum_whatever_the_labels(tmp_path, reader, suffix, sign, keys):
    path = case(tmp_path, {"start": "end: x <= 0 \\ *", "safe": "a+b", "risky": "a-b"}, **keys)
    run("export", path, "--problem", "plan", "-o", tmp_path / f"plan{suffix}")
    assert reader(tmp_path / f"plan{suffix}") == pytest.approx(sign * 1.35)


def test_a_label_stays_on_its_line_in_an_nl_files_names(tmp_path):
    run("export", case(tmp_path, {"safe": "two\nlines"}), "--problem", "plan", "-o", tmp_path / "plan.nl")
    assert len((tmp_path / "plan.col").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"limits": {"cost": {"at_most": -1}}}, "the least attainable is 0."),
        ({"limits": {"costs": {"at_most": 1}}}, "Did you mean 'cost'"),
        ({"limits": {"cost": {}}}, "no bound"),
        ({"limits": {"cost": {"at_most": 1, "chance": 0.9}}}, "`method: pooled`"),
        ({"ambiguity": [{"total_variation": {"radius": 0.1}}]}, "cannot stand beside `ambiguity`"),
        ({"outcomes": None}, "`outcomes` is missing"),
        ({"outcomes": ["values.csv", "values.csv"]}, "both have a column `cost`"),
        ({"objective": "cost", "costs": "values.csv"}, "cannot stand beside `costs`"),
    ],
)
def test_a_mistake_says_what_to_do(tmp_path, keys, message):
    assert message in run("solve", case(tmp_path, **keys), status=2).stderr


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("state,cost", [("start", 1), ("won", 2)], "That state is terminal"),
        ("action,cost", [("safe", 1)], "the outcome `cost` of moving to state"),
        ("action,cost", [("safe", 1), ("risky", "4o")], "line 3"),
        ("action,remark", [("safe", "fine")], "no column of numbers"),
        ("cost,qaly", [(1, 2)], "no column `state`, `action` or `next_state`"),
    ],
)
def test_a_mistake_in_the_table_is_found(tmp_path, header, rows, message):
    path = case(tmp_path)
    write_csv(tmp_path / "values.csv", header, rows)
    assert message in run("solve", path, status=2).stderr


def test_an_outcome_whose_decimal_mark_is_open_is_asked_about_and_not_dropped(tmp_path):
    path = case(tmp_path)
    (tmp_path / "values.csv").write_text("action;cost;fee\nsafe;0;1.200\nrisky;4;2.500\n")
    assert "Set `decimal`" in run("solve", path, status=2).stderr


def test_an_outcome_whose_first_rows_are_na_is_still_one(tmp_path):
    path = case(tmp_path, limits=None)
    rows = [*[("safe", "NA", 0)] * 5, ("safe", 7, 0), ("risky", 7, 4)]
    write_csv(tmp_path / "values.csv", "action,fee,cost", rows)
    assert run_json("solve", path)["outcomes"]["fee"]["value"] == pytest.approx(7)


def test_check_finds_a_chance_without_draws(tmp_path):
    path = case(tmp_path, limits={"cost": {"at_most": 1, "chance": 0.9}})
    assert "`limits.cost.chance`" in run("check", path, status=2).stderr


def test_explain_blames_the_limit_and_not_the_evidence(tmp_path):
    path = case(tmp_path, method="pooled", draws=10, baseline="all:safe", limits={"cost": {"at_most": 0}})
    assert "`limits` count against it" in line_of(run("explain", path, "--pair", "start", "risky").stdout, "Decision")
