"""From a user's ambiguity set and choice of solver to a `Nature`."""

from collections.abc import Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError, check_choice
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models import blocks as built_in
from ibe_opt.models import box
from ibe_opt.models.side_information import Blocks, bind_blocks
from ibe_opt.parallel import worker_count
from ibe_opt.planning.attempts import optimise
from ibe_opt.planning.best_case import SIDES, Side, opposed
from ibe_opt.planning.fast_nature import Plain
from ibe_opt.planning.nature import Nature
from ibe_opt.planning.results import relative_values
from ibe_opt.solvers.dispatch import first_solver
from ibe_opt.solvers.options import as_options

Solvers = str | Sequence[str]
PLANNERS = ("fast", "highs", "ipopt")
DEFAULT_SOLVERS = ("fast", "highs")
# Each kernel is imported when first needed. Exact types only: a subclass may describe another set.
NATURES: dict[type, str] = {
    built_in.TotalVariation: "fast_nature:Ball",
    built_in.Interval: "fast_nature:Box",
    built_in.DensityRatio: "fast_nature:Box",
    built_in.OneWay: "fast_nature:Box",
    built_in.KullbackLeibler: "dual_nature:Divergence",
    built_in.ChiSquare: "dual_nature:Divergence",
    built_in.Wasserstein: "dual_nature:Transport",
    built_in.ValueAwareWasserstein: "dual_nature:Transport",
}


def checked_ambiguity(mdp: MDP, ambiguity: Any, support: Support, jobs: int | None = None) -> tuple[MDP, Blocks]:
    """The model, storing any successors that the blocks require, and the blocks bound to it."""

    def optimal_values() -> Floats:
        solved = optimise(Plain(mdp, (), "possible", worker_count(jobs)), None)
        return mdp.sign * relative_values(solved.values, getattr(solved, "bias", None), solved.error_bound)

    check_mdp("mdp", mdp)
    check_choice("support", support, ("possible", "all"))
    blocks = bind_blocks("ambiguity", ambiguity, mdp, optimal_values)
    for block in blocks:
        if block.n_parameters is not None:
            raise InputError(
                f"{block.block_name()} is for estimation only: its set is not convex. Move it from `ambiguity` "
                "to `side_information`."
            )
        if block.groups(mdp) is not None and not block.is_by_state:
            raise InputError(
                f"{block.block_name()} in `ambiguity` links pairs, and robust planning needs a separate set for "
                "each pair. Move it to `side_information`, or remove the sharing."
            )
    return box.with_required_successors(mdp, blocks), blocks


def choose_nature(
    mdp: MDP,
    ambiguity: Any,
    support: Support,
    solver: Solvers,
    highs_options: Any,
    jobs: int | None,
    ipopt_options: Any = None,
    *,
    mixes: bool = True,
    nature: Side = "worst",
) -> tuple[Nature, str]:
    """The first of `solver` that can play this ambiguity set, and its name.

    `mixes` is whether a state may take several actions. For the best case, nature plays in the opposed model.
    """
    check_choice("nature", nature, SIDES)
    mdp, blocks = checked_ambiguity(mdp, ambiguity, support, jobs)
    mdp = opposed(mdp) if nature == "best" and blocks else mdp
    given = {"highs_options": highs_options, "ipopt_options": ipopt_options}
    options = {name: as_options(name, own) for name, own in given.items()}
    cores = worker_count(jobs)

    def compiled(name: Any, blocks: Blocks = blocks, mdp: MDP = mdp) -> Nature:
        if any(block.is_by_state for block in blocks):
            from ibe_opt.planning.by_state import nature_by_state

            return nature_by_state(mdp, blocks, partial(compiled, name), name, options, mixes)
        if (name == "fast" or not blocks) and (kernel := _kernel_for(blocks)):
            return kernel(mdp, blocks, support, cores)
        from ibe_opt.planning.region_nature import RegionNature

        if name == "ipopt":
            from ibe_opt.solvers.ipopt import load_cyipopt

            load_cyipopt()
        return RegionNature(mdp.on_support(support), blocks, name, options, jobs)

    return first_solver(solver, {name: partial(compiled, name) for name in PLANNERS})


def _kernel_for(blocks: Blocks) -> type[Plain] | None:
    """The nature whose kernel solves exactly these blocks together, if there is one."""
    name, *others = {NATURES.get(type(block)) for block in blocks} or {"fast_nature:Plain"}
    if name is None or others:
        return None
    nature: type[Plain] = resolve_name(f"ibe_opt.planning.{name}")
    return nature if nature.combines(blocks) else None
