"""Trains every method with every seed. One seed gives all methods the same tasks."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ibe_opt.display import Displayed
from ibe_opt.errors import InputError, import_extra
from ibe_opt.experiments.runner import Runner, made_by_note
from ibe_opt.experiments.summary import summarise
from ibe_opt.meta import grid, tabular
from ibe_opt.meta.curves import Curves
from ibe_opt.meta.learner import Learner
from ibe_opt.meta.neural import families, training
from ibe_opt.meta.saving import as_bytes, file_name
from ibe_opt.meta.settings import ADAPTATIONS, Custom, Locomotion, NeuralStudy, Sawyer, TabularStudy

RANDOM = "random policy"
# Returns a Gymnasium environment, or a `Task`.
DrawTask = Callable[[np.random.Generator], Any]


@dataclass(frozen=True, eq=False)
class MetaResults(Displayed):
    """
    Attributes
    ----------
    training
        `method`, `seed`, `epoch` and `score`, the mean over the training tasks.
    adaptation
        `method`, `seed`, `episode` and `score`, the mean over unseen tasks. A neural learner is scored under both
        ways of adapting, in `latent` and `tasks`, and `score` repeats the one that is its own.
    random
        `method`, `seed` and `score`: a random policy's mean over the training tasks.
    """

    study: TabularStudy | NeuralStudy
    training: pd.DataFrame
    adaptation: pd.DataFrame
    random: pd.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def ways(self) -> list[str]:
        """The ways of adapting that are scored side by side."""
        return [way for way in ADAPTATIONS if way in self.adaptation]

    @property
    def measure(self) -> str:
        """What a score is."""
        return "fraction of the optimal value" if isinstance(self.study, TabularStudy) else "return"

    def to_frame(self) -> pd.DataFrame:
        return self.training

    def summary(self) -> pd.DataFrame:
        """Each method's mean score with its 95% interval: a sixth of the way in, at the end, and after adaptation.

        The stages `by latent` and `by tasks` hold the way of adapting fixed, so they differ by training alone.
        """
        epochs, episode = sorted({-(-self.study.epochs // 6), self.study.epochs}), self.adaptation["episode"].max()
        stages = {f"epoch {epoch}": self.training[self.training["epoch"] == epoch] for epoch in epochs}
        if len(self.adaptation):
            stages[f"unseen, episode {episode}"] = last = self.adaptation[self.adaptation["episode"] == episode]
            stages |= {f"by {way}": last.assign(score=last[way]) for way in self.ways}
        stages[RANDOM] = self.random
        rows = pd.concat([rows.assign(stage=stage) for stage, rows in stages.items()])
        return summarise(rows, "score", ["stage", "method"])


def check_can_run(study: TabularStudy | NeuralStudy, draw_task: DrawTask | None) -> None:
    if isinstance(study.tasks, Custom) != (draw_task is not None):
        raise InputError("`tasks.family: custom` and the argument `draw_task` of run_meta go together. Give both.")
    if isinstance(study.tasks, Locomotion):
        import_extra("mujoco", "mujoco")
    if isinstance(study.tasks, Sawyer):
        import_extra("metaworld", "metaworld")


def runs_of(study: TabularStudy | NeuralStudy) -> list[tuple[str, int]]:
    return [(method, seed) for seed in range(study.seed, study.seed + study.seeds) for method in study.methods]


def run_study(
    study: TabularStudy | NeuralStudy,
    runner: Runner,
    *,
    draw_task: DrawTask | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> MetaResults:
    by_epoch = partial(_along, "epoch")
    work = partial(_rows, study, draw_task, runner.folder is not None)
    rows = runner.run(work, runs_of(study), jobs=jobs, scheduler=scheduler, description="Training", table=by_epoch)
    notes = () if runner.made_by is None else (made_by_note(runner.made_by),)
    random = _along("random", rows).drop(columns="random")
    return MetaResults(study, by_epoch(rows), _along("episode", rows), random, notes)


def _along(axis: str, rows: pd.DataFrame) -> pd.DataFrame:
    chosen = rows[rows["axis"] == axis].rename(columns={"number": axis})
    ways = [way for way in ADAPTATIONS if way in chosen and chosen[way].notna().any()]
    return chosen[["method", "seed", axis, "score", *ways]].reset_index(drop=True)


def _rows(
    study: TabularStudy | NeuralStudy, draw_task: DrawTask | None, saves: bool, run: tuple[str, int]
) -> list[dict[str, Any]]:
    method, seed = run
    learner, curves = _train(study, draw_task, method, np.random.default_rng(seed).spawn(3))
    both = curves.adaptation if len(curves.adaptation) > 1 else {}
    axes: dict[str, dict[str, list[float]]] = {
        "random": {"score": [curves.random]},
        "epoch": {"score": curves.training},
        "episode": {"score": curves.adaptation.get(learner.adaptation, []), **both},
    }
    rows = [
        {"method": method, "seed": seed, "axis": axis, "number": number, **dict(zip(columns, scores, strict=True))}
        for axis, columns in axes.items()
        for number, scores in enumerate(zip(*columns.values(), strict=True), 1)
    ]
    return [*rows, {file_name(method, seed): as_bytes(learner)}] if saves else rows


def _train(
    study: TabularStudy | NeuralStudy, draw_task: DrawTask | None, method: str, rngs: list[np.random.Generator]
) -> tuple[Learner, Curves]:
    draws = ((study.tasks.train, rngs[0]), (study.tasks.test, rngs[1]))
    if isinstance(study, TabularStudy):
        seen, unseen = (grid.grid_tasks(study.tasks, count, study.discount, rng) for count, rng in draws)
        return tabular.train(seen, unseen, method, study, rngs[2])
    with ExitStack() as opened:
        tasks, new = (list(families.open_tasks(study.tasks, draw_task, *draw, opened)) for draw in draws)
        return training.train(tasks, new, method, study, rngs[2])
