"""Values and derivatives of nonlinear Pyomo expressions, evaluated in bulk.

An expression is split into added terms. Terms of one *shape*, such as every `w·log(q[j])`, differ only
in their variables and constants, so Pyomo differentiates each shape once and NumPy evaluates it for all.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import numeric_expr as nodes
from pyomo.core.expr.calculus.derivatives import Modes, differentiate
from pyomo.core.expr.numvalue import is_potentially_variable

from ibe_opt.arrays import Bools, Floats, Ints

# ("x", k) is a term's k-th variable, ("c", k) its k-th constant, and anything else (operation, *operands).
Shape = tuple[Any, ...]
Formula = Callable[[Sequence[Floats], Sequence[Floats]], Any]

LOGARITHM: Shape = ("log", ("x", 0))

OPERATORS: dict[str, Callable[..., Any]] = {
    "sum": lambda *parts: reduce(operator.add, parts),
    "prod": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "neg": operator.neg,
    "abs": abs,
}
FUNCTIONS = ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan")
# Stands in for an exact 0, so that q·log(q) has its limit there.
_NEARLY_ZERO = 1e-100


@dataclass(frozen=True, eq=False)
class Terms:
    """n terms of one shape: term i adds `factors[i]`·shape(x[columns[i]], constants[i]) to `rows[i]`."""

    shape: Shape
    rows: Ints
    factors: Floats
    columns: Ints
    constants: Floats

    def subset(self, kept: Bools) -> Terms:
        return Terms(self.shape, self.rows[kept], self.factors[kept], self.columns[kept], self.constants[kept])

    def values(self, x: Floats) -> Floats:
        return self._evaluate([self._derivatives.value], x)[0]

    def gradients(self, x: Floats) -> Floats:
        """(variables, n), in the order of `columns.T`."""
        return self._evaluate(self._derivatives.gradient, x)

    def hessians(self, x: Floats) -> Floats:
        """(second derivatives, n), in the order of `hessian_columns`."""
        return self._evaluate(list(self._derivatives.hessian.values()), x)

    def hessian_columns(self) -> Ints:
        """(2, second derivatives, n): the two variables of each second derivative that is not always 0."""
        return self.columns.T[np.array(list(self._derivatives.hessian), dtype=np.intp).reshape(-1, 2).T]

    @property
    def _derivatives(self) -> _Derivatives:
        return _differentiate(self.shape, self.columns.shape[1], self.constants.shape[1])

    def _evaluate(self, formulas: Sequence[Formula], x: Floats) -> Floats:
        variables = x[self.columns.T]
        variables[variables == 0] = _NEARLY_ZERO
        results = np.empty((len(formulas), len(self.rows)))
        with np.errstate(all="ignore"):
            for result, formula in zip(results, formulas, strict=True):
                result[:] = self.factors * formula(variables, self.constants.T)  # type: ignore[arg-type]
        return results


def merged(groups: Iterable[Terms]) -> tuple[Terms, ...]:
    """One `Terms` for each shape."""
    by_shape = defaultdict(list)
    for terms in groups:
        by_shape[terms.shape].append((terms.rows, terms.factors, terms.columns, terms.constants))
    return tuple(Terms(shape, *map(np.concatenate, zip(*parts, strict=True))) for shape, parts in by_shape.items())


def operation_of(node: Any) -> str:
    return _arithmetic(node.__class__) or (node.getname() if isinstance(node, nodes.UnaryFunctionExpression) else "")


@cache
def _arithmetic(node_type: type) -> str:
    for kind, name in (
        (nodes.SumExpression, "sum"),
        (nodes.ProductExpression, "prod"),
        (nodes.DivisionExpression, "div"),
        (nodes.PowExpression, "pow"),
        (nodes.NegationExpression, "neg"),
    ):
        if issubclass(node_type, kind):
            return name
    return ""


@dataclass(frozen=True)
class _Derivatives:
    value: Formula
    gradient: list[Formula]
    hessian: dict[tuple[int, int], Formula]


@cache
def _differentiate(shape: Shape, variables: int, constants: int) -> _Derivatives:
    symbols = pyo.ConcreteModel()
    symbols.x = pyo.Var(range(variables))
    # Pyomo treats x**(c - 1) as constant while c is 1, so the placeholders hold unremarkable numbers.
    symbols.c = pyo.Param(range(constants), mutable=True, initialize=lambda _, k: np.pi * np.sqrt(k + 2))

    def expression(part: Shape) -> Any:
        operation, *operands = part
        if operation in ("x", "c"):
            return symbols.component(operation)[operands[0]]
        return (OPERATORS.get(operation) or getattr(pyo, operation))(*map(expression, operands))

    def formula(node: Any) -> Formula:
        if isinstance(node, int | float):
            return lambda x, c: node
        if not node.is_expression_type():
            index = node.index()
            return (lambda x, c: x[index]) if node.is_variable_type() else (lambda x, c: c[index])
        name, operands = operation_of(node), [formula(part) for part in node.args]
        operation = OPERATORS.get(name) or getattr(np, name)
        return lambda x, c: operation(*[operand(x, c) for operand in operands])

    def gradient(node: Any) -> list[Any]:
        if not is_potentially_variable(node):
            return [0] * variables
        return list(differentiate(node, wrt_list=list(symbols.x.values()), mode=Modes.reverse_symbolic))

    value = expression(shape)
    first = gradient(value)
    second = {
        (row, column): formula(entry)
        for row, part in enumerate(first)
        for column, entry in enumerate(gradient(part)[: row + 1])
        if not (isinstance(entry, int | float) and entry == 0)
    }
    return _Derivatives(formula(value), [formula(part) for part in first], second)
