"""Whether each row of a model totals 1, and each state has a row."""

import numpy as np

from ibe_opt.arrays import Bools, Floats
from ibe_opt.errors import MOST_LISTED, RowError, in_words
from ibe_opt.parts.labels import Labels

# Rows that miss 1 by less have been rounded.
RESCALED = 0.01 + 1e-9


def usual_total(totals: Floats) -> int:
    """100 if most of the totals that are not NaN are in percent, and otherwise 1."""
    in_percent = np.count_nonzero(np.abs(totals / 100 - 1) <= RESCALED)
    return 100 if 2 * in_percent > np.count_nonzero(~np.isnan(totals)) else 1


def check_totals(totals: Floats, stuck: Bools, states: Labels, actions: Labels) -> None:
    """Refuse all pairs whose total is off, and all states that are `stuck` without a row. NaN is no total."""
    whole = usual_total(totals)
    wrong = np.flatnonzero(np.abs(totals / whole - 1) > RESCALED)
    found = [
        (
            f"State {states[pair // len(actions)]}, action {actions[pair % len(actions)]}: the probabilities total "
            f"{totals[pair]:.10g}. Make them total {whole}.",
            pair,
        )
        for pair in wrong[:MOST_LISTED].tolist()
    ]
    if len(wrong) > MOST_LISTED:
        found.append((f"{len(wrong) - MOST_LISTED:,} more pairs do not total {whole}.", -1))
    if count := int(stuck.sum()):
        names = in_words((states[state] for state in np.flatnonzero(stuck)), count)
        subject, them, their = (
            (f"State {names} has", "it", "its") if count == 1 else (f"States {names} have", "them", "their")
        )
        advice = f"If the process ends there, list {them} under `terminal`; otherwise add {their} rows."
        found.append((f"{subject} no outgoing transition. {advice}", -1))
    if found:
        raise RowError(*found[0], more=found[1:])
