import shutil
import subprocess

import numpy as np
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from ibe_opt.solvers.ipopt import solve_model
from tests.estimation.reference import HazardCap, KlBall, random_block, random_problem
from tests.solvers.readers import READERS, read_with_highs

needs_executable = pytest.mark.skipif(shutil.which("ipopt") is None, reason="no ipopt executable")
VALUES = np.array([0.0, 10.0, 4.0])


def labelled_chain(**options):
    options = options or {"rewards": np.ones((3, 1))}
    kernel = np.tile([0.2, 0.6, 0.2], (3, 1, 1))
    return ibe.MDP.from_arrays(kernel, discount=0.5, states=["=1+1", "a b\nEnd", "café"], **options)


def solve_with_executable(path):
    """The variables by name, read from the .sol and .col files."""
    options = ["tol=1e-12", "bound_relax_factor=0", "mu_strategy=adaptive"]
    run = subprocess.run(["ipopt", path.name, "-AMPL", *options], cwd=path.parent, capture_output=True, text=True)
    assert "Optimal Solution Found" in run.stdout or "Acceptable Level" in run.stdout
    names = path.with_suffix(".col").read_text().splitlines()
    lines = path.with_suffix(".sol").read_text().split("objno")[0].split()
    return dict(zip(names, map(float, lines[-len(names) :]), strict=True))


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
@pytest.mark.parametrize(
    "block, mean",
    [
        (ibe.TotalVariation(0.1), 6.8 - 1),
        (ibe.DensityRatio(2), 0.2 * 10 + 0.4 * 4),
        (ibe.Wasserstein(0.1, np.arange(3.0)), 6.8 - 1),
        (HazardCap([0], 0.1), 0.7 * 4),
    ],
)
@pytest.mark.parametrize("optimum", READERS)
def test_other_solvers_solve_the_exported_worst_case(tmp_path, suffix, block, mean, optimum):
    model = ibe.worst_case_model(labelled_chain(), [block], pair=("café", 0), values=VALUES)
    (path,) = ibe.export(model, tmp_path / f"worst{suffix}")
    assert optimum(path) == pytest.approx(1 + 0.5 * mean)
    program = read_with_highs(path).getLp()
    assert "q(1)" in program.col_names_
    assert any(block.block_name() in name for name in program.row_names_)


@pytest.mark.parametrize(("suffix", "sign"), [(".lp", 1), (".mps", -1)])
@pytest.mark.parametrize("optimum", READERS)
def test_all_pairs_in_one_model_and_in_costs(tmp_path, suffix, sign, optimum):
    model = ibe.worst_case_model(labelled_chain(costs=np.ones((3, 1))), [ibe.TotalVariation(0.1)], values=VALUES)
    (path,) = ibe.export(model, tmp_path / f"worst{suffix}")
    assert optimum(path) == pytest.approx(sign * 3 * (1 + 0.5 * (6.8 + 1)))
    assert "pair(2,0).q(1)" in read_with_highs(path).getLp().col_names_
    assert ("negated_objective" in path.read_text()) == (sign < 0)


@pytest.mark.parametrize(("suffix", "sign"), [(".lp", 1), (".mps", -1)])
@pytest.mark.parametrize("optimum", READERS)
def test_bounds_ranges_and_constants_are_read_alike_and_the_model_is_left_as_it_was(tmp_path, suffix, sign, optimum):
    model = pyo.ConcreteModel("mine")
    model.a, model.b, model.c = pyo.Var(), pyo.Var(bounds=(None, -2)), pyo.Var(bounds=(-5, -1))
    model.d, model.e = pyo.Var(bounds=(3, 3)), pyo.Var(within=pyo.Binary)
    model.band = pyo.Constraint(expr=(-7, model.a + model.d, -4))
    model.half = pyo.Constraint(expr=2 * model.e <= 1)
    model.gain = pyo.Objective(expr=100 + model.a + model.b - model.c + model.e, sense=pyo.maximize)
    assert optimum(*ibe.export(model, tmp_path / f"model{suffix}")) == pytest.approx(sign * (100 - 7 - 2 + 5))
    assert model.name == "mine" and list(model.component_data_objects(pyo.Objective, active=True)) == [model.gain]


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
@pytest.mark.parametrize("optimum", READERS)
def test_awkward_names_stay_distinct_and_readable(tmp_path, suffix, optimum):
    names = [
        "良い",
        "悪い",
        "x" * 300,
        "x" * 301,
        "inflow",
        "nanny",
        "end",
        "free",
        "bounds",
        "st",
        "max",
        "1st",
        "e1",
        "y",
    ]
    model = pyo.ConcreteModel()
    for least, name in enumerate(names):
        model.add_component(name, variable := pyo.Var(bounds=(0, 99)))
        model.add_component(f"{name}!", pyo.Constraint(expr=variable >= least))
    model.objective = pyo.Objective(expr=sum(model.component_data_objects(pyo.Var)))
    (path,) = ibe.export(model, tmp_path / f"model{suffix}")
    assert optimum(path) == sum(range(len(names)))
    program = read_with_highs(path).getLp()
    assert len(set(program.col_names_)) == len(set(program.row_names_)) == len(names)


def test_a_nonlinear_model_is_refused_as_lp_and_leaves_no_file(tmp_path):
    model = ibe.estimation_model(labelled_chain(), np.ones((3, 1, 3)), pair=(0, 0))
    with pytest.raises(ibe.InputError, match=r"is nonlinear.*Use \.nl"):
        ibe.export(model, tmp_path / "estimate.lp")
    with pytest.raises(ibe.InputError, match="suffix"):
        ibe.export(model, tmp_path / "estimate.txt")
    with pytest.raises(ibe.InputError, match="cannot write"):
        ibe.export(model, tmp_path / "missing" / "estimate.nl")
    assert not list(tmp_path.iterdir())


def estimation_problem(kind):
    rng = np.random.default_rng(3)
    source, counts = random_problem(rng, states=4, zeros=False)
    features = rng.normal(size=(4, 2))
    special = {"low": ibe.LowDimensional(features), "shared": ibe.LowDimensional(features, shared=True)}
    blocks = [special.get(kind) or random_block(kind, rng, source, 0.2)]
    expected = ibe.estimate(source, counts, blocks, method="mle").mdp.kernel.toarray()
    return ibe.estimation_model(source, counts, blocks, method="mle"), expected


ESTIMATED = ["tv", "points", "value", "moment", "ratio", "kl", "low", "shared"]


@pytest.mark.parametrize("kind", ESTIMATED)
def test_the_estimation_model_is_the_problem_that_estimate_solves(kind):
    model, expected = estimation_problem(kind)
    solve_model(model)
    rows = [[pyo.value(q) for q in part.q.values()] for part in model.pair.values()]
    assert rows == pytest.approx(expected, abs=1e-4)


@needs_executable
@pytest.mark.parametrize("kind", ESTIMATED)
def test_the_ipopt_executable_solves_the_exported_estimate(tmp_path, kind):
    model, expected = estimation_problem(kind)
    ibe.export(model, tmp_path / "estimate.nl")
    found = solve_with_executable(tmp_path / "estimate.nl")
    rows = [[found[f"pair[{state},0].q[{j}]"] for j in range(4)] for state in range(4)]
    assert rows == pytest.approx(expected, abs=1e-4)


@needs_executable
def test_the_ipopt_executable_solves_the_exported_worst_case(tmp_path):
    model = ibe.worst_case_model(labelled_chain(), [ibe.TotalVariation(0.1)], pair=(0, 0), values=VALUES)
    ibe.export(model, tmp_path / "worst.nl")
    found = solve_with_executable(tmp_path / "worst.nl")
    assert [found[f"q[{j}]"] for j in range(3)] == pytest.approx([0.3, 0.5, 0.2], abs=1e-7)


def test_nl_files_come_with_their_names(tmp_path):
    model = ibe.estimation_model(labelled_chain(), np.ones((3, 1, 3)), [KlBall(0.1)], pair=(0, 0))
    written = ibe.export(model, tmp_path / "estimate.nl")
    assert sorted(path.suffix for path in written) == [".col", ".nl", ".row"]
    assert "kl_ball.budget" in (tmp_path / "estimate.row").read_text()
