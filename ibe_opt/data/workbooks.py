"""A sheet of an Excel or OpenDocument workbook, as the text that saving it with tabs would give."""

import csv
import io
import zipfile
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from ibe_opt.data import files
from ibe_opt.errors import InputError, in_words, suggestion

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ONE_LINE = str.maketrans("\r\n\t\0", "    ")


@dataclass(frozen=True)
class Sheet:
    """Line i of `content` is row i. `decimal` is the mark with which its numbers were written, if any has one."""

    name: str
    content: bytes
    decimal: str | None


def is_workbook(source: Any) -> bool:
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() in _SUFFIXES


def check_sheet(source: Any, sheet: str | None) -> None:
    """Refuse a `sheet` that would be ignored."""
    if sheet is not None and not is_workbook(source):
        name = source if isinstance(source, str | PathLike) else "The frame"
        raise InputError(f"{name} is no workbook, so it has no `sheet`. Remove that.")


def read_sheet(path: Path, name: str | None, decimal: str | None) -> Sheet:
    """The sheet of that name, or else the only visible one that has cells. Formulas give their stored results."""
    import python_calamine as calamine

    files.check_file(path)
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                files.check_bytes(path, sum(member.file_size for member in archive.infolist()))
        with calamine.CalamineWorkbook.from_path(path) as book:
            kinds = (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
            visible = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == kinds]
            if name is not None and str(name) not in book.sheet_names:
                raise InputError(f"{path} has no sheet {name!r}. {suggestion(str(name), book.sheet_names)}")
            has_merges = path.suffix.lower() != ".ods"
            wanted = visible if name is None else [str(name)]
            sheets = (book.get_sheet_by_name(title, load_merged_cells=has_merges) for title in wanted)
            filled = list(islice((sheet for sheet in sheets if sheet.height), 2))
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({str(error)[:200]}). Save it again as .xlsx, without a password "
            "or stray cells far from the table."
        ) from error
    if not filled:
        raise InputError(f"{path} has no cells{f' in sheet {name}' if name else ''}. Check the file and `sheet`.")
    if len(filled) > 1:
        names = in_words(map(repr, visible), len(visible))
        raise InputError(f"{path} has the sheets {names}. Choose one with `sheet`.")
    rows: list[Any] = filled[0].to_python(skip_empty_area=False, preserve_errors=True)
    # A label that is merged down a column holds for each of those rows. One merged across is a title.
    for (top, column), (bottom, _) in filled[0].merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    mark, text = decimal or ".", io.StringIO()

    def written(cell: Any) -> object:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", mark)
        if isinstance(cell, str):
            return cell if cell.isprintable() else cell.translate(_ONE_LINE)
        return cell.value if isinstance(cell, calamine.CellError) else cell

    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(written, row) for row in rows)
    has_mark = any(isinstance(cell, float) and not cell.is_integer() for row in rows for cell in row)
    return Sheet(filled[0].name, text.getvalue().encode(), mark if has_mark else None)
