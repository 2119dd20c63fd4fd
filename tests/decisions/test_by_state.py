"""`decide` and the commands under a set by state."""

import numpy as np
import pytest

import ibe_opt as ibe
from ibe_opt.planning import action_values
from tests.cli.helpers import read_csv, run, run_json, write_case, write_csv
from tests.decisions.helpers import some_draws, transfer, with_draws

BALL = [ibe.TotalVariation(0.4, per="state")]
RANDOM = np.tile([0.5, 0.3, 0.2], (6, 1))


@pytest.mark.parametrize("setting", [{}, {"costs": True}, {"horizon": 3}], ids=["rewards", "costs", "horizon"])
def test_caution_runs_from_the_best_mix_to_the_baseline(setting):
    fit, _ = transfer(**setting)
    best = ibe.plan(fit.mdp, BALL)
    assert ibe.decide(fit, BALL, caution=1e-9, draws=4).plan.values == pytest.approx(best.values, abs=1e-6)
    assert not ibe.decide(fit, BALL, caution=1e9, draws=20).switches
    kept = ibe.decide(fit, BALL, RANDOM, caution=1e9, draws=20).policy
    assert np.allclose((kept - RANDOM).reshape(-1, 6, 3)[:2], 0)


def test_the_cautious_mix_is_the_best_once_changes_are_charged():
    fit, baseline = transfer()[0], np.zeros(6, dtype=int)
    fit = with_draws(fit, some_draws(fit, 10))
    boldest = ibe.plan(fit.mdp, BALL).policy

    def advantages(model):
        worth = action_values(model, ibe.evaluate(model, baseline).values)
        return worth - worth[:, :1]

    shortfalls = np.minimum([advantages(model) - advantages(fit.mdp) for model in fit.draws(10, None)], 0)
    rewards = fit.mdp.expected_rewards.reshape(6, 3) - 2 * np.sqrt(2 * (shortfalls**2).mean(axis=0))
    charged = ibe.MDP.from_arrays(fit.mdp.kernel, rewards, discount=0.9)
    policy = ibe.decide(fit, BALL, baseline, caution=2, draws=10).policy
    assert np.abs(policy - boldest).max() > 0.01
    assert ibe.evaluate(charged, policy, BALL).values == pytest.approx(ibe.plan(charged, BALL).values, abs=1e-5)


def bets(folder, **keys):
    """Either bet wins 1 half the time. In truth the first wins 0.4 of the time and the second 0.45."""
    for name, chances in (("source", (0.5, 0.5)), ("truth", (0.4, 0.45))):
        rows = [
            row
            for action, chance in zip(("red", "black"), chances, strict=True)
            for row in (("start", action, "won", chance, 1), ("start", action, "lost", 1 - chance, 0))
        ]
        write_csv(folder / f"{name}.csv", "state,action,next_state,probability,reward", rows)
    log = [("start", action, end, 50) for action in ("red", "black") for end in ("won", "lost")]
    write_csv(folder / "log.csv", "state,action,next_state,count", log)
    case = {name: {"table": f"{name}.csv"} for name in ("source", "truth")} | {"target": {"log": "log.csv"}}
    case |= {"discount": 0.9, "terminal": ["won", "lost"], "initial": {"start": 1}}
    return write_case(folder, **case | {"ambiguity": [{"total_variation": {"radius": 0.2, "per": "state"}}]} | keys)


@pytest.mark.parametrize("keys", [{"method": "mle"}, {"horizon": 2, "method": "mle"}, {"caution": 0, "draws": 10}])
def test_a_mix_is_printed_written_certified_and_read_back(tmp_path, keys):
    case, even = (
        bets(tmp_path, confidence=0.95, **keys),
        {"red": pytest.approx(0.5, abs=1e-3), "black": pytest.approx(0.5, abs=1e-3)},
    )
    assert "per state" in run("solve", case, "--out", tmp_path / "out").stdout
    result = run_json("solve", case)
    assert np.ravel(result["policy"])[0] == {"start": even}
    assert result["value"] == pytest.approx(0.4, abs=1e-3)
    assert result["truth"]["value"] == pytest.approx(0.425, abs=1e-3)
    assert 0.2 < result["lower_bound"] < 0.425
    assert "probability" in read_csv(tmp_path / "out/policy.csv")[0]
    assert run_json("evaluate", case, "--policy", tmp_path / "out/policy.csv")["value"] == pytest.approx(
        result["value"]
    )
    assert "chosen, probability 0.5" in run("explain", case, "--pair", "start", "red").stdout


def test_a_radius_comes_from_a_table_by_state_or_from_the_truth(tmp_path):
    write_csv(tmp_path / "radii.csv", "state,radius", [("start", 0.1)])
    for radius, value in (({"table": "radii.csv"}, 0.45), ("oracle", 0.5 - 0.15 / 2)):
        case = bets(tmp_path, method="mle", ambiguity=[{"total_variation": {"radius": radius, "per": "state"}}])
        assert run_json("solve", case)["value"] == pytest.approx(value)


def test_the_game_is_exported(tmp_path):
    import highspy

    run("export", bets(tmp_path, method="mle"), "--problem", "worst-case", "-o", tmp_path / "game.lp")
    highs = highspy.Highs()
    highs.readModel(str(tmp_path / "game.lp"))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(0.4)


def test_side_information_by_state_is_refused_where_it_stands(tmp_path):
    case = bets(tmp_path, side_information=[{"chi_square": {"radius": 0.2, "per": "state"}}])
    with pytest.raises(ibe.InputError, match=r"line \d+.*for `ambiguity` only"):
        ibe.load_case(case)
