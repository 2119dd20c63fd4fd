"""An experiment and its case as they are written, after `--set`."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ibe_opt.case import load_document, messages, with_overrides
from ibe_opt.case.document import CaseError, Placed
from ibe_opt.case.fields import label_text
from ibe_opt.case.overrides import Overrides
from ibe_opt.case.schema import CaseFile
from ibe_opt.errors import InputError, suggestion
from ibe_opt.experiments.catalogue import split_entry
from ibe_opt.experiments.schema import ExperimentFile

_SAMPLE_KEYS = ("samples.per_pair", "samples.total", "samples.episodes")
_SIZES = ("target.simulate.per_pair", "target.simulate.total", "target.simulate.episodes")
_DATA = ("target", "truth", "environment")
_WITHOUT_DATA = {"methods": ["source"], "seeds": 1}


@dataclass(frozen=True, eq=False)
class Written:
    """The experiment's `document` and its checked `keys`; the `case`, whose paths start at `case_folder`."""

    title: str
    document: Placed
    keys: ExperimentFile
    case: Placed
    case_folder: Path


def read_experiment(experiment: str | os.PathLike[str] | Mapping[str, Any], overrides: Overrides) -> Written:
    """Read a file, or a map with a file's keys. An override of a key that only a case has goes to the case."""
    if isinstance(experiment, Mapping):
        document, folder, name = Placed(_listed(experiment), "The experiment"), Path(), "Experiment"
    elif isinstance(experiment, str | os.PathLike):
        document, folder, name = load_document(experiment), Path(experiment).parent, Path(experiment).stem
    else:
        raise InputError(f"An experiment is a path or a map of keys, not a {type(experiment).__name__}.")
    if "case" not in document and document.keys() & {"source", "environment"}:
        raise InputError(
            f"{document.place} is a case. An experiment names its case and what to compare, as in "
            f"`case: {name}.yml`, `methods: [pooled, vanilla]`, `samples: [1, 10, 100]`."
        )
    for_case = []
    for key, change in _one_by_one(overrides):
        first = key.partition(".")[0]
        if key.startswith("case.") or first in CaseFile.model_fields.keys() - {"seed"}:
            for_case.append(change(key.removeprefix("case.")))
        elif key in _SAMPLE_KEYS:
            document = with_overrides(_without_other_samples(document, key), change(key))
        else:
            document = with_overrides(
                document, change(method_key(document, key) if key.startswith("methods.") else key)
            )
    try:
        keys = ExperimentFile.model_validate(document)
    except ValidationError as error:
        raise CaseError(mistake.message for mistake in messages.mistakes(error, document)) from error
    document["methods"], case = keys.methods, keys.case
    if not isinstance(case, Mapping):
        case, folder = load_document(folder / keys.case), (folder / keys.case).parent
    for change in (keys.set, *for_case):
        case = with_overrides(case, change)
    if not any(case.get(key) or key in {name.partition(".")[0] for name in keys.vary} for key in _DATA):
        # Nothing is estimated and nothing is random.
        stated = keys.model_fields_set - ({"methods"} if keys.methods == ["case"] else set())
        keys = keys.model_copy(update={key: to for key, to in _WITHOUT_DATA.items() if key not in stated})
        document["methods"] = keys.methods
    if problems := [
        f"{messages.place_of(document, ['vary', key])}: {problem}" for key, problem in _without_effect(keys)
    ]:
        raise CaseError(problems)
    return Written(keys.title or name, document, keys, Placed(case), folder)


def method_key(document: Placed, key: str) -> str:
    """`methods.LABEL.KEY` as a path by position. The method is first written out as a map, if it was a bare name."""
    _, label, *rest = key.split(".")
    methods = document.get("methods") or ExperimentFile.model_fields["methods"].default
    methods = list(methods) if isinstance(methods, list) else [methods]
    entries = [split_entry(entry, messages.place_of(document, ["methods"])) for entry in methods]
    labels = [label_text(keys.get("label") or name) for name, keys in entries]
    if label not in labels:
        if label.isdigit():
            return key
        raise InputError(f"--set {key}: no method is called {label}. {suggestion(label, labels)}")
    index = labels.index(label)
    if isinstance(methods[index], str):
        methods[index] = {methods[index]: {}}
    document["methods"] = methods
    return ".".join(["methods", str(index), entries[index][0], *rest])


def _without_other_samples(document: Placed, key: str) -> Placed:
    """Samples are counted in one way only, so setting another replaces it."""
    samples = document.get("samples")
    if samples is None or (isinstance(samples, Mapping) and key.partition(".")[2] in samples):
        return document
    return with_overrides(document, {"samples": None})


def _one_by_one(overrides: Overrides) -> Iterator[tuple[str, Any]]:
    """Each override's key, with a function that gives the same override under another key."""
    if isinstance(overrides, Mapping):
        for key, value in overrides.items():
            yield str(key), lambda new, value=value: {new: _listed(value)}
    else:
        for override in [overrides] if isinstance(overrides, str) else overrides:
            key, equals, text = override.partition("=")
            yield key.strip(), lambda new, rest=equals + text: [new + rest]


def _listed(value: Any) -> Any:
    """Python's ranges, arrays and paths as a file would hold them."""
    if isinstance(value, Mapping):
        return value if isinstance(value, Placed) else {key: _listed(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_listed(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _without_effect(keys: ExperimentFile) -> Iterator[tuple[str, str]]:
    """The varied keys that are unknown, or that something else would overrule."""
    as_the_case = [
        entry["case"] or {} if isinstance(entry, Mapping) else {}
        for entry in keys.methods
        if entry == "case" or (isinstance(entry, Mapping) and "case" in entry)
    ]
    for key in keys.vary:
        first = key.partition(".")[0]
        if first in ("seed", "seeds", "samples", "radius", "radii") or key == "methods":
            own = {"seed": "seeds", "radius": "radii"}.get(first, first)
            yield key, f"`{key}` is not varied here. List its values under the experiment's own `{own}`."
        elif first not in (valid := [*CaseFile.model_fields, "methods"]):
            yield key, f"`{first}` is not a key of a case. {suggestion(first, valid)}"
        elif first in ("method", "unseen", "side_information") and all(first in given for given in as_the_case):
            yield key, f"no method follows the case's `{first}`, so varying it changes nothing. Add the method `case`."
        elif key in _SIZES and keys.samples is not None:
            yield key, f"`samples` overrules `{key}`. Keep one."
        elif first == "ambiguity" and key.endswith(".radius") and keys.radii is not None:
            yield key, f"`radii` overrules `{key}`. Keep one."
        elif first in ("confidence", "rollouts"):
            yield key, f"`{key}` changes nothing that an experiment measures. Remove it."
