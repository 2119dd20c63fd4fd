import itertools

import numpy as np
import pandas as pd
import pytest

import ibe_opt as ibe
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.environments.synthetic import garnet
from ibe_opt.planning import action_values
from tests.cli.helpers import ROOT
from tests.decisions.helpers import drawing, some_draws, transfer, with_draws

SETTINGS = {
    "discounted": {},
    "costs": {"costs": True},
    "patient": {"discount": 0.9999},
    "horizon": {"horizon": 4},
    "total": {"discount": 1, "terminal": [5]},
}
RANDOM = np.tile([0.5, 0.3, 0.2], (6, 1))
BALL = [ibe.TotalVariation(0.2)]


@pytest.mark.parametrize("baseline", [None, RANDOM], ids=["source", "random"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_each_draws_value_and_gain_are_the_planners(setting, baseline):
    fit, _ = transfer(samples=60, **SETTINGS[setting])
    fit = with_draws(fit, some_draws(fit, 6))
    decision = ibe.decide(fit, baseline=baseline, draws=6)
    old = ibe.plan(fit.source).policy if baseline is None else baseline
    assert decision.switches
    for model, value, gain in zip(fit.draws(6, None), decision.value_draws, decision.gain_draws, strict=True):
        exact = ibe.evaluate(model, decision.policy).value
        assert value == pytest.approx(exact, rel=1e-6)
        assert gain == pytest.approx(model.sign * (exact - ibe.evaluate(model, old).value), abs=2e-6 * abs(exact))
    assert decision.plan.values == pytest.approx(ibe.evaluate(fit.mdp, decision.policy).values)
    assert decision.value_interval.low < decision.value < decision.value_interval.high
    assert decision.gain_interval.low < decision.gain < decision.gain_interval.high


@pytest.mark.parametrize("terminal", [None, [0, 1, 2]])
def test_a_larger_models_draws_are_valued_as_closely(terminal):
    rng = np.random.default_rng(0)
    made = garnet(300, 2, 4, rng, 0.98)
    source = ibe.MDP.from_arrays(made.kernel, rng.random((300, 2)), discount=0.98, terminal=terminal)
    fit = ibe.estimate(source, simulate_counts(source, rng, per_pair=3))
    fit = with_draws(fit, some_draws(fit, 2))
    decision = ibe.decide(fit, baseline=np.zeros(300, int), draws=2)
    exact = [ibe.evaluate(model, decision.policy).value for model in fit.draws(2, None)]
    assert decision.value_draws == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("ambiguity", [(), BALL], ids=["plain", "robust"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_caution_runs_from_the_plain_plan_to_the_baseline(setting, ambiguity):
    fit, _ = transfer(**SETTINGS[setting])
    assert np.array_equal(ibe.decide(fit, ambiguity, caution=0, draws=4).policy, ibe.plan(fit.mdp, ambiguity).policy)
    kept = ibe.decide(fit, ambiguity, caution=1e9, draws=20)
    assert np.array_equal(kept.policy, ibe.plan(fit.source).policy) and not kept.switches
    assert (kept.gain, *kept.gain_interval) == (0, 0, 0) and np.isnan(kept.chance_better).all()
    random = ibe.decide(fit, ambiguity, RANDOM, caution=1e9, draws=20).policy
    # At the last step of a horizon, the best action is certain.
    assert np.allclose((random - RANDOM).reshape(-1, 6, 3)[:3, :5], 0)


@pytest.mark.parametrize("ambiguity", [(), BALL], ids=["plain", "robust"])
@pytest.mark.parametrize("baseline", [np.eye(3)[[0, 1, 2]], RANDOM[:3]], ids=["fixed", "random"])
def test_the_policy_is_the_best_of_all_once_changes_are_charged(baseline, ambiguity):
    fit, _ = transfer(seed=3, states=3, samples=2)
    fit = with_draws(fit, some_draws(fit, 10))

    def advantages(model):
        worth = action_values(model, ibe.evaluate(model, baseline).values)
        return worth - (baseline * worth).sum(axis=1, keepdims=True)

    shortfalls = np.minimum([advantages(model) - advantages(fit.mdp) for model in fit.draws(10, None)], 0)
    charges = 0.5 * np.sqrt(2 * (shortfalls**2).mean(axis=0))

    def charged_value(rules):
        keeps = (np.array(rules) == baseline).all(axis=1, keepdims=True)
        rewards = fit.mdp.expected_rewards.reshape(3, 3) - charges * ~keeps
        return ibe.evaluate(
            ibe.MDP.from_arrays(fit.mdp.kernel, rewards, discount=0.9), np.array(rules), ambiguity
        ).value

    best = max(map(charged_value, itertools.product(*([*np.eye(3), rule] for rule in baseline))))
    policy = ibe.decide(fit, ambiguity, baseline, caution=0.5, draws=10).policy
    assert charged_value(policy if policy.ndim == 2 else np.eye(3)[policy]) == pytest.approx(best)


def test_the_chance_of_a_change_follows_the_share_of_draws_that_favour_it():
    fit, _ = transfer(samples=3)
    fit = with_draws(fit, some_draws(fit, 60))
    baseline = np.zeros(6, int)
    decision = ibe.decide(fit, baseline=baseline, caution=0, draws=60)
    worth = np.array([action_values(model, ibe.evaluate(model, decision.policy).values) for model in fit.draws(60, 0)])
    share, changed = (worth[:, range(6), decision.policy] > worth[:, :, 0]).mean(axis=0), decision.policy != 0
    assert np.array_equal(np.isnan(decision.chance_better), ~changed) and np.ptp(share[changed]) > 0.2
    assert decision.chance_better[changed] == pytest.approx(share[changed], abs=0.08)


@pytest.mark.parametrize("change", [{"unit": 1e-12}, {"unit": 1e12}, {"costs": True}])
def test_units_and_signs_change_nothing_else(change):
    plain, other = (ibe.decide(transfer(**options)[0], draws=20) for options in ({}, change))
    unit, sign = change.get("unit", 1), -1 if "costs" in change else 1
    assert np.array_equal(plain.policy, other.policy)
    assert np.array(other.gain_interval) / unit == pytest.approx(plain.gain_interval, rel=1e-4)
    assert sorted(sign * np.array(other.value_interval) / unit) == pytest.approx(plain.value_interval, rel=1e-4)


def test_intervals_cover_the_truth_and_narrow_with_the_log():
    covered, widths = [], {4: [], 400: []}
    for seed, samples in itertools.product(range(12), widths):
        fit, truth = transfer(seed, samples)
        decision = ibe.decide(fit, draws=50)
        value = ibe.evaluate(truth, decision.policy).value
        gain = value - ibe.evaluate(truth, decision.baseline).value
        covered += [decision.value_interval.low <= value <= decision.value_interval.high]
        covered += [decision.gain_interval.low <= gain <= decision.gain_interval.high]
        widths[samples].append(np.ptp(decision.value_interval))
    assert np.mean(covered) >= 0.85 and np.mean(widths[400]) < np.mean(widths[4]) / 4


def test_an_empty_log_keeps_the_sources_policy_and_admits_its_doubt():
    fit, _ = transfer(samples=0)
    decision = ibe.decide(fit, draws=20)
    assert not decision.switches and decision.value_interval.low < decision.value_interval.high


def test_a_tie_goes_to_the_baseline():
    source = ibe.MDP.from_arrays([[[0, 1]] * 2] * 2, [[1, 1], [2, 2]], discount=0.9)
    assert ibe.decide(ibe.estimate(source, None), baseline=[1, 1], draws=4).policy.tolist() == [1, 1]


def waiting(chance):
    """Waiting costs 1 a step and ends with this chance; leaving costs 5 and ends at once."""
    return [[[1 - chance, chance], [0, 1]], [[0, 1], [0, 1]]]


def waiting_fit(chance):
    source = ibe.MDP.from_arrays(waiting(chance), costs=[[1, 5], [0, 0]], discount=1, terminal=[1], initial=0)
    return ibe.estimate(source, None)


def test_a_draw_in_which_the_policy_never_ends_has_an_infinite_cost_and_is_avoided():
    fit = with_draws(waiting_fit(0.5), [waiting(chance) for chance in (0.5, 0.25, 0, 0.5)])
    bold = ibe.decide(fit, baseline=[1, 0], caution=0, draws=4)
    assert bold.value_draws == pytest.approx([2, 4, np.inf, 2]) and bold.gain_draws == pytest.approx([3, 1, -np.inf, 3])
    assert np.isfinite(bold.value) and bold.value_interval.high == np.inf and "1 of 4 draws" in bold.notes[0]
    assert ibe.decide(fit, baseline=[1, 0], draws=4).policy[0] == 1


def test_a_baseline_that_never_ends_is_left():
    decision = ibe.decide(waiting_fit(0), baseline=[0, 0], draws=4)
    assert (decision.policy[0], decision.value, decision.gain) == (1, pytest.approx(5), np.inf)


def test_a_loop_without_rewards_is_worth_nothing_at_discount_1():
    source = ibe.MDP.from_arrays(waiting(0), [[0, 5], [0, 0]], discount=1, terminal=[1], initial=0)
    decision = ibe.decide(ibe.estimate(source, None), baseline=[0, 0], draws=4)
    assert (decision.policy[0], decision.gain) == (1, pytest.approx(5))


def test_a_source_without_an_optimal_policy_gives_a_value_and_no_gain():
    source = ibe.MDP.from_arrays([[[1, 0]], [[0, 1]]], costs=[[1], [0]], discount=1, terminal=[1], initial=0)
    decision = ibe.decide(ibe.estimate(source, [[[300, 300]], [[0, 0]]]), draws=40)
    assert decision.value_interval.low < 2 < decision.value_interval.high
    assert np.isnan(decision.gain) and "`baseline`" in decision.notes[0]


def test_a_baseline_may_be_a_frame_a_file_or_a_map(tmp_path):
    fit, _ = transfer(horizon=3)
    frame = pd.DataFrame({"state": range(6), "action": [2, 1, 0, 0, 1, 2]})
    frame.to_csv(tmp_path / "policy.csv", index=False)
    forms = (frame["action"].to_numpy(), frame, tmp_path / "policy.csv", dict(frame.to_numpy().tolist()))
    assert len({ibe.decide(fit, baseline=form, draws=4).gain for form in forms}) == 1


def test_a_decisions_table_reads_back_as_its_policy():
    fit, truth = transfer(horizon=3)
    decision = ibe.decide(fit, baseline=RANDOM, caution=10, draws=10)
    assert "probability" in decision.to_frame()
    assert ibe.evaluate(truth, decision.to_frame()).value == pytest.approx(ibe.evaluate(truth, decision.policy).value)


def test_the_seed_alone_decides_the_draws():
    fit, _ = transfer()
    first, again, other = (ibe.decide(fit, seed=seed, draws=4).value for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("draws", [10, 100])
def test_transition_intervals_hold_the_estimate_and_mostly_the_truth(draws):
    fit, truth = transfer(samples=40)
    table = ibe.decide(fit, draws=draws).intervals_frame()
    assert (table["low"] <= table["probability"]).all() and (table["probability"] <= table["high"]).all()
    assert ((table["low"] <= truth.kernel.data) & (truth.kernel.data <= table["high"])).mean() > 0.85
    assert (table["high"] - table["low"]).mean() < 0.3


@pytest.mark.parametrize(
    ("argument", "value"),
    [("caution", -1), ("caution", np.nan), ("confidence", 95), ("draws", 1), ("seed", -1), ("baseline", [0, 1])],
)
def test_a_bad_argument_is_named(argument, value):
    with pytest.raises(ibe.InputError, match=f"`{argument}`"):
        ibe.decide(transfer()[0], **{argument: value})


def test_only_a_pooled_fit_has_draws():
    fit, _ = transfer()
    for wrong, advice in ((fit.mdp, "ibe.estimate"), (ibe.estimate(fit.source, None, method="mle"), "pooled")):
        with pytest.raises(ibe.InputError, match=advice):
            ibe.decide(wrong)


def test_a_weak_gain_is_marked_down_more_than_a_clear_one():
    def kept_share(spread):
        fit = with_draws(waiting_fit(0.25), [waiting(1 / cost) for cost in np.linspace(4 - spread, 4 + spread, 100)])
        return ibe.decide(fit, baseline=[1, 0], caution=0, draws=100).gain

    # Waiting saves 1 on average.
    assert 0.4 < kept_share(3) < 0.7 and kept_share(0.1) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("spread", "switches"), [(0.05, True), (0.1, False)])
def test_a_switch_must_gain_half_a_standard_deviation(spread, switches):
    def kernel(chance):
        return [[[0, 0.5, 0.5], [0, chance, 1 - chance]]] * 3

    # The change gains 0.04, which outweighs its charge of a quarter of the spread either way.
    source = ibe.MDP.from_arrays(kernel(0.54), np.broadcast_to([0.0, 1, 0], (3, 2, 3)), discount=0.9, terminal=[1, 2])
    fit = with_draws(ibe.estimate(source, None), [kernel(0.54 + side) for side in (-spread, spread) * 5])
    assert ibe.decide(fit, baseline=[0] * 3, draws=10).switches == switches


def test_changes_that_pay_only_together_are_made_together():
    """On ice, the careful route is long, and each of its steps is worth little under the source's policy."""
    for seed in range(3):
        case = ibe.load_case(ROOT / "cases/slippery_lake.yml", set={"seed": seed})
        fit = ibe.estimate(case.source, case.counts)
        plain, decided = (ibe.evaluate(case.truth, way.policy).value for way in (ibe.plan(fit.mdp), ibe.decide(fit)))
        assert decided > plain - 0.01


def test_a_clear_change_does_not_bring_a_doubtful_one_with_it():
    def kernel(first, second):
        return [[[0, 0, 0.5, 0.5], [0, 0, chance, 1 - chance]] for chance in (first, second, 0.5, 0.5)]

    rewards = np.broadcast_to([0.0, 0, 1, 0], (4, 2, 4))
    source = ibe.MDP.from_arrays(kernel(0.9, 0.502), rewards, discount=0.9, terminal=[2, 3])
    fit = with_draws(ibe.estimate(source, None), [kernel(0.9, 0.502 + side) for side in (-0.1, 0.1) * 5])
    assert ibe.plan(fit.mdp).policy[:2].tolist() == [1, 1]
    assert ibe.decide(fit, baseline=[0] * 4, draws=10).policy[:2].tolist() == [1, 0]


def test_a_hopeless_baseline_does_not_hold_the_policy_back():
    """Its values are huge and uncertain, and so is every advantage over it."""
    source, truth = (
        ibe.MDP.from_gymnasium("Taxi-v4", discount=1, kwargs={"is_rainy": rainy}) for rainy in (False, True)
    )
    fit = ibe.estimate(source, simulate_counts(truth, np.random.default_rng(0), per_pair=3))
    decision = ibe.decide(fit, baseline=np.full(source.available.shape, 1 / 6), draws=10)
    assert ibe.evaluate(truth, decision.policy).value > ibe.plan(truth).value - 1


def test_a_trap_that_never_ends_is_avoided_and_stops_nothing():
    kernel = [[[0.5, 0, 0.5], [0, 0.1, 0.9]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2]
    source = ibe.MDP.from_arrays(kernel, costs=[[1, 0.1], [1, 1], [0, 0]], discount=1, terminal=[2], initial=0)
    fit = ibe.estimate(source, [[[50, 0, 50], [0, 0, 0]], [[0] * 3] * 2, [[0] * 3] * 2])
    decision = ibe.decide(fit, baseline=[1, 1, 0], draws=20)
    assert decision.policy[:2].tolist() == [0, 1] and decision.gain == np.inf
    assert decision.value_interval.low < 2 < decision.value_interval.high < 4
    assert ibe.collect(fit, 100, draws=4)[0, 0] > 80


def test_a_large_models_draws_are_valued_well_within_their_spread():
    rng = np.random.default_rng(0)
    source = garnet(25_000, 2, 2, rng, 0.9)
    fit = ibe.estimate(source, simulate_counts(source, rng, per_pair=2))
    models = list(fit.draws(3, rng))
    decision = ibe.decide(drawing(fit, models), baseline=np.zeros(25_000, int), draws=3)
    exact = [ibe.evaluate(model, decision.policy).value for model in models]
    assert decision.switches and decision.value_draws == pytest.approx(exact, abs=0.05 * np.std(exact))
