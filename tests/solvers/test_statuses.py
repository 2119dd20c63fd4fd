"""What Ipopt and HiGHS say of options and models that they refuse."""

import ctypes

import numpy as np
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from ibe_opt.errors import SolverError
from ibe_opt.solvers.compiler.expressions import compile_model
from ibe_opt.solvers.highs import LinearProgram
from ibe_opt.solvers.ipopt import minimise


def program(scale=1.0):
    model = pyo.ConcreteModel()
    model.x = pyo.Var([0, 1], bounds=(0, 2))
    model.least = pyo.Constraint(expr=scale * model.x[0] + model.x[1] >= scale)
    model.objective = pyo.Objective(expr=model.x[0] + 2 * model.x[1])
    return compile_model(model).program


def test_highs_never_solves_without_rows_that_it_refused():
    with pytest.raises(SolverError, match="too large"):
        LinearProgram(program(1e16))


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 2}, {"time_limit": 9, "simplex_iteration_limit": 1e3}])
def test_highs_takes_its_options_after_an_earlier_solve(options):
    for given in (None, options):
        assert LinearProgram(program(), given).minimise(np.array([1.0, 2.0])).tolist() == [1, 0]


def test_ipopt_takes_whole_numbers_of_either_type_silently(capfd):
    pytest.importorskip("cyipopt")
    answer = minimise(program(), {"max_cpu_time": 10, "max_iter": 1e3, "obj_scaling_factor": 2})
    ctypes.CDLL(None).fflush(None)
    assert answer.x == pytest.approx([1, 0], abs=1e-8)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("value", [[1], None, 10**12, 0.5])
def test_an_impossible_option_is_named(value):
    with pytest.raises(ibe.InputError, match="random_seed"):
        LinearProgram(program(), {"random_seed": value})
    pytest.importorskip("cyipopt")
    with pytest.raises(ibe.InputError, match="max_iter"):
        minimise(program(), {"max_iter": value})
