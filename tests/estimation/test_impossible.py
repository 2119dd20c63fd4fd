"""`impossible: drop` gives what a log without the forbidden moves gives."""

from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
import pytest

import ibe_opt as ibe
from tests.data.helpers import write

KERNEL = np.array([[[0.6, 0.3, 0.1]], [[0.0, 0.7, 0.3]], [[0.1, 0.1, 0.8]]])
SOURCE = ibe.MDP.from_arrays(KERNEL, [[2], [1], [0]], discount=0.9)
COUNTS = np.array([[[30, 15, 5]], [[4, 20, 16]], [[0, 0, 30]]])
CLEAN = COUNTS * (KERNEL > 0)


@dataclass(frozen=True)
class NoReturn(ibe.SideInformation):
    """From state 1, the other states take everything."""

    def build(self, block, q, row):
        if row.state == 1:
            block.floor = pyo.Constraint(expr=q[1] + q[2] >= 1)


@dataclass(frozen=True)
class AtLeast(ibe.SideInformation):
    successor: int
    mass: float

    def build(self, block, q, row):
        if row.state == 1:
            block.floor = pyo.Constraint(expr=q[self.successor] >= self.mass)


@dataclass(frozen=True)
class Curved(ibe.SideInformation):
    def build(self, block, q, row):
        if row.state == 1 and 0 in q:
            block.cap = pyo.Constraint(expr=q[0] ** 2 <= 0)


FORBIDDING = {
    "one_way": [ibe.OneWay([0, 1, 2])],
    "kl": [ibe.KullbackLeibler(0.5)],
    "tilt": [ibe.LowDimensional([0, 1, 2])],
    "custom": [NoReturn()],
    "together": [AtLeast(1, 0.6), AtLeast(2, 0.4)],
    "curved": [Curved()],
}


@pytest.mark.parametrize("method", ["pooled", "mle"])
@pytest.mark.parametrize("blocks", FORBIDDING.values(), ids=FORBIDDING)
def test_forbidden_moves_are_refused_or_left_out_with_a_note(blocks, method):
    with pytest.raises(ibe.ImpossibleDataError, match=r"State 1, action 0: next state 0 .*`impossible: drop`"):
        ibe.estimate(SOURCE, COUNTS, blocks, method=method)
    fit = ibe.estimate(SOURCE, COUNTS, blocks, method=method, impossible="drop")
    clean = ibe.estimate(SOURCE, CLEAN, blocks, method=method, impossible="drop")
    assert fit.mdp.kernel.toarray() == pytest.approx(clean.mdp.kernel.toarray(), abs=1e-12)
    assert fit.samples.ravel().tolist() == [50, 36, 30]
    (note,) = set(fit.notes) - set(clean.notes)
    assert "4 of 120 transitions, most often from state 1 to 0" in note


@pytest.mark.parametrize(
    "blocks",
    [[AtLeast(1, 0.6), AtLeast(2, 0.39999)], [ibe.TotalVariation(1e-4)], [ibe.Monotone([0, 1, 2])]],
    ids=["together", "tv", "monotone"],
)
def test_a_move_that_is_merely_unlikely_is_kept(blocks):
    assert ibe.estimate(SOURCE, COUNTS, blocks, impossible="drop").samples.sum() == 120


def test_a_move_that_linked_pairs_forbid_is_left_out():
    source = ibe.MDP.from_arrays([[[0, 1]], [[0.5, 0.5]]], discount=0.9)
    fit = ibe.estimate(source, [[[0, 9]], [[2, 5]]], [ibe.Monotone([0, 1])], impossible="drop", method="mle")
    assert fit.samples.ravel().tolist() == [9, 5]


def test_the_tests_and_the_certificate_see_the_same_log():
    blocks = FORBIDDING["one_way"]
    assert ibe.contradictions(SOURCE, COUNTS, blocks)
    assert not ibe.contradictions(SOURCE, COUNTS, blocks, impossible="drop")
    certified = ibe.lower_bound(SOURCE, COUNTS, [0, 0, 0], blocks, impossible="drop")
    assert certified.values == pytest.approx(ibe.lower_bound(SOURCE, CLEAN, [0, 0, 0], blocks).values)
    assert any("Left out" in note for note in certified.notes)


def panel_case(folder, visits, more=""):
    model = "".join(f"{s},go,{t},{1 / 3},{2 - s}\n" for s in range(3) for t in range(3))
    rows = "".join(f"{who},{time},{state},go\n" for who, path in enumerate(visits) for time, state in path)
    case = "source: model.csv\ntarget: {panel: panel.csv, step: 1}\ndiscount: 0.9\nconfidence: 0.9\n"
    write(
        folder,
        model_csv=f"state,action,next_state,probability,reward\n{model}",
        panel_csv=f"id,time,state,action\n{rows}",
        case_yml=f"{case}side_information: [one_way: {{order: [0, 1, 2]}}]\n{more}",
    )
    return ibe.load_case(folder / "case.yml")


@pytest.mark.parametrize("wrong", [[(0, 1), (1, 0)], [(0, 2), (3, 0)]], ids=["one step", "a long gap"])
def test_a_panel_learns_nothing_from_a_forbidden_move(tmp_path, wrong):
    visits = [[(0, 0), (1, 0), (4, 1), (7, 1), (8, 2)], [(0, 0), (3, 0), (4, 1), (5, 1), (8, 2), (9, 2)]] * 3
    clean = ibe.solve(panel_case(tmp_path, visits))
    with pytest.raises(ibe.InputError, match="`impossible: drop`"):
        ibe.solve(panel_case(tmp_path, [*visits, wrong]))
    dropped = ibe.solve(panel_case(tmp_path, [*visits, wrong], "impossible: drop"))
    assert dropped.estimate.mdp.kernel.toarray() == pytest.approx(clean.estimate.mdp.kernel.toarray(), abs=1e-9)
    assert any("side information forbids" in note for note in dropped.notes)


@pytest.mark.parametrize(("block", "helps"), [(ibe.DensityRatio(2), True), (ibe.OneWay([0, 1]), False)])
def test_smoothing_is_advised_only_where_it_helps(block, helps):
    with pytest.raises(ibe.ImpossibleDataError) as refusal:
        ibe.estimate(SOURCE, COUNTS, [block])
    assert ("smoothing" in str(refusal.value)) == helps
