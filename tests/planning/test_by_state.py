"""Sets by state, against CVXPY, hand arithmetic, and the two solvers against each other."""

from dataclasses import replace
from importlib.util import find_spec

import cvxpy as cp
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.special import kl_div

import ibe_opt as ibe
from ibe_opt.environments.synthetic import garnet, slippery_grid
from tests.planning.helpers import allowed_states, random_model, random_policy

TV, KL, CHI = BALLS = ibe.TotalVariation, ibe.KullbackLeibler, ibe.ChiSquare
needs_ipopt = pytest.mark.skipif(not find_spec("cyipopt"), reason="Ipopt is not installed")


def game(mdp, table, values, kind, radii, where, support="possible", rule=None, ratio=None):
    """One backup in rewards, by CVXPY: against the best mix, or against `rule`."""
    centers, held, levels = mdp.kernel.toarray(), [], cp.Variable(mdp.n_states)
    for state in range(mdp.n_states):
        pairs = [pair for pair in state * mdp.n_actions + np.arange(mdp.n_actions) if mdp.active[pair]]
        spent, worth = [], []
        for pair in pairs:
            keys = allowed_states(mdp, pair, support) if kind is TV else np.flatnonzero(centers[pair])
            p, q = centers[pair, keys], cp.Variable(len(keys), nonneg=True)
            held += [cp.sum(q) == 1] if where.flat[pair] else [q == p]
            held += [] if ratio is None else [q <= ratio * p]
            distance = cp.abs(q - p) / 2 if kind is TV else cp.rel_entr(q, p) if kind is KL else cp.square(q - p) / p
            spent.append(cp.sum(distance))
            worth.append(q @ (table[pair] + mdp.discount * values)[keys])
        held += [sum(spent) <= radii[state]] if pairs else []
        if rule is not None or not pairs:
            worth = [sum(rule.flat[pair] * value for pair, value in zip(pairs, worth, strict=True))]
        held += [levels[state] >= value for value in worth]
    precise = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-9)
    cp.Problem(cp.Minimize(cp.sum(levels)), held).solve(solver="CLARABEL", **precise)
    return levels.value


def random_case(rng, kind, **options):
    mdp, table = random_model(rng, states=4, actions=3, **options)
    radii, where = rng.choice([0.02, 0.2, 0.7, 1.5], 4), rng.random((4, 3)) < rng.choice([0.7, 1.0])
    return mdp, table, radii, where, kind(radii, per="state", where=where)


def two_bets(**options):
    """Either bet wins 1 with probability ½, and the game ends."""
    kernel = np.zeros((3, 2, 3))
    kernel[0, :, 1:] = 0.5
    options = {"discount": 0.9} | options
    return ibe.MDP.from_arrays(kernel, np.broadcast_to([0, 1.0, 0], (3, 2, 3)), terminal=[1, 2], **options)


@pytest.mark.parametrize(
    ("block", "mixed", "pure"), [(TV(0.2, per="state"), 0.4, 0.3), (CHI(0.32, per="state"), 0.3, 0.5 - 0.08**0.5)]
)
def test_mixing_two_equal_bets_halves_what_nature_can_spend_on_each(block, mixed, pure):
    plan = ibe.plan(two_bets(), [block])
    assert plan.policy[0] == pytest.approx([0.5, 0.5])
    assert plan.values[0] == pytest.approx(mixed, abs=1e-12)
    assert ibe.evaluate(two_bets(), [0, 0, 0], [block]).values[0] == pytest.approx(pure, abs=1e-12)
    assert list(plan.to_frame().query("state == '0'")["probability"]) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("kind", BALLS)
@pytest.mark.parametrize("seed", range(4))
def test_values_are_cvxpys_fixed_points_and_the_policy_attains_them(kind, seed):
    rng, support = np.random.default_rng(seed), ("possible", "all")[seed % 2]
    mdp, table, radii, where, block = random_case(rng, kind)
    plan, other = ibe.plan(mdp, [block], support=support), random_policy(rng, mdp)
    followed = ibe.evaluate(mdp, other, [block], support=support)
    assert plan.policy.sum(axis=1) == pytest.approx(1)
    for result, rule in ((plan, None), (plan, plan.policy), (followed, other)):
        values = mdp.sign * result.values
        assert game(mdp, table, values, kind, radii, where, support, rule) == pytest.approx(values, abs=2e-6)


@pytest.mark.parametrize("kind", BALLS)
def test_a_horizon_has_a_mix_for_each_step(kind):
    mdp, table, radii, where, block = random_case(np.random.default_rng(5), kind, discount=1, horizon=3)
    plan, values = ibe.plan(mdp, [block]), np.zeros(4)
    for _ in range(3):
        values = game(mdp, table, values, kind, radii, where)
    assert plan.policy.shape == (3, 4, 3)
    assert mdp.sign * plan.values == pytest.approx(values, abs=2e-6)
    assert ibe.evaluate(mdp, plan, [block]).values == pytest.approx(plan.values, abs=1e-11)


@pytest.mark.parametrize("kind", [TV, *(pytest.param(kind, marks=needs_ipopt) for kind in (KL, CHI))])
def test_the_pyomo_models_agree_with_the_fast_solver_within_their_bounds(kind):
    for seed in range(6 if kind is TV else 2):
        rng = np.random.default_rng(seed)
        mdp, *_, block = random_case(rng, kind)
        slow = ibe.plan(mdp, [block], solver="highs" if kind is TV else "ipopt")
        for own in (ibe.plan(mdp, [block]), ibe.evaluate(mdp, slow, [block])):
            assert np.abs(own.values - slow.values).max() <= own.error_bound + slow.error_bound < 1e-5
        other = random_policy(rng, mdp)
        first, second = (ibe.evaluate(mdp, other, [block], solver=name) for name in ("fast", slow.solver))
        assert np.abs(first.values - second.values).max() <= first.error_bound + second.error_bound < 1e-5


def test_other_blocks_cut_a_set_by_state_on_highs():
    mdp, table, radii, where, block = random_case(np.random.default_rng(1), TV)
    plan = ibe.plan(mdp, [block, ibe.DensityRatio(1.3, where=where)])
    values = mdp.sign * plan.values
    assert plan.solver == "highs"
    assert game(mdp, table, values, TV, radii, where, ratio=1.3) == pytest.approx(values, abs=2e-6)


def test_an_action_that_is_never_taken_still_uses_the_budget_that_another_block_forces_on_it():
    forced = ibe.Interval(np.broadcast_to([0, 0.65, 0], (3, 2, 3)), 1.0, where={"state": 0, "action": 1})
    assert ibe.evaluate(two_bets(), [0, 0, 0], [TV(0.2, per="state"), forced]).values[0] == pytest.approx(0.45)
    both = replace(forced, where={"state": 0})
    with pytest.raises(ibe.InfeasibleError, match=r"State 0.*radius that they share"):
        ibe.plan(two_bets(), [TV(0.2, per="state"), both])


@pytest.mark.parametrize("kind", BALLS)
def test_natures_rows_share_the_radius_and_hold_every_action_to_the_value(kind):
    """With the policy's own worst case, that proves the value from both sides, on awkward rows and radii."""
    for seed in range(40):
        rng = np.random.default_rng(seed)
        size, actions = int(rng.integers(2, 30)), int(rng.integers(2, 7))
        p = rng.dirichlet(np.full(size, rng.choice([0.02, 0.2, 5])), (size, actions))
        rewards = rng.normal(size=p.shape) if seed % 2 else 1.0 * rng.integers(0, 2, p.shape)
        mdp, radii = ibe.MDP.from_arrays(p, rewards, discount=1, horizon=1), 10 ** rng.uniform(-8, 1.5, size)
        block = [kind(radii, per="state")]
        plan = ibe.plan(mdp, block)
        q = ibe.worst_case(mdp, np.zeros(size), block).toarray().reshape(p.shape)
        spent = {TV: np.abs(q - p) / 2, KL: kl_div(q, p), CHI: (q - p) ** 2 / p.clip(1e-300)}[kind].sum(axis=(1, 2))
        assert plan.error_bound < 1e-11
        assert (spent <= radii + 1e-9 * (radii + radii**0.5)).all()
        assert (q * rewards).sum(axis=2).max(axis=1) == pytest.approx(plan.values, abs=1e-10)
        assert ibe.evaluate(mdp, plan, block).values == pytest.approx(plan.values, abs=1e-11)
        reply = ibe.worst_case(mdp, np.zeros(size), block, policy=plan).toarray().reshape(p.shape)
        assert (plan.policy[0] * (reply * rewards).sum(axis=2)).sum(axis=1) == pytest.approx(plan.values, abs=1e-10)


@pytest.mark.parametrize("kind", BALLS)
def test_radii_of_zero_and_infinity_are_the_same_by_state_and_by_pair(kind):
    mdp = random_model(np.random.default_rng(2), states=5, actions=3)[0]
    for radius in (0, np.inf):
        for support in ("possible", "all"):
            plans = [ibe.plan(mdp, [kind(radius, per=per)], support=support) for per in ("state", "pair")]
            assert plans[0].values == pytest.approx(plans[1].values, abs=1e-7)


@pytest.mark.parametrize("kind", BALLS)
def test_a_slowly_mixing_model_lies_between_whole_and_equal_shares_in_any_units(kind):
    mdp = slippery_grid(14, np.random.default_rng(0), 0.999)
    plan = ibe.plan(mdp, [kind(0.1, per="state")])
    whole, equal = (ibe.plan(mdp, [kind(radius)]).values for radius in (0.1, 0.025))
    assert (whole - 1e-6 <= plan.values).all()
    assert (plan.values <= equal + 1e-6).all()
    assert (plan.values > whole + 1e-3).any()
    for unit in (1e-30, 1e30):
        scaled = ibe.MDP.from_arrays(mdp.kernel, unit * mdp.expected_rewards.reshape(-1, 4), discount=0.999)
        assert ibe.plan(scaled, [kind(0.1, per="state")]).values / unit == pytest.approx(plan.values, abs=1e-5)


@pytest.mark.parametrize("kind", BALLS)
def test_threads_do_not_change_the_result(kind):
    mdp = garnet(2500, 4, 10, np.random.default_rng(0))
    one, two = (ibe.plan(mdp, [kind(0.3, per="state")], jobs=jobs) for jobs in (1, 2))
    assert np.array_equal(one.policy, two.policy)
    assert np.array_equal(one.values, two.values)


def test_the_best_case_needs_no_mix_but_a_mix_shares_its_help():
    block = [TV(0.2, per="state")]
    assert ibe.plan(two_bets(), block, nature="best").values[0] == pytest.approx(0.7)
    assert ibe.evaluate(two_bets(), np.full((3, 2), 0.5), block, nature="best").values[0] == pytest.approx(0.6)


@pytest.mark.parametrize("costs", [False, True])
def test_the_exported_model_has_the_states_value(costs):
    mdp = garnet(4, 3, 4, np.random.default_rng(0))
    if costs:
        mdp = ibe.MDP.from_arrays(mdp.kernel, costs=mdp.expected_rewards.reshape(4, 3), discount=0.95)
    block, even = [TV(0.6, per="state")], np.full((4, 3), 1 / 3)
    for policy, result in ((None, ibe.plan(mdp, block)), (even, ibe.evaluate(mdp, even, block))):
        for pair, value in (((2, 0), result.values[2]), (None, result.values.sum())):
            model = ibe.worst_case_model(mdp, block, pair=pair, values=result.values, policy=policy)
            pyo.SolverFactory("appsi_highs").solve(model)
            assert pyo.value(model.objective) == pytest.approx(value, abs=1e-5)


def test_a_series_of_radii_is_read_by_its_labels():
    radii = pd.Series({"won": 0.0, "lost": 0.0, "start": 0.2})
    assert ibe.plan(two_bets(states=["start", "won", "lost"]), [TV(radii, per="state")]).values[0] == pytest.approx(0.4)


@pytest.mark.parametrize(("kind", "solver"), [*((kind, "fast") for kind in BALLS), (TV, "highs")])
def test_at_discount_one_a_process_that_must_end_has_the_values_of_a_long_horizon(kind, solver):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        p = 0.6 * rng.dirichlet(np.ones(6), (6, 3)) + 0.4 * np.eye(6)[5]
        paid = {("rewards", "costs")[seed % 2]: rng.normal(size=p.shape)}
        mdp, block = ibe.MDP.from_arrays(p, discount=1, terminal=[5], **paid), [kind(0.15, per="state")]
        long, other = replace(mdp, horizon=250), random_policy(rng, mdp)
        plan = ibe.plan(mdp, block, solver=solver)
        for found, far in (
            (plan, ibe.plan(long, block)),
            (plan, ibe.evaluate(long, plan, block)),
            (ibe.evaluate(mdp, other, block, solver=solver), ibe.evaluate(long, other, block)),
        ):
            assert np.abs(found.values - far.values).max() <= found.error_bound + far.error_bound < 1e-6


def test_a_process_that_may_not_end_takes_single_actions_but_refuses_a_mix():
    kernel = [[[0.5, 0.5], [0.5, 0.5], [1, 0]], np.zeros((3, 2))]
    mdp, block = ibe.MDP.from_arrays(kernel, [[1, 1, 0], [0, 0, 0]], discount=1, terminal=[1]), [TV(0.2, per="state")]
    assert ibe.evaluate(mdp, [0, 0], block).values[0] == pytest.approx(1 / 0.7)
    assert ibe.evaluate(mdp, [[0.5, 0.5, 0], [1, 0, 0]], block).values[0] == pytest.approx(1 / 0.6)
    with pytest.raises(ibe.InputError, match="only if the process ends"):
        ibe.plan(mdp, block)
    with pytest.raises(ibe.InputError, match="under `average`"):
        ibe.plan(two_bets(discount=None, average=True), block)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TV(0.1, per="action"), "per"),
        (lambda: ibe.plan(two_bets(), [TV([0.1, 0.2], per="state")]), "one for each of 3 states"),
        (lambda: ibe.plan(two_bets(), [TV([[0.1, 0.2]] * 3, per="state")]), "differs between the actions of state 0"),
        (lambda: ibe.plan(two_bets(), [KL(0.1, per="state"), TV(0.1)]), "`ipopt`"),
        (lambda: ibe.estimate(two_bets(), np.zeros((3, 2, 3)), [KL(0.1, per="state")]), "for `ambiguity` only"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ibe.InputError, match=message):
        call()
