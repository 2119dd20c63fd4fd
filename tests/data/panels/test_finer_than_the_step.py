"""A quarterly panel under a yearly model."""

import numpy as np
import pandas as pd
import pytest

import ibe_opt as ibe

QUARTER = np.array([[0.95, 0.04, 0.01], [0.03, 0.92, 0.05], [0, 0, 1]])
YEAR = np.linalg.matrix_power(QUARTER, 4)
MODEL = ibe.MDP.from_arrays(YEAR[:, None], discount=0.9, terminal=[2])


def book(quarters):
    """The panel, which stops at default, and the state of every id in every quarter."""
    rng = np.random.default_rng(0)
    paths = [rng.integers(2, size=500)]
    for _ in range(quarters - 1):
        paths.append((rng.random((500, 1)) > QUARTER.cumsum(axis=1)[paths[-1], :2]).sum(axis=1))
    dates = [str(each.end_time.date()) for each in pd.period_range("2023Q1", periods=quarters, freq="Q")]
    rows = [
        (who, date, path[at])
        for who, path in enumerate(np.transpose(paths))
        for at, date in enumerate(dates)
        if not at or path[at - 1] < 2
    ]
    return pd.DataFrame(rows, columns=["id", "time", "state"]), np.array(paths)


@pytest.mark.parametrize("ends", ["exact", "by_visit"])
@pytest.mark.parametrize("quarters", [5, 7, 8, 9])
def test_the_counts_are_those_of_whole_years(quarters, ends):
    panel, paths = book(quarters)
    expected = np.zeros((3, 3))
    np.add.at(expected, (paths[::4][:-1], paths[::4][1:]), 1)
    counts = ibe.counts_from_panel(MODEL, panel, step="1y", ends=ends)
    np.testing.assert_array_equal(counts.toarray()[:2], expected[:2])


def test_less_than_one_step_is_refused():
    with pytest.raises(ibe.InputError, match="no id is followed for a whole step of 1y"):
        ibe.counts_from_panel(MODEL, book(4)[0], step="1y", ends="exact")


def test_a_guessed_step_is_said_to_hold_for_the_source_too():
    notes = []
    ibe.counts_from_panel(MODEL, book(4)[0], notes=notes)
    assert "3 months. If the source's step is another, give it as `step`" in notes[0]
