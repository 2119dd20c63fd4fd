"""The errors that a user can cause, and the commonest checks. Each says where, what, and what to do."""

import importlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from numbers import Integral, Real
from types import ModuleType

# Of the mistakes of one kind in one file, the others are only counted.
MOST_LISTED = 20


class IbeOptError(Exception):
    """Base of every error that ibe-opt raises on purpose."""


class InputError(IbeOptError, ValueError):
    """A model, log, case or argument is wrong. The command line exits with status 2."""

    @cached_property
    def problems(self) -> list[str]:
        """A message for each mistake that the error reports."""
        return [str(self)]

    @staticmethod
    def of(problems: Iterable[str]) -> "InputError":
        """One error for several mistakes."""
        distinct = list(dict.fromkeys(problems))
        error = InputError("\n".join(distinct))
        error.problems = distinct
        return error


class RowError(InputError):
    """A mistake in the kernel's row `pair`, or in none if that is -1, and `more` such messages with their rows."""

    def __init__(self, message: str, pair: int = -1, more: Sequence[tuple[str, int]] = ()) -> None:
        self.rows = [(message, pair), *more]
        self.problems = [text for text, _ in self.rows]
        super().__init__("\n".join(self.problems))

    def located(self, locate: Callable[[int], str]) -> InputError:
        """The same mistakes, each with the file and line of its row."""
        return InputError.of(text if pair < 0 else f"{locate(pair)}: {text}" for text, pair in self.rows)


class InfeasibleError(InputError):
    """No distribution satisfies a pair's blocks."""


class ImpossibleDataError(InputError):
    """The log holds a transition to which the side information gives probability 0."""


class UnboundedError(InputError):
    """At discount 1, some state's value is infinite."""


class MissingExtraError(InputError):
    """An optional dependency is not installed."""


class SolverError(IbeOptError, RuntimeError):
    """A solver failed or did not converge. The command line exits with status 1."""


def problems_of(*checks: Callable[[], object]) -> list[str]:
    """Run every check, and collect the mistakes that they raise."""
    problems: list[str] = []
    for check in checks:
        try:
            check()
        except InputError as error:
            problems += error.problems
    return problems


@contextmanager
def also_checking(*checks: Callable[[], object]) -> Iterator[None]:
    """If the block finds a mistake, run `checks` too, and report all that they find with it."""
    try:
        yield
    except InputError as error:
        problems = error.problems + problems_of(*checks)
        if set(problems) == set(error.problems):
            raise
        raise InputError.of(problems) from error


def in_words(items: Iterable[str], count: int, most: int = MOST_LISTED) -> str:
    """The first of `count` items, as in "x, y and z" or "x, y and 7 more"."""
    shown = [*islice(items, most), *[f"{count - most:,} more"] * int(count > most)]
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))


def suggestion(word: str, valid: Collection[str]) -> str:
    """A sentence naming the nearest valid word, or the first few when none is near."""
    if nearest := get_close_matches(word, list(valid)[:5000], n=1):
        return f"Did you mean {nearest[0]!r}?"
    shown = [repr(choice) for choice, _ in zip(valid, range(12), strict=False)]
    return f"Use one of {', '.join(shown)}{', …' if len(valid) > len(shown) else '.'}"


def check_choice(name: str, value: object, valid: Collection[str]) -> None:
    if not isinstance(value, str) or value not in valid:
        raise InputError(f"`{name}` cannot be {value!r}. {suggestion(str(value), valid)}")


def check_names(owner: str, given: Iterable[str], valid: Collection[str]) -> None:
    for name in given:
        if name not in valid:
            raise InputError(f"{owner} has no parameter {name!r}. {suggestion(str(name), valid)}")


def check_share(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"`{name}` is {value!r}. Give a number from 0 to 1.")


def check_whole(name: str, value: object, least: int = 0) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{name}` is {value!r}. Give a whole number from {least}.")


def check_confidence(confidence: object) -> None:
    if not isinstance(confidence, Real) or not 0 < float(confidence) < 1:
        raise InputError(f"`confidence` is {confidence!r}. Give a number between 0 and 1, such as 0.95.")


def import_extra(module: str, extra: str, hint: str = "") -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which did not load ({error}). "
            f'In a clone of ibe-opt, run: pip install ".[{extra}]". {hint}'.strip()
        ) from error
