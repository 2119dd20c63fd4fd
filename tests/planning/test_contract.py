"""Every entry of the fast solver's table agrees with HiGHS or Ipopt on the same Pyomo blocks."""

from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csr_array

import ibe_opt as ibe
from ibe_opt import entries
from ibe_opt.environments.synthetic import garnet, slippery_grid
from ibe_opt.parts.rewards import Rewards
from ibe_opt.planning.ambiguity import NATURES
from tests.planning.helpers import random_model, random_policy

EXAMPLES = {
    ibe.TotalVariation: lambda mdp, rng: [ibe.TotalVariation(rng.choice([0, 0.05, 0.6], mdp.available.shape))],
    ibe.DensityRatio: lambda mdp, rng: [ibe.DensityRatio(1.6), ibe.DensityRatio(1.1, where={"action": 0})],
    ibe.Interval: lambda mdp, rng: [
        ibe.Interval(mdp.kernel * 0.6, mdp.kernel * 1.5),
        ibe.DensityRatio(1.2, where={"state": [0, 1]}),
    ],
    ibe.OneWay: lambda mdp, rng: [ibe.OneWay(list(mdp.states)[::-1], where=falling(mdp)), ibe.DensityRatio(2)],
    ibe.Wasserstein: lambda mdp, rng: [
        ibe.Wasserstein(radii(mdp, rng), rng.integers(0, 4, (mdp.n_states, 2)), where=some(mdp, rng))
    ],
    "graph": lambda mdp, rng: [
        ibe.Wasserstein(radii(mdp, rng), graph=nx.gnm_random_graph(mdp.n_states - 1, 2 * mdp.n_states, 0, True))
    ],
    ibe.ValueAwareWasserstein: lambda mdp, rng: [ibe.ValueAwareWasserstein(radii(mdp, rng), where=some(mdp, rng))],
}
CURVED = (ibe.KullbackLeibler, ibe.ChiSquare)


def radii(mdp, rng):
    return rng.choice([0, 0.05, 0.05, 0.6, np.inf], mdp.available.shape)


def some(mdp, rng):
    return rng.random(mdp.available.shape) < 0.8


def falling(mdp):
    """The pairs that mostly lead to no higher state."""
    owners = np.repeat(np.arange(mdp.n_states), mdp.n_actions)
    onward = (mdp.kernel.toarray() * (np.arange(mdp.n_states) <= owners[:, None])).sum(axis=1)
    return (onward > 0.6).reshape(mdp.available.shape)


def rewarded_by_transition(rng):
    """Rows long enough for selection to partition them, with many equal outcomes."""
    mdp = garnet(45, 1, 40, rng, discount=0.3)
    listed = entries.with_data(mdp.kernel, rng.integers(0, 3, mdp.kernel.nnz) * 1.0)
    return replace(mdp, rewards=Rewards(by_pair=np.ones(45), listed=listed))


MODELS = {
    "dense": lambda rng: garnet(18, 2, 18, rng, discount=0.99),
    "sparse": lambda rng: garnet(36, 2, 4, rng),
    "long rows": rewarded_by_transition,
    "tied grid": lambda rng: slippery_grid(4, rng, holes=0.0),
    "horizon": lambda rng: replace(slippery_grid(3, rng, holes=0.0), horizon=6, discount=1),
    "total reward": lambda rng: replace(
        garnet(12, 2, 12, rng), discount=1, terminal=np.arange(12) < 9, rewards=Rewards(by_arrival=-rng.random(12))
    ),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("block", "support"),
    [*((block, "possible") for block in (*NATURES, "graph") if block not in CURVED), (ibe.TotalVariation, "all")],
)
def test_both_solvers_give_the_same_policy_and_values_within_their_bounds(block, support, model):
    rng = np.random.default_rng(3)
    mdp = MODELS[model](rng)
    blocks = EXAMPLES[block](mdp, rng)
    fast, highs = (ibe.plan(mdp, blocks, support=support, solver=name, tolerance=1e-8) for name in ("fast", "highs"))
    assert (fast.solver, highs.solver) == ("fast", "highs")
    assert np.abs(fast.values - highs.values).max() <= fast.error_bound + highs.error_bound <= 2e-8
    assert np.array_equal(fast.policy, highs.policy)
    assert fast.immovable == highs.immovable


@pytest.mark.parametrize("support", ["possible", "all"])
@pytest.mark.parametrize("options", [{}, {"discount": 1, "horizon": 2}, {"discount": 1, "terminal": [3]}])
@pytest.mark.parametrize("kind", [*CURVED, ibe.Wasserstein, "graph", ibe.ValueAwareWasserstein])
def test_the_duals_agree_with_the_pyomo_block_on_plans_and_evaluations(kind, options, support):
    """The models have missing actions, listed zeros and each kind of reward."""
    rng = np.random.default_rng([len(options), len(support)])
    ends = "terminal" in options
    mdp, _ = random_model(rng, states=4, actions=2, rewards=(0, 0, 1, 0.3), **{"discount": 0.6, **options})
    if ends:
        mdp = mdp.with_kernel(0.3 * mdp.kernel + 0.7 * csr_array(np.outer(mdp.active, np.arange(4) == 3)))
    blocks = [kind(radii(mdp, rng), where=some(mdp, rng))] if kind in CURVED else EXAMPLES[kind](mdp, rng)
    if ends:
        blocks = [replace(block, radius=np.minimum(block.radius, 0.05)) for block in blocks]
    peer, policy = "ipopt" if kind in CURVED else "highs", random_policy(rng, mdp)
    for solve, given in ((ibe.plan, [blocks]), (ibe.evaluate, [policy, blocks])):
        fast, other = (solve(mdp, *given, support=support, solver=name, tolerance=1e-8) for name in ("fast", peer))
        assert (fast.solver, other.solver) == ("fast", peer)
        assert np.abs(fast.values - other.values).max() <= fast.error_bound + other.error_bound
        assert fast.immovable == other.immovable


def test_ipopt_takes_its_options():
    mdp, ball = garnet(3, 1, 3, np.random.default_rng(0)), [ibe.ChiSquare(0.1)]
    with pytest.raises(ibe.InputError, match="nonsense"):
        ibe.plan(mdp, ball, solver="ipopt", ipopt_options={"nonsense": 1})


def test_long_rows_with_ties_give_the_same_worst_case_as_sorting():
    rng = np.random.default_rng(0)
    mdp = garnet(300, 1, 150, rng)
    mass, successors = mdp.kernel.data.reshape(300, -1), mdp.kernel.indices.reshape(300, -1)
    radii = rng.random((300, 1)) ** 2
    for levels in (1, 2, 5, 1000):
        values = rng.integers(0, levels, 300) * 1.0
        order = np.argsort(-values[successors], axis=1)
        ranked, outcomes = np.take_along_axis(mass, order, 1), np.take_along_axis(values[successors], order, 1)
        taken = np.clip(radii - ranked.cumsum(1) + ranked, 0, ranked)
        rows = ibe.worst_case(mdp, values, [ibe.TotalVariation(radii)])
        assert rows @ values == pytest.approx(((ranked - taken) * outcomes).sum(1) + taken.sum(1) * outcomes[:, -1])
        assert rows.data.min() >= 0
        assert (abs(rows - mdp.kernel).sum(axis=1) / 2 <= radii[:, 0] + 1e-12).all()


@dataclass(frozen=True, eq=False)
class HalfBall(ibe.TotalVariation):
    def build(self, block, q, row):
        ibe.TotalVariation(self.radius / 2).build(block, q, row)


def test_a_subclass_is_not_given_its_parents_kernel():
    mdp = garnet(6, 2, 3, np.random.default_rng(0))
    plan = ibe.plan(mdp, [HalfBall(0.4)])
    assert plan.values == pytest.approx(ibe.plan(mdp, [ibe.TotalVariation(0.2)]).values, abs=2e-6)


def test_balls_of_different_kinds_hold_together():
    mdp, values = garnet(5, 1, 5, np.random.default_rng(0)), np.arange(5.0)
    for pair in (
        [ibe.KullbackLeibler(0.1), ibe.ChiSquare(0.05)],
        [ibe.Wasserstein(0.3, values), ibe.Wasserstein(0.1, values)],
    ):
        both, tighter = (ibe.worst_case(mdp, values, blocks) @ values for blocks in (pair, pair[1:]))
        assert both == pytest.approx(tighter, abs=1e-9)
