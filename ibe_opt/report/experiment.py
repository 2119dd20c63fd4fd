"""Runs an experiment, and writes its tables, figures and page.

>>> lake = {"environment": "frozenlake", "discount": 0.95}
>>> results = run_experiment({"case": lake, "methods": ["pooled", "vanilla"], "samples": [1, 10], "seeds": 2}, jobs=1)
>>> results.to_frame().shape[0]
8
"""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from ibe_opt import progress
from ibe_opt.case.overrides import Overrides
from ibe_opt.case.plugins import Plugins
from ibe_opt.experiments.design import load_design
from ibe_opt.experiments.method import Method
from ibe_opt.experiments.runner import Runner, of_another_version
from ibe_opt.experiments.study import Results, run_study
from ibe_opt.parallel import worker_count
from ibe_opt.strictness import strict


def run_experiment(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    set: Overrides = (),
    plugin: Plugins = (),
    methods: Iterable[type[Method]] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Run every method on every seed's data, at every sample size, radius and varied value.

    Parameters
    ----------
    experiment
        An experiment file, or a map with its keys.
    out
        A folder for the results, from which an interrupted run resumes. Without it nothing is written.
    set
        Changes to the experiment or its case: "KEY=VALUE" texts, or a map from dotted key to value.
    plugin, methods
        Python files that define blocks or methods, and further subclasses of `Method` for the experiment to name.
    jobs, scheduler
        The number of cores (all by default), or the address of a Dask scheduler. Neither changes a result.
    """
    worker_count(jobs)
    read = partial(load_design, experiment, set=set, plugin=plugin, methods=list(methods))
    if out is None:
        design = read()
        with Runner(None, "experiment", design.configuration) as runner:
            return run_study(design, runner, jobs=jobs, scheduler=scheduler)
    from ibe_opt.report.experiment_page import file_names, report_files

    with strict(not (is_older := of_another_version(out))):
        design = read()
    with Runner(
        out,
        "experiment",
        design.configuration,
        defaults=design.defaults,
        inputs=design.inputs,
        outputs=file_names(design),
    ) as runner:
        if is_older and runner.made_by is None:
            # That version finished no task, so this one computes them all, by its own rules.
            design = read()
        results = run_study(design, runner, jobs=jobs, scheduler=scheduler)
        with progress.task("Drawing"):
            runner.save(report_files(results))
    return results
