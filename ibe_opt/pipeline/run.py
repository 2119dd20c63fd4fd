"""The steps of a case, each under the case's settings."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import planning, progress
from ibe_opt.arrays import Floats
from ibe_opt.case.model import Case
from ibe_opt.errors import IbeOptError, InputError, UnboundedError, check_choice
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import Blocks, SideInformation, bind_blocks
from ibe_opt.parallel import worker_count
from ibe_opt.parts.outcome_limits import without_chances
from ibe_opt.planning.best_case import Side
from ibe_opt.strictness import is_strict

if TYPE_CHECKING:
    from ibe_opt.decisions import Decision
    from ibe_opt.estimation import Estimate
    from ibe_opt.theory.certificate import Certificate
    from ibe_opt.theory.contradictions import Contradiction


@dataclass(frozen=True)
class Contradictions:
    """The bounds that the log contradicts beyond sampling noise, clearest first. A note says if the tests failed."""

    found: tuple[Contradiction, ...] = ()
    notes: tuple[str, ...] = ()

    def in_brief(self) -> tuple[str, ...]:
        more = f" `ibe-opt check` lists {len(self.found) - 1:,} more." if len(self.found) > 1 else ""
        return (f"{self.found[0]}{more}",) if self.found else self.notes


@dataclass(frozen=True, eq=False)
class Run:
    """A case and where to compute it. What needs no policy is computed once, on first use."""

    case: Case
    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.case, Case):
            raise InputError(f"`case` is a {type(self.case).__name__}. Give a Case, such as from load_case(path).")
        worker_count(self.jobs)
        check_choice("nature", self.case.nature, ("worst", "best", "both"))

    @property
    def nature(self) -> Side:
        """The case of the ambiguity that is planned for."""
        return "best" if self.case.nature == "best" and self.case.ambiguity else "worst"

    @property
    def estimation_options(self) -> dict[str, Any]:
        return {key: getattr(self.case, key) for key in ("method", "support", "unseen", "smoothing", "impossible")}

    @property
    def planning_options(self) -> dict[str, Any]:
        solver = self.case.solver
        options = {"highs_options": solver.highs_options, "ipopt_options": solver.ipopt_options}
        return {"support": self.case.support, "solver": solver.plan, **options}

    @property
    def solving_options(self) -> dict[str, Any]:
        """For a whole plan, where `planning_options` serve one backup too."""
        return {"tolerance": self.case.tolerance, "jobs": self.jobs, **self.planning_options}

    @cached_property
    def estimate(self) -> Estimate | None:
        """None without a `target`."""
        case = self.case
        if case.counts is None:
            return None
        if self.has_draws and is_strict() and _has_one_log_twice(case):
            raise InputError(
                "`target` has the same data as the `source`. Counted twice, they would give far too narrow intervals. "
                "Remove `target`: `compare` and `forecast` then draw their intervals from the source's own counts."
            )
        from ibe_opt.estimation import estimate

        return estimate(
            case.source,
            case.counts,
            case.side_information,
            features=case.features,
            solver=case.solver.estimate,
            ipopt_options=case.solver.ipopt_options,
            jobs=self.jobs,
            scheduler=self.scheduler,
            **self.estimation_options,
        )

    @property
    def mdp(self) -> MDP:
        """The model to plan in: the estimate, or the source without a `target`."""
        return self.case.source if self.estimate is None else self.estimate.mdp

    def check_chances(self) -> None:
        if not self.has_draws and (names := [name for name, given in self.case.limits.items() if given.get("chance")]):
            raise InputError(
                f"`limits.{names[0]}.chance` is a share of the draws, which need a `target`, `method: pooled` and "
                "`draws` above 0. Give those, or remove the chance."
            )

    @cached_property
    def target_plan(self) -> planning.Plan:
        self.check_chances()
        return self.limited_plan(self.mdp, self.ambiguity)

    @property
    def has_draws(self) -> bool:
        return self.case.counts is not None and self.case.method == "pooled" and self.case.draws != 0

    @property
    def draws_from_source(self) -> bool:
        """Whether comparisons and forecasts draw from the source's own counts, for want of a target."""
        case = self.case
        return case.counts is None and case.source_samples is not None and case.method == "pooled" and case.draws != 0

    @cached_property
    def decision(self) -> Decision | None:
        """None without draws."""
        return self.decide(self.estimate, self.ambiguity) if self.has_draws and self.estimate else None

    def decide(self, fit: Estimate, ambiguity: Blocks) -> Decision:
        from ibe_opt.decisions import DEFAULT_CAUTION, appraise, decide

        case = self.case
        if self.nature == "best" and not case.limits:
            # Caution has no place in a plan that counts on the best case.
            plan = self.plan(fit.mdp, ambiguity)
            return appraise(fit, plan.policy, plan, self.baseline, self.test_confidence, case.seed, case.draws)
        caution = DEFAULT_CAUTION if case.caution is None else case.caution
        options = {"limits": case.limits, "draws": case.draws, **self.solving_options}
        return decide(fit, ambiguity, self.baseline, caution, self.test_confidence, case.seed, **options)

    def appraisal(self, policy: Any, evaluation: planning.Evaluation) -> Decision | None:
        """The same figures for a given policy."""
        case = self.case
        if not self.has_draws or self.estimate is None:
            return None
        from ibe_opt.decisions import appraise

        return appraise(self.estimate, policy, evaluation, self.baseline, self.test_confidence, case.seed, case.draws)

    @property
    def chosen_plan(self) -> planning.Plan:
        """What `solve` returns: the decision's plan, or without draws the plain one."""
        return self.target_plan if self.decision is None else self.decision.plan

    @cached_property
    def baseline(self) -> Any:
        """The policy in use. None if the case gives none and the source has no optimal one."""
        if self.case.baseline is not None:
            return self.case.baseline
        if self.case.limits:
            # A source that cannot keep the limits is no reason to refuse a target that can.
            with suppress(InputError):
                return self.limited_plan(self.case.source).policy
        try:
            return self.source_plan.policy
        except UnboundedError:
            return None

    @cached_property
    def source_plan(self) -> planning.Plan:
        """The source's optimal policy, without ambiguity or limits."""
        return self.plan(self.case.source)

    @cached_property
    def ambiguity(self) -> Blocks:
        """The case's ambiguity. A set that measures by optimal values takes the source's, whatever it surrounds."""

        def on_source(block: SideInformation) -> SideInformation:
            values = cache(lambda: self.source_plan.relative_values)
            (bound,) = bind_blocks("ambiguity", block, self.case.source, values)
            return bound if values.cache_info().misses else block

        return tuple(map(on_source, self.case.ambiguity))

    @cached_property
    def contradictions(self) -> Contradictions:
        case = self.case
        if case.counts is None or not case.side_information:
            return Contradictions()
        from ibe_opt.theory.contradictions import contradictions

        try:
            with progress.task("Testing the bounds against the log"):
                found = contradictions(
                    case.source,
                    case.counts,
                    case.side_information,
                    confidence=self.test_confidence,
                    support=case.support,
                    smoothing=case.smoothing,
                    impossible=case.impossible,
                )
            return Contradictions(tuple(found))
        except IbeOptError as error:
            return Contradictions(notes=(f"The side information could not be tested against the log. {error}",))

    @property
    def test_confidence(self) -> float:
        """For tests and intervals, which need a level even where the case asks for no certificate."""
        return self.case.confidence or 0.95

    @property
    def case_notes(self) -> list[str]:
        """Whatever was rescaled, dropped or assumed while reading; a case built in Python has it in its source."""
        return list(dict.fromkeys([*self.case.source.notes, *self.case.notes]))

    @property
    def notes(self) -> list[str]:
        case = self.case
        notes = [*self.case_notes, *(self.estimate.notes if self.estimate else ())]
        if case.counts is None and case.side_information and case.confidence is None:
            notes.append("There is no `target` to estimate, so `side_information` is not used.")
        if (case.counts is None or case.method != "pooled") and (case.caution or case.draws):
            notes.append(
                "`caution` and `draws` are not used: they need a `target` and `method: pooled`."
                if case.source_samples is None
                else "Without a `target`, `caution` is not used, and `draws` serves only `compare` and `forecast`."
            )
        if self.nature == "best" and case.caution:
            notes.append("`caution` is not used under `nature: best`.")
        if case.limits and case.caution:
            notes.append("`caution` is not used under `limits`. To be surer of a limit, give it a `chance`.")
        if case.source.average and case.confidence is not None:
            notes.append("`confidence` sets only the intervals' level: there is no certificate under `average`.")
        elif case.limits and case.confidence is not None:
            notes.append("The certificate bounds the objective, and does not say that the `limits` are kept.")
        if case.ambiguity and case.source.outcomes:
            notes.append("The outcomes are those in the estimate, not in the worst or best case of the `ambiguity`.")
        if case.nature != "worst" and not case.ambiguity:
            notes.append("`nature` is not used: there is no `ambiguity` for it to choose from.")
        if self.scheduler is not None and (self.estimate is None or self.estimate.solver != "ipopt"):
            notes.append("`scheduler` is not used: only estimation by Ipopt runs on a cluster.")
        return notes

    def plan(self, mdp: MDP, ambiguity: Blocks = ()) -> planning.Plan:
        return planning.plan(mdp, ambiguity, nature=self.nature, **self.solving_options)

    def limited_plan(self, mdp: MDP, ambiguity: Blocks = ()) -> planning.Plan:
        """The same within the case's limits, which hold in `mdp` itself, whatever their `chance`."""
        limits = without_chances(self.case.limits)
        return planning.plan(mdp, ambiguity, limits=limits, nature=self.nature, **self.solving_options)

    def evaluate(self, mdp: MDP, policy: Any, ambiguity: Blocks = (), *, judging: bool = False) -> planning.Evaluation:
        """With `judging`, against the case's limits too."""
        limits = self.case.limits if judging else None
        return planning.evaluate(mdp, policy, ambiguity, limits=limits, nature=self.nature, **self.solving_options)

    def next_values(self, plan: planning.Plan) -> Floats:
        """(S,): the values that the first decision of `plan` looks ahead to."""
        horizon = plan.mdp.horizon
        if horizon is None:
            return plan.relative_values
        if horizon == 1:
            return np.zeros(plan.mdp.n_states)
        return self.evaluate(replace(plan.mdp, horizon=horizon - 1), plan.policy[1:], self.ambiguity).values

    def certificate(self, policy: Any, *, policy_from_log: bool = True) -> Certificate | None:
        """None without `confidence`, or where that has only the intervals to serve."""
        case = self.case
        if case.confidence is None or (case.source.average and self.has_draws):
            return None
        from ibe_opt.theory.certificate import lower_bound

        with progress.task("Certifying"):
            return lower_bound(
                case.source,
                csr_array(case.source.kernel.shape) if case.counts is None else case.counts,
                policy,
                case.side_information,
                confidence=case.confidence,
                support=case.support,
                smoothing=case.smoothing,
                impossible=case.impossible,
                policy_from_log=policy_from_log,
                solver=case.solver.plan,
                tolerance=case.tolerance,
                jobs=self.jobs,
            )

    @cached_property
    def true_plan(self) -> planning.Plan:
        assert self.case.truth is not None
        return self.limited_plan(self.case.truth)

    @cached_property
    def robust_true_plan(self) -> planning.Plan:
        assert self.case.truth is not None
        return self.plan(self.case.truth, self.ambiguity)


def _has_one_log_twice(case: Case) -> bool:
    source, target = (
        {key: value for key, value in (case.settings.get(side) or {}).items() if value is not None}
        for side in ("source", "target")
    )
    return bool(source) and source == target
