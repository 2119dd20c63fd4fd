"""Uses of an estimate's draws: which policy to adopt, what it is worth, and which pairs to sample next."""

from ibe_opt.decisions.collection import collect
from ibe_opt.decisions.decision import DEFAULT_CAUTION, appraise, decide
from ibe_opt.decisions.result import Decision

__all__ = ["DEFAULT_CAUTION", "Decision", "appraise", "collect", "decide"]
