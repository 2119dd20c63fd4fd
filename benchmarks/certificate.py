"""How often the 95% bound holds, how much it certifies, and how quickly.

python -m benchmarks.certificate coverage|range|blocks|tests|speed [--runs N]
"""

import argparse
import time
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy import sparse, stats

import ibe_opt as ibe
from benchmarks import suites
from benchmarks.timing import least_time
from ibe_opt.environments import paper
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.environments.synthetic import garnet, slippery_grid
from ibe_opt.estimation.distances import distance
from ibe_opt.theory.contradictions import contradictions
from models.hazard_cap import HazardCap
from models.kl_ball import KlBall

TASKS = ("frozenlake", "cliffwalking", "taxi", "cartpole", "acrobot", "pendulum")
built_in = cache(partial(paper.built_in, discount=0.95))


def share(successes: int, runs: int) -> str:
    low, high = stats.binomtest(successes, runs).proportion_ci()
    return f"{successes / runs:.1%} [{low:.1%}, {high:.1%}]"


def mean(percentages: np.ndarray) -> str:
    return f"{percentages.mean():.1f} ± {stats.t.ppf(0.975, len(percentages) - 1) * stats.sem(percentages):.1f}"


def table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")


def true_bound(make: Callable, source: ibe.MDP, truth: ibe.MDP, scale: float = 1.0) -> ibe.SideInformation:
    return make(scale * distance(make(1), source, truth))


def _frozenlake(rng: np.random.Generator) -> suites.Transfer:
    return built_in("frozenlake").source, built_in("frozenlake").truth


def _hidden_leak(rng: np.random.Generator) -> suites.Transfer:
    source, truth = (
        ibe.MDP.from_arrays([[[1 - leak, leak]], [[0, 1]]], [[1], [0]], discount=0.95, terminal=[1])
        for leak in (0, 0.01)
    )
    return source, truth


def _equal_actions(rng: np.random.Generator) -> suites.Transfer:
    """Twenty actions are alike, so the chosen one is simply the luckiest."""
    model = ibe.MDP.from_arrays(np.tile([0.7, 0.3], (2, 20, 1)), [[1] * 20, [0] * 20], discount=0.95, terminal=[1])
    return model, model


def _drifting(rng: np.random.Generator) -> suites.Transfer:
    source = garnet(20, 3, 3, rng)
    return source, suites.blended(source, garnet(20, 3, 3, rng), 0.3)


def _episodic(rng: np.random.Generator) -> suites.Transfer:
    """Each pair is tried again only if it did not end the episode."""
    source, truth = (
        ibe.MDP.from_arrays(np.tile([stay, 1 - stay], (2, 2, 1)), costs=[[1, 1], [0, 0]], discount=1, terminal=[1])
        for stay in (0.5, 0.9)
    )
    return source, truth


SETTINGS = {
    "FrozenLake, 150 a pair": (_frozenlake, {"per_pair": 150}, None),
    "The same, with the true TV radius": (_frozenlake, {"per_pair": 150}, ibe.TotalVariation),
    "Source stays put, target leaks .01; 50 a pair": (_hidden_leak, {"per_pair": 50}, None),
    "Luckiest of 20 equal actions; 50 a pair": (_equal_actions, {"per_pair": 50}, None),
    "Garnet, 30% drifting to new states; 500 a pair": (_drifting, {"per_pair": 500}, None),
    "Costs at discount 1; 40 whole episodes": (_episodic, {"episodes": 40, "max_steps": 10_000}, None),
}


def coverage(runs: int) -> None:
    """Each policy is planned on the log that certifies it. A run holds if every state's bound does."""
    rows = []
    for number, (name, (draw, sampling, make)) in enumerate(SETTINGS.items()):
        certified = planned = finite = 0
        for run in range(runs):
            rng = np.random.default_rng([number, run])
            source, truth = draw(rng)
            counts = simulate_counts(truth, rng, **sampling)
            blocks = [true_bound(make, source, truth)] if make else []
            fitted = ibe.estimate(source, counts, blocks, method="mle").mdp
            policy = ibe.plan(fitted).policy
            values = ibe.evaluate(truth, policy, tolerance=1e-8).values
            bound = ibe.lower_bound(source, counts, policy, blocks).values
            finite += bound is not None
            certified += bound is None or bool((source.sign * (values - bound) >= -1e-8).all())
            planned += _fixed_radius_holds(fitted, policy, values)
        rows.append([name, share(certified, runs), f"{finite / runs:.0%}", share(planned, runs)])
    table(["Setting", "Certificate holds", "Finite", "TV radius 0.02 holds"], rows)


def _fixed_radius_holds(fitted: ibe.MDP, policy: np.ndarray, values: np.ndarray) -> bool:
    robust = ibe.evaluate(fitted, policy, [ibe.TotalVariation(0.02)]).values
    return bool((fitted.sign * (values - robust) >= -1e-6).all())


def certified_range(runs: int) -> None:
    """The share of the way to the optimum, from the least reward for ever and from the best bound without a log."""
    variants = {"Default": {}, "`sequential`": {"sequential": True}, "True TV": {}, "True ratio": {}}
    shares = np.zeros((len(TASKS), len(variants) + 1, 2, runs))
    for task, name in enumerate(TASKS):
        source, truth = built_in(name).source, built_in(name).truth
        rewards = truth.expected_rewards.reshape(truth.available.shape)
        future, best_rewards = 1 / (1 - truth.discount), rewards.max(axis=1)
        starts = np.array([rewards.min() * future, best_rewards.mean() + (future - 1) * best_rewards.min()])
        optimum = ibe.plan(truth).value
        variants["True TV"] = {"side_information": [true_bound(ibe.TotalVariation, source, truth)]}
        variants["True ratio"] = {"side_information": [true_bound(ibe.DensityRatio, source, truth)]}
        for run in range(runs):
            rng = np.random.default_rng([100 + task, run])
            counts, fresh = (simulate_counts(truth, rng, per_pair=150) for _ in range(2))
            policy = ibe.plan(ibe.estimate(source, counts).mdp).policy
            bounds = [ibe.lower_bound(source, counts, policy, **options).value for options in variants.values()]
            bounds.append(ibe.lower_bound(source, fresh, policy, policy_from_log=False).value)
            shares[task, :, :, run] = 100 * (np.array(bounds)[:, None] - starts) / (optimum - starts)
    for start, title in enumerate(("From the least reward for ever", "From the best bound without a log")):
        by_task = [*shares[:, :, start], shares[:, :, start].mean(axis=0)]
        rows = [[name, *map(mean, row)] for name, row in zip((*TASKS, "Mean"), by_task, strict=True)]
        table([title, *variants, "Fresh log"], rows)
        print()


def blocks(runs: int) -> None:
    """A Garnet model with ten costly states, whose target leaks to them as far as `HazardCap` allows."""
    rows, hazards, leak = [], list(range(10)), 0.002
    for states, count in ((100, runs), (10_000, 1 + runs // 100)):
        rng = np.random.default_rng(states)
        kernel, rewards = garnet(states, 2, 5, rng).kernel, rng.random((states, 2))
        rewards[hazards] = -100
        pairs = np.arange(2 * states)
        strays = sparse.csr_array((np.full(len(pairs), leak), (pairs, rng.choice(hazards, len(pairs)))), kernel.shape)
        source, leaking = (
            ibe.MDP.from_arrays(k, rewards, discount=0.9) for k in (kernel, (1 - leak) * kernel + strays)
        )
        policy = ibe.plan(source).policy
        for name, truth, known in (
            ("None", leaking, []),
            ("`HazardCap`", leaking, [HazardCap(hazards, leak)]),
            ("None; no leak", source, []),
            ("`KlBall`; no leak", source, [KlBall(0.01)]),
            ("`kullback_leibler`; no leak", source, [ibe.KullbackLeibler(0.01)]),
        ):
            true, start = ibe.evaluate(truth, policy), time.process_time()
            logs = (simulate_counts(truth, rng, per_pair=150) for _ in range(count))
            bounds = np.array([ibe.lower_bound(source, log, policy, known, jobs=1).values for log in logs])
            held, seconds = (bounds <= true.values + 1e-6).all(axis=1).sum(), (time.process_time() - start) / count
            figures = [f"{held} of {count}", f"{bounds.mean():.1f}", f"{true.value:.1f}", f"{seconds:.2f}"]
            rows.append([f"{states:,}", name, *figures])
    table(["States", "Block", "Certificate holds", "Mean bound", "True value", "CPU seconds"], rows)


def tests(runs: int) -> None:
    """How often `contradictions` finds anything on FrozenLake, when a bound is exact and when it is halved."""
    environment = built_in("frozenlake")
    source, truth, features = environment.source, environment.truth, environment.features
    makers = [
        ibe.TotalVariation,
        ibe.DensityRatio,
        partial(ibe.Wasserstein, points=features),
        partial(ibe.ValueAwareWasserstein, values=ibe.plan(source).values),
        partial(ibe.Moment, features=features),
    ]
    cells, rows = [(1.0, 10), (1.0, 150), (0.5, 10), (0.5, 50), (0.5, 150)], []
    for make in makers:
        row = [f"`{make(1).block_name()}`"]
        for scale, samples in cells:
            block, rng = true_bound(make, source, truth, scale), np.random.default_rng(samples)
            logs = (simulate_counts(truth, rng, per_pair=samples) for _ in range(runs))
            row.append(f"{np.mean([bool(contradictions(source, log, [block])) for log in logs]):.1%}")
        rows.append(row)
    table(["Block", *(f"{'True' if scale == 1 else 'Halved'}, n = {samples}" for scale, samples in cells)], rows)


def speed(runs: int) -> None:
    """The least of `runs` times, at 100,000 states and 150 samples a pair, with a TV radius of 0.1."""
    rng, ball, rows = np.random.default_rng(0), [ibe.TotalVariation(0.1)], []
    for name, model in (("Garnet", garnet(100_000, 4, 10, rng, 0.99)), ("Grid", slippery_grid(316, rng, 0.99))):
        counts, policy = simulate_counts(model, rng, per_pair=150), ibe.plan(model).policy
        calls = [
            partial(ibe.evaluate, model, policy, ball),
            partial(ibe.lower_bound, model, counts, policy, ball),
            partial(ibe.estimate, model, counts, ball),
            partial(contradictions, model, counts, ball),
        ]
        times = [least_time(call, repeats=runs + 1) for call in calls]
        rows.append(
            [
                name,
                f"{times[1]:.2f} s",
                f"{times[1] / times[0]:.1f}×",
                f"{times[3]:.2f} s",
                f"{times[3] / times[2]:.2f}×",
            ]
        )
    table(["Model", "`lower_bound`", "of robust `evaluate`", "`contradictions`", "of `estimate`"], rows)


def main() -> None:
    parts = {"coverage": (coverage, 1000), "range": (certified_range, 20), "blocks": (blocks, 100)}
    parts |= {"tests": (tests, 200), "speed": (speed, 2)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    measure, runs = parts[arguments.part]
    measure(arguments.runs or runs)


if __name__ == "__main__":
    main()
