import pandas as pd
import pytest

import ibe_opt as ibe
from ibe_opt.data.frames import counts_from_frame
from tests.data.helpers import by_name, load, noted, refusal

LOG = "state,action,next_state\nnew,run,worn\n{0},run,new\nworn,{0},new\nworn,run,{0}\nworn,fix,new"
KEPT = {("new", "run", "worn"): 1, ("worn", "fix", "new"): 1}


@pytest.mark.parametrize("spelling", ["NA", ".", "NaN", "n/a", "null", "#N/A"])
def test_a_usual_spelling_is_missing_if_the_model_lacks_it_and_a_question_if_there_is_no_model(tmp_path, spelling):
    case = load(tmp_path, "source: model.csv\ntarget: l.csv", l_csv=LOG.format(spelling))
    assert by_name(case.source, case.counts) == KEPT
    assert noted(case, "line 3: `state` is", "(3 in all)")
    truth = load(tmp_path, "source: {log: l.csv, missing: ['SPELT']}\ntruth: {log: l.csv}".replace("SPELT", spelling))
    assert by_name(truth.source, truth.source.kernel) == by_name(truth.truth, truth.truth.kernel) == KEPT
    advice = refusal(tmp_path, "source: {log: l.csv}").split("add `")[1].split("`")[0]
    assert list(load(tmp_path, f"source: {{log: l.csv, {advice}}}").source.states) == ["new", "worn"]


def test_it_is_a_label_if_the_model_has_it_or_the_case_says_so(tmp_path):
    log = "state,next_state\nEU,NA\nNA,EU"
    case = load(tmp_path, "source: {log: l.csv, missing: []}\ntarget: l.csv", l_csv=log)
    assert by_name(case.source, case.counts) == {("EU", "0", "NA"): 1, ("NA", "0", "EU"): 1}
    assert "no such state" in refusal(
        tmp_path, "source: model.csv\ntarget: {log: l.csv, missing: []}", l_csv=LOG.format("NA")
    )
    with pytest.raises(ibe.InputError, match="is empty"):
        ibe.estimate(case.source, pd.DataFrame({"state": ["EU"], "next_state": [None]}))


@pytest.mark.parametrize(("stated", "cell"), [("-9", "-9"), ("[null]", "null"), ("[unknown, '?']", "?"), ("[NA]", "")])
def test_any_spelling_can_be_stated(tmp_path, stated, cell):
    case = load(tmp_path, f"source: model.csv\ntarget: {{log: l.csv, missing: {stated}}}", l_csv=LOG.format(cell))
    assert by_name(case.source, case.counts) == KEPT


def test_a_frames_nulls_are_missing(tmp_path):
    source = load(tmp_path, l_csv=LOG.format("NA")).source
    for frame in (pd.read_csv(tmp_path / "l.csv"), pd.read_csv(tmp_path / "l.csv", keep_default_na=False)):
        assert by_name(source, counts_from_frame(source, frame)) == KEPT


def test_a_table_has_no_missing_cells(tmp_path):
    assert "does not apply to `table`" in refusal(tmp_path, "source: {table: model.csv, missing: [NA]}")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("log", "state,next_state,terminated\na,a,0\na,NA,1"),
        ("panel", "id,time,state,terminated\n1,0,a,0\n1,1,a,1\n1,2,NA,"),
    ],
)
def test_an_ending_is_not_dropped_for_its_missing_state(tmp_path, kind, text):
    message = refusal(tmp_path, f"source: {{{kind}: l.csv, missing: [NA]}}", l_csv=text)
    assert "line 3: `terminated` is '1'. The state in which this episode ends is missing" in message


def test_a_missing_action_is_never_recommended(tmp_path):
    rows = "id,time,state,action,cost\n1,1,x,care,3\n1,2,y,care,3\n1,3,x,NA,0\n1,4,x,care,3\n1,5,y,NA,NA"
    assert "line 4: `action` is 'NA'" in refusal(tmp_path, "source: {panel: p.csv}", p_csv=rows)
    case = load(tmp_path, "source: {panel: p.csv, missing: NA}")
    assert list(case.source.actions) == ["care"]
    assert ibe.solve(case).value == pytest.approx(30)


def test_a_last_rows_action_is_not_asked_about(tmp_path):
    source = load(tmp_path, "source: {panel: p.csv}", p_csv="id,time,state,action\n1,1,x,care\n1,2,x,NA").source
    assert list(source.actions) == ["care"]


def test_a_visit_without_a_state_is_bridged(tmp_path):
    rows = "id,time,state,cost\n1,0,x,1\n1,1,y,5\n1,2,x,1\n1,3,.,0\n1,4,x,1\n1,.,.,0"
    assert "`missing: [.]`" in refusal(tmp_path, "source: {panel: p.csv}", p_csv=rows)
    case = load(tmp_path, "source: {panel: p.csv, missing: [.]}\ninitial: x")
    assert by_name(case.source, case.source.kernel) == {("x", "0", "y"): 1, ("y", "0", "x"): 1}
    assert ibe.solve(case).value == pytest.approx((1 + 0.9 * 5) / (1 - 0.81))


def test_an_action_recorded_without_its_state_outranks_between(tmp_path):
    case = "source: model.csv\ntarget: {panel: p.csv, between: same}"
    rows = "id,time,state,action\n1,1,worn,run\n1,2,NA,fix\n1,3,new,"
    read = load(tmp_path, case, p_csv=rows + "\n2,1,worn,fix\n2,2,,run\n2,3,,fix\n2,4,new,")
    assert by_name(read.source, read.counts) == pytest.approx({("worn", "run", "worn"): 1, ("worn", "fix", "new"): 1})
    assert noted(read, "line 5: the gap from this row to line 8 was dropped")


def test_moves_around_a_missing_state_are_not_dropped_while_the_endings_stay(tmp_path):
    rows = "id,time,state,action\n1,1,new,run\n1,2,NA,run\n1,3,new,run\n1,4,worn,"
    assert "`between: same`" in refusal(
        tmp_path, "source: model.csv\nterminal: [worn]\ntarget: {panel: p.csv}", p_csv=rows
    )
