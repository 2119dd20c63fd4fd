"""The kinds of value that a case file's keys take."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from ibe_opt.case.document import Spelt

_SUFFIX = re.compile(r".+\.[A-Za-z][A-Za-z0-9]*", re.DOTALL)
ORACLES = ("oracle", "oracle_local")


@dataclass(frozen=True)
class Unknown:
    """Takes the place of an unknown key's value, to bring the valid keys to the error."""

    valid: tuple[str, ...]


class Section(BaseModel):
    """A map with fixed keys. One that is null counts as absent."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _mark_unknown(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        valid = tuple(field.alias or name for name, field in cls.model_fields.items())
        closed = cls.model_config["extra"] == "forbid"
        return {
            key: Unknown(valid) if closed and key not in valid else value
            for key, value in given.items()
            if value is not None or (closed and key not in valid)
        }

    def only_one(self, *keys: str) -> str:
        """The one of `keys` that is given."""
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) != 1:
            found = f"has both `{given[0]}` and `{given[1]}`" if given else "is incomplete"
            raise ValueError(f"{found}. Give exactly one of {', '.join(keys)}.")
        return given[0]


def is_path(value: Any) -> bool:
    """Whether a scalar names a file, which it does by having a suffix."""
    return isinstance(value, os.PathLike) or (isinstance(value, str) and bool(_SUFFIX.fullmatch(value)))


def expanded(value: Any, key: str = "") -> Any:
    """The map that a bare path stands for under `key`."""
    if not isinstance(value, str | os.PathLike):
        return value
    path = os.fspath(value)
    kinds = {"npz": "arrays", "tra": "prism", "pexp": "prism"} if key in ("source", "truth") else {}
    suffix = path.lower().removesuffix(".gz").rpartition(".")[2]
    return {kinds.get(suffix, "log" if key == "target" else "table"): path}


def label_text(value: Any) -> Any:
    """A scalar as it was typed."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Spelt):
        return value.text
    return value if value is None or isinstance(value, Mapping | list | tuple) else str(value)


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"is {str(value).lower()}. Give a number.")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def one_or_more(item: Any, least: int = 0) -> Any:
    """A list, for which a single item will do."""
    many = Annotated[list[item], Field(min_length=least or None)]
    return Annotated[many, BeforeValidator(_as_list, json_schema_input_type=item | many)]


def or_path(section: Any, key: str = "") -> Any:
    """A section, for which a bare path will do."""
    return Annotated[section, BeforeValidator(lambda value: expanded(value, key), json_schema_input_type=str | section)]


def one_of(choose: Any, advice: str, **kinds: Any) -> Any:
    """A union whose member `choose(value)` names, so that a mistake gets one message and not one a member."""
    members = [Annotated[kind, Tag(f"<{tag}>")] for tag, kind in kinds.items()]
    union = members[0]
    for member in members[1:]:
        union |= member
    chooser = Discriminator(lambda value: f"<{choose(value)}>", custom_error_type="kind", custom_error_message=advice)
    return Annotated[union, chooser, Field(json_schema_extra=_any_of)]


def _any_of(schema: dict[str, Any]) -> None:
    """A text may be a keyword and a path alike, which JSON Schema's oneOf would refuse."""
    if "oneOf" in schema:
        schema["anyOf"] = schema.pop("oneOf")


Label = Annotated[str, BeforeValidator(label_text, json_schema_input_type=str | float | bool)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_no_flag)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_no_flag)]
Size = Annotated[float, Field(ge=0), BeforeValidator(_no_flag)]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_no_flag)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(_no_flag)]
LabelList: Any = one_or_more(Label)
Names: Any = one_or_more(Label, 1)
Headers: Any = one_of(
    lambda value: "list" if isinstance(value, list | tuple) else "one",
    "Give a header, or a list of them.",
    one=Label,
    list=Annotated[list[Label], Field(min_length=1)],
)


class TextOptions(Section):
    encoding: str | None = Field(None, description="The file's encoding, such as cp1252, if it is not UTF-8.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, where the file leaves it open.")
    sheet: Label | None = Field(None, description="A workbook's sheet, by name; its only one by default.")


class TableOptions(TextOptions):
    columns: dict[str, Headers | None] | None = Field(
        None, description="The file's header for each of our names, or a list that makes up one label; null ignores it."
    )
    where: dict[Label, Names] | None = Field(None, description="Keep the rows that match a value or a list.")

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `read_table`."""
        return {name: getattr(self, name) for name in TableOptions.model_fields}


class TableFile(TableOptions):
    table: Label = Field(description="A CSV, Excel or Parquet file, relative to the case file.")


TableOrPath: Any = or_path(TableFile)


def _bound_kind(value: Any) -> str:
    if isinstance(value, list):
        return "list"
    if isinstance(value, Mapping) or is_path(value):
        return "table"
    if isinstance(value, str) and not re.fullmatch(r"[-+]?([0-9.]+|inf)", value):
        return "oracle" if value in ORACLES else "unknown"
    return "number"


def bound(*oracles: str, by_feature: bool = False) -> Any:
    """A number, a table, or one of `oracles`."""
    kinds = {"number": Size, "table": TableOrPath} | ({"list": list[Size]} if by_feature else {})
    if oracles:
        kinds["oracle"] = Literal[oracles]
    forms = ["a number", *(["one for each feature"] * by_feature), *(f"`{name}`" for name in oracles)]
    return one_of(_bound_kind, f"Give {', '.join(forms)} or the path of a table.", **kinds)
