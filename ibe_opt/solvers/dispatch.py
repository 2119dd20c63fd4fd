"""Chooses among the solvers that a user lists."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from ibe_opt.errors import InputError, MissingExtraError, check_choice

Result = TypeVar("Result")


class Unsuited(InputError):
    """This solver cannot solve the problem, though another might."""


def solver_names(wanted: str | Sequence[str], valid: Collection[str]) -> list[str]:
    """The argument `solver`, one name or a list, checked."""
    names = list(wanted) if isinstance(wanted, list | tuple) and wanted else [wanted]
    for name in names:
        check_choice("solver", name, valid)
    return list(map(str, names))


def first_solver(wanted: str | Sequence[str], attempts: Mapping[str, Callable[[], Result]]) -> tuple[Result, str]:
    """The result and the name of the first of `wanted` that is installed and suited."""
    reasons, error = [], InputError
    for name in solver_names(wanted, attempts):
        try:
            return attempts[name](), name
        except (Unsuited, MissingExtraError) as obstacle:
            error = MissingExtraError if isinstance(obstacle, MissingExtraError) else error
            reasons.append(f"Solver `{name}` cannot be used. {obstacle}")
    raise error("\n".join(reasons))
