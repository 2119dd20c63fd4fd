"""The health and maintenance examples, as their guides run them."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from tests.cli.helpers import ROOT, run

EXAMPLES = ("health", "maintenance")


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_tables_are_those_that_the_generator_writes(name, tmp_path):
    runpy.run_path(str(ROOT / "cases" / name / "generate.py"))["write"](tmp_path)
    shipped = {path.name: path.read_text() for path in (ROOT / "cases" / name).glob("*.csv")}
    assert shipped == {path.name: path.read_text() for path in tmp_path.iterdir()}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_guides_commands_lead_from_the_tables_to_the_report(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guide = (ROOT / "docs/guides" / f"{name}.md").read_text(encoding="utf-8")
    for line in re.findall(r"^(?:ibe-opt|cd) .*", guide, re.MULTILINE):
        program, *arguments = shlex.split(line, comments=True)
        if program == "cd":
            monkeypatch.chdir(*arguments)
        else:
            run(*arguments)
    assert Path("generate.py").is_file()
    assert "95% intervals" in Path("results/report.html").read_text(encoding="utf-8")
