"""The problem that estimation hands to a solver."""

from dataclasses import dataclass

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import ImpossibleDataError
from ibe_opt.mdp import MDP
from ibe_opt.models.box import block_bounds
from ibe_opt.models.side_information import Blocks

# ε: the weight of the center, which chooses among rows of equal likelihood.
TIE_BREAK = 1e-6
# An entry that keeps less than this share of its center holds only what the tie-break put there.
LEFTOVER = 1e-3


@dataclass(frozen=True, eq=False)
class Likelihood:
    """For each of `pairs`, maximise n·Σ f log q, less the blocks' penalties, over the blocks' sets.

    Ties go to the center p: the answer is the limit of using f + εp as ε → 0.

    Attributes
    ----------
    mdp
        Its kernel stores the support, and holds p.
    blocks
        Bound to `mdp`. A fast solver gets only blocks that apply to every one of `pairs`.
    pairs
        Ascending row numbers of active pairs.
    weights : one for each entry of the kernel
        f, which totals 1 in each of `pairs`. It is 0 wherever a built-in block alone forbids mass.
    samples : (S·A,)
        n, which matters only against a penalty and between pairs that share variables. It is 0 for a
        pair without data, whose f is then a default: such a pair has no say in shared variables.
    lower, upper : one for each entry of the kernel, or None
        The bounds that intervals and density ratios set, already known to hold a distribution.
    counts : one for each entry of the kernel, or None
        What was observed. Weight on an entry that was not is dropped if the blocks forbid it mass.
    """

    mdp: MDP
    blocks: Blocks
    pairs: Ints
    weights: Floats
    samples: Floats
    lower: Floats | None = None
    upper: Floats | None = None
    counts: Floats | None = None

    def observed(self, places: Ints) -> Bools:
        return (self.weights if self.counts is None else self.counts)[places] > 0


def impossible_data(
    mdp: MDP, entry: int, names: str, blocks: Blocks = (), *, is_linked: bool = False
) -> ImpossibleDataError:
    """The error for an observed entry of the kernel to which the blocks `names` allow no mass."""
    # Smoothing lifts the center's zeros, which changes nothing for a block that forbids the move outright.
    lifted = mdp.with_kernel(entries.with_data(mdp.kernel, mdp.kernel.data + 1e-3))
    is_outright = any((upper := block_bounds(lifted, block)[1]) is not None and upper[entry] == 0 for block in blocks)
    advice = "Loosen the bound." if mdp.kernel.data[entry] or is_outright else "Set `smoothing`, or loosen the bound."
    if is_linked and not entries.is_full(mdp.kernel):
        advice = "A linked pair may need that next state too: set `support: all`, or loosen the bound."
    return ImpossibleDataError(
        f"{mdp.describe(entries.row_of(mdp.kernel, entry))}: next state {mdp.states[mdp.kernel.indices[entry]]} "
        f"was observed, but {names} gives it probability 0. {advice} If such moves are errors in the log, "
        "`impossible: drop` leaves them out."
    )
