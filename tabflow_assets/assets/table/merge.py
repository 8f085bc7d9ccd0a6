"""Builds `latest` and `history` by merging the feed's new days into what is stored."""

from collections.abc import Sequence
from dataclasses import replace

from tabflow_assets.assets.table.erasure_list import kept_out
from tabflow_assets.assets.table.materialization import ReplacePartitions
from tabflow_assets.assets.table.merged_days import ADOPTED, Feed, Merged, merged_into
from tabflow_assets.assets.table.sources import withheld_failure
from tabflow_assets.assets.table.staleness import TablePlan
from tabflow_assets.core.errors import DataError, count
from tabflow_assets.core.partitions import LAST_KEY, WHOLE, PartitionKey, named
from tabflow_assets.core.records import BuildRecord, new_version
from tabflow_assets.core.table import SqlSource, Table, newest_changes_table
from tabflow_assets.engine.asset import Step
from tabflow_assets.engine.session import Session
from tabflow_assets.sql import merges
from tabflow_assets.sql.quoting import quote_name


class Merge(ReplacePartitions):
    """The table is staged, checked and published whole, with the days that it has taken in."""

    def __init__(self, step: Step, table: Table) -> None:
        super().__init__(step, table)
        assert table.settings.merge
        name, request = table.settings.merge.of, step.request
        # Before any row is read, so that a day which changes meanwhile is merged again.
        records = self.session.catalog.records(name)
        self.feed = Feed(self.session.project, name, records, self.session.now())
        self.merged: Merged = {}
        self.is_forced = request.forces(table.name)
        self.accepts_loss = request.gives_up(table.name, WHOLE)

    def noted(self, record: BuildRecord) -> BuildRecord:
        return replace(super().noted(record), merged=self.merged)

    def reading(self, sql: str, days: Sequence[PartitionKey]) -> SqlSource:
        only = {self.feed.table.name: frozenset(days)}
        return SqlSource(sql, self.session.project.functions, only=only)

    def require_no_loss(self, lost: str, why: str) -> None:
        if not self.accepts_loss:
            flags = "--force " * self.is_forced + "--accept-loss"
            raise DataError(
                f"{self.table.file('.yaml')}: {why}, which would lose {lost}. To give that up, "
                f"run `tabflow run {self.table.name} {flags}`."
            )

    def require_days(
        self, record: BuildRecord | None, gone: Sequence[PartitionKey], why: str
    ) -> None:
        """Where `of` has changed, a day that the former feed still has is no loss."""
        session, feed = self.session, self.feed
        for name in record.inputs if record and gone else ():
            if name != feed.table.name and name in session.project.tables:
                feed = Feed(session.project, name, session.catalog.records(name), session.now())
        if gone := [day for day in gone if not feed.has(day)]:
            lost = f"what it took from {named(feed.table.name, gone)}, now expired or gone"
            self.require_no_loss(lost, why)


class HistoryMerge(Merge):
    """Winds the stored history back to the first day that changed, and goes on from there."""

    def staged_as(self, plans: Sequence[TablePlan]) -> Table:
        (plan,), feed = plans, self.feed
        record, merged = plan.record, merged_into(plan.record)
        is_sound = record and record.definition == self.table.fingerprint and not record.damage
        since = None
        if is_sound and merged and not self.is_forced:
            since = min(feed.changed(merged), default=LAST_KEY)
        why = f"it must be built again from {since}" if since else "it must be built afresh"
        needed = [day for day in feed.gone(merged) if not since or since <= day]
        self.require_days(record, needed, why)
        if ADOPTED in merged and since is None:
            self.require_no_loss("the history that it was adopted with", why)
        earlier = {n: v for n, v in merged.items() if since and (n == ADOPTED or n < since.label)}
        self.merged = {**earlier, **feed.versions}
        days = feed.snapshots(since)
        sql = merges.history_query(self.table, feed.table, days, since)
        return replace(self.table, source=self.reading(sql, days))


class LatestMerge(Merge):
    """Keeps each key's newest change in a table beside it, and takes its rows from that.

    The deletes are kept there too, or a change that came late would bring a deleted row back.
    That table has a record of its own, so it may be ahead after a kill or a failed check.
    """

    def staged_as(self, plans: Sequence[TablePlan]) -> Table:
        (plan,) = plans
        changes = newest_changes_table(self.table, self.feed.table)
        stored = self.session.catalog.records(changes.name).get(WHOLE)
        is_sound = stored and stored.definition == changes.fingerprint and not stored.damage
        why = "it must be built afresh"
        if stored and is_sound and not self.is_forced:
            why = self._merge(changes, stored.merged)
        if why:
            needed = self.feed.gone({**merged_into(plan.record), **merged_into(stored)})
            self.require_days(plan.record, needed, why)
            if not is_sound:
                self.session.warehouse.drop(changes.name)
            self._publish(changes, self.feed.days, None, self.feed.versions)
        if ADOPTED in merged_into(plan.record):
            self._require_adopted_keys(changes)
        return replace(self.table, source=SqlSource(merges.latest_rows(self.table, changes.name)))

    def _merge(self, changes: Table, merged: Merged) -> str:
        """Returns why all days must be read instead, if they must."""
        self.merged, days = merged, self.feed.changed(merged)
        corrected = [day for day in days if day.label in merged]
        try:
            if days:
                self._publish(changes, days, corrected, {**merged, **self.feed.versions})
        except DataError:
            if not corrected:
                raise
            return f"the correction of {named(self.feed.table.name, corrected)} needs a new build"
        return ""

    def _publish(
        self,
        changes: Table,
        days: Sequence[PartitionKey],
        corrected: Sequence[PartitionKey] | None,
        merged: Merged,
    ) -> None:
        session = self.session
        sql = merges.newest_changes_query(self.table, self.feed.table, days, corrected)
        changes = replace(changes, source=self.reading(sql, days))
        record = BuildRecord(
            WHOLE, new_version(), changes.fingerprint, session.now(), complete=True, merged=merged
        )
        session.warehouse.prepare(changes)
        with session.warehouse.stage(changes, self.step.run_id) as stage:
            stage.erased = kept_out(session, self.table, changes)
            try:
                stage.add_query([record])
            except DataError as error:
                own = DataError(f"{self.table.file('.yaml')}: {str(error).partition(': ')[2]}")
                raise withheld_failure(session, self.table) or own from None
            record = record.with_rows(stage.measures()[WHOLE], None)
            session.locks.require_held(self.table.name)
            stage.publish([record])
            self.count_facts(stage)
        self.merged = merged

    def _require_adopted_keys(self, changes: Table) -> None:
        assert self.table.settings.latest
        key = ", ".join(map(quote_name, self.table.settings.latest.key))
        ours, theirs = (
            f"SELECT {key} FROM {table.name} AS {merges.ROW}" for table in (self.table, changes)
        )
        sql = f"SELECT COUNT(*) AS n FROM ({ours} EXCEPT DISTINCT {theirs})"
        with self.session.warehouse.query(sql) as rows:
            (row,) = rows.as_dicts()
        if isinstance(lost := row["n"], int) and lost:
            why = f"it must be built from {self.feed.table.name}"
            self.require_no_loss(f"{count(lost, 'adopted key')} that no day of it has", why)


def as_next_merged(session: Session, table: Table) -> Table:
    """The table with the query that takes in its feed's changed days, to estimate its cost."""
    assert table.settings.merge
    name, record = table.settings.merge.of, session.catalog.records(table.name).get(WHOLE)
    if record is None or record.definition != table.fingerprint:
        return table
    feed = Feed(session.project, name, session.catalog.records(name), session.now())
    # Its feed may itself be about to be built, most likely on its last day.
    days = feed.changed(record.merged) or feed.days[-1:]
    if table.settings.latest:
        sql = merges.newest_changes_query(table, feed.table, days, ())
    else:
        since = min(days, default=LAST_KEY)
        sql = merges.history_query(table, feed.table, feed.snapshots(since), since)
    return replace(table, source=SqlSource(sql, session.project.functions))
