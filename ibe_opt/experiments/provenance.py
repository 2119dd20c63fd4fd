"""What a study's results came from, and whether a folder's results came from the same."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import ibe_opt
from ibe_opt.case.discounts import factor_of
from ibe_opt.case.fields import expanded
from ibe_opt.data.files import digest
from ibe_opt.output.results import as_json

Provenance = Mapping[str, Any]

# Hashes of compiled code, which change with the versions of Python and of ibe-opt.
_FINGERPRINTS = ("code", "draw_task")
# Where 0.1.0 guessed, a case may now have to say. Saying what it guessed leaves the study the same.
_IMPLIED_IN_0_1_0 = {
    "step": "row",
    "missing": [],
    "layout": "state_first",
    "unlisted_rewards": "pair",
    "tolerance": 1e-6,
}
_IGNORED = "(ignored)"


def provenance(configuration: Mapping[str, Any], defaults: Iterable[str], inputs: Iterable[Path]) -> Provenance:
    """As `run.json` holds it. `defaults` are the dotted keys of `configuration` that the user did not state."""
    return {
        "version": ibe_opt.__version__,
        "configuration": json.loads(as_json(configuration)),
        "defaults": list(defaults),
        "inputs": [{"file": path.name, "sha256": digest(path)} for path in dict.fromkeys(inputs)],
    }


def unstated(keys: BaseModel) -> Iterator[str]:
    """The dotted keys that have their defaults."""
    for name, value in keys:
        if name not in keys.model_fields_set:
            yield name
        if isinstance(value, BaseModel):
            yield from (f"{name}.{inner}" for inner in unstated(value))


def same_version(stored: Provenance, wanted: Provenance) -> bool:
    # 0.1.0 recorded no `defaults`.
    return stored["version"] == wanted["version"] and "defaults" in stored


def mismatch(stored: Provenance, wanted: Provenance) -> str | None:
    """The first difference. Between versions, which add keys and change defaults, only what the user stated counts."""
    for keys, old, new in _differences(stored["configuration"], wanted["configuration"], ()):
        if same_version(stored, wanted) or not _from_upgrading(keys, old, new, stored, wanted["defaults"]):
            return f"`{'.'.join(keys)}` was {_text(old)[:200]} and is now {_text(new)[:200]}"
    if changed := [entry["file"] for entry in wanted["inputs"] if entry not in stored["inputs"]]:
        return f"{changed[0]} has changed since, or is new"
    return None if stored["inputs"] == wanted["inputs"] else "they came from other input files"


def _from_upgrading(keys: tuple[str, ...], old: Any, new: Any, stored: Provenance, defaults: Collection[str]) -> bool:
    dotted = ".".join(keys)
    if keys[0] in _FINGERPRINTS or (dotted in defaults and (old is None or dotted in stored.get("defaults", ()))):
        return True
    ignores_column = keys[-2:-1] == ("columns",) and new == _IGNORED
    return stored["version"] == "0.1.0" and old is None and (ignores_column or new == _IMPLIED_IN_0_1_0.get(keys[-1]))


def _differences(old: Any, new: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    if isinstance(new, dict) and isinstance(old, str):
        old = expanded(old, keys[-1])
    if keys[-1:] == ("columns",) and isinstance(old, dict | None) and isinstance(new, dict | None):
        # Elsewhere, null is the same as no key.
        old, new = ({name: _IGNORED if to is None else to for name, to in (each or {}).items()} for each in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        # A small factor, which 0.1.0 took, must now be written as its rate.
        if "discount" in old and (rate := new.get("discount_rate")) and math.isclose(factor_of(rate), old["discount"]):
            new = new | {"discount": old["discount"], "discount_rate": None}
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*keys, key))
    elif _text(old) != _text(new):
        yield keys, old, new


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
