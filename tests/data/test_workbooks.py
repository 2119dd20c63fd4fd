from datetime import date

import numpy as np
import openpyxl
import pytest

from ibe_opt import MDP, InputError, plan
from tests.data.helpers import MACHINE, assert_is_machine, load, refusal

ROWS = [[float(cell) if cell[-1].isdigit() else cell for cell in line.split(",")] for line in MACHINE.splitlines()]


def save(folder, change=lambda book: None, **sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(folder / "b.xlsx")
    return folder / "b.xlsx"


def test_the_only_sheet_with_cells_is_read_in_a_case_and_in_python(tmp_path):
    path = save(tmp_path, Model=[["Machine, 2024"], [], *([None, *row] for row in ROWS)])
    assert_is_machine(load(tmp_path, "source: b.xlsx").source)
    assert_is_machine(MDP.from_frame(path, discount=0.9))


def test_one_workbook_holds_a_whole_case(tmp_path):
    days = [date(2024, month, 1) for month in range(1, 5)]
    save(
        tmp_path,
        Chain=[[None, 1, 2], [1, 0.9, 0.1], [2, 0.5, 0.5]],
        Costs=[["state", "cost"], [1, 0], [2, 10]],
        Start=[["state", "probability"], [1, 1]],
        Visits=[["id", "time", "state"], *zip([7] * 4, days, [1, 1, 2, 1], strict=True)],
    )
    case = """
        source: {matrix: b.xlsx, sheet: Chain}
        costs: {table: b.xlsx, sheet: Costs}
        initial: {table: b.xlsx, sheet: Start}
        target: {panel: b.xlsx, sheet: Visits}
    """
    loaded = load(tmp_path, case)
    assert plan(loaded.source).value == pytest.approx(0.9 / (0.19 * 0.55 - 0.09 * 0.45))
    assert (loaded.counts.toarray().tolist(), loaded.step) == ([[1, 1], [1, 0]], "1 month")


@pytest.mark.parametrize(
    "keys", ["b.xlsx, sheet: [fix, run]", "{fix: b.xlsx, run: b.xlsx}, sheet: {run: run, fix: fix}"]
)
def test_each_action_may_have_its_sheet(tmp_path, keys):
    header = [None, "new", "worn"]
    save(tmp_path, run=[header, ["new", 3, 1], ["worn", None, 2]], fix=[header, ["worn", 4, 4]])
    source = load(tmp_path, f"source: {{counts: {keys}}}").source
    assert list(source.actions) == ["fix", "run"]
    np.testing.assert_array_equal(source.kernel.toarray(), load(tmp_path).source.kernel.toarray())


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("b.xlsx", "has the sheets 'Sheet', 'Old' and 'New'. Choose one with `sheet`"),
        ("{table: b.xlsx, sheet: Nwe}", "Did you mean 'New'?"),
        ("{table: b.xlsx, sheet: Sheet}", "has no cells in sheet Sheet"),
        ("{table: b.xlsx, sheet: [Old, New]}", "several sheets"),
        ("{table: b.xlsx, sheet: New}", "b.xlsx, sheet New, row 5: `reward` is '#DIV/0!'"),
        ("{table: model.csv, sheet: New}", "model.csv is no workbook"),
        ("bad.xlsx", "cannot be read as a workbook"),
    ],
)
def test_a_mistake_names_the_sheet_and_row(tmp_path, source, expected):
    save(tmp_path, Old=ROWS, New=[["Two\nlines"], *ROWS[:3], [*ROWS[3][:4], "#DIV/0!"], *ROWS[4:]])
    assert expected in refusal(tmp_path, f"source: {source}", bad_xlsx=b"PK")


def test_a_merged_label_holds_for_its_rows_and_a_hidden_sheet_is_passed_over(tmp_path):
    def change(book):
        book["Model"].merge_cells("A4:A6")
        book["Notes"].sheet_state = "hidden"

    save(tmp_path, change, Notes=[["draft"]], Model=ROWS)
    assert_is_machine(load(tmp_path, "source: b.xlsx").source)


@pytest.mark.parametrize(("remark", "decimal"), [("0,5", None), ("", ",")])
def test_a_numeric_cell_is_never_taken_for_thousands(tmp_path, remark, decimal):
    path = save(tmp_path, Model=[["state", "next_state", "probability", "cost", "note"], ["a", "a", 1, 1.234, remark]])
    assert MDP.from_frame(path, discount=0.5, decimal=decimal).expected_rewards.tolist() == [-1.234]


def test_a_stray_cell_in_the_far_corner_is_refused_before_memory_is_spent(tmp_path):
    path = save(tmp_path, lambda book: book["Model"].cell(1_048_576, 16_384, 1), Model=ROWS)
    with pytest.raises(InputError, match="limit"):
        MDP.from_frame(path, discount=0.9)
