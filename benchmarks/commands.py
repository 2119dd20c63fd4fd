"""Times every feature, as a command and as a Python call, on a small model, a usual one and one ten times that.

    python -m benchmarks.commands [--states 20 1000 10000] [--only TEXT ...] [--keep FOLDER]

Times are processor seconds with one worker. A command's include starting Python; its first run has an empty cache of
compiled kernels, and the others use the usual cache, so run this twice after changing a kernel. A call's leave out
loading the case. Growth is the last call's time over the one before. All jobs together take about half an hour.
"""

import argparse
import gc
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from math import inf, nan
from pathlib import Path
from typing import Any

import yaml
from click.testing import CliRunner

import ibe_opt as ibe
from benchmarks.commands_inputs import MOST_DENSE, write_inputs
from benchmarks.timing import cpu_time
from ibe_opt import cli

ROOT = Path(__file__).parents[1]
CASE = {"source": "source.csv", "target": "log.csv", "discount": 0.95}
OUTCOMES = "outcomes: outcomes.csv, objective: output"
BALL = "[total_variation: {radius: 0.2}]"
PLUGIN = ROOT / "models/hazard_cap.py"
EXAMPLES = (
    "--help",
    *(f"solve {ROOT}/cases/{name}.yml" for name in ("frozenlake", "pumps", "health/case", "maintenance/case")),
)
EXPERIMENT = "{case: case.yml, methods: [case, vanilla, source], holdout: 0.25, seeds: 4}"


@dataclass(frozen=True)
class Job:
    """`keys` change the case. `call` takes it, loaded."""

    keys: str = ""
    command: str = "solve case.yml"
    call: Callable[[ibe.Case], Any] = lambda case: ibe.solve(case, jobs=1)
    most_states: float = inf


def fitted(case: ibe.Case) -> ibe.Estimate:
    return ibe.estimate(case.source, case.counts, jobs=1)


def waiting(case: ibe.Case) -> list[str]:
    return ["wait"] * case.source.n_states


def reading(keys: str, **options: Any) -> Job:
    return Job(keys, "check case.yml", lambda _: ibe.load_case("case.yml"), **options)


def in_process(command: str, keys: str = "") -> Job:
    """A command that has no one call: it is run inside this process, reading included."""

    def call(_: ibe.Case) -> None:
        Path("new.yml").unlink(missing_ok=True)
        assert CliRunner().invoke(cli.main, command.split()).exit_code == 0

    return Job(keys, command, call)


BLOCKS = {
    "total variation": "total_variation: {radius: 0.2}",
    "density ratio": "density_ratio: {bound: 1.5}",
    "KL": "kullback_leibler: {radius: 0.05}",
    "χ²": "chi_square: {radius: 0.1}",
    "moment": "moment: {bound: 0.5, features: [x, y]}",
    "Wasserstein": "wasserstein: {radius: 0.5, points: [x, y]}",
    "random graph": "wasserstein: {radius: 0.5, graph: graph.csv}",
    "value-aware": "value_aware_wasserstein: {radius: 0.1}",
    "two blocks": "total_variation: {radius: 0.2}, wasserstein: {radius: 0.5, points: [x, y]}",
    "user's cap": "hazard_cap: {states: [s0, s3], slack: 0.02}",
}
JOBS = {
    "init": in_process("init --source source.csv --target log.csv -o new.yml"),
    "check": in_process("check case.yml -j1", f"side_information: {BALL}"),
    "solve": Job(),
    "solve --out": in_process("solve case.yml --out out -j1"),
    "mle": Job("method: mle"),
    "horizon": Job("horizon: 30"),
    "average": Job("average: true, discount: null"),
    "total": Job("discount: 1, terminal: [s0]"),
    "robust horizon": Job(f"horizon: 30, ambiguity: {BALL}"),
    "robust average": Job(f"average: true, discount: null, ambiguity: {BALL}"),
    "robust total": Job("discount: 1, terminal: [s0], ambiguity: [density_ratio: {bound: 1.01}]"),
    "by state": Job("ambiguity: [total_variation: {radius: 0.2, per: state}]"),
    "limits": Job(f"{OUTCOMES}, limits: {{spend: {{at_most: 20}}}}"),
    "limits by chance": Job(f"{OUTCOMES}, limits: {{spend: {{at_most: 20, chance: 0.9}}}}"),
    **{f"knowing {name}": Job(f"states: states.csv, side_information: [{block}]") for name, block in BLOCKS.items()},
    "knowing low dimension": Job("states: states.csv, side_information: [low_dimensional: {features: [x, y]}]"),
    **{f"against {name}": Job(f"states: states.csv, ambiguity: [{block}]") for name, block in BLOCKS.items()},
    "certificate": Job(f"confidence: 0.95, side_information: {BALL}"),
    "explain": in_process("explain case.yml --pair s1 wait -j1"),
    "evaluate": in_process("evaluate case.yml --policy policy.csv -j1"),
    "off-policy": Job(
        "horizon: 20",
        "evaluate case.yml --policy policy.csv --episodes episodes.csv",
        lambda case: ibe.evaluate_episodes(case.source, waiting(case), "episodes.csv", jobs=1),
    ),
    "collect": Job("", "collect case.yml --samples 500", lambda case: ibe.collect(fitted(case), 500, jobs=1)),
    "compare": Job(
        OUTCOMES,
        "compare case.yml --ratio spend/output",
        lambda case: ibe.compare(fitted(case), ratio="spend/output", jobs=1),
    ),
    "forecast": Job("", "forecast case.yml --steps 30", lambda case: ibe.forecast(fitted(case), steps=30)),
    "export estimate": in_process("export case.yml --problem estimate -o out.nl -j1", f"side_information: {BALL}"),
    "export worst case": in_process("export case.yml --problem worst-case -o out.lp -j1", f"ambiguity: {BALL}"),
    "export plan": in_process("export case.yml --problem plan -o out.lp -j1"),
    "experiment": Job("", "experiment study.yml --out study", lambda _: ibe.run_experiment("study.yml", jobs=1)),
    "read CSV": reading(""),
    "read Parquet": reading("source: source.parquet"),
    "read workbook": reading("target: log.xlsx"),
    "read panel": reading("target: {panel: panel.csv}"),
    "read panel with gaps": reading("target: {panel: gaps.csv, step: 1, between: same}"),
    "read wide panel": reading("target: {panel: wide.csv}"),
    "read arrays": reading("source: {arrays: source.npz}, target: null"),
    "read PRISM": reading("source: {prism: source.tra}, target: null"),
    "read matrix": reading("source: {matrix: matrix.csv}, target: null", most_states=MOST_DENSE),
}


def command_time(command: str, cache: str | None = None) -> float:
    arguments = [sys.executable, "-m", "ibe_opt", *command.split()]
    if not command.startswith(("init", "--help")):
        arguments.append("-j1")
    if " case.yml" in command and PLUGIN.stem in Path("case.yml").read_text():
        arguments.append(f"--plugin={PLUGIN}")
    settings = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)} | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    # `init` replaces nothing, and an experiment would resume.
    if command.startswith("init"):
        Path("new.yml").unlink(missing_ok=True)
    if command.startswith("experiment"):
        shutil.rmtree("study", ignore_errors=True)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(arguments, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"`{command}` failed in {Path.cwd()}: {done.stderr}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def prepared(job: Job) -> Callable[[], Any]:
    """Write the job's case in the current folder."""
    keys = {key: value for key, value in (CASE | yaml.safe_load(f"{{{job.keys}}}")).items() if value is not None}
    Path("case.yml").write_text(yaml.safe_dump(keys))
    Path("study.yml").write_text(EXPERIMENT)
    case = ibe.load_case("case.yml", plugin=PLUGIN)
    # An earlier job's Pyomo model would otherwise be collected in this one's time.
    gc.collect()
    return lambda: job.call(case)


def survey(job: Job, folders: dict[int, Path]) -> list[float]:
    """A first and a later run on the smallest model, a run on the largest, the call on each, and its growth."""
    small, usual, large = folders.values()
    with chdir(small), tempfile.TemporaryDirectory() as empty:
        call = prepared(job)
        first, later = command_time(job.command, empty), command_time(job.command, empty)
        calls = [min(cpu_time(call), cpu_time(call))]
    with chdir(usual):
        call = prepared(job)
        calls.append(min(cpu_time(call), cpu_time(call)))
    if max(folders) > job.most_states:
        return [first, later, nan, *calls, nan, nan]
    with chdir(large):
        call = prepared(job)
        command = command_time(job.command)
        calls.append(cpu_time(call))
    return [first, later, command, *calls, calls[-1] / calls[-2]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--states", type=int, nargs=3, default=[20, 1000, 10_000])
    parser.add_argument("--only", nargs="+", default=[""], help="run the jobs whose names hold one of these")
    parser.add_argument("--keep", type=Path, help="keep the inputs here, for later runs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print("| Example | First run | Later |\n|---|---|---|")
        for number, command in enumerate(EXAMPLES):
            first, later = (command_time(command, f"{scratch}/cache{number}") for _ in range(2))
            print(f"| `{command.replace(f'{ROOT}/', '')}` | {first:.2f} | {later:.2f} |", flush=True)
        folders = {states: (given.keep or Path(scratch)).absolute() / str(states) for states in given.states}
        for states, folder in folders.items():
            if not folder.exists():
                write_inputs(folder, states)
        small, _, large = sizes = [f"{states:,}" for states in folders]
        headers = [f"First run, {small}", f"Command, {small}", f"Command, {large}", *(f"Call, {n}" for n in sizes)]
        print(f"\n| Job | {' | '.join(headers)} | Growth |\n{'|---' * 8}|")
        for name, job in JOBS.items():
            if any(text in name for text in given.only):
                print(f"| {name} | {' | '.join(f'{figure:.3g}' for figure in survey(job, folders))} |", flush=True)


if __name__ == "__main__":
    main()
