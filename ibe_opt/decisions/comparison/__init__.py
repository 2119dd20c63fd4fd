"""Named policies side by side. All are valued in the same draws, so what they share drops out of their differences.

>>> import ibe_opt as ibe
>>> outcomes = {"cost": [[0, 300], [0, 0]], "years": [[1, 1], [0, 0]]}
>>> kernel = [[[0.5, 0.5], [0.75, 0.25]], [[0, 1], [0, 1]]]
>>> mdp = ibe.MDP.from_arrays(kernel, discount=1, initial=0, outcomes=outcomes, objective={"years": 1000, "cost": -1})
>>> round(compare(mdp, {"wait": "all:0", "treat": "all:1"}, ratio="cost/years")["treat"].ratio.value)
600
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.decisions import intervals
from ibe_opt.decisions.baseline import differences
from ibe_opt.decisions.chance_constraints import enough_draws
from ibe_opt.decisions.comparison.accounts import Accounts
from ibe_opt.decisions.comparison.ratios import Ratio, frontier, outcomes_of
from ibe_opt.decisions.comparison.result import ComparedPolicy, Comparison, chances_best
from ibe_opt.decisions.draws import Draws, model_and_draws
from ibe_opt.decisions.named_policies import policy_named
from ibe_opt.decisions.valuation import difference, in_draws
from ibe_opt.errors import InputError, check_confidence
from ibe_opt.estimation import Estimate
from ibe_opt.limits import check_size
from ibe_opt.mdp import MDP
from ibe_opt.parts.outcome_limits import SIDES
from ibe_opt.planning import Limit, Total
from ibe_opt.planning.solve import Limits, checked_limits

MAX_POLICIES = 200

_ROUNDING = 1e-14


def compare(
    fit: Estimate | MDP,
    policies: Mapping[str, Any] | Sequence[str] = ("baseline", "best"),
    *,
    ratio: str | tuple[str, str] | None = None,
    discount_rate: Mapping[str, float] | None = None,
    discount_first: bool = False,
    limits: Limits = None,
    ambiguity: Any = (),
    confidence: float = 0.95,
    seed: int | np.random.Generator = 0,
    draws: int | Draws | None = None,
    **options: Any,
) -> Comparison:
    """Each policy's value and outcomes, its differences from the first, and the chance that it is best.

    Options that are not listed here are those of `evaluate`.

    Parameters
    ----------
    fit
        An estimate, whose draws give the intervals and the chances, or a model, which has none.
    policies
        By name, each in any form that `evaluate` takes, such as a file or `"all:ACTION"`; or `"best"`, which is
        `decide`'s; or `"baseline"`, the source's optimal one. A list of such texts names them itself.
    ratio
        Two outcomes, as in `"cost/qaly"`: adds the ratio of their differences, and which policies are dominated. The
        signs of their weights in the objective, or else their limits, say whether more is better.
    discount_rate
        Rates, such as 0.015, for outcomes that are not discounted as the model is. The value weighs those totals.
    discount_first
        Whether the first step is discounted too, as when each step's outcomes fall at its end.
    limits
        As for `decide`. Only a policy that keeps them can be best.
    ambiguity
        Adds each policy's `robust_value`. Every other figure is the plain one.
    confidence, seed, draws
        As for `decide`.
    """
    check_confidence(confidence)
    if isinstance(seed, np.random.Generator):
        # `best` must be chosen in the draws that then judge its limits.
        seed = int(seed.integers(2**63))
    mdp, models = model_and_draws(fit, draws, seed)
    stated, pair = checked_limits(mdp, limits, ambiguity), None if ratio is None else outcomes_of(ratio, mdp.outcomes)
    if models and draws is None and isinstance(fit, Estimate):
        models = Draws(fit, enough_draws(fit, None, stated), seed, keep=False)
    accounts = Accounts(mdp, discount_rate, discount_first, stated, float(confidence))
    choosing = {"seed": seed, "draws": models.count if models else 0, "ambiguity": ambiguity, "limits": limits}
    rules = {name: _checked(name, fit, policy, choosing | options) for name, policy in _by_name(policies).items()}
    samples = in_draws(models, list(rules.values()), accounts.measures) if models else [None] * len(rules)
    if models and mdp.average:
        # A state that is left for good keeps a long-run share of rounding error, which is no uncertainty.
        units = np.array([[np.abs(measure.entry_rewards).max(initial=0) or 1.0] for measure in accounts.measures])
        drawn = np.asarray(samples)
        whole = (drawn / units).round() * units + 0.0
        samples = np.where(np.abs(drawn - whole) < _ROUNDING * units, whole, drawn)
    rows = [
        accounts.of_policy(name, rule, sample, ambiguity, options)
        for (name, rule), sample in zip(rules.items(), samples, strict=True)
    ]
    rows = _ranked([_against(row, rows[0], confidence) for row in rows], mdp.sign)
    better, notes = (-1.0, 1.0), _notes(rows, accounts)
    if pair:
        known = [_direction(mdp, stated, name) for name in pair]
        better = (known[0] or better[0], known[1] or better[1])
        rows = _with_ratios(rows, pair, better, confidence)
        notes += _ratio_notes(rows, pair, known)
    count = models.count if models else 0
    return Comparison(
        mdp, tuple(rows), pair, better, accounts.rates, accounts.first, float(confidence), count, tuple(notes)
    )


def _by_name(policies: Any) -> dict[str, Any]:
    if isinstance(policies, list | tuple) and all(isinstance(policy, str) for policy in policies):
        policies = {policy: policy for policy in policies}
    if not isinstance(policies, Mapping) or len({str(name) for name in policies}) < max(len(policies), 1):
        raise InputError('`policies` must map distinct names to policies, as in {"now": "baseline", "new": "best"}.')
    check_size("Policies", len(policies), MAX_POLICIES, "Compare fewer at a time.")
    return {str(name): policy for name, policy in policies.items()}


def _checked(name: str, fit: Estimate | MDP, policy: Any, choosing: dict[str, Any]) -> Any:
    try:
        return policy_named(fit, policy, **choosing)
    except InputError as error:
        raise InputError(f"Policy {name!r}: {error}") from error


def _paired_difference(ours: Total, theirs: Total, confidence: float) -> Total:
    """The paired difference, with the interval that `decide` gives a gain."""
    error = ours.error_bound + theirs.error_bound
    gap = 0.0 if ours.value == theirs.value else ours.value - theirs.value
    found = Total(gap if abs(gap) > error else 0.0, error_bound=error)
    if ours.draws is None or theirs.draws is None:
        return found
    sample = difference(ours.draws, theirs.draws)
    ends = intervals.expected_gain(sample, confidence)[1]
    return replace(found, interval=ends, expected=intervals.center(sample, confidence), draws=sample)


def _against(row: ComparedPolicy, first: ComparedPolicy, confidence: float) -> ComparedPolicy:
    gaps = {name: _paired_difference(total, first.outcomes[name], confidence) for name, total in row.outcomes.items()}
    return replace(row, difference=_paired_difference(row.value, first.value, confidence), outcome_differences=gaps)


def _ranked(rows: list[ComparedPolicy], sign: float) -> list[ComparedPolicy]:
    """With who may be best, and the chance of it."""
    any_keeps = any(row.keeps_limits for row in rows)
    rows = [replace(row, competes=row.keeps_limits or not any_keeps) for row in rows]
    if rows[0].value.draws is None:
        return rows
    chances = chances_best(sign * np.array([row.value.draws for row in rows]), [row.competes for row in rows])
    return [replace(row, chance_best=float(chance)) for row, chance in zip(rows, chances, strict=True)]


def _direction(mdp: MDP, limits: dict[str, Limit], name: str) -> float:
    """1 if more of an outcome is better, −1 if less is, and 0 if the model does not say."""
    sides = limits[name].bounds if name in limits else {}
    return float(np.sign(mdp.objective.get(name) or -sum(SIDES[side] for side in sides)))


def _with_ratios(
    rows: list[ComparedPolicy], pair: tuple[str, str], better: tuple[float, float], confidence: float
) -> list[ComparedPolicy]:
    def ratio(row: ComparedPolicy, other: ComparedPolicy) -> Ratio:
        above, below = (_paired_difference(row.outcomes[name], other.outcomes[name], confidence) for name in pair)
        return Ratio.of(other.name, above, below, better, confidence)

    found = {row.name: replace(row, ratio=None if row is rows[0] else ratio(row, rows[0])) for row in rows}
    if finite := [row for row in rows if all(np.isfinite(row.outcomes[name].value) for name in pair)]:
        values, errors = np.array(
            [[(row.outcomes[n].value, row.outcomes[n].error_bound) for n in pair] for row in finite]
        ).transpose(2, 0, 1)
        gaps: Floats = values[:, None] - values
        hull, beaten = frontier(better * gaps * (np.abs(gaps) > errors[:, None] + errors))
        for before, row in zip(hull, (finite[at] for at in hull[1:]), strict=False):
            found[row.name] = replace(found[row.name], incremental=ratio(row, finite[before]))
        for at, winners in beaten.items():
            name = finite[at].name
            found[name] = replace(found[name], dominated_by=tuple(finite[each].name for each in winners))
    return list(found.values())


def _notes(rows: list[ComparedPolicy], accounts: Accounts) -> list[str]:
    notes = list(dict.fromkeys(accounts.notes))
    for at, row in enumerate(rows):
        if twin := next(
            (each for each in rows[:at] if not differences(accounts.mdp, row.policy, each.policy).any()), None
        ):
            notes.append(f"{row.name} is the same policy as {twin.name}.")
        totals = (row.value, *row.outcomes.values())
        if any(np.isinf(total.value) for total in totals):
            notes.append(f"{row.name} may never end, so a total of it is infinite.")
        elif endless := np.isinf([total.draws for total in totals if total.draws is not None]).any(axis=0).sum():
            notes.append(f"In {endless:,} of the draws {row.name} may never end.")
    if not any(row.keeps_limits for row in rows):
        notes.append("None of the policies keeps the `limits`, so the best is judged without them.")
    if accounts.rates:
        rates = ", ".join(f"`{name}` at {100 * rate:.6g}%" for name, rate in accounts.rates.items())
        notes.append(f"Discounted apart: {rates}. Planning, `limits` and `ambiguity` keep the model's own discount.")
    return notes + ["The first step is discounted too."] * accounts.first


def _ratio_notes(rows: list[ComparedPolicy], pair: tuple[str, str], known: list[float]) -> list[str]:
    notes = [
        f"{word} `{name}` is taken to be better. To say otherwise, give it a weight in `objective`."
        for word, name, direction in zip(("Less", "More"), pair, known, strict=True)
        if not direction
    ]
    for row in rows:
        for ratio in filter(None, (row.ratio, row.incremental)):
            if ratio.verdict == "trade-off" and ratio.interval is None and ratio.chance_dominant is not None:
                notes.append(
                    f"The ratio of {row.name} to {ratio.against} has no bounded interval, since their difference in "
                    f"`{pair[1]}` may be 0. Judge by the difference in value."
                )
    return list(dict.fromkeys(notes))
