"""Ipopt through cyipopt, fed with a compiled Pyomo model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InfeasibleError, InputError, SolverError, import_extra
from ibe_opt.solvers.compiler.expressions import compile_model
from ibe_opt.solvers.program import OBJECTIVE, Program

# Ipopt's own defaults relax the bounds, and then return negative probabilities.
DEFAULT_OPTIONS: Mapping[str, Any] = {
    "print_level": 0,
    "sb": "yes",
    "option_file_name": "",
    "bound_relax_factor": 0.0,
    "tol": 1e-10,
    "constr_viol_tol": 1e-10,
    "acceptable_tol": 1e-8,
    "acceptable_constr_viol_tol": 1e-9,
    "mu_strategy": "adaptive",
    "max_iter": 500,
    # MUMPS crashes on a NaN.
    "check_derivatives_for_naninf": "yes",
    # Spare work in the linear solver; Ipopt still refines, and asks for memory, when it must.
    "min_refinement_steps": 0,
    "mumps_mem_percent": 100,
}
_WARM_START: Mapping[str, Any] = {
    "warm_start_init_point": "yes",
    **{f"warm_start_{push}": 1e-16 for push in ("bound_push", "bound_frac", "slack_bound_push", "slack_bound_frac")},
    "warm_start_mult_bound_push": 1e-16,
    "mu_init": 1e-9,
}
FEASIBILITY_TOLERANCE = 1e-7
_COUNTING = re.compile(
    r"(iters?|iter_max|levels?|steps|trigger|order|size|percent|scaling|history|skipping|resets|max_soc|method|nemin)$"
)
# Solve_Succeeded and Solved_To_Acceptable_Level; Invalid_Option; Infeasible_Problem_Detected.
_SOLVED, _INVALID_OPTION, _INFEASIBLE = (0, 1), -12, 2


def load_cyipopt() -> ModuleType:
    hint = "It builds against Ipopt (Debian: coinor-libipopt-dev); with conda: conda install -c conda-forge cyipopt."
    return import_extra("cyipopt", "ipopt", hint)


@dataclass(frozen=True, eq=False)
class Answer:
    x: Floats
    row_multipliers: Floats
    lower_multipliers: Floats
    upper_multipliers: Floats


class Stalled(SolverError):
    """Ipopt gave up. `infeasible` says that it took the set to be empty."""

    def __init__(self, message: str, infeasible: bool = False) -> None:
        super().__init__(message)
        self.infeasible = infeasible


def minimise(program: Program, options: Mapping[str, Any] | None = None, warm: Answer | None = None) -> Answer:
    """A local minimum, which is global when the program is convex."""
    if (program.lower == program.upper).all():
        return Answer(program.lower.copy(), np.zeros(len(program.row_lower)), *np.zeros((2, len(program.lower))))
    problem = load_cyipopt().Problem(
        n=len(program.lower),
        m=len(program.row_lower),
        problem_obj=_Callbacks(program),
        lb=program.lower,
        ub=program.upper,
        cl=program.row_lower,
        cu=program.row_upper,
    )
    linear = {} if program.nonlinear_rows.any() else {"jac_c_constant": "yes", "jac_d_constant": "yes"}
    for name, value in {**DEFAULT_OPTIONS, **linear, **(_WARM_START if warm else {}), **(options or {})}.items():
        _set_option(problem, name, value)
    if warm is None:
        x, report = problem.solve(program.start)
    else:
        # As lists, because cyipopt 1.5 compares each with `[]`.
        multipliers = (each.tolist() for each in (warm.row_multipliers, warm.lower_multipliers, warm.upper_multipliers))
        x, report = problem.solve(warm.x, *multipliers)
    message = report["status_msg"].decode()
    if report["status"] == _INVALID_OPTION:
        raise InputError(f"Ipopt refuses its options: {message} Correct `ipopt_options`.")
    if report["status"] not in _SOLVED:
        raise Stalled(f"Ipopt stopped: {message}", report["status"] == _INFEASIBLE)
    return Answer(x, report["mult_g"], report["mult_x_L"], report["mult_x_U"])


def solve_model(model: Any, options: Mapping[str, Any] | None = None) -> None:
    """Solve any smooth Pyomo model, and leave the solution in its variables."""
    from ibe_opt.solvers.presolve import presolved, scaled

    compiled = compile_model(model)
    program, units, _ = scaled(compiled.program, 0)
    if (reduced := presolved(program)) is None:
        raise InfeasibleError("No point satisfies the model's constraints. Loosen them.")
    x = minimise(reduced, options).x
    check_feasible(program, x)
    for variable, value in zip(compiled.variables, (x * units).tolist(), strict=True):
        if variable is not None:
            variable.set_value(value, skip_validation=True)


def check_feasible(program: Program, x: Floats) -> None:
    if not (violation := program.violation(x)) <= FEASIBILITY_TOLERANCE:
        raise Stalled(f"Ipopt's answer breaks a constraint by {violation:.2g}.")


def _set_option(problem: Any, name: str, value: Any) -> None:
    if isinstance(value, bool):
        value = "yes" if value else "no"
    readings = [value]
    if isinstance(value, int | float):
        # A whole number does not say whether the option counts or measures, and Ipopt prints a wrong guess to stdout.
        whole = [int(value)] if abs(value) < 2**31 and value == int(value) else []
        readings = [*whole, float(value)] if _COUNTING.search(name) else [float(value), *whole]
    for typed in readings:
        try:
            problem.add_option(name, typed)
        except TypeError:
            continue
        return
    raise InputError(f"Ipopt refuses the option {name} = {value!r}. Correct `ipopt_options`.")


class _Callbacks:
    """cyipopt's problem interface. Ipopt adds up entries that a sparse structure repeats."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.linear = program.matrix.tocoo()
        parts = [
            (terms.subset(terms.rows == OBJECTIVE), terms.subset(terms.rows != OBJECTIVE)) for terms in program.terms
        ]
        self.in_objective, self.in_rows = ([part[side] for part in parts if len(part[side].rows)] for side in (0, 1))

    def objective(self, x: Floats) -> float:
        return float(self.program.cost @ x + sum(terms.values(x).sum() for terms in self.in_objective))

    def gradient(self, x: Floats) -> Floats:
        gradient = self.program.cost.copy()
        for terms in self.in_objective:
            gradient += np.bincount(terms.columns.T.ravel(), terms.gradients(x).ravel(), len(x))
        return gradient

    def constraints(self, x: Floats) -> Floats:
        rows = self.program.matrix @ x
        for terms in self.in_rows:
            rows += np.bincount(terms.rows, terms.values(x), len(rows))
        return rows

    def jacobianstructure(self) -> tuple[Ints, Ints]:
        rows = [np.tile(terms.rows, terms.columns.shape[1]) for terms in self.in_rows]
        columns = [terms.columns.T.ravel() for terms in self.in_rows]
        return np.concatenate([self.linear.row, *rows]), np.concatenate([self.linear.col, *columns])

    def jacobian(self, x: Floats) -> Floats:
        return np.concatenate([self.linear.data, *(terms.gradients(x).ravel() for terms in self.in_rows)])

    def hessianstructure(self) -> tuple[Ints, Ints]:
        # The leading entry, always 0, keeps the structure from being empty.
        pairs = np.hstack([[[0], [0]], *(terms.hessian_columns().reshape(2, -1) for terms in self.program.terms)])
        return pairs.max(axis=0), pairs.min(axis=0)

    def hessian(self, x: Floats, multipliers: Floats, objective_factor: float) -> Floats:
        weights = np.append(multipliers, objective_factor)
        return np.concatenate(
            [[0.0], *((terms.hessians(x) * weights[terms.rows]).ravel() for terms in self.program.terms)]
        )
