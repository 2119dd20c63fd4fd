"""Which program brings each block into a certificate, and why some cannot.

- *whole*: one region for all such blocks, built over every state;
- *priced*: flows, for blocks that state `move_costs`, which are exact over every state without building it;
- *listed*: a region for each block, over a short list of states. Only this needs a further assumption.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ibe_opt import limits
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError, MissingExtraError
from ibe_opt.models.assembly import Assembly
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import SideInformation
from ibe_opt.solvers.compiler.pairs import Compiler
from ibe_opt.solvers.dispatch import Unsuited
from ibe_opt.solvers.region import Solver
from ibe_opt.theory.certificate.cut import Cut, CutSets
from ibe_opt.theory.certificate.cut_flows import CutFlows
from ibe_opt.theory.certificate.cut_region import CutRegion
from ibe_opt.theory.certificate.support_checks import UNKNOWN_REWARDS, why_not_extensible
from ibe_opt.theory.certificate.unlisted_rewards import UnlistedRewards
from ibe_opt.theory.sample import with_states

# These cost about as much time and memory as that many variables of a region.
_REGION_ROW, _FLOW_ROW, _FLOW_SUCCESSOR, _FLOW_ORIGIN, _FLOW_ARC = 10, 200, 10, 30, 1 / 200
# The most arcs of a pair whose program is built to see how large it is.
_LARGEST_MEASURED = 100_000
# A short list adds at most this many of the worst states.
_MOST_LISTED = 64


class Unusable(Exception):
    """Says why a block can have no program."""


class Programs:
    """`cut_without` gives the cut without what the named blocks imply, and `guess` roughly each state's worth."""

    def __init__(
        self,
        cut_without: Callable[[Sequence[str]], Cut],
        guess: Callable[[], Floats],
        unlisted: UnlistedRewards,
        solvers: Sequence[Solver],
        jobs: int | None,
    ) -> None:
        self.cut_without, self.guess, self.unlisted, self.jobs = cut_without, guess, unlisted, jobs
        self.solvers = solvers
        if (cut := cut_without(())).sample.center.discount == 1 and cut.sample.center.horizon is None:
            # The least trace of mass on an exit changes whether the process ends.
            self.solvers = ["exact" if solver == "fast" else solver for solver in solvers]
        self.sample, self.mdp, self.leaks = cut.sample, cut.sample.center, cut.limits.rest > 0
        self.stored, self.everywhere = np.diff(cut.sample.kernel.indptr), np.arange(self.mdp.n_states)
        self.widths = np.where(self.leaks, self.mdp.n_states, self.stored).astype(np.float64)
        # Whether each block with a short list has a rest, and so needs the assumption.
        self.listed: dict[str, bool] = {}
        self._regions: dict[tuple[str, ...], CutSets] = {}

    def admit(self, name: str, block: SideInformation) -> None:
        """Raises `Unusable` unless the block can have a program."""
        if block.groups(self.mdp) is not None:
            raise Unusable("it links pairs, and the certificate bounds each pair alone")
        if block.n_parameters is not None:
            raise Unusable("a parametric family is not convex")
        limit, rows = limits.MAX_CERTIFICATE_VARIABLES, self._rows(block)
        pairs, size = self.sample.pairs[rows & self.leaks], self._whole_size(block)
        # A block that keeps the center's zeros has a rest only by smoothing, which listing more states would lose.
        is_smoothed = len(pairs) > 0 and np.any(block.enclosure(self.mdp).keeps_zeros)
        if not rows.any():
            return
        if block.says("move_costs"):
            size = min(size, self._priced_size(block))
            if size <= limit and not self.mdp.rewards.cover(self.mdp.active) and self._lacks_costs(block, pairs):
                raise Unusable(UNKNOWN_REWARDS)
        elif size <= limit and not is_smoothed:
            self._region({name: block}, self.everywhere, pairs)
        elif (size := (self.stored + _REGION_ROW)[rows].sum()) <= limit:
            self._region({name: block}, self.everywhere[:0] if is_smoothed else self._worst_states, pairs)
            self.listed[name] = bool(len(pairs))
        if size > limit:
            raise Unusable(f"its programs would take {size:,.0f} variables, over the limit of {limit:,}")

    def sets(self, blocks: Mapping[str, SideInformation]) -> Iterator[CutSets]:
        """For blocks that were admitted."""
        yield from (self._regions[name,] for name in blocks if name in self.listed)
        blocks = {name: block for name, block in blocks.items() if name not in self.listed and self._rows(block).any()}
        sizes = {name: self._whole_size(block) for name, block in blocks.items()}
        priced = {name: block for name, block in blocks.items() if block.says("move_costs")}
        movers = [name for name, block in priced.items() if self._reads_origins(block)]
        # One flow loses nothing by taking all the blocks. Otherwise they stay together for as long as they fit.
        is_one_flow = len(priced) == len(blocks) and len(movers) <= 1
        if not (is_one_flow and sum(map(self._priced_size, priced.values())) < sum(sizes.values())):
            priced = {name: block for name, block in priced.items() if sizes[name] > limits.MAX_CERTIFICATE_VARIABLES}
        if whole := {name: block for name, block in blocks.items() if name not in priced}:
            try:
                yield self._regions.get(tuple(whole)) or self._region(whole, self.everywhere)
            except Unusable:
                # Each block was admitted alone: by its flow, or else by a region of its own.
                priced = {name: block for name, block in blocks.items() if block.says("move_costs")}
                yield from (self._regions[name,] for name in whole if name not in priced)
        # Each block that moves mass by its own distances needs a flow of its own.
        for mover in [name for name in movers if name in priced] or list(priced)[:1]:
            names = [name for name in priced if name == mover or name not in movers]
            yield CutFlows(self.cut_without(names), [priced[name] for name in names])

    def _reads_origins(self, block: SideInformation) -> bool:
        state = self.sample.kernel.indices[:1]
        stated = block.move_costs(self.mdp, int(self.sample.pairs[0]), state.repeat(2), state)
        return stated is not None and stated[0].shape[1] > 1

    def _lacks_costs(self, block: SideInformation, pairs: Ints) -> bool:
        stated = (block.move_costs(self.mdp, pair, self.everywhere[:1], self.everywhere) for pair in pairs.tolist())
        return any(costs is not None and np.isnan(costs[0]).any() for costs in stated)

    def _rows(self, block: SideInformation) -> Bools:
        return block.applies(self.mdp)[self.sample.pairs]

    def _origins(self, block: SideInformation) -> Floats:
        return self.sample.total(self.sample.kernel.data > 0) * self._reads_origins(block)

    def _priced_size(self, block: SideInformation) -> float:
        origins = self._origins(block)
        sizes = _FLOW_SUCCESSOR * self.stored + _FLOW_ORIGIN * origins + _FLOW_ARC * self.widths * origins.clip(1)
        return float((sizes + _FLOW_ROW)[self._rows(block)].sum())

    def _whole_size(self, block: SideInformation) -> float:
        rows = np.flatnonzero(self._rows(block))
        widths, arcs = self.widths[rows], (self.widths * self._origins(block))[rows]
        size = widths.sum() + arcs.sum()
        if widths.sum() <= limits.MAX_CERTIFICATE_VARIABLES and 0 < arcs.max(initial=0) <= _LARGEST_MEASURED:
            # On a line or a sparse graph, far fewer arcs will do.
            longest = rows[[arcs.argmax()]]
            pair = self.sample.pairs[longest]
            wide = with_states(self.mdp, pair[self.leaks[longest]], self.everywhere)
            size = min(
                size, Compiler(wide, [block]).pieces(pair)[0].batch.shape[1] * widths.sum() / widths[arcs.argmax()]
            )
        return float(size + _REGION_ROW * len(rows))

    @cached_property
    def _worst_states(self) -> Ints:
        """The rest is valued as the worst state off the list, so the list ends at the last steep rise in value."""
        room = (limits.MAX_CERTIFICATE_VARIABLES - self.stored.sum()) / max(np.count_nonzero(self.leaks), 1)
        if not self.leaks.any() or room < 1:
            return self.everywhere[:0]
        arriving = self.guess() + self.unlisted.by_state
        worst = np.argsort(arriving, kind="stable")[: 1 + int(min(room, _MOST_LISTED))]
        rises = np.diff(arriving[worst], prepend=arriving[worst[0]])
        return np.sort(worst[: np.flatnonzero(rises > rises.max() / 4).max(initial=0)])

    def _region(self, blocks: Mapping[str, SideInformation], states: Ints, checked: Ints | None = None) -> CutSets:
        """By the first solver that suits. The pairs `checked` first show whether a lone block extends to `states`."""
        block, reasons = next(iter(blocks.values())), []
        for solver in self.solvers:
            try:
                if checked is not None and (reason := why_not_extensible(block, self.mdp, checked, states, solver)):
                    raise Unusable(reason)
                cut = self.cut_without(list(blocks))
                region = CutRegion(cut, list(blocks.values()), states, self.unlisted, solver, self.jobs)
            except (Unsuited, MissingExtraError) as error:
                reasons.append(f"no listed solver can prove its worst case ({_gist(error)})")
            except InputError as error:
                # A mistake that shows on the source's own successors is the user's to correct.
                assembly = Assembly(self.mdp, [block])
                for pair in self.sample.pairs[self._rows(block)].tolist():
                    assembly.feasible_set([Row(self.mdp, pair)])
                raise Unusable(
                    f"it gives no program over the states that the target may reach ({_gist(error)})"
                ) from error
            else:
                self._regions[tuple(blocks)] = region
                return region
        raise Unusable(reasons[0])


def _gist(error: Exception) -> str:
    return str(error).splitlines()[0].split(". ")[0].rstrip(".")
