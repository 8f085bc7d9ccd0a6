"""Reads `defer_to`, and takes from a project all that would write where it defers to."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tabflow_assets.core.environment import Environment
from tabflow_assets.core.errors import suggestion
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import Table
from tabflow_assets.project.files import YamlFile
from tabflow_assets.project.settings_reader import SettingsReader

# All that is read of the other environment, so that none of its secrets is needed.
_PLACES = ("project", "location", "datasets", "single_dataset")


class Base(NamedTuple):
    """The environment that another defers to."""

    environment: Environment
    """Its places, with the other's account, limits and bill."""
    roots: frozenset[str]
    """The storage roots that the two share, which are only read."""


def read_base(
    reader: SettingsReader, file: YamlFile, sections: Mapping[str, Any], name: str, own: Environment
) -> tuple[Environment, Base | None]:
    """Also returns the deferring environment, with the storage roots that it inherits."""
    other, at = own.defer_to, ("environments", name)
    assert other is not None
    section = sections.get(other) or {}
    if other == name or other not in sections:
        hint = suggestion(other, sections.keys() - {name})
        reader.report(file, (*at, "defer_to"), f'there is no other environment "{other}".{hint}')
        return own, None
    if not isinstance(section, dict):
        return own, None
    places = {"storage": section.get("storage")}
    if isinstance(bigquery := section.get("bigquery"), dict):
        places["bigquery"] = {key: bigquery[key] for key in _PLACES if key in bigquery}
    if (base := reader.settings(Environment, file, places, ("environments", other))) is None:
        return own, None

    def place(location: str) -> str:
        is_folder = "://" not in location
        return str((reader.folder / location).resolve()) if is_folder else location.rstrip("/")

    storage, theirs = base.storage | own.storage, set(map(place, base.storage.values()))
    shared = frozenset(root for root, location in storage.items() if place(location) in theirs)
    extract = own.extract and "extract" in own.model_fields_set
    # Offline, all variables that are not set have the same value.
    is_known = not (reader.offline and "${" in repr(sections[name].get("bigquery")))
    for key, message in _faults(own, base, section, compare_places=is_known):
        reader.report(file, (*at, key), message)
    if own.bigquery and base.bigquery:
        location = base.bigquery.location or own.bigquery.location
        borrowed = {key: getattr(base.bigquery, key) for key in _PLACES}
        borrowed |= {"location": location, "billing_project": own.bigquery.job_project}
        base = base.model_copy(update={"bigquery": own.bigquery.model_copy(update=borrowed)})
    return own.model_copy(update={"storage": storage, "extract": extract}), Base(base, shared)


def _faults(
    own: Environment, base: Environment, section: Mapping[str, Any], *, compare_places: bool
) -> Iterator[tuple[str, str]]:
    other, ours, theirs = own.defer_to, own.bigquery, base.bigquery
    if further := section.get("defer_to"):
        yield "defer_to", f'"{other}" itself defers to "{further}". Defer to that one.'
    if bool(ours) != bool(theirs):
        fix = "Give this one a `bigquery` section too" if theirs else "Remove `bigquery` here"
        where = "on BigQuery" if theirs else "local"
        yield "defer_to", f'"{other}" is {where}, and both must be local or both BigQuery. {fix}.'
    elif ours and theirs and compare_places:
        if shared := sorted(map(".".join, ours.own_datasets & theirs.own_datasets)):
            yield (
                "bigquery",
                f'it would write to {", ".join(shared)}, as "{other}" does. Give it another '
                "`project`, or its own dataset with `single_dataset: NAME`.",
            )
        if ours.location and theirs.location and ours.location.lower() != theirs.location.lower():
            yield "bigquery", f'no query can join its location with that of "{other}". Remove it.'


def deferring(project: Project, base: Base) -> Project:
    """The project with its `base`, and with nothing that writes to that one's tables or files."""
    assert project.environment.defer_to

    def only_reading(table: Table) -> Table:
        load = table.settings.load
        if table.settings.extract and load and load.path.partition("/")[0] in base.roots:
            return replace(table, settings=table.settings.model_copy(update={"extract": None}))
        return table

    tables = {name: only_reading(table) for name, table in project.tables.items()}
    exports = {
        name: export
        for name, export in project.exports.items()
        if export.folder.partition("/")[0] not in base.roots
    }
    own = replace(project, tables=tables, exports=exports)
    gone = set(project.names).difference(own.names)
    schedules = {
        name: schedule.model_copy(update={"run": run})
        for name, schedule in project.schedules.items()
        if (run := tuple(n for n in schedule.run if n not in gone)) or not schedule.run
    }
    other = project.environment.defer_to
    theirs = replace(project, env_name=other, environment=base.environment, tables=tables)
    return replace(own.in_own_datasets(), schedules=schedules, base=theirs)
