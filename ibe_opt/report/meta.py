"""Runs a meta-learning file, and draws its learning curves."""

import hashlib
import inspect
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import cloudpickle

from ibe_opt.case.document import plain
from ibe_opt.case.overrides import Overrides
from ibe_opt.experiments.provenance import unstated
from ibe_opt.experiments.runner import Runner
from ibe_opt.meta.saving import file_name
from ibe_opt.meta.settings import load_study
from ibe_opt.meta.study import RANDOM, DrawTask, MetaResults, check_can_run, run_study, runs_of

_FIGURES: dict[Literal["png", "svg"], str] = {"png": "learning_curves.png", "svg": "learning_curves.svg"}
_ADAPTATION, _SUMMARY = "adaptation.csv", "summary.csv"


def run_meta(
    study: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    set: Overrides = (),
    draw_task: DrawTask | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> MetaResults:
    """Meta-train each method with each seed on a family of tasks, then adapt to unseen ones.

    Parameters
    ----------
    study
        A YAML file, or a map with its keys.
    out
        A folder for the tables, the learning curves, and the learners that `load_learner` reads. A run into it that
        was interrupted resumes.
    set
        Changes to the file: "KEY=VALUE" texts, or a map from dotted key to value.
    draw_task
        For `tasks: {family: custom}`: takes a `numpy.random.Generator`, and returns a Gymnasium environment or
        an `ibe_opt.meta.neural.tasks.Task`.
    """
    checked = load_study(study, set)
    check_can_run(checked, draw_task)
    configuration = plain(checked)
    if draw_task is not None and out is not None:
        configuration["draw_task"] = _fingerprint(draw_task)
    outputs = (_ADAPTATION, _SUMMARY, *_FIGURES.values(), *(file_name(*run) for run in runs_of(checked)))
    with Runner(out, "meta", configuration, defaults=unstated(checked), outputs=outputs) as runner:
        results = run_study(checked, runner, draw_task=draw_task, jobs=jobs, scheduler=scheduler)
        if out is not None:
            tables = {_ADAPTATION: results.adaptation, _SUMMARY: results.summary()}
            runner.save({name: table for name, table in tables.items() if len(table)} | _figures(results))
    return results


def _fingerprint(draw_task: DrawTask) -> str:
    """Keeps a folder from resuming with other tasks. An importable function pickles by name, so its text counts too."""
    digest = hashlib.sha256(cloudpickle.dumps(draw_task))
    with suppress(OSError, TypeError):
        digest.update(inspect.getsource(draw_task).encode())
    return digest.hexdigest()


def _figures(results: MetaResults) -> dict[str, bytes]:
    from ibe_opt.report.plots import rendered

    figure = learning_curves(results)
    return {name: rendered(figure, kind) for kind, name in _FIGURES.items()}


def learning_curves(results: MetaResults) -> Any:
    from ibe_opt.report.plots import Panel, curves

    levels = {RANDOM: results.random["score"].mean()} if len(results.random) else {}
    panels = [Panel(results.training, "epoch", "score", title="Training tasks", y_label=results.measure, levels=levels)]
    if len(results.adaptation):
        titles = {way: f"Unseen tasks, adapting by {way}" for way in results.ways} or {"score": "Unseen tasks"}
        panels += [
            Panel(results.adaptation, "episode", column, title=title, y_label=results.measure)
            for column, title in titles.items()
        ]
    return curves(panels, columns=3, share_y=True)
