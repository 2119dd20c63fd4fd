"""Reading a long log, against the time that pandas and polars need just to parse it.

    python -m benchmarks.reading [--rows 10000000] [--kinds numbered named]

Our time is the whole of `load_case`: the case, the source's table, and the log parsed, checked and counted.
The kind `model` is a transition table instead, read as the source and then written.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.timing import Clock, least_times
from ibe_opt import load_case
from ibe_opt.data.writing import write_table

STATES, ACTIONS, SUCCESSORS = 1000, 4, 10
KINDS = ("numbered", "named", "rewards", "episodes", "panel", "shuffled_panel", "model")


def write_case(folder: Path, kind: str, rows: int) -> None:
    rng = np.random.default_rng(0)
    named = kind == "named"
    states = pl.Series([f"wear level {state}" for state in range(STATES)] if named else range(STATES))
    actions = pl.Series(["wait", "inspect", "repair", "replace"] if named else range(ACTIONS))

    def table(state: np.ndarray, action: np.ndarray, jump: np.ndarray) -> pl.DataFrame:
        arrivals = states.gather((state + jump) % STATES)
        return pl.DataFrame({"state": states.gather(state), "action": actions.gather(action), "next_state": arrivals})

    model = table(*np.indices((STATES, ACTIONS, SUCCESSORS)).reshape(3, -1))
    model.with_columns(probability=1 / SUCCESSORS, reward=1).write_csv(folder / "model.csv")
    state, action, jump = (rng.integers(0, size, rows) for size in (STATES, ACTIONS, SUCCESSORS))
    series, step = np.divmod(np.arange(rows), 100)
    log, keys = table(state, action, jump), "source: model.csv\ntarget: log.csv"
    if kind == "rewards":
        log = log.with_columns(reward=rng.normal(size=rows).round(3))
    elif kind == "episodes":
        log = log.select(pl.Series("episode", series), pl.Series("time", step), pl.all())
    elif kind.endswith("panel"):
        log = table(np.cumsum(jump) % STATES, action, jump).drop("next_state").with_columns(id=series, time=step)
        log, keys = log if kind == "panel" else log[rng.permutation(rows)], keys.replace("log.csv", "{panel: log.csv}")
    elif kind == "model":
        log, keys = large_model(rows, rng), "source: log.csv"
    log.write_csv(folder / "log.csv")
    (folder / "case.yml").write_text(f"{keys}\ndiscount: 0.9\n")


def large_model(rows: int, rng: np.random.Generator) -> pl.DataFrame:
    states = rows // (ACTIONS * SUCCESSORS)
    state, action, jump = np.indices((states, ACTIONS, SUCCESSORS)).reshape(3, -1)
    columns = {"state": state, "action": action, "next_state": (state + 7 * jump) % states}
    probability = rng.dirichlet(np.ones(SUCCESSORS), states * ACTIONS).ravel()
    return pl.DataFrame(columns | {"probability": probability, "reward": rng.normal(size=len(state)).round(3)})


def added_megabytes(case: Path) -> float:
    """How far reading raises a process's peak memory, the file's mapped pages included."""
    load_case(case, set={"source": "model.csv", "target": None})
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    load_case(case)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def measure(folder: Path, kind: str, rows: int, repeats: int, clock: Clock) -> str:
    case, log = folder / "case.yml", folder / "log.csv"
    # A child of the fork server does not inherit this process's peak.
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("forkserver")) as fresh:
        write_case(folder, kind, rows)
        memory = fresh.submit(added_megabytes, case).result()
    loaded = load_case(case)
    read = loaded.source.kernel.nnz if loaded.counts is None else loaded.counts.sum()
    assert read == (rows - -(-rows // 100) if kind.endswith("panel") else rows)
    ours, polars = least_times([lambda: load_case(case), lambda: pl.read_csv(log)], repeats, clock)
    (pandas,) = least_times([lambda: pd.read_csv(log)], 1, clock)
    figures = f"{ours:.2f} | {polars:.2f} | {pandas:.2f} | {ours / min(polars, pandas):.2f} | {memory:,.0f}"
    return f"| {kind} | {rows:,} | {log.stat().st_size / 2**20:,.0f} | {figures} |"


def measure_writing(folder: Path, rows: int, repeats: int, clock: Clock) -> str:
    table = large_model(rows, np.random.default_rng(0)).cast(
        dict.fromkeys(("state", "action", "next_state"), pl.String)
    )
    path = folder / "written.csv"
    ours, polars = least_times([lambda: write_table(table, path), lambda: table.write_csv(path)], repeats, clock)
    return (
        f"\nWriting a model of {rows:,} rows: {ours:.2f} s, and polars {polars:.2f} s, a ratio of {ours / polars:.2f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="count processor time, on a machine that is busy")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    print("| Log | Rows | File, MB | ibe-opt, s | polars, s | pandas, s | Ratio to the quicker | Added memory, MB |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in arguments.kinds:
            for rows in (arguments.rows // 10, arguments.rows):
                print(measure(Path(folder), kind, rows, arguments.repeats, clock), flush=True)
        if "model" in arguments.kinds:
            print(measure_writing(Path(folder), arguments.rows, arguments.repeats, clock))


if __name__ == "__main__":
    main()
