"""From a document to a `Case`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.case import blocks, messages, schema, sources
from ibe_opt.case.document import CaseError, plain
from ibe_opt.case.fields import TableFile
from ibe_opt.case.forbidden import blocks_forbid
from ibe_opt.case.inputs import Inputs
from ibe_opt.case.model import Case, Solvers
from ibe_opt.case.overrides import BLOCK_LISTS
from ibe_opt.case.plugins import known_blocks
from ibe_opt.case.sources import Described
from ibe_opt.case.stages import Blocked, Stages, stage
from ibe_opt.data import alignment, outcome_tables, reward_layers, state_tables
from ibe_opt.data.expected_counts import ExpectedCounts
from ibe_opt.data.logs import Log, counted
from ibe_opt.data.panels import Panel, panel_log
from ibe_opt.data.parsed_model import ParsedModel
from ibe_opt.data.policies import read_policy
from ibe_opt.data.reward_layers import RewardTable
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.models.blocks import Interval
from ibe_opt.models.side_information import Blocks
from ibe_opt.parts.logged import carrying
from ibe_opt.parts.outcome_limits import as_limits
from ibe_opt.parts.outcomes import as_objective
from ibe_opt.parts.rewards import Unlisted
from ibe_opt.policy import ALL, as_probabilities


class Builder(Stages):
    """Each stage reads one part of the case, and is skipped if a part that it needs is wrong."""

    def __init__(self, document: Mapping[str, Any], folder: Path, plugins: tuple[Path, ...]) -> None:
        super().__init__(document)
        self.plugins = plugins
        self.inputs = Inputs(folder, list(plugins))
        self.keys = self._checked_keys()
        self.forbidden: csr_array | None = None

    def build(self) -> Case:
        for part in (
            "entries",
            "intervals",
            "models",
            "reward_table",
            "outcome_tables",
            "objective",
            "limits",
            "features",
            "log",
            "truth",
            "baseline",
            "solvers",
            "bare_case",
        ):
            with self.reporting():
                getattr(self, part)
        built: dict[str, list[Any]] = {name: [] for name in BLOCK_LISTS}
        with self.reporting():
            for name, entry in self.entries:
                with self.reporting():
                    built[name].append(blocks.build_block(entry, self._case_for(entry), self.inputs))
        if not self.problems:
            with self.reporting("target"):
                self._infer_within(tuple(built["side_information"]))
        if self.problems:
            # The source's rows can be checked even if the log or the rewards are wrong.
            with self.reporting():
                _ = self.outline
            raise CaseError(dict.fromkeys(self.problems))
        return replace(
            self.bare_case,
            side_information=tuple(built["side_information"]),
            ambiguity=(*self.intervals, *built["ambiguity"]),
            nature=self.keys.nature or ("both" if self.intervals else "worst"),
            solver=self.solvers,
            notes=tuple(dict.fromkeys([*self.bare_case.notes, *self.inputs.notes])),
            inputs=tuple(dict.fromkeys(self.inputs.files)),
        )

    def _infer_within(self, side_information: Blocks) -> None:
        """Infer a panel's unobserved steps again if any makes a move that the blocks rule out."""
        case = self.bare_case
        if not side_information or not isinstance(case.counts, ExpectedCounts):
            return
        self.forbidden = blocks_forbid(case, side_information)
        if self.forbidden is not None:
            self.redo("log", "source", "bare_case")

    def _case_for(self, entry: blocks.Entry) -> Case:
        """What a block is built from. Its labels can be checked even if the log or the rewards are wrong."""
        try:
            return self.bare_case
        except Blocked:
            if entry.oracle:
                raise
            return self.outline

    @stage("source", "environment")
    def outline(self) -> Case:
        source = MDP.from_parsed(replace(self.frame, rewards=None), 0.0)
        return Case(source, features=self.features[0], feature_names=self.features[1])

    def _checked_keys(self) -> schema.CaseFile:
        """The keys, without those that are wrong."""
        found: list[messages.Mistake] = []
        try:
            keys = schema.CaseFile.model_validate(self.document)
        except ValidationError as error:
            found += messages.mistakes(error, self.document)
            self.broken.update(mistake.key for mistake in found)
            usable = (set(schema.CaseFile.model_fields) - self.broken) & set(self.document)
            keys = schema.CaseFile.model_validate({key: self.document[key] for key in usable})
        for key, message in schema.conflicts({**self.document, **dict.fromkeys(self.broken, True)}):
            found.append(messages.Mistake(key, f"{messages.place_of(self.document, [key])}: {message}"))
            self.broken.add(key)
        self.problems += [mistake.message for mistake in found]
        if self.broken & {"discount", "discount_rate", "average"}:
            # The other mistakes can be found at any discount.
            return keys.model_copy(update={"discount": 0.5, "average": False})
        return keys

    @stage()
    def entries(self) -> list[tuple[str, blocks.Entry]]:
        known, parsed = known_blocks(self.plugins), []
        for name in BLOCK_LISTS:
            for given in getattr(self.keys, name):
                with self.reporting():
                    entry = blocks.parse_entry(given, known, messages.place_of(self.document, [name]))
                    if name == "ambiguity":
                        blocks.check_ambiguity(entry)
                    else:
                        blocks.check_side_information(entry)
                    parsed.append((name, entry))
        return parsed

    @stage("initial", needs=("terminal",))
    def setting(self) -> sources.Setting:
        initial = self.keys.initial
        if isinstance(initial, TableFile):
            initial = self.inputs.read(state_tables.read_initial, initial)
        elif isinstance(initial, str) and initial != "uniform":
            initial = {initial: 1.0}
        if isinstance(initial, dict) and 1e-9 < abs(sum(initial.values()) - 1) < 0.02:
            self.inputs.notes.append(f"`initial` totals {sum(initial.values()):.6g}, and was rescaled to total 1.")
        return sources.Setting(self.keys.discount_factor, self.keys.horizon, initial, self.keys.terminal)

    @stage("source", "environment")
    def given_source(self) -> tuple[Described, Described | None]:
        """The source, and the truth if it comes with it."""
        if self.keys.source is not None:
            return sources.read_model(self.keys.source, self.setting, self.inputs), None
        if self.keys.environment is None:
            raise Blocked
        return sources.read_environment(self.keys.environment, self.setting)

    @stage("truth")
    def given_truth(self) -> Described | None:
        source, truth = self.given_source
        if self.keys.truth is None:
            return truth
        truth = sources.read_model(self.keys.truth, self.setting, self.inputs, like=source)
        if truth.bounds is not None:
            raise InputError("It has intervals for probabilities, and the truth is one model. Give one within them.")
        return truth

    @stage("truth")
    def models(self) -> tuple[ParsedModel, ParsedModel | None]:
        """The source and the truth, on the same states and actions."""
        source, truth = self.given_source[0].parsed, self.given_truth
        return (source, None) if truth is None else alignment.aligned(source, truth.parsed)

    @property
    def frame(self) -> ParsedModel:
        """The source before its rewards are settled, even if the truth is wrong."""
        try:
            return self.models[0]
        except Blocked:
            return self.given_source[0].parsed

    @stage("rewards", "costs")
    def reward_table(self) -> RewardTable | None:
        given, name = (self.keys.rewards, "reward") if self.keys.costs is None else (self.keys.costs, "cost")
        return None if given is None else self.inputs.read(reward_layers.read_reward_table, given, self.frame, name)

    @stage("outcomes")
    def outcome_tables(self) -> dict[str, RewardTable]:
        found: dict[str, RewardTable] = {}
        for file in self.keys.outcomes or ():
            for name, table in self.inputs.read(outcome_tables.read_outcomes, file, self.frame).items():
                if found.setdefault(name, table) is not table:
                    raise InputError(f"{found[name].name} and {table.name} both have a column `{name}`. Rename one.")
        return found

    @stage("objective")
    def objective(self) -> dict[str, float] | None:
        given = self.keys.objective
        return None if given is None else as_objective(given, self.outcome_tables)

    @stage("limits")
    def limits(self) -> dict[str, dict[str, float]]:
        given = {name: limit.model_dump(exclude_none=True) for name, limit in self.keys.limits.items()}
        if given:
            as_limits(given, self.outcome_tables)
        return given

    @stage("states")
    def features(self) -> tuple[Floats | None, tuple[str, ...]]:
        if self.keys.states is not None:
            return self.inputs.read(state_tables.read_features, self.keys.states, self.frame.states)
        source = self.given_source[0]
        if source.features is None:
            return None, ()
        return state_tables.padded(source.features, self.frame.states, self.inputs.notes), source.feature_names

    @stage("truth", "environment", needs=("horizon", "support", "unlisted_rewards"))
    def truth(self) -> MDP | None:
        source, truth = self.models
        if truth is None:
            return None
        if self.objective:
            return self._model(truth)
        if truth.rewards is None:
            simulated = self.keys.target is not None and self.keys.target.simulate is not None
            rewarded = self._rewarded(source, None if simulated else self.log, truth.kernel)
            if rewarded.rewards is not None:
                self.inputs.notes.append("The truth states no rewards, so it is scored with the source's.")
            truth = replace(truth, rewards=rewarded.rewards, minimises=rewarded.minimises)
        else:
            truth = reward_layers.with_rewards(truth, unlisted=self._unlisted(self.keys.truth))
            if self.reward_table is not None:
                self.inputs.notes.append("The case's rewards or costs replace the source's; the truth keeps its own.")
        return self._model(truth)

    @stage("target")
    def panel(self) -> Panel | None:
        target = self.keys.target
        if target is None or target.panel is None:
            return None
        return sources.read_visits(target, self.inputs, self.frame, [], self.given_source[0].step)

    @stage("target")
    def log(self) -> Log | None:
        target = self.keys.target
        if target is None:
            return None
        if self.panel is not None:
            drop = self.keys.impossible == "drop"
            return panel_log(self.panel, self.frame, self.keys.method, self.keys.support, self.forbidden, drop)
        if target.simulate is None:
            return counted(sources.read_log(target, self.inputs), self.frame)
        from ibe_opt.environments.simulate import simulate_counts

        if (truth := self.truth) is None:
            raise InputError("`simulate` draws from the true target. Add `truth`, or give a `log`.")
        sizes = dict(target.simulate)
        if sizes["policy"] is not None:
            sizes["policy"] = self.inputs.read(read_policy, sizes["policy"], truth)
        rewarded = (self.models[1] or self.frame).rewards is not None
        counts = simulate_counts(truth, np.random.default_rng(self.keys.seed), rewards=rewarded, **sizes)
        return Log(counts, counts.rewards)

    def _model(self, parsed: ParsedModel, *moves: csr_array | None) -> MDP:
        """`moves` are those beyond the model's own that need outcomes."""
        keys, tables, wanted = self.keys, self.outcome_tables, [part for part in moves if part is not None]
        outcomes = outcome_tables.spelt_out(tables, parsed, wanted, keys.support, self._unlisted(keys.source))
        discount = None if keys.average else keys.discount_factor
        return MDP.from_parsed(parsed, discount, keys.horizon, keys.average, outcomes or None, self.objective)

    @stage("source")
    def intervals(self) -> Blocks:
        """The ambiguity that an interval model brings with it."""
        if (bounds := self.given_source[0].bounds) is None:
            return ()
        if self.keys.target is not None or self.keys.truth is not None:
            raise InputError(
                "It has intervals for probabilities, and beside a `target` or a `truth` the source must be one model. "
                "Give one within them, and the intervals as an `interval` block in `side_information` if they hold "
                "for the target."
            )
        return (Interval(*bounds),)

    def _unlisted(self, model: schema.Model | None) -> Unlisted | None:
        return (model and model.unlisted_rewards) or self.keys.unlisted_rewards

    def _rewarded(self, source: ParsedModel, log: Log | None, also: Any) -> ParsedModel:
        unlisted = self._unlisted(self.keys.source)
        return reward_layers.with_rewards(source, self.reward_table, log, self.keys.support, also, unlisted)

    @stage("source", "environment", needs=("horizon", "support", "unlisted_rewards"))
    def source(self) -> MDP:
        log, truth = self.log, self.models[1]
        also = truth.kernel if truth is not None and self.oracle else None
        parsed = self.frame if self.objective else self._rewarded(self.frame, log, also)
        source = self._model(parsed, log and log.counts, also)
        is_logged = log and log.rewards and self.keys.target and not self.keys.target.simulate
        if source.objective and (parsed.rewards is not None or is_logged):
            self.inputs.notes.append("`objective` replaces the rewards or costs that the source or the log states.")
        if source.outcomes and source.rewards.are_absent and source.n_actions > 1:
            example = f"objective: {{{next(iter(source.outcomes))}: -1}}"
            raise InputError(f"Nothing says which outcomes to seek. Add their weights, as in `{example}` to minimise.")
        # A move that will be left out needs no reward.
        if log is not None and self.keys.impossible == "error":
            source.with_kernel(entries.widened(source.kernel, log.counts)).check_rewards()
        if self.keys.support == "all" and (source.outcomes or not source.rewards.depend_on_pair_alone):
            source.on_support("all").check_rewards()
        return source

    @property
    def oracle(self) -> bool:
        return any(entry.oracle for _, entry in self.entries)

    @stage("baseline")
    def baseline(self) -> Floats | None:
        given = self.keys.baseline
        if given is not None and given.table.startswith(ALL):
            return as_probabilities(self.source, given.table)
        return None if given is None else self.inputs.read(read_policy, given, self.source)

    @stage("solver")
    def solvers(self) -> Solvers:
        keys = self.keys.solver
        options = (plain(self.inputs.solver_options(given)) for given in (keys.ipopt_options, keys.highs_options))
        return Solvers(tuple(keys.estimate), tuple(keys.plan), *options)

    @stage()
    def bare_case(self) -> Case:
        """The case without its blocks, which are built from it."""
        keys, source, truth, log = self.keys, self.source, self.truth, self.log
        notes = [*source.notes, *(log.notes if log else ())]
        if truth is not None:
            truth = replace(truth, minimises=source.minimises)
            notes += [f"Truth: {note}" for note in truth.notes if note not in notes]
            notes += alignment.remarks(source, truth)
            if self.oracle:
                from ibe_opt.estimation.oracle import with_truths_successors

                source = with_truths_successors(source, truth)
        steps = [part.step for part in (self.panel, self.given_source[0], self.given_truth) if part and part.step]
        if keys.discount_rate and steps and (years := steps[0].years) and abs(years - 1) > 0.1:
            notes.append(
                f"`discount_rate` is for one step of {steps[0]}. For a yearly rate of that size, write "
                f"`discount: {keys.discount_factor**years:.10g}` in its place."
            )
        simulated = self.given_truth and self.given_truth.discretised
        shared = ("method", "support", "unseen", "smoothing", "confidence", "tolerance", "seed", "rollouts")
        return Case(
            source=source,
            counts=carrying(log.counts, source.rewards.origin.logged) if log else None,
            truth=truth,
            oracle=self.oracle,
            impossible=keys.impossible,
            features=self.features[0],
            feature_names=self.features[1],
            grid=self.given_source[0].grid,
            notes=tuple(notes),
            settings=plain(keys),
            folder=self.inputs.folder,
            plugins=self.plugins,
            simulator=simulated.simulator if simulated else None,
            step=str(steps[0]) if steps else None,
            baseline=self.baseline,
            caution=keys.caution,
            draws=keys.draws,
            limits=self.limits,
            source_samples=self.frame.samples if log is None and truth is None else None,
            **{name: getattr(keys, name) for name in shared},
        )
