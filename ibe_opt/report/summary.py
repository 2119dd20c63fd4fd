"""A result in words, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.case.model import Case
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import Blocks, SideInformation, block_names
from ibe_opt.report.coverage import Coverage, samples_by_pair
from ibe_opt.report.formatting import counted, level, number, percent, significant, with_interval
from ibe_opt.report.outcomes import describe_limit, describe_objective, outcome_figures
from ibe_opt.report.surprises import Surprises

if TYPE_CHECKING:
    from ibe_opt.decisions import Decision
    from ibe_opt.estimation import Estimate
    from ibe_opt.pipeline import Assessment, Score
    from ibe_opt.theory.certificate import Certificate

Rows = list[tuple[str, str]]

_MOST_STARTS, _MOST_SURPRISES = 6, 2

ORACLE = "Bounds were read from the true target. Without a truth, this result could not be had."


def value_noun(mdp: MDP) -> str:
    return "cost" if mdp.minimises else "value"


def each_step(mdp: MDP) -> str:
    """What follows a figure that is a mean and not a total."""
    return " a step" if mdp.average else ""


def describe_criterion(mdp: MDP) -> str:
    return "long-run mean a step" if mdp.average else f"discount {1 - significant([1 - mdp.discount], 5)[0]:.15g}"


def describe_model(mdp: MDP) -> str:
    ends = np.count_nonzero(mdp.terminal)
    parts = [
        counted(mdp.n_states, "state") + (f" ({ends:,} terminal)" if ends else ""),
        counted(mdp.n_actions, "action"),
        describe_criterion(mdp),
    ]
    if mdp.horizon is not None:
        parts.append(f"horizon {mdp.horizon:,}")
    if not mdp.expected_rewards.any() and not mdp.entry_rewards.any():
        parts.append(f"every {'cost' if mdp.minimises else 'reward'} is 0")
    elif mdp.minimises:
        parts.append("costs minimised")
    return ", ".join(parts)


def describe_total(case: Case) -> str:
    """What kind of figure a value or an outcome is."""
    mdp, rate = case.source, case.settings.get("discount_rate")
    if mdp.average:
        return "long-run means a step"
    span = "" if mdp.horizon is None else f" over {counted(mdp.horizon, 'step')}"
    if mdp.discount == 1:
        return f"expected totals{span}, not discounted"
    by = f"at {number(100 / mdp.discount - 100, 5)}%" if rate else f"by a factor of {number(mdp.discount, 8)}"
    return f"expected totals{span}, discounted {by} a step"


def describe_start(mdp: MDP) -> str:
    """The initial distribution, which every value is taken at."""
    held = np.flatnonzero(mdp.initial)
    if len(held) == 1:
        return f"state {mdp.states[held[0]]}"
    if len(held) == mdp.n_states and np.ptp(mdp.initial) < 1e-12:
        return f"an even spread over all {mdp.n_states:,} states{', terminal ones too' * bool(mdp.terminal.any())}"
    if len(held) > _MOST_STARTS and np.ptp(mdp.initial[held]) < 1e-12:
        return f"an even spread over {len(held):,} of the {mdp.n_states:,} states"
    shown = held[np.argsort(-mdp.initial[held], kind="stable")[:_MOST_STARTS]]
    parts = [f"{percent(mdp.initial[state])} in {mdp.states[state]}" for state in shown]
    return ", ".join(parts) + f" and the rest in {counted(len(held) - len(shown), 'state')}" * (len(held) > len(shown))


def model_rows(mdp: MDP) -> Rows:
    objective = [("Objective", describe_objective(mdp))] if mdp.objective else []
    return [("Model", describe_model(mdp)), *objective, ("Start", describe_start(mdp))]


def describe_blocks(blocks: Blocks) -> dict[str, str]:
    """Each block's name, and that name with its simple parameters: "total_variation (radius 0.1)"."""
    settings = map(_settings, blocks)
    return {
        name: f"{name} ({text})" if text else name for name, text in zip(block_names(blocks), settings, strict=True)
    }


def _settings(block: SideInformation) -> str:
    parts = []
    for field in fields(block):
        value = getattr(block, field.name, None)
        if isinstance(value, np.ndarray) and field.name in ("radius", "bound") and value.size:
            parts.append(
                f"{field.name} {' to '.join(dict.fromkeys(number(end, 4) for end in (value.min(), value.max())))}"
            )
        elif isinstance(value, int | float) and not isinstance(value, bool):
            parts.append(f"{field.name} {number(value, 4)}")
    return ", ".join(parts + ["per state"] * block.is_by_state + ["some pairs"] * (block.where is not None))


def case_rows(case: Case) -> Rows:
    """What the case states, before anything is solved."""
    log = "no target" if case.counts is None else str(Coverage.of(samples_by_pair(case)[case.source.active]))
    rows = [*model_rows(case.source), *([("Step", case.step)] if case.step else []), ("Log", log)]
    for name, blocks in (("Side information", case.side_information), ("Ambiguity", case.ambiguity)):
        if blocks:
            rows.append((name, ", ".join(describe_blocks(blocks).values())))
    return rows + oracle_rows(case)


def oracle_rows(case: Case) -> Rows:
    return [("Oracle", ORACLE)] if case.oracle else []


def result_rows(result: Assessment) -> Rows:
    """The answer first, then what it rests on."""
    surprises = surprise_rows(result.estimate) if result.estimate else []
    return [*value_rows(result), ("", ""), *case_rows(result.case), *surprises, *method_rows(result)]


def surprise_rows(estimate: Estimate) -> Rows:
    surprises = Surprises.of(estimate)
    return [("Unexpected", surprises.named(_MOST_SURPRISES))] if surprises else []


def describe_estimation(estimate: Estimate) -> str:
    held = {name: binds.sum() for name, binds in estimate.binding.items()}
    binding = [f"{name} binds at {counted(pairs, 'pair')}" for name, pairs in held.items() if pairs]
    binding = binding or ["no bound held the estimate back"] * bool(held)
    return "; ".join([f"{estimate.method}, solver {estimate.solver}", *binding])


def method_rows(result: Assessment) -> Rows:
    """How the result was computed."""
    estimate, evaluation = result.estimate, result.evaluation
    method = describe_estimation(estimate) if estimate else "source: the source's own transitions, nothing estimated"
    planning = f"solver {evaluation.solver}, numerical error at most {number(result.error_bound, 2)}"
    if result.case.ambiguity:
        reach = (
            f"cannot move {counted(evaluation.immovable, 'pair')}" if evaluation.immovable else "can move every pair"
        )
        planning = f"robust, {planning}; the ambiguity {reach}"
    if (decision := result.decision) is not None:
        planning += f"; caution {number(decision.caution)}" * bool(decision.caution)
        planning += f"; {counted(len(decision.value_draws), 'draw')}"
    return [("Method", method), ("Planning", planning)]


def baseline_name(case: Case) -> str:
    return "the source's policy" if case.baseline is None else "the baseline"


def expected_figures(decision: Decision) -> list[tuple[str, str, str]]:
    """The gain, if anything changes, and the value in the true target: each one's name, figure and interval."""
    mdp = decision.plan.mdp
    figures = [(value_noun(mdp).capitalize(), decision.value, decision.value_interval)]
    if decision.switches:
        figures.insert(0, ("Saving" if mdp.minimises else "Gain", decision.gain, decision.gain_interval))
    return [(name, *with_interval(middle, ends, decision.confidence)) for name, middle, ends in figures]


def rounded(result: Assessment, value: float, extra_digits: int = 0) -> str:
    """A value in the estimate, without the digits that the interval does not support."""
    if result.decision is None:
        return number(value)
    return number(significant([value], supported_digits(result) + extra_digits)[0])


def supported_digits(result: Assessment) -> int:
    """The significant figures that values in the estimate deserve."""
    if (decision := result.decision) is None or not 0 < (width := np.ptp(decision.value_interval)) < np.inf:
        return 6
    return int(np.clip(np.log10(np.abs(decision.value_interval).max() / width) + 2.5, 2, 6))


def planned_value(result: Assessment) -> tuple[str, str]:
    """The name of `result.value`, and what it means."""
    noun, model = value_noun(result.mdp), "source" if result.estimate is None else "estimate"
    if result.case.ambiguity:
        side = result.run.nature.capitalize()
        return f"{side}-case {noun}", f"over the ambiguity around the {model}; the target may lie outside it"
    return f"{'Expected' if result.estimate is None else 'Estimated'} {noun}", f"in the {model}"


def best_case(result: Assessment) -> tuple[str, str, str]:
    """The name of the best case, its figure, and what it means."""
    best, mdp = result.best_case, result.mdp
    figure = "unbounded" if best is None else rounded(result, best.value) + each_step(mdp)
    whose = ", by the policy that is best for it" * (result.given is None and mdp.n_actions > 1)
    return f"Best-case {value_noun(mdp)}", figure, f"over the same ambiguity{whose}"


def certified_bound(certificate: Certificate) -> tuple[str, str, str]:
    """The name of the certificate's bound, its figure, and what it means."""
    name = f"Certified {'upper' if certificate.mdp.minimises else 'lower'} bound"
    if certificate.value is None:
        return name, "none", "the notes say why"
    meaning = f"on the {value_noun(certificate.mdp)} in the target, at {level(certificate.confidence)} confidence"
    return name, number(certificate.value), meaning


def figure_rows(figures: Iterable[tuple[str, str, str]], mdp: MDP) -> Rows:
    """From names, figures and their intervals."""
    return [(name, figure + each_step(mdp) + f"  ({ends})" * bool(ends)) for name, figure, ends in figures]


def outcome_rows(result: Any, mdp: MDP, confidence: float = 0.95) -> Rows:
    """For a result with `outcomes` and `limits`."""
    limits = [("Limit", describe_limit(name, limit, mdp)) for name, limit in result.limits.items()]
    return figure_rows(outcome_figures(result.outcomes, confidence), mdp) + limits


def value_rows(result: Assessment) -> Rows:
    """What the policy is worth at the initial distribution."""
    rows = figure_rows(expected_figures(result.decision) if result.decision else [], result.mdp)
    if len(rows) > 1:
        rows[0] = rows[0][0], f"{rows[0][1]} over {baseline_name(result.case)}"
    if result.case.ambiguity or not rows:
        name, meaning = planned_value(result)
        rows.append((name, f"{rounded(result, result.value)}{each_step(result.mdp)}  ({meaning})"))
    if result.has_both_cases:
        name, figure, meaning = best_case(result)
        rows.append((name, f"{figure}  ({meaning})"))
    rows += outcome_rows(result, result.mdp, result.run.test_confidence)
    if result.certificate is not None:
        name, figure, meaning = certified_bound(result.certificate)
        rows.append((name, f"{figure}  ({meaning})"))
        rows += [("" if at else "  assuming", text) for at, text in enumerate(result.certificate.assumptions)]
    return rows + truth_rows(result.truth, result.case)


def truth_rows(score: Score | None, case: Case) -> Rows:
    if score is None or case.truth is None:
        return []
    noun = value_noun(case.truth)
    rows = [(f"True {noun}", f"{number(score.value)}  ({against_optimum(score, case.truth)})")]
    if score.robust_value is not None:
        side = "best" if case.nature == "best" else "worst"
        rows.append(
            (
                f"True {side}-case {noun}",
                f"{number(score.robust_value)}  (optimum {number(score.robust_optimal_value)})",
            )
        )
    for name, total in score.outcomes.items():
        kept = {True: "  (keeps its limit)", False: "  (breaks its limit)", None: ""}[score.limits_kept.get(name)]
        rows.append((f"True {name}", number(total) + kept))
    if score.rollouts is not None:
        rows.append(("Real environment", f"mean return {score.rollouts}"))
    return rows


def against_optimum(score: Score, truth: MDP) -> str:
    text = f"optimum {number(score.optimal_value)}, regret {number(score.regret, 4)}"
    if truth.minimises and score.regret and score.optimal_value and score.optimal_value > 0:
        text += f", an excess of {number(100 * score.regret / score.optimal_value, 3)}%"
    return text
