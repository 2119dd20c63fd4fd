"""Runs the manual's and the modules' examples, follows its links, and checks that it is whole."""

import doctest
import re
import runpy
import shlex
import shutil
import sys
import types
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner

import ibe_opt
from ibe_opt.cli import main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
MODULES = sorted(path for path in ROOT.glob("ibe_opt/**/*.py") if ">>> " in path.read_text())


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    for folder in ("cases", "models"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=name_of)
def test_a_pages_examples_run(page, scratch, monkeypatch):
    script = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", script)
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, page.name, "exec"), vars(script))


@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.stem)
def test_a_modules_examples_print_what_they_show(path, scratch):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    outcome = doctest.testmod(import_module(name))
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert page.parent == ROOT or linked.resolve().is_relative_to(DOCS.resolve()), f"The site lacks {target}."
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_tutorial_can_be_followed_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / "tutorial.md").read_text().replace("\\\n", "")
    printed = ""
    for command in re.findall(r"^\$ ibe-opt (.*)", text, re.MULTILINE):
        result = CliRunner().invoke(main, shlex.split(command))
        assert result.exit_code == 0, result.output
        printed += result.stdout
    assert re.search(r"^worn +service +run ", printed, re.MULTILINE)

    with Path("case.yml").open("a") as case:
        case.write(re.search(r"^```yaml\n(.*?)^```", text, re.DOTALL | re.MULTILINE)[1])
    assert ibe_opt.solve(ibe_opt.load_case("case.yml")).certificate.value > 0


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "scripts/reference.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run: python scripts/reference.py"


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: ibe_opt\.(\w+)$", (DOCS / "reference/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(ibe_opt.__all__)


@pytest.mark.parametrize("contents", ["docs/index.md", "zensical.toml"])
def test_every_page_is_in_the_contents(contents):
    listed = {"index.md", *re.findall(r"[\w/-]+\.md", (ROOT / contents).read_text())}
    assert listed == {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}
