"""Runs the paper's study, prints its tables, and draws the figures of docs/measurements.md.

    python -m benchmarks.paper_study RESULTS [--figures docs/figures] [--jobs N]

Each file of cases/experiments runs into a folder of RESULTS, from which it resumes.
"""

import argparse
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from ibe_opt import run_experiment
from ibe_opt.experiments.study import Results
from ibe_opt.experiments.summary import summarise
from ibe_opt.report.experiment_runs import ShownRuns
from ibe_opt.report.plots import Panel, curves, rendered
from ibe_opt.theory import evaluation_error_bound

STUDIES = Path(__file__).parents[1] / "cases" / "experiments"
TASKS = ("frozenlake", "cliffwalking", "taxi", "cartpole", "acrobot", "pendulum")
DRAWN = "vanilla total_variation wasserstein moment density_global density_local pooled source_robust iwfqi igdf"
COMPARED = (
    *((name, "vanilla") for name in ("total_variation", "wasserstein", "value_aware_wasserstein", "moment")),
    *((name, "vanilla") for name in ("density_global", "density_local")),
    *(("density_local", name) for name in ("fqi", "q_learning", "igdf", "iwfqi_same", "iwfqi", "pooled")),
)
SAMPLES = "samples a pair"


def averaged(rows: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Each seed's mean over the tasks."""
    return rows.groupby([*keys, "samples", "seed"], sort=False, as_index=False)["regret_percent"].mean()


def show(title: str, table: pd.DataFrame, form: str = "{:.1f}") -> None:
    print(f"\n{title}\n\n| | {' | '.join(map(str, table.columns))} |\n|---|{'---:|' * table.shape[1]}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(cell if isinstance(cell, str) else form.format(cell) for cell in row)} |")


def by_size(rows: pd.DataFrame, measure: str = "regret_percent") -> pd.DataFrame:
    return rows.pivot_table(index="method", columns="samples", values=measure, sort=False)


def wins_and_losses(rows: pd.DataFrame, first: str, second: str) -> pd.Series:
    """By size, the tasks where the 95% interval of the paired difference in regret lies below 0, and above."""
    paired = rows.pivot_table(index=["task", "samples", "seed"], columns="method", values="regret_percent")
    gaps = summarise((paired[first] - paired[second]).rename("gap").reset_index(), "gap", ["task", "samples"])
    return gaps.groupby("samples").apply(lambda part: f"{(part['high'] < 0).sum()}–{(part['low'] > 0).sum()}")


def print_tables(studies: Mapping[str, Results], six: pd.DataFrame) -> None:
    print(f"Failed runs: {sum(len(study.failures) for study in studies.values())}")
    for radius, rows in six.groupby("radius"):
        show(f"Mean regret over the six tasks, radius {radius}", by_size(rows))
        margins = summarise(averaged(rows, "method"), "regret_percent", ["method", "samples"])
        print(
            "\nWidest 95% margins:",
            (margins["high"] - margins["mean"]).groupby(margins["samples"]).max().round(1).tolist(),
        )
        tally = {f"{first} against {second}": wins_and_losses(rows, first, second) for first, second in COMPARED}
        show(f"Tasks won and lost, radius {radius}", pd.DataFrame(tally).T)
    ten = six[(six["radius"] == 0) & (six["samples"] == 10)]
    show("Regret at 10 samples", ten.pivot_table(index="method", columns="task", values="regret_percent", sort=False))
    show("Kernel error on the grids", by_size(six[six["task"].isin(TASKS[:3])], "kernel_error"), "{:.3f}")
    show("Cart Pole, by samples in all", by_size(studies["cartpole_total"].to_frame()))
    softmax = studies["cartpole_lds"].to_frame()
    for radius, rows in softmax.groupby("radius"):
        show(f"Softmax Cart Pole, radius {radius}", by_size(rows), "{:.3g}")
    for measure in ("regret", "kernel_error"):
        means = by_size(softmax[(softmax["radius"] == 0) & (softmax["samples"] >= 50)], measure)
        slopes = np.polyfit(np.log(means.columns.to_numpy(float)), np.log(means.to_numpy().T), 1)[0]
        print(
            f"\nSlope of log {measure} from 50 samples:", dict(zip(means.index, slopes.round(2).tolist(), strict=True))
        )
    for task in TASKS:
        rows, truth = studies[task].to_frame(), studies[task].design.setup.case.truth
        rows = rows[~rows["method"].str.startswith("source")].dropna(subset="max_kernel_error")
        shares = rows["value_error"] / evaluation_error_bound(truth, rows["max_kernel_error"].to_numpy())
        print(f"{task}: the largest error of {len(rows):,} runs is {shares.max():.2%} of its bound")
    print(studies["frozenlake"].information)


def save(picture: bytes, path: Path) -> None:
    """With a palette, which makes the file much smaller."""
    Image.open(io.BytesIO(picture)).convert("RGB").quantize(256, kmeans=5).save(path, optimize=True)


def draw(studies: Mapping[str, Results], six: pd.DataFrame, results: Path, folder: Path) -> None:
    names = ShownRuns(studies["frozenlake"]).names
    shown = six[six["method"].isin(DRAWN.split())].assign(method=lambda rows: rows["method"].map(names))
    style = {
        "order": [names[name] for name in DRAWN.split()],
        "dashed": [name for name in names.values() if name not in names],
    }
    for name, radius in (("values", 0), ("robust_values", 0.1)):
        panels = [
            Panel(
                rows,
                "samples",
                "value",
                "method",
                studies[task].design.title,
                SAMPLES,
                "",
                True,
                levels={"optimum": rows["optimal_value"].iloc[0]},
            )
            for task, rows in shown[shown["radius"] == radius].groupby("task", sort=False)
        ]
        title = f"Value in the true target, radius {radius}"
        save(
            rendered(curves(panels, columns=3, size=(3.5, 2.9), title=title, **style), "png", dpi=110),
            folder / f"{name}.png",
        )
    estimated = shown[
        (shown["radius"] == 0) & shown["task"].isin(TASKS[:3]) & (shown["method"] != names["source_robust"])
    ]
    panels = [
        Panel(
            rows,
            "samples",
            "kernel_error",
            "method",
            studies[task].design.title,
            SAMPLES,
            "mean TV",
            True,
            True,
            {"source": six[(six["task"] == task) & (six["method"] == "source")]["kernel_error"].iloc[0]},
        )
        for task, rows in estimated.dropna(subset="kernel_error").groupby("task", sort=False)
    ]
    save(rendered(curves(panels, columns=3, size=(3.5, 2.9), **style), "png", dpi=110), folder / "kernel_error.png")
    for name, made in (
        ("low_dimensional", "cartpole_lds/regret"),
        ("error_bound", "frozenlake/error_bound"),
        ("fisher", "frozenlake/fisher"),
    ):
        save((results / f"{made}.png").read_bytes(), folder / f"{name}.png")
    draw_overview(six, studies["cartpole_lds"].to_frame(), folder / "overview.png")


def draw_overview(six: pd.DataFrame, softmax: pd.DataFrame, path: Path) -> None:
    names = {
        "pooled": "pooled (the default; needs no bounds)",
        "vanilla": "the log's frequencies",
        "low_dimensional": "told which features shift",
        "density_local": "the paper's best, with an oracle",
        "source": "the source's policy",
    }
    sides = (
        ("The paper's six tasks: all pairs shift alike", six[six["method"] != "low_dimensional"]),
        ("Softmax Cart Pole: each pair shifts its own way", softmax),
    )
    panels = []
    for title, rows in sides:
        rows = averaged(rows[(rows["radius"] == 0) & (rows["samples"] <= 1000) & rows["method"].isin(names)], "method")
        label = "" if panels else "regret (0 optimal, 100 random)"
        rows = rows.assign(method=rows["method"].map(names))
        panels.append(
            Panel(
                rows,
                "samples",
                "regret_percent",
                "method",
                title,
                "target samples for each state and action",
                label,
                True,
            )
        )
    figure = curves(panels, order=list(names.values()), dashed=[names["density_local"]], share_y=True, size=(5.0, 3.2))
    save(rendered(figure, "png", dpi=150), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--figures", type=Path, help="where to write the figures; by default RESULTS")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    studies = {
        name: run_experiment(STUDIES / f"{name}.yml", arguments.results / name, jobs=arguments.jobs)
        for name in (*TASKS, "cartpole_lds", "cartpole_total")
    }
    six = pd.concat([studies[task].to_frame().assign(task=task) for task in TASKS], ignore_index=True)
    print_tables(studies, six)
    folder = arguments.figures or arguments.results
    folder.mkdir(parents=True, exist_ok=True)
    draw(studies, six, arguments.results, folder)


if __name__ == "__main__":
    main()
