import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from ibe_opt import MDP, InputError, evaluate_episodes
from ibe_opt.cli import main
from ibe_opt.offpolicy import read_episodes, simulate_episodes

KERNEL = [[[0.7, 0.2, 0.1], [0.9, 0.05, 0.05]], [[0.1, 0.6, 0.3], [0.5, 0.4, 0.1]], [[0, 0, 1]] * 2]
MODEL = MDP.from_arrays(KERNEL, [[2, 1], [1, 0], [0, 0]], discount=0.9, terminal=[2], initial=0)


def as_panel(steps):
    """With the last row's action filled in, as registries have it, and one more row after an end."""
    last = steps.groupby("episode").tail(1)
    closing = last.assign(step=last["step"] + 1, state=last["next_state"], reward=np.nan, propensity=np.nan)
    after = closing[closing["state"] == "2"].assign(step=lambda rows: rows["step"] + 1)
    panel = pd.concat([steps, closing, after]).rename(columns={"episode": "id", "step": "time"})
    return panel[["id", "time", "state", "action", "reward", "propensity"]].sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def steps():
    return simulate_episodes(MODEL, np.full((3, 2), 0.5), 60, np.random.default_rng(0), max_steps=8).to_frame(MODEL)


def test_a_panel_gives_the_value_that_its_steps_give(steps):
    found, expected = (evaluate_episodes(MODEL, [1, 1, 0], log, method="mle") for log in (as_panel(steps), steps))
    assert (found.value, found.steps, found.truncated) == (
        pytest.approx(expected.value),
        len(steps),
        expected.truncated,
    )


def test_the_command_reads_the_cases_own_panel_with_the_cases_keys(steps, tmp_path):
    panel = as_panel(steps)
    panel.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * panel["time"], "D")).rename(
        columns={"id": "patient", "time": "seen"}
    ).to_csv(tmp_path / "visits.csv", index=False)
    MODEL.to_frame().to_csv(tmp_path / "model.csv", index=False)
    (tmp_path / "policy.csv").write_text("state,action\n0,1\n1,1")
    target = "{panel: visits.csv, columns: {id: patient, time: seen}, step: 7d}"
    (tmp_path / "case.yml").write_text(f"source: model.csv\ntarget: {target}\ndiscount: 0.9\nmethod: mle\ninitial: 0")
    files = [str(tmp_path / name) for name in ("case.yml", "policy.csv", "visits.csv")]
    result = CliRunner().invoke(main, ["evaluate", files[0], "--policy", files[1], "--episodes", files[2], "--json"])
    expected = evaluate_episodes(MODEL, [1, 1, 0], steps, method="mle")
    assert json.loads(result.stdout)["value"] == pytest.approx(expected.value)


def test_an_episode_ends_before_its_first_unobserved_step():
    panel = pd.DataFrame({"id": [*"aaaaabbb"], "time": [0, 1, 3, 4, 5, 0, 1, 2], "state": [0, 1, 0, 0, 1, 0, 0, 2]})
    panel["action"] = 0
    episodes = read_episodes(panel, MODEL, step=1)
    assert episodes.to_frame(MODEL)[["episode", "next_state"]].to_numpy().tolist() == [
        ["a", "1"],
        ["b", "0"],
        ["b", "2"],
    ]
    assert any("leaves out 3 of 6 gaps" in note for note in episodes.notes)
    with pytest.raises(InputError, match="mostly those that end one"):
        read_episodes(panel, MODEL, step=1, ends="exact")


def test_an_id_that_goes_on_after_terminated_has_several_episodes():
    panel = {
        "id": [1] * 5,
        "time": range(5),
        "state": [0, 1, 0, 0, 1],
        "action": [0] * 5,
        "terminated": [0, 1, 0, 0, 0],
    }
    assert read_episodes(panel, MODEL).to_frame(MODEL)["episode"].tolist() == ["1", "1", "1 (2)", "1 (2)"]


def test_a_panels_keys_are_refused_for_a_table_of_episodes(steps):
    with pytest.raises(InputError, match="`step` applies to a panel"):
        read_episodes(steps, MODEL, step=1)
