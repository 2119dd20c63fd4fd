import json
import runpy
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner

from ibe_opt import load_case, plan, solve
from ibe_opt.case import load_document
from ibe_opt.case.examples import example_names
from ibe_opt.case.json_schema import json_schema
from ibe_opt.cli import main
from tests.data.helpers import MACHINE, assert_is_machine, by_name, write

ROOT = Path(__file__).parents[2]
CASES = [path.stem for path in sorted((ROOT / "cases").glob("*.yml"))]


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, ["init", *arguments])


@pytest.mark.parametrize("name", CASES)
def test_each_example_is_copied_with_its_files_and_solves(init, tmp_path, name):
    assert init("--example", name).exit_code == 0
    case = load_case(f"cases/{name}.yml", plugin=list(tmp_path.glob("models/*.py")), set={"rollouts": 2})
    score = solve(case).to_dict()["truth"]
    assert score["regret"] == pytest.approx(abs(score["optimal_value"] - score["value"]), abs=1e-5)


def test_every_example_can_be_copied_beside_the_others_and_none_overwrites(init, tmp_path):
    assert [init("--example", name).exit_code for name in example_names()] == [0] * len(example_names())
    assert (tmp_path / "cases/icu_sepsis/build.py").exists()
    (tmp_path / "cases/pumps/costs.csv").write_text("mine")
    (tmp_path / "cases/pumps.yml").unlink()
    assert init("--example", "pumps").exit_code == 2
    assert (tmp_path / "cases/pumps/costs.csv").read_text() == "mine"
    assert not (tmp_path / "cases/pumps.yml").exists()


def test_the_pumps_files_are_what_their_script_generates(tmp_path):
    runpy.run_path(str(ROOT / "cases/pumps/generate.py"))["write"](tmp_path)
    files = sorted((ROOT / "cases/pumps").glob("*.csv"))
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == [path.read_text() for path in files]


def test_icu_sepsis_has_its_published_optimum(init, tmp_path):
    if not find_spec("icu_sepsis"):
        pytest.skip("icu-sepsis is not installed")
    init("--example", "icu_sepsis")
    runpy.run_path("cases/icu_sepsis/build.py", run_name="__main__")
    assert round(plan(load_case("cases/icu_sepsis/case.yml").source).value, 2) == 0.88
    assert load_case("cases/icu_sepsis/case.yml").source.rewards.by_arrival.tolist() == [0] * 714 + [1, 0]


def test_the_json_schema_is_current():
    """To renew it: ibe-opt init --schema > cli/case.schema.json"""
    assert json.loads((ROOT / "cli/case.schema.json").read_text()) == json_schema()


def test_the_json_schema_accepts_the_examples_and_refuses_mistakes():
    validator = jsonschema.Draft202012Validator(json_schema())
    for name in [*CASES, "icu_sepsis/case"]:
        validator.validate(load_document(ROOT / f"cases/{name}.yml"))
    good = {"source": "m.csv", "discount": 0.9}
    mistakes = [
        {"sed": 1},
        {"discount": 2},
        {"environment": "taxi"},
        {"source": {"tabel": "m.csv"}},
        {"ambiguity": [{"total_variation": {"radius": -1}}]},
        {"ambiguity": [{"moment": {}}]},
    ]
    assert validator.is_valid(good)
    assert [validator.is_valid(good | mistake) for mistake in mistakes] == [False] * len(mistakes)


LOG = "state,action,next_state\nnew,run,worn"


def test_init_writes_a_commented_case_that_runs_and_never_overwrites(init, tmp_path):
    write(tmp_path, **{"my #1: model_csv": MACHINE}, log_csv=LOG)
    arguments = ("--source", "my #1: model.csv", "--target", "log.csv", "-o", "work/case.yml")
    assert init(*arguments).exit_code == 0
    text = Path("work/case.yml").read_text()
    assert_is_machine(load_case("work/case.yml").source)
    # The suggestions in its comments are valid too.
    suggested = text.partition("More that you can say:")
    write(tmp_path / "work", all_yml=suggested[0] + suggested[2].replace("\n# ", "\n"), costs_csv="state,cost\nnew,1")
    assert solve(load_case("work/all.yml")).to_dict()["upper_bound"] is not None
    assert init(*arguments).exit_code == 2
    assert Path("work/case.yml").read_text() == text


def test_init_recognises_other_headers_panels_and_states_without_rows(init, tmp_path):
    panel = "Ward;Patient;Visit;Status\n1;a;1;ill\n1;a;2;dead\n1;b;1;ill\n1;b;2;ill"
    write(tmp_path, m_csv="From,To,Prob\nill,ill,0.5\nill,dead,0.5", p_csv=panel)
    assert init("--source", "m.csv", "--target", "p.csv").exit_code == 0
    case = load_case("case.yml")
    assert by_name(case.source, case.counts) == {("ill", "0", "dead"): 1, ("ill", "0", "ill"): 1}
    assert case.settings["terminal"] == ["dead"]


@pytest.mark.parametrize(
    ("source", "kind"),
    [("0.5,0.5\n0,1", "matrix"), ("state,0,1\n0,1,0\n1,0,1", "matrix"), ("state,next_state\n0,0", "log")],
)
def test_init_recognises_the_kind_of_source(init, tmp_path, source, kind):
    write(tmp_path, m_csv=source)
    assert init("--source", "m.csv").exit_code == 0
    assert list(load_document("case.yml")["source"]) == [kind]


def test_init_writes_nothing_that_would_not_run_and_takes_the_missing_key(init, tmp_path):
    write(tmp_path, m_csv=MACHINE.replace("worn", "usé").encode("cp1252"))
    result = init("--source", "m.csv")
    assert (result.exit_code, Path("case.yml").exists()) == (2, False)
    assert init("--source", "m.csv", "--set", "source.encoding=cp1252").exit_code == 0
    assert "usé" in load_case("case.yml").source.states


def test_init_asks_for_an_irregular_panels_keys_and_takes_a_rate(init, tmp_path):
    write(tmp_path, visits_csv="id,time,state,reward\n1,0,on,1\n1,1,on,1\n1,3.5,off,")
    given = ["--source", "visits.csv", "--set", "discount_rate=25%"]
    for key, value in (("step", "1"), ("ends", "exact")):
        assert f"`{key}: " in init(*given).output
        given += ["--set", f"source.{key}={value}"]
    assert init(*given).exit_code == 0
    assert solve(load_case(tmp_path / "case.yml", set=["initial=on"])).value == pytest.approx(1 / (1 - 0.8 * 0.75))
