import networkx as nx
import numpy as np
import pyomo.environ as pyo
import pytest
from scipy import sparse

import ibe_opt as ibe
from ibe_opt.estimation.distances import distance
from ibe_opt.parts.rewards import Rewards
from ibe_opt.theory.certificate.programs import Programs
from tests.theory.helpers import draw, random_rows

STATES, ACTIONS = 7, 2


def random_problem(seed):
    rng = np.random.default_rng(seed)
    kernel = random_rows(rng, STATES, ACTIONS, density=0.4)
    target = 0.75 * kernel + 0.25 * random_rows(rng, STATES, ACTIONS, density=0.2)
    rewards = rng.normal(size=[(STATES, ACTIONS), (STATES, ACTIONS, STATES)][rng.integers(2)])
    settings = [{"discount": 0.9}, {"discount": 0.95, "terminal": [0]}, {"discount": 1, "horizon": 3}][rng.integers(3)]
    source, truth = (
        ibe.MDP.from_arrays(rows, **{"costs" if seed % 2 else "rewards": rewards}, **settings)
        for rows in (kernel, target)
    )
    counts = draw(rng, target, rng.choice([0, 5, 50, 5000], size=(STATES, ACTIONS))) * ~source.terminal[:, None, None]
    points = rng.normal(size=(STATES, 2))

    def true(kind, *parts, where=None, **named):
        return kind(1.05 * distance(kind(1.0, *parts, **named), source, truth), *parts, where=where, **named)

    moment, ball = true(ibe.Moment, points), true(ibe.Wasserstein, points)
    one_way = nx.path_graph(STATES - 1, nx.DiGraph)
    blocks = [
        [moment],
        [ball],
        [true(ibe.Wasserstein, graph=nx.cycle_graph(STATES))],
        [ibe.ValueAwareWasserstein(0.6)],
        [true(ibe.Moment, points, where={"action": 0}), ball, true(ibe.TotalVariation)],
        [moment, ibe.Moment(1.0, np.arange(STATES)), ibe.Interval(0, 0.999 * (kernel + target > 0) + 0.001)],
        [ball, ibe.DensityRatio(1e3)],
        [ibe.Wasserstein(0.5, graph=one_way)],
    ][seed % 8]
    counts = counts * (seed % 8 < 6)
    return source, counts, rng.dirichlet(np.ones(ACTIONS), STATES), blocks


@pytest.mark.parametrize("seed", range(24))
def test_pricing_gives_the_bound_of_the_whole_programs(seed, monkeypatch):
    problem = random_problem(seed)
    monkeypatch.setattr(Programs, "_priced_size", lambda *_: 0)
    priced = ibe.lower_bound(*problem, tolerance=1e-8)
    monkeypatch.setattr(Programs, "_priced_size", lambda *_: np.inf)
    whole = ibe.lower_bound(*problem, tolerance=1e-8)
    assert priced.assumptions == whole.assumptions
    assert priced.values == pytest.approx(whole.values, abs=1e-6)


def test_a_model_too_large_for_whole_programs_keeps_its_block():
    # Each state stays put and pays its index. Nature moves the mean down by the radius at every step.
    size, radius, discount = 1000, 0.5, 0.5
    line = np.arange(size)
    source = ibe.MDP.from_arrays(sparse.eye_array(size), line[:, None], discount=discount)
    certificate = ibe.lower_bound(source, None, np.zeros(size, int), ibe.Wasserstein(radius, line))
    expected = (size - 1) / (1 - discount) - radius * discount / (1 - discount) ** 2
    assert certificate.values[-1] == pytest.approx(expected, abs=1e-3)


def test_short_rows_without_a_rest_measure_only_their_own_successors(monkeypatch):
    monkeypatch.setattr(Programs, "_priced_size", lambda *_: 0)
    # Half of each row stays, and half moves up. The radius moves 0.1 back down, which the ratio allows.
    size = 50
    kernel = (np.eye(size) + np.roll(np.eye(size), 1, axis=1))[:, None] / 2
    source = ibe.MDP.from_arrays(kernel, np.broadcast_to(np.arange(size), kernel.shape), discount=1, horizon=1)
    blocks = [ibe.Wasserstein(0.2, 2 * np.arange(size)), ibe.DensityRatio(2)]
    certificate = ibe.lower_bound(source, None, np.zeros(size, int), blocks)
    assert certificate.values[:-1] == pytest.approx(np.arange(size - 1) + 0.4, abs=1e-6)


def test_two_transport_blocks_that_are_too_large_to_build_each_get_a_flow():
    # One ball is the tighter at the even states, and the other at the odd ones.
    size = 1100
    line, is_even = np.arange(size), np.arange(size)[:, None] % 2 == 0
    source = ibe.MDP.from_arrays(sparse.eye_array(size), Rewards(by_arrival=line + 0.0), discount=1, horizon=1)
    blocks = [ibe.Wasserstein(np.where(is_even, 0.1, 0.9), line), ibe.ValueAwareWasserstein(0.5, line)]
    values = ibe.lower_bound(source, None, np.zeros(size, int), blocks).values
    assert values[1:] == pytest.approx((line - np.where(is_even[:, 0], 0.1, 0.5))[1:], abs=1e-6)


class SquaredMean(ibe.SideInformation):
    """The mean next state rises by at most 0.1, written as a curve that HiGHS cannot take."""

    def build(self, block, q, row):
        block.mean = pyo.Constraint(expr=sum(j * q[j] for j in q) ** 2 <= (row.center @ np.arange(3) + 0.1) ** 2)

    def move_costs(self, mdp, pair, origins, destinations):
        return destinations[None, None] + 0.0, mdp.kernel[[pair]] @ np.arange(3) + 0.1


def test_a_block_that_no_listed_solver_can_build_is_priced_instead(monkeypatch):
    rows = np.array([[0.8, 0.2, 0], [0, 0.7, 0.3], [0, 0, 1]])
    source = ibe.MDP.from_arrays(rows[:, None], [[2.0], [1.0], [0.0]], discount=0.9)
    blocks = [SquaredMean()], [ibe.Moment(0.1, np.arange(3))], []
    curved, linear, alone = (
        ibe.lower_bound(source, 10 * rows[:, None], [0] * 3, own, solver="highs").values for own in blocks
    )
    assert curved == pytest.approx(linear, abs=1e-6)
    assert curved[0] > alone[0] + 1
    # A pair whose costs are not stated has no budget.
    monkeypatch.setattr(SquaredMean, "move_costs", lambda *_: None)
    unpriced = ibe.lower_bound(source, 10 * rows[:, None], [0] * 3, [SquaredMean()], solver="highs").values
    assert unpriced == pytest.approx(alone, abs=1e-6)
