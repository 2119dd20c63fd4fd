"""`report.html` for one solved case."""

import json
from typing import Any

import numpy as np

from ibe_opt.decisions.following import rule_at, shares
from ibe_opt.errors import UnboundedError
from ibe_opt.pipeline import Solution, score
from ibe_opt.report import answer, policy_map, summary, tables
from ibe_opt.report.coverage import BANDS, Coverage, samples_by_pair
from ibe_opt.report.decisions import Changes
from ibe_opt.report.figures import Excerpt, percent
from ibe_opt.report.page import render

MOST_ROWS = 200
MOST_FINDINGS = 5
FEW_SAMPLES = 5
_MOST_SETTING_CHARACTERS = 20_000


def solution_page(solution: Solution, title: str) -> str:
    case, estimate, changes = solution.case, solution.estimate, Changes.of(solution)
    settings = json.dumps(case.settings, indent=2, ensure_ascii=False, default=str)
    return render(
        "solution.html",
        title=title,
        solution=solution,
        summary=summary,
        noun=summary.value_noun(solution.mdp),
        changes=changes,
        verdict=changes and solution.decision and answer.verdict(changes),
        histogram=solution.decision and answer.histogram(solution.decision),
        changed=changes and tables.changes_excerpt(changes, MOST_ROWS),
        thin=changes and estimate and _thin(changes),
        few=FEW_SAMPLES,
        comparison=_comparison(changes) if changes and len(changes.states) else None,
        map=case.grid and policy_map.policy_map(solution, case.grid, changes),
        colours={
            name: policy_map.colour(getattr(policy_map, name)) for name in ("WORST", "BEST", "CHANGED", "TERMINAL")
        },
        bands=BANDS,
        coverage=estimate and _coverage(solution),
        moves=estimate and tables.moves_excerpt(solution, MOST_ROWS // 4),
        binding=estimate and estimate.binding and _binding(solution),
        contradictions=solution.run.contradictions.found[:MOST_FINDINGS],
        policy=tables.policy_excerpt(solution, changes, MOST_ROWS),
        settings=settings if len(settings) <= _MOST_SETTING_CHARACTERS else "The case is long. It is in run.json.",
    )


def _thin(changes: Changes) -> tuple[int, int]:
    """How many changed states have few samples of the old or the new action, and how many have none of both."""
    samples = samples_by_pair(changes.solution.case)
    old, new = samples[changes.old_pairs], samples[changes.new_pairs]
    return int(np.count_nonzero(np.minimum(old, new) < FEW_SAMPLES)), int(np.count_nonzero(old + new == 0))


def _comparison(changes: Changes) -> Excerpt:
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
