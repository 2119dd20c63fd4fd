"""Builds and reads one block for one row after another."""

from collections.abc import Callable

import pyomo.environ as pyo

from ibe_opt.models.declarations import build_blocks, check_components, constraints_of, special
from ibe_opt.models.row import Row
from ibe_opt.solvers.compiler.batch import PENALTY
from ibe_opt.solvers.compiler.expressions import Listing


class BlockReader:
    """Keeps one model, whose `q` gets each row's keys: making them anew costs more than most blocks' `build`."""

    def __init__(self, build: Callable[..., object], name: str) -> None:
        self.build, self.name = build, name
        self.model: pyo.ConcreteModel | None = None

    def listing(self, keys: list[int], row: Row) -> Listing:
        """Every row must have equally many `keys`. The listing's components keep their names until the next call."""
        model, self.model = self.model, None
        if model is None:
            model = pyo.ConcreteModel(name="ibe_opt")
            model.q = pyo.Var(keys, bounds=(0, None))
        else:
            model.del_component(self.name)
        if keys != list(model.q._data):
            model.q.index_set().set_value(keys)
            model.q._data = dict(zip(keys, model.q._data.values(), strict=True))
            for key, entry in model.q._data.items():
                entry._index = key
        # As in a whole model, `q` has values, which a block may use to start its own variables.
        start = 1 / len(keys)
        for entry in model.q._data.values():
            entry._value = start
        model.add_component(self.name, block := pyo.Block(concrete=True))
        attributes = len(vars(model))
        build_blocks(self.build, [(block, model.q, row)])
        # A block may also have put components beside itself.
        whole = block if len(vars(model)) == attributes else model
        check_components(whole, row)
        listing = Listing(model.q._data.values())
        read_block(listing, block, model.q, 0, whole)
        listing.model, self.model = model, model if whole is block else None
        return listing


def read_block(listing: Listing, block: pyo.Block, q: pyo.Var, offset: int, whole: pyo.Block | None = None) -> None:
    listing.add_constraints(constraints_of(block if whole is None else whole))
    for penalty in special(block, "penalty"):
        listing.add_expression(penalty, PENALTY)
    for log_q in special(block, "log_q"):
        for column, j in enumerate(q, offset):
            if j in log_q:
                listing.add_expression(log_q[j], column)
