"""A learner as one `.npz` file of numbers and text. Nothing is pickled, and no class is named in the file."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ibe_opt import limits
from ibe_opt.data.files import check_file
from ibe_opt.errors import InputError, check_choice, check_whole
from ibe_opt.meta.learner import Learner
from ibe_opt.meta.neural.learner import NeuralLearner
from ibe_opt.meta.settings import MethodName
from ibe_opt.meta.tabular_learner import TabularLearner

_FORMATS = {"tabular 1": TabularLearner, "neural 1": NeuralLearner}
_UNREADABLE = (zipfile.BadZipFile, zlib.error, OSError, EOFError, MemoryError, RuntimeError, SyntaxError)


def file_name(method: str, seed: int) -> str:
    return f"learner_{method}_{seed}.npz"


def as_bytes(learner: Learner) -> bytes:
    (name,) = (name for name, kind in _FORMATS.items() if isinstance(learner, kind))
    buffer = io.BytesIO()
    np.savez(buffer, format=name, **dict(_flattened(learner)))
    return buffer.getvalue()


def load_learner(folder: str | os.PathLike[str], method: str, seed: int) -> Learner:
    """Read a learner that `ibe-opt meta --out` or `run_meta` saved. No code in the file can run.

    Parameters
    ----------
    folder
        The study's results, or any folder that holds a copy of `learner_METHOD_SEED.npz`.
    """
    check_choice("method", method, get_args(MethodName))
    check_whole("seed", seed)
    path = Path(folder, file_name(method, seed))
    if Path(folder).is_dir() and not any(Path(folder).glob("learner_*.npz")):
        raise InputError(f"{folder} holds no learners, and ibe-opt 0.1.0 saved none. Run the study into a new folder.")
    check_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.check_size("Unpacked bytes", size, limits.MAX_FILE_BYTES, "No learner is so large")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
        if (kind := _FORMATS.get(str(arrays["format"]))) is None:
            raise ValueError(f"its format is {str(arrays['format'])[:40]!r}, which may be a later version's")
        learner = _rebuilt(kind, arrays)
        if not learner.parts_fit():
            raise ValueError("its parts do not fit together")
    except (*_UNREADABLE, ValueError, TypeError, LookupError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{path} is not a learner that can be read: {cause}. Copy it or train it again.") from error
    return learner


def _flattened(part: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in fields(part):
        if is_dataclass(value := getattr(part, field.name)):
            yield from _flattened(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, value


def _rebuilt(kind: Any, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    def part(name: str, wanted: Any) -> Any:
        if is_dataclass(wanted):
            return _rebuilt(wanted, arrays, f"{name}.")
        array = arrays[name]
        if wanted is not str and not (array.dtype.kind in "iuf" and np.isfinite(array).all()):
            raise ValueError(f"`{name}` is not all finite numbers")
        return wanted(array.item()) if wanted in (int, str) else array

    return kind(*(part(prefix + field.name, field.type) for field in fields(kind)))
