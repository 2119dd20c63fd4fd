"""From an operator to proven values: the criterion's algorithm, tried again more finely where it falls short."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ibe_opt.errors import SolverError, UnboundedError
from ibe_opt.planning.accuracy import ORDINARY_ERROR, ORDINARY_SIZE, Absolute, Accuracy, Relative
from ibe_opt.planning.bellman import Operator, Optimising
from ibe_opt.planning.best_case import Helping
from ibe_opt.planning.discounted import solve_discounted
from ibe_opt.planning.finite import solve_finite
from ibe_opt.planning.nature import Nature
from ibe_opt.planning.penalties import worthwhile_pairs
from ibe_opt.planning.solution import OutOfReach, Solved, closest


def optimise(nature: Nature, tolerance: float | None) -> Solved:
    """The optimal values and policy, found without the actions that a huge penalty forbids."""
    discount, reward_scale = nature.mdp.discount, nature.reward_scale
    if (worthwhile := worthwhile_pairs(nature)) is not None:
        nature.keep_to(worthwhile.pairs)
        operator = Optimising(nature, discount, worthwhile.pairs)
        if worthwhile.span == np.inf:
            return solve(operator, tolerance)
        with suppress(SolverError, UnboundedError):
            solved = solve(operator, tolerance)
            # Under `average` it is the relative values whose span counts.
            span = getattr(solved, "span", np.ptp(np.append(solved.values, 0.0)))
            if span + 2 * solved.error_bound <= worthwhile.span:
                return solved
        nature.reward_scale = reward_scale
    return solve(Optimising(nature, discount), tolerance)


def solve(operator: Operator, tolerance: float | None, steps: Any = None) -> Solved:
    """The operator's values. `steps` holds a policy for each step of a horizon."""
    if tolerance is not None:
        return _first_to_succeed(operator, [Absolute(float(tolerance))], steps)
    accuracy = Relative(operator.nature)
    try:
        solved = _first_to_succeed(operator, [accuracy], steps)
    except OutOfReach as shortfall:
        if shortfall.solved is None or not accuracy.tolerates(shortfall.solved):
            raise
        return shortfall.solved
    if solved.error_bound > ORDINARY_ERROR and np.abs(solved.values).max() <= ORDINARY_SIZE:
        # Ties are kept unless they cost too much. If rounding rules it all out, the first result stands.
        ties = (accuracy, None) if isinstance(operator, Optimising) else (accuracy,)
        with suppress(SolverError, UnboundedError):
            return _first_to_succeed(operator, [Absolute(ORDINARY_ERROR, kept) for kept in ties], steps)
    return solved


def _first_to_succeed(operator: Operator, accuracies: Sequence[Accuracy], steps: Any) -> Solved:
    shortfalls = []
    for working in _precisions(operator):
        for accuracy in accuracies:
            try:
                return _by_criterion(working, accuracy, steps)
            except OutOfReach as shortfall:
                shortfalls.append(shortfall)
    raise closest(shortfalls)


def _precisions(operator: Operator) -> Iterator[Operator]:
    yield operator
    if operator.nature.sharpen():
        yield operator
    from ibe_opt.planning.extended import in_extended_precision

    if not isinstance(operator.nature, Helping):
        if (finer := in_extended_precision(operator)) is not None:
            yield finer
    elif isinstance(operator, Optimising):
        opposing = in_extended_precision(Optimising(operator.nature.opponent, operator.discount))
        if isinstance(opposing, Optimising):
            yield type(opposing)(Helping(opposing.nature), operator.discount, operator.candidates)


def _by_criterion(operator: Operator, accuracy: Accuracy, steps: Any) -> Solved:
    mdp = operator.nature.mdp
    if mdp.horizon is not None:
        return accuracy.check(solve_finite(operator.restarted(mdp.discount), mdp.horizon, accuracy, steps))
    if mdp.average:
        from ibe_opt.planning.average import solve_average

        return solve_average(operator, accuracy, solve)
    if mdp.discount < 1 or operator.nature.is_by_state:
        return accuracy.check(solve_discounted(operator, accuracy))
    from ibe_opt.planning.total import solve_total

    return solve_total(operator, accuracy)
