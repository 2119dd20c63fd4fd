"""Policies by name, and their comparison and forecast under a case's settings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ibe_opt.data.policies import read_policy
from ibe_opt.decisions import Comparison, Forecast, compare, forecast
from ibe_opt.decisions.draws import Draws
from ibe_opt.decisions.forecasting import checked_steps
from ibe_opt.decisions.frequencies import Frequencies
from ibe_opt.decisions.named_policies import NAMES, NO_BASELINE
from ibe_opt.errors import InputError
from ibe_opt.pipeline.run import Run
from ibe_opt.policy import ALL, as_probabilities


def policy_in(run: Run, given: Any, notes: list[str]) -> Any:
    """`best` is what `solve` returns; other text is `baseline`, `all:ACTION` or a file. `notes` gets the reader's."""
    if not isinstance(given, str):
        return given
    if given.startswith(ALL):
        return as_probabilities(run.case.source, given)
    if given not in NAMES:
        return read_policy(given, run.case.source, notes=notes)
    if (policy := run.chosen_plan.policy if given == "best" else run.baseline) is None:
        raise InputError(NO_BASELINE)
    return policy


def compare_in(run: Run, policies: Mapping[str, Any], **options: Any) -> Comparison:
    """`options` are `compare`'s, beyond those that the case states."""
    notes: list[str] = []
    # Files first, so that a mistake in one is reported before anything is solved.
    order = sorted(policies, key=lambda name: isinstance(policies[name], str) and policies[name] in NAMES)
    found = {name: policy_in(run, policies[name], notes) for name in order}
    options |= {"limits": run.case.limits, "ambiguity": run.ambiguity, "nature": run.nature}
    options |= {**run.solving_options, **_drawing(run, notes)}
    result = compare(run.estimate or run.mdp, {name: found[name] for name in policies}, **options)
    return replace(result, notes=(*notes, *result.notes))


def forecast_in(run: Run, policy: Any, steps: int | None, states: Any = None) -> Forecast:
    notes = ["The forecast is the plain one: `ambiguity` does not enter it."] * bool(run.case.ambiguity)
    steps, policy = checked_steps(run.case.source, steps), policy_in(run, policy, notes)
    result = forecast(run.estimate or run.mdp, policy, steps, states=states, **_drawing(run, notes))
    return replace(result, notes=(*notes, *result.notes))


def _drawing(run: Run, notes: list[str]) -> dict[str, Any]:
    """The draws of a decision that has been made are reused, since the same seed would give them again."""
    decision = vars(run).get("decision")
    case = run.case
    draws = decision._draws if decision else case.draws
    if run.draws_from_source:
        assert case.source_samples is not None
        draws = Draws(Frequencies(case.source, case.source_samples), case.draws, case.seed, keep=False)
        notes.append("The intervals come from the source's own counts. A move that they lack is taken as impossible.")
    return {"confidence": run.test_confidence, "seed": run.case.seed, "draws": draws}
