"""The ways into a case."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ibe_opt.case.building import Builder
from ibe_opt.case.document import read_document
from ibe_opt.case.model import Case
from ibe_opt.case.overrides import Overrides, with_overrides
from ibe_opt.case.plugins import Plugins, plugin_paths
from ibe_opt.errors import InputError


def load_case(path: str | os.PathLike[str], *, set: Overrides = (), plugin: Plugins = ()) -> Case:
    """Read a case file and every file that it names. The error lists all mistakes.

    Parameters
    ----------
    set
        Changes to the file: "KEY=VALUE" texts, or a map from dotted key to value.
    plugin
        Python files that define custom blocks. They are run.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"`path` is a {type(path).__name__}. Give a case file, or pass a map to case.build_case.")
    path = Path(path)
    document, repeated = read_document(path)
    if "case" in document and document.keys().isdisjoint(("source", "environment")):
        raise InputError(f"{path} names a `case`, so it is an experiment. Run it with `ibe-opt experiment`.")
    builder = Builder(with_overrides(document, set), path.parent, plugin_paths(plugin))
    builder.problems[:0] = repeated
    case = builder.build()
    return replace(case, inputs=(path, *case.inputs))


def build_case(
    document: Mapping[str, Any], folder: str | os.PathLike[str] = ".", *, set: Overrides = (), plugin: Plugins = ()
) -> Case:
    """The case that a map with a case file's keys describes. Its paths start at `folder`."""
    if not isinstance(document, Mapping):
        raise InputError(f"A case is a map of keys, not a {type(document).__name__}.")
    return Builder(with_overrides(document, set), Path(folder), plugin_paths(plugin)).build()
