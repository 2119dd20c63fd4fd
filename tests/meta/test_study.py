import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import ibe_opt as ibe
from ibe_opt.cli import main
from ibe_opt.meta.settings import load_study
from ibe_opt.report.meta import run_meta

CASES = Path(__file__).parents[2] / "cases" / "meta"
QUICK = ["seeds=2", "epochs=3", "tasks.train=3", "tasks.test=2"]


def run_command(*arguments):
    return CliRunner().invoke(main, ["meta", *map(str, arguments)])


def test_the_command_writes_every_epoch_and_resumes(tmp_path):
    arguments = [CASES / "grid.yml", "--out", tmp_path, "--jobs", 1, *(f"--set={change}" for change in QUICK)]
    first = run_command(*arguments)
    assert first.exit_code == 0, first.output
    assert "unseen, episode 5" in first.stdout and "planning" in first.stdout
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results.columns) == ["method", "seed", "epoch", "score"]
    assert results.groupby(["method", "seed"])["epoch"].apply(list).tolist() == [[1, 2, 3]] * 8
    assert results["score"].between(0, 1).all()
    assert len(pd.read_csv(tmp_path / "adaptation.csv")) == 8 * 5
    assert len(list(tmp_path.glob("learner_*.npz"))) == 8
    assert (tmp_path / "learning_curves.png").read_bytes().startswith(b"\x89PNG")
    again = run_command(*arguments)
    assert again.stdout == first.stdout and "8 of 8 tasks had finished" in again.stderr
    other = run_command(*arguments, "--set=discount=0.5")
    assert other.exit_code == 2 and "`discount` was 0.95" in other.stderr


def test_a_run_does_not_depend_on_the_others():
    both, alone = (
        run_meta(CASES / "grid.yml", set=[*QUICK, *changes], jobs=1).training
        for changes in (["methods=[relabel, drat]"], ["methods=drat", "seed=1", "seeds=1", "tasks.test=0"])
    )
    assert both.query("method == 'drat' and seed == 1")["score"].tolist() == alone["score"].tolist()


@pytest.mark.parametrize("path", sorted(CASES.glob("*.yml")), ids=lambda path: path.stem)
def test_every_shipped_file_loads(path):
    assert load_study(path).epochs >= 20


def test_all_mistakes_come_at_once_with_their_lines(tmp_path):
    (path := tmp_path / "m.yml").write_text("tasks:\n  family: grid\n  slipp: 0.1\nepochs: 0\nmethods: [drta]\n")
    with pytest.raises(ibe.InputError) as raised:
        load_study(path)
    for part in ("line 3: `tasks.slipp`", "Did you mean 'slip'", "line 4: `epochs`", "'drat'", "`discount` is missing"):
        assert part in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["tasks.family=grdi"], "Give it a `family`: grid, point_robot"),
        (["tasks.size=5"], r"\[5, 4\] off the grid"),
        (["tasks={family: point_robot}"], "`planning` needs the tabular family"),
        (["adaptation=latent"], "needs a neural learner"),
        (["training.hidden=[8]"], "`training.hidden` is not a known key"),
        (["tasks={family: custom}", "methods=drat"], "`draw_task`"),
    ],
)
def test_impossible_studies_are_refused(changes, message):
    with pytest.raises(ibe.InputError, match=message):
        run_meta(CASES / "grid.yml", set=changes, jobs=1)


def test_a_misspelt_family_is_not_blamed_on_its_training():
    with pytest.raises(ibe.InputError, match="Give it a `family`") as raised:
        load_study(CASES / "grid.yml", ["tasks.family=Grid", "training.step_size=0.2"])
    assert "step_size" not in str(raised.value)


@pytest.mark.parametrize(("family", "extra"), [("ant", "mujoco"), ("sawyer", "metaworld")])
def test_without_a_familys_simulator_the_install_command_is_named(family, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    result = run_command(CASES / "point_robot.yml", "--out", tmp_path / "out", f"--set=tasks={{family: {family}}}")
    assert result.exit_code == 2 and f'pip install ".[{extra}]"' in result.stderr
    assert not (tmp_path / "out").exists()


def test_neural_learners_are_scored_under_both_adaptations(tmp_path):
    brief = [*QUICK, "training.updates=2", "training.dynamics_updates=2", "methods=[no_transfer, drat]"]
    brief.append("tasks.reward=dense")
    result = run_command(CASES / "point_robot.yml", "--out", tmp_path, "--jobs", 1, *(f"--set={key}" for key in brief))
    assert "by latent" in result.stdout and "by tasks" in result.stdout and "A random policy scores -" in result.stdout
    rows = pd.read_csv(tmp_path / "adaptation.csv", index_col="method")
    assert (rows["latent"] != rows["tasks"]).all()
    assert rows["score"].equals(rows["latent"].where(rows.index == "no_transfer", rows["tasks"]))
    chosen = run_meta(CASES / "point_robot.yml", set=[*brief, "adaptation=tasks"], jobs=1).adaptation
    assert chosen["score"].tolist() == pytest.approx(rows["tasks"].tolist())
