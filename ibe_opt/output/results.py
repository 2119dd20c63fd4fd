"""The folder of `--out`, and its record `run.json`, which holds the hash of every other result and of itself."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ibe_opt.data.files import digest
from ibe_opt.errors import InputError
from ibe_opt.output.folder import Folder

RECORD = "run.json"
FORMAT_VERSION = 1
Writers = Mapping[str, Callable[[Path], object]]


class ResultsFolder(Folder):
    """The results of one `command`. The folder is made if need be, and removed again if nothing is written."""

    noun = "result"
    elsewhere = "Choose another `--out` folder"

    def __init__(
        self, path: str | os.PathLike[str], command: str, inputs: Collection[Path] = (), optional: Collection[str] = ()
    ) -> None:
        super().__init__(Path(path, RECORD), inputs)
        self.command, self.optional = command, optional
        # Names and hashes of results that the record does not list.
        self.also_ours: Collection[tuple[str, str]] = ()

    def vouches_for(self, path: Path) -> bool:
        record, sealed = self._stored()
        if path == self.record and sealed:
            # The records of 0.1.0 name no command, and only those of `solve` were sealed.
            if (command := record.get("command", "solve")) != self.command:
                raise InputError(f"{self.path} holds the results of `{command}`. {self.elsewhere}.")
            return True
        sha256 = digest(path)
        return record["outputs"].get(path.name) == sha256 or (path.name, sha256) in self.also_ours

    def save(self, writers: Writers, facts: Mapping[str, Any], *, adding: bool = False) -> list[Path]:
        """Write a file with each of `writers`, and `facts` in the record. With `adding`, earlier files stay listed."""

        def draft(scratch: Path) -> None:
            outputs = self._stored()[0]["outputs"] if adding else {}
            for name, write in writers.items():
                write(scratch / name)
                outputs[name] = digest(scratch / name)
            record = {"format_version": FORMAT_VERSION, "command": self.command, **facts, "outputs": outputs}
            # A radius may be infinite, which JSON can hold only as text.
            (scratch / RECORD).write_bytes(_sealed(json.loads(as_json(record), parse_constant=str)))

        self.write(draft)
        return [self.path / name for name in (*writers, RECORD)]

    def _stored(self) -> tuple[dict[str, Any], bool]:
        """The record, and whether it is as it was written. A missing or foreign one lists no outputs."""
        text = self.record.read_bytes() if self.record.is_file() else b""
        with suppress(ValueError, AttributeError):
            record = {key: value for key, value in json.loads(text).items() if key != "checksum"}
            if isinstance(record.get("outputs"), dict):
                return record, _sealed(record) == text
        return {"outputs": {}}, False

    @contextmanager
    def _present(self) -> Iterator[None]:
        new = [folder for folder in (self.path, *self.path.parents) if not os.path.lexists(folder)]
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            yield
        finally:
            # Only an empty folder can be removed.
            with suppress(OSError):
                for folder in new:
                    folder.rmdir()


def as_json(data: Any) -> str:
    """Arrays become lists, and other objects text."""
    return json.dumps(data, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))


def _sealed(record: Mapping[str, Any]) -> bytes:
    checksum = hashlib.sha256(json.dumps(record).encode()).hexdigest()
    return json.dumps({**record, "checksum": checksum}, indent=2).encode() + b"\n"
