from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from ibe_opt import MDP, Case, Method, Trial, plan
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.experiments import contrastive
from ibe_opt.experiments.baselines import Fqi, Igdf, Iwfqi, QLearning, top_share
from ibe_opt.solvers.fast.baselines import _shuffle, adam_step, replay_q_learning
from tests.experiments.helpers import lake

STATES, ACTIONS = 6, 3


def trial_of(seed, **size):
    """Unrelated source and truth, with rewards by transition."""
    rng = np.random.default_rng(seed)
    rewards = rng.normal(size=(STATES, ACTIONS, STATES))
    kernels = rng.dirichlet(np.ones(STATES), (2, STATES, ACTIONS)) * 0.9 + 0.1 / STATES
    source, truth = (MDP.from_arrays(kernel, rewards, discount=0.8) for kernel in kernels)
    return Trial(Case(source, simulate_counts(truth, rng, **size), truth), rng), rewards


@pytest.mark.parametrize("seed", range(5))
def test_fqi_is_the_fixed_point_of_averaging_over_the_samples(seed):
    trial, rewards = trial_of(seed, total=25)
    counts = trial.counts.toarray().reshape(rewards.shape)
    seen = counts.sum(axis=2) > 0
    assert not seen.all()
    q = (trial.source.kernel.toarray().reshape(rewards.shape) * rewards).sum(axis=2)
    for _ in range(200):
        q[seen] = (counts * (rewards + 0.8 * q.max(axis=1))).sum(axis=2)[seen] / counts.sum(axis=2)[seen]
    assert Fqi().fit(trial).tolist() == q.argmax(axis=1).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_true_weights_turn_the_sources_samples_into_the_targets(seed):
    trial, _ = trial_of(seed, total=0)
    best = plan(trial.case.truth).policy.tolist()
    assert Iwfqi(source_samples=10**6).fit(trial).tolist() == best != plan(trial.source).policy.tolist()


@pytest.mark.parametrize("horizon", [None, 3])
def test_q_learning_converges_to_the_fitted_policy(horizon):
    trial, _ = trial_of(0, per_pair=20)
    trial = replace(trial, case=replace(trial.case, source=replace(trial.source, horizon=horizon)))
    assert QLearning(updates=20_000).fit(trial).tolist() == Fqi().fit(trial).tolist()


def test_q_learning_steps_by_visits_to_the_minus_decay():
    # One state that loops with reward 1, at discount ½, from Q = 1: the steps are 1 and 2^−½.
    q, zero = np.ones((1, 1)), np.zeros(1, np.int32)
    replay_q_learning(q, zero, zero, zero, np.ones(1), np.zeros(1, bool), 0.5, False, 2, 0.5, np.random.default_rng(0))
    assert q[0, 0] == pytest.approx(1.5 + 2**-0.5 * (1.75 - 1.5))


def test_the_shuffle_is_uniform():
    rng, orders = np.random.default_rng(0), np.tile(np.arange(3, dtype=np.int32), (6000, 1))
    for order in orders:
        _shuffle(order, rng)
    assert np.unique(orders, axis=0, return_counts=True)[1] == pytest.approx([1000] * 6, abs=120)
    long = np.arange(1000, dtype=np.int32)
    _shuffle(long, rng)
    assert sorted(long) == list(range(1000)) and abs(np.corrcoef(long, np.arange(1000))[0, 1]) < 0.12


def test_the_contrastive_gradients_are_those_of_the_cross_entropy():
    def loss(vectors):
        pairs, positives, negatives = vectors[:3], vectors[3:6], vectors[6:]
        return np.logaddexp(0, -(pairs * positives).sum(axis=1)).sum() + np.logaddexp(0, pairs @ negatives.T).sum()

    vectors = np.random.default_rng(0).normal(size=(8, 4))
    nudges = 1e-6 * np.eye(32).reshape(32, 8, 4)
    numeric = [(loss(vectors + nudge) - loss(vectors - nudge)) / 2e-6 for nudge in nudges]
    assert np.concatenate(contrastive.gradients(vectors[:3], vectors[3:])).ravel() == pytest.approx(numeric, abs=1e-6)


def test_adam_adds_up_a_repeated_row_and_leaves_the_others():
    table, state = np.zeros((3, 1), np.float32), np.zeros((3, 3, 1), np.float32)
    adam_step(table, state, np.array([0, 2, 0]), np.array([[1], [5], [-3]], np.float32), 0.1, 1)
    assert table.ravel() == pytest.approx([0.1, 0, -0.1], abs=1e-6)


def test_the_learned_score_approaches_the_log_density_ratio():
    # Against k negatives from q, the cross-entropy is least at the logit log(p/(k·q)).
    target, source = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6], [0.3, 0.4, 0.3]]), np.tile([0.5, 0.3, 0.2], (3, 1))
    logs = csr_array(1000 * target), csr_array(1000 * source)
    of_pairs, of_states = contrastive.train(*logs, np.random.default_rng(0), 8, 1500, 0.004, 64)
    assert of_pairs @ of_states.T == pytest.approx(np.log(target / (63 * source)), abs=0.25)
    lengths = np.outer(np.linalg.norm(of_pairs, axis=1), np.linalg.norm(of_states, axis=1))
    assert contrastive.cosines(of_pairs, of_states, logs[1]) == pytest.approx(
        (of_pairs @ of_states.T / lengths).ravel(), abs=1e-5
    )


def test_the_filter_keeps_the_best_share_of_the_samples():
    assert top_share(np.array([0.1, 0.9, 0.5]), np.array([4.0, 2.0, 4.0]), 0.5).tolist() == [0, 2, 3]


def test_igdf_drops_the_source_samples_that_the_target_never_shows():
    # Action 1 pays 0.8. Action 0 pays 1 on reaching state 1: always in the target, and half the time in the source.
    kernel, rewards = np.zeros((3, 2, 3)), np.zeros((3, 2, 3))
    kernel[0], rewards[0] = [[0, 0.5, 0.5], [0, 0, 1]], [[0, 1, 0], [0, 0, 0.8]]
    source = MDP.from_arrays(kernel, rewards, discount=0.9, terminal=[1, 2])
    trial = Trial(Case(source, csr_array(([20.0, 20.0], ([0, 1], [1, 2])), (6, 3))), np.random.default_rng(0))
    assert Igdf(keep=1, alpha=0).fit(trial)[0] == 1
    assert Igdf(keep=0.75, alpha=0).fit(trial)[0] == 0


def test_q_learning_does_not_take_a_tiny_expected_count_for_a_sample():
    kernel = [[[0.5, 0.5], [1, 0]], [[0, 1], [0, 1]]]
    source = MDP.from_arrays(kernel, [[1, 0.9], [0, 0]], discount=0.9, terminal=[1])
    counts = csr_array([[3, 1e-6], [3, 0], [0, 0], [0, 0]])
    assert QLearning().fit(Trial(Case(source, counts), np.random.default_rng(0)))[0] == 0


def test_a_users_method_wins_over_a_built_in_block_of_its_name():
    @dataclass(frozen=True)
    class Monotone(Method):
        def fit(self, trial):
            return trial.source

    rows = lake(methods=["monotone", "source"], seeds=1, options={"methods": [Monotone]})
    assert rows.groupby(["samples", "radius"])["planned_value"].nunique().max() == 1
