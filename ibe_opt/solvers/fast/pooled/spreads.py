"""How far a row lies from its mean m: the likelihood of its counts c, and its posterior, under each of several priors.

A row is q = w/Σw with independent gamma weights w of mean m. Two families set the weights' shapes:

- κ·m, which is the Dirichlet prior of strength κ. A rare successor may become common.
- One shape a for all: every probability is off by a similar factor. With u the root of
  Σ (a + c)·u·m/(a + u·m) = n, the posterior mean is close to those terms over n, and Laplace's method in log u
  gives the likelihood.

Likelihoods leave out the multinomial coefficient, which is the same under every prior. Under a Dirichlet prior, a
count below 1 has that share of one observation's log-likelihood, so that it fades out as it nears 0.
"""

import math

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.pooled import kernel, step

STRENGTHS = (1e6, 64.0, 16.0, 4.0, 1.0)
SHAPES = (24.0, 8.0, 3.0, 1.0)
PRIORS = len(STRENGTHS) + len(SHAPES)

_NEGLIGIBLE = 1e-9
# Means that are many orders of magnitude apart leave a plateau, which Laplace's method would take for endless.
_FLATTEST = 1e-3


@sized_by("mean")
@kernel
def shrink(
    indptr: Ints,
    mean: Floats,
    counts: Floats,
    rows: Ints,
    groups: Ints,
    log_weights: Floats,
    evidence: Floats,
    doubts: Floats,
) -> None:
    """Score or shrink `rows`, each of which has samples and several successors.

    If `evidence` (rows, PRIORS) has rows, write the log-likelihoods there. Otherwise replace `mean` by the posterior
    mean, under the mixture of priors that `log_weights` (groups, PRIORS) gives each row's group, and write `_doubts`
    in `doubts` (2, S·A).
    """
    widest = 0
    for row in rows:
        widest = max(widest, indptr[row + 1] - indptr[row])
    seen, posterior = np.empty(widest, np.int64), np.empty(widest)
    scores, roots = np.empty(PRIORS), np.empty(len(SHAPES))
    for place, row in enumerate(rows):
        m, c = mean[indptr[row] : indptr[row + 1]], counts[indptr[row] : indptr[row + 1]]
        n = _score(m, c, seen, scores, roots)
        if len(evidence):
            for prior in range(PRIORS):
                evidence[place, prior] = scores[prior]
        else:
            _to_shares(scores, log_weights[groups[row]])
            doubts[0, row], doubts[1, row] = _doubts(m, n, scores)
            _average(m, c, n, scores, roots, posterior)


@sized_by("mean")
@kernel
def prior_doubts(
    indptr: Ints, mean: Floats, groups: Ints, weights: Floats, doubts: Floats, start: int, stop: int
) -> None:
    """Write `_doubts` as if no row had samples."""
    for row in range(start, stop):
        doubts[0, row], doubts[1, row] = _doubts(mean[indptr[row] : indptr[row + 1]], 0.0, weights[groups[row]])


@step
def _score(m: Floats, c: Floats, seen: Ints, scores: Floats, roots: Floats) -> float:
    """Write each prior's log-likelihood and each shape's u, and return n."""
    n, observed = 0.0, 0
    for j in range(len(m)):
        seen[observed] = j
        observed += c[j] > 0
        n += c[j]
    distinct, once, as_drawn = 0.0, 0.0, 0.0
    for k in range(observed):
        log_mean, presence = math.log(m[seen[k]]), min(c[seen[k]], 1.0)
        distinct += presence
        once += presence * log_mean
        as_drawn += c[seen[k]] * log_mean
    for prior, strength in enumerate(STRENGTHS):
        score = once + distinct * math.log(strength) + _log_gamma(strength) - _log_gamma(strength + n)
        for k in range(observed):
            j = seen[k]
            if c[j] > 1:
                score += _log_gamma(strength * m[j] + c[j]) - _log_gamma(strength * m[j] + 1)
        scores[prior] = score
    u, stirling = n, (n - 0.5) * math.log(n) - n
    for index, a in enumerate(SHAPES):
        u, gain, curvature = _root(m, c, a, u)
        curvature = max(curvature, _FLATTEST * min(n, 1.0))
        score = as_drawn + n * math.log(u) - stirling - a * _log_growth(m, u / a)
        first, second = _log_gamma(a), math.log(a)
        for k in range(observed):
            j = seen[k]
            score += (second if c[j] == 1 else _log_gamma(a + c[j]) - first) - c[j] * math.log(a + u * m[j])
        # The last terms make Laplace's method exact for the Dirichlet prior of the same curvature.
        like = n * curvature / max(n - curvature, 1e-12 * n)
        score += gain - 0.5 * math.log(curvature) + _remainder(like) - _remainder(n + like)
        scores[len(STRENGTHS) + index], roots[index] = score, u
    return n


@step
def _root(m: Floats, c: Floats, a: float, u: float) -> tuple[float, float, float]:
    """Newton's method in log u. Returns u, what one more step would add to the log-likelihood, and its curvature."""
    gap = slope = change = 0.0
    for _ in range(100):
        gap = slope = 0.0
        for j in range(len(m)):
            inverse = 1 / (a + u * m[j])
            gap += (u * m[j] - c[j]) * inverse
            slope += (a + c[j]) * inverse * u * m[j] * inverse
        change = min(max(-gap / slope, -1.0), 1.0)
        if abs(change) < 0.01:
            break
        u *= (2 + change) / (2 - change)
    return u, -a * gap * change / 2, a * slope


@step
def _log_growth(m: Floats, rate: float) -> float:
    """Σ log(1 + rate·m), with one logarithm while the product, at most exp(rate), cannot overflow."""
    if rate < 700 or len(m) * math.log(rate + 1) < 700:
        product = 1.0
        for j in range(len(m)):
            product *= 1 + rate * m[j]
        return math.log(product)
    total = 0.0
    for j in range(len(m)):
        total += math.log1p(rate * m[j])
    return total


@step
def _to_shares(scores: Floats, log_weights: Floats) -> None:
    best, total = -np.inf, 0.0
    for prior in range(PRIORS):
        scores[prior] += log_weights[prior]
        best = max(best, scores[prior])
    for prior in range(PRIORS):
        scores[prior] = math.exp(scores[prior] - best)
        total += scores[prior]
    for prior in range(PRIORS):
        scores[prior] /= total


@step
def _average(m: Floats, c: Floats, n: float, shares: Floats, roots: Floats, posterior: Floats) -> None:
    on_counts = on_mean = total = 0.0
    for prior, strength in enumerate(STRENGTHS):
        on_counts += shares[prior] / (n + strength)
        on_mean += shares[prior] * strength / (n + strength)
    for j in range(len(m)):
        posterior[j] = on_counts * c[j] + on_mean * m[j]
    for index, a in enumerate(SHAPES):
        share, u = shares[len(STRENGTHS) + index], roots[index]
        if share > _NEGLIGIBLE:
            for j in range(len(m)):
                posterior[j] += share / n * (a + c[j]) * (u * m[j] / (a + u * m[j]))
    for j in range(len(m)):
        total += posterior[j]
    for j in range(len(m)):
        m[j] = posterior[j] / total


@step
def _doubts(m: Floats, n: float, shares: Floats) -> tuple[float, float]:
    """The posterior's variance as a share of one sample's, and the weight that its mean leaves to m."""
    squares = 1e-12
    for j in range(len(m)):
        squares += m[j] * m[j]
    variance = weight = 0.0
    for prior in range(PRIORS):
        strength = STRENGTHS[prior] if prior < len(STRENGTHS) else SHAPES[prior - len(STRENGTHS)] / squares
        part = shares[prior] / (1 + strength + n)
        variance += part
        weight += part * (1 + strength)
    return variance, weight


@step
def _log_gamma(x: float) -> float:
    """log Γ(x) less a constant, within 4e-4 from x = 1, at the cost of one logarithm."""
    return (x - 0.5) * math.log(x) - x + _remainder(x)


@step
def _remainder(x: float) -> float:
    """What Stirling's formula leaves of log Γ(x); exact at 1 and at infinity."""
    return 1 / (12 * x + 0.3363)
