"""Builds checked `Settings` from layers: the family's defaults, a YAML file, `--quick`, then flags."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic
import pyscipopt
import yaml

from dso_branch import upgrade
from dso_branch.errors import UserError, quoted, unknown
from dso_branch.formula.parsing import unknown_feature
from dso_branch.instances.listing import Folder
from dso_branch.instances.sources import is_family
from dso_branch.runtime import storage
from dso_branch.runtime.progress import listed, notice_once
from dso_branch.runtime.text import read_text
from dso_branch.settings.schema import Settings
from dso_branch.solver import parameters, presets
from dso_branch.solver.features.catalogue import known_features
from dso_branch.solver.rule import parse

FORMAT_VERSION = 4
CONFIG_FILE = "config.yaml"

Layer = dict[str, Any]
"""Values by dotted name, such as `agent.units` or `scip.limits/gap`."""

SCIP_DEFAULTS: Layer = {"scip.*": None}
"""Takes out the SCIP parameters of all earlier layers."""
PAPERS: Layer = {f"scip.{name}": value for name, value in parameters.PAPER_PARAMETERS.items()}

FAMILY_DEFAULTS: dict[str, Layer] = {
    "setcover": {},
    "cauctions": {"collect.test_samples": 600},
    "facilities": {
        "collect.node_probability": 0.7,
        "collect.train_samples": 500,
        "collect.valid_samples": 175,
        "collect.test_samples": 200,
    },
    "indset": {
        "collect.test_cap": 64,
        "collect.train_samples": 725,
        "collect.valid_samples": 250,
        "collect.test_samples": 250,
    },
}
"""What fits each family's collection into its budget on two cores."""

TUNING_SCIP: Layer = {
    "tune.seconds": 1800,
    "collect.budget_seconds": 600,
    "collect.per_instance": 60,
    "collect.cap": 16,
    "collect.test_samples": 150,
    "collect.test_cap": 32,
    "rule.max_depth": -1,
}
"""The defaults with `tune.scip`. Real solves get most of the time, and labels are cheaper, for models of minutes."""

PRACTISING: Layer = {"rule.max_depth": -1}
"""The defaults of a `train` that practises."""

QUICK: Layer = {
    "collect.train_samples": 250,
    "collect.valid_samples": 100,
    "collect.test_samples": 100,
    "collect.budget_seconds": 100,
    "search.seconds": 10,
    "practice.enabled": False,
    "tune.seconds": 60,
    "tune.time_limit": 30,
}


class _Loader(yaml.SafeLoader):
    """Refuses repeated names, and aliases, which expand without end."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if (name := str(key.value).lower()) in seen:
                problem = f"{quoted(key.value)} stands twice, so the first would be lost"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def load_settings(instance: str | None, *layers: Layer) -> Settings:
    """The settings for a family or folder. A later layer wins over an earlier one."""
    family = FAMILY_DEFAULTS.get(instance, {}) if instance is not None and is_family(instance) else None
    if (settings := _merged(*([] if family is None else [PAPERS, family]), *layers)).tune.scip:
        settings = _merged(family or {}, TUNING_SCIP, *layers)

    parameters.apply(pyscipopt.Model(), settings.scip)
    for name in settings.tune.space.keys() & settings.scip.keys():
        raise UserError(f"{name} is both set with --scip and to be raced. Take it out of one of them.")
    for name in settings.language.features if isinstance(settings.language.features, list) else ():
        if name not in known_features():
            raise unknown_feature(name, known_features())
    for text in settings.search.start:
        if len(formula := parse(text)) > settings.language.max_length:
            raise UserError(f"A formula in search.start has {len(formula)} tokens. Raise language.max_length.")
    return settings


def _merged(*layers: Layer) -> Settings:
    return _validate(stacked(*layers))


def stacked(*layers: Layer) -> Layer:
    merged: Layer = {}
    for layer in map(flatten, layers):
        if SCIP_DEFAULTS.keys() <= layer.keys():
            merged = {name: value for name, value in merged.items() if not name.startswith("scip.")}
        merged |= layer
    return merged


def aims(tune_scip: bool, budget: float | str | None, objective: str | None, time_limit: float | None) -> Layer:
    """The flags or arguments that say what a job is after, as far as they are given."""
    limits = dict.fromkeys(("tune.time_limit", "evaluate.time_limit"), time_limit)
    given = {"tune.scip": tune_scip or None, "budget": budget, "objective": objective, **limits}
    return {name: value for name, value in given.items() if value is not None}


def saved_layer(instances: Sequence[str]) -> Layer:
    """The options under which an adapter has saved the models. It lies below all that the user gives."""
    folders = [Folder(Path(instance)) for instance in instances if instance not in FAMILY_DEFAULTS]
    options = {name: value for folder in folders for name, value in folder.saved_options().items()}
    if options:
        notice_once(f"The models were saved with {listed(options)}, which holds here unless you set otherwise.")
    return {f"scip.{name}": value for name, value in options.items()}


def file_layer(path: Path) -> Layer:
    content = _parse_yaml(_text_of(path), str(path)) or {}
    if not isinstance(content, dict):
        raise UserError(f"{path} holds no settings. Write lines such as `seed: 1`.")
    storage.check_version(path, version := content.pop("version", FORMAT_VERSION), FORMAT_VERSION)
    if version == FORMAT_VERSION:
        return flatten(content)
    layer, dropped = upgrade.settings(flatten(content), version)
    if dropped:
        notice_once(f"{path} has settings that are gone, and are passed over: {listed(dropped)}. See CHANGELOG.md.")
    return layer


def assignment_layer(assignments: Iterable[str]) -> Layer:
    """From `key=value` texts, whose values are YAML."""
    layer: Layer = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"--set {quoted(assignment)} has no value. Write --set key=value.")
        layer |= flatten({key.strip(): _parse_yaml(value, f"--set {key}")})
    return layer


def scip_layer(given: Iterable[str]) -> Layer:
    """From .set files, `name=value` texts, and the words `papers` and `default`."""
    found: dict[str, Any] = {}
    for text in given:
        if text in ("papers", "default"):
            found = {"*": None} | (parameters.PAPER_PARAMETERS if text == "papers" else {})
        elif "=" in text and not Path(text).is_file():
            found |= parameters.read_settings(text, "--scip")
        else:
            found |= parameters.changes_in_file(_text_of(Path(text)), text)
    return {f"scip.{name}": value for name, value in found.items()}


def space_layer(path: Path | None) -> Layer:
    """From `--scip-space`, which implies `--tune-scip`."""
    if path is None:
        return {}
    content = _parse_yaml(read_text(path), str(path))
    if not (content and isinstance(content, dict)):
        raise UserError(f"{path} holds no candidates. Write lines such as `lp/pricing: [q, d]`.")
    space = dict(_candidates(str(name).lower(), [] if own is None else own) for name, own in content.items())
    return {"tune.scip": True} | {f"tune.space.{name}": values for name, values in space.items()}


def _candidates(name: str, given: object) -> tuple[str, list[parameters.Value]]:
    """An entry of `tune.space`, in SCIP's own spelling and types."""
    name, found = name if name in presets.PRESETS else parameters.spelled(name), []
    for value in given if isinstance(given, list) else [given]:
        if name in presets.PRESETS:
            value = "off" if value is False else str(value).lower()  # YAML reads `off` as a switch
        else:
            value = parameters.read_value(name, str(value))
        found.append(presets.checked({name: value})[name])
    if not found:
        raise UserError(f"{name} has no values to race. Give a list, as in `lp/pricing: [q, d]`.")
    return name, found


def as_flags(layers: Sequence[Layer]) -> list[str]:
    """The words of a command line that set the same."""
    words = []
    for name, value in (item for layer in layers for item in layer.items()):
        if name in SCIP_DEFAULTS:
            words += ["--scip", "default"]
        elif value is not None or not name.startswith("scip.") or name in PAPERS:
            words += ["--set", f"{name}={json.dumps(value, default=str)}"]
    return words


def save_settings(settings: Settings, path: Path, each: Sequence[Settings]) -> None:
    content = {"version": FORMAT_VERSION, **as_stored(settings, each)}
    storage.write_text(path, yaml.safe_dump(content, sort_keys=False))


def as_stored(settings: Settings, each: Sequence[Settings]) -> dict[str, Any]:
    """With several sources, a collection setting in which they differ is left out, so each family keeps its own."""
    content = settings.model_dump()
    first, *others = each
    agreed = {name for name, value in first.collect if all(getattr(own.collect, name) == value for own in others)}
    content["collect"] = first.collect.model_dump(include=agreed)
    # A parameter that was taken out would come back with a family's defaults.
    absent = [name for name in parameters.PAPER_PARAMETERS if all(name not in own.scip for own in each)]
    content["scip"] = dict.fromkeys(absent) | content["scip"]
    return content


def changes(before: Layer, after: Layer) -> Layer:
    """The layer that leads from one whole set of settings to another. None takes an entry out of a table."""
    fields = setting_fields()
    taken_out = {name: None for name in before if name not in after and name not in fields}
    return {name: value for name, value in (taken_out | after).items() if value != before.get(name)}


def flatten(nested: Mapping[Any, Any], prefix: str = "") -> Layer:
    flat: Layer = {}
    for key, value in nested.items():
        name = f"{prefix}{key}".lower()
        flat |= flatten(value, name + ".") if isinstance(value, Mapping) else {name: value}
    return flat


def setting_fields(
    section: type[pydantic.BaseModel] = Settings, prefix: str = ""
) -> dict[str, pydantic.fields.FieldInfo]:
    """Every setting by its dotted name."""
    fields: dict[str, pydantic.fields.FieldInfo] = {}
    for name, field in section.model_fields.items():
        nested = isinstance(field.default, pydantic.BaseModel)
        fields |= setting_fields(type(field.default), f"{prefix}{name}.") if nested else {prefix + name: field}
    return fields


def _text_of(path: Path) -> str:
    if not (text := read_text(path)).strip():
        notice_once(f"{path} is empty, so it changes nothing.")
    return text


def _parse_yaml(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        line = f" at line {mark.line + 1}" if mark else ""
        raise UserError(
            f"{where} is not valid YAML{line}: {' '.join(str(problem).split())[:200]}. Correct it."
        ) from None


def _validate(layer: Layer) -> Settings:
    fields = setting_fields()
    tables = [name for name, field in fields.items() if isinstance(field.default, dict)]
    nested: dict[str, Any] = {}
    for name, value in layer.items():
        table = next((table for table in tables if name.startswith(table + ".")), None)
        if value is None and (table or name in tables or (name in Settings.model_fields and name not in fields)):
            continue  # an entry taken out of a table again, or a section with every line commented out
        if name in tables:
            raise UserError(f"The setting {name} is a table. Give its entries, as in {name}.NAME=VALUE.")
        if name not in fields and not table:
            same_ending = [known for known in fields if known.endswith("." + name.rpartition(".")[2])]
            raise unknown("setting", name, same_ending or fields, "See docs/settings.md and CHANGELOG.md.")
        if name in fields and isinstance(value, bool) and fields[name].annotation not in (bool, bool | None):
            raise UserError(f"The setting {name} cannot be {quoted(value)}: it is not a switch. See docs/settings.md.")
        *parents, leaf = [*table.split("."), name.removeprefix(table + ".")] if table else name.split(".")
        place = nested
        for parent in parents:
            place = place.setdefault(parent, {})
        if table == "tune.space":
            leaf, value = _candidates(leaf, value)
        place[parameters.spelled(leaf) if table == "scip" else leaf] = value
    try:
        return Settings.model_validate(nested)
    except pydantic.ValidationError as failure:
        error = failure.errors()[0]
        name = ".".join(str(part) for part in error["loc"][:2])[:100]
        if error["type"] == "value_error":
            raise UserError(f"In the setting {name}: {str(error['ctx']['error']).rstrip('.')}.") from None
        raise UserError(f"The setting {name} cannot be {quoted(error['input'])}. {error['msg']}.") from None
