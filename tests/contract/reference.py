"""One small model, every block on it, and what CVXPY makes of each."""

import warnings
from dataclasses import MISSING, fields
from functools import cache

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

import ibe_opt as ibe
from ibe_opt.models import blocks as built_in
from tests.contract.users import USERS, Block
from tests.estimation.reference import listing_everything

STATES, ACTIONS = 5, 2
_RNG = np.random.default_rng(7)
POINTS, TARGET = _RNG.random((STATES, 2)), _RNG.dirichlet(np.ones(STATES), STATES * ACTIONS)
CENTER = _RNG.dirichlet(np.full(STATES, 3), STATES * ACTIONS)
CENTER[[3, 8], 0] = 0
CENTER /= CENTER.sum(axis=1, keepdims=True)
REWARDS = _RNG.random((STATES, ACTIONS))
SOURCE = ibe.MDP.from_arrays(listing_everything(CENTER), REWARDS, discount=0.6)

_REQUIRED = {"radius": 0.08, "bound": 1.4, "features": 30 * POINTS, "order": list(range(STATES))}
_OPTIONAL = {"points": POINTS, "values": POINTS[:, 0], "lower": 0.6 * CENTER, "upper": CENTER + 0.1}


def example(kind, **changed):
    """A built-in block, from the names of its parameters."""
    given = {**_REQUIRED, **_OPTIONAL, **({"features": POINTS} if kind is ibe.LowDimensional else {})}
    names = [each.name for each in fields(kind) if each.init and (each.default is MISSING or each.name in _OPTIONAL)]
    return kind(**{name: given[name] for name in names if name != "where"} | changed)


SETS = {name: [block] for name, block in ({k.block_name(): example(k) for k in built_in.BUILT_IN} | USERS).items()}
for _names in (
    "total_variation+wasserstein",
    "moment+density_ratio+value_aware_wasserstein",
    "kullback_leibler+heavier_tails",
    "monotone+one_way",
    "one_rate+penalised",
):
    SETS[_names] = [SETS[name][0] for name in _names.split("+")]


def is_linear(name):
    curved = (built_in.KullbackLeibler, built_in.ChiSquare, built_in.LowDimensional)
    return all(getattr(block, "is_linear", not isinstance(block, curved)) for block in SETS[name])


def is_shown_convex(name):
    return all(getattr(block, "is_shown_convex", True) for block in SETS[name])


def links_pairs(name):
    return any(block.groups(SOURCE) is not None for block in SETS[name])


def limits(block, q, p):
    match block:
        case Block():
            return block.limits(q, p)
        case built_in.TotalVariation():
            return [cp.sum(cp.abs(q - p), axis=1) / 2 <= block.radius]
        case built_in.Wasserstein():
            return _transport(q, p, cdist(block.points, block.points), block.radius)
        case built_in.ValueAwareWasserstein():
            return _transport(q, p, np.abs(block.values[:, None] - block.values), block.radius)
        case built_in.KullbackLeibler():
            return [cp.sum(cp.rel_entr(q, p + (p == 0)), axis=1) <= block.radius, q[p == 0] == 0]
        case built_in.ChiSquare():
            return [cp.norm((q - p) / np.sqrt(p + (p == 0)), axis=1) <= np.sqrt(block.radius), q[p == 0] == 0]
        case built_in.Moment():
            return [cp.abs((q - p) @ block.features) <= block.bound]
        case built_in.DensityRatio():
            return [q <= block.bound * p]
        case built_in.Interval():
            return [q >= block.lower, q <= block.upper]
        case built_in.OneWay():
            return [q[np.arange(STATES) < np.arange(len(p))[:, None] // ACTIONS] == 0]
        case built_in.Monotone():
            return [(q[ACTIONS:] - q[:-ACTIONS]) @ np.tri(STATES)[:, 1:] >= 0]
    raise NotImplementedError(f"State the set of {block.block_name()} here, from its definition.")


def _transport(q, p, lengths, radius):
    plan = cp.Variable((len(p), STATES**2), nonneg=True)
    leaving, entering = np.kron(np.eye(STATES), np.ones((STATES, 1))), np.kron(np.ones((STATES, 1)), np.eye(STATES))
    return [plan @ leaving == p, plan @ entering == q, plan @ lengths.ravel() <= radius]


def best_rows(blocks, objective):
    """The rows in all the blocks' sets that maximise `objective(q)`, and CVXPY's constraints with their duals."""
    q = cp.Variable(CENTER.shape, nonneg=True)
    held = [limit for block in blocks for limit in limits(block, q, CENTER)]
    problem = cp.Problem(cp.Maximize(objective(q)), [cp.sum(q, axis=1) == 1, *held])
    with warnings.catch_warnings(action="ignore"):
        problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    assert problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
    return q.value, held


@cache
def truth(name):
    """Rows in the set, with mass wherever it allows any."""
    if name == "low_dimensional":
        rows = CENTER * np.exp(POINTS @ [1.0, -0.5])
    else:
        rows, _ = best_rows(SETS[name], lambda q: cp.sum(cp.log(q + 1e-3)))
    rows = np.where(rows > 1e-6, rows, 0.0)
    return rows / rows.sum(axis=1, keepdims=True)


@cache
def short_log(name):
    """From a target outside the set, but without moves that it rules out."""
    rng, rows = np.random.default_rng(0), TARGET * (truth(name) > 0)
    return rng.multinomial(rng.integers(4, 30, len(rows)), rows / rows.sum(axis=1, keepdims=True)).astype(float)


def likeliest(blocks, weights):
    def objective(q):
        penalties = sum(block.cost(q, CENTER) for block in blocks if isinstance(block, Block))
        return weights[weights > 0] @ cp.log(q[weights > 0]) - penalties

    return best_rows(blocks, objective)


def likeliest_tilts(block, counts):
    tilts = cp.Variable((len(CENTER), block.features.shape[1]))
    logits = np.log(np.maximum(CENTER, 1e-20)) + tilts @ block.features.T
    fit = cp.sum(cp.multiply(counts, logits)) - counts.sum(axis=1) @ cp.log_sum_exp(logits, axis=1)
    cp.Problem(cp.Maximize(fit - block.ridge / 2 * cp.sum_squares(tilts))).solve(solver=cp.CLARABEL)
    rows = np.exp(logits.value)
    return rows / rows.sum(axis=1, keepdims=True)


def worst_means(name, values):
    return best_rows(SETS[name], lambda q: -cp.sum(q @ values))[0] @ values
