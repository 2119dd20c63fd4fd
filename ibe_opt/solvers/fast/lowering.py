"""The machine instructions for `intrinsics`. Importing this teaches them to numba."""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from ibe_opt.solvers.fast import intrinsics as names
from ibe_opt.solvers.fast.intrinsics import WIDTH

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


def _intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(operands))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), operands)

    return emit


def _is_set(builder: Any, mask: Any) -> Any:
    return builder.fcmp_ordered("!=", mask, _VECTOR(None))


def _lane(builder: Any, view: Any, index: Any, lane: Any) -> Any:
    return builder.gep(builder.bitcast(builder.gep(view, [index]), ir.DoubleType().as_pointer()), [lane])


def _as_exponent(builder: Any, vector: Any) -> Any:
    whole = ir.VectorType(ir.IntType(64), WIDTH)
    return builder.bitcast(builder.shl(builder.bitcast(vector, whole), whole([52] * WIDTH)), _VECTOR)


def _prefetch(builder: Any, data: Any, index: Any) -> None:
    pointer = ir.IntType(8).as_pointer()
    hint = builder.module.declare_intrinsic(
        "llvm.prefetch", [pointer], ir.FunctionType(ir.VoidType(), [pointer, _INDEX, _INDEX, _INDEX])
    )
    # The flags say: to read, to keep in every cache, and data rather than code.
    builder.call(hint, [builder.bitcast(builder.gep(data, [index]), pointer), *map(_INDEX, (0, 3, 1))])


def _install() -> None:
    for name, instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for function in (getattr(operator, name), getattr(operator, f"i{name}")):
            _lanewise(function, 2, lambda b, x, y, call=instruction: getattr(b, call)(x, y, flags=["contract"]))
    for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
        _lanewise(getattr(operator, name), 2, lambda b, x, y, sign=sign: b.uitofp(b.fcmp_ordered(sign, x, y), _VECTOR))
    for function, sign in ((names.least, "<"), (names.most, ">")):
        _lanewise(function, 2, lambda b, x, y, sign=sign: b.select(b.fcmp_ordered(sign, x, y), x, y))
    for function, name in ((abs, "fabs"), (names.log, "log"), (names.exp, "exp"), (names.root, "sqrt")):
        _lanewise(function, 1, _intrinsic(name))
    _lanewise(names.as_exponent, 1, _as_exponent)
    _define(names.prefetch, (types.Array, types.Integer), types.none, _prefetch)
    _lanewise(names.power, 2, _intrinsic("pow"))
    _lanewise(operator.neg, 1, lambda b, x: b.fsub(_VECTOR(None), x))
    _lanewise(names.where, 3, lambda b, mask, x, y: b.select(_is_set(b, mask), x, y))
    _define(names.spread, (types.Number,), _vector, lambda b, x: x)
    bits, place = ir.IntType(WIDTH), (_ViewType, types.Integer)
    _define(
        names.in_any_lane,
        (_VectorType,),
        types.boolean,
        lambda b, x: b.icmp_unsigned("!=", b.bitcast(_is_set(b, x), bits), bits(0)),
    )
    _define(names.vectors, (types.Array,), _view, lambda b, data: b.bitcast(data, _VECTOR.as_pointer()))
    _define(operator.add, place, _view, lambda b, view, i: b.gep(view, [i]))
    _define(operator.getitem, place, _vector, lambda b, view, i: b.load(b.gep(view, [i]), align=8))
    for kind in (_VectorType, types.Number):
        _define(operator.setitem, (*place, kind), types.none, lambda b, view, i, x: b.store(x, b.gep(view, [i]), 8))
    _define(names.read_lane, (*place, types.Integer), types.float64, lambda b, *at: b.load(_lane(b, *at)))
    _define(
        names.write_lane,
        (*place, types.Integer, types.Float),
        types.none,
        lambda b, *at: b.store(at[3], _lane(b, *at[:3])),
    )


_install()
