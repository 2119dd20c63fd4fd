"""A finite Markov decision process.

>>> mdp = MDP.from_arrays([[[0.5, 0.5]], [[0.0, 1.0]]], [[1.0], [0.0]], discount=0.9, states=["new", "worn"])
>>> mdp.kernel.shape, mdp.describe(1)
((2, 2), 'State worn, action 0')
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries, limits
from ibe_opt.arrays import Bools, Floats
from ibe_opt.display import Displayed
from ibe_opt.errors import InputError, RowError, check_choice
from ibe_opt.parts import layouts
from ibe_opt.parts.labels import Labels
from ibe_opt.parts.logged import LoggedRewards
from ibe_opt.parts.outcomes import as_objective, check_outcome, weighted
from ibe_opt.parts.reward_rules import NO_REWARDS, settled
from ibe_opt.parts.rewards import Rewards, Unlisted
from ibe_opt.parts.validation import as_initial, as_terminal, free_absorbing_states, validated
from ibe_opt.parts.validation import check_mdp as check_mdp

if TYPE_CHECKING:
    from ibe_opt.data.parsed_model import ParsedModel

Support = Literal["possible", "all"]


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Displayed):
    """A model with S states and A actions. Build one with `from_arrays`, `from_frame` or `from_gymnasium`.

    Attributes
    ----------
    kernel : (S·A, S)
        Row s·A + a, a *pair*, is P(· | s, a). Stored entries, zeros too, are the possible successors.
        An empty row is an action that the state lacks.
    rewards
        Always maximised: costs are stored negated, with `minimises` set.
    terminal : (S,)
        States worth 0. Their rows are kept and never used.
    notes
        Whatever was rescaled, dropped or assumed on the way in.
    average
        Whether a value is the long-run mean reward a step, and not a total. `discount` is then 1.
    outcomes
        What else each transition brings, such as a cost and QALYs, by name and in the sign in which it was given.
    objective
        Each outcome's weight, if the rewards are their weighted sum. A log's rewards are then not used.
    """

    kernel: csr_array
    rewards: Rewards
    discount: float
    horizon: int | None
    initial: Floats
    terminal: Bools
    states: Labels
    actions: Labels
    minimises: bool = False
    notes: tuple[str, ...] = ()
    average: bool = False
    outcomes: Mapping[str, Rewards] = field(default_factory=dict)
    objective: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.average and (self.discount != 1 or self.horizon is not None):
            other = "discount" if self.horizon is None else "horizon"
            raise InputError(f"`average` cannot stand beside `{other}`: it is the mean of an endless future. Keep one.")
        if not isinstance(self.discount, Real) or not 0 <= self.discount <= 1:
            raise InputError(f"`discount` is {self.discount!r}. Give a number from 0 to 1.")
        object.__setattr__(self, "discount", float(self.discount))
        if self.horizon is not None:
            if not isinstance(self.horizon, Integral) or self.horizon < 1:
                raise InputError(f"`horizon` is {self.horizon!r}. Give a whole number of decisions, from 1.")
            size, advice = self.horizon * self.n_states, "Shorten `horizon`, or leave it out."
            limits.check_size("Steps times states", size, limits.MAX_POLICY_ENTRIES, advice)
        elif self.discount == 1 and not self.average and not self.terminal.any():
            raise InputError(
                "Discount 1 never ends here. Name `terminal` states, set a `horizon` or lower it. For the mean reward "
                "a step, use `average` in its place."
            )

    @classmethod
    def from_arrays(
        cls,
        kernel: Any,
        rewards: Any = None,
        *,
        discount: float | None = None,
        average: bool = False,
        costs: Any = None,
        terminal: Any = None,
        initial: Any = None,
        horizon: int | None = None,
        states: Iterable[object] | None = None,
        actions: Iterable[object] | None = None,
        layout: layouts.Layout | None = None,
        s_indices: Any = None,
        a_indices: Any = None,
        unlisted_rewards: Unlisted | None = None,
        outcomes: Any = None,
        objective: Mapping[str, float] | str | None = None,
    ) -> MDP:
        """Check and copy a model.

        Parameters
        ----------
        kernel : dense (S, A, S) or sparse (S·A, S)
        rewards, costs : (S, A), the kernel's shape, or a `Rewards`
        discount, average : a number from 0 to 1, or in its place `average=True` for the long-run mean a step
        terminal : a mask (S,), or a list of indices or labels
        initial : probabilities (S,), a map from state to probability, or one state; uniform by default
        states, actions : labels; the indices by default
        layout
            `"action_first"` for a kernel, and rewards of its shape, that are (A, S, S), a list of each action's matrix,
            or a stack (A·S, S) of those. Rewards by pair stay (S, A).
        s_indices, a_indices
            As in QuantEcon: the state and the action of each row of a kernel (L, S) and of rewards (L,).
            A reward of −inf marks an action that a state lacks, in any layout.
        unlisted_rewards
            What a move pays when neither the model nor a log says: as its `"pair"`, as its `"next_state"`, or the
            `"worst"` stated. Needed only where rewards are given by transition and show no rule.
        outcomes
            A map from each name to values in any form that `rewards` takes; or a table that is keyed by any of state,
            action and next_state, with a column for each outcome.
        objective
            In place of `rewards`: each outcome's weight, as in `{"qaly": 20000, "cost": -1}`, or one outcome's name.
        """
        discount = _discount_of(discount, average)
        states = list(states) if isinstance(states, Iterator) else states
        if s_indices is not None or a_indices is not None:
            layout, (kernel, rewards, costs) = None, layouts.from_pairs(kernel, s_indices, a_indices, rewards, costs)
        by_frame = layouts.frame_labels(kernel, states)
        matrix = entries.as_matrix("kernel", layouts.kernel_by_state(kernel, layout, by_frame))
        n_states, n_actions = matrix.shape[1], matrix.shape[0] // matrix.shape[1]
        limits.check_model_size(n_states, n_actions, matrix.nnz)
        if rewards is not None and costs is not None:
            raise InputError("Both `rewards` and `costs` are given. Combine them into one.")
        name, given = ("rewards", rewards) if costs is None else ("costs", costs)
        labels, action_labels = Labels("state", n_states, states), Labels("action", n_actions, actions)
        if objective is not None and given is not None:
            raise InputError(f"`objective` cannot stand beside `{name}`, which it replaces. Keep one.")

        def read(name: str, values: Any) -> Rewards:
            if isinstance(values, Rewards):
                return values
            values = layouts.rewards_by_state(name, values, layout, by_frame or labels, action_labels)
            return Rewards.from_array(name, values, matrix)

        terminal = as_terminal(terminal, labels)
        notes: tuple[str, ...] = ()
        if outcomes is not None:
            from ibe_opt.data.outcome_tables import as_outcomes
            from ibe_opt.data.parsed_model import ParsedModel

            parsed = ParsedModel(matrix, labels, action_labels, terminal=terminal)
            outcomes, notes = as_outcomes(outcomes, parsed, read, unlisted_rewards)
        outcomes = outcomes or {}
        weights = {} if objective is None else as_objective(objective, outcomes)
        given = weighted(outcomes, weights) if weights else Rewards() if given is None else read(name, given)
        matrix, given, remarks = layouts.without_absent_rows(matrix, given, costs is not None, terminal)
        notes += remarks
        if isinstance(discount, Real) and discount == 1 and horizon is None and not average and not terminal.any():
            terminal, remarks = free_absorbing_states(matrix, [given, *outcomes.values()], labels)
            notes += remarks
        mdp = cls(
            kernel=matrix,
            rewards=given if costs is None else -given,
            discount=discount,
            horizon=horizon,
            initial=as_initial(initial, labels),
            terminal=terminal,
            states=labels,
            actions=action_labels,
            minimises=costs is not None,
            notes=notes,
            average=bool(average),
            outcomes=outcomes,
            objective=weights,
        )
        if given.settled_from is None or unlisted_rewards is not None:
            mdp = mdp.with_unlisted_rewards(unlisted_rewards)
        return validated(replace(mdp, notes=(*notes, NO_REWARDS)) if mdp.rewards.are_absent else mdp)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        discount: float | None = None,
        average: bool = False,
        horizon: int | None = None,
        unlisted_rewards: Unlisted | None = None,
        outcomes: Any = None,
        objective: Mapping[str, float] | str | None = None,
        **options: Any,
    ) -> MDP:
        """Read a pandas, polars or Arrow table of state, action, next_state, probability, reward or cost.

        Parameters
        ----------
        outcomes, objective
            As in `from_arrays`; or `outcomes` lists columns of this table. `objective` replaces its rewards.
        **options
            `initial` and `terminal` as in `from_arrays`, but even a number names a state by its label. `states` and
            `actions` list the labels in the order that the model is to have: by default an ordered Categorical's, and
            otherwise the natural one. `columns` and `where` are as beside a table in a case.
        """
        from ibe_opt.data.long_tables import read_long_table
        from ibe_opt.data.outcome_tables import own_columns
        from ibe_opt.data.reward_layers import with_rewards

        parsed = with_rewards(read_long_table(frame, **options), unlisted=unlisted_rewards)
        if isinstance(outcomes, list | tuple):
            outcomes = own_columns(frame, parsed, outcomes, options, unlisted_rewards)
        return cls.from_parsed(parsed, discount, horizon, average, outcomes, objective, unlisted_rewards)

    @classmethod
    def from_gymnasium(
        cls,
        environment: Any,
        *,
        discount: float | None = None,
        average: bool = False,
        kwargs: Mapping[str, Any] | None = None,
        horizon: int | None = None,
        initial: Any = None,
        terminal: Any = None,
        unlisted_rewards: Unlisted | None = None,
        outcomes: Any = None,
        objective: Mapping[str, float] | str | None = None,
    ) -> MDP:
        """Read the transition table of a Gymnasium environment, or of the one that an id and `kwargs` make.

        `initial` replaces the environment's own distribution, and `terminal` adds to the states where it ends.

        >>> lake = MDP.from_gymnasium("FrozenLake-v1", discount=0.99, kwargs={"success_rate": 0.9})
        >>> lake.terminal.nonzero()[0].tolist()
        [5, 7, 11, 12, 15]
        """
        from ibe_opt.data.gymnasium_tables import read_gymnasium

        parsed = read_gymnasium(environment, kwargs, horizon, initial, terminal)
        return cls.from_parsed(parsed, discount, horizon, average, outcomes, objective, unlisted_rewards)

    @classmethod
    def from_parsed(
        cls,
        parsed: ParsedModel,
        discount: float | None,
        horizon: int | None = None,
        average: bool = False,
        outcomes: Any = None,
        objective: Mapping[str, float] | str | None = None,
        unlisted_rewards: Unlisted | None = None,
    ) -> MDP:
        """Check what a reader found, whose rewards an `objective` replaces. An error in a row names its line."""
        if objective is not None:
            parsed = replace(parsed, rewards=None)
        try:
            mdp = cls.from_arrays(
                parsed.kernel,
                None if parsed.minimises else parsed.rewards,
                costs=parsed.rewards if parsed.minimises else None,
                discount=discount,
                average=average,
                horizon=horizon,
                terminal=parsed.terminal,
                initial=parsed.initial,
                states=parsed.states,
                actions=parsed.actions,
                unlisted_rewards=unlisted_rewards,
                outcomes=outcomes,
                objective=objective,
            )
        except RowError as error:
            if parsed.locate is None:
                raise
            raise error.located(parsed.locate) from error
        return replace(mdp, notes=parsed.notes + mdp.notes)

    def to_frame(self) -> Any:
        """A pandas table with a row for each transition, which `from_frame` reads back."""
        from ibe_opt.data.frames import frame_from_mdp

        return frame_from_mdp(self)

    def __repr__(self) -> str:
        sizes = f"{self.n_states} states, {self.n_actions} actions, {self.kernel.nnz} transitions"
        criterion = "average=True" if self.average else f"discount={self.discount}, horizon={self.horizon}"
        return f"MDP({sizes}, {criterion})"

    @property
    def n_states(self) -> int:
        """S, terminal states included."""
        return len(self.states)

    @property
    def n_actions(self) -> int:
        """A, though a state may lack some."""
        return len(self.actions)

    @property
    def sign(self) -> float:
        """Turns a value in rewards into the user's sign, and back."""
        return -1.0 if self.minimises else 1.0

    @cached_property
    def available(self) -> Bools:
        """(S, A): the actions that each state has."""
        return np.diff(self.kernel.indptr).reshape(self.n_states, self.n_actions) > 0

    @cached_property
    def active(self) -> Bools:
        """(S·A,): the pairs that are estimated and planned: available, in a state that is not terminal."""
        return (self.available & ~self.terminal[:, None]).ravel()

    @cached_property
    def row_extremes(self) -> tuple[int, float]:
        """The most entries in an active row, and the furthest that one's total lies from 1."""
        sizes, totals = np.diff(self.kernel.indptr), entries.reduce_rows(self.kernel, self.kernel.data)
        return int((sizes * self.active).max()), float((np.abs(totals - 1) * self.active).max())

    @cached_property
    def entry_rewards(self) -> Floats:
        """The reward of each entry of the kernel; 0 in terminal states."""
        pairs = entries.entry_rows(self.kernel)
        rewards = np.where(self.active[pairs], self.rewards.at(pairs, self.kernel.indices), 0.0)
        if not np.isfinite(rewards).all():
            entry = int(np.argmin(np.isfinite(rewards)))
            self._check_outcomes()
            name = "cost" if self.minimises else "reward"
            if not np.isnan(rewards[entry]):
                problem = f"infinite. Give it as a finite number in `{name}s`"
            elif (unlisted := self.rewards.origin.unlisted) is not None:
                problem = (
                    f"stated nowhere, and `unlisted_rewards: {unlisted}` finds no such move to take it from. "
                    f"Give it in `{name}s` or in the log, or use `unlisted_rewards: worst`"
                )
            else:
                problem = (
                    f"stated nowhere, and the other {name}s show no rule for it. Add `unlisted_rewards: pair` if "
                    f"the {name} depends on the state and action alone, `next_state` if on where a move ends, or "
                    f"`worst` to take the worst that is stated; or give it in `{name}s` or in the log"
                )
            raise RowError(
                f"{self.describe(pairs[entry])}: the {name} of moving to state "
                f"{self.states[self.kernel.indices[entry]]} is {problem}.",
                int(pairs[entry]),
            )
        return rewards

    @cached_property
    def expected_rewards(self) -> Floats:
        """(S·A,): the mean reward of each pair; 0 where it is not active."""
        if self.rewards.depend_on_pair_alone and self.rewards.by_pair is not None:
            rewards = np.where(self.active, self.rewards.by_pair, 0.0)
            if np.isfinite(rewards).all():
                return rewards
        return entries.reduce_rows(self.kernel, self.kernel.data * self.entry_rewards)

    def check_rewards(self) -> None:
        """Refuse a possible transition whose reward, or any of whose outcomes, is unknown or infinite."""
        self._check_outcomes()
        _ = self.expected_rewards

    def _check_outcomes(self) -> None:
        for name, outcome in self.outcomes.items():
            values = outcome.on(self.kernel)
            if (wrong := ~np.isfinite(values) & entries.spread(self.kernel, self.active)).any():
                pair = entries.row_of(self.kernel, entry := int(wrong.argmax()))
                raise RowError(
                    f"{self.describe(pair)}: the outcome `{name}` of moving to state "
                    f"{self.states[self.kernel.indices[entry]]} is "
                    f"{'stated nowhere' if np.isnan(values[entry]) else 'infinite'}. Give it a finite number in "
                    "`outcomes`, even if that is 0.",
                    pair,
                )

    def discounted_steps(self, steps: float | None = None) -> float:
        """1 + γ + γ² + …, over so many `steps`: by default to the horizon, or for ever."""
        steps = (self.horizon or np.inf) if steps is None else steps
        return steps if self.discount == 1 else (1 - self.discount**steps) / (1 - self.discount)

    def refuse_average(self, feature: str) -> None:
        """Stop a feature that is defined only for totals."""
        if self.average:
            raise InputError(f"{feature} is not available under `average`. Use a `discount` or a `horizon` for it.")

    def pair(self, state: object, action: object) -> int:
        """The kernel's row for an active state and action, each a label or an index."""
        pair = self.states.index(state) * self.n_actions + self.actions.index(action)
        if not self.active[pair]:
            reason = "is terminal" if self.terminal[pair // self.n_actions] else "lacks this action"
            raise InputError(f"{self.describe(pair)}: the state {reason}. Choose another pair.")
        return pair

    def as_pair(self, pair: Any) -> int:
        """The kernel's row for an argument `pair`."""
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise InputError(f"`pair` is {pair!r}. Give a state and an action, such as (0, 1).")
        return self.pair(*pair)

    def describe(self, pair: int | np.integer) -> str:
        """A pair's name, to open a message."""
        state, action = divmod(int(pair), self.n_actions)
        return f"State {self.states[state]}, action {self.actions[action]}"

    def with_kernel(self, kernel: csr_array) -> MDP:
        """The same model with other transitions, which are trusted and not copied."""
        return self if kernel is self.kernel else replace(self, kernel=kernel)

    def with_outcome(self, name: str) -> MDP:
        """The same model with one of its outcomes as the reward, so that a policy's value is that outcome's total."""
        check_outcome("outcome", name, self.outcomes)
        return replace(self, rewards=self.outcomes[name], minimises=False, objective={name: 1.0})

    def with_unlisted_rewards(self, unlisted: Unlisted | None) -> MDP:
        """The same model under another `unlisted_rewards`."""
        if self.objective:
            return self
        rewards = settled(replace(self.rewards.origin, unlisted=unlisted), self.kernel, self.active)
        return self if rewards is self.rewards else replace(self, rewards=rewards)

    def with_logged(self, logged: LoggedRewards | None) -> MDP:
        """The same model, with a log's rewards for the moves whose own it does not state."""
        origin = self.rewards.origin
        if logged is None or logged is origin.logged or self.objective:
            return self
        rewards = settled(replace(origin, logged=logged.over(origin.logged)), self.kernel, self.active)
        takes_sign = self.rewards.are_absent and not rewards.are_absent
        return replace(self, rewards=rewards, minimises=logged.minimises if takes_sign else self.minimises)

    def on_support(self, support: Support) -> MDP:
        """The same model, storing every successor that `support` allows."""
        check_choice("support", support, ("possible", "all"))
        return self.with_kernel(entries.filled(self.kernel, self.active)) if support == "all" else self


def _discount_of(discount: Any, average: Any) -> Any:
    if not isinstance(average, bool | np.bool_):
        raise InputError(f"`average` is {average!r}. Give True or False.")
    if average and discount is not None:
        raise InputError("`average` cannot stand beside `discount`, which it replaces. Keep one.")
    if not average and discount is None:
        raise InputError("`discount` is missing. Give a number from 0 to 1, or `average=True`.")
    return 1.0 if average else discount
