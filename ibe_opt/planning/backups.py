"""One backup, laid open: action values, nature's rows, and the program that chooses them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError, check_choice
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models.labelled import by_state
from ibe_opt.parts.labels import Index
from ibe_opt.planning.ambiguity import DEFAULT_SOLVERS, Solvers, checked_ambiguity, choose_nature
from ibe_opt.planning.best_case import SIDES, Side, opposed
from ibe_opt.planning.nature import StateNature, first_rule
from ibe_opt.planning.solve import Limits, checked_limits, plan

if TYPE_CHECKING:
    import pyomo.environ as pyo


def action_values(mdp: MDP, values: Any) -> Floats:
    """(S, A): the mean reward plus discounted `values`, in the user's sign; NaN where a pair is not active."""
    worth = mdp.discount * (mdp.kernel @ _checked_values(mdp, values)) + mdp.sign * mdp.expected_rewards
    return np.where(mdp.active, worth, np.nan).reshape(mdp.n_states, mdp.n_actions)


def worst_case(
    mdp: MDP,
    values: Any,
    ambiguity: Any,
    *,
    pairs: Any = None,
    nature: Side = "worst",
    policy: Any = None,
    support: Support = "possible",
    solver: Solvers = DEFAULT_SOLVERS,
    highs_options: Any = None,
    ipopt_options: Any = None,
) -> csr_array:
    """(S·A, S): the rows with which nature answers `values`.

    `pairs` are row numbers, all the active ones by default. The other rows are empty. With `nature="best"` they are
    the most favourable rows. Under a set by state nature answers the rule `policy`, by default the best one.
    """
    values = _checked_values(mdp, values)
    chosen = _checked_pairs(mdp, pairs)
    options = (support, solver, highs_options, None, ipopt_options)
    player, _ = choose_nature(mdp, ambiguity, *options, mixes=nature == "worst" or policy is not None, nature=nature)
    player.face(player.mdp.sign * values, mdp.discount)
    if isinstance(player, StateNature):
        player.answer(chosen, None if policy is None else first_rule(mdp, policy))
    rows = player.rows(chosen.astype(np.uint32))
    places = (np.repeat(chosen, np.diff(rows.indptr)), rows.indices.view(np.int32))
    return entries.as_matrix("rows", coo_array((rows.data, places), shape=mdp.kernel.shape))


def worst_case_model(
    mdp: MDP,
    ambiguity: Any,
    *,
    pair: Any = None,
    values: Any = None,
    nature: Side = "worst",
    policy: Any = None,
    support: Support = "possible",
) -> pyo.ConcreteModel:
    """Nature's program for `pair`, a (state, action), or for all pairs at once.

    Its optimum is the pair's worst-case action value under `values`, by default the robust optimal ones.
    `nature` and `policy` are as for `worst_case`.
    """
    from ibe_opt.planning.region_nature import natures_model

    widened, blocks = checked_ambiguity(mdp, ambiguity, support)
    pairs = np.flatnonzero(mdp.active).tolist() if pair is None else [mdp.as_pair(pair)]
    check_choice("nature", nature, SIDES)
    values = plan(mdp, blocks, nature=nature, support=support).relative_values if values is None else values
    values, widened = _checked_values(mdp, values), widened.on_support(support)
    widened = opposed(widened) if nature == "best" else widened
    if nature == "best" and policy is None:
        blocks = [block.by_pair() for block in blocks]
    if any(block.is_by_state for block in blocks):
        from ibe_opt.planning.state_programs import state_model

        return state_model(widened, blocks, pairs, values, policy)
    return natures_model(widened, blocks, pairs, values)


def occupancy_model(mdp: MDP, *, limits: Limits = None) -> pyo.ConcreteModel:
    """The linear program whose optimum is `plan(mdp, limits=limits).value`.

    `occupancy[state, action]`, with the step first under a horizon, is the discounted number of times that a pair is
    taken; under `average`, its share of the long run. The rows are `flow[state]` and `limit[outcome, side]`. States
    that cannot be reached from `initial` are left out.
    """
    from ibe_opt.planning.limited.problem import Problem
    from ibe_opt.planning.limited.program import build

    stated = checked_limits(mdp, limits)
    if names := [name for name, limit in stated.items() if limit.required_chance]:
        raise InputError(f"`limits.{names[0]}.chance` is not linear. Give the decision's `tightened_to` as the bound.")
    return build(Problem.of(mdp, stated))[0]


def _checked_values(mdp: MDP, values: Any) -> Floats:
    check_mdp("mdp", mdp)
    checked = entries.as_floats("values", by_state("values", values, mdp))
    if checked.shape != (mdp.n_states,) or not np.isfinite(checked[~mdp.terminal]).all():
        raise InputError(
            f"`values` (shape {checked.shape}) must hold a finite number for each of {mdp.n_states} states."
        )
    return np.where(mdp.terminal, 0.0, checked)


def _checked_pairs(mdp: MDP, pairs: Any) -> Ints:
    if pairs is None:
        return np.flatnonzero(mdp.active)
    numbers = np.asarray(pairs)
    whole = numbers.ndim <= 1 and (numbers.dtype.kind in "iu" or not numbers.size)
    if not whole or not ((numbers >= 0) & (numbers < len(mdp.active))).all():
        raise InputError("`pairs` must hold row numbers of the kernel, such as [mdp.pair(state, action)].")
    return np.unique(
        [mdp.pair(*map(Index, divmod(number, mdp.n_actions))) for number in numbers.ravel().tolist()]
    ).astype(np.int64)
