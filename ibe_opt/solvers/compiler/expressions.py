"""Reads a Pyomo model's rows into flat lists: a linear part, and nonlinear terms sorted by shape."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import numeric_expr as nodes
from pyomo.core.expr.numvalue import native_types
from pyomo.core.expr.relational_expr import EqualityExpression, InequalityExpression
from pyomo.core.expr.visitor import identify_variables

from ibe_opt.errors import InputError
from ibe_opt.solvers.compiler.batch import CONSTRAINT, PENALTY, VECTORS, Batch, Numbers, TermBatch
from ibe_opt.solvers.compiler.traced_numbers import Number
from ibe_opt.solvers.nonlinear import FUNCTIONS, OPERATORS, Shape, operation_of
from ibe_opt.solvers.program import Program

# A longer sum inside a function gets a column of its own, which keeps second derivatives sparse.
_LONGEST_INLINE_SUM = 6

_ONE = 1.0
_RELATIONS = (InequalityExpression, EqualityExpression)

# Coefficients by column; and expressions, each with its factor.
Linear = dict[int, Any]
Nonlinear = list[tuple[Any, Any]]


class Listing:
    """One model's rows. A number may be traced, and then stands for one in each of many pairs.

    Attributes
    ----------
    variables
        The Pyomo variable behind each column; None where a column stands for a sum inside a function.
    components
        The constraint or expression behind each row.
    """

    def __init__(self, probabilities: Iterable[Any] = ()) -> None:
        self.variables: list[Any] = list(probabilities)
        self.size = size = len(self.variables)
        self._column_of = dict(zip(map(id, self.variables), range(size), strict=True))
        self.lower: list[Any] = [0.0] * size
        self.upper: list[Any] = [inf] * size
        self.start: list[Any] = [0.0] * size
        self.components: list[Any] = []
        self.roles: list[int] = []
        self.row_lower: list[Any] = []
        self.row_upper: list[Any] = []
        self.lengths: list[int] = []
        self.columns: list[int] = []
        self.coefficients: list[Any] = []
        self.terms: dict[Shape, list[tuple[int, tuple[int, ...], Any, list[Any]]]] = {}
        # Components know their names only while their model lives.
        self.model: Any = None

    def add_constraints(self, constraints: Iterable[Any]) -> None:
        for constraint in constraints:
            relation = constraint.expr
            # Moving one side to the other would build an expression only to take it apart.
            if type(relation) in _RELATIONS and not _is_fixed(relation.args[0]) and not _is_fixed(relation.args[1]):
                is_equation, (left, right) = type(relation) is EqualityExpression, relation.args
                sides = ((left, _ONE), (right, -1.0))
                self._add_row(constraint, sides, 0.0 if is_equation else -inf, 0.0, CONSTRAINT, is_equation)
                continue
            try:
                lower, body, upper = constraint.to_bounded_expression()
                is_equation = lower is upper is not None
                bounds = _bound(lower, -inf), _bound(upper, inf)
            except ValueError as error:
                raise InputError(f"{constraint.name} has a bound that cannot be used: {error}") from error
            self._add_row(constraint, [(body, _ONE)], *bounds, CONSTRAINT, is_equation)

    def add_expression(self, expression: Any, role: int, factor: float = _ONE) -> None:
        """A row without bounds, whose value enters an objective."""
        self._add_row(expression, [(expression.expr, factor)], -inf, inf, role, role != PENALTY)

    def structure(self) -> Hashable:
        terms = tuple((shape, tuple(term[:2] for term in found)) for shape, found in self.terms.items())
        return len(self.variables), tuple(self.lengths), tuple(self.columns), tuple(self.roles), terms

    def numbers(self) -> list[Any]:
        """Every number, in the order that `batch` expects."""
        flat = self.coefficients + self.row_lower + self.row_upper + self.lower + self.upper + self.start
        for found in self.terms.values():
            flat += [term[2] for term in found]
            flat += [constant for term in found for constant in term[3]]
        return flat

    def batch(self, numbers: Numbers, owners: Any) -> Batch:
        """This structure, with the `numbers` of many lanes."""
        taken = 0

        def following(count: int) -> Numbers:
            nonlocal taken
            taken += count
            return numbers.take(np.arange(taken - count, taken))

        vectors = {name: following(len(getattr(self, name))) for name in VECTORS}
        terms = []
        for shape, found in self.terms.items():
            rows, columns = (np.array([term[part] for term in found]) for part in (0, 1))
            terms.append(
                TermBatch(shape, rows, columns, following(len(found)), following(len(found) * len(found[0][3])))
            )
        return Batch(
            size=self.size,
            rows=np.repeat(np.arange(len(self.lengths)), self.lengths),
            columns=np.array(self.columns, dtype=np.intp),
            terms=tuple(terms),
            owners=np.broadcast_to(owners, len(self.roles)),
            roles=np.array(self.roles, dtype=np.intp),
            **vectors,
        )

    def single(self, owners: Any = 0) -> Batch:
        """The batch of this model alone."""
        return self.batch(Numbers.same(self.numbers(), 1), owners)

    def _add_row(self, component: Any, body: Any, lower: Any, upper: Any, role: int, inline: bool) -> None:
        """`body` is a sum of (expression, factor)."""
        linear: Linear = {}
        nonlinear: Nonlinear = []
        try:
            constant = 0.0
            for part, factor in body:
                constant += self._split(part, factor, linear, nonlinear)
            if not nonlinear:
                return self._close_row(component, linear, (), constant, (lower, upper), role)
            if (
                not linear
                and role == CONSTRAINT
                and (ball := self._as_ball(nonlinear, lower - constant, upper - constant))
            ):
                (nonlinear, upper), lower, constant, inline = ball, -inf, 0.0, False
            if not linear and lower == -inf and upper == constant and self._add_zeros(component, nonlinear):
                return None
            # Where the row is only kept down, or only up, an absolute value has a linear form.
            side = 0 if inline else int(lower == -inf) - int(upper == inf and role != PENALTY)
            nonlinear = [term for term in nonlinear if not self._add_absolute(component, *term, side, linear)]
            shaped = [self._term(component, node, weight, inline or not self.size) for node, weight in nonlinear]
        except InputError:
            raise
        except (ValueError, ArithmeticError) as error:
            raise InputError(f"{component.name} cannot be evaluated: {error}") from error
        self._close_row(component, linear, shaped, constant, (lower, upper), role)

    def _add_zeros(self, component: Any, terms: Nonlinear) -> bool:
        """Write Σ E² ≤ 0 as an equation for each E, if each is linear."""
        if not all(_exponent(node) == 2 and w > 0 and node.args[0].polynomial_degree() == 1 for node, w in terms):
            return False
        for node, _ in terms:
            self._add_row(component, [(node.args[0], _ONE)], 0.0, 0.0, CONSTRAINT, True)
        return True

    def _as_ball(self, terms: Nonlinear, lower: Any, upper: Any) -> tuple[Nonlinear, Any] | None:
        """A bound on a sum of squares, or on its root, as the terms and the cap of a row whose convexity shows."""
        node, factor = terms[0]
        if len(terms) > 1 or _exponent(node) != 0.5:
            return (terms, upper) if lower != -inf and lower <= 0 and _are_positive(terms) else None
        if not (lower <= 0 <= upper < inf and factor > 0):
            return None
        linear: Linear = {}
        squares: Nonlinear = []
        constant, radius = self._split(node.args[0], _ONE, linear, squares), upper / factor
        if linear or constant < 0 or not _are_positive(squares):
            return None
        # This gives the row its own slope at its limit, and so its own price.
        scale = factor / (2 * radius) if radius > 0 else factor
        return [(square, scale * weight) for square, weight in squares], scale * (radius * radius - constant)

    def _close_row(
        self, component: Any, linear: Linear, shaped: Sequence[Any], constant: Any, bounds: tuple[Any, Any], role: int
    ) -> None:
        lower, upper = bounds if type(constant) is float and not constant else (bound - constant for bound in bounds)
        if not (_are_finite([constant, *linear.values()]) and lower < inf and upper > -inf):
            raise InputError(f"{component.name} holds NaN or infinity. Check the block's numbers.")
        for shape, columns, factor, constants in shaped:
            self.terms.setdefault(shape, []).append((len(self.roles), columns, factor, constants))
        self.components.append(component)
        self.roles.append(role)
        self.row_lower.append(lower)
        self.row_upper.append(upper)
        self.lengths.append(len(linear))
        self.columns += linear
        self.coefficients += linear.values()

    def _column(self, variable: Any) -> int:
        if (known := self._column_of.get(id(variable))) is not None:
            return known
        if not variable.is_continuous():
            raise InputError(f"{variable.name} is an integer variable. Blocks can use continuous ones only.")
        # Asking a domain for its bounds takes as long as all the rest.
        stated = (variable._lb, variable._ub) if variable.domain is pyo.Reals else (variable.lower, variable.upper)
        lower, upper, start = _bound(stated[0], -inf), _bound(stated[1], inf), variable.value
        if not (lower < inf and upper > -inf):
            raise InputError(f"{variable.name} has a bound of NaN or infinity. Check the block's numbers.")
        self._column_of[id(variable)] = len(self.variables)
        return self._add_column(variable, lower, upper, 0.0 if start is None else start)

    def _add_column(self, variable: Any, lower: Any, upper: Any, start: Any) -> int:
        self.variables.append(variable)
        self.lower.append(lower)
        self.upper.append(upper)
        self.start.append(start)
        return len(self.variables) - 1

    def _split(self, node: Any, factor: Any, linear: Linear, nonlinear: Nonlinear) -> Any:
        """Add `factor`·`node` to the linear part and the nonlinear terms. Returns its constant."""
        operation, constant = operation_of(node), 0.0
        for part in node.args if operation == "sum" else (node,):
            weight = factor
            if type(part) is nodes.MonomialTermExpression:
                coefficient, part = part.args
                weight = _value(coefficient) if factor is _ONE else factor * _value(coefficient)
            if (column := self._column_of.get(id(part))) is None:
                if type(part) in native_types or not part.is_potentially_variable():
                    constant += weight * _value(part)
                    continue
                if not part.is_variable_type():
                    constant += self._split_operation(part, weight, linear, nonlinear)
                    continue
                if part.fixed:
                    constant += weight * _fixed_value(part)
                    continue
                column = self._column(part)
            linear[column] = linear[column] + weight if column in linear else weight
        return constant

    def _split_operation(self, node: Any, factor: Any, linear: Linear, nonlinear: Nonlinear) -> Any:
        operation, operands = operation_of(node), node.args
        if operation == "sum":
            inner = node
        elif node.is_named_expression_type():
            inner = node.expr
        elif operation == "neg":
            inner, factor = operands[0], -factor
        elif operation == "prod" and (fixed := [_is_fixed(operand) for operand in operands]) != [False, False]:
            inner, factor = operands[fixed[0]], factor * _value(operands[not fixed[0]])
        elif operation == "div" and _is_fixed(operands[1]):
            inner, factor = operands[0], factor / _value(operands[1])
        elif operation == "pow" and _is_fixed(operands[1]) and (exponent := _value(operands[1])) in [0, 1]:
            inner = operands[0] if exponent else 1.0
        elif isinstance(node, nodes.Expr_ifExpression) and _is_fixed(operands[0]):
            inner = operands[1] if _value(operands[0]) else operands[2]
        elif _is_fixed(node):
            return factor * _value(node)
        else:
            if factor != 0:
                nonlinear.append((node, factor))
            return 0.0
        return self._split(inner, factor, linear, nonlinear)

    def _add_absolute(self, component: Any, node: Any, factor: Any, side: int, linear: Linear) -> bool:
        """Write `factor`·|E| as `factor`·(a + b), with E = a − b, if E is linear and the row gains from a small |E|."""
        if operation_of(node) != "abs" or not side * factor > 0 or node.args[0].polynomial_degree() != 1:
            return False
        inner: Linear = {}
        constant = self._split(node.args[0], _ONE, inner, [])
        above, below = (self._add_column(None, 0.0, inf, 0.0) for _ in range(2))
        self._close_row(component, {**inner, above: -1.0, below: 1.0}, (), constant, (0.0, 0.0), CONSTRAINT)
        linear[above] = linear[below] = factor
        return True

    def _term(self, component: Any, node: Any, factor: Any, inline: bool) -> tuple[Shape, tuple[int, ...], Any, Any]:
        columns: list[int] = []
        constants: list[Any] = []
        lifted: dict[int, int] = {}

        def shape_of(node: Any, parent: str) -> Shape:
            if _is_fixed(node):
                constants.append(_value(node))
                return ("c", len(constants) - 1)
            if node.is_named_expression_type():
                return shape_of(node.expr, parent)
            operation = operation_of(node)
            if node.is_variable_type():
                column = self._column(node)
            elif operation == "sum" and (node.nargs() > _LONGEST_INLINE_SUM or (not inline and _has_several(node))):
                if id(node) not in lifted:
                    lifted[id(node)] = self._lift(component, node, parent in ("log", "log10", "sqrt"))
                column = lifted[id(node)]
            elif operation in OPERATORS or operation in FUNCTIONS:
                return (operation, *(shape_of(part, operation) for part in node.args))
            else:
                raise InputError(
                    f"{component.name} uses {node.getname()}, which cannot be differentiated here. "
                    f"Write it with arithmetic and {', '.join(FUNCTIONS)}."
                )
            if column not in columns:
                columns.append(column)
            return ("x", columns.index(column))

        shape = shape_of(node, "")
        if not _are_finite([factor, *constants]):
            raise InputError(f"{component.name} holds NaN or infinity. Check the block's numbers.")
        return shape, tuple(columns), factor, constants

    def _lift(self, component: Any, node: Any, is_positive: bool) -> int:
        """A new column that equals the sum `node`. Its start is infinite until `Program.started` computes it."""
        linear: Linear = {}
        nonlinear: Nonlinear = []
        constant = self._split(node, _ONE, linear, nonlinear)
        shaped = [self._term(component, part, weight, True) for part, weight in nonlinear]
        column = self._add_column(None, 0.0 if is_positive else -inf, inf, inf)
        self._close_row(component, {**linear, column: -1.0}, shaped, constant, (0.0, 0.0), CONSTRAINT)
        return column


def _exponent(node: Any) -> Any:
    """The power that `node` takes of its first operand; None if it is no fixed power."""
    if (operation := operation_of(node)) == "pow" and _is_fixed(node.args[1]):
        return _value(node.args[1])
    return 0.5 if operation == "sqrt" else None


def _are_positive(terms: Nonlinear) -> bool:
    return all((_exponent(node) == 2 or operation_of(node) == "abs") and factor > 0 for node, factor in terms)


def _has_several(node: Any) -> bool:
    """Whether a sum is over several variables."""
    return sum(not _is_fixed(part) for part in node.args) > 1 and len(list(identify_variables(node, False))) > 1


def _is_fixed(node: Any) -> bool:
    if type(node) in native_types or not node.is_potentially_variable():
        return True
    return all(map(_is_fixed, node.args)) if node.is_expression_type() else bool(node.fixed)


def _value(node: Any) -> Any:
    if type(node) is float or type(node) is Number:
        return node
    if type(node) in native_types:
        return float(node)
    if (name := operation_of(node)) in FUNCTIONS and type(operand := _value(node.args[0])) is Number:
        return getattr(np, name)(operand)
    return value if type(value := pyo.value(node)) is Number else float(value)


def _fixed_value(variable: Any) -> Any:
    if variable.value is None:
        raise InputError(f"{variable.name} is fixed without a value. Give `fix` one.")
    return variable.value


def _bound(node: Any, unbounded: float) -> Any:
    return unbounded if node is None else _value(node)


def _are_finite(numbers: list[Any]) -> bool:
    total = sum(numbers)
    return bool(np.isfinite(total)) if type(total) is Number else isfinite(total)


@dataclass(frozen=True, eq=False)
class Compiled:
    """A program, and the Pyomo variable behind each column."""

    program: Program
    variables: list[Any]


def compile_model(model: Any, first: Iterable[Any] = ()) -> Compiled:
    """Compile any model, with the variables `first` in the first columns. A maximisation is negated."""
    listing = Listing()
    for variable in first:
        listing._column(variable)
    listing.add_constraints(model.component_data_objects(pyo.Constraint, active=True))
    for objective in model.component_data_objects(pyo.Objective, active=True):
        listing.add_expression(objective, PENALTY, int(objective.sense))
    program, is_objective = listing.single().program(0).started(), np.array(listing.roles) == PENALTY
    return Compiled(program.with_objective(is_objective, 1.0), listing.variables)
