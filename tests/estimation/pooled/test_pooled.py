import numpy as np
import pytest
from scipy.sparse import csr_array

import ibe_opt as ibe
from benchmarks import suites
from ibe_opt import entries
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.environments.synthetic import garnet

SHIFTS = suites.VARIED | suites.UNRELATED | suites.AWKWARD


def logged(name, per_pair, seed=0):
    rng = np.random.default_rng(seed)
    source, truth = SHIFTS[name](rng)
    return source, truth, simulate_counts(truth, rng, per_pair=per_pair)


def fitted(source, counts, **options):
    return ibe.estimate(source, counts, **options).mdp.kernel.toarray()


def error(source, truth, counts, **options):
    return np.square(fitted(source, counts, **options) - truth.kernel.toarray()).sum()


def one_row(row, counts, **options):
    """The estimate of a single uncertain pair; the other states absorb."""
    kernel, log = np.eye(len(row)), np.zeros((len(row), len(row)))
    kernel[0], log[0] = row, counts
    return fitted(ibe.MDP.from_arrays(kernel[:, None], discount=0.9), log[:, None], **options)[0]


def test_an_empty_log_returns_the_source_exactly():
    source, _, counts = logged("noisy", 0)
    assert np.array_equal(fitted(source, counts), source.kernel.toarray())


@pytest.mark.parametrize("scale", [0.5, 20, 1e9])
def test_a_log_equal_to_the_source_returns_it(scale):
    source = logged("windy grid", 0)[0]
    assert fitted(source, source.kernel * scale) == pytest.approx(source.kernel.toarray(), abs=1e-9)


def test_one_pair_moves_from_the_source_to_its_frequencies():
    shares = [one_row([0.2, 0.8], [9 * scale, scale])[0] for scale in (0.1, 1, 10, 100, 1e4, 1e13)]
    assert 0.2 < shares[0] < 0.6
    assert np.all(np.diff(shares) > 0)
    assert shares[-2:] == pytest.approx([0.9, 0.9], abs=1e-4)


@pytest.mark.parametrize("rare", [0.0, 5e-324, 1e-100, 1e-9, 1e-3])
def test_a_successor_thought_rare_can_turn_out_common(rare):
    row = [0.5, 0.5 - rare, rare]
    assert 0 < one_row(row, [5, 5, 1])[2] < 0.15
    # Within two standard errors of the frequencies.
    assert one_row(row, [100, 100, 800]) == pytest.approx([0.1, 0.1, 0.8], abs=0.025)
    assert one_row(row, [0, 0, 1e12]) == pytest.approx([0, 0, 1], abs=1e-9)


@pytest.mark.parametrize("name", ["noisy", "redrawn", "drifting", "windy grid", "unrelated", "deterministic grid"])
def test_huge_counts_give_the_frequencies(name):
    source, truth, counts = logged(name, 10**10)
    assert np.abs(fitted(source, counts) - truth.kernel.toarray()).max() < 1e-4


def test_one_changed_pair_among_many_unchanged_is_found():
    source = logged("unchanged", 0)[0]
    rows = source.kernel.toarray()
    rows[7, rows[7] > 0] = rows[7, rows[7] > 0][::-1]
    assert np.abs(fitted(source, csr_array(rows * 300)) - rows).max() < 0.02


@pytest.mark.parametrize("name", ["drifting", "deterministic grid"])
def test_support_all_gives_nothing_to_states_to_which_nothing_points(name):
    source, _, counts = logged(name, 3)
    everywhere = fitted(source, counts, support="all")
    siblings = source.kernel.toarray().reshape(source.n_states, 4, -1).sum(axis=1) + np.eye(source.n_states)
    near = siblings.repeat(4, axis=0) * (name == "deterministic grid")
    assert not everywhere[(source.kernel + counts).toarray() + near == 0].any()
    assert everywhere == pytest.approx(fitted(source, counts), abs=1e-9)


def test_listed_zeros_get_mass_only_if_the_log_reaches_some():
    sure, slippery = (
        ibe.MDP.from_gymnasium("FrozenLake8x8-v1", discount=0.99, kwargs={"success_rate": rate}) for rate in (1.0, 0.6)
    )
    rng = np.random.default_rng(0)
    assert np.array_equal(fitted(sure, simulate_counts(sure, rng, total=200)), sure.kernel.toarray())
    # Most pairs never slip in so short a log, and over a third are not visited.
    estimate = fitted(sure, simulate_counts(slippery, rng, total=200))
    assert np.abs(estimate - slippery.kernel.toarray()).max(axis=1).mean() < 0.07


def test_smoothing_does_not_make_observed_successors_look_known():
    source, truth, counts = logged("drifting", 2)
    assert error(source, truth, counts, smoothing=1e-3) == pytest.approx(error(source, truth, counts), rel=0.02)


@pytest.mark.parametrize(
    ("name", "gain"),
    [
        ("unrelated", 1),
        ("deterministic grid", 1.3),
        ("deterministic garnet", 1.3),
        ("noisy", 3),
        ("drifting", 3),
        ("redrawn", 4),
        ("windy grid", 5),
        ("by next state", 5),
        ("by action", 15),
        ("bin edges", 40),
        ("unchanged", 80),
    ],
)
def test_the_squared_error_is_a_fraction_of_the_frequencies(name, gain):
    run = logged(name, 5)
    assert error(*run) < error(*run, method="mle") / gain


def test_unvisited_pairs_learn_the_shift_of_the_others():
    source, truth, counts = logged("bin edges", 10)
    counts = csr_array(counts.toarray() * (np.arange(200) < 100)[:, None])
    assert np.abs(fitted(source, counts) - truth.kernel.toarray())[100:].max() < 0.08


def test_a_change_in_staying_put_is_learnt():
    rng = np.random.default_rng(0)
    staying = garnet(200, 1, 4, rng).with_kernel(entries.as_matrix("kernel", np.eye(200)))
    source = suites.blended(garnet(200, 1, 4, rng), staying, rng.uniform(0.1, 0.4, 200))
    loops = source.kernel.indices == entries.entry_rows(source.kernel)
    truth = suites.reweighted(source, source.kernel.data * np.where(loops, 4, 1))
    estimate = fitted(source, simulate_counts(truth, rng, per_pair=2))
    assert np.abs(estimate.diagonal() - truth.kernel.diagonal()).mean() < 0.07


@pytest.mark.parametrize(("states", "wobble"), [(50, 0.5), (3000, 0.5), (3000, 0.0)])
def test_renumbering_states_changes_nothing(states, wobble):
    # 3,000 states have more rows than the shared parameters are learnt from; without wobble, many are equal.
    rng = np.random.default_rng(1)
    source = garnet(states, 3, 4, rng)
    source = suites.reweighted(source, np.tile([1.0, 2, 3, 4], 3 * states) * rng.lognormal(0, wobble, 12 * states))
    truth = suites.blended(suites.reweighted(source, source.kernel.data**2), garnet(states, 3, 2, rng), 0.2)
    counts, order = simulate_counts(truth, rng, total=12 * states), rng.permutation(states)

    def renumbered(matrix):
        return matrix[(3 * order[:, None] + np.arange(3)).ravel()][:, order]

    rewards, features = source.expected_rewards.reshape(states, 3), rng.integers(9, size=(states, 2))
    other = ibe.MDP.from_arrays(renumbered(source.kernel), rewards[order], discount=source.discount)
    first = ibe.estimate(source, counts, features=features).mdp.kernel
    second = ibe.estimate(other, renumbered(counts), features=features[order]).mdp.kernel
    assert abs(renumbered(first) - second).max() < 1e-9


def test_the_number_of_threads_changes_nothing():
    rng = np.random.default_rng(0)
    source = garnet(3001, 3, 12, rng)
    counts = simulate_counts(suites.reweighted(source, source.kernel.data**2), rng, per_pair=3)
    one, two = (ibe.estimate(source, counts, jobs=jobs).mdp.kernel.data for jobs in (1, 2))
    assert np.array_equal(one, two)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_odd_models_and_logs_give_distributions_that_allow_what_was_seen(seed):
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(1, 9), rng.choice([1, 2, 40])
    shape = (states * actions, states)
    kernel = rng.random(shape) ** rng.choice([1, 30, 300]) * (rng.random(shape) < rng.random())
    kernel[np.arange(len(kernel)), rng.integers(states, size=len(kernel))] += 1e-3
    kernel /= kernel.sum(axis=1, keepdims=True)
    kernel[(rng.random(len(kernel)) < 0.2) & (np.arange(len(kernel)) % actions > 0)] = 0
    matrix = csr_array(kernel)
    if seed % 2:
        matrix = entries.widened(matrix, csr_array((rng.random(shape) < 0.3) * kernel.any(axis=1)[:, None]))
    source = ibe.MDP.from_arrays(matrix, discount=0.9, terminal=list(range(1, states))[: rng.integers(2)])
    counts = rng.poisson(rng.choice([0.05, 1, 5]), shape) * source.active[:, None]
    counts = counts * rng.choice([1, 1e-9, 0.3, 1e6, 1e300], size=(len(counts), 1) if seed % 3 else 1)
    estimate = fitted(source, counts, smoothing=rng.choice([0, 0, 0.1]), support=rng.choice(["possible", "all"]))
    assert (estimate >= 0).all()
    assert (estimate[counts > 0] > 0).all()
    assert estimate[source.active].sum(axis=1) == pytest.approx(1, abs=1e-12)
    assert np.array_equal(estimate[~source.active], source.kernel.toarray()[~source.active])
    rewards, features = (
        rng.normal(size=(states, actions)) * rng.choice([1e-300, 1e300]),
        rng.integers(3, size=(states, 8)),
    )
    source = ibe.MDP.from_arrays(matrix, rewards, discount=0.9, terminal=source.terminal)
    fit = ibe.estimate(source, counts, features=features[:, : 1 + seed % 8])
    for model in (fit.mdp, *fit.draws(2, seed)):
        assert (model.kernel.data >= 0).all()
        assert model.kernel.sum(axis=1)[source.active] == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("name", ["noisy", "drifting", "windy grid", "deterministic grid", "unchanged"])
def test_fractional_counts_fade_out_as_they_near_zero(name):
    source, _, counts = logged(name, 5)
    counts = counts.toarray()
    assert fitted(source, counts + 1e-9 * source.active[:, None]) == pytest.approx(fitted(source, counts), abs=0.01)
    assert fitted(source, counts * 1e-9) == pytest.approx(source.kernel.toarray(), abs=1e-6)


def test_a_thousandth_of_a_new_transition_gets_less_than_a_thousandth():
    source, _, counts = logged("drifting", 10)
    counts = counts.toarray()
    faint = (np.arange(50) == 0) & (counts + source.kernel.toarray() == 0)
    assert 0 < fitted(source, counts + 1e-3 * faint)[faint].max() < 1e-3


@pytest.mark.parametrize("scale", [1e-9, -1, 1e9])
def test_the_rewards_unit_changes_nothing(scale):
    source, _, counts = logged("drifting", 5)
    rewards = np.random.default_rng(0).random((source.n_states, source.n_actions))
    plain, scaled = (ibe.MDP.from_arrays(source.kernel, rewards * unit, discount=0.9) for unit in (1, scale))
    assert np.array_equal(fitted(scaled, counts), fitted(plain, counts))
