import pytest

from tests.data.helpers import by_name, load, noted, refusal

CHAIN = "state,next_state,probability\non,on,0.5\non,off,0.5\n"


def case_of(keys=""):
    return f"source: m.csv\nterminal: [off]\ntarget: {{panel: p.csv, {keys}}}"


def files(times, last="on"):
    states = ["on"] * (len(times.split()) - 1) + [last]
    rows = [f"1,{time},{state}" for time, state in zip(times.split(), states, strict=True)]
    return {"m_csv": CHAIN, "p_csv": "\n".join(["id,time,state", *rows])}


@pytest.mark.parametrize(
    ("times", "step"),
    [
        ("0 2 4.4", "2.2 in `time`"),
        ("2023-01-31 2023-02-28 2023-03-31", "1 month"),
        ("202311 202312 202401", "1 month"),
        ("20231230 20231231 20240101", "1 day"),
        ("2020-03-01 2021-02-10 2022-03-05", "1 year"),
        ("2024-01-01 2024-01-29 2024-02-26", "28 days"),
        ("2024-01-01T10:00 2024-01-01T10:15 2024-01-01T10:30", "15 minutes"),
    ],
)
def test_even_gaps_are_the_step(tmp_path, times, step):
    case = load(tmp_path, case_of(), **files(times))
    assert (case.step, case.counts.sum()) == (step, 2)
    assert noted(case, f"which is {step}.")


@pytest.mark.parametrize(
    ("times", "step", "steps"),
    [
        ("0 1 4 9", "1", 9),
        ("0.2 1.1 3.8", "1", 4),
        ("0 0.9 1.2 3", "1", 3),
        ("0 0.25 1", "1/12", 12),
        ("0 1 4 9", "row", 3),
        ("2024-01-04 2024-01-05 2024-01-08 2024-01-09", "row", 3),
        ("2000-01-31 2000-02-29 2030-01-31", "1 month", 360),
        ("2020-01-15 2020-04-20 2021-01-02", "3 months", 4),
        ("2020-06-01 2021-05-20 2024-07-01", "1y", 4),
        ("2024-01-01 2024-01-08 2024-01-30", "7d", 4),
    ],
)
def test_each_visit_goes_to_the_nearest_step(tmp_path, times, step, steps):
    assert load(tmp_path, case_of(f"step: {step}"), **files(times)).counts.sum() == pytest.approx(steps)


@pytest.mark.parametrize(
    ("times", "step", "stays"),
    [
        ("0 1 2.2", "1", 2),
        ("0 1 1.1", "1", 1),
        ("0 0.3", "1", 0),
        ("0 1 2.6 2.8", "1", 2),
        ("0 0.1 0.30000001", "0.1", 2),
        ("2023-03-01 2024-03-01", "1y", 0),
        ("2023-03-01 2024-03-02", "1y", 1),
        ("2023-02-28 2023-05-31", "1 month", 2),
    ],
)
def test_an_exact_end_falls_in_the_step_that_holds_it(tmp_path, times, step, stays):
    case = load(tmp_path, case_of(f"step: {step}, ends: exact"), **files(times, "off"))
    assert case.counts.toarray()[1] == pytest.approx([1, stays])


def test_notes_count_the_gaps(tmp_path):
    case = load(tmp_path, case_of("step: 1"), **files("0 0.9 1.2 2 5 7"))
    assert noted(case, "1 visits share their step")
    assert noted(case, "2 of 4 gaps have steps that nobody observed; the longest spans 3.")
    assert not noted(load(tmp_path, case_of("step: 1"), **files("0 1.1 2")), "p.csv")


def test_rows_after_the_end_are_dropped_however_far_apart(tmp_path):
    case = load(tmp_path, case_of("step: 1"), m_csv=CHAIN, p_csv="id,time,state\n1,0,on\n1,1,off\n1,9,off")
    assert by_name(case.source, case.counts) == {("on", "0", "off"): 1}


@pytest.mark.parametrize(
    ("keys", "times", "expected"),
    [
        ("", "0 1 2 9", "line 5: this row comes 7 after its id's last. The gaps are uneven, from 1 to 7"),
        ("", "2024-01-04 2024-01-05 2024-01-08 2024-01-09", "`step: 1 day`; or `step: row`"),
        ("step: 1", "0 1 4", "line 3: the gap from this row to line 4 ends in a state that is never left"),
        ("step: 1", "0 1 1.3", "`ends: exact`"),
        ("step: 1", "2024-01-01 2024-01-02", "`step` needs a unit"),
        ("step: 1y", "2023 2024", "`time` holds numbers"),
        ("step: 0", "0 1", "`target.step` cannot be '0'. Give a positive number"),
        ("step: 3m", "0 1", "`target.step` cannot be '3m'"),
        ("step: 1e-9, ends: exact", "0 1", "the limit is 20,000"),
        ("ends: exactly", "0 1", "Did you mean 'exact'?"),
        ("between: wait", "0 1", "the model has no such action"),
    ],
)
def test_unclear_timing_says_what_to_add(tmp_path, keys, times, expected):
    assert expected in refusal(tmp_path, case_of(keys), **files(times, "off"))


def test_several_actions_need_between(tmp_path):
    rows = "id,time,state,action\n1,0,worn,run\n1,2,worn,fix\n1,3,new,"
    assert "`between: same`" in refusal(tmp_path, "source: model.csv\ntarget: {panel: p.csv, step: 1}", p_csv=rows)
    assert "`between: same`" in refusal(tmp_path, "source: {panel: p.csv, step: 1}")


def test_exact_ends_need_a_terminal_state(tmp_path):
    assert "`terminal`" in refusal(tmp_path, "source: {panel: p.csv, step: 1, ends: exact}", **files("0 1 3"))


@pytest.mark.parametrize("key", ["step: 1", "between: same", "ends: exact"])
def test_a_log_takes_no_key_of_a_panel(tmp_path, key):
    assert "does not apply to `log`" in refusal(tmp_path, f"source: model.csv\ntarget: {{log: l.csv, {key}}}")


def test_two_panels_must_agree_on_the_step(tmp_path):
    case = "source: {panel: s.csv}\ntarget: {panel: p.csv}"
    monthly, quarterly = (files(times)["p_csv"] for times in ("2024-01 2024-02 2024-03", "2024-01 2024-04 2024-07"))
    message = refusal(tmp_path, case, s_csv=monthly, p_csv=quarterly)
    assert "p.csv has a step of 3 months, and the source one of 1 month" in message
    assert load(tmp_path, case, set=["target.step=1 month"]).counts.sum() == pytest.approx(6)


def test_a_rate_that_is_not_for_a_year_is_pointed_out(tmp_path):
    case = case_of() + "\ndiscount_rate: 21%"
    assert noted(load(tmp_path, case, **files("2023-01-01 2023-07-01 2024-01-01")), "6 months", "`discount: 0.909")
    assert not noted(load(tmp_path, case, **files("2023-01-01 2024-01-01")), "discount")


def test_a_truth_may_be_an_irregular_panel(tmp_path):
    case = "source: m.csv\nterminal: [off]\ntruth: {panel: p.csv, step: 1, ends: exact}"
    truth = load(tmp_path, case, **files("0 1 3.5", "off")).truth
    assert by_name(truth, truth.kernel) == pytest.approx({("on", "0", "on"): 0.75, ("on", "0", "off"): 0.25})


@pytest.mark.parametrize("case", ["source: {panel: p.csv}", "source: m.csv\ntarget: {panel: p.csv}"])
def test_a_cost_on_the_row_of_a_terminal_state_does_not_vanish(tmp_path, case):
    case, model = case + "\nterminal: [dead]", "state,next_state,probability\nill,ill,0.5\nill,dead,0.5"
    panel = "id,time,state,cost\n1,0,ill,1\n1,1,ill,1\n1,2,dead,"
    assert "line 4: `cost` is '500'. Its state is terminal" in refusal(tmp_path, case, m_csv=model, p_csv=panel + "500")
    for nothing in ("", "0", "NA"):
        assert load(tmp_path, case, p_csv=panel + nothing).source.n_states == 2
