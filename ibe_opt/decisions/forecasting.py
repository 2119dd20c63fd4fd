"""Where a policy leads, step by step: x₀ is `initial`, and xₜ₊₁ = xₜ·Pₜ, in which a terminal state keeps its share.

>>> import ibe_opt as ibe
>>> mdp = ibe.MDP.from_arrays([[[0.5, 0.5]], [[0, 1]]], discount=0.9, initial="new", states=["new", "worn"])
>>> forecast(mdp, steps=2).shares["worn"].value.tolist()
[0.0, 0.5, 0.75]
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ibe_opt import entries, limits
from ibe_opt.arrays import Floats, Ints
from ibe_opt.decisions.draws import Draws, mean_rewards, model_and_draws
from ibe_opt.decisions.fixed_policy import FixedPolicy
from ibe_opt.decisions.intervals import share_intervals
from ibe_opt.decisions.named_policies import policy_named
from ibe_opt.display import Displayed
from ibe_opt.errors import InputError, check_confidence, check_whole
from ibe_opt.estimation import Estimate
from ibe_opt.mdp import MDP
from ibe_opt.policy import pairs_used

if TYPE_CHECKING:
    import pandas as pd

MAX_STEPS = 100_000
# Numbers in a forecast. A model with more has only so many of its fullest states followed.
MAX_ENTRIES, _FULLEST = 5_000_000, 100
# Numbers of all the draws together that are held for their quantiles.
_KEPT = 10_000_000


class Band(NamedTuple):
    """A figure at each step, in the estimate, and the ends of each step's interval: None without draws."""

    value: Floats
    low: Floats | None = None
    high: Floats | None = None


@dataclass(frozen=True, eq=False)
class Forecast(Displayed):
    """What to expect of a policy over N `steps`. Nothing is discounted. Each figure is a `Band`, by its name.

    A band holds the uncertainty of the transitions. It is for the expected share, as in a large population, and
    leaves out the luck of a few individuals.

    Attributes
    ----------
    shares : (N + 1,)
        In each state, from `initial` at step 0. Terminal states come last, and keep what has entered them.
    actions : (N,)
        The share that takes each action.
    outcomes : (N,)
        What each step brings, on the way to the next. A model without an `objective` has its `reward` or `cost` here.
    totals : (N,)
        The sums of `outcomes` up to and including each step.
    draws
        How many lie behind the bands.
    """

    mdp: MDP = field(repr=False)
    steps: int
    shares: Mapping[str, Band] = field(repr=False)
    actions: Mapping[str, Band] = field(repr=False)
    outcomes: Mapping[str, Band] = field(repr=False)
    totals: Mapping[str, Band] = field(repr=False)
    confidence: float
    draws: int
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """A row for each figure and step: `kind` (state, action, outcome, total), `name`, `step`, `value`, its ends."""
        import pandas as pd

        kinds = {"state": self.shares, "action": self.actions, "outcome": self.outcomes, "total": self.totals}
        kind, name, bands = zip(*((kind, *each) for kind, part in kinds.items() for each in part.items()), strict=True)
        sizes = [len(band.value) for band in bands]
        columns = {"kind": np.array(kind, object).repeat(sizes), "name": np.array(name, object).repeat(sizes)}
        columns["step"] = np.concatenate(list(map(np.arange, sizes)))
        for at, key in enumerate(Band._fields if self.draws else ["value"]):
            columns[key] = np.concatenate([band[at] for band in bands])
        return pd.DataFrame(columns)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as `forecast --json` prints it."""
        parts = {key: getattr(self, key).items() for key in ("shares", "actions", "outcomes", "totals")}
        result: dict[str, Any] = {"steps": self.steps}
        result |= {key: {name: band.value.tolist() for name, band in part} for key, part in parts.items()}
        result["bands"] = None
        if self.draws:
            result["bands"] = {
                key: {name: {"low": band.low.tolist(), "high": band.high.tolist()} for name, band in part}
                for key, part in parts.items()
            }
        return result | {"confidence": self.confidence, "draws": self.draws, "notes": list(self.notes)}


def forecast(
    fit: Estimate | MDP,
    policy: Any = "best",
    steps: int | None = None,
    *,
    states: Iterable[object] | int | None = None,
    confidence: float = 0.95,
    seed: int | np.random.Generator = 0,
    draws: int | Draws | None = None,
) -> Forecast:
    """The share in each state, the share that takes each action, and each outcome, step by step from `initial`.

    Parameters
    ----------
    fit
        An estimate, whose draws give the bands, or a model, which has none.
    policy
        As for `compare`: in any form that `evaluate` takes, or `"best"` or `"baseline"`.
    steps
        By default the horizon, which it cannot exceed.
    states
        The states to follow, or how many of the fullest. By default all, or the 100 fullest where that would make
        over five million numbers.
    confidence, seed, draws
        As for `decide`.
    """
    check_confidence(confidence)
    mdp, models = model_and_draws(fit, draws, seed)
    steps = checked_steps(mdp, steps)
    fixed = FixedPolicy(mdp, policy_named(fit, policy, seed=seed, draws=models.count if models else 0))
    measures = {name: mdp.with_outcome(name) for name in mdp.outcomes}
    if not mdp.objective and mdp.entry_rewards.any():
        measures.setdefault("cost" if mdp.minimises else "reward", mdp)
    others = mdp.n_actions + 2 * len(measures)
    followed, notes = _followed(fixed, steps, states, others)
    layout = _Columns(fixed, steps, followed, list(measures.values()))
    tables = [layout.table(mdp)]
    if models is not None:
        tables += layout.bands(tables[0], models, confidence)
    columns = zip(*(table.T + 0.0 for table in tables), strict=True)

    def part(names: Iterable[str], count: int) -> dict[str, Band]:
        return {name: Band(*(each[:count] for each in next(columns))) for name in names}

    shares = part(mdp.states.take(followed), steps + 1)
    actions, outcomes, totals = (part(names, steps) for names in (mdp.actions, measures, measures))
    count = models.count if models else 0
    return Forecast(mdp, steps, shares, actions, outcomes, totals, float(confidence), count, notes)


def checked_steps(mdp: MDP, steps: int | None) -> int:
    steps = mdp.horizon if steps is None else steps
    if steps is None:
        raise InputError("`steps` is missing, and the model has no `horizon`. Say how far to look, such as 20.")
    check_whole("steps", steps, 1)
    limits.check_size("`steps`", steps, MAX_STEPS, "Ask for fewer.")
    if mdp.horizon is not None and steps > mdp.horizon:
        raise InputError(f"`steps` is {steps}, but the process stops after its `horizon` of {mdp.horizon}. Lower it.")
    return int(steps)


def _followed(fixed: FixedPolicy, steps: int, states: Any, others: int) -> tuple[Ints, tuple[str, ...]]:
    """The states to follow, and a note if that choice was ours. The table has `others` more columns."""
    mdp = fixed.mdp
    notes: tuple[str, ...] = ()
    if states is None and (steps + 1) * (mdp.n_states + others) > MAX_ENTRIES:
        states = int(np.clip(MAX_ENTRIES // (steps + 1) - others, 1, _FULLEST))
        notes = (f"Only the {states} fullest of {mdp.n_states:,} states are followed. Name others with `states`.",)
    if states is None:
        followed = np.argsort(mdp.terminal, kind="stable")
    elif isinstance(states, Integral) or not isinstance(states, Iterable):
        check_whole("states", states, 1)
        held = sum((present for _, present in fixed.flows(mdp, steps)), mdp.initial)
        followed = np.sort(np.argsort(-held, kind="stable")[: int(states)])
    else:
        named = [states] if isinstance(states, str) else states
        followed = np.array(list(dict.fromkeys(map(mdp.states.index, named))), dtype=np.intp)
    size = (steps + 1) * (len(followed) + others)
    limits.check_size("Numbers in the forecast", size, MAX_ENTRIES, "Ask for fewer `steps` or `states`.")
    return followed, notes


@dataclass(frozen=True, eq=False)
class _Columns:
    """A forecast as one table, with a row for each step and columns for `states`, actions, outcomes and totals."""

    fixed: FixedPolicy
    steps: int
    states: Ints
    measures: list[MDP]

    def table(self, model: MDP) -> Floats:
        mdp, pairs, count = self.fixed.mdp, self.fixed.pairs, len(self.measures)
        paid = np.array([by.sign * mean_rewards(model, by)[pairs] for by in self.measures]).reshape(count, len(pairs))
        table = np.zeros((self.steps + 1, len(self.states) + mdp.n_actions + 2 * count))
        shares, actions, outcomes, totals = np.split(table, np.cumsum([len(self.states), mdp.n_actions, count]), axis=1)
        shares[0], taking = mdp.initial[self.states], pairs % mdp.n_actions
        for step, (taken, present) in enumerate(self.fixed.flows(model, self.steps)):
            shares[step + 1], outcomes[step] = present[self.states], paid @ taken
            actions[step] = np.bincount(taking, taken, mdp.n_actions)
        totals[:] = outcomes.cumsum(axis=0)
        return table

    def bands(self, table: Floats, draws: Draws, confidence: float) -> list[Floats]:
        """Each figure is taken as a share of its range, which keeps its band within what is possible."""
        mdp = self.fixed.mdp
        # A huge penalty on an action that is never taken would leave the shares no digits.
        taken = entries.spread(mdp.kernel, pairs_used(mdp, self.fixed.policy))
        ranges = [np.append(by.sign * by.entry_rewards[taken], 0.0) for by in self.measures]
        lows, spans = np.array([[each.min(), np.ptp(each) or 1.0] for each in ranges]).reshape(-1, 2).T
        elapsed = np.arange(1, self.steps + 2)[:, None]
        low, span = np.zeros_like(table), np.ones_like(table)
        for whole, part in ((low, lows), (span, spans)):
            whole[:, table.shape[1] - 2 * len(part) :] = np.hstack([part + 0 * elapsed, part * elapsed])

        def drawn() -> Iterator[Floats]:
            for model, _ in draws.each("Forecasting in each draw"):
                yield (self.table(model) - low) / span

        ends = share_intervals(
            (table - low) / span, drawn(), draws.count, confidence, draws.count * table.size <= _KEPT
        )
        # What no draw moves, such as the start, has no band even after rounding.
        is_fixed = ends[1] - ends[0] <= 1e-12 * ends[1]
        below, above = (np.where(is_fixed, table, low + span * end) for end in ends)
        return [np.minimum(below, table), np.maximum(above, table)]
