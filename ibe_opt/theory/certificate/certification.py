"""Decides which blocks one certificate rests on, computes it, and records its assumptions and notes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ibe_opt.arrays import Bools, Floats
from ibe_opt.models import box
from ibe_opt.models.side_information import SideInformation
from ibe_opt.theory.certificate import value_bounds
from ibe_opt.theory.certificate.confidence_sets import Limits
from ibe_opt.theory.certificate.cut import Conflict, Cut
from ibe_opt.theory.certificate.nature import ConfidenceNature
from ibe_opt.theory.certificate.unlisted_rewards import unlisted_rewards
from ibe_opt.theory.contradictions import findings
from ibe_opt.theory.contradictions.test_statistics import is_described
from ibe_opt.theory.sample import Sample

if TYPE_CHECKING:
    from ibe_opt.theory.certificate.programs import Programs

_EVERY_STATE = ", read with every state as a possible successor"
_SHORT_LIST = (
    ", read over any list of successors that includes a pair's own, once the mass that the target sends elsewhere is "
    "added to some of those listed"
)


class Certification:
    """Call `screen`, which drops from `blocks` those that cannot be used, and then `values`."""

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
            from ibe_opt.theory.certificate.programs import Programs, Unusable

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
            nature = ConfidenceNature(self._cut(), self.unlisted, sets, self.cores)
            values, gap = value_bounds.value_bound(nature, self.policy, tolerance)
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
                nature = ConfidenceNature(self._cut(), self.unlisted, [], self.cores)
                return mdp.discount * value_bounds.value_bound(nature, self.policy, None).values
        return np.zeros(mdp.n_states)
