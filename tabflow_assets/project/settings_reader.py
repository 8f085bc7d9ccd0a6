"""Turns a YAML section into settings, and pydantic's complaints into problems with lines."""

import typing
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tabflow_assets.core.errors import InvalidProject, Problem, suggestion
from tabflow_assets.project.files import KeyPath, Variables, YamlFile, parse_yaml, read_text

Model = TypeVar("Model", bound=BaseModel)

_STAND_INS = (
    "stand_in",
    "stand-in",
    "https://stand-in.invalid",
    "postgresql://stand-in.invalid/stand_in",
    "stand-in.stand_in.stand_in",
    "stand-in@stand-in.iam.gserviceaccount.com",
    "1",
    "1d",
    "1GB",
    "2000-01-01",
    "UTC",
)
"""A value of each kind that a setting may take."""
_EXPECTED = {
    "string_type": "text",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dict_type": "a section of `key: value` lines",
    "model_type": "a section of `key: value` lines",
    "tuple_type": "a list, like [a, b]",
    "list_type": "a list, like [a, b]",
}


class SettingsReader:
    """Collects problems instead of raising them, so that all are reported in one go."""

    def __init__(self, folder: Path, *, offline: bool = False) -> None:
        self.folder = folder
        self.offline = offline
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.extracts = True
        self.variables = Variables(folder)

    def text(self, file: str) -> str | None:
        try:
            return read_text(self.folder, file)
        except InvalidProject as refusal:
            self.problems += refusal.problems
            return None

    def yaml(self, file: str) -> YamlFile | None:
        try:
            return parse_yaml(file, read_text(self.folder, file))
        except InvalidProject as refusal:
            self.problems += refusal.problems
            return None

    def report(self, file: YamlFile, path: KeyPath, message: str) -> None:
        self.problems.append(file.problem(path, self.variables.conceal(message)))

    def settings(
        self,
        model: type[Model],
        file: YamlFile,
        section: Any,
        at: KeyPath = (),
        *,
        fill: bool = True,
    ) -> Model | None:
        """Faulty keys are reported and left out where possible, so the rest is still checked."""
        unset: list[tuple[KeyPath, str]] = []
        content = self.variables.fill(section, at, unset) if fill else section
        if unset and self.offline:
            for path, name in unset:
                self.warnings.append(file.problem(path, f"${{{name}}} must be set to run."))
            content = _with_stand_ins(model, content, [path[len(at) :] for path, _ in unset])
            unset = []
        for path, name in unset:
            other = ", or give this environment `extract: false`" if path[0] == "extract" else ""
            self.report(file, path, f"${{{name}}} is not set. Export it or put it in .env{other}.")
        try:
            return model.model_validate(_without_blanks(content))
        except ValidationError as invalid:
            errors = [e for e in invalid.errors() if fill or e["type"] == "extra_forbidden"]
        for error in errors:
            if not any((*at, *error["loc"]) == path for path, _ in unset):
                self.report(file, (*at, *error["loc"]), _explain(error, model))
        return _salvage(model, _without_blanks(content), errors)


def _with_stand_ins(model: type[BaseModel], content: Any, unset: list[KeyPath]) -> Any:
    """Gives each setting that lacks its variable a value that passes, so the rest is checked."""
    content = _without_blanks(content)
    for stand_in in _STAND_INS:
        try:
            model.model_validate(content)
        except ValidationError as invalid:
            refused = [e["loc"] for e in invalid.errors() if e["type"] != "extra_forbidden"]
            # A section's own validator blames the section, unless one of its keys is refused.
            exact = [path for path in unset if any(loc[: len(path)] == path for loc in refused)]
            for path in exact or [p for p in unset if any(p[: len(r)] == r for r in refused)]:
                reduce(getitem, path[:-1], content)[path[-1]] = stand_in
        else:
            break
    return content


def _without_blanks(section: Any) -> Any:
    """A top-level key with nothing after it is as good as absent."""
    if section is None:
        return {}
    if not isinstance(section, dict):
        return section
    return {key: value for key, value in section.items() if value is not None}


def _salvage(model: type[Model], content: Any, errors: list[ErrorDetails]) -> Model | None:
    if not isinstance(content, dict) or any(e["type"] != "extra_forbidden" for e in errors):
        return None
    try:
        return model.model_validate(content, extra="ignore")
    except ValidationError:
        return None


def _explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    *parents, key = error["loc"] or ("this file",)
    place = ".".join(part for part in (*parents, key) if isinstance(part, str))
    kind = error["type"]
    if kind == "extra_forbidden":
        return f'"{key}" is not a known key.{suggestion(str(key), _keys_at(model, parents))}'
    if kind == "missing":
        return f"{place} is missing. Add it."
    if kind == "literal_error":
        valid = [
            word.strip("' ") for word in error["ctx"]["expected"].replace(" or ", ",").split(",")
        ]
        given = str(error["input"])
        return f'{place} cannot be "{given}".{suggestion(given, valid)}'
    if kind in _EXPECTED:
        return f"{place} must be {_EXPECTED[kind]}."
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    message += "" if message.endswith((".", "?")) else "."
    return f"{place}: {message}" if error["loc"] else message


def _keys_at(model: type[BaseModel], path: list[str | int]) -> list[str]:
    models = [model]
    for part in path:
        nested = [
            inner
            for outer in models
            for name, field in outer.model_fields.items()
            if (field.alias or name) == part
            for inner in _models_in(field.annotation)
        ]
        # Other parts of the path are list positions and users' own names.
        models = nested or models
    return [field.alias or name for m in models for name, field in m.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
