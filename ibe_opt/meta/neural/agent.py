"""PEARL's agent: an encoder that infers a latent task z from steps, and a policy that is given z."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from ibe_opt.arrays import Ints
from ibe_opt.meta.neural.networks import Gaussians, Perceptrons, Scaling, softplus
from ibe_opt.meta.neural.rollouts import Actor
from ibe_opt.meta.replay import Replay
from ibe_opt.meta.settings import NeuralTraining

_LOG_DEVIATIONS = (-5.0, 1.0)
_LEAST_VARIANCE = 1e-6


class Belief(NamedTuple):
    """A Gaussian over z for each task."""

    mean: ndarray
    variance: ndarray

    def draw(self, rng: np.random.Generator) -> ndarray:
        return self.mean + np.sqrt(self.variance) * rng.standard_normal(self.mean.shape, np.float32)


class Inference:
    """The product of one Gaussian for each of N steps of each of T tasks."""

    def __init__(self, encoder: Perceptrons, context: ndarray) -> None:
        self._encoder = encoder
        outputs = encoder(context.reshape(-1, context.shape[2]))[0]
        self._means, spreads = outputs.T.reshape(2, -1, *context.shape[:2])
        self._variances = softplus(spreads)
        self._precisions = 1 / (self._variances + _LEAST_VARIANCE)
        variance = 1 / self._precisions.sum(axis=2)
        self.belief = Belief((variance * (self._means * self._precisions).sum(axis=2)).T, variance.T)

    def backward(self, by_mean: ndarray, by_variance: ndarray) -> None:
        """Set the encoder's gradient from a loss's slopes in the belief."""
        mean, variance, by_mean, by_variance = (part.T[..., None] for part in (*self.belief, by_mean, by_variance))
        by_precision = variance * (by_mean * (self._means - mean) - by_variance * variance)
        by_spread = by_precision * self._precisions**2 * np.expm1(-self._variances)
        slope = np.concatenate([by_mean * variance * self._precisions, by_spread])
        self._encoder.backward(slope.reshape(1, len(slope), -1).mT)


@dataclass(frozen=True, eq=False)
class Agent:
    """A *state* is a scaled observation. An action is a Gaussian draw that tanh squashes into [−1, 1]."""

    scale: Scaling
    encoder: Perceptrons
    policy: Perceptrons

    @classmethod
    def untrained(cls, observations: ndarray, actions: int, training: NeuralTraining, rng: np.random.Generator) -> Self:
        observed, latent, hidden = observations.shape[1], training.latent, training.hidden
        encoder = Perceptrons.random((2 * observed + actions + 1, *hidden, 2 * latent), rng)
        policy = Perceptrons.random((observed + latent, *hidden, 2 * actions), rng)
        return cls(Scaling.like(observations), encoder, policy)

    def prior(self, tasks: int) -> Belief:
        zeros = np.zeros((tasks, self.encoder.sizes[-1] // 2), np.float32)
        return Belief(zeros, zeros + 1)

    def context(self, replay: Replay, rows: Ints) -> ndarray:
        """(T, N, …): what the encoder sees of the steps `rows`, (T, N)."""
        states, following = (self.scale(replay.at(rows, name)) for name in ("observation", "next_observation"))
        parts = (states, replay.at(rows, "action"), replay.at(rows, "reward")[..., None], following - states)
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def infer(self, replay: Replay, rows: Ints) -> Belief:
        return Inference(self.encoder, self.context(replay, rows)).belief

    def choices(self, states: ndarray, latents: ndarray) -> Gaussians:
        """The distribution of the unsquashed action. Ratios of densities are the same as after squashing."""
        return Gaussians.from_outputs(self.policy(states, latents)[0], *_LOG_DEVIATIONS)

    def actor(self, latents: ndarray, rng: np.random.Generator) -> Actor:
        def act(observations: ndarray) -> tuple[ndarray, ndarray]:
            choices = self.choices(self.scale(observations), latents)
            unsquashed = choices.mean + np.exp(choices.log_deviation) * rng.standard_normal(choices.mean.shape)
            return unsquashed, choices.log_density(unsquashed)

        return act
