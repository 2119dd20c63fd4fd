"""The built-in kinds of side information, one a file."""

from ibe_opt.models.blocks.chi_square import ChiSquare
from ibe_opt.models.blocks.density_ratio import DensityRatio
from ibe_opt.models.blocks.interval import Interval
from ibe_opt.models.blocks.kullback_leibler import KullbackLeibler
from ibe_opt.models.blocks.low_dimensional import LowDimensional
from ibe_opt.models.blocks.moment import Moment
from ibe_opt.models.blocks.monotone import Monotone
from ibe_opt.models.blocks.one_way import OneWay
from ibe_opt.models.blocks.total_variation import TotalVariation
from ibe_opt.models.blocks.value_aware_wasserstein import ValueAwareWasserstein
from ibe_opt.models.blocks.wasserstein import Wasserstein

BUILT_IN = (
    TotalVariation,
    Wasserstein,
    ValueAwareWasserstein,
    KullbackLeibler,
    ChiSquare,
    Moment,
    DensityRatio,
    Interval,
    OneWay,
    Monotone,
    LowDimensional,
)
