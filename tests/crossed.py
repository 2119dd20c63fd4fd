"""Seeded small cases that mix the features, as Python arguments and as files, with dense algebra to judge them by."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linprog

import ibe_opt as ibe
from tests.cli.helpers import write_case, write_csv

CRITERIA = (
    {"discount": 0.9},
    {"discount": 0.99},
    {"discount": 1.0},
    {"average": True},
    {"average": True},
    {"discount": 1.0, "horizon": 4},
    {"discount": 0.8, "horizon": 3},
    {"discount": 0.9, "horizon": 1},
)
BLOCKS = {
    "total_variation": ibe.TotalVariation,
    "kullback_leibler": ibe.KullbackLeibler,
    "chi_square": ibe.ChiSquare,
    "density_ratio": ibe.DensityRatio,
    "one_way": ibe.OneWay,
    "monotone": ibe.Monotone,
}
ACTIONS = ("wait", "fix", "swap")
SIDES = (("at_most", 1), ("at_least", -1))


def built(blocks):
    return [BLOCKS[name](**keys) for block in blocks for name, keys in block.items()]


@dataclass(frozen=True)
class Draw:
    """`paid` is `rewards`, `costs` or `objective`. The first axis of each array is the state."""

    kernel: np.ndarray
    truth: np.ndarray
    counts: np.ndarray
    payoffs: np.ndarray
    spend: np.ndarray
    output: np.ndarray
    terminal: np.ndarray
    initial: np.ndarray
    names: np.ndarray
    paid: str
    criterion: dict
    limits: dict
    side_information: list
    ambiguity: list
    nature: str
    estimating: dict
    unlisted_rewards: str

    @property
    def actions(self):
        return list(ACTIONS[: self.kernel.shape[1]])

    @property
    def available(self):
        return self.kernel.any(axis=2)

    @property
    def horizon(self):
        return self.criterion.get("horizon")

    @property
    def sign(self):
        return -1 if self.paid == "costs" else 1

    @property
    def value(self):
        return 2 * np.atleast_3d(self.output) - np.atleast_3d(self.spend) if self.paid == "objective" else self.payoffs

    def reordered(self, order):
        arrays = {name: array[order] for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        return replace(self, **{name: each[..., order] if each.ndim == 3 else each for name, each in arrays.items()})

    def rescaled(self, unit):
        """In another unit. Unless an objective ties them together, the outcomes get its inverse."""
        other = unit if self.paid == "objective" else 1 / unit
        limits = {
            name: {key: figure * (1 if key == "chance" else other) for key, figure in limit.items()}
            for name, limit in self.limits.items()
        }
        outcomes = {"spend": self.spend * other, "output": self.output * other}
        return replace(self, payoffs=self.payoffs * unit, limits=limits, **outcomes)

    def firm_limits(self):
        return {name: {key: limit[key] for key in limit if key != "chance"} for name, limit in self.limits.items()}

    def source(self):
        return ibe.MDP.from_arrays(
            self.kernel,
            **{self.paid: {"output": 2, "spend": -1} if self.paid == "objective" else self.payoffs},
            **self.criterion,
            outcomes={"spend": self.spend, "output": self.output},
            terminal=self.terminal,
            initial=self.initial,
            states=self.names,
            actions=self.actions,
        )

    def fit(self):
        return ibe.estimate(self.source(), self.counts, built(self.side_information), jobs=1, **self.estimating)

    def policy(self, rng):
        """Probabilities: random or not, and with a horizon perhaps changing over it."""
        steps = (self.horizon,) if self.horizon and rng.random() < 0.5 else ()
        weights = (rng.random((*steps, *self.available.shape)) + 0.1) * self.available
        if rng.random() < 0.5:
            weights = 1.0 * (weights == weights.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    def dense(self, mdp=None):
        """(S, A, S), with no move from a terminal state."""
        kernel = self.kernel if mdp is None else mdp.kernel.toarray().reshape(self.kernel.shape)
        return kernel * ~self.terminal[:, None, None]

    def by_pair(self, kernel, payoffs):
        return (kernel * np.atleast_3d(payoffs)).sum(axis=2)

    def course(self, kernel, policy, steps):
        """(steps, S, A): the share that takes each pair."""
        policy = policy if policy.dtype.kind == "f" else np.eye(len(self.actions))[policy]
        present, taken = self.initial, []
        for step in range(steps):
            taken.append((present * ~self.terminal)[:, None] * (policy[step] if policy.ndim == 3 else policy))
            present = np.einsum("sa,sat->t", taken[-1], kernel)
        return np.array(taken)

    def total(self, kernel, policy, payoffs):
        paid, discount = self.by_pair(kernel, payoffs), self.criterion.get("discount")
        if self.horizon:
            return discount ** np.arange(self.horizon) @ (self.course(kernel, policy, self.horizon) * paid).sum((1, 2))
        policy = policy if policy.dtype.kind == "f" else np.eye(len(self.actions))[policy]
        chain, paid = np.einsum("sa,sat->st", policy, kernel), (policy * paid).sum(axis=1)
        if discount is not None:
            return self.initial @ np.linalg.solve(np.eye(len(chain)) - discount * chain, paid)
        chain = (chain + np.diag(1.0 + self.terminal)) / 2
        for _ in range(60):
            chain = chain @ chain
            chain /= chain.sum(axis=1, keepdims=True)
        return self.initial @ chain @ paid

    def optimum(self, kernel, limits):
        """The best value within `limits`, or None, by the textbook LP. Under `average` it is the multichain one."""
        states, actions = self.available.shape
        leaving, arriving = np.eye(states).repeat(actions, axis=1), kernel.reshape(-1, states).T
        if discount := self.criterion.get("discount"):
            steps = self.horizon or 1
            fed = np.eye(steps, k=-1 if self.horizon else 0)
            flows = np.kron(np.eye(steps), leaving) - discount * np.kron(fed, arriving)
            starts, counted = np.kron(np.eye(steps)[0], self.initial), np.ones(steps)
        else:
            balance = leaving * ~self.terminal[:, None] - arriving
            flows = np.block([[balance, 0 * balance], [leaving, balance]])
            starts, counted = np.append(0 * self.initial, self.initial), np.array([1, 0])

        def row(payoffs):
            return np.kron(counted, self.by_pair(kernel, payoffs).ravel())

        sides = [(name, sign, limit[side]) for name, limit in limits.items() for side, sign in SIDES if side in limit]
        found = linprog(
            -self.sign * row(self.value),
            np.reshape([sign * row(getattr(self, name)) for name, sign, _ in sides], (-1, flows.shape[1])),
            np.array([sign * bound for _, sign, bound in sides]),
            flows,
            starts,
            [(0, None if is_open else 0) for is_open in np.tile(self.available.ravel(), len(counted))],
        )
        assert found.status in (0, 2), found.message
        return None if found.status else -self.sign * found.fun

    def write_policy(self, path, policy):
        rows = [(*at[:-2], self.names[at[-2]], ACTIONS[at[-1]], policy[*at]) for at in np.argwhere(policy)]
        return write_csv(path, "step," * (policy.ndim == 3) + "state,action,probability", rows)

    def write(self, folder, **keys):
        """The case's path. `keys` replace its own."""

        def table(name, column, array, listed):
            labels = (self.names, ACTIONS, self.names)
            rows = [(*(each[i] for each, i in zip(labels, at, strict=False)), array[*at]) for at in np.argwhere(listed)]
            return write_csv(folder / name, f"state,action,{'next_state,' * (array.ndim == 3)}{column}", rows).name

        def payoffs(column, array):
            listed = self.available & ~self.terminal[:, None]
            return table(f"{column}.csv", column, array, np.broadcast_to(listed.T, array.T.shape).T)

        case = {
            "source": table("source.csv", "probability", self.kernel, self.dense()),
            "truth": table("truth.csv", "probability", self.truth, self.truth * ~self.terminal[:, None, None]),
            "target": {"log": table("log.csv", "count", self.counts, self.counts)} if self.counts.any() else None,
            "outcomes": [payoffs("spend", self.spend), payoffs("output", self.output)],
            self.paid: {"output": 2, "spend": -1}
            if self.paid == "objective"
            else payoffs(self.paid[:-1], self.payoffs),
            "terminal": self.names[self.terminal].tolist(),
            "initial": dict(zip(self.names.tolist(), self.initial.tolist(), strict=True)),
            "side_information": self.side_information,
            "unlisted_rewards": self.unlisted_rewards,
        }
        return write_case(folder, **(case | self.criterion | self.estimating | keys))


def draw(seed, endless=False):
    """`endless` is at discount 1, where some policies may never end."""
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(2, 7), rng.choice([1, 2, 2, 2, 3, 3])
    shape, criterion = (states, actions, states), {"discount": 1.0} if endless else CRITERIA[seed % len(CRITERIA)]
    must_end = criterion == {"discount": 1}
    terminal = np.arange(states) < (must_end or rng.random() < 0.3)
    kernel = rng.random(shape) * (rng.random(shape) < rng.choice([0.25, 0.6]))
    kernel += np.eye(states)[rng.integers(states, size=shape[:2])] * ~kernel.any(axis=2, keepdims=True)
    kernel[..., 0] += 0.3 * (must_end and not endless)
    kernel[-1, 0, 0] += 0.3 * terminal[0]
    kernel[terminal] = np.eye(states)[0]
    truth = (rng.random(shape) + 0.2) * ((kernel > 0) | (rng.random() < 0.2))
    available = (rng.random(shape[:2]) < 0.8) | (np.arange(actions) == 0) | (np.arange(states) == states - 1)[:, None]
    kernel, truth = (each / each.sum(axis=2, keepdims=True) for each in (kernel, truth))
    initial = (rng.random(states) < 0.6) * rng.random(states) + np.eye(states)[-1]
    names = np.array([f"s{state}" for state in range(states)])

    def payoffs(least):
        figures = rng.uniform(least, 3, shape if rng.random() < 0.3 else shape[:2])
        # Whole numbers make ties and zeros.
        figures = figures.round(rng.choice([0, 3]))
        return figures * (rng.random(figures.shape) < 0.5) if endless else figures

    def ball(by_state):
        kind = str(rng.choice(["total_variation", "total_variation", "kullback_leibler", "chi_square"]))
        return {kind: {"radius": float(rng.choice([0.05, 0.2]))} | ({"per": "state"} if by_state else {})}

    ratio = {"density_ratio": {"bound": 2}}
    one_way, monotone = ({kind: {"order": names[-2:].tolist()}} for kind in ("one_way", "monotone"))
    case = Draw(
        kernel=kernel * available[..., None],
        truth=truth * available[..., None],
        counts=rng.multinomial(rng.choice([0, 3, 30], shape[:2]) * available * ~terminal[:, None], truth),
        payoffs=payoffs(-2),
        spend=payoffs(0),
        output=payoffs(rng.choice([-1, 0])),
        terminal=terminal,
        initial=initial / initial.sum(),
        names=names,
        paid=str(rng.choice(["rewards", "costs", "objective"])),
        criterion=criterion,
        limits={},
        side_information=[[], [], [], [ball(False)], [ball(False)], [ratio], [one_way], [monotone]][rng.integers(8)],
        ambiguity=[[ball(False)], [ball(True)], [ball(False), ratio], [ball(True), ratio]][
            rng.choice([0, 0, 1, 1, 2, 3])
        ],
        nature=str(rng.choice(["worst", "worst", "best"])),
        estimating={
            "impossible": str(rng.choice(["drop", "drop", "error"])),
            "smoothing": float(rng.choice([0, 0, 0.05])),
        },
        unlisted_rewards=str(rng.choice(["pair", "next_state", "worst"])),
    )
    # Near what some policy attains, so that limits often bind and are sometimes out of reach.
    policy, limits, ending = case.policy(rng), {}, replace(case, criterion={"discount": 0.9}) if endless else case
    for name, side in [[("spend", 0)], [("spend", 0)], [("output", 1)], [("spend", 0), ("output", 1)]][rng.integers(4)]:
        total = ending.total(case.dense(), policy, getattr(case, name)) + SIDES[side][1] * rng.uniform(-0.1, 0.3)
        limits[name] = {SIDES[side][0]: float(total)} | ({"chance": 0.8} if rng.random() < 0.4 else {})
    return replace(case, limits=limits)
