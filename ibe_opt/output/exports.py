"""An exported model, which is its own record.

Each format's first line ends in a comment. The hashes of the files written are added there, so that a later export
knows an unchanged earlier one.
"""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from ibe_opt.output.folder import Folder

_STAMP = re.compile(rb"\A([^\n]*?) ibe-opt:([0-9a-f,]+)(?=\r?\n)")


class ExportFolder(Folder):
    noun = "export"
    elsewhere = "Choose another path"

    def vouches_for(self, path: Path) -> bool:
        stamp = _STAMP.match(self.record.read_bytes()) if self.record.is_file() else None
        return not path.stat().st_size or (stamp is not None and _short_hash(path) in stamp[2].split(b","))

    def save(self, export: Callable[[Path], list[Path]]) -> list[Path]:
        """Call `export` with the path of the model's draft. Returns the model's file, then any that come with it."""

        def draft(scratch: Path) -> None:
            model = scratch / self.record.name
            stamp = b" ibe-opt:" + b",".join(map(_short_hash, export(model)))
            model.write_bytes(re.sub(rb"(?=\r?\n)", stamp, model.read_bytes(), count=1))

        self.check([self.record.name])
        *companions, model = self.write(draft)
        return [model, *companions]


def _short_hash(path: Path) -> bytes:
    return hashlib.sha256(_STAMP.sub(rb"\1", path.read_bytes(), count=1)).hexdigest()[:12].encode()
