"""Plans under limits, against hand arithmetic, CVXPY and a search over policies."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from scipy.sparse import csr_array

import ibe_opt as ibe
from ibe_opt.errors import InfeasibleError, InputError, UnboundedError
from tests.decisions.helpers import CRITERIA, dense_total

SOLVERS = pytest.mark.parametrize("solver", ["highs", "fast"])
EACH_CRITERION = pytest.mark.parametrize("criterion", CRITERIA)


def model(criterion, seed=0, actions=3, units=(1.0, 1.0), paid="rewards"):
    """With its dense kernel, and its rewards and outcomes as (S, A, S)."""
    rng, shape = np.random.default_rng(seed), (6, actions, 6)
    kernel = rng.dirichlet(np.ones(6), shape[:2])
    tables = {"value": units[0] * rng.random(shape), "qaly": rng.random(shape)}
    tables["cost"] = np.broadcast_to(units[1] * rng.random((6, actions, 1)), shape)
    signed = {paid: tables["value"] * (1 if paid == "rewards" else -1)}
    outcomes = {name: tables[name] for name in ("cost", "qaly")}
    return ibe.MDP.from_arrays(kernel, outcomes=outcomes, **signed, **CRITERIA[criterion]), kernel, tables


def middling(mdp, kernel, tables):
    """Limits that acting at random just keeps."""
    even = np.full(kernel.shape[:2], 1 / mdp.n_actions)
    cost, qaly = (dense_total(mdp, kernel, even, tables[name]) for name in ("cost", "qaly"))
    return {"cost": {"at_most": 0.95 * cost}, "qaly": {"at_least": qaly}}


def by_cvxpy(mdp, kernel, tables, limits):
    going = ~mdp.terminal
    steps = [cp.Variable(kernel.shape[:2], nonneg=True) for _ in range(mdp.horizon or 1)]
    arrivals = [mdp.discount * sum(x[:, a] @ kernel[:, a] for a in range(mdp.n_actions)) for x in steps]
    fed = [mdp.initial, *arrivals[:-1]] if mdp.horizon else [arrivals[0] + mdp.initial * (not mdp.average)]
    rows = [cp.sum(x, axis=1) == cp.multiply(going, inflow) for x, inflow in zip(steps, fed, strict=True)]
    rows += [cp.sum(steps[0]) == 1] * mdp.average
    total = {name: cp.sum(cp.multiply(sum(steps), (kernel * table).sum(axis=2))) for name, table in tables.items()}
    for name, given in limits.items():
        rows += [total[name] <= bound if side == "at_most" else total[name] >= bound for side, bound in given.items()]
    return cp.Problem(cp.Maximize(total["value"]), rows).solve("CLARABEL")


def one_state(**options):
    """Resting is free and pays nothing. Working pays 3 and costs 2."""
    return ibe.MDP.from_arrays([[[1.0], [1.0]]], [[0, 3]], outcomes={"cost": [[0, 2]]}, **options)


@SOLVERS
@pytest.mark.parametrize(("options", "steps"), [({"discount": 0.9}, 10), ({"average": True}, 1)])
def test_a_budget_for_a_quarter_of_the_work_buys_a_quarter(solver, options, steps):
    plan = ibe.plan(one_state(**options), limits={"cost": {"at_most": steps / 2}}, solver=solver)
    assert plan.policy == pytest.approx(np.array([[0.75, 0.25]]))
    assert (plan.value, plan.outcomes["cost"].value) == pytest.approx((0.75 * steps, steps / 2))
    assert plan.limits["cost"].price == pytest.approx(1.5)
    assert plan.solver == solver


@SOLVERS
@pytest.mark.parametrize(("bound", "value", "price"), [(0, 0, 1.5), (20, 30, 0), (25, 30, 0)])
def test_at_a_corner_the_price_is_that_of_loosening(solver, bound, value, price):
    plan = ibe.plan(one_state(discount=0.9), limits={"cost": {"at_most": bound}}, solver=solver)
    assert (plan.value, plan.limits["cost"].price) == pytest.approx((value, price), abs=1e-6)


@SOLVERS
@EACH_CRITERION
@pytest.mark.parametrize("seed", range(2))
def test_the_value_is_cvxpys_and_the_prices_are_its_slopes(solver, criterion, seed):
    mdp, kernel, tables = model(criterion, seed)
    limits = middling(mdp, kernel, tables)
    plan = ibe.plan(mdp, limits=limits, solver=solver)
    assert plan.value == pytest.approx(by_cvxpy(mdp, kernel, tables, limits), rel=1e-6)
    assert abs(dense_total(mdp, kernel, plan.policy, tables["value"]) - plan.value) <= plan.error_bound + 1e-11 < 1e-6
    assert any(limit.price for limit in plan.limits.values())
    for (name, given), step in zip(limits.items(), (1e-4, -1e-4), strict=True):
        assert plan.outcomes[name].value == pytest.approx(dense_total(mdp, kernel, plan.policy, tables[name]))
        looser = limits | {name: {side: bound + step for side, bound in given.items()}}
        slope = (ibe.plan(mdp, limits=looser, solver=solver).value - plan.value) / 1e-4
        assert plan.limits[name].kept
        assert plan.limits[name].price == pytest.approx(slope, abs=1e-3)


@SOLVERS
@pytest.mark.parametrize("criterion", ["discounted", "total", "average"])
def test_the_value_is_that_of_the_best_mixture_of_two_deterministic_policies(solver, criterion):
    mdp, kernel, tables = model(criterion, 3, actions=2)
    policies = np.eye(2)[list(product(range(2), repeat=6))]
    values, costs = (
        np.array([dense_total(mdp, kernel, policy, tables[name]) for policy in policies]) for name in ("value", "cost")
    )
    bound = (costs.min() + costs[values.argmax()]) / 2
    low, high = np.ix_(costs <= bound, costs > bound)
    mixed = values[low] + (values[high] - values[low]) * (bound - costs[low]) / (costs[high] - costs[low])
    plan = ibe.plan(mdp, limits={"cost": {"at_most": bound}}, solver=solver)
    assert plan.value == pytest.approx(mixed.max())
    assert np.count_nonzero(plan.policy.max(axis=1) < 1) == 1


@SOLVERS
@pytest.mark.parametrize("units", [(1e9, 1e-7), (1e-8, 1e10)])
def test_units_and_costs_change_only_the_figures(solver, units):
    plain, scaled = model("discounted"), model("discounted", units=units, paid="costs")
    before, after = (ibe.plan(each[0], limits=middling(*each), solver=solver) for each in (plain, scaled))
    assert after.policy == pytest.approx(before.policy, abs=1e-6)
    assert after.value == pytest.approx(-units[0] * before.value, rel=1e-6, abs=0)
    assert after.limits["cost"].price == pytest.approx(
        before.limits["cost"].price * units[0] / units[1], rel=1e-6, abs=0
    )


@SOLVERS
@EACH_CRITERION
def test_a_limit_that_cannot_be_met_gives_a_figure_that_can(solver, criterion):
    mdp, kernel, tables = model(criterion)
    with pytest.raises(InfeasibleError, match=r"`cost` at most 0.01: the least attainable is") as caught:
        ibe.plan(mdp, limits={"cost": {"at_most": 0.01}}, solver=solver)
    least = float(str(caught.value).split("attainable is ")[1].split(". ")[0])
    assert least == pytest.approx(-by_cvxpy(mdp, kernel, {"value": -tables["cost"]}, {}), rel=1e-6)
    assert ibe.plan(mdp, limits={"cost": {"at_most": least}}, solver=solver).limits["cost"].kept


@SOLVERS
def test_limits_that_fail_only_together_are_named_together(solver):
    mdp = ibe.MDP.from_arrays([[[1.0], [1.0]]], [[0, 3]], outcomes={"cost": [[0, 2]], "done": [[0, 1]]}, discount=0.9)
    with pytest.raises(InfeasibleError, match=r"`done` at least 4 within the limits on `cost`: the most .* is 2.5"):
        ibe.plan(mdp, limits={"cost": {"at_most": 5}, "done": {"at_least": 4}}, solver=solver)


@SOLVERS
def test_a_total_can_be_held_to_one_figure(solver):
    mdp = ibe.MDP.from_arrays([[[1.0], [1.0]]], costs=[[0, 3]], outcomes={"done": [[0, 1]]}, discount=0.9)
    plan = ibe.plan(mdp, limits={"done": {"at_least": 4, "at_most": 4}}, solver=solver)
    assert (plan.value, plan.limits["done"].price) == pytest.approx((12, 3))


@SOLVERS
def test_a_state_that_is_never_visited_weighs_the_outcome_at_its_price(solver):
    # Nothing leads to the second state. Its actions are the cheapest, the best at a price of 1.5, and the best paid.
    kernel, costs = np.eye(2)[:, None].repeat(3, axis=1), [[0, 2, 9], [0, 1, 4]]
    mdp = ibe.MDP.from_arrays(kernel, [[0, 3, 0], [0, 2, 3]], outcomes={"cost": costs}, discount=0.9, initial=0)
    assert ibe.plan(mdp, limits={"cost": {"at_most": 5}}, solver=solver).policy[1].tolist() == [0, 1, 0]


def two_places(moves, rewards, **options):
    """`moves` lists each state's successor by action. Being in state 1 is what costs."""
    cost = np.zeros(np.shape(moves))
    cost[1] = 1
    return ibe.MDP.from_arrays(np.eye(len(moves))[moves], rewards, outcomes={"cost": cost}, average=True, **options)


@SOLVERS
def test_a_long_run_that_no_rule_can_divide_is_refused(solver):
    mdp = two_places([[0, 1], [1, 0]], [[0, -5], [1, -5]], initial=0, states=["poor", "rich"])
    with pytest.raises(InfeasibleError, match=r"0.25, keeps 75.0% .* in poor, where `cost` is 0, and 25.0% .* in rich"):
        ibe.plan(mdp, limits={"cost": {"at_most": 0.25}}, solver=solver)


def test_a_refusal_counts_the_cases_that_end_and_names_a_period_that_has_a_plan():
    def staying(**criterion):
        kernel, paid = np.eye(2)[[[0, 1], [1, 1]]], [[1, 0], [0, 0]]
        return ibe.MDP.from_arrays(kernel, paid, outcomes={"cost": paid}, initial=0, terminal=[1], **criterion)

    with pytest.raises(
        InfeasibleError, match=r"75.0% in terminal .* `horizon` to 50 and `limits.cost.at_most` to 12.5"
    ):
        ibe.plan(staying(average=True), limits={"cost": {"at_most": 0.25}})
    assert ibe.plan(staying(discount=1, horizon=50), limits={"cost": {"at_most": 12.5}}).value == pytest.approx(12.5)


@SOLVERS
def test_the_long_run_is_divided_on_the_way_there_if_it_can_be(solver):
    mdp = two_places([[0, 1], [1, 0], [0, 1]], [[0, -5], [1, -5], [0, 0]], initial=2)
    plan = ibe.plan(mdp, limits={"cost": {"at_most": 0.25}}, solver=solver)
    assert plan.policy == pytest.approx(np.array([[1, 0], [1, 0], [0.75, 0.25]]))
    assert plan.values == pytest.approx([0, 1, 0.25])


@SOLVERS
def test_free_moves_join_the_recurrent_classes(solver):
    mdp = two_places([[0, 1], [1, 0]], [[0, 0], [1, 1]], initial=0)
    assert ibe.plan(mdp, limits={"cost": {"at_most": 0.3}}, solver=solver).values == pytest.approx([0.3, 0.3])


@SOLVERS
def test_a_class_that_cannot_be_entered_gives_no_more_than_starts_in_it(solver):
    mdp = two_places([[0, 0], [1, 0]], [[0, 0], [1, 1]], initial=[0.8, 0.2])
    assert ibe.plan(mdp, limits={"cost": {"at_most": 0.5}}, solver=solver).value == pytest.approx(0.2)
    with pytest.raises(InfeasibleError, match=r"the most attainable is 0.2"):
        ibe.plan(mdp, limits={"cost": {"at_least": 0.5}}, solver=solver)


def staying_or_leaving(cost):
    kernel = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    return ibe.MDP.from_arrays(kernel, [[2, 0], [0, 0]], outcomes={"cost": [cost, [0, 0]]}, discount=1, initial=0)


def test_at_discount_1_a_limit_may_be_all_that_ends_a_gainful_loop():
    plan = ibe.plan(staying_or_leaving([1, 0]), limits={"cost": {"at_most": 3}})
    assert (plan.value, plan.policy[0, 0], plan.limits["cost"].price) == pytest.approx((6, 0.75, 2))
    with pytest.raises(UnboundedError, match="do not stop it"):
        ibe.plan(staying_or_leaving([0, 1]), limits={"cost": {"at_most": 3}})


def test_an_outcome_may_be_infinite_where_the_objective_is_not():
    mdp = ibe.MDP.from_arrays(np.eye(2)[:, None], [0, 0], outcomes={"cost": [1, 0]}, discount=1, initial=0)
    found = ibe.evaluate(mdp, [0, 0], limits={"cost": {"at_most": 9}})
    assert (found.value, found.outcomes["cost"].value, found.limits["cost"].kept) == (0, np.inf, False)


@pytest.mark.parametrize("options", [{"discount": 0.98}, {"average": True}, {"discount": 1, "horizon": 3}])
def test_the_decomposition_agrees_with_the_whole_program_on_a_larger_sparse_model(options):
    rng, states = np.random.default_rng(0), 400
    pairs = np.arange(3 * states).repeat(4)
    kernel = csr_array((rng.dirichlet(np.ones(4), 3 * states).ravel(), (pairs, rng.integers(states, size=len(pairs)))))
    rewards, first, second = rng.random((3, states, 3))
    mdp = ibe.MDP.from_arrays(kernel, rewards, outcomes={"a": first, "b": second}, **options)
    limits = {name: {"at_most": 0.9 * total.value} for name, total in ibe.plan(mdp).outcomes.items()}
    default, whole = ibe.plan(mdp, limits=limits), ibe.plan(mdp, limits=limits, solver="highs")
    assert (default.solver, whole.solver) == ("fast", "highs")
    assert abs(default.value - whole.value) <= default.error_bound + whole.error_bound < 1e-5
    assert [each.price for each in default.limits.values()] == pytest.approx(
        [each.price for each in whole.limits.values()], rel=1e-3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": {"cots": {"at_most": 1}}}, "Did you mean 'cost'"),
        ({"limits": {"cost": 5}}, "no bound"),
        ({"limits": ["cost"]}, "Give a map"),
        ({"limits": {"cost": {"at_most": np.nan}}}, "finite number"),
        ({"limits": {"cost": {"at_most": 1, "chanse": 0.9}}}, "Did you mean 'chance'"),
        ({"limits": {"cost": {"at_most": 1, "chance": 90}}}, "between 0 and 1"),
        ({"limits": {"cost": {"at_most": 1, "at_least": 2}}}, "`at_least` above `at_most`"),
        ({"limits": {"cost": {"at_most": 1, "chance": 0.9}}}, "ibe.decide"),
        ({"limits": {"cost": {"at_most": 1}}, "ambiguity": [ibe.TotalVariation(0.1)]}, "cannot stand beside"),
        ({"limits": {"cost": {"at_most": 1}}, "solver": "ipopt"}, "Use `highs`"),
    ],
)
def test_wrong_limits_say_what_to_do(options, message):
    with pytest.raises(InputError, match=message):
        ibe.plan(one_state(discount=0.9), **options)


@pytest.mark.parametrize("penalty", [1e9, 1e12])
def test_huge_penalties_on_most_pairs_change_neither_the_plan_nor_the_price(penalty):
    kernel = np.array([[[0.9, 0.1], [1, 0], [1, 0], [1, 0]], [[0, 1], [0.8, 0.2], [1, 0], [1, 0]]])
    rewards = np.array([[0.01, 0.01, -penalty, -penalty], [0, 0, -penalty, -penalty]])
    cost, limits = np.array([[0, 1, 0, 0], [0, 2, 0, 0]]), {"cost": {"at_most": 0.1}}
    allowed, penalised = (
        ibe.plan(
            ibe.MDP.from_arrays(kernel[:, :n], rewards[:, :n], outcomes={"cost": cost[:, :n]}, discount=0.9, initial=0),
            limits=limits,
        )
        for n in (2, 4)
    )
    assert penalised.value == pytest.approx(allowed.value)
    assert penalised.limits["cost"].price == pytest.approx(allowed.limits["cost"].price)


def test_a_limit_is_kept_when_most_actions_are_forbidden_by_a_huge_cost():
    outcomes = {"output": [[0, 3, 0, 0]], "cost": [[0, 2, 1e15, 1e15]]}
    mdp = ibe.MDP.from_arrays(np.ones((1, 4, 1)), outcomes=outcomes, objective="output", discount=0.9)
    plan = ibe.plan(mdp, limits={"cost": {"at_most": 19.999}})
    assert (plan.value, plan.limits["cost"].kept) == (pytest.approx(1.5 * 19.999), True)
