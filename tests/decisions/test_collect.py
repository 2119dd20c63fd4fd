import numpy as np
import pytest

import ibe_opt as ibe
from tests.decisions.helpers import transfer


def fork(counts=None, blocks=()):
    """From state 0, two gambles of like worth and a hopeless one. State 3 has them too, and is never reached."""
    gambles = [[0, 0.5, 0.5, 0], [0, 0.52, 0.48, 0], [0, 0.5, 0.5, 0]]
    kernel = [gambles, [[1, 0, 0, 0]] * 3, [[1, 0, 0, 0]] * 3, gambles]
    source = ibe.MDP.from_arrays(kernel, [[0, 0, -9], [1, 0, 0], [0, -1, -1], [0, 0, 0]], discount=0.9, initial=0)
    return ibe.estimate(source, counts, blocks)


@pytest.mark.parametrize("samples", [0, 1, 7, 500, 10**12])
@pytest.mark.parametrize("setting", [{}, {"horizon": 3}, {"discount": 1, "terminal": [5], "costs": True}])
def test_the_advice_is_whole_samples_of_active_pairs_with_the_right_total(setting, samples):
    fit, _ = transfer(**setting)
    advice = ibe.collect(fit, samples, draws=4)
    assert advice.shape == (6, 3) and advice.dtype.kind == "i" and advice.min() >= 0 and advice.sum() == samples
    assert not advice.ravel()[~fit.mdp.active].any()


def test_samples_go_to_the_close_choice_and_a_few_everywhere():
    advice = ibe.collect(fork(), 1200)
    assert advice[0, :2].min() > 450 and advice.min() >= 9


def test_samples_go_to_the_side_of_the_choice_that_the_log_lacks():
    counts = np.zeros((4, 3, 4))
    counts[0, 0, 1:3] = 500
    advice = ibe.collect(fork(counts), 400)
    assert advice[0, 1] > 350


def test_samples_go_to_the_choice_that_a_limit_leaves():
    gambles = [[0, 0.5, 0.5], [0, 0.52, 0.48], [0, 0.5, 0.5]]
    kernel, outcomes = [gambles, [[1, 0, 0]] * 3, [[1, 0, 0]] * 3], {"cost": [[0, 0, 1], [0] * 3, [0] * 3]}
    source = ibe.MDP.from_arrays(kernel, [[0, 0, 9], [1] * 3, [0] * 3], outcomes=outcomes, discount=0.9, initial=0)
    fit = ibe.estimate(source, None)
    assert ibe.collect(fit, 900)[0, :2].sum() < 50
    assert ibe.collect(fit, 900, limits={"cost": {"at_most": 1, "chance": 0.9}})[0, :2].sum() > 400


def test_a_row_that_the_blocks_fix_gets_none():
    advice = ibe.collect(fork(blocks=[ibe.TotalVariation(0, where={"action": 0})]), 1200)
    assert advice[0, 0] == 0 and advice[0, 1] > 900


def test_the_advice_follows_the_seed_and_not_the_units():
    plain, small = (ibe.collect(transfer(unit=unit)[0], 300, seed=4, draws=8) for unit in (1, 1e-12))
    assert np.abs(plain - small).max() <= 1


@pytest.mark.parametrize("samples", [-1, 2.5, "many"])
def test_samples_must_be_a_whole_number(samples):
    with pytest.raises(ibe.InputError, match="`samples`"):
        ibe.collect(fork(), samples)
