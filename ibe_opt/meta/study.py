"""Trains every method with every seed. One seed gives all methods the same tasks."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ibe_opt.errors import InputError, import_extra
from ibe_opt.experiments.runner import Runner, made_by_note
from ibe_opt.experiments.summary import summarise
from ibe_opt.meta.curves import Curves
from ibe_opt.meta.settings import Custom, Locomotion, NeuralStudy, TabularStudy

# Returns a Gymnasium environment, or a `Task`.
DrawTask = Callable[[np.random.Generator], Any]


@dataclass(frozen=True, eq=False)
class MetaResults:
    """
    Attributes
    ----------
    training
        `method`, `seed`, `epoch` and `score`, the mean over the training tasks.
    adaptation
        `method`, `seed`, `episode` and `score`, the mean over unseen tasks.
    """

    study: TabularStudy | NeuralStudy
    training: pd.DataFrame
    adaptation: pd.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def measure(self) -> str:
        """What a score is."""
        return "fraction of the optimal value" if isinstance(self.study, TabularStudy) else "return"

    def to_frame(self) -> pd.DataFrame:
        return self.training

    def summary(self) -> pd.DataFrame:
        """Each method's mean score with its 95% interval: a sixth of the way in, at the end, and after adaptation."""
        epochs, episode = sorted({-(-self.study.epochs // 6), self.study.epochs}), self.adaptation["episode"].max()
        stages = {f"epoch {epoch}": self.training[self.training["epoch"] == epoch] for epoch in epochs}
        if len(self.adaptation):
            stages[f"unseen, episode {episode}"] = self.adaptation[self.adaptation["episode"] == episode]
        rows = pd.concat([rows.assign(stage=stage) for stage, rows in stages.items()])
        return summarise(rows, "score", ["stage", "method"])


def check_can_run(study: TabularStudy | NeuralStudy, draw_task: DrawTask | None) -> None:
    if isinstance(study.tasks, Custom) != (draw_task is not None):
        raise InputError("`tasks.family: custom` and the argument `draw_task` of run_meta go together. Give both.")
    if isinstance(study, NeuralStudy):
        import_extra("torch", "neural")
    if isinstance(study.tasks, Locomotion):
        import_extra("mujoco", "mujoco")


def run_study(
    study: TabularStudy | NeuralStudy,
    runner: Runner,
    *,
    draw_task: DrawTask | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> MetaResults:
    runs = [(method, seed) for seed in range(study.seed, study.seed + study.seeds) for method in study.methods]
    training = partial(_along, "epoch")
    work = partial(_rows, study, draw_task)
    rows = runner.run(work, runs, jobs=jobs, scheduler=scheduler, description="Training", table=training)
    notes = () if runner.made_by is None else (made_by_note(runner.made_by),)
    return MetaResults(study, training(rows), _along("episode", rows), notes)


def _along(axis: str, rows: pd.DataFrame) -> pd.DataFrame:
    chosen = rows[rows["axis"] == axis].rename(columns={"number": axis})
    return chosen[["method", "seed", axis, "score"]].reset_index(drop=True)


def _rows(study: TabularStudy | NeuralStudy, draw_task: DrawTask | None, run: tuple[str, int]) -> list[dict[str, Any]]:
    method, seed = run
    curves = _train(study, draw_task, method, np.random.default_rng(seed).spawn(3))
    return [
        {"method": method, "seed": seed, "axis": axis, "number": number, "score": score}
        for axis, scores in (("epoch", curves.training), ("episode", curves.adaptation))
        for number, score in enumerate(scores, 1)
    ]


def _train(
    study: TabularStudy | NeuralStudy, draw_task: DrawTask | None, method: str, rngs: list[np.random.Generator]
) -> Curves:
    draws = ((study.tasks.train, rngs[0]), (study.tasks.test, rngs[1]))
    if isinstance(study, TabularStudy):
        from ibe_opt.meta import grid, tabular

        seen, unseen = (grid.grid_tasks(study.tasks, count, study.discount, rng) for count, rng in draws)
        return tabular.train(seen, unseen, method, study, rngs[2])
    from ibe_opt.meta.neural import families, training

    with ExitStack() as opened:
        tasks, new = (list(families.open_tasks(study.tasks, draw_task, *draw, opened)) for draw in draws)
        return training.train(tasks, new, method, study, rngs[2])
