from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy import sparse

import ibe_opt as ibe
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.environments.synthetic import garnet
from ibe_opt.estimation.distances import distance
from ibe_opt.parts.rewards import Rewards
from models.hazard_cap import HazardCap
from models.kl_ball import KlBall
from tests.theory.helpers import dense, draw, leaky_source, policy_values, random_rows, same_rows

STAYS = [[[50, 0]], [[0, 50]]]


def random_problem(seed):
    """A source, a target that leaks outside it, and a policy, over every kind of reward, sign and ending."""
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(3, 10), rng.integers(1, 4)
    kernel = random_rows(rng, states, actions, rng.choice([0.3, 1.0]))
    truth = 0.7 * kernel + 0.3 * random_rows(rng, states, actions, 0.4)
    rewards = rng.normal(size=[(states, actions, 1), (1, 1, states), kernel.shape][seed % 3]) + 0 * kernel
    discount, terminal, horizon = [(0.9, [], None), (0.99, [1], None), (1.0, [0], None), (1.0, [], 4)][seed % 4]
    if discount == 1 and horizon is None:
        truth = 0.7 * truth + 0.3 * np.eye(states)[0]
    policy = rng.dirichlet(np.ones(actions), (horizon, states) if horizon else states)
    if actions > 1:
        kernel[2, 0] = truth[2, 0] = policy[..., 2, 0] = 0
        policy /= policy.sum(axis=-1, keepdims=True)
    if seed % 5 < 2:
        policy = np.eye(actions)[policy.argmax(axis=-1)]
    options = {"costs" if seed % 7 < 3 else "rewards": rewards, "terminal": terminal, "horizon": horizon}
    source, target = (ibe.MDP.from_arrays(rows, discount=discount, **options) for rows in (kernel, truth))
    truth[terminal] = 0
    given = policy.argmax(axis=-1) if seed % 5 < 2 else policy
    return source, target, truth, given, policy_values(truth, rewards, policy, discount, terminal, horizon)


@pytest.mark.parametrize("seed", range(48))
def test_bound_is_on_the_safe_side_and_closes_as_the_log_grows(seed):
    source, _, truth, policy, values = random_problem(seed)
    options = [{}, {"sequential": True}, {"policy_from_log": False}][seed // 16]
    gaps = []
    for samples in (300, 1e5, 1e11):
        certificate = ibe.lower_bound(source, truth * samples, policy, **options)
        assert not any("looser" in note for note in certificate.notes)
        gaps.append(source.sign * (values - certificate.values))
    assert np.min(gaps) >= 0
    assert gaps[0].max() > gaps[1].max() > gaps[2].max()
    assert gaps[2].max() < 1e-3 * gaps[0].max()
    assert certificate.value == pytest.approx(certificate.values.mean())


@pytest.mark.parametrize("seed", range(12))
def test_true_side_information_tightens_and_never_breaks_the_bound(seed):
    source, target, truth, policy, values = random_problem(seed)
    points = np.random.default_rng(seed).normal(size=(source.n_states, 2))
    line = values.round(1)
    makers = [
        ibe.TotalVariation,
        lambda radius: ibe.Wasserstein(radius, points),
        lambda radius: ibe.ValueAwareWasserstein(radius, line),
        lambda bound: ibe.Moment(bound, points),
    ]
    blocks = [make(distance(make(0), source, target) + 1e-12) for make in makers]
    blocks.append(ibe.Interval(np.maximum(truth - 0.02, 0), truth + 0.02))
    plain = ibe.lower_bound(source, truth * 100, policy).values
    for chosen in [*([block] for block in blocks), blocks]:
        certificate = ibe.lower_bound(source, truth * 100, policy, chosen)
        assert sum("satisfies" in line for line in certificate.assumptions) == len(chosen)
        assert (source.sign * (values - certificate.values)).min() >= 0
        assert (source.sign * (certificate.values - plain)).min() >= -2e-6
    assert source.sign * (certificate.values - plain).sum() > 0.01


@pytest.mark.parametrize(
    "block",
    [
        ibe.TotalVariation(0.15),
        ibe.Wasserstein(0.2, np.arange(5)),
        ibe.Moment(0.2, np.arange(5)),
        ibe.ValueAwareWasserstein(0.3),
        ibe.DensityRatio(1.5),
        HazardCap([0, 1, 2], 0.05),
    ],
    ids=lambda block: block.block_name(),
)
def test_without_data_it_is_the_planners_worst_case_over_all_states(block):
    rng = np.random.default_rng(1)
    source = ibe.MDP.from_arrays(random_rows(rng, 5, 2, 0.4), rng.normal(size=(5, 2)), discount=0.9)
    policy = rng.integers(2, size=5)
    robust = ibe.evaluate(source, policy, [block], support="all").values
    assert ibe.lower_bound(source, None, policy, [block]).values == pytest.approx(robust, abs=1e-5)


def test_a_leak_that_the_log_misses_is_allowed_for():
    value = ibe.lower_bound(leaky_source(), STAYS, [0, 0]).values[0]
    # A leak ℓ with (1 − ℓ)⁵⁰ = 0.05 hides in one log out of twenty, so no valid bound is above its value.
    assert value < 1 / (1 - 0.9 * 0.05 ** (1 / 50))
    # Two pairs share the 5%, and the floor gets 69% of a pair's share. Levels are rounded down a little.
    assert value == pytest.approx(1 / (1 - 0.9 * (0.025 * 0.69) ** (1 / 50)), rel=0.02)


@pytest.mark.parametrize("options", [{}, {"policy_from_log": False}])
def test_coverage_at_low_confidence_where_failures_can_be_counted(options):
    rng, rewards = np.random.default_rng(0), np.array([[1.0] * 3, [0.0] * 3])
    source = ibe.MDP.from_arrays(np.full((2, 3, 2), 0.5), rewards, discount=0.9, terminal=[1])
    failures = 0
    for _ in range(300):
        counts = draw(rng, dense(source), 30) * [[[1]], [[0]]]
        luckiest = 0 if options else counts[0, :, 0].argmax()
        failures += ibe.lower_bound(source, counts, [luckiest, 0], confidence=0.5, **options).values[0] > 1 / 0.55
    assert 10 < failures < 150


def test_the_rest_goes_to_the_worst_state_that_the_row_does_not_store():
    kernel = np.eye(3)[:, None]
    kernel[2, 0] = [0.5, 0, 0.5]
    source = ibe.MDP.from_arrays(kernel, [[0.0], [1.0], [2.0]], discount=0.5, horizon=2)
    exact = ibe.Interval(upper=np.where(kernel > 0, kernel, 0.1))
    # State 2 keeps at most 0.5 on state 0, so 0.1 goes to state 1: 2 + 0.5·(0.1·1 + 0.4·2).
    assert ibe.lower_bound(source, None, [0, 0, 0], [exact]).values[2] == pytest.approx(2.45)


def test_successors_seen_only_in_the_log_are_credited():
    rewards = np.array([0.0, 1.0, -100.0])[:, None]
    source = ibe.MDP.from_arrays(np.eye(3)[:, None], rewards, discount=0.5, horizon=2)
    counts = np.eye(3)[:, None] * 1e5
    counts[0, 0] = [0, 1e5, 0]
    assert 0.49 < ibe.lower_bound(source, counts, [0, 0, 0]).values[0] < 0.5


def test_only_a_finite_density_ratio_without_smoothing_closes_the_leak():
    def value(block, **options):
        return ibe.lower_bound(leaky_source(), STAYS, [0, 0], [block], **options).values[0]

    plain = ibe.lower_bound(leaky_source(), STAYS, [0, 0]).values[0]
    assert value(ibe.DensityRatio(2)) == pytest.approx(10, abs=1e-5)
    assert value(ibe.DensityRatio(np.inf)) == pytest.approx(plain)
    assert value(ibe.DensityRatio(2, where={"state": 1})) == pytest.approx(plain)
    assert value(ibe.DensityRatio(ibe.Listed(sparse.csr_array([[2, 0], [0, 2]]), np.inf))) == pytest.approx(plain)
    # Smoothing by 0.01 under a ratio of 2 allows a leak of 0.02, or 0.01 when it is spread over both states.
    assert value(ibe.DensityRatio(2), smoothing=0.01) == pytest.approx(1 / (1 - 0.9 * 0.98), abs=1e-5)
    assert value(ibe.DensityRatio(2), smoothing=0.01, support="all") == pytest.approx(1 / (1 - 0.9 * 0.99), abs=1e-5)


def test_an_unstated_reward_is_taken_as_the_worst_stated_and_the_assumptions_say_so():
    kernel = np.array([[[0.5, 0.5, 0]], [[0, 0.5, 0.5]], [[0.5, 0, 0.5]]])
    costs = sparse.csr_array(np.array([[1, 2, 0], [0, 3, 7], [4, 0, 5]]))
    source = ibe.MDP.from_arrays(kernel, costs=costs, discount=1, horizon=1)
    certificate = ibe.lower_bound(source, None, [0, 0, 0], [ibe.TotalVariation(0.1)])
    assert certificate.values[0] == pytest.approx(0.4 * 1 + 0.5 * 2 + 0.1 * 7)
    assert any("cost of no more than 7" in line for line in certificate.assumptions)
    assert list(certificate.to_frame()) == ["state", "upper_bound"]


def test_a_reward_stated_for_an_unlisted_transition_overrides_the_rule():
    rewards = Rewards(by_pair=np.array([1.0, 0.0]), listed=sparse.csr_array([[0, -9.0], [0, 0]]))
    source = ibe.MDP.from_arrays(np.eye(2)[:, None], rewards, discount=0)
    assert ibe.lower_bound(source, None, [0, 0], [ibe.TotalVariation(0.1)]).values[0] == pytest.approx(0.9 - 0.9)


def test_an_infinite_cost_that_the_log_cannot_exclude_certifies_nothing():
    source = ibe.MDP.from_arrays(np.eye(2)[:, None], costs=[[[1, np.inf]], [[2, 0]]], discount=0.5)
    assert ibe.lower_bound(source, STAYS, [0, 0]).value is None
    assert ibe.lower_bound(source, STAYS, [0, 0], [ibe.DensityRatio(2)]).values[0] == pytest.approx(2, abs=1e-5)


def walk_to_goal(step, goal):
    return ibe.MDP.from_arrays([[[0.5, 0.5]], [[0, 1]]], [[[step, goal]]] * 2, discount=1, terminal=[1])


def test_at_discount_one_an_exit_that_may_never_be_taken_is_worth_nothing():
    closed = [ibe.DensityRatio(2)]
    assert ibe.lower_bound(walk_to_goal(0, 1), None, [0, 0], closed).values[0] == 0
    seen = ibe.lower_bound(walk_to_goal(0, 1), [[[20, 20]], [[0, 0]]], [0, 0], closed)
    assert 1 - 1e-6 < seen.values[0] <= 1


def test_at_discount_one_endless_costs_give_no_bound_and_endless_gains_do():
    certificate = ibe.lower_bound(walk_to_goal(-1, 0), None, [0, 0])
    assert certificate.value is None and certificate.values is None
    assert "never ends after state 0" in certificate.notes[0]
    assert certificate.to_frame()["lower_bound"].isna().all()
    assert ibe.lower_bound(walk_to_goal(0.001, 5), None, [0, 0]).values[0] == pytest.approx(5, abs=1e-5)


def test_a_contradicted_block_is_left_out_and_the_others_kept():
    counts, blocks = [[[30, 20]], [[0, 50]]], [ibe.TotalVariation(0.01), ibe.TotalVariation(0.45)]
    certificate = ibe.lower_bound(leaky_source(), counts, [0, 0], blocks)
    assert certificate.values[0] == pytest.approx(1 / (1 - 0.9 * 0.55), abs=1e-5)
    assert "leaves out total_variation, because the log contradicts it. State 0, action 0" in certificate.notes[0]
    assert "Not assumed: total_variation, because the log contradicts it." in certificate.assumptions


@pytest.mark.parametrize("second", [ibe.TotalVariation(0.1), ibe.Moment(0.1, [0, 1])])
def test_blocks_that_conflict_only_together_are_all_left_out(second):
    source, counts = same_rows([0.5, 0.5]), [[[4, 2]], [[4, 2]]]
    certificate = ibe.lower_bound(source, counts, [0, 0], [ibe.Interval(upper=[[[1, 0.3]]] * 2), second])
    assert certificate.values == pytest.approx(ibe.lower_bound(source, counts, [0, 0]).values)
    assert "no row fits both" in certificate.notes[0]


@dataclass(frozen=True)
class EverySuccessorIsLikely(ibe.SideInformation):
    def build(self, block, q, row):
        block.floor = pyo.Constraint(q.index_set(), rule=lambda _, j: q[j] >= 0.05)


class FarFromEven(ibe.SideInformation):
    def build(self, block, q, row):
        block.floor = pyo.Constraint(expr=sum(q[j] ** 2 for j in q) >= 0.9)


class WiderBall(ibe.TotalVariation):
    def build(self, block, q, row):
        ibe.TotalVariation(2 * self.radius).build(block, q, row)


@pytest.mark.parametrize(
    ("block", "options", "reason"),
    [
        (KlBall(0.1), {"solver": "highs"}, "is nonlinear"),
        (FarFromEven(), {}, "does not show that its set is convex"),
        (EverySuccessorIsLikely(), {}, "depends on which successors are listed"),
    ],
)
def test_a_block_that_cannot_be_used_soundly_is_left_out(block, options, reason):
    certificate = ibe.lower_bound(leaky_source(), STAYS, [0, 0], [block], **options)
    assert certificate.values == pytest.approx(ibe.lower_bound(leaky_source(), STAYS, [0, 0]).values)
    assert any(line.startswith("Not assumed") and reason in line for line in certificate.assumptions)


def test_a_block_without_a_program_still_counts_through_its_enclosure():
    certificate = ibe.lower_bound(leaky_source(), STAYS, [0, 0], [ibe.LowDimensional([0, 1])])
    assert certificate.values[0] == pytest.approx(10)
    assert "uses low_dimensional only through the bounds it implies" in certificate.notes[0]
    assert "The target satisfies low_dimensional around the source." in certificate.assumptions


def test_smoothing_keeps_the_leak_open_under_a_divergence():
    def value(**options):
        return ibe.lower_bound(leaky_source(), STAYS, [0, 0], [ibe.KullbackLeibler(0.5)], **options).values[0]

    assert value() == pytest.approx(10)
    assert value(smoothing=0.01) == pytest.approx(ibe.lower_bound(leaky_source(), STAYS, [0, 0]).values[0])


def test_dropping_forbidden_moves_is_listed_as_an_assumption():
    counts, closed = [[[50, 1]], [[0, 50]]], [ibe.DensityRatio(2)]
    assert ibe.lower_bound(leaky_source(), counts, [0, 0], closed).values[0] < 6
    certificate = ibe.lower_bound(leaky_source(), counts, [0, 0], closed, impossible="drop")
    assert certificate.values[0] == pytest.approx(10)
    assert any("errors of recording" in line for line in certificate.assumptions)


def test_a_subclass_is_read_from_its_own_constraints():
    value = ibe.lower_bound(leaky_source(), STAYS, [0, 0], [WiderBall(0.01)]).values[0]
    assert value == pytest.approx(1 / (1 - 0.9 * 0.98), abs=1e-5)


def test_a_large_sparse_model_stays_sparse():
    rng = np.random.default_rng(0)
    source = garnet(50_000, 2, 4, rng)
    counts, policy = simulate_counts(source, rng, per_pair=200), np.zeros(50_000, dtype=int)
    blocks = [ibe.TotalVariation(0.1), ibe.Moment(1, rng.random(50_000))]
    certificate = ibe.lower_bound(source, counts, policy, blocks, support="all")
    assert (certificate.values <= ibe.evaluate(source, policy).values).all()
    assert certificate.value > 2
    assert "leaves out moment" in certificate.notes[0] and "over the limit" in certificate.notes[0]


@pytest.mark.parametrize(
    "options",
    [
        {"confidence": 95},
        {"confidence": None},
        {"tolerance": 0},
        {"solver": "simplex"},
        {"support": "some"},
        {"smoothing": 2},
        {"policy": [0, 1]},
        {"counts": [[[-1, 0]], [[0, 0]]]},
        {"side_information": [ibe.DensityRatio(0.5)]},
    ],
    ids=str,
)
def test_bad_input_is_refused(options):
    with pytest.raises(ibe.InputError):
        ibe.lower_bound(**{"source": leaky_source(), "counts": STAYS, "policy": [0, 0], **options})


def test_at_discount_one_a_process_that_can_be_dragged_out_keeps_a_sensible_bound():
    # Each of twelve steps towards the goal may almost always fall back to the start.
    kernel = 0.5 * np.eye(13, k=1) + 0.5 * np.eye(13)[0]
    source = ibe.MDP.from_arrays(kernel[:, None], np.eye(13)[12] + 0 * kernel[:, None], discount=1, terminal=[12])
    counts = 20 * kernel[:, None] * (np.arange(13) < 12)[:, None, None]
    values = ibe.lower_bound(source, counts, [0] * 13, [ibe.DensityRatio(2)]).values
    assert values.min() >= 0 and 0.1 < values[11] <= 1


def test_at_discount_one_gains_that_surely_never_end_give_no_bound():
    source = ibe.MDP.from_arrays(np.eye(2)[:, None], [[1.0], [0.0]], discount=1, terminal=[1])
    assert "unbounded" in ibe.lower_bound(source, None, [0, 0], [ibe.DensityRatio(2)]).notes[0]


def test_uneven_sample_sizes_get_the_bound_that_holds_however_they_arose():
    def bound(counts, **options):
        return ibe.lower_bound(leaky_source(), counts, [0, 0], **options).values[0]

    uneven = np.array(STAYS) * [[[1]], [[2]]]
    assert bound(uneven) == bound(uneven, sequential=True) < bound(uneven, sequential=False)
    assert bound(STAYS) == bound(STAYS, sequential=False)


def test_a_block_that_links_pairs_is_not_listed_as_assumed():
    class Linked(ibe.SideInformation):
        def groups(self, mdp):
            return np.zeros(mdp.kernel.shape[0], dtype=int)

        def build(self, block, q, row):
            block.cap = pyo.Constraint(expr=q[1] <= 0.9)

    source = ibe.MDP.from_arrays([[[0.5, 0.5]]] * 2, [1, 0], discount=0.9)
    certificate = ibe.lower_bound(source, [[[5, 5]]] * 2, [0, 0], [Linked()])
    assert certificate.assumptions[-1].startswith("Not assumed: linked, because it links pairs")
    assert not any("satisfies" in line for line in certificate.assumptions)
