"""The ways in which all rows may shift together: log m = log p + Σ θ·(direction of the move)·(of state)·(of action).

A term is a set of such products whose coefficients θ share one prior variance.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats, Ints
from ibe_opt.estimation.pooled.coordinates import Coordinates, leading_factor, standardised
from ibe_opt.estimation.pooled.displacements import Displacements
from ibe_opt.estimation.pooled.rows import KnownRows
from ibe_opt.estimation.pooled.stakes import Stakes
from ibe_opt.estimation.pooled.start import Start
from ibe_opt.solvers.fast.pooled import directions, means

_SMOOTH_FUNCTIONS = 32
# A next state has terms of its own if it causes this share of the variance in what moves are worth.
_PIVOTAL = 0.1
# The unit of a displacement along a coordinate, in standard deviations. A byte then reaches six of them.
_DEVIATIONS = 1.5
_SQUARES = directions.as_bytes(_DEVIATIONS / 4 * (np.arange(256).astype(np.int8) / directions.UNIT) ** 2)
_WAVES = 4
# Moves are local if their usual squared length is below this for each coordinate. At random it is 2.
_LOCAL = 0.7
# Among more actions, too few samples tell which is taken for which.
_MOST_CONFUSED = 8
# The function of state, and of action, that is 1 everywhere.
_ONE = [0]


class Term(NamedTuple):
    """`variance` is the usual size of θ², if it is not 0. A `main` term is likelier than not to be needed."""

    size: int
    variance: float
    main: bool


class Terms:
    """All terms, and what their products are made of.

    Attributes
    ----------
    directions : (entries, K)
        In bytes; see `directions.UNIT`.
    curves : (C, levels)
        Further directions that depend on an entry's level alone. They are numbered from −1 downwards.
    of_state, of_action : (S, J) and (groups, L)
    columns : (2, distinct products)
        A direction and a function of state.
    column_of, action_of : one for each θ
    is_geometric
        The θ that rest on the coordinates.
    along_value
        The θ, if any, that move rows towards better or worse outcomes: one for all actions, and then each one's.
    moves_are_local
        Whether the coordinates explain where the source's moves lead.
    """

    def __init__(self, start: Start, known: KnownRows, where: Coordinates, stakes: Stakes) -> None:
        mdp, self.groups, self.levels = start.center, known.groups, known.levels
        self.levels[start.stated == 0] = means.UNSTATED
        self.terms: list[Term] = []
        self._products: list[tuple[int, int, int]] = []
        self._directions: list[Any] = []
        self._curves: list[Floats] = []

        linear, by_value = (np.clip(x, -3, 3) for x in (where.points, standardised(stakes.onward[:, None], where.live)))
        parts = [np.ones((mdp.n_states, 1)), linear, by_value, where.smooth_functions(_SMOOTH_FUNCTIONS)]
        self.of_state = np.hstack(parts, dtype=np.float32)
        _, self._linear, self._by_value, self._smooth = _numbered(parts)
        group, n_groups = known.groups[: mdp.n_actions], known.n_groups
        # Actions are often ordered, as doses and quantities are.
        place = standardised(
            (np.bincount(group, np.arange(len(group))) / np.bincount(group))[:, None], np.ones(n_groups, bool)
        )
        parts = [
            np.ones((n_groups, 1)),
            np.eye(n_groups)[:, : n_groups * (n_groups > 1)],
            place[:, : int(n_groups > 2)],
        ]
        self.of_action = np.hstack(parts)
        _, self._each, self._trend = _numbered(parts)

        self._by_probability(known, mdp.active)
        self._by_novelty(start, known.base)
        self._by_stakes(known, stakes, mdp.active)
        first = len(self._directions)
        self._by_displacement(known, where, mdp.active)

        direction_of, state_of, self.action_of = np.array(self._products).T
        self.columns, self.column_of = np.unique([direction_of, state_of], axis=1, return_inverse=True)
        self.is_geometric = (direction_of >= first) | np.isin(state_of, self._linear + self._smooth)
        self.curves = np.array(self._curves)
        self.directions = np.empty((known.base.nnz, len(self._directions)), np.int8)
        while self._directions:
            self.directions[:, len(self._directions)] = self._directions.pop()

    def design(self, positions: Ints, states: Ints) -> tuple[Floats, Ints, Floats]:
        """What `newton` needs of the entries at `positions`, and of their rows, which belong to `states`."""
        moves = np.hstack([self.directions[positions] / directions.UNIT, self.curves.T[self.levels[positions], ::-1]])
        factors = np.ascontiguousarray(self.of_state[states][:, self.columns[1]], dtype=np.float64)
        return np.ascontiguousarray(moves), self.columns[0] % moves.shape[1], factors

    def by_group(self, theta: Floats) -> Floats:
        """(groups, columns): the coefficients for each group of actions."""
        totals = np.zeros((self.columns.shape[1], len(self.of_action)))
        np.add.at(totals, self.column_of, (self.of_action[:, self.action_of] * theta).T)
        return totals.T.copy()

    def effects(self, theta: Floats) -> directions.Effects:
        coefficients, is_curve = self.by_group(theta), self.columns[0] < 0
        curves = coefficients[:, is_curve] @ self.curves[-1 - self.columns[0, is_curve]]
        is_common = (coefficients == coefficients[0]).all(axis=0) & ~is_curve
        # Neighbours in this order add to different directions, so that neither waits for the other.
        order = np.lexsort((self.columns[1], ~is_common, is_curve))[: np.count_nonzero(~is_curve)]
        slopes, columns = (np.ascontiguousarray(x[:, order]) for x in (coefficients / directions.UNIT, self.columns))
        return directions.Effects(
            self.levels, self.directions, self.groups, self.of_state, curves, slopes, columns, int(is_common.sum())
        )

    def _by_probability(self, known: KnownRows, active: Any) -> None:
        """Curves of the source's log-odds: more slip, slower wear, outcomes that trade places."""
        base = known.base
        mass = directions.mass_by_level(base.indptr, base.data, self.levels, active)[: means.UNSTATED]
        is_loop, level = np.divmod(np.arange(means.UNSTATED), means.LEVELS)
        odds = level / means.LEVELS_PER_UNIT + means.LOWEST_ODDS
        # The trend levels off, so that a shift among likely successors says little about very rare ones.
        self._add_by_action(self._tabled(4 * np.tanh(odds / 4)[:, None]), 0.06, 0.01)
        rough = self._tabled(_rough_curves(odds, mass, 10))
        self._add(rough, _ONE, _ONE, 0.2, main=True)
        self._add(rough[:4], _ONE, self._each, 0.02)
        if mass @ is_loop:
            staying = self._stored((self.levels >= means.LEVELS) & (self.levels < means.UNSTATED))
            self._add_by_action(staying, 0.4, 0.03)
            self._add(staying, self._smooth[:16], _ONE, 0.05)
            self._add(self._tabled(_rough_curves(odds, mass * is_loop, 3) * is_loop[:, None]), _ONE, _ONE, 0.05)

    def _by_novelty(self, start: Start, base: csr_array) -> None:
        """How much goes to the source's zeros, and to which of them."""
        if not (is_new := (start.stated == 0) & (base.data > 0)).any():
            return
        new = self._stored(is_new)
        self._add(new, _ONE, _ONE, 1.0, main=True)
        self._add(new, _ONE, self._each, 0.1)
        self._add(new, self._smooth[:16], _ONE, 0.2)
        logs = np.log(np.where(is_new, base.data, 1))
        sorts = self._stored(is_new * (logs - np.average(logs, weights=base.data * is_new)) / 2)
        for kind in start.kinds if len(start.kinds) > 1 else ():
            sorts += self._stored(kind / np.maximum(sum(start.kinds), 1e-9))
        self._add(sorts, _ONE, _ONE, 0.3)
        if 2 < (n_actions := start.center.n_actions) <= _MOST_CONFUSED:
            # An action may have another's effect, as a walker slips sideways but not backwards.
            stated, news = entries.with_data(base, start.stated), entries.selected(base, is_new)
            pairs = np.arange(base.shape[0]).reshape(-1, n_actions)
            others = [entries.values_on(news, stated[np.roll(pairs, -k, axis=1).ravel()]) for k in range(1, n_actions)]
            shares = np.zeros((n_actions - 1, base.nnz), np.int8)
            shares[:, is_new] = directions.as_bytes(others / np.maximum(sum(others), 1e-9))
            confused = [number for share in shares for number in self._stored(share)]
            self._add(confused, _ONE, _ONE, 0.5, main=True)
            self._add(confused, _ONE, self._each, 0.15)

    def _by_stakes(self, known: KnownRows, stakes: Stakes, active: Any) -> None:
        """Towards better or worse outcomes, and towards the few states on which most depends."""
        base, onward = known.base, stakes.onward
        worth = (onward, np.nan_to_num(stakes.on_the_way(base), posinf=0, neginf=0), np.ones(len(onward), dtype=bool))
        gains = Displacements(known, active, worth, 0.02 * onward.std() + 1e-9)
        better, usual = self._stored(gains.stored), gains.centers
        self.along_value = np.arange(len(better) * (1 + len(self._each))) + len(self._products)
        self._add(better, _ONE, _ONE, 0.006)
        self._add(better, _ONE, self._each, 0.002)
        self._add(better, self._by_value, _ONE, 0.0015)
        if better:
            caused = directions.variance_by_state(base.indptr, base.indices, base.data, *worth[:2], usual, active)
            pivotal = np.flatnonzero(caused > max(_PIVOTAL, 3 / len(caused)) * caused.sum())
            arriving = [number for state in pivotal for number in self._stored(base.indices == state)]
            self._add_by_action(arriving, 0.2, 0.05)
            self._add(arriving, self._linear + self._by_value, _ONE, 0.03)
            self._add(arriving, self._linear, self._trend, 0.01)

    def _by_displacement(self, known: KnownRows, where: Coordinates, active: Any) -> None:
        """Along each coordinate: further or less far, and more or less spread out."""
        by_state, dimensions = active.reshape(len(where.live), -1), len(where.steps)
        is_new = (self.levels == means.UNSTATED) & (known.base.data > 0)
        along, squared, unstated, by_speed, lengths = [], [], [], [], np.zeros(len(active))
        for x, step in zip(np.ascontiguousarray(where.points.T), where.steps, strict=True):
            z = Displacements(known, active, (x, np.empty(0), where.live), step, _DEVIATIONS)
            travel = z.centers - np.repeat(x, by_state.shape[1])
            lengths += z.variances + travel**2
            along += self._stored(z.stored)
            squared += self._stored(_SQUARES[z.stored])
            unstated += self._stored(z.stored * is_new)
            by_speed += self._stored(z.times(np.tanh(travel / np.sqrt(4 * np.median(travel[active] ** 2) + step**2))))
            # Many shifts depend on where the action leads, as growth depends on the stock that a harvest leaves.
            phases = np.pi / 2 * (1 + np.clip(z.centers / 2, -1, 1))
            waves = (z.times(np.cos(wave * phases) / wave) for wave in range(1, (_WAVES if dimensions == 1 else 1) + 1))
            self._add([number for wave in waves for number in self._stored(wave)], _ONE, _ONE, 0.34, main=True)
            # The actions may do more or less than the source says.
            effects = _DEVIATIONS * z.action_effects(by_state)
            if (size := np.sqrt(np.mean(effects[active] ** 2))) > 1e-4:
                steering = self._stored(z.times(np.tanh(effects / size / 2)))
                self._add(steering, _ONE, _ONE, 0.9 * min(size, 1) ** 2, main=True)
        self.moves_are_local = bool(dimensions and np.median(lengths[active]) < _LOCAL * dimensions)
        self._add_by_action(along, 0.22, 0.07)
        self._add_by_action(squared, 0.45, 0.11)
        self._add(unstated, _ONE, _ONE, 0.45, main=True)
        self._add(by_speed, _ONE, _ONE, 0.22)
        self._add(along, self._linear, _ONE, 0.045)
        self._add(squared, self._linear, _ONE, 0.045)
        if len(self.of_action) * dimensions**2 <= 40:
            self._add(along, self._linear, self._each, 0.011)
        for number in along:
            self._add([number], self._smooth[: 2 * _SMOOTH_FUNCTIONS // max(dimensions, 2)], _ONE, 0.11, main=True)

    def _add(
        self, moves: list[int], states: list[int], actions: list[int], variance: float, main: bool = False
    ) -> None:
        if products := list(product(moves, states, actions)):
            self._products += products
            self.terms.append(Term(len(products), variance, main))

    def _add_by_action(self, moves: list[int], common: float, each: float) -> None:
        self._add(moves, _ONE, _ONE, common, main=True)
        self._add(moves, _ONE, self._each, each)
        self._add(moves, _ONE, self._trend, each)

    def _stored(self, direction: Any) -> list[int]:
        """The number of a new direction, given for each entry; none if it is 0 everywhere."""
        if direction.dtype == bool:
            direction = direction * np.int8(round(directions.UNIT))
        elif direction.dtype != np.int8:
            direction = directions.as_bytes(direction)
        if not direction.any():
            return []
        self._directions.append(direction)
        return [len(self._directions) - 1]

    def _tabled(self, table: Floats) -> list[int]:
        """The numbers of new curves, (levels, count)."""
        self._curves.extend(np.pad(table.T, ((0, 0), (0, 1))))
        return list(range(-len(self._curves), table.shape[1] - len(self._curves)))[::-1]


def _numbered(parts: list[Floats]) -> list[list[int]]:
    """Each part's columns, once all stand side by side."""
    ends = np.cumsum([part.shape[1] for part in parts]).tolist()
    return [list(range(end - part.shape[1], end)) for part, end in zip(parts, ends, strict=True)]


def _rough_curves(odds: Floats, mass: Floats, count: int) -> Floats:
    """(levels, at most `count`): the components of an Ornstein–Uhlenbeck process that matter where the `mass` is."""
    knots = np.rint(3 * (odds - odds[0]) + 1e-6).astype(np.int64)
    sizes = np.bincount(knots, mass)
    if not (used := sizes > 0).any():
        return np.empty((len(odds), 0))
    at, roots = np.bincount(knots, mass * odds)[used] / sizes[used], (sizes[used] / sizes.sum()) ** 0.25

    def covariance(points: Floats) -> Floats:
        return np.exp(-np.abs(points[:, None] - at) / 1.5) * roots

    return covariance(odds) @ leading_factor(roots[:, None] * covariance(at), count)
