import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ibe_opt import MDP, InputError, plan


def frames(cube):
    names = list("abc"[: cube.shape[1]])
    first, *others = (pd.DataFrame(matrix, names, names) for matrix in cube)
    return [first, *(frame.iloc[::-1, ::-1] for frame in others)]


FORMS = {
    "array": np.asarray,
    "nested lists": np.ndarray.tolist,
    "list": list,
    "sparse matrices": lambda cube: tuple(map(sparse.csr_matrix, cube)),
    "array of sparse matrices": lambda cube: np.fromiter(map(sparse.coo_array, cube), object),
    "stack": np.vstack,
    "sparse stack": lambda cube: sparse.coo_array(np.vstack(cube)),
    "frames": frames,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("actions", [1, 2, 3, 4])
def test_matrices_by_action_give_the_model_that_they_describe(form, actions):
    rng = np.random.default_rng(0)
    kernel, rewards = rng.dirichlet(np.ones(3), (actions, 3)), rng.normal(size=(actions, 3, 3))
    by_pair = (kernel * rewards).sum(axis=2).T
    for given in (FORMS[form](rewards), by_pair):
        mdp = MDP.from_arrays(FORMS[form](kernel), given, discount=0.9, layout="action_first")
        for state, action in np.ndindex(3, actions):
            np.testing.assert_array_equal(mdp.kernel.toarray()[mdp.pair(state, action)], kernel[action, state])
        np.testing.assert_allclose(mdp.expected_rewards, by_pair.ravel())


def test_an_array_with_as_many_actions_as_states_is_state_first_unless_told():
    # Read by action, the first action stays and the second swaps.
    cube, rewards = np.array([np.eye(2), np.eye(2)[::-1]]), [[0, 0], [1, 0]]
    assert plan(MDP.from_arrays(cube, rewards, discount=0.5, layout="action_first")).values == pytest.approx([1, 2])
    cube[0, 1] = [1, 0]
    for kernel in (cube, cube.tolist()):
        assert plan(MDP.from_arrays(kernel, rewards, discount=0.5)).values == pytest.approx([0, 2])


@pytest.mark.parametrize(
    ("kernel", "layout", "expected"),
    [
        ([np.eye(2)] * 2, None, "one an action or one a state. Add `layout: action_first`"),
        ([sparse.eye_array(2)] * 2, None, "one an action or one a state"),
        ([sparse.eye_array(2)] * 3, None, "add `layout: action_first`"),
        (np.array([np.eye(2)] * 3), None, "add `layout: action_first`"),
        (np.full((2, 3, 2), 0.5), "action_first", r"give \(A, S, S\)"),
        ([np.eye(2), np.eye(3)], "action_first", "differ in shape"),
        (np.eye(2), "actions_first", "Did you mean 'action_first'"),
    ],
)
def test_a_layout_that_is_open_or_does_not_fit_is_refused(kernel, layout, expected):
    with pytest.raises(InputError, match=expected):
        MDP.from_arrays(kernel, discount=0.9, layout=layout)
