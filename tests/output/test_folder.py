"""One run at a time, and all files or none, wherever a run is killed."""

import itertools
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from shutil import copytree

import pytest

from ibe_opt import InputError
from ibe_opt.output.exports import ExportFolder
from ibe_opt.output.results import ResultsFolder
from ibe_opt.report import results
from tests.cli.helpers import ROBUST, ROOT, contents, gamble, read_csv, run
from tests.experiments.helpers import gamble_experiment

NAMES = ("a.csv", "b.csv", "c.html")


def save(out, text, names=NAMES):
    with ResultsFolder(out, "solve") as folder:
        folder.save({name: lambda path: path.write_text(text) for name in names}, {"run": text})


def runs_in(out):
    """The run that each file in sight came from."""
    texts = {path.name: path.read_text() for path in out.iterdir() if not path.name.startswith(".")}
    return {name: json.loads(text)["run"] if name == "run.json" else text for name, text in texts.items()}


def whole(text, names=NAMES):
    return dict.fromkeys((*names, "run.json"), text)


@pytest.mark.parametrize("names", [NAMES, NAMES[:1]])
def test_a_kill_at_any_step_leaves_one_runs_results_whole(tmp_path, monkeypatch, names):
    save(out := tmp_path / "out", "old", names)
    moments = []

    def watched(step):
        def copy_first(*arguments):
            # A copy is what a kill at this moment would leave.
            moments.append(copytree(out, tmp_path / str(len(moments))))
            return step(*arguments)

        return copy_first

    with monkeypatch.context() as patch:
        for step in ("replace", "rename", "rmdir", "unlink", "write_text"):
            patch.setattr(Path, step, watched(getattr(Path, step)))
        save(out, "new", names)
    recovered = []
    for moment in moments:
        seen = runs_in(moment)
        if len(names) > 1:
            assert len(set(seen.values())) <= 1
            kept = [path.name for path in moment.rglob("*") if path.is_file() and path.read_text() == "old"]
            assert sorted(kept) == list(names) or seen == whole("new")
        else:
            assert names[0] in seen
        with ResultsFolder(moment, "solve") as folder:
            folder.check(whole("", names))
        assert contents(moment).keys() == whole("", names).keys()
        recovered.append(runs_in(moment))
    assert [state for state, _ in itertools.groupby(recovered)] == [whole("old", names), whole("new", names)]


@pytest.mark.parametrize("moves", range(8))
def test_an_interruption_among_the_moves_lets_them_finish(tmp_path, monkeypatch, moves):
    save(tmp_path, "old")
    replace, made = Path.replace, itertools.count()

    def interrupted(path, target):
        if next(made) == moves:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path, "new")
    assert runs_in(tmp_path) == whole("new") and len(contents(tmp_path)) == 4


def test_a_file_saved_after_a_kill_is_not_replaced_by_the_waiting_results(tmp_path):
    save(tmp_path / ".run.json.ready", "new")
    (tmp_path / "b.csv").write_text("mine")
    with pytest.raises(InputError, match=r"b\.csv exists"):
        save(tmp_path, "newer")
    assert runs_in(tmp_path) == {"b.csv": "mine"}


def test_another_process_is_kept_out_until_the_holder_is_killed(tmp_path):
    save(tmp_path, "old")
    code = (
        "import sys, pathlib; from ibe_opt.output.lock import locked\n"
        "with locked(pathlib.Path(sys.argv[1], '.run.json.lock')): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], cwd=ROOT, **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="Another run is writing"):
            save(tmp_path, "new")
        holder.kill()
    assert runs_in(tmp_path) == whole("old")
    save(tmp_path, "new")
    assert runs_in(tmp_path) == whole("new") and len(contents(tmp_path)) == 4


def test_racing_writers_never_mix(tmp_path):
    def race(writer):
        wins = 0
        for attempt in range(150):
            with suppress(InputError), ResultsFolder(tmp_path, "solve") as folder:
                text = f"{writer}.{attempt}"
                folder.save({name: lambda path, text=text: path.write_text(text) for name in NAMES}, {"run": text})
                assert runs_in(tmp_path) == whole(text)
                wins += 1
        return wins

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(race, range(4))) > 0
    save(tmp_path, "last")


def test_a_second_solve_is_refused_while_the_first_works(tmp_path, monkeypatch):
    path, solve = gamble(tmp_path), results.solve

    def solve_while_another_starts(case, **where):
        monkeypatch.undo()
        assert "Another run" in run("solve", path, "--set", "target=null", "--out", tmp_path, status=2).stderr
        return solve(case, **where)

    monkeypatch.setattr(results, "solve", solve_while_another_starts)
    run("solve", path, "--out", tmp_path)
    assert read_csv(tmp_path / "policy.csv")[0]["action"] == "safe"


@pytest.mark.parametrize(("first", "second"), [("solve", "experiment"), ("experiment", "solve")])
def test_one_command_does_not_replace_anothers_results(tmp_path, first, second):
    files = {"experiment": gamble_experiment(tmp_path, figures=[]), "solve": tmp_path / "case.yml"}
    run(first, files[first], "--out", out := tmp_path / "out", "--jobs", 1)
    before = contents(out)
    assert f"the results of `{first}`" in run(second, files[second], "--out", out, status=2).stderr
    assert contents(out) == before


def test_exports_share_a_folder_but_not_a_name(tmp_path):
    arguments = ("export", gamble(tmp_path, **ROBUST), "--problem", "worst-case", "-o")
    with ExportFolder(tmp_path / "a.lp"), ResultsFolder(tmp_path, "solve"):
        run(*arguments, tmp_path / "b.lp")
        assert "Another run" in run(*arguments, tmp_path / "a.lp", status=2).stderr
