"""`init` recognises each form of file, and writes a case that reads it right."""

import pandas as pd
import pytest

from ibe_opt import InputError, load_case
from ibe_opt.case.starter import starter_case

HALVES = [[0.5, 0.5], [1, 0]]


def started(folder, source, target=None, *overrides):
    text, _ = starter_case(folder / source, target and folder / target, folder, overrides)
    (folder / "case.yml").write_text(text)
    return load_case(folder / "case.yml")


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (",a,b\na,3,3\nb,2,", "counts"),
        (",1,2\n1,1/2,1/2\n2,1,", "matrix"),
        (",s1,s2\ns1,50,50\ns2,100,0", "matrix"),
        ("patient,wave1,wave2,wave3\nx,a,a,b\ny,b,a,", "panel"),
        ("2020,2021,2022,2023\n1,1,2,1", "panel"),
        ("quarter,status,price\n2019Q1,a,3.5\n2019Q2,a,4\n2019Q3,b,2\n2019Q4,a,1", "panel"),
        ("time,state,dose,dose2\n0,a,0.1,0.2\n1,a,0.2,0.3\n2,b,0.3,0.4\n3,a,0.4,0.5", "panel"),
        ("bus,day,state\n7,1,a\n7,2,a\n7,3,b\n9,4,b\n9,5,a", "panel"),
        ('"from" "to"\n"1" "a" "a"\n"2" "a" "b"\n"3" "b" "a"', "log"),
        ("x,y,next_x,next_y\n0,0,0,0\n0,0,0,1\n0,1,0,0", "log"),
        ("north,east,north2,east2\nhi,hi,hi,hi\nhi,hi,lo,hi\nlo,hi,hi,hi", "log"),
    ],
)
def test_the_form_of_a_source_and_of_a_target_is_recognised(tmp_path, text, kind):
    (tmp_path / "m.csv").write_text(text)
    case = started(tmp_path, "m.csv", None if kind == "matrix" else "m.csv")
    assert kind in case.settings["source"] and kind in case.settings.get("target", [kind])
    assert case.source.kernel.toarray().tolist() == HALVES


def test_a_workbook_of_several_sheets_is_asked_about(tmp_path):
    with pd.ExcelWriter(tmp_path / "b.xlsx") as book:
        for name in ("wait", "fix"):
            pd.DataFrame(HALVES, [*"ab"], [*"ab"]).to_excel(book, sheet_name=name)
    with pytest.raises(InputError, match="'wait' and 'fix'"):
        started(tmp_path, "b.xlsx")
    assert started(tmp_path, "b.xlsx", None, "source.sheet=fix").source.kernel.toarray().tolist() == HALVES
    assert list(started(tmp_path, "b.xlsx", None, "source.sheet=[wait, fix]").source.actions) == ["wait", "fix"]
