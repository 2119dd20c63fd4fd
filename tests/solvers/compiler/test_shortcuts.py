"""Every shortcut gives each pair the program of its own whole Pyomo model, as Pyomo itself reads that."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.repn import generate_standard_repn
from scipy import optimize, sparse

import ibe_opt as ibe
from ibe_opt import parallel
from ibe_opt.models.assembly import Assembly
from ibe_opt.models.blocks.chi_square import ChiSquare
from ibe_opt.models.blocks.kullback_leibler import KullbackLeibler
from ibe_opt.models.side_information import bind_blocks
from ibe_opt.solvers.compiler import pairs
from tests.solvers.compiler.awkward_blocks import ACTIONS, RECIPES, STATES


@dataclass(frozen=True)
class Custom(ibe.SideInformation):
    recipe: object

    def build(self, block, q, row):
        self.recipe(block, q, row)


def block_of(name, is_positional=False):
    """With the recipe as `build` itself, where `float`, `min` and `max` are traced too."""
    recipe = RECIPES[name]
    build = staticmethod(recipe)
    return type(name, (ibe.SideInformation,), {"build": build, "is_positional": is_positional})()


def random_model(rng):
    """Most pairs share their successors, and the others have their own. A few rows hold a zero."""
    shared, count = [0, 3, 4, 9, 12], len(STATES) * len(ACTIONS)
    sizes = rng.choice([0, 5, 1], count, p=[0.7, 0.25, 0.05])
    columns = [np.sort(rng.choice(len(STATES), size, replace=False)) if size else shared for size in sizes]
    rows = [rng.dirichlet(np.ones(len(own))) for own in columns]
    for row in rows[::-6]:
        row[1:2] = 0
    parts = np.concatenate(columns), np.cumsum([0, *map(len, columns)])
    kernel = sparse.csr_array((np.concatenate([row / row.sum() for row in rows]), *parts), (count, len(STATES)))
    rewards = rng.random((len(STATES), len(ACTIONS), len(STATES)))
    return ibe.MDP.from_arrays(kernel, rewards, discount=0.9, states=STATES, actions=ACTIONS)


def compiled(compiler):
    """Each pair's program, and the place in the pair's row of each of its probabilities."""
    found = {}
    for part in compiler.slices(np.flatnonzero(compiler.mdp.active)):
        for piece in compiler.pieces(part):
            for lane, pair in enumerate(piece.pairs[:, 0].tolist()):
                assert pair not in found
                found[pair] = piece.batch.program(lane), piece.entries[lane] - compiler.mdp.kernel.indptr[pair]
    return found


def constraints_of(model):
    return list(model.component_data_objects(pyo.Constraint, active=True))


def margins(values, lower, upper):
    gaps = np.concatenate([values - np.array(lower, float), np.array(upper, float) - values])
    return np.sort(gaps[np.isfinite(gaps)])


def linear_program(model):
    """The matrix, row bounds and column bounds that Pyomo reads, with `q` first."""
    constraints = constraints_of(model)
    forms = [generate_standard_repn(constraint.body) for constraint in constraints]
    variables = {id(x): x for x in [*model.q.values(), *(x for form in forms for x in form.linear_vars)]}
    columns, matrix = {key: at for at, key in enumerate(variables)}, np.zeros((len(forms), len(variables)))
    for line, form in zip(matrix, forms, strict=True):
        assert form.is_linear()
        line[[columns[id(x)] for x in form.linear_vars]] = form.linear_coefs
    rows = np.array([(c.lb, c.ub) for c in constraints], float) - [[form.constant] for form in forms]
    bounds = np.array([x.bounds for x in variables.values()], float)
    return matrix, *(np.where(np.isnan(ends), [-np.inf, np.inf], ends).T for ends in (rows, bounds))


def least_means(programs, costs):
    """Each program's least cost, all in one call of SciPy's solver."""
    matrices, rows, bounds = zip(*programs, strict=True)
    padded = [np.pad(cost, (0, matrix.shape[1] - len(cost))) for cost, matrix in zip(costs, matrices, strict=True)]
    held = optimize.LinearConstraint(sparse.block_diag(matrices), *np.hstack(rows))
    x = optimize.milp(np.concatenate(padded), constraints=held, bounds=optimize.Bounds(*np.hstack(bounds))).x
    return np.add.reduceat(x * np.concatenate(padded), np.cumsum([0, *map(len, padded)])[:-1])


def assert_own_programs(mdp, blocks, rng, receivers=None):
    """Row by row at a random point. Blocks' own variables may come in any order, so those go by their optima."""
    blocks = bind_blocks("blocks", blocks, mdp, lambda: np.arange(mdp.n_states) % 5.0)
    compiler = pairs.Compiler(mdp, blocks, receivers)
    found, ours, theirs, orders = compiled(compiler), [], [], []
    assert sorted(found) == list(range(mdp.active.size))
    for pair, (program, order) in found.items():
        model, _ = Assembly(mdp, blocks).feasible_set([compiler.row(pair)])
        if len(program.lower) > len(order):
            ours.append((program.matrix, (program.row_lower, program.row_upper), (program.lower, program.upper)))
            theirs.append(linear_program(model))
            orders.append(order)
            continue
        point, constraints = rng.random(len(order)), constraints_of(model)
        model.q.set_values(dict(zip(model.q, point.tolist(), strict=True)))
        values = np.array([pyo.value(constraint.body) for constraint in constraints])
        expected = margins(values, [c.lb for c in constraints], [c.ub for c in constraints])
        own = margins(program.activity(point[order])[:-1], program.row_lower, program.row_upper)
        assert own == pytest.approx(expected, abs=1e-12), mdp.describe(pair)
        assert (program.lower == 0).all() and (program.upper == np.inf).all()
    for _ in range(3 if orders else 0):
        costs = [rng.normal(size=len(order)) for order in orders]
        own = least_means(ours, [cost[order] for cost, order in zip(costs, orders, strict=True)])
        assert own == pytest.approx(least_means(theirs, costs), abs=1e-7)


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("make", [block_of, lambda name: Custom(RECIPES[name])], ids=["as build", "as a helper"])
def test_an_awkward_block(name, make):
    rng = np.random.default_rng([list(RECIPES).index(name), make is block_of])
    assert_own_programs(random_model(rng), [make(name)], rng)


@pytest.mark.parametrize("name", ["by_position", "membership", "own_state", "type_test_in_a_helper", "adds_truths"])
def test_a_block_that_promises_to_be_positional_truly_or_not(name):
    rng = np.random.default_rng(1)
    assert_own_programs(random_model(rng), [block_of(name, is_positional=True)], rng)


def built_ins(mdp, rng):
    radii, points = rng.choice([0, 0.05, 0.2, 2], mdp.available.shape), rng.integers(0, 4, (mdp.n_states, 2)) / 3
    rows = mdp.kernel.toarray()
    return {
        "tv": ibe.TotalVariation(radii),
        "plane": ibe.Wasserstein(radii, points),
        "line": ibe.Wasserstein(0.1, points[:, 0]),
        "sparse graph": ibe.Wasserstein(0.4, graph=nx.path_graph(9)),
        "dense graph": ibe.Wasserstein(0.1, graph=nx.gnm_random_graph(mdp.n_states, 30, seed=0)),
        "value": ibe.ValueAwareWasserstein(0.1),
        "moment": ibe.Moment(np.where(radii > 1, np.inf, radii), points, where={"action": ["go", "stop"]}),
        "ratio": ibe.DensityRatio(1 + rng.random(rows.shape)),
        "interval": ibe.Interval(np.maximum(rows - 0.2, 0), sparse.csr_array(1.5 * rows)),
        "kl": KullbackLeibler(radii + 0.01),
        "chi": ChiSquare(radii + 0.01),
    }


@pytest.mark.parametrize(
    "names",
    [
        *("tv", "plane", "line", "sparse graph", "dense graph", "value", "moment", "ratio", "interval", "kl", "chi"),
        *("line+value+ratio", "value+moment+interval", "value+rare_branch+membership", "kl+moment+skipped_rows"),
    ],
)
def test_built_in_blocks_alone_and_together(names):
    rng = np.random.default_rng(len(names))
    blocks = built_ins(mdp := random_model(rng), rng)
    assert_own_programs(mdp, [blocks.get(name) or block_of(name) for name in names.split("+")], rng)


@pytest.mark.parametrize("name", ["tv", "plane", "dense graph"])
def test_transport_to_some_successors_only(name):
    rng = np.random.default_rng(2)
    mdp = random_model(rng)
    receivers = rng.random(mdp.kernel.nnz) < 0.5
    receivers[mdp.kernel.indptr[:-1]] = True
    assert_own_programs(mdp, [built_ins(mdp, rng)[name]], rng, receivers)


@pytest.mark.parametrize(
    ("block", "most"),
    [
        *((block_of(name), 22) for name in ("builtins", "arrays", "parameters", "holds_built_ins", "frames")),
        (Custom(RECIPES["curved"]), 22),
        (block_of("by_position", is_positional=True), 12),
        (ibe.TotalVariation(0.1), 3),
    ],
)
def test_the_shortcuts_are_taken(block, most, monkeypatch):
    """Of 42 pairs."""
    runs, listing = [], pairs.BlockReader.listing
    monkeypatch.setattr(pairs.BlockReader, "listing", lambda *arguments: runs.append(0) or listing(*arguments))
    compiled(pairs.Compiler(random_model(np.random.default_rng(0)), [block]))
    assert len(runs) <= most


def test_workers_change_no_number(monkeypatch):
    monkeypatch.setattr(parallel, "WORTH_WORKERS_SECONDS", 0)
    monkeypatch.setattr(pairs, "_CHUNK_ENTRIES", 40)
    mdp = random_model(rng := np.random.default_rng(0))
    blocks = [Custom(RECIPES["own_state"]), Custom(RECIPES["mode"])]
    assert_own_programs(mdp, blocks, rng)
    alone, shared = (compiled(pairs.Compiler(mdp, blocks, jobs=jobs)) for jobs in (1, 2))
    for pair, (program, _) in alone.items():
        point = rng.random(len(program.lower))
        assert np.array_equal(program.activity(point), shared[pair][0].activity(point))
        assert np.array_equal(program.row_upper, shared[pair][0].row_upper)


def test_a_mistake_that_one_pair_makes_names_that_pair():
    rows = np.tile([0.5, 0.25, 0.25], (3, 4, 1))
    rows[1, 2] = [0.5, 0.5, 0]
    kernel = sparse.csr_array((rows.ravel(), np.tile(np.arange(3), 12), np.arange(13) * 3))

    def odds(block, q, row):
        block.cap = pyo.Constraint(expr=q[0] <= 0.1 / float(row.center[2]))

    with pytest.raises(ibe.InputError, match="State 1, action 2: custom failed in `build` with ZeroDivisionError"):
        ibe.plan(ibe.MDP.from_arrays(kernel, np.zeros((3, 4)), discount=0.9), [Custom(odds)])
