"""From a user's ambiguity set and choice of solver to a `Nature`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError, check_choice
from ibe_opt.mdp import MDP, Support, check_mdp
from ibe_opt.models import box
from ibe_opt.models.blocks import LowDimensional
from ibe_opt.models.side_information import Blocks, bind_blocks
from ibe_opt.parallel import worker_count
from ibe_opt.planning import fast_nature
from ibe_opt.planning.nature import Nature
from ibe_opt.solvers.dispatch import first_solver
from ibe_opt.solvers.options import as_options

Solvers = str | Sequence[str]
PLANNERS = ("fast", "highs", "ipopt")
DEFAULT_SOLVERS = ("fast", "highs")


def checked_ambiguity(mdp: MDP, ambiguity: Any, support: Support) -> tuple[MDP, Blocks]:
    """The model, storing any successors that the blocks require, and the blocks bound to it."""

    def optimal_values() -> Floats:
        from ibe_opt.planning.solve import plan

        return plan(mdp).values

    check_mdp("mdp", mdp)
    check_choice("support", support, ("possible", "all"))
    blocks = bind_blocks("ambiguity", ambiguity, mdp, optimal_values)
    for block in blocks:
        if isinstance(block, LowDimensional):
            raise InputError(
                f"{block.block_name()} is for estimation only: its set is not convex. Move it from `ambiguity` "
                "to `side_information`."
            )
        if block.groups(mdp) is not None:
            raise InputError(
                f"{block.block_name()} in `ambiguity` shares variables between pairs, and robust planning needs "
                "a separate set for each pair. Remove the sharing."
            )
    return box.with_required_successors(mdp, blocks), blocks


def choose_nature(
    mdp: MDP, ambiguity: Any, support: Support, solver: Solvers, highs_options: Any, jobs: int | None
) -> tuple[Nature, str]:
    """The first of `solver` that can play this ambiguity set, and its name."""
    mdp, blocks = checked_ambiguity(mdp, ambiguity, support)
    highs_options = as_options("highs_options", highs_options)
    cores = worker_count(jobs)

    def compiled(name: Any) -> Nature:
        if not blocks or (name == "fast" and fast_nature.has_kernel(blocks)):
            return fast_nature.fast_nature(mdp, blocks, support, cores)
        from ibe_opt.planning.region_nature import RegionNature

        if name == "ipopt":
            from ibe_opt.solvers.ipopt import load_cyipopt

            load_cyipopt()
        return RegionNature(mdp.on_support(support), blocks, name, highs_options, jobs)

    return first_solver(solver, {name: partial(compiled, name) for name in PLANNERS})
