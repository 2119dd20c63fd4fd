"""Size limits, checked before memory is spent."""

from ibe_opt.errors import InputError

MAX_STATES = 20_000_000
MAX_PAIRS = 100_000_000
MAX_TRANSITIONS = 500_000_000
# Entries that a setting such as `support: all` may add to a sparse model.
MAX_DENSE_ENTRIES = 50_000_000
# Steps times states: a finite horizon stores one action for each.
MAX_POLICY_ENTRIES = 500_000_000
# Variables in the Pyomo model of one pair’s transport plan.
MAX_TRANSPORT_ARCS = 4_000_000
# Transitions in one exported model of all pairs; Pyomo holds several kilobytes for each.
MAX_EXPORTED_TRANSITIONS = 1_000_000
# Variables in all the linear programs that robust planning keeps in HiGHS.
MAX_LP_VARIABLES = 10_000_000
# The same in the general engine, which keeps only the numbers in which the pairs differ.
MAX_ENGINE_VARIABLES = 200_000_000
# Variables in all the linear programs with which one block may tighten a certificate.
MAX_CERTIFICATE_VARIABLES = 1_000_000
# Models that a grid over a simulator’s parameters may build.
MAX_SIMULATED_MODELS = 100_000
# Samples that Q-learning holds in memory to shuffle.
MAX_REPLAYED = 500_000_000
# Transitions of a log that an experiment splits at random, the rows of its results, and its combinations of `vary`.
MAX_SPLIT = 999_999_999
MAX_RUNS = 2_000_000
MAX_SCENARIOS = 10_000
# A table, an archive or a compressed file, once unpacked.
MAX_FILE_BYTES = 16_000_000_000
MAX_TABLE_COLUMNS = 20_000
# Steps between two visits of a panel.
MAX_GAP_STEPS = 20_000
# A YAML file; its values once aliases are expanded; their nesting.
MAX_YAML_BYTES = 1_000_000
MAX_YAML_VALUES = 200_000
MAX_YAML_DEPTH = 30
# Simulation: counts stay exact in floating point, and episodes run side by side in memory.
MAX_SAMPLES = 10**15
MAX_EPISODES = 50_000_000


def check_size(what: str, size: float, limit: int, advice: str) -> None:
    if size > limit:
        raise InputError(f"{what}: {size:,.0f} is over the limit of {limit:,}. {advice}")


def check_model_size(states: int, actions: int, transitions: int = 0) -> None:
    advice = "Merge states or actions, or check that their numbers are right."
    check_size("States", states, MAX_STATES, advice)
    check_size("State-action pairs", states * actions, MAX_PAIRS, advice)
    check_size("Transitions", transitions, MAX_TRANSITIONS, advice)


# Numbers that meta-training keeps of past episodes.
MAX_REPLAY_ENTRIES = 1_000_000_000
# Steps of all the episodes that an exact error may enumerate.
MAX_ENUMERATED_STEPS = 20_000_000
