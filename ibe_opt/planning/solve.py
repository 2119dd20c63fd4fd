"""Planning and evaluation, plain and robust, to a proven bound on the error.

>>> from ibe_opt import MDP, TotalVariation
>>> mdp = MDP.from_arrays([[[0.9, 0.1]], [[0.0, 1.0]]], [[1.0], [0.0]], discount=0.5)
>>> round(plan(mdp, [TotalVariation(0.1)]).value, 4)
0.8333
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.arrays import Bools
from ibe_opt.errors import InputError, UnboundedError
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.parts.outcome_limits import Limit, as_limits, usual_size
from ibe_opt.parts.outcomes import Total
from ibe_opt.planning.accuracy import check_tolerance
from ibe_opt.planning.ambiguity import DEFAULT_SOLVERS, PLANNERS, Solvers, choose_nature
from ibe_opt.planning.attempts import optimise, solve
from ibe_opt.planning.bellman import Following
from ibe_opt.planning.best_case import Helping, Side
from ibe_opt.planning.nature import Nature
from ibe_opt.planning.results import Evaluation, Plan
from ibe_opt.planning.solution import Solved
from ibe_opt.policy import checked_policy, has_steps, is_random, pairs_used
from ibe_opt.solvers.dispatch import solver_names
from ibe_opt.solvers.options import as_options

if TYPE_CHECKING:
    from ibe_opt.planning.limited import Planner

Limits = Mapping[str, Mapping[str, float | None]] | None

_ALL_ZERO = (
    "Every long-run mean is 0, as it is once the process ends, so what is collected on the way does not count. "
    "For that total, use `discount: 1` in place of `average`."
)


def plan(
    mdp: MDP,
    ambiguity: Any = (),
    *,
    limits: Limits = None,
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
    limits
        Bounds on the model's outcomes, as in `{"cost": {"at_most": 50000}}`, or `at_least`. They hold for the expected
        total from `initial`, or under `average` for the mean a step. The policy is then probabilities.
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
    if stated := checked_limits(mdp, limits, ambiguity):
        if names := [name for name, limit in stated.items() if limit.required_chance]:
            raise InputError(f"`limits.{names[0]}.chance` needs an estimate's draws. Use ibe.decide(fit, limits=...).")
        return limited_planner(mdp, stated, solver, tolerance, highs_options, jobs).plan()
    options = (support, solver, highs_options, jobs, ipopt_options)
    # With nature on its side, a policy gains nothing by mixing actions.
    player, name = choose_nature(mdp, ambiguity, *options, mixes=nature == "worst", nature=nature)
    player = player if player.mdp.minimises == mdp.minimises else Helping(player)
    solved = optimise(player, tolerance)
    outcomes = _Totals(mdp, solved.policy, jobs)
    return Plan(mdp, policy=solved.policy, solver=name, _outcomes=outcomes, **_findings(player, solved, mdp.active))


def evaluate(
    mdp: MDP,
    policy: Any,
    ambiguity: Any = (),
    *,
    limits: Limits = None,
    nature: Side = "worst",
    support: Support = "possible",
    solver: Solvers = DEFAULT_SOLVERS,
    tolerance: float | None = None,
    highs_options: Any = None,
    ipopt_options: Any = None,
    jobs: int | None = None,
) -> Evaluation:
    """The worst-case value of a policy. The options are those of `plan`.

    `policy` is (S,) action indices or (S, A) probabilities; with a horizon also (H, S) or (H, S, A). It may also
    be a plan, a frame of `state` and `action`, a map from state to action, or a list of action labels. When H = S = A,
    an integer array is read as indices.
    """
    check_tolerance(tolerance)
    stated = checked_limits(mdp, limits, ambiguity)
    policy = checked_policy(mdp, policy)
    steps = policy if has_steps(policy) else None
    options = (support, solver, highs_options, jobs, ipopt_options)
    mixes = is_random(policy) and bool((np.count_nonzero(policy, axis=-1) > 1).any())
    player, name = choose_nature(mdp, ambiguity, *options, mixes=mixes, nature=nature)
    player.is_opposed = player.mdp.minimises != mdp.minimises
    player.keep_to(used := pairs_used(mdp, policy))
    solved = solve(Following(player, mdp.discount, policy if steps is None else steps[0]), tolerance, steps)
    outcomes = _Totals(mdp, policy, jobs)
    judged = {outcome: limit.judged(outcomes()[outcome]) for outcome, limit in stated.items()}
    return Evaluation(mdp, solver=name, limits=judged, _outcomes=outcomes, **_findings(player, solved, used))


def checked_limits(mdp: MDP, limits: Limits, ambiguity: Any = ()) -> dict[str, Limit]:
    """The argument `limits`, which cannot stand beside an ambiguity set."""
    check_mdp("mdp", mdp)
    if (checked := as_limits(limits, mdp.outcomes)) and ambiguity:
        raise InputError("`limits` cannot stand beside `ambiguity`. To hedge a limit, give it a `chance`.")
    sizes = {name: usual_size(mdp.with_outcome(name).expected_rewards) for name in checked}
    return {name: replace(limit, size=sizes[name]) for name, limit in checked.items()}


def limited_planner(
    mdp: MDP, limits: dict[str, Limit], solver: Solvers, tolerance: float | None, highs_options: Any, jobs: int | None
) -> "Planner":
    from ibe_opt.planning.limited import Planner, Tools

    settings = solver_names(solver, PLANNERS), as_options("highs_options", highs_options), tolerance
    return Planner(mdp, limits, Tools(partial(plan, jobs=jobs), partial(evaluate, jobs=jobs), *settings))


def infinite_total(mdp: MDP, policy: Any, ambiguity: Any = (), **options: Any) -> float:
    """∞ or −∞, for a policy whose value `evaluate` finds unbounded. A slight discount shows the sign."""
    options["tolerance"] = None
    discounted = evaluate(replace(mdp, discount=1 - 1e-7), policy, ambiguity, **options)
    return float(np.copysign(np.inf, discounted.value))


@dataclass(eq=False)
class _Totals:
    """A policy's outcomes, found on first use."""

    mdp: MDP
    policy: Any
    jobs: int | None
    found: dict[str, Total] | None = None

    def __call__(self) -> dict[str, Total]:
        if self.found is None:
            self.found = {name: self._total(self.mdp.with_outcome(name)) for name in self.mdp.outcomes}
        return self.found

    def _total(self, measure: MDP) -> Total:
        try:
            worth = evaluate(measure, self.policy, jobs=self.jobs)
        except UnboundedError:
            # The objective may be finite where an outcome is not.
            return Total(infinite_total(measure, self.policy, jobs=self.jobs))
        return Total(worth.value, error_bound=worth.error_bound)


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
