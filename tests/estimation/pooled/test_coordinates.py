"""What the states' coordinates add, and which successors the log may point to."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import ibe_opt as ibe
from benchmarks.suites_realistic import transfer
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.environments.synthetic import kernel_from_rows, slippery_grid
from ibe_opt.errors import InputError

SIZE = 60
PLACES = np.arange(SIZE)[:, None]


def fitted(source, counts, *blocks, **options):
    return ibe.estimate(source, counts, *blocks, **options).mdp.kernel.toarray()


def error(run, log, features):
    return np.square(fitted(run.source, run.log(log), features=features) - run.truth.kernel.toarray()).sum()


def conveyor(*chances, rewards=None):
    """One action, which advances 1, 2, ... places."""
    successors = np.minimum(PLACES + 1 + np.arange(len(chances)), SIZE - 1)
    kernel = kernel_from_rows(successors, np.tile(chances, (SIZE, 1)), SIZE)
    return ibe.MDP.from_arrays(kernel, rewards, discount=0.9)


def on_even_states(truth, samples=10):
    return simulate_counts(truth, np.random.default_rng(0), per_pair=samples, rewards=False).toarray() * (
        1 - PLACES % 2
    )


def workshop(skip, failure=0.0):
    """On a ring, `run` skips a state or fails, and `guarded` advances. In the target, `guarded` may do either."""
    kernel = np.zeros((SIZE + 1, 2, SIZE + 1))
    for state in range(SIZE):
        kernel[state, 0, [(state + 2) % SIZE, SIZE]] = 0.8, 0.2
        kernel[state, 1, [(state + 1) % SIZE, (state + 2) % SIZE, SIZE]] = 1 - skip - failure, skip, failure
    kernel[SIZE, :, 0] = 1
    return kernel


@pytest.mark.parametrize("name", ["inventory", "wind", "cartpole"])
def test_coordinates_cut_the_error(name):
    run = transfer(name, 0)
    assert error(run, 5, run.features) < 0.8 * error(run, 5, None)


@pytest.mark.parametrize("columns", [1, 3, 20])
@pytest.mark.parametrize("name", ["meaningless coordinates", "wind"])
def test_meaningless_coordinates_cost_little(name, columns):
    run = transfer(name, 0)
    noise = np.random.default_rng(0).normal(size=(run.source.n_states, columns))
    assert error(run, 5, noise) < 1.07 * error(run, 5, None)


def test_the_units_of_coordinates_and_constant_columns_change_nothing():
    run = transfer("wind", 0)
    other = np.column_stack([run.features * (1e-200, 1e200) + (0, 3e200), np.full(len(run.features), 7.0)])
    first, second = (fitted(run.source, run.log(5), features=features) for features in (run.features, other))
    assert np.abs(first - second).max() < 1e-6


@pytest.mark.parametrize("features", [np.zeros((3, 2)), np.full((SIZE, 1), np.nan), "x"])
def test_unusable_coordinates_are_refused(features):
    with pytest.raises(InputError, match="`features`"):
        ibe.estimate(conveyor(1.0), None, features=features)


def test_unvisited_states_reach_the_neighbour_to_which_the_log_points():
    counts, unvisited = on_even_states(conveyor(0.2, 0.4, 0.4)), np.arange(1, SIZE - 4, 2)
    estimate, frequency = (
        fitted(conveyor(0.5, 0.5), counts, features=PLACES),
        counts[unvisited - 1, unvisited + 2].mean() / 10,
    )
    assert estimate[unvisited, unvisited + 3] == pytest.approx(frequency, abs=0.05)
    # The neighbour on the other side, which the log never shows.
    assert estimate[unvisited, unvisited].max() < 0.01


def test_zeros_stay_unstored_while_the_log_keeps_to_the_source():
    source = conveyor(0.5, 0.5)
    assert ibe.estimate(source, on_even_states(conveyor(0.1, 0.9)), features=PLACES).mdp.kernel.nnz == source.kernel.nnz


def test_a_move_whose_reward_is_unknown_is_not_added():
    counts, known = on_even_states(conveyor(0.2, 0.4, 0.4)), conveyor(0.5, 0.5).kernel.toarray()
    stated = (known + counts > 0) * np.random.default_rng(0).uniform(1, 2, known.shape)
    estimate = fitted(conveyor(0.5, 0.5, rewards=csr_array(stated)), counts, features=PLACES)
    assert not estimate[stated == 0].any()


def test_a_move_that_a_block_forbids_is_not_added():
    odd = list(range(1, SIZE, 2))
    pinned, source = ibe.TotalVariation(0, where={"state": odd}), conveyor(0.5, 0.5)
    fit = ibe.estimate(source, on_even_states(conveyor(0.2, 0.4, 0.4)), [pinned], features=PLACES)
    assert fit.mdp.kernel[odd].nnz == source.kernel[odd].nnz


@pytest.mark.parametrize("samples", [1, 3, 30])
@pytest.mark.parametrize("cost", [0, 1000])
def test_a_siblings_failure_is_not_added_with_its_harmless_successor(samples, cost):
    costs = np.append(np.zeros((SIZE, 2)), [[cost, cost]], axis=0)
    source, truth = (ibe.MDP.from_arrays(workshop(skip), costs=costs, discount=0.9) for skip in (0, 0.3))
    fit = ibe.estimate(source, simulate_counts(truth, np.random.default_rng(0), per_pair=samples))
    guarded = fit.mdp.kernel[1 : 2 * SIZE : 2]
    assert np.median(guarded[np.arange(SIZE), (np.arange(SIZE) + 2) % SIZE]) == pytest.approx(0.3, abs=0.15)
    # Not even as a stored zero, which a robust plan would fear.
    assert SIZE not in guarded.indices


def test_a_failure_that_the_action_itself_shows_is_added_where_it_was_not_seen():
    source, truth = (ibe.MDP.from_arrays(workshop(0, failure), discount=0.9) for failure in (0, 0.1))
    estimate = fitted(source, simulate_counts(truth, np.random.default_rng(0), per_pair=5))
    assert np.median(estimate[1 : 2 * SIZE : 2, SIZE]) == pytest.approx(0.1, abs=0.05)


def test_no_way_out_of_an_absorbing_state_is_invented():
    run = transfer("wind", 0)
    estimate = fitted(run.source, run.log(5), features=run.features)
    absorbing = run.source.kernel.toarray() == 1
    assert absorbing.any()
    assert (estimate[absorbing] == 1).all()


def test_an_untried_actions_tail_follows_the_shift_that_the_other_shows():
    def walk(drift):
        bell = np.exp(-((PLACES.T - PLACES - drift) ** 2) / 8)
        return np.stack([bell, bell], axis=1) * (np.abs(PLACES.T - PLACES) <= 8)[:, None]

    source, truth = (kernel / kernel.sum(axis=2, keepdims=True) for kernel in (walk(0), walk(-3)))
    counts = np.rint(200 * truth) * [[1], [0]]
    estimate = fitted(ibe.MDP.from_arrays(source, discount=0.9), counts, features=PLACES).reshape(truth.shape)
    inner = np.arange(15, 45)
    # The source gives this move 0.002, and the target 0.065.
    assert estimate[inner, 1, inner - 6] == pytest.approx(truth[inner, 1, inner - 6], rel=0.25)


def test_a_failure_beside_a_rows_common_moves_is_no_tail():
    counts = on_even_states(conveyor(0.1, 0.9 - 1e-6, 1e-6), samples=100)
    estimate, unvisited = fitted(conveyor(0.9, 0.1 - 1e-6, 1e-6), counts, features=PLACES), np.arange(1, SIZE - 4, 2)
    assert estimate[unvisited, unvisited + 3] == pytest.approx(1e-6, rel=0.02)


def test_a_sure_footed_source_learns_to_slip_sideways_and_not_backwards():
    source, truth = (slippery_grid(7, np.random.default_rng(0), holes=0, slip=slip) for slip in (0, 0.3))
    estimate = fitted(source, 3 * truth.kernel.toarray())
    inner = np.arange(49).reshape(7, 7)[1:-1, 1:-1].reshape(-1, 1)
    # Going up: up, left, right and down.
    assert estimate[4 * inner, inner + np.array([-7, -1, 1, 7])].mean(axis=0) == pytest.approx(
        [0.7, 0.15, 0.15, 0], abs=0.05
    )


def test_a_model_from_a_pickle_gives_the_same_estimate():
    run = transfer("wind", 0)
    unpickled = pickle.loads(pickle.dumps(run.source, protocol=4))
    assert np.array_equal(fitted(unpickled, run.log(5)), fitted(run.source, run.log(5)))
