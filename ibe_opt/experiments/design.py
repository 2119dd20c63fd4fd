"""Reads an experiment file, and everything that it names, into scenarios."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from ibe_opt import limits, progress
from ibe_opt.case import build_case, with_overrides
from ibe_opt.case.document import CaseError, plain
from ibe_opt.case.fields import label_text
from ibe_opt.case.inputs import Inputs
from ibe_opt.case.messages import place_of
from ibe_opt.case.model import Case
from ibe_opt.case.overrides import Overrides
from ibe_opt.case.plugins import Plugins, plugin_paths
from ibe_opt.case.stages import Stages
from ibe_opt.errors import InputError
from ibe_opt.experiments.catalogue import BASELINES, Catalogue, NamedMethod, described, fingerprint
from ibe_opt.experiments.document import Written, method_key, read_experiment
from ibe_opt.experiments.estimators import Estimator
from ibe_opt.experiments.information import TrueRow
from ibe_opt.experiments.method import Method
from ibe_opt.experiments.provenance import unstated
from ibe_opt.experiments.safe_improvement import Decide
from ibe_opt.experiments.sampling import GIVE_DATA, sampler_for
from ibe_opt.experiments.scenario import PreparedMethod, Scenario, Setup
from ibe_opt.experiments.schema import ExperimentFile
from ibe_opt.experiments.scoring import references, source_policy

# Keys that only change how results are shown, or that are already applied to the case.
_LEFT_OUT = ("title", "figures", "fisher", "case", "set")


@dataclass(frozen=True, eq=False)
class Design:
    """An experiment, checked and ready to run.

    Attributes
    ----------
    configuration
        Everything that decides the results, as plain data. With `inputs`, it is what a resumed run must match.
    """

    title: str
    keys: ExperimentFile
    scenarios: Sequence[Scenario]
    configuration: Mapping[str, Any]
    inputs: Sequence[Path]
    notes: Sequence[str]
    true_row: TrueRow | None

    @property
    def defaults(self) -> list[str]:
        """The keys of `configuration` that the experiment does not state."""
        return [key for key in unstated(self.keys) if key.partition(".")[0] not in _LEFT_OUT]

    @property
    def setup(self) -> Setup:
        """The first scenario's, which stands for all in titles and units."""
        return self.scenarios[0].setup

    @property
    def varied(self) -> list[str]:
        """The columns of the varied keys."""
        return list(self.scenarios[0].varied)

    @property
    def swept(self) -> list[str]:
        """The columns, apart from `samples`, that take several values."""
        # A radius that follows from the varied keys is no dimension of its own.
        varied = [column for column in self.varied if len({each.varied[column] for each in self.scenarios}) > 1]
        return varied + ["radius"] * (len(self.setup.references) > 1)

    @property
    def is_sensitivity(self) -> bool:
        """Whether a key is varied without a truth, so that each value is also solved on the whole log."""
        return bool(self.swept) and all(scenario.setup.case.truth is None for scenario in self.scenarios)

    @property
    def methods(self) -> dict[str, PreparedMethod]:
        """By label; where a label is an oracle in some scenarios only, one of those."""
        listed = [each for scenario in self.scenarios for each in scenario.methods]
        first = {each.label: each for each in self.scenarios[0].methods}
        return first | {each.label: each for each in listed if each.label not in first or each.oracle}


def load_design(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    *,
    set: Overrides = (),
    plugin: Plugins = (),
    methods: Iterable[type[Method]] = (),
) -> Design:
    """Check an experiment, read its files, and do the work that its runs share, such as the oracles."""
    written, plugins, classes = read_experiment(experiment, set), plugin_paths(plugin), list(methods)
    keys = written.keys
    combinations = math.prod(map(len, keys.vary.values()))
    limits.check_size("Combinations of `vary`", combinations, limits.MAX_SCENARIOS, "Vary fewer values.")
    sizes = (keys.samples.sizes if keys.samples else [0], keys.radii or [0], keys.seed_list, keys.methods)
    limits.check_size("Runs", combinations * math.prod(map(len, sizes)), limits.MAX_RUNS, "Split the experiment.")
    builder = _ScenarioBuilder(written, Catalogue(plugins, classes))
    scenarios = []
    with progress.task("Preparing", combinations) as advance:
        for values in product(*keys.vary.values()):
            scenarios.append(builder.scenario(dict(zip(keys.vary, values, strict=True))))
            advance(1)
    decisive = {key: value for key, value in plain(keys).items() if key not in _LEFT_OUT}
    configuration = plain(decisive | {"seeds": keys.seed_list, "case": written.case})
    # The order of the varied keys is that of the tasks.
    configuration["vary"] = list(configuration["vary"].items())
    configuration["code"] = {cls.method_name(): fingerprint(cls) for cls in classes}
    try:
        true_row = None if keys.fisher is None else TrueRow.of(scenarios[0].setup.case, keys.fisher)
    except InputError as error:
        raise InputError(f"{place_of(written.document, ['fisher'])}: {error}") from error
    files, notes = [*plugins, *builder.inputs.files], list(dict.fromkeys(builder.inputs.notes))
    return Design(written.title, keys, scenarios, configuration, files, notes, true_row)


class _ScenarioBuilder:
    """Scenarios that differ only in methods or side information share a setup, and equal methods their oracles."""

    def __init__(self, written: Written, catalogue: Catalogue) -> None:
        self.written, self.catalogue = written, catalogue
        self.inputs = Inputs(written.case_folder)
        self._setups: dict[str, Setup] = {}
        self._prepared: dict[tuple[int, str], Method] = {}

    def scenario(self, values: Mapping[str, Any]) -> Scenario:
        written, document, case = self.written, self.written.document, self.written.case
        try:
            for key, value in values.items():
                if key.startswith("methods."):
                    document = with_overrides(document, {method_key(document, key): value})
                else:
                    case = with_overrides(case, {key: value})
            found = Stages(document)
            listed = self._named_methods(found, document["methods"], case.get("side_information"))
            with found.reporting():
                setup = self._setup(case)
            prepared = []
            for named in () if found.problems else listed:
                with found.reporting():
                    prepared.append(self._prepare(named, setup))
            if found.problems:
                raise CaseError(dict.fromkeys(found.problems))
        except InputError as error:
            # `vary` makes its changes as `--set` does, and is the place to correct them.
            problems = error.problems
            for key in values:
                place = f"{place_of(written.document, ['vary', key])}, vary {key}"
                problems = [problem.replace(f"--set {key}", place) for problem in problems]
            raise CaseError(problems) from error
        return Scenario(
            {_column(key): _cell(value, written.keys.vary[key]) for key, value in values.items()}, setup, prepared
        )

    def _named_methods(self, found: Stages, methods: Sequence[Any], side_information: Any) -> list[NamedMethod]:
        listed: dict[str, NamedMethod] = {}
        for entry in methods:
            with found.reporting():
                named = self.catalogue.named(
                    entry, place_of(found.document, ["methods"]), side_information, self.inputs
                )
                if listed.setdefault(named.label, named) is not named:
                    raise InputError(f"{named.place}: two methods are called {named.label}. Give one a `label`.")
        return list(listed.values())

    def _setup(self, document: Mapping[str, Any]) -> Setup:
        # The blocks decide which moves a panel's unobserved steps may make.
        target = document.get("target")
        removed = {} if isinstance(target, Mapping) and target.get("panel") else {"side_information": None}
        name, keys = json.dumps({**document, **removed}, default=str), self.written.keys
        if name not in self._setups:
            case = build_case(document, self.written.case_folder, set=removed, plugin=self.catalogue.block_plugins)
            case = replace(case, side_information=())
            self.inputs.files.extend(case.inputs)
            self.inputs.notes.extend(case.notes)
            try:
                if case.nature != "worst":
                    raise InputError("An experiment's radii are worst cases. Remove the case's `nature` or intervals.")
                sampler, scales = sampler_for(case, keys.samples, keys.holdout), references(case, keys.radii)
                has_data = case.counts is not None or case.truth is not None
                if not (has_data or keys.vary or keys.radii):
                    raise InputError(f"An experiment needs data, or a key to `vary`. {GIVE_DATA}.")
            except InputError as error:
                raise InputError(f"{place_of(self.written.document, [])}: {error}") from error
            bare = replace(case, counts=None, simulator=None)
            self._setups[name] = Setup(bare, sampler, scales, source_policy(case), has_data)
        return self._setups[name]

    def _prepare(self, named: NamedMethod, setup: Setup) -> PreparedMethod:
        method, case = named.method, setup.case
        if method.oracle and case.truth is None:
            raise InputError(
                f"{named.place}: {named.label} is an oracle: it reads the true target, which this case lacks. "
                "Add `truth`, give the method its radius or bound as a number, or leave it out."
            )
        if not setup.has_data and method.uses_data:
            raise InputError(f"{named.place}: {named.label} needs data. {GIVE_DATA}, or leave `methods` out.")
        settings = described(method)
        name = (id(setup), f"{type(method)} {named.label} {settings}")
        if name not in self._prepared:
            prepared = self._prepared[name] = method.prepare(_as_seen_by(method, setup))
            if not isinstance(prepared, Method):
                raise InputError(f"{named.place}, {named.label}: `prepare` must return a Method, such as `self`.")
            for reference in setup.references:
                prepared.ambiguity(reference.ambiguity)
        is_ours = type(method) in (Estimator, Decide)
        kind: Any = "baseline" if type(method) in BASELINES else "estimator" if is_ours else "custom"
        seeds = frozenset(self.written.keys.seed_list[: named.seeds])
        return PreparedMethod(named.label, self._prepared[name], method.oracle, kind, seeds, settings)


def _as_seen_by(method: Method, setup: Setup) -> Case:
    return setup.case if method.oracle else replace(setup.case, truth=None)


def _column(key: str) -> str:
    """The case's `method` is not the results' `method`."""
    return "case.method" if key == "method" else key


def _cell(value: Any, among: Sequence[Any]) -> Any:
    """A varied value as its column holds it: a number if all are, and otherwise text."""
    if all(isinstance(each, int | float) and not isinstance(each, bool) for each in among):
        return plain(value)
    return json.dumps(plain(value)) if isinstance(value, Mapping | list | tuple | None) else label_text(value)
