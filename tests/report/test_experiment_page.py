import re

import pytest

import ibe_opt as ibe
from tests.cli.helpers import BOUND, read_csv, run, write_csv
from tests.experiments.helpers import LAKE, gamble_experiment, write_experiment
from tests.report.browser import chromium


@pytest.fixture(scope="module")
def tab():
    with chromium() as opened:
        yield opened


def test_the_page_stands_alone_and_shows_the_means_and_figures(tab, tmp_path):
    keys = {"methods": ["vanilla", "density_local", "source"], "samples": [1, 50], "seeds": 3}
    path = write_experiment(tmp_path, case=LAKE, figures=["value", "error_bound"], **keys)
    shown = run("experiment", path, "--out", tmp_path / "out", "--jobs", 1).stdout
    rows = read_csv(tmp_path / "out/results.csv")
    mean = sum(float(row["regret_percent"]) for row in rows if (row["method"], row["samples"]) == ("vanilla", "1")) / 3
    page = tab.open((tmp_path / "out/report.html").rename(tmp_path / "alone.html"))
    table = page.rows("#comparison")
    assert [row[0] for row in table] == ["vanilla", "density_local (oracle)", "source"]
    assert table[0][1].startswith(f"{mean:.3g} ± ") and f"{mean:.3g}" in shown
    assert page.each(".best", "e.parentElement.cells[0].textContent") == ["vanilla", "vanilla"]
    assert page.each("img", "e.naturalWidth > 300") == [True, True]
    assert len(page.requests) == 1 and not page.complaints
    assert not tab.open(tmp_path / "alone.html", width=380).scrolls_sideways()
    assert {"value.png", "value.svg", "error_bound.png", "summary.csv"} <= {
        file.name for file in (tmp_path / "out").iterdir()
    }


def test_without_a_truth_the_page_lists_changed_decisions_as_text(tab, tmp_path):
    case = {"truth": None, "wins": 0, "names": {"start": "<b>x</b>", "safe": "=1+1"}, **BOUND}
    methods = ["case", {"vanilla": {"label": "<i>$plain$</i>"}}]
    vary = {"side_information.total_variation.radius": [0.1, 0.7]}
    path = gamble_experiment(tmp_path, case, methods=methods, vary=vary, title="<u>T</u>", figures=["held_out"])
    run("experiment", path, "--out", tmp_path / "out", "--jobs", 1)
    page = tab.open(tmp_path / "out/report.html")
    assert page.rows("#decisions") == [
        ["<b>x</b>", "risky", "=1+1 (100%)"],
        ["<b>x</b>", "risky", *["=1+1 (100%)"] * 2],
    ]
    assert page.text("h1") == "<u>T</u>" and not page.each("b, i, u")
    assert {row["action"] for row in read_csv(tmp_path / "out/policy_changes.csv")} == {"'=1+1"}


def test_failed_runs_are_flagged_on_the_page_and_in_the_exit_status(tab, tmp_path):
    path = gamble_experiment(tmp_path, methods=[{"density_ratio": {"bound": 2}}])
    rows = [("start", "safe", "done", 1, 1), ("start", "risky", "won", 1, 3), ("start", "risky", "lost", 0, 0)]
    write_csv(tmp_path / "source.csv", "state,action,next_state,probability,reward", rows)
    assert "Runs that failed: 1" in run("experiment", path, "--out", tmp_path / "out", status=2).stderr
    page = tab.open(tmp_path / "out/report.html")
    assert "1 run failed" in page.text(".warning") and "smoothing" in page.text("#notes")


def test_a_method_does_not_win_by_failing_on_some_seeds(tmp_path):
    class Picky(ibe.Method):
        def fit(self, trial):
            if trial.case.seed:
                raise ibe.SolverError("Too hard.")
            return ibe.estimate(trial.source, trial.counts, method="mle")

    path = gamble_experiment(tmp_path, methods=["picky", "source"], seeds=2, figures=[])
    rows = ibe.run_experiment(path, tmp_path / "out", methods=[Picky], jobs=1).summary()
    assert rows["regret"].tolist() == pytest.approx([0, 0.25])
    assert re.findall(r'<td>(\w+)</td><td class="number best"', (tmp_path / "out/report.html").read_text()) == [
        "source"
    ]


def test_the_fisher_table_has_the_known_minimum(tmp_path):
    pytest.importorskip("cyipopt")
    keys = {"methods": "source", "samples": [10], "seeds": 1, "figures": [], "fisher": {"state": 0, "action": 0}}
    run("experiment", write_experiment(tmp_path, case=LAKE, **keys), "--out", tmp_path / "out")
    plain, informed = read_csv(tmp_path / "out/fisher.csv")
    assert float(plain["least_information"]) == pytest.approx(10 * 16**2)
    assert float(informed["least_information"]) > 2 * 10 * 16**2
    assert float(informed["cramer_rao_bound"]) < float(plain["cramer_rao_bound"])
    assert (tmp_path / "out/fisher.png").exists()
