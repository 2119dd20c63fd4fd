"""Writes a model for other solvers: `.nl` (with its `.row` and `.col` names), `.lp` or `.mps`.

MPS has no standard way to say "maximise": GLPK refuses the section OBJSENSE, and CBC reads it and then minimises. So an
`.mps` file always minimises, and a maximum is written as the minimum of `negated_objective`.
"""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import pyomo.environ as pyo
from pyomo.common.modeling import unique_component_name
from pyomo.opt import guess_format

from ibe_opt.errors import InputError

SUFFIXES = (".nl", ".lp", ".mps")
# CBC stops at 100 characters, and a few are added to a row's name.
_LONGEST_NAME = 80
# Pyomo quotes a label that looks like a number.
_BRACKETS = str.maketrans("[]", "()", "'")
# What an LP reader would take for a number or a keyword.
_MISREAD = re.compile(
    r"[\d.,()]|inf|nan|(min|max)(imi[sz]e|imum)?$|(s\.?t\.?|subject|such|bounds?|free|gen(erals?)?|integers?)$"
    r"|(bin(ary|aries)?|semis?|sos|end)$",
    re.IGNORECASE,
)


def export(model: pyo.ConcreteModel, path: str | Path) -> list[Path]:
    """Write `model` in the format that the suffix names, whole or not at all. Returns the files written."""
    if not isinstance(model, pyo.ConcreteModel):
        raise InputError(f"`model` is of type {type(model).__name__}. Give a Pyomo model, such as occupancy_model's.")
    path = Path(path)
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path}: the suffix chooses the format. End the name with {', '.join(SUFFIXES)}.")
    options: dict[str, Any] = {"symbolic_solver_labels": True}
    if suffix == ".nl":
        # Presolve and scaling would rename or drop the variables that a reader looks for.
        options |= {"linear_presolve": False, "scale_model": False}
    else:
        _check_linear(model, path)
        options = {"labeler": _plain_names()} | ({"skip_objective_sense": True} if suffix == ".mps" else {})
    try:
        with (
            tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as scratch,
            _as_portable_mps(model) if suffix == ".mps" else nullcontext(),
        ):
            model.write(str(Path(scratch, path.name)), format=guess_format(path.name.lower()), io_options=options)
            return [written.replace(path.with_name(written.name)) for written in sorted(Path(scratch).iterdir())]
    except OSError as error:
        raise InputError(f"{path}: cannot write there ({error.strerror}). Choose another path.") from error


@contextmanager
def _as_portable_mps(model: pyo.ConcreteModel) -> Iterator[None]:
    """Changes the model while it is written."""
    name = model.name
    maximised = [each for each in model.component_data_objects(pyo.Objective, active=True) if not each.is_minimizing()]
    negated = [pyo.Objective(expr=-objective.expr) for objective in maximised]
    for objective, replacement in zip(maximised, negated, strict=True):
        objective.deactivate()
        model.add_component(unique_component_name(model, "negated_objective"), replacement)
    # Without this word, CBC guesses line by line whether fields have fixed columns.
    model.name = "ibe_opt FREE"
    try:
        yield
    finally:
        model.name = name
        for objective, replacement in zip(maximised, negated, strict=True):
            model.del_component(replacement)
            objective.activate()


def _check_linear(model: pyo.ConcreteModel, path: Path) -> None:
    for component in model.component_data_objects((pyo.Objective, pyo.Constraint), active=True):
        body = component.expr if component.ctype is pyo.Objective else component.body
        if body.polynomial_degree() not in (0, 1):
            raise InputError(f"{path.name}: `{component.name}` is nonlinear, which {path.suffix} cannot hold. Use .nl.")


def _plain_names() -> Callable[[Any], str]:
    """`pair[3,1].q[7]` as `pair(3,1).q(7)`: characters and a length that every LP and MPS reader takes."""
    uses: Counter[str] = Counter()

    @cache
    def distinct(name: str) -> str:
        plain = re.sub(r"[^A-Za-z0-9_.,()]", "_", name.translate(_BRACKETS))[:_LONGEST_NAME]
        plain = f"_{plain}" if _MISREAD.match(plain) else plain
        uses[plain] += 1
        # A block may index by labels, and those can differ only in characters that are lost here.
        return plain if uses[plain] == 1 else f"{plain}#{uses[plain]}"

    return lambda component: distinct(component.name)
