"""Folders that ibe-opt 0.1.0 wrote, less their figures. Each `.txt` beside one is what 0.1.0 printed."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import ibe_opt as ibe
from ibe_opt.experiments import runner
from tests.cli.helpers import contents, read_csv, run

STORED = Path(__file__).parent / "made_by_0_1_0"
COMMANDS = {"simulated": "experiment", "logged": "experiment", "questioned": "experiment", "meta": "meta"}


@pytest.fixture(autouse=True)
def copied(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    monkeypatch.setattr(ibe, "__version__", "7.0.0")


def again(name, *options, status=0):
    return run(COMMANDS[name], f"{name}.yml", "--out", name, "--jobs", 1, *options, status=status)


@pytest.mark.parametrize(
    ("name", "figure"), [("simulated", "regret"), ("logged", None), ("questioned", None), ("meta", "learning_curves")]
)
def test_a_finished_study_is_redrawn_and_not_recomputed(name, figure, monkeypatch):
    monkeypatch.setattr(runner, "run_tasks", lambda function, tasks, **where: (pytest.fail("ran") for _ in tasks))
    Path(name, "summary.csv").unlink()
    result = again(name)
    assert result.stdout == Path(f"{name}.txt").read_text()
    assert "ibe-opt 0.1.0 computed these results" in result.stderr
    for table in (STORED / name).glob("*.csv"):
        before = pd.read_csv(table)
        pd.testing.assert_frame_equal(pd.read_csv(Path(name, table.name))[before.columns], before, rtol=1e-9)
    assert figure is None or Path(name, f"{figure}.png").read_bytes().startswith(b"\x89PNG")
    assert not list(Path(name).glob("*.yours-*"))
    assert json.loads(Path(name, "run.json").read_text())["version"] == "0.1.0"


def test_a_finished_experiment_takes_a_new_title_and_figure_and_keeps_the_users_edit():
    again("logged")
    Path("logged/summary.csv").write_text("mine")
    again("logged", "--set", "title=Second look", "--set", "figures=[held_out]")
    page = Path("logged/report.html").read_text()
    assert "Second look" in page and "held_out.png" in page and "ibe-opt 0.1.0 computed" in page
    assert [path.read_text() for path in Path("logged").glob("*.yours-*")] == ["mine"]


def test_decisions_keep_their_labels_if_states_are_now_numbered_otherwise(monkeypatch):
    from ibe_opt.parts.labels import Labels

    monkeypatch.setattr(Labels, "take", lambda self, indices: ["renumbered"] * len(indices))
    again("logged")
    assert read_csv(Path("logged/policy_changes.csv")) == read_csv(STORED / "logged/policy_changes.csv") != []


@pytest.mark.parametrize("change", ["tolerance=1e-6", "target={log: log.csv, columns: {reward: null}}"])
def test_stating_what_was_implied_changes_no_study(change):
    assert again("logged", "--set", change).stdout == Path("logged.txt").read_text()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("logged", "seeds=3", "`seeds` was"),
        ("logged", "smoothing=0.1", "`case.smoothing` was null"),
        ("logged", "tolerance=0.1", "`case.tolerance` was null"),
        ("meta", "training.updates=6", "`training.updates` was 5"),
        ("meta", "seeds=null", "`seeds` was 2"),
    ],
)
def test_another_study_is_refused(name, change, message):
    assert message in again(name, "--set", change, status=2).stderr
    assert contents(Path(name)).keys() == contents(STORED / name).keys()


def test_changed_data_are_refused():
    with Path("log.csv").open("a") as log:
        log.write("broken,run,broken,1\n")
    assert "log.csv has changed" in again("logged", status=2).stderr


def test_a_case_that_is_now_questioned_opens_its_results_and_computes_no_new_ones():
    # It has a discount of 0.05, and a cost in a terminal state.
    assert again("questioned", "--set", "discount_rate=1900%").stdout == Path("questioned.txt").read_text()
    with closing(sqlite3.connect("questioned/progress.sqlite")) as journal, journal:
        journal.execute("DELETE FROM tasks")
    refusal = again("questioned", status=2).stderr
    assert "looks like a rate" in refusal and "That state is terminal" in refusal


@pytest.mark.parametrize("name", ["simulated", "logged", "meta"])
def test_an_unfinished_study_is_not_mixed_with_this_versions_results(name):
    with closing(sqlite3.connect(f"{name}/progress.sqlite")) as journal, journal:
        journal.execute("DELETE FROM tasks WHERE position = 3")
    before = contents(Path(name))
    assert "3 of 4 tasks, from ibe-opt 0.1.0" in again(name, status=2).stderr
    assert contents(Path(name)) == before


def test_the_results_of_solve_and_export_are_known_as_ours():
    run("solve", "case.yml", "--set", "target=null", "--out", "solved")
    assert {row["samples"] for row in read_csv(Path("solved/pairs.csv"))} == {"0"}
    robust = "ambiguity=[total_variation: {radius: 0.1}]"
    run("export", "case.yml", "--set", robust, "--problem", "worst-case", "-o", "nature.mps")
    assert "OBJSENSE" not in Path("nature.mps").read_text()
