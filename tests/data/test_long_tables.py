import numpy as np
import pandas as pd
import pytest

from ibe_opt import MDP, plan
from ibe_opt.data.transitions import END, merged
from tests.data.helpers import MACHINE, by_name, load, noted, refusal, reward

CHAIN = "state,next_state,probability,reward\n"


def test_without_an_action_column_the_model_is_a_chain(tmp_path):
    source = load(tmp_path, model_csv=CHAIN + "a,b,1,1\nb,a,1,0").source
    assert source.n_actions == 1
    assert plan(source).values == pytest.approx([1 / 0.19, 0.9 / 0.19])


def test_rounding_error_is_accepted_silently(tmp_path):
    case = load(tmp_path, model_csv=CHAIN + "a,a,0.5000000000000002,1\na,b,0.5,1\nb,b,1,0")
    assert not case.notes


@pytest.mark.parametrize(("third", "note"), [("0.333", "within 1%"), ("33.3", "percent")])
def test_rounded_rows_and_percent_are_rescaled_with_one_note(tmp_path, third, note):
    rows = "".join(f"{state},{to},{third},1\n" for state in "abc" for to in "abc")
    case = load(tmp_path, "source: model.csv\ndiscount: 0.999", model_csv=CHAIN + rows)
    assert len(case.notes) == noted(case, note) == 1
    assert plan(case.source).value == pytest.approx(1000)


def test_a_hundred_stacked_models_are_not_one_in_percent(tmp_path):
    text = "state,next_state,idoutcome,probability\n" + "".join(f"a,a,{model},1\n" for model in range(100))
    message = refusal(tmp_path, model_csv=text)
    assert "model.csv, line 2" in message and "total 100" in message and "`idoutcome`" in message
    assert load(tmp_path, "source: {table: model.csv, where: {idoutcome: 7}}", model_csv=text).source.kernel.sum() == 1


def test_a_repeated_successor_adds_and_its_rewards_average(tmp_path):
    source = load(tmp_path, model_csv=CHAIN + "a,a,0.125,8\na,b,0.5,0\na,a,0.375,0\nb,b,1,0").source
    assert by_name(source, source.kernel)["a", "0", "a"] == 0.5
    assert reward(source, "a", "0", "a") == 2


def test_merging_agrees_with_a_dictionary():
    rng = np.random.default_rng(0)
    pair, arrival = rng.integers(0, 6, 200), rng.integers(0, 3, 200)
    weight, rewards = rng.random(200), np.where(rng.random(200) < 0.3, np.nan, rng.normal(size=200))
    totals, means = merged(pair, arrival, weight, rewards, (6, 3))
    for key in set(zip(pair, arrival, strict=True)):
        rows = (pair == key[0]) & (arrival == key[1])
        stated = rows & ~np.isnan(rewards)
        assert totals[key] == pytest.approx(weight[rows].sum())
        assert means[key] == pytest.approx(np.average(rewards[stated], weights=weight[stated]))


def test_a_row_with_probability_zero_is_a_possible_successor(tmp_path):
    assert load(tmp_path, model_csv=MACHINE + "worn,run,new,0,4.5").source.kernel.nnz == 6


def test_states_from_one_with_different_actions(tmp_path):
    text = "state,action,next_state,probability,reward\n2,stay,2,1,-5\n1,go,2,1,-1\n1,stay,1,1,-9"
    result = plan(load(tmp_path, model_csv=text).source)
    # A missing action would be worth 0, more than any that exists.
    assert result.to_frame()[["state", "action"]].to_numpy().tolist() == [["1", "go"], ["2", "stay"]]
    assert result.values == pytest.approx([-46, -50])


def test_a_state_without_rows_must_be_declared_terminal(tmp_path):
    text = CHAIN + "alive,alive,0.5,1\nalive,dead,0.5,1"
    message = refusal(tmp_path, model_csv=text)
    assert "State dead has no outgoing" in message and "`terminal`" in message
    case = load(tmp_path, "source: model.csv\nterminal: dead\ndiscount: 1", model_csv=text)
    assert plan(case.source).values == pytest.approx([2, 0])


def test_costs_are_minimised(tmp_path):
    source = load(tmp_path, model_csv=MACHINE.replace("reward", "cost")).source
    assert source.minimises
    # Fixing costs −2 but leads back to a new machine, which costs 10 a step.
    assert plan(source).values[1] == pytest.approx(4.5 / 0.1)


FLAGGED = "state,next_state,probability,reward,terminated\n"


def test_a_state_entered_only_by_terminated_rows_is_terminal_though_it_has_rows(tmp_path):
    case = load(tmp_path, model_csv=FLAGGED + "a,goal,1,5,TRUE\ngoal,a,1,-1,FALSE")
    assert plan(case.source).values == pytest.approx([5, 0])
    assert noted(case, "terminal states are: goal")


def test_a_state_that_only_sometimes_ends_the_episode_leads_to_an_added_one(tmp_path):
    case = load(tmp_path, "source: model.csv\ndiscount: 1", model_csv=FLAGGED + "a,a,0.75,1,0\na,a,0.25,1,1")
    assert list(case.source.states) == ["a", END]
    assert plan(case.source).value == pytest.approx(4)
    assert noted(case, "added terminal state")


def test_the_start_is_not_terminal_because_episodes_end_by_returning_to_it():
    table = {"state": [0, 1], "next_state": [1, 0], "probability": [1, 1], "reward": [2, 3], "terminated": [0, 1]}
    mdp = MDP.from_frame(table, discount=1, initial=[1, 0])
    assert plan(mdp).value == pytest.approx(5)


def test_states_that_episodes_both_end_in_and_pass_through_are_not_terminal(tmp_path):
    rows = "a,b,0.5,1,0\na,b,0.5,1,1\nb,a,0.5,1,0\nb,a,0.5,1,1\nonce,once,1,7,1"
    source = load(tmp_path, "source: model.csv\ndiscount: 1", model_csv=FLAGGED + rows).source
    assert plan(source).values == pytest.approx([2, 2, 7, 0])


def test_an_unflagged_entry_that_no_episode_reaches_does_not_count():
    table = {"state": [0, 1, 2], "next_state": [1] * 3, "probability": [1] * 3, "reward": [1] * 3}
    mdp = MDP.from_frame(table | {"terminated": [True, False, False]}, discount=0.9, initial=[1, 0, 0])
    assert mdp.terminal.tolist() == [False, True, False]


def test_a_source_may_be_a_log_with_counts(tmp_path):
    log = "state,action,next_state,count,cost\na,x,a,3,1\na,x,b,1,5\nb,y,a,2,0\nb,x,a,0,0\na,x,b,4,0"
    case = load(tmp_path, "source: {log: log.csv}", log_csv=log)
    assert by_name(case.source, case.source.kernel) == {
        ("a", "x", "a"): 3 / 8,
        ("a", "x", "b"): 5 / 8,
        ("b", "y", "a"): 1,
    }
    assert reward(case.source, "a", "x", "b") == 1
    assert noted(case, "frequencies of 10 transitions", "2 pairs")


def test_a_large_sparse_table_stays_sparse(tmp_path):
    rows = "".join(f"{state},{(state + 1) % 100_000},1,1\n" for state in range(100_000))
    case = load(
        tmp_path,
        "source: model.csv\ntarget: log.csv\nrewards: r.csv\nside_information: [density_ratio: {bound: b.csv}]",
        model_csv=(CHAIN + rows).encode(),
        log_csv="state,next_state\n5,9",
        r_csv="state,reward\n7,2",
        b_csv="next_state,bound\n9,3",
    )
    assert (case.source.kernel.nnz, case.counts.nnz, case.side_information[0].bound.matrix.nnz) == (100_000, 1, 2)


def test_a_written_model_with_the_added_state_reads_back_in_its_order(tmp_path):
    case = load(tmp_path, model_csv=FLAGGED + f"10,{END},1,1,true\n2.0,10,1,1,false\n{END},{END},1,0,true")
    assert (list(case.source.states), case.source.initial.tolist()) == (["2", "10", END], [0.5, 0.5, 0])


def test_the_margins_of_a_melted_crosstab_are_no_state(tmp_path):
    moves = pd.DataFrame({"state": list("aabbb"), "next_state": list("abbba")})
    tally = pd.crosstab(moves["state"], moves["next_state"], margins=True).stack().rename("count")
    assert "'All' are the totals" in refusal(tmp_path, "source: {log: l.csv}", l_csv=tally.to_csv())


def test_a_cost_on_a_terminal_states_own_row_is_pointed_out():
    table = {"state": ["well", "well", "dead"], "next_state": ["well", "dead", "dead"], "probability": [0.5, 0.5, 1]}
    paid, free = (MDP.from_frame(table | {"cost": [1, 1, last]}, discount=0.5, terminal=["dead"]) for last in (5000, 0))
    assert any("row 2: a terminal state is worth 0" in note for note in paid.notes)
    assert not any("never paid" in note for note in free.notes)


@pytest.mark.parametrize("slip", ["run.", "ｒｕｎ"])
def test_a_log_does_not_make_an_action_of_a_slip(tmp_path, slip):
    log = f"state,action,next_state\na,run,a\na,{slip},a"
    assert f"the actions 'run' and '{slip}'" in refusal(tmp_path, "source: {log: l.csv}", l_csv=log)
