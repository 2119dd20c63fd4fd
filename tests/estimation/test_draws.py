"""Posterior draws: their form, their spread, and that they keep to the blocks."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import ibe_opt as ibe
from benchmarks.suites_realistic import transfer
from ibe_opt.data.expected_counts import ExpectedCounts
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.errors import InputError


def rows_of(fit, n=200, seed=0):
    return np.array([draw.kernel.toarray() for draw in fit.draws(n, np.random.default_rng(seed))])


def coin(chance):
    return ibe.MDP.from_arrays([[[1 - chance, chance]], [[0, 1]]], [[1], [0]], discount=0.9)


def tosses(tails, heads):
    return np.array([[tails, heads], [0, 0]], dtype=float)[:, None]


class Cap(ibe.SideInformation):
    """The first successor has at most a fiftieth more than in the source."""

    builds = 0

    def build(self, block, q, row):
        import pyomo.environ as pyo

        Cap.builds += 1
        first = int(row.successors[0])
        block.cap = pyo.Constraint(expr=q[first] <= row.center[first] + 0.02)


def test_draws_are_seeded_models_on_the_estimates_entries_with_its_mean():
    run = transfer("wind", 0)
    fit = ibe.estimate(run.source, run.log(5), features=run.features)
    draws = list(fit.draws(400, np.random.default_rng(0)))
    assert all(np.array_equal(draw.kernel.indices, fit.mdp.kernel.indices) for draw in draws)
    data = np.array([draw.kernel.data for draw in draws])
    assert (data > 0).all()
    assert draws[0].kernel.sum(axis=1) == pytest.approx(1, abs=1e-12)
    assert np.abs(data.mean(axis=0) - fit.mdp.kernel.data).max() < 0.03
    assert np.array_equal(next(fit.draws(1, 0)).kernel.data, data[0])
    assert not np.array_equal(next(fit.draws(1, 1)).kernel.data, data[0])


def test_draws_are_made_one_at_a_time():
    assert isinstance(next(ibe.estimate(coin(0.5), None).draws(10**15, 0)), ibe.MDP)


def test_mle_has_no_draws():
    with pytest.raises(InputError, match="pooled"):
        ibe.estimate(coin(0.5), None, method="mle").draws(1, 0)


@pytest.mark.parametrize(("n", "rng", "name"), [(-1, 0, "`n`"), (1.5, 0, "`n`"), (1, "a", "`rng`")])
def test_bad_arguments_are_refused_at_once(n, rng, name):
    with pytest.raises(InputError, match=name):
        ibe.estimate(coin(0.5), None).draws(n, rng)


@pytest.mark.parametrize("before", [0.0, 0.1])
@pytest.mark.parametrize("scale", [10, 1000, 1e6])
def test_a_long_log_of_one_pair_gives_about_the_beta_posteriors_spread(scale, before):
    heads = rows_of(ibe.estimate(coin(before), tosses(4 * scale, 6 * scale)), 1000)[:, 0, 1]
    assert 0.85 < heads.std() / beta.std(6 * scale, 4 * scale) < 1.6
    assert heads.mean() == pytest.approx(0.6, abs=2 * beta.std(6 * scale, 4 * scale))


def test_a_long_log_settles_the_share_of_added_successors():
    run = transfer("taxi", 0)
    fit = ibe.estimate(run.source, simulate_counts(run.truth, np.random.default_rng(0), per_pair=10_000))
    # No share's standard error is above 0.005, and there are thousands of them.
    assert abs(next(fit.draws(1, 0)).kernel - fit.mdp.kernel).max() < 0.03


def test_an_empty_log_leaves_the_target_unsure():
    assert 0.1 < rows_of(ibe.estimate(coin(0.5), None))[:, 0, 1].std() < 0.4


@pytest.mark.parametrize("rare", [1e-4, 1e-9])
def test_draws_neither_erase_nor_inflate_a_rare_move(rare):
    heads = rows_of(ibe.estimate(coin(rare), tosses(20, 0)))[:, 0, 1]
    assert rare / 4 < np.median(heads) < 2 * rare
    assert heads.max() < 50 * rare


def test_terminal_rows_are_kept():
    run = transfer("health", 0)
    rows = rows_of(ibe.estimate(run.source, run.log(1)), 3)
    assert (rows[:, -4:] == run.source.kernel.toarray()[-4:]).all()


def test_intervals_of_the_value_cover_the_truth():
    errors = []
    for name in ("inventory", "maintenance", "local change", "meaningless coordinates"):
        for seed in range(100, 105):
            run = transfer(name, seed)
            fit = ibe.estimate(run.source, run.log(5), features=run.features)
            values = [ibe.evaluate(draw, run.baseline).value for draw in fit.draws(20, seed)]
            errors.append(abs(np.mean(values) - run.value(run.baseline)) / np.std(values, ddof=1))
    assert np.mean(np.array(errors) < 2.1) >= 0.8
    # Nor are they idly wide: a normal error's median is 0.67.
    assert np.median(errors) > 0.3


def test_draws_keep_to_a_ball_and_a_moment_together():
    run = transfer("queue", 0)
    source, blocks = run.source.kernel.toarray(), [ibe.TotalVariation(0.1), ibe.Moment(0.12, run.features)]
    rows = rows_of(ibe.estimate(run.source, run.log(5), blocks), 10)
    assert np.abs(rows - source).sum(axis=2).max() / 2 == pytest.approx(0.1, abs=1e-7)
    assert np.abs((rows - source) @ run.features).max() == pytest.approx(0.12, abs=1e-7)
    assert rows.std(axis=0).max() > 0.02


def test_draws_keep_to_a_block_that_links_pairs():
    run = transfer("maintenance", 0)
    rows = rows_of(ibe.estimate(run.source, run.log(5), [ibe.Monotone(list(range(25)))]), 4)
    below = rows.reshape(4, 25, 3, 25).cumsum(axis=3)
    assert np.diff(below, axis=1).max() < 1e-6
    assert rows.std(axis=0).max() > 0.02


def test_a_custom_block_holds_in_every_draw_and_is_built_for_the_first_only():
    run = transfer("queue", 0)
    draws, firsts = ibe.estimate(run.source, run.log(5), [Cap()]).draws(10, 0), run.source.kernel.indptr[:-1]
    next(draws)
    builds = Cap.builds
    excess = np.array([draw.kernel.data[firsts] - run.source.kernel.data[firsts] for draw in draws])
    assert excess.max() == pytest.approx(0.02, abs=1e-7)
    assert excess.min() < -0.05
    assert Cap.builds == builds


@pytest.mark.parametrize("samples", [1, 20])
def test_draws_of_a_shared_tilt_have_one_tilt_with_the_spread_of_its_information(samples):
    size = 200
    kernel = np.zeros((size, 1, size))
    kernel[:, 0, :2] = 0.5
    source = ibe.MDP.from_arrays(kernel, discount=0.9)
    counts = simulate_counts(source, np.random.default_rng(0), per_pair=samples)
    block = ibe.LowDimensional(np.arange(size) == 1, shared=True)
    draws = ibe.estimate(source, counts, [block]).draws(200, 0)
    heads = np.array([draw.kernel.data[1::2] for draw in draws])
    assert np.ptp(heads, axis=1).max() < 1e-9
    assert heads[:, 0].std() == pytest.approx(0.5 / np.sqrt(size * samples), rel=0.2)


def test_a_pair_with_its_own_tilt_and_no_samples_is_unsure():
    assert rows_of(ibe.estimate(coin(0.5), None, [ibe.LowDimensional([0, 1])]))[:, 0, 1].std() > 0.08


def test_counts_inferred_between_visits_are_worth_no_more_than_the_visits():
    source, rng = ibe.MDP.from_arrays([[[0.7, 0.3]], [[0.3, 0.7]]], discount=0.9), np.random.default_rng(0)
    panel = pd.DataFrame({"id": 0, "time": 20 * np.arange(51), "state": rng.integers(2, size=51)})
    counts = ibe.counts_from_panel(source, panel, step=1)
    assert isinstance(counts, ExpectedCounts)
    inferred, as_samples = (
        rows_of(ibe.estimate(source, c))[:, 0, 1].std() for c in (counts, counts.toarray()[:, None])
    )
    assert inferred > beta.std(0.3 * 50, 0.7 * 50) > 2 * as_samples
