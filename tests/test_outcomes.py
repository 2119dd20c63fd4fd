"""A model's outcomes, and the objective that weights them."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ibe_opt as ibe
from ibe_opt.errors import InputError

RNG = np.random.default_rng(0)
KERNEL = RNG.dirichlet(np.ones(4), (4, 2))
FORMS = {"pair": RNG.random((4, 2, 1)), "arrival": RNG.random((1, 1, 4)), "transition": RNG.random((4, 2, 4))}
TABLES = {name: np.broadcast_to(values, KERNEL.shape) for name, values in FORMS.items()}


@pytest.mark.parametrize("first", TABLES)
@pytest.mark.parametrize("second", TABLES)
def test_an_objective_is_planned_for_as_the_weighted_sum_would_be(first, second):
    outcomes = {"qaly": TABLES[first], "cost": TABLES[second] ** 2}
    mdp = ibe.MDP.from_arrays(KERNEL, outcomes=outcomes, objective={"qaly": 5, "cost": -2}, discount=0.9)
    same = ibe.MDP.from_arrays(KERNEL, 5 * outcomes["qaly"] - 2 * outcomes["cost"], discount=0.9)
    for options in ({}, {"ambiguity": [ibe.TotalVariation(0.2)], "nature": "best", "support": "all"}):
        assert ibe.plan(mdp, **options).values == pytest.approx(ibe.plan(same, **options).values)
    plan = pickle.loads(pickle.dumps(ibe.plan(mdp)))
    chain = KERNEL[range(4), plan.policy]
    for name, table in outcomes.items():
        values = np.linalg.solve(np.eye(4) - 0.9 * chain, (chain * table[range(4), plan.policy]).sum(axis=1))
        assert plan.outcomes[name].value == pytest.approx(values.mean())
        assert ibe.evaluate(mdp.with_outcome(name), plan).values == pytest.approx(values)


def test_a_mixed_objective_values_and_certifies_moves_that_the_source_lacks():
    outcomes = {"cost": [[1, 2], [3, 4]], "qaly": np.broadcast_to([5, 0], (2, 2, 2))}
    kernel, counts = np.eye(2)[:, None].repeat(2, axis=1), np.full((2, 2, 2), 500)
    source = ibe.MDP.from_arrays(kernel, outcomes=outcomes, objective={"qaly": 2, "cost": -1}, discount=0.5)
    assert ibe.estimate(source, counts, method="mle").mdp.expected_rewards == pytest.approx([4, 3, 2, 1])
    assert 4 < ibe.lower_bound(source, counts, [0, 0]).value < 6


def test_outcomes_come_from_a_keyed_table_or_from_the_models_own():
    frame = ibe.MDP.from_arrays(KERNEL, discount=0.9).to_frame().assign(wear=TABLES["transition"].ravel())
    keyed = pd.DataFrame({"action": [0, 1], "spend": [0, 7], "remark": ["free", "dear"]})
    own = ibe.MDP.from_frame(frame, discount=0.9, outcomes=["wear"], objective="wear")
    assert own.entry_rewards == pytest.approx(TABLES["transition"].ravel())
    other = ibe.MDP.from_frame(frame, discount=0.9, outcomes=keyed, objective={"spend": -1})
    assert list(other.outcomes) == ["spend"] and other.expected_rewards.tolist() == [0, -7] * 4


def test_a_logs_rewards_do_not_change_an_objective():
    source = ibe.MDP.from_arrays(KERNEL, outcomes=TABLES, objective={"pair": 1}, discount=0.9)
    fit = ibe.estimate(source, pd.DataFrame({"state": [0], "action": [0], "next_state": [1], "cost": [99.0]}))
    assert not fit.mdp.minimises
    assert fit.mdp.expected_rewards == pytest.approx(FORMS["pair"].ravel())
    assert list(next(fit.draws(1, 0)).outcomes) == list(TABLES)


def test_a_logged_move_needs_every_outcome():
    frame = pd.DataFrame({"state": [0, 1], "next_state": [0, 1], "probability": 1.0, "reward": 1.0, "wear": [1, 2]})
    source = ibe.MDP.from_arrays(
        np.eye(2)[:, None], [1, 1], outcomes=frame[["state", "next_state", "wear"]], discount=0.9
    )
    with pytest.raises(InputError, match="the outcome `wear` of moving to state 1 is stated nowhere"):
        ibe.estimate(source, [[[3, 1]], [[0, 4]]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcomes": TABLES, "objective": {"pear": 1}}, "Did you mean 'pair'"),
        ({"outcomes": TABLES, "objective": {"pair": np.inf}}, "finite number"),
        ({"outcomes": TABLES, "objective": "pair", "costs": TABLES["pair"]}, "cannot stand beside `costs`"),
        ({"objective": "pair"}, "has no `outcomes`"),
        ({"outcomes": [1, 2]}, "neither a table nor a map"),
        ({"outcomes": {"cost": np.ones(3)}}, r"`outcomes\['cost'\]` has shape"),
        ({"outcomes": {"cost": np.full((4, 2), np.nan)}}, "`cost` of moving to state 0 is stated nowhere"),
    ],
)
def test_wrong_outcomes_say_what_to_do(options, message):
    with pytest.raises(InputError, match=message):
        ibe.MDP.from_arrays(KERNEL, discount=0.9, **options)
