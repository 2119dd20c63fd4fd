"""Sensitivity without a truth: what `solve` would say at each varied value, and where its policy switches.

These runs use the whole log, so no seed of the experiment enters them. Their intervals come from the draws.
"""

import base64
import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ibe_opt.case.model import Case
from ibe_opt.decisions.schedule import numbered_rules, schedules
from ibe_opt.estimation import Estimate
from ibe_opt.experiments.journal import Record
from ibe_opt.experiments.method import Method, Trial
from ibe_opt.experiments.safe_improvement import Decide
from ibe_opt.experiments.sampling import Resampled
from ibe_opt.experiments.scenario import FAILURES, Scenario, failure, model_or_policy
from ibe_opt.experiments.scoring import Reference
from ibe_opt.pipeline import Run
from ibe_opt.planning import Plan

# The column of a stored row that holds its figures, and tells it from the seeds' rows.
WHOLE_LOG = "whole_log"
_FIGURES = ["planned_value", "value", "value_low", "value_high", "gain", "gain_low", "gain_high"]


def whole_log_rows(scenario: Scenario) -> Iterator[Record]:
    """One for each radius and each method that gives a model."""
    setup = scenario.setup
    assert isinstance(setup.sampler, Resampled)
    log, seed = setup.sampler.log, setup.case.seed
    for prepared, trial, shared in scenario.trials(log, int(log.sum()), seed, scenario.methods):
        with prepared.named_in_errors():
            for reference, figures in zip(setup.references, _solved(prepared.method, trial, scenario), strict=False):
                yield shared | {"radius": reference.radius, WHOLE_LOG: figures}


def _solved(method: Method, trial: Trial, scenario: Scenario) -> Iterator[Record]:
    try:
        fitted = method.fit(trial)
    except FAILURES as error:
        yield from [failure(error)] * len(scenario.setup.references)
        return
    case = method.case_for(trial.case) if isinstance(method, Decide) else trial.case
    if (model := model_or_policy(fitted, scenario.setup.case.source)[0]) is None:
        return
    for reference in scenario.setup.references:
        try:
            figures, plan = _figures(case, fitted if isinstance(fitted, Estimate) else model, method, reference)
            yield figures | {"planned_value": plan.value, "rules": _packed(plan, "horizon" in scenario.varied)}
        except FAILURES as error:
            yield failure(error)


def _figures(case: Case, fitted: Any, method: Method, reference: Reference) -> tuple[Record, Plan]:
    run, ambiguity = Run(replace(case, ambiguity=())), method.ambiguity(reference.ambiguity)
    figures: Record = {}
    if isinstance(fitted, Estimate) and fitted.method == "pooled" and case.draws != 0:
        decision = run.decide(fitted, ambiguity)
        found = decision.value, *decision.value_interval, decision.gain, *decision.gain_interval
        figures, plan, totals = dict(zip(_FIGURES[1:], found, strict=True)), decision.plan, decision.outcomes
    else:
        plan = run.limited_plan(fitted.mdp if isinstance(fitted, Estimate) else fitted, ambiguity)
        totals = plan.outcomes
    for name, total in totals.items():
        figures[f"outcomes.{name}"] = total.value
        figures |= dict(zip((f"outcomes.{name}_low", f"outcomes.{name}_high"), total.interval or (), strict=False))
    return figures | {f"limits.{name}.price": limit.price for name, limit in plan.limits.items()}, plan


def _packed(plan: Plan, first_step_only: bool) -> str:
    """What each state does, by label, since a varied key or a later version may number the states otherwise."""
    mdp, deciding = plan.mdp, np.flatnonzero(~plan.mdp.terminal)
    numbers, names = numbered_rules(plan.policy, list(mdp.actions))
    texts = schedules(numbers[: 1 if first_step_only else None, deciding], names)
    return base64.b64encode(zlib.compress(json.dumps([mdp.states.take(deciding).tolist(), texts]).encode())).decode()


@dataclass(frozen=True, eq=False)
class Sweep:
    """One method's runs along `key`, at one `setting` of the other keys."""

    key: str
    method: str
    setting: dict[str, Any]
    rows: pd.DataFrame

    @cached_property
    def rules(self) -> pd.DataFrame:
        """A row for each state whose rule changes along the key, and a column for each run; NaN where that failed."""
        columns = {}
        for place, packed in enumerate(self.rows["rules"]):
            states, texts = json.loads(zlib.decompress(base64.b64decode(packed))) if pd.notna(packed) else ([], [])
            columns[place] = pd.Series(texts, index=states, dtype=object)
        rules = pd.concat(columns, axis=1, sort=False)
        return rules[rules.ne(rules.bfill(axis=1)[0], axis=0).where(rules.notna(), False).any(axis=1)]

    @cached_property
    def switches(self) -> list[tuple[int, int, pd.DataFrame]]:
        """For each two neighbouring runs whose policies differ: their positions, and the rules that do."""
        solved = np.flatnonzero(self.rows["error"].isna()).tolist()
        pairs = ((old, new, self.rules[[old, new]].dropna()) for old, new in pairwise(solved))
        return [(old, new, both[differs]) for old, new, both in pairs if (differs := both[old] != both[new]).any()]


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """The runs on the whole log. `keys` are the `settings` that take several values."""

    rows: pd.DataFrame
    settings: Sequence[str]
    keys: Sequence[str]

    @classmethod
    def of(cls, stored: pd.DataFrame, settings: Sequence[str], keys: Sequence[str]) -> "Sensitivity":
        figures = pd.DataFrame(stored[WHOLE_LOG].tolist())
        figures = figures.reindex(columns=list(dict.fromkeys([*_FIGURES, *figures.columns, "rules", "error"])))
        figures = figures[[*figures.columns.drop(["rules", "error"]), "rules", "error"]]
        return cls(pd.concat([stored[list(settings)].reset_index(drop=True), figures], axis=1), settings, keys)

    def to_frame(self) -> pd.DataFrame:
        return self.rows.drop(columns=["rules", "solver_failed"], errors="ignore")

    def sweeps(self, key: str) -> Iterator[list[Sweep]]:
        """For each setting of the other keys, every method's sweep. The first method whose value moves leads."""
        rows, others = self.rows, [other for other in self.keys if other != key]
        for values, part in rows.groupby(others, sort=False, dropna=False) if others else [((), rows)]:
            part = part.sort_values(key, kind="stable") if pd.api.types.is_numeric_dtype(part[key]) else part
            setting = dict(zip(others, values, strict=True))
            sweeps = [Sweep(key, str(method), setting, own) for method, own in part.groupby("method", sort=False)]
            yield sorted(sweeps, key=lambda sweep: sweep.rows["planned_value"].nunique(dropna=False) == 1)

    def switches(self) -> pd.DataFrame:
        columns = [*self.settings, "key", "previous", "state", "previous_action", "action"]
        tables = [
            pd.DataFrame(
                {name: sweep.rows[name].iloc[new] for name in self.settings}
                | {"key": key, "previous": str(sweep.rows[key].iloc[old]), "state": rules.index}
                | {"previous_action": rules[old].to_numpy(), "action": rules[new].to_numpy()}
            )
            for key in self.keys
            for sweeps in self.sweeps(key)
            for sweep in sweeps
            for old, new, rules in sweep.switches
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
