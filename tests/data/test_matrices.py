import numpy as np
import pandas as pd
import pytest

from ibe_opt import plan
from tests.data.helpers import by_name, load, noted, refusal

CASE = "source: {matrix: m.csv}"
CHAIN = [[0.75, 0.25, 0], [0.5, 0, 0.5], [0, 0, 1]]
ROWS = ["0.75,0.25,0", "0.5,0,0.5", "0,0,1"]


def labelled(corner, labels, order=(0, 1, 2)):
    return "\n".join([corner + ",".join(labels), *(f"{labels[at]},{ROWS[at]}" for at in order)])


BARE = "\n".join(ROWS)
FORMS = {
    "bare": (BARE, "012"),
    "numpy.savetxt": ("\n".join(" ".join(f"{p:.18e}" for p in row) for row in CHAIN), "012"),
    "a comment of as many words": ("# transition matrix\n" + BARE.replace(",", " "), "012"),
    "comments around": ("# my transition matrix\n#\n" + BARE.replace(",", " ") + "\n# by year\n# the end", "012"),
    "a header as a comment": ("# Ratings\n# B,A,D\n" + BARE, "BAD"),
    "both, as a comment": (labelled("# ", "BAD", (2, 0, 1)).replace(",", " "), "BAD"),
    "both, with # in the corner": (labelled("#,", "BAD", (2, 0, 1)), "BAD"),
    "header of indices": ("0,1,2\n" + BARE, "012"),
    "header from one": ("1,2,3\n" + BARE, "123"),
    "header of names": ("B,A,D\n" + BARE, "BAD"),
    "rows named": (labelled("", "BAD").partition("\n")[2], "BAD"),
    "both": (labelled(",", "BAD"), "BAD"),
    "both, with a corner": (labelled("from/to,", "BAD"), "BAD"),
    "both, as pandas writes": (labelled(",", "012"), "012"),
    "both, as R writes": (labelled("", "BAD"), "BAD"),
    "rows in another order": (labelled(",", "BAD", (2, 0, 1)), "BAD"),
    "title and empty cells": ("Ratings, 2024\n\n" + labelled(",", "BAD").replace("\n", ",,\n\n"), "BAD"),
    "decimal commas": (labelled(",", "BAD").replace(",", ";").replace(".", ","), "BAD"),
    "blank zeros": (",B,A,D\nB,0.75,0.25,\nA,0.5,,0.5\nD,,,1", "BAD"),
    "blank zeros, bare": ("0.75,0.25\n0.5,,0.5\n,,1", "012"),
    "dashes": (",B,A,D\nB,0.75,0.25,-\nA,0.5,–,0.5\nD, - ,-,1", "BAD"),
    "fractions": ("3/4,1/4,0\n1/2,0,0.5\n0,0/3,1", "012"),
    "a column of totals": (",B,A,D,Total\nB,0.75,0.25,0,1\nA,0.5,0,0.5,1\nD,0,0,1,1", "BAD"),
    "R's write.table": ('"V1" "V2" "V3"\n"1" 0.75 0.25 0\n"2" 0.5 0 0.5\n"3" 0 0 1', "123"),
    "R's write.csv": ('"","X1","X2","X3"\n"1",0.75,0.25,0\n"2",0.5,0,0.5\n"3",0,0,1', "123"),
    "percent": ("75,25,0\n50,0,50\n0,0,100", "012"),
    "percent signs": ("75%,25%,0%\n50%,0%,50%\n0%,0%,100%", "012"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_matrix_is_the_same_chain(tmp_path, form):
    text, labels = FORMS[form]
    case = load(tmp_path, CASE, m_csv=text)
    assert list(case.source.states) == list(labels)
    np.testing.assert_array_equal(case.source.kernel.toarray(), CHAIN)
    assert case.source.kernel.nnz == 5
    assert noted(case, "percent") == (form == "percent")


@pytest.mark.parametrize(
    ("text", "labels"), [("1", "0"), ("0,1\n1,0", "01"), ("0,1\n0,1\n1,0", "01"), (",a\na,1", "a")]
)
def test_the_smallest_matrices(tmp_path, text, labels):
    assert list(load(tmp_path, CASE, m_csv=text).source.states) == list(labels)


def test_a_terminal_state_needs_no_row(tmp_path):
    text = labelled(",", "BAD", (0, 1))
    assert load(tmp_path, CASE + "\nterminal: D", m_csv=text).source.terminal.tolist() == [False, False, True]
    assert "State D has no outgoing" in refusal(tmp_path, CASE, m_csv=text)


def test_one_matrix_for_each_action_is_aligned_by_label(tmp_path):
    fix = ",D,B,A\nA,0,1,0\nB,0,0,0\nD,0,1,0"
    source = load(tmp_path, "source: {matrix: {wait: m.csv, fix: f.csv}}", m_csv=labelled(",", "BAD"), f_csv=fix).source
    assert list(source.actions) == ["wait", "fix"]
    np.testing.assert_array_equal(source.kernel.toarray()[1::2], [[0, 0, 0], [1, 0, 0], [1, 0, 0]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BARE.replace("0.5,0,", "0.5,NaN,"), "m.csv, line 2: the probability of state 1 is 'NaN'"),
        (BARE.replace("0.5,0,", "0.5,1/0,"), "m.csv, line 2: the probability of state 1 is '1/0'"),
        ("0.9,0.5\n0.1,0.5", "m.csv: the columns total 1, and the rows do not. Transpose it"),
        (",1,2\n1,90,10\n2,5,5", "write `counts` in place of `matrix`"),
        ("75,25,0\n50,0,40\n0,0,100", "line 2: State 1, action 0: the probabilities total 90. Make them total 100."),
        (BARE.replace("0.5,0,", "0.5,-1,"), "m.csv, line 2: the probability of state 1 is '-1'"),
        (BARE.replace("0.5,0,", "0.5,x,"), "m.csv, line 2: the probability of state 1 is 'x'"),
        (BARE.replace("0.5,0,", "0.5,0.2,"), "m.csv, line 2: State 1, action 0: the probabilities total 1.2"),
        (BARE.replace("0.75", ""), "m.csv, line 1: State 0, action 0: the probabilities total 0.25"),
        (BARE + "\n0,1,0", "4 rows and 3 columns"),
        ("\n".join(ROWS[:2]), "2 rows and 3 columns"),
        (labelled(",", "BAD").replace("\nD", "\nE"), "line 4: the row label 'E' is not a state"),
        (labelled(",", "BAD").replace("\nD", "\nA"), "line 4: the row label 'A' is repeated"),
        (labelled(",", "BAB"), "the column label 'B' is repeated"),
        ("", "holds no matrix"),
    ],
)
def test_a_bad_matrix_is_explained(tmp_path, text, expected):
    assert expected in refusal(tmp_path, CASE, m_csv=text)


@pytest.mark.parametrize("cell", ["NaN", "NA", "#DIV/0!", ""])
def test_a_row_of_zero_over_zero_is_harmless_in_a_terminal_state(tmp_path, cell):
    files = {"m_csv": f",1,2\n1,0.9,0.1\n2,{cell},{cell}", "c_csv": "state,cost\n1,10\n2,0"}
    case = f"{CASE}\ncosts: c.csv\ninitial: 1"
    assert plan(load(tmp_path, f"{case}\nterminal: 2", **files).source).value == pytest.approx(10 / (1 - 0.81))
    assert "State 2 has no outgoing" in refusal(tmp_path, case, **files)


MOVES = pd.DataFrame(
    [("new", "a")] * 2 + [("a", "a")] * 5 + [("a", "b")] * 3 + [("b", "a")] + [("b", "gone")] * 3,
    columns=["from", "to"],
)


@pytest.mark.parametrize("margins", [False, True])
def test_a_crosstab_gives_the_model_and_the_counts_of_its_log(tmp_path, margins):
    crosstab = pd.crosstab(MOVES["from"], MOVES["to"], margins=margins).to_csv()
    case = load(tmp_path, "source: {counts: m.csv}\ntarget: {counts: m.csv}\nterminal: gone", m_csv=crosstab)
    counts, totals = MOVES.value_counts(), MOVES["from"].value_counts()
    assert by_name(case.source, case.counts) == {(a, "0", b): n for (a, b), n in counts.items()}
    assert by_name(case.source, case.source.kernel) == {(a, "0", b): n / totals[a] for (a, b), n in counts.items()}
    assert case.source.kernel.nnz == len(counts)


def test_counts_for_each_action_are_matched_by_label(tmp_path):
    files = {"r_csv": ",worn,new\nnew,3,7\nworn,4,", "f_csv": ",new\nworn,2"}
    case = load(tmp_path, "source: model.csv\ntarget: {counts: {run: r.csv, fix: f.csv}}", **files)
    assert case.counts.toarray().tolist() == [[0, 0], [7, 3], [2, 0], [0, 4]]
    assert "Give a matrix for each" in refusal(tmp_path, "source: model.csv\ntarget: {counts: r.csv}", **files)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",1,2\n1,0.9,0.1\n2,0.5,0.5", "holds probabilities and not counts"),
        ("0,0\n0,5", "`state` is '0', but the model has no such state"),
        ("0,1,2\n1,90,10\n2,5,5", "may be labels or counts"),
        ("90,10\n5,5\n1,2", "may be labels or counts"),
        (",1,2,Alle\n1,9,1,10\n2,5,5,10\nAlle,14,6,20", "line 4: this row and the last column are the totals"),
        ("from,1,2\n1,9,1\n2,5,5\nTotal,14,7", "totals are not those of its counts"),
        (",1,2,Total\n1,9,1,12\n2,5,5,10", "totals are not those of its counts"),
        (",1,2\n1,9,<5\n2,5,5", "line 2: the count of state 2 is '<5'"),
        (",1,2\n1,9,1\n1,5,5", "line 3: the row label '1' is repeated"),
        (",1,3\n1,9,1\n3,5,5", "line 3: `state` is '3', but the model has no such state"),
    ],
)
def test_counts_that_could_be_misread_are_refused(tmp_path, text, expected):
    case = f"{CASE}\ntarget: {{counts: t.csv}}"
    assert expected in refusal(tmp_path, case, m_csv=",1,2\n1,0.5,0.5\n2,0.5,0.5", t_csv=text)
