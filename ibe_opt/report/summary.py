"""A result in words, for the terminal and the page alike."""

from __future__ import annotations

from dataclasses import fields
from typing import TYPE_CHECKING

import numpy as np

from ibe_opt.case.model import Case
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import Blocks, SideInformation, block_names
from ibe_opt.report.coverage import Coverage, samples_by_pair
from ibe_opt.report.figures import counted, number

if TYPE_CHECKING:
    from ibe_opt.pipeline import Assessment, Score

Rows = list[tuple[str, str]]

ORACLE = "Bounds were read from the true target. Without a truth, this result could not be had."


def value_noun(mdp: MDP) -> str:
    return "cost" if mdp.minimises else "value"


def describe_model(mdp: MDP) -> str:
    ends = np.count_nonzero(mdp.terminal)
    parts = [
        counted(mdp.n_states, "state") + (f" ({ends:,} terminal)" if ends else ""),
        counted(mdp.n_actions, "action"),
        f"discount {mdp.discount:.15g}",
    ]
    if mdp.horizon is not None:
        parts.append(f"horizon {mdp.horizon:,}")
    if not mdp.expected_rewards.any() and not mdp.entry_rewards.any():
        parts.append(f"every {'cost' if mdp.minimises else 'reward'} is 0")
    elif mdp.minimises:
        parts.append("costs minimised")
    return ", ".join(parts)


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
    return ", ".join(parts + ["some pairs"] * (block.where is not None))


def case_rows(case: Case) -> Rows:
    """What the case states, before anything is solved."""
    log = "no target" if case.counts is None else str(Coverage.of(samples_by_pair(case)[case.source.active]))
    rows = [("Model", describe_model(case.source)), *([("Step", case.step)] if case.step else []), ("Log", log)]
    for name, blocks in (("Side information", case.side_information), ("Ambiguity", case.ambiguity)):
        if blocks:
            rows.append((name, ", ".join(describe_blocks(blocks).values())))
    return rows + oracle_rows(case)


def oracle_rows(case: Case) -> Rows:
    return [("Oracle", ORACLE)] if case.oracle else []


def result_rows(result: Assessment) -> Rows:
    return [*case_rows(result.case), *method_rows(result), ("", ""), *value_rows(result)]


def method_rows(result: Assessment) -> Rows:
    """How the result was computed."""
    estimate, evaluation = result.estimate, result.evaluation
    if estimate is None:
        method = "source: the source's own transitions, nothing estimated"
    else:
        binding = (f"; {name} binds at {counted(binds.sum(), 'pair')}" for name, binds in estimate.binding.items())
        method = f"{estimate.method}, solver {estimate.solver}{''.join(binding)}"
    planning = f"solver {evaluation.solver}, numerical error at most {number(result.error_bound, 2)}"
    if result.case.ambiguity:
        reach = (
            f"cannot move {counted(evaluation.immovable, 'pair')}" if evaluation.immovable else "can move every pair"
        )
        planning = f"robust, {planning}; the ambiguity {reach}"
    return [("Method", method), ("Planning", planning)]


def planned_value(result: Assessment) -> tuple[str, str]:
    """The name of `result.value`, and what it means."""
    noun, model = value_noun(result.mdp), "source" if result.estimate is None else "estimate"
    if result.case.ambiguity:
        return f"Worst-case {noun}", f"over the ambiguity around the {model}; the target may lie outside it"
    return f"{'Expected' if result.estimate is None else 'Estimated'} {noun}", f"in the {model}"


def certified_bound(result: Assessment) -> tuple[str, str, str]:
    """The name of the certificate's bound, its figure, and what it means."""
    assert result.certificate is not None
    name = f"Certified {'upper' if result.mdp.minimises else 'lower'} bound"
    if result.certificate.value is None:
        return name, "none", "the notes say why"
    confidence = f"{100 * result.certificate.confidence:.10g}%"
    return (
        name,
        number(result.certificate.value),
        f"on the {value_noun(result.mdp)} in the target, at {confidence} confidence",
    )


def value_rows(result: Assessment) -> Rows:
    """What the policy is worth at the initial distribution."""
    name, meaning = planned_value(result)
    rows = [(name, f"{number(result.value)}  ({meaning})")]
    if result.certificate is not None:
        name, figure, meaning = certified_bound(result)
        rows.append((name, f"{figure}  ({meaning})"))
        rows += [("" if at else "  assuming", text) for at, text in enumerate(result.certificate.assumptions)]
    return rows + truth_rows(result.truth, result.case)


def truth_rows(score: Score | None, case: Case) -> Rows:
    if score is None or case.truth is None:
        return []
    noun = value_noun(case.truth)
    rows = [(f"True {noun}", f"{number(score.value)}  ({against_optimum(score, case.truth)})")]
    if score.robust_value is not None:
        rows.append(
            (f"True worst-case {noun}", f"{number(score.robust_value)}  (optimum {number(score.robust_optimal_value)})")
        )
    if score.rollouts is not None:
        rows.append(("Real environment", f"mean return {score.rollouts}"))
    return rows


def against_optimum(score: Score, truth: MDP) -> str:
    text = f"optimum {number(score.optimal_value)}, regret {number(score.regret, 4)}"
    if truth.minimises and score.regret and score.optimal_value and score.optimal_value > 0:
        text += f", an excess of {number(100 * score.regret / score.optimal_value, 3)}%"
    return text
