from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from ibe_opt import MDP, InputError, estimate, plan
from tests.data.helpers import MACHINE, load, noted, refusal

SOURCE, TARGET = "source: {log: log.csv}\ninitial: 1", "source: model.csv\ntarget: log.csv"
TALLY = "state,next_state,cost,{}\n1,1,0,90\n1,2,0,10\n2,1,10,5\n2,2,10,5"
EPISODE = "state,reward,next_state,{}\nstart,1,mid,False\nmid,1,start,True"


def walk(rows, *, ending=0.0, resets=False, seed=0):
    """Episodes on five states, which start in state 0 and are cut short now and then."""
    rng, steps, state, episode, time = np.random.default_rng(seed), [], 0, 0, 0
    for _ in range(rows):
        arrival, ended = rng.integers(5), rng.random() < ending
        steps.append((episode, time, state, 0 if ended and resets else arrival, ended))
        stops = ended or rng.random() < 0.04
        state, episode, time = (0, episode + 1, 0) if stops else (arrival, episode, time + 1)
    return pd.DataFrame(steps, columns=["id", "time", "state", "next_state", "over"])


def text(frame):
    return frame.to_csv(index=False).encode()


@pytest.mark.parametrize("header", ["size", "0", "cnt", "weight", "Anzahl", "patients"])
def test_counts_are_known_by_their_content(tmp_path, header):
    assert f'`columns: {{count: "{header}"}}`' in refusal(tmp_path, SOURCE, log_csv=TALLY.format(header))
    for given, cost in ((header, 14.0625), (None, 45)):
        case = load(tmp_path, SOURCE, set={"source.columns": {"count": given}})
        assert plan(case.source).value == pytest.approx(cost)


@pytest.mark.parametrize("cell", ["<5", "", '"1,200"'])
def test_counts_are_known_despite_an_odd_cell(tmp_path, cell):
    assert "may hold counts" in refusal(tmp_path, SOURCE, log_csv=TALLY.format("size").replace("0,10", f"0,{cell}"))


def test_counts_without_a_header_are_asked_about(tmp_path):
    assert "number 4 may hold counts" in refusal(tmp_path, SOURCE, log_csv=TALLY.format(""))


def test_what_groupby_makes_is_no_log_of_single_moves():
    log = walk(400).assign(year=np.arange(400) % 3 + 2020)
    source = MDP.from_arrays(np.full((5, 1, 5), 0.2), discount=0.9)
    moves = ["state", "next_state"]
    by_year = log.groupby(["year", *moves], as_index=False).size()
    tallies = [log.groupby(moves)["id"].count().reset_index(), log.value_counts(moves).reset_index(name="k")]
    for tally in (*tallies, by_year, by_year.sample(frac=1, random_state=0)):
        with pytest.raises(InputError, match=f"{tally.columns[-1]}' may hold counts"):
            estimate(source, tally)


def test_probabilities_under_any_header_are_no_log(tmp_path):
    message = refusal(tmp_path, TARGET, log_csv=MACHINE.replace("probability", "share"))
    assert "a model and not a log" in message
    assert "`table` of `source` or `truth`" in message


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Age (years)", "71 45 80"),
        ("patient_id", "17 4 230"),
        ("Nr", "1 2 3"),
        ("Unnamed: 0", "4 17 18"),
        ("bus", "4403 4403 4403"),
        ("k", "10 20 30"),
        ("seen", "20240131 20240301 20240214"),
        ("dose", "0.5 2.25 1"),
    ],
)
def test_a_covariate_of_a_log_too_short_to_repeat_is_left_out(tmp_path, header, cells):
    rows = zip(["new,run,new", "new,run,worn", "worn,fix,new"], cells.split(), strict=True)
    case = load(tmp_path, TARGET, log_csv="\n".join([f"state,action,next_state,{header}", *map(",".join, rows)]))
    assert case.counts.sum() == 3
    assert noted(case, f"not used: {header}")


@pytest.mark.parametrize("kind", ["log", "shuffled", "panel"])
@pytest.mark.parametrize("seed", range(4))
def test_ordinary_covariates_are_left_out(tmp_path, kind, seed):
    rng, log = np.random.default_rng(seed), walk(300, seed=seed).drop(columns="over")
    traits = {"male": rng.integers(0, 2, 300), "site": rng.choice(["N", "S"], 300), "alter": rng.integers(20, 90, 300)}
    log = log.assign(**{name: cells[log["id"]] for name, cells in traits.items()})
    log = log.assign(pulse=rng.integers(50, 120, 300), fever=rng.random(300) < 0.1, ill=log["state"] > 2, remark="")
    log["biopsy_done"] = rng.random(300) < 0.3
    log = log.drop(columns="next_state") if kind == "panel" else log
    log = log.sample(frac=1, random_state=0) if kind == "shuffled" else log
    case = load(tmp_path, f"source: {{{kind.replace('shuffled', 'log')}: log.csv}}", log_csv=text(log))
    assert noted(case, "not used", "male, site, alter, pulse, fever, ill, remark")


@pytest.mark.parametrize("header", ["dones", "is_terminal", "fertig"])
def test_an_end_flag_is_known_by_its_content(tmp_path, header):
    case = "source: {log: log.csv}\ninitial: start"
    assert f"line 3: the unused column '{header}' is set" in refusal(tmp_path, case, log_csv=EPISODE.format(header))
    for given, value in ((header, 1.9), (None, 10)):
        source = load(tmp_path, case, set={"source.columns": {"terminated": given}}).source
        assert plan(source).value == pytest.approx(value)


@pytest.mark.parametrize("resets", [False, True])
@pytest.mark.parametrize("spelling", [(False, True), (0.0, 1.0), ("", "x"), (1, 0), ("on", "off")], ids=str)
def test_end_flags_and_masks_are_found_among_time_limits(tmp_path, resets, spelling):
    log = walk(300, ending=0.1, resets=resets).drop(columns=["id", "time"])
    log["over"] = np.array(spelling)[log["over"].astype(int)]
    assert "'over' is" in refusal(tmp_path, "source: {log: log.csv}", log_csv=text(log))


def test_an_end_flag_that_is_first_set_far_into_a_long_file_is_found(tmp_path):
    log = "state,next_state,stop\n" + "a,b,0\nb,a,0\n" * 400_000 + "a,b,1\na,b,0\nb,a,0\na,b,1\n"
    assert "line 800002: the unused column 'stop'" in refusal(tmp_path, "source: {log: log.csv}", log_csv=log.encode())


def test_a_flag_of_arrivals_in_a_terminal_state_changes_nothing(tmp_path):
    log = "state,action,next_state,done\nnew,run,new,0\nnew,run,worn,1\nnew,run,worn,1"
    assert load(tmp_path, TARGET + "\nterminal: worn", log_csv=log).counts.sum() == 3


@pytest.mark.parametrize("dead", [True, False])
def test_a_flag_of_an_absorbing_state_is_left_out_of_rows_in_no_order(tmp_path, dead):
    log = walk(300).drop(columns=["id", "time", "over"]).query("state != 4").sample(frac=1, random_state=0)
    log["vital"] = (log["next_state"] == 4) == dead
    assert noted(load(tmp_path, "source: {log: log.csv}\nterminal: 4", log_csv=text(log)), "not used: vital")
    model = log.drop_duplicates().assign(probability=0.2)
    assert noted(load(tmp_path, "source: model.csv\nterminal: 4", model_csv=text(model)), "not used: vital")


def test_only_the_rows_that_where_keeps_are_judged(tmp_path):
    log = "state,next_state,g,size\n1,1,a,7\n1,1,a,9\n1,1,b,90\n1,2,b,10\n2,1,b,5"
    assert load(tmp_path, "source: {log: log.csv, where: {g: a}}", log_csv=log).source.n_states == 1
    assert "may hold counts" in refusal(tmp_path, "source: {log: log.csv, where: {g: b}}", log_csv=log)


def test_an_end_flag_of_a_models_table_is_asked_about(tmp_path):
    frame = pd.DataFrame({"state": [0, 0, 1], "next_state": [0, 1, 0], "probability": [0.5, 0.5, 1], "reward": 1})
    flagged = frame.assign(ziel=[False, True, False])
    flagged.to_parquet(tmp_path / "m.parquet")
    for table in (flagged, tmp_path / "m.parquet"):
        with pytest.raises(InputError, match="'ziel' is set where an episode may end"):
            MDP.from_frame(table, discount=0.9)
    assert plan(MDP.from_frame(flagged, discount=0.9, terminal=[1])).values[0] == pytest.approx(1 / 0.55)
    assert not MDP.from_frame(frame.assign(checked=[True, True, False]), discount=0.9).terminal.any()


def test_an_end_flag_of_a_panel_is_asked_about(tmp_path):
    case, panel = "source: {panel: log.csv}", walk(200, ending=0.1).drop(columns="next_state")
    assert "'over' is set" in refusal(tmp_path, case, log_csv=text(panel))
    named = panel.rename(columns={"over": "terminated"})
    assert "no transition carries the flag" in refusal(tmp_path, case, log_csv=text(named))
    one_series = walk(200, ending=0.1, resets=True).drop(columns="next_state").assign(id=1, time=range(200))
    assert "'over' is set" in refusal(tmp_path, case, log_csv=text(one_series))


def test_a_key_of_a_table_of_costs_is_known_by_its_labels(tmp_path):
    case = "source: model.csv\ncosts: c.csv"
    message = refusal(tmp_path, case, c_csv="state,becomes,cost\nnew,worn,100")
    assert '`columns: {next_state: "becomes"}`' in message
    assert load(tmp_path, case, c_csv="state,name,cost\nnew,new,1\nworn,worn,2").source.minimises


def controlled(rows, seed=0):
    """Paths of ten steps on which `lever` decides how likely the next state is to be 0. So does the trait `site`."""
    rng, steps = np.random.default_rng(seed), []
    for row in range(rows):
        if row % 10 == 0:
            state, site = rng.integers(3), rng.integers(2)
        lever = rng.integers(2)
        arrival = 0 if rng.random() < 0.05 + 0.6 * lever + 0.3 * site else (state + 1) % 3
        steps.append((row // 10, row % 10, "NS"[site], state, "LR"[lever], arrival, rng.integers(4), arrival == 2))
        state = arrival
    return pd.DataFrame(steps, columns=["id", "time", "site", "state", "lever", "next_state", "weather", "ill"])


@pytest.mark.parametrize("form", ["log", "shuffled", "panel", "counts"])
def test_actions_are_known_by_their_effect(tmp_path, form):
    log = controlled(300)
    log = {
        "log": log,
        "shuffled": log.sample(frac=1, random_state=0).drop(columns=["site", "ill"]),
        "panel": log.drop(columns=["next_state", "ill"]),
        "counts": log.value_counts(["state", "lever", "next_state"]).reset_index(),
    }[form]
    case = f"source: {{{'panel' if form == 'panel' else 'log'}: log.csv}}"
    assert '`columns: {action: "lever"}`' in refusal(tmp_path, case, log_csv=text(log))
    for given, actions in (("lever", 2), (None, 1)):
        assert load(tmp_path, case, set={"source.columns": {"action": given}}).source.n_actions == actions


def test_a_trait_noise_and_a_flag_of_the_next_state_are_no_actions(tmp_path):
    log = text(controlled(1500).drop(columns="lever"))
    assert noted(load(tmp_path, "source: {log: log.csv}", log_csv=log), "not used", "site, weather, ill")


@pytest.mark.parametrize(("header", "is_asked"), [("chosenAction", True), ("move", True), ("transaction", False)])
def test_in_a_few_rows_only_the_header_shows_actions(tmp_path, header, is_asked):
    log = f"state,{header},next_state\na,up,b\nb,up,b\nb,down,a\na,down,a"
    with pytest.raises(InputError, match="may hold actions") if is_asked else nullcontext():
        load(tmp_path, "source: {log: log.csv}", log_csv=log)
