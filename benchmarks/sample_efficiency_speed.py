"""What pooling costs: the time of `estimate` with `method="pooled"` over that with `method="mle"`.

python -m benchmarks.sample_efficiency_speed [--states N] [--jobs N]
"""

import argparse
import tracemalloc
from functools import partial

import numpy as np
from scipy.sparse import csr_array

import ibe_opt as ibe
from benchmarks.suites import blended, reweighted
from benchmarks.timing import least_times
from ibe_opt.environments.paper import built_in
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.environments.synthetic import garnet, slippery_grid


def compare(title: str, source: ibe.MDP, counts: csr_array, block: ibe.SideInformation, jobs: int | None) -> None:
    """Both methods under the same block. Runs alternate, and the quickest of three counts, after a warm-up."""
    fits = [partial(ibe.estimate, source, counts, [block], method=method, jobs=jobs) for method in ("mle", "pooled")]
    peaks = []
    for fit in fits:
        fit()
        tracemalloc.start()
        fit()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    plain, pooled = least_times([*fits], 3)
    print(f"{title:58} {plain:8.3f} {pooled:9.3f} {pooled / plain:6.1f} {peaks[1] / peaks[0]:13.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--states", type=int, default=100_000)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    rng, ball = np.random.default_rng(0), ibe.TotalVariation(0.1)
    print(f"{'':58} {'mle, s':>8} {'pooled, s':>9} {'ratio':>6} {'memory ratio':>13}")
    for states in (options.states // 10, options.states):
        source = garnet(states, 4, 10, rng)
        noisy = reweighted(source, source.kernel.data * rng.lognormal(0, 0.6, source.kernel.nnz))
        drifting = blended(source, garnet(states, 4, 3, rng), 0.3)
        for name, truth, samples in (("noisy", noisy, 10), ("noisy", noisy, 150), ("drifting", drifting, 10)):
            counts = simulate_counts(truth, rng, per_pair=samples)
            compare(f"TV, {name} Garnet of {states:,} states, n = {samples}", source, counts, ball, options.jobs)
    side = int(options.states**0.5)
    source, truth = (slippery_grid(side, np.random.default_rng(0), slip=slip) for slip in (0.1, 0.4))
    compare(f"TV, grid of {side}² states, n = 10", source, simulate_counts(truth, rng, per_pair=10), ball, options.jobs)
    cartpole = built_in("cartpole", discount=0.95)
    counts = simulate_counts(cartpole.truth, rng, per_pair=150)
    for radius in (0.2, 0.8):
        block = ibe.Wasserstein(radius, points=cartpole.features)
        compare(f"Wasserstein {radius}, cartpole (240 states), n = 150", cartpole.source, counts, block, options.jobs)


if __name__ == "__main__":
    main()
