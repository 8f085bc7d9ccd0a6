"""Rehearses on a user's own BigQuery everything that Tabflow sends, and checks what comes of it.

It writes a small project into a temporary folder, with datasets of its own, and puts that through
the code that the commands use.
"""

import json
import re
import signal
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from google.cloud import bigquery

from tabflow_assets.assets import open_session
from tabflow_assets.assets.table.drop import drop_table
from tabflow_assets.assets.table.migrate import apply_schemas, undo
from tabflow_assets.core.bigquery import RECORDS_DATASET, BigQuerySettings
from tabflow_assets.core.errors import DataError, Finding, TabflowError, as_failure
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.request import Request
from tabflow_assets.core.table import LAYERS
from tabflow_assets.core.version import VERSION
from tabflow_assets.engine.results import RunReport
from tabflow_assets.engine.runner import bring_up_to_date, dry_run, open_runner
from tabflow_assets.engine.session import Session
from tabflow_assets.project.loader import load_project
from tabflow_assets.sql.json_values import json_value
from tabflow_assets.storage.gcs import WRITE_ROLE, GcsRoot
from tabflow_assets.tools.adopt import adopt, bigquery_warehouse, plan_adoption
from tabflow_assets.tools.erase import open_erasing
from tabflow_assets.tools.import_bigquery import import_bigquery
from tabflow_assets.warehouse.bigquery.connection import Connection
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.probes import Probes

_LEAD = "tabflow_rehearsal_"
_ABANDONED_AFTER = timedelta(hours=6)
# Far shorter than the age of the days below, so that an expiry that is not lifted loses them.
_DEFAULT_EXPIRY_MS = 86_400_000
_FIRST, _SECOND, _THIRD = "2024-01-01", "2024-01-02", "2024-01-03"
_DAYS = {"column": "day", "start": _FIRST, "end": _THIRD}
_IN_RANGE = "WHERE day BETWEEN @start_date AND @end_date"
_EVERY_TYPE: dict[str, tuple[str, object]] = {
    "i": ("INT64", str(2**63 - 1)),
    "f": ("FLOAT64", 0.1),
    "n": ("NUMERIC", "0.000000001"),
    "big": ("BIGNUMERIC", "1234567890123456789.123456789012345678"),
    "b": ("BYTES", "AP8="),
    "flag": ("BOOL", True),
    "s": ("STRING", "日本"),
    "stamp": ("TIMESTAMP", "2024-01-01T00:00:00.000001Z"),
    "civil": ("DATETIME", "2024-01-01T09:00:00.000001"),
    "clock": ("TIME", "23:59:59.000001"),
    "j": ("JSON", {"a": [1, None]}),
}
_CHAIN = f"""WITH RECURSIVE up AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM up WHERE n < 2)
SELECT day, {{}} AS n, NULL AS note FROM lake.orders CROSS JOIN up {_IN_RANGE}"""
_SO_FAR = """SELECT @partition_date AS day, MAX(id) AS id FROM (
  SELECT id FROM lake.orders WHERE day = @partition_date
  UNION ALL SELECT id FROM mart.so_far WHERE day = DATE_SUB(@partition_date, INTERVAL 1 DAY))"""


class _Skipped(TabflowError):
    """The account may not do this part. It is no fault of Tabflow's or of BigQuery's."""


def _expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise DataError(f"{what} should be {wanted}, and is {found}.")


def _fields(columns: str) -> list[dict[str, Any]]:
    return [dict(zip(("name", "type"), c.split(), strict=True)) for c in columns.split(",")]


def _carry_out(session: Session, request: Request) -> RunReport:
    with open_runner(session, request) as runner:
        return bring_up_to_date(runner, lambda _, work: runner.run_here(work, "rehearsal"))


class Rehearsal:
    """Each act builds on what those before it have stored, and returns what it has shown."""

    def __init__(self, folder: Path, settings: BigQuerySettings, bucket: GcsRoot | None) -> None:
        """`folder` has a project with no tables yet, whose root `bucket` may be written."""
        self._folder, self._settings, self._bucket = folder, settings, bucket

    def findings(self) -> Iterator[Finding]:
        acts: dict[str, Callable[[], str]] = {
            "Loads and checks": self._load,
            "Every type": self._every_type,
            "Queries": self._query,
            "A late file and a bad one": self._late_file,
            "Loads from a bucket": self._direct_load,
            "Months and backfills": self._months,
            "External tables": self._external,
            "Import and adopt": self._adopt,
            "Migration": self._migrate,
            "Renames": self._rename,
            "Kinds of table": self._kinds,
            "Erasure": self._erase,
            "Outside readers": self._readers,
        }
        for subject, act in acts.items():
            try:
                yield Finding(subject, "ok", act())
            except _Skipped as error:
                yield Finding(subject, "warning", f"It was skipped. {error}")
            except Exception as error:
                yield Finding(subject, "error", str(as_failure(error)))
        try:
            yield from self._probes()
        except Exception as error:
            yield Finding("Open points", "error", str(as_failure(error)))

    def _probes(self) -> Iterator[Finding]:
        self._define_externals()
        with self._session() as session:
            project, connection = session.project, bigquery_warehouse(session, "doctor").connection
            tables = project.tables["lake.shards"], project.tables["lake.stream"]
            yield from Probes(project, connection, *tables).findings()

    def _load(self) -> str:
        checks = {
            "unique": ["id"],
            "unique_ever": ["id"],
            "accepted_values": {"shop": ["north"]},
            "custom": {"positive": "SELECT id FROM lake.orders WHERE id < 0"},
        }
        options = {"cluster_by": ["id"], "require_partition_filter": True, "expire_after": "0d"}
        settings = {"load": {"from": "files/orders/{date}/*.csv"}, "partition": _DAYS}
        columns = _fields("day DATE, id INT64, shop STRING")
        self._define("lake.orders", columns, **settings, checks=checks, bigquery=options)
        self._write(f"files/orders/{_FIRST}/a.csv", "id,shop\n1,north\n")
        self._write(f"files/orders/{_SECOND}/a.csv", "id,shop\n2,north\n")
        self._run("lake.orders")
        _expect("The ids", self._values("id", f"lake.orders WHERE day >= '{_FIRST}'"), [1, 2])
        return "Two days were staged, checked and published, whatever their datasets' expiry."

    def _every_type(self) -> str:
        nested = {"name": "r", "type": "RECORD", "mode": "REPEATED", "fields": _fields("k STRING")}
        columns = [{"name": name, "type": kind} for name, (kind, _) in _EVERY_TYPE.items()]
        row = {name: value for name, (_, value) in _EVERY_TYPE.items()} | {"r": [{"k": "x"}]}
        shape = {"name": "g", "type": "GEOGRAPHY"}
        self._define("lake.types", [*columns, nested, shape], load={"from": "files/types.json"})
        self._write("files/types.json", json.dumps(row | {"g": "POINT(1 2)"}))
        self._run("lake.types")
        (found,) = self._rows("SELECT * FROM lake.types")
        _expect("The shape", str(found.pop("g")).replace("T (", "T("), "POINT(1 2)")
        for name, value in found.items():
            _expect(f'The column "{name}"', value, row[name])
        return "Each came back exactly, DATETIME and TIME from Parquet among them."

    def _query(self) -> str:
        self._define_chain("day DATE, n INT64, note STRING")
        with self._session() as session, open_runner(session, Request(("warehouse.chain",))) as run:
            _expect("What a dry run prices", list(dry_run(run).bytes), ["warehouse.chain"])
        self._run("warehouse.chain")
        _expect("The numbers", self._values("n", "warehouse.chain"), [2, 4, 4, 8])
        return "A dry run priced a query, and its WITH RECURSIVE and bare NULL were inserted."

    def _late_file(self) -> str:
        self._write(f"files/orders/{_FIRST}/late.csv", "id,shop\n3,north\n")
        self._write(f"files/orders/{_SECOND}/bad.csv", "id,shop\n2,south\n-1,north\n")
        failed = self._report("lake.orders").results["lake.orders"].failed
        (self._folder / f"files/orders/{_SECOND}/bad.csv").unlink()
        _expect("The days that failed", [day.label for day in failed], [_SECOND])
        for words in ("checks.unique", "checks.accepted_values", "checks.custom"):
            if not any(words in message for message in failed.values()):
                raise DataError(f"{words} should have failed. The day's error is {failed}.")
        _expect("The ids", self._values("id", f"lake.orders WHERE day >= '{_FIRST}'"), [1, 2, 3])
        return "One day was replaced. The other failed each check, and kept its rows."

    def _direct_load(self) -> str:
        if self._bucket is None:
            raise _Skipped(f"It needs a gs:// root on which the account has {WRITE_ROLE}.")
        options = {"direct_load": "always", "expire_after": "0d"}
        settings = {"load": {"from": "bucket/{date}/*"}, "bigquery": options}
        self._define("lake.direct", _fields("day DATE, id INT64"), partition=_DAYS, **settings)
        pq.write_table(pa.table({"id": [2]}), self._folder / "a.parquet")
        self._write("a.json", '{"id": 1}\n')
        for day, name in ((_FIRST, "a.json"), (_SECOND, "a.parquet")):
            self._bucket.put(self._folder / name, f"bucket/{day}/{name}")
        facts = self._run("lake.direct").results["lake.direct"].metadata
        _expect("The ids", self._values("id", "lake.direct"), [1, 2])
        if (direct := facts.get("days_loaded_directly", 0)) != 2:
            raise _Skipped(
                f"BigQuery loaded {direct} of 2 days itself, and the readers took the rest. "
                "It needs roles/storage.legacyBucketReader, and a bucket in its location."
            )
        return "JSON Lines and Parquet were loaded straight from the bucket."

    def _months(self) -> str:
        days = "UNNEST(GENERATE_DATE_ARRAY(@start_date, @end_date)) AS day"
        partition = {"column": "seen", "start": _FIRST, "end": "2024-02-01"}
        function = "CREATE TEMP FUNCTION midnight(d DATE) AS (TIMESTAMP(d));"
        sql = f"{function} SELECT midnight(day) AS seen FROM {days}"
        self._define("warehouse.times", _fields("seen TIMESTAMP"), sql, partition=partition)
        sql = (
            "SELECT DATE_TRUNC(DATE(seen), MONTH) AS month, COUNT(*) AS n FROM warehouse.times "
            "WHERE seen >= @start_time AND seen < @end_time GROUP BY month"
        )
        partition |= {"column": "month", "every": "month"}
        self._define("mart.months", _fields("month DATE, n INT64"), sql, partition=partition)
        self._run("mart.months")
        _expect("The days in each month", self._values("n", "mart.months"), [1, 31])
        priority = self._settings.backfill_priority
        return f"Days by a TIMESTAMP were built at {priority} priority, and months from them."

    def _external(self) -> str:
        times = f"UNNEST([TIMESTAMP '{_FIRST} 01:00:00', TIMESTAMP '{_SECOND} 01:00:00']) AS seen"
        self._as_another_tool(
            "CREATE TABLE `{mart}.shards_20240101` AS SELECT 1 AS id;"
            "CREATE TABLE `{mart}.shards_20240102` AS SELECT 2 AS id;"
            "CREATE TABLE `{mart}.stream` (seen TIMESTAMP, id INT64) "
            "PARTITION BY TIMESTAMP_TRUNC(seen, HOUR);"
            f"INSERT INTO `{{mart}}.stream` (seen, id) SELECT seen, 1 FROM {times};"
            f"CREATE TABLE `{{mart}}.plain` AS SELECT DATE(seen) AS day, 1 AS id FROM {times}"
        )
        tables = self._define_externals()
        with self._session() as session:
            for name in tables:
                found = {day.label: r.rows for day, r in session.catalog.records(name).items()}
                _expect(f"The rows of {name}", found, {_FIRST: 1, _SECOND: 1})
        _expect("The ids", self._values("id", "lake.shards"), [1, 2])
        return "Shards, hourly partitions and a plain table each showed their days."

    def _adopt(self) -> str:
        self._as_another_tool(
            "CREATE TABLE `{mart}.theirs` (day DATE, n INT64) PARTITION BY day;"
            f"INSERT INTO `{{mart}}.theirs` (day, n) VALUES (DATE '{_FIRST}', 1)"
        )
        with self._session() as session:
            imported = import_bigquery(
                session, [self._settings.dataset("mart")], "mart", ["theirs"]
            )
            _expect("What was imported", [table.name for table in imported], ["mart.theirs"])
        self._write("mart/theirs.sql", "SELECT @partition_date AS day, 2 AS n")
        with self._session() as session:
            adopted = adopt(session, plan_adoption(session, ["mart.theirs"]))
            _expect("The days that were adopted", [days for _, days in adopted], [1])
        day = PartitionKey.parse(_FIRST)
        self._run("mart.theirs", first=day, last=day, force=True)
        _expect("The rebuilt day", self._values("n", "mart.theirs"), [2])
        with self._session() as session:
            drop_table(session, "mart.theirs")
        self._undefine("mart.theirs")
        return "Another tool's table was described, taken over, rebuilt and dropped."

    def _migrate(self) -> str:
        self._define_chain("day DATE, n STRING, note STRING", "CAST({} AS STRING)")
        try:
            with self._session() as session:
                list(apply_schemas(session, ["warehouse.chain"], breaking=True))
            _expect("The texts", self._values("n", "warehouse.chain"), ["2", "4", "4", "8"])
        finally:
            self._define_chain("day DATE, n INT64, note STRING")
        with self._session() as session:
            table = session.project.tables["warehouse.chain"]
            undo(session, table)
            _expect("The damage", session.migrator().damage(table), [])
        _expect("The numbers", self._values("n", "warehouse.chain"), [2, 4, 4, 8])
        return "A column's type was changed in a copy, which was swapped in and out again."

    def _rename(self) -> str:
        self._undefine("warehouse.chain")
        self._define_chain(
            "day DATE, n INT64, note STRING", name="mart.chain", renamed_from="warehouse.chain"
        )
        with self._session() as session:
            _expect("The renames", len(list(apply_schemas(session, ["mart.chain"]))), 1)
        _expect("The numbers", self._values("n", "mart.chain"), [2, 4, 4, 8])
        return "A table was copied to another dataset, counted, and renamed there."

    def _kinds(self) -> str:
        self._undefine("mart.chain")
        of = {"of": "lake.orders", "key": ["shop"]}
        self._write("mart/latest.yaml", yaml.safe_dump({"latest": of | {"order": "id"}}))
        history = {"of": "lake.orders", "key": ["id"], "track": ["shop"]}
        self._write("mart/history.yaml", yaml.safe_dump({"history": history}))
        self._write("functions/same.sql", "CREATE TEMP FUNCTION same(n INT64) AS (n);")
        sql = "SELECT same(id) AS id FROM mart.latest"
        self._define("mart.view", _fields("id INT64"), sql, view=True)
        checks = {"references": {"id": "lake.orders.id"}}
        columns, by_day = _fields("day DATE, id INT64"), {"column": "day"}
        self._define("mart.so_far", columns, _SO_FAR, partition=by_day, checks=checks)
        names = "mart.view", "mart.history", "mart.so_far"
        self._run(*names)
        self._write(f"files/orders/{_THIRD}/a.csv", "id,shop\n4,north\n")
        self._run(*names)
        _expect("The latest ids", self._values("id", "mart.view"), [4])
        _expect("The ids that hold", self._values("id", "mart.history WHERE valid_to IS NULL"), [4])
        _expect("The greatest ids so far", self._values("id", "mart.so_far"), [3, 3, 4])
        return "A view, a cumulative table, `latest` and `history` each took in a new day."

    def _erase(self) -> str:
        load = {"from": "files/people.csv"}
        self._define("lake.people", _fields("who STRING"), load=load, subject=["who"])
        self._write("files/people.csv", "who\nann\nbob\n")
        self._run("lake.people")
        with self._session() as session, open_erasing(session, "who", ["ann"]) as job:
            job.carry_out("rehearsal", _carry_out, lambda *_: None)
        _expect("The people", self._values("who", "lake.people"), ["bob"])
        return "One person's row was found and deleted, and the other's was kept."

    def _readers(self) -> str:
        try:
            with self._session() as session:
                _expect("Its readers", list(session.migrator().outside_readers("lake.orders")), [])
        except TabflowError as error:
            raise _Skipped(str(error)) from None
        return "The job log was read, and Tabflow's own jobs were left out."

    def _define_chain(
        self, columns: str, spelling: str = "{}", name: str = "warehouse.chain", **settings: object
    ) -> None:
        sql = _CHAIN.format(spelling.format("2 * id * n"))
        self._define(name, _fields(columns), sql, partition={"column": "day"}, **settings)

    def _define_externals(self) -> list[str]:
        sources = {"lake.shards": "shards_*", "lake.stream": "stream", "lake.plain": "plain"}
        for name, source in sources.items():
            external = f"{self._settings.dataset('mart')}.{source}"
            partition = _DAYS | {"timezone": "Asia/Tokyo"}
            self._define(
                name, _fields("day DATE, id INT64"), external=external, partition=partition
            )
        return list(sources)

    def _define(
        self, name: str, columns: list[dict[str, Any]], sql: str = "", /, **settings: object
    ) -> None:
        stem = name.replace(".", "/")
        self._write(f"{stem}.schema.json", json.dumps(columns))
        self._write(f"{stem}.yaml", yaml.safe_dump(settings))
        if sql:
            self._write(f"{stem}.sql", sql)

    def _undefine(self, name: str) -> None:
        for file in self._folder.glob(f"{name.replace('.', '/')}.*"):
            file.unlink()

    def _write(self, path: str, text: str) -> None:
        (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / path).write_text(text, encoding="utf-8")

    def _session(self) -> Session:
        return open_session(load_project(self._folder))

    def _report(self, *names: str, **flags: Any) -> RunReport:
        with self._session() as session:
            return _carry_out(session, Request(names, **flags))

    def _run(self, *names: str, **flags: Any) -> RunReport:
        report = self._report(*names, **flags)
        for table, _, message in report.errors:
            raise DataError(f"{table}: {message}")
        return report

    def _as_another_tool(self, script: str) -> None:
        mart = f"{self._settings.project}.{self._settings.dataset('mart')}"
        with self._session() as session:
            jobs = Jobs(bigquery_warehouse(session, "doctor").connection)
            jobs.query("probe", script.format(mart=mart))

    def _rows(self, sql: str) -> list[dict[str, object]]:
        with self._session() as session, session.warehouse.query(sql) as rows:
            return [
                {column.name: json_value(row[column.name], column) for column in rows.schema}
                for row in rows.as_dicts()
            ]

    def _values(self, column: str, source: str) -> list[object]:
        return [row[column] for row in self._rows(f"SELECT {column} FROM {source} ORDER BY 1")]


@contextmanager
def rehearse(session: Session) -> Iterator[Iterator[Finding]]:
    """Gives the findings as they come. They name no project, account, bucket or address.

    Whatever was created is removed when the block ends, however it ends.
    """
    connection = bigquery_warehouse(session, "doctor --rehearse").connection
    tag = f"{_LEAD}{uuid.uuid4().hex[:8]}"
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="tabflow-")))
        hidden = _hidden_words(session, folder)
        findings = _findings(session, connection, folder, tag, cleanup)
        yield (replace(found, message=_redacted(found.message, hidden)) for found in findings)


def _findings(
    session: Session, connection: Connection, folder: Path, tag: str, cleanup: ExitStack
) -> Iterator[Finding]:
    try:
        section = _scratch_settings(session, connection, tag)
        settings, location = (
            BigQuerySettings.model_validate(section),
            _writable_bucket(session, tag),
        )
        bucket = GcsRoot("bucket", location, settings, folder) if location else None
        cleanup.callback(_remove, connection, settings, bucket)
        _create_datasets(connection, settings)
    except TabflowError as error:
        yield Finding("Scratch datasets", "error", str(error))
        return
    storage = {"files": "./files"} | ({"bucket": location} if location else {})
    head = {
        "name": "rehearsal",
        "environments": {"local": {"storage": storage, "bigquery": section}},
    }
    (folder / "tabflow.yaml").write_text(yaml.safe_dump(head), encoding="utf-8")
    server = "an emulator" if settings.endpoint else "BigQuery"
    versions = f"Tabflow {VERSION} and google-cloud-bigquery {bigquery.__version__}"
    yield Finding("Rehearsal", "ok", f"{versions}, on {server} in {settings.location}.")
    yield from Rehearsal(folder, settings, bucket).findings()


def _scratch_settings(session: Session, connection: Connection, tag: str) -> dict[str, object]:
    own = connection.settings
    kept = {"project", "billing_project", "backfill_priority", "impersonate", "endpoint"}
    return own.model_dump(include=kept, exclude_none=True) | {
        "credentials": own.credentials and str(session.project.resolve(own.credentials)),
        "location": connection.location,
        "datasets": {key: f"{tag}_{key}" for key in (*LAYERS, RECORDS_DATASET)},
        "maximum_bytes_billed": "1GB",
        "job_timeout": "10m",
    }


def _writable_bucket(session: Session, tag: str) -> str | None:
    """A folder there that no pattern matches, since its name starts with a dot."""
    for name, location in session.project.environment.storage.items():
        root = session.storage.root_of(name) if location.startswith("gs://") else None
        needed = ["storage.objects.create", "storage.objects.delete"]
        if isinstance(root, GcsRoot) and not root.lacking(needed):
            return f"{location.rstrip('/')}/.{tag}"
    return None


def _create_datasets(connection: Connection, settings: BigQuerySettings) -> None:
    """Also removes those that a killed rehearsal left."""
    client = connection.client

    def listed(**request: Any) -> list[str]:
        return [each.dataset_id for each in client.list_datasets(settings.project, **request)]

    for name in filter(
        re.compile(rf"{_LEAD}[0-9a-f]{{8}}_[a-z]+").fullmatch, connection.call(listed)
    ):
        left = connection.dataset(settings.project, name)
        if left and left.created and datetime.now(UTC) - left.created > _ABANDONED_AFTER:
            with suppress(TabflowError):
                _remove_dataset(connection, name)
    for key, name in settings.datasets.items():
        dataset = bigquery.Dataset(bigquery.DatasetReference(settings.project, name))
        dataset.location = settings.location
        if key in ("lake", RECORDS_DATASET):
            dataset.default_partition_expiration_ms = _DEFAULT_EXPIRY_MS
        connection.call(partial(client.create_dataset, dataset, exists_ok=True))


def _remove(connection: Connection, settings: BigQuerySettings, bucket: GcsRoot | None) -> None:
    """A second Ctrl-C does not stop it."""
    with ExitStack() as steps:
        if threading.current_thread() is threading.main_thread():
            steps.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)
            )
        for name in settings.datasets.values():
            steps.callback(_remove_dataset, connection, name)
        for file in bucket.list("bucket", lambda path: True) if bucket else ():
            assert bucket
            steps.callback(bucket.delete, file.path)


def _remove_dataset(connection: Connection, name: str) -> None:
    dataset = bigquery.DatasetReference(connection.settings.project, name)
    remove = connection.client.delete_dataset
    if connection.dataset(dataset.project, name):
        connection.call(partial(remove, dataset, delete_contents=True, not_found_ok=True))


def _hidden_words(session: Session, folder: Path) -> Mapping[str, str]:
    project, own = session.project, session.project.environment.bigquery
    assert own is not None
    roots = [location for location in project.environment.storage.values() if "://" in location]
    words = {location.split("/")[2]: "BUCKET" for location in roots}
    words |= dict.fromkeys(own.datasets.values(), "DATASET")
    words |= {str(folder): "FOLDER", str(project.folder): "FOLDER"}
    words |= {own.credentials: "KEY_FILE"} if own.credentials else {}
    return words | {own.job_project: "BILLING_PROJECT", own.project: "PROJECT"}


def _redacted(text: str, hidden: Mapping[str, str]) -> str:
    text = re.sub(r"(https?|gs)://[^\s,;]+", "ADDRESS", text)
    text = re.sub(r"[\w.+-]+@[\w-]+(\.[\w-]+)+", "ACCOUNT", text)
    text = re.sub(r"(?i)(project[ _a-z]*[:/ ]+)\d{6,}", r"\1NUMBER", text)
    for word in sorted(hidden, key=len, reverse=True):
        text = re.sub(rf"(?<![\w-]){re.escape(word)}(?![\w-])", hidden[word], text)
    return text
