"""The states' coordinates: which states are neighbours, and the smooth functions along which a shift may vary."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.arrays import Bools, Floats
from ibe_opt.mdp import MDP
from ibe_opt.models import parameters

# More coordinates than this give way to their principal components.
_MOST_COORDINATES = 6
# A Gaussian process's length in the plane, in standard deviations; and the states that stand for all.
_LENGTH, _LANDMARKS, _LANDMARK_CHOICES = 1.1, 64, 2000
# How much further than the nearest a neighbour may lie: short of a lattice's diagonal.
_NEIGHBOURLY = 1.3


class Coordinates:
    """`points` (S, d) have mean 0 and variance 1 over the `live` states, and are 0 at terminal ones. d may be 0."""

    def __init__(self, mdp: MDP, features: Any) -> None:
        self.live: Bools = ~mdp.terminal
        points = np.empty((mdp.n_states, 0))
        if features is not None:
            points = parameters.features_on(mdp, "features", parameters.checked_features("features", features))
        points = standardised(points, self.live)
        if points.shape[1] > _MOST_COORDINATES:
            variances, axes = np.linalg.eigh(points.T @ points)
            axes = axes[:, variances > 1e-9 * variances[-1]]
            points = standardised(points @ axes[:, -_MOST_COORDINATES:], self.live)
        self.points = points

    @cached_property
    def steps(self) -> Floats:
        """(d,): the usual gap between two values of each coordinate, beyond rounding."""
        gaps = (np.diff(np.unique(column[self.live])) for column in self.points.T)
        return np.array([np.median(between[between > 1e-12]) for between in gaps])

    @cached_property
    def neighbours(self) -> csr_array:
        """(S, S): each live state's nearest others, with weights that total 1."""
        from scipy.spatial import KDTree

        live, size = np.flatnonzero(self.live), len(self.live)
        points = self.points[live] / self.steps
        distances, found = KDTree(points).query(points, 2 * points.shape[1] + 2)
        # Which of several that tie for last place were found would depend on the states' order.
        distances[(distances < 1e-6) | (distances > distances[:, -1:] * (1 - 1e-6))] = np.inf
        near = np.isfinite(distances) & (distances <= _NEIGHBOURLY * distances.min(axis=1, keepdims=True))
        origins = np.nonzero(near)[0]
        return csr_array((1 / near.sum(axis=1)[origins], (live[origins], live[found[near]])), (size, size))

    def smooth_functions(self, count: int) -> Floats:
        """(S, at most `count`): the leading components of a Matérn process over the points, smoothest first."""
        if not self.points.shape[1]:
            return self.points
        from scipy.spatial.distance import cdist

        landmarks = _far_apart(self.points[self.live])

        def covariance(points: Floats) -> Floats:
            lengths = cdist(points, landmarks) * (np.sqrt(6 / points.shape[1]) / _LENGTH)
            return (1 + lengths) * np.exp(-lengths)

        factor = leading_factor(covariance(landmarks), count)
        parts = np.array_split(self.points, 1 + len(self.points) // 2000)
        return np.vstack([covariance(part) @ factor for part in parts])


def leading_factor(covariance: Floats, count: int) -> Floats:
    """What turns covariances with some points into a process's leading components (Nyström's method)."""
    variances, axes = np.linalg.eigh(covariance)
    # Equal eigenvalues stay or go together, since their axes are arbitrary.
    kept = variances > max(1e-3 * variances[-1], 1.000001 * variances[-count - 1] if count < len(variances) else 0)
    return (axes[:, kept] / np.sqrt(variances[kept]))[:, ::-1]


def standardised(points: Floats, live: Bools) -> Floats:
    """The columns that vary over the `live` rows, with mean 0 and variance 1 there, and 0 elsewhere."""
    # Sums in sorted order do not depend on how the states are numbered.
    ordered = np.sort(points[live], axis=0) if live.any() else points[:1]
    sizes = np.abs(ordered[[0, -1]]).max(axis=0)
    varying = ordered[-1] - ordered[0] > 1e-9 * sizes
    ordered, points = (x[:, varying] / sizes[varying] for x in (ordered, points * live[:, None]))
    return (points - ordered.mean(axis=0)) / ordered.std(axis=0) * live[:, None]


def _far_apart(points: Floats) -> Floats:
    """Some of the points, each the furthest from those before it."""
    points = points[np.lexsort(points.T)]
    # An even stride could fall on one line of a lattice.
    points = points[np.sort(np.random.default_rng(0).permutation(len(points))[:_LANDMARK_CHOICES])]
    # Rounding, and so the coordinates' units, would otherwise choose among a lattice's ties.
    favour = 1 + 1e-9 * np.arange(len(points))
    chosen: list[Floats] = []
    gaps = np.full(len(points), 1e9)
    while len(chosen) < _LANDMARKS and gaps.any():
        chosen.append(points[np.argmax(gaps * favour)])
        gaps = np.minimum(gaps, np.square(points - chosen[-1]).sum(axis=1))
    return np.array(chosen)
