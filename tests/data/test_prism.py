import gzip

import pytest

from ibe_opt import plan
from tests.data.helpers import by_name, load, noted, refusal, reward

CASE = "source: m.tra"
FILES = {
    "m_tra": "# Transitions (MDP)\n3 4 5\n0 0 0 0.5 wait\n0 0 1 .5 wait\n0 1 2 1 jump\n1 0 2 1\n2 0 2 1 wait\n",
    "m_srew": '# Reward structure "time"\n# State rewards\n3 1\n0 2\n',
    "m_trew": "3 4 2\n0 0 1 6\n0 1 2 1\n",
    "m_lab": '0="deadlock" 1="init"\n0: 1\n2: 0\n',
    "m_sta": "(x,done)\n0:(0,false)\n1:(5,false)\n2:(9,true)\n",
}


def test_an_mdp_is_read_with_its_siblings(tmp_path):
    case = load(tmp_path, CASE, **FILES)
    source = case.source
    assert by_name(source, source.kernel) == {
        ("0", "wait", "0"): 0.5,
        ("0", "wait", "1"): 0.5,
        ("0", "jump", "2"): 1,
        ("1", "0", "2"): 1,
        ("2", "wait", "2"): 1,
    }
    assert [reward(source, "0", *to) for to in (("wait", "0"), ("wait", "1"), ("jump", "2"))] == [2, 8, 3]
    assert plan(source).value == pytest.approx(5 / 0.55)
    assert (case.feature_names, case.features.tolist()) == (("x", "done"), [[0, 0], [5, 0], [9, 1]])
    assert len(case.inputs) == 6


def test_rewards_may_be_costs(tmp_path):
    assert plan(load(tmp_path, "source: {prism: m.tra, minimise: true}", **FILES).source).value == pytest.approx(3)


def test_a_chain_has_one_action(tmp_path):
    source = load(tmp_path, CASE, m_tra="2 2\n0 1 1\n1 1 1 loop\n", m_trew="2 1\n0 1 4\n").source
    assert plan(source).values == pytest.approx([4, 0])


def test_two_choices_with_one_label_stay_apart(tmp_path):
    case = load(tmp_path, CASE, m_tra="2 3 3\n0 0 0 1 go\n0 1 1 1 go\n1 0 1 1 go\n")
    assert list(case.source.actions) == ["go", "go#0", "go#1"]
    assert noted(case, "ACTION#CHOICE")


def test_fractions_comments_and_initial_lines_are_read(tmp_path):
    tra = "2 2 3\r\n- - 1 -\r\n0 0 0 1/3\r\n# a note of more than a few words\r\n\r\n0\t0  1 2/3\r\n1 0 0 1\r\n"
    source = load(tmp_path, CASE, m_tra=tra, m_srew="2 1\n0 -7/2\n", m_trew="2 2 0\n").source
    assert source.kernel.toarray().tolist() == [[1 / 3, 2 / 3], [1, 0]]
    assert (source.initial.tolist(), source.expected_rewards.tolist()) == ([0, 1], [-3.5, 0])


def test_packed_files_find_their_siblings(tmp_path):
    for name, text in FILES.items():
        (tmp_path / f"{name.replace('_', '.')}.gz").write_bytes(gzip.compress(text.encode()))
    assert plan(load(tmp_path, "source: m.tra.gz").source).value == pytest.approx(5 / 0.55)


LOOP = "# Transitions (DTMC)\n1 1\n0 0 1\n"
TIME, FUEL = (f'# Reward structure "{name}"\n# State rewards\n1 1\n0 {n}\n' for name, n in (("time", 2), ("fuel", 3)))
TOLL = '# Reward structure "time"\n# Transition rewards\n1 1\n0 0 10\n'


@pytest.mark.parametrize(
    "files",
    [
        {"m_tra": LOOP, "m1_srew": TIME, "m1_trew": TOLL, "m2_srew": FUEL},
        {"m_pexp": f'{LOOP}# States\n(x)\n0:(4)\n# Labels\n0="init"\n0: 0\n{TIME}{FUEL}{TOLL}'},
    ],
)
def test_one_of_several_reward_structures_is_chosen(tmp_path, files):
    case = f"source: {next(iter(files)).replace('_', '.')}"
    assert "Set `reward_structure` to one of time, fuel" in refusal(tmp_path, case, **files)
    assert "no reward structure 'tim'" in refusal(tmp_path, case, set=["source.reward_structure=tim"])
    for wanted, expected in (("time", 12), ("fuel", 3), (2, 3)):
        assert load(tmp_path, case, set=[f"source.reward_structure={wanted}"]).source.expected_rewards == expected


def test_another_models_rewards_are_left_alone(tmp_path):
    assert load(tmp_path, CASE, m_tra=LOOP, m1_tra=LOOP, m1_srew=TIME).source.expected_rewards == 0


def test_a_chains_repeated_successor_averages_its_rewards(tmp_path):
    tra = "1 2\n0 0 0.25 a\n0 0 0.75 b\n"
    assert load(tmp_path, CASE, m_tra=tra, m_trew="1 2\n0 0 8\n0 0 4\n").source.expected_rewards == 5
    assert "m.trew, line 2" in refusal(tmp_path, CASE, m_trew="1 1\n0 0 8\n")


def test_a_choices_reward_holds_for_a_new_successor(tmp_path):
    files = {"m_tra": "2 2 2\n0 0 1 1\n1 0 0 1\n", "m_trew": "2 2 1\n0 0 1 4\n", "log_csv": "state,next_state\n0,0\n"}
    assert reward(load(tmp_path, f"{CASE}\ntarget: log.csv", **files).source, "0", "0", "0") == 4


def test_a_truth_that_numbers_its_states_otherwise_is_refused(tmp_path):
    files = {"m_tra": LOOP, "t_tra": LOOP, "m_sta": "(x)\n0:(1)\n", "t_sta": "(x)\n0:(2)\n"}
    assert "state 0 has the variables [2.0]" in refusal(tmp_path, f"{CASE}\ntruth: t.tra", **files)


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("m_tra", "3 4 5", "3 4 6", "announces 6 entries but has 5"),
        ("m_tra", "3 4 5", "sizes", "line 2: 'sizes' is not PRISM's line of sizes"),
        ("m_tra", "3 4 5", "30000000000 4 5", "over the limit"),
        ("m_tra", "0 1 2 1", "0 1 3 1", "m.tra, line 5: `next_state` is '3'"),
        ("m_tra", "0 1 2 1", "0 1 2 7", "m.tra, line 5: `probability` is '7'. That is a rate"),
        ("m_tra", "0 1 2 1", "0 1 2 0.7", "m.tra, line 5: State 0, action jump: the probabilities total 0.7"),
        ("m_tra", "0 1 2 1", "0 1 2 1/0", "m.tra, line 5: `probability` is '1/0'"),
        ("m_tra", "(MDP)", "(CTMC)", "the type CTMC"),
        ("m_tra", "# Transitions (MDP)\n3 4 5", "3 4 5 2", "the type POMDP"),
        ("m_tra", "0.5 wait", "[0.1,0.2] wait", "total 1"),
        ("m_tra", "0 0 0 0.5 wait\n0 0 1 .5", "0 0.5:0 0.5:1", "row form"),
        ("m_tra", "0 1 2 1 jump", "0 1 2", "m.tra, line 5: '0 1 2' is not `state choice next_state probability"),
        ("m_trew", "0 1 2", "0 1 1", "m.trew, line 3: `next_state` is '1'. The model has no such transition"),
        ("m_trew", "3 4 2", '# Reward structure "fuel"\n3 4 2', "different reward structures, fuel and time"),
        ("m_trew", "0 1 2", "1 1 2", "m.trew, line 3: `choice` is '1'"),
        ("m_srew", "3 1", "4 1", "m.srew has other sizes"),
        ("m_sta", "(5,false)", "(5)", "m.sta, line 3"),
        ("m_lab", "2: 0", "7: 0", "m.lab, line 3"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, file, old, new, expected):
    assert expected in refusal(tmp_path, CASE, **FILES | {file: FILES[file].replace(old, new)})
