"""The two Bellman operators: the best action's value, and a given policy's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.planning.fast_nature import Plain
from ibe_opt.planning.nature import ROUNDING, Nature, Rows, StateNature
from ibe_opt.policy import idle_actions, pairs_used
from ibe_opt.solvers.fast.planning import choices
from ibe_opt.solvers.fast.planning.head_start import run_ahead
from ibe_opt.solvers.fast.threads import in_threads

# Up to this many entries, a compiled loop beats copying each policy's chain; from 300,000 it is slower.
_FEW_ENTRIES = 250_000


class Sweep(NamedTuple):
    """T·V − V, which is 0 at terminal states, with its range and a bound on the error of each number.

    `loss` is the most by which a chosen action, taken as tied, trails the best.
    """

    residual: Floats
    low: float
    high: float
    error: float
    loss: float = 0.0


class Operator(ABC):
    """An operator T and the values V that it acts on.

    Without terminal states T(V + c) = T·V + γc, so V is kept centred on 0, where it rounds least.
    `shift` is the total that centring has taken from it.
    """

    def __init__(self, nature: Nature, discount: float) -> None:
        self.nature, self.discount = nature, discount
        self.values = np.zeros(nature.mdp.n_states, dtype=nature.dtype)
        self.size = self.shift = 0.0
        self.is_centred = not nature.mdp.terminal.any()

    @cached_property
    def future(self) -> Any:
        """The most that a change of 1 in every reward can change a value."""
        if self.discount == 1:
            return cast(StateNature, self.nature).count_steps(self.usable_pairs())
        return 1 / (1 - self.discount)

    def move(self, step: Floats) -> float:
        """Add `step` to the values, and return its span."""
        if self.values.dtype == np.float64:
            span, self.size, middle = choices.shift(self.values, step, self.is_centred)
            self.shift += middle
            return float(span)
        self.values += step
        if self.is_centred:
            self.values -= (middle := (self.values.min() + self.values.max()) / 2)
            self.shift += middle
        self.size = float(np.abs(self.values).max())
        return float(np.ptp(step))

    @abstractmethod
    def usable_pairs(self) -> Bools:
        """(S·A,): the pairs that it may take."""

    @abstractmethod
    def restarted(self, discount: float) -> Operator:
        """The same operator at another discount, with values 0."""

    @abstractmethod
    def sweep(self, margin: float = 0.0) -> Sweep:
        """Apply T. Actions within `margin` of the best tie, and the first of them is chosen."""

    @abstractmethod
    def chain(self) -> Rows:
        """The Markov chain, a row for each state, that the last sweep's choices make."""


class Following(Operator):
    """The operator of one policy: (S,) indices or (S, A) probabilities."""

    def __init__(self, nature: Nature, discount: float, policy: Any) -> None:
        super().__init__(nature, discount)
        self.follow(policy)

    def usable_pairs(self) -> Bools:
        return pairs_used(self.nature.mdp, self.policy)

    def restarted(self, discount: float) -> Following:
        return Following(self.nature, discount, self.policy)

    def follow(self, policy: Any) -> None:
        mdp, self.policy = self.nature.mdp, policy
        self.weights: Floats | None = None
        if policy.ndim == 1:
            self.states = np.flatnonzero(~mdp.terminal)
            pairs = self.states * mdp.n_actions + policy[self.states]
        else:
            pairs = np.flatnonzero((policy.ravel() > 0) & mdp.active)
            self.states, self.weights = pairs // mdp.n_actions, policy.ravel()[pairs]
            if self.values.dtype != np.float64:
                self.weights = self.weights / policy.sum(axis=1, dtype=self.values.dtype)[self.states]
        self.pairs = pairs.astype(np.uint32)
        self.starts = _starts(np.bincount(self.states, minlength=mdp.n_states))

    def sweep(self, margin: float = 0.0) -> Sweep:
        nature, worth = self.nature, np.empty(len(self.pairs), dtype=self.values.dtype)
        nature.face(self.values, self.discount)
        nature.against(self.pairs, self.weights)

        def back_up(first: int, last: int) -> None:
            part = slice(self.starts[first], self.starts[last])
            nature.back_up(self.pairs[part], worth[part])

        in_threads(back_up, len(self.values), nature.threads)
        residual = self.mean(worth) - self.values
        return Sweep(residual, residual.min(), residual.max(), self.error(self.size))

    def error(self, size: float) -> float:
        """Nature's error, and that of averaging over the policy's actions."""
        terms = 0 if self.weights is None else 2 * self.nature.mdp.n_actions + 2
        return self.nature.error(size) + terms * self.nature.rounding * (size + self.nature.reward_scale)

    def mean(self, by_pair: Floats) -> Floats:
        """(S,): the policy's mean of a number for each of its pairs."""
        if self.weights is None and self.is_centred:
            return by_pair
        means = np.zeros(len(self.values), dtype=by_pair.dtype)
        np.add.at(means, self.states, by_pair if self.weights is None else self.weights * by_pair)
        return means

    def chain(self) -> Rows:
        return self.mixed(self.nature.rows(self.pairs))

    def mixed(self, rows: Rows) -> Rows:
        """Join the rows of each state's pairs, by their weights."""
        if self.weights is not None:
            np.multiply(rows.data, np.repeat(self.weights, np.diff(rows.indptr)), out=rows.data)
        return Rows(rows.indptr[self.starts], rows.indices, rows.data)


class Optimising(Operator):
    """The optimality operator. It backs up only the pairs that could be best.

    `candidates` (S·A,) marks the pairs to choose from: the active ones by default.
    """

    def __init__(self, nature: Nature, discount: float, candidates: Bools | None = None) -> None:
        super().__init__(nature, discount)
        mdp = nature.mdp
        self.candidates = mdp.active if candidates is None else candidates
        self._due = np.where(self.candidates, -np.inf, np.inf)
        self._drift, self._actions = 0.0, mdp.n_actions
        self._pairs, self._worth = np.empty(len(self._due), dtype=np.uint32), np.empty(len(self._due))
        self._ends = np.empty(mdp.n_states, dtype=np.uint32)
        # The chain follows the very best pairs: one that merely ties would keep the residual from vanishing.
        self._chosen, self._leading = np.zeros((2, mdp.n_states), dtype=np.uint32)
        self._starts = None if self.is_centred else _starts(~mdp.terminal)

    def usable_pairs(self) -> Bools:
        return self.candidates

    def restarted(self, discount: float) -> Optimising:
        return type(self)(self.nature, discount, self.candidates)

    def move(self, step: Floats) -> float:
        span = super().move(step)
        self._drift += self.discount * span + 8 * ROUNDING * (self.size + self._drift + span)
        return span

    def sweep(self, margin: float = 0.0) -> Sweep:
        nature, size = self.nature, len(self.values)
        nature.face(self.values, self.discount)
        residual = np.empty(size)
        if nature.threads == 1:
            low, high, loss = self._sweep_part(margin, residual, 0, size)
        else:
            lows, highs, losses = zip(
                *in_threads(partial(self._sweep_part, margin, residual), size, nature.threads), strict=True
            )
            low, high, loss = min(lows), max(highs), max(losses)
        error = nature.error(self.size)
        self._drift += 2 * error
        return Sweep(residual, low, high, error, loss)

    def _sweep_part(self, margin: float, residual: Floats, start: int, stop: int) -> tuple[float, float, float]:
        count = choices.list_due(self._due, self._drift + margin, start, stop, self._pairs, self._ends)
        first = start * self._actions
        self.nature.back_up(self._pairs[first:count], self._worth[first:])
        listed = (self._pairs, self._ends, self._worth, self._due, self._drift, margin)
        return choices.choose(*listed, start, stop, self.values, residual, self._chosen, self._leading)

    def chain(self) -> Rows:
        if self.nature.is_by_state:
            return cast(StateNature, self.nature).chain()
        if self._starts is None:
            return self.nature.rows(self._leading)
        rows = self.nature.rows(self._leading[~self.nature.mdp.terminal])
        return Rows(rows.indptr[self._starts], rows.indices, rows.data)

    def relax(self, step: Floats, offset: float) -> Floats:
        """`step`, improved by Gauss-Seidel value iteration on the rewards less `offset`."""
        reach = self._drift + float(step.max() - step.min())
        return self.nature.relaxed(self.values + step, self.discount, self._due, reach, offset) - self.values

    def run_ahead(self, sweep: Sweep, target: float) -> bool:
        """Iterate on from the last sweep without returning to Python. False unless the model suits that."""
        nature, mdp = self.nature, self.nature.mdp
        if type(nature) is not Plain or len(nature.mass) > _FEW_ENTRIES:
            return False
        model = (nature.indptr, nature.indices, nature.rewards, mdp.terminal)
        listed, work = (self._pairs, self._ends, self._worth, self._due), np.empty((2, len(self.values)))
        settings = (
            float(self.discount),
            self._drift,
            (nature.relative_error, nature.reward_scale),
            sweep.high - sweep.low,
            float(target),
            self.is_centred,
        )
        self._drift, self.size, taken = run_ahead(
            model, nature.mass, listed, self.values, sweep.residual, self._chosen, self._leading, work, *settings
        )
        self.shift += taken
        return True

    def policy(self) -> Any:
        """What the last sweep chose: (S,) actions, or (S, A) probabilities under a set by state."""
        mdp = self.nature.mdp
        if self.nature.is_by_state:
            return cast(StateNature, self.nature).policy()
        policy = np.remainder(self._chosen, self._actions, dtype=np.int64)
        if not self.is_centred:
            policy[mdp.terminal] = idle_actions(mdp)[mdp.terminal]
        return policy

    def has_rivals(self, within: float) -> bool:
        """Whether some state may have a second action within this of its best."""
        if self.nature.is_by_state:
            # Actions that tie are mixed, so no choice between them is left open.
            return False
        deciding = len(self.values) - np.count_nonzero(self.nature.mdp.terminal)
        return bool(np.count_nonzero(self._due <= self._drift + within) > deciding)


def _starts(counts: Any) -> Ints:
    starts = np.zeros(len(counts) + 1, dtype=np.intp)
    np.cumsum(counts, out=starts[1:])
    return starts
