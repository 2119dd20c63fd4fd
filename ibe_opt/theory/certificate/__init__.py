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

from ibe_opt.arrays import Floats
from ibe_opt.data.expected_counts import ExpectedCounts
from ibe_opt.display import Displayed
from ibe_opt.estimation.counts import aligned
from ibe_opt.estimation.impossible import Impossible, possible_counts
from ibe_opt.estimation.problem import bound_to_source
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models import box
from ibe_opt.models.side_information import by_name
from ibe_opt.parallel import worker_count
from ibe_opt.planning.accuracy import check_tolerance
from ibe_opt.policy import checked_policy, pairs_used
from ibe_opt.solvers.dispatch import solver_names
from ibe_opt.theory.certificate.assured_rewards import assured_rewards
from ibe_opt.theory.certificate.certification import Certification
from ibe_opt.theory.certificate.confidence_sets import confidence_limits, state_ranks
from ibe_opt.theory.checks import failure_probability
from ibe_opt.theory.sample import NoSampleError, Sample

if TYPE_CHECKING:
    import pandas as pd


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
    work = Certification(sample, limits, by_name(blocks), smoothing, policy, cores)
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
_VISITS = (
    "When a visit took place, and whether follow-up went on after it, did not depend on what happened since the "
    "visit before."
)


def _sampling(sequential: bool) -> str:
    draws = "The target is a Markov decision process on the source's states, and the log holds its transitions"
    if sequential:
        return f"{draws}, none left out or repeated for where it led."
    return f"{draws}. Given how often each pair was tried, they are independent draws."
