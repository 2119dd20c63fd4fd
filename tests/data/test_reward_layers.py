from math import isnan

import pytest

from ibe_opt import solve
from tests.data.helpers import MACHINE, load, noted, refusal, reward

LOG = "source: model.csv\ntarget: log.csv"
BARE = "\n".join(line.rpartition(",")[0] for line in MACHINE.splitlines())
# No rule holds: the reward depends on both ends.
IRREGULAR = "state,next_state,probability,reward\na,a,0.5,1\na,b,0.5,2\nb,a,0.5,3\nb,c,0.5,4\nc,c,1,5\n"


def test_with_no_rewards_anywhere_they_are_zero_with_a_note(tmp_path):
    case = load(tmp_path, model_csv=BARE)
    assert not case.source.expected_rewards.any()
    assert noted(case, "every reward is 0")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("state,reward\nnew,1\nworn,2", [1, 1, 2]),
        ("action,reward\nrun,1\nfix,2", [1, 1, 2]),
        ("next_state,reward\nnew,1\nworn,2", [1, 2, 1]),
        ("action,next_state,reward\nrun,new,1\nrun,worn,2\nfix,new,3\nfix,worn,4", [1, 2, 3]),
        ("state,action,reward\nworn,fix,7", [10, 10, 7]),
        ("state,action,next_state,reward\nnew,run,worn,7", [10, 7, -2]),
    ],
)
@pytest.mark.parametrize("support", ["possible", "all"])
def test_a_table_keyed_by_any_columns_overrides_the_source(tmp_path, table, expected, support):
    source = load(tmp_path, f"source: model.csv\nrewards: r.csv\nsupport: {support}", r_csv=table).source
    moves = ("new", "run", "new"), ("new", "run", "worn"), ("worn", "fix", "new")
    assert [reward(source, *move) for move in moves] == expected
    source.on_support(support).check_rewards()


def test_costs_over_rewards_keep_their_meaning(tmp_path):
    case = load(tmp_path, "source: model.csv\ncosts: c.csv", c_csv="action,cost\nfix,3")
    assert case.source.minimises
    assert (reward(case.source, "worn", "fix", "new"), reward(case.source, "new", "run", "new")) == (3, -10)
    assert noted(case, "3 transitions", "negated")


def test_a_gap_in_the_only_table_is_not_taken_for_free(tmp_path):
    message = refusal(tmp_path, "source: model.csv\ncosts: c.csv", model_csv=BARE, c_csv="state,action,cost\nnew,run,1")
    assert "State worn, action fix" in message and "stated nowhere" in message


def test_a_table_that_contradicts_itself_is_refused(tmp_path):
    message = refusal(tmp_path, "source: model.csv\nrewards: r.csv", r_csv="state,reward\nnew,1\nworn,2\nnew,3")
    assert "r.csv, line 4: `reward` is '3', but r.csv, line 2" in message


def test_logged_rewards_only_fill_gaps(tmp_path):
    log = "state,action,next_state,reward\nnew,run,new,99\nworn,run,new,1\nworn,run,new,2"
    case = load(tmp_path, LOG, log_csv=log)
    assert (reward(case.source, "new", "run", "new"), reward(case.source, "worn", "run", "new")) == (10, 1.5)
    assert noted(case, "log's means") and noted(case, "differ from the model's")
    stated = load(tmp_path, LOG + "\nrewards: r.csv", log_csv=log, r_csv="action,reward\nrun,6\nfix,0")
    assert reward(stated.source, "worn", "run", "new") == 6


def test_an_unstated_reward_follows_the_models_rule_with_a_note(tmp_path):
    case = load(tmp_path, LOG, log_csv="state,action,next_state\nworn,run,new")
    assert reward(case.source, "worn", "run", "new") == 4.5
    assert noted(case, "No reward is stated for 1 transitions")


def test_without_a_rule_it_is_an_error_that_names_the_transition(tmp_path):
    message = refusal(tmp_path, LOG, model_csv=IRREGULAR, log_csv="state,next_state\nc,a")
    assert "State c, action 0: the reward of moving to state a is stated nowhere" in message
    message = refusal(tmp_path, "source: model.csv\nsupport: all", model_csv=IRREGULAR)
    assert "State a, action 0: the reward of moving to state c is stated nowhere" in message


def test_a_simulated_log_brings_the_truths_rewards_and_scoring_keeps_them(tmp_path):
    truth = IRREGULAR.replace("c,c,1,5", "c,a,1,9").replace("a,a,0.5,1", "a,a,0.5,-1")
    case = "source: model.csv\ntruth: t.csv\ntarget: {simulate: {per_pair: 9}}"
    case = load(tmp_path, case, model_csv=IRREGULAR, t_csv=truth)
    assert [reward(mdp, "a", "0", "a") for mdp in (case.source, case.truth)] == [1, -1]
    assert reward(case.source, "c", "0", "a") == 9
    solve(case)


ROAD = "state,action,next_state,probability,cost\nroad,fast,road,1,1\nroad,swerve,ditch,1,103\nditch,fast,road,1,2"
SKID = "state,action,next_state\nroad,fast,ditch"


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("source: model.csv\nunlisted_rewards: pair", 1),
        ("source: {table: model.csv, unlisted_rewards: next_state}", 103),
        ("source: {table: model.csv, unlisted_rewards: worst}\nunlisted_rewards: pair", 103),
    ],
)
def test_a_case_says_what_an_unlisted_move_pays(tmp_path, case, expected):
    assert "`unlisted_rewards: pair`" in refusal(tmp_path, LOG, model_csv=ROAD, log_csv=SKID)
    source = load(tmp_path, case + "\ntarget: log.csv", model_csv=ROAD, log_csv=SKID).source
    assert reward(source, "road", "fast", "ditch") == expected


@pytest.mark.parametrize("keys", ["action,next_state,cost\nfast", "state,next_state,cost\nroad"])
def test_the_certificate_knows_a_tables_cost_for_a_move_that_nothing_lists(tmp_path, keys):
    model = "state,action,next_state,probability\nroad,fast,road,1"
    model += "\nditch,slow,ditch,1"
    rest = "slow" if keys.startswith("action") else "ditch"
    table = f"{keys},ditch,100\n{keys.split()[1]},road,1\n{rest},ditch,1"
    text = "source: model.csv\ncosts: c.csv\nhorizon: 1\ninitial: road\nconfidence: 0.95"
    assert solve(load(tmp_path, text, model_csv=model, c_csv=table)).certificate.value == pytest.approx(100)


def test_a_table_that_adds_or_replaces_moves_has_a_say_in_the_rule(tmp_path):
    def unlisted(row):
        table = f"state,action,next_state,reward\n{row}"
        model = MACHINE + "old,run,old,1,0"
        source = load(tmp_path, "source: model.csv\nrewards: r.csv", model_csv=model, r_csv=table).source
        return reward(source, "worn", "run", "old")

    assert unlisted("worn,run,worn,3") == 3
    assert isnan(unlisted("new,run,old,-500"))


def test_a_log_cannot_contradict_the_cases_table(tmp_path):
    text = LOG + "\nrewards: r.csv\nhorizon: 1\ninitial: new\nconfidence: 0.95"
    log, table = "state,action,next_state,reward\nnew,run,new,-99", "action,reward\nrun,6\nfix,0"
    assert solve(load(tmp_path, text, log_csv=log, r_csv=table)).certificate.value == pytest.approx(6)


def test_a_cost_for_a_terminal_state_is_refused(tmp_path):
    text, model = "source: model.csv\ncosts: c.csv\nterminal: [dead]", "state,next_state,probability\nill,dead,1"
    message = refusal(tmp_path, text, model_csv=model, c_csv="state,cost\nill,1\ndead,500")
    assert "c.csv, line 3: `cost` is '500'" in message and "terminal" in message and "`next_state`" in message
    for table, value in (("state,cost\nill,1\ndead,0", 1), ("next_state,cost\nill,1\ndead,500", 500)):
        assert solve(load(tmp_path, text + "\ninitial: ill", model_csv=model, c_csv=table)).value == pytest.approx(
            value
        )
