"""What `compare` counts of each policy: its value and outcomes, at the discounts that were asked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt import planning
from ibe_opt.decisions import intervals
from ibe_opt.decisions.comparison.result import ComparedPolicy
from ibe_opt.decisions.fixed_policy import FixedPolicy, at_initial
from ibe_opt.decisions.valuation import with_draws
from ibe_opt.errors import InputError, UnboundedError
from ibe_opt.mdp import MDP
from ibe_opt.parts.outcomes import check_outcome, is_number
from ibe_opt.planning import Limit, Total
from ibe_opt.planning.solve import infinite_total


class Accounts:
    """The `measures` are the model, its outcomes, and some again at other `rates`."""

    def __init__(self, mdp: MDP, rates: Any, first: bool, limits: dict[str, Limit], confidence: float) -> None:
        rates = dict(_rates(mdp, rates))
        if first:
            mdp.refuse_average("`discount_first`")
        self.mdp, self.rates, self.first, self._limits, self._confidence = mdp, rates, bool(first), limits, confidence
        self.notes: list[str] = []
        self.measures = [mdp, *map(mdp.with_outcome, mdp.outcomes)]
        self.measures += [replace(mdp.with_outcome(name), discount=1 / (1 + rate)) for name, rate in rates.items()]

    def of_policy(self, name: str, rule: Any, samples: Any, ambiguity: Any, options: dict[str, Any]) -> ComparedPolicy:
        """`samples` are (measures, draws), or None."""
        mdp = self.mdp
        totals = [_exact(measure, rule, options, self.notes if measure is mdp else []) for measure in self.measures]
        if samples is not None:
            totals = [with_draws(*each, self._confidence) for each in zip(totals, self.measures, samples, strict=True)]
        # A limit is on the total as the model counts it.
        own = dict(zip(mdp.outcomes, totals[1:], strict=False))
        limits = {outcome: limit.judged(own[outcome]) for outcome, limit in self._limits.items()}
        if self.first:
            totals = [self._sum([(by.discount, total)]) for by, total in zip(self.measures, totals, strict=True)]
        outcomes = dict(zip((*mdp.outcomes, *self.rates), totals[1:], strict=True))
        value = totals[0]
        if self.rates and mdp.objective:
            value = self._sum([(weight, outcomes[outcome]) for outcome, weight in mdp.objective.items() if weight])
        robust = self._robust_value(rule, ambiguity, options) if ambiguity else None
        return ComparedPolicy(name, rule, value, outcomes, limits, robust_value=robust)

    def _robust_value(self, rule: Any, ambiguity: Any, options: dict[str, Any]) -> float:
        try:
            value = planning.evaluate(self.mdp, rule, ambiguity, **options).value
        except UnboundedError:
            return infinite_total(self.mdp, rule, ambiguity, **options)
        return self.mdp.discount * value if self.first else value

    def _sum(self, terms: list[tuple[float, Total]]) -> Total:
        """Where an endless gain meets an endless loss, the loss counts."""

        def summed(figures: list[Any]) -> Any:
            with np.errstate(invalid="ignore"):
                total = sum(weight * figure for (weight, _), figure in zip(terms, figures, strict=True))
            return np.where(np.isnan(total), -np.inf, total)

        error = sum(abs(weight) * total.error_bound for weight, total in terms)
        found = Total(float(summed([total.value for _, total in terms])), error_bound=error)
        if not terms or terms[0][1].draws is None:
            return found
        sample = summed([total.draws for _, total in terms])
        ends, middle = intervals.interval(sample, self._confidence), intervals.center(sample, self._confidence)
        if len(terms) == 1:
            ends = intervals.Interval(*sorted(terms[0][0] * end for end in terms[0][1].interval or ()))
        return replace(found, interval=ends, expected=middle, draws=sample)


def _rates(mdp: MDP, rates: Any) -> Mapping[str, float]:
    if not isinstance(rates, Mapping | None):
        raise InputError(f'`discount_rate` is {rates!r}. Give a rate for each outcome, as in {{"qaly": 0.015}}.')
    for name, rate in (rates or {}).items():
        mdp.refuse_average("`discount_rate`")
        check_outcome("discount_rate", name, mdp.outcomes)
        if not is_number(rate) or not 0 <= rate < 1:
            raise InputError(f"`discount_rate` gives {name!r} {rate!r}. Give a rate from 0 to under 1, such as 0.015.")
        if rate == 0 and mdp.horizon is None and not mdp.terminal.any():
            raise InputError(f"At rate 0 the total of {name!r} never ends. Set a `horizon`, or name `terminal` states.")
    return rates or {}


def _exact(measure: MDP, rule: Any, options: dict[str, Any], notes: list[str]) -> Total:
    try:
        worth = planning.evaluate(measure, rule, **options)
    except UnboundedError:
        # One policy that never ends must not stop the comparison.
        value = at_initial(measure, FixedPolicy(measure, rule).values(measure, measure.expected_rewards))
        if np.isfinite(value):
            raise
        return Total(measure.sign * value)
    notes += worth.notes
    return Total(worth.value + 0.0, error_bound=worth.error_bound)
