"""Prints pip constraints that hold every dependency, extras included, at the lowest version in `pyproject.toml`."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if not (found := re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)):
        raise SystemExit(f"pyproject.toml: write {requirement!r} as NAME>=VERSION, so that its lowest is tested.")
    print(f"{found[1]}=={found[2]}")
