"""Users' and nonlinear blocks in a certificate, over every state and over a short list."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest
from scipy import sparse

import ibe_opt as ibe
from ibe_opt import limits
from ibe_opt.parts.rewards import Rewards
from models.hazard_cap import HazardCap
from models.kl_ball import KlBall
from tests.theory.helpers import draw, policy_values, random_rows

STATES = 14
INDEX = np.arange(STATES)
# Room for short lists, but not for every state in every row.
SHORT = 330


class Hellinger(ibe.SideInformation):
    def build(self, block, q, row):
        overlap = sum(row.center[j] ** 0.5 * pyo.sqrt(q[j]) for j in q if row.center[j] > 0)
        block.ball = pyo.Constraint(expr=overlap >= 0.97)


class NoLower(ibe.SideInformation):
    def build(self, block, q, row):
        block.tails = pyo.ConstraintList()
        for k in q:
            block.tails.add(sum(q[j] for j in q if j >= k) >= row.center[k:].sum() - 0.05)


class Band(ibe.SideInformation):
    def build(self, block, q, row):
        for j in q:
            q[j].bounds = max(row.center[j] - 0.02, 0), row.center[j] + 0.02


class KeepsItsMean(ibe.SideInformation):
    def build(self, block, q, row):
        block.mean = pyo.Constraint(expr=sum((j + 1) * q[j] for j in q) == row.center @ (INDEX + 1))


def divergence(q, p):
    return [cp.sum(cp.rel_entr(q[p > 0], p[p > 0])) <= 0.05, cp.multiply(q, p == 0) == 0]


def chi_square(q, p):
    return [cp.sum(cp.square(q[p > 0] - p[p > 0]) / p[p > 0]) <= 0.1, cp.multiply(q, p == 0) == 0]


SETS = {
    "hazard": (HazardCap([0, 1], 0.01), lambda q, p: [q[0] + q[1] <= p[0] + p[1] + 0.01]),
    "hellinger": (Hellinger(), lambda q, p: [np.sqrt(p[p > 0]) @ cp.sqrt(q[p > 0]) >= 0.97]),
    "tails": (NoLower(), lambda q, p: [cp.cumsum(q - p) <= 0.05]),
    "band": (Band(), lambda q, p: [cp.abs(q - p) <= 0.02]),
    "own-kl": (KlBall(0.05), divergence),
    "kl": (ibe.KullbackLeibler(0.05), divergence),
    "chi-square": (ibe.ChiSquare(0.1), chi_square),
    "mean": (KeepsItsMean(), lambda q, p: [(q - p) @ INDEX == 0]),
}


def one_step():
    """Three rows, each in several states. Arriving in state 0 or 1 is far the worst."""
    rng = np.random.default_rng(3)
    kernel = random_rows(rng, STATES, 1, 0.25)[INDEX % 3]
    rewards = rng.random(STATES) - 5 * (INDEX < 2)
    return ibe.MDP.from_arrays(kernel, Rewards(by_arrival=rewards), discount=1, horizon=1), kernel[:, 0], rewards


@pytest.mark.parametrize("name", SETS)
def test_the_bound_is_the_least_mean_over_all_states_and_a_short_list_never_exceeds_it(name, monkeypatch):
    (source, rows, rewards), (block, constraints) = one_step(), SETS[name]
    upper, least = np.where(rows > 0, rows + 0.1, 1.0), []
    for p, cap in zip(rows[:3], upper, strict=False):
        q = cp.Variable(STATES, nonneg=True)
        cut = [cp.sum(q) == 1, q <= cap, cp.norm1(q - p) <= 2 * 0.15]
        least.append(cp.Problem(cp.Minimize(rewards @ q), cut + constraints(q, p)).solve(cp.CLARABEL))
    cut = [ibe.Interval(upper=upper[:, None]), ibe.TotalVariation(0.15)]

    def certified(blocks, **options):
        return ibe.lower_bound(source, None, [0] * STATES, blocks, **options)

    whole, plain = certified([block, *cut]), certified(cut)
    assert whole.values[:3] == pytest.approx(least, abs=1e-6)
    assert not any("any list" in line for line in whole.assumptions)
    monkeypatch.setattr(limits, "MAX_CERTIFICATE_VARIABLES", SHORT)
    short = certified([block, *cut])
    assert (short.values <= whole.values + 1e-7).all()
    if name == "mean":
        # Mass far above would pay for more mass below, which no row over the list alone allows.
        assert "loosens what it says of the listed ones" in short.assumptions[-1]
        assert short.values == pytest.approx(plain.values)
    else:
        assert short.value > plain.value + 0.05
        assert any("any list" in line for line in short.assumptions) == (name not in ("kl", "chi-square"))


@pytest.mark.parametrize("limit", [SHORT, 10**6])
def test_coverage_when_the_target_leaks_as_far_as_the_block_allows(limit, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CERTIFICATE_VARIABLES", limit)
    rng = np.random.default_rng(0)
    kernel = np.eye(STATES)[np.maximum(INDEX, 2)][:, None]
    truth, rewards = (
        0.96 * kernel + 0.01 * (INDEX == 0) + 0.03 * (INDEX == 2),
        np.minimum(INDEX - 2, 1) * 10.0 ** (INDEX < 2),
    )
    source = ibe.MDP.from_arrays(kernel, rewards[:, None], discount=0.9)
    values = policy_values(truth, rewards[:, None, None], np.ones((STATES, 1)), 0.9)
    for _ in range(15):
        counts = draw(rng, truth, 50)
        plain, capped = (ibe.lower_bound(source, counts, [0] * STATES, b) for b in ([], [HazardCap([0, 1], 0.01)]))
        assert (capped.values <= values + 1e-9).all()
        assert values.mean() - capped.value < 0.4 * (values.mean() - plain.value)


@pytest.mark.parametrize(("leak", "is_kept"), [(0.002, True), (0.1, False)])
def test_a_cap_on_states_that_only_the_log_shows_is_kept_unless_it_is_broken(leak, is_kept):
    size, rng = 100, np.random.default_rng(0)
    source = ibe.MDP.from_arrays(sparse.eye_array(size), np.ones((size, 1)), discount=0.9)
    counts = draw(rng, ((1 - leak) * np.eye(size) + leak * np.eye(size)[0])[:, None], 150)
    certificate = ibe.lower_bound(source, counts, np.zeros(size, int), [HazardCap([0], 0.002)])
    assert certificate.assumptions[-1].startswith("The target satisfies hazard_cap") == is_kept


def test_a_users_block_is_kept_on_a_model_too_large_to_list_every_state():
    # Each state stays put and pays 1, but for three traps that cost 100, and one state that pays nothing.
    size, traps = 3000, [5, 1700, 2999]
    rewards = np.where(np.isin(np.arange(size), traps), -100.0, np.arange(size) > 0)
    source = ibe.MDP.from_arrays(sparse.eye_array(size), Rewards(by_arrival=rewards), discount=1, horizon=1)
    blocks = [HazardCap(traps, 0.001), ibe.TotalVariation(0.1)]
    certificate = ibe.lower_bound(source, None, np.zeros(size, int), blocks)
    assert certificate.values[rewards == 1] == pytest.approx(0.9 - 0.001 * 100)
    assert "hazard_cap around the source, read over any list of successors" in certificate.assumptions[-2]


def test_a_block_that_trades_mass_with_one_far_state_is_not_read_over_a_short_list():
    class Compensated(ibe.SideInformation):
        def build(self, block, q, row):
            block.cap = pyo.Constraint(expr=q[row.state] <= 0.5 + (10 * q[777] if 777 in q else 0))

    size = 1100
    source = ibe.MDP.from_arrays((sparse.eye_array(size) + np.roll(np.eye(size), 1, 1)) / 2, discount=0.5)
    certificate = ibe.lower_bound(source, None, np.zeros(size, int), [Compensated()])
    assert certificate.assumptions[-1].startswith("Not assumed: compensated, because mass on other states")


@dataclass(frozen=True)
class FewLosses(ibe.SideInformation):
    def build(self, block, q, row):
        if losses := [q[j] for j in q if row.rewards[j] < 0]:
            block.cap = pyo.Constraint(expr=sum(losses) <= 0.6)


@pytest.mark.parametrize("block", [FewLosses(), ibe.ValueAwareWasserstein(0.1)])
def test_a_block_that_reads_rewards_which_nobody_gave_is_left_out(block):
    kernel = np.array([[[0.5, 0.5, 0]], [[0, 0.5, 0.5]], [[0.5, 0, 0.5]]])
    rewards = sparse.csr_array(np.array([[1, -2, 0], [0, 3, -7], [4, 0, 5]]))
    source = ibe.MDP.from_arrays(kernel, rewards, discount=0.5)
    assert "it reads the rewards of successors" in ibe.lower_bound(source, None, [0] * 3, [block]).assumptions[-1]


def test_a_mistake_in_a_block_is_an_error_and_not_a_reason_to_leave_it_out():
    class Broken(ibe.SideInformation):
        def build(self, block, q, row):
            block.cap = pyo.Constraint(expr=q[99] <= 0.5)

    with pytest.raises(ibe.InputError, match="failed in `build`"):
        ibe.lower_bound(one_step()[0], None, [0] * STATES, [Broken()])
