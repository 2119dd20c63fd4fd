import itertools
from dataclasses import dataclass

import numpy as np
import pytest

import ibe_opt as ibe
from ibe_opt.experiments.safe_improvement import DirichletShrinkage, Spibb
from tests.decisions.helpers import transfer
from tests.experiments.helpers import lake


def trial(baseline=None, **setting):
    """Each pair of a transfer has 0 to 9 samples."""
    fit, truth = transfer(states=4, **setting)
    rng = np.random.default_rng(0)
    counts = rng.multinomial(rng.integers(10, size=12) * truth.active, truth.kernel.toarray())
    return ibe.Trial(
        ibe.Case(fit.source, ibe.estimate(fit.source, counts.reshape(4, 3, 4)).counts, baseline=baseline), rng
    )


def test_dirichlet_shrinkage_weighs_the_source_as_so_many_samples():
    given = trial()
    totals = given.counts.toarray() + 7 * given.source.kernel.toarray()
    assert DirichletShrinkage(7).fit(given).kernel.toarray() == pytest.approx(totals / totals.sum(axis=1)[:, None])


@pytest.mark.parametrize("setting", [{}, {"costs": True}, {"discount": 1, "terminal": [3]}])
@pytest.mark.parametrize("baseline", [np.eye(3)[[1, 2, 0, 1]], np.full((4, 3), 1 / 3)], ids=["fixed", "random"])
def test_spibb_is_the_best_policy_that_keeps_the_baseline_on_rare_pairs(baseline, setting):
    given = trial(baseline, **setting)
    model, known = DirichletShrinkage(0).fit(given), given.counts.sum(axis=1).reshape(4, 3) >= 3
    choices = [
        [rule * ~row + rule[row].sum() * action for action in np.eye(3)[row]] or [rule]
        for rule, row in zip(baseline, known, strict=True)
    ]
    best = max(model.sign * ibe.evaluate(model, np.array(rules)).value for rules in itertools.product(*choices))
    assert model.sign * ibe.evaluate(model, Spibb(3).fit(given)).value == pytest.approx(best)
    assert best > model.sign * ibe.evaluate(model, baseline).value


def test_with_a_horizon_spibb_runs_from_the_frequencies_plan_to_the_baseline():
    given = trial(horizon=3, costs=True)
    assert np.array_equal(Spibb(0).fit(given), ibe.plan(DirichletShrinkage(0).fit(given)).policy)
    assert np.array_equal(Spibb(100).fit(given), ibe.plan(given.source).policy)


def test_decide_lies_between_pooled_and_the_source_at_each_radius():
    bold, timid = ({"decide": {"caution": caution, "draws": 30, "label": str(caution)}} for caution in (0, 1e6))
    rows = lake(methods=["pooled", "source", bold, timid, "spibb", "dirichlet_shrinkage"], radii=[0, 0.1], seeds=1)
    regret = rows.pivot(index="radius", columns="method", values="regret")
    assert regret["0"].tolist() == regret["pooled"].tolist() and regret.notna().all(axis=None)
    assert regret["1000000.0"][0] == regret["source"][0] != regret["pooled"][0]


def test_a_users_method_may_have_a_built_in_ones_name():
    @dataclass(frozen=True)
    class Spibb(ibe.Method):
        def fit(self, trial):
            return trial.source

    rows = lake(methods=["spibb", "source"], seeds=1, options={"methods": [Spibb]})
    assert rows["regret"].nunique() == 1
