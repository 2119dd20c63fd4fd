"""Numbers and arrays that stand for one value in each of many pairs, so that one run of `build` serves them all.

Arithmetic is done for every pair. Whatever needs a plain value, such as a branch, an index or `float`, gets the
commonest one, and the pairs that hold another leave the trace. So the pairs that remain at the end have each taken
exactly the path that they would take alone.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from types import FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np
from pyomo.core.base.range import NumericRange
from pyomo.core.expr.numeric_expr import ARG_TYPE, register_arg_type
from pyomo.core.expr.numvalue import NumericValue

_PLAIN = (int, float, np.generic, np.ndarray, list, tuple)
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide, "pow": np.power}
_COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_REDUCTIONS = {getattr(np, name) for name in ("sum", "mean", "min", "max", "any", "all", "argmin", "argmax")}
_ALONG_AN_AXIS = {np.cumsum, np.diff, np.sort, np.argsort}
_ELEMENTWISE = {np.where: 3, np.clip: 3}


class Untraceable(BaseException):
    """These pairs must be built one by one. It is no `Exception`, so that a block's own handlers let it pass."""


class Trace:
    """`lanes` are the pairs that are still traced, of `count`. Fewer than `fewest` are not worth it."""

    def __init__(self, count: int, fewest: int) -> None:
        self.count, self.fewest, self.lanes = count, fewest, np.arange(count)
        self.is_broken = self.is_over = False

    def end(self) -> Any:
        """Returns `lanes`. From now on a number that the block has kept, as in a cache, is the first one's."""
        kept, self.lanes, self.is_over = self.lanes, self.lanes[:1], True
        return kept

    def wrap(self, values: Any) -> Any:
        """`values` (pairs, ...) as one number or array. Only floats and masks stay undecided."""
        if self.is_over:
            return self.decide(values)
        if values.dtype == np.float64:
            return Number(values, self) if values.ndim == 1 else Array(values, self)
        return Array(values, self) if values.dtype == bool and values.ndim > 1 else self.decide(values)

    def given(self, values: Any) -> Any:
        """Like `wrap`, but plain if every pair has the same."""
        return values[0].copy() if (values == values[0]).all() else self.wrap(values)

    def decide(self, values: Any) -> Any:
        """The commonest of `values` (pairs, ...). The pairs with another leave."""
        live = values if len(self.lanes) == self.count else values[self.lanes]
        if not (live == live[0]).all():
            kind = live
            if live.dtype != bool or live.ndim > 1:
                flat = np.ascontiguousarray(live.reshape(len(live), -1))
                kind = np.unique(flat.view(f"V{flat[0].nbytes}").ravel(), return_inverse=True)[1]
            self.lanes = self.lanes[kind == np.bincount(kind).argmax()]
            if len(self.lanes) < self.fewest:
                self.give_up()
        return values[self.lanes[0]].copy()

    def give_up(self) -> NoReturn:
        self.is_broken = True
        raise Untraceable


class _Traced:
    __slots__ = ()
    lanes: Any
    trace: Trace

    def plain(self) -> Any:
        value = self.trace.decide(self.lanes)
        if isinstance(value, np.ndarray):
            # A write would not reach the traced array, so it must fail.
            value.flags.writeable = False
        return value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.plain(), dtype=dtype, copy=bool(copy) or None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if "out" in options or method == "at":
            self.trace.give_up()
        if method == "__call__" and not options and all(map(_is_numeric, operands)):
            if ufunc is np.matmul:
                return _product(*operands)
            if ufunc.nout == 1 and ufunc.signature is None:
                return _elementwise(ufunc, *operands)
        return getattr(ufunc, method)(*map(_plain, operands), **options)

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        if not options and _ELEMENTWISE.get(function) == len(arguments) and all(map(_is_numeric, arguments)):
            return _elementwise(function, *arguments)
        if function is np.dot and not options and all(_is_numeric(part) and _rank(part) == 1 for part in arguments):
            return _product(*arguments)
        if len(arguments) == 1 and arguments[0] is self and (rank := _rank(self)):
            axis = options.get("axis", 0 if rank == 1 else None)
            if function in _REDUCTIONS | _ALONG_AN_AXIS and options.keys() <= {"axis", "kind"} and type(axis) is int:
                # Side by side in memory, a pair's numbers are added in the same order as alone.
                lanes = np.ascontiguousarray(self.lanes)
                return self.trace.wrap(function(lanes, **{**options, "axis": range(1, rank + 1)[axis]}))
        return function(*map(_plain, arguments), **{name: _plain(value) for name, value in options.items()})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(np.float64 if isinstance(self, Number) else np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.plain(), name)

    def __neg__(self) -> Any:
        return self.trace.wrap(-self.lanes)

    def __abs__(self) -> Any:
        return self.trace.wrap(np.abs(self.lanes))

    def __bool__(self) -> bool:
        return bool(self.trace.decide(self.lanes != 0))

    def __deepcopy__(self, memo: Any) -> Any:
        return self


class Number(_Traced, NumericValue):
    """To Pyomo it is fixed, like a parameter."""

    __slots__ = ("lanes", "trace")

    def __init__(self, lanes: Any, trace: Trace) -> None:
        self.lanes, self.trace = lanes, trace

    def __call__(self, exception: Any = True) -> Number:
        return self

    def is_fixed(self) -> bool:
        return True

    def is_potentially_variable(self) -> bool:
        return False

    def _compute_polynomial_degree(self, result: Any) -> int:
        return 0

    def item(self) -> Number:
        return self


class Array(_Traced):
    __slots__ = ("lanes", "trace")

    def __init__(self, lanes: Any, trace: Trace) -> None:
        self.lanes, self.trace = lanes, trace

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.lanes.shape[1:])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.trace.wrap, self.lanes.swapaxes(0, 1))

    def __getitem__(self, key: Any) -> Any:
        keys = tuple(map(_plain, key)) if type(key) is tuple else (_plain(key),)
        is_basic = [part is None or isinstance(part, slice) or part is Ellipsis for part in keys]
        # Indices that lie apart would put their axis before the lanes'.
        if is_basic.count(False) > 1 and any(is_basic) and not all(np.ndim(part) == 0 for part in keys):
            return self.plain()[keys]
        return self.trace.wrap(self.lanes[(slice(None), *keys)])

    def __matmul__(self, other: Any) -> Any:
        return np.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return np.matmul(other, self)

    def __invert__(self) -> Any:
        return self.trace.wrap(~self.lanes)

    def tolist(self) -> list[Any]:
        return [part.tolist() if isinstance(part, Array) else part for part in self]

    def copy(self) -> Array:
        return self


def with_traced_builtins(method: Any) -> Any:
    """A copy of a function in which `float`, `min` and `max` keep a traced number undecided."""
    if isinstance(method, MethodType):
        return MethodType(with_traced_builtins(method.__func__), method.__self__)
    if not isinstance(method, FunctionType):
        return method
    names = {"float": _float, "min": _extreme(min, np.less), "max": _extreme(max, np.greater), **method.__globals__}
    copy = FunctionType(method.__code__, names, method.__name__, method.__defaults__, method.__closure__)
    copy.__kwdefaults__ = method.__kwdefaults__
    return copy


def _float(*value: Any) -> Any:
    return value[0] if value and type(value[0]) is Number else float(*value)


def _extreme(builtin: Callable[..., Any], replaces: np.ufunc) -> Callable[..., Any]:
    def either(first: Any, second: Any) -> Any:
        return np.where(replaces(second, first), second, first)[()]

    def choose(*values: Any, **options: Any) -> Any:
        traced = [value for value in values if type(value) is Number]
        if options or len(values) != 2 or not traced or not all(isinstance(value, Real) for value in values):
            return builtin(*values, **options)
        return _elementwise(either, *values)

    return choose


def _is_numeric(value: Any) -> bool:
    return isinstance(value, _Traced) or (isinstance(value, _PLAIN) and np.asarray(value).dtype.kind in "fiub")


def _rank(value: Any) -> int:
    return int(value.lanes.ndim - 1 if isinstance(value, _Traced) else np.ndim(value))


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.plain() if isinstance(value, _Traced) else value


def _by_lane(value: Any, rank: int) -> Any:
    """An operand that broadcasts against (pairs, ...) as `value` does against an array of `rank`."""
    if not isinstance(value, _Traced):
        return value
    return value.lanes[(slice(None), *[None] * (rank - _rank(value)))]


def _running(operands: Sequence[Any]) -> tuple[Trace | None, list[Any]]:
    """The operands' trace, and the operands, of which those from an earlier trace are made plain."""
    own = [part.plain() if isinstance(part, _Traced) and part.trace.is_over else part for part in operands]
    return next((part.trace for part in own if isinstance(part, _Traced)), None), own


def _elementwise(function: Callable[..., Any], *given: Any) -> Any:
    trace, operands = _running(given)
    if trace is None:
        return function(*operands)
    rank = max(map(_rank, operands))
    try:
        return trace.wrap(function(*(_by_lane(operand, rank) for operand in operands)))
    except FloatingPointError:
        # The block asked for this with `np.errstate`, and would handle it for all pairs, though it may be one's.
        trace.give_up()


def _product(*given: Any) -> Any:
    trace, (left, right) = _running(given)
    ranks = _rank(left), _rank(right)
    if trace is None or not set(ranks) <= {1, 2}:
        return np.matmul(_plain(left), _plain(right))
    first, second = (np.ascontiguousarray(getattr(operand, "lanes", operand)) for operand in (left, right))
    # As stacks of matrices, a vector on the left is one row, and on the right one column.
    product = (first[..., None, :] if ranks[0] == 1 else first) @ (second[..., None] if ranks[1] == 1 else second)
    return trace.wrap(product.squeeze(tuple(axis for axis, rank in zip((-2, -1), ranks, strict=True) if rank == 1)))


def _binary(name: str, function: Callable[..., Any], is_reflected: bool) -> Callable[..., Any]:
    may_raise = function in (np.true_divide, np.power)

    def method(self: Any, other: Any) -> Any:
        is_number = type(other) is Number and other.trace is self.trace
        if type(self) is Number and (is_number or type(other) in (float, int)):
            second = other.lanes if is_number else other
            operands = (second, self.lanes) if is_reflected else (self.lanes, second)
            if not may_raise:
                return self.trace.wrap(function(*operands))
            with np.errstate(all="ignore"):
                values = function(*operands)
            # Where NumPy gives infinity or NaN, a Python float would raise, and the block might catch that.
            if not (self.trace.decide(np.isfinite(values)) or self.trace.is_over):
                self.trace.give_up()
            return self.trace.wrap(values)
        if _is_numeric(other):
            return _elementwise(function, *((other, self) if is_reflected else (self, other)))
        if type(self) is Number and isinstance(other, NumericValue) and name in vars(NumericValue):
            return getattr(NumericValue, name)(self, other)
        return getattr(self.plain(), name)(other)

    return method


def _decided(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self.plain(), name)(*map(_plain, arguments))


def _refused(self: _Traced, *arguments: Any) -> NoReturn:
    self.trace.give_up()


def _install_operators() -> None:
    for name, function in {**_ARITHMETIC, "and": np.bitwise_and, "or": np.bitwise_or}.items():
        setattr(_Traced, f"__{name}__", _binary(f"__{name}__", function, False))
        setattr(_Traced, f"__r{name}__", _binary(f"__r{name}__", function, True))
        setattr(Number, f"__i{name}__", getattr(_Traced, f"__{name}__"))
        setattr(Array, f"__i{name}__", _refused)
    for name, function in _COMPARISONS.items():
        setattr(_Traced, f"__{name}__", _binary(f"__{name}__", function, False))
    for name in ("float", "int", "round", "format", "str", "repr", "mod", "rmod", "floordiv", "rfloordiv"):
        setattr(_Traced, f"__{name}__", _decided(f"__{name}__"))
    for method in (*_REDUCTIONS, np.cumsum, np.argsort, np.dot, np.clip):
        setattr(Array, method.__name__, lambda self, *others, call=method, **options: call(self, *others, **options))
    for name in ("__setitem__", "__ifloordiv__", "__imod__", "__ixor__", "__imatmul__"):
        setattr(Array, name, _refused)
    # Pyomo hashes a number of an unknown type to test it, and would then take all of that type for plain ones.
    _Traced.__hash__ = _refused  # type: ignore[method-assign,assignment]


_install_operators()
Real.register(Number)
NumericRange._types_comparable_to_int.add(Number)
# Pyomo would compare a parameter with 0 and 1, by its hash; it leaves a constant expression alone.
register_arg_type(Number, ARG_TYPE.NPV)
