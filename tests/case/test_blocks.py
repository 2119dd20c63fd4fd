import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

from ibe_opt import solve
from ibe_opt.models import parameters
from tests.data.helpers import MACHINE, load, noted, refusal, write

ROOT = Path(__file__).parents[2]
STATES = "state,age,remark,heat\nworn,5,old,0.5\nnew,1,fresh,0.25\nscrap,9,gone,0"
TRUTH = MACHINE.replace("0.75", "0.5").replace("0.25", "0.5").replace("worn,run,worn,1", "worn,run,new,1")


def case_with(block, more=""):
    return f"source: model.csv\nside_information: [{block}]\n{more}"


def block_of(folder, block, more="", **files):
    return load(folder, case_with(block, more), **files).side_information[0]


def test_pairs_missing_from_a_table_of_radii_are_unconstrained_with_a_note(tmp_path):
    case = load(tmp_path, case_with("total_variation: {radius: r.csv}"), r_csv="action,radius\nrun,0.2")
    assert case.side_information[0].radius.tolist() == [[np.inf, 0.2], [np.inf, 0.2]]
    assert noted(case, "no `radius` for 1 pairs")


def test_one_table_gives_both_ends_of_an_interval(tmp_path):
    table = "state,action,next_state,lower,upper\nnew,run,worn,0.4,0.6\nworn,fix,new,,0.3"
    case = load(tmp_path, case_with("interval: {lower: b.csv, upper: b.csv}"), b_csv=table)
    (block,) = case.side_information
    assert parameters.by_entry(block.lower, case.source).tolist() == [0, 0.4, 0, 0, 0]
    assert parameters.by_entry(block.upper, case.source).tolist() == [1, 0.6, 0.3, 1, 1]
    assert not noted(case, "not used")


def test_features_are_columns_of_states_by_name(tmp_path):
    case = load(tmp_path, case_with("moment: {bound: [1, 2]}", "states: s.csv"), s_csv=STATES)
    assert case.side_information[0].features.tolist() == [[1, 0.25], [5, 0.5]]
    assert noted(case, "without numbers", "remark") and noted(case, "1 rows of states that the model lacks")
    block = block_of(tmp_path, "low_dimensional: {features: heat, shared: action}", "states: s.csv")
    assert (block.features.tolist(), block.shared) == ([[0.25], [0.5]], "action")
    block = block_of(tmp_path, "moment: {bound: b.csv}", "states: s.csv", b_csv="feature,bound\nheat,3")
    assert block.bound[0, 1].tolist() == [np.inf, 3]


def test_numbered_states_are_their_own_feature_with_a_note(tmp_path):
    model = MACHINE.replace("new", "10").replace("worn", "25")
    case = load(tmp_path, case_with("wasserstein: {radius: 1}"), model_csv=model)
    assert case.side_information[0].points.tolist() == [[10], [25]]
    assert noted(case, "its one feature")


@pytest.mark.parametrize(("directed", "back"), [("false", 2), ("true", np.inf)])
def test_a_graph_comes_from_a_table_of_edges(tmp_path, directed, back):
    block = f"wasserstein: {{radius: 1, graph: {{table: g.csv, directed: {directed}}}}}"
    block = block_of(tmp_path, block, g_csv="state,next_state,weight\nnew,worn,2\nnew,worn,3")
    assert block.distances(np.arange(2), np.arange(2)).tolist() == [[0, 2], [back, 0]]


def test_where_takes_labels_even_if_they_are_numbers(tmp_path):
    model = MACHINE.replace("new", "1").replace("worn", "2")
    case = load(tmp_path, case_with("total_variation: {radius: 0, where: {state: 1}}"), model_csv=model)
    assert case.side_information[0].applies(case.source).tolist() == [False, True, False, False]


def test_an_oracle_reads_the_truth_and_adds_its_successors(tmp_path):
    case = load(tmp_path, case_with("total_variation: {radius: oracle}", "truth: t.csv"), t_csv=TRUTH)
    assert case.oracle and case.source.kernel.nnz == 6
    assert case.side_information[0].radius.ravel()[1:].tolist() == [0.25, 0, 1]


@pytest.mark.parametrize(
    ("block", "more", "expected"),
    [
        ("total_variation: {radius: oracle}", "", "Add `truth`"),
        ("density_ratio: {bound: oracle}", "truth: t.csv", "`smoothing`"),
        ("total_variation: {radius: oracle_local}", "", "Did you mean 'oracle'?"),
        ("total_variation: {radius: b.csv}", "", "`radius` is by state and action"),
        ("total_variation: {}", "", "`total_variation.radius` is missing"),
        ("moment: {bound: 1}", "", "Add `states`"),
        ("moment: {bound: 1, features: [aeg]}", "states: s.csv", "Did you mean 'age'?"),
        ("moment: {bound: [1, 2, 3]}", "states: s.csv", "`bound` has shape (3,)"),
        ("moment: {bound: 1}", "states: {table: s.csv, where: {age: 5}}", "no row for state new"),
        ("", "ambiguity: [low_dimensional]", "for estimation only"),
    ],
)
def test_a_wrong_block_is_explained_at_its_line(tmp_path, block, more, expected):
    files = {"t_csv": TRUTH, "s_csv": STATES, "b_csv": "next_state,radius\nnew,1"}
    message = refusal(tmp_path, case_with(block, more), **files)
    assert expected in message and message.startswith("case.yml, line ")


PLUGIN = """\
    from __future__ import annotations
    from dataclasses import dataclass
    from typing import Any
    import ibe_opt as ibe
    from ibe_opt.models.parameters import PerPair

    def helper():
        return "found"

    @dataclass(frozen=True)
    class MyOwnSet(ibe.SideInformation):
        bad_states: list[int]
        action: int
        radius: PerPair
        features: Any
        names: list[str]
        copy: float = 2.0

        def build(self, block, q, row):
            return helper()

    class Plain(ibe.SideInformation):
        def __init__(self, size: int):
            object.__setattr__(self, "size", size)

        def build(self, block, q, row): ...
    """
OWN = "my_own_set: {bad_states: [worn], action: run, radius: r.csv, names: [010, 1.10, 3], where: {state: new}}"


def own_blocks(folder):
    write(folder, own_py=PLUGIN, s_csv=STATES, r_csv="state,radius\nnew,1\nworn,2")
    return load(
        folder, case_with(OWN + ", plain: {size: 1e3}", "states: s.csv"), plugin=[folder / "own.py"]
    ).side_information


def test_a_custom_blocks_arguments_are_converted_by_their_annotations(tmp_path):
    block, plain = own_blocks(tmp_path)
    assert (block.bad_states, block.action, block.names, block.copy) == ([1], 1, ["010", "1.10", "3"], 2)
    assert (block.radius.tolist(), block.features.shape, block.where) == ([[1, 1], [2, 2]], (2, 2), {"state": [0]})
    assert plain.size == 1000
    message = refusal(tmp_path, case_with("plain: {siz: 1}, plain: {size: big}"), plugin=[tmp_path / "own.py"])
    assert "Did you mean 'size'?" in message and "Give a whole number" in message


def test_a_plugins_block_reaches_a_process_that_never_saw_the_file(tmp_path):
    pickled = cloudpickle.dumps(own_blocks(tmp_path)[0])
    (tmp_path / "own.py").unlink()
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).build(0, 0, 0))"
    assert subprocess.run([sys.executable, "-c", code], input=pickled, capture_output=True).stdout.strip() == b"found"


def test_a_shipped_plugin_caps_the_estimate(tmp_path):
    case = case_with("hazard_cap: {states: worn, slack: 0.125}", "target: log.csv\nmethod: mle")
    log = "state,action,next_state\nnew,run,worn"
    case = load(tmp_path, case, log_csv=log, plugin=[ROOT / "models/hazard_cap.py"])
    assert solve(case).estimate.mdp.kernel[1, 1] == pytest.approx(0.375, abs=1e-6)


def test_an_installed_entry_point_needs_no_plugin(tmp_path, monkeypatch):
    (tmp_path / "sets-1.0.dist-info").mkdir()
    write(tmp_path / "sets-1.0.dist-info", entry_points_txt="[ibe_opt.blocks]\nplain = installed_sets:Plain\n")
    (tmp_path / "sets-1.0.dist-info/METADATA").write_text("Name: sets\nVersion: 1.0\n")
    write(tmp_path, installed_sets_py=PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    assert block_of(tmp_path, "plain: {size: 3}").size == 3


@pytest.mark.parametrize(
    ("code", "expected"),
    [("x = 1", "defines no block"), ("\n1 / 0", "own.py, line 2: the plugin failed"), ("def", "SyntaxError")],
)
def test_a_broken_plugin_is_explained(tmp_path, code, expected):
    assert expected in refusal(tmp_path, own_py=code, plugin=[tmp_path / "own.py"])


def test_a_case_cannot_name_code_to_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert "`plugin` is not a known key" in refusal(tmp_path, "source: model.csv\nplugin: own.py", own_py=code)
    assert "not a known block" in refusal(tmp_path, case_with("own.py: {}"))
    assert not (tmp_path / "ran").exists()
