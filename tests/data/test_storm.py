import pytest

from ibe_opt import plan
from tests.data.helpers import load, refusal, write

MODEL = "mdp\n0 0 0 0.5\n0 0 1 0.5\n0 1 2 1\n1 0 1 1\n2 0 2 1\n"
LABELS = "#DECLARATION\ninit\ngoal done\n#END\n0 init\n1 goal done\n2 done\n"


def test_a_file_of_transitions_is_enough(tmp_path):
    source = load(tmp_path, "source: m.tra", m_tra="dtmc\n0 0 0.5\n0 1 0.5\n1 1 1\n").source
    assert source.kernel.toarray().tolist() == [[0.5, 0.5], [0, 1]]


def test_labels_and_both_kinds_of_reward_are_read(tmp_path):
    files = {"m_tra": MODEL, "m_lab": LABELS, "m.state_rew": "0 1\n", "m.trans_rew": "0 0 1 4\n0 1 2 3\n"}
    best = plan(load(tmp_path, "source: m.tra\nterminal: done\ndiscount: 1", **files).source)
    assert best.value == pytest.approx(2 * 1 + 4)


def test_one_of_several_reward_structures_is_chosen_by_name(tmp_path):
    write(tmp_path, **{"m_tra": MODEL, "m_lab": LABELS, "m.time.state_rew": "0 1", "m.fuel.trans_rew": "0 1 2 7"})
    assert "one of fuel, time" in refusal(tmp_path, "source: m.tra")
    assert plan(load(tmp_path, "source: {prism: m.tra, reward_structure: fuel}").source).value == pytest.approx(7)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"m_tra": "ctmc\n0 1 3"}, "the type CTMC"),
        ({"m_tra": "mdp\n0 1 1"}, "m.tra, line 2"),
        ({"m_lab": LABELS + "2 gaol"}, "m.lab, line 8: the label 'gaol' is not declared"),
        ({"m_rew": "0 1\n5 1"}, "m.rew, line 2: `state` is '5'"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, files, expected):
    assert expected in refusal(tmp_path, "source: m.tra", **{"m_tra": MODEL} | files)
