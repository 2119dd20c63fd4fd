"""One combination of the varied keys, ready to run every method on any seed's data."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.case.model import Case
from ibe_opt.errors import IbeOptError, ImpossibleDataError, InfeasibleError, InputError, SolverError, UnboundedError
from ibe_opt.estimation import Estimate
from ibe_opt.estimation.counts import aligned
from ibe_opt.experiments.journal import Record
from ibe_opt.experiments.method import Method, Trial
from ibe_opt.experiments.safe_improvement import Decide
from ibe_opt.experiments.sampling import Resampled, Simulated
from ibe_opt.experiments.scoring import Reference, Scorer, changed_decisions, model_scores
from ibe_opt.mdp import MDP
from ibe_opt.pipeline import Run
from ibe_opt.policy import checked_policy

# These depend on a run's data, so they end that run and not the study.
FAILURES = (ImpossibleDataError, InfeasibleError, UnboundedError, SolverError)


@dataclass(frozen=True, eq=False)
class PreparedMethod:
    """A method after `prepare`, under its label. `settings` describe it to the reader."""

    label: str
    method: Method
    oracle: bool
    kind: Literal["estimator", "baseline", "custom"]
    seeds: frozenset[int]
    settings: Mapping[str, Any]
    # The rows of a method that uses no data, once it has run in this process.
    cached_rows: list[Record] = field(default_factory=list)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except IbeOptError as error:
            raise type(error)(f"Method {self.label}: {error}") from error


@dataclass(frozen=True, eq=False)
class Setup:
    """What all methods share: the case without its side information, the data's origin, and the radii."""

    case: Case
    sampler: Simulated | Resampled
    references: Sequence[Reference]
    source_policy: Any
    has_data: bool


@dataclass(frozen=True, eq=False)
class Scenario:
    varied: Mapping[str, Any]
    setup: Setup
    methods: Sequence[PreparedMethod]

    def rows(self, size: int, seed: int) -> Iterator[Record]:
        """One for each method and radius."""
        counts, held_out = self.setup.sampler.draw(size, seed)
        scorer, methods = Scorer(self.setup.case), [each for each in self.methods if seed in each.seeds]
        for prepared, trial, shared in self.trials(counts, size, seed, methods):
            with prepared.named_in_errors():
                outcomes = prepared.cached_rows or list(self._outcomes(prepared.method, trial, scorer, held_out))
            if not prepared.method.uses_data and held_out is None:
                prepared.cached_rows[:] = outcomes
            for reference, outcome in zip(self.setup.references, outcomes, strict=True):
                yield shared | {"radius": reference.radius} | outcome

    def trials(
        self, counts: csr_array, size: int, seed: int, methods: Sequence[PreparedMethod]
    ) -> Iterator[tuple[PreparedMethod, Trial, Record]]:
        """What each method may see of these data, and the columns that name its run."""
        case = self.setup.case
        source, counts = aligned(case.source, counts)
        seen = replace(case, source=source, counts=counts, seed=seed)
        for prepared in methods:
            shown = seen if prepared.method.uses_data else replace(seen, source=case.source)
            shown = shown if prepared.oracle else replace(shown, truth=None)
            # What a user's method changes in place must not reach the next run.
            shown = _with_own_arrays(shown) if prepared.kind == "custom" else shown
            shared = {"method": prepared.label, **self.varied, "samples": size, "seed": seed}
            shared |= {"oracle": prepared.oracle or case.oracle, "transitions": float(counts.sum())}
            yield prepared, Trial(shown, np.random.default_rng([seed, 1])), shared

    def _outcomes(self, method: Method, trial: Trial, scorer: Scorer, held_out: csr_array | None) -> Iterator[Record]:
        case, start = self.setup.case, time.perf_counter()
        try:
            fitted = method.fit(trial)
        except FAILURES as error:
            yield from [failure(error)] * len(self.setup.references)
            return
        fitting = time.perf_counter() - start
        model, policy = model_or_policy(fitted, case.source)
        scores = {} if model is None else model_scores(model, case.truth, held_out)
        for reference in self.setup.references:
            outcome: Record = {"seconds": fitting, **scores}
            try:
                if model is not None:
                    start = time.perf_counter()
                    if isinstance(method, Decide):
                        plan = Run(method.case_for(trial.case)).decide(fitted, reference.ambiguity).plan
                    else:
                        plan = Run(case).limited_plan(model, method.ambiguity(reference.ambiguity))
                    outcome |= {"seconds": fitting + time.perf_counter() - start, "planned_value": float(plan.value)}
                    policy = plan.policy
                outcome |= self._changes(policy)
                outcome |= scorer.scores(policy, reference)
            except FAILURES as error:
                outcome |= failure(error)
            yield outcome

    def _changes(self, policy: Any) -> Record:
        case, before = self.setup.case, self.setup.source_policy
        if before is None:
            return {}
        states, old, new = changed_decisions(policy, before, case.source)
        listed = {"decisions": np.array([states, old, new]).tolist()} if case.truth is None else {}
        return {"policy_changes": len(states), **listed}


def failure(error: IbeOptError) -> Record:
    return {"error": str(error), "solver_failed": isinstance(error, SolverError)}


def _with_own_arrays(case: Case) -> Case:
    return replace(case, **deepcopy({key: getattr(case, key) for key in ("source", "counts", "truth", "features")}))


def model_or_policy(fitted: Any, source: MDP) -> tuple[MDP | None, Any]:
    if isinstance(fitted, Estimate):
        return fitted.mdp, None
    if not isinstance(fitted, MDP):
        if fitted is None:
            raise InputError("`fit` returned nothing. Return an MDP, an Estimate or a policy.")
        return None, checked_policy(source, getattr(fitted, "policy", fitted))
    if fitted.kernel.shape != source.kernel.shape or not np.array_equal(fitted.active, source.active):
        raise InputError(f"`fit` returned {fitted}. Give it the states and actions of `trial.source`.")
    # A user's method may have used `with_kernel`, which trusts what it is given.
    kernel = entries.as_matrix("kernel", fitted.kernel)
    totals = entries.reduce_rows(kernel, np.where(kernel.data >= 0, kernel.data, np.nan))
    if (wrong := fitted.active & ~(np.abs(totals - 1) <= 1e-9)).any():
        raise InputError(f"{source.describe(np.argmax(wrong))}: `fit` returned a row that is no distribution.")
    return fitted.with_kernel(kernel), None
