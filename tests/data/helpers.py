"""A small machine, and ways to load a case from files written for one test."""

from textwrap import dedent

import numpy as np
import pytest

from ibe_opt import InputError, load_case

MACHINE = """\
state,action,next_state,probability,reward
new,run,new,0.75,10
new,run,worn,0.25,10
worn,run,worn,1,4.5
worn,fix,new,0.5,-2
worn,fix,worn,0.5,-2
"""
# Actions are in the order fix, run.
KERNEL = [[0, 0], [0.75, 0.25], [0.5, 0.5], [0, 1]]
REWARDS = [0, 10, -2, 4.5]


def write(folder, **files):
    """Each keyword is a file, its last underscore a dot."""
    for name, content in files.items():
        content = dedent(content).encode() if isinstance(content, str) else content
        (folder / ".".join(name.rsplit("_", 1))).write_bytes(content)


def load(folder, case="source: model.csv", *, set=(), plugin=(), **files):
    case = dedent(case).strip("\n")
    case += "\n" if "discount" in case else "\ndiscount: 0.9\n"
    write(folder, **{"model_csv": MACHINE, "case_yml": case, **files})
    return load_case(folder / "case.yml", set=set, plugin=plugin)


def refusal(folder, *arguments, **files):
    with pytest.raises(InputError) as error:
        load(folder, *arguments, **files)
    return str(error.value).replace(f"{folder}/", "")


def assert_is_machine(mdp):
    assert (list(mdp.states), list(mdp.actions)) == (["new", "worn"], ["fix", "run"])
    np.testing.assert_array_equal(mdp.kernel.toarray(), KERNEL)
    np.testing.assert_array_equal(mdp.expected_rewards, REWARDS)


def by_name(mdp, matrix):
    """The nonzero entries of an (S·A, S) matrix, by their labels."""
    dense = matrix.toarray().reshape(mdp.n_states, mdp.n_actions, -1)
    return {(mdp.states[s], mdp.actions[a], mdp.states[n]): dense[s, a, n] for s, a, n in np.argwhere(dense)}


def reward(mdp, state, action, next_state):
    pair, arrival = mdp.pair(state, action), mdp.states.index(next_state)
    return mdp.sign * mdp.rewards.at(np.array([pair]), np.array([arrival]))[0]


def noted(case, *words):
    return sum(all(word in note for word in words) for note in case.notes)


def case_problems(path):
    """Every mistake in a case; none if it loads."""
    try:
        load_case(path)
    except InputError as error:
        return error.problems
    return []
