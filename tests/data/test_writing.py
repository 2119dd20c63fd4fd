import csv
import itertools

import numpy as np
import pandas as pd
import pytest

from ibe_opt import MDP, InputError
from ibe_opt.data.policies import read_policy
from ibe_opt.data.reading import read_table
from ibe_opt.data.writing import write_table
from tests.data.helpers import load


def test_any_label_and_number_reads_back_exactly(tmp_path):
    labels = ["".join(parts) for size in (1, 2, 3) for parts in itertools.product("'=-1 a\",\n\u00a0\x1f", repeat=size)]
    numbers = np.random.default_rng(0).normal(size=len(labels)) * 10.0 ** np.linspace(-300, 300, len(labels))
    write_table(pd.DataFrame({"state": labels, "value": numbers}), tmp_path / "t.csv")
    table = read_table(tmp_path / "t.csv", ["state", "value"])
    assert [table.coded("state").texts[code] for code in table.coded("state").codes] == labels
    np.testing.assert_array_equal(table.numbers("value"), numbers)


def test_no_cell_is_a_formula_but_negative_numbers_stay_numbers(tmp_path):
    write_table({"=name": ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=1", "-1", "<b>x</b>"]}, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open() as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=name", "'=1+1", "'+A1", "'-A1", "'@SUM(1)", "'\t=1", "-1", "<b>x</b>"]


def test_a_policy_is_read_with_probabilities_steps_and_without_terminal_states(tmp_path):
    source = load(tmp_path).source
    mixed = {"state": ["new", "worn", "worn"], "action": ["run", "run", "fix"], "probability": [1, 0.25, 0.75]}
    assert read_policy(mixed, source).tolist() == [[0, 1], [0.75, 0.25]]
    ended = load(tmp_path, "source: model.csv\nterminal: worn\nhorizon: 2").source
    policy = read_policy({"step": [1, 0], "state": ["new"] * 2, "action": ["run"] * 2}, ended)
    assert policy[:, 0].tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("states", "actions", "expected"),
    [
        (["a"], ["x"], "has no action for state b"),
        (["a", "b"], ["y", "x"], "row 0: `action` is 'y'. That state lacks it"),
        (["a", "b", "b"], ["x", "x", "y"], "row 2: the actions of state b have total probability 2"),
    ],
)
def test_a_bad_policy_is_explained(states, actions, expected):
    mdp = MDP.from_arrays([[[1, 0], [0, 0]], [[1, 0], [0, 1]]], discount=0.9, states="ab", actions="xy")
    with pytest.raises(InputError, match=expected):
        read_policy({"state": states, "action": actions}, mdp)
