"""Whatever users call their states, actions, outcomes, policies and methods stays text in every file we write."""

import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest

import ibe_opt as ibe
from tests.cli.helpers import run, write_case, write_csv

# A formula to a spreadsheet, markup to a browser, and broken mathematics to Matplotlib.
GOOD, BAD, WAIT, FIX, GAIN, SPEND, MINE = (
    f'{start}<x-{word} y="">$\\{word}{{$'
    for start, word in zip("=+-@=+=", ("good", "bad", "wait", "fix", "gain", "spend", "mine"), strict=True)
)


@pytest.fixture
def case(tmp_path):
    rows = [(GOOD, WAIT, GOOD, 0.9), (GOOD, WAIT, BAD, 0.1), (GOOD, FIX, GOOD, 1), (BAD, WAIT, BAD, 1)]
    write_csv(tmp_path / "source.csv", "state,action,next_state,probability", [*rows, (BAD, FIX, GOOD, 1)])
    write_csv(tmp_path / "log.csv", "state,action,next_state,count", [(GOOD, WAIT, GOOD, 4), (GOOD, WAIT, BAD, 36)])
    values = [(GOOD, WAIT, 5, 0), (GOOD, FIX, 5, 2), (BAD, WAIT, 0, 0), (BAD, FIX, 0, 4)]
    write_csv(tmp_path / "values.csv", f"state,action,{GAIN},{SPEND}", values)
    keys = {"objective": {GAIN: 1, SPEND: -1}, "limits": {SPEND: {"at_most": 6}}, "horizon": 4, "draws": 10}
    return write_case(tmp_path, source="source.csv", target="log.csv", outcomes="values.csv", discount=0.9, **keys)


def check_files(folder):
    """Returns all their text."""
    texts = {path: path.read_text(encoding="utf-8") for path in folder.iterdir() if path.suffix in (".csv", ".html")}
    for path, text in texts.items():
        if path.suffix == ".html":
            assert "<x-" not in text and "&lt;x-" in text
        else:
            cells = (cell for row in csv.reader(io.StringIO(text)) for cell in row)
            assert not [cell for cell in cells if re.match(r"[=+@]|-\D", cell) and cell != "-inf"], path
    for path in folder.glob("*.svg"):
        assert not [part.tag for part in ElementTree.parse(path).iter() if "}x-" in part.tag]
    return "".join(texts.values())


@pytest.mark.parametrize(
    "arguments",
    [
        ["solve"],
        ["forecast"],
        ["compare", "--policy", f"all:{WAIT}", "--policy", "@<x-mine>=best", "--ratio", f"{SPEND}/{GAIN}"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_in_a_commands_folder(case, arguments):
    run(arguments[0], case, *arguments[1:], "--out", case.parent / "out")
    assert "'+<x-" in check_files(case.parent / "out")


def test_in_the_pairs_to_collect(case):
    (out := case.parent / "out").mkdir()
    run("collect", case, "--samples", 50, "-o", out / "wanted.csv")
    assert "<x-" in check_files(out)


def test_in_an_experiments_folder(case):
    keys = {"title": MINE, "case": case.name, "methods": [{"pooled": {"label": MINE}}], "seeds": 1, "figures": []}
    path = case.with_name("experiment.yml")
    path.write_text(json.dumps(keys | {"vary": {f"limits.{SPEND}.at_most": [1, 6]}}))
    run("experiment", path, "--out", case.parent / "out", "--jobs", 1)
    assert "'=<x-mine" in check_files(case.parent / "out")


def test_in_a_notebook(case):
    solution = ibe.solve(ibe.load_case(case))
    for result in (solution, solution.estimate, solution.mdp, ibe.forecast(solution.mdp, solution.policy)):
        assert "<x-" not in result._repr_html_()
        result.plot().savefig(io.BytesIO(), format="png", dpi=20)
