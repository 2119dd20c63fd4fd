"""Finds blocks that ask for a value's type. That is the one use of a traced number which the trace cannot see."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dis import opmap
from types import CodeType, FunctionType, ModuleType
from typing import Any

TYPE_TESTS = frozenset({"isinstance", "type", "id", "__class__"})
_LIBRARIES = sys.stdlib_module_names | {"ibe_opt", "networkx", "numpy", "pandas", "pyomo", "scipy"}
# Where methods, properties, partial functions and decorators keep what they call.
_WRAPPED = ("__func__", "__self__", "fget", "func", "__wrapped__")


def names_used(block: object) -> set[str]:
    """Those in all of the user's code that `build` can reach by name."""
    found, names, size = {id(block): block}, {"build", "__call__"}, 0
    while size < (size := len(found) + len(names)):
        for item in list(found.values()):
            if isinstance(item, FunctionType) and is_users(item):
                names.update(_names(item.__code__))
            found.update((id(part), part) for part in _parts(item, names) if callable(part) or _holds_code(part))
    return names


def is_users(item: Any) -> bool:
    kind = item if isinstance(item, FunctionType | type) else type(item)
    module = item.__name__ if isinstance(item, ModuleType) else kind.__module__
    # A class that is made at run time claims the module that made it.
    is_made = module in ("abc", "types") and not hasattr(sys.modules[module], kind.__name__)
    return is_made or str(module).partition(".")[0] not in _LIBRARIES


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    if opmap["MATCH_CLASS"] in code.co_code[::2]:
        yield "isinstance"
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _holds_code(item: Any) -> bool:
    return isinstance(item, dict | list | tuple | property | classmethod) or is_users(item)


def _parts(item: Any, names: set[str]) -> Iterator[Any]:
    if isinstance(item, dict | list | tuple):
        yield from filter(callable, item.values() if isinstance(item, dict) else item)
    elif not is_users(item):
        yield from (getattr(item, name, None) for name in _WRAPPED)
    elif isinstance(item, FunctionType):
        yield from map(item.__globals__.get, _names(item.__code__))
        yield from item.__defaults__ or ()
        for cell in item.__closure__ or ():
            with suppress(ValueError):
                yield cell.cell_contents
    else:
        # A class that `build` calls also runs its constructor. A block's has run already.
        names = names | {"__init__", "__post_init__"} if isinstance(item, type) else names
        for owner in (item, *filter(is_users, (item if isinstance(item, type) else type(item)).__mro__)):
            members = getattr(owner, "__dict__", {})
            yield from (members[name] for name in members.keys() & names - {"__setattr__"})
