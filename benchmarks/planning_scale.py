"""Robust planning's time and memory from 100,000 to a million states, with 4 actions and 10 successors.

    python -m benchmarks.planning_scale [--jobs N]

Memory is the most that the call holds beyond the model, as NumPy reports it to `tracemalloc`.
"""

import argparse
import time
import tracemalloc

import numpy as np

import ibe_opt as ibe
from ibe_opt.environments.synthetic import garnet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int)
    jobs, rng, ball = parser.parse_args().jobs, np.random.default_rng(0), [ibe.TotalVariation(0.1)]
    ibe.plan(garnet(10_000, 4, 10, rng), ball)
    print("| States | Kernel, MiB | Planning, MiB | Seconds | CPU seconds | Error bound |")
    print("|---|---|---|---|---|---|")
    seconds = []
    for states in (100_000, 1_000_000):
        mdp = garnet(states, 4, 10, rng)
        kernel = sum(part.nbytes for part in (mdp.kernel.data, mdp.kernel.indices, mdp.kernel.indptr))
        tracemalloc.start()
        start, cpu = time.perf_counter(), time.process_time()
        plan = ibe.plan(mdp, ball, jobs=jobs)
        seconds.append(time.perf_counter() - start)
        cpu, peak = time.process_time() - cpu, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        sizes = f"{states:,} | {kernel / 2**20:.0f} | {peak / 2**20:.0f}"
        print(f"| {sizes} | {seconds[-1]:.2f} | {cpu:.2f} | {plan.error_bound:.1e} |", flush=True)
    print(f"\nTen times the states take {seconds[1] / seconds[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
