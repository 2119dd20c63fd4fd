from collections import Counter

import numpy as np
import pandas as pd
import pytest

from ibe_opt import plan, solve
from ibe_opt.data import logs
from ibe_opt.data.frames import counts_from_frame
from ibe_opt.data.transitions import END
from tests.data.helpers import MACHINE, by_name, load, noted, refusal, reward

LOG, HEADER = "source: model.csv\ntarget: log.csv", "state,action,next_state\n"
PANEL = "source: model.csv\ntarget: {panel: log.csv}"


def counted(folder, case, log, **files):
    case = load(folder, case, log_csv=log, **files)
    return by_name(case.source, case.counts)


def test_rows_and_counts_add(tmp_path):
    expected = {("new", "run", "worn"): 2, ("worn", "run", "new"): 1}
    assert counted(tmp_path, LOG, HEADER + "new,run,worn\nworn,run,new\nnew,run,worn") == expected
    text = "state,action,next_state,count\nnew,run,worn,2\nworn,run,new,1\nnew,fix,new,0"
    assert counted(tmp_path, LOG, text) == expected


def test_a_long_log_agrees_with_counting_by_hand(tmp_path):
    rng = np.random.default_rng(0)
    rows = [("worn", "fix", "new"), ("new", "run", "new"), ("worn", "run", "worn"), ("new", "run", "worn")]
    drawn = [rows[index] for index in rng.integers(0, 4, 250_000)]
    assert counted(tmp_path, LOG, (HEADER + "\n".join(map(",".join, drawn))).encode()) == Counter(drawn)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("wrn,run,new", "`state` is 'wrn', but the model has no such state. Did you mean 'worn'?"),
        ("new,run,old", "`next_state` is 'old', but the model has no such state"),
        ("new,walk,new", "`action` is 'walk', but the model has no such action"),
        ("new,fix,new", "`action` is 'fix'. The source lacks this action in this state"),
        ("worn,run,new", "`state` is 'worn'. The log leaves this terminal state"),
        ("new,run", "`next_state` is empty"),
    ],
)
def test_a_row_that_the_source_cannot_explain_is_named(tmp_path, row, expected):
    log = f"{HEADER}new,run,new\n{row}\nnew,run,new"
    assert f"log.csv, line 3: {expected}" in refusal(tmp_path, LOG + "\nterminal: [worn]", log_csv=log)


def test_staying_in_a_terminal_state_is_dropped_with_a_note(tmp_path):
    case = load(tmp_path, LOG + "\nterminal: [worn]", log_csv=HEADER + "new,run,worn\nworn,run,worn")
    assert case.counts.sum() == 1
    assert noted(case, "1 stays in a terminal state")


def test_a_log_needs_actions_if_the_model_has_several(tmp_path):
    assert "has no column `action`" in refusal(tmp_path, LOG, log_csv="state,next_state\nnew,new")


def test_a_model_given_as_a_log_is_refused(tmp_path):
    assert "a model and not a log" in refusal(tmp_path, LOG, log_csv=MACHINE)
    behaviour = "state,action,next_state,probability\nworn,run,new,0.5\nworn,fix,new,0.5"
    assert load(tmp_path, LOG, log_csv=behaviour).counts.sum() == 2


@pytest.mark.parametrize(("case", "text"), [(LOG, ""), (LOG, HEADER), (PANEL, ""), (PANEL, "id,time,state,action\n")])
def test_an_empty_log_gives_the_sources_plan_with_a_note(tmp_path, case, text):
    case = load(tmp_path, case, log_csv=text)
    assert noted(case, "holds no transitions")
    assert solve(case).value == pytest.approx(plan(case.source).value)


def test_a_logs_terminated_flag_is_honoured_like_the_sources(tmp_path):
    model = "state,next_state,probability,reward,terminated\na,a,0.75,1,no\na,a,0.25,1,yes"
    log = "state,next_state,terminated\na,a,1\na,a,0\na,a,1"
    assert counted(tmp_path, LOG, log, model_csv=model) == {("a", "0", "a"): 1, ("a", "0", END): 2}
    assert "Add a `terminated` column" in refusal(tmp_path, LOG, model_csv=model, log_csv="state,next_state\na,a")
    log = "state,action,next_state,terminated\nnew,run,worn,true"
    assert "line 2: `terminated` is 'true'. The source goes on" in refusal(tmp_path, LOG, log_csv=log)
    ignored = "source: model.csv\ntarget: {log: log.csv, columns: {terminated: null}}"
    assert counted(tmp_path, ignored, log) == {("new", "run", "worn"): 1}


def test_a_frame_is_counted(tmp_path):
    source = load(tmp_path).source
    frame = pd.DataFrame({"state": ["worn"] * 2, "action": ["fix"] * 2, "next_state": ["new"] * 2})
    assert by_name(source, counts_from_frame(source, frame)) == {("worn", "fix", "new"): 2}


def panel(first, second, third):
    """Two interleaved machines, out of order. Neither's last row has an action."""
    rows = [f"A,{third},new,", f"B,{second},worn,", f"A,{first},new,run", f"B,{first},worn,run", f"A,{second},worn,fix"]
    return "\n".join(["id,time,state,action", *rows])


EXPECTED = {("new", "run", "worn"): 1, ("worn", "fix", "new"): 1, ("worn", "run", "worn"): 1}


@pytest.mark.parametrize(
    "times",
    [
        ("9", "10", "11"),
        ("-0.5", "0", "0.5"),
        ("2024-01-31", "2024-02-29", "2024-03-31"),
        ("2023-12", "2024-01", "2024-02"),
        ("31/12/2023", "01/01/2024", "02/01/2024"),
        ("12/31/23", "1/1/24", "1/2/24"),
        ("01.12.2023", "01.01.2024", "01.02.2024"),
        ("30 Dec 2023", "31 Dec 2023", "1 Jan 2024"),
        ("Dec-23", "Jan-24", "Feb-24"),
        ("2024-01-01T23:00:00+02:00", "2024-01-01T22:00:00Z", "2024-01-01T23:00:00Z"),
        ("1/13/2024 11:00 AM", "1/13/2024 12:00 PM", "1/13/2024 1:00 PM"),
    ],
    ids=lambda times: times[0],
)
def test_a_panel_gives_transitions_within_each_id_in_order_of_time(tmp_path, times):
    case = load(tmp_path, PANEL, log_csv=panel(*times))
    assert by_name(case.source, case.counts) == EXPECTED
    assert not noted(case, "uneven")


def test_a_panel_in_parquet_has_typed_dates(tmp_path):
    load(tmp_path, log_csv=panel("2024-01-01", "2024-01-02", "2024-01-03"))
    frame = pd.read_csv(tmp_path / "log.csv", parse_dates=["time"])
    for times in (frame["time"], frame["time"].dt.date, frame["time"].dt.tz_localize("UTC")):
        frame.assign(time=times).to_parquet(tmp_path / "log.parquet")
        assert counted(tmp_path, PANEL.replace("log.csv", "log.parquet"), "") == EXPECTED


def test_an_ambiguous_day_and_month_is_an_error_until_the_format_is_named(tmp_path):
    text = panel("01/12/2023", "01/01/2024", "01/02/2024")
    message = refusal(tmp_path, PANEL, log_csv=text)
    assert "log.csv, line 2: `time` is '01/02/2024'" in message and "ambiguous" in message
    assert counted(tmp_path, PANEL.replace("}", ", date_format: '%d/%m/%Y'}"), text) == EXPECTED


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (("1", "2", "2.0"), "line 6: `time` is '2', which id A already has at log.csv, line 2"),
        (("1", "soon", "3"), "`time` is 'soon'"),
        (("2024-01-01", "2024-02-30", "2024-03-01"), "`time` is '2024-02-30'"),
        (("1", "", "3"), "`time` is empty"),
    ],
)
def test_a_bad_time_is_named(tmp_path, times, expected):
    assert expected in refusal(tmp_path, PANEL, log_csv=panel(*times))


def test_dropped_rows_are_noted(tmp_path):
    case = load(tmp_path, PANEL, log_csv=panel(1, 2, 3) + "\nA,4,,run\nB,3,new,")
    assert by_name(case.source, case.counts) == EXPECTED
    assert noted(case, "1 rows without a state") and noted(case, "line 3: the action is empty")


def test_a_source_may_be_a_panel(tmp_path):
    source = load(tmp_path, "source: {panel: log.csv}", log_csv=panel(1, 2, 3)).source
    assert by_name(source, source.kernel) == EXPECTED


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("odd", ["new,run,new,1,", "new,run,new,1", 'new,run,"new\n",1,', 'new, "run",new,1,,,'])
def test_irregular_lines_change_no_count_and_no_line_number(tmp_path, newline, odd):
    rows = ["new,run,new,2,1.5", " new ,run,worn,1,", "", '"worn",run,new,3,2', "worn,run,new,1,4", ",,,,"] * 20
    log = newline.join(["Title", "state,action,next_state,count,reward", *rows, odd, *rows, ""])
    case = load(tmp_path, LOG, log_csv=log.encode())
    expected = {("new", "run", "new"): 81, ("new", "run", "worn"): 40, ("worn", "run", "new"): 160}
    assert by_name(case.source, case.counts) == expected
    assert reward(case.source, "worn", "run", "new") == pytest.approx(2.5)
    for bad in ("new,run,old,1,1", "new,run,new,1,1,1", 'new,run,new,1,"1'):
        line = len(log.splitlines()) + 1
        assert f"log.csv, line {line}: " in refusal(tmp_path, LOG, log_csv=(log + bad).encode())


def test_merging_in_blocks_gives_the_plain_totals_and_means(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_BLOCK_ROWS", 7)
    rng = np.random.default_rng(0)
    counts, rewards = rng.integers(0, 4, 100), rng.integers(-9, 9, 100)
    rows = [f"worn,run,new,{count},{value}\nnew,run,new,1,10" for count, value in zip(counts, rewards, strict=True)]
    case = load(tmp_path, LOG, log_csv="\n".join(["state,action,next_state,count,reward", *rows]))
    assert by_name(case.source, case.counts) == {("worn", "run", "new"): counts.sum(), ("new", "run", "new"): 100}
    assert reward(case.source, "worn", "run", "new") == pytest.approx(np.average(rewards, weights=counts))


@pytest.mark.parametrize(("header", "ours"), [("n", "count"), ("Cost ($)", "cost"), ("Frequency", "count")])
def test_a_column_that_looks_like_ours_is_not_left_out_silently(tmp_path, header, ours):
    log = f"state,action,next_state,{header}\nnew,run,new,90\n"
    assert f"no column `{ours}`, but has {header!r}" in refusal(tmp_path, LOG, log_csv=log)
    for given, total in ((header, 90 if ours == "count" else 1), (None, 1)):
        assert load(tmp_path, LOG, set={"target.columns": {ours: given}}).counts.sum() == total


def test_a_source_log_does_not_mix_actions_under_another_header(tmp_path):
    log = "state,decision,next_state\na,x,a\na,y,b\nb,x,a\n"
    assert "no column `action`, but has 'decision'" in refusal(tmp_path, "source: {log: log.csv}", log_csv=log)


def test_a_panel_does_not_step_over_an_unobserved_state(tmp_path):
    panel = "id,time,state,action\n1,1,new,run\n1,2,,run\n1,3,worn,fix\n1,4,new,\n1,,,\n"
    case = load(tmp_path, "source: model.csv\ntarget: {panel: panel.csv}", panel_csv=panel)
    assert by_name(case.source, case.counts) == {("worn", "fix", "new"): 1}


@pytest.mark.parametrize(
    ("times", "form"),
    [
        ("12.2024 01.2025", "%m.%Y"),
        ("2024.9 2024.10", "%Y.%m"),
        ("31122024 1012025", "%d%m%Y"),
        ("122024 12025", "%m%Y"),
        ("23-12-29 24-01-01", "%y-%m-%d"),
    ],
)
def test_dates_that_could_be_read_in_another_order_need_their_format(tmp_path, times, form):
    case = "source: model.csv\ntarget: {panel: panel.csv}"
    panel = "id,time,state,action\n1,{},new,run\n1,{},worn,run\n".format(*times.split())
    assert "`date_format`" in refusal(tmp_path, case, panel_csv=panel)
    read = load(tmp_path, case, set={"target.date_format": form})
    assert by_name(read.source, read.counts) == {("new", "run", "worn"): 1}
