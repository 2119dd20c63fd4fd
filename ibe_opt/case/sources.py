"""Reads the model or log that a case's `source`, `truth` or `target` names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.arrays import Floats
from ibe_opt.case import schema
from ibe_opt.case.document import plain
from ibe_opt.case.inputs import Inputs
from ibe_opt.data import long_tables
from ibe_opt.data.panels import Panel, panel_model, read_panel
from ibe_opt.data.panels.step import Step
from ibe_opt.data.parsed_model import IfPresent, ParsedModel
from ibe_opt.data.transition_rows import TransitionRows, read_log_rows
from ibe_opt.environments.environment import Grid
from ibe_opt.errors import InputError, also_checking, check_choice, suggestion
from ibe_opt.mdp import MDP

if TYPE_CHECKING:
    from ibe_opt.data.matrix_files import Matrix

_PANEL_KEYS = ("missing", "step", "ends", "date_format", "empty_action")
# The keys beside a panel that `read_episodes` takes too.
EPISODE_KEYS = ("columns", "where", "encoding", "decimal", "sheet", *_PANEL_KEYS)


@dataclass(frozen=True, eq=False)
class Setting:
    """What a case says of every model in it. States are named by their labels."""

    discount: float
    horizon: int | None
    initial: dict[str, float] | str | None
    terminal: list[str]


@dataclass(frozen=True, eq=False)
class Described:
    """A model, with whatever else its source knows of the states."""

    parsed: ParsedModel
    features: Floats | None = None
    feature_names: tuple[str, ...] = ()
    grid: Grid | None = None
    discretised: Any = None
    step: Step | None = None
    bounds: tuple[csr_array, csr_array] | None = None


def read_environment(keys: schema.BuiltIn, setting: Setting) -> tuple[Described, Described]:
    """The source and the truth."""
    from ibe_opt.environments.paper import PARAMETERS, built_in

    parameters = plain(keys.model_extra or {})
    for name in parameters:
        check_choice("environment", name, ["name", *PARAMETERS[keys.name]])
    # The case's discount may need its terminal states, so it is applied later.
    made = built_in(keys.name, discount=0.0, **parameters)
    source, truth = (ParsedModel.of(mdp).ending(setting.initial, setting.terminal) for mdp in (made.source, made.truth))
    return Described(source, made.features, made.feature_names, made.grid), Described(truth)


def read_model(keys: schema.Model, setting: Setting, inputs: Inputs, like: Described | None = None) -> Described:
    """`like` is the source, when reading the truth."""
    if keys.gymnasium is not None:
        return _from_gymnasium(keys, keys.gymnasium, setting, like)
    # The labels were checked against the source, and the truth may lack a terminal state that it never reaches.
    ends: dict[str, Any] = {
        "initial": setting.initial,
        "terminal": setting.terminal if like is None else IfPresent(setting.terminal),
    }
    if keys.table is not None:
        return Described(long_tables.read_long_table(inputs.path(keys.table), **ends, **keys.options))
    model, step = (None, None) if like is None else (like.parsed, like.step)
    if keys.log is not None:
        return Described(long_tables.model_from_log(read_log(keys, inputs).recorded(model), **ends))
    if keys.panel is not None:
        panel = read_visits(keys, inputs, model, setting.terminal, step)
        return Described(panel_model(panel, **ends), step=panel.step)
    described = _from_whole_file(keys, inputs)
    if like is not None and described.feature_names == like.feature_names != ():
        _check_numbering(described, like, str(keys.prism))
    return replace(described, parsed=described.parsed.ending(**ends))


def read_log(keys: schema.OneKind, inputs: Inputs) -> TransitionRows:
    if keys.counts is not None:
        from ibe_opt.data.matrices import rows_from_counts

        has_actions = not isinstance(keys.counts, str) or not isinstance(keys.sheet, str | None)
        return rows_from_counts(_matrices(keys, keys.counts, inputs), has_actions=has_actions)
    return read_log_rows(inputs.path(str(keys.log)), missing=keys.missing, **keys.options)


def read_visits(
    keys: schema.OneKind, inputs: Inputs, model: ParsedModel | None, terminal: list[str], step: Step | None
) -> Panel:
    """`model` is the source, with its `step` if it is a panel too, unless this panel is the source."""
    stated = {name: getattr(keys, name) for name in ("between", *_PANEL_KEYS)}
    panel = read_panel(inputs.path(str(keys.panel)), model, terminal, **stated, **keys.options)
    if step is not None and panel.step is not None and step.conflicts_with(panel.step):
        raise InputError(
            f"{panel.rows.table.name} has a step of {panel.step}, and the source one of {step}. Give both panels the "
            "same `step`, each in its own units."
        )
    return panel


def panel_keys(settings: Mapping[str, Any], folder: Path, path: Path) -> dict[str, Any]:
    """The keys with which a case reads the panel at `path`, for `read_episodes`. Empty if it names no such panel."""
    for keys in filter(None, map(settings.get, ("target", "source", "truth"))):
        if keys.get("panel") and (folder / keys["panel"]).resolve() == path.resolve():
            return {name: keys[name] for name in EPISODE_KEYS if keys.get(name) is not None}
    return {}


def _from_whole_file(keys: schema.Model, inputs: Inputs) -> Described:
    if keys.arrays is not None:
        from ibe_opt.data.archives import read_arrays

        return Described(read_arrays(inputs.path(keys.arrays), keys.layout))
    if keys.prism is not None:
        from ibe_opt.data.prism import read_prism

        model = read_prism(inputs.path(keys.prism), keys.reward_structure)
        inputs.files.extend(model.paths)
        parsed = replace(model.parsed, minimises=bool(keys.minimise))
        return Described(parsed, model.features, model.feature_names, bounds=model.bounds)
    from ibe_opt.data.matrices import model_from_matrices

    return Described(model_from_matrices(_matrices(keys, keys.matrix if keys.counts is None else keys.counts, inputs)))


def _matrices(keys: schema.OneKind, given: Any, inputs: Inputs) -> dict[str, "Matrix"]:
    """Each action's matrix. A list of files numbers the actions, and a list of one workbook's sheets names them."""
    from ibe_opt.data.matrix_files import read_matrix

    sheets: Any = dict(zip(keys.sheet, keys.sheet, strict=True)) if isinstance(keys.sheet, list) else keys.sheet
    if isinstance(given, str):
        given = dict.fromkeys(sheets if isinstance(sheets, dict) else ["0"], given)
    names = given if isinstance(given, dict) else {str(action): name for action, name in enumerate(given)}
    if not names:
        raise InputError(f"`{keys.kind}` names no file or sheet. Give one, or one for each action.")
    sheets = sheets if isinstance(sheets, dict) else dict.fromkeys(names, sheets)
    if stray := [action for action in sheets if action not in names]:
        raise InputError(f"`sheet` names the action {stray[0]!r}, which has no file. {suggestion(stray[0], names)}")
    options: Any = {"counts": keys.counts is not None, "encoding": keys.encoding, "decimal": keys.decimal}
    reads = {
        action: partial(read_matrix, inputs.path(name), sheets.get(action), **options) for action, name in names.items()
    }
    with also_checking(*reads.values()):
        return {action: read() for action, read in reads.items()}


def _check_numbering(truth: Described, source: Described, name: str) -> None:
    """PRISM numbers the states that it can reach, so one number can mean two states in two exports."""
    for state, (own, other) in enumerate(
        zip(*(np.asarray(m.features).tolist() for m in (truth, source)), strict=False)
    ):
        if own != other:
            raise InputError(
                f"{name}: state {state} has the variables {own}, and in the source {other}. Export both models with "
                "the same reachable states, or write tables whose labels are the variables."
            )


def _from_gymnasium(keys: schema.Model, name: str, setting: Setting, like: Described | None) -> Described:
    kwargs = plain(keys.kwargs)
    options = {**vars(setting), "kwargs": kwargs, "terminal": setting.terminal or None}
    if keys.discretise is not None:
        from ibe_opt.environments.discretise import Discretisation, discretise

        made = discretise(
            name, Discretisation(**dict(keys.discretise)), like=like.discretised if like else None, **options
        )
        return Described(ParsedModel.of(made.mdp), made.features, made.feature_names, discretised=made)
    from ibe_opt.environments.geometry import scaled
    from ibe_opt.environments.gymnasium_grids import grid_of

    parsed = ParsedModel.of(MDP.from_gymnasium(name, **options))
    if like is not None or (grid := grid_of(name, kwargs)) is None:
        return Described(parsed)
    first = 0 if len(grid.layers) > 1 else 1
    features = scaled(np.asarray(grid.cells[:, first:], dtype=np.float64))
    return Described(parsed, features, ("layer", "row", "column")[first:], grid)
