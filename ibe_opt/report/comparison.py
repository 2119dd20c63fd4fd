"""A comparison of policies in words, tables and charts, for the terminal and a page alike."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup

from ibe_opt.decisions import Comparison
from ibe_opt.decisions.comparison.ratios import Ratio
from ibe_opt.decisions.comparison.result import ComparedPolicy
from ibe_opt.decisions.valuation import difference
from ibe_opt.planning import Total
from ibe_opt.report.charts import Dots, Lines, Series
from ibe_opt.report.formatting import Excerpt, bracketed, chance, counted, level, number, significant, supported
from ibe_opt.report.page import render
from ibe_opt.report.summary import each_step, value_noun

COMMAND, HEADING = "compare", "Policies compared"
FILES: Mapping[str, Callable[[Comparison], Any]] = {
    "comparison.csv": Comparison.to_frame,
    "draws.csv": Comparison.draws_frame,
}


def headline(result: Comparison) -> str:
    best = result[result.best]
    within = " within the limits" * (best.keeps_limits and not all(each.keeps_limits for each in result.policies))
    text = f"{'Lowest cost' if result.mdp.minimises else 'Highest value'}{within}: {best.name}"
    rivals = [each for each in result.policies if each.competes and each is not best]
    if tied := [each.name for each in rivals if not difference(each.value.value, best.value.value)]:
        text += f", level with {' and '.join(tied)}"
    if best.chance_best is None:
        return f"{text}."
    brackets = f"Brackets hold {level(result.confidence)} intervals from {counted(result.draws, 'draw')}."
    odds = f" (chance {chance(best.chance_best)})" * (bool(rivals) and not tied)
    return f"{text}{odds}. {brackets}"


def tables(result: Comparison) -> list[tuple[str, Excerpt]]:
    """Each under its title."""
    mdp, first = result.mdp, result.policies[0]
    header = ["policy", *_measures(result, first.value, first.outcomes)]
    totals = [[p.name, *map(_figure, _measures(result, p.value, p.outcomes).values())] for p in result.policies]
    extras: dict[str, Callable[[ComparedPolicy], str]] = {}
    if first.robust_value is not None:
        extras["under ambiguity"] = lambda each: number(each.robust_value)
    for name in first.limits:
        extras[f"limit on {name}"] = partial(_kept, name)
    if result.draws and sum(each.competes for each in result.policies) > 1:
        extras["chance best"] = lambda each: chance(each.chance_best or 0.0) if each.competes else ""
    for row, each in zip(totals, result.policies, strict=True):
        row += [cell(each) for cell in extras.values()]
    found = [("Means a step" if mdp.average else "Totals", _table(header + list(extras), totals))]
    if others := result.policies[1:]:
        gaps = [[each.name, *map(_figure, _gaps(result, each).values())] for each in others]
        found.append((f"Differences from {first.name}", _table(header, gaps)))
    if others and result.ratio:
        found.append((" per ".join(result.ratio), _ratios(result)))
    return found


def charts(result: Comparison) -> list[Dots | Lines]:
    first, others = result.policies[0], result.policies[1:]
    if not others:
        return []
    found: list[Dots | Lines] = []
    for name in _gaps(result, first):
        column = [_gaps(result, each)[name] for each in others]
        ends = zip(*(gap.interval for gap in column), strict=True) if result.draws else ()
        series = Series(name, [gap.value for gap in column], *ends)
        found.append(
            Dots(f"{name}{each_step(result.mdp)}, less that of {first.name}", [each.name for each in others], [series])
        )
    if result.ratio and result.draws and (prices := _prices(result)) is not None:
        curves = [Series(name, chances) for name, chances in result.acceptability(prices).items()]
        found.append(
            Lines("Chance of being best, by price", prices, " per ".join(result.ratio), curves, in_percent=True)
        )
    return found


def section(result: Comparison) -> Markup:
    """The inside of a page's section."""
    return Markup(render("findings.html", headline=headline(result), tables=tables(result), drawn=charts(result)))


def _measures(result: Comparison, value: Total, outcomes: Mapping[str, Total]) -> dict[str, Total]:
    """By their headers. A value that is just one of the outcomes is not repeated."""
    if list(result.mdp.objective.values()) == [1]:
        return dict(outcomes)
    noun = value_noun(result.mdp)
    return {f"{noun} (objective)" if noun in outcomes else noun: value, **outcomes}


def _gaps(result: Comparison, each: ComparedPolicy) -> dict[str, Total]:
    return _measures(result, each.difference, each.outcome_differences)


def _table(header: list[str], rows: list[list[str]]) -> Excerpt:
    return Excerpt(header, list(map(tuple, rows)), list(range(1, len(header))), 0)


def _figure(total: Total) -> str:
    return bracketed(total.value, *total.interval or ())


def _kept(name: str, each: ComparedPolicy) -> str:
    limit = each.limits[name]
    if limit.chance is None:
        return "kept" if limit.kept else "broken"
    return f"{'kept' if limit.kept else 'broken'} (holds: {chance(limit.chance)})"


def _ratios(result: Comparison) -> Excerpt:
    """With three policies or more, the choice rests on each one's ratio to the next on the frontier."""
    first = result.policies[0]
    columns: dict[str, Callable[[ComparedPolicy], str]] = {
        "policy": lambda each: each.name,
        f"against {first.name}": lambda each: _price(result, each, each.ratio) if each.ratio else "",
    }
    if result.draws:
        columns["chance dominant"] = lambda each: chance(each.ratio.chance_dominant or 0) if each.ratio else ""
        columns["chance dominated"] = lambda each: chance(each.ratio.chance_dominated or 0) if each.ratio else ""
    shown = result.policies[1:]
    if len(shown) > 1:
        columns["among all"], shown = lambda each: _standing(result, each), result.policies
    return Excerpt(list(columns), [tuple(cell(each) for cell in columns.values()) for each in shown], [], 0)


def _standing(result: Comparison, each: ComparedPolicy) -> str:
    if each.dominated_by:
        return f"dominated by {'a mix of ' * (len(each.dominated_by) > 1)}{' and '.join(each.dominated_by)}"
    if each.incremental:
        return f"{_price(result, each, each.incremental)}, against {each.incremental.against}"
    return "efficient" if each.ratio is None or each.ratio.verdict != "undefined" else ""


def _price(result: Comparison, each: ComparedPolicy, ratio: Ratio) -> str:
    """A negative price means nothing, so it is named for what it shows."""
    assert result.ratio is not None
    if ratio.verdict != "trade-off":
        return ratio.verdict
    unit, sign = result.ratio[1], -math.prod(result.better)
    rises = each.outcomes[unit].value > result[ratio.against].outcomes[unit].value
    change = ("gained" if rises else "lost") if result.better[1] > 0 else ("added" if rises else "avoided")
    if ratio.interval is None:
        (price,) = significant([sign * ratio.value], 2 if result.draws else 6)
        return f"{number(price)} per {unit} {change}{' (unbounded)' * bool(result.draws)}"
    low, high = sorted(sign * end for end in ratio.interval)
    middle, lowest, highest = supported(sign * ratio.value, max(low, 0.0), high)
    if low < 0:
        lowest = "dominant" if rises == (result.better[1] > 0) else "dominated"
    return f"{middle} per {unit} {change} ({lowest} to {highest})"


def _prices(result: Comparison) -> Any:
    """From 0 to twice the highest price at which the choice changes, or the objective's own."""
    assert result.ratio is not None
    above, below = (result.mdp.objective.get(name) for name in result.ratio)
    marks = [each.incremental.value for each in result.policies if each.incremental]
    marks += [below / above] if above and below else []
    return np.linspace(0, 2 * np.abs(marks).max(), 101) if marks else None
