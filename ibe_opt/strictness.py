"""Whether input that is valid, but probably a mistake, is refused.

The case of stored results is read without such checks, since the version that computed them may not have had them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_strict: ContextVar[bool] = ContextVar("strict", default=True)


def is_strict() -> bool:
    return _strict.get()


@contextmanager
def strict(refusing: bool) -> Iterator[None]:
    token = _strict.set(refusing)
    try:
        yield
    finally:
        _strict.reset(token)
