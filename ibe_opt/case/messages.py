"""Turns the schema's complaints into messages that say where, what and what to do."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from reprlib import repr as brief
from typing import Any

from pydantic import ValidationError

from ibe_opt.case.document import plain
from ibe_opt.case.fields import Unknown
from ibe_opt.errors import suggestion

_ADVICE = {
    "float": "Give a number.",
    "finite": "Give a finite number.",
    "int": "Give a whole number.",
    "bool": "Give true or false.",
    "string": "Give one word, label or path.",
    "model": "Give a map of keys and values.",
    "dict": "Give a map of keys and values.",
    "list": "Give a list.",
    "tuple": "Give a list.",
}
# Keys of one file, which are easily taken for keys of the case.
_BESIDE = dict.fromkeys(("step", "between", "ends", "empty_action"), "`panel`") | {
    "missing": "`log` or `panel`",
    "layout": "`arrays`",
    "sheet": "the workbook",
}


@dataclass(frozen=True)
class Mistake:
    """`key` is the outermost key that the mistake leaves unusable; for a misspelt one, what was meant."""

    key: str
    message: str


def place_of(document: Any, path: Sequence[Any], place: str = "") -> str:
    """Where the value at `path`, or the nearest one around it, is written."""
    place = place or getattr(document, "place", "") or "The case"
    for part in path:
        if isinstance(document, Mapping) and part in document:
            place = getattr(document, "places", {}).get(part, place)
            document = document[part]
        elif isinstance(document, list) and isinstance(part, int) and part < len(document):
            document = document[part]
            place = getattr(document, "place", "") or place
    return place


def mistakes(error: ValidationError, document: Any, place: str = "", prefix: Sequence[str] = ()) -> Iterator[Mistake]:
    """One for each complaint about `document`, which stands at `place` under the keys `prefix`."""
    details = error.errors(include_url=False)
    meant = {
        detail["loc"]: (*detail["loc"][:-1], *get_close_matches(str(detail["loc"][-1]), detail["input"].valid, n=1))
        for detail in details
        if isinstance(detail["input"], Unknown)
    }
    for detail in details:
        if detail["type"] == "missing" and detail["loc"] in meant.values():
            continue
        path = [part for part in detail["loc"] if not re.fullmatch(r"<\w+>|\[key\]", str(part))]
        name = ".".join(str(part) for part in (*prefix, *path) if not isinstance(part, int))
        key = next(iter(meant.get(detail["loc"], detail["loc"])), "")
        yield Mistake(str(key), f"{place_of(document, path, place)}: `{name}` {_complaint(detail)}")


def _complaint(detail: Any) -> str:
    kind, given, context = detail["type"], detail["input"], detail.get("ctx", {})
    if isinstance(given, Unknown):
        key = str(detail["loc"][-1])
        advice = suggestion(key, given.valid) if given.valid else "Remove it."
        if key in _BESIDE and "source" in given.valid:
            advice = f"Put it inside `source` or `target`, beside {_BESIDE[key]}."
        return f"is not a known key. {advice}"
    if kind == "missing":
        return "is missing. Add it."
    if kind == "value_error":
        return str(context["error"])
    if kind == "literal_error":
        advice = suggestion(str(given), re.findall(r"'(.*?)'", context["expected"]))
    elif kind == "too_short":
        advice = f"Give at least {context['min_length']}."
    else:
        advice = (
            _ADVICE.get(kind.split("_")[0]) or detail["msg"].replace("Input should be", "Make it").rstrip(".") + "."
        )
    return f"cannot be {'null' if given is None else brief(plain(given))}. {advice}"
