"""How a project's definitions differ from those of a commit, other than in their columns."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import LAYERS, PythonSource, SqlSource, Table, is_table_name
from tabflow_assets.project.environment import PROJECT_FILE
from tabflow_assets.project.faults import owner_of
from tabflow_assets.project.files import parse_yaml, read_text
from tabflow_assets.project.git_history import changed_files

# These may hold a password or a token that was written out.
_NEVER_SHOWN = ("extract", "environments")
_LONGEST_VALUE = 80


@dataclass(frozen=True)
class Edit:
    kind: Literal["new", "removed", "sql", "python", "setting", "file"]
    subject: str
    """A file, or a setting's dotted key."""
    description: str

    def __str__(self) -> str:
        return f"{self.subject} {self.description}"

    @property
    def reaches_readers(self) -> bool:
        return not (self.kind == "setting" and self.subject == "description")


def edits_since(before: Project, after: Project, commit: str) -> dict[str, list[Edit]]:
    """By the name of what changed, or `tabflow.yaml`. `before` is `project_at` that commit.

    Comments, layout and a move to another subfolder are no edit.
    """
    edits: dict[str, list[Edit]] = {}
    for name, table in after.tables.items():
        old_name = name if name in defined(before) else table.settings.renamed_from
        if old := before.tables.get(old_name or ""):
            edits[name] = list(_table_edits(before, old, after, table, commit))
        elif old_name in before.broken:
            edits[name] = [Edit("file", table.schema_file, "was invalid, so it is not compared")]
        else:
            edits[name] = [Edit("new", name, "is new")]
    old_files, new_files = _other_files(before), _other_files(after)
    for name, file in (old_files | new_files).items():
        if name not in new_files:
            edits[name] = [Edit("removed", file, "is removed")]
        elif name not in old_files:
            edits[name] = [Edit("new", file, "is new")]
        else:
            edits[name] = list(_setting_edits(settings_in(before, file), settings_in(after, file)))
    return {name: own for name, own in edits.items() if own}


def defined(project: Project) -> set[str]:
    """The names of its tables, even of those that are too faulty to be in `tables`."""
    return {n for n in (*project.tables, *project.broken) if is_table_name(n)}


def settings_in(project: Project, file: str) -> dict[str, Any]:
    """As written, with no variable filled in. A file that is absent or not YAML has none."""
    try:
        return parse_yaml(file, read_text(project.folder, file)).content
    except InvalidProject:
        return {}


def _other_files(project: Project) -> dict[str, str]:
    """The files of all but tables, by the name that each defines."""
    paths = (path.relative_to(project.folder) for path in project.folder.glob("*/[!._]*.yaml"))
    files = sorted(path.as_posix() for path in paths if path.parts[0] not in LAYERS)
    return {PROJECT_FILE: PROJECT_FILE} | {o: file for file in files if (o := owner_of(file))}


def _table_edits(
    before: Project, old: Table, after: Project, new: Table, commit: str
) -> Iterator[Edit]:
    yield from _source_edits(before, old, after, new)
    written = settings_in(before, old.file(".yaml")), settings_in(after, new.file(".yaml"))
    yield from _setting_edits(*written)
    if old.partitioning and new.partitioning and old.partitioning.zone != new.partitioning.zone:
        zones = f"{old.partitioning.zone.key} to {new.partitioning.zone.key}"
        yield Edit("setting", "its time zone", f"changes from {zones}")
    load, extract = new.settings.load, new.settings.extract
    files = [extract.python.file] if extract and extract.python else []
    if load and load.path.startswith("./"):
        files.append(f":(glob){load.path[2:].partition('{')[0]}{'**' if '{' in load.path else ''}")
    for file in changed_files(after.folder, commit, files) if files else ():
        yield Edit("file", file, "changed")


def _source_edits(before: Project, old: Table, after: Project, new: Table) -> Iterator[Edit]:
    from tabflow_assets.sql.analysis.outline import outline_query

    if isinstance(new.source, PythonSource):
        if not isinstance(old.source, PythonSource) or (
            old.source.text != new.source.text and old.fingerprint != new.fingerprint
        ):
            yield Edit("python", new.file(".py"), "changed")
    elif isinstance(new.source, SqlSource) and not new.settings.merge:
        file = new.file(".sql")
        if not isinstance(old.source, SqlSource) or old.settings.merge:
            yield Edit("sql", file, "changed")
            return
        then, now = read_text(before.folder, old.file(".sql")), read_text(after.folder, file)
        if (then, old.source.functions) == (now, new.source.functions):
            return
        first, between, last = (
            outline_query(file, text, project.functions).fingerprint
            for text, project in ((then, before), (then, after), (now, after))
        )
        if between != last:
            yield Edit("sql", file, "changed")
        for path, text in new.source.functions.items() if first != between else ():
            if before.functions.get(path) != text:
                yield Edit("sql", path, "changed")


def _setting_edits(
    old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = ""
) -> Iterator[Edit]:
    for key in {**old, **new}:
        path, then, now = f"{prefix}{key}", old.get(key), new.get(key)
        if then == now:
            continue
        if isinstance(then, dict | None) and isinstance(now, dict | None) and (then or now):
            yield from _setting_edits(then or {}, now or {}, f"{path}.")
        elif path.partition(".")[0] in _NEVER_SHOWN or key == "description":
            yield Edit("setting", path, "is removed" if now is None else "changed")
        elif now is None:
            yield Edit("setting", path, f"is removed; it was {_shown(then)}")
        elif then is None:
            yield Edit("setting", path, f"is set to {_shown(now)}")
        else:
            yield Edit("setting", path, f"changes from {_shown(then)} to {_shown(now)}")


def _shown(value: object) -> str:
    text = (
        " ".join(value.split()) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
