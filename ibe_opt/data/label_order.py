"""The order of a table's states or actions, where the user or an ordered Categorical gives one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ibe_opt.errors import InputError, suggestion
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.spelling import positions


def in_order(table: str, labels: Labels, given: Any, categories: list[list[str]]) -> Labels:
    """`labels` in the `given` order, which must list each once, or else in that of some columns' `categories`."""
    if given is None and not categories:
        return labels
    order = _of_categories(table, labels, categories) if given is None else _of_list(table, labels, given)
    return Labels(labels.kind, len(labels), labels.take(order))


def _of_list(table: str, labels: Labels, given: Any) -> Any:
    kind = labels.kind
    if not isinstance(given, Iterable) or isinstance(given, set | frozenset):
        raise InputError(f"`{kind}s` is {given!r}. Give a list of the table's {kind}s, in order.")
    texts = list(map(str, given))
    order = positions(texts, labels)
    if (order < 0).any():
        extra = texts[np.argmin(order)]
        advice = f"{suggestion(extra, list(labels))} Otherwise remove it, or add its rows."
        raise InputError(f"{table} has no {kind} {extra!r}, which `{kind}s` lists. {advice}")
    times = np.bincount(order, minlength=len(labels))
    if times.max() > 1:
        raise InputError(f"`{kind}s` lists {labels[np.argmax(times)]!r} twice. Give each {kind} once.")
    if not times.all():
        raise InputError(f"{table} has the {kind} {labels[np.argmin(times)]!r}, which `{kind}s` lacks. Add it there.")
    return order


def _of_categories(table: str, labels: Labels, categories: list[list[str]]) -> Any:
    """Categories that no row uses are left out, and labels that none lists come last."""
    orders = [found[found >= 0] for found in (positions(texts, labels) for texts in categories)]
    longest, ranks = max(orders, key=len), np.full(len(labels), np.inf)
    ranks[longest] = np.arange(len(longest))
    result = np.argsort(ranks, kind="stable")
    places = np.argsort(result)
    for order in orders:
        if (wrong := np.flatnonzero(np.diff(places[order]) < 0)).size:
            first, second = labels.take(order[wrong[0] :][:2])
            raise InputError(
                f"{table}: one ordered Categorical has the {labels.kind} {first!r} before {second!r}, and another does "
                f"not. Give them the same categories, or list the `{labels.kind}s` in `MDP.from_frame`."
            )
    return result
