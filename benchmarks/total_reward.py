"""Planning at discount 1 against Storm's sound solver, on models of the PRISM Benchmark Suite.

    python -m benchmarks.total_reward FOLDER [--only TEXT] [--repeats N]

FOLDER holds the files named in `QUERIES`. Storm builds each model, and both sides then solve it for every state on
one thread: Storm to its default relative 1e-6, and we to our default accuracy. Building is not timed. Times are the
least CPU seconds of some alternating runs, each of ours on a new `MDP`. Every state's value is checked.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import stormpy
from scipy.sparse import csr_array

import ibe_opt as ibe
from benchmarks.timing import cpu_timed


class Query(NamedTuple):
    """The total of a reward until `goal`; or without `reward`, the chance of reaching it `through` some states."""

    file: str
    constants: str
    direction: str
    goal: str
    reward: str = ""
    through: str = "true"

    def __str__(self) -> str:
        if self.reward:
            return f'R{{"{self.reward}"}}{self.direction}=? [F {self.goal}]'
        return f"P{self.direction}=? [{self.through} U {self.goal}]"


QUERIES = (
    Query("coin4.nm", "K=4", "max", '"finished"', "steps"),
    Query("csma2_6.nm", "", "max", '"all_delivered"', through='!"collision_max_backoff"'),
    Query("wlan3.nm", "COL=0", "min", "(s1=12 & s2=12)", "cost"),
    Query("firewire.nm", "delay=36", "max", '"done"', "time"),
    Query("wlan4.nm", "COL=0", "max", "(s1=12 & s2=12)", "time"),
    Query("nand.pm", "N=20,K=1", "", "(s=4 & z/N<0.1)"),
)


def built(folder: Path, query: Query) -> tuple[Any, Any]:
    """Storm's model, and the query as its property."""
    program = stormpy.parse_prism_program(folder / query.file)
    program, (formula,) = stormpy.instantiate_constants(
        program, query.constants, stormpy.parse_properties(str(query), program)
    )
    return stormpy.build_model(program, [formula]), formula


def translated(model: Any, formula: Any, query: Query) -> tuple[Callable[[], ibe.MDP], np.ndarray]:
    """A maker of the same problem as an `MDP`, and what to add to its values: a goal's own chance is 1."""
    size, matrix, path = model.nr_states, model.transition_matrix, formula.get_raw_formula().subformula

    def holding(condition: Any) -> np.ndarray:
        return np.isin(np.arange(size), list(stormpy.model_checking(model, condition).get_truth_values_vector()))

    starts = np.array(model.nondeterministic_choice_indices) if query.direction else np.arange(size + 1)
    owners = np.repeat(np.arange(size), np.diff(starts))
    actions = int(np.diff(starts).max())
    pairs = owners * actions + np.arange(len(owners)) - starts[owners]
    rows = np.repeat(pairs, [len(matrix.get_row(row)) for row in range(matrix.nr_rows)])
    columns, chances = np.array([(entry.column, entry.value) for entry in matrix]).T
    kernel = csr_array((chances, (rows, columns.astype(int))), shape=(size * actions, size))
    if query.reward:
        goal = terminal = holding(path.subformula)
        given, rewards = model.reward_models[query.reward], np.zeros(size * actions)
        rewards[pairs] += np.array(given.state_rewards)[owners] if given.has_state_rewards else 0.0
        rewards[pairs] += given.state_action_rewards if given.has_state_action_rewards else 0.0
    else:
        goal = holding(path.right_subformula)
        terminal, rewards = goal | ~holding(path.left_subformula), kernel @ goal.astype(float)
    signed = {"costs" if query.direction == "min" else "rewards": rewards.reshape(size, actions)}
    make = partial(ibe.MDP.from_arrays, kernel, discount=1, terminal=terminal, initial=model.initial_states[0])
    return partial(make, **signed), goal * (0.0 if query.reward else 1.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="run the models whose file name holds this text")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print("| Model | States | Value | Our bound | Storm, s | ibe-opt, s | Ratio |\n|---|---|---|---|---|---|---|")
    ratios = []
    for query in (query for query in QUERIES if options.only in query.file):
        model, formula = built(options.folder, query)
        make, offset = translated(model, formula, query)
        check = partial(stormpy.model_checking, model, formula, environment=stormpy.environments.sound())
        theirs = ours = np.inf
        for _ in range(options.repeats):
            seconds, checked = cpu_timed(check)
            theirs = min(theirs, seconds)
            seconds, plan = cpu_timed(partial(ibe.plan, make(), jobs=1))
            ours = min(ours, seconds)
        expected = np.array(checked.get_value_vector())
        np.testing.assert_allclose(plan.values + offset, expected, rtol=2e-6, atol=plan.error_bound)
        ratios.append(theirs / ours)
        figures = f"{model.nr_states:,} | {plan.value:.8g} | {plan.error_bound:.0e} | {theirs:.4f} | {ours:.4f}"
        print(f"| {query.file} | {figures} | {ratios[-1]:.1f} |", flush=True)
    print(f"\nGeometric mean {np.exp(np.log(ratios).mean()):.1f} (goal 2), least {min(ratios):.1f} (goal 0.5)")


if __name__ == "__main__":
    main()
