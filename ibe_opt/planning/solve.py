"""Planning and evaluation, plain and robust, to a proven bound on the error.

>>> from ibe_opt import MDP, TotalVariation
>>> mdp = MDP.from_arrays([[[0.9, 0.1]], [[0.0, 1.0]]], [[1.0], [0.0]], discount=0.5)
>>> round(plan(mdp, [TotalVariation(0.1)]).value, 4)
0.8333
"""

from typing import Any

import numpy as np

from ibe_opt.arrays import Bools
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.planning.accuracy import check_tolerance
from ibe_opt.planning.ambiguity import DEFAULT_SOLVERS, Solvers, choose_nature
from ibe_opt.planning.attempts import optimise, solve
from ibe_opt.planning.bellman import Following
from ibe_opt.planning.best_case import Helping, Side
from ibe_opt.planning.nature import Nature
from ibe_opt.planning.results import Evaluation, Plan
from ibe_opt.planning.solution import Solved
from ibe_opt.policy import checked_policy, pairs_used

_ALL_ZERO = (
    "Every long-run mean is 0, as it is once the process ends, so what is collected on the way does not count. "
    "For that total, use `discount: 1` in place of `average`."
)


def plan(
    mdp: MDP,
    ambiguity: Any = (),
    *,
    nature: Side = "worst",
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
    nature
        Whether each row is the `worst` of its set for the policy, or the `best`.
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
    options = (support, solver, highs_options, jobs, ipopt_options)
    # With nature on its side, a policy gains nothing by mixing actions.
    player, name = choose_nature(mdp, ambiguity, *options, mixes=nature == "worst", nature=nature)
    player = player if player.mdp.minimises == mdp.minimises else Helping(player)
    solved = optimise(player, tolerance)
    return Plan(mdp, solved.policy, solver=name, **_findings(player, solved, mdp.active))


def evaluate(
    mdp: MDP,
    policy: Any,
    ambiguity: Any = (),
    *,
    nature: Side = "worst",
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
    options = (support, solver, highs_options, jobs, ipopt_options)
    mixes = policy.dtype.kind == "f" and bool((np.count_nonzero(policy, axis=-1) > 1).any())
    player, name = choose_nature(mdp, ambiguity, *options, mixes=mixes, nature=nature)
    player.is_opposed = player.mdp.minimises != mdp.minimises  # type: ignore[attr-defined]
    player.keep_to(used := pairs_used(mdp, policy))
    solved = solve(Following(player, mdp.discount, policy if steps is None else steps[0]), tolerance, steps)
    return Evaluation(mdp, solver=name, **_findings(player, solved, used))


def _findings(nature: Nature, solved: Solved, pairs: Bools) -> dict[str, Any]:
    """The fields that a plan and an evaluation share, in the user's sign."""
    mdp = nature.mdp
    # Adding 0 turns −0 into 0.
    values = mdp.sign * np.asarray(solved.values, dtype=np.float64) + 0.0
    notes, immovable = _immovable(nature, pairs)
    found = {
        "values": values,
        "value": float((mdp.initial * np.where(mdp.initial > 0, values, 0.0)).sum()),
        "error_bound": solved.error_bound,
    }
    if mdp.average:
        found["bias"] = mdp.sign * solved.bias + 0.0  # type: ignore[attr-defined]
        if mdp.terminal.any() and mdp.expected_rewards.any() and np.abs(values).max() <= solved.error_bound:
            notes += (_ALL_ZERO,)
    return found | {"notes": solved.notes + notes, "immovable": immovable}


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
