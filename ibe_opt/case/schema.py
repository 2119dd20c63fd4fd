"""The keys of a case file. Those of blocks are in `block_schemas`."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from ibe_opt.case.discounts import Discount, Rate, factor_of
from ibe_opt.case.fields import (
    Label,
    LabelList,
    Number,
    Positive,
    Section,
    Share,
    Size,
    TableOptions,
    TableOrPath,
    Whole,
    is_path,
    one_of,
    one_or_more,
    or_path,
)
from ibe_opt.environments.paper import NAMES
from ibe_opt.errors import InputError
from ibe_opt.parts.layouts import Layout
from ibe_opt.parts.rewards import Unlisted

EnvironmentName: Any = Literal[tuple(NAMES)]


class BuiltIn(Section):
    """Keys other than `name` are the environment's parameters."""

    model_config = ConfigDict(extra="allow")
    name: EnvironmentName


def _named(given: Any) -> Any:
    return {"name": given} if isinstance(given, str) else given


BuiltInOrName: Any = Annotated[BuiltIn, BeforeValidator(_named, json_schema_input_type=BuiltIn | EnvironmentName)]

Bins: Any = one_of(
    lambda value: "list" if isinstance(value, list) else "one", "Give whole numbers.", one=Positive, list=list[Positive]
)


class Discretise(Section):
    parameters: dict[str, Number] | None = Field(None, description="Physical parameters, such as a pole's length.")
    bins: Bins | None = Field(None, description="Cells along each coordinate, or one number for all.")
    bounds: list[tuple[Number, Number]] | None = Field(None, description="[low, high] for each coordinate.")
    actions: Positive | None = Field(None, description="For Pendulum, the number of torques; 5 by default.")
    samples: Positive | None = Field(None, description="Points drawn from each cell; 100 by default.")
    seed: Whole | None = Field(None, description="Seeds those points.")


# In YAML the spelling null is no text.
Spellings: Any = one_or_more(
    Annotated[
        Label, BeforeValidator(lambda text: "null" if text is None else text, json_schema_input_type=Label | None)
    ]
)
_UNLISTED = (
    "What a move pays when neither the model nor the log says: as its pair, as its next state, or the worst stated."
)
ByAction: Any = one_of(
    lambda value: "map" if isinstance(value, Mapping) else "list" if isinstance(value, list) else "one",
    "Give one, or one for each action.",
    one=Label,
    list=list[Label],
    map=dict[Label, Label],
)


class OneKind(TableOptions):
    """Data of one of several kinds, each with the keys that may stand beside it."""

    KINDS: ClassVar[dict[str, tuple[str, ...]]]

    log: Label | None = Field(None, description="A table of state, action, next_state, and optionally count, reward.")
    panel: Label | None = Field(None, description="A table of id, time, state, action, and optionally reward.")
    counts: ByAction | None = Field(None, description="A wide matrix of counts, or a map from each action to one.")
    sheet: ByAction | None = Field(
        None, description="A workbook's sheet, by name; its only one by default. Matrices take one for each action."
    )
    date_format: str | None = Field(None, description="A panel's dates, such as '%d/%m/%Y'.")
    step: Label | None = Field(
        None, description="The model's step: a number in a panel's time units, such as 1y, 3 months or 7d, or `row`."
    )
    between: Label | None = Field(None, description="The action of a panel's unobserved steps: `same`, or a label.")
    empty_action: Label | None = Field(None, description="The action that a panel's empty cell stands for.")
    ends: Literal["exact", "by_visit"] | None = Field(
        None, description="Whether a panel dates the entry to a terminal state exactly, or only finds it at a visit."
    )
    missing: Spellings | None = Field(
        None, description="How a missing state or action is spelt, as in [NA]; [] makes every spelling a label."
    )

    @field_validator("step")
    @classmethod
    def _is_a_step(cls, step: str) -> str:
        from ibe_opt.data.panels.step import parse_step

        try:
            parse_step(step)
        except InputError as error:
            raise ValueError(str(error).removeprefix("`step` ")) from error
        return step

    @property
    def kind(self) -> str:
        return self.only_one(*self.KINDS)

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        if stray := sorted(self.model_fields_set - {self.kind, "unlisted_rewards", *self.KINDS[self.kind]}):
            raise ValueError(f"has `{stray[0]}`, which does not apply to `{self.kind}`. Remove it.")
        if isinstance(self.sheet, list | dict) and self.kind not in ("matrix", "counts"):
            raise ValueError(f"gives `{self.kind}` several sheets. Name one.")
        return self


_TABLE = ("columns", "where", "encoding", "decimal", "sheet")
_LOG = (*_TABLE, "missing")
_PANEL = (*_LOG, "date_format", "step", "between", "ends", "empty_action")
_MATRIX = ("encoding", "decimal", "sheet")


class Model(OneKind):
    KINDS = {  # noqa: RUF012
        "table": _TABLE,
        "matrix": _MATRIX,
        "counts": _MATRIX,
        "log": _LOG,
        "panel": _PANEL,
        "arrays": ("layout",),
        "prism": ("minimise", "reward_structure"),
        "gymnasium": ("kwargs", "discretise"),
    }

    table: Label | None = Field(
        None, description="A table of state, action, next_state, probability, and optionally reward or cost."
    )
    matrix: ByAction | None = Field(None, description="A wide matrix, or a map from each action to its matrix.")
    arrays: Label | None = Field(None, description="An .npz file with `kernel`.")
    layout: Layout | None = Field(None, description="The axes of `arrays`: (S, A, S), or action first, (A, S, S).")
    prism: Label | None = Field(
        None, description="A PRISM or Storm .tra file, read with its siblings, or a .pexp file."
    )
    reward_structure: Label | None = Field(None, description="One of PRISM's, by its name or its number from 1.")
    minimise: bool | None = Field(None, description="Whether PRISM's rewards are costs.")
    gymnasium: str | None = Field(None, description="The id of a Gymnasium environment.")
    kwargs: dict[str, Any] | None = Field(None, description="Arguments of gymnasium.make.")
    discretise: Discretise | None = Field(None, description="How to make a continuous environment finite.")
    unlisted_rewards: Unlisted | None = Field(None, description=_UNLISTED)

    @field_validator("kwargs")
    @classmethod
    def _no_old_flags(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        for key, value in kwargs.items():
            # To Python the text "no" is true.
            if isinstance(value, str) and value.lower() in ("yes", "no", "on", "off", "true", "false"):
                raise ValueError(f"gives `{key}` the text {value!r}. Write true or false, without quotes.")
        return kwargs


class Simulate(Section):
    per_pair: Whole | None = Field(None, description="Transitions from every state and action.")
    total: Whole | None = Field(None, description="Transitions in all, from pairs chosen uniformly.")
    episodes: Whole | None = Field(None, description="Whole episodes from `initial`.")
    policy: TableOrPath | None = Field(None, description="What the episodes follow; uniformly random by default.")
    max_steps: Positive | None = Field(
        None, description="Where an episode is cut off: by default at the horizon, or after 1,000 steps without one."
    )

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        self.only_one("per_pair", "total", "episodes")
        return self


class Target(OneKind):
    KINDS = {"log": _LOG, "panel": _PANEL, "counts": _MATRIX, "simulate": ()}  # noqa: RUF012

    simulate: Simulate | None = Field(None, description="Draw the log from the truth.")


SolverOptions: Any = one_of(
    lambda value: "map" if isinstance(value, Mapping) else "path",
    "Give a map or a file.",
    map=dict[str, Any],
    path=Label,
)
Estimators: Any = one_or_more(Literal["fast", "ipopt"], 1)
Planners: Any = one_or_more(Literal["fast", "highs", "ipopt"], 1)


class Solver(Section):
    estimate: Estimators = Field(["fast", "ipopt"], description="The first that can solve the problem is used.")
    plan: Planners = Field(["fast", "highs"], description="The first that can solve the problem is used.")
    ipopt_options: SolverOptions | None = Field(None, description="A map, or an Ipopt options file.")
    highs_options: SolverOptions | None = Field(None, description="A map, or a HiGHS options file.")


def _initial_kind(value: Any) -> str:
    if isinstance(value, Mapping):
        return "table" if is_path(value.get("table")) else "map"
    return "table" if is_path(value) else "list" if isinstance(value, list) else "state"


Initial: Any = one_of(
    _initial_kind,
    "Give `uniform`, one state, a map from state to probability, or the path of a table.",
    state=Label,
    map=dict[Label, Size],
    table=TableOrPath,
)
ModelOrPath: Any = or_path(Model, "source")
TargetOrPath: Any = or_path(Target, "target")
Blocks: Any = one_or_more(Any)
Tables: Any = one_or_more(TableOrPath, 1)
Objective: Any = one_of(
    lambda value: "map" if isinstance(value, Mapping) else "name",
    "Give each outcome's weight, or one outcome's name.",
    name=Label,
    map=dict[Label, Number],
)


class Limit(Section):
    at_most: Number | None = Field(None, description="The most that the outcome's expected total may be.")
    at_least: Number | None = Field(None, description="The least that the outcome's expected total may be.")
    chance: Number | None = Field(None, gt=0, lt=1, description="The share of the draws in which it must hold.")


class CaseFile(Section):
    """A source model, a log from the target, and what is known of how they differ."""

    environment: BuiltInOrName | None = Field(
        None, description="A built-in environment, in place of `source` and `truth`."
    )
    source: ModelOrPath | None = Field(None, description="The model of the related environment.")
    target: TargetOrPath | None = Field(
        None, description="The log from the environment to plan for. Without one, the source is planned on."
    )
    truth: ModelOrPath | None = Field(None, description="The target's model, for simulation, oracles and scoring.")
    rewards: TableOrPath | None = Field(None, description="A table of reward, by any of state, action, next_state.")
    costs: TableOrPath | None = Field(None, description="A table of cost, by any of state, action, next_state.")
    outcomes: Tables | None = Field(
        None, description="Tables keyed by any of state, action, next_state. Every other column is an outcome."
    )
    objective: Objective | None = Field(None, description="In place of `rewards` or `costs`: each outcome's weight.")
    limits: dict[Label, Limit] = Field(
        {}, description="Bounds on outcomes: their expected totals at `initial`, or their means a step under `average`."
    )
    unlisted_rewards: Unlisted | None = Field(None, description=_UNLISTED)
    states: TableOrPath | None = Field(
        None,
        description="A table of state and numeric features. By default the environment's coordinates, or PRISM's "
        "variables.",
    )
    discount: Discount | None = Field(
        None, description="What a reward one step later is worth: 0, or 0.1 to 1. 1 needs terminal states or a horizon."
    )
    discount_rate: Rate | None = Field(
        None,
        description="In place of `discount`: 0.035 or 3.5% means 1/1.035 a step. Above 0.5 it needs the percent sign.",
    )
    average: bool = Field(False, description="In place of `discount`: a value is the long-run mean reward a step.")
    horizon: Positive | None = Field(None, description="The number of decisions; infinite if absent.")
    initial: Initial | None = Field(
        None,
        description="`uniform`, one state, a map from state to probability, or a table. By default the source's own, "
        "else uniform.",
    )
    terminal: LabelList = Field(
        [], description="States worth 0, never estimated or perturbed. They add to the source's own."
    )
    support: Literal["possible", "all"] = Field(
        "possible",
        description="The next states that may get probability: those that the source lists or the log shows, or all.",
    )
    method: Literal["pooled", "mle"] = Field("pooled", description="`mle` fits each pair alone, as the paper does.")
    unseen: Literal["source", "uniform"] = Field("source", description="What `mle` gives a pair without data.")
    smoothing: Share = Field(0.0, description="The share of each source row that is spread over the support.")
    side_information: Blocks = Field([], description="Blocks that hold between the source and the target.")
    impossible: Literal["error", "drop"] = Field(
        "error", description="`drop` leaves out, with a note, the logged moves that the side information forbids."
    )
    ambiguity: Blocks = Field([], description="Blocks around the estimate; the plan is for their worst case.")
    nature: Literal["worst", "best", "both"] | None = Field(
        None, description="The case of the ambiguity to plan for: `worst` by default. `both` also reports the best."
    )
    baseline: TableOrPath | None = Field(
        None, description="The policy in use: a table, or `all:ACTION`. By default the source's optimal one."
    )
    caution: Number | None = Field(
        None,
        ge=0,
        allow_inf_nan=False,
        description="How much evidence a change needs, 0.25 by default; 0 plans plainly on the estimate.",
    )
    draws: Whole | None = Field(
        None, description="Plausible targets behind the intervals: 200, or fewer for large models. 0 turns them off."
    )
    confidence: Number | None = Field(
        None,
        gt=0,
        lt=1,
        description="The level of the intervals, 0.95 by default. Stating it also certifies a bound on the value.",
    )
    tolerance: Number | None = Field(
        None, gt=0, description="The largest absolute error of the values. By default accuracy follows their size."
    )
    solver: Solver = Field(default_factory=lambda: Solver.model_validate({}), description="Solvers and their options.")
    seed: Whole = Field(0, description="Seeds simulated logs, draws and rollouts.")
    rollouts: Whole = Field(100, description="Episodes that score a policy in a discretised truth's simulator.")

    @field_validator("draws")
    @classmethod
    def _show_a_spread(cls, draws: int | None) -> int | None:
        if draws == 1:
            raise ValueError("is 1, which shows no spread. Give at least 2, or 0 for no intervals.")
        return draws

    @property
    def discount_factor(self) -> float:
        """Under `average`, one that serves to read the parts of a model."""
        if self.average:
            return 0.0
        return factor_of(self.discount_rate) if self.discount is None else self.discount


def conflicts(given: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The keys that cannot stand together or alone, each with its message."""
    keys = {key for key, value in given.items() if value is not None and value is not False}
    found = [
        (key, f"`{key}` cannot stand beside `{other}`. {advice}")
        for other, key, advice in (
            ("environment", "source", "A built-in environment brings its own source; keep one."),
            ("environment", "truth", "A built-in environment brings its own truth; keep one."),
            ("rewards", "costs", "Combine them into one table."),
            ("rewards", "objective", "It replaces them; keep one."),
            ("costs", "objective", "It replaces them; keep one."),
            ("discount", "discount_rate", "Keep one."),
            ("discount", "average", "Keep one."),
            ("discount_rate", "average", "Keep one."),
            ("average", "horizon", "The long-run mean is that of an endless future; keep one."),
        )
        if {key, other} <= keys
    ]
    if given.get("method") == "mle":
        found += [
            (key, f"`{key}` needs the draws of `method: pooled`, and the method is `mle`. Remove one of the two.")
            for key in ("caution", "draws")
            if given.get(key)
        ]
    has_draws = "target" in keys and given.get("method") != "mle" and given.get("draws") != 0
    if {"average", "confidence"} <= keys and not has_draws:
        reason = "Its certificate is not available under `average`, and the case has no draws to give intervals."
        found.append(("confidence", f"`confidence` has no use here. {reason} Remove it."))
    if given.get("limits") and given.get("ambiguity"):
        found.append(("limits", "`limits` cannot stand beside `ambiguity`. To hedge a limit, give it a `chance`."))
    if "outcomes" not in keys:
        found += [
            (key, f"`{key}` names outcomes, and `outcomes` is missing. Add a table of them.")
            for key in ("objective", "limits")
            if given.get(key)
        ]
    if not keys & {"source", "environment"}:
        found.append(("source", "`source` is missing. Give the model, or a built-in `environment`."))
    if not keys & {"discount", "discount_rate", "average"}:
        found.append(("discount", "`discount` is missing. Add it, a `discount_rate` such as 3.5%, or `average: true`."))
    return found
