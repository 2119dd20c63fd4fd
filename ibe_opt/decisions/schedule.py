"""A policy in words: what each state does, and with a horizon at which steps."""

from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np

from ibe_opt.arrays import Ints
from ibe_opt.policy import is_random


def likeliest(policy: Any) -> Ints:
    """(H, S), H being 1 without a horizon: the actions, or a random policy's likeliest."""
    return np.atleast_2d(policy.argmax(axis=-1) if is_random(policy) else policy)


def numbered_rules(policy: Any, actions: Sequence[str]) -> tuple[Ints, list[str]]:
    """(H, S) a number for each rule, H being 1 without a horizon; and each number's name.

    The actions keep their numbers. Random rules follow, one for each set of actions, whatever their probabilities.
    """
    if not is_random(policy):
        return np.atleast_2d(policy), list(actions)
    used = policy.reshape(-1, *policy.shape[-2:]) > 0
    numbers, mixed = used.argmax(axis=-1), used.sum(axis=-1) > 1
    mixes, kinds = np.unique(used[mixed], axis=0, return_inverse=True)
    numbers[mixed] = len(actions) + kinds
    return numbers, [*actions, *("a mix of " + " and ".join(compress(actions, mix)) for mix in mixes)]


def stretches(numbers: Ints) -> Iterator[tuple[int, int, int]]:
    """Each run of equal numbers: its first position, the one after its last, and the number."""
    ends = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]
    return ((start, stop, int(numbers[start])) for start, stop in pairwise(ends))


def schedules(numbers: Ints, names: Sequence[str]) -> list[str]:
    """For each state of `numbered_rules`, a text such as "run", or "service, then run from step 8"."""

    def text(rules: Ints) -> str:
        return ", then ".join(names[rule] + f" from step {start}" * bool(start) for start, _, rule in stretches(rules))

    distinct, kinds = np.unique(numbers.T, axis=0, return_inverse=True)
    return np.array(list(map(text, distinct)), dtype=object)[kinds].tolist()
