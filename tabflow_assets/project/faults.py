"""Tells whose each fault is, and sets what it stops apart from the rest of the project."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.extract import extraction_name
from tabflow_assets.core.project import Broken, Project
from tabflow_assets.core.table import LAYERS
from tabflow_assets.project.drafts import TableDraft

_PREFIXES = {
    **{layer: layer for layer in LAYERS},
    "datasources": "tableau",
    "exports": "export",
    "workbooks": "workbook",
}
DEFINITION_FOLDERS = (*_PREFIXES, "functions")
_Defined = TypeVar("_Defined")


def owner_of(file: str) -> str | None:
    """What the file defines, or None if the whole project rests on it."""
    folder, _, rest = file.partition("/")
    if folder not in _PREFIXES:
        return None
    name = rest.rpartition("/")[2]
    stem = name.partition(".")[0] if folder in LAYERS else name.rsplit(".", 1)[0]
    return f"{_PREFIXES[folder]}.{stem}"


def find_broken(
    project: Project, drafts: Iterable[TableDraft], problems: Iterable[Problem]
) -> dict[str, Broken]:
    """All that has a fault or reads what has, each after what it reads. `drafts` are in order."""
    own: dict[str, list[Problem]] = defaultdict(list)
    for problem in problems:
        if owner := owner_of(problem.file):
            own[owner].append(problem)
    if not own:
        return {}
    reads: dict[str, Iterable[str]] = {}
    for draft in drafts:
        if draft.name in own and "extract" in draft.yaml.content:
            own[extraction_name(draft.name)] = own[draft.name]
            reads[extraction_name(draft.name)] = ()
        reads[draft.name] = draft.reads
    reads |= {name: datasource.reads for name, datasource in project.datasources.items()}
    reads |= {name: [export.settings.table] for name, export in project.exports.items()}
    reads |= {name: () for name in own if name not in reads}
    broken: dict[str, Broken] = {}
    seen: set[str] = set()
    for name, inputs in reads.items():
        known = tuple(each for each in inputs if each in seen)
        inherited = [p for each in known if each in broken for p in broken[each].problems]
        if causes := own.get(name) or inherited:
            broken[name] = Broken(tuple(dict.fromkeys(causes)), known, is_faulty=name in own)
        seen.add(name)
    return broken


def fault_notices(project: Project) -> dict[str, str]:
    """What a command that goes on says of each faulty thing, by name."""
    return {
        name: f"{broken.problems[0].file} has a fault, so {name} and all that reads it are left "
        "as they are. `tabflow validate` shows it."
        for name, broken in project.broken.items()
        if broken.is_faulty and owner_of(broken.problems[0].file) == name
    }


def without_broken(project: Project, broken: Mapping[str, Broken]) -> Project:
    def sound(defined: Mapping[str, _Defined]) -> dict[str, _Defined]:
        return {name: each for name, each in defined.items() if name not in broken}

    return replace(
        project,
        tables=sound(project.tables),
        datasources=sound(project.datasources),
        exports=sound(project.exports),
        workbooks=sound(project.workbooks),
        lineage=sound(project.lineage),
        broken=broken,
    )
