"""Reads `tabflow.yaml`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field

from tabflow_assets.core.environment import DEFAULT_ENVIRONMENT, Environment, Schedule
from tabflow_assets.core.errors import did_you_mean, suggestion
from tabflow_assets.core.project import Project
from tabflow_assets.core.settings import Settings, ZoneName
from tabflow_assets.project.deferring import Base, read_base
from tabflow_assets.project.files import YamlFile
from tabflow_assets.project.settings_reader import SettingsReader

PROJECT_FILE = "tabflow.yaml"
PROJECT_FORMAT = 1
_UTC = ZoneInfo("UTC")


class ProjectSettings(Settings):
    name: str = Field(min_length=1, description="The project's name.")
    description: str = ""
    version: int = Field(PROJECT_FORMAT, ge=1, description="The version of the project format.")
    timezone: ZoneName = Field("UTC", description="The time zone of tables, `hours` and schedules.")
    schedules: dict[str, Schedule] = Field({}, description="Runs at set times, by name.")


@dataclass(frozen=True)
class ProjectHead:
    """Stands in with defaults for what is faulty, so that the other files can still be checked."""

    file: YamlFile
    name: str = ""
    zone: ZoneInfo = _UTC
    environment: Environment | None = None
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    base: Base | None = None


def environments_deferring_to(project: Project) -> list[str]:
    """Those that tabflow.yaml names. Their own settings are not looked at."""
    file = SettingsReader(project.folder).yaml(PROJECT_FILE)
    sections = (file.content.get("environments") if file else None) or {}
    return [
        name
        for name, section in sections.items()
        if isinstance(section, dict) and section.get("defer_to") == project.env_name
    ]


def read_head(reader: SettingsReader, env_name: str) -> ProjectHead:
    file = reader.yaml(PROJECT_FILE)
    if file is None:
        return ProjectHead(YamlFile(PROJECT_FILE))
    content = dict(file.content)
    environments = content.pop("environments", None) or {}
    for key in [key for key in content if did_you_mean(key, ["environments"])]:
        reader.report(file, (key,), f'"{key}" is not a known key. Did you mean "environments"?')
        environments = content.pop(key) or environments
    settings = reader.settings(ProjectSettings, file, content)
    if settings and settings.version > PROJECT_FORMAT:
        message = f"this Tabflow reads format {PROJECT_FORMAT}, not {settings.version}. Upgrade it."
        reader.report(file, ("version",), message)
    environment = _read_environment(reader, file, environments, env_name)
    base = None
    if environment and environment.defer_to is not None:
        environment, base = read_base(reader, file, environments, env_name, environment)
    if settings is None:
        return ProjectHead(file, environment=environment)
    zone = ZoneInfo(settings.timezone)
    return ProjectHead(file, settings.name, zone, environment, settings.schedules, base)


def _read_environment(
    reader: SettingsReader, file: YamlFile, environments: Any, chosen: str
) -> Environment | None:
    at = ("environments",)
    if not isinstance(environments, dict):
        reader.report(file, at, "environments must be a section with a key for each of them.")
        return None
    for name, section in environments.items():
        if not re.fullmatch(r"\w[\w-]*", name):
            reader.report(file, (*at, name), f'"{name}" must be letters, digits, _ and - only.')
        elif name != chosen:
            # Only its keys are checked: its variables need not be set on this machine.
            reader.settings(Environment, file, section, (*at, name), fill=False)
    if chosen not in environments and (environments or chosen != DEFAULT_ENVIRONMENT):
        hint = suggestion(chosen, environments)
        reader.report(file, at, f'there is no environment "{chosen}" for --env to choose.{hint}')
        return None

    environment = reader.settings(Environment, file, environments.get(chosen), (*at, chosen))
    for name, location in environment.storage.items() if environment else ():
        if fault := _root_fault(name, location):
            reader.report(file, (*at, chosen, "storage", name), fault)
    url = environment.state.get_secret_value() if environment and environment.state else None
    # An unset variable has been reported already.
    if url is not None and not re.match(r"postgres(ql)?(\+psycopg2)?://|\$\{", url):
        reader.report(file, (*at, chosen, "state"), "state must be a postgresql:// URL.")
    return environment


def _root_fault(name: str, location: str) -> str | None:
    if not re.fullmatch(r"\w[\w-]*", name):
        return f'the storage root "{name}" must be named with letters, digits, _ and - only.'
    if not location or ("://" in location and not re.match(r"(gs|s3)://[^/]", location)):
        return f'the storage root "{name}" must be a folder, gs://BUCKET or s3://BUCKET.'
    return None
