"""What a trained learner offers, whether it is tabular or neural."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ibe_opt.arrays import Floats, Ints
from ibe_opt.errors import InputError, check_choice, check_whole
from ibe_opt.meta.settings import ADAPTATIONS, MAX_COUNT


@dataclass(frozen=True, eq=False)
class AdaptedPolicy:
    """Call it with an observation to get an action. It is deterministic.

    Attributes
    ----------
    returns
        The undiscounted return of each episode of the adaptation.
    followed, task
        The training task whose policy each episode followed, and the one that this policy follows. Tasks are numbered
        from 0. Both are None after `adaptation="latent"`.
    """

    act: Callable[[Any], Any] = field(repr=False)
    returns: Floats
    followed: Ints | None = None
    task: int | None = None

    def __call__(self, observation: Any) -> Any:
        return self.act(observation)

    def to_frame(self) -> pd.DataFrame:
        """`episode` from 1, its `return`, and the `task` that it followed."""
        episodes = np.arange(len(self.returns)) + 1
        return pd.DataFrame({"episode": episodes, "return": self.returns, "task": self.followed})


@dataclass(frozen=True, eq=False)
class Learner(ABC):
    """A meta-trained learner, from `load_learner`.

    Attributes
    ----------
    adaptation
        How it adapts by default.
    horizon
        The most steps in an episode.
    """

    adaptation: str
    horizon: int

    def adapt(self, environment: Any, episodes: int, *, adaptation: str | None = None, seed: int = 0) -> AdaptedPolicy:
        """Run `episodes` episodes in an unseen task, and return a policy for it. The learner does not change.

        Parameters
        ----------
        environment
            A Gymnasium environment with the training tasks' observations and actions. A neural learner also takes a
            `Task`, and a tabular one an `MDP`.
        adaptation
            `tasks` weighs the training tasks by how well they explain the rewards and moves so far, and follows one's
            policy. `latent` is PEARL's posterior sampling, which needs a neural learner. By default, as in the study.
        """
        check_whole("episodes", episodes, 1)
        check_whole("seed", seed)
        if episodes > MAX_COUNT:
            raise InputError(f"`episodes` is {episodes:,}. Give at most {MAX_COUNT:,}.")
        way = self.adaptation if adaptation is None else adaptation
        check_choice("adaptation", way, ADAPTATIONS)
        return self._adapt(environment, episodes, way, np.random.default_rng(seed))

    @abstractmethod
    def _adapt(self, environment: Any, episodes: int, adaptation: str, rng: np.random.Generator) -> AdaptedPolicy: ...

    def parts_fit(self) -> bool:
        """Whether parts that were read from a file belong together. It may raise instead."""
        return self.adaptation in ADAPTATIONS and 0 < self.horizon <= MAX_COUNT
