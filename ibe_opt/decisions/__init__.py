"""Uses of an estimate's draws: which policy to adopt, how policies compare, where one leads, what to sample next."""

from ibe_opt.decisions.collection import collect
from ibe_opt.decisions.comparison import compare
from ibe_opt.decisions.comparison.result import Comparison
from ibe_opt.decisions.decision import DEFAULT_CAUTION, appraise, decide
from ibe_opt.decisions.forecasting import Forecast, forecast
from ibe_opt.decisions.result import Decision

__all__ = [
    "DEFAULT_CAUTION",
    "Comparison",
    "Decision",
    "Forecast",
    "appraise",
    "collect",
    "compare",
    "decide",
    "forecast",
]
