import sys

import numpy as np
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from ibe_opt.models import blocks as built_in
from tests.contract import reference, users
from tests.contract.reference import CENTER, POINTS, SETS, SOURCE, example, short_log
from tests.models.helpers import Custom, chain, same_counts


def fit(blocks, counts, **options):
    return ibe.estimate(SOURCE, counts.reshape(5, 2, 5), blocks, method="mle", jobs=1, **options)


def scores(estimate, counts):
    """Σ f log q, by pair."""
    rows = estimate.mdp.kernel.toarray()
    return (counts * np.log(np.where(counts > 0, rows, 1))).sum(axis=1) / counts.sum(axis=1)


def test_a_cap_is_worth_the_difference_of_the_slopes_on_its_two_sides():
    block = Custom(lambda block, q, _: block.add_component("cap", pyo.Constraint(expr=1000 * q[2] <= 100)))
    prices = ibe.estimate(chain(), same_counts(3, 3, 4), [block], method="mle").prices(0, 0)
    assert prices == pytest.approx({"simplex": 0.6 / 0.9, "custom.cap": (0.4 / 0.1 - 0.6 / 0.9) / 1000})


@pytest.mark.parametrize("solver", ["fast", "ipopt"])
@pytest.mark.parametrize(
    ("make", "bound", "names"),
    [
        (ibe.TotalVariation, 0.08, "budget"),
        (lambda radius: ibe.Wasserstein(radius, POINTS), 0.04, "budget"),
        (lambda radius: ibe.ValueAwareWasserstein(radius, POINTS[:, 0]), 0.02, "budget"),
        (lambda bound: ibe.Moment(bound, POINTS), 0.02, "shift"),
        (lambda slack: ibe.Interval(upper=CENTER + slack), 0.05, "cap"),
        (built_in.KullbackLeibler, 0.05, "budget"),
        (built_in.ChiSquare, 0.05, "budget"),
        (users.Hellinger, 0.02, "ball"),
        (users.Euclidean, 0.15, "ball"),
    ],
)
def test_a_price_is_the_slope_of_the_likelihood_in_the_bound(make, bound, names, solver):
    counts, step = short_log("kullback_leibler"), 1e-5
    below, above = (scores(fit([make(bound + change)], counts), counts) for change in (-step, step))
    estimate = fit([make(bound)], counts, solver=solver)
    prices = [
        sum(price for name, price in estimate.prices(*divmod(pair, 2)).items() if names in name) for pair in range(10)
    ]
    assert max(prices) > 0.1
    assert prices == pytest.approx((above - below) / (2 * step), rel=1e-3, abs=1e-4)


def test_each_of_several_blocks_gets_cvxpys_dual(monkeypatch):
    monkeypatch.setitem(sys.modules, "cyipopt", None)
    counts = short_log("kullback_leibler")
    blocks = [ibe.TotalVariation(0.15), ibe.Moment(0.03, POINTS), built_in.KullbackLeibler(0.07)]
    _, (moved, shifts, divergence, _) = reference.likeliest(blocks, counts / counts.sum(axis=1, keepdims=True))
    names = ["total_variation.budget", "moment.shift[0]", "moment.shift[1]", "kullback_leibler.budget"]
    expected, estimate = (
        np.column_stack([moved.dual_value, shifts.dual_value, divergence.dual_value]),
        fit(blocks, counts),
    )
    assert (expected.max(axis=0) > 0.1).all()
    for pair, duals in enumerate(expected):
        assert [estimate.prices(*divmod(pair, 2))[name] for name in names] == pytest.approx(duals, abs=1e-3)


def test_linked_pairs_are_priced_in_the_likelihood_of_their_mean_number_of_samples():
    def tied(gap):
        def build(block, q, row):
            if (first := row.shared("first", lambda: q)) is not q:
                block.tie = pyo.Constraint(expr=q[0] - first[0] == gap * (row.state == 2))

        return Custom(build, links=np.zeros((3, 1)))

    counts = np.array([[[8.0, 1, 1]], [[2, 4, 4]], [[4, 16, 20]]])
    # All three have q[0] = 14/60; the last alone would move its 4 against its 36.
    expected = (4 / (14 / 60) - 36 / (46 / 60)) / 20
    assert ibe.estimate(chain(), counts, [tied(0)], method="mle").prices(2, 0)["custom.tie"] == pytest.approx(expected)


def test_a_cap_beside_a_tilt_is_priced_with_the_ridge():
    counts, tilt = short_log("low_dimensional"), example(ibe.LowDimensional)

    def solved(slack):
        return fit([tilt, ibe.Interval(upper=CENTER + slack)], counts)

    def objective(estimate):
        logs = np.log(estimate.mdp.kernel.toarray()[0] / CENTER[0])
        shift = np.linalg.lstsq(np.column_stack([POINTS, np.ones(5)]), logs, rcond=None)[0][:2]
        return scores(estimate, counts)[0] - tilt.ridge / 2 * shift @ shift / counts[0].sum()

    slope = (objective(solved(0.0101)) - objective(solved(0.0099))) / 2e-4
    assert slope > 0.01
    assert sum(p for name, p in solved(0.01).prices(0, 0).items() if "cap" in name) == pytest.approx(slope, rel=1e-3)


def test_a_slack_block_is_worth_nothing():
    prices = fit([ibe.TotalVariation(0.99)], short_log("moment")).prices(0, 0)
    assert prices == pytest.approx(dict.fromkeys(prices, 0.0) | {"simplex": 1.0}, abs=1e-9)


@pytest.mark.parametrize("name", ["hellinger", "euclidean"])
def test_a_curved_ball_of_radius_zero_has_no_price(name):
    assert np.isnan(fit(SETS[f"{name} of 0"], short_log(f"{name} of 0")).prices(0, 0)[f"{name}.ball"])


def test_a_terminal_state_has_no_prices():
    source = ibe.MDP.from_arrays(np.tile([0.5, 0.5], (2, 1, 1)), np.zeros((2, 1)), discount=0.9, terminal=[1])
    with pytest.raises(ibe.InputError, match="State 1, action 0: the state is terminal"):
        ibe.estimate(source, np.zeros((2, 1, 2)), [ibe.TotalVariation(0.1)]).prices(1, 0)
