import sys
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy import sparse

import ibe_opt as ibe
from ibe_opt import parallel
from ibe_opt.solvers.mle import stacks
from tests.estimation.reference import HazardCap, KlBall, listing_everything, random_problem

LINE = np.arange(3.0)


@pytest.fixture(params=["fast", "ipopt"])
def solver(request):
    return request.param


def fit_row(center, counts, blocks, **options):
    """Estimate a chain whose every state has the row `center`; only state 0 has data."""
    size = len(center)
    source = ibe.MDP.from_arrays(listing_everything(np.tile(center, (size, 1, 1))), np.zeros((size, 1)), discount=0.9)
    log = np.zeros((size, 1, size))
    log[0, 0] = counts
    return ibe.estimate(source, log, blocks, **{"method": "mle", **options})


def row_of(*arguments, **options):
    return fit_row(*arguments, **options).mdp.kernel.toarray()[0]


def test_without_blocks_mle_gives_the_frequencies(solver):
    fit = fit_row([0.2, 0.6, 0.2], [3, 1, 0], [], solver=solver)
    assert fit.mdp.kernel.toarray().tolist() == [[0.75, 0.25, 0], [0.2, 0.6, 0.2], [0.2, 0.6, 0.2]]
    assert fit.mdp.kernel.nnz == 9
    assert (fit.method, fit.solver) == ("mle", solver)


def test_ties_go_to_the_source(solver):
    # State 0 gains the radius; the others give it up in proportion 3 to 1.
    assert row_of([0.2, 0.6, 0.2], [1, 0, 0], [ibe.TotalVariation(0.2)], solver=solver) == pytest.approx(
        [0.4, 0.45, 0.15], abs=1e-6
    )


def test_the_tie_break_leaves_no_mass_behind(solver):
    assert row_of([0.5, 0.5], [10, 0], [ibe.TotalVariation(0.5)], solver=solver).tolist() == [1, 0]
    # The budget empties the near state (cost .3) and takes a quarter of the far one (2 × .1).
    row = row_of([0.3, 0.3, 0.4], [5, 0, 0], [ibe.Wasserstein(0.5, LINE)], solver=solver)
    assert row[1] == 0
    assert row == pytest.approx([0.7, 0, 0.3], abs=1e-8)


def test_a_nonlinear_block_that_is_slack_gives_exactly_the_frequencies():
    assert row_of([0.5, 0.5], [10, 0], [KlBall(1.0)]).tolist() == [1, 0]


def test_an_unseen_pair_can_be_uniform_within_the_blocks(solver):
    row = row_of([0.8, 0.1, 0.1], [0, 0, 0], [ibe.TotalVariation(0.2)], unseen="uniform", solver=solver)
    assert row == pytest.approx([0.6, 0.2, 0.2], abs=1e-7)


def test_an_unseen_pair_that_a_block_excludes_gets_the_nearest_row(solver):
    row = row_of([0.8, 0.15, 0.05], [0, 0, 0], [ibe.Interval(0, 0.6)], solver=solver)
    assert row == pytest.approx([0.6, 0.3, 0.1], abs=1e-7)


def test_an_unseen_pair_moves_off_the_source_entirely_when_it_must(solver):
    upper = np.tile([0.0, 1.0, 1.0], (3, 1, 1))
    assert row_of([1, 0, 0], [0, 0, 0], [ibe.Interval(0, upper)], solver=solver).tolist() == [0, 0.5, 0.5]


IMPOSSIBLE = {
    "density_ratio": ibe.DensityRatio(5),
    "total_variation": ibe.TotalVariation(0),
    "low_dimensional": ibe.LowDimensional(LINE),
    "wasserstein": ibe.Wasserstein(9, graph=nx.path_graph(2)),
    "value_aware_wasserstein": ibe.ValueAwareWasserstein(0, LINE),
    "moment": ibe.Moment(0, [0, 0, 1]),
    "hazard_cap": HazardCap([2], 0),
    "kl_ball": KlBall(1),
}


@pytest.mark.parametrize("method", ["mle", "pooled"])
@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_an_impossible_observation_is_refused_by_name(name, method):
    message = f"State 0, action 0: next state 2 was observed, but {name} gives it probability 0. Set `smoothing`"
    with pytest.raises(ibe.ImpossibleDataError, match=message):
        fit_row([0.5, 0.5, 0], [4, 4, 1], [IMPOSSIBLE[name]], method=method)


def test_an_observation_that_two_blocks_forbid_only_together_is_refused():
    # The mean is fixed, so state 2 can gain only if state 0 does, which the cap forbids.
    blocks = [ibe.Moment(0, LINE), HazardCap([0], 0)]
    assert row_of([0.5, 0.5, 0], [4, 4, 1], blocks[:1])[2] > 0.01
    with pytest.raises(ibe.ImpossibleDataError, match=r"next state 2 .* moment with hazard_cap"):
        fit_row([0.5, 0.5, 0], [4, 4, 1], blocks)


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_pooled_weight_that_a_block_forbids_is_dropped(name):
    row = row_of([0.5, 0.5, 0], [4, 4, 0], [IMPOSSIBLE[name]], method="pooled")
    assert row[2] == 0
    assert row == pytest.approx([0.5, 0.5, 0], abs=1e-6)


def test_smoothing_makes_the_observation_possible(solver):
    row = row_of([0.5, 0.5, 0], [4, 4, 1], [ibe.DensityRatio(5)], smoothing=0.03, solver=solver)
    assert row == pytest.approx([0.475, 0.475, 0.05], abs=1e-8)


def test_a_cap_below_ipopts_resolution_is_still_filled(solver):
    assert row_of([0.5, 0.5, 1e-20], [4, 4, 1], [ibe.DensityRatio(5)], solver=solver)[2] == pytest.approx(5e-20, abs=0)


@pytest.mark.parametrize(
    "blocks, message",
    [
        ([ibe.DensityRatio(0.9)], "upper bounds total 0.9"),
        ([ibe.Interval(0.4, 1)], "lower bounds total 1.2"),
        ([ibe.Interval(0.3, 1), ibe.TotalVariation(0.05)], "interval with total_variation"),
        ([ibe.Interval(0.3, 1), ibe.Wasserstein(0.05, LINE)], "interval with wasserstein"),
        ([ibe.Interval(0.3, 1), KlBall(0.01)], "interval with kl_ball"),
    ],
)
def test_an_empty_set_names_the_pair(blocks, message):
    with pytest.raises(ibe.InfeasibleError, match=f"State 0, action 0: no distribution satisfies.*{message}"):
        fit_row([0.2, 0.6, 0.2], [1, 1, 1], blocks)


def test_a_failed_solve_is_an_error_and_not_a_number():
    with pytest.raises(ibe.SolverError, match="State 0, action 0: Ipopt stopped: Maximum number of iterations"):
        fit_row([0.2, 0.6, 0.2], [1, 0, 0], [ibe.TotalVariation(0.2)], solver="ipopt", ipopt_options={"max_iter": 1})


def test_an_answer_that_loose_options_leave_infeasible_is_refused():
    loose = {"bound_relax_factor": 1e-3, "constr_viol_tol": 1e-2, "honor_original_bounds": "no"}
    with pytest.raises(ibe.SolverError, match="breaks a constraint"):
        fit_row([0.2, 0.6, 0.2], [1, 0, 0], [ibe.TotalVariation(0.2)], solver="ipopt", ipopt_options=loose)


def test_an_unknown_ipopt_option_is_refused():
    with pytest.raises(ibe.InputError, match="max_itr"):
        fit_row([0.2, 0.6, 0.2], [1, 0, 0], [ibe.TotalVariation(0.2)], solver="ipopt", ipopt_options={"max_itr": 1})


def test_without_cyipopt_a_list_falls_back_and_a_demand_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "cyipopt", None)
    arguments = [0.2, 0.6, 0.2], [1, 0, 0], [ibe.TotalVariation(0.2)]
    assert fit_row(*arguments, solver=["ipopt", "fast"]).solver == "fast"
    with pytest.raises(ibe.MissingExtraError, match=r'pip install ".\[ipopt\]"'):
        fit_row(*arguments, solver="ipopt")


def test_a_subclass_is_solved_by_its_own_definition():
    class HalfTheRadius(ibe.TotalVariation):
        def build(self, block, q, row):
            ibe.TotalVariation(self.radius / 2).build(block, q, row)

    for solver in ("fast", "ipopt"):
        fit = fit_row([0.2, 0.6, 0.2], [1, 0, 0], [HalfTheRadius(0.2)], solver=solver)
        assert fit.mdp.kernel[0, 0] == pytest.approx(0.3)


@dataclass(frozen=True)
class EuclideanBall(ibe.SideInformation):
    radius: float

    def build(self, block, q, row):
        block.ball = pyo.Constraint(expr=pyo.sqrt(sum((q[j] - row.center[j]) ** 2 for j in q)) <= self.radius)


@pytest.mark.parametrize("size", [3, 12])
def test_a_long_sum_inside_a_nonlinear_function(size):
    row = row_of(np.full(size, 1 / size), np.eye(size)[0], [EuclideanBall(0.1)])
    assert row[0] == pytest.approx(1 / size + 0.1 * np.sqrt(1 - 1 / size), abs=1e-7)


def test_where_limits_a_block_to_some_pairs(solver):
    source = ibe.MDP.from_arrays(np.full((2, 2, 2), 0.5), np.zeros((2, 2)), discount=0.9, actions=["wait", "fix"])
    blocks = [
        ibe.TotalVariation(0.1, where={"action": "fix"}),
        ibe.DensityRatio(1.5, where={"state": [1], "action": "wait"}),
    ]
    fit = ibe.estimate(source, np.tile([4, 0], (2, 2, 1)), blocks, method="mle", solver=solver)
    assert fit.mdp.kernel.toarray()[:, 0] == pytest.approx([1, 0.6, 0.75, 0.6])
    assert fit.pairs_frame()["binding"].tolist() == ["", "total_variation", "density_ratio", "total_variation"]


@pytest.mark.parametrize(
    "blocks, expected",
    [
        ([ibe.TotalVariation(0.1), ibe.DensityRatio(3)], "total_variation"),
        ([ibe.TotalVariation(0.5), ibe.DensityRatio(1.2)], "density_ratio"),
        ([ibe.Interval(0.15, 1), ibe.DensityRatio(9)], "interval"),
        ([ibe.TotalVariation(0.9), ibe.DensityRatio(9)], ""),
    ],
)
def test_binding_names_only_the_block_that_holds_the_estimate_back(blocks, expected):
    assert fit_row([0.2, 0.6, 0.2], [8, 1, 1], blocks).pairs_frame()["binding"][0] == expected


def test_terminal_states_and_missing_actions_are_left_alone(solver):
    kernel = np.array([[[0.5, 0.5], [0, 0]], [[0.3, 0.7], [0, 0]]])
    source = ibe.MDP.from_arrays(kernel, np.ones((2, 2)), discount=1, terminal=[1])
    counts = np.zeros((2, 2, 2))
    counts[0, 0] = [1, 9]
    fit = ibe.estimate(source, counts, [ibe.Interval(0.4, 1)], method="mle", solver=solver)
    assert fit.mdp.kernel.toarray() == pytest.approx(np.array([[0.4, 0.6], [0, 0], [0.3, 0.7], [0, 0]]))
    for pair, message in [((1, 0), "leaves this terminal state"), ((0, 1), "an action that the source lacks")]:
        stray = counts.copy()
        stray[pair] = 1
        with pytest.raises(ibe.InputError, match=message):
            ibe.estimate(source, stray)


def test_support_all_lets_a_block_use_states_that_nobody_listed(solver):
    source = ibe.MDP.from_arrays(np.tile([0.0, 1.0, 0.0], (3, 1, 1)), np.zeros((3, 1)), discount=0.9)
    counts = np.tile([1, 0, 0], (3, 1, 1))
    fit = ibe.estimate(source, counts, [ibe.Moment(0, LINE)], method="mle", support="all", solver=solver)
    assert fit.mdp.kernel.toarray()[0] == pytest.approx([0.5, 0, 0.5], abs=1e-7)
    with pytest.raises(ibe.ImpossibleDataError):
        ibe.estimate(source, counts, [ibe.Moment(0, LINE)], method="mle", solver=solver)


def test_a_large_sparse_model_stays_sparse_or_is_refused():
    size = 100_000
    source = ibe.MDP.from_arrays(sparse.eye_array(size), np.zeros((size, 1)), discount=0.9)
    counts = sparse.eye_array(size, k=1)
    fit = ibe.estimate(source, counts, [ibe.TotalVariation(0.2)], method="mle", support="all")
    assert fit.mdp.kernel.nnz == 2 * size - 1
    with pytest.raises(ibe.InputError, match="support: possible"):
        ibe.estimate(source, counts, support="all", smoothing=0.1)


def test_counts_may_be_dense_sparse_or_a_frame():
    source = ibe.MDP.from_arrays(np.full((2, 1, 2), 0.5), np.zeros((2, 1)), discount=0.9, states=["up", "down"])
    dense = np.array([[[1, 3]], [[0, 0]]])
    frame = pd.DataFrame({"state": "up", "action": "0", "next_state": ["up", "down"], "count": [1, 3]})
    for counts in (dense, sparse.coo_array(dense[:, 0]), frame):
        table = ibe.estimate(source, counts, method="mle").to_frame()
        assert table["probability"].tolist() == [0.25, 0.75, 0.5, 0.5]
        assert table["next_state"].tolist() == ["up", "down", "up", "down"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"counts": np.ones((3, 1, 3))}, "the model has 2 states"),
        ({"counts": -np.ones((2, 1, 2))}, "has count -1"),
        ({"counts": np.full((2, 1, 2), np.nan)}, "has count nan"),
        ({"method": "mel"}, "Did you mean 'mle'"),
        ({"solver": "highs"}, "'fast', 'ipopt'"),
        ({"smoothing": 2}, "smoothing"),
        ({"jobs": 0}, "jobs"),
        ({"side_information": [0.1]}, "Give blocks"),
        ({"side_information": [ibe.TotalVariation(np.ones(3))]}, "total_variation in `side_information`: `radius`"),
        ({"side_information": [ibe.Moment(1, LINE)]}, "3 rows, but the model has 2 states"),
        ({"side_information": [ibe.TotalVariation(1, where={"action": "go"})]}, "no action 'go'"),
    ],
)
def test_bad_arguments_say_what_to_do(options, message):
    source = ibe.MDP.from_arrays(np.full((2, 1, 2), 0.5), np.zeros((2, 1)), discount=0.9)
    with pytest.raises(ibe.InputError, match=message):
        ibe.estimate(source, **{"counts": np.ones((2, 1, 2)), **options})


def test_workers_give_exactly_the_serial_answer(monkeypatch):
    monkeypatch.setattr(parallel, "WORTH_WORKERS_SECONDS", 0.0)
    monkeypatch.setattr(stacks, "_BATCH_ENTRIES", 60)
    source, counts = random_problem(np.random.default_rng(0), states=16, samples=(3, 10))
    serial, shared = (
        ibe.estimate(source, counts, [HazardCap([1, 2], 0.01)], method="mle", solver="ipopt", jobs=jobs)
        for jobs in (1, 2)
    )
    assert np.array_equal(serial.mdp.kernel.data, shared.mdp.kernel.data)
