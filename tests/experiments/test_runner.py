import json
import math

import pandas as pd
import pytest

import ibe_opt
from ibe_opt.errors import InputError
from ibe_opt.experiments.runner import Runner

TASKS = [0, 1, 2, 3, 4]


def two_rows(task):
    return [{"task": task, "part": part, "third": (task + part) / 3} for part in range(2)]


def run(out, function=two_rows, configuration=None, **options):
    with Runner(out, "experiment", configuration or {"study": {"seeds": 5}}, **options) as runner:
        return runner.run(function, TASKS, jobs=1)


def stops_at(last):
    def function(task):
        if task == last:
            raise KeyboardInterrupt
        return two_rows(task)

    return function


def test_rows_come_back_exactly_and_in_the_order_of_the_tasks(tmp_path):
    rows = run(tmp_path / "new" / "folder")
    expected = pd.DataFrame([row for task in TASKS for row in two_rows(task)])
    pd.testing.assert_frame_equal(rows, expected, check_exact=True)
    written = pd.read_csv(tmp_path / "new/folder/results.csv")
    pd.testing.assert_frame_equal(written, expected, rtol=1e-15)
    assert json.loads((tmp_path / "new/folder/run.json").read_text())["configuration"] == {"study": {"seeds": 5}}
    assert {path.name for path in (tmp_path / "new/folder").iterdir()} == {"progress.sqlite", "results.csv", "run.json"}


def test_missing_and_infinite_numbers_survive_the_journal():
    row = run(None, lambda task: [{"nan": math.nan, "low": -math.inf, "policy": [1, 2]}]).iloc[0]
    assert math.isnan(row["nan"]) and row["low"] == -math.inf and row["policy"] == [1, 2]


def test_an_interrupted_run_keeps_its_rows_and_repeats_none(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, stops_at(3))
    assert pd.read_csv(tmp_path / "results.csv").task.tolist() == [0, 0, 1, 1, 2, 2]
    ran = []
    resumed = run(tmp_path, lambda task: ran.append(task) or two_rows(task))
    assert ran == [3, 4]
    pd.testing.assert_frame_equal(resumed, run(None))


def test_another_configuration_is_refused_by_the_key_that_differs(tmp_path):
    run(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=r"`study\.seeds` was 5 and is now 6"):
        run(tmp_path, configuration={"study": {"seeds": 6}})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_run_that_finished_nothing_may_be_corrected_in_place(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, stops_at(0))
    assert len(run(tmp_path, configuration={"corrected": True})) == 10


def test_a_changed_input_is_refused_and_a_moved_one_is_not(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("first")
    run(tmp_path / "out", inputs=[log])
    (tmp_path / "moved").mkdir()
    log = log.rename(tmp_path / "moved" / "log.csv")
    run(tmp_path / "out", inputs=[log])
    log.write_text("second")
    with pytest.raises(InputError, match=r"log\.csv has changed"):
        run(tmp_path / "out", inputs=[log])


@pytest.mark.parametrize("name", ["results.csv", "run.json", "report.html", "progress.sqlite"])
def test_a_file_of_the_users_under_one_of_our_names_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine, and long enough not to pass for an empty database")
    with pytest.raises(InputError, match=name):
        run(tmp_path, outputs=["report.html"])
    assert [(path.name, path.read_text()[:4]) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_other_files_and_the_users_edits_are_kept(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    run(tmp_path)
    ours = (tmp_path / "results.csv").read_text()
    for edit in ("annotated", "annotated again"):
        (tmp_path / "results.csv").write_text(edit)
        run(tmp_path)
    assert (tmp_path / "results.csv").read_text() == ours
    assert (tmp_path / "results.yours-1.csv").read_text() == "annotated"
    assert (tmp_path / "results.yours-2.csv").read_text() == "annotated again"
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_two_runs_cannot_share_a_folder(tmp_path):
    with Runner(tmp_path, "meta", {}), pytest.raises(InputError, match="Another run is writing"):
        run(tmp_path)


def test_a_folder_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(InputError, match="Cannot write to"):
        run(tmp_path / "file" / "out")


def test_results_whose_journal_is_gone_are_kept(tmp_path):
    run(tmp_path)
    (tmp_path / "progress.sqlite").unlink()
    with pytest.raises(InputError, match=r"without their progress\.sqlite"):
        run(tmp_path, configuration={"other": True})


def test_an_input_is_never_replaced(tmp_path):
    (log := tmp_path / "summary.csv").write_text("mine")
    run(tmp_path, inputs=[log])
    with pytest.raises(InputError, match=r"summary\.csv is an input"):
        run(tmp_path, inputs=[log], outputs=["summary.csv"])


def test_ignoring_a_column_is_another_configuration(tmp_path):
    run(tmp_path, configuration={"columns": {"id": "pump"}})
    with pytest.raises(InputError, match=r"`columns\.count` was null"):
        run(tmp_path, configuration={"columns": {"id": "pump", "count": None}})


def test_a_later_version_reads_a_finished_study_whatever_its_defaults(tmp_path, monkeypatch):
    first = run(tmp_path, configuration={"epochs": 3, "seeds": 5, "code": {"own": "a1"}}, defaults=["seeds"])
    later = {"epochs": 3, "seeds": 9, "added": {"rate": 0.1}, "code": {"own": "b2"}}
    defaults = ["seeds", "added", "added.rate"]
    with pytest.raises(InputError, match="another configuration"):
        run(tmp_path, configuration=later, defaults=defaults)
    monkeypatch.setattr(ibe_opt, "__version__", "7.0.0")
    with Runner(tmp_path, "experiment", later, defaults=defaults) as runner:
        pd.testing.assert_frame_equal(runner.run(pytest.fail, range(9), jobs=1), first)
    with pytest.raises(InputError, match="`seeds` was 5 and is now 9"):
        run(tmp_path, configuration=later, defaults=defaults[1:])


def test_a_later_version_does_not_finish_an_interrupted_study(tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, stops_at(3))
    monkeypatch.setattr(ibe_opt, "__version__", "7.0.0")
    with pytest.raises(InputError, match="3 of 5 tasks, from ibe-opt"):
        run(tmp_path)
