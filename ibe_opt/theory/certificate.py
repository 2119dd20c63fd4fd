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
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.arrays import Bools, Floats
from ibe_opt.data.expected_counts import ExpectedCounts
from ibe_opt.display import Displayed
from ibe_opt.estimation.counts import aligned
from ibe_opt.estimation.impossible import Impossible, possible_counts
from ibe_opt.estimation.problem import bound_to_source
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models import box
from ibe_opt.models.side_information import SideInformation, block_names
from ibe_opt.parallel import worker_count
from ibe_opt.planning.accuracy import check_tolerance
from ibe_opt.policy import checked_policy, pairs_used
from ibe_opt.solvers.dispatch import solver_names
from ibe_opt.theory import value_bounds
from ibe_opt.theory.assured_rewards import assured_rewards
from ibe_opt.theory.checks import failure_probability
from ibe_opt.theory.confidence_sets import Limits, confidence_limits, state_ranks
from ibe_opt.theory.contradictions import findings
from ibe_opt.theory.credible_nature import CredibleNature
from ibe_opt.theory.cut import Conflict, Cut
from ibe_opt.theory.sample import NoSampleError, Sample
from ibe_opt.theory.test_statistics import is_described
from ibe_opt.theory.unlisted_rewards import unlisted_rewards

if TYPE_CHECKING:
    import pandas as pd

    from ibe_opt.theory.programs import Programs


@dataclass(frozen=True, eq=False)
class Certificate(Displayed):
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
    impossible: Impossible = "error",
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
    impossible
        `drop` leaves out the logged moves that the blocks forbid, as in `estimate`.
    policy_from_log
        False promises that the policy was chosen without seeing `counts`, which tightens the bound.
    sequential
        True keeps the bound valid however the log's length and choice of pairs depended on what it showed, as in
        episodes and panels. That is the default, unless several pairs all have the same number of samples.
    solver
        `fast`, `highs`, `ipopt` or a list: the first that can solve a block's programs.
    tolerance
        How far below its exact value the bound may be left; by default that follows the size of the values.
        The solver's error never raises it.
    """
    check_mdp("source", source)
    source.refuse_average("The certificate, which `confidence` asks for,")
    failure = failure_probability(confidence)
    solvers = solver_names(solver, ("fast", "highs", "ipopt"))
    check_tolerance(tolerance)
    policy, cores = checked_policy(source, policy), worker_count(jobs)
    source, counts = aligned(source, counts)
    blocks = bound_to_source(side_information, source)
    counts, dropped = possible_counts(source, counts, blocks, impossible, support=support, smoothing=smoothing)
    try:
        everything = Sample.of(source, counts, blocks, support, smoothing)
    except NoSampleError as error:
        return Certificate(None, None, float(confidence), (), (f"Nothing is certified. {error}",), source)
    # A set that is empty whatever the log shows is a mistake in the input.
    box.entry_bounds(everything.center, blocks)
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
    named = dict(zip(block_names(blocks), blocks, strict=True))
    work = _Certification(sample, limits, named, smoothing, policy, cores)
    work.screen(everything, failure, solvers)
    values = work.values(tolerance)
    assumptions = [_sampling(sequential), *[_VISITS] * has_gaps, *[_GIVEN_POLICY] * is_given, *assured.assumptions]
    assumptions += [_MISRECORDED] * len(dropped)
    notes = [*dropped, *assured.notes, *work.notes]
    if has_gaps:
        notes.append(
            f"The certificate rests on the {everything.counts.sum():,.0f} one-step transitions that were observed, "
            "not on those inferred for longer gaps."
        )
    value = None if values is None else float(source.initial @ values)
    return Certificate(values, value, float(confidence), (*assumptions, *work.assumptions()), tuple(notes), source)


_GIVEN_POLICY = "The policy was chosen without seeing this log."
_MISRECORDED = "The logged moves that the blocks forbid are errors of recording."
_EVERY_STATE = ", read with every state as a possible successor"
_SHORT_LIST = (
    ", read over any list of successors that includes a pair's own, once the mass that the target sends elsewhere is "
    "added to some of those listed"
)
_VISITS = (
    "When a visit took place, and whether follow-up went on after it, did not depend on what happened since the "
    "visit before."
)


def _sampling(sequential: bool) -> str:
    draws = "The target is a Markov decision process on the source's states, and the log holds its transitions"
    if sequential:
        return f"{draws}, none left out or repeated for where it led."
    return f"{draws}. Given how often each pair was tried, they are independent draws."


class _Certification:
    """Decides which blocks one certificate rests on, computes it, and keeps the account of both."""

    def __init__(
        self,
        sample: Sample,
        limits: Limits,
        blocks: dict[str, SideInformation],
        smoothing: float,
        policy: Any,
        cores: int,
    ) -> None:
        self.sample, self.from_log, self.blocks, self.smoothing = sample, limits, blocks, smoothing
        self.policy, self.cores, self.unlisted = policy, cores, unlisted_rewards(sample)
        self.radii = {name: box.radii(sample.center, [block])[sample.pairs] for name, block in blocks.items()}
        self.programs: Programs | None = None
        self.programmed: list[str] = []
        self.left_out: list[str] = []
        self.notes: list[str] = []

    def screen(self, everything: Sample, failure: float, solvers: list[Any]) -> None:
        mdp = self.sample.center
        enclosures = {name: block.enclosure(mdp) for name, block in self.blocks.items()}
        enclosed = [name for name, known in enclosures.items() if known.bounds_entries or known.radius is not None]
        # Testing any other block takes its programs, so it waits until the block is known to be of use.
        later = [name for name, block in self.blocks.items() if name not in enclosed and not is_described(block, mdp)]
        self._test(everything, failure, [name for name in self.blocks if name not in later])
        self._narrow()
        if wanted := [name for name in self.blocks if not enclosures[name].is_exact]:
            from ibe_opt.theory.programs import Programs, Unusable

            self.programs = Programs(self._cut, self._guess, self.unlisted, solvers, self.cores)
            for name in wanted:
                try:
                    self.programs.admit(name, self.blocks[name])
                    self.programmed.append(name)
                except Unusable as reason:
                    if name in enclosed:
                        self.notes.append(f"The certificate uses {name} only through the bounds it implies: {reason}.")
                    else:
                        self._leave_out(name, str(reason))
        self._test(everything, failure, [name for name in later if name in self.blocks])

    def values(self, tolerance: float | None) -> Floats | None:
        """In the user's sign."""
        mdp = self.sample.center
        try:
            if self._may_cost_infinitely():
                self.notes.append("Nothing is certified: the log does not rule out a transition of infinite cost.")
                return None
            programmed = {name: block for name, block in self.blocks.items() if name in self.programmed}
            sets = list(self.programs.sets(programmed)) if self.programs else []
            nature = CredibleNature(self._cut(), self.unlisted, sets, self.cores)
            values, gap = value_bounds.floor(nature, self.policy, tolerance)
        except Conflict as conflict:
            assert self.blocks, "The confidence limits alone always hold the log's frequencies."
            for name in list(self.blocks):
                detail = f" {mdp.describe(conflict.pair)}: no row fits both the log and the side information."
                self._leave_out(name, "the log contradicts the side information as a whole", detail)
            self._narrow()
            return self.values(tolerance)
        except value_bounds.Unbounded as unbounded:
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
        elif max((programs.gap for programs in sets), default=0.0) > 1e-6 * (
            np.abs(values).max() + nature.reward_scale
        ):
            self.notes.append("The certificate holds, but is looser than need be: some programs did not converge.")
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
        mdp, pairs, leaks = self.sample.center, self.sample.pairs, self.limits.rest > 0
        kind, worst = ("cost", "more") if mdp.minimises else ("reward", "less")
        stated = []
        if (self.unlisted.assumed & leaks).any() or self._unassured().any():
            stated.append(
                f"A transition whose {kind} is not given has a {kind} of no {worst} than "
                f"{mdp.sign * self.unlisted.least + 0.0:g}, the worst of those that are."
            )
        center = "the smoothed source" if self.smoothing else "the source"
        for name, block in self.blocks.items():
            reading = ""
            if self.programs and self.programs.listed.get(name):
                reading = _SHORT_LIST
            elif name in self.programmed and not block.says("move_costs") and leaks[block.applies(mdp)[pairs]].any():
                reading = _EVERY_STATE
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

    def _leave_out(self, name: str, reason: str, detail: str = "") -> None:
        del self.blocks[name]
        self.left_out.append(f"Not assumed: {name}, because {reason}.")
        self.notes.append(f"The certificate leaves out {name}, because {reason}.{detail}")

    def _narrow(self) -> None:
        """Keep the log's limits within the blocks' enclosures."""
        sample, limits, blocks = self.sample, self.from_log, list(self.blocks.values())
        floor, cap = box.entry_bounds(sample.center, blocks)
        self.limits = replace(
            limits,
            lower=limits.lower if floor is None else np.maximum(limits.lower, floor[sample.origin]),
            upper=limits.upper if cap is None else np.minimum(limits.upper, cap[sample.origin]),
            rest=np.minimum(limits.rest, box.unstored_mass(sample.center, blocks, self.smoothing)[sample.pairs]),
        )

    def _cut(self, without: Sequence[str] = ()) -> Cut:
        """A program has no use for the radius that its own blocks imply."""
        radii = [self.radii[name] for name in self.blocks if name not in without]
        return Cut(self.sample, self.limits, np.minimum.reduce([np.ones(len(self.sample.pairs)), *radii]))

    def _may_cost_infinitely(self) -> bool:
        return bool(np.isneginf(self.unlisted.by_row[self.limits.rest > 0]).any())

    def _guess(self) -> Floats:
        """What each state is worth on arrival, by the enclosures alone."""
        mdp = self.sample.center
        with suppress(Conflict, value_bounds.Unbounded):
            if not self._may_cost_infinitely():
                nature = CredibleNature(self._cut(), self.unlisted, [], self.cores)
                return mdp.discount * value_bounds.floor(nature, self.policy, None).values
        return np.zeros(mdp.n_states)
