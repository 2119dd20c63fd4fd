"""A whole case, and an experiment on it, with the costs stated in other units."""

import shutil

import pandas as pd
import pytest

import ibe_opt as ibe
from tests.cli.helpers import ROOT, run

FACTORS = (1e-9, 1e9)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """The pumps case, by the factor on its costs."""
    paths = {}
    for factor in (1, *FACTORS):
        folder = tmp_path_factory.mktemp("units")
        shutil.copytree(ROOT / "cases/pumps", folder / "pumps")
        costs = pd.read_csv(folder / "pumps/costs.csv")
        costs.assign(cost=costs["cost"] * factor).to_csv(folder / "pumps/costs.csv", index=False)
        paths[factor] = shutil.copy(ROOT / "cases/pumps.yml", folder / "pumps.yml")
    return paths


@pytest.mark.parametrize("solver", ["fast", "highs"])
def test_a_case_scales_its_figures_and_keeps_its_policy_and_notes(cases, solver):
    def solved(factor):
        overrides = {"ambiguity": [{"total_variation": {"radius": 0.2}}], "solver.plan": solver}
        result = ibe.solve(ibe.load_case(cases[factor], set=overrides), jobs=1).to_dict()
        figures = [result["upper_bound"], *result["values"].values(), *result["truth"].values()]
        notes = [note.replace(str(cases[factor].parent), "") for note in result["notes"]]
        return [figure / factor for figure in figures], result["policy"], notes

    figures, *words = solved(1)
    for other_figures, *other_words in map(solved, FACTORS):
        assert other_figures == pytest.approx(figures, rel=1e-7)
        assert other_words == words


def test_small_costs_without_an_interval_are_printed_to_six_figures(cases):
    printed = run("solve", cases[1e-9], "--set", "draws=0", "--jobs", "1").stdout
    for value in ibe.solve(ibe.load_case(cases[1], set={"draws": 0}), jobs=1).values:
        assert f"{value * 1e-9:.6g}" in printed


def test_an_experiment_scales_its_regrets(cases):
    def rows(factor):
        methods = ["source", "vanilla_source", "fqi"]
        study = {"case": str(cases[factor]), "methods": methods, "samples": [3], "seeds": 2, "radii": [0, 0.1]}
        return ibe.run_experiment(study, None, jobs=1).to_frame()

    base = rows(1)
    assert (base["regret"] > 0).any()
    for factor in FACTORS:
        other = rows(factor)
        assert list(other["regret_percent"]) == pytest.approx(list(base["regret_percent"]), rel=1e-6)
        for column in ("value", "regret", "value_error"):
            assert list(other[column] / factor) == pytest.approx(list(base[column]), rel=1e-6)
