"""The keys of each block, which come from the annotations of its class."""

import inspect
import re
from collections.abc import Collection, Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, ConfigDict, Field, create_model

from ibe_opt.case.document import plain
from ibe_opt.case.fields import ORACLES, Label, LabelList, Names, Section, Size, TableFile, bound, one_of, or_path
from ibe_opt.case.plugins import BlockType
from ibe_opt.models.parameters import Key, PerTransition, Role
from ibe_opt.models.side_information import SideInformation

# The field that a block's `distance` measures.
MEASURED = ("radius", "bound")


class Where(Section):
    state: Names | None = None
    action: Names | None = None


class Edges(TableFile):
    directed: bool = Field(False, description="Whether mass moves only from state to next_state.")


Sharing: Any = one_of(
    lambda value: "flag" if isinstance(value, bool) else "name",
    "Give true, false, `state` or `action`.",
    flag=bool,
    name=Literal["state", "action"],
)


class Block(Section):
    model_config = ConfigDict(arbitrary_types_allowed=True, protected_namespaces=())
    where: Where | None = Field(None, description="The states and actions that the block applies to; all by default.")


_BY_ROLE: Mapping[Role, Any] = {
    "features": Names,
    "column": Label,
    "graph": or_path(Edges),
    "states": LabelList,
    "actions": LabelList,
    "state": Label,
    "action": Label,
    "size": Size,
    "grouping": Sharing,
    "per": Literal["pair", "state"],
}
_BOUNDS = ("by_pair", "by_transition", "by_feature")


@cache
def roles_of(block: BlockType) -> dict[str, Key | None]:
    """Each key that a case may give, and what its value stands for."""
    roles = {}
    for name, parameter in inspect.signature(block.cls).parameters.items():
        if name != "where" and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            roles[name] = _key(block.cls, name, block.hints.get(name, Any))
    return {name: key for name, key in roles.items() if key is None or key.role != "python_only"}


@cache
def schema_of(block: BlockType) -> type[Block]:
    fields: dict[str, Any] = {}
    for name, key in roles_of(block).items():
        default = inspect.signature(block.cls).parameters[name].default
        kind = _plain_kind(block.hints.get(name, Any)) if key is None else _kind(block.cls, name, key.role)
        if key is not None and key.role == "features":
            default = None
        # The class supplies its own defaults. The schema only shows those that it could be given.
        shown: Any = (
            default if key and key.role in (*_BOUNDS, "size", "grouping", "per") and np.isscalar(default) else None
        )
        shown = ... if default is inspect.Parameter.empty else shown
        field = Field(shown, alias=name, description=key.description if key else None)
        # An alias lets a block use the names that pydantic keeps.
        fields[f"argument_{name}"] = (kind | None if default is None and key else kind, field)
    summary = (inspect.getdoc(block.cls) or "").partition("\n\n")[0]
    return create_model(block.cls.__name__, __base__=Block, __doc__=summary, **fields)


def _kind(cls: type[SideInformation], name: str, role: Role) -> Any:
    if role not in _BOUNDS:
        return _BY_ROLE[role]
    oracles = ORACLES[: 1 + (role == "by_transition")] if name in MEASURED and cls.says("distance") else ()
    return bound(*oracles, by_feature=role == "by_feature")


def _key(cls: type[SideInformation], name: str, hint: Any) -> Key | None:
    """By a stated `Key`, then by the argument's name and type."""
    if stated := [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, Key)]:
        return stated[0]
    if name in ("features", "points"):
        return Key("features")
    if (hint := _bare(hint)) == PerTransition:
        return Key("by_transition")
    if hint == ArrayLike or (name in MEASURED and cls.says("distance")):
        return Key("by_pair")
    members, items = _members(hint), _items(hint)
    named: Any = re.search(r"(?:^|_)(state|action)(s?)$", name)
    if named and named[2] and (int in items or Any in items or members == [Any]):
        return Key(named[1] + named[2])
    return Key(named[1]) if named and not named[2] and (int in members or Any in members) else None


def _plain_kind(hint: Any) -> Any:
    if str in _items(hint := _bare(hint)):
        return LabelList
    if _members(hint) == [str]:
        return Label
    return Annotated[Any if isinstance(hint, str) else hint, BeforeValidator(plain)]


def _bare(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def _items(hint: Any) -> list[Any]:
    collections = filter(_is_collection, _members(hint))
    return [item for member in collections for item in _members((*get_args(member), Any)[0])]


def _members(hint: Any) -> list[Any]:
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    return [Any if isinstance(member, str) else member for member in members if member is not type(None)]


def _is_collection(hint: Any) -> bool:
    origin = get_origin(hint) or hint
    return inspect.isclass(origin) and issubclass(origin, Collection) and not issubclass(origin, str | Mapping)
