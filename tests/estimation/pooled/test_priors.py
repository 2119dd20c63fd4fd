"""The approximations inside the pooled estimator, against exact formulas and sampling."""

import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import binom, dirichlet_multinomial

from ibe_opt.estimation.pooled.mixture import SAMPLE_ROWS, mixture_weights, representatives
from ibe_opt.solvers.fast.pooled import spreads

ROWS = [
    ([0.5, 0.5], [1, 0]),
    ([0.9, 0.05, 0.05], [2, 3, 0]),
    ([0.4, 0.3, 0.2, 0.09, 0.01], [3, 9, 1, 5, 2]),
    ([0.3] + [0.01] * 70, [6, 1, 1] + [0] * 68),
]


def scored(mean, counts, prior):
    """One row's log-likelihood and posterior mean under one prior."""
    mean, counts, evidence = np.array(mean), np.array(counts, float), np.empty((1, spreads.PRIORS))
    row = (np.array([0, len(mean)], np.int32), mean, counts, np.zeros(1, np.int64), np.zeros(1, np.int32))
    log_weights = np.where(np.arange(spreads.PRIORS) == prior, 0.0, -1e3)[None]
    spreads.shrink(*row, log_weights, evidence, np.empty((2, 1)))
    spreads.shrink(*row, log_weights, evidence[:0], np.empty((2, 1)))
    return evidence[0, prior], mean


@pytest.mark.parametrize(("mean", "counts"), ROWS)
def test_dirichlet_priors_match_the_closed_form(mean, counts):
    n = sum(counts)
    orderings = gammaln(n + 1) - gammaln(np.add(counts, 1)).sum()
    for prior, strength in enumerate(spreads.STRENGTHS):
        evidence, posterior = scored(mean, counts, prior)
        alpha = strength * np.array(mean)
        assert evidence + orderings == pytest.approx(dirichlet_multinomial.logpmf(counts, alpha, n), abs=0.002)
        assert posterior == pytest.approx((alpha + counts) / (strength + n))


@pytest.mark.parametrize(("mean", "counts"), ROWS)
def test_priors_of_one_shape_match_sampling(mean, counts):
    rng = np.random.default_rng(0)
    for prior, shape in enumerate(spreads.SHAPES, len(spreads.STRENGTHS)):
        rows = rng.gamma(shape, size=(1_000_000 // len(mean), len(mean))) * mean
        rows /= rows.sum(axis=1, keepdims=True)
        likelihoods = np.exp(np.log(rows) @ counts)
        evidence, posterior = scored(mean, counts, prior)
        assert evidence == pytest.approx(np.log(likelihoods.mean()), abs=0.1)
        assert posterior == pytest.approx(likelihoods @ rows / likelihoods.sum(), abs=0.03)


def test_mixture_weights_recover_each_groups_shares():
    rng, chances = np.random.default_rng(0), np.array([0.1, 0.5, 0.9])
    shares, groups = np.array([[0.6, 0.25, 0.15], [0.0, 0.2, 0.8]]), np.repeat([0, 1], 2000)
    kinds = np.concatenate([rng.choice(3, 2000, p=row) for row in shares])
    evidence = binom.logpmf(rng.binomial(20, chances[kinds])[:, None], 20, chances)
    assert mixture_weights(evidence, np.full(4000, 20), np.ones(3), groups, 2) == pytest.approx(shares, abs=0.03)


def test_representatives_keep_the_shares_of_groups_and_of_equal_rows():
    rng = np.random.default_rng(0)
    prints, groups = rng.choice([0.0, 5.0, 1e30], 50_000, p=[0.7, 0.2, 0.1]), rng.integers(2, size=50_000)
    chosen = representatives(prints, groups)
    kinds = 3 * groups + np.unique(prints, return_inverse=True)[1]
    assert np.bincount(kinds[chosen]) == pytest.approx(np.bincount(kinds) * SAMPLE_ROWS / 50_000, abs=1)
