"""Opens users' files."""

import gzip
import hashlib
import mmap
import zlib
from pathlib import Path

from ibe_opt import limits
from ibe_opt.errors import InputError, suggestion

Content = bytes | mmap.mmap
# Suffixes that people bring and that we do not read: what the file is, and what to do.
_UNREAD = {
    ".dta": "a Stata file. Write it as CSV with Stata's `export delimited`",
    ".sav .zsav .por": "an SPSS file. Save it as CSV in SPSS",
    ".sas7bdat .xpt": "a SAS file. Write it as CSV with `proc export`",
    ".rds .rda .rdata": "an R file. Load it in R, and write the table with `write.csv`",
    ".mat": "a MATLAB file. Write each matrix as CSV with `writematrix`",
    ".numbers": "an Apple Numbers file. Export it to Excel or CSV",
    ".trex": "a TreeAge model. Export its transition probabilities to Excel or CSV",
    ".drn": "in Storm's DRN format. Write its transitions as a `.tra` file, or as a table",
    ".jani": "a JANI model. Build it with a model checker, and export its transitions as a `.tra` file",
    ".pm .nm .sm .prism": "in PRISM's language. Have PRISM export its transitions as a `.tra` file",
    ".json .jsonl .ndjson": "JSON. Write it as CSV, such as with pandas' `read_json` and `to_csv`",
    ".h5 .hdf5": "an HDF5 file. Write its table as CSV or Parquet",
    ".feather .arrow": "an Arrow file. Write it as Parquet or CSV",
    ".pkl .pickle": "a Python pickle, which could run code. Write its table as CSV, or its arrays with `numpy.savez`",
    ".npy": "one NumPy array. Save it with `numpy.savez(path, kernel=array)`, and give that as `arrays`",
    ".db .sqlite .sqlite3 .duckdb .mdb .accdb": "a database. Export its table as CSV or Parquet",
    ".zip .7z .bz2 .xz .zst .tar": "an archive. Unpack it; only gzip is read as it is",
    ".pdf .doc .docx": "a document. Copy its table into a workbook or a CSV file",
}
# Those that we read, but not as text.
_NO_TEXT = {
    ".npz": "a NumPy archive. Give it as the `arrays` of `source` or `truth`",
    ".parquet .pq": "a Parquet file. Give it as a `table` or a `log`, with a row for each transition",
}


def check_file(path: Path) -> None:
    """Refuse a path that is not an ordinary file of a size that can be read."""
    try:
        if path.is_file():
            return check_bytes(path, path.stat().st_size)
        if path.exists():
            raise InputError(f"{path} is not an ordinary file. Give the path of one.")
        neighbours = sorted(other.name for other in path.parent.glob(f"*{path.suffix}"))
    except (OSError, NotImplementedError) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    advice = suggestion(path.name, neighbours) if neighbours else "Check the path."
    raise InputError(f"There is no file {path}. {advice}")


def check_format(path: Path, *, as_text: bool = False) -> None:
    """Refuse a format that is not read, by its name."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    for suffixes, message in (_UNREAD | _NO_TEXT if as_text else _UNREAD).items():
        if suffix in suffixes.split():
            raise InputError(f"{path} is {message}.")


def check_bytes(path: Path, size: int) -> None:
    limits.check_size(f"Bytes in {path}", size, limits.MAX_FILE_BYTES, "Keep only the rows and columns that you need.")


def utf8_content(path: Path, encoding: str | None = None) -> Content:
    """The bytes of a text file, unpacked if it is `.gz`, and recoded if `encoding` is given."""
    check_file(path)
    check_format(path, as_text=True)
    try:
        with path.open("rb") as file:
            empty = path.stat().st_size == 0
            content: Content = b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if path.suffix.lower() == ".gz":
            content = _unpacked(path)
        return content if encoding is None else str(content, encoding).encode()
    except LookupError as error:
        raise InputError(f"{path}: `encoding` cannot be {encoding!r}. Give a name such as cp1252.") from error
    except UnicodeError as error:
        raise not_text(path, encoding) from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error


def _unpacked(path: Path) -> bytes:
    with gzip.open(path) as file:
        size = 0
        # Measured first, so that a file past the limit is never held in memory.
        while block := file.read(1 << 24):
            size += len(block)
            check_bytes(path, size)
        file.rewind()
        return file.read()


def not_text(path: Path | str, encoding: str | None = None) -> InputError:
    return InputError(
        f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding with the `encoding` key, "
        "such as cp1252 or utf-16."
    )


def small_text(path: Path) -> str:
    """The text of a case, or of another file that people type."""
    check_file(path)
    limits.check_size(f"Bytes in {path}", path.stat().st_size, limits.MAX_YAML_BYTES, "Put long lists in tables.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}.") from error


def digest(path: Path) -> str:
    """A file's SHA-256, by which a result names its inputs."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
