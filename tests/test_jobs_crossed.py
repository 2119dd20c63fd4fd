"""Every job on seeded mixtures of the features: dense algebra's answer on every solver, or a refusal that says why."""

import json
import re

import highspy
import numpy as np
import pytest
from click.testing import CliRunner

import ibe_opt as ibe
from ibe_opt.cli import main
from tests.cli.helpers import write_csv
from tests.crossed import built, draw

# The reasons that these cases can give. Any other refusal fails the test.
REASONS = re.compile(
    r"attainable|No rule by state|At discount 1|is unbounded|`per: state`|cannot be used|gives it probability 0"
    r"|no distribution satisfies|needs the draws|`ambiguity`|`confidence` has no use|^The experiment: "
)
# The latest is last.
REFUSALS = []


def note(refusal):
    assert REASONS.search(refusal), refusal
    REFUSALS.append(refusal)


def near(figure, unit=1.0):
    """JSON's null, for an infinite figure, is near only itself."""
    return figure if figure is None else pytest.approx(figure * unit, rel=1e-5, abs=1e-5 * unit)


def answer(call, *arguments, **options):
    """The result, or None for a refusal. Any other error fails the test."""
    try:
        return call(*arguments, **options)
    except ibe.InputError as refusal:
        note(str(refusal))
        return None


def check_totals(case, kernel, policy, value, outcomes):
    assert value == near(case.total(kernel, policy, case.value))
    for name in ("spend", "output"):
        assert outcomes[name].value == near(case.total(kernel, policy, getattr(case, name)))


@pytest.mark.parametrize("seed", range(40))
def test_a_plan_within_limits_is_the_textbook_optimum_in_any_order_and_unit(seed):
    case, rng = draw(seed), np.random.default_rng(seed)
    best, unit = case.optimum(case.dense(), case.firm_limits()), rng.choice([1e-6, 1e6])
    check_totals(case, case.dense(), (free := ibe.plan(case.source())).policy, free.value, free.outcomes)
    assert free.value == near(case.optimum(case.dense(), {}))
    other = case.reordered(rng.permutation(len(case.names))).rescaled(unit)
    for solver in ("fast", "highs"):
        plan, again = (
            answer(ibe.plan, each.source(), limits=each.firm_limits(), solver=solver) for each in (case, other)
        )
        assert (plan is None) == (again is None)
        if plan is None:
            assert ("attainable" if best is None else "No rule by state") in REFUSALS[-1]
            continue
        assert (plan.value, again.value) == (near(best), near(best, unit))
        check_totals(case, case.dense(), plan.policy, plan.value, plan.outcomes)
        assert all(limit.kept for limit in plan.limits.values())


@pytest.mark.parametrize("seed", range(24))
def test_nature_gives_the_same_values_on_every_solver_in_any_order_and_unit(seed):
    case, rng = draw(seed), np.random.default_rng(seed)
    policy, order, unit = case.policy(rng), rng.permutation(len(case.names)), rng.choice([1e-6, 1e6])
    mdp, other = case.source(), case.reordered(order).rescaled(unit).source()
    options = {"ambiguity": built(case.ambiguity), "nature": case.nature, "jobs": 1}
    hurt = case.sign * (1 if case.nature == "worst" else -1)
    if worth := answer(ibe.evaluate, mdp, policy, **options):
        assert hurt * (worth.value - case.total(case.dense(), policy, case.value)) <= 1e-6
        assert ibe.evaluate(other, policy[..., order, :], **options).value == near(worth.value, unit)
        if second := answer(ibe.evaluate, mdp, policy, solver="highs", **options):
            assert second.values == near(worth.values)
    if plan := answer(ibe.plan, mdp, **options):
        assert not worth or case.sign * (plan.value - worth.value) >= -1e-6
        assert ibe.evaluate(mdp, plan.policy, **options).values == near(plan.values)
        assert ibe.plan(other, **options).values == near(plan.values[order], unit)
        if second := answer(ibe.plan, mdp, solver="highs", **options):
            assert second.values == near(plan.values)
        check_totals(case, case.dense(), plan.policy, case.total(case.dense(), plan.policy, case.value), plan.outcomes)


@pytest.mark.parametrize("seed", range(24))
def test_the_uses_of_an_estimate_agree_with_dense_algebra_and_each_other(seed):
    case, rng = draw(seed), np.random.default_rng(seed)
    if not (fit := answer(case.fit)):
        return
    kernel, baseline, mode = case.dense(fit.mdp), case.policy(rng), rng.integers(3)
    options = [{}, {"limits": case.limits}, {"ambiguity": built(case.ambiguity)}][mode] | {"draws": 12}
    if mode < 2 and (wanted := answer(ibe.collect, fit, 50, **options)) is not None:
        assert wanted.sum() == wanted[case.available & ~case.terminal[:, None]].sum() == 50
    if not (decision := answer(ibe.decide, fit, baseline=baseline, **options)):
        return
    policies = {"old": baseline, "new": decision.policy}
    comparison = ibe.compare(fit, policies, ratio="spend/output", **options)
    json.dumps(comparison.to_dict())
    for name, policy in policies.items():
        check_totals(case, kernel, policy, comparison[name].value.value, comparison[name].outcomes)
    assert comparison["new"].value.draws == near(decision.value_draws)
    assert case.sign * comparison["new"].difference.draws == near(decision.gain_draws)
    assert comparison["new"].outcomes["spend"].draws == near(decision.outcomes["spend"].draws)
    for name, limit in decision.limits.items():
        assert limit.kept and limit.chance >= case.limits[name].get("chance", 0)
    if mode == 1 and case.limits == case.firm_limits():
        assert decision.plan.value == near(case.optimum(kernel, case.limits))

    ahead = ibe.forecast(fit, decision.policy, steps := case.horizon or 5, draws=12)
    taken = case.course(kernel, decision.policy, steps)
    assert ahead.outcomes["spend"].value == near((taken * case.by_pair(kernel, case.spend)).sum(axis=(1, 2)))
    assert ahead.actions["wait"].value == near(taken[..., 0].sum(axis=1))
    assert sum(band.value for band in ahead.shares.values()) == near(np.ones(steps + 1))

    other = case.rescaled(unit := rng.choice([2.0**-20, 2.0**20]))
    again = ibe.decide(other.fit(), baseline=baseline, **options | ({"limits": other.limits} if mode == 1 else {}))
    assert again.plan.value == near(decision.plan.value, unit)


def command(*arguments):
    """What it prints, or None for a refusal. A traceback or a solver's failure fails the test."""
    result = CliRunner().invoke(main, [*map(str, arguments), "-j", "1"], catch_exceptions=False)
    assert result.exit_code in (0, 2), result.output
    if result.exit_code:
        note(result.stderr)
        return None
    return json.loads(result.stdout, parse_constant=pytest.fail) if "--json" in arguments else result.stdout


def case_keys(case, rng, folder):
    keys = [
        {},
        {"limits": case.limits},
        {"ambiguity": case.ambiguity, "nature": str(rng.choice([case.nature, "both"]))},
    ]
    keys = (
        keys[rng.choice([0, 1, 1, 2])]
        | [{"draws": 12}, {"draws": 0}, {"method": "mle"}, {"target": None}][rng.choice([0, 0, 0, 0, 1, 2, 3])]
    )
    if "limits" in keys and keys.get("draws") != 12:
        keys["limits"] = case.firm_limits()
    keys["baseline"] = [None, "all:wait", case.write_policy(folder / "old.csv", case.policy(rng)).name][rng.integers(3)]
    if rng.random() < 0.3:
        keys["confidence"] = 0.9
    if rng.random() < 0.3:
        keys["truth"] = None
    if rng.random() < 0.2:
        keys["support"] = "all"
    if rng.random() < 0.2:
        keys["tolerance"] = 1e-6
    if "target" not in keys and rng.random() < 0.25:
        keys["target"] = panel(case, rng, folder)
    return keys


def panel(case, rng, folder):
    """Ten subjects who always wait, and miss some visits."""
    rows = []
    for subject in range(10):
        state = rng.choice(np.flatnonzero(~case.terminal))
        for time in range(6):
            if time < 2 or case.terminal[state] or rng.random() < 0.8:
                rows.append((subject, time, case.names[state], "wait"))
            if case.terminal[state]:
                break
            state = rng.choice(len(case.names), p=case.truth[state, 0])
    return {
        "panel": write_csv(folder / "panel.csv", "id,time,state,action", rows).name,
        "step": 1,
        "between": "same",
        "ends": "exact" if case.terminal.any() else None,
    }


@pytest.mark.parametrize("seed", [1, 2, 5, 6, 44, 107, 108])
def test_the_commands_agree_with_each_other_and_read_what_they_wrote(seed, tmp_path):
    case, rng = draw(seed, endless=seed % 5 == 4), np.random.default_rng(seed)
    path, out = case.write(tmp_path, **(keys := case_keys(case, rng, tmp_path))), tmp_path / "out"
    checked = command("check", path, "--json")
    if not (solved := command("solve", path, "--json", "--out", out)):
        return
    assert checked["problems"] == []
    assert json.loads((out / "run.json").read_text())["result"]["value"] == solved["value"]
    assert ibe.solve(ibe.load_case(path), jobs=1).value == near(solved["value"])
    given = command("evaluate", path, "--policy", out / "policy.csv", "--json")
    assert given["value"] == near(solved["value"])
    compared = command(
        "compare", path, "--ratio", "spend/output", "--json", *(["--out", tmp_path / "c"] * (seed % 4 == 0))
    )
    best = compared["policies"][-1]
    for name, total in solved["outcomes"].items():
        assert given["outcomes"][name]["value"] == near(total["value"])
        assert best["outcomes"][name]["value"] == near(total["value"])
        if total.get("interval"):
            assert given["outcomes"][name]["interval"] == near(np.array(total["interval"]))
            assert best["outcomes"][name]["interval"] == near(np.array(total["interval"]))
    if solved.get("expected"):
        assert given["expected"]["gain"] == near(solved["expected"]["gain"])
    ahead = command("forecast", path, "--steps", case.horizon or 3, "--json")
    if case.horizon:
        spent = case.criterion["discount"] ** np.arange(case.horizon) @ ahead["outcomes"]["spend"]
        assert spent == near(solved["outcomes"]["spend"]["value"])
    assert command("explain", path, "--pair", case.names[-1], "wait")
    assert command("explain", path, "--pair", case.names[-1], "wait", "--json")
    for each in (["solve"], ["compare"], ["forecast", "--steps", 1], ["evaluate", "--policy", "baseline"]):
        assert command(each[0], path, *each[1:])
    if wanted := command("collect", path, "--samples", 20, "--json"):
        assert sum(row["samples"] for row in wanted["samples"]) == 20
    if command("export", path, "--problem", "plan", "-o", exported := tmp_path / "plan.lp") and "limits" in keys:
        (solver := highspy.Highs()).silent()
        solver.readModel(str(exported))
        solver.run()
        assert keys["limits"] != case.firm_limits() or solver.getObjectiveValue() == near(solved["value"])
    command("export", path, "--problem", "worst-case", "-o", tmp_path / "w.nl")
    reopened = case.write(
        tmp_path,
        **keys
        | {
            "source": "out/kernel.csv",
            "target": None,
            "draws": None,
            "limits": None,
            "confidence": None,
            "side_information": None,
            "truth": None,
        },
    )
    back = command("evaluate", reopened, "--policy", out / "policy.csv", "--json")
    assert back["value"] == near(solved["value"])


@pytest.mark.parametrize("seed", range(10))
def test_where_a_policy_may_never_end_the_solvers_agree_and_every_job_answers_or_refuses(seed):
    case, rng = draw(seed, endless=True), np.random.default_rng(seed)
    other = case.reordered(rng.permutation(len(case.names))).rescaled(unit := rng.choice([1e-6, 1e6]))
    plan, again = (answer(ibe.plan, each.source(), limits=each.firm_limits()) for each in (case, other))
    assert (plan is None) == (again is None)
    if plan:
        assert again.value == near(plan.value, unit)
        assert ibe.evaluate(case.source(), plan.policy).value == near(plan.value)
        assert all(limit.kept for limit in plan.limits.values())
        if second := answer(ibe.plan, case.source(), limits=case.firm_limits(), solver="fast"):
            assert second.value == near(plan.value)
    if fit := answer(case.fit):
        options = [{}, {"limits": case.limits}, {"ambiguity": [ibe.TotalVariation(0.05)]}][rng.integers(3)]
        if decision := answer(ibe.decide, fit, baseline=case.policy(rng), draws=12, **options):
            assert not np.isnan(decision.value)
            answer(ibe.compare, fit, {"old": decision.baseline, "new": decision.policy}, ratio="spend/output", draws=12)
            ibe.forecast(fit, decision.policy, 3, draws=12)
        answer(ibe.collect, fit, 20, limits=options.get("limits"), draws=4)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_experiment_plans_as_solve_does(seed, tmp_path):
    case, rng = draw(seed), np.random.default_rng(seed)
    keys = case_keys(case, rng, tmp_path) | {"confidence": None}
    path = case.write(tmp_path, **keys)
    if not (solved := command("solve", path, "--json")):
        return
    methods = [
        "case",
        *rng.choice(["source", "decide", "spibb", "vanilla", "fqi", "dirichlet_shrinkage"], 2, replace=False),
    ]
    design = {
        "case": str(path),
        "methods": list(map(str, methods)),
        "seeds": 1,
        "vary": {"smoothing": [case.estimating["smoothing"], 0.1]},
    }
    if result := answer(ibe.run_experiment, design, jobs=1):
        frame = result.to_frame()
        assert "error" not in frame or frame["error"].isna().all()
        if "truth" in keys:
            assert result.sensitivity()["planned_value"].iloc[0] == near(solved["value"])
        elif "limits" not in keys and "regret" in frame:
            assert not (frame["regret"] < -1e-5).any()
