"""Counts that were inferred for steps that nobody observed, and so are no sample."""

from typing import Any

from scipy.sparse import csr_array

from ibe_opt.parts.logged import Counts


class ExpectedCounts(Counts):
    """(S·A, S): a panel's expected one-step counts. They serve to estimate, and never to bound or to test.

    Attributes
    ----------
    observed
        Whole counts of one-step transitions that were seen, chosen without regard to where they led. How many a pair
        has depends on the data. None in a matrix that was computed from this one.
    gaps
        The number of gaps between visits, which are the independent observations.
    """

    observed: csr_array | None = None
    gaps: int | None = None


def worth_of_a_count(counts: Any) -> float:
    """The independent observations that one of `counts`, in any form, stands for."""
    if not isinstance(counts, ExpectedCounts) or not counts.gaps:
        return 1.0
    return counts.gaps / max(float(counts.sum()), counts.gaps)


def sampled(counts: Any) -> Any:
    """The part of `counts`, in any form, that is a sample of the target's transitions."""
    if not isinstance(counts, ExpectedCounts):
        return counts
    return csr_array(counts.shape) if counts.observed is None else counts.observed
