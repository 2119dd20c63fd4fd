from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import ibe_opt as ibe
from ibe_opt.case import build_case
from ibe_opt.experiments.design import load_design
from tests.cli.helpers import BOUND, ROOT, write_csv
from tests.experiments.helpers import LAKE, gamble_experiment, lake, without_times, write_experiment


def by_method(path, **options):
    return ibe.run_experiment(path, jobs=1, **options).to_frame().set_index(["method", "radius"])


def test_the_measures_match_hand_arithmetic(tmp_path):
    # In the truth, safe pays 1 and risky 3 × 0.25; at radius 0.1, 3 × 0.15. A random policy gets their mean.
    methods = ["case", "vanilla", "total_variation", "source", "source_robust", "fqi"]
    rows = by_method(gamble_experiment(tmp_path, BOUND, methods=methods, radii=[0, 0.1]))
    columns = ["value", "regret", "regret_percent", "plain_value", "planned_value", "kernel_error", "policy_changes"]
    expected = {
        ("case", 0): [0.75, 0.25, 200, 0.75, 3 * 0.5, 0.25 / 2, 0],
        ("case", 0.1): [0.45, 0.55, 200, 0.75, 3 * 0.4, 0.25 / 2, 0],
        ("vanilla", 0): [1, 0, 0, 1, 1, 0.05 / 2, 1],
        ("total_variation", 0): [1, 0, 0, 1, 1, 0, 1],
        ("source", 0.1): [0.45, 0.55, 200, 0.75, 3 * 0.7, 0.55 / 2, 0],
        ("source_robust", 0): [1, 0, 0, 1, 1, 0.55 / 2, 1],
        ("fqi", 0.1): [1, 0, 0, 1, np.nan, np.nan, 1],
    }
    for run, numbers in expected.items():
        assert rows.loc[run, columns].tolist() == pytest.approx(numbers, abs=1e-5, nan_ok=True), run
    assert set(rows[rows.oracle].index.get_level_values("method")) == {"total_variation", "source_robust"}


def test_with_costs_the_value_is_a_cost_and_regret_is_positive(tmp_path):
    rows = by_method(gamble_experiment(tmp_path, {"paid": "cost"}, methods=["source", "vanilla", "fqi", "q_learning"]))
    assert rows["value"].tolist() == pytest.approx([1, 0.75, 0.75, 0.75])
    assert rows["regret"].tolist() == pytest.approx([0.25, 0, 0, 0])


@pytest.mark.parametrize(
    ("method", "block"),
    [
        ("vanilla_source", None),
        ("total_variation", {"total_variation": {"radius": "oracle"}}),
        ("wasserstein", {"wasserstein": {"radius": "oracle"}}),
        ("value_aware_wasserstein", {"value_aware_wasserstein": {"radius": "oracle"}}),
        ("moment", {"moment": {"bound": "oracle"}}),
        ("density_global", {"density_ratio": {"bound": "oracle"}}),
        ("density_local", {"density_ratio": {"bound": "oracle_local"}}),
        ("low_dimensional", {"low_dimensional": {}}),
    ],
)
def test_solve_reproduces_a_run_from_its_seed(method, block):
    (row,) = lake(methods=[method], samples={"total": 100}, seeds=[7], radii=0.1).itertuples()
    keys = {"target": {"simulate": {"total": 100}}, "seed": 7, "method": "mle", "side_information": block}
    solution = ibe.solve(build_case(LAKE | keys | {"ambiguity": {"total_variation": {"radius": 0.1}}}))
    assert (row.value, row.planned_value) == pytest.approx((solution.truth.robust_value, solution.value), abs=1e-5)
    assert row.optimal_value == pytest.approx(11.27075, abs=1e-4)
    assert row.oracle == solution.oracle


def test_unseen_pairs_are_uniform_under_vanilla_and_the_sources_otherwise():
    errors = lake(methods=["vanilla", "vanilla_source", "source"], samples=0, seeds=1)["kernel_error"]
    truth = build_case(LAKE).truth.kernel.toarray()
    assert errors[0] == pytest.approx(np.abs(truth - 1 / 16).sum(axis=1).mean() / 2)
    assert errors[1] == pytest.approx(errors[2])


def test_a_methods_rows_do_not_depend_on_its_company():
    alone = lake(methods=["igdf"], seeds=[3])
    together = lake(methods=["q_learning", "iwfqi", "igdf"], seeds=[1, 3], samples=[2, 5])
    pd.testing.assert_frame_equal(without_times(alone), without_times(together.tail(1)).reset_index(drop=True))


def test_methods_share_each_seeds_data_and_only_oracles_see_the_truth():
    trials = []

    @dataclass(frozen=True)
    class Spy(ibe.Method):
        oracle: bool = False

        def fit(self, trial):
            trials.append(trial)
            return np.full((16, 4), 0.25)

    rows = lake(methods=["spy", {"spy": {"oracle": True, "label": "peek"}}], options={"methods": [Spy]})
    logs = [trial.counts.toarray() for trial in trials]
    assert (logs[0] == logs[1]).all() and (logs[2] == logs[3]).all() and (logs[0] != logs[2]).any()
    assert [trial.case.truth is not None for trial in trials] == rows["oracle"].tolist() == [False, True] * 2
    assert rows["regret_percent"].tolist() == pytest.approx([100] * 4, abs=1e-3)


def test_a_method_that_changes_its_inputs_spoils_no_other():
    class Careless(ibe.Method):
        def fit(self, trial):
            trial.counts.data[:] = 1
            trial.source.kernel.data[:] = 1 / 16
            return trial.source

    beside = lake(methods=["careless", "pooled"], options={"methods": [Careless]})
    assert beside["kernel_error"][1::2].tolist() == lake(methods=["pooled"])["kernel_error"].tolist()


def test_an_oracle_does_not_widen_the_support_of_other_methods(tmp_path):
    # Only the truth lets `safe` reach `lost`, where the source pays 0.
    case = {"side_information": [{"total_variation": {"radius": "oracle"}}]}
    path = gamble_experiment(tmp_path, case, methods=["case", "vanilla"], radii=[0.5])
    with (tmp_path / "truth.csv").open("a") as file:
        file.write("start,safe,lost,0,-10\n")
    rows = by_method(path)
    assert rows.loc[("vanilla", 0.5), "planned_value"] == pytest.approx(1)
    assert rows.loc[("case", 0.5), "planned_value"] == pytest.approx(0.5)
    assert rows["oracle"].tolist() == [True, False]


def test_keys_of_the_case_and_of_methods_vary(tmp_path):
    vary = {"side_information.total_variation.radius": [0.1, 0.6], "methods.fixed.radius": [0.2, 0.4]}
    methods = ["case", {"total_variation": {"radius": 1, "label": "fixed"}}]
    rows = ibe.run_experiment(gamble_experiment(tmp_path, BOUND, methods=methods, vary=vary), jobs=1).to_frame()
    for method, key in zip(("case", "fixed"), vary, strict=True):
        runs = rows[rows.method == method]
        assert len(runs) == 4
        assert runs["planned_value"].tolist() == pytest.approx(np.maximum(1, 3 * (0.8 - runs[key])).tolist(), abs=1e-5)


def test_the_cases_own_method_key_gets_a_column_of_its_own():
    rows = lake(methods=["case", "pooled", "vanilla"], vary={"method": ["pooled", "mle"]}, seeds=1)
    errors = rows.set_index(["method", "case.method"])["kernel_error"]
    assert errors["case", "pooled"] == errors["pooled", "mle"] < errors["case", "mle"] == errors["vanilla", "pooled"]


def test_without_radii_the_cases_ambiguity_is_used(tmp_path):
    path = gamble_experiment(tmp_path, {"ambiguity": [{"total_variation": {"radius": 0.2}}]}, methods=["source"])
    assert by_method(path).loc[("source", 0.2), "value"] == pytest.approx(3 * 0.05)


def test_without_a_truth_held_out_likelihood_and_changed_decisions_compare_the_methods(tmp_path):
    case = {"truth": None, "wins": 0, "losses": 8, **BOUND}
    results = ibe.run_experiment(
        gamble_experiment(tmp_path, case, methods=["source", "case", "vanilla"], seeds=3), jobs=1
    )
    rows = results.to_frame()
    assert rows["held_out_log_likelihood"].tolist() == pytest.approx([np.log(0.2), np.log(0.5), 0] * 3)
    assert set(rows["samples"]) == {6} and rows["value"].isna().all()
    changes = results.policy_changes()[["method", "state", "source_action", "action", "share"]]
    assert changes.to_numpy().tolist() == [["vanilla", "start", "risky", "safe", 1.0]]


def test_a_held_out_transition_is_never_fitted_to(tmp_path):
    path = gamble_experiment(
        tmp_path, {"truth": None, "wins": 1, "losses": 1}, methods=["vanilla"], holdout=0.5, seeds=4
    )
    rows = by_method(path)
    assert (rows["held_out_ruled_out"] == 1).all()
    assert rows["held_out_log_likelihood"].tolist() == pytest.approx([np.log(1e-6)] * 4)


@pytest.mark.parametrize("kind", ["per_pair", "total"])
def test_a_log_is_subsampled_without_replacement(tmp_path, kind):
    case = {"truth": None, "wins": 5, "losses": 15}
    sampler = load_design(gamble_experiment(tmp_path, case, samples={kind: [4, 15]})).scenarios[0].setup.sampler
    (few, aside), (rest, same) = sampler.draw(4, 0), sampler.draw(15, 0)
    assert (few.sum(), rest.sum(), aside.sum()) == (4, 15, 5)
    assert (aside != same).nnz == 0 and (rest + aside != sampler.log).nnz == 0 and (few > rest).nnz == 0


def test_a_failed_run_is_recorded_and_the_rest_go_on(tmp_path):
    path = gamble_experiment(tmp_path, methods=[{"density_ratio": {"bound": 2}}, "vanilla"])
    rows = [("start", "safe", "done", 1, 1), ("start", "risky", "won", 1, 3), ("start", "risky", "lost", 0, 0)]
    write_csv(tmp_path / "source.csv", "state,action,next_state,probability,reward", rows)
    results = ibe.run_experiment(path, tmp_path / "out", jobs=1)
    failed, solved = results.to_frame().itertuples()
    assert "smoothing" in failed.error and np.isnan(failed.value) and solved.value == pytest.approx(1)
    assert "density_ratio failed in 1 of 1 runs" in results.notes[-1]
    assert results.summary()["failed"].tolist() == [1, 0]


def test_a_method_may_run_on_fewer_seeds():
    results = ibe.run_experiment(
        {"case": LAKE, "samples": 1, "seeds": [4, 2, 9], "methods": [{"pooled": {"seeds": 2}}, "source"]}, jobs=1
    )
    assert results.to_frame().groupby("method")["seed"].agg(list).to_dict() == {"pooled": [4, 2], "source": [4, 2, 9]}
    assert results.notes == ("pooled ran on the first 2 of the 3 seeds.",)


def test_every_method_runs_on_a_sparse_model_with_terminal_states_and_a_horizon():
    case = {
        "source": {"gymnasium": "FrozenLake-v1", "kwargs": {"is_slippery": False}},
        "truth": {"gymnasium": "FrozenLake-v1"},
        "discount": 1,
        "horizon": 12,
    }
    methods = [
        "vanilla",
        "total_variation",
        "pooled",
        "fqi",
        "iwfqi",
        {"igdf": {"updates": 20}},
        "q_learning",
        "source",
    ]
    regrets = lake(case=case, methods=methods, samples=3000, seeds=1).set_index("method")["regret_percent"]
    assert (regrets[["vanilla", "total_variation", "pooled", "fqi", "q_learning"]] < 5).all()
    assert regrets.notna().all() and regrets["source"] > 30


def test_plugins_add_methods_and_blocks():
    plugins = [ROOT / "cases/experiments/dirichlet.py", ROOT / "models/hazard_cap.py"]
    methods = [{"dirichlet": {"strength": 1e-9}}, {"hazard_cap": {"states": [5], "slack": 1}}, "vanilla"]
    pytest.importorskip("cyipopt")
    errors = lake(methods=methods, seeds=1, options={"plugin": plugins})["kernel_error"]
    assert errors.tolist() == pytest.approx([errors[2]] * 3, abs=1e-4)


def test_overrides_reach_the_experiment_its_methods_and_a_case_in_another_file(tmp_path):
    path = gamble_experiment(tmp_path, methods=["total_variation"])
    changes = ["seeds=[5]", "methods.total_variation.radius=0.1", "truth=source.csv", "case.discount=0.5"]
    (row,) = ibe.run_experiment(path, set=changes, jobs=1).to_frame().itertuples()
    assert (row.seed, row.oracle, row.planned_value, row.value) == pytest.approx((5, False, 2.1, 2.4))


def test_resuming_refuses_changed_data_tables_and_code(tmp_path):
    write_csv(tmp_path / "radius.csv", "state,action,radius", [("start", "risky", 0.1)])
    plugin = tmp_path / "plugin.py"
    plugin.write_text((ROOT / "cases/experiments/dirichlet.py").read_text())
    path = gamble_experiment(tmp_path, methods=[{"total_variation": {"radius": "radius.csv"}}, "dirichlet"], figures=[])

    def again(**options):
        return ibe.run_experiment(path, tmp_path / "out", plugin=plugin, jobs=1, **options).to_frame()

    first = again()
    for name in ("log.csv", "radius.csv", "plugin.py"):
        before = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(before + b"\n")
        with pytest.raises(ibe.InputError, match=f"{name} has changed"):
            again()
        (tmp_path / name).write_bytes(before)
    with pytest.raises(ibe.InputError, match=r"`case\.discount` was 0\.9 and is now 0\.8"):
        again(set=["discount=0.8"])
    pd.testing.assert_frame_equal(again(set=["title=Redrawn"]), first, check_exact=True)


def test_resuming_refuses_a_class_that_was_edited(tmp_path):
    def run(body):
        namespace = {"Method": ibe.Method}
        exec(f"class Own(Method):\n    def fit(self, trial):\n        return {body}", namespace)
        return lake(tmp_path, methods=["own"], figures=[], options={"methods": [namespace["Own"]]})

    run("[0] * 16")
    run("[0] * 16")
    with pytest.raises(ibe.InputError, match=r"`code\.own`"):
        run("[1] * 16")


@pytest.mark.parametrize("path", sorted((ROOT / "cases/experiments").rglob("*.yml")), ids=lambda path: path.stem)
def test_each_shipped_experiment_loads(path):
    from ibe_opt.experiments.catalogue import Catalogue
    from ibe_opt.experiments.document import read_experiment

    written, catalogue = read_experiment(path, ()), Catalogue([ROOT / "cases/experiments/dirichlet.py"])
    labels = [catalogue.named(entry, "", None, None).label for entry in written.keys.methods]
    assert len(set(labels)) == len(labels)
    assert build_case(written.case, written.case_folder).source.n_states > 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sample": [1]}, r"line \d+: `sample` is not a known key. Did you mean 'samples'"),
        ({"case": None}, "`case` is missing"),
        ({"case": "absent.yml"}, "absent.yml"),
        ({"case": LAKE | {"discont": 1}}, "Did you mean 'discount'"),
        ({"methods": ["vanila", "fqj"]}, "(?s)Did you mean 'vanilla'.*Did you mean 'fqi'"),
        ({"methods": ["fqi", "fqi"]}, "Give one a `label`"),
        ({"methods": [{"igdf": {"kep": 0.5}}]}, "`igdf.kep` is not a known key. Did you mean 'keep'"),
        ({"methods": [{"igdf": {"keep": 2}}]}, "`igdf.keep` cannot be 2"),
        ({"methods": [{"iwfqi": {"source_samples": "many"}}]}, "same"),
        ({"methods": [{"pooled": {"radius": 1}}]}, "`pooled.radius` is not a known key"),
        ({"methods": [{"moment": {"features": ["rows"]}}]}, "Did you mean 'row'"),
        ({"methods": [{"case": {"method": "mlee"}}]}, "Did you mean 'mle'"),
        ({"methods": [{"fqi": 3}]}, "each method is a name"),
        ({"methods": []}, "`methods`"),
        ({"samples": [1, 1]}, "lists 1 twice"),
        ({"samples": [1.5]}, "whole number"),
        ({"samples": {"total": 1, "per_pair": 1}}, "exactly one"),
        ({"samples": None}, "Give `samples`"),
        ({"radii": [-0.1]}, "`radii` cannot be -0.1"),
        ({"seeds": 0}, "`seeds` cannot be 0"),
        ({"seeds": 10**6, "radii": [0, 1]}, "over the limit"),
        ({"holdout": 0.2}, "simulates its data"),
        ({"vary": {"seed": [1]}}, "own `seeds`"),
        ({"vary": {"discont": [1]}}, "Did you mean 'discount'"),
        ({"vary": {"discount": [0.9, 2]}}, r"line \d+, vary discount: `discount` cannot be 2"),
        ({"vary": {"methods.igdf.keep": [1]}}, "no method is called igdf"),
        ({"vary": {"method": ["mle"]}, "methods": ["vanilla"]}, "Add the method `case`"),
        ({"vary": {"target.simulate.total": [1]}}, "`samples` overrules"),
        ({"figures": ["valeu"]}, "Did you mean 'value'"),
        ({"fisher": {"state": 99, "action": 0}}, "no state"),
        ({"case": LAKE | {"ambiguity": [{"density_ratio": {"bound": 2}}]}, "radii": [0.1]}, "under `vary`"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_written(tmp_path, keys, message):
    path = write_experiment(tmp_path, **{"case": LAKE, "samples": [1]} | keys)
    with pytest.raises(ibe.InputError, match=message):
        ibe.run_experiment(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": ["iwfqi"]}, "iwfqi is an oracle"),
        ({"methods": ["density_local"]}, "density_local is an oracle"),
        ({"samples": {"total": 9}}, "the log has 8 once 2 are held out"),
        ({"samples": {"episodes": 9}}, "needs a simulated target"),
    ],
)
def test_what_needs_a_truth_is_refused_without_one(tmp_path, keys, message):
    with pytest.raises(ibe.InputError, match=message):
        ibe.run_experiment(gamble_experiment(tmp_path, {"truth": None}, **keys))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda trial: None, "returned nothing"),
        (lambda trial: [0, 1], "`policy` has shape"),
        (lambda trial: trial.source.with_kernel(2 * trial.source.kernel), "no distribution"),
    ],
)
def test_a_wrong_answer_from_a_users_method_is_refused(answer, message):
    class Own(ibe.Method):
        def fit(self, trial):
            return answer(trial)

    with pytest.raises(ibe.InputError, match=f"Method own: .*{message}"):
        lake(methods=["own"], options={"methods": [Own]})


@pytest.mark.parametrize("samples", [[5], {"per_pair": [5]}, {"total": [5]}])
def test_setting_one_kind_of_samples_replaces_another(samples):
    rows = lake(methods=["source"], samples=samples, options={"set": ["samples.total=[7]"]})
    assert rows["transitions"].tolist() == [7, 7]
