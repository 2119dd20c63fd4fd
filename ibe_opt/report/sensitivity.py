"""How the planned value and the policy depend on a varied key: in words, as a table and as charts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ibe_opt.experiments.sensitivity import Sweep
from ibe_opt.report.charts import Chart, Lines, Series, Strips
from ibe_opt.report.formatting import Excerpt, as_text, counted, number, significant, supported

MOST_VALUES = 40
_MOST_STATES, _MOST_NAMED = 12, 2


def finding(sweep: Sweep) -> str:
    """Where the policy switches."""
    values = list(map(as_text, sweep.rows[sweep.key]))
    if sweep.rows["error"].isna().sum() < 2:
        return "Too few runs succeeded to compare their policies."
    if not sweep.switches:
        return f"The policy is the same at every value of {sweep.key} that was solved."
    places = [f"between {values[old]} and {values[new]}" for old, new in _action_switches(sweep)]
    if not places:
        return f"Along {sweep.key}, the actions stay the same, and only their timing moves."
    timing = "; elsewhere only its timing moves" * (len(places) < len(sweep.switches))
    if len(places) > 3:
        places = [f"{len(places)} times, first {places[0]} and last {places[-1]}"]
    return f"Along {sweep.key}, the policy switches {', again '.join(places)}{timing}."


def _untimed(rules: pd.DataFrame) -> pd.DataFrame:
    return rules.replace(r" from step \d+", "", regex=True)


def _action_switches(sweep: Sweep) -> list[tuple[int, int]]:
    """The switches that change more than the step at which, under a horizon, one action follows another."""
    untimed = ((old, new, _untimed(rules)) for old, new, rules in sweep.switches)
    return [(old, new) for old, new, rules in untimed if (rules[old] != rules[new]).any()]


def sweep_excerpt(sweep: Sweep, noun: str, interval: str) -> Excerpt:
    """A row for each value; of very many, for the ends and those beside a switch."""
    switches = {new: _described(rules) for _, new, rules in sweep.switches}
    places = list(range(len(sweep.rows)))
    if len(places) > MOST_VALUES:
        beside = (place for old, new, _ in sweep.switches for place in (old, new))
        places = sorted({0, *beside, places[-1]})[:MOST_VALUES]
    rows = sweep.rows.iloc[places]
    columns: dict[str, Any] = {sweep.key: list(map(as_text, rows[sweep.key]))}
    if rows["value_low"].isna().all():
        columns[f"Planned {noun}"] = rows["planned_value"].tolist()
    else:
        figures = rows[["planned_value", "value_low", "value_high"]].to_numpy().tolist()
        texts = [("n/a", "", "") if np.isnan(row[0]) else supported(*row) for row in figures]
        columns[f"Planned {noun}"] = [middle for middle, _, _ in texts]
        columns[interval] = [low and f"{low} to {high}" for _, low, high in texts]
    for name in rows.columns[rows.columns.str.startswith("outcomes.")]:
        if not (name.endswith(("_low", "_high")) and name.rpartition("_")[0] in rows):
            heading = name.removeprefix("outcomes.")
            columns[f"{heading} " if heading in columns else heading] = [
                number(significant([each], 4)[0]) for each in rows[name]
            ]
    failed = rows["error"].notna().tolist()
    changes = ["failed" if failure else switches.get(place, "") for place, failure in zip(places, failed, strict=True)]
    columns |= {"Change of policy": changes} if any(changes) else {}
    return Excerpt.of(columns, len(sweep.rows), words=[sweep.key, "Change of policy"])


def _described(rules: pd.DataFrame) -> str:
    named = "; ".join(
        f"{state}: {'' if ', then ' in old else f'{old} → '}{new}"
        for state, old, new in rules.head(_MOST_NAMED).itertuples()
    )
    return named + f"; {counted(len(rules) - _MOST_NAMED, 'more state')}" * (len(rules) > _MOST_NAMED)


def sweep_charts(sweeps: Sequence[Sweep], title: str, interval: str) -> list[Chart]:
    """Each method's planned value, above the first method's rule in the states where that changes."""
    lead = sweeps[0]
    values = lead.rows[lead.key]
    is_numeric = pd.api.types.is_numeric_dtype(values) and np.isfinite(values).all()
    x = values.to_numpy(float) if is_numeric else np.arange(len(values), dtype=float)
    log_x = bool(is_numeric and x[0] > 0 and x[-1] >= 20 * x[0])
    # A switch lies somewhere between two values, and is drawn halfway.
    spaced = np.log(x) if log_x else x
    margin = np.ptp(spaced) / 25 or 0.5
    edges = np.array([spaced[0] - margin, *(spaced[1:] + spaced[:-1]) / 2, spaced[-1] + margin])
    edges = np.exp(edges) if log_x else edges
    series = []
    for sweep in sweeps:
        rows = sweep.rows.set_index(lead.key).reindex(values)
        band = [rows[end].to_numpy(float) for end in ("value_low", "value_high") if rows[end].notna().any()]
        series.append(Series(sweep.method, rows["planned_value"].to_numpy(float), *band))
    categories = () if is_numeric else list(map(as_text, values))
    marks = [edges[new] for _, new in _action_switches(lead)]
    lines = Lines(title, x, lead.key, series, log_x=log_x, categories=categories, marks=marks, band=interval)
    if not len(rules := lead.rules.head(_MOST_STATES)):
        return [lines]
    rules = _untimed(rules) if marks else rules
    numbers, names = pd.factorize(rules.to_numpy().ravel())
    some = f", in {len(rules)} of the {len(lead.rules):,} states that switch" * (len(lead.rules) > len(rules))
    heading = f"The policy{f' of {lead.method}' * (len(sweeps) > 1)}{some or ', in the states that switch'}"
    return [lines, Strips(heading, list(rules.index), numbers.reshape(rules.shape), list(names), edges, lead.key)]
