"""Nonlinear terms as sums of atoms, whose curvature shows in a sign.

A term in one variable x is expanded about the argument u = αx + β of its innermost function, into multiples of uᵏ,
log u, u·log u and exp u. So (√x − c)², (x − c)²/x and x·(log x − log c) are all recognised as convex.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.solvers.compiler.batch import PENALTY, Batch, TermBatch

SQUARE, EVEN_POWER, POWER, LOGARITHM, ENTROPY, EXPONENTIAL = range(6)
# The coefficient of each uᵏ·(log u)ˡ·exp(u)ᵉ, by (k, l, e).
Expansion = dict[tuple[float, int, float], Any]
_ONE, _LINEAR = (0.0, 0, 0.0), (1.0, 0, 0.0)
_NAMED = {(0.0, 1, 0.0): (LOGARITHM, -1), (1.0, 1, 0.0): (ENTROPY, 1), (0.0, 0, 1.0): (EXPONENTIAL, 1)}
_MOST_EXPANDED = 4


class NotShownConvex(Exception):
    """The expression of `row` does not show that it bounds a convex set."""

    def __init__(self, row: int = -1) -> None:
        super().__init__(row)
        self.row = int(row)


@dataclass(frozen=True, eq=False)
class Expanded:
    """Terms of one shape: each is constant + slope·x + Σ weight·atom(αx + β). Arrays are (lanes, terms).

    Attributes
    ----------
    atoms
        The kind, exponent, weight and curvature of each.
    is_restricted
        Whether the term is defined only where αx + β ≥ 0.
    """

    rows: Ints
    columns: Ints
    alpha: Floats
    beta: Floats
    constant: Floats
    slope: Floats
    atoms: list[tuple[int, float, Floats, Floats]]
    is_restricted: bool


def convex_parts(batch: Batch, used: Bools) -> tuple[list[Expanded], Floats]:
    """The terms of the `used` rows, and each row's curvature. Raises `NotShownConvex` if the set may not be."""
    kept = [(terms, np.flatnonzero(used[terms.rows])) for terms in batch.terms]
    parts = [_expanded(batch, terms.take(chosen)) for terms, chosen in kept if len(chosen)]
    convex, concave = np.zeros((2, len(used)), dtype=bool)
    for part in parts:
        for *_, curvature in part.atoms:
            convex[part.rows[(curvature > 0).any(axis=0)]] = concave[part.rows[(curvature < 0).any(axis=0)]] = True
    has_floor, has_cap = batch.row_lower.anywhere(np.isfinite), batch.row_upper.anywhere(np.isfinite)
    wrong = (convex & has_floor) | (concave & (has_cap | (batch.roles == PENALTY))) | (used & (batch.roles >= 0))
    if wrong.any():
        raise NotShownConvex(int(wrong.argmax()))
    return parts, convex - concave.astype(np.float64)


def _expanded(batch: Batch, terms: TermBatch) -> Expanded:
    try:
        with np.errstate(all="ignore"):
            return _Expander(batch, terms).result()
    except NotShownConvex:
        raise NotShownConvex(terms.rows[0]) from None


class _Expander:
    def __init__(self, batch: Batch, terms: TermBatch) -> None:
        if terms.columns.shape[1] != 1:
            raise NotShownConvex
        self.batch, self.terms, self.factors = batch, terms, terms.factors.at()
        self.constants = terms.constants.at().reshape(*self.factors.shape, -1)
        self.is_restricted, ones = False, np.ones(self.factors.shape)
        self.x: Expansion = {_LINEAR: ones}
        candidates = sorted(self._arguments(terms.shape), key=lambda found: not found[0])
        inner = self._of(candidates[0][1]) if candidates else self.x
        if not inner.keys() <= {_ONE, _LINEAR}:
            inner = self.x
        alpha = inner.get(_LINEAR, 0.0) * ones
        self.alpha, self.beta = np.where(alpha == 0, 1.0, alpha), np.where(alpha == 0, 0.0, inner.get(_ONE, 0.0))
        self.x = _tidy({_LINEAR: 1 / self.alpha, _ONE: -self.beta / self.alpha})

    def result(self) -> Expanded:
        parts = {key: value * self.factors for key, value in self._of(self.terms.shape).items()}
        if not all(np.isfinite(value).all() for value in parts.values()):
            raise NotShownConvex
        slope, constant = (parts.pop(key, np.zeros(self.factors.shape)) for key in (_LINEAR, _ONE))
        atoms = [self._atom(key, weight) for key, weight in parts.items()]
        rows, columns = self.terms.rows, self.terms.columns[:, 0]
        return Expanded(
            rows,
            columns,
            self.alpha,
            self.beta,
            constant + slope * self.beta,
            slope * self.alpha,
            atoms,
            self.is_restricted,
        )

    def _atom(self, key: tuple[float, int, float], weight: Floats) -> tuple[int, float, Floats, Floats]:
        exponent = key[0]
        if key in _NAMED:
            return _NAMED[key][0], 0.0, weight, _NAMED[key][1] * weight
        if key[1:] != (0, 0):
            raise NotShownConvex
        if exponent > 0 and exponent % 2 == 0:
            return SQUARE if exponent == 2 else EVEN_POWER, exponent, weight, weight
        # An odd or negative power is defined below 0 too, and curves the other way there.
        lower, upper = (bound.take(self.terms.columns[:, 0]).at() for bound in (self.batch.lower, self.batch.upper))
        if not (self.is_restricted or (self.alpha * np.where(self.alpha > 0, lower, upper) + self.beta >= 0).all()):
            raise NotShownConvex
        return POWER, exponent, weight, weight * exponent * (exponent - 1)

    def _arguments(self, shape: Any) -> Iterator[tuple[bool, Any]]:
        """The arguments of functions, innermost first, each with whether it cannot be multiplied out."""
        operation, *operands = shape
        if operation in ("x", "c"):
            return
        for operand in operands:
            yield from self._arguments(operand)
        if operation == "pow" and _varies(operands[0]):
            yield not _is_natural(self._exponent(operands[1])), operands[0]
        elif operation in ("div", "log", "log10", "sqrt", "exp") and _varies(operands[-1]):
            yield True, operands[-1]

    def _exponent(self, shape: Any) -> float:
        if _varies(shape):
            raise NotShownConvex
        return _uniform(self._of(shape).get(_ONE, 0.0))

    def _of(self, shape: Any) -> Expansion:
        operation, *operands = shape
        if operation in ("x", "c"):
            return self.x if operation == "x" else _tidy({_ONE: self.constants[..., operands[0]]})
        first = self._of(operands[0])
        match operation:
            case "sum":
                return reduce(_sum, map(self._of, operands[1:]), first)
            case "neg":
                return _product(first, {_ONE: -1.0})
            case "prod":
                return _product(first, self._of(operands[1]))
            case "div":
                return _product(first, self._power(self._of(operands[1]), -1.0))
            case "pow" | "sqrt":
                return self._power(first, 0.5 if operation == "sqrt" else self._exponent(operands[1]))
            case "log" | "log10":
                (exponent, logs, exps), scale = _monomial(first)
                # log(u²) is defined on both sides of 0.
                if logs or exps or (exponent and exponent % 2 == 0):
                    raise NotShownConvex
                self.is_restricted = True
                natural = _tidy({_ONE: np.log(scale), (0.0, 1, 0.0): exponent})
                return natural if operation == "log" else _product(natural, {_ONE: 1 / np.log(10)})
            case "exp" if first.keys() <= {_ONE, _LINEAR}:
                return {(0.0, 0, round(_uniform(first.get(_LINEAR, 0.0)), 12)): np.exp(first.get(_ONE, 0.0))}
        raise NotShownConvex

    def _power(self, base: Expansion, exponent: float) -> Expansion:
        if _is_natural(exponent) and (len(base) != 1 or exponent <= 2):
            return reduce(_product, [base] * int(exponent), {_ONE: 1.0})
        (degree, logs, exps), scale = _monomial(base)
        # √(u²) is |u|, which no atom states.
        if logs or (exponent % 1 and degree % 2 == 0 and degree != 0):
            raise NotShownConvex
        self.is_restricted |= bool(exponent % 1 and degree)
        return _tidy({(degree * exponent, 0, exps * exponent): scale**exponent})


def _varies(shape: Any) -> bool:
    return shape[0] == "x" or (shape[0] != "c" and any(map(_varies, shape[1:])))


def _is_natural(exponent: float) -> bool:
    return exponent in range(_MOST_EXPANDED + 1)


def _uniform(values: Any) -> float:
    if np.ptp(values) > 1e-14 * np.abs(values).max():
        raise NotShownConvex
    return float(np.ravel(values)[0])


def _monomial(expansion: Expansion) -> tuple[tuple[float, int, float], Any]:
    if len(expansion) > 1:
        raise NotShownConvex
    return next(iter(expansion.items()), (_ONE, np.float64(0)))


def _tidy(expansion: Expansion) -> Expansion:
    return {key: value for key, value in expansion.items() if np.any(value)}


def _sum(first: Expansion, second: Expansion) -> Expansion:
    total = {**first, **second}
    for key in first.keys() & second.keys():
        added = first[key] + second[key]
        # What is left of β − α·(β/α) is rounding.
        total[key] = np.where(np.abs(added) <= 1e-15 * np.abs(first[key]), 0.0, added)
    return _tidy(total)


def _product(first: Expansion, second: Expansion) -> Expansion:
    parts = ({(a[0] + b[0], a[1] + b[1], a[2] + b[2]): x * y} for a, x in first.items() for b, y in second.items())
    return reduce(_sum, parts, {})
