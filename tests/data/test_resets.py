import numpy as np
import pandas as pd
import pytest

from ibe_opt import plan
from tests.data.helpers import load, refusal

CASE, HEADER = "source: {log: log.csv}", "state,reward,next_state,terminated\n"


def values(folder, case, log):
    source = load(folder, case, log_csv=log.encode()).source
    return dict(zip(source.states, plan(source).values, strict=True))


@pytest.mark.parametrize("initial", ["uniform", "start", "mid"])
@pytest.mark.parametrize("episodes", [1, 3])
def test_the_start_is_not_terminal_because_flagged_rows_lead_to_it(tmp_path, initial, episodes):
    found = values(tmp_path, f"{CASE}\ninitial: {initial}", HEADER + "start,1,mid,0\nmid,1,start,1\n" * episodes)
    assert found == pytest.approx({"start": 1.9, "mid": 1, "(terminated)": 0})


@pytest.mark.parametrize("rows", ["start,0,mid,0\nmid,1,start,1\n" * 3, "mid,1,start,1\nstart,0,mid,0\n"])
def test_a_first_step_that_pays_nothing_is_no_reset(tmp_path, rows):
    assert values(tmp_path, CASE, HEADER + rows)["start"] == pytest.approx(0.9)


@pytest.mark.parametrize("episodes", [2, 120_000])
def test_a_state_that_is_left_only_to_reset_is_terminal(tmp_path, episodes):
    found = values(tmp_path, CASE, HEADER + "start,1,mid,0\nmid,1,goal,1\ngoal,0,start,0\n" * episodes)
    assert found == pytest.approx({"start": 1.9, "mid": 1, "goal": 0})


def test_a_reset_from_a_state_that_episodes_pass_through_is_refused(tmp_path):
    episode = "a,1,b,0\nb,1,b,0\nb,1,b,1\n"
    assert "line 5: this row leads back" in refusal(tmp_path, CASE, log_csv=HEADER + (episode + "b,0,a,0\n") * 5)
    assert values(tmp_path, CASE, HEADER + episode * 5)["b"] == pytest.approx(1 / 0.55)


@pytest.mark.parametrize(("ending", "line"), [("b,1,a,1\n", 4), ("b,1,b,1\nb,0,a,0\n", 5)])
def test_a_reset_at_a_time_limit_is_no_move(tmp_path, ending, line):
    header, start = HEADER.replace("terminated", "truncated"), "a,1,b,0\nb,1,b,0\n"
    assert f"line {line}: this row leads back" in refusal(tmp_path, CASE, log_csv=header + (start + ending) * 6)
    assert values(tmp_path, CASE, header + (start + "b,1,b,1\n") * 6)["a"] == pytest.approx(10)


def ring(style, flag="truncated", seed=0, episodes=30, length=6, size=12):
    """A walk that stays or moves on by one, in episodes that start anywhere."""
    rng, rows, state = np.random.default_rng(seed), [], 0
    for episode, step in np.ndindex(episodes, length):
        is_last, start = step == length - 1, rng.integers(size)
        arrival = start if is_last and style == "same row" else (state + rng.integers(2)) % size
        rows.append((episode, state, 1, arrival, is_last))
        if is_last and style == "next row":
            rows.append((episode, arrival, 0, start, False))
        state = start if is_last and style != "goes on" else arrival
    log = pd.DataFrame(rows, columns=["episode", "state", "reward", "next_state", flag or "none"])
    return log.drop(columns="episode" if flag else "none").to_csv(index=False)


@pytest.mark.parametrize(
    ("style", "flag", "line"),
    [("same row", "truncated", 7), ("next row", "truncated", 8), ("next row", "terminated", 8), ("same row", None, 7)],
)
def test_a_reset_to_a_random_start_is_no_move(tmp_path, style, flag, line):
    assert f"line {line}: this row leads back to a start" in refusal(tmp_path, CASE, log_csv=ring(style, flag))


@pytest.mark.parametrize("style", ["goes on", "starts afresh"])
@pytest.mark.parametrize("flag", ["truncated", None])
def test_episodes_whose_rows_are_all_moves_are_read(tmp_path, style, flag):
    for seed in range(3):
        assert load(tmp_path, CASE, log_csv=ring(style, flag, seed)).source.kernel.nnz == 24
