import subprocess
import sys
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from ibe_opt.estimation.distances import distance
from ibe_opt.theory.contradictions import contradictions
from models.hazard_cap import HazardCap
from models.kl_ball import KlBall
from tests.theory.helpers import counts_at_first, dense, draw, leaky_source, random_rows, same_rows

LINE = np.arange(6.0)
ROW = np.array([0.3, 0.3, 0.2, 0.1, 0.05, 0.05])
SHIFTED = np.array([0.05, 0.05, 0.1, 0.1, 0.65, 0.05])
MAKERS = {
    "total_variation": ibe.TotalVariation,
    "density_ratio": ibe.DensityRatio,
    "points": lambda radius: ibe.Wasserstein(radius, np.column_stack([LINE, LINE % 2])),
    "graph": lambda radius: ibe.Wasserstein(radius, graph=nx.cycle_graph(6, nx.DiGraph)),
    "value_aware": lambda radius: ibe.ValueAwareWasserstein(radius, LINE**2),
    "moment": lambda bound: ibe.Moment(bound, np.column_stack([LINE, LINE % 2])),
}


@dataclass(frozen=True)
class CappedThroughAVariable(ibe.SideInformation):
    def build(self, block, q, row):
        block.share = pyo.Var(bounds=(0, 0.2))
        block.link = pyo.Constraint(expr=q[4] == block.share)


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize("density", [0.4, 1.0])
def test_a_bound_that_holds_with_equality_is_seldom_doubted(kind, density):
    rng, alarms = np.random.default_rng(0), 0
    kernel = random_rows(rng, 6, 2, density)
    truth = 0.5 * kernel + 0.5 * random_rows(rng, 6, 2, 0.5)
    source, target = (ibe.MDP.from_arrays(rows, discount=0.9) for rows in (kernel, truth))
    block = MAKERS[kind](distance(MAKERS[kind](1), source, target))
    for samples in (3, 30, 3000) * 10:
        alarms += bool(contradictions(source, draw(rng, truth, samples), [block], confidence=0.8))
    assert alarms <= 6


@pytest.mark.parametrize("kind", MAKERS)
def test_half_the_true_bound_is_caught_at_the_right_pair(kind):
    source, truth = same_rows(ROW), np.tile(ROW, (6, 1, 1))
    truth[3, 0] = SHIFTED
    bound = distance(MAKERS[kind](1), source, ibe.MDP.from_arrays(truth, discount=0.9))[3, 0] / 2
    block = MAKERS[kind](bound)
    (finding,) = contradictions(source, draw(np.random.default_rng(0), truth, 100), [block])
    assert (finding.block, finding.pair) == (block.block_name(), 3)
    assert str(finding).startswith(f"State 3, action 0: the log contradicts {block.block_name()} (n = 100")


@pytest.mark.parametrize(
    "block",
    [
        ibe.Interval(upper=0.4),
        ibe.Interval(lower=np.tile(ROW * 0.9, (6, 1, 1))),
        ibe.LowDimensional(LINE),
        HazardCap([3, 4], 0.2),
        KlBall(0.2),
        CappedThroughAVariable(),
    ],
    ids=lambda block: block.block_name(),
)
def test_other_blocks_accept_the_source_and_reject_a_shift(block):
    pytest.importorskip("cyipopt")
    rng, source = np.random.default_rng(0), same_rows(ROW)
    assert not contradictions(source, draw(rng, dense(source), 200), [block])
    (finding,) = contradictions(source, counts_at_first(draw(rng, SHIFTED, 200)), [block])
    assert finding.pair == 0 and finding.p_value < 1e-3


def tilted(tilt):
    weights = ROW * np.exp(tilt * LINE)
    return weights / weights.sum()


def test_a_tilt_is_accepted_however_steep_but_one_shared_tilt_cannot_fit_two():
    rng, source = np.random.default_rng(0), same_rows(ROW)
    counts = draw(rng, np.array([tilted(tilt) for tilt in (30, 1, 1, -1, -1, -30)])[:, None], 500)
    assert not contradictions(source, counts, [ibe.LowDimensional(LINE)])
    assert "that it links" in str(contradictions(source, counts, [ibe.LowDimensional(LINE, shared=True)])[0])
    assert not contradictions(
        source, draw(rng, np.tile(tilted(1), (6, 1, 1)), 500), [ibe.LowDimensional(LINE, shared=True)]
    )


def test_a_custom_bound_that_holds_with_equality_is_seldom_doubted():
    rng, source = np.random.default_rng(0), same_rows(ROW)
    logs = (draw(rng, np.tile(SHIFTED, (6, 1, 1)), 50) for _ in range(30))
    assert sum(bool(contradictions(source, log, [HazardCap([3, 4], 0.6)], confidence=0.8)) for log in logs) <= 6


def test_a_breach_too_slight_for_any_one_pair_is_found_across_them():
    source = same_rows([0.7, 0.3] + [0.0] * 198)
    counts = draw(np.random.default_rng(0), np.tile([0.45, 0.55] + [0.0] * 198, (200, 1, 1)), 4)
    (finding,) = contradictions(source, counts, [ibe.TotalVariation(0.1)])
    assert "200 together" in str(finding)
    assert not contradictions(source, counts, [ibe.TotalVariation(0.25)])


@pytest.mark.parametrize(
    "block",
    [
        ibe.DensityRatio(9),
        ibe.TotalVariation(0),
        ibe.LowDimensional([0, 1]),
        ibe.Wasserstein(5, graph=nx.empty_graph(2)),
        HazardCap([1], 0.0),
    ],
    ids=lambda block: block.block_name(),
)
def test_one_impossible_transition_is_enough(block):
    assert [finding.pair for finding in contradictions(leaky_source(), [[[49, 1]], [[0, 9]]], [block])] == [0]


def test_a_finding_names_the_states_and_both_shares():
    (finding,) = contradictions(leaky_source(states=["up", "down"]), [[[30, 20]], [[0, 9]]], [ibe.TotalVariation(0.1)])
    assert "A share of 0.4 went to state down, where the block allows 0.1." in str(finding)


def test_smoothing_and_where_are_honoured():
    counts = [[[49, 1]], [[0, 9]]]
    assert not contradictions(leaky_source(), counts, [ibe.DensityRatio(9)], smoothing=0.05)
    assert not contradictions(leaky_source(), counts, [ibe.DensityRatio(9, where={"state": 1})])
    assert not contradictions(leaky_source(), None, [ibe.DensityRatio(9)])


def test_built_in_blocks_do_not_load_pyomo():
    script = """
import sys, ibe_opt as ibe
from ibe_opt.theory.contradictions import contradictions
source = ibe.MDP.from_arrays([[[0.2, 0.6, 0.2]]] * 3, discount=0.9)
line = [0, 1, 2]
blocks = [ibe.TotalVariation(0.1), ibe.Wasserstein(0.1, line), ibe.ValueAwareWasserstein(0.1, line),
          ibe.Moment(0.1, line), ibe.DensityRatio(1.1), ibe.Interval(upper=0.6), ibe.LowDimensional([0, 1, 0])]
found = contradictions(source, [[[90, 5, 5]]] * 3, blocks)
assert len({finding.block for finding in found}) == 7, found
assert "pyomo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def wearing():
    rows = np.array([[0.8, 0.2, 0, 0], [0, 0.7, 0.3, 0], [0, 0, 0.6, 0.4], [0, 0, 0, 1]])
    return ibe.MDP.from_arrays(rows[:, None], np.ones((4, 1)), discount=0.9)


@pytest.mark.parametrize(("jumps", "found"), [(1, []), (700, ["monotone"])])
def test_linked_pairs_may_need_a_successor_that_the_source_does_not_list(jumps, found):
    # State 0 jumps to 3, so state 1 must too. One jump in 1,000 could hide in state 1's log; 700 could not.
    counts = np.array([[800 - jumps, 200, 0, jumps], [0, 70, 30, 0], [0, 0, 6, 4], [0, 0, 0, 5]])
    findings = contradictions(wearing(), counts[:, None], [ibe.Monotone([0, 1, 2, 3])])
    assert [finding.block for finding in findings] == found
