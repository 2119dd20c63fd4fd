import pandas as pd
import pytest

import ibe_opt as ibe
from ibe_opt.planning import action_values


def test_a_series_of_values_is_read_by_its_labels():
    mdp = ibe.MDP.from_arrays([[[0.8, 0.2]]] * 2, discount=0.5, states=["up", "down"])
    values = pd.Series({"down": 0, "up": 10})
    assert action_values(mdp, values)[0, 0] == pytest.approx(4)
    assert ibe.worst_case(mdp, values, [ibe.TotalVariation(0.1)]).toarray()[0] == pytest.approx([0.7, 0.3])
