"""Work that goes on after a mistake, so that all mistakes are reported at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from ibe_opt.case.document import CaseError
from ibe_opt.case.messages import place_of
from ibe_opt.errors import InputError

Outcome = TypeVar("Outcome")


class Blocked(Exception):
    """What this work needs has failed, and has been reported."""


class Stages:
    """`broken` holds the keys of `document` that cannot be used."""

    def __init__(self, document: Any) -> None:
        self.document = document
        self.problems: list[str] = []
        self.broken: set[str] = set()

    def redo(self, *names: str) -> None:
        """Compute these finished stages again, in this order."""
        for name in names:
            del vars(self)[name]
            getattr(self, name)

    @contextmanager
    def reporting(self, key: str | None = None) -> Iterator[None]:
        """Record a mistake, under the line of `key`, and go on."""
        try:
            yield
        except Blocked:
            pass
        except CaseError as error:
            self.problems += error.problems
        except InputError as error:
            opening = f"{place_of(self.document, [key])}, {key}: " if key else ""
            self.problems += [opening + problem for problem in error.problems]


class Stage(Generic[Outcome]):
    """A property that is computed once, unless one of `keys` is broken. Errors name the first that is given."""

    def __init__(self, compute: Callable[[Any], Outcome], keys: tuple[str, ...], needs: tuple[str, ...]) -> None:
        self.compute, self.keys, self.needs = compute, keys, needs

    def __get__(self, stages: Stages, owner: type) -> Outcome:
        name = self.compute.__name__
        if stages.broken.isdisjoint((f"<{name}>", *self.keys, *self.needs)):
            with stages.reporting(next((key for key in self.keys if stages.document.get(key) is not None), None)):
                vars(stages)[name] = outcome = self.compute(stages)
                return outcome
        stages.broken.add(f"<{name}>")
        raise Blocked


def stage(*keys: str, needs: tuple[str, ...] = ()) -> Callable[[Callable[[Any], Outcome]], Stage[Outcome]]:
    return lambda compute: Stage(compute, keys, needs)
