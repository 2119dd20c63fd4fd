"""Progress of long work. It is shown on a terminal and in a notebook, once the work has taken a second."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

SECONDS_BEFORE_BARS, _SECONDS_BETWEEN_FRAMES = 1.0, 0.25
_WIDTH = 24


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a piece of work; call the result with the number of steps just finished."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda steps: None)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """Send the tasks opened inside this context to `display`; with None, show nothing."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@dataclass(eq=False)
class _Task:
    description: str
    total: int | None
    done: int = 0
    start: float = field(default_factory=time.monotonic)

    def advance(self, steps: int) -> None:
        self.done += steps

    def __str__(self) -> str:
        share = min(self.done / self.total, 1.0) if self.total else None
        bar = "" if share is None else f"{'━' * round(_WIDTH * share):·<{_WIDTH}} {share:4.0%}  "
        return f"{self.description}  {bar}{time.monotonic() - self.start:.0f} s"


@contextmanager
def bars(description: str, total: int | None) -> Iterator[Advance]:
    """A line for each open task, gone when the outermost ends. A thread draws them, so quick work pays nothing."""
    surface = _cell if _in_notebook() else _terminal if sys.stderr and sys.stderr.isatty() else None
    if surface is None or threading.current_thread() is not threading.main_thread():
        yield lambda steps: None
        return
    tasks: list[_Task] = []
    finished = threading.Event()

    @contextmanager
    def listed(description: str, total: int | None) -> Iterator[Advance]:
        tasks.append(opened := _Task(description, total))
        try:
            yield opened.advance
        finally:
            tasks.remove(opened)

    def draw() -> None:
        if not finished.wait(SECONDS_BEFORE_BARS):
            with surface() as show:
                while not finished.is_set():
                    show("\n".join(map(str, tuple(tasks))))
                    finished.wait(_SECONDS_BETWEEN_FRAMES)

    artist = threading.Thread(target=draw, daemon=True)
    with shown_by(listed), listed(description, total) as advance:
        artist.start()
        try:
            yield advance
        finally:
            finished.set()
            artist.join()


def _in_notebook() -> bool:
    return hasattr(sys.modules["IPython"].get_ipython(), "kernel") if "IPython" in sys.modules else False


@contextmanager
def _terminal() -> Iterator[Callable[[str], object]]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda text: live.update(Text(text), refresh=True)


@contextmanager
def _cell() -> Iterator[Callable[[str], object]]:
    from IPython.display import display

    output = display({}, raw=True, display_id=True)
    try:
        yield lambda text: output.update({"text/plain": text}, raw=True)
    finally:
        output.update({"text/plain": ""}, raw=True)


_display: ContextVar[Display | None] = ContextVar("display", default=bars)
