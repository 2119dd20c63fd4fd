"""Planning and evaluation, plain and robust, to a proven bound on the error.

>>> from ibe_opt import MDP, TotalVariation
>>> mdp = MDP.from_arrays([[[0.9, 0.1]], [[0.0, 1.0]]], [[1.0], [0.0]], discount=0.5)
>>> round(plan(mdp, [TotalVariation(0.1)]).value, 4)
0.8333
"""

from typing import Any

import numpy as np

from ibe_opt.arrays import Bools, Floats
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.planning.accuracy import check_tolerance
from ibe_opt.planning.ambiguity import DEFAULT_SOLVERS, Solvers, choose_nature
from ibe_opt.planning.attempts import optimise, solve
from ibe_opt.planning.bellman import Following
from ibe_opt.planning.nature import Nature
from ibe_opt.planning.results import Evaluation, Plan
from ibe_opt.planning.solution import Solved
from ibe_opt.policy import checked_policy, pairs_used


def plan(
    mdp: MDP,
    ambiguity: Any = (),
    *,
    support: Support = "possible",
    solver: Solvers = DEFAULT_SOLVERS,
    tolerance: float | None = None,
    highs_options: Any = None,
    ipopt_options: Any = None,
    jobs: int | None = None,
) -> Plan:
    """The policy with the best worst-case value. Of actions that tie, it takes the first that attains the value.

    Parameters
    ----------
    ambiguity
        Convex blocks, centred on the model's rows, that all hold together. A pair that none applies to
        keeps its row.
    support
        Whether nature may use only the stored successors (`possible`), or `all` states.
    solver
        `fast`, `highs`, `ipopt`, or a list: the first that can solve the problem.
    tolerance
        The largest absolute error allowed in any value. By default accuracy follows the size of the values.
    highs_options, ipopt_options
        A map of that solver's options, or an options file.
    jobs
        The most threads to use; all cores by default.
    """
    check_tolerance(tolerance)
    nature, name = choose_nature(mdp, ambiguity, support, solver, highs_options, jobs, ipopt_options)
    solved = optimise(nature, tolerance)
    assert solved.policy is not None
    return Plan(
        mdp, solved.policy, *_in_users_sign(mdp, solved), solved.error_bound, name, *_immovable(nature, mdp.active)
    )


def evaluate(
    mdp: MDP,
    policy: Any,
    ambiguity: Any = (),
    *,
    support: Support = "possible",
    solver: Solvers = DEFAULT_SOLVERS,
    tolerance: float | None = None,
    highs_options: Any = None,
    ipopt_options: Any = None,
    jobs: int | None = None,
) -> Evaluation:
    """The worst-case value of a policy. The options are those of `plan`.

    `policy` is (S,) action indices or (S, A) probabilities; with a horizon also (H, S) or (H, S, A).
    """
    check_tolerance(tolerance)
    check_mdp("mdp", mdp)
    policy = checked_policy(mdp, policy)
    steps = policy if policy.ndim == (3 if policy.dtype.kind == "f" else 2) else None
    nature, name = choose_nature(mdp, ambiguity, support, solver, highs_options, jobs, ipopt_options)
    nature.keep_to(used := pairs_used(mdp, policy))
    solved = solve(Following(nature, mdp.discount, policy if steps is None else steps[0]), tolerance, steps)
    return Evaluation(mdp, *_in_users_sign(mdp, solved), solved.error_bound, name, *_immovable(nature, used))


def _in_users_sign(mdp: MDP, solved: Solved) -> tuple[Floats, float]:
    # Adding 0 turns −0 into 0.
    values = mdp.sign * np.asarray(solved.values, dtype=np.float64) + 0.0
    return values, float((mdp.initial * values).sum())


def _immovable(nature: Nature, pairs: Bools) -> tuple[tuple[str, ...], int]:
    """A note on those of `pairs` that the ambiguity set leaves only one row, and their number."""
    if nature.is_passive:
        return (), 0
    total = int(np.count_nonzero(pairs))
    count = total - int(np.count_nonzero(nature.movable(pairs)))
    if not count:
        return (), 0
    note = (
        f"The ambiguity set cannot move {count:,} of {total:,} pairs, such as those with one possible successor, "
        "so their rows are taken as certain."
    )
    return (note,), count
