from dataclasses import replace

import numpy as np
import pytest

import ibe_opt as ibe
from ibe_opt.decisions.intervals import spread_out
from tests.decisions.helpers import CRITERIA, dense_total, some_draws, with_draws, with_outcomes

PRICED = {"qaly": 100, "cost": -1}


def options(points, objective=PRICED):
    """One choice among actions that each bring a (cost, qaly) once."""
    costs, qalys = np.array(list(points.values()), dtype=float).T
    kernel = np.zeros((2, len(points), 2))
    kernel[..., 1] = 1
    outcomes = {"cost": [costs, 0 * costs], "qaly": [qalys, 0 * qalys]}
    setting = {"terminal": [1], "initial": 0, "actions": list(points), "outcomes": outcomes, "objective": objective}
    return ibe.MDP.from_arrays(kernel, discount=1, **setting), {name: f"all:{name}" for name in points}


def cures(chances, price=10.0, worth=100, **more):
    """`treat` costs `price`, and cures with one of `chances` in each draw, against a half without it."""

    def kernel(chance):
        return np.array([[[0, 0.5, 0.5], [0, chance, 1 - chance]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2])

    outcomes = {"cost": [[0, price], [0, 0], [0, 0]], "qaly": np.broadcast_to([0, 1.0, 0], (3, 2, 3))}
    setting = {"terminal": [1, 2], "initial": 0, "actions": ["wait", "treat"], "objective": PRICED | {"qaly": worth}}
    source = ibe.MDP.from_arrays(kernel(np.mean(chances)), discount=1, outcomes=outcomes, **setting)
    fit = with_draws(ibe.estimate(source, np.zeros((3, 2, 3))), list(map(kernel, chances)))
    return ibe.compare(fit, ["all:wait", "all:treat"], ratio="cost/qaly", draws=len(chances), **more)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_figure_in_every_draw_is_that_of_dense_linear_algebra(criterion):
    fit, tables, policies = with_outcomes(criterion)
    kernels = some_draws(fit, 12)
    result = ibe.compare(with_draws(fit, kernels), policies, ratio="cost/qaly", draws=12)
    models = [fit.mdp.kernel.toarray().reshape(kernels[0].shape), *kernels]
    cost, qaly = (
        np.array([[dense_total(fit.mdp, model, rule, tables[name]) for model in models] for rule in policies.values()])
        for name in ("cost", "qaly")
    )
    value = 3 * qaly - cost
    wins = np.bincount(spread_out(value[:, 1:]).argmax(axis=0), minlength=len(policies))
    for at, each in enumerate(result.policies):
        pairs = [(each.value, value[at]), (each.outcomes["cost"], cost[at]), (each.difference, value[at] - value[0])]
        for total, expected in [*pairs, (each.outcome_differences["qaly"], qaly[at] - qaly[0])]:
            assert [total.value, *total.draws] == pytest.approx(expected, abs=1e-6)
        assert each.chance_best == pytest.approx((wins[at] + 1 / len(policies)) / 13)
        if at:
            assert each.ratio.value == pytest.approx((cost[at, 0] - cost[0, 0]) / (qaly[at, 0] - qaly[0, 0]), rel=1e-5)
    assert result.best == list(policies)[value[:, 0].argmax()]


def test_best_beside_the_baseline_has_the_draws_and_intervals_of_the_decision():
    fit = with_outcomes("discounted")[0]
    decision, best = ibe.decide(fit, seed=3, draws=90), ibe.compare(fit, seed=3, draws=90)["best"]
    assert decision.switches
    assert best.policy.tolist() == decision.policy.tolist()
    assert best.difference.draws == pytest.approx(decision.gain_draws)
    assert best.difference.interval == pytest.approx(decision.gain_interval)
    assert best.value.interval == pytest.approx(decision.value_interval)


def test_with_costs_the_cheapest_is_best_and_a_model_has_no_intervals():
    mdp = ibe.MDP.from_arrays([[[1], [1]]], costs=[[3, 2]], discount=0.5)
    result = ibe.compare(mdp, {"dear": [0], "cheap": "best"})
    cheap = result["cheap"]
    assert (result.best, cheap.value.value, cheap.difference.value) == ("cheap", pytest.approx(4), pytest.approx(-2))
    assert cheap.value.interval is cheap.difference.interval is cheap.chance_best is None
    assert list(result.to_frame()) == ["policy", "measure", "value", "difference"]


def test_the_frontier_leaves_out_what_one_policy_or_a_mix_of_two_beats():
    points = {"none": (10, 1), "waste": (50, 1), "mixed": (40, 2), "good": (50, 3), "twin": (50, 3), "top": (350, 4)}
    result = ibe.compare(*options(points | {"free": (0, 1)}), ratio="cost/qaly")
    beaten = {each.name: each.dominated_by for each in result.policies if each.dominated_by}
    assert beaten == {"none": ("free",), "waste": ("free",), "mixed": ("free", "good")}
    steps = {
        each.name: (each.incremental.against, each.incremental.value) for each in result.policies if each.incremental
    }
    assert steps == {"good": ("free", pytest.approx(25)), "top": ("good", pytest.approx(300))}
    assert [result[name].ratio.verdict for name in ("waste", "good", "free")] == ["dominated", "trade-off", "dominant"]
    assert np.isnan(result["free"].ratio.value)


def test_the_frontier_holds_exactly_the_policies_that_are_best_at_some_price():
    rng, prices = np.random.default_rng(0), np.geomspace(1e-3, 1e3, 20_000)
    for _ in range(10):
        points = rng.random((7, 2))
        result = ibe.compare(*options({f"p{at}": point for at, point in enumerate(points)}), ratio="cost/qaly")
        winners = set((prices[:, None] * points[:, 1] - points[:, 0]).argmax(axis=1))
        assert {at for at, each in enumerate(result.policies) if not each.dominated_by} == winners


def test_the_objective_says_whether_more_of_an_outcome_is_better():
    points = {"old": (10, 5), "new": (20, 3)}
    verdicts = [
        ibe.compare(*options(points, {"cost": -1, "qaly": weight}), ratio="cost/qaly")["new"].ratio.verdict
        for weight in (1, -1)
    ]
    assert verdicts == ["dominated", "trade-off"]
    assert "More `qaly` is taken" in ibe.compare(*options(points, {"cost": -1}), ratio="cost/qaly").notes[0]


@pytest.mark.parametrize("chances", [np.linspace(0.7, 0.9, 101), np.linspace(0.1, 0.3, 101), np.linspace(0.8, 0.9, 9)])
def test_a_ratios_interval_ends_at_the_prices_at_which_that_of_the_difference_in_value_ends_at_zero(chances):
    low, high = cures(chances).policies[1].ratio.interval
    below, above = (cures(chances, worth=price).policies[1].difference.interval for price in (low, high))
    ends = (below.high, above.low) if low > 0 else (below.low, above.high)
    assert low < 10 / (chances.mean() - 0.5) < high
    assert ends == pytest.approx((0, 0), abs=1e-6)


def test_a_denominator_that_may_be_zero_gives_chances_and_no_interval():
    result = cures(np.linspace(0.405, 0.795, 40))
    ratio = result.policies[1].ratio
    assert (ratio.value, ratio.interval, ratio.verdict) == (pytest.approx(100), None, "trade-off")
    assert (ratio.chance_dominant, ratio.chance_dominated) == (0, 10 / 40)
    assert "no bounded interval" in result.notes[0]
    helps = np.count_nonzero(spread_out(np.linspace(0.405, 0.795, 40)) > 0.5)
    assert result.acceptability([0, 100, 1e9])["all:treat"] == pytest.approx((np.array([0, 20, helps]) + 0.5) / 41)


def test_only_a_policy_that_keeps_the_limits_can_be_best():
    chances = np.linspace(0.7, 0.9, 20)
    assert cures(chances).best == "all:treat"
    result = cures(chances, limits={"cost": {"at_most": 5}})
    assert (result.best, [each.chance_best for each in result.policies]) == ("all:wait", [1, 0])
    unsure = cures(chances, limits={"qaly": {"at_least": 0.79, "chance": 0.9}})
    assert unsure["all:treat"].limits["qaly"].kept
    assert "None of the policies keeps" in unsure.notes[0]


def test_equal_policies_share_the_chance():
    result = ibe.compare(with_outcomes("discounted")[0], {"a": "all:1", "b": [1] * 6}, ratio="cost/qaly", draws=5)
    assert [each.chance_best for each in result.policies] == [0.5, 0.5]
    assert (result["b"].ratio.verdict, result["b"].difference.interval) == ("same", (0, 0))
    assert result.notes == ("b is the same policy as a.",)


@pytest.mark.parametrize("criterion", ["discounted", "horizon"])
def test_an_outcome_is_discounted_at_its_own_rate_and_the_value_follows(criterion):
    fit, tables, policies = with_outcomes(criterion)
    kernels, rule = some_draws(fit, 3), policies["random"]
    rates = {"discount_rate": {"qaly": 0.25}, "discount_first": True}
    found = ibe.compare(with_draws(fit, kernels), policies, draws=3, **rates)["random"]
    cost = 0.9 * np.array([dense_total(fit.mdp, each, rule, tables["cost"]) for each in kernels])
    qaly = 0.8 * np.array([dense_total(replace(fit.mdp, discount=0.8), each, rule, tables["qaly"]) for each in kernels])
    assert found.outcomes["qaly"].draws == pytest.approx(qaly)
    assert found.value.draws == pytest.approx(3 * qaly - cost)


def test_a_policy_that_never_ends_is_infinite_and_no_error():
    outcomes = {"cost": [[1, 5], [0, 0]], "qaly": [[0, 1], [0, 0]]}
    kernel = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    mdp = ibe.MDP.from_arrays(kernel, discount=1, terminal=[1], initial=0, outcomes=outcomes, objective=PRICED)
    result = ibe.compare(ibe.estimate(mdp, np.zeros((2, 2, 2))), ["all:0", "all:1"], ratio="cost/qaly", draws=4)
    stay, leave = result.policies
    assert (stay.value.value, stay.outcomes["cost"].value, leave.difference.value) == (-np.inf, np.inf, np.inf)
    assert (result.best, leave.ratio.verdict) == ("all:1", "undefined")


def test_ambiguity_adds_the_worst_case():
    mdp = ibe.MDP.from_arrays([[[0.9, 0.1]], [[0.0, 1.0]]], [[1.0], [0.0]], discount=0.5, initial=0)
    (only,) = ibe.compare(mdp, ["best"], ambiguity=[ibe.TotalVariation(0.1)]).policies
    assert (only.value.value, only.robust_value) == pytest.approx((1 / 0.55, 1 / 0.6))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ratio": "cost"}, "two different outcomes"),
        ({"ratio": "cost/qalys"}, "Did you mean 'qaly'"),
        ({"policies": {}}, "distinct names"),
        ({"policies": {"odd": "all:sell"}}, "Policy 'odd': There is no action 'sell'"),
        ({"discount_rate": {"qaly": 3.5}}, "such as 0.015"),
        ({"discount_rate": {"qaly": 0}}, "never ends"),
        ({"discount_rate": 0.03}, "for each outcome"),
        ({"draws": 1}, "`draws` is 1"),
    ],
)
def test_mistakes_are_explained(given, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.compare(with_outcomes("discounted")[0], **given)


def test_best_is_planned_for_the_case_of_nature_that_it_is_valued_in():
    kernel = [[[0, 0.5, 0.5], [0, 0, 1]], *[[[0, 0, 1]] * 2] * 2]
    mdp = ibe.MDP.from_arrays(kernel, [[0, 0.5], [1, 1], [0, 0]], discount=1, terminal=[2], initial=0)
    for model in (mdp, ibe.estimate(mdp, None)):
        found = ibe.compare(model, ["best"], ambiguity=[ibe.TotalVariation(0.2)], nature="best")
        assert found["best"].robust_value == pytest.approx(0.7)


def test_a_large_fixed_cost_does_not_hide_the_best_policy():
    result = ibe.compare(*options({"old": (1e7 + 5, 0), "new": (1e7, 0)}))
    assert (result.best, result["new"].difference.value) == ("new", pytest.approx(5))


def test_at_the_objectives_own_price_the_acceptability_is_the_chance_of_being_best():
    result = cures(np.linspace(0.55, 0.85, 40))
    assert result.acceptability([100])["all:treat"] == pytest.approx([result["all:treat"].chance_best])


def test_the_worst_case_counts_the_first_step_as_the_value_does():
    mdp = ibe.MDP.from_arrays([[[0.9, 0.1]], [[0.0, 1.0]]], [[1.0], [0.0]], discount=0.5, initial=0)
    (only,) = ibe.compare(mdp, ["best"], ambiguity=[ibe.TotalVariation(0.1)], discount_first=True).policies
    assert (only.value.value, only.robust_value) == pytest.approx((0.5 / 0.55, 0.5 / 0.6))


def test_a_policy_that_never_ends_in_the_worst_case_does_not_stop_the_comparison():
    kernel = [[[0.9, 0.1], [0, 1]], [[0, 1], [0, 1]]]
    mdp = ibe.MDP.from_arrays(kernel, costs=[[1, 20], [0, 0]], discount=1, terminal=[1], initial=0)
    result = ibe.compare(mdp, ["all:0", "all:1"], ambiguity=[ibe.TotalVariation(0.2)])
    assert [each.robust_value for each in result.policies] == pytest.approx([np.inf, 20])


def test_best_keeps_its_chance_in_the_comparison_when_the_seed_is_a_generator():
    fit = with_outcomes("discounted")[0]
    limits = {"cost": {"at_most": ibe.plan(fit.mdp).outcomes["cost"].value, "chance": 0.7}}
    for seed in range(4, 12):
        result = ibe.compare(fit, ["best"], limits=limits, seed=np.random.default_rng(seed), draws=20)
        assert result["best"].keeps_limits


def test_a_penalty_on_an_action_that_is_never_taken_does_not_blur_a_large_models_means():
    rng, size = np.random.default_rng(0), 210
    kernel, rewards = rng.dirichlet(np.full(size, 0.05), (size, 2)), rng.random((size, 2)) * [1, -1e9]
    fit = ibe.estimate(ibe.MDP.from_arrays(kernel, rewards, average=True), None)
    found = ibe.compare(with_draws(fit, [kernel] * 2), ["all:0"], draws=2)["all:0"].value
    mean = np.linalg.matrix_power(kernel[:, 0], 64)[0] @ rewards[:, 0]
    assert [found.value, *found.draws] == pytest.approx([mean] * 3, abs=1e-4)
