import pandas as pd
import pytest

from ibe_opt import MDP, plan
from ibe_opt.data.panels import counts_from_panel
from tests.data.helpers import by_name, load, refusal

STATES = [1, 1, 1, 2, 2, 1]
CASE = "source: {panel: p.csv%s}\ncosts: c.csv\ninitial: 1"
COSTS = "state,cost\n1,0\n2,10"


def long(times, header="id,time,state", row="7,{},{}"):
    return "\n".join([header, *(row.format(*cells) for cells in zip(times, STATES, strict=True))])


def wide(times, first="id,"):
    return f"{first}{','.join(times)}\n{'7,' * bool(first)}{','.join(map(str, STATES))}"


def quarters(form):
    return [form.format(y=2019 + at // 4, q=at % 4 + 1) for at in range(6)]


FORMS = {
    **{form: long(quarters(form)) for form in ("{y}Q{q}", "{y}-Q{q}", "{y}q{q}", "Q{q} {y}")},
    "Stata's months": long([f"2019m{month}" for month in range(7, 13)]),
    "a single series": long(range(6), "time,state", "{},{}"),
    "a series and its price": long(range(6), "time,state,price", "{0},{1},{1}.5"),
    "R's write.table": long(range(6), '"id" "time" "state"', '"1{0}" 7 {0} {1}'),
    "wide": wide([f"time{at}" for at in range(1, 7)]),
    "wide, past nine": wide([f"state_{at}" for at in range(7, 13)]),
    "wide, by year": wide(list(map(str, range(2019, 2025)))),
    "wide, as R names years": wide([f"X{year}" for year in range(2019, 2025)], "patient,"),
    "wide, by quarter": wide(quarters("Q{q} {y}"), ""),
    "wide, by date": "Ratings,,,\n" + wide([f"rating.2024-0{month}-01" for month in range(1, 7)], "firm,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_panel_is_the_same_chain(tmp_path, form):
    source = load(tmp_path, CASE % "", p_csv=FORMS[form], c_csv=COSTS).source
    assert source.kernel.toarray().ravel() == pytest.approx([2 / 3, 1 / 3, 1 / 2, 1 / 2])
    assert plan(source).value == pytest.approx(3 / (0.4 * 0.55 - 0.3 * 0.45))


def test_quarters_are_steps_of_three_months(tmp_path):
    assert load(tmp_path, CASE % "", p_csv=FORMS["{y}Q{q}"], c_csv=COSTS).step == "3 months"


def test_rows_are_in_order_of_time_only_if_the_user_says_so(tmp_path):
    files = {"p_csv": "id,state\na,1\nb,2\na,1\nb,1\na,2", "c_csv": COSTS}
    assert "`columns: {time: null}`" in refusal(tmp_path, CASE % "", **files)
    source = load(tmp_path, CASE % ", columns: {time: null}", **files).source
    assert source.kernel.toarray().tolist() == [[0.5, 0.5], [1, 0]]


def test_series_whose_times_do_not_overlap_are_not_joined(tmp_path):
    files = {"p_csv": "bus,time,state\n4,0,1\n4,1,1\n9,2,2\n9,3,2", "c_csv": COSTS}
    assert '`columns: {id: "bus"}`' in refusal(tmp_path, CASE % "", **files)
    assert load(tmp_path, CASE % ", columns: {id: null}", **files).source.kernel.nnz == 3
    assert "tell series apart by an `id`" in refusal(tmp_path, CASE % "", p_csv="time,state\n0,1\n0,2", c_csv=COSTS)


def test_a_wide_panel_has_actions_costs_and_covariates_by_visit(tmp_path):
    panel = (
        "id,sex,wear1,action1,cost1,age1,wear2,action2,cost2,age2,wear3,age3\n"
        "a,f,new,run,1,50,worn,fix,5,51,new,52\nb,m,worn,run,3,60,worn,,,61,,"
    )
    source = load(tmp_path, "source: {panel: p.csv, columns: {state: wear}}", p_csv=panel).source
    moves = [("new", "run", "worn"), ("worn", "fix", "new"), ("worn", "run", "worn")]
    assert by_name(source, source.kernel) == dict.fromkeys(moves, 1)
    assert source.expected_rewards.tolist() == [0, -1, -5, -3]
    assert "no column `state`" in refusal(tmp_path, "source: {panel: p.csv}", p_csv=panel)


def test_a_wide_frame_counts_as_its_long_form_and_its_padding_as_nothing():
    source = MDP.from_arrays([[[0.6, 0.3, 0.1]], [[0.2, 0.5, 0.3]], [[0, 0, 1]]], discount=0.9, terminal=[2])
    frame = pd.DataFrame(
        {"s0": [0, 0, 1, None], "s1": [1, None, 1, 0], "s2": [2, 1, None, 0], "s3": [None, 0, None, 1]}
    )
    melted = frame.set_axis(range(4), axis=1).reset_index(names="id").melt("id", var_name="time", value_name="state")
    found, expected = (counts_from_panel(source, panel, step=1, ends="exact") for panel in (frame, melted.dropna()))
    assert found.toarray() == pytest.approx(expected.toarray())


def test_each_visit_of_a_wide_panel_may_have_its_own_date(tmp_path):
    panel = "id,date1,state1,date2,state2\na,2024-01-01,1,2024-02-01,2\nb,2024-05-01,2,2024-06-01,1"
    assert "no column `time`" in refusal(tmp_path, CASE % "", p_csv=panel, c_csv=COSTS)
    assert load(tmp_path, CASE % ", columns: {time: date}", p_csv=panel, c_csv=COSTS).step == "1 month"


@pytest.mark.parametrize(
    ("panel", "expected"),
    [
        ("id,baseline,month3,month6\na,new,new,new", "'baseline' may be a visit"),
        ("bus,date,wear,x1,x2\n7,2024-01-01,new,new,new", "If each row is a visit"),
        ("bus,when,wear,x1,x2\n7,0,a,new,new\n7,1,a,new,new\n8,0,a,new,new", "`columns: {state: x}`"),
        ("id,t0,t3,t12\na,new,new,new", "`step: "),
        ("id,t1,t2\na,new,new\nb,new,wron", "p.csv, line 3 at time 2: `state` is 'wron'"),
    ],
)
def test_a_wide_panel_that_could_be_misread_is_refused(tmp_path, panel, expected):
    model = "state,next_state,probability\nnew,new,1"
    assert expected in refusal(tmp_path, "source: model.csv\ntarget: {panel: p.csv}", model_csv=model, p_csv=panel)
