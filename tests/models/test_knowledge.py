"""What blocks say of their own sets, and what a user's block gains by saying it."""

from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy import stats

import ibe_opt as ibe
from ibe_opt.estimation.distances import distance
from ibe_opt.theory import deviation_bound
from models.entry_band import EntryBand
from tests.data.helpers import MACHINE, write

CENTER = np.array([0.5, 0.3, 0.2, 0.0])
SOURCE = ibe.MDP.from_arrays([[CENTER]] * 4, discount=0.9)
DIVERGENCES = [
    (ibe.KullbackLeibler, lambda q: stats.entropy(q, CENTER)),
    (ibe.ChiSquare, lambda q: stats.chisquare(q[:3], CENTER[:3]).statistic),
]


@pytest.mark.parametrize(("kind", "measure"), DIVERGENCES)
def test_a_divergence_measures_encloses_and_bounds_every_set(kind, measure):
    for q in np.random.default_rng(0).dirichlet([0.5] * 3, 30):
        q = np.append(q, 0.0)
        other = ibe.MDP.from_arrays([[q]] * 4, discount=0.9)
        assert distance(kind(0), SOURCE, other) == pytest.approx(measure(q))
        block = kind(measure(q))
        assert np.abs(q - CENTER).sum() / 2 <= block.enclosure(SOURCE).radius
        (limit,) = block.scores(SOURCE)
        for masses in (lambda row: row, lambda row: 1 - row):
            assert (masses(q) <= limit.most(masses(CENTER), np.arange(4)) + 1e-12).all()


@pytest.mark.parametrize(("kind", "measure"), DIVERGENCES)
def test_a_divergence_is_contradicted_just_when_its_radius_is_too_small(kind, measure):
    q, counts = np.array([0.3, 0.45, 0.25, 0.0]), np.zeros((4, 1, 4))
    counts[0, 0] = 20_000 * q
    assert not ibe.contradictions(SOURCE, counts, [kind(measure(q))])
    assert ibe.contradictions(SOURCE, counts, [kind(0.75 * measure(q))])
    counts[0, 0, 3] = 1
    assert "state 3" in str(ibe.contradictions(SOURCE, counts, [kind(10)])[0])
    assert not ibe.contradictions(SOURCE, counts, [kind(np.inf)])


class FirstIsRare:
    def build(self, block, q, row):
        block.cap = pyo.Constraint(expr=q[0] <= 0.1)


class Overriding(ibe.TotalVariation):
    build = FirstIsRare.build


class Mixed(FirstIsRare, ibe.TotalVariation):
    pass


@pytest.mark.parametrize("kind", [Overriding, Mixed])
def test_a_subclass_with_another_set_inherits_none_of_its_parents_answers(kind):
    fit = ibe.estimate(SOURCE, None, [kind(0.01)], method="mle")
    assert fit.mdp.kernel.toarray()[0] == pytest.approx([0.1, 0.54, 0.36, 0], abs=1e-6)
    assert (deviation_bound(SOURCE, [kind(0.01)]) == 1).all()
    with pytest.raises(ibe.InputError, match="no radius to measure"):
        distance(kind(0.01), SOURCE, SOURCE)


@dataclass(frozen=True)
class Sharp(ibe.SideInformation):
    """Σ q² ≤ 0.34, which the center breaks."""

    def build(self, block, q, row):
        block.budget = pyo.Constraint(expr=sum(q[j] ** 2 for j in q) <= 0.34)


def test_a_log_like_the_center_contradicts_a_nonlinear_block_that_excludes_it():
    assert ibe.contradictions(SOURCE, np.tile(5000 * CENTER, (4, 1, 1)), [Sharp()])


@dataclass(frozen=True)
class Drift(ibe.SideInformation):
    def build(self, block, q, row):
        raise AssertionError("A block that describes itself is tested without its program.")

    def enclosure(self, center):
        return ibe.Enclosure(radius=0.3)

    def scores(self, center):
        return [ibe.Score(np.arange(4), 0.1, "the drift")]


def test_a_users_block_is_bounded_and_tested_by_what_it_says():
    assert deviation_bound(SOURCE, [Drift()]) == pytest.approx(0.6)
    assert not ibe.contradictions(SOURCE, np.tile([4500, 3000, 2500, 0], (4, 1, 1)), [Drift()])
    assert "the drift is 0.2 more" in str(
        ibe.contradictions(SOURCE, np.tile([3500, 3000, 3500, 0], (4, 1, 1)), [Drift()])[0]
    )


PLUGIN = """\
from dataclasses import dataclass
import numpy as np
import ibe_opt as ibe

@dataclass(frozen=True)
class ChiSquare(ibe.SideInformation):
    radius: float

    def build(self, block, q, row): ...

    def distance(self, center, other):
        return np.full(center.kernel.shape[0], 0.125)
"""


def test_a_plugin_takes_a_built_ins_name_and_reads_its_own_oracle(tmp_path):
    write(tmp_path, model_csv=MACHINE, own_py=PLUGIN)
    case = "source: model.csv\ntruth: model.csv\ndiscount: 0.9\nside_information: [chi_square: {radius: oracle}]\n"
    write(tmp_path, case_yml=case)
    (block,) = ibe.load_case(tmp_path / "case.yml", plugin=[tmp_path / "own.py"]).side_information
    assert type(block) is not ibe.ChiSquare
    assert (block.radius == 0.125).all()
    assert (ibe.load_case(tmp_path / "case.yml").side_information[0].radius == 0).all()


def test_the_sample_blocks_answers_agree_with_its_program():
    other = ibe.MDP.from_arrays([[[0.3, 0.4, 0.25, 0.05]]] * 4, discount=0.9)
    assert distance(EntryBand(0), SOURCE, other) == pytest.approx(0.2)
    counts = np.tile([3000, 4000, 2500, 500], (4, 1, 1))
    assert not ibe.contradictions(SOURCE, counts, [EntryBand(0.2)])
    assert ibe.contradictions(SOURCE, counts, [EntryBand(0.15)])
    fit = ibe.estimate(SOURCE, counts, [EntryBand(0.1)], method="mle")
    assert fit.mdp.kernel.toarray()[0] == pytest.approx([0.4, *(np.array([8, 5, 1]) * 0.6 / 14)], abs=1e-6)


def test_wassersteins_own_distance_is_its_kernels():
    rng = np.random.default_rng(0)
    first, second = (ibe.MDP.from_arrays(rng.dirichlet([1] * 5, (5, 1)), discount=0.9) for _ in range(2))
    block = ibe.Wasserstein(0, points=rng.normal(size=(5, 2)))
    assert block.distance(first, second.kernel.data) == pytest.approx(distance(block, first, second).ravel())
