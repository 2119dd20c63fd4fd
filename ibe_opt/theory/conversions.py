"""From one kind of bound to another (Appendix D). Each takes a number or an array, and gives the same."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ibe_opt.models import transport
from ibe_opt.models.blocks import Wasserstein, kullback_leibler
from ibe_opt.theory.checks import from_zero, product


def lipschitz_radius(constant: ArrayLike, tolerance: ArrayLike) -> Any:
    """The Wasserstein radius Lε, for s′ = f(s, a, θ) + noise with f L-Lipschitz in θ, and θ known to within ε."""
    return product(from_zero("constant", constant), from_zero("tolerance", tolerance))


def total_variation_from_wasserstein(radius: ArrayLike, separation: ArrayLike) -> Any:
    """TV ≤ W/m, m being the least distance between two states. States that coincide leave TV unbounded, at 1."""
    return transport.most_moved(from_zero("radius", radius), from_zero("separation", separation))


def wasserstein_from_total_variation(radius: ArrayLike, diameter: ArrayLike) -> Any:
    """W ≤ D·TV, D being the greatest distance between two states."""
    return product(np.minimum(from_zero("radius", radius), 1.0), from_zero("diameter", diameter))


def total_variation_from_kl(divergence: ArrayLike) -> Any:
    """Pinsker's √(KL/2), or Bretagnolle and Huber's √(1 − exp(−KL)) where that is less."""
    return kullback_leibler.most_moved(from_zero("divergence", divergence))


def wasserstein_from_kl(divergence: ArrayLike, diameter: ArrayLike) -> Any:
    """W ≤ D·TV, with the total variation that the divergence implies."""
    return wasserstein_from_total_variation(total_variation_from_kl(divergence), diameter)


def total_variation_from_density_ratio(bound: ArrayLike) -> Any:
    """q ≤ B·p gives TV ≤ 1 − 1/B."""
    return 1 - 1 / np.maximum(from_zero("bound", bound), 1.0)


def separation(points: Any = None, *, graph: Any = None) -> float:
    """m: the least distance between two states, given as `Wasserstein` takes them."""
    return _metric(points, graph).separation()


def _metric(points: Any, graph: Any) -> Wasserstein:
    return Wasserstein(0.0, None if points is None else np.asarray(points), graph)


def diameter(points: Any = None, *, graph: Any = None) -> float:
    """D: the greatest distance between two states, given as `Wasserstein` takes them."""
    metric = _metric(points, graph)
    if metric.graph is not None:
        import networkx as nx

        connected = len(metric.graph) > 0 and nx.is_strongly_connected(metric.graph)
        return float(nx.diameter(metric.graph, weight="weight")) if connected else np.inf
    # Points are taken from the outside in, until none is far enough out to beat the best pair.
    reach = np.linalg.norm(metric.points - (metric.points.min(axis=0) + metric.points.max(axis=0)) / 2, axis=1)
    order, best = np.argsort(-reach), 0.0
    for state in order:
        if 2 * reach[state] <= best:
            break
        best = max(best, float(np.linalg.norm(metric.points - metric.points[state], axis=1).max()))
    return best
