"""The paper's seven environments, each a source and a true target.

>>> lake = built_in("frozenlake", discount=0.95, rho_target=0.6)
>>> lake.source.n_states, lake.feature_names
(16, ('row', 'column'))
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.environments import paper_control, paper_grids
from ibe_opt.environments.environment import Environment
from ibe_opt.environments.geometry import scaled
from ibe_opt.errors import check_choice, check_names, check_share, check_whole
from ibe_opt.mdp import MDP

# Turns a kernel and rewards into a model, with the caller's discount and horizon.
_Model = Callable[[Floats, Floats], MDP]


def built_in(name: str, *, discount: float, horizon: int | None = None, **parameters: Any) -> Environment:
    """A task of the robust-transfer paper, with its `source`, `truth` and `features`.

    The paper leaves the layouts open, so these are reconstructions. Rewards are r(s, a), the same in both domains.
    Nothing is terminal, `initial` is uniform, and the features are the coordinates, scaled to [−1, 1].

    In a grid, actions 0 to 3 are up, right, down and left. With m = ρ + 2(1 − ρ)/S, the intended state gets w·m, the
    reverse action's outcome (1 − w)·m and every other state (1 − ρ)/S; the row is then normalised. The source has
    w = 1 − α, and the target w = α.

    | Grid | S × A | `rho_source` | `rho_target` | `alpha` | Rewards |
    |---|---|---|---|---|---|
    | `frozenlake` | 16 × 4 | 0.3 | 0.8 | 0.7 | 5 in cell 10, −1 in cells 5 and 11, else −0.04 |
    | `cliffwalking` | 38 × 4 | 0.8 | 0.2 | 0.3 | 50 at the goal, −100 for a fall back to the start, else −1 |
    | `taxi` | 108 × 6 | 0.4 | 0.8 | 0.2 | 20 for picking up, 50 for dropping off, −10 for either elsewhere, else −1 |

    In `cartpole` (240 × 2), `acrobot` (144 × 3) and `pendulum` (240 × 5), rewards grow towards the upright position.
    Each pair draws two successors by `seed` (0). They get w·ρ and (1 − w)·ρ, and every other state (1 − ρ)/S, before
    normalising. The parameters are `rho_source` (0.6), `weight_source` (0.2), `rho_target` (0.7) and `weight_target`
    (0.8). `cartpole_lds` takes only `seed`: its rows are a softmax over four coordinates, with standard normal
    coefficients for each pair, of which the target redraws two.
    """
    check_choice("name", name, NAMES)
    check_names(f"The environment {name}", parameters, PARAMETERS[name])
    for key, value in parameters.items():
        (check_whole if key == "seed" else check_share)(key, value)
    build, task, defaults = _ENVIRONMENTS[name]
    return build(task(), partial(MDP.from_arrays, discount=discount, horizon=horizon), **defaults | parameters)


def two_outcome_kernel(first: Ints, second: Ints, mass: Any, share: Any, rho: Any) -> Floats:
    """(S, A, S): `first` gets share·mass, `second` the rest of `mass`, others (1 − ρ)/S; then normalised.

    `first` and `second` are (S, A), and the three numbers broadcast to that.
    """
    states, actions = np.indices(first.shape)
    kernel = np.empty((*first.shape, len(first)))
    kernel[:] = np.asarray((1 - rho) / len(first))[..., None]
    kernel[states, actions, first] = 0
    kernel[states, actions, second] = (1 - share) * mass
    kernel[states, actions, first] += share * mass
    return kernel / kernel.sum(axis=2, keepdims=True)


def distinct_outcomes(states: int, actions: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Two different next states for each pair."""
    first = rng.integers(states, size=(states, actions))
    return first, (first + rng.integers(1, states, size=first.shape)) % states


def _grid(task: paper_grids.GridTask, model: _Model, rho_source: float, rho_target: float, alpha: float) -> Environment:
    def domain(rho: float, share: float) -> MDP:
        mass = rho + 2 * (1 - rho) / len(task.rewards)
        return model(two_outcome_kernel(task.intended, task.opposite, mass, share, rho), task.rewards)

    source, truth = domain(rho_source, 1 - alpha), domain(rho_target, alpha)
    return Environment(source, truth, scaled(task.coordinates), task.names, task.grid)


def _control(
    task: paper_control.ControlTask,
    model: _Model,
    rho_source: float,
    rho_target: float,
    weight_source: float,
    weight_target: float,
    seed: int,
) -> Environment:
    outcomes = distinct_outcomes(len(task.rewards), task.rewards.shape[1], np.random.default_rng(seed))
    source, truth = (
        model(two_outcome_kernel(*outcomes, rho, share, rho), task.rewards)
        for rho, share in ((rho_source, weight_source), (rho_target, weight_target))
    )
    return Environment(source, truth, scaled(task.coordinates), task.names)


def _softmax(task: paper_control.ControlTask, model: _Model, seed: int) -> Environment:
    def domain(coefficients: Floats) -> MDP:
        weights = np.exp(coefficients @ features.T)
        return model(weights / weights.sum(axis=2, keepdims=True), task.rewards)

    rng, features = np.random.default_rng(seed), scaled(task.coordinates)
    kept, before, after = rng.standard_normal((3, *task.rewards.shape, 2))
    return Environment(domain(np.dstack([kept, before])), domain(np.dstack([kept, after])), features, task.names)


_CONTROL = {"rho_source": 0.6, "rho_target": 0.7, "weight_source": 0.2, "weight_target": 0.8, "seed": 0}
_ENVIRONMENTS: dict[str, tuple[Callable[..., Environment], Callable[[], Any], dict[str, Any]]] = {
    "frozenlake": (_grid, paper_grids.frozenlake, {"rho_source": 0.3, "rho_target": 0.8, "alpha": 0.7}),
    "cliffwalking": (_grid, paper_grids.cliffwalking, {"rho_source": 0.8, "rho_target": 0.2, "alpha": 0.3}),
    "taxi": (_grid, paper_grids.taxi, {"rho_source": 0.4, "rho_target": 0.8, "alpha": 0.2}),
    "cartpole": (_control, paper_control.cartpole, _CONTROL),
    "acrobot": (_control, paper_control.acrobot, _CONTROL),
    "pendulum": (_control, paper_control.pendulum, _CONTROL),
    "cartpole_lds": (_softmax, paper_control.cartpole, {"seed": 0}),
}
NAMES = tuple(_ENVIRONMENTS)
PARAMETERS = {name: defaults for name, (_, _, defaults) in _ENVIRONMENTS.items()}
