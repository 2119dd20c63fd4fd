"""A certified bound on a policy's value in the target.

The policy is evaluated against the worst rows that the log and the side information leave open. Those rows hold
the target's, at every pair at once, with the stated confidence, so the policy may come from the same log.

>>> import ibe_opt as ibe
>>> source = ibe.MDP.from_arrays([[[1.0, 0.0]], [[0.0, 1.0]]], [[1.0], [0.0]], discount=0.9)
>>> counts = [[[500, 0]], [[0, 500]]]
>>> lower_bound(source, counts, [0, 0]).values.round(1)
array([9.3, 0. ])
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.arrays import Bools, Floats
from ibe_opt.data.expected_counts import ExpectedCounts
from ibe_opt.estimation.counts import aligned
from ibe_opt.estimation.problem import bound_to_source
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models.blocks import BUILT_IN, LowDimensional, Wasserstein
from ibe_opt.models.box import entry_bounds
from ibe_opt.models.side_information import SideInformation, block_names
from ibe_opt.parallel import worker_count
from ibe_opt.planning.accuracy import check_tolerance
from ibe_opt.policy import checked_policy, pairs_used
from ibe_opt.solvers.dispatch import solver_names
from ibe_opt.theory import floors, knowledge
from ibe_opt.theory.assured_rewards import assured_rewards
from ibe_opt.theory.checks import failure_probability
from ibe_opt.theory.confidence_sets import Limits, confidence_limits, state_ranks
from ibe_opt.theory.contradictions import findings
from ibe_opt.theory.credible_nature import CredibleNature
from ibe_opt.theory.program_sizes import pricing_pays
from ibe_opt.theory.sample import NoSampleError, Sample
from ibe_opt.theory.unlisted_rewards import unlisted_rewards

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Certificate:
    """With probability `confidence`, if the `assumptions` hold, the policy does at least this well in every state.

    `values` (S,) and `value`, at the initial distribution, are in the user's sign, so they bound costs from above.
    Both are None when no finite bound exists, and `notes` say why.
    """

    values: Floats | None
    value: float | None
    confidence: float
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]
    mdp: MDP = field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """One row a state: `lower_bound`, or `upper_bound` with costs."""
        import pandas as pd

        name = "upper_bound" if self.mdp.minimises else "lower_bound"
        return pd.DataFrame({"state": list(self.mdp.states), name: np.nan if self.values is None else self.values})


def lower_bound(
    source: MDP,
    counts: Any,
    policy: Any,
    side_information: Any = (),
    *,
    confidence: float = 0.95,
    support: Support = "possible",
    smoothing: float = 0.0,
    policy_from_log: bool = True,
    sequential: bool | None = None,
    solver: str | Sequence[str] = ("fast", "highs"),
    tolerance: float | None = None,
    jobs: int | None = None,
) -> Certificate:
    """Certify `policy`, given as to `evaluate`, in the target that `counts` came from.

    Parameters
    ----------
    side_information
        Blocks that the target satisfies, centred on the source. One that cannot be used soundly, or that the
        log contradicts, is left out, and the result says so.
    support, smoothing
        They set the blocks' center, as in `estimate`. The target may reach any state, whatever `support` is.
    policy_from_log
        False promises that the policy was chosen without seeing `counts`, which tightens the bound.
    sequential
        True keeps the bound valid however the log's length and choice of pairs depended on what it showed, as in
        episodes and panels. That is the default, unless several pairs all have the same number of samples.
    solver
        Without `highs`, the blocks that need linear programs are left out.
    tolerance
        How far below its exact value the bound may be left; by default that follows the size of the values.
        The solver's error never raises it.
    """
    check_mdp("source", source)
    failure = failure_probability(confidence)
    solvers = solver_names(solver, ("fast", "highs"))
    check_tolerance(tolerance)
    policy, cores = checked_policy(source, policy), worker_count(jobs)
    source, counts = aligned(source, counts)
    blocks = bound_to_source(side_information, source)
    try:
        everything = Sample.of(source, counts, blocks, support, smoothing)
    except NoSampleError as error:
        return Certificate(None, None, float(confidence), (), (f"Nothing is certified. {error}",), source)
    # A set that is empty whatever the log shows is a mistake in the input.
    entry_bounds(everything.center, blocks)
    assured = assured_rewards(everything.center, failure)
    sample = replace(everything.where(pairs_used(source, policy)), assured=assured.rewards)
    if not len(sample.pairs):
        return Certificate(np.zeros(source.n_states), 0.0, confidence, (), ("Every state is terminal.",), source)
    has_gaps = isinstance(counts, ExpectedCounts)
    if has_gaps:
        # How many of a pair's steps were observed depends on the data, whatever the caller believes.
        sequential = True
    elif sequential is None:
        sizes = everything.samples[source.active]
        sequential = len(sizes) == 1 or bool(np.ptp(sizes))
    # At discount 1 the argument for a given policy, which rests on a contraction, does not apply.
    is_given = not policy_from_log and (source.discount < 1 or source.horizon is not None)
    limits = confidence_limits(
        sample,
        np.log(assured.failure / (len(sample.pairs) if is_given else np.count_nonzero(source.active))),
        state_ranks(everything, use_log=not sequential),
        sequential=sequential,
        orderings=(source.horizon or 1) if is_given else None,
    )
    work = _Certification(sample, limits, dict(zip(block_names(blocks), blocks, strict=True)), smoothing)
    work.screen(everything, failure, may_program="highs" in solvers)
    values = work.values(policy, tolerance, cores)
    assumptions = [_sampling(sequential), *[_VISITS] * has_gaps, *[_GIVEN_POLICY] * is_given, *assured.assumptions]
    notes = [*assured.notes, *work.notes]
    if has_gaps:
        notes.append(
            f"The certificate rests on the {everything.counts.sum():,.0f} one-step transitions that were observed, "
            "not on those inferred for longer gaps."
        )
    value = None if values is None else float(source.initial @ values)
    return Certificate(values, value, float(confidence), (*assumptions, *work.assumptions()), tuple(notes), source)


_GIVEN_POLICY = "The policy was chosen without seeing this log."
_VISITS = (
    "When a visit took place, and whether follow-up went on after it, did not depend on what happened since the "
    "visit before."
)


def _sampling(sequential: bool) -> str:
    draws = "The target is a Markov decision process on the source's states, and the log holds its transitions"
    if sequential:
        return f"{draws}, none left out or repeated for where it led."
    return f"{draws}. Given how often each pair was tried, they are independent draws."


def _needs_program(block: SideInformation) -> bool:
    return type(block) not in knowledge.WITHOUT_PROGRAM and not isinstance(block, LowDimensional)


class _Certification:
    """Decides which blocks one certificate rests on, computes it, and keeps the account of both."""

    def __init__(self, sample: Sample, limits: Limits, blocks: dict[str, SideInformation], smoothing: float) -> None:
        self.sample, self.from_log, self.limits, self.smoothing = sample, limits, limits, smoothing
        self.blocks, self.unlisted = blocks, unlisted_rewards(sample)
        self.programmed: list[str] = []
        self.left_out: list[str] = []
        self.notes: list[str] = []

    def screen(self, everything: Sample, failure: float, *, may_program: bool) -> None:
        self._test(everything, failure, [name for name, block in self.blocks.items() if type(block) in BUILT_IN])
        self.limits = knowledge.narrowed(self.from_log, self.sample, list(self.blocks.values()), self.smoothing)
        # Custom blocks go first: once one is left out, the others may get the smaller, priced programs.
        for name, block in sorted(self.blocks.items(), key=lambda item: type(item[1]) in BUILT_IN):
            if type(block) in knowledge.WITHOUT_PROGRAM:
                continue
            if (reason := self._obstacle(block, may_program)) is None:
                self.programmed.append(name)
            elif type(block) is Wasserstein:
                self.notes.append(f"The certificate uses {name} only through the total variation it implies: {reason}.")
            else:
                self._leave_out(name, reason)
        # Testing a custom block builds a model for each pair, so it waits until the block is known to be of use.
        self._test(everything, failure, [name for name, block in self.blocks.items() if type(block) not in BUILT_IN])
        self.programmed = [name for name in self.programmed if name in self.blocks]

    def values(self, policy: Any, tolerance: float | None, cores: int) -> Floats | None:
        """In the user's sign."""
        mdp = self.sample.center
        try:
            if np.isneginf(self.unlisted.by_row[self.limits.rest > 0]).any():
                self.notes.append("Nothing is certified: the log does not rule out a transition of infinite cost.")
                return None
            values, gap = floors.floor(self._nature(cores), policy, tolerance)
        except knowledge.Conflict as conflict:
            assert self.blocks, "The confidence limits alone always hold the log's frequencies."
            for name in list(self.blocks):
                detail = f" {mdp.describe(conflict.pair)}: no row fits both the log and the side information."
                self._leave_out(name, "the log contradicts the side information as a whole", detail)
            self.limits, self.programmed = self.from_log, []
            return self.values(policy, tolerance, cores)
        except floors.Unbounded as unbounded:
            cause = "lasts too long for any bound to be proven"
            if unbounded.state is not None:
                cause = f"never ends after state {mdp.states[unbounded.state]}, so its value is unbounded"
            self.notes.append(
                f"Nothing is certified: at discount 1, the log does not rule out that the process {cause}. "
                "Log more of the policy's pairs, lower `discount` or set a `horizon`."
            )
            return None
        if gap > 2 * (tolerance or 0.0) + 1e-7 * np.abs(values).max() > 0:
            self.notes.append(f"The certificate holds, but may be up to {gap:.2g} looser than an exact solver's.")
        if unseen := np.count_nonzero(self.sample.samples == 0):
            self.notes.append(
                f"The log has no data for {unseen:,} of the {len(self.sample.pairs):,} pairs that the policy uses, "
                "so the certificate takes the worst there."
            )
        if (self.sample.counts % 1).any():
            self.notes.append("Some counts are not whole. The certificate reads them as numbers of draws, not weights.")
        if mdp.rewards.origin.unlisted is None and (guessed := np.count_nonzero(self._unassured())):
            self.notes.append(
                f"The certificate does not rely on the inferred rule for {guessed:,} transitions, and takes the worst "
                "there. If that rule holds, say so with `unlisted_rewards`."
            )
        return mdp.sign * values + 0.0

    def assumptions(self) -> list[str]:
        mdp, leaks = self.sample.center, self.limits.rest > 0
        kind, worst = ("cost", "more") if mdp.minimises else ("reward", "less")
        stated = []
        if (self.unlisted.assumed & leaks).any() or self._unassured().any():
            stated.append(
                f"A transition whose {kind} is not given has a {kind} of no {worst} than "
                f"{mdp.sign * self.unlisted.least + 0.0:g}, the worst of those that are."
            )
        center = "the smoothed source" if self.smoothing else "the source"
        for name, block in self.blocks.items():
            is_widened = type(block) not in BUILT_IN and leaks.any()
            reading = ", read with every state as a possible successor" if is_widened else ""
            stated.append(f"The target satisfies {name} around {center}{reading}.")
        return stated + self.left_out

    def _unassured(self) -> Bools:
        """The sample's entries whose reward is a guess."""
        sample = self.sample
        if sample.assured is None:
            return np.zeros(0, dtype=bool)
        return np.isnan(sample.assured.at(sample.spread(sample.pairs), sample.kernel.indices))

    def _test(self, everything: Sample, failure: float, names: list[str]) -> None:
        for finding in findings(everything, {name: self.blocks[name] for name in names}, failure, refit=False):
            if finding.block in self.blocks:
                self._leave_out(finding.block, "the log contradicts it", f" {finding}")

    def _obstacle(self, block: SideInformation, may_program: bool) -> str | None:
        if isinstance(block, LowDimensional):
            return "it is not linear"
        if block.groups(self.sample.center) is not None:
            return "it links pairs, and the certificate bounds each pair alone"
        if not may_program:
            return "it needs linear programs, and `solver` does not list `highs`"
        from ibe_opt.theory.row_programs import obstacle

        rivals = [other for other in self.blocks.values() if _needs_program(other)]
        return obstacle(block, self.sample, self.limits.rest > 0, priced=self._is_priced(rivals))

    def _is_priced(self, blocks: list[SideInformation]) -> bool:
        return pricing_pays(blocks, self.sample, self.limits.rest > 0)

    def _leave_out(self, name: str, reason: str, detail: str = "") -> None:
        del self.blocks[name]
        self.left_out.append(f"Not assumed: {name}, because {reason}.")
        self.notes.append(f"The certificate leaves out {name}, because {reason}.{detail}")

    def _nature(self, cores: int) -> CredibleNature:
        radius, programs = knowledge.radii(self.sample, list(self.blocks.values())), None
        if self.programmed:
            from ibe_opt.theory.priced_programs import PricedPrograms
            from ibe_opt.theory.row_programs import RowPrograms

            blocks = [self.blocks[name] for name in self.programmed]
            kind = PricedPrograms if self._is_priced(blocks) else RowPrograms
            programs = kind(self.sample, blocks, self.limits, radius)
        assured = replace(self.sample, center=self.sample.assured_model)
        return CredibleNature(assured, self.limits, radius, self.unlisted, programs, cores)
