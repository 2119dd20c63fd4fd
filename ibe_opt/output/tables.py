"""A lone CSV result. It has no room for its own hash, so its record is a hidden file beside it."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ibe_opt.data.files import digest
from ibe_opt.data.writing import write_table
from ibe_opt.output.folder import Folder


class TableFolder(Folder):
    noun = "result"
    elsewhere = "Choose another path"

    def __init__(self, table: Path, inputs: Collection[Path] = ()) -> None:
        super().__init__(table.with_name(f".{table.name}.sha256"), inputs)
        self._name = table.name

    def vouches_for(self, path: Path) -> bool:
        if path == self.record or not path.stat().st_size:
            return True
        return self.record.is_file() and self.record.read_bytes() == digest(path).encode()

    def save(self, frame: Any) -> None:
        def draft(scratch: Path) -> None:
            write_table(frame, scratch / self._name)
            (scratch / self.record.name).write_text(digest(scratch / self._name))

        self.write(draft)
