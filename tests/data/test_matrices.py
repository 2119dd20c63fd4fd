import numpy as np
import pytest

from tests.data.helpers import load, noted, refusal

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
        (BARE.replace("0.5,0,", "0.5,,"), "m.csv, line 2: the probability of state 1 is empty"),
        (BARE.replace("0.5,0,", "0.5,-1,"), "m.csv, line 2: the probability of state 1 is '-1'"),
        (BARE.replace("0.5,0,", "0.5,x,"), "m.csv, line 2: the probability of state 1 is 'x'"),
        (BARE.replace("0.5,0,", "0.5,0.2,"), "m.csv, line 2: State 1, action 0: the probabilities total 1.2"),
        (BARE.replace("0.75", ""), "m.csv, line 1: the probability of state 0 is empty"),
        (BARE + "\n0,1,0", "4 rows and 3 columns"),
        ("\n".join(ROWS[:2]), "2 rows and 3 columns"),
        (labelled(",", "BAD").replace("\nD", "\nE"), "line 4: the row label 'E' is not a state"),
        (labelled(",", "BAD").replace("\nD", "\nA"), "line 4: the row label 'A' is repeated"),
        ("", "holds no matrix"),
    ],
)
def test_a_bad_matrix_is_explained(tmp_path, text, expected):
    assert expected in refusal(tmp_path, CASE, m_csv=text)
