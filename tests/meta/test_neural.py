from itertools import pairwise

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ibe_opt import InputError, SolverError
from ibe_opt.meta.neural.actor_critic import ActorCritic, Batch
from ibe_opt.meta.neural.agent import Agent
from ibe_opt.meta.neural.networks import Adam, Perceptrons
from ibe_opt.meta.neural.point_robot import Point
from ibe_opt.meta.neural.tasks import GoalTask, Spaces
from ibe_opt.meta.neural.training import Trainer, train
from ibe_opt.meta.settings import NeuralStudy, NeuralTraining
from ibe_opt.meta.variation import SparseGoal
from ibe_opt.report.meta import run_meta

BRIEF = {"first_episodes": 2, "updates": 3, "dynamics_updates": 3, "hidden": [16]}


def brief_run(tasks, methods=("drat",), **options):
    study = {"tasks": {"train": 2, "test": 1, "horizon": 25, **tasks}, "training": BRIEF, "methods": list(methods)}
    study |= {"epochs": 2, "seeds": 1, "discount": 0.9, "adaptation_episodes": 2}
    return run_meta(study, jobs=1, **options)


def robots(gains, goals):
    places = zip(gains, goals, strict=True)
    return [GoalTask(Point(np.zeros(1), gain, 0.05), SparseGoal(np.array([at]), 1, 0.25), [0]) for gain, at in places]


def study_of(epochs, **training):
    return NeuralStudy(tasks={"family": "custom", "horizon": 8}, epochs=epochs, discount=0.8, training=training)


def outputs(networks, parameters, *inputs):
    """The networks in plain double precision: (copies, N, outputs)."""
    found = []
    for rest in parameters:
        hidden = np.hstack(inputs)
        for depth, (below, above) in enumerate(pairwise(networks.sizes)):
            layer, rest = rest[: above * (below + 1)].reshape(above, -1), rest[above * (below + 1) :]
            hidden = (np.maximum(hidden, 0) if depth else hidden) @ layer[:, :-1].T + layer[:, -1]
        found.append(hidden)
    return np.array(found)


def test_gradients_are_those_of_the_stated_losses():
    rng, training = np.random.default_rng(0), NeuralTraining(hidden=[5, 4], latent=2, temperature=0.3, kl_weight=0.2)
    agent = Agent.untrained(rng.normal(size=(9, 3)), 2, training, rng)
    critic = ActorCritic(agent, training, rng)
    networks = {"encoder": agent.encoder, "policy": agent.policy, "critics": critic.critics, "value": critic.value}
    for network in networks.values():
        network.parameters[:] = rng.normal(0, 0.5, network.parameters.shape)
    start = {name: network.parameters.astype(float) for name, network in networks.items()}
    places, states, actions = rng.integers(3, size=30), rng.normal(size=(30, 3)), rng.uniform(-1, 1, (30, 2))
    context, targets, weights = rng.normal(size=(3, 4, 9)), rng.normal(size=30), rng.random(30)
    critic.learn(Batch(context, places, states, actions), lambda *_: (targets, weights), np.random.default_rng(1))
    again = np.random.default_rng(1)
    latent_noise, action_noise = again.standard_normal((3, 2), np.float32), again.standard_normal((2, 30), np.float32).T

    def loss(name, parameters):
        def run(which, *inputs):
            return outputs(networks[which], parameters if which == name else start[which], *inputs)

        means, spreads = np.split(run("encoder", context.reshape(12, 9)).reshape(3, 4, 4), 2, axis=2)
        precisions = 1 / (np.logaddexp(0, spreads) + 1e-6)
        mean, variance = np.average(means, axis=1, weights=precisions), 1 / precisions.sum(axis=1)
        latents = (mean + np.sqrt(variance) * latent_noise)[places]
        if name in ("encoder", "critics"):
            errors = (run("critics", states, latents, actions)[..., 0] - targets) ** 2
            divergence = (mean**2 + variance - 1 - np.log(variance)).sum(axis=1).mean() / 2
            return np.average(errors.sum(axis=0), weights=weights) + 0.2 * divergence
        centre, log_deviation = np.split(run("policy", states, latents)[0], 2, axis=1)
        deviation = np.exp(log_deviation.clip(-5, 1))
        drawn = centre + deviation * action_noise
        log_density = (stats.norm.logpdf(drawn, centre, deviation) + 2 * np.log(np.cosh(drawn))).sum(axis=1)
        soft = run("critics", states, latents, np.tanh(drawn)).min(axis=0)[:, 0] - 0.3 * log_density
        return -soft.mean() if name == "policy" else np.mean((run("value", states, latents)[0, :, 0] - soft) ** 2)

    for name, at in start.items():
        nudges = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
        slopes = [(loss(name, at + nudge) - loss(name, at - nudge)) / 2e-6 for nudge in nudges]
        assert np.count_nonzero(slopes) > at.size / 2
        assert_allclose(networks[name].gradient.ravel(), slopes, rtol=1e-3, atol=1e-5, err_msg=name)


def test_adams_first_two_steps_by_hand():
    network = Perceptrons(np.array([1, 1]), np.zeros((1, 2), np.float32))
    adam = Adam(network, 0.1)
    for gradient in ([2, 0], [-1, 0]):
        network.gradient[:] = gradient
        adam.step()
    second = (0.9 * 2 - 1) / 1.9 / np.sqrt((0.999 * 4 + 1) / 1.999)
    assert_allclose(network.parameters[0], [-0.1 - 0.1 * second, 0], atol=1e-6)


def test_learned_models_give_the_true_ratio_and_rewards():
    tasks, rng, gains = robots([0.08, 0.14], [-0.2, 0.2]), np.random.default_rng(0), np.array([0.08, 0.14])
    study = study_of(1, first_episodes=150, dynamics_hidden=[8], hidden=[32, 32])
    trainer = Trainer(tasks, Spaces(tasks), "drat", study, rng)
    trainer.fitting.fit_dynamics(500)
    trainer.fitting.fit_rewards(600)
    models, segments = trainer.fitting.models, trainer.replay.borrowed(np.arange(2), 30, 8, rng)
    names = ("observation", "action", "next_observation", "facts")
    before, actions, after, facts = (trainer.replay.at(segments.rows, name) for name in names)
    both = (segments.learners, segments.owners)
    true = np.subtract(*(stats.norm.logpdf(after - before, gains[who, None] * actions, 0.05)[:, 0] for who in both))
    change = models.scale_change(after - before)
    learnt = np.subtract(*(models.changes_in(who, before, actions).log_density(change) for who in both))
    assert np.abs(np.minimum(learnt, np.log(3)) - np.minimum(true, np.log(3))).mean() < 0.25 * np.abs(true).mean()
    errors = models.squared_errors(before, actions, after, tasks[1].reward(facts))
    assert errors[0, 1] < 0.05 * errors[0, 0]


def test_stored_log_densities_are_the_acting_policys():
    tasks, rng = robots([0.1, 0.1], [0, 0]), np.random.default_rng(0)
    trainer = Trainer(tasks, Spaces(tasks), "no_transfer", study_of(1, first_episodes=1), rng)
    drawn, stored = (trainer.replay.at(np.arange(16), name) for name in ("unsquashed", "log_density"))
    assert_allclose(stored, stats.norm.logpdf(drawn[:, 0]), 1e-5)
    drawn, log_density = trainer.agent.actor(np.ones((4000, 3)), rng)(np.zeros((4000, 1)))
    assert_allclose(log_density.mean(), stats.norm.logpdf(drawn, drawn.mean(), drawn.std()).mean(), atol=0.01)


@pytest.mark.parametrize("method", ["drat", "centred"])
def test_opposite_goals_are_told_apart_under_both_adaptations(method):
    """Going one way regardless earns at most half of the 6 or so that knowing the goal does."""
    tasks, unseen = robots([0.2, 0.25], [-0.4, 0.4]), robots([0.22] * 6, [-0.4, 0.4] * 3)
    study = study_of(8, updates=40, hidden=[32, 32], learning_rate=0.01, dynamics_updates=10, target_rate=0.1)
    _, curves = train(tasks, unseen, method, study, np.random.default_rng(0))
    assert curves.random < 3 and curves.training[-1] > 5 and curves.adaptation["latent"][-1] > 4.5
    assert curves.adaptation["tasks"][0] < 4 and min(curves.adaptation["tasks"][1:]) > 5


def test_centred_targets_beat_relabelling_where_dynamics_conflict():
    """The robots share a goal and move in opposite directions, and nearly all that each learns from is borrowed."""
    study = study_of(10, updates=40, hidden=[32, 32], learning_rate=0.01, target_rate=0.1, own_steps=2)
    relabel, centred = (
        train(robots([0.2, -0.2], [0.4, 0.4]), [], method, study, np.random.default_rng(0))[1].training[-1]
        for method in ("relabel", "centred")
    )
    assert centred > 5 and relabel < 3


def test_every_method_runs_the_same_each_time():
    methods = ["no_transfer", "relabel", "weighted", "doubly_robust", "drae", "drat", "centred"]
    first, second = (brief_run({"family": "gymnasium", "id": "Pendulum-v1"}, methods).training for _ in range(2))
    assert first.equals(second) and first["score"].nunique() > len(methods)


def test_diverging_training_stops_with_advice():
    with pytest.raises(SolverError, match="scale the rewards down"):
        goals = {"position": [0], "low": [0], "high": [0], "radius": 9, "peak": 1e30}
        brief_run({"family": "gymnasium", "id": "Pendulum-v1", "goals": goals})


@pytest.mark.parametrize("family", ["hopper", "walker", "ant", "humanoid"])
def test_bodies_train(family):
    pytest.importorskip("mujoco")
    results = brief_run({"family": family})
    scores = np.concatenate([results.training["score"], results.adaptation["score"]])
    assert np.isfinite(scores).all() and len(set(scores)) == 4


def test_a_python_function_makes_a_family_with_discrete_actions(tmp_path):
    def pole(rng):
        environment = gymnasium.make("CartPole-v1")
        environment.unwrapped.force_mag = rng.uniform(5, 15)
        return environment

    assert brief_run({"family": "custom"}, draw_task=pole, out=tmp_path).training["score"].between(7, 25).all()
    with pytest.raises(InputError, match="`draw_task` was"):
        brief_run({"family": "custom"}, draw_task=lambda _: gymnasium.make("CartPole-v1"), out=tmp_path)
