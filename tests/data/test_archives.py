import io
import zipfile

import numpy as np
import pytest
from scipy import sparse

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
        (archive(kernal=DENSE), "Did you mean 'kernal'?"),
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
