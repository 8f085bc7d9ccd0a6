import json
import socket
from dataclasses import dataclass
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from tabflow_assets.assets.extraction.sources import database as database_module
from tabflow_assets.assets.extraction.sources.json_lines import write_lines
from tabflow_assets.assets.extraction.sources.mysql import MySql
from tabflow_assets.assets.extraction.sources.postgres import Postgres
from tabflow_assets.assets.extraction.sources.source import SourceDown
from tabflow_assets.core.errors import DataError, TransientError
from tabflow_assets_tests.assets.extraction.tables import DAY, lake_table
from tabflow_assets_tests.servers.postgres import run_postgres
from tabflow_assets_tests.servers.relay import cutting_relay


@dataclass
class Db:
    kind: type
    url: str
    port: int
    execute: object
    target: object

    def run(self, *statements):
        return [self.execute(self.url, statement) for statement in statements][-1]

    def either(self, postgres, mariadb):
        return postgres if self.kind is Postgres else mariadb

    def fill(self, rows):
        numbers = self.either(f"generate_series(1, {rows}) AS seq", f"seq_1_to_{rows}")
        self.run(
            f"CREATE TABLE t AS SELECT seq AS id, 0 AS n, repeat('x', 500) AS s FROM {numbers}"
        )

    def fetch(self, table_options=None, **settings):
        table = lake_table({"database": {"url": self.url, **settings}}, **table_options or {})
        self.kind(table.settings.extract.database, table).fetch(DAY, self.target)
        lines = self.target.read_bytes().splitlines()
        return [json.loads(line, parse_float=Decimal) for line in lines]


@pytest.fixture(params=["postgres", "mariadb"])
def db(request, tmp_path):
    server = request.getfixturevalue(request.param)
    kind, execute = (Postgres, run_postgres) if request.param == "postgres" else (MySql, server.run)
    return Db(kind, server.new_database(), server.port, execute, tmp_path / "day.jsonl")


def test_values_land_exactly(db):
    text = 'a "b"\t100% 寿司🍣\n'
    db.run(
        "CREATE TABLE t (id BIGINT, cost DECIMAL(40, 10), rate DOUBLE PRECISION, note TEXT, "
        f"blank TEXT, nothing TEXT, raw {db.either('BYTEA', 'BLOB')}, extra JSON, secret TEXT)",
        "INSERT INTO t VALUES (9223372036854775807, 123456789012345678901234567890.0000000001, "
        f"0.30000000000000004, '{text}', '', NULL, "
        + db.either("decode(repeat('ff', 60), 'hex')", "unhex(repeat('ff', 60))")
        + """, '{"a":\n [1.10]}', 'not declared')""",
    )
    columns = {"id": "INT64", "cost": "BIGNUMERIC", "rate": "FLOAT64", "raw": "BYTES"}
    columns |= {"extra": "JSON"} | dict.fromkeys(["note", "blank", "nothing"], "STRING")
    assert db.fetch({"columns": columns}, table="t") == [
        {
            "id": 2**63 - 1,
            "cost": Decimal("123456789012345678901234567890.0000000001"),
            "rate": Decimal("0.30000000000000004"),
            "note": text,
            "blank": "",
            "nothing": None,
            "raw": "/" * 80,
            "extra": {"a": [Decimal("1.10")]},
        }
    ]


def test_each_servers_own_types_land_in_a_plain_spelling(db):
    if db.kind is Postgres:
        query = "SELECT 1234.5::money AS a, 'NaN'::float8 AS b, ARRAY[1, 2] AS c, true AS d"
        expected = {"a": Decimal("1234.50"), "b": "NaN", "c": [1, 2], "d": True}
    else:
        db.run(
            "CREATE TABLE t (a INT(5) ZEROFILL, b BIT(9), c DATE, d TIMESTAMP NULL)",
            "SET STATEMENT time_zone = '+09:00' FOR "
            "INSERT INTO t VALUES (7, 257, '0000-00-00', '2026-03-08 09:00:00')",
        )
        query = "SELECT * FROM t"
        expected = {"a": 7, "b": 257, "c": "0000-00-00", "d": "2026-03-08 00:00:00+00:00"}
    assert db.fetch(query=query) == [expected]


@pytest.mark.parametrize("column", ["on_day", "wall", "instant"])
def test_a_day_is_cut_in_the_tables_zone_even_when_the_clocks_change(db, column):
    in_utc = db.either("SET TimeZone = 'UTC';", "SET STATEMENT time_zone = '+00:00' FOR")
    db.run(
        f"CREATE TABLE t (id INT, on_day DATE, wall {db.either('TIMESTAMP', 'DATETIME')}, "
        f"instant {db.either('TIMESTAMPTZ', 'TIMESTAMP')})",
        f"""{in_utc} INSERT INTO t VALUES
        (1, '2026-03-07', '2026-03-07 23:59:59', '2026-03-08 04:59:59'),
        (2, '2026-03-08', '2026-03-08 00:00:00', '2026-03-08 05:00:00'),
        (3, '2026-03-08', '2026-03-08 23:59:59', '2026-03-09 03:59:59'),
        (4, '2026-03-09', '2026-03-09 00:00:00', '2026-03-09 04:00:00')""",
    )
    options = {"columns": {"id": "INT64"}, "zone": ZoneInfo("America/New_York")}
    assert db.fetch(options, table="t", day_column=column) == [{"id": 2}, {"id": 3}]


def test_parameters_are_filled_outside_quotes_and_comments(db):
    (row,) = db.fetch(
        query="SELECT -- it's @end_date\n'@start_date 5%' AS text, @partition_date AS day, "
        "@end_time AS until -- the end\n;"
    )
    assert (row["text"], row["day"]) == ("@start_date 5%", "2026-03-08")
    assert row["until"] == db.either("2026-03-08T15:00:00+00:00", "2026-03-08 15:00:00")


def test_a_change_in_mid_stream_is_not_seen(db, monkeypatch):
    db.fill(20_000)

    def disturbed(batches):
        yield next(batches)
        db.run("UPDATE t SET n = 1", "DELETE FROM t WHERE id > 19000")
        yield from batches

    monkeypatch.setattr(
        database_module, "write_lines", lambda rows, target: write_lines(disturbed(rows), target)
    )
    rows = db.fetch(query="SELECT * FROM t")
    assert (len(rows), {row["n"] for row in rows}) == (20_000, {0})


def test_a_connection_cut_in_mid_stream_is_an_outage(db):
    db.fill(5000)
    with cutting_relay(db.port, after_bytes=1_500_000) as relay:
        url = db.url.replace(f":{db.port}/", f":{relay.port}/")
        with pytest.raises(TransientError, match="broke off the read"):
            db.fetch(url=url, query="SELECT * FROM t")
    assert db.target.stat().st_size > 0


def test_a_query_that_gives_no_rows_in_time_is_an_outage(db):
    with pytest.raises(TransientError, match="broke off the read"):
        db.fetch(query=f"SELECT {db.either('pg_sleep', 'sleep')}(20) AS a", timeout="300ms")


def test_a_query_cannot_write(db):
    db.fill(3)
    db.run("CREATE SEQUENCE ids")
    for query in (
        "DELETE FROM t RETURNING id",
        db.either("SELECT nextval('ids')", "SELECT nextval(ids)"),
    ):
        with pytest.raises(DataError, match="refused the query"):
            db.fetch(query=query)
    assert db.run("SELECT COUNT(*) FROM t") == [(3,)]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"table": "orders"}, "orders.* exist"),
        ({"idd": "INT64"}, {"table": "t"}, 'no column "idd".*Did you mean "id"'),
        ({"id": "INT64"}, {"table": "t", "day_column": "n"}, 'no date or time column "n"'),
        ({}, {"query": "SELECT id, n AS id FROM t"}, 'gives "id" 2 times'),
    ],
)
def test_settings_that_do_not_fit_the_database_are_named(db, columns, settings, message):
    db.fill(1)
    with pytest.raises(DataError, match=message):
        db.fetch({"columns": columns}, **settings)


def test_a_wrong_password_is_not_shown(db):
    with pytest.raises(SourceDown, match="let no connection in") as error:
        db.fetch(url=db.url.replace("test-password", "wrong-word"), table="t")
    assert "wrong-word" not in str(error.value)


@pytest.mark.parametrize(("kind", "scheme"), [(Postgres, "postgresql"), (MySql, "mysql")])
def test_a_password_may_hold_brackets(kind, scheme):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{unanswered.getsockname()[1]}"
        settings = {"url": f"{scheme}://u:ab[S3cret]cd@{server}/x", "query": "SELECT 1"}
        table = lake_table({"database": settings})
        with pytest.raises(SourceDown, match=server) as error:
            kind(table.settings.extract.database, table).probe(DAY)
    assert "S3cret" not in str(error.value)


@pytest.mark.parametrize("db", ["mariadb"], indirect=True)
def test_json_that_gives_a_key_twice_is_refused(db):
    with pytest.raises(DataError, match="one key twice"):
        db.fetch({"columns": {"j": "JSON"}}, query="""SELECT '{"a": 1, "a": 2}' AS j""")
