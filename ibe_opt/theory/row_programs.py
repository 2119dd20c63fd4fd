"""Linear programs that bring any linear block into a certificate.

A block says nothing of the states that `q` leaves out, so a row whose rest can hold mass is built over every state.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from ibe_opt import entries, progress
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError
from ibe_opt.limits import MAX_CERTIFICATE_VARIABLES
from ibe_opt.mdp import MDP
from ibe_opt.models.assembly import Assembly
from ibe_opt.models.blocks import BUILT_IN, TotalVariation, ValueAwareWasserstein
from ibe_opt.models.row import Row
from ibe_opt.models.side_information import Blocks, SideInformation
from ibe_opt.solvers import presolve
from ibe_opt.solvers.compiler.expressions import compile_model
from ibe_opt.solvers.highs import LinearProgram
from ibe_opt.solvers.program import Program
from ibe_opt.theory.confidence_sets import Limits
from ibe_opt.theory.knowledge import Conflict
from ibe_opt.theory.program_sizes import variables
from ibe_opt.theory.sample import Sample
from ibe_opt.theory.unlisted_rewards import with_every_state

# HiGHS solves to 1e-10; this share of the outcomes' span is taken off each optimum.
_INACCURACY = 1e-9


def obstacle(block: SideInformation, sample: Sample, leaks: Bools, *, priced: bool) -> str | None:
    """Why `block` cannot enter the programs of the sample's rows, of which `leaks` have a rest.

    `priced` programs are those of `priced_programs`.
    """
    if (size := variables(block, sample, leaks, priced=priced)) > MAX_CERTIFICATE_VARIABLES:
        return f"its linear programs would take {size:,.0f} variables, over the limit of {MAX_CERTIFICATE_VARIABLES:,}"
    applies = block.applies(sample.center)[sample.pairs]
    rows, leaks = sample.where(applies), leaks[applies]
    if type(block) is ValueAwareWasserstein and block.with_rewards and _lacks_rewards(rows.center, rows.pairs[leaks]):
        return "it places a successor by its reward, which the model does not give for every transition"
    if type(block) in BUILT_IN:
        return None
    wide = _widened(rows, leaks)
    as_stated, widened = Assembly(sample.center, [block]), Assembly(wide, [block])
    for pair, leak in zip(rows.pairs.tolist(), leaks.tolist(), strict=True):
        as_stated.feasible_set([Row(sample.center, pair)])
        try:
            narrow = _program(as_stated, pair)
            broad = _program(widened, pair) if leak else narrow
        except InputError as error:
            return f"it gives no linear program over all states ({str(error).splitlines()[0].rstrip('.')})"
        if narrow.terms or broad.terms:
            return "it is not linear"
        if leak and not _extends(broad, narrow, Row(sample.center, pair).successors, wide.n_states):
            return "its meaning depends on which successors are listed, so it says nothing of a target that has others"
    return None


class RowPrograms:
    """For each of `rows`, those that a block applies to, its set within the confidence limits."""

    def __init__(self, sample: Sample, blocks: Blocks, limits: Limits, radius: Floats) -> None:
        center = sample.center
        covered = np.logical_or.reduce([block.applies(center)[sample.pairs] for block in blocks])
        self.mdp = _widened(sample, covered & (limits.rest > 0))
        self.sample, self.pairs = sample, sample.pairs
        ball = np.ones(center.available.shape)
        ball.flat[sample.pairs] = radius
        assembly = Assembly(self.mdp, [*blocks, TotalVariation(ball)])
        self.rows: dict[int, LinearProgram] = {}
        with progress.task("Building the certificate's programs", int(covered.sum())) as advance:
            for row in np.flatnonzero(covered).tolist():
                program = _program(assembly, int(self.pairs[row]))
                self.rows[row] = LinearProgram(
                    _within(program, Row(self.mdp, int(self.pairs[row])).successors, sample, limits, row)
                )
                advance(1)

    def worst(self, row: int, worth: Floats) -> tuple[float, Ints, Floats]:
        """The least mean of reward + `worth`, rounded down, and the states and masses that attain it."""
        place = Row(self.mdp, int(self.pairs[row]))
        outcomes = self.sample.assured_rewards(place.pair, place.successors) + worth[place.successors]
        least, span = outcomes.min(), np.ptp(outcomes)
        costs = (outcomes - least) / (span or 1.0)
        if (solution := self.rows[row].minimise(costs)) is None:
            raise Conflict(place.pair)
        masses = np.maximum(solution[: len(costs)], 0.0)
        return float(least + span * (masses @ costs - _INACCURACY)), place.successors, masses / masses.sum()


def _lacks_rewards(mdp: MDP, pairs: Ints) -> bool:
    states = np.arange(mdp.n_states)
    return not all(np.isfinite(mdp.rewards.at(np.full(len(states), pair), states)).all() for pair in pairs)


def _widened(sample: Sample, leaks: Bools) -> MDP:
    pairs = np.zeros(sample.center.kernel.shape[0], dtype=bool)
    pairs[sample.pairs[leaks]] = True
    return with_every_state(sample.center, pairs)


def _program(assembly: Assembly, pair: int) -> Program:
    model, _ = assembly.feasible_set([Row(assembly.mdp, pair)])
    return presolve.scaled(compile_model(model, model.q.values()).program, len(model.q))[0]


def _extends(broad: Program, narrow: Program, successors: Ints, n_states: int) -> bool:
    """Whether the set over all states, in a few directions, reaches as far as the set over the successors."""
    others = np.setdiff1d(np.arange(n_states), successors)
    inner, outer = LinearProgram(narrow), LinearProgram(broad.with_fixed(others, 0.0))
    directions = np.random.default_rng(0).normal(size=(3, n_states))
    for costs in (*directions, *-directions):
        stated, extended = inner.minimise(costs[successors]), outer.minimise(costs)
        if stated is None:
            return True
        if extended is None or costs @ extended[:n_states] > costs[successors] @ stated[: len(successors)] + 1e-7:
            return False
    return True


def _within(program: Program, successors: Ints, sample: Sample, limits: Limits, row: int) -> Program:
    """`program`, with the row's limits on its entries, its groups and its rest."""
    part = slice(*sample.kernel.indptr[row : row + 2])
    stored = np.searchsorted(successors, sample.kernel.indices[part])
    lower, upper = program.lower.copy(), program.upper.copy()
    lower[stored] = np.maximum(lower[stored], limits.lower[part])
    upper[stored] = np.minimum(upper[stored], limits.upper[part])
    caps = np.append(limits.group_caps[row], limits.rest[row])
    sets = np.zeros((len(caps), len(successors)))
    sets[:-1, stored] = limits.group[part] <= np.arange(len(caps) - 1)[:, None]
    sets[-1] = 1.0
    sets[-1, stored] = 0.0
    added = sparse.csr_array(sets)
    added = entries.from_parts(added.data, added.indices, added.indptr, (len(caps), len(lower)))
    return replace(
        program,
        matrix=sparse.vstack([program.matrix, added], format="csr"),
        row_lower=np.append(program.row_lower, np.full(len(caps), -np.inf)),
        row_upper=np.append(program.row_upper, caps),
        lower=lower,
        upper=upper,
    )
