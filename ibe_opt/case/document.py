"""YAML 1.2 as plain data that remembers its lines. Nothing in a file can run code."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML, YAMLError, events

from ibe_opt import limits
from ibe_opt.data.files import small_text
from ibe_opt.errors import InputError

_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,40}")
_FLOAT = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_INFINITY = re.compile(r"[-+]?\.(inf|Inf|INF)")


class CaseError(InputError):
    """Every mistake that was found in a file, in `problems`."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


class Placed(dict[str, Any]):
    """A YAML map. `place` says where it starts and `places` where each key is, as "case.yml, line 3"."""

    def __init__(self, items: Any = (), place: str = "", places: Mapping[str, str] | None = None) -> None:
        super().__init__(items)
        self.place = place or getattr(items, "place", "")
        self.places = dict(places or getattr(items, "places", {}))


class Spelt(float):
    """A number that remembers its spelling, since 1.10 may be a label."""

    text: str

    def __new__(cls, text: str) -> "Spelt":
        number = super().__new__(cls, text)
        number.text = str(text)
        return number


def load_document(path: str | os.PathLike[str]) -> Placed:
    """The map in a YAML file. Keys are always text, and so is any scalar that is not plainly something else."""
    document, problems = read_document(Path(path))
    if problems:
        raise CaseError(problems)
    return document


def read_document(path: Path) -> tuple[Placed, list[str]]:
    """The map in a file, and its repeated keys."""
    document, problems = parse(small_text(path), str(path))
    if not isinstance(document, Placed):
        raise InputError(f"{path} holds no keys. Write lines such as `discount: 0.95`; `ibe-opt init` starts one.")
    document.place = str(path)
    return document, problems


def parse(text: str, name: str, *, with_lines: bool = True) -> tuple[Any, list[str]]:
    stream = YAML(typ="safe", pure=True).parse(text)
    composer = _Composer(stream, name, with_lines)
    try:
        return composer.document(), composer.problems
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        if isinstance(error, InputError):
            raise
        mark = getattr(error, "problem_mark", None)
        reason = " ".join(filter(None, (getattr(error, part, None) for part in ("context", "problem"))))
        raise InputError(
            f"{composer.place(mark)}: this is not valid YAML: {reason or str(error).splitlines()[0]}. "
            "Indent with spaces, close every bracket, and put quotes around text that holds `: ` or `#`."
        ) from error


def scalar(text: str) -> Any:
    """What an unquoted scalar means. `on`, `010` and `1:30` stay text; a key that needs a number converts it."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text) if repr(float(text)) == text else Spelt(text)
    return float(text.replace(".", "")) if _INFINITY.fullmatch(text) else text


def plain(value: Any) -> Any:
    """A copy made of built-in types alone. A section gives its keys that are not null."""
    if isinstance(value, BaseModel):
        # Not `model_dump`, which before pydantic 2.14 fails on a section that was built inside another.
        names = {name: field.alias or name for name, field in type(value).model_fields.items()}
        return {names.get(name, name): plain(item) for name, item in value if item is not None}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return float(value) if isinstance(value, Spelt) else value


class _Composer:
    """Builds values from the parser's events, counting what aliases would expand to."""

    def __init__(self, stream: Iterator[Any], name: str, with_lines: bool) -> None:
        self.stream, self.name, self.with_lines = stream, name, with_lines
        self.problems: list[str] = []
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.size = self.deepest = 0

    def place(self, mark: Any) -> str:
        return f"{self.name}, line {mark.line + 1}" if mark is not None and self.with_lines else self.name

    def document(self) -> Any:
        values = []
        for event in self.stream:
            if isinstance(event, events.NodeEvent):
                values.append(self.value(event, 0))
                if len(values) > 1 and values[-1] is not None:
                    raise InputError(f"{self.place(event.start_mark)}: a second document starts. Remove `---`.")
        return values[0] if values else None

    def value(self, event: Any, depth: int) -> Any:
        place = self.place(event.start_mark)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise InputError(f"{place}: *{event.anchor} names no finished anchor. Define it earlier, or quote it.")
            value, size, height = self.anchors[event.anchor]
            self.grow(place, size, depth + height)
            return value
        size, outer, self.deepest = self.size, self.deepest, depth
        self.grow(place, 1 + len(getattr(event, "value", "")) // 100, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise InputError(f"{place}: the tag {event.tag} is not allowed, since a case holds plain data. Remove it.")
        if isinstance(event, events.ScalarEvent):
            value = event.value if event.style or event.tag else scalar(event.value)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self.children()]
        else:
            value = self.mapping(place, depth)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.size - size, self.deepest - depth)
        self.deepest = max(self.deepest, outer)
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.stream), events.CollectionEndEvent):
            yield event

    def mapping(self, start: str, depth: int) -> Placed:
        mapping, merged = Placed(place=start), Placed()
        for key in self.children():
            place = self.place(key.start_mark)
            if not isinstance(key, events.ScalarEvent):
                raise InputError(f"{place}: a key must be plain text. Put quotes around it.")
            value = self.value(next(self.stream), depth + 1)
            if key.value == "<<" and not key.style:
                for other in reversed(value if isinstance(value, list) else [value]):
                    if not isinstance(other, Placed):
                        raise InputError(f"{place}: `<<` merges maps. Give it an alias of one.")
                    merged.update(other)
                    merged.places.update(other.places)
            elif key.value in mapping:
                self.problems.append(f"{place}: `{key.value}` is repeated from {mapping.places[key.value]}. Keep one.")
            else:
                mapping[key.value], mapping.places[key.value] = value, place
        return Placed({**merged, **mapping}, start, merged.places | mapping.places)

    def grow(self, place: str, size: int, depth: int) -> None:
        self.size, self.deepest = self.size + size, max(self.deepest, depth)
        limits.check_size(f"{place}: values, with aliases expanded", self.size, limits.MAX_YAML_VALUES, "Use tables.")
        limits.check_size(f"{place}: levels of nesting", depth, limits.MAX_YAML_DEPTH, "Flatten it.")
