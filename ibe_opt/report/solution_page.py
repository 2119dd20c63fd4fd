"""`report.html` for one solved case."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt import decisions
from ibe_opt.decisions.baseline import differences
from ibe_opt.errors import IbeOptError, UnboundedError
from ibe_opt.pipeline import Solution, score
from ibe_opt.pipeline.policies import compare_in, forecast_in
from ibe_opt.policy import ALL, rule_at, shares
from ibe_opt.report import answer, comparison, forecast, outcomes, policies, policy_map, summary, tables
from ibe_opt.report.changes import Changes
from ibe_opt.report.coverage import BANDS, Coverage, samples_by_pair
from ibe_opt.report.formatting import Excerpt, percent
from ibe_opt.report.page import render
from ibe_opt.report.shift import Shift
from ibe_opt.report.surprises import Surprises

MOST_ROWS = 200
MOST_FINDINGS = 5
FEW_SAMPLES = 5
_MOST_SETTING_CHARACTERS = 20_000
_MOST_STRIPS, _MOST_SIMPLE_RULES = 20, 4
_ALL_CURVES, _SOME_CURVES = 8, 5
# The comparison and the forecast use the draws only if all of them together have fewer transitions than this.
_WITH_DRAWS = 2_000_000
# One exact evaluation costs about as much as this many draws.
_LIKE_DRAWS = 20
# The forecast's steps, if no horizon or discount says, and the most transitions that it follows in one model.
_STEPS, _FORECAST_WORK = 50, 200_000_000


def solution_page(solution: Solution, title: str) -> str:
    case, mdp, estimate, changes = solution.case, solution.mdp, solution.estimate, Changes.of(solution)
    settings = json.dumps(case.settings, indent=2, ensure_ascii=False, default=str)
    actions, has_choice = tables.action_names(case), mdp.n_actions > 1
    return render(
        "solution.html",
        title=title,
        solution=solution,
        summary=summary,
        noun=summary.value_noun(mdp),
        changes=changes,
        verdict=changes and solution.decision and answer.verdict(changes),
        advice=changes and answer.advice(changes),
        histogram=solution.decision and answer.histogram(solution.decision),
        shift=Shift.of(solution, changes),
        policy=tables.policy_excerpt(solution, None, MOST_ROWS),
        action_counts=policies.action_counts(mdp, solution.policy, actions),
        strips=has_choice and mdp.horizon and policies.policy_strips(mdp, solution.policy, actions, _MOST_STRIPS),
        map=case.grid and policy_map.policy_map(solution, case.grid, changes),
        colours={
            name: policy_map.colour(getattr(policy_map, name)) for name in ("WORST", "BEST", "CHANGED", "TERMINAL")
        },
        changed=changes and tables.changes_excerpt(changes, MOST_ROWS),
        thin=changes and estimate and _thin(changes),
        few=FEW_SAMPLES,
        outcomes=outcomes.outcome_figures(solution.outcomes, solution.run.test_confidence),
        limits=solution.limits and outcomes.limits_excerpt(solution.limits),
        limited=outcomes.limit_figures(solution.limits),
        actions=actions,
        comparison=has_choice and _comparison(solution, changes),
        measures=_measures(changes) if changes and len(changes.states) else None,
        forecast=_forecast(solution),
        bands=BANDS,
        coverage=estimate and _coverage(solution),
        surprises=estimate and Surprises.of(estimate),
        moves=estimate and tables.moves_excerpt(estimate, actions, MOST_ROWS // 4),
        binding=estimate and estimate.binding and _binding(solution),
        contradictions=solution.run.contradictions.found[:MOST_FINDINGS],
        settings=settings if len(settings) <= _MOST_SETTING_CHARACTERS else "The case is long. It is in run.json.",
    )


def _is_small(solution: Solution) -> bool:
    mdp, draws = solution.mdp, len(solution.decision.value_draws) if solution.decision else 0
    return max(draws, _LIKE_DRAWS) * mdp.kernel.nnz * max(1, (mdp.horizon or 0) / _STEPS) <= _WITH_DRAWS


def _comparison(solution: Solution, changes: Changes | None) -> str | None:
    """The policy beside the baseline, and in a small model beside each fixed action. None if that adds nothing."""
    run, mdp, is_small, compared = solution.run, solution.mdp, _is_small(solution), dict[str, Any]()
    switches = bool(changes and len(changes.states))
    if changes and switches:
        compared[summary.baseline_name(solution.case).removeprefix("the ")] = changes.before
    compared["new policy" if switches else "this policy"] = solution.policy
    if is_small and mdp.n_actions <= _MOST_SIMPLE_RULES and not solution.case.grid and not solution.case.ambiguity:
        listed = list(compared.values())
        for action in np.flatnonzero(mdp.available[~mdp.terminal].all(axis=0)):
            always = np.full((mdp.horizon or 1, mdp.n_states), action)
            if all(differences(mdp, always, policy).any() for policy in listed):
                compared[f"always {mdp.actions[action]}"] = ALL + mdp.actions[action]
    if len(compared) < (2 if mdp.outcomes else 3):
        return None
    # An objective that trades one outcome for another has a price for it.
    paid, gained = ([name for name, weight in mdp.objective.items() if sign * weight > 0] for sign in (-1, 1))
    ratio = (paid[0], gained[0]) if len(paid) == len(gained) == 1 else None
    try:
        if is_small:
            result = compare_in(run, compared, ratio=ratio)
        else:
            result = decisions.compare(mdp, compared, ratio=ratio, limits=run.case.limits)
    except IbeOptError as error:
        return f"The policies could not be compared. {error}"
    return comparison.section(result)


def _forecast(solution: Solution) -> str:
    """To the horizon, or for about as long as the discount looks ahead."""
    mdp = solution.mdp
    steps = mdp.horizon or (_STEPS if mdp.discount == 1 else int(np.clip(round(1 / (1 - mdp.discount), -1), 10, 100)))
    steps = min(steps, 20 * _STEPS, max(_FORECAST_WORK // mdp.kernel.nnz, 10))
    states = mdp.n_states if mdp.n_states <= _ALL_CURVES else _SOME_CURVES
    if _is_small(solution):
        result = forecast_in(solution.run, solution.policy, steps, states)
    else:
        result = decisions.forecast(mdp, solution.policy, steps, states=states)
    named = dict(zip(tables.action_names(solution.case), result.actions.values(), strict=True))
    return forecast.section(replace(result, actions=named))


def _thin(changes: Changes) -> tuple[int, int]:
    """How many changed states have few samples of the old or the new action, and how many have none of both."""
    samples = samples_by_pair(changes.solution.case)
    old, new = samples[changes.old_pairs], samples[changes.new_pairs]
    return int(np.count_nonzero(np.minimum(old, new) < FEW_SAMPLES)), int(np.count_nonzero(old + new == 0))


def _measures(changes: Changes) -> Excerpt:
    """The new policy beside the baseline, by each measure that the case has."""
    solution, run, mdp = changes.solution, changes.solution.run, changes.solution.mdp
    noun, old = summary.value_noun(mdp), changes.before

    def shown(value: float) -> float | str:
        # One digit more than a single value deserves, since the two are compared in the same model.
        return value if solution.decision is None else summary.rounded(solution, value, extra_digits=1)

    def value(policy: Any, robust: bool) -> float | str:
        try:
            return shown(run.evaluate(mdp, policy, run.ambiguity if robust else ()).value)
        except UnboundedError:
            return "unbounded"

    model = "source" if solution.estimate is None else "estimate"
    rows: dict[str, tuple[object, object]] = {}
    if run.ambiguity:
        rows[f"{run.nature.capitalize()}-case {noun} around the {model}"] = shown(solution.value), value(old, True)
    rows[f"{noun.capitalize()} in the {model}"] = (
        value(solution.policy, False) if run.ambiguity else shown(solution.value),
        value(old, False),
    )
    if (new := solution.truth) is not None and (before := score(run, old)) is not None:
        rows[f"{noun.capitalize()} in the true target"] = new.value, before.value
        rows["Regret in the true target"] = new.regret, before.regret
        if new.rollouts is not None and before.rollouts is not None:
            rows["Mean return in the real environment"] = new.rollouts.mean, before.rollouts.mean
    ours, theirs = zip(*rows.values(), strict=True)
    return Excerpt.of({"": list(rows), "This policy": ours, f"{changes.owner} policy": theirs}, len(rows), words=[""])


def _coverage(solution: Solution) -> dict[str, Coverage]:
    mdp, samples = solution.mdp, samples_by_pair(solution.case)
    coverage = {"All pairs": Coverage.of(samples[mdp.active])}
    if mdp.n_actions > 1:
        chosen = np.zeros(mdp.available.shape, dtype=bool)
        for step in range(mdp.horizon or 1):
            chosen |= shares(rule_at(solution.policy, step), mdp.n_actions) > 0
        coverage["Pairs that the policy uses"] = Coverage.of(samples[mdp.active & chosen.ravel()])
    return coverage


def _binding(solution: Solution) -> Excerpt:
    assert solution.estimate is not None
    blocks = solution.case.side_information
    applies = [int(block.applies(solution.mdp).sum()) for block in blocks]
    binds = [int(binds.sum()) for binds in solution.estimate.binding.values()]
    columns: dict[str, Any] = {
        "Side information": summary.describe_blocks(blocks).values(),
        "Pairs covered": applies,
        "Pairs where it binds": binds,
        "Share": [percent(part / max(whole, 1)) for part, whole in zip(binds, applies, strict=True)],
    }
    return Excerpt.of(columns, len(blocks), words=["Side information"])
