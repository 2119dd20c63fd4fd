"""One update of PEARL's soft actor-critic. With y the targets, w their weights, and a′ drawn from the policy π:

critics and encoder   minimise  Σᵢ Σ w·(Qᵢ(s, a, z) − y)² / Σ w + kl_weight · mean KL(belief ‖ prior)
policy                maximises the mean of soft = minᵢ Qᵢ(s, a′, z) − temperature · log π(a′|s, z)
value                 minimises the mean of (V(s, z) − soft)²
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ibe_opt.arrays import Floats, Ints
from ibe_opt.meta.neural.agent import Agent, Inference
from ibe_opt.meta.neural.networks import Adam, Gaussians, Perceptrons, softplus
from ibe_opt.meta.settings import NeuralTraining


class Batch(NamedTuple):
    """The `context` of T tasks, and N steps, each for the task at its place among them."""

    context: ndarray
    places: Ints
    states: ndarray
    actions: ndarray


# From the steps' latents, the lesser critic's values and the policy's choices, to the targets and their weights.
Targets = Callable[[ndarray, ndarray, Gaussians], tuple[Floats, Floats]]


class ActorCritic:
    def __init__(self, agent: Agent, training: NeuralTraining, rng: np.random.Generator) -> None:
        self._agent, self._training = agent, training
        inputs, actions = agent.policy.sizes[0], agent.policy.sizes[-1] // 2
        self.critics = Perceptrons.random((inputs + actions, *training.hidden, 1), rng, copies=2)
        self.value = Perceptrons.random((inputs, *training.hidden, 1), rng)
        self._slow_value = Perceptrons(self.value.sizes, self.value.parameters.copy())
        networks = (agent.encoder, agent.policy, self.critics, self.value)
        self._optimisers = [Adam(network, training.learning_rate) for network in networks]

    def slow_value(self, states: ndarray, latents: ndarray) -> Floats:
        """The slowly following copy of V, from which targets are made."""
        return self._slow_value(states, latents)[0, :, 0].astype(float)

    def learn(self, batch: Batch, targets: Targets, rng: np.random.Generator) -> float:
        """Returns the sum of the critics' and the value's squared errors."""
        inference = Inference(self._agent.encoder, batch.context)
        mean, variance = inference.belief
        drawn = inference.belief.draw(rng)
        latents = drawn.T.take(batch.places, axis=1).T
        choices = self._agent.choices(batch.states, latents)
        values = self.critics(batch.states, latents, batch.actions)[..., 0]
        wanted, weights = targets(latents, np.minimum(*values), choices)
        errors = values - wanted
        slope = errors * (2 * weights / weights.sum())

        by_input = self.critics.backward(slope[..., None], inputs=latents.shape[1] + batch.actions.shape[1])
        by_step = (by_input[0] + by_input[1]).T[: latents.shape[1]]
        by_latent = np.array([np.bincount(batch.places, column, len(mean)) for column in by_step], mean.dtype).T
        pull = self._training.kl_weight / len(mean)
        inference.backward(by_latent + pull * mean, (by_latent * (drawn - mean) + pull * (variance - 1)) / variance / 2)

        soft = self._improve_policy(batch.states, latents, choices, rng)
        gaps = self.value(batch.states, latents) - soft[:, None]
        self.value.backward(gaps * (2 / len(soft)))

        for optimiser in self._optimisers:
            optimiser.step()
        slow = self._slow_value.parameters
        slow += self._training.target_rate * (self.value.parameters - slow)
        return float(np.vdot(errors, slope) / 2 + np.vdot(gaps, gaps) / len(soft))

    def _improve_policy(
        self, states: ndarray, latents: ndarray, choices: Gaussians, rng: np.random.Generator
    ) -> ndarray:
        """Set the policy's gradient, and return `soft`."""
        temperature = self._training.temperature
        offsets = np.exp(choices.log_deviation) * rng.standard_normal(choices.mean.T.shape, np.float32).T
        unsquashed = choices.mean + offsets
        actions = np.tanh(unsquashed)
        values = self.critics(states, latents, actions)
        first = values[0] <= values[1]
        by_action = self.critics.backward(np.array([first, ~first]), frozen=True, inputs=actions.shape[1])
        by_mean = 2 * temperature * actions - (by_action[0] + by_action[1]) * (1 - actions**2)
        by_log_deviation = (by_mean * offsets - temperature) * choices.free
        self._agent.policy.backward(np.concatenate([by_mean.T, by_log_deviation.T]).T[None] / len(actions))
        log_slope = 2 * (math.log(2) - unsquashed - softplus(-2 * unsquashed)).sum(axis=1)
        return np.minimum(*values)[:, 0] - temperature * (choices.log_density(unsquashed) - log_slope)
