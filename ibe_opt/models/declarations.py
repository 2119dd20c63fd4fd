"""Runs a block's `build`, and sees that all it declares is either honoured or refused."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from operator import attrgetter, is_
from typing import Any

import pyomo.environ as pyo
from pyomo.core.base.component import ComponentBase
from pyomo.core.expr.numvalue import NumericValue, is_potentially_variable
from pyomo.core.expr.relational_expr import RelationalExpression
from pyomo.core.kernel.base import ICategorizedObject

from ibe_opt.errors import IbeOptError, InputError
from ibe_opt.models.row import Row

_HONOURED = {pyo.Var, pyo.Constraint, pyo.Expression, pyo.Block}
_DATA = {pyo.Param, pyo.Set, pyo.SetOf, pyo.RangeSet, pyo.BuildAction, pyo.BuildCheck, pyo.Suffix, pyo.ExternalFunction}
_CONTAINERS = (list, tuple, set, frozenset)
_PYOMO_ATTRIBUTES = frozenset(vars(pyo.ConcreteModel()))
# The slots behind a variable's bounds. Pyomo's own accessors take ten times as long.
_settings = attrgetter("_lb", "_ub", "_fixed", "_domain")


def build_blocks(build: Callable[..., object], places: Sequence[tuple[pyo.Block, pyo.Var, Row]]) -> None:
    """Call `build` on each (block, q, row). The pairs come together because a block may reach another's `q`."""
    before = [[(_settings(entry), entry.value) for entry in q.values()] for _, q, _ in places]
    for block, q, row in places:
        # A fresh Row, so that its dense arrays are freed as soon as it is built.
        _check_returned(_built(build, block, q, copy(row)), block, row)
        # Pyomo leaves a hole in this list for each component that a later one replaced.
        if len(block._decl_order) > len(block._decl):
            advice = "Give each its own name, or in a loop use a pyo.ConstraintList."
            raise _mistake(row, f"{block.local_name} replaces or deletes one of its components. {advice}")
    for (block, q, row), settings in zip(places, before, strict=True):
        _state_bounds(block, q, settings, row)
        _check_special_names(block, row)


def constraints_of(block: pyo.Block) -> list[Any]:
    """The active constraints, nested ones too. Pyomo's own walk costs more than compiling a small block."""
    found: list[Any] = []
    for value in vars(block).values() if block.active else ():
        if isinstance(value, pyo.Constraint) and value.parent_block() is block and value.active:
            found += [constraint for constraint in value.values() if constraint.active]
    return found + [constraint for inner in _nested(block) for constraint in constraints_of(inner)]


def special(block: pyo.Block, name: str) -> Iterator[pyo.Expression]:
    """The `penalty` or `log_q` of a block, and those of the blocks that it holds through `as_block`."""
    if isinstance(component := vars(block).get(name), pyo.Expression):
        yield component
    for inner in _nested(block):
        if getattr(inner, "is_side_information", False):
            yield from special(inner, name)


def _nested(block: pyo.Block) -> list[pyo.Block]:
    if pyo.Block not in block._ctypes:
        return []
    return list(block.component_data_objects(pyo.Block, active=True, descend_into=False))


def _built(build: Callable[..., object], block: pyo.Block, q: pyo.Var, row: Row) -> object:
    try:
        return build(block, q, row)
    except IbeOptError:
        raise
    except Exception as error:
        hint = "\n`q` is indexed by this row's successors only." if isinstance(error, KeyError) else ""
        raise _mistake(
            row, f"{block.local_name} failed in `build` with {type(error).__name__}: {error}{hint}"
        ) from error


def _state_bounds(block: pyo.Block, q: pyo.Var, before: list[Any], row: Row) -> None:
    """Restate what a block did to `q` as its own constraints, since the next block would overwrite a bound."""
    if all(all(map(is_, _settings(entry), settings)) for entry, (settings, _) in zip(q.values(), before, strict=True)):
        return
    stated = []
    for (j, entry), ((lower, upper, fixed, domain), start) in zip(q.items(), before, strict=True):
        if not entry.is_continuous():
            raise _mistake(row, f"q[{j}] is an integer variable in {block.local_name}. Blocks need continuous ones.")
        stated.append((entry.lower, entry, entry.upper))
        if entry.fixed and entry.value is not start:
            stated.append(entry == entry.value)
        elif entry.fixed and not fixed:
            raise _mistake(row, f"{block.local_name} fixes q[{j}] without a value. Write q[{j}].fix(VALUE).")
        entry.lower, entry.upper, entry.fixed = lower, upper, fixed
        if entry.domain is not domain:
            entry.domain = domain
        entry.set_value(start, skip_validation=True)
    block.q_bounds = pyo.ConstraintList()
    for constraint in stated:
        block.q_bounds.add(constraint)


def _check_returned(returned: object, block: pyo.Block, row: Row) -> None:
    if returned is not None and (isinstance(returned, Iterator) or _is_loose(returned, block)):
        raise _mistake(
            row,
            f"{block.local_name} returns or yields constraints from `build`, where they have no effect. "
            "Assign them, as in block.cap = pyo.Constraint(expr=...).",
        )


def check_components(block: pyo.Block, row: Row) -> None:
    """Refuse whatever `block`, or a block in it, holds that the solvers would pass over."""
    members = vars(block)
    for name in sorted(members.keys() - _PYOMO_ATTRIBUTES):
        if problem := _problem(members[name], block):
            raise _mistake(row, f"{name if block.parent_block() is None else f'{block.name}.{name}'} {problem}")
    for inner in _nested(block):
        check_components(inner, row)


def _problem(value: Any, block: pyo.Block) -> str | None:
    if not isinstance(value, ComponentBase) or value.parent_block() is None:
        if not _is_loose(value, block):
            return None
        if isinstance(value, RelationalExpression) or _holds(value, RelationalExpression):
            return "is a bare comparison. Write pyo.Constraint(expr=...)."
        return "holds components that are not part of the model. Use a pyo.ConstraintList, or assign each to `block`."
    if value.ctype is pyo.Expression and any(isinstance(part.expr, RelationalExpression) for part in _parts(value)):
        return "is a bare comparison. Write pyo.Constraint(expr=...)."
    if value.ctype in _HONOURED or value.ctype in _DATA or not value.active:
        return None
    if value.ctype is pyo.Objective:
        return "is an objective. A block describes a set: remove it."
    advice = (
        "A convex pyo.Piecewise works with pw_constr_type='LB', and a concave one with 'UB'."
        if value.ctype is pyo.SOSConstraint
        else "Write it with continuous variables and pyo.Constraint."
    )
    return f"is of type {value.ctype.__name__}, which the solvers cannot honour. {advice}"


def _parts(component: Any) -> Any:
    return component.values() if component.is_indexed() else [component]


def _members(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value.values()
    if getattr(value, "dtype", None) == "O":
        return value.flat
    return value if isinstance(value, _CONTAINERS) else ()


def _holds(value: Any, kind: type) -> bool:
    return any(isinstance(member, kind) or _holds(member, kind) for member in _members(value))


def _is_loose(value: Any, block: pyo.Block) -> bool:
    """Whether `value` is or holds a comparison or a component that the model would never see."""
    if isinstance(value, ComponentBase):
        is_declaration = not isinstance(value, NumericValue) or value.ctype is pyo.Objective
        return is_declaration and value.ctype not in _DATA and value.model() is not block.model()
    if isinstance(value, RelationalExpression | ICategorizedObject):
        return True
    return any(_is_loose(member, block) for member in _members(value))


def _check_special_names(block: pyo.Block, row: Row) -> None:
    for name, is_indexed, form in (("penalty", False, "expr=..."), ("log_q", True, "list(q), rule=...")):
        if (value := vars(block).get(name)) is None:
            continue
        if isinstance(value, pyo.Expression):
            is_wrong = value.is_indexed() != is_indexed
        else:
            parts = [value, *_members(value)]
            is_wrong = not isinstance(value, ComponentBase) and any(map(_is_expression, parts))
        if is_wrong:
            raise _mistake(row, f"{block.local_name}.{name} has the wrong form. Write pyo.Expression({form}).")


def _is_expression(value: object) -> bool:
    return isinstance(value, NumericValue) and bool(is_potentially_variable(value))


def _mistake(row: Row, text: str) -> InputError:
    return InputError(f"{row.mdp.describe(row.pair)}: {text}")
