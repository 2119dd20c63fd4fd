"""Outcomes and their limits, in words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ibe_opt.mdp import MDP
from ibe_opt.report.formatting import Excerpt, chance, number, percent, with_interval

if TYPE_CHECKING:
    from ibe_opt.planning import Limit, Total


def describe_objective(mdp: MDP) -> str:
    """Such as "20,000 × qaly − cost"."""
    terms = (
        f"{'−' if weight < 0 else '+'} {f'{number(abs(weight))} × ' * (abs(weight) != 1)}{name}"
        for name, weight in mdp.objective.items()
    )
    return " ".join(terms).removeprefix("+ ")


def outcome_figures(outcomes: Mapping[str, Total], confidence: float) -> list[tuple[str, str, str]]:
    """Each outcome's name, its figure in the estimate, and its interval if it has one."""
    return [(name, *with_interval(total.value, total.interval, confidence)) for name, total in outcomes.items()]


def _bounds(limit: Limit) -> str:
    bounds = (("at least", limit.at_least), ("at most", limit.at_most))
    return " and ".join(f"{words} {number(bound)}" for words, bound in bounds if bound is not None)


def describe_bounds(limit: Limit) -> str:
    return _bounds(limit) + (f" with chance {percent(limit.required_chance)}" if limit.required_chance else "")


def _planned(limit: Limit) -> str:
    """Near its bound, a figure needs all its digits to show on which side it lies."""
    bounds = [bound for bound in (limit.at_least, limit.at_most) if bound is not None]
    is_near = any(math.isclose(limit.value or 0.0, bound, rel_tol=1e-3) for bound in bounds)
    return number(limit.value, 6 if is_near else 4)


def describe_limit(name: str, limit: Limit, mdp: MDP) -> str:
    """Whether a limit is kept, and what it costs."""
    parts = [f"{name} {describe_bounds(limit)}: {'kept' if limit.kept else 'broken'} at {_planned(limit)}"]
    if limit.chance is not None:
        parts.append(f"the chance that the target keeps it is {chance(limit.chance)}")
    if limit.price:
        parts.append(f"loosening it by 1 {'saves' if mdp.minimises else 'gains'} {number(limit.price, 3)}")
    elif limit.price is not None:
        parts.append("it does not bind")
    return "; ".join(parts)


def limit_figures(limits: Mapping[str, Limit]) -> list[tuple[str, str, str]]:
    """Each limited outcome's name, its figure in the estimate, and its bounds."""
    return [
        (
            name,
            _planned(limit),
            f"limit: {_bounds(limit)}" + (f"; kept with chance {chance(limit.chance)}" if limit.chance else ""),
        )
        for name, limit in limits.items()
    ]


def limits_excerpt(limits: Mapping[str, Limit]) -> Excerpt:
    each = limits.values()
    columns: dict[str, Any] = {"Outcome": list(limits), "Limit": list(map(describe_bounds, each))}
    columns["As planned"] = [_planned(limit) + ", broken" * (not limit.kept) for limit in each]
    if any(limit.chance is not None for limit in each):
        columns["Chance kept"] = ["" if limit.chance is None else chance(limit.chance) for limit in each]
    if any(limit.price is not None for limit in each):
        columns["Price"] = [number(limit.price, 3) if limit.price else "does not bind" for limit in each]
    return Excerpt.of(columns, len(limits), words=["Outcome", "Limit"])
