"""A numba type for `WIDTH` floats that are computed together, so that scalar-looking code solves that many programs.

A comparison gives 1.0 or 0.0 in each lane, and `where` takes the place of `if`. `vectors(array)` views an array
(n, WIDTH) as n vectors; adding a number to the view skips that many.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    pass


class _ViewType(types.Type):
    pass


_vector, _view = _VectorType("vector"), _ViewType("vectors")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(_ViewType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR.as_pointer()))


def _define(function: Any, kinds: tuple[Any, ...], result: Any, emit: Callable[..., Any]) -> None:
    """Let `function` take `kinds`. `emit(builder, *operands)` gets vectors for numbers and 64 bits for integers."""

    def typer(*given: Any) -> Any:
        return result if all(map(isinstance, given, kinds)) else None

    typers = (lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c))
    type_callable(function)(lambda context: (*typers, lambda a, b, c, d: typer(a, b, c, d))[len(kinds) - 1])

    @lower_builtin(function, *kinds)
    def lowered(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def operand(kind: Any, given: Any, value: Any) -> Any:
            if kind is types.Number:
                single = builder.insert_element(
                    _VECTOR(None), context.cast(builder, value, given, types.float64), _INDEX(0)
                )
                return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, WIDTH)(None))
            if kind is types.Array:
                return context.make_array(given)(context, builder, value).data
            return context.cast(builder, value, given, types.int64) if kind is types.Integer else value

        emitted = emit(builder, *map(operand, kinds, signature.args, values))
        return context.get_dummy_value() if result is types.none else emitted


def _lanewise(function: Any, count: int, emit: Callable[..., Any]) -> None:
    for kinds in product((_VectorType, types.Number), repeat=count):
        if _VectorType in kinds:
            _define(function, kinds, _vector, emit)


def _compiled_only(name: str) -> Any:
    def function(*operands: Any) -> Any:
        raise TypeError(f"{name} exists only in compiled code.")

    function.__name__ = function.__qualname__ = name
    return function


def _intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(operands))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), operands)

    return emit


def _is_set(builder: Any, mask: Any) -> Any:
    return builder.fcmp_ordered("!=", mask, _VECTOR(None))


def _lane(builder: Any, view: Any, index: Any, lane: Any) -> Any:
    return builder.gep(builder.bitcast(builder.gep(view, [index]), ir.DoubleType().as_pointer()), [lane])


where, least, most, log, exp, power, root, spread, in_any_lane, vectors, read_lane, write_lane = map(
    _compiled_only,
    "where least most log exp power root spread in_any_lane vectors read_lane write_lane".split(),  # noqa: SIM905
)


def _install() -> None:
    for name, instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for function in (getattr(operator, name), getattr(operator, f"i{name}")):
            _lanewise(function, 2, lambda b, x, y, call=instruction: getattr(b, call)(x, y, flags=["contract"]))
    for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
        _lanewise(getattr(operator, name), 2, lambda b, x, y, sign=sign: b.uitofp(b.fcmp_ordered(sign, x, y), _VECTOR))
    for function, sign in ((least, "<"), (most, ">")):
        _lanewise(function, 2, lambda b, x, y, sign=sign: b.select(b.fcmp_ordered(sign, x, y), x, y))
    for function, name in ((abs, "fabs"), (log, "log"), (exp, "exp"), (root, "sqrt")):
        _lanewise(function, 1, _intrinsic(name))
    _lanewise(power, 2, _intrinsic("pow"))
    _lanewise(operator.neg, 1, lambda b, x: b.fsub(_VECTOR(None), x))
    _lanewise(where, 3, lambda b, mask, x, y: b.select(_is_set(b, mask), x, y))
    _define(spread, (types.Number,), _vector, lambda b, x: x)
    bits, place = ir.IntType(WIDTH), (_ViewType, types.Integer)
    _define(
        in_any_lane,
        (_VectorType,),
        types.boolean,
        lambda b, x: b.icmp_unsigned("!=", b.bitcast(_is_set(b, x), bits), bits(0)),
    )
    _define(vectors, (types.Array,), _view, lambda b, data: b.bitcast(data, _VECTOR.as_pointer()))
    _define(operator.add, place, _view, lambda b, view, i: b.gep(view, [i]))
    _define(operator.getitem, place, _vector, lambda b, view, i: b.load(b.gep(view, [i]), align=8))
    for kind in (_VectorType, types.Number):
        _define(operator.setitem, (*place, kind), types.none, lambda b, view, i, x: b.store(x, b.gep(view, [i]), 8))
    _define(read_lane, (*place, types.Integer), types.float64, lambda b, *at: b.load(_lane(b, *at)))
    _define(
        write_lane, (*place, types.Integer, types.Float), types.none, lambda b, *at: b.store(at[3], _lane(b, *at[:3]))
    )


_install()
