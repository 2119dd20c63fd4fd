"""A case, read and ready to solve."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from scipy.sparse import csr_array

from ibe_opt.arrays import Floats
from ibe_opt.display import Displayed
from ibe_opt.environments.environment import Grid
from ibe_opt.mdp import MDP, Support
from ibe_opt.models.side_information import Blocks


@dataclass(frozen=True)
class Solvers:
    estimate: tuple[str, ...] = ("fast", "ipopt")
    plan: tuple[str, ...] = ("fast", "highs")
    ipopt_options: Mapping[str, Any] = field(default_factory=dict)
    highs_options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Case(Displayed):
    """Everything that a case file states, with its files read and its oracles resolved.

    Attributes
    ----------
    source, truth
        On the same states and actions, in the same order.
    counts : (S·A, S)
        The target's transitions; None without a `target`.
    source_samples : (S·A,)
        The transitions behind each row of a source that is made of counts, in a case without a `target` or `truth`.
    step
        The length of a step in words, if a panel gives it one.
    features : (S, d)
        The numeric columns of `states`, or the environment's coordinates, named by `feature_names`.
    settings
        The case as plain data, with overrides and defaults applied.
    inputs
        Every file that was read.
    folder, plugins
        Where the case's paths start, and the files of its custom blocks.
    baseline, caution, draws
        The arguments of `decide`; None for its defaults. With `draws` 0, the plan is the plain one.
    limits
        As for `decide`: each limited outcome's `at_most`, `at_least` and `chance`.
    nature
        The case of the ambiguity that is planned for. `both` plans for the worst, and also values the best.
    simulator, rollouts
        The continuous environment behind a discretised truth, and how many episodes score a policy in it.
    """

    source: MDP
    counts: csr_array | None = None
    truth: MDP | None = None
    side_information: Blocks = ()
    ambiguity: Blocks = ()
    method: Literal["pooled", "mle"] = "pooled"
    support: Support = "possible"
    unseen: Literal["source", "uniform"] = "source"
    smoothing: float = 0.0
    impossible: Literal["error", "drop"] = "error"
    confidence: float | None = None
    tolerance: float | None = None
    solver: Solvers = field(default_factory=Solvers)
    seed: int = 0
    oracle: bool = False
    features: Floats | None = None
    feature_names: tuple[str, ...] = ()
    grid: Grid | None = None
    notes: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: tuple[Path, ...] = ()
    folder: Path = Path()
    plugins: tuple[Path, ...] = ()
    simulator: Any = None
    rollouts: int = 100
    step: str | None = None
    baseline: Any = None
    caution: float | None = None
    draws: int | None = None
    nature: Literal["worst", "best", "both"] = "worst"
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    source_samples: Floats | None = None
