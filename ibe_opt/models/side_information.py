"""The base class of every block."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError, check_choice
from ibe_opt.mdp import MDP
from ibe_opt.models import labelled
from ibe_opt.models.knowledge import Enclosure, Statement
from ibe_opt.models.row import Row

if TYPE_CHECKING:
    import pyomo.environ as pyo

# What a class says of its own set. A subclass that may describe another set starts from knowing nothing.
_KNOWLEDGE = frozenset(
    {"is_positional", "sort_keys", "limits_transport", "holds_center"}
    | {"distance", "enclosure", "scores", "forbids", "move_costs", "relaxed"}
)
BY_STATE_IS_AMBIGUITY = (
    "`per: state` is for `ambiguity` only. Remove it here: a radius that a state's actions keep to together also "
    "holds for each of them."
)


@dataclass(frozen=True, eq=False)
class SideInformation(ABC):
    """A set of next-state distributions for each pair. Subclass it and write `build`.

    The other members are optional, and the built-in blocks use nothing else. What they say is trusted. A subclass that
    overrides a method may describe another set, so it inherits none of it but `required_successors` and
    `n_parameters`. Below, `center` is the model whose rows are the centers, and an *entry* is a position in
    `center.kernel.data`.

    Attributes
    ----------
    where
        The pairs that the block applies to: `{"state": ..., "action": ...}`, each a label, an index or a
        list of them, or an (S, A) mask. All pairs by default. A whole number that is one state's index and another's
        label is refused; give the label as text.
    """

    where: Any = field(default=None, kw_only=True, repr=False)

    is_positional: ClassVar[bool] = False
    """True promises that `build` uses the keys of `q` only to tell its entries apart, in any order, and reads data only
    by `row.at`, `row.probabilities`, `row.take` and `row.along`. One run then serves pairs whose successors differ."""
    limits_transport: ClassVar[bool] = False
    """True if the block only limits how mass moves, so that, alone, it never has to move any where it is not wanted."""
    holds_center: ClassVar[bool] = False
    """True promises that the center is in the set, whatever the parameters. Pairs without data then need no solve."""

    def __init_subclass__(cls, **options: Any) -> None:
        """What a parent knows of its own set need not hold once a method is overridden."""
        super().__init_subclass__(**options)
        for name in _KNOWLEDGE:
            depth, owner = next((depth, base) for depth, base in enumerate(cls.__mro__) if name in vars(base))
            later = {key for base in cls.__mro__[:depth] for key in vars(base) if not key.startswith("__")}
            if any(callable(getattr(owner, key, None)) for key in later - _KNOWLEDGE):
                setattr(cls, name, vars(SideInformation)[name])

    @classmethod
    def says(cls, method: str) -> bool:
        """Whether the class has its own answer to one of the optional methods."""
        return getattr(cls, method) is not getattr(SideInformation, method)

    @abstractmethod
    def build(self, block: pyo.Block, q: pyo.Var, row: Row) -> None:
        """Add constraints on `q`, and any variables that they need, to `block`.

        `q` is indexed by the row's successors and already lies on the simplex. Two names are special
        in estimation: an `Expression` named `penalty` is subtracted from the log-likelihood, and an indexed
        one named `log_q` stands in for log q[j] there, which keeps a parametric family's problem concave.
        """

    @classmethod
    def block_name(cls) -> str:
        """The class's name in snake case, as case files and exported models spell it."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()

    def bind(self, mdp: MDP, optimal_values: Callable[[], Floats]) -> Self:
        """Check the parameters against `mdp`, once, and fill in the defaults that depend on it.

        `optimal_values` computes the model's plain optimal values, in the user's sign.
        """
        return self

    def groups(self, mdp: MDP) -> Ints | None:
        """(S, A) or (S·A,): pairs with the same number share variables, and are solved in one model."""
        return None

    @property
    def is_by_state(self) -> bool:
        """Whether this is an ambiguity set whose `groups` are the states, so that their actions share a budget."""
        return False

    def by_pair(self) -> Self:
        """For a set by state: the set that each action would have if it had the whole budget."""
        return self

    def sort_keys(self, mdp: MDP, entries: Ints) -> Any:
        """For a positional block: a key for each of the kernel's `entries` that sorts successors so that `build` takes
        the same path for most pairs. None if it does in any order."""
        return None

    def distance(self, center: MDP, other: Floats) -> Floats | None:
        """(S·A,): the least `radius`, or `bound`, at which the set holds `other`, a number for each kernel entry.

        With it, the block takes `oracle` in a case, and serves `simulator_bound`.
        """
        return None

    def enclosure(self, center: MDP) -> Enclosure:
        """Entry bounds and a radius in total variation that every row of the set obeys.

        Certificates, tests against the log and `deviation_bound` use it without solving a program.
        """
        return Enclosure()

    def scores(self, center: MDP) -> Iterable[Statement] | None:
        """What the set implies, beyond its enclosure, that a log can refute. With None, `build` is tested instead."""
        return None

    def forbids(self, center: MDP, candidates: Bools) -> Bools:
        """Those of the marked kernel entries that are known to get no mass, although the enclosure allows some."""
        return np.zeros_like(candidates)

    def move_costs(self, mdp: MDP, pair: int, origins: Ints, destinations: Ints) -> tuple[Floats, Floats] | None:
        """For a set of just the rows to which the center's mass, on `origins`, can move within k budgets: the cost of
        each move, (k, origins, destinations), and the budgets. Costs that ignore the origin are (k, 1, destinations).

        With it, a certificate prices unlisted states without building them.
        """
        return None

    def relaxed(self, *, linked: bool) -> SideInformation | None:
        """For tests: a block without a penalty whose set holds this one's. It links pairs only if `linked`."""
        return None

    def required_successors(self, mdp: MDP) -> csr_array | None:
        """(S·A, S): the transitions that join the support, because the block gives them mass by name."""
        return None

    @property
    def n_parameters(self) -> int | None:
        """The dimension of a parametric family. It is fitted to each pair's own counts, and is no ambiguity set."""
        return None

    def applies(self, mdp: MDP) -> Bools:
        """(S·A,): the active pairs that `where` selects."""
        if self.where is None:
            return mdp.active
        if not isinstance(self.where, Mapping):
            mask = np.asarray(labelled.by_pair("where", self.where, mdp))
            if mask.shape != mdp.available.shape or mask.dtype != bool:
                raise InputError("`where` must map `state` or `action` to labels, or be an (S, A) mask.")
            return mdp.active & mask.ravel()
        mask = np.ones(mdp.available.shape, dtype=bool)
        for key, wanted in self.where.items():
            check_choice("where", key, ("state", "action"))
            labels, view = (mdp.states, mask) if key == "state" else (mdp.actions, mask.T)
            many = isinstance(wanted, Iterable) and not isinstance(wanted, str)
            excluded = np.ones(len(labels), dtype=bool)
            excluded[[labels.index(label) for label in (wanted if many else [wanted])]] = False
            view[excluded] = False
        return mdp.active & mask.ravel()

    def as_block(self, q: pyo.Var, row: Row) -> pyo.Block:
        """This set as a component for any Pyomo model: `model.ball = side.as_block(model.q, row)`."""
        import pyomo.environ as pyo

        from ibe_opt.models.declarations import build_blocks, check_components

        if self.is_by_state:
            raise InputError(f"{self.block_name()} has `per='state'`, but `as_block` states one pair's set. Remove it.")

        def no_values() -> Floats:
            raise InputError(f"In your own model, give {type(self).__name__} `values`, such as plan(mdp).values.")

        def rule(block: pyo.Block) -> None:
            block.is_side_information = True
            build_blocks(self.bind(row.mdp, no_values).build, [(block, q, row)])
            check_components(block, row)

        return pyo.Block(rule=rule)

    def _store(self, **checked: Any) -> None:
        """Replace fields with their checked forms, from `__post_init__`."""
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def _with(self, **checked: Any) -> Self:
        """A copy with some fields replaced, which are not checked again."""
        changed = copy(self)
        changed._store(**checked)
        return changed


Blocks = Sequence[SideInformation]


def bind_blocks(name: str, blocks: Any, mdp: MDP, optimal_values: Callable[[], Floats]) -> Blocks:
    """Check the argument `name`, which is None, a block or several, against `mdp`."""
    if blocks is None:
        return ()
    bound = []
    for block in blocks if isinstance(blocks, Iterable) and not isinstance(blocks, str) else [blocks]:
        if not isinstance(block, SideInformation):
            raise InputError(f"`{name}` holds {block!r}. Give blocks, such as [TotalVariation(0.1)].")
        try:
            if block.is_by_state and name != "ambiguity":
                raise InputError(BY_STATE_IS_AMBIGUITY)
            block.applies(mdp)
            if not isinstance(checked := block.bind(mdp, optimal_values), SideInformation):
                raise InputError(f"`bind` returns {checked!r}. Return the block, as in `return self`.")
            group_numbers(checked, mdp)
            bound.append(checked)
        except InputError as error:
            raise InputError(f"{block.block_name()} in `{name}`: {error}") from error
    return tuple(bound)


def group_numbers(block: SideInformation, mdp: MDP) -> Ints | None:
    """(S·A,): the block's `groups`, numbered from 0; None if it links no pairs."""
    if (groups := block.groups(mdp)) is None:
        return None
    keys = np.asarray(labelled.by_pair("groups", groups, mdp))
    if keys.shape not in (mdp.available.shape, mdp.active.shape):
        raise InputError(f"`groups` returns shape {keys.shape}. Return a number for each pair, {mdp.available.shape}.")
    return np.unique(keys.ravel(), return_inverse=True)[1]


def by_name(blocks: Blocks) -> dict[str, SideInformation]:
    return dict(zip(block_names(blocks), blocks, strict=True))


def block_names(blocks: Blocks) -> list[str]:
    """A distinct name for each block: a second `moment` is `moment_2`."""
    names = [block.block_name() for block in blocks]
    repeats = [names[: index + 1].count(name) for index, name in enumerate(names)]
    return [name if repeat == 1 else f"{name}_{repeat}" for name, repeat in zip(names, repeats, strict=True)]
