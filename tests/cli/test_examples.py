"""The health and maintenance examples, as their guides run them."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from tests.cli.helpers import ROOT, run, run_json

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


@pytest.mark.parametrize("budget", [3000, 5500])
def test_a_budget_too_tight_for_the_long_run_is_told_the_settings_that_give_a_plan(budget):
    case = ROOT / "cases/maintenance/case.yml"
    refusal = run("solve", case, "--set", f"limits.spend.at_most={budget}", status=2).stderr
    settings = [f"--set={key}={value}" for key, value in re.findall(r"`([\w.]+)` to (\d+)", refusal)]
    spend = run_json("solve", case, *settings, "--set=draws=40")["limits"]["spend"]
    assert spend["at_most"] == 50 * budget and spend["chance"] >= 0.9
