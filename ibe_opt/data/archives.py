"""Models from NumPy's `.npz` archives. Nothing in one is unpickled."""

import math
import tokenize
import zipfile
import zlib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ibe_opt import entries, limits
from ibe_opt.data import files
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.errors import InputError
from ibe_opt.parts import layouts
from ibe_opt.parts.labels import Index, Labels
from ibe_opt.parts.rewards import Rewards
from ibe_opt.parts.validation import as_initial, as_terminal

_NAMES = ("kernel", "rewards", "costs", "initial", "terminal", "states", "actions", "s_indices", "a_indices")
# The parts of a sparse (S·A, S) kernel, as scipy.sparse.save_npz names them.
_SPARSE = ("data", "indices", "indptr", "shape", "format", "_is_array")
_UNREADABLE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError, OSError, EOFError, ValueError, RuntimeError)


def read_arrays(path: Path, layout: layouts.Layout | None = None) -> ParsedModel:
    """`kernel`, and optionally `rewards` or `costs`, `initial`, `terminal`, `states` and `actions`."""
    files.check_file(path)
    files.check_format(path)
    try:
        arrays, unused = _load(path)
        notes = (f"{path}: arrays that are not used: {', '.join(unused)}.",) if unused else ()
        return _model(arrays, layout, path, notes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (*_UNREADABLE, SyntaxError, TypeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Write it with numpy.savez.") from error


def _load(path: Path) -> tuple[dict[str, Any], list[str]]:
    with zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if "kernel" not in members and not set(_SPARSE[:4]) <= set(members):
            raise InputError(
                f"there is no array `kernel`, only {', '.join(list(members)[:12]) or 'none'}. Save the probabilities "
                "under that name, as in numpy.savez(path, kernel=P, rewards=R)."
            )
        wanted = [name for name in members if name in _NAMES or (name in _SPARSE and "kernel" not in members)]
        for name in (name for name in members if name not in wanted):
            if near := get_close_matches(name.lower(), [ours for ours in _NAMES if ours not in members], 1, 0.85):
                raise InputError(f"there is an array `{name}` but none `{near[0]}`. Save it as that, or leave it out.")
        for name in wanted:
            with archive.open(members[name]) as file:
                _check_header(name, file, archive.getinfo(members[name]).file_size)
        arrays = {}
        for name in wanted:
            with archive.open(members[name]) as file:
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays, [name for name in members if name not in wanted]


def _check_header(name: str, file: Any, stored: int) -> None:
    formats = np.lib.format
    read = formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.hasobject:
        raise InputError(f"`{name}` is pickled, which could run code. Save it as an array of numbers or of text.")
    if dtype.kind not in ("biufUS" if name in ("states", "actions", "terminal", "format") else "biuf"):
        raise InputError(f"`{name}` holds {dtype}. Save it as an array of real numbers.")
    size = math.prod(shape)
    limits.check_size(f"Entries of `{name}`", size, limits.MAX_TRANSITIONS, "Save the kernel as a sparse matrix.")
    limits.check_size(f"Bytes of `{name}`", size * dtype.itemsize, limits.MAX_FILE_BYTES, "Shorten it.")
    if size * dtype.itemsize > stored:
        raise InputError(f"`{name}` is cut short. Save the file again.")


def _model(arrays: dict[str, Any], layout: layouts.Layout | None, path: Path, notes: tuple[str, ...]) -> ParsedModel:
    given = arrays["kernel"] if "kernel" in arrays else _sparse_kernel(arrays)
    name = "costs" if "costs" in arrays else "rewards"
    stated = arrays.get(name)
    if "s_indices" in arrays or "a_indices" in arrays:
        given, stated = layouts.from_pairs(given, arrays.get("s_indices"), arrays.get("a_indices"), stated)
        layout = "state_first"
    kernel = entries.as_matrix("kernel", layouts.kernel_by_state(given, layout, None))
    sizes = {"state": kernel.shape[1], "action": kernel.shape[0] // kernel.shape[1]}
    limits.check_model_size(*sizes.values())
    states, actions = (Labels(kind, size, _texts(arrays.get(f"{kind}s"))) for kind, size in sizes.items())
    if "rewards" in arrays and "costs" in arrays:
        raise InputError("it has both `rewards` and `costs`. Combine them into one.")
    numbered = [arrays[name].dtype.kind in "iuf" for name in ("states", "terminal") if name in arrays]
    if numbered == [True, True] and not np.array_equal(arrays["states"], np.arange(len(states))):
        raise InputError("`terminal` may hold indices or the numbers in `states`. Save it as booleans, or as text.")
    rewards = None if stated is None else layouts.rewards_by_state(name, stated, layout, states, actions)
    terminal = as_terminal(_terminal(arrays["terminal"], len(states)) if "terminal" in arrays else None, states)
    paid = Rewards() if rewards is None else Rewards.from_array(name, rewards, kernel)
    kernel, paid, dropped = layouts.without_absent_rows(kernel, paid, name == "costs", terminal)
    parsed = ParsedModel(
        kernel,
        states,
        actions,
        None if rewards is None else paid,
        minimises="costs" in arrays,
        initial=as_initial(arrays["initial"], states) if "initial" in arrays else None,
        terminal=terminal,
        notes=notes + dropped,
        locate=lambda pair: str(path),
    )
    # Files come from other tools, and nothing in a cube shows which axis is which.
    cubes = [array for array in (given, rewards) if array is not None and array.shape == (len(states),) * 3]
    if layout is None and not all(np.array_equal(cube, cube.swapaxes(0, 1), equal_nan=True) for cube in cubes):
        raise InputError(f"it has as many actions as states, so its shape does not show its axes. {layouts.CHOICE}")
    return parsed


def _sparse_kernel(arrays: dict[str, Any]) -> Any:
    if _texts(arrays.get("format")) not in (None, ["csr"]):
        raise InputError("its sparse kernel is not in CSR form. Convert it with .tocsr() before saving.")
    pairs, states = map(int, arrays["shape"])
    limits.check_model_size(states, pairs // max(states, 1))
    kernel = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=(pairs, states))
    kernel.check_format(full_check=True)
    return kernel


def _texts(array: Any) -> list[str] | None:
    return None if array is None else array.astype(str).ravel().tolist()


def _terminal(array: Any, states: int) -> Any:
    """A mask, indices or labels."""
    if array.dtype.kind in "US":
        return _texts(array)
    # More than two zeros and ones cannot be distinct indices.
    if array.dtype.kind == "b" or (array.size == states and np.isin(array, (0, 1)).all() and states > 2):
        return array.ravel().astype(bool)
    if array.dtype.kind == "f" and not (np.isfinite(array) & (array == np.round(array))).all():
        raise InputError("`terminal` holds fractions. Save it as a mask of booleans, or as indices.")
    if array.size == states == 2 and np.isin(array, (0, 1)).all():
        raise InputError(f"`terminal` is {array.tolist()}, which may be a mask or indices. Save it as booleans.")
    return [Index(index) for index in array.ravel()]
