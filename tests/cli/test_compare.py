import json

import pytest

from tests.cli.helpers import chain, contents, gamble, line_of, read_csv, run, run_json, write_case, write_csv


@pytest.fixture
def hiv(tmp_path):
    """The arguments for exercise 2.5 of Briggs, Claxton and Sculpher (2006), whose years are counted at their ends."""
    moves = {
        "A": {"A": 1251, "B": 350, "C": 116, "D": 17},
        "B": {"B": 731, "C": 512, "D": 15},
        "C": {"C": 1312, "D": 437},
    }
    care, model, values = {"A": 2756, "B": 3052, "C": 9007}, [], []
    for therapy, risk, drugs in (("mono", 1, 2278), ("combined", 0.509, 2278 + 2086.5)):
        for state, counts in moves.items():
            worse = {to: risk * count / sum(counts.values()) for to, count in counts.items() if to != state}
            model += [(state, therapy, *move) for move in (worse | {state: 1 - sum(worse.values())}).items()]
        values += [(therapy, to, cost + drugs, 1) for to, cost in care.items()] + [(therapy, "D", 0, 0)]
    write_csv(tmp_path / "model.csv", "state,action,next_state,probability", model)
    write_csv(tmp_path / "values.csv", "action,next_state,cost,life_years", values)
    rules = [(step, state, therapy) for step, therapy in ((0, "combined"), (2, "mono")) for state in moves]
    policy = write_csv(tmp_path / "two_years.csv", "from_step,state,action", rules)
    keys = {"outcomes": "values.csv", "objective": {"life_years": 10_000, "cost": -1}, "terminal": ["D"]}
    case = write_case(tmp_path, source="model.csv", discount_rate="6%", horizon=20, initial="A", **keys)
    timing = "--discount-rate", "life_years=0%", "--discount-first"
    return "compare", case, "--policy", "all:mono", "--policy", policy, "--ratio", "cost/life_years", *timing


def test_the_textbook_hiv_model_has_its_published_cost_per_life_year(hiv):
    """The figures are those of the book's spreadsheet, as the tests of the R package heemod quote them."""
    mono, combined = run_json(*hiv)["policies"]
    totals = [each["outcomes"][name]["value"] for name in ("cost", "life_years") for each in (mono, combined)]
    assert totals == pytest.approx([44663.4535637, 50601.6513312, 7.9912066, 8.9373889], abs=1e-7)
    assert combined["ratio"]["value"] == pytest.approx(6275.95560, abs=1e-5)
    assert combined["difference"]["value"] == pytest.approx(10_000 * (8.9373889 - 7.9912066) - 5938.1977675, abs=2e-3)
    assert "two_years  6,275.96 per life_years gained" in run(*hiv).stdout


def test_by_default_the_baseline_is_set_beside_what_solve_returns(tmp_path):
    case = gamble(tmp_path, method=None, wins=10, losses=90)
    solved, (baseline, best) = run_json("solve", case), run_json("compare", case)["policies"]
    assert (baseline["name"], best["name"], best["value"]) == ("baseline", "best", pytest.approx(1))
    assert best["difference"]["interval"] == pytest.approx(solved["expected"]["gain_interval"])
    assert baseline["chance_best"] + best["chance_best"] == pytest.approx(1)
    assert best["chance_best"] > 0.99


@pytest.mark.parametrize(("policy", "value"), [("baseline", 0.6), ("best", 1), ("all:risky", 0.6), ("all:safe", 1)])
def test_every_command_takes_a_policy_by_name(tmp_path, policy, value):
    case = gamble(tmp_path)
    assert run_json("evaluate", case, "--policy", policy)["value"] == pytest.approx(value)
    assert run_json("forecast", case, "--policy", policy, "--steps", 2)["outcomes"]["reward"] == pytest.approx(
        [value, 0]
    )
    compared = run_json("compare", case, "--policy", "all:safe", "--policy", f"ours={policy}")["policies"][1]
    assert (compared["name"], compared["value"], compared["chance_best"]) == ("ours", pytest.approx(value), None)


def test_a_case_names_its_baseline_as_an_action_everywhere(tmp_path):
    assert run_json("evaluate", gamble(tmp_path, baseline="all:safe"), "--policy", "baseline")[
        "value"
    ] == pytest.approx(1)


def test_files_that_share_a_stem_go_by_their_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for action in ("safe", "risky"):
        (tmp_path / action).mkdir()
        write_csv(tmp_path / action / "policy.csv", "state,action", [("start", action)])
    result = run_json("compare", gamble(tmp_path), "--policy", "risky/policy.csv", "--policy", "safe/policy.csv")
    assert result["best"] == "safe/policy.csv"


def test_a_price_whose_interval_reaches_below_zero_is_called_dominant(tmp_path):
    """Going `risky` wins less often than `safe` ends well, and its cost may lie on either side of that of `safe`."""
    rows = [("done", 100, 0), ("won", 90, 1), ("lost", 115, 1)]
    write_csv(tmp_path / "values.csv", "next_state,cost,qaly", rows)
    keys = {"outcomes": "values.csv", "objective": {"qaly": 50, "cost": -1}, "method": None, "truth": None}
    arguments = "--policy", "all:safe", "--policy", "all:risky", "--ratio", "cost/qaly"
    text = run("compare", gamble(tmp_path, wins=4, losses=6, **keys), *arguments).stdout
    assert "per qaly gained (dominant to " in text


def test_a_forecast_by_hand(tmp_path):
    result = run_json("forecast", chain(tmp_path), "--steps", 2)
    assert result["shares"] == {"ill": pytest.approx([0, 1 / 4, 7 / 16]), "well": pytest.approx([1, 3 / 4, 9 / 16])}
    assert result["totals"] == {"cost": pytest.approx([1, 2.75])}
    assert line_of(run("forecast", chain(tmp_path), "--steps", 2, "--states", "ill").stdout, "   2") == "43.8%"


@pytest.mark.parametrize(
    ("arguments", "table"),
    [(["compare", "--policy", "all:=<b>"], "comparison.csv"), (["forecast", "--steps", 3], "forecast.csv")],
)
def test_a_folder_holds_the_table_the_chart_and_the_page_with_labels_as_text(tmp_path, arguments, table):
    case, out = gamble(tmp_path, method=None, draws=8, names={"safe": "=<b>", "won": "<b>"}), tmp_path / "out"
    run(arguments[0], case, *arguments[1:], "--out", out)
    assert all(float(row["low"]) <= float(row["high"]) for row in read_csv(out / table))
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;" in page and "<b>" not in page
    assert (out / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((out / "run.json").read_text())["command"] == arguments[0]
    before = contents(out)
    assert f"results of `{arguments[0]}`" in run("solve", case, "--out", out, status=2).stderr
    assert contents(out) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "--policy", "bset"], "Give a file, `best`"),
        (["compare", "--policy", "best", "--policy", "best"], "Two policies are named 'best'"),
        (["compare", "--ratio", "cost/qaly"], "no `outcomes`"),
        (["compare", "--discount-rate", "qaly=3"], "qaly=1.5%"),
        (["forecast"], "`steps` is missing"),
        (["forecast", "--steps", 2, "--policy", "all:risk"], "Did you mean 'risky'"),
        (["evaluate", "--policy", "best", "--no-policy-from-log"], "chosen with the log"),
    ],
)
def test_mistakes_are_explained(tmp_path, arguments, message):
    assert message in run(arguments[0], gamble(tmp_path), *arguments[1:], status=2).stderr
