"""Everything that is printed: results on standard output; notes and progress on standard error."""

from __future__ import annotations

import io
import json
import logging
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ibe_opt import progress

if TYPE_CHECKING:
    from ibe_opt.report.formatting import Excerpt

MOST_ROWS = 20
SECONDS_BETWEEN_LINES = 10.0
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def show(text: str = "", *, bold: bool = False) -> None:
    """Print a result."""
    click.echo(click.style(_printable(text), bold=True) if bold else _printable(text))


def show_table(rows: Iterable[Sequence[object]], *, header: Sequence[str] = (), right: Collection[int] = ()) -> None:
    """Print aligned columns; those numbered in `right` are aligned to the right. Nothing is cut or wrapped."""
    from rich.cells import cell_len

    lines = [[_one_line(str(cell)) for cell in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (
            gap + cell if at in right else cell + gap for at, (cell, gap) in enumerate(zip(line, gaps, strict=True))
        )
        show("  ".join(cells).rstrip(), bold=bool(header) and number == 0)


def show_facts(rows: Iterable[tuple[str, str]]) -> None:
    """Print names beside their texts. On a terminal, long texts wrap within their column."""
    rows = [(name, _one_line(text)) for name, text in rows]
    if sys.stdout.isatty():
        width = max(30, shutil.get_terminal_size().columns - max(len(name) for name, _ in rows) - 3)
        wrapped = ((name, textwrap.wrap(text, width) or [""]) for name, text in rows)
        rows = [("" if number else name, line) for name, lines in wrapped for number, line in enumerate(lines)]
    show_table(rows)


def show_excerpt(table: Excerpt, advice: str) -> None:
    """Print a table after an empty line. If rows are left out, `advice` says where they are."""
    show()
    show_table(table.rows, header=table.header, right=table.right)
    if table.left_out:
        show(f"… and {table.left_out:,} more. {advice}")


def show_json(result: Any) -> None:
    """Print strict JSON: a number that is not finite becomes null."""
    try:
        text = json.dumps(result, allow_nan=False)
    except ValueError:
        text = json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None))
    sys.stdout.write(text + "\n")


def tell(text: str) -> None:
    """Print a message that is not a result."""
    print(_printable(text), file=sys.stderr, flush=True)


def tell_notes(notes: Iterable[str]) -> None:
    for note in notes:
        tell(f"Note: {note}")


def tell_written(files: Sequence[Path]) -> None:
    if files:
        tell(f"Wrote {', '.join(file.name for file in files)} to {files[0].parent}.")


def prepare_streams() -> None:
    """Discard what goes to a closed stream, and print a character that the terminal lacks as an escape."""
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _one_line(text: str) -> str:
    """A label may hold control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def _printable(text: str) -> str:
    return "\n".join(map(_one_line, text.split("\n")))


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the library's tasks and its logger's INFO lines on standard error."""
    logger, handler = logging.getLogger("ibe_opt"), _OnceHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    # On the root, it also takes Pyomo's warnings, which would otherwise go to standard output.
    logging.root.addHandler(handler)
    try:
        with progress.shown_by(progress.bars if sys.stderr.isatty() else _occasional_lines):
            yield
    finally:
        logging.root.removeHandler(handler)
        logger.setLevel(level)


class _OnceHandler(logging.Handler):
    """Says each thing once, though every worker may report it."""

    def __init__(self) -> None:
        super().__init__()
        self._told: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._told:
            self._told.add(message)
            tell(message)


@contextmanager
def _occasional_lines(description: str, total: int | None) -> Iterator[progress.Advance]:
    """Progress for a log file: quick work prints nothing."""
    done, last_line = 0, time.monotonic()

    def advance(steps: int) -> None:
        nonlocal done, last_line
        done += steps
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            tell(f"{description}: {done:,} of {total:,}" if total else f"{description}: step {done:,}")
            last_line = time.monotonic()

    yield advance
