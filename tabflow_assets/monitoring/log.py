"""What happened to an asset and, for "why is it different?", to all that it is built from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from tabflow_assets.core.errors import count
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import Records
from tabflow_assets.core.request import Request
from tabflow_assets.core.table import SCHEMA_SUFFIX, SqlSource
from tabflow_assets.engine.journal import differences
from tabflow_assets.engine.plan import select
from tabflow_assets.engine.session import Session
from tabflow_assets.monitoring.why import full_name, require_key
from tabflow_assets.project.git_history import Commit, last_change
from tabflow_assets.state.history import BUILD, ERASURE, RESTATEMENT, Entry, History


@dataclass(frozen=True)
class Log:
    name: str
    key: PartitionKey | None
    entries: Sequence[Entry]
    """Newest first."""

    def to_json(self) -> dict[str, object]:
        entries = [
            {
                "at": entry.at.isoformat(timespec="seconds"),
                "name": entry.name,
                "day": entry.key.label,
                "kind": entry.kind,
                "reason": entry.reason,
                "rows": {"before": entry.rows_before, "after": entry.rows_after},
                "changed": entry.changed,
                "run": entry.run_id or None,
                "commit": None,
                **entry.details,
            }
            for entry in self.entries
        ]
        return {"name": self.name, "day": self.key and self.key.label, "entries": entries}


def log_of(
    session: Session,
    name: str,
    key: PartitionKey | None = None,
    *,
    since: datetime | None = None,
    upstream: bool = False,
) -> Log:
    """Upstream entries are those that changed rows. What is not a table always has them."""
    name = full_name(session, name)
    require_key(session, name, key)
    names = [name]
    if workbook := session.project.workbooks.get(name):
        shown = [*workbook.settings.datasources, *workbook.settings.reads]
        if not (names := [each for each in shown if each in session.graph]):
            return Log(name, key, [])
    selection = select(session, Request(tuple(names), key, key))
    graph, history = session.graph, History(session.state)
    with_upstream = upstream or workbook is not None or graph[name].section != "tables"
    entries: list[Entry] = []
    needed = {each: set(keys) for each, keys in selection.items()}
    for each in reversed(list(selection)) if with_upstream else [name]:
        asset = graph[each]
        # A fetch shows in the table that loads it, if it brought anything new.
        if each != name and asset.brings:
            continue
        records = asset.records(session)
        for record in (records[day] for day in records.keys() & needed[each]):
            for other in record.inputs.keys() & needed:
                needed[other].update(record.inputs[other].late_days)
        noted = history.of(each)
        entries += (
            entry
            for entry in (*noted, *_unnoted(each, records, noted))
            if (key is None or not entry.key or asset.is_broken or entry.key in needed[each])
            and (since is None or entry.at >= since)
            and (entry.changed or each == name)
        )
    entries.sort(key=lambda entry: (entry.at, entry.name, entry.key), reverse=True)
    return Log(name, key, list(_with_authors(session, entries)))


def _unnoted(name: str, records: Records, noted: Sequence[Entry]) -> Iterator[Entry]:
    """What the records show and the history lacks, as after a kill or the loss of the state."""
    times = {(entry.key, entry.at) for entry in noted}
    restated = {(e.key, e.details.get("by"), e.reason) for e in noted if e.kind == RESTATEMENT}
    for key, record in records.items():
        for at, by, reason in record.restatements:
            if (key, by, reason) not in restated:
                when = datetime.fromisoformat(at)
                yield Entry(name, key, when, RESTATEMENT, reason, details={"by": by})
        for at, by, rows in record.erasures:
            if (key, when := datetime.fromisoformat(at)) not in times:
                reason = f"{count(rows, 'row')} of erased people"
                yield Entry(name, key, when, ERASURE, reason, details={"by": by})
        if (key, record.built_at) not in times:
            yield Entry(
                name,
                key,
                record.built_at,
                BUILD,
                "another tool wrote it" if record.adopted else "its cause was not noted",
                rows_after=record.rows,
                changed=record.unchanged_since is None,
                details=differences(None, record),
            )


def _with_authors(session: Session, entries: Sequence[Entry]) -> Iterator[Entry]:
    """Adds the commit that changed the definition, which may be older than the one that ran."""
    project = session.project

    @cache
    def change_of(name: str, commit: str) -> Commit | None:
        table = project.tables[name]
        files = [table.file(suffix) for suffix in (".sql", ".py", ".yaml", SCHEMA_SUFFIX)]
        functions = table.source.functions if isinstance(table.source, SqlSource) else ()
        return last_change(project.folder, commit, [*files, *functions])

    for entry in entries:
        details = entry.details
        is_committed = "commit" in details and not details.get("uncommitted")
        is_known = (
            details.get("definition_changed") and is_committed and entry.name in project.tables
        )
        if is_known and (change := change_of(entry.name, details["commit"])):
            yield replace(entry, details={**details, "changed_in": change._asdict()})
        else:
            yield entry
