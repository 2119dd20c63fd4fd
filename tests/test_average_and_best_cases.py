"""`average`, `nature`, and PRISM's intervals and labels, from a case file to every command."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import ibe_opt as ibe
from ibe_opt import theory
from ibe_opt.cli import main

MACHINE = {
    "m.csv": "state,action,next_state,probability,cost\n"
    "new,run,new,0.8,1\nnew,run,worn,0.2,1\nnew,fix,new,1,5\nworn,run,worn,1,4\nworn,fix,new,0.9,6\nworn,fix,worn,0.1,6\n",
    "log.csv": "state,action,next_state,count\n"
    "new,run,new,100\nnew,run,worn,900\nworn,fix,new,200\nworn,fix,worn,800\nworn,run,worn,50\n",
}
AVERAGE = "source: m.csv\naverage: true\n"
LOGGED = AVERAGE + "target: log.csv\ndraws: 20\n"
BALL = "ambiguity: [total_variation: {radius: 0.1}]\n"
WAITING = {
    "m.tra": "# Transitions (IMDP)\n2 3 5\n0 0 0 [0.4,0.6] a\n"
    "0 0 1 [2/5, 3/5] a\n0 1 0 [0.1,0.8] b\n0 1 1 [0.1,1] b\n1 0 1 1\n",
    "m.srew": "2 1\n0 1\n",
    "m.lab": '0="init" 1="deadlock" 2="goal"\n0: 0\n1: 2\n',
}
INTERVALS = "source: m.tra\nterminal: [goal]\ndiscount: 1\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def running(case, command, *options, fails=False, **files):
        for name, text in (MACHINE | WAITING | {"case.yml": case} | files).items():
            (tmp_path / name).write_text(text)
        result = CliRunner().invoke(main, [command, "case.yml", *options], catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return json.loads(result.stdout) if "--json" in options else " ".join(result.output.split())

    return running


def cycle_cost(wears, mends):
    return (1 / wears + 6 / mends) / (1 / wears + 1 / mends)


def test_an_average_case_gives_the_mean_cost_a_step(run):
    result = run(AVERAGE, "solve", "--json")
    assert result["values"] == pytest.approx(dict.fromkeys(["new", "worn"], cycle_cost(0.2, 0.9)))
    assert (result["average"], result["policy"]) == (True, {"new": "run", "worn": "fix"})
    assert "1.90909 a step" in run(AVERAGE, "solve")
    assert run("source: m.csv\ndiscount: 0.9", "solve", "--json", "--set", "average=true")["value"] == result["value"]


def test_an_average_case_with_a_log_is_decided_on_means(run, tmp_path):
    # At the logged rates a repair cycle costs 5.09 a step, and staying worn 4.
    result = run(LOGGED, "solve", "--json", "--out", "out")
    assert (result["policy"]["worn"], result["value"]) == ("run", pytest.approx(4))
    low, high = result["expected"]["gain_interval"]
    assert 0.5 < low < cycle_cost(0.9, 0.2) - 4 < high < 1.5
    assert "long-run mean a step" in (tmp_path / "out/report.html").read_text()
    assert "worn" in run(LOGGED, "collect", "--samples", "50")


def test_explain_compares_actions_by_relative_values(run):
    values = run(AVERAGE, "explain", "--pair", "worn", "run", "--json")["action_values"]
    # Running once more costs 4 where the mean is 1.909.
    assert values["run"] - values["fix"] == pytest.approx(4 - cycle_cost(0.2, 0.9))


def test_value_aware_side_information_measures_by_the_bias():
    source = ibe.MDP.from_arrays(np.full((2, 1, 2), 0.5), [[2.0], [0.0]], average=True)
    fit = ibe.estimate(source, [[[100, 0]], [[100, 0]]], [ibe.ValueAwareWasserstein(0.2)], method="mle")
    assert fit.mdp.kernel.toarray()[:, 0] == pytest.approx([0.6, 0.6], abs=1e-6)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("discount: 0.9", "`average` cannot stand beside `discount`"),
        ("horizon: 5", "`horizon` cannot stand beside `average`"),
        ("confidence: 0.9\nmethod: mle", "is not available under `average`"),
    ],
)
def test_what_needs_a_total_is_refused(run, extra, expected):
    assert expected in run(LOGGED + extra, "solve", fails=True)


def test_under_average_confidence_sets_the_intervals_level_and_certifies_nothing(run):
    usual, narrow = (run(LOGGED, "solve", "--json", *level) for level in ([], ["--confidence", "0.5"]))
    assert narrow["expected"]["interval"][0] > usual["expected"]["interval"][0]
    assert narrow.get("certificate") is None and "there is no certificate under `average`" in narrow["notes"][-1]


def test_the_certificate_episodes_and_the_papers_bounds_need_a_total():
    mdp = ibe.MDP.from_arrays([[[1.0]]], [[1.0]], average=True)
    with pytest.raises(ibe.InputError, match="not available under `average`"):
        ibe.lower_bound(mdp, [[[3]]], [0])
    with pytest.raises(ibe.InputError, match="not available under `average`"):
        ibe.evaluate_episodes(mdp, [0], "episodes.csv")
    with pytest.raises(ibe.InputError, match="not available under `average`"):
        theory.training_error_bound(mdp, 0.1)


def test_a_case_takes_either_side_of_its_ambiguity(run):
    worst, best = cycle_cost(0.3, 0.8), cycle_cost(0.1, 1.0)
    result = run(AVERAGE + BALL + "nature: best", "solve", "--json")
    assert (result["value"], result["nature"]) == (pytest.approx(best), "best")
    both = run(AVERAGE + BALL, "solve", "--json", "--nature", "both")
    assert (both["value"], both["best_case"]["value"]) == pytest.approx((worst, best))
    rows = run(AVERAGE + BALL, "explain", "--pair", "new", "run", "--json", "--nature", "best")["successors"]
    assert [row["best_case"] for row in rows] == pytest.approx([0.9, 0.1])
    assert "Best-case cost" in run(LOGGED + BALL, "solve", "--nature", "best", "--out", "out")


def test_an_interval_model_gets_both_its_bounds(run, tmp_path):
    result = run(INTERVALS, "solve", "--json", "--out", "out")
    assert "Best-case value" in (tmp_path / "out/report.html").read_text()
    assert (result["value"], result["best_case"]["value"]) == pytest.approx((1 / 0.6, 1 / 0.2))
    assert result["policy"] == {"0": "a"}
    given = run(INTERVALS, "evaluate", "--policy", "p.csv", "--json", **{"p.csv": "state,action\n0,a\n"})
    assert (given["value"], given["best_case"]["value"]) == pytest.approx((1 / 0.6, 1 / 0.4))
    assert run(INTERVALS + "nature: best", "solve", "--json")["policy"] == {"0": "b"}
    assert "Best-case value 5 " in run(INTERVALS, "solve")


def test_a_label_may_name_the_initial_states(run):
    assert run(INTERVALS + "initial: {goal: 0.4, init: 0.6}", "solve", "--json")["value"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[0.4,0.6]", "[0.6,0.4]", "in order"),
        ("[0.4,0.6]", "[0.1,0.2]", "No probabilities within this choice's intervals total 1"),
        ("[0.4,0.6]", "[0.4;0.6]", "line 3"),
    ],
)
def test_a_bad_interval_is_explained(run, old, new, expected):
    assert expected in run(INTERVALS, "solve", fails=True, **{"m.tra": WAITING["m.tra"].replace(old, new)})


def test_an_unknown_label_and_intervals_beside_a_log_are_explained(run):
    assert "no state or label 'gaol'" in run(INTERVALS.replace("goal", "gaol"), "solve", fails=True)
    log = {"l.csv": "state,action,next_state\n0,a,1\n"}
    assert "must be one model" in run(INTERVALS + "target: l.csv", "solve", fails=True, **log)
