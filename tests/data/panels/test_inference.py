import pickle

import numpy as np
import pandas as pd
import pytest

import ibe_opt as ibe
from ibe_opt.data.expected_counts import sampled
from ibe_opt.data.panels import counts_from_panel
from ibe_opt.theory.contradictions import contradictions
from tests.data.helpers import by_name, load, noted, refusal, reward
from tests.data.panels.helpers import KERNEL, frequencies, likeliest, simulated


def vague(size=3, n_actions=2):
    """A source that knows nothing of the three states, with idle further ones."""
    kernel = np.repeat(np.eye(size)[:, None], n_actions, axis=1)
    kernel[:2, :, :3] = 1 / 3
    return ibe.MDP.from_arrays(kernel, np.ones((size, n_actions)), discount=0.9, terminal=[2])


@pytest.mark.parametrize("between", ["same", 0])
@pytest.mark.parametrize("ends", ["exact", "by_visit"])
def test_source_and_target_reach_the_likelihoods_maximum_which_is_near_the_kernel(tmp_path, ends, between):
    panel = simulated(KERNEL, 8000, ends=ends, between=between)
    best = likeliest(panel, KERNEL.shape, ends=ends, between=between)
    np.testing.assert_allclose(best, KERNEL[:2], atol=0.03)
    case = f"source: {{panel: p.csv, step: 1, ends: {ends}, between: {between}}}\nterminal: [2]"
    source = load(tmp_path, case, p_csv=panel.to_csv(index=False)).source
    np.testing.assert_allclose(frequencies(source.kernel, 2), best, atol=1e-4)
    for size in (3, 500):
        counts = counts_from_panel(vague(size), panel, method="mle", step=1, ends=ends, between=between)
        np.testing.assert_allclose(frequencies(counts, 2), best, atol=1e-4)
        assert counts[4:].nnz == 0
    pooled = ibe.estimate(vague(), counts_from_panel(vague(), panel, step=1, ends=ends, between=between))
    np.testing.assert_allclose(frequencies(pooled.mdp.kernel, 2), best, atol=0.01)


@pytest.mark.parametrize("size", [3, 500])
def test_a_last_row_without_a_state_says_that_an_exactly_dated_end_had_not_come(size):
    kernel = KERNEL[:, :1]
    panel = simulated(kernel, 4000, ends="exact", visits=3)
    # The last visit never takes place, but deaths until then are on record.
    panel.loc[(panel.groupby("id").cumcount() == 2) & (panel["state"] < 2), "state"] = -1
    options = {"method": "mle", "step": 1, "ends": "exact", "missing": -1}
    found = frequencies(counts_from_panel(vague(size, 1), panel, **options), 1)
    np.testing.assert_allclose(found, likeliest(panel, kernel.shape, ends="exact"), atol=1e-4)
    np.testing.assert_allclose(found, kernel[:2], atol=0.025)


def test_death_that_the_source_keeps_as_a_loop_is_timed_like_a_terminal_state():
    kernel = KERNEL[:, :1]
    source, panel = ibe.MDP.from_arrays(kernel, discount=0.9), simulated(kernel, 300, ends="exact")
    with pytest.raises(ibe.InputError, match="`ends: exact`"):
        counts_from_panel(source, panel, step=1)
    counts = counts_from_panel(source, panel, method="mle", step=1, ends="exact")
    np.testing.assert_allclose(frequencies(counts, 1), likeliest(panel, kernel.shape, ends="exact"), atol=1e-4)


def test_a_chain_that_swaps_is_not_taken_for_one_that_stays(tmp_path):
    kernel = np.array([[[0.1, 0.9, 0]], [[0.8, 0.2, 0]], [[0, 0, 1]]])
    panel = simulated(kernel, 2000, ends="exact", gaps=(2, 2, 2, 3))
    source = load(tmp_path, "source: {panel: p.csv, step: 1}", p_csv=panel.to_csv(index=False)).source
    np.testing.assert_allclose(source.kernel.toarray(), kernel[:2, 0, :2], atol=0.03)


def test_gaps_of_thousands_of_steps_give_the_rate(tmp_path):
    rows = [f"{unit},0,on\n{unit},2000,{'off' if unit < 6 else 'on'}" for unit in range(8)]
    case = "source: {panel: p.csv, step: 1, ends: by_visit}\nterminal: [off]"
    case = load(tmp_path, case, p_csv="\n".join(["id,time,state", *rows]))
    assert by_name(case.source, case.source.kernel)["on", "0", "on"] ** 2000 == pytest.approx(0.25, abs=1e-4)
    assert noted(case, "multiple of 2000 steps")


def test_a_short_panel_leans_on_the_source_unless_the_method_is_mle():
    source = ibe.MDP.from_arrays(KERNEL, discount=0.9, terminal=[2])
    errors = {"pooled": 0.0, "mle": 0.0}
    for seed, method in ((seed, method) for seed in range(5) for method in errors):
        panel = simulated(KERNEL, 12, ends="by_visit", gaps=(3, 4), seed=seed)
        counts = counts_from_panel(source, panel, method=method, step=1, ends="by_visit", between="same")
        errors[method] += abs(ibe.estimate(source, counts).mdp.kernel[:4] - source.kernel[:4]).sum()
    assert errors["pooled"] < errors["mle"] / 2


LINE = "state,next_state,probability,reward\na,a,0.5,1\na,b,0.5,1\nb,b,0.5,2\nb,c,0.5,2\nc,c,1,3\n"
TARGET = "source: line.csv\ntarget: {panel: p.csv, step: 1}\nmethod: mle\n"


def target_counts(folder, rows, more=""):
    case = load(folder, TARGET + more, line_csv=LINE, p_csv=f"id,time,state\n{rows}")
    return {(state, end): count for (state, _, end), count in by_name(case.source, case.counts).items()}, case


def test_a_gap_follows_the_sources_moves_and_a_state_that_no_visit_shows_keeps_its_row(tmp_path):
    assert target_counts(tmp_path, "1,0,a\n1,2,c")[0] == pytest.approx({("a", "b"): 1})
    counts, _ = target_counts(tmp_path, "1,0,a\n1,2,c\n2,0,b\n2,1,b")
    assert counts == pytest.approx({("a", "b"): 1, ("b", "c"): 1, ("b", "b"): 1})


def test_a_jump_that_the_source_cannot_make_adds_its_move(tmp_path):
    counts, case = target_counts(tmp_path, "1,0,c\n1,2,a")
    assert counts["c", "a"] == pytest.approx(1)
    assert noted(case, "line 2: this row's id goes from state c to state a in 2 steps", "is added")


def test_a_gap_that_nothing_explains_is_an_error_until_the_support_is_all(tmp_path):
    cycle = "state,next_state,probability\na,b,1\nb,a,1\n"
    message = refusal(tmp_path, TARGET, line_csv=cycle, p_csv="id,time,state\n1,0,a\n1,2,b")
    assert "p.csv, line 2: this row's id goes from state a to state b in 2 steps" in message
    assert "`support: all`" in message
    case = load(tmp_path, TARGET + "support: all", line_csv=cycle)
    assert np.linalg.matrix_power(ibe.solve(case).mdp.kernel.toarray(), 2)[0, 1] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("block", ["density_ratio: {bound: 5}", "total_variation: {radius: 0}"])
def test_no_step_is_inferred_that_the_side_information_rules_out(tmp_path, block):
    rows = "1,0,a\n1,2,c\n2,0,b\n2,1,b\n3,0,c\n3,1,c"
    assert target_counts(tmp_path, rows, "support: all")[0]["a", "c"] > 0.5
    counts, case = target_counts(tmp_path, rows, f"support: all\nside_information: [{block}]")
    assert counts == pytest.approx({("a", "b"): 1, ("b", "c"): 1, ("b", "b"): 1, ("c", "c"): 1})
    assert by_name(case.source, ibe.solve(case).mdp.kernel).get(("a", "0", "c"), 0) == 0


def test_a_state_with_one_action_takes_it_between_visits(tmp_path):
    model = "state,action,next_state,probability\nup,run,down,1\nup,fix,up,1\ndown,fix,up,1"
    case = "source: m.csv\ntarget: {panel: p.csv, step: 1, between: run}"
    case = load(tmp_path, case, m_csv=model, p_csv="id,time,state,action\n1,0,up,run\n1,3,down,")
    assert by_name(case.source, case.counts) == pytest.approx({("up", "run", "down"): 2, ("down", "fix", "up"): 1})


def test_a_source_offers_no_action_that_its_visits_lack(tmp_path):
    rows = "id,time,state,action\n1,0,a,x\n1,1,b,y\n1,2,a,x\n1,5,b,y\n1,6,a,"
    source = load(tmp_path, "source: {panel: p.csv, step: 1, between: same}", p_csv=rows).source
    assert source.available.tolist() == [[True, False], [False, True]]


def test_a_reward_on_a_long_gap_counts_only_if_it_is_the_same_however_long(tmp_path):
    case = "source: {panel: p.csv, step: 1}"
    rows = "id,time,state,cost\n1,0,a,{}\n1,2,a,{}\n1,5,a,{}\n1,6,a,"
    assert reward(load(tmp_path, case, p_csv=rows.format(8, 12, 4)).source, "a", "0", "a") == 4
    assert reward(load(tmp_path, case, p_csv=rows.format(4, 4, "")).source, "a", "0", "a") == 4
    assert "cost" in refusal(tmp_path, case, p_csv=rows.format(8, 12, ""))
    case = "source: m.csv\ntarget: {panel: p.csv, step: 1}"
    files = {"m_csv": "state,next_state,probability\na,a,1", "p_csv": rows.format(8, 12, 4)}
    assert ibe.solve(load(tmp_path, case, **files)).value == pytest.approx(40)


def test_terminated_ends_a_long_gap_as_a_terminal_state_does(tmp_path):
    panel = simulated(KERNEL[:, :1], 300, ends="exact").sort_values(["id", "time"])
    case = "source: {panel: p.csv, step: 1, ends: exact}\ninitial: 0"
    named = load(tmp_path, case + "\nterminal: [2]", p_csv=panel.to_csv(index=False)).source
    panel["terminated"] = panel.groupby("id")["state"].shift(-1) == 2
    flagged = load(tmp_path, case, p_csv=panel.to_csv(index=False)).source
    assert flagged.terminal.tolist() == [False, False, True]
    np.testing.assert_allclose(flagged.kernel.toarray(), named.kernel.toarray())


@pytest.mark.parametrize("ends", ["exact", "by_visit"])
def test_bounds_and_tests_rest_on_a_fair_sample_of_the_observed_steps(ends):
    kernel = KERNEL[:, :1]
    truth = ibe.MDP.from_arrays(kernel, np.ones((3, 1)), discount=0.9, terminal=[2], initial={"0": 1})
    panel = simulated(kernel, 8000, ends=ends)
    # Sorted by outcome, the first ids are no fair sample.
    panel["id"] += 10_000 * panel.groupby("id")["time"].transform("max")
    counts = pickle.loads(pickle.dumps(counts_from_panel(truth, panel, step=1, ends=ends)))
    sample = sampled(counts)
    assert not (sample.data % 1).any() and 2000 < sample.sum() < counts.sum() / 5
    np.testing.assert_allclose(frequencies(sample, 1), kernel[:2], atol=0.03)
    assert not contradictions(truth, counts, [ibe.TotalVariation(0.0)])
    bound, plain = (ibe.lower_bound(truth, given, [0, 0, 0]).value for given in (counts, sample))
    assert bound == pytest.approx(plain)
    assert 0.8 * ibe.plan(truth).value < bound < ibe.plan(truth).value


def test_the_order_of_rows_changes_nothing():
    panel = simulated(KERNEL, 200, ends="exact")
    first, second = (
        counts_from_panel(vague(), rows, step=1, ends="exact", between="same")
        for rows in (panel, panel.sample(frac=1, random_state=0))
    )
    np.testing.assert_allclose(first.toarray(), second.toarray())
    np.testing.assert_array_equal(sampled(first).toarray(), sampled(second).toarray())


def test_a_cases_certificate_does_not_count_unobserved_steps(tmp_path):
    panel = pd.DataFrame({"id": 1, "time": np.arange(0, 4000, 2), "state": "b"})
    case = load(tmp_path, TARGET + "confidence: 0.95\ninitial: b", line_csv=LINE, p_csv=panel.to_csv(index=False))
    assert case.counts.sum() == pytest.approx(3998)
    assert ibe.solve(case).certificate.value == pytest.approx(ibe.lower_bound(case.source, None, [0, 0, 0]).value)


@pytest.mark.parametrize(("between", "gaps"), [("same", (1,)), ("same", (1, 2, 3)), (0, (1, 2, 3))])
def test_visits_that_record_only_their_action_do_not_shorten_lives(between, gaps):
    panel = simulated(KERNEL, 12_000, ends="exact", between=between, gaps=gaps, visits=8)
    unseen = (np.random.default_rng(1).random(len(panel)) < 0.5) & (panel["time"] > 0) & (panel["state"] < 2)
    panel.loc[unseen, "state"] = -1
    counts = counts_from_panel(vague(), panel, method="mle", step=1, ends="exact", between=between, missing=-1)
    np.testing.assert_allclose(frequencies(counts, 2)[..., 2], KERNEL[:2, :, 2], rtol=0.1)


def test_a_gap_is_cut_where_its_unobserved_steps_change_action():
    panel = pd.DataFrame({"id": 1, "time": [0, 1, 2, 5], "state": [0, -1, -1, 2], "action": [0, 1, 0, -1]})
    options = {"step": 1, "ends": "exact", "missing": -1}
    cut = counts_from_panel(vague(), panel, between="same", **options).toarray()
    assert (cut[0].sum(), cut[:, 2].sum()) == pytest.approx((1, 0))
    whole = counts_from_panel(vague(), panel.assign(action=[0, -1, -1, -1]), between=0, **options).toarray()
    assert whole[:, 2].sum() > 0
