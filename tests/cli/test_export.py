import re
import shutil
import subprocess
from math import log

import pytest
from pytest import approx

from ibe_opt import limits
from tests.cli.helpers import BOUND, ROBUST, chain, contents, gamble, run, run_apart
from tests.solvers.readers import READERS
from tests.solvers.readers import highs as optimum


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
@pytest.mark.parametrize(
    ("paid", "pair", "expected"),
    [("reward", ("--pair", "=1+1", "risky"), 3 * 0.4), ("reward", (), 3 * 0.4 + 1), ("cost", (), 3 * 0.6 + 1)],
)
@pytest.mark.parametrize("reader", READERS)
def test_other_solvers_solve_the_worst_case_to_the_action_values(tmp_path, suffix, paid, pair, expected, reader):
    path = gamble(tmp_path, paid=paid, names={"start": "=1+1", "won": "a\nend <= 0"}, **BOUND, **ROBUST)
    result = run("export", path, "--problem", "worst-case", *pair, "-o", output := tmp_path / f"nature{suffix}")
    assert result.stdout == f"{output}\n"
    negated = "minus the worst-case cost" in result.stderr
    assert negated == ((suffix, paid) == (".mps", "cost"))
    assert reader(output) == approx(-expected if negated else expected)


def test_with_a_horizon_the_worst_case_is_the_first_steps(tmp_path):
    run("export", chain(tmp_path, horizon=2, **ROBUST), "--problem", "worst-case", "-o", tmp_path / "first.lp")
    assert optimum(tmp_path / "first.lp") == approx((1 + 0.5 * (0.35 * 4 + 0.65 * 1)) + (4 + 0.5 * 4))


def test_the_estimate_is_written_with_its_names(tmp_path):
    result = run("export", gamble(tmp_path, **BOUND), "--problem", "estimate", "-o", tmp_path / "fit.nl")
    assert result.stdout.split() == [str(tmp_path / f"fit.{suffix}") for suffix in ("nl", "col", "row")]
    assert "total_variation.budget" in (tmp_path / "fit.row").read_text()


@pytest.mark.parametrize(
    ("keys", "problem", "name", "message"),
    [
        ({}, "estimate", "fit.lp", "nonlinear, which .lp cannot hold. Use .nl"),
        ({}, "estimate", "fit.txt", ".nl, .lp, .mps"),
        ({}, "estimate", "missing/fit.nl", "Cannot write"),
        ({"target": None}, "estimate", "fit.nl", "no `target`"),
        ({}, "worst-case", "nature.lp", "no `ambiguity`"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, keys, problem, name, message):
    path = gamble(tmp_path, **keys)
    before = contents(tmp_path)
    assert message in run("export", path, "--problem", problem, "-o", tmp_path / name, status=2).stderr
    assert contents(tmp_path) == before


@pytest.mark.skipif(shutil.which("ipopt") is None, reason="needs the ipopt executable")
def test_ipopt_solves_the_exported_estimate(tmp_path):
    options = ("--problem", "estimate", "--pair", "start", "risky", "-o", tmp_path / "fit.nl")
    run("export", gamble(tmp_path, **BOUND), *options)
    printed = subprocess.run(["ipopt", "fit.nl"], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert abs(float(re.search(r"Objective\.+: +\S+ +(\S+)", printed)[1])) == approx(-log(0.5), abs=1e-4)


def test_too_many_transitions_for_one_model_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXPORTED_TRANSITIONS", 2)
    arguments = ("export", gamble(tmp_path), "--problem", "estimate", "-o", tmp_path / "fit.nl")
    assert "--pair" in run(*arguments, status=2).stderr
    run(*arguments, "--pair", "start", "risky")


def test_pyomos_warnings_stay_out_of_the_results(tmp_path):
    (plugin := tmp_path / "noisy.py").write_text(
        "import logging, pyomo.environ, ibe_opt\n"
        "class Noisy(ibe_opt.TotalVariation):\n"
        "    logging.getLogger('pyomo').warning('Mind')\n"
    )
    output = tmp_path / "nature.lp"
    done = run_apart("export", gamble(tmp_path, **ROBUST), "--problem", "worst-case", "-o", output, "--plugin", plugin)
    assert done.stdout == f"{output}\n"
    assert [line for line in done.stderr.splitlines() if not line.startswith("Compiling")] == ["Mind"]


def test_an_unchanged_export_is_replaced(tmp_path):
    arguments = ("export", gamble(tmp_path, **ROBUST), "--problem", "worst-case", "-o")
    for name in ("nature.lp", "nature.nl"):
        run(*arguments, tmp_path / name)
        run(*arguments, tmp_path / name, "--set", "target=null")
    assert optimum(tmp_path / "nature.lp") == approx(3 * 0.7 + 1)


@pytest.mark.parametrize("name", ["fit.nl", "fit.row"])
@pytest.mark.parametrize("earlier_export", [False, True])
def test_a_file_that_the_user_made_or_edited_is_kept(tmp_path, name, earlier_export):
    arguments = ("export", gamble(tmp_path), "--problem", "estimate", "-o", tmp_path / "fit.nl")
    if earlier_export:
        run(*arguments)
    with (tmp_path / name).open("a") as file:
        file.write("# mine\n")
    before = contents(tmp_path)
    assert f"{name} exists" in run(*arguments, status=2).stderr
    assert contents(tmp_path) == before
