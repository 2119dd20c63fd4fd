import json
import warnings
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ibe_opt as ibe
from ibe_opt.offpolicy import evaluate_episodes, read_episodes

HEADER = "episode,step,state,action,reward,next_state,terminated,propensity"
ROWS = [
    "a,0,new,run,2,new,false,0.5",
    "a,1,new,run,2,worn,false,0.5",
    "a,2,worn,run,1,dead,true,0.25",
    "b,0,worn,fix,-1,new,false,0.75",
    "b,1,new,fix,-1,new,false,0.5",
]
CLOSING = ["a,3,dead,,,,,", "b,2,new,,,,,"]


@pytest.fixture
def mdp():
    kernel = [[[0.5, 0.5, 0], [1, 0, 0]], [[0, 0.5, 0.5], [1, 0, 0]], [[0, 0, 0], [0, 0, 0]]]
    labels = {"states": ["new", "worn", "dead"], "actions": ["run", "fix"], "terminal": ["dead"]}
    return ibe.MDP.from_arrays(kernel, [[2, -1], [1, -1], [0, 0]], discount=0.9, **labels)


@pytest.fixture
def read(tmp_path, mdp):
    def read(lines, model=mdp, **options):
        (tmp_path / "log.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return read_episodes(tmp_path / "log.csv", model, **options)

    return read


def without(column, lines=(HEADER, *ROWS)):
    at = HEADER.split(",").index(column)
    return [",".join(cells[:at] + cells[at + 1 :]) for cells in (line.split(",") for line in lines)]


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, *ROWS],
        [HEADER, *(ROWS[at] for at in (4, 2, 0, 3, 1))],
        [HEADER, *(f"{row[:2]}{int(row[2]) + 1}{row[3:]}" for row in ROWS)],
        [
            "Log of May",
            "",
            HEADER.upper().replace(",", ";"),
            *(row.replace(",", "; ").replace(".", ",") for row in ROWS),
        ],
        without("step", [HEADER, *(ROWS[at] for at in (3, 0, 1, 4, 2))]),
        without("terminated"),
        without("reward"),
        without("next_state", [HEADER, *CLOSING, *ROWS]),
    ],
    ids=["clean", "shuffled", "from 1", "spreadsheet", "interleaved", "no flags", "no rewards", "closing rows"],
)
def test_forms_of_the_same_log(read, lines):
    log = read(lines)
    assert (log.names.tolist(), log.layout.lengths.tolist()) == (["a", "b"], [3, 2])
    assert (log.pairs.tolist(), log.next_states.tolist()) == ([0, 0, 2, 3, 1], [0, 1, 2, 0, 0])
    assert (log.rewards.tolist(), log.terminated.tolist()) == ([2, 2, 1, -1, -1], [True, False])
    assert log.propensities.tolist() == [0.5, 0.5, 0.25, 0.75, 0.5]


@pytest.mark.parametrize(
    ("at", "row", "message"),
    [
        (1, "a,0,new,run,2,worn,false,0.5", r"line 3: `step` is '0', but episode a has that step already \(.*line 2\)"),
        (2, "a,3,worn,run,1,dead,true,0.25", "line 4: `step` is '3', but episode a has no step 2"),
        (3, "b,2,worn,fix,-1,new,false,0.75", "line 6: `step` is '1', but episode b has no step 0"),
        (1, "a,1.5,new,run,2,worn,false,0.5", "line 3: `step` is '1.5'"),
        (1, "a,1,new,run,2,new,false,0.5", r"line 4: `state` is 'worn', but the step before \(.*line 3\) led to 'new'"),
        (1, "a,1,new,run,2,worn,true,0.5", "line 3: `terminated` is 'true', but the episode has later steps"),
        (1, "a,1,new,run,2,worn,maybe,0.5", "line 3: `terminated` is 'maybe'"),
        (3, "b,0,dead,fix,-1,new,false,0.75", "line 5: `state` is 'dead', which is terminal"),
        (3, "b,0,wron,fix,-1,new,false,0.75", "line 5: .*Did you mean 'worn'"),
        (3, "b,0,worn,fix,,new,false,0.75", "line 5: `reward` is empty"),
        (3, "b,0,worn,fix,-1,new,false,0", "line 5: `propensity` is '0'"),
        (3, "b,0,worn,fix,-1,new,false,75", "line 5: `propensity` is '75'"),
        (3, ",0,worn,fix,-1,new,false,0.75", "line 5: `episode` is empty"),
    ],
)
def test_broken_episodes_name_their_line(read, at, row, message):
    with pytest.raises(ibe.InputError, match=message):
        read([HEADER, *ROWS[:at], row, *ROWS[at + 1 :]])


def test_a_column_under_another_name_is_not_passed_over(read):
    lines = [HEADER.replace("terminated", "done"), *ROWS]
    with pytest.raises(ibe.InputError, match="no column `terminated`, and does not use done"):
        read(lines)
    assert read(lines, columns={"terminated": "done"}).terminated.tolist() == [True, False]


def test_covariates_that_can_be_neither_rewards_nor_end_flags_are_left_out(read):
    def with_column(lines, *cells):
        return [f"{line},{cell}" for line, cell in zip(lines, cells, strict=True)]

    bare = with_column(without("reward", without("terminated")), "sex", *"FFFMM")
    assert read(bare).terminated.tolist() == [True, False]
    with pytest.raises(ibe.InputError, match="no column `reward`, and does not use payoff"):
        read(with_column(bare, "payoff", 2, 2, "NA", 1, 1))
    with pytest.raises(ibe.InputError, match="no column `terminated`, and does not use phase"):
        read(with_column(bare, "phase", "on", "on", "over", "on", "cut"))


def test_a_closing_row_may_hold_the_flag(read):
    log = read(without("next_state", [HEADER, *ROWS, CLOSING[0], "b,2,new,,0,,true,"]))
    assert (log.terminated.tolist(), log.rewards.tolist()) == ([True, True], [2, 2, 1, -1, -1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS, "line 4: without a column `next_state`.* close each episode with a row .* an empty `action`"),
        ([*ROWS, CLOSING[0]], "line 6: without a column `next_state`"),
        ([*ROWS, *CLOSING, "c,0,new,,,,,"], "line 9: this episode has no step"),
        ([*ROWS[:4], "b,1,new,,-1,,false,0.5", *CLOSING], "line 6: `action` is empty"),
        ([*ROWS, CLOSING[0], "b,2,new,,5,,,"], "line 8: `reward` is '5'. .* closes"),
    ],
)
def test_the_last_next_state_is_never_guessed(read, rows, message):
    with pytest.raises(ibe.InputError, match=message):
        read(without("next_state", [HEADER, *rows]))


@pytest.mark.parametrize("blank", ["NA", ".", "NaN"])
def test_a_closing_row_may_spell_its_blanks(read, blank):
    closing = [f"a,3,dead,{blank},{blank},,{blank},{blank}", f"b,2,new,{blank},{blank},,{blank},{blank}"]
    log = read(without("next_state", [HEADER, *ROWS, *closing]))
    assert (log.pairs.tolist(), log.terminated.tolist()) == ([0, 0, 2, 3, 1], [True, False])


@pytest.mark.parametrize(("cell", "options"), [("NA", {}), (".", {}), ("-99", {"missing": ["-99"]})])
@pytest.mark.parametrize(
    "row", ["a,1,{},run,2,worn,false,0.5", "a,1,new,{},2,worn,false,0.5", "a,1,new,run,2,{},false,0.5"]
)
def test_an_episode_is_cut_short_before_a_missing_cell(read, row, cell, options):
    log = read([HEADER, ROWS[0], row.format(cell), *ROWS[2:]], **options)
    assert (log.pairs.tolist(), log.layout.lengths.tolist()) == ([0, 3, 1], [1, 2])
    assert (log.rewards.tolist(), log.terminated.tolist()) == ([2, -1, -1], [False, False])
    assert "line 3" in log.notes[0] and "leaves out 2 steps" in log.notes[0]


def test_a_missing_state_between_rows_cuts_the_step_that_led_there(read):
    rows = [ROWS[0], "a,1,NA,run,2,,false,0.5", *ROWS[2:], *CLOSING]
    log = read(without("next_state", [HEADER, *rows]))
    assert (log.names.tolist(), log.pairs.tolist(), log.propensities.tolist()) == (["b"], [3, 1], [0.75, 0.5])


def test_what_cannot_be_missing(read):
    with pytest.raises(ibe.InputError, match="line 4: the state in which this episode ends is missing"):
        read([HEADER, *ROWS[:2], ROWS[2].replace("dead", "NA"), *ROWS[3:]])
    with pytest.raises(ibe.InputError, match="line 5: `episode` is 'NA'"):
        read([HEADER, *(row.replace("b,", "NA,") for row in ROWS)])
    with pytest.raises(ibe.InputError, match="line 2: `action` is 'NA', but the model has no such action"):
        read([HEADER, ROWS[0].replace("run", "NA"), *ROWS[1:]], missing=[])


def test_na_is_a_label_where_the_model_has_it(read):
    model = ibe.MDP.from_arrays([[[0.5, 0.5]], [[0.5, 0.5]]], [1, 2], discount=0.9, states=["EU", "NA"])
    assert read(["episode,state,next_state", "1,EU,NA", "1,NA,NA"], model).next_states.tolist() == [1, 1]


def test_names_that_look_alike_are_one_episode(read):
    names = ["Ep 1", "Ep\xa01", "Ep 1", "Ep 2", "Ep 2"]
    log = read(without("step", [HEADER, *(name + row[1:] for name, row in zip(names, ROWS, strict=True))]))
    assert log.layout.lengths.tolist() == [3, 2]


def staying(header, times):
    return [f"episode,{header},state,action,reward,next_state,terminated", *(f"a,{t},new,run,2,new,0" for t in times)]


@pytest.mark.parametrize(
    ("header", "times", "message"),
    [
        ("year", [2001, 2002, 2003, 2006], "line 5: .*'year' moves by 3 .* usually by 1"),
        ("date", ["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-13"], "line 5: .* 10 days"),
        ("time", [3, 2, 1], "line 3: .* moves by -1"),
        ("jahr", [*range(12), 14], "line 14: .*'jahr' moves by 3"),
    ],
)
def test_a_gap_in_an_unused_column_of_times_is_not_passed_over(read, header, times, message):
    with pytest.raises(ibe.InputError, match=message):
        read(staying(header, times))
    assert len(read(staying(header, times), columns={"step": None}).pairs) == len(times)


@pytest.mark.parametrize(
    ("header", "cells"),
    [("date", ["2024-01-31", "2024-02-29", "2024-03-31"]), ("age", [40, 40, 41] * 5), ("ward", ["x", "y"])],
)
def test_even_times_and_covariates_are_left_out(read, header, cells):
    assert len(read(staying(header, cells)).pairs) == len(cells)


def test_propensities_and_counts_under_other_names_are_asked_about(read):
    lines = [HEADER.replace("propensity", "pscore"), *ROWS]
    with pytest.raises(ibe.InputError, match='propensity: "pscore"'):
        read(lines)
    assert np.isnan(read(lines, columns={"propensity": None}).propensities).all()
    with pytest.raises(ibe.InputError, match="`count` is '7'"):
        read([f"{HEADER},count", *(f"{row},7" for row in ROWS)])


def test_a_move_that_ends_the_models_episode_needs_no_flag():
    taxi = ibe.MDP.from_gymnasium("Taxi-v4", discount=0.9)
    # With the passenger aboard at the destination, action 5 drops them off.
    steps = {"episode": [0, 1], "state": [16, 16], "action": [5, 5], "next_state": [0, 0]}
    log = read_episodes(steps, taxi)
    assert (log.terminated.tolist(), log.rewards.tolist()) == ([True, True], [20, 20])


def test_an_episode_in_two_domains_is_told_so(read):
    with pytest.raises(ibe.InputError, match="give all its rows one `domain`"):
        read([f"{HEADER},domain", f"{ROWS[0]},source", *(f"{row},target" for row in ROWS[1:])])


def test_an_empty_log_is_refused(read):
    with pytest.raises(ibe.InputError, match="holds no steps"):
        read([HEADER])


def test_costs_in_a_column_named_reward(read, mdp):
    costly = replace(mdp, rewards=-mdp.rewards, minimises=True)
    log = read([HEADER, *ROWS], costly)
    assert log.rewards.tolist() == [-2, -2, -1, 1, 1] and "read as costs" in log.notes[0]
    with pytest.raises(ibe.InputError, match="Call it `cost`"):
        read([HEADER, ROWS[0].replace(",2,", ",2.5,"), *ROWS[1:]], costly)


def test_a_frame_reads_back(read, mdp):
    log = read([HEADER, *ROWS])
    assert read_episodes(log.to_frame(mdp), mdp).to_frame(mdp).equals(log.to_frame(mdp))


@pytest.fixture(params=["hdf5", "arrow"])
def lake(request, tmp_path, monkeypatch):
    """A dataset that Minari wrote, with `infos` laid out as its collector does, and the same steps as columns."""
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    lake, rng = gymnasium.make("FrozenLake-v1", max_episode_steps=6), np.random.default_rng(0)
    chances, rows, buffers = np.array([0.1, 0.4, 0.4, 0.1]), [], []
    for episode in range(12):
        states, steps = [lake.reset(seed=episode)[0]], []
        while not (steps and any(steps[-1][2:])):
            action = rng.choice(4, p=chances)
            following, reward, terminated, truncated, _ = lake.step(action)
            rows.append((episode, states[-1], action, reward, following, terminated, chances[action]))
            states.append(following)
            steps.append((action, reward, terminated, truncated))
        lists = dict(
            zip(("actions", "rewards", "terminations", "truncations"), map(list, zip(*steps, strict=True)), strict=True)
        )
        infos = {"propensity": [0.0, *chances[lists["actions"]].tolist()]}
        buffers.append(minari.data_collector.EpisodeBuffer(observations=states, infos=infos, **lists))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dataset = minari.create_dataset_from_buffers("lake/walk-v0", buffers, env=lake, data_format=request.param)
    names = [name for name in HEADER.split(",") if name != "step"]
    return dataset, tmp_path / "lake" / "walk-v0", dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def test_a_minari_dataset_gives_the_tables_result(lake):
    (dataset, folder, table), mdp = lake, ibe.MDP.from_gymnasium("FrozenLake-v1", discount=0.95)
    expected = evaluate_episodes(mdp, np.full((16, 4), 0.25), table)
    assert 0 < expected.truncated < 12 and not expected.estimated_propensities
    for given in (dataset, folder, folder / "data"):
        assert_array_equal(evaluate_episodes(mdp, np.full((16, 4), 0.25), given).estimates, expected.estimates)


def test_minari_mistakes(lake, mdp):
    folder = lake[1]
    with pytest.raises(ibe.InputError, match="walk-v0, episode 0, step 0: `state` is '0'"):
        read_episodes(folder, mdp)
    with pytest.raises(ibe.InputError, match=r"without data/metadata\.json"):
        read_episodes(folder.parent, mdp)
    metadata = json.loads((path := folder / "data" / "metadata.json").read_text())
    path.write_text(json.dumps({key: value for key, value in metadata.items() if key != "action_space"}))
    with pytest.raises(ibe.InputError, match="may not run code"):
        read_episodes(folder, mdp)
    path.write_text("{")
    with pytest.raises(ibe.InputError, match="cannot be read as a Minari dataset"):
        read_episodes(folder, mdp)


def test_a_logged_cost_that_is_an_outcome_is_only_part_of_the_reward(read):
    lines = ["episode,state,next_state,cost", "a,0,1,30", "b,0,1,50"]
    setting = {"discount": 1, "terminal": [1], "initial": 0, "outcomes": {"cost": [[10], [0]], "years": [[2], [0]]}}
    kernel = [[[0, 1]], [[0, 1]]]
    weighted = ibe.MDP.from_arrays(kernel, objective={"years": 100, "cost": -1}, **setting)
    assert evaluate_episodes(weighted, [0, 0], read(lines, weighted)).value == pytest.approx(200 - 40)
    assert read(lines, ibe.MDP.from_arrays(kernel, [[7], [0]], **setting)).rewards.tolist() == [7, 7]
    assert read(lines, ibe.MDP.from_arrays(kernel, costs=[[10], [0]], **setting)).rewards.tolist() == [-30, -50]
