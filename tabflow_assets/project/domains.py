"""Checks the hand-offs between several projects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.export import Export, export_named_by, handoff_folder
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import Table
from tabflow_assets.project.exports import day_folder
from tabflow_assets.storage.handoff import period_mismatch, schema_mismatches, zone_mismatch


class Offer(NamedTuple):
    owner: Project
    export: Export

    def __str__(self) -> str:
        return f"{self.export.name} of {self.owner.name}"


class Subscription(NamedTuple):
    offer: Offer
    receiver: Project
    table: Table


@dataclass
class Domains:
    links: list[Subscription] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


def in_folder(folder: Path, problem: Problem) -> Problem:
    """Among several projects, a file's path must say whose it is."""
    return replace(problem, file=f"{folder.name}/{problem.file}")


def _problem(project: Project, file: str, message: str) -> Problem:
    return in_folder(project.folder, Problem(file, None, message))


def check_domains(projects: Sequence[Project]) -> Domains:
    offers = [Offer(project, export) for project in projects for export in project.exports.values()]
    found = Domains(problems=list(_clashes(projects, offers)))
    if found.problems:
        return found
    for project in projects:
        for table in project.tables.values():
            if table.settings.load and table.settings.load.handoff:
                _link(found, offers, project, table, table.settings.load.path)
    for link in found.links:
        found.problems += _mismatches(link)
    found.problems += _cycle(projects, found.links)
    return found


def _place(project: Project, path: str) -> str:
    """Where a folder really is, since each project has its own name for the root."""
    root, _, rest = day_folder(handoff_folder(path)).partition("/")
    location = project.environment.storage.get(root, root)
    if "://" in location:
        return f"{location.partition('?')[0].rstrip('/')}/{rest}".rstrip("/")
    return str((project.resolve(location) / rest).resolve())


def _clashes(projects: Sequence[Project], offers: Sequence[Offer]) -> Iterator[Problem]:
    by_name: dict[str, Project] = {}
    for project in projects:
        if (twin := by_name.setdefault(project.name, project)) is not project:
            message = f'the project in {twin.folder} is also named "{project.name}". Rename one.'
            yield _problem(project, "tabflow.yaml", message)
    by_place: dict[str, Offer] = {}
    for offer in offers:
        place = _place(offer.owner, offer.export.settings.to)
        if (first := by_place.setdefault(place, offer)) is not offer:
            message = f"{first} writes to the same folder. Give each its own."
            yield _problem(offer.owner, offer.export.file, message)


def _link(
    found: Domains, offers: Sequence[Offer], project: Project, table: Table, path: str
) -> None:
    place, name = _place(project, path), export_named_by(path)
    there = [offer for offer in offers if _place(offer.owner, offer.export.settings.to) == place]
    named = [offer for offer in offers if offer.export.name == name]
    offer = next(iter(there or [other for other in named if other.owner is not project]), None)
    if offer is None:
        note = f"none of these projects exports to {path}, so it is not checked."
    elif not there:
        note = f"{offer} writes elsewhere than {path}, so something must copy its files."
    elif named != [offer]:
        note = (
            f"the UI will not draw its edge from {offer}. For that, name the folder before the "
            "day after the export, and give no other project an export of that name."
        )
    else:
        note = ""
    if note:
        found.warnings.append(_problem(project, table.file(".yaml"), note))
    if offer:
        found.links.append(Subscription(offer, project, table))


def _mismatches(link: Subscription) -> Iterator[Problem]:
    offer, receiver, table = link
    theirs, ours = offer.owner.tables[offer.export.settings.table].partitioning, table.partitioning
    lead, settings_file = f"it does not fit {offer}:", table.file(".yaml")
    if bool(theirs) != bool(ours):
        message = f"{lead} only one of them is partitioned. Make both so, or neither."
        yield _problem(receiver, settings_file, message)
    elif theirs.every is not ours.every:
        yield _problem(receiver, settings_file, f"{lead} {period_mismatch(table, theirs.every)}")
    elif theirs and ours and theirs.zone.key != ours.zone.key:
        yield _problem(receiver, settings_file, f"{lead} {zone_mismatch(table, theirs.zone)}")
    for mismatch in schema_mismatches(table, offer.export.schema, strict=True):
        yield _problem(receiver, table.schema_file, f"{lead} {mismatch}")


def _cycle(projects: Sequence[Project], links: Sequence[Subscription]) -> Iterator[Problem]:
    needs: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for project in projects:
        for name, table in project.tables.items():
            needs[project.name, name] = [(project.name, read) for read in table.inputs]
        for name, export in project.exports.items():
            needs[project.name, name] = [(project.name, export.settings.table)]
    receiving = {(link.receiver.name, link.table.name): link for link in links}
    for node, link in receiving.items():
        needs[node].append((link.offer.owner.name, link.offer.export.name))
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1]
        link = next(receiving[node] for node in cycle if node in receiving)
        route = " -> ".join(f"{name} of {owner}" for owner, name in cycle)
        message = f"the hand-offs form a cycle, so each waits for itself: {route}. Remove one."
        yield _problem(link.receiver, link.table.file(".yaml"), message)
