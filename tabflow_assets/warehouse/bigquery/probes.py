"""Tries, on scratch tables, what Tabflow assumes of BigQuery and its manual leaves open."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tabflow_assets.core.bigquery import LEAST_BILLED, TableId
from tabflow_assets.core.errors import Finding, Refusal, TabflowError
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import Column, ColumnType, schema_to_json
from tabflow_assets.core.table import Table
from tabflow_assets.sql.expressions import on_days
from tabflow_assets.warehouse.bigquery.connection import Connection
from tabflow_assets.warehouse.bigquery.failures import AccessDenied, Rejected, TransactionConflict
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.protections import statistics_of_reading
from tabflow_assets.warehouse.bigquery.queries import relation, shards_of, wildcard_relation
from tabflow_assets.warehouse.bigquery.results import dicts_of

_INT = (Column("n", ColumnType.INT64),)
_LONG_INTEGER = 2**63 - 25
# BigQuery takes five changes to a table's metadata in ten seconds.
_TOO_MANY_CHANGES = 12
_READ_ONLY_FOR_ALL = TableId("bigquery-public-data", "samples", "tabflow_doctor")


class Answer(NamedTuple):
    is_as_assumed: bool
    text: str


class Probes:
    """`shards` and `stream` are external tables of two days, in shards and by a TIMESTAMP."""

    def __init__(
        self, project: Project, connection: Connection, shards: Table, stream: Table
    ) -> None:
        self._project = project
        self._connection = connection
        self._jobs = Jobs(self._connection)
        self._shards, self._stream = shards, stream

    def findings(self) -> Iterator[Finding]:
        """One that turns out otherwise, or cannot be settled, is a warning."""
        probes: dict[str, Callable[[], Answer]] = {
            "Long integers in JSON": self._long_integer,
            "A fraction in an INT64 column": lambda: self._refuses("fraction", '{"n": 1.5}'),
            "An unknown JSON key": lambda: self._refuses("unknown", '{"n": 1, "other": 2}'),
            "The byte limit of a script": self._byte_limit,
            "The wording of a conflict": self._conflict,
            "The wording of a rate limit": self._rate_limit,
            "Permissions in a dry run": self._dry_run_of_ddl,
            "Pruning of shards": self._pruning_of_shards,
            "Pruning by a time in a zone": self._pruning_by_time,
            "Labels and written rows": self._label,
            "Statistics of a query": self._statistics,
        }
        for subject, probe in probes.items():
            try:
                answer = probe()
            except TabflowError as error:
                answer = Answer(False, f"It is not settled: {error}")
            yield Finding(subject, "ok" if answer.is_as_assumed else "warning", answer.text)

    def _table(self, name: str) -> TableId:
        place = self._connection.settings.internal_id(f"probe_{name}")
        self._connection.create_table(place, {"schema": {"fields": schema_to_json(_INT)}})
        return place

    def _filled(self, name: str) -> TableId:
        place = self._table(name)
        self._jobs.query("probe", f"INSERT INTO {place.sql} (n) VALUES (1)")
        return place

    def _load(self, name: str, line: str) -> TableId:
        place, file = self._table(name), Path(self._project.folder, f"{name}.json")
        file.write_text(f"{line}\n", encoding="utf-8")
        self._jobs.load(file, "NEWLINE_DELIMITED_JSON", _INT, place)
        return place

    def _long_integer(self) -> Answer:
        place = self._load("long", f'{{"n": {_LONG_INTEGER}}}')
        rows = dicts_of(self._connection, self._jobs.query("probe", f"SELECT n FROM {place.sql}"))
        if rows == [{"n": _LONG_INTEGER}]:
            return Answer(True, "A load keeps every digit.")
        return Answer(
            False, "A load rounds them. Set `direct_load: never` on tables of JSON files."
        )

    def _refuses(self, name: str, line: str) -> Answer:
        try:
            self._load(name, line)
        except Rejected:
            return Answer(True, "A load refuses it, as the readers do.")
        return Answer(False, "A load takes it. Set `direct_load: never` on tables of JSON files.")

    def _byte_limit(self) -> Answer:
        place = self._filled("limit")
        script = f"INSERT INTO {place.sql} (n) SELECT MAX(n) FROM {place.sql};\n" * 2
        if not self._is_over(script, LEAST_BILLED // 2):
            return Answer(False, "A script went ahead over `maximum_bytes_billed`.")
        is_whole = self._is_over(script, LEAST_BILLED * 3 // 2)
        counted = "a script as a whole" if is_whole else "each statement by itself"
        return Answer(True, f"It counts {counted}, and its refusal is recognised.")

    def _is_over(self, script: str, limit: int) -> bool:
        environment = self._project.environment
        settings = self._connection.settings.model_copy(update={"maximum_bytes_billed": limit})
        limited = environment.model_copy(update={"bigquery": settings})
        project = replace(self._project, environment=limited)
        try:
            Jobs(Connection(project, self._connection.note_bill)).query("probe", script)
        except Refusal as refusal:
            if "maximum_bytes_billed" not in str(refusal):
                raise
            return True
        return False

    def _conflict(self) -> Answer:
        update = f"UPDATE {self._filled('conflict').sql} SET n = n + 1 WHERE TRUE;\n"
        script = f"BEGIN TRANSACTION;\n{update * 2}COMMIT TRANSACTION;"
        try:
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(self._jobs.query, ["probe"] * 2, [script] * 2))
        except TransactionConflict:
            return Answer(True, "It is recognised, so the transaction is sent again.")
        except Rejected as error:
            return Answer(False, f"It is not recognised, so its days fail: {error}")
        return Answer(False, "It is not settled: two transactions at once did not conflict.")

    def _rate_limit(self) -> Answer:
        change = f"ALTER TABLE {self._table('rate').sql} SET OPTIONS (description = '{{}}');"
        try:
            script = "\n".join(map(change.format, range(_TOO_MANY_CHANGES)))
            self._jobs.query("probe", script, attempts=1)
        except Rejected as error:
            return Answer(False, f"It is not recognised, so its days fail: {error}")
        except TabflowError as error:
            if "rate limit" not in str(error).lower():
                raise
            return Answer(True, "It is recognised, so the job is started again.")
        return Answer(False, "It is not settled: the limit on a table's changes was not reached.")

    def _dry_run_of_ddl(self) -> Answer:
        create = f"CREATE TABLE IF NOT EXISTS {_READ_ONLY_FOR_ALL.sql} (unused STRING)"
        try:
            self._jobs.dry_run(create, {}, location="US")
        except AccessDenied:
            return Answer(True, "They are checked, so `doctor` finds a missing role.")
        return Answer(False, "They are not checked, so only a first run finds a missing role.")

    def _pruning_of_shards(self) -> Answer:
        table, place = self._shards, self._connection.place_of(self._shards)
        shards = shards_of(self._connection, place)
        model = self._connection.table(shards[max(shards)][0]) or {}
        return self._prunes(table, wildcard_relation(table, place, model, list(shards)))

    def _pruning_by_time(self) -> Answer:
        return self._prunes(self._stream, relation(self._connection, self._stream))

    def _prunes(self, table: Table, source: str) -> Answer:
        assert table.partitioning
        one_day = on_days(table, [table.partitioning.start])
        part, whole = (
            self._jobs.dry_run(f"SELECT * FROM {source} WHERE {condition}", {})
            for condition in (one_day, "TRUE")
        )
        if not whole:
            return Answer(False, "It is not settled: the server reports no bytes.")
        if part < whole:
            return Answer(True, "A filter on the day is billed for that day.")
        return Answer(False, "A filter on the day is billed for the whole table.")

    def _label(self) -> Answer:
        place = self._filled("label")
        view = f"`{place.project}.{place.dataset}`.INFORMATION_SCHEMA.PARTITIONS"
        sql = f"SELECT * FROM {view} WHERE table_name IN ('{place.name}')"
        modified = int((self._connection.table(place) or {})["lastModifiedTime"]) / 1000
        self._connection.patch_table(place, lambda stored: {"labels": {"probe": "label"}})
        rows = dicts_of(self._connection, self._jobs.query("probe", sql))
        if not (written := rows and rows[0].get("last_modified_time")):
            return Answer(False, "It is not settled: the server does not date partitions.")
        if written.timestamp() <= modified:
            return Answer(True, "A new label on an external table is not taken for new rows.")
        return Answer(False, "A new label on an external table rebuilds its readers.")

    def _statistics(self) -> Answer:
        place = self._table("statistics")
        if statistics_of_reading(self._connection, self._jobs, place, {}, ["n"]):
            return Answer(True, "They can be read, for a migration to learn of hidden rows.")
        return Answer(False, "There are none, so a migration cannot tell that rows are hidden.")
