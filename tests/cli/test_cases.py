"""Every shipped case runs as written."""

import pytest

from tests.cli.helpers import ROOT, run_json

CASES = sorted((ROOT / "cases").glob("*.yml"))
NEED_IPOPT = {"hazard_cap": ("--plugin", ROOT / "models/hazard_cap.py")}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_case_solves_to_its_tolerance_and_beats_no_optimum(path, tmp_path):
    if path.stem in NEED_IPOPT:
        pytest.importorskip("cyipopt")
    result = run_json("solve", path, *NEED_IPOPT.get(path.stem, ()), "--out", tmp_path, "--jobs", "1")
    truth, sign = result["truth"], -1 if result["objective"] == "cost" else 1
    assert result["error_bound"] <= 1e-6
    assert sign * (truth["optimal_value"] - truth["value"]) == pytest.approx(truth["regret"], abs=2e-6)
    if (bound := result["upper_bound" if sign < 0 else "lower_bound"]) is not None:
        assert sign * (truth["value"] - bound) >= 0
    assert "Should you switch?" in (tmp_path / "report.html").read_text(encoding="utf-8")
