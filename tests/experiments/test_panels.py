import numpy as np
import pytest

import ibe_opt as ibe
from ibe_opt.case import build_case
from tests.data.panels.helpers import simulated

AGEING = np.array([[[0.7, 0.2, 0.1]], [[0, 0.7, 0.3]], [[0, 0, 1]]])


@pytest.fixture
def case(tmp_path):
    """The source lets state 1 recover, and the side information does not."""
    np.savez(tmp_path / "m.npz", kernel=np.full((3, 1, 3), 1 / 3), rewards=np.ones((3, 1)))
    simulated(AGEING, 100, ends="exact").to_csv(tmp_path / "p.csv", index=False)
    return {
        "source": str(tmp_path / "m.npz"),
        "target": {"panel": str(tmp_path / "p.csv"), "step": 1, "ends": "exact"},
        "terminal": [2],
        "discount": 0.9,
        "draws": 0,
        "side_information": [{"one_way": {"order": [0, 1, 2]}}],
    }


def test_an_experiment_infers_a_panels_steps_as_solve_does(case, tmp_path):
    rows = ibe.run_experiment({"case": case, "methods": ["case"], "seeds": 1, "holdout": 0}, jobs=1).to_frame()
    assert rows["planned_value"].item() == pytest.approx(ibe.solve(build_case(case, tmp_path), jobs=1).value)


def test_a_panels_key_on_the_case_is_sent_to_its_place(case, tmp_path):
    with pytest.raises(ibe.InputError, match="inside `source` or `target`, beside `panel`"):
        build_case(case | {"step": 1}, tmp_path)
