"""How labels are spelt, and the order that they take."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

import numpy as np

from ibe_opt.arrays import Ints

# The label of the state that is added where `terminated` does not follow from the next state.
END = "(terminated)"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_WHOLE = re.compile(r"-?\d+", re.ASCII)
# A bare 1e3 may be a name, and 1,000 a thousand, so neither is another spelling of a whole number.
_WITH_POINT = re.compile(r"-?(0|[1-9]\d{0,30})(\.0*|,00?|\.\d{1,30}[eE][-+]\d{1,2})", re.ASCII)
# Spreadsheets run a cell that starts with a sign, and readers trim spaces. An apostrophe shields either end.
_SHIELDED_START = re.compile(r"'*[=+\-@\s]")
# Text that is pasted from web pages and spreadsheets has spaces of other widths, and marks of no width.
_PLAIN_SPACES = str.maketrans(
    dict.fromkeys([0xA0, 0x1680, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
    | dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, 0xFEFF], "")
)


def normalised(text: str) -> str:
    """With ordinary spaces, and in the usual one of an accent's two encodings; macOS prefers the other."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_PLAIN_SPACES))


def as_seen(text: str) -> str:
    """One spelling for all the texts that look alike."""
    return " ".join(normalised(text).split())


def _ends_in_space(text: str) -> bool:
    return text.rstrip("'")[-1:].isspace()


def escaped(label: str) -> str:
    """A cell that spreadsheets do not run as a formula, and from which `unescaped` recovers `label`."""
    start = "'" if _SHIELDED_START.match(label) and not _NUMBER.fullmatch(label) else ""
    return start + label + ("'" if _ends_in_space(label) else "")


def unescaped(cell: str) -> str:
    """The label in a cell of a text file."""
    cell = cell.strip()
    if "'" not in cell:
        return cell
    cell = cell.removeprefix("'") if _SHIELDED_START.match(cell) else cell
    return cell[:-1] if _ends_in_space(cell) else cell


def without_point(text: str) -> str:
    """3 for 3.0; any other text as it is."""
    if text.isalnum() or not _WITH_POINT.fullmatch(text):
        return text
    number = Decimal(text.replace(",", "."))
    return str(int(number)) if number == int(number) else text


def distinct(texts: Iterable[str], *, keep_order: bool = False) -> list[str]:
    """The distinct labels among `texts`, in natural order. If all are whole numbers, 3.0 is 3."""
    given = dict.fromkeys(texts)
    last = [END] if END in given and not keep_order else []
    names = [name for name in given if name not in last]
    digits = (joined := "".join(names)).isdigit() and joined.isascii() and all(names)
    if not joined.isascii() or " " in joined:
        names = _merged(map(normalised, names), as_seen)
    if not digits and all(_WHOLE.fullmatch(without_point(name)) for name in names):
        names = list(dict.fromkeys(map(without_point, names)))
    elif not digits and all(map(_NUMBER.fullmatch, names)):
        names = _merged(names, without_point)
    if not keep_order:
        names.sort()
        names.sort(key=float if digits else _value if all(map(_NUMBER.fullmatch, names)) else _words_and_numbers)
    return names + last


def _merged(names: Iterable[str], usual: Callable[[str], str]) -> list[str]:
    """Names with the same usual spelling become that. One that stands alone stays as it is."""
    kept: dict[str, str] = {}
    for name in names:
        key = usual(name)
        kept[key] = key if key in kept else name
    return list(kept.values())


def case_twins(labels: Iterable[str]) -> tuple[str, str] | None:
    """Two spellings of one word, such as worn and Worn. Codes such as Baa and BAA, or aA and AA, may differ."""
    first: dict[str, str] = {}
    for label in labels:
        usual = label in (label.lower(), label.upper(), label.title(), label.capitalize())
        twin = first.setdefault(label.lower(), label) if usual else label
        if twin != label and len(set(filter(str.isalpha, label.lower()))) > 2:
            return twin, label
    return None


def _value(text: str) -> float:
    return float(text.replace(",", "."))


def _words_and_numbers(text: str) -> list[str | float]:
    parts = re.split(r"([0-9]+)", text.casefold())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def positions(texts: Sequence[str], known: Iterable[str]) -> Ints:
    """Where each text is among `known`, or -1. Among numbers 3.0 finds 3; TRUE finds true, and a text its lookalike."""
    names = list(known)
    if texts == names:
        return np.arange(len(names), dtype=np.int32)
    index = dict(zip(names, range(len(names)), strict=True))
    found = np.array([index.get(text, -1) for text in texts], dtype=np.int32)
    if (found < 0).any():
        numeric = all(_NUMBER.fullmatch(name) for name in index if name not in ("", END))
        loose = {_loosely(name, numeric): position for name, position in index.items()}
        for missing in np.flatnonzero(found < 0).tolist():
            found[missing] = loose.get(_loosely(texts[missing], numeric), -1)
    return found


def _loosely(text: str, numeric: bool) -> str:
    text = as_seen(text)
    if numeric:
        return without_point(text)
    return text.lower() if text.lower() in ("true", "false") else text
