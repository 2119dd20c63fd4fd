"""The pruning step of the search for end components."""

from ibe_opt.arrays import Bools, Ints
from ibe_opt.solvers.fast.compiling import sized_by
from ibe_opt.solvers.fast.planning import kernel


@sized_by("entering")
@kernel
def prune_moves(starts: Ints, entering: Ints, owners: Ints, kept: Bools, counts: Ints, stack: Ints) -> None:
    """Unmark, in cascade, the `kept` moves that can reach a state with none left.

    The moves that can reach a state are `entering[starts[state] : starts[state + 1]]`, and `counts` holds the
    number of kept moves of each state.
    """
    size = 0
    for state in range(len(counts)):
        if counts[state] == 0:
            stack[size] = state
            size += 1
    while size:
        size -= 1
        state = stack[size]
        for at in range(starts[state], starts[state + 1]):
            move = entering[at]
            if kept[move]:
                kept[move] = False
                counts[owners[move]] -= 1
                if counts[owners[move]] == 0:
                    stack[size] = owners[move]
                    size += 1
