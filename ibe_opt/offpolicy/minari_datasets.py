"""A local Minari dataset as a table of steps.

An episode of T steps has T + 1 observations. The format has no field for propensities, so they are taken from
`infos`, where a collector's entry 0 belongs to the reset.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ibe_opt.data.headers import Columns, headers_for
from ibe_opt.data.reading import read_table
from ibe_opt.data.table import Table
from ibe_opt.errors import InputError, import_extra

_METADATA = "metadata.json"


def minari_table(
    source: Any,
    required: Sequence[str],
    optional: Sequence[str],
    columns: Columns,
    where: Mapping[str, Any] | None,
) -> Table:
    from gymnasium.spaces import Discrete

    key = next(iter(headers_for("propensity", columns)), None)
    is_path = isinstance(source, str | os.PathLike)
    name = str(source) if is_path else "The Minari dataset"
    try:
        dataset = _open(Path(source)) if is_path else source
        for kind, space in (("observations", dataset.observation_space), ("actions", dataset.action_space)):
            if not isinstance(space, Discrete):
                raise InputError(f"{name}: the {kind} are {space}. Give Discrete ones, or bin them into a table.")
        parts = [_steps(episode, key or "propensity") for episode in dataset if len(episode)]
    except InputError:
        raise
    # Minari meets a damaged file with any kind of error, assertions included.
    except Exception as error:
        raise InputError(f"{name} cannot be read as a Minari dataset ({type(error).__name__}: {error}).") from error
    if not parts:
        raise InputError(f"{name} holds no steps. Give a dataset with episodes.")
    cells = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
    if key and np.isnan(cells[key]).all():
        raise InputError(f"{name}: no episode's `infos` has {key!r}. Correct `columns`.")
    table = read_table(cells, required, optional, columns=columns, where=where)
    episodes, steps = cells["episode"], cells["step"]
    return replace(table, name=name, locate_record=lambda row: f"{name}, episode {episodes[row]}, step {steps[row]}")


def _open(folder: Path) -> Any:
    data = folder / "data" if (folder / "data" / _METADATA).is_file() else folder
    if not (data / _METADATA).is_file():
        raise InputError(f"{folder} is a folder without data/{_METADATA}. Give a table, or a Minari dataset's folder.")
    minari = import_extra("minari", "minari")
    metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(data)
    if not {"observation_space", "action_space"} <= metadata.keys():
        # To find them, Minari would build the environment that the file names.
        raise InputError(
            f"{data / _METADATA} does not state the spaces, and a data file may not run code to find them. "
            "Save the dataset with a current Minari, or load it in Python and pass it."
        )
    return minari.MinariDataset(data)


def _steps(episode: Any, propensity_key: str) -> dict[str, np.ndarray]:
    length, observations = len(episode), np.ravel(episode.observations)
    propensities = np.ravel((episode.infos or {}).get(propensity_key, np.full(length, np.nan))).astype(float)
    if len(observations) != length + 1 or len(propensities) not in (length, length + 1):
        raise ValueError(f"episode {episode.id} has {length} rewards, and another number of observations or infos")
    return {
        "episode": np.full(length, episode.id),
        "step": np.arange(length),
        "state": observations[:-1],
        "action": np.ravel(episode.actions),
        "reward": np.ravel(episode.rewards),
        "next_state": observations[1:],
        "terminated": np.ravel(episode.terminations),
        "truncated": np.ravel(episode.truncations),
        propensity_key: propensities[-length:],
    }
