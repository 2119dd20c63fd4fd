import io
import zipfile

import numpy as np
import pytest
from scipy import sparse

from ibe_opt import MDP, InputError, plan
from tests.data.helpers import KERNEL, REWARDS, assert_is_machine, load, noted, refusal

CASE, DENSE = "source: {arrays: m.npz, layout: state_first}", np.reshape(KERNEL, (2, 2, 2))


def archive(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def test_arrays_with_labels(tmp_path):
    labels = {"states": ["new", "worn"], "actions": ["fix", "run"]}
    case = load(tmp_path, CASE, m_npz=archive(kernel=DENSE, rewards=np.reshape(REWARDS, (2, 2)), reward=0, **labels))
    assert_is_machine(case.source)
    assert noted(case, "not used: reward")


@pytest.mark.parametrize("terminal", [[False, True], [1], ["1"]], ids=str)
def test_costs_initial_and_terminal(tmp_path, terminal):
    content = archive(kernel=DENSE, costs=np.ones((2, 2)), initial=[1, 0], terminal=terminal)
    source = load(tmp_path, CASE, m_npz=content).source
    assert (source.minimises, source.initial.tolist(), source.terminal.tolist()) == (True, [1, 0], [False, True])
    assert load(tmp_path, CASE + "\ninitial: uniform", m_npz=content).source.initial.tolist() == [0.5, 0.5]


def test_a_sparse_kernel_as_scipy_saves_it(tmp_path):
    sparse.save_npz(tmp_path / "m.npz", sparse.csr_array(np.array(KERNEL)))
    np.testing.assert_array_equal(load(tmp_path, CASE).source.kernel.toarray(), KERNEL)


def claiming(shape):
    header, file = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr("kernel.npy", header.getvalue())
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (archive(kernel=np.array([{}], dtype=object)), "`kernel` is pickled"),
        (claiming((10**5, 10, 10**5)), "over the limit"),
        (claiming((5000, 10, 5000)), "cut short"),
        (archive(kernal=DENSE), "no array `kernel`, only kernal"),
        (archive(kernel=np.ones((3, 2, 2))), "has shape (3, 2, 2)"),
        (archive(kernel=DENSE + 0j), "holds complex128"),
        (archive(kernel=DENSE, terminal=[0, 1]), "may be a mask or indices"),
        (archive(kernel=DENSE, terminal=[1], states=[1, 2]), "indices or the numbers in `states`"),
        (archive(data=[1.0], indices=[7], indptr=[0, 1], shape=[1, 1]), "cannot be read"),
        (b"not a zip", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused_before_it_is_loaded(tmp_path, content, expected):
    message = refusal(tmp_path, CASE, m_npz=content)
    assert "m.npz" in message and expected in message


@pytest.mark.parametrize(("name", "ours"), [("reward", "rewards"), ("terminals", "terminal"), ("Cost", "costs")])
def test_an_array_that_misses_our_name_by_a_letter_is_not_dropped(tmp_path, name, ours):
    content = archive(kernel=DENSE, **{name: [0, 1]})
    assert f"`{name}` but none `{ours}`" in refusal(tmp_path, CASE, m_npz=content)


def test_a_cube_must_say_its_layout_unless_both_give_one_model(tmp_path):
    by_action = np.array([[[0.5, 0.5], [1, 0]], [[0.25, 0.75], [0, 1]]])
    assert "Add `layout: action_first`" in refusal(tmp_path, "source: m.npz", m_npz=archive(kernel=by_action))
    for layout, rows in (("state_first", [0, 1, 2, 3]), ("action_first", [0, 2, 1, 3])):
        kernel = load(tmp_path, f"source: {{arrays: m.npz, layout: {layout}}}").source.kernel
        np.testing.assert_array_equal(kernel.toarray(), by_action.reshape(4, 2)[rows])
    even = np.full((2, 2, 2), 0.5)
    assert load(tmp_path, "source: m.npz", m_npz=archive(kernel=even)).source.n_actions == 2
    assert "`layout" in refusal(tmp_path, "source: m.npz", m_npz=archive(kernel=even, rewards=by_action))


# Staying in state 0 pays 1 for ever. State 1 lacks action 1, whose row only fills the array.
QUANTECON = {"kernel": [[[1, 0], [0, 1]], [[0, 1], [0.5, 0.5]]], "rewards": [[1, 2], [0, -np.inf]]}
BY_PAIR = {"kernel": [[0, 1], [1, 0], [0, 1]], "rewards": [0, 1, 2], "s_indices": [1, 0, 0], "a_indices": [0, 0, 1]}


@pytest.mark.parametrize("arrays", [QUANTECON, BY_PAIR])
def test_quantecons_two_forms_mark_the_actions_that_a_state_lacks(tmp_path, arrays):
    np.savez(tmp_path / "m.npz", **arrays)
    from_file = load(tmp_path, "source: {arrays: m.npz, layout: state_first}").source
    for mdp in (from_file, MDP.from_arrays(**arrays, discount=0.9)):
        assert mdp.available.tolist() == [[True, True], [True, False]]
        assert plan(mdp).values == pytest.approx([10, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"a_indices": [0, 1, 1]}, "twice"),
        ({"s_indices": [2, 0, 0]}, "do not fit"),
        ({"a_indices": None}, "do not fit"),
    ],
)
def test_listed_pairs_must_fit_the_kernel(change, expected):
    with pytest.raises(InputError, match=expected):
        MDP.from_arrays(**BY_PAIR | change, discount=0.9)


def test_an_infinite_cost_bars_an_action_and_a_terminal_row_may_be_undefined():
    kernel = [[[0.9, 0.1], [0, 1]], np.full((2, 2), np.nan).tolist()]
    mdp = MDP.from_arrays(kernel, costs=[[10, np.inf], [0, 0]], discount=0.9, terminal=[1], initial=0)
    assert plan(mdp).value == pytest.approx(10 / 0.19)


def test_pymdptoolboxs_rewards_may_be_by_state():
    mdp = MDP.from_arrays([np.eye(3), np.eye(3)[::-1]], [1, 2, 3], discount=0.5, layout="action_first")
    assert plan(mdp).values == pytest.approx([4, 4, 6])
