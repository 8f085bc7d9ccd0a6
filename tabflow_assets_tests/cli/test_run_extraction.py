"""Whole runs with extraction, from real servers to rows in a table."""

import gzip
import shutil
import threading
from datetime import date, timedelta

from tabflow_assets_tests.projects.extracted_ads import write_project
from tabflow_assets_tests.servers.api import Reply, api_server, in_turn
from tabflow_assets_tests.servers.postgres import run_postgres
from tabflow_assets_tests.servers.relay import cutting_relay

FIRST, SECOND = date(2020, 3, 1), date(2020, 3, 2)
BOTH = [str(FIRST), str(SECOND)]


def built(report):
    return report["tables"]["lake.ads"]["built"]


def test_an_api_feeds_its_table_and_only_a_restated_day_is_rebuilt(sandbox):
    costs = dict.fromkeys(BOTH, "12345678901234567890.123456789")

    def report(asked):
        return f'{{"data": [{{"id": 1, "cost": {costs[asked.query["day"]]}}}]}}'.encode()

    with api_server(report) as api:
        http = {"url": api.url, "params": {"day": "{date}"}, "records": "data", "token": "${KEY}"}
        write_project(sandbox.folder, {"http": http, "refetch": "30000d"}, start=FIRST, end=SECOND)
        (sandbox.folder / ".env").write_text("KEY=k-123456")
        assert built(sandbox.cli_json("run")) == BOTH
        costs[str(SECOND)] = "0.1"
        assert built(sandbox.run()) == [str(SECOND)]
    stored_costs = sandbox.query("SELECT cost FROM lake.ads ORDER BY day")
    assert stored_costs == [("12345678901234567890.123456789",), ("0.1",)]
    stored = [path for path in (sandbox.folder / ".tabflow").rglob("*") if path.is_file()]
    assert not any(b"k-123456" in path.read_bytes() for path in stored)

    (sandbox.folder / ".env").unlink()
    assert "extract: false" in sandbox.cli("run", exit_code=2).stderr
    assert built(sandbox.cli_json("run", "--env", "laptop")) == BOTH


def test_a_run_killed_between_pages_lands_nothing_and_the_next_needs_no_clean_up(sandbox):
    reached, killed = threading.Event(), threading.Event()

    def stalling(asked):
        if asked.query["page"] == "2":
            reached.set()
            killed.wait(120)
        return {"data": [{"id": int(asked.query["page"])}], "total": 2}

    with api_server(stalling) as api:
        paging = {"by": "page", "param": "page", "total": "total"}
        http = {"url": api.url + "/{date}", "records": "data", "paging": paging}
        write_project(sandbox.folder, {"http": http}, start=FIRST, end=FIRST)
        with sandbox.start("run") as process:
            was_reached = reached.wait(120)
            process.kill()
        killed.set()
        assert was_reached
        assert not (sandbox.folder / "landing").exists()
        sandbox.run()
    assert sandbox.query("SELECT id FROM lake.ads ORDER BY id") == [(1,), (2,)]
    assert not any((sandbox.folder / ".tabflow/local/extracting/lake.ads").iterdir())


def test_a_day_that_could_not_be_fetched_fails_the_run_and_is_not_taken_for_empty(sandbox):
    with api_server(in_turn(Reply(b"too recent", 400), {"data": [{"id": 1}]})) as api:
        http = {"url": api.url + "/{date}", "records": "data"}
        load = {"if_missing": "empty"}
        write_project(sandbox.folder, {"http": http}, start=FIRST, end=SECOND, load=load)
        report = sandbox.cli_json("run", exit_code=1)
    (error,) = report["errors"]
    assert (error["name"], error["day"]) == ("extract.ads", str(SECOND))
    assert "too recent" in error["message"]
    table = report["tables"]["lake.ads"]
    assert (table["built"], table["waiting"]) == ([str(FIRST)], [str(SECOND)])


def test_postgres_is_read_by_day_and_a_cut_stream_keeps_the_last_rows(sandbox, postgres):
    url = postgres.new_database()
    run_postgres(
        url,
        "CREATE TABLE orders AS SELECT n AS id, "
        "(n / 100.0)::numeric(12, 2) AS cost, ARRAY['a', 'b'] AS tags, '\\xff'::bytea AS raw, "
        "TIMESTAMPTZ '2020-03-01 00:00Z' + n * INTERVAL '10 s' AS at "
        "FROM generate_series(1, 10000) AS n",
    )
    schema = {"day": "DATE", "id": "INT64", "cost": "NUMERIC", "at": "TIMESTAMP"}
    schema |= {"tags": "JSON", "raw": "BYTES"}
    with cutting_relay(postgres.port, after_bytes=300_000, cuts=0) as relay:
        relayed = url.replace(f":{postgres.port}/", f":{relay.port}/")
        database = {"url": relayed, "table": "public.orders", "day_column": "at"}
        write_project(
            sandbox.folder, {"database": database}, start=FIRST, end=SECOND, schema=schema
        )
        sandbox.run()
        run_postgres(url, "UPDATE orders SET cost = 0")
        relay.cuts_left = 1
        report = sandbox.cli_json("run", "extract.ads", "--force", exit_code=1)
    assert report["extractions"]["extract.ads"]["failed"] == [str(FIRST)]
    totals = sandbox.query("SELECT COUNT(*), SUM(cost) FROM lake.ads GROUP BY day ORDER BY day")
    assert totals == [(8639, "373204.8"), (1361, 0)]


def test_a_mariadb_snapshot_is_todays_alone(sandbox, mariadb):
    url, today = mariadb.new_database(), sandbox.now.date()
    mariadb.run(url, "CREATE TABLE users (id INT, paid BOOLEAN, seen TIMESTAMP, plan JSON)")
    mariadb.run(url, """INSERT INTO users VALUES (1, TRUE, NOW(), '{"tier": 2}')""")
    schema = {"day": "DATE", "id": "INT64", "paid": "BOOL", "seen": "TIMESTAMP", "plan": "JSON"}
    extract = {"database": {"url": url, "table": "users"}, "snapshot": True}
    yesterday = today - timedelta(days=1)
    write_project(sandbox.folder, extract, start=yesterday, schema=schema)
    table = sandbox.run()["tables"]["lake.ads"]
    assert (table["built"], table["waiting"]) == ([str(today)], [str(yesterday)])
    assert sandbox.query("SELECT id, paid, JSON_VALUE(plan, '$.tier') FROM lake.ads") == [
        (1, True, "2")
    ]


def test_a_buckets_files_are_copied_and_outlive_their_source(sandbox, s3):
    bucket, client = s3.new_bucket(), s3.client()
    parts = {"a.csv": b"id,cost\n1,1.5\n", "b.csv.gz": gzip.compress(b"cost;id\n2,5;2\n")}
    for name, content in parts.items():
        client.put_object(Bucket=bucket, Key=f"{FIRST}/{name}", Body=content)
    extract, storage = {"files": {"from": "vendor/{date}/*"}}, {"vendor": f"s3://{bucket}"}
    write_project(sandbox.folder, extract, start=FIRST, end=FIRST, storage=storage)
    sandbox.run()
    for name in parts:
        client.delete_object(Bucket=bucket, Key=f"{FIRST}/{name}")
    shutil.rmtree(sandbox.folder / ".tabflow")
    assert built(sandbox.run()) == [str(FIRST)]
    assert sandbox.query("SELECT id, cost FROM lake.ads ORDER BY id") == [
        (1, "1.5"),
        (2, "2.5"),
    ]


def test_a_function_fills_an_unpartitioned_table_and_may_print(sandbox):
    write_project(
        sandbox.folder, {"python": {"file": "ads.py"}}, start=None, schema={"id": "INT64"}
    )
    assert "ads.py" in sandbox.cli("validate", exit_code=2).stderr
    (sandbox.folder / "ads.py").write_text(
        "def extract(day):\n    print(day)\n    yield {'id': 7}\n"
    )
    assert built(sandbox.cli_json("run")) == ["all"]
    assert sandbox.query("SELECT id FROM lake.ads") == [(7,)]


def test_half_a_day_is_never_frozen_and_old_days_survive_the_loss_of_their_files(sandbox):
    day = sandbox.now.date()
    with api_server(in_turn({"data": [{"id": 1}]})) as api:
        sandbox.table(
            "lake.ads",
            "day DATE, id INT64",
            extract={"http": {"url": api.url + "/{date}", "records": "data", "max_attempts": 1}},
            load={"from": "landing/ads/{date}/*"},
            partition={"column": "day", "start": day, "end": day},
            freeze_after="1d",
        )
        sandbox.run()
        sandbox.wait(days=3)
        api.answer = in_turn(Reply(status=500), {"data": [{"id": 1}, {"id": 2}]})
        assert sandbox.run()["extractions"]["extract.ads"]["failed"] == [str(day)]
        assert built(sandbox.run()) == [str(day)]
        sandbox.remove(f"ads/{day}/extract.jsonl.gz")
        sandbox.run()
    assert len(api.asked) == 3
    assert sandbox.rows("lake.ads") == [(str(day), 1), (str(day), 2)]
