import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from ibe_opt.environments.simulate import simulate_counts
from tests.data.helpers import load, reward

TABLE = pd.DataFrame(
    [("road", "fast", "road", 1, 1), ("road", "slow", "road", 1, 2), ("ditch", "slow", "road", 1, 2)],
    columns=["state", "action", "next_state", "probability", "cost"],
)
LOG = pd.DataFrame(
    [
        ("road", "fast", "road", 8000, 1),
        ("road", "fast", "ditch", 2000, 101),
        ("road", "slow", "road", 10000, 2),
        ("ditch", "slow", "road", 10000, 2),
    ],
    columns=["state", "action", "next_state", "count", "cost"],
)
NOISY = pd.concat([LOG.assign(cost=LOG.cost + shift) for shift in (-0.5, 0.5)])
AS_REWARDS = LOG.assign(cost=-LOG.cost).rename(columns={"cost": "reward"})


def objective(source, counts):
    problem = ibe.estimation_model(source, counts, [ibe.ValueAwareWasserstein(5.0)], method="mle")
    return [str(part.expr) for part in problem.component_data_objects((pyo.Objective, pyo.Constraint))]


@pytest.mark.parametrize("table", [TABLE, TABLE.drop(columns="cost")], ids=["priced", "bare"])
@pytest.mark.parametrize("log", [LOG, NOISY, AS_REWARDS], ids=["exact", "noisy", "rewards"])
def test_a_log_as_a_frame_gives_what_its_file_gives(tmp_path, table, log):
    text = "source: model.csv\ntarget: log.csv\ndiscount: 0.95\ninitial: road\nconfidence: 0.95"
    case = load(tmp_path, text, model_csv=table.to_csv(index=False), log_csv=log.to_csv(index=False))
    solution, source = ibe.solve(case, jobs=1), ibe.MDP.from_frame(table, discount=0.95, initial="road")
    block = [ibe.ValueAwareWasserstein(0.01)]
    for given, counts in ((source, log), (source, case.counts), (case.source, case.counts), (case.source, log)):
        fit = ibe.estimate(given, counts, jobs=1)
        plan = ibe.plan(fit.mdp, jobs=1)
        # Slow, at 2 a step for ever.
        assert -fit.mdp.sign * plan.value == pytest.approx(2 / 0.05)
        assert plan.value == solution.value
        assert sum("log's means" in note for note in (*given.notes, *fit.notes)) == 1
        certificate = ibe.lower_bound(given, counts, plan.policy, jobs=1)
        assert (certificate.value, certificate.assumptions) == (
            solution.certificate.value,
            solution.certificate.assumptions,
        )
        assert ibe.contradictions(given, counts, block) == ibe.contradictions(case.source, case.counts, block)
        assert objective(given, counts) == objective(case.source, case.counts)


def test_what_was_left_out_of_a_frame_is_noted():
    fit = ibe.estimate(ibe.MDP.from_frame(TABLE, discount=0.9), LOG.assign(driver=list("abcd")))
    assert any("driver" in note for note in fit.notes)


def test_a_simulated_log_carries_the_truths_rewards_through_copies():
    source = ibe.MDP.from_frame(TABLE, discount=0.9)
    truth = ibe.estimate(source, LOG).mdp
    counts = simulate_counts(truth, np.random.default_rng(0), per_pair=100)
    for log in (counts, counts.copy(), pickle.loads(pickle.dumps(counts))):
        assert reward(ibe.estimate(source, log).mdp, "road", "fast", "ditch") == 101
    for log in (counts.toarray(), simulate_counts(truth, np.random.default_rng(0), per_pair=100, rewards=False)):
        with pytest.raises(ibe.InputError, match="unlisted_rewards"):
            ibe.estimate(source, log)
