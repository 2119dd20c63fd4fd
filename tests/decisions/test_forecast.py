import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import ibe_opt as ibe
from tests.decisions.helpers import CRITERIA, some_draws, with_draws, with_outcomes


def dense_course(mdp, kernel, policy, table, steps):
    """The shares, the shares by action, and the mean of `table`, by step."""
    shares, actions, paid = [mdp.initial], [], []
    for rule in np.broadcast_to(policy, (mdp.horizon or steps, *kernel.shape[:2]))[:steps]:
        taken = (shares[-1] * ~mdp.terminal)[:, None] * rule
        actions.append(taken.sum(axis=0))
        paid.append(np.einsum("sa,san,san", taken, kernel, table))
        shares.append(np.einsum("sa,san->n", taken, kernel) + shares[-1] * mdp.terminal)
    return np.array(shares), np.array(actions), np.array(paid)


def columns(bands, part="value"):
    return np.column_stack([getattr(bands[name], part) for name in sorted(bands)])


def ring(size):
    """Each state stays or moves on, half the time each."""
    return ibe.MDP.from_arrays(
        (sparse.eye(size) + sparse.eye(size, k=1) + sparse.eye(size, k=1 - size)) / 2, discount=0.9, initial=0
    )


@pytest.mark.parametrize("name", ["fixed", "varied", "random"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_course_is_that_of_dense_products(criterion, name):
    fit, tables, policies = with_outcomes(criterion)
    result = ibe.forecast(fit.mdp, policies[name], 4)
    kernel = fit.mdp.kernel.toarray().reshape(6, 3, 6)
    shares, actions, paid = dense_course(fit.mdp, kernel, policies[name], tables["qaly"], 4)
    assert columns(result.shares) == pytest.approx(shares)
    assert columns(result.actions) == pytest.approx(actions)
    assert result.outcomes["qaly"].value == pytest.approx(paid)
    assert result.totals["qaly"].value == pytest.approx(paid.cumsum())
    assert result.shares["0"].low is result.to_dict()["bands"] is None


def test_the_bands_are_the_quantiles_of_the_draws():
    fit, tables, policies = with_outcomes("horizon")
    kernels = some_draws(fit, 39)
    result = ibe.forecast(with_draws(fit, kernels), policies["random"], confidence=0.8, draws=39)
    shares, _, paid = zip(
        *(dense_course(fit.mdp, k, policies["random"], tables["qaly"], 5) for k in kernels), strict=True
    )
    assert columns(result.shares, "low") == pytest.approx(np.sort(shares, axis=0)[3])
    assert columns(result.shares, "high") == pytest.approx(np.sort(shares, axis=0)[-4])
    assert result.totals["qaly"].high == pytest.approx(np.sort(np.cumsum(paid, axis=1), axis=0)[-4])
    frame = result.to_frame().set_index(["kind", "name", "step"])
    assert frame.loc["outcome", "qaly", 2].tolist() == [each[2] for each in result.outcomes["qaly"]]


def test_bands_from_too_few_draws_for_quantiles_are_about_as_wide():
    fit, _, policies = with_outcomes("discounted")
    few, many = (ibe.forecast(fit, policies["fixed"], 3, draws=count) for count in (60, 200))
    for part in ("shares", "totals"):
        widths = [
            (columns(getattr(each, part), "high") - columns(getattr(each, part), "low"))[-1] for each in (few, many)
        ]
        assert widths[0] == pytest.approx(widths[1], rel=0.35)


def test_costs_are_forecast_as_costs_and_are_not_discounted():
    mdp = ibe.MDP.from_arrays([[[0.5, 0.5]], [[0, 1]]], costs=[[2], [6]], discount=0.5, initial=0)
    assert ibe.forecast(mdp, steps=3).outcomes["cost"].value.tolist() == [2, 4, 5]


def test_chosen_states_or_the_fullest_are_followed():
    assert list(ibe.forecast(ring(9), steps=2, states=["7", "1"]).shares) == ["7", "1"]
    assert list(ibe.forecast(ring(9), steps=2, states=2).shares) == ["0", "1"]


def test_a_large_forecast_follows_the_fullest_states_in_little_memory():
    mdp = ring(50_000)
    tracemalloc.start()
    result = ibe.forecast(mdp, "all:0", 400)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * 50_000 * 400
    assert result.shares["1"].value[:4].tolist() == [0, 1 / 2, 2 / 4, 3 / 8]
    assert "Only the 100 fullest of 50,000 states" in result.notes[0]


@pytest.mark.parametrize(
    ("criterion", "given", "message"),
    [
        ("discounted", {}, "`steps` is missing"),
        ("discounted", {"steps": 2.5}, "whole number"),
        ("discounted", {"steps": 10**9}, "over the limit"),
        ("horizon", {"steps": 6}, "`horizon` of 5"),
        ("horizon", {"states": ["ill"]}, "no state 'ill'"),
    ],
)
def test_mistakes_are_explained(criterion, given, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.forecast(with_outcomes(criterion)[0].mdp, **given)


def test_a_penalty_on_an_action_that_is_never_taken_leaves_the_bands_alone():
    kernel = np.array([[[0.9, 0.1], [1, 0]], [[0.8, 0.2], [1, 0]]])
    bands = []
    for penalty in (0, -1e12):
        fit = ibe.estimate(ibe.MDP.from_arrays(kernel, [[1, penalty], [0, penalty]], discount=0.9), None)
        drawn = [np.where([[1], [0]], [[[p, 1 - p]]], kernel) for p in (0.7, 0.8, 0.95)]
        bands.append(np.array(ibe.forecast(with_draws(fit, drawn), "all:0", 3, draws=3).outcomes["reward"]))
    assert bands[1] == pytest.approx(bands[0])
    assert np.ptp(bands[1][:, -1]) > 0.1
