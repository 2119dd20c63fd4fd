"""The keys of a meta-learning file."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, ValidationError, model_validator

from ibe_opt.case import CaseError, load_document, with_overrides
from ibe_opt.case.document import plain
from ibe_opt.case.fields import Number, Positive, Section, Share, Whole, one_of, one_or_more
from ibe_opt.case.messages import mistakes, place_of
from ibe_opt.case.overrides import Overrides

MethodName = Literal["no_transfer", "relabel", "weighted", "doubly_robust", "drae", "drat", "centred", "planning"]
Adaptation = Literal["latent", "tasks"]
ADAPTATIONS = get_args(Adaptation)
Body = Literal["hopper", "walker", "ant", "humanoid"]
MAX_COUNT = 100_000
Count = Annotated[Positive, Field(le=MAX_COUNT)]
Batch = Annotated[Positive, Field(le=4096)]
AboveZero = Annotated[Number, Field(gt=0)]
FromZero = Annotated[Number, Field(ge=0)]
Rate = Annotated[Number, Field(gt=0, le=1)]
Spread = Annotated[Number, Field(ge=0, le=20)]
Cell = Annotated[list[Whole], Field(min_length=2, max_length=2)]
Widths = Annotated[list[Batch], Field(min_length=1, max_length=8)]
Methods: Any = one_or_more(MethodName, 1)

NO_LATENT = "`adaptation: latent` needs a neural learner, and a tabular one has no latent. Use `tasks`."
_SEMICIRCLE = [[0, 2], [0, 3], [1, 4], [2, 4], [3, 4], [4, 4], [5, 4], [6, 3], [6, 2]]


class Family(Section):
    train: Annotated[Whole, Field(ge=2, le=500)] = 16
    test: Annotated[Whole, Field(le=500)] = 8
    horizon: Count = 200


class Grid(Family):
    family: Literal["grid"] = "grid"
    train: Annotated[Whole, Field(ge=2, le=500)] = 12
    test: Annotated[Whole, Field(le=500)] = 9
    horizon: Count = 15
    size: Annotated[Whole, Field(ge=2, le=100)] = 7
    start: Cell = Field([3, 0])
    goals: list[Cell] = Field(_SEMICIRCLE, min_length=1)
    peak: AboveZero = 2.0
    radius: AboveZero = 1.5
    slip: Share = 0.15
    stall: Share = 0.10
    wind: Share = 0.08
    steering: Share = 0.0
    spread: Spread = 3.0

    @model_validator(mode="after")
    def _cells_are_on_the_grid(self) -> Self:
        for cell in (self.start, *self.goals):
            if max(cell) >= self.size:
                raise ValueError(f"has {cell} off the grid. Give `start` and `goals` from 0 to {self.size - 1}.")
        return self


class PointRobot(Family):
    family: Literal["point_robot"] = "point_robot"
    horizon: Count = 20
    dimensions: Annotated[Whole, Field(ge=2, le=3)] = 2
    reward: Literal["sparse", "dense"] = "sparse"
    gain: AboveZero = 0.1
    noise: FromZero = 0.02
    spread: Spread = 1.0


class Locomotion(Family):
    family: Body
    spread: Spread = 3.0


class Sawyer(Family):
    family: Literal["sawyer"] = "sawyer"
    # Meta-World ends an episode there.
    horizon: Annotated[Positive, Field(le=500)] = 200
    spread: Spread = 2.5


class Scaled(Section):
    """A parameter that each task sets to `value` times `base`^x, x uniform from −`spread` to `spread`."""

    value: Number | None = None
    base: Annotated[Number, Field(gt=0, le=100)] = 1.5
    spread: Spread = 1.0


class Goals(Section):
    """Goals drawn from a box, for the entries `position` of the observation."""

    position: list[Whole] = Field(min_length=1)
    low: list[Number]
    high: list[Number]
    peak: Number = 1.0
    radius: AboveZero = 0.2
    keep_reward: bool = False

    @model_validator(mode="after")
    def _is_a_box(self) -> Self:
        sizes_agree = len(self.position) == len(self.low) == len(self.high)
        if not sizes_agree or any(low > high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError("is no box. Give a `low`, and a `high` that is no less, for each entry of `position`.")
        return self


class Gymnasium(Family):
    family: Literal["gymnasium"] = "gymnasium"
    id: str
    kwargs: Annotated[dict[str, Any], AfterValidator(plain)] = Field({})
    scale_kwargs: dict[str, Scaled] = Field({})
    scale_attributes: dict[str, Scaled] = Field({})
    goals: Goals | None = None


class Custom(Family):
    """Tasks that a Python function draws."""

    family: Literal["custom"] = "custom"


class Training(Section):
    floor: Literal["zero", "variance"] = "zero"
    kept_episodes: Count = 1000


class TabularTraining(Training):
    exploration: Share = 0.3
    updates: Count = 5
    step_size: Rate = 0.3
    step_decay: Rate = 0.98
    centred_step_size: Rate = 1.0
    own_episodes: Batch = 4
    transferred_episodes: Batch = 4


class NeuralTraining(Training):
    kept_episodes: Count = 200
    first_episodes: Count = 10
    updates: Count = 100
    tasks_per_update: Batch = 8
    own_steps: Batch = 40
    transferred_segments: Batch = 2
    segment_steps: Batch = 20
    context_steps: Batch = 64
    context_episodes: Count = 10
    hidden: Widths = Field([64, 64])
    latent: Batch = 3
    learning_rate: Rate = 3e-3
    temperature: FromZero = 0.05
    kl_weight: FromZero = 0.01
    target_rate: Rate = 0.02
    dynamics_hidden: Widths = Field([32, 32])
    dynamics_updates: Count = 50
    dynamics_learning_rate: Rate = 3e-3
    max_policy_ratio: AboveZero = 1.0
    max_dynamics_ratio: AboveZero = 10.0


class Study(Section):
    methods: Annotated[Methods, AfterValidator(lambda names: list(dict.fromkeys(names)))] = Field(
        ["no_transfer", "relabel", "drat"]
    )
    seeds: Count = 4
    seed: Whole = 0
    epochs: Count
    discount: Annotated[Number, Field(gt=0, lt=1)]
    adaptation: Adaptation | None = None
    adaptation_episodes: Count = 5

    def adaptation_of(self, method: str) -> str:
        """Without transfer, a neural learner is plain PEARL, and adapts as PEARL does."""
        return self.adaptation or ("latent" if method == "no_transfer" and isinstance(self, NeuralStudy) else "tasks")


class TabularStudy(Study):
    tasks: Grid
    training: TabularTraining = Field(default_factory=lambda: TabularTraining.model_validate({}))


def _family_of(tasks: Any) -> Any:
    return tasks.get("family") if isinstance(tasks, Mapping) else getattr(tasks, "family", None)


if TYPE_CHECKING:
    NeuralFamily = PointRobot | Locomotion | Sawyer | Gymnasium | Custom
else:
    NeuralFamily = one_of(
        lambda tasks: "body" if _family_of(tasks) in get_args(Body) else _family_of(tasks),
        f"Give it a `family`: grid, point_robot, {', '.join(get_args(Body))}, sawyer or gymnasium.",
        point_robot=PointRobot,
        body=Locomotion,
        sawyer=Sawyer,
        gymnasium=Gymnasium,
        custom=Custom,
    )


class NeuralStudy(Study):
    tasks: NeuralFamily
    training: NeuralTraining = Field(default_factory=lambda: NeuralTraining.model_validate({}))


def load_study(
    study: str | os.PathLike[str] | Mapping[str, Any], overrides: Overrides = ()
) -> TabularStudy | NeuralStudy:
    """Check a file, or a map with its keys. The error lists all mistakes."""
    document = with_overrides(study if isinstance(study, Mapping) else load_document(study), overrides)
    schema = TabularStudy if _family_of(document.get("tasks")) == "grid" else NeuralStudy
    try:
        checked = schema.model_validate(document)
    except ValidationError as error:
        # The family decides which keys `training` has, so without one they cannot be judged.
        no_family = schema is NeuralStudy and any(detail["loc"] == ("tasks",) for detail in error.errors())
        found = (mistake for mistake in mistakes(error, document) if not (no_family and mistake.key == "training"))
        raise CaseError(mistake.message for mistake in found) from None
    if schema is NeuralStudy and "planning" in checked.methods:
        raise CaseError([f"{place_of(document, ['methods'])}: `planning` needs the tabular family `grid`. Remove it."])
    if schema is TabularStudy and checked.adaptation == "latent":
        raise CaseError([f"{place_of(document, ['adaptation'])}: {NO_LATENT}"])
    return checked
