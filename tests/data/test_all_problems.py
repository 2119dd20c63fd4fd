"""One run lists every mistake of a file, and none that follows from another."""

import re

import pytest

from tests.data.helpers import MACHINE, case_problems, write

TARGET = "source: model.csv\ntarget: {%s: t.csv}"


def problems(folder, case, **files):
    write(folder, **{"model_csv": MACHINE, "case_yml": f"{case}\ndiscount: 0.9", **files})
    return [problem.replace(f"{folder}/", "") for problem in case_problems(folder / "case.yml")]


def lines(found):
    return sorted(int(re.search(r"csv, line (\d+)", problem)[1]) for problem in found)


def test_states_without_rows_are_one_problem(tmp_path):
    (found,) = problems(tmp_path, "source: {log: l.csv}", l_csv="state,next_state\na,x\na,y\na,z")
    assert "States x, y and z have no outgoing transition" in found


def test_a_models_cells_totals_and_dead_ends_come_together(tmp_path):
    rows = ["a,a,half,1", "a,b,0.5,1", "b,b,0.7,1", "c,c,-1,1", "d,d,1,lots", "e,e,0.2,1", "f,gone,1,1", "g,g,,1"]
    *found, last = problems(tmp_path, "source: m.csv", m_csv="\n".join(["state,next_state,probability,cost", *rows]))
    assert lines(found) == [2, 4, 5, 6, 7, 9]
    assert "State gone has no outgoing" in last


def test_a_logs_labels_numbers_moves_and_malformed_lines_come_together(tmp_path):
    rows = ["nwe,run,new,1", "new,rnu,new,1", "new,run,wron,1", "new,run,new,-1", "new,fix,new,1", "new,run,new,0,5"]
    log = "\n".join(["state,action,next_state,count", "new,run,new,1", *rows])
    assert lines(problems(tmp_path, TARGET % "log", t_csv=log)) == [3, 4, 5, 6, 7, 8]


def test_a_panels_ids_times_and_labels_come_together(tmp_path):
    rows = [
        "1,0,new,run,1",
        "1,0,new,run,1",
        ",1,new,run,1",
        "2,0,nwe,run,1",
        "2,1,new,rnu,1",
        "2,2,new,run,x",
        "2,2,new,,",
    ]
    panel = "\n".join(["id,time,state,action,reward", *rows])
    assert lines(problems(tmp_path, TARGET % "panel", t_csv=panel)) == [3, 4, 5, 6, 7, 8]


def test_the_matrices_of_all_actions_are_checked(tmp_path):
    files = {"a_csv": ",x,y,z\nx,1,?,0\ny,0.2,0.2,0\nz,-1,1,1", "b_csv": ",x,y,z\nx,1,0,0\nw,0,1,0\nz,0,0,0.5"}
    assert lines(problems(tmp_path, "source: {matrix: [a.csv, b.csv]}", **files)) == [2, 3, 3, 4, 4]


def test_a_table_of_costs_lists_its_labels_and_numbers(tmp_path):
    costs = "state,action,cost\nnwe,run,1\nnew,rnu,1\nworn,run,much\nworn,fix,1"
    assert lines(problems(tmp_path, "source: model.csv\ncosts: c.csv", c_csv=costs)) == [2, 3, 4]


def test_every_missing_column_is_named(tmp_path):
    found = problems(tmp_path, "source: m.csv", m_csv="state,to,p,decision\na,a,1,go")
    assert [re.search(r"no column `(\w+)`", problem)[1] for problem in found] == ["next_state", "probability", "action"]


def test_the_sources_totals_are_listed_beside_the_logs_mistakes(tmp_path):
    files = {"model_csv": MACHINE.replace("0.25", "0.5"), "t_csv": "state,action,next_state\nnew,run,new\nnew,run,wron"}
    assert lines(problems(tmp_path, TARGET % "log", **files)) == [2, 3]


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_repeated_mistake_is_one_problem_and_many_are_counted(tmp_path, quote):
    rows = ["new,run,wron"] * 500 + [f"new,run,{quote}s{at}{quote}" for at in range(100)]
    found = problems(tmp_path, TARGET % "log", t_csv="\n".join(["state,action,next_state", *rows]))
    assert "line 3, line 4" in found[0] and "and 489 more" in found[0]
    assert len(found) == 21 and "line 521: from here on, 81 more" in found[-1]


def test_a_log_that_defines_the_model_lists_its_dead_ends_beside_its_cells(tmp_path):
    first, second = problems(tmp_path, "source: {log: l.csv}", l_csv="state,next_state,count\na,a,few\na,x,1")
    assert "line 2: `count`" in first and "State x has no outgoing" in second
