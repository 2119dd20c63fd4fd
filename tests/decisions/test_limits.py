"""Outcomes and limits in the draws."""

import numpy as np
import pytest

import ibe_opt as ibe
from ibe_opt.decisions.collection import at_prices
from ibe_opt.errors import InfeasibleError, InputError
from tests.decisions.helpers import CRITERIA, dense_total, some_draws, with_draws, with_outcomes


def halfway(fit):
    """Between the most QALYs that any policy gives and those of the best policy."""
    return (ibe.plan(fit.mdp.with_outcome("qaly")).value + ibe.plan(fit.mdp).outcomes["qaly"].value) / 2


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_outcome_is_valued_in_each_draw(criterion):
    fit, tables, _ = with_outcomes(criterion)
    kernels, bound = some_draws(fit, 12), halfway(fit)
    decision = ibe.decide(with_draws(fit, kernels), limits={"qaly": {"at_least": bound}}, draws=12)
    totals = {
        name: np.array([dense_total(fit.mdp, kernel, decision.policy, table) for kernel in kernels])
        for name, table in tables.items()
    }
    for name, total in decision.outcomes.items():
        assert total.draws == pytest.approx(totals[name], rel=1e-5)
        assert total.interval[0] < total.expected < total.interval[1]
    assert decision.value_draws == pytest.approx(3 * totals["qaly"] - totals["cost"], rel=1e-5)
    assert decision.outcomes["qaly"].value == pytest.approx(bound)
    assert decision.limits["qaly"].chance == np.mean(totals["qaly"] >= bound)
    assert decision.caution == 0


def machines(**options):
    """A fit in which paying more keeps a machine sounder."""
    rng, wear = np.random.default_rng(0), np.linspace(0, 1, 6)
    kernel = rng.dirichlet(np.ones(6), (6, 3)) * np.exp(np.outer([2, 0, -2], wear))
    kernel /= kernel.sum(axis=2, keepdims=True)
    outcomes = {"cost": np.outer(1 + wear, [0, 1, 3]), "output": (1 - wear)[:, None].repeat(3, axis=1)}
    source = ibe.MDP.from_arrays(kernel, outcomes=outcomes, objective="output", **options)
    return ibe.estimate(source, rng.multinomial(15, kernel)), np.broadcast_to(outcomes["cost"][..., None], kernel.shape)


@pytest.mark.parametrize(("options", "bound"), [({"discount": 0.9}, 15), ({"discount": 1, "horizon": 6}, 9)])
@pytest.mark.parametrize("chance", [0.7, 0.95])
def test_a_limit_holds_in_fresh_draws_about_as_often_as_was_asked(options, bound, chance):
    fit, costs = machines(**options)
    decision = ibe.decide(fit, limits={"cost": {"at_most": bound, "chance": chance}})
    limit = decision.limits["cost"]
    assert chance <= limit.chance <= chance + 0.03
    assert limit.value == pytest.approx(limit.tightened_to) and limit.tightened_to < bound
    assert decision.plan.value == pytest.approx(ibe.plan(fit.mdp, limits={"cost": {"at_most": limit.value}}).value)
    fresh = np.mean([dense_total(fit.mdp, kernel, decision.policy, costs) <= bound for kernel in some_draws(fit, 800)])
    assert fresh == pytest.approx(chance, abs=3 * np.sqrt(chance * (1 - chance) * (1 / 200 + 1 / 800)))


def test_several_limits_each_get_their_chance():
    fit, _ = machines(discount=0.9)
    limits = {"cost": {"at_least": 5, "at_most": 15, "chance": 0.9}, "output": {"at_least": 4, "chance": 0.8}}
    found = ibe.decide(fit, limits=limits, draws=60).limits
    assert found["cost"].chance >= 0.9 and found["output"].chance >= 0.8
    assert found["output"].tightened_to is None and found["output"].price == 0


def test_a_limit_that_does_not_bind_is_still_tightened_for_its_chance():
    fit, _ = machines(discount=0.9)
    spent = ibe.plan(fit.mdp).outcomes["cost"].value
    limit = ibe.decide(fit, limits={"cost": {"at_most": 1.001 * spent, "chance": 0.9}}, draws=60).limits["cost"]
    assert limit.chance >= 0.9 and limit.value < spent and limit.price > 0


def test_a_low_chance_never_loosens_a_limit():
    fit, _ = machines(discount=0.9)
    limit = ibe.decide(fit, limits={"cost": {"at_most": 15, "chance": 0.1}}, draws=40).limits["cost"]
    assert (limit.value, limit.tightened_to) == (pytest.approx(15), None)


def test_a_chance_that_is_out_of_reach_gives_a_bound_that_has_it():
    fit, _ = machines(discount=0.9)
    most = ibe.plan(fit.mdp).value
    with pytest.raises(InfeasibleError, match=r"at best it holds in .* of 60 draws") as caught:
        ibe.decide(fit, limits={"output": {"at_least": 0.999 * most, "chance": 0.9}}, draws=60)
    bound = float(str(caught.value).split("that chance is ")[1].split(". ")[0])
    assert ibe.decide(fit, limits={"output": {"at_least": bound, "chance": 0.9}}, draws=60).limits["output"].kept


def test_too_few_draws_for_a_chance_are_refused():
    with pytest.raises(InputError, match=r"20 draws cannot show. Set `draws` to 400"):
        ibe.decide(machines(discount=0.9)[0], limits={"cost": {"at_most": 15, "chance": 0.99}}, draws=20)


def test_a_baseline_that_breaks_the_limit_is_pointed_out():
    fit, _ = machines(discount=0.9)
    decision = ibe.decide(fit, baseline=[2] * 6, limits={"cost": {"at_most": 15}}, draws=20)
    assert decision.gain < 0 and not decision.baseline_limits["cost"].kept
    assert "The baseline breaks the limit on `cost`" in decision.notes[0]


def test_the_plan_within_limits_is_optimal_for_the_reward_that_stands_in_for_them():
    fit, _ = machines(discount=0.9)
    plan = ibe.plan(fit.mdp, limits={"cost": {"at_most": 15}})
    priced = at_prices(fit, plan.limits).mdp
    assert ibe.plan(priced).value == pytest.approx(plan.value - 15 * plan.limits["cost"].price)
    assert ibe.evaluate(priced, plan).value == pytest.approx(ibe.plan(priced).value)
