import pandas as pd
import pytest

from ibe_opt import MDP, plan
from tests.data.helpers import load, refusal


@pytest.mark.parametrize("unit", ["Unit\u00a0A", "Unit\u2009A", "Unit  A", "Unit A\u200b", "\u202aUnit A\u202c"])
def test_an_id_is_one_whatever_its_spaces(tmp_path, unit):
    rows = zip(["Unit A"] * 3 + [unit] * 3, [1, 1, 1, 2, 2, 1], strict=True)
    panel = "".join(f"{name},{time},{state},{10 * (state - 1)}\n" for time, (name, state) in enumerate(rows))
    case = load(tmp_path, "source: {panel: p.csv}\ninitial: 1", p_csv="id,time,state,cost\n" + panel)
    assert plan(case.source).value == pytest.approx(600 / 17)


def test_a_no_break_space_is_a_space_in_labels_headers_and_filters(tmp_path):
    model = "state,next\u00a0state,probability,site\nas\u00a0new,as\u00a0new,1,Old\u00a0Town\nx,x,1,Old Town\ny,y,1,B"
    case = load(tmp_path, "source: {table: model.csv, where: {site: Old Town}}\ninitial: as new", model_csv=model)
    assert (list(case.source.states), case.source.initial.tolist()) == (["as new", "x"], [1, 0])


@pytest.mark.parametrize(("one", "other"), [("worn", "worn  "), ("1", "1.0")])
def test_two_spellings_in_a_frame_are_one_state(one, other):
    frame = pd.DataFrame({"state": [one, "0.5"], "next_state": ["0.5", other], "probability": 1})
    assert list(MDP.from_frame(frame, discount=0.9).states) == ["0.5", one]


def test_a_log_does_not_make_a_state_of_a_capital_letter(tmp_path):
    case, log = "source: {log: l.csv}", "state,next_state\n{0},{1}\n{1},{0}"
    assert "'Worn' and 'worn'" in refusal(tmp_path, case, l_csv=log.format("worn", "Worn"))
    assert load(tmp_path, case, l_csv=log.format("Baa", "BAA")).source.n_states == 2
