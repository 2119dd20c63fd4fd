"""A pandas parameter is read by its labels, in whatever order they come."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy import sparse

import ibe_opt as ibe
from ibe_opt.models import blocks as built_in
from models.entry_band import EntryBand
from tests.models.helpers import Custom

STATES, ACTIONS = ["new", "worn", "old", "broken"], ["run", "fix"]
RNG = np.random.default_rng(0)
ROWS = RNG.dirichlet(np.full(4, 3), (4, 2))
SOURCE = ibe.MDP.from_arrays(ROWS, RNG.random((4, 2)), discount=0.9, states=STATES, actions=ACTIONS)
COUNTS = RNG.multinomial(40, RNG.dirichlet(np.ones(4), (4, 2)))
PAIRS = pd.MultiIndex.from_product([STATES, ACTIONS])

BY_PAIR = pd.DataFrame(RNG.random((4, 2)) / 8, STATES, ACTIONS)
BY_MOVE = pd.DataFrame(ROWS.reshape(8, 4), PAIRS, STATES)
FEATURES = pd.DataFrame(RNG.random((4, 2)), STATES, ["age", "load"])
GROUPS = pd.DataFrame([[0, 1], [0, 0], [2, 1], [2, 2]], STATES, ACTIONS)


def capped(slack):
    def recipe(block, q, row):
        limits = row.center + row.at(slack)
        block.cap = pyo.Constraint(list(q), rule=lambda _, j: q[j] <= limits[j])

    return Custom(recipe)


def tied(groups):
    def recipe(block, q, row):
        if (first := row.shared("first", lambda: q)) is not q:
            block.tie = pyo.Constraint(expr=q[0] == first[0])

    return Custom(recipe, groups)


PARAMETERS = {
    "total_variation.radius": (ibe.TotalVariation, BY_PAIR),
    "kullback_leibler.radius": (built_in.KullbackLeibler, BY_PAIR),
    "chi_square.radius": (built_in.ChiSquare, BY_PAIR),
    "wasserstein.radius": (lambda radius: ibe.Wasserstein(radius, FEATURES.to_numpy()), BY_PAIR / 2),
    "wasserstein.points": (lambda points: ibe.Wasserstein(0.03, points), FEATURES),
    "value_aware_wasserstein.radius": (lambda radius: ibe.ValueAwareWasserstein(radius, np.arange(4)), BY_PAIR),
    "value_aware_wasserstein.values": (lambda values: ibe.ValueAwareWasserstein(0.02, values), FEATURES["age"]),
    "moment.bound": (lambda bound: ibe.Moment(bound, FEATURES.to_numpy()), BY_PAIR / 4),
    "moment.bound by feature": (lambda bound: ibe.Moment(bound, FEATURES), pd.Series({"age": 0.01, "load": 0.1})),
    "moment.features": (lambda features: ibe.Moment(0.01, features), FEATURES),
    "density_ratio.bound": (ibe.DensityRatio, 1 + 3 * BY_PAIR),
    "density_ratio.bound by move": (ibe.DensityRatio, 1 + BY_MOVE),
    "interval.lower": (ibe.Interval, BY_PAIR * 2),
    "interval.lower by move": (ibe.Interval, 0.8 * BY_MOVE),
    "interval.upper": (lambda upper: ibe.Interval(upper=upper), 0.25 + BY_PAIR),
    "interval.upper by move": (lambda upper: ibe.Interval(upper=upper), 1.2 * BY_MOVE),
    "low_dimensional.features": (ibe.LowDimensional, FEATURES),
    "low_dimensional.shared": (lambda shared: ibe.LowDimensional(np.arange(4), shared=shared), GROUPS),
    "where": (lambda mask: ibe.TotalVariation(0.01, where=mask), GROUPS == 0),
    "groups": (tied, GROUPS),
    "row.at": (capped, BY_PAIR),
    "row.at by move": (capped, BY_MOVE / 4),
}


def estimated(block, solver="fast"):
    return ibe.estimate(SOURCE, COUNTS, [block], method="mle", solver=solver, jobs=1).mdp.kernel.toarray()


def reversed_axes(frame):
    return frame.iloc[::-1] if frame.ndim == 1 else frame.iloc[::-1, ::-1]


@pytest.mark.parametrize("solver", ["fast", "ipopt"])
@pytest.mark.parametrize("name", PARAMETERS)
def test_a_frame_in_another_order_means_the_same(name, solver):
    make, frame = PARAMETERS[name]
    expected = estimated(make(frame.to_numpy()))
    assert np.abs(estimated(make(reversed_axes(frame).to_numpy())) - expected).max() > 1e-3
    assert estimated(make(reversed_axes(frame)), solver) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", [name for name in PARAMETERS if not name.startswith(("low", "groups"))])
def test_also_in_planning_and_the_certificate(name):
    make, frame = PARAMETERS[name]
    ordered, turned = ([make(given)] for given in (frame.to_numpy(), reversed_axes(frame)))
    assert ibe.plan(SOURCE, turned).values == pytest.approx(ibe.plan(SOURCE, ordered).values, abs=1e-5)
    bounds = [ibe.lower_bound(SOURCE, 0 * COUNTS, [0, 1, 0, 1], blocks).value for blocks in (ordered, turned)]
    assert bounds[1] == pytest.approx(bounds[0], abs=1e-5)


@pytest.mark.parametrize("name", [name for name in PARAMETERS if name != "moment.bound by feature"])
def test_a_misspelt_label_is_refused(name):
    make, frame = PARAMETERS[name]
    with pytest.raises(ibe.InputError, match="worn"):
        estimated(make(frame.rename({"worn": "worm"})))


def test_a_series_over_pairs_is_a_frame_of_states_by_actions():
    radii = BY_PAIR.stack().iloc[::-1]
    assert np.array_equal(estimated(ibe.TotalVariation(radii)), estimated(ibe.TotalVariation(BY_PAIR.to_numpy())))


def test_a_model_from_a_table_takes_radii_in_the_users_own_order():
    moves = [("new", "new", 0.8), ("new", "worn", 0.2), ("worn", "broken", 1.0), ("broken", "new", 1.0)]
    table = pd.DataFrame(moves, columns=["state", "next_state", "probability"]).assign(action="run", reward=1)
    source = ibe.MDP.from_frame(table, discount=0.9)
    log = pd.DataFrame({"state": "new", "action": "run", "next_state": ["new", "worn"], "count": [20, 80]})
    radii = pd.DataFrame({"run": {"new": 0.1, "worn": 0.5, "broken": 0.5}})
    fit = ibe.estimate(source, log, [ibe.TotalVariation(radii)], method="mle")
    assert fit.moved[source.states.index("new"), 0] == pytest.approx(0.1)


class Described(ibe.SideInformation):
    """Its enclosure holds its parameters as they were given."""

    def __init__(self, **known):
        super().__init__()
        self._store(known=known)

    def build(self, block, q, row):
        raise AssertionError("An exact enclosure needs no program.")

    def enclosure(self, center):
        return ibe.Enclosure(**self.known, is_exact=True)


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        (EntryBand(BY_PAIR.iloc[::-1, ::-1]), EntryBand(BY_PAIR.to_numpy())),
        (Described(radius=BY_PAIR.iloc[::-1, ::-1]), ibe.TotalVariation(BY_PAIR.to_numpy())),
        (Described(upper=1.2 * BY_MOVE.iloc[::-1, ::-1]), ibe.Interval(upper=1.2 * ROWS)),
        (Described(upper=sparse.coo_array(1.2 * BY_MOVE.to_numpy())), ibe.Interval(upper=1.2 * ROWS)),
    ],
)
def test_a_certificate_reads_a_users_enclosure_by_its_labels(given, plain):
    found, expected = (ibe.lower_bound(SOURCE, 10 * ROWS, [0] * 4, [block]).values for block in (given, plain))
    assert found == pytest.approx(expected)
