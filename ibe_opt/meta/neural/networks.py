"""Perceptrons with their gradients and Adam, and the scaling of their inputs.

The networks are small, so a general autograd would spend more on dispatch and allocation than on arithmetic.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

_FIRST_OUTPUT_BOUND = 3e-3
_SCALED_LIMIT = 10.0


@dataclass(eq=False)
class Perceptrons:
    """Independent ReLU networks with layers of `sizes`, one for each row of `parameters`.

    Activations lie feature by feature above a row of ones, so a layer with its bias is one matrix product.
    """

    sizes: ndarray
    parameters: ndarray

    def __post_init__(self) -> None:
        self.gradient = np.zeros_like(self.parameters)
        self._layers, self._gradients = self._by_layer(self.parameters), self._by_layer(self.gradient)
        self._stores = [np.empty(0, self.parameters.dtype) for _ in self._layers]
        self._activations: list[ndarray] = []

    @classmethod
    def random(cls, sizes: Sequence[int], rng: np.random.Generator, copies: int = 1) -> Self:
        """Their outputs start near 0."""
        bounds = [1 / math.sqrt(inputs) for inputs in sizes[:-2]] + [_FIRST_OUTPUT_BOUND]
        bound = np.repeat(bounds, [(inputs + 1) * outputs for inputs, outputs in pairwise(sizes)])
        return cls(np.array(sizes), rng.uniform(-bound, bound, (copies, len(bound))).astype(np.float32))

    def __call__(self, *parts: ndarray) -> ndarray:
        """(copies, N, outputs). The input is `parts` side by side, each (copies, N, size) or (N, size)."""
        if not self._activations or self._activations[0].shape[2] != parts[0].shape[-2]:
            self._make_room(parts[0].shape[-2])
        below = self._activations[0]
        inputs = below[:, :-1] if parts[0].ndim == 3 else below[0, :-1]
        np.concatenate([part.mT for part in parts], axis=-2, out=inputs)
        if parts[0].ndim == 2:
            below[1:] = below[0]
        for layer, above in zip(self._layers, self._activations[1:], strict=False):
            np.matmul(layer, below, out=above[:, :-1])
            below = above.clip(0, np.inf, out=above)
        return (self._layers[-1] @ below).mT

    def backward(self, slope: ndarray, *, frozen: bool = False, inputs: int = 0) -> ndarray:
        """Set `gradient`, unless `frozen`, from a loss's slope in the outputs of the last call, which this uses up.

        Returns the slope in the last `inputs` inputs, (copies, N, inputs).
        """
        slope = np.ascontiguousarray(slope.mT, self.parameters.dtype)
        for depth, layer in reversed(list(enumerate(self._layers))):
            below = self._activations[depth]
            if not frozen:
                np.matmul(slope, below.mT, out=self._gradients[depth])
            if depth:
                active = below[:, :-1] > 0
                # NumPy's matrix product is slow where it is an outer product.
                product = np.multiply if slope.shape[1] == 1 else np.matmul
                slope = product(layer[..., :-1].mT, slope, out=below[:, :-1])
                slope *= active
        return (layer[..., -1 - inputs : -1].mT @ slope).mT

    def _by_layer(self, flat: ndarray) -> list[ndarray]:
        shapes = [(outputs, inputs + 1) for inputs, outputs in pairwise(self.sizes.tolist())]
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=1)
        return [part.reshape(len(flat), *shape) for part, shape in zip(parts, shapes, strict=True)]

    def _make_room(self, rows: int) -> None:
        """Memory is kept between calls, since fresh pages cost as much as the products."""
        self._activations = []
        for depth, layer in enumerate(self._layers):
            copies, _, width = layer.shape
            if len(self._stores[depth]) < (size := copies * width * rows):
                self._stores[depth] = np.empty(size, layer.dtype)
            self._activations.append(self._stores[depth][:size].reshape(copies, width, rows))
            self._activations[-1][:, -1] = 1


class Adam:
    """Kingma and Ba's method, with its usual constants."""

    def __init__(self, networks: Perceptrons, rate: float) -> None:
        self._networks, self._rate, self._steps = networks, rate, 0
        self._mean, self._square = np.zeros((2, *networks.parameters.shape), np.float32)

    def step(self) -> None:
        self._steps += 1
        # The offset keeps an idle unit's moments from decaying into subnormal numbers, which are slow.
        gradient = self._networks.gradient + 1e-16
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.001 * (gradient * gradient - self._square)
        correction = math.sqrt(1 - 0.999**self._steps)
        rate = self._rate * correction / (1 - 0.9**self._steps)
        self._networks.parameters -= rate * self._mean / (np.sqrt(self._square) + 1e-8 * correction)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Centres and scales each column."""

    mean: ndarray
    scale: ndarray

    @classmethod
    def like(cls, sample: ndarray) -> Self:
        """The sample's constant columns are only centred."""
        deviation = sample.std(axis=0, dtype=float)
        return cls(sample.mean(axis=0).astype(np.float32), np.where(deviation > 1e-6, deviation, 1).astype(np.float32))

    def __call__(self, values: ndarray) -> ndarray:
        return ((values - self.mean) / self.scale).clip(-_SCALED_LIMIT, _SCALED_LIMIT)


class Gaussians(NamedTuple):
    """Independent coordinates along the last axis. `free` is where the log deviation is not held at a limit."""

    mean: ndarray
    log_deviation: ndarray
    free: ndarray

    @classmethod
    def from_outputs(cls, outputs: ndarray, least: float, greatest: float) -> Self:
        """From a network's means and log deviations, side by side."""
        size = outputs.shape[-1] // 2
        held = outputs[..., size:].clip(least, greatest)
        return cls(outputs[..., :size], held, held == outputs[..., size:])

    def standardised(self, values: ndarray) -> ndarray:
        return (values - self.mean) * np.exp(-self.log_deviation)

    def log_density(self, values: ndarray) -> ndarray:
        return -(self.standardised(values) ** 2 / 2 + self.log_deviation + math.log(2 * math.pi) / 2).sum(axis=-1)


def softplus(values: ndarray) -> ndarray:
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
