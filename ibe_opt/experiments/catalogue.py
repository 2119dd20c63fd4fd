"""From an entry of `methods` to a `Method`: built in, a block as side information, or from a plugin."""

import dataclasses
import hashlib
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model

from ibe_opt.case import messages
from ibe_opt.case.blocks import parse_entry
from ibe_opt.case.document import CaseError, Placed, plain
from ibe_opt.case.fields import Section
from ibe_opt.case.inputs import Inputs
from ibe_opt.case.plugins import find_block, known_blocks, plugin_module
from ibe_opt.case.schema import CaseFile
from ibe_opt.errors import InputError, suggestion
from ibe_opt.experiments import baselines, safe_improvement
from ibe_opt.experiments.estimators import Estimator
from ibe_opt.experiments.method import Method
from ibe_opt.experiments.schema import Naming
from ibe_opt.models.side_information import SideInformation

BASELINES = (
    baselines.Source,
    baselines.SourceRobust,
    baselines.Fqi,
    baselines.Iwfqi,
    baselines.Igdf,
    baselines.QLearning,
    safe_improvement.Spibb,
    safe_improvement.DirichletShrinkage,
)
# The keys of a case that the method `case` may replace.
ESTIMATION_KEYS = ("method", "unseen", "smoothing", "support", "side_information")

_MLE = {"method": "mle", "unseen": "source"}
_WITHOUT_BLOCKS = {"vanilla": _MLE | {"unseen": "uniform"}, "vanilla_source": _MLE, "pooled": {"method": "pooled"}}
# The paper's methods: a block, and the bound that it has unless the experiment gives one.
_ORACLES = {
    "total_variation": ("total_variation", {"radius": "oracle"}),
    "wasserstein": ("wasserstein", {"radius": "oracle"}),
    "value_aware_wasserstein": ("value_aware_wasserstein", {"radius": "oracle"}),
    "moment": ("moment", {"bound": "oracle"}),
    "density_global": ("density_ratio", {"bound": "oracle"}),
    "density_local": ("density_ratio", {"bound": "oracle_local"}),
}


@dataclass(frozen=True, eq=False)
class NamedMethod:
    """A method under its label. With `seeds`, it runs on the experiment's first so many."""

    label: str
    method: Method
    seeds: int | None
    place: str


class Catalogue:
    """The names that `methods` may use. Of `plugins`, those in `block_plugins` define blocks."""

    def __init__(self, plugins: Iterable[Path], classes: Iterable[type[Method]] = ()) -> None:
        self.block_plugins: list[Path] = []
        self._classes: dict[str, type[Method]] = {
            cls.method_name(): cls for cls in (*BASELINES, safe_improvement.Decide)
        }
        self._namespaces: dict[type[Method], dict[str, Any]] = {}
        for path in plugins:
            namespace = vars(plugin_module(path))
            methods = _subclasses(namespace, Method)
            self._namespaces |= dict.fromkeys(methods, namespace)
            if _subclasses(namespace, SideInformation):
                self.block_plugins.append(path)
            elif not methods:
                raise InputError(f"{path} defines nothing to run. Subclass ibe_opt.Method or ibe_opt.SideInformation.")
        self._blocks = known_blocks(self.block_plugins)
        for cls in dict.fromkeys([*self._namespaces, *classes]):
            if not (inspect.isclass(cls) and issubclass(cls, Method)) or inspect.isabstract(cls):
                raise InputError(f"{cls!r} is no method. Give a subclass of ibe_opt.Method that has `fit`.")
            # A user's method wins over a built-in class or block, so that adding one of ours breaks no plugin.
            taken = self._classes.get(cls.method_name()) or self._blocks.get(cls.method_name())
            if cls.method_name() in self.names and not (taken and taken.__module__.startswith("ibe_opt.")):
                raise InputError(f"A method or block is already named {cls.method_name()}. Rename {cls.__name__}.")
            self._classes[cls.method_name()] = cls

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(["case", *_WITHOUT_BLOCKS, *_ORACLES, *self._blocks, *self._classes]))

    def named(self, entry: Any, place: str, side_information: Any, inputs: Inputs) -> NamedMethod:
        """`side_information` is the case's, as written. The files that blocks read are added to `inputs`."""
        place = getattr(entry, "place", "") or place
        name, given = split_entry(entry, place)
        common = {key: given[key] for key in Naming.model_fields if key in given}
        naming = _validated(Naming, Placed(common, place, given.places), place, name)
        keys = Placed({key: value for key, value in given.items() if key not in common}, place, given.places)
        method = self._method(name, keys, place, side_information, inputs)
        return NamedMethod(naming.label or name, method, naming.seeds, place)

    def _method(self, name: str, keys: Placed, place: str, side_information: Any, inputs: Inputs) -> Method:
        if name in self._classes:
            return self._instance(self._classes[name], keys, place)
        if name in _WITHOUT_BLOCKS:
            _validated(Naming, keys, place, name)
            return Estimator(_WITHOUT_BLOCKS[name])
        if name == "case":
            checked = _validated(_case_keys(), keys, place, name)
            settings = {key: getattr(checked, key) for key in checked.model_fields_set}
            blocks = settings.pop("side_information", side_information) or []
            listed = blocks if isinstance(blocks, list | tuple) else [blocks]
            return Estimator(settings, [parse_entry(block, self._blocks, place) for block in listed], inputs)
        block, bound = _ORACLES.get(name, (name, {}))
        try:
            find_block(block, self._blocks)
        except InputError:
            raise InputError(
                f"{place}: `{name}` is not a known method. {suggestion(name, self.names)} "
                "For a method or block of your own, pass its file with `--plugin`."
            ) from None
        entry = {block: Placed(bound | keys, place, keys.places)}
        return Estimator(_MLE, [parse_entry(entry, self._blocks, place)], inputs)

    def _instance(self, cls: type[Method], keys: Placed, place: str) -> Method:
        try:
            hints = get_type_hints(cls, localns=self._namespaces.get(cls), include_extras=True)
        except NameError:
            hints = {}
        # The class supplies its own defaults, and an alias lets it use names that pydantic keeps.
        fields: dict[str, Any] = {
            f"argument_{name}": (hints.get(name, Any), Field(... if known.default is known.empty else None, alias=name))
            for name, known in inspect.signature(cls).parameters.items()
        }
        schema = create_model(cls.__name__, __base__=_Arguments, **fields)
        checked = _validated(schema, keys, place, cls.method_name())
        try:
            return cls(**{key.removeprefix("argument_"): getattr(checked, key) for key in checked.model_fields_set})
        except (TypeError, ValueError) as error:
            raise InputError(f"{place}, {cls.method_name()}: {error}") from error


class _Arguments(Naming):
    model_config = ConfigDict(arbitrary_types_allowed=True)


def split_entry(entry: Any, place: str) -> tuple[str, Placed]:
    """A method's name and its keys."""
    entry = {entry: None} if isinstance(entry, str) else entry
    if not isinstance(entry, Mapping) or len(entry) != 1 or not isinstance(next(iter(entry.values())), Mapping | None):
        raise InputError(
            f"{place}: each method is a name, or one name with its keys inside, as in `- igdf: {{keep: 0.25}}`. "
            "Start each with a dash, and indent its keys further than its name."
        )
    ((name, keys),) = entry.items()
    return str(name), Placed(keys or {})


def described(method: Method) -> dict[str, Any]:
    """A method's own fields, as plain data."""
    if isinstance(method, Estimator):
        blocks = [{entry.cls.block_name(): entry.keys} for entry in method.entries]
        return plain({**method.settings, **({"side_information": blocks} if blocks else {})})
    return plain({field.name: getattr(method, field.name) for field in dataclasses.fields(method) if field.repr})


def fingerprint(cls: type[Method]) -> str:
    """Changes with a class's defaults and code. It needs no source file, which a notebook's class lacks."""

    def instructions(code: Any) -> Any:
        if not inspect.iscode(code):
            return sorted(map(repr, code)) if isinstance(code, frozenset) else code
        return code.co_code, code.co_names, [instructions(constant) for constant in code.co_consts]

    parts = [instructions(function.__code__) for _, function in inspect.getmembers(cls, inspect.isfunction)]
    defaults = [field.default for field in dataclasses.fields(cls) if field.default is not dataclasses.MISSING]
    return hashlib.sha256(repr([parts, defaults]).encode()).hexdigest()[:16]


def _subclasses(namespace: Mapping[str, Any], base: type) -> list[Any]:
    """The concrete subclasses in a module, apart from ours."""
    classes = (value for value in namespace.values() if inspect.isclass(value) and issubclass(value, base))
    return [cls for cls in classes if not inspect.isabstract(cls) and not cls.__module__.startswith("ibe_opt.")]


@cache
def _case_keys() -> type[Section]:
    fields: dict[str, Any] = {
        key: (CaseFile.model_fields[key].annotation, CaseFile.model_fields[key]) for key in ESTIMATION_KEYS
    }
    return create_model("case", __base__=Naming, **fields)


def _validated(schema: type[Section], keys: Placed, place: str, name: str) -> Any:
    try:
        return schema.model_validate(keys)
    except ValidationError as error:
        raise CaseError(mistake.message for mistake in messages.mistakes(error, keys, place, [name])) from error
