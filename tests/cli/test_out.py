"""The files of `solve --out`, and the user's files beside them."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ibe_opt as ibe
from ibe_opt import entries
from ibe_opt.report import results
from tests.cli.helpers import BOUND, ROBUST, chain, contents, gamble, read_csv, run, run_json, write_case

FILES = {"policy.csv", "kernel.csv", "pairs.csv", "run.json", "report.html"}
AWKWARD = {"start": "=1+1", "safe": "@SUM(A1)", "risky": '<b>"x",y</b>', "done": "NA", "won": "-café", "lost": "+1;=2"}


def test_the_tables_hold_the_policy_the_estimate_and_the_pairs(tmp_path):
    run("solve", gamble(tmp_path, **BOUND), "--out", out := tmp_path / "new/out")
    assert set(contents(out)) == FILES
    ((state, action, value),) = (row.values() for row in read_csv(out / "policy.csv"))
    assert (state, action, float(value)) == ("start", "risky", approx(1.5))
    risky, safe = read_csv(out / "pairs.csv")
    assert float(risky.pop("moved")) == approx(0.3)
    assert risky == {
        "state": "start",
        "action": "risky",
        "samples": "10",
        "binding": "total_variation",
        "solver": "fast",
    }
    assert (safe["samples"], safe["moved"], safe["binding"]) == ("0", "0", "")


def test_the_record_holds_the_case_the_versions_and_the_hashes(tmp_path):
    path = gamble(tmp_path, side_information=[{"total_variation": {"radius": 0.3}}])
    run(
        "solve",
        path,
        "--set",
        "discount=0.5",
        "--set",
        "side_information.0.total_variation.radius=.inf",
        "--out",
        tmp_path,
    )
    record = json.loads((tmp_path / "run.json").read_text(), parse_constant=pytest.fail)
    assert record["format_version"] == 1
    assert (record["case"]["discount"], record["case"]["support"]) == (0.5, "possible")
    assert (record["versions"]["ibe-opt"], record["versions"]["numpy"]) == (ibe.__version__, np.__version__)
    assert {Path(name).name for name in record["inputs"]} == {"case.yml", "source.csv", "truth.csv", "log.csv"}
    for name, sha256 in (record["inputs"] | record["outputs"]).items():
        assert hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() == sha256
    assert (record["result"]["method"], record["result"]["value"]) == ("mle", approx(1))


def gymnasium_case(name, **kwargs):
    return lambda folder: write_case(folder, source={"gymnasium": name, "kwargs": kwargs}, discount=0.9)


@pytest.mark.parametrize(
    "case",
    [
        lambda folder: gamble(folder, method="pooled", **BOUND),
        lambda folder: gamble(folder, paid="cost", wins=0, names=AWKWARD),
        chain,
        gymnasium_case("CliffWalking-v1", is_slippery=True),
        gymnasium_case("Taxi-v4"),
        lambda folder: write_case(
            folder, environment={"name": "frozenlake"}, discount=0.9, terminal=[5], target={"simulate": {"per_pair": 3}}
        ),
    ],
)
def test_the_kernel_reads_back_exactly(tmp_path, case):
    run("solve", path := case(tmp_path), "--out", out := tmp_path / "out")
    planned = ibe.solve(ibe.load_case(path)).mdp
    again = ibe.load_case(write_case(out, source={"table": "kernel.csv"}, discount=0.9)).source
    assert (again.states, again.actions, again.minimises) == (planned.states, planned.actions, planned.minimises)
    assert np.array_equal(again.terminal, planned.terminal)
    assert np.array_equal(again.active, planned.active)
    for part in (lambda mdp: mdp.kernel.indices, lambda mdp: mdp.kernel.data, lambda mdp: mdp.entry_rewards):
        first, second = (part(mdp)[entries.spread(mdp.kernel, mdp.active)] for mdp in (planned, again))
        assert np.array_equal(first, second)


@pytest.mark.parametrize("keys", [{}, {"horizon": 3}, {"names": AWKWARD}, {"paid": "cost", "target": None}])
def test_the_policy_reads_back_to_the_same_value(tmp_path, keys):
    path = gamble(tmp_path, **BOUND, **ROBUST, **keys)
    solved = run_json("solve", path, "--out", tmp_path / "out")
    evaluated = run_json("evaluate", path, "--policy", tmp_path / "out/policy.csv")
    assert evaluated["values"] == approx(solved["values"], abs=2e-6)
    assert evaluated["truth"] == approx(solved["truth"], abs=2e-6)


def test_no_cell_starts_a_formula(tmp_path):
    run("solve", gamble(tmp_path, names=AWKWARD), "--out", out := tmp_path / "out")
    cells = {cell for table in out.glob("*.csv") for row in read_csv(table) for cell in row.values()}
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


def test_a_rerun_replaces_its_own_results_and_leaves_the_rest(tmp_path):
    path = gamble(tmp_path)
    mine = contents(tmp_path)
    run("solve", path, "--out", tmp_path)
    (tmp_path / "pairs.csv").unlink()
    run("solve", path, "--set", "target=null", "--out", tmp_path)
    assert read_csv(tmp_path / "policy.csv")[0]["action"] == "risky"
    assert set(contents(tmp_path)) == set(mine) | FILES
    assert contents(tmp_path).items() >= mine.items()


@pytest.mark.parametrize("name", sorted(FILES))
@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_file_that_the_user_made_or_edited_is_kept(tmp_path, name, earlier_run):
    path, out = gamble(tmp_path), tmp_path / "out"
    out.mkdir()
    if earlier_run:
        run("solve", path, "--out", out)
    with (out / name).open("a") as file:
        file.write(" " if earlier_run else '{"outputs": []}')
    before = contents(out)
    result = run("solve", path, "--out", out, status=2)
    assert f"{out / name} exists" in result.stderr
    assert contents(out) == before
    assert not result.stdout


def test_a_link_or_a_folder_in_a_results_place_is_kept(tmp_path):
    path, out = gamble(tmp_path), tmp_path / "out"
    (out / "pairs.csv").mkdir(parents=True)
    assert "pairs.csv exists" in run("solve", path, "--out", out, status=2).stderr
    (out / "policy.csv").symlink_to(tmp_path / "nowhere")
    assert "policy.csv exists" in run("solve", path, "--out", out, status=2).stderr


def test_an_earlier_result_that_is_now_an_input_is_kept(tmp_path):
    run("solve", path := gamble(tmp_path), "--out", out := tmp_path / "out")
    before = contents(out)
    result = run("solve", path, "--set", "source.table=out/kernel.csv", "--out", out, status=2)
    assert "kernel.csv is an input" in result.stderr
    assert contents(out) == before


def test_a_file_saved_while_the_case_is_solved_is_kept(tmp_path, monkeypatch):
    def page(solution, title):
        (tmp_path / "policy.csv").write_text("mine")
        return ""

    monkeypatch.setattr(results, "solution_page", page)
    run("solve", gamble(tmp_path), "--out", tmp_path, status=2)
    assert (tmp_path / "policy.csv").read_text() == "mine"


def test_an_interruption_while_writing_leaves_the_earlier_results(tmp_path, monkeypatch):
    def interrupted(solution, title):
        raise KeyboardInterrupt

    run("solve", path := gamble(tmp_path), "--out", out := tmp_path / "out")
    before = contents(out)
    monkeypatch.setattr(results, "solution_page", interrupted)
    assert run("solve", path, "--set", "target=null", "--out", out, status=130).stderr == "Interrupted.\n"
    assert contents(out) == before


def test_an_unwritable_folder_is_refused_before_solving(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "solve", pytest.fail)
    result = run("solve", gamble(tmp_path), "--out", tmp_path / "log.csv/out", status=2)
    assert "Cannot write to" in result.stderr


def test_a_failed_solve_writes_nothing(tmp_path):
    run("solve", gamble(tmp_path, side_information=[{"interval": {"upper": 0.1}}]), "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()
