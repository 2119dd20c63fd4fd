from dataclasses import dataclass

import networkx as nx
import numpy as np
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from ibe_opt.models.transport import checked_graph, path_lengths
from ibe_opt.solvers.ipopt import solve_model
from tests.estimation.reference import HazardCap, KlBall

SOURCE = ibe.MDP.from_arrays(np.tile([0.2, 0.6, 0.2], (3, 1, 1)), np.zeros((3, 1)), discount=0.9, states="abc")


@dataclass(frozen=True)
class Custom(ibe.SideInformation):
    recipe: object

    def build(self, block, q, row):
        self.recipe(block, q, row)


@pytest.mark.parametrize(
    "block, most",
    [
        (ibe.TotalVariation(0.1), 0.3),
        (ibe.Wasserstein(0.1, graph=nx.path_graph(3)), 0.3),
        (ibe.ValueAwareWasserstein(0.1, [0, 2, 5]), 0.25),
        (ibe.DensityRatio(2), 0.4),
        (HazardCap([0], 0.05), 0.25),
    ],
)
def test_a_block_works_inside_a_users_own_model(block, most):
    model = pyo.ConcreteModel()
    model.q = pyo.Var(range(3), bounds=(0, 1))
    model.total = pyo.Constraint(expr=sum(model.q.values()) == 1)
    model.knowledge = block.as_block(model.q, ibe.Row.of(SOURCE, "a", 0))
    model.objective = pyo.Objective(expr=model.q[0], sense=pyo.maximize)
    solve_model(model)
    assert pyo.value(model.q[0]) == pytest.approx(most, abs=1e-7)


def test_mass_travels_through_states_that_are_not_successors():
    kernel = np.tile([0.5, 0, 0, 0.5], (4, 1, 1))
    source = ibe.MDP.from_arrays(kernel, np.zeros((4, 1)), discount=0.9)
    counts = np.tile([0, 0, 0, 1], (4, 1, 1))
    fit = ibe.estimate(source, counts, [ibe.Wasserstein(0.3, graph=nx.path_graph(4))], method="mle", solver="ipopt")
    assert fit.mdp.kernel.toarray()[0] == pytest.approx([0.4, 0, 0, 0.6])


def test_path_lengths_match_floyd_warshall():
    rng = np.random.default_rng(0)
    graph = nx.gnm_random_graph(120, 260, seed=0, directed=True)
    nx.set_edge_attributes(graph, {edge: float(rng.integers(0, 4)) for edge in graph.edges}, "weight")
    expected = nx.floyd_warshall_numpy(graph)
    assert np.isinf(expected).any()
    for destinations in (np.array([5, 77, 90]), np.arange(120)):
        assert np.array_equal(
            path_lengths(checked_graph(graph), np.arange(120), destinations), expected[:, destinations]
        )


def test_a_block_may_bound_q_directly_and_use_labels():
    fit = ibe.estimate(
        SOURCE,
        np.tile([9, 1, 0], (3, 1, 1)),
        [Custom(lambda _, q, row: q[row.labels.index("a")].setub(0.3))],
        method="mle",
    )
    assert fit.mdp.kernel.toarray()[0] == pytest.approx([0.3, 0.7, 0])


@pytest.mark.parametrize(
    "recipe, message",
    [
        (lambda block, q, _: setattr(block, "c", q[0] <= 0.1), r"custom\.c is a bare comparison"),
        (lambda block, q, _: setattr(block, "c", [q[0] <= 0.1]), r"custom\.c is a bare comparison"),
        (lambda block, q, _: setattr(block, "goal", pyo.Objective(expr=q[0])), r"custom\.goal is an objective"),
        (lambda block, q, _: [setattr(block, "c", pyo.Constraint(expr=q[j] <= 0.5)) for j in q], "custom replaces"),
        (lambda block, q, _: q[7], "State a, action 0: custom failed in `build` with KeyError"),
        (lambda block, q, _: setattr(block, "c", pyo.Constraint(expr=np.nan * q[0] <= 1)), r"custom\.c holds NaN"),
        (lambda block, q, _: q[0].set_value(0) or setattr(q[0], "domain", pyo.Binary), r"q\[0\] is an integer"),
    ],
)
def test_a_mistake_in_a_block_names_the_component(recipe, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.estimate(SOURCE, np.ones((3, 1, 3)), [Custom(recipe)], method="mle")


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: ibe.TotalVariation(-0.1), "`radius` holds -0.1"),
        (lambda: ibe.TotalVariation(np.nan), "`radius` holds nan"),
        (lambda: ibe.TotalVariation("wide"), "must be a number"),
        (lambda: ibe.Wasserstein(0.1), "one of `points` and `graph`"),
        (lambda: ibe.Wasserstein(0.1, graph=nx.grid_2d_graph(2, 2)), "Nodes are state indices"),
        (lambda: ibe.Wasserstein(0.1, graph=nx.Graph([(0, 1, {"weight": -1})])), "weight -1"),
        (lambda: ibe.Moment(0.1, [0, np.inf]), "finite numbers"),
        (lambda: ibe.LowDimensional([0, 1], ridge=-1), "`ridge`"),
        (lambda: ibe.LowDimensional([0, 1], shared="actions"), "Did you mean 'action'"),
    ],
)
def test_parameters_are_checked_when_a_block_is_made(make, message):
    with pytest.raises(ibe.InputError, match=message):
        make()


def test_blocks_are_named_by_their_class_in_snake_case():
    kinds = [HazardCap, KlBall, type("KLBall", (Custom,), {}), ibe.ValueAwareWasserstein]
    assert [kind.block_name() for kind in kinds] == ["hazard_cap", "kl_ball", "kl_ball", "value_aware_wasserstein"]


def test_an_interval_may_reach_below_zero():
    center = SOURCE.kernel.toarray()[:, None]
    fit = ibe.estimate(SOURCE, np.tile([0, 9, 0], (3, 1, 1)), [ibe.Interval(center - 0.3, center + 0.3)], method="mle")
    assert fit.mdp.kernel.toarray()[0] == pytest.approx([0.05, 0.9, 0.05])
