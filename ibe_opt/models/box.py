"""What blocks' enclosures say together: bounds on each entry of a kernel, on the rest, and on the distance moved."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.errors import InfeasibleError
from ibe_opt.mdp import MDP
from ibe_opt.models.parameters import Listed, by_entry, by_pair, caps, in_order, is_by_pair
from ibe_opt.models.side_information import Blocks, SideInformation

_ROUNDING = 1e-9


def with_required_successors(mdp: MDP, blocks: Blocks) -> MDP:
    """`mdp`, also storing the transitions to which a block gives mass by name."""
    for block in blocks:
        if (required := block.required_successors(mdp)) is not None:
            mdp = mdp.with_kernel(entries.widened(mdp.kernel, required))
    return mdp


def entry_bounds(mdp: MDP, blocks: Blocks) -> tuple[Floats | None, Floats | None]:
    """The lower and upper bounds that `blocks` imply for each entry; None if they imply none.

    Raises `InfeasibleError` for the first pair whose bounds hold no distribution.
    """
    lower: Floats | None = None
    upper: Floats | None = None
    names = set()
    for block in blocks:
        floor, cap = block_bounds(mdp, block)
        if cap is not None:
            upper = cap if upper is None else np.minimum(upper, cap)
            names.add(block.block_name())
        if floor is not None:
            lower = floor if lower is None else np.maximum(lower, floor)
    if upper is not None:
        _check_nonempty(mdp, lower, upper, " and ".join(sorted(names)))
    return lower, upper


def block_bounds(mdp: MDP, block: SideInformation) -> tuple[Floats | None, Floats | None]:
    """One block's bounds on each entry; 0 and 1 where it does not apply. There is a cap whenever there is a floor."""
    known, center = block.enclosure(mdp), mdp.kernel.data
    floor = None if known.lower is None else np.array(by_entry(known.lower, mdp))
    cap = None
    if known.upper is not None or floor is not None:
        cap = np.minimum(by_entry(1.0 if known.upper is None else known.upper, mdp), 1.0)
    if known.ratio is not None:
        own = caps(by_entry(known.ratio, mdp), center)
        cap = own if cap is None else np.minimum(cap, own)
    if np.any(known.keeps_zeros) and not center.all():
        cap = np.where((center == 0) & (by_entry(known.keeps_zeros, mdp) > 0), 0.0, 1.0 if cap is None else cap)
    if cap is not None and not (applies := block.applies(mdp)).all():
        exempt = entries.spread(mdp.kernel, ~applies)
        cap[exempt] = 1.0
        if floor is not None:
            floor[exempt] = 0.0
    return floor, cap


def radii(mdp: MDP, blocks: Blocks, *, stored_only: bool = False) -> Floats:
    """(S·A,): the most total variation from the center; 1 where no block implies any.

    With `stored_only`, for rows that keep to the stored successors.
    """
    least = np.ones(len(mdp.active))
    for block in blocks:
        known = block.enclosure(mdp)
        for radius in (known.radius, known.stored_radius if stored_only else None):
            if radius is not None:
                own = by_pair(radius() if callable(radius) else radius, mdp)
                least = np.where(block.applies(mdp), np.minimum(least, own), least)
    return least


def unstored_mass(mdp: MDP, blocks: Blocks, smoothing: float = 0.0) -> Floats:
    """(S·A,): the most that entry bounds allow on the states that a row does not store, together.

    `smoothing` would have given its share to any other state that a log had shown.
    """
    most = np.ones(len(mdp.active))
    for block in blocks:
        known, own = block.enclosure(mdp), np.ones(len(most))
        if known.upper is not None:
            own = _over_unstored(mdp, known.upper, np.add)
        if known.ratio is not None:
            ratio = _over_unstored(mdp, known.ratio, np.maximum)
            own = np.minimum(own, np.where(np.isinf(ratio), 1.0, np.minimum(ratio, 1e300) * smoothing))
        if not smoothing:
            own = own * (by_pair(known.keeps_zeros, mdp) == 0)
        most = np.where(block.applies(mdp), np.minimum(most, own), most)
    return most


def _over_unstored(mdp: MDP, bound: Any, operation: np.ufunc) -> Floats:
    """The sum or the maximum of a bound by transition, over the states that each row does not store."""
    kernel, bound = mdp.kernel, in_order(bound, mdp)
    if is_by_pair(bound, mdp):
        named, elsewhere = csr_array(kernel.shape), by_pair(bound, mdp)
    elif isinstance(bound, Listed):
        named, elsewhere = bound.matrix, by_pair(bound.elsewhere, mdp)
    else:
        named, elsewhere = csr_array(np.reshape(bound, kernel.shape)), by_pair(0.0, mdp)
    beyond = entries.positions(kernel, entries.entry_rows(named), named.indices) < 0
    unnamed = mdp.n_states - np.diff(kernel.indptr) - entries.reduce_rows(named, beyond)
    others = np.where(unnamed > 0, elsewhere, 0.0) * (unnamed if operation is np.add else 1)
    return operation(entries.reduce_rows(named, np.where(beyond, named.data, 0.0), operation), others)


def _check_nonempty(mdp: MDP, lower: Floats | None, upper: Floats, names: str) -> None:
    def refuse(pair: int, problem: str) -> InfeasibleError:
        return InfeasibleError(f"{mdp.describe(pair)}: no distribution satisfies {names}: {problem}. Loosen them.")

    totals = entries.reduce_rows(mdp.kernel, upper, empty=1.0)
    if totals[pair := int(np.argmin(totals))] < 1 - _ROUNDING:
        raise refuse(pair, f"the upper bounds total {totals[pair]:.10g}, less than 1")
    if lower is None:
        return
    totals = entries.reduce_rows(mdp.kernel, lower)
    if totals[pair := int(np.argmax(totals))] > 1 + _ROUNDING:
        raise refuse(pair, f"the lower bounds total {totals[pair]:.10g}, more than 1")
    if (crossed := lower > upper + _ROUNDING).any():
        entry = int(np.argmax(crossed))
        label = mdp.states[mdp.kernel.indices[entry]]
        raise refuse(
            entries.row_of(mdp.kernel, entry),
            f"the bounds on next state {label} run from {lower[entry]:.10g} down to {upper[entry]:.10g}",
        )
