"""Exact maximum-likelihood rows under the built-in blocks. One table says which kernel solves which."""

from importlib import import_module

from ibe_opt.arrays import Floats
from ibe_opt.mdp import MDP
from ibe_opt.models import blocks as built_in
from ibe_opt.models.side_information import Blocks, SideInformation
from ibe_opt.solvers.likelihood import Likelihood

# The module that solves each exact type: a subclass may describe another set. Modules load on use.
KERNELS: dict[type[SideInformation], str] = {
    built_in.TotalVariation: "total_variation",
    built_in.DensityRatio: "box",
    built_in.Interval: "box",
    built_in.OneWay: "box",
    built_in.Wasserstein: "wasserstein",
    built_in.ValueAwareWasserstein: "value_aware",
    built_in.Moment: "moment",
    built_in.LowDimensional: "low_dimensional",
}


def has_kernel(blocks: Blocks) -> bool:
    """Whether one kernel solves exactly these blocks together."""
    kinds = [type(block) for block in blocks]
    return KERNELS.keys() >= set(kinds) and (len(kinds) <= 1 or all(KERNELS[kind] == "box" for kind in kinds))


def takes_one_pass(blocks: Blocks) -> bool:
    """Whether their kernels cost about as much as reading the rows."""
    return all(KERNELS.get(type(block)) in ("total_variation", "box") for block in blocks)


def solve(problem: Likelihood, out: Floats, jobs: int | None = None) -> None:
    """Write the rows of `problem.pairs` into `out`, which is aligned with the kernel's data."""
    if len(problem.pairs):
        module = KERNELS[type(problem.blocks[0])] if problem.blocks else "unconstrained"
        import_module(f"{__name__}.{module}").solve(problem, out, jobs)


def distances(block: SideInformation, center: MDP, other: Floats) -> Floats | None:
    """The block's `distance`, by a kernel if there is one."""
    return (
        transport_costs(block, center, other) if type(block) is built_in.Wasserstein else block.distance(center, other)
    )


def transport_costs(block: built_in.Wasserstein, first: MDP, second_data: Floats, jobs: int | None = None) -> Floats:
    """(S·A,): the cost of turning each active row of `first` into that of `second_data`; infinite if no plan can."""
    from ibe_opt.solvers.fast.estimation import wasserstein

    return wasserstein.transport_costs(block, first, second_data, jobs)
