"""Blocks from a case's entries: labels become indices, tables arrays, and oracles numbers."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.case import block_schemas, messages
from ibe_opt.case.document import CaseError
from ibe_opt.case.fields import ORACLES, TableFile
from ibe_opt.case.inputs import Inputs
from ibe_opt.case.model import Case
from ibe_opt.case.plugins import BlockType, find_block
from ibe_opt.data import bounds
from ibe_opt.errors import InputError, check_choice
from ibe_opt.models.ball import Ball
from ibe_opt.models.parameters import Listed, Role
from ibe_opt.models.side_information import BY_STATE_IS_AMBIGUITY, SideInformation
from ibe_opt.parts.labels import Labels, index_of


@dataclass(frozen=True)
class Entry:
    """One item of `side_information` or `ambiguity`, checked against its block's schema."""

    block: BlockType
    keys: block_schemas.Block
    place: str

    @property
    def cls(self) -> type[SideInformation]:
        return self.block.cls

    def given(self, name: str) -> Any:
        """None for a key that the case leaves out."""
        return getattr(self.keys, field) if (field := f"argument_{name}") in self.keys.model_fields_set else None

    @property
    def oracle(self) -> str | None:
        values = map(self.given, block_schemas.MEASURED)
        return next((value for value in values if isinstance(value, str) and value in ORACLES), None)


class _NeedsValues(Exception):
    """A block asks for optimal values, which are not worth computing only to check it."""


def parse_entry(entry: Any, known: Mapping[str, BlockType], place: str) -> Entry:
    place = getattr(entry, "place", "") or place
    entry = {entry: None} if isinstance(entry, str) else entry
    if not isinstance(entry, Mapping) or len(entry) != 1:
        raise InputError(
            f"{place}: each block is one name with its keys inside, as in `- total_variation: {{radius: 0.1}}`. "
            "Start each with a dash, and indent its keys further than its name."
        )
    ((name, keys),) = entry.items()
    try:
        block = find_block(str(name), known)
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    try:
        return Entry(block, block_schemas.schema_of(block).model_validate({} if keys is None else keys), place)
    except ValidationError as error:
        raise CaseError(mistake.message for mistake in messages.mistakes(error, keys, place, [name])) from error


def build_block(entry: Entry, case: Case, inputs: Inputs) -> SideInformation:
    try:
        arguments = _arguments(entry, case, inputs)
        try:
            block = entry.cls(**arguments)
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(str(error)) from error
        if entry.oracle:
            return _with_oracle(block, entry.oracle, case)
        with suppress(_NeedsValues):
            block.bind(case.source, _no_values)
        return block
    except InputError as error:
        raise InputError(f"{entry.place}, {entry.cls.block_name()}: {error}") from error


def _no_values() -> Floats:
    raise _NeedsValues


def check_ambiguity(entry: Entry) -> None:
    if entry.cls.says("n_parameters"):
        name = entry.cls.block_name()
        raise InputError(f"{entry.place}: {name} is for estimation only. Move it to `side_information`.")


def check_side_information(entry: Entry) -> None:
    if issubclass(entry.cls, Ball) and entry.given("per") == "state":
        raise InputError(f"{entry.place}: {BY_STATE_IS_AMBIGUITY}")


def _with_oracle(block: SideInformation, oracle: str, case: Case) -> SideInformation:
    from ibe_opt.estimation.oracle import with_oracle_bound

    if case.truth is None:
        raise InputError("An oracle reads the true target. Add `truth`, or give a number.")
    if block.is_by_state:
        alone: Any = _with_oracle(block.by_pair(), oracle, case)
        applies = block.applies(case.source).reshape(alone.radius.shape)
        return replace(alone, radius=alone.radius.sum(axis=1, where=applies), per="state")
    local = oracle == "oracle_local"
    return with_oracle_bound(
        block, case.source, case.truth, local=local, smoothing=case.smoothing, support=case.support
    )


def _arguments(entry: Entry, case: Case, inputs: Inputs) -> dict[str, Any]:
    mdp, keys = case.source, block_schemas.roles_of(entry.block)
    roles = {name: key.role for name, key in keys.items() if key is not None}
    has_graph = any(role == "graph" and entry.given(name) is not None for name, role in roles.items())
    arguments: dict[str, Any] = {}
    for name in keys:
        value = entry.given(name)
        # A graph stands in for the states' features, unless those are named too.
        if roles.get(name) == "features" and (value is not None or not has_graph):
            arguments[name] = _features(value, case, inputs)
        elif value is not None:
            arguments[name] = _argument(name, value, roles.get(name), entry, case, inputs)
    if (where := entry.keys.where) is not None:
        sides = (("state", where.state, mdp.states), ("action", where.action, mdp.actions))
        arguments["where"] = {side: _indices(wanted, labels) for side, wanted, labels in sides if wanted is not None}
    return arguments


def _argument(name: str, value: Any, role: Role | None, entry: Entry, case: Case, inputs: Inputs) -> Any:
    mdp = case.source
    if role == "column":
        return _features([value], case, inputs)
    if role == "graph":
        return inputs.read(bounds.read_graph, value, mdp.states, directed=value.directed)
    if role in ("states", "actions"):
        return _indices(value, getattr(mdp, role))
    if role in ("state", "action"):
        return index_of(value, getattr(mdp, f"{role}s"))
    if role is not None and value is entry.oracle:
        return 1.0  # The oracle replaces it.
    if not isinstance(value, TableFile):
        return value
    if role == "by_feature":
        names = entry.given("features") or case.feature_names or ["state"]
        return inputs.read(bounds.read_by_feature, value, mdp, Labels("feature", len(names), names))
    free = {"lower": 0.0, "upper": 1.0}.get(name, np.inf)
    if role == "by_pair":
        return inputs.read(bounds.read_bound, value, mdp, name, free)
    possible = mdp.on_support(case.support).kernel
    possible = possible if case.counts is None else entries.widened(possible, case.counts)
    read = inputs.read(bounds.read_bound, value, mdp, name, free, possible)
    return read if isinstance(read, np.ndarray) else Listed(read, free)


def _indices(wanted: Iterable[str], labels: Labels) -> list[int]:
    return [index_of(label, labels) for label in wanted]


def _features(names: list[str] | None, case: Case, inputs: Inputs) -> Floats:
    features, known = case.features, case.feature_names
    if features is None:
        try:
            features, known = np.array([[float(label)] for label in case.source.states]), ("state",)
        except ValueError:
            raise InputError("This needs the states' features. Add `states`, a table of numbers by state.") from None
        inputs.notes.append("There is no `states` table, so each state's number is its one feature.")
    for name in names or ():
        check_choice("features", name, known)
    return features if names is None else features[:, [known.index(name) for name in names]]
