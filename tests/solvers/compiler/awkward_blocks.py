"""Bodies of `build` in the styles of real modellers, chosen to trip a compiler that runs them once for many pairs."""

import functools
import itertools
import math

import numpy as np
import pandas as pd
import pyomo.environ as pyo

import ibe_opt as ibe

STATES, ACTIONS = [f"s{number}" for number in range(14)], ["go", "rest", "stop"]
RECIPES = {}
_RNG = np.random.default_rng(0)
_BY_PAIR = _RNG.random((len(STATES), len(ACTIONS)))
_BY_MOVE = _RNG.random((len(STATES), len(ACTIONS), len(STATES)))
_FRAME = pd.DataFrame(_BY_PAIR, STATES, ACTIONS).iloc[::-1, ::-1]
_WEAR = pd.Series(_RNG.random(len(STATES)), STATES)
_SERIAL, _MEMORY = itertools.count(), {}


def recipe(build):
    RECIPES[build.__name__] = build
    return build


def cap(block, q, limit):
    block.cap = pyo.Constraint(list(q), rule=lambda _, j: q[j] <= limit(j))


@recipe
def rare_branch(block, q, row):
    cap(block, q, lambda j: 0.9 if row.center[j] > 0.6 else row.center[j] + 0.1)


@recipe
def skipped_rows(block, q, row):
    block.cap = pyo.Constraint(
        list(q), rule=lambda _, j: q[j] <= 2 * row.center[j] if 0 < row.center[j] < 0.3 else pyo.Constraint.Skip
    )


@recipe
def own_state(block, q, row):
    cap(block, q, lambda j: row.center[j] + (0.2 if j > row.state else 0.1))


@recipe
def labels(block, q, row):
    slack = {"go": 0.1, "rest": 0.2}.get(row.action_label, 0.3)
    cap(block, q, lambda j: row.center[j] + slack * (row.labels[j] in {"s0", "s3"}))


@recipe
def membership(block, q, row):
    block.extra = pyo.Var([j for j in q if j % 3 == 0], bounds=(0, 0.1))
    cap(block, q, lambda j: row.center[j] + (block.extra[j] if j in block.extra and 3 in block.extra else 0.05))


@recipe
def mode(block, q, row):
    block.peak = pyo.Constraint(expr=q[int(np.argmax(row.center))] >= row.center.max() - 0.1)


@recipe
def ranks(block, q, row):
    low, high = min(q, key=row.center.__getitem__), sorted(q, key=lambda j: -row.center[j])[0]
    block.spread = pyo.Constraint(expr=q[high] - 0.5 * q[low] >= np.sort(row.center)[-1] / 4)


@recipe
def sorted_tail(block, q, row):
    tail = np.cumsum(np.sort(row.center))[-2]
    cap(block, q, lambda j: row.center[j] + tail / 4)


@recipe
def edits_in_place(block, q, row):
    limits = row.center.copy()
    alias = limits
    alias[row.successors[0]] += 0.2
    alias *= 1.1
    cap(block, q, limits.__getitem__)


@recipe
def fills_an_array(block, q, row):
    limits = np.zeros(row.mdp.n_states)
    limits += row.center
    limits[limits < 0.1] = 0.1
    cap(block, q, limits.__getitem__)


@recipe
def catches_a_division(block, q, row):
    def limit(j):
        try:
            return min(1.0, 0.5 + 0.01 / float(row.center[j]))
        except ZeroDivisionError:
            return 0.01

    cap(block, q, limit)


@recipe
def catches_everything(block, q, row):
    try:
        limits = np.array(row.center.tolist()) + 0.1
    except:  # noqa: E722
        limits = np.ones(row.mdp.n_states)
    cap(block, q, limits.__getitem__)


@recipe
def catches_numpy(block, q, row):
    try:
        with np.errstate(divide="raise"):
            slack = 0.01 * (1 / row.center[row.successors]).min()
    except FloatingPointError:
        slack = 0.5
    cap(block, q, lambda j: row.center[j] + slack)


def _at_least(value, floor):
    return max(value, floor) if isinstance(value, float) else value


def _matched(value, floor):
    match value:
        case float():
            return max(value, floor)
    return value


# Only a few pairs reach these floors, so a check of one pair would pass.
@recipe
def type_test_in_a_helper(block, q, row):
    block.cap = pyo.Constraint(expr=q[row.successors[0]] <= _at_least(row.center.max(), 0.36))


@recipe
def type_test_by_match(block, q, row, clip=functools.partial(_matched, floor=0.36)):  # noqa: B008
    block.cap = pyo.Constraint(expr=q[row.successors[0]] <= clip(row.center.max()))


@recipe
def builtins(block, q, row):
    cap(block, q, lambda j: min(0.8, max(float(row.center[j]) * 1.5, 0.2)) + abs(row.rewards[j]) / 9)


@recipe
def math_module(block, q, row):
    cap(block, q, lambda j: row.center[j] + math.log(1 + row.center[j]) + math.floor(4 * row.center[j]) / 9)


@recipe
def rounds(block, q, row):
    cap(block, q, lambda j: round(row.center[j], 1) + 0.06)


@recipe
def adds_truths(block, q, row):
    first, *_, last = 2 * row.center[row.successors].tolist()
    cap(block, q, lambda j: row.center[j] + 0.1 * ((first < 2) + (last < 2)))


@recipe
def branches_on_rounding(block, q, row):
    slack = 0.1 + 0.1 * (row.center.sum() == 1) + 0.2 * (row.center @ np.ones(len(STATES)) < 1)
    cap(block, q, lambda j: row.center[j] + slack)


@recipe
def arrays(block, q, row):
    weights = np.where(row.center > 0.2, 1.0, np.sqrt(row.center)) - row.rewards.mean()
    spread = np.outer(_WEAR, [1, -1]).T @ row.center
    block.mean = pyo.Constraint(expr=sum(weights[j] * q[j] for j in q) <= weights @ row.center + spread[0] / 9)


@recipe
def parameters(block, q, row):
    block.fixed = pyo.Param(list(q), initialize={j: row.center[j] for j in q}, within=pyo.NonNegativeReals)
    block.slack = pyo.Param(initialize=0.0, mutable=True)
    block.band = pyo.Constraint(list(q), rule=lambda b, j: (b.fixed[j] - b.slack, q[j], b.fixed[j] + 2 * b.slack))
    block.slack = row.center.max() / 4


@recipe
def nested_blocks(block, q, row):
    def part(inner, j):
        inner.gain = pyo.Var(bounds=(0, row.center[j] + 0.01), initialize=pyo.value(q[j]))
        inner.cap = pyo.Constraint(expr=q[j] <= row.center[j] + inner.gain)

    block.part = pyo.Block(list(q), rule=part)
    block.budget = pyo.Constraint(expr=sum(block.part[j].gain for j in q) <= 0.1)
    block.off = pyo.Constraint(expr=sum(q.values()) <= 0.5)
    block.off.deactivate()


@recipe
def holds_built_ins(block, q, row):
    block.ball = ibe.TotalVariation(_BY_PAIR / 3).as_block(q, row)
    block.mean = ibe.Moment(0.05, _WEAR).as_block(q, row)


@recipe
def bounds_and_fixes(block, q, row):
    first = next(iter(q))
    if row.center[first] > 0.2:
        q[first].fix(row.center[first])
    for j in q:
        q[j].setlb(row.center[j] - 0.1)
        if row.center[j] < 0.1:
            q[j].setub(0.15)


@recipe
def starts_and_fixes(block, q, row):
    first, value = next(iter(q)), 0.25
    if len(q) > 1 and row.action:
        q[first].fix(value)
    else:
        q[first].set_value(value)


@recipe
def fixes_its_own(block, q, row):
    block.scale = pyo.Var()
    block.scale.fix(1 + row.center.max())
    block.cap = pyo.Constraint(list(q), rule=lambda b, j: q[j] / b.scale <= row.center[j])


@recipe
def frames(block, q, row):
    cap(block, q, lambda j: row.center[j] + row.at(_FRAME) * _WEAR[row.labels[j]] + row.at(_BY_MOVE)[j] / 9)


@recipe
def series(block, q, row):
    center = pd.Series(row.center, STATES)
    block.mean = pyo.Constraint(expr=sum(_WEAR.iloc[j] * q[j] for j in q) <= (center * _WEAR).sum() + 0.02)


@recipe
def counts_its_calls(block, q, row):
    for j in q:
        block.add_component(f"cap{next(_SERIAL)}", pyo.Constraint(expr=q[j] <= row.center[j] + 0.1))


@recipe
def remembers(block, q, row):
    key = (row.center.max() > 0.5, len(q))
    slack = _MEMORY.setdefault(key, 0 * row.center.max() + 0.1 + 0.1 * key[0])
    cap(block, q, lambda j: row.center[j] + slack if j % 2 else 4 * slack)


@recipe
def beside_itself(block, q, row):
    block.parent_block().extra = pyo.Constraint(expr=q[row.successors[0]] <= row.center.max())


@recipe
def curved(block, q, row):
    terms = (q[j] * pyo.log(q[j] / row.center[j]) if row.center[j] > 0 else 9 * q[j] ** 2 for j in q)
    block.ball = pyo.Constraint(expr=sum(terms) <= row.at(_BY_PAIR))


@recipe
def curved_by_data(block, q, row):
    terms = (pyo.exp(row.center[j]) * q[j] ** (1 + row.center[j]) - pyo.sqrt(row.center[j] * q[j]) for j in q)
    block.ball = pyo.Constraint(expr=sum(terms) <= 2)


@recipe
def by_position(block, q, row):
    limits = np.where(row.probabilities > 0.3, 0.9, row.probabilities + row.along(_BY_MOVE) * row.take(_WEAR))
    block.cap = pyo.ConstraintList()
    for entry, limit in zip(q.values(), limits, strict=True):
        if limit < 0.95:
            block.cap.add(entry <= limit)
