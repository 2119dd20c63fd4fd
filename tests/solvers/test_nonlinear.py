import numpy as np
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from ibe_opt.solvers.compiler.expressions import compile_model
from ibe_opt.solvers.ipopt import _Callbacks, solve_model

EXPRESSIONS = [
    lambda x: x[0] ** 2 + (x[1] - 3) ** 3 / 4,
    lambda x: x[0] * pyo.log(x[0] / 0.3) - 2 * x[1] * x[2],
    lambda x: -pyo.exp(x[0] - 2 * x[1] + 1) / x[2] + 2 ** x[1] + x[0] ** x[2],
    lambda x: (pyo.sqrt(x[0]) - 0.4) ** 2 + pyo.sin(x[1]) * pyo.atan(x[2]) + pyo.log10(x[1] + x[2]),
    lambda x: abs(x[0] - 2) * x[1] + x[2],
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_derivatives_match_finite_differences(expression):
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(3), initialize={0: 0.7, 1: 1.3, 2: 0.4})
    model.objective = pyo.Objective(expr=expression(model.x))
    model.limit = pyo.Constraint(expr=3 * expression(model.x) <= 1)
    program = compile_model(model, first=model.x.values()).program
    callbacks, x, steps = _Callbacks(program), program.start, 1e-6 * np.eye(3)

    def slopes(function):
        return np.array([(function(x + step) - function(x - step)) / 2e-6 for step in steps])

    def dense(structure, values, shape):
        matrix = np.zeros(shape)
        np.add.at(matrix, structure, values)
        return matrix

    assert callbacks.objective(x) == pytest.approx(pyo.value(model.objective))
    assert callbacks.gradient(x) == pytest.approx(slopes(callbacks.objective), abs=1e-6)
    jacobian = dense(callbacks.jacobianstructure(), callbacks.jacobian(x), (1, 3))
    assert jacobian == pytest.approx(slopes(callbacks.constraints).T, abs=1e-6)
    hessian = dense(callbacks.hessianstructure(), callbacks.hessian(x, np.array([2.0]), 0.5), (3, 3))
    assert hessian == pytest.approx(np.tril(6.5 * slopes(callbacks.gradient)), abs=1e-5)


def test_hock_schittkowski_problem_71_has_its_published_optimum():
    model = pyo.ConcreteModel()
    x = model.x = pyo.Var(range(4), bounds=(1, 5), initialize={0: 1, 1: 5, 2: 5, 3: 1})
    model.objective = pyo.Objective(expr=x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2])
    model.product = pyo.Constraint(expr=x[0] * x[1] * x[2] * x[3] >= 25)
    model.sphere = pyo.Constraint(expr=sum(part**2 for part in x.values()) == 40)
    solve_model(model)
    assert pyo.value(model.objective) == pytest.approx(17.0140173, abs=1e-7)


def test_a_function_without_derivatives_is_refused_by_name():
    model = pyo.ConcreteModel()
    model.x = pyo.Var()
    model.steps = pyo.Constraint(expr=pyo.floor(model.x) <= 1)
    with pytest.raises(ibe.InputError, match="steps uses floor"):
        compile_model(model)
