"""`--set KEY=VALUE`: changes to a document, by dotted path."""

from collections.abc import Iterable, Mapping
from typing import Any

from ibe_opt import limits
from ibe_opt.case.document import CaseError, Placed, parse
from ibe_opt.case.fields import expanded, is_path
from ibe_opt.errors import InputError

Overrides = Iterable[str] | Mapping[str, Any]
BLOCK_LISTS = ("side_information", "ambiguity")
# Ways to say one thing, so setting any replaces the others.
_DISCOUNTS = ("discount", "discount_rate", "average")


def with_overrides(document: Mapping[str, Any], overrides: Overrides) -> Placed:
    """A copy of `document` with each path set. None removes a key.

    A list's items go by position from 0, and blocks also by name: `ambiguity.total_variation.radius`.
    """
    changed = Placed(document)
    changes = list(overrides.items() if isinstance(overrides, Mapping) else _parsed(overrides))
    if any(key in _DISCOUNTS and value is not None and value is not False for key, value in changes):
        for key in _DISCOUNTS:
            changed.pop(key, None)
    for key, value in changes:
        path, place = str(key).split("."), f"--set {key}"
        if not all(path):
            raise InputError(f"{place}: a part of the key is empty. Write it like `solver.plan`.")
        limits.check_size("--set: parts of a key", len(path), limits.MAX_YAML_DEPTH, "Shorten it.")
        changed = _set(changed, "", path, value, place)
    return changed


def _parsed(overrides: Iterable[str]) -> Iterable[tuple[str, Any]]:
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = str(override).partition("=")
        if not equals or not text.strip():
            raise InputError(f"--set {override}: write KEY=VALUE, such as discount=0.9. The value null removes a key.")
        value, problems = parse(text, f"--set {key}", with_lines=False)
        if problems:
            raise CaseError(problems)
        yield key.strip(), value


def _set(node: Any, name: str, path: list[str], value: Any, place: str) -> Any:
    """`node`, the value of the key `name`, with `value` at `path`. Nothing shared is changed."""
    if not path:
        return value
    if name in BLOCK_LISTS and not isinstance(node, list):
        node = [] if node is None else [node]
    if isinstance(node, list):
        return _set_item(node, name, path, value, place)
    if is_path(node):
        node = expanded(node, name)
    if node is not None and not isinstance(node, Mapping):
        raise InputError(f"{place}: `{name}` is {node!r}, which has no keys. Set all of `{name}` at once.")
    mapping, key = Placed(node or {}, "" if node else place), path[0]
    if value is None and key not in mapping and (path[1:] or node is None):
        return node
    # A null stays in place of a key that is not there, so that a misspelt one is reported.
    if value is None and not path[1:] and key in mapping:
        del mapping[key]
        return mapping
    if not path[1:] or key not in mapping:
        mapping.places[key] = place
    mapping[key] = _set(mapping.get(key), key, path[1:], value, place)
    return mapping


def _set_item(items: list[Any], name: str, path: list[str], value: Any, place: str) -> list[Any]:
    if path[0].isascii() and path[0].isdigit() and len(path[0]) < 10:
        index, path = int(path[0]), path[1:]
        if index > len(items):
            raise InputError(f"{place}: `{name}` has {len(items)} items, counted from 0. Use {len(items)} to add one.")
    else:
        named = [index for index, item in enumerate(items) if isinstance(item, Mapping) and path[0] in item]
        if len(named) > 1:
            choices = " or ".join(f"`{'.'.join([name, str(index), *path])}`" for index in named)
            raise InputError(f"{place}: `{name}` has {len(named)} `{path[0]}` blocks. Name one, as in {choices}.")
        if not (named or name in BLOCK_LISTS):
            raise InputError(f"{place}: `{name}` is a list. Name an item by its position, as in `{name}.0`.")
        index = named[0] if named else len(items)
    item = _set(items[index] if index < len(items) else None, "", path, value, place)
    return [*items[:index], *([] if item is None or item == {} else [item]), *items[index + 1 :]]
