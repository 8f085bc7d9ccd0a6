"""Incremental extracts: which ones are, what each holds, and what an increment cannot bring it.

Tableau appends only the rows beyond the extract's greatest key, and a full refresh drops the rows
that the tables no longer have. So neither kind of job can stand in for the other.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from tabflow_assets.assets.datasource.cadence import is_full_due
from tabflow_assets.assets.datasource.state import RefreshState
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Content, Target
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.tableau.metadata import ExtractTimes
from tabflow_assets.core.partitions import WHOLE, PartitionKey, named
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord, Records
from tabflow_assets.core.tableau import Datasource

Holdings = dict[str, dict[str, Any]]
"""By table and then by a partition's label, the fields of a `Stamp`."""


class Stamp(NamedTuple):
    """A partition as an extract took it in."""

    version: str
    content: str
    rows: int
    complete: bool

    @classmethod
    def of(cls, record: BuildRecord) -> "Stamp":
        return cls(record.version[:12], record.content[:12], record.rows, record.complete)

    def has_rows_of(self, other: "Stamp") -> bool:
        same_content = bool(self.content) and self.content == other.content
        return self.version == other.version or same_content or self.rows == other.rows == 0


_ABSENT = Stamp("", "", 0, True)


def find_target(client: TableauClient, datasource: Datasource) -> Target:
    """What the file names, and its kind. Raises `Terminal` rather than guess that it is full."""
    content = client.catalog.find(datasource)
    tasks, said = tuple(client.catalog.tasks_of(content)), datasource.settings.says_incremental
    needs_times = said is None and not tasks
    times = client.metadata.extract_times([content]).get(content.id) if needs_times else None
    seen = note_kind(client, datasource, content, times)
    if said is not None or seen is not None:
        return Target(content, tasks, bool(seen) if said is None else said)
    risk = (
        "If the extract is incremental, a full refresh drops the rows that its source no longer "
        f"has. Set `incremental` to true or false in {datasource.file}"
    )
    is_own = content.owner_id in (None, client.connection.session.server.user_id)
    if client.catalog.tasks_are_refused or not (is_own or client.jobs.is_administrator()):
        raise errors.Terminal(
            "Tableau does not show this user its tasks, and the Metadata API does not tell what "
            f"kind of extract it is. {risk}"
        )
    return Target(content, tasks, False, f"it has no task, so it is refreshed in full. {risk}")


def note_kind(
    client: TableauClient, datasource: Datasource, content: Content, times: ExtractTimes | None
) -> bool | None:
    """Whether it is incremental by what is seen or remembered; None if nothing tells.

    Once it was, it stays so, whatever becomes of its tasks.
    """
    tasks = client.catalog.tasks_of(content)
    known: bool | None = client.memory.recall("kind", content.id).get("incremental")
    seen = known
    if known or datasource.settings.says_incremental:
        seen = True
    elif tasks:
        seen = all(task.incremental for task in tasks)
    elif times and times.incremental:
        seen = known is None or times.full is None or times.incremental > times.full
    elif times:
        seen = False
    if seen != known:
        client.memory.remember("kind", {"incremental": seen}, content.id)
    return seen


def verified_tables(project: Project, datasource: Datasource) -> list[str]:
    """The table that `verify` reads, and if that is a view, the tables behind it."""
    if datasource.settings.verify is None:
        return []
    table = project.tables[datasource.reads[0]]
    return [table.name, *(table.inputs if table.is_view else ())]


@dataclass(frozen=True)
class JobPlan:
    """The next job of one datasource."""

    incremental: bool
    why_full: str = ""
    """Set where an incremental extract is to be replaced."""
    missed: str = ""
    """What the extract will still lack."""
    appends: bool = True
    """Whether the tables have anything that an increment would take."""
    holdings: Holdings = field(default_factory=dict)
    """What the extract will hold."""


class Increments:
    """Plans the jobs of incremental extracts. Call it only while holding the extract's slot."""

    def __init__(self, project: Project, client: TableauClient) -> None:
        self._project, self._client, self._memory = project, client, client.memory

    def plan(
        self,
        datasource: Datasource,
        content: Content,
        state: RefreshState,
        records: Mapping[str, Records],
        *,
        now: datetime,
        accept_loss: bool,
    ) -> JobPlan:
        records = {name: self._as_stored(datasource, name, own) for name, own in records.items()}
        present = _holdings(records)
        held = self._held(content, state, records)
        missed: dict[str, list[PartitionKey]] = {}
        appends = False
        for table, key, is_taken in self._changes(datasource, held, records, now):
            appends |= is_taken
            if not is_taken:
                missed.setdefault(table, []).append(key)
        changed = ", ".join(named(table, keys) for table, keys in missed.items())
        lack = changed and f"{changed} changed after the extract had taken in later rows"
        if datasource.settings.allows_full:
            is_time = "`full_every` asks for it" if is_full_due(datasource, state, now) else ""
            if why_full := lack or state.behind or is_time:
                return JobPlan(False, why_full, holdings=present)
        if accept_loss or not missed:
            return JobPlan(True, holdings=present)
        if times := self._client.metadata.extract_times([content]).get(content.id):
            self._memory.remember("if_full", {"at": str(times.full), "held": present}, content.id)
        after = {
            table: {**own, **{k.label: held[table].get(k.label, _ABSENT) for k in keys}}
            for table, own in present.items()
            for keys in [missed.get(table, [])]
        }
        return JobPlan(True, missed=lack, appends=appends, holdings=after)

    def note_sending(self, content: Content, plan: JobPlan | None) -> None:
        """So that whoever sees the job end knows what it was. None is for a plain full extract."""
        if plan or self._memory.recall("job", content.id):
            self._memory.remember("job", asdict(plan) if plan else {}, content.id)

    def last_sent(self, content: Content) -> JobPlan | None:
        return JobPlan(**sent) if (sent := self._memory.recall("job", content.id)) else None

    def note_success(self, content: Content, plan: JobPlan | None) -> None:
        self._memory.remember("held", plan.holdings if plan else {}, content.id)
        self._memory.remember("job", {}, content.id)
        if not (plan and plan.missed):
            self._memory.remember("if_full", {}, content.id)
        if not (plan and plan.incremental):
            self._memory.remember("accepted", {}, content.id)

    def _as_stored(self, datasource: Datasource, name: str, records: Records) -> Records:
        """A view counts as one row. Where `verify` sees through it, only its SQL changes that."""
        if not self._project.tables[name].is_view:
            return records
        if datasource.settings.verify and name == datasource.reads[0]:
            records = {k: replace(r, version=r.definition, content="") for k, r in records.items()}
        return {key: replace(record, rows=1, content="") for key, record in records.items()}

    def _held(
        self, content: Content, state: RefreshState, records: Mapping[str, Records]
    ) -> Holdings:
        if noted := self._memory.recall("if_full", content.id):
            times = self._client.metadata.extract_times([content]).get(content.id)
            # Someone has refreshed it in full since it fell behind. No clocks are compared.
            if times and times.full and str(times.full) != noted["at"]:
                self._memory.remember("held", noted["held"], content.id)
        held = self._memory.recall("held", content.id)
        if held or state.succeeded_at is None:
            return held
        # It was last refreshed before its partitions were noted.
        before = {
            table: {key: each for key, each in own.items() if each.changed_at <= state.succeeded_at}
            for table, own in records.items()
        }
        self._memory.remember("held", held := _holdings(before), content.id)
        return held

    def _changes(
        self, datasource: Datasource, held: Holdings, records: Mapping[str, Records], now: datetime
    ) -> Iterator[tuple[str, PartitionKey, bool]]:
        """Each partition that differs from what is held, and whether an increment can take it.

        One that the table no longer has is no change: that is the history which is being kept.
        """
        for table, own in records.items():
            stamps = {PartitionKey.parse(k): Stamp(*v) for k, v in held.get(table, {}).items()}
            newest = max((key for key, stamp in stamps.items() if stamp.rows), default=None)
            is_verified = table in verified_tables(self._project, datasource)
            for key, record in own.items():
                was = stamps.get(key, _ABSENT)
                if was.has_rows_of(Stamp.of(record)):
                    continue
                # Whether rows added to the last partition are taken depends on the extract's key,
                # which Tableau does not tell. Only `verify` can.
                grew = (
                    key == newest and record.rows > was.rows and (key is WHOLE or not was.complete)
                )
                is_beyond = newest is None or key > newest or (grew and is_verified)
                yield table, key, is_beyond or self._is_reread(datasource, table, key, now)

    def _is_reread(
        self, datasource: Datasource, table: str, key: PartitionKey, now: datetime
    ) -> bool:
        if not (datasource.settings.rereads and key):
            return False
        partitioning = self._project.tables[table].partitioning
        return bool(
            partitioning and partitioning.start_of(key) >= now - datasource.settings.rereads
        )


def _holdings(records: Mapping[str, Records]) -> Holdings:
    return {
        table: {key.label: Stamp.of(record) for key, record in own.items()}
        for table, own in records.items()
    }
