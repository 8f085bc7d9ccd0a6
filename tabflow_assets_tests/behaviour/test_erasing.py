"""An erased person is gone from all that is stored, stays out, and nobody else is touched."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tabflow_assets.assets.table.migrate import apply_schemas, undo
from tabflow_assets.core.errors import TabflowError, TransientError, UsageError
from tabflow_assets.engine.runner import bring_up_to_date, open_runner
from tabflow_assets.monitoring.log import log_of
from tabflow_assets.tools.erase import open_erasing
from tabflow_assets.warehouse.local import eraser
from tabflow_assets_tests.projects.regions import Branch
from tabflow_assets_tests.sandbox import Sandbox, days_in, key_of
from tabflow_assets_tests.servers.google_proxy import proxy_to

ANN, BOB = "ann@example.test", "bob@example.test"
DAYS = {"column": "day", "start": "2026-03-01", "end": "2026-03-03"}
ON_DAYS = "WHERE day BETWEEN @start_date AND @end_date"


def erase(box, column, *values):
    """As `tabflow erase --yes --json`, but on the test's clock and without Dagster."""

    def run(session, request):
        with open_runner(session, request) as runner:
            return bring_up_to_date(runner, lambda _, work: runner.run_here(work, "test"))

    with box.session() as session, open_erasing(session, column, values) as erasing:
        return erasing.carry_out("tester", run, lambda *_: None).to_json()


def removed(report):
    return {e["table"] + " backup" * e["backup"]: e["rows"] for e in report["erased"]}


def traces(box, value):
    """The files, other than deliveries, that hold the value in their bytes or in their rows."""
    found = []
    for path in box.folder.rglob("*"):
        if path.is_file() and "landing" not in path.parts:
            content = path.read_bytes()
            if content.startswith(b"PAR1"):
                content += repr(pq.read_table(path).to_pylist()).encode()
            elif content.startswith(b"ARROW1"):
                content += repr(pa.ipc.open_file(path).read_all().to_pylist()).encode()
            found += [str(path.relative_to(box.folder))] * (value.encode() in content)
    return found


def visits(box, columns="day DATE, who STRING, n INT64", **settings):
    """Ann came on the first two days, and Bob on all three."""
    load = {"from": "landing/visits/{date}/*", "max_rejected_rows": 5}
    box.table(
        "lake.visits", columns, **{"load": load, "partition": DAYS, "subject": ["who"]} | settings
    )
    for day in (1, 2, 3):
        box.deliver(
            f"visits/2026-03-0{day}/a.csv", f"who,n\n{BOB},{day}\n" + f"{ANN},10\n" * (day < 3)
        )


def people_in(box, name, column="who"):
    return {who for (who,) in box.query(f"SELECT DISTINCT {column} FROM {name}")}


def lose_the_state(box):
    for file in (box.folder / ".tabflow/local").glob("state.db*"):
        file.unlink()


def test_no_trace_is_left_and_none_comes_back_and_all_else_is_unchanged(sandbox):
    box, daily = sandbox, {"partition": {"column": "day"}}
    box.configure(storage={"landing": "./landing", "out": "./out"})
    visits(box, watch={"volume_by": ["who"]}, checks={"unique": ["who"]})
    box.deliver("visits/2026-03-01/b.csv", f"who,n\n{ANN},many\n{BOB},few\nc,1\n")
    box.deliver("visits/2026-03-03/b.csv", "who,n\nd,1\n")
    copy = f"WITH v AS (SELECT day, who AS visitor FROM lake.visits) SELECT * FROM v {ON_DAYS}"
    box.table("mart.copy", "day DATE, visitor STRING", copy, freeze_after="1d", **daily)
    total = f"SELECT day, SUM(n) AS n FROM lake.visits {ON_DAYS} GROUP BY day"
    box.table("mart.closed", "day DATE, n INT64", total, freeze_after="1d", **daily)
    box.table("mart.open", "day DATE, n INT64", total, **daily)
    box.write("mart/seen.yaml", {"view": True})
    box.write(
        "mart/seen.sql", "SELECT who FROM lake.visits UNION ALL SELECT visitor FROM mart.copy"
    )
    box.write("mart/everyone.sql", "SELECT DISTINCT who FROM mart.seen")
    box.write("mart/last.yaml", {"latest": {"of": "lake.visits", "key": ["who"]}})
    box.write("mart/spans.yaml", {"history": {"of": "lake.visits", "key": ["who"], "track": ["n"]}})
    box.write(
        "exports/copy.yaml", {"table": "mart.copy", "to": "out/copy/{date}", "columns": ["visitor"]}
    )
    box.write("datasources/all.yaml", {"name": "All", "reads": "mart.copy"})
    box.write("datasources/more.yaml", {"name": "More", "reads": "mart.copy", "incremental": True})
    assert box.run()["errors"] == []
    box.deliver("visits/2026-03-02/b.csv", f"who,n\n{ANN},11\ne,1\nf,1\n")
    assert ANN in box.run()["errors"][0]["message"]
    box.remove("visits/2026-03-02/b.csv")
    box.run()
    box.remove("visits/2026-03-02/a.csv")
    kept = {
        name: [row for row in box.rows(name) if ANN not in repr(row)]
        for name in ("lake.visits", "rejected.visits", "mart.copy", "mart.closed", "mart.last")
    }
    kept |= {n: [r for r in box.rows(n) if ANN not in r] for n in ("mart.spans", "mart.everyone")}
    untouched = [*box.folder.glob(".tabflow/local/warehouse/*/*/2026-03-03.parquet")]
    stamps = [file.stat().st_mtime_ns for file in untouched]
    assert any(name.startswith(".tabflow/local/state.db") for name in traces(box, ANN))

    report = erase(box, "visitor", ANN)

    assert report["errors"] == []
    assert removed(report) == {
        "lake.visits": 2,
        "rejected.visits": 1,
        "mart.copy": 2,
        "mart.everyone": 1,
        "mart.last": 1,
        "latest.mart_last": 1,
        "mart.spans": 1,
    }
    assert traces(box, ANN) == []
    assert {name: box.rows(name) for name in kept} == kept
    assert [n for _, n in box.rows("mart.open")] == [2, 2, 4]
    assert [file.stat().st_mtime_ns for file in untouched] == stamps
    assert report["left"]["files"] == [f"landing/visits/2026-03-01/{n}.csv" for n in "ab"]
    assert report["left"]["exports"] == []
    (extract,) = report["left"]["datasources"]
    assert "tableau.more is an incremental extract, and still holds" in extract

    lose_the_state(box)
    box.deliver("visits/2026-03-02/a.csv", f"who,n\n{ANN},12\n{BOB},2\n{ANN},x\n")
    assert box.run("lake.visits", "mart.last", force=True)["errors"] == []
    assert box.run()["errors"] == []
    assert traces(box, ANN) == []
    assert {name: box.rows(name) for name in kept} == kept
    (day,) = box.why("lake.visits", 1)["chain"][0]["days"]
    assert [(each["by"], each["rows"]) for each in day["built"]["erasures"]] == [("tester", 1)]
    with box.session() as session:
        kinds = [entry.kind for entry in log_of(session, "mart.copy", key_of(2)).entries]
    assert kinds == ["erasure", "build"]
    box.deliver("visits/2026-03-03/b.csv", "who,n\n" + f"1,{ANN}\n" * 6)
    assert '"(erased)" is not an INT64' in box.run("lake.visits")["errors"][0]["message"]
    assert traces(box, ANN) == []


def test_the_command_asks_reads_a_list_and_cleans_dagsters_history(sandbox):
    box = sandbox
    visits(box, checks={"unique": ["who"]})
    box.deliver("visits/2026-03-03/a.csv", f"who,n\n{ANN},1\n{ANN},2\n")
    box.cli("run", exit_code=1)
    assert any("dagster" in name for name in traces(box, ANN))
    refused = box.cli("erase", "who", ANN, exit_code=2)
    assert "lake.visits  2 rows in 2 days" in refused.stdout
    assert ANN in people_in(box, "lake.visits")

    process = box.start("erase", "who", "-", "--yes", stdin=-1)
    said = "".join(process.communicate(f"\ufeff{ANN}\r\n\nnobody\n"))

    assert process.returncode == 0, said
    assert "Erased 2 rows" in said
    assert "landing/visits/2026-03-03/a.csv" in said
    assert ANN not in said + refused.stdout + refused.stderr
    assert traces(box, ANN) == []


def test_a_kill_leaves_each_day_whole_and_erasing_again_finishes(sandbox, monkeypatch):
    box, write_day = sandbox, eraser.write_day
    visits(box)
    box.write("mart/total.sql", "SELECT SUM(n) AS n FROM lake.visits")
    box.run()

    def fail_on_the_second_day(file, *rest):
        if "03-02" in file.name:
            raise TransientError("The disk is gone.")
        return write_day(file, *rest)

    with monkeypatch.context() as patched:
        patched.setattr(eraser, "write_day", fail_on_the_second_day)
        with pytest.raises(TabflowError, match="not finished"):
            erase(box, "who", ANN)
    assert [n for *_, n in box.rows("lake.visits")] == [1, 10, 2, 3]
    assert "`tabflow erase who` finishes" in str(box.run("lake.visits")["warnings"])

    report = erase(box, "who")
    assert removed(report) == {"lake.visits": 1}
    assert len(report["left"]["files"]) == 2
    assert box.rows("mart.total") == [(6,)]
    assert box.run()["warnings"] == []


def test_a_value_is_found_in_any_spelling_and_in_tables_that_come_later(sandbox):
    box, watch = sandbox, {"watch": {"new_values": ["id"]}}
    box.table("lake.users", "id INT64", load={"from": "landing/u.csv"}, subject={"id": "user_id"})
    box.table("lake.codes", "user_id STRING", load={"from": "landing/c.csv"}, subject="user_id")
    box.table("lake.late", "user_id NUMERIC", load={"from": "landing/c.csv"})
    box.table("lake.orders", "id INT64", load={"from": "landing/u.csv"}, subject=["id"], **watch)
    box.write("mart/ids.sql", "SELECT id FROM lake.users UNION ALL SELECT id + 0 FROM lake.orders")
    box.deliver("u.csv", "id\n7\n8\n70\n")
    box.deliver("c.csv", "user_id\n7\n007\n8\n9\n")
    box.run()

    assert "lake.orders is marked by id" in erase(box, "user_id", "007")["left"]["tables"][0]
    assert (box.rows("lake.users"), box.rows("lake.codes")) == (
        [(70,), (8,)],
        [("7",), ("8",), ("9",)],
    )
    assert box.rows("mart.ids") == [(7,), (70,), (70,), (8,), (8,)]
    erase(box, "user_id", "8", "007")
    box.deliver("u.csv", "id\n7\n8\n70\n70\n")
    assert box.run("lake.orders")["warnings"] == []
    box.deliver("u.csv", "id\n7\n8\n70\n")

    box.amend("lake.late", subject=["user_id"])
    user = {"name": "user", "type": "RECORD", "fields": [{"name": "id", "type": "INT64"}]}
    box.table("lake.new", [user], load={"from": "landing/n.json"}, subject={"user.id": "user_id"})
    box.deliver("n.json", '{"user": {"id": 7}}\n{"user": null}\n{"user": {"id": 9}}\n')
    assert "marked later" in str(box.run()["warnings"])
    assert people_in(box, "lake.new", "user.id") == {None, 9}
    assert removed(erase(box, "user_id")) == {"lake.late": 3, "mart.ids": 2}
    assert box.rows("mart.ids") == [(7,), (70,), (70,), (8,)]


def test_the_list_outlasts_renames_migrations_and_a_branch_without_the_mark(sandbox):
    box = sandbox
    visits(box)
    box.run()
    load = {"from": "landing/visits/{date}/*", "columns": {"who": "guest"}}
    settings = {"load": load, "partition": DAYS, "subject": ["guest"]}
    erase(box, "who", ANN)
    renamed = {"guest": {"renamed_from": "who"}}
    box.table("lake.visits", "day DATE, guest STRING, n INT64", **settings)
    box.amend("lake.visits", columns=renamed)
    with box.session() as session:
        list(apply_schemas(session, breaking=True))
    box.amend("lake.visits", columns=None)
    assert removed(erase(box, "guest", BOB)) == {"lake.visits": 3, "lake.visits backup": 3}
    for _ in range(2):
        with box.session() as session:
            undo(session, session.project.tables["lake.visits"])
        assert traces(box, ANN) == traces(box, BOB) == []

    for file in (box.folder / "lake").iterdir():
        file.rename(file.with_name(file.name.replace("visits", "stays")))
    box.amend("lake.stays", renamed_from="lake.visits", subject=None)
    box.run()
    box.amend("lake.stays", renamed_from=None)
    box.deliver("visits/2026-03-03/a.csv", f"who,n\n{ANN},1\n{BOB},1\nc,1\n")
    assert box.run(force=True)["errors"] == []
    assert people_in(box, "lake.stays", "guest") == {"c"}

    with box.session() as session:
        session.warehouse.drop("lake.stays")
    settings |= {"load": load | {"columns": {"who": "other"}}, "subject": ["other"]}
    box.table("lake.stays", "day DATE, other STRING, n INT64", **settings)
    assert "subject: {NEW_NAME: guest}" in box.run()["errors"][0]["message"]
    box.amend("lake.stays", subject={"other": "guest"})
    box.run()
    assert people_in(box, "lake.stays", "other") == {"c"}

    box.write(".tabflow/local/warehouse/erased.jsonl", "")
    with pytest.raises(UsageError, match=r"erased\.jsonl is damaged"):
        box.run()


def test_a_subject_that_a_query_makes_stays_out_without_its_mark_and_its_source_is_named(sandbox):
    box = sandbox
    visits(box, subject=None)
    box.write("mart/people.sql", "SELECT DISTINCT LOWER(who) AS who FROM lake.visits")
    box.write("mart/people.yaml", {"subject": ["who"]})
    box.run()

    (left,) = erase(box, "who", ANN)["left"]["tables"]
    assert left.startswith("lake.visits: it has no subject, and mart.people.who is made from its")
    box.write("mart/people.yaml", {"description": "On a branch from before the mark."})
    assert box.run("mart.people", force=True)["errors"] == []
    assert people_in(box, "mart.people") == {BOB}


def test_days_that_an_earlier_query_filled_with_the_value_are_named_as_left(sandbox):
    box = sandbox
    visits(box)
    box.write("mart/closed.yaml", {"partition": {"column": "day"}, "freeze_after": "1d"})
    box.write("mart/closed.sql", f"SELECT day, who FROM lake.visits {ON_DAYS}")
    box.write("mart/seen.sql", "SELECT who AS visitor, n FROM lake.visits")
    box.run()
    box.write("mart/closed.sql", f"SELECT day, 'someone' AS who FROM lake.visits {ON_DAYS}")
    box.write("mart/seen.sql", "SELECT n FROM lake.visits")

    left = erase(box, "who", ANN)["left"]["tables"]
    assert [text.partition(",")[0] for text in left] == [
        'mart.closed 2026-03-01 to 2026-03-02 has the value in "who"',
        'The backup of mart.seen has the value in "visitor"',
    ]
    assert all("backups/mart/seen" in n or "mart/closed" in n for n in traces(box, ANN))


def test_a_file_of_many_days_keeps_nobody_on_disk_and_seems_unchanged(sandbox):
    box = sandbox
    load = {"from": "landing/all.csv", "keep": "latest"}
    box.table("lake.visits", "day DATE, who STRING", load=load, partition=DAYS, subject=["who"])
    rows = f"day,who\n2026-03-01,{ANN}\n2026-03-02,{BOB}\n2026-03-03,{BOB}\n"
    box.deliver("all.csv", rows)
    box.run()
    box.deliver("all.csv", f"{rows}2026-03-03,{ANN}\n")
    box.status()
    assert any("split" in name for name in traces(box, ANN))

    assert erase(box, "who", ANN)["left"]["files"] == ["landing/all.csv"]
    box.status()
    assert traces(box, ANN) == []
    assert days_in(box.run(), "built") == {"lake.visits": [3]}
    assert people_in(box, "lake.visits") == {BOB}


def test_a_key_that_changed_hands_goes_back_to_its_earlier_row(sandbox):
    box = sandbox
    visits(box)
    box.deliver("visits/2026-03-03/a.csv", f"who,n\n{ANN},1\n")
    box.write("mart/holders.yaml", {"latest": {"of": "lake.visits", "key": ["n"]}})
    box.run()
    erase(box, "who", ANN)
    assert box.rows("mart.holders") == [("2026-03-01", BOB, 1), ("2026-03-02", BOB, 2)]


def test_deferring_environments_are_swept_and_keep_to_the_list_of_their_base(sandbox):
    prod = sandbox
    visits(prod)
    prod.run()
    dev = Branch(prod)
    dev.write("lake/own.schema.json", (prod.folder / "lake/visits.schema.json").read_text())
    dev.write("lake/own.yaml", (prod.folder / "lake/visits.yaml").read_text())
    dev.run()

    report = erase(prod, "who", ANN)
    assert [(e["environment"], e["table"]) for e in report["erased"]] == [
        ("local", "lake.visits"),
        ("dev", "lake.own"),
    ]
    assert dev.run("lake.own", force=True)["errors"] == []
    assert traces(prod, ANN) == []

    prod.configure()
    erase(prod, "who", BOB)
    dev = Branch(prod)
    assert people_in(dev, "lake.own") == {BOB}
    dev.run()
    assert people_in(dev, "lake.own") == set()


def test_on_bigquery_no_job_names_the_person_and_a_direct_load_leaves_them_out(
    tmp_path, google_cloud
):
    box = Sandbox(tmp_path / "project", google_cloud)
    two_days = DAYS | {"start": "2026-03-02"}
    visits(box, partition=two_days)
    box.deliver("visits/2026-03-02/b.csv", f"who,n\n{ANN},many\nc,1\n")
    copy = f"SELECT day, who FROM lake.visits {ON_DAYS}"
    frozen = {"partition": {"column": "day"}, "freeze_after": "1d"}
    box.table("mart.copy", "day DATE, who STRING", copy, **frozen)
    with proxy_to(google_cloud.bigquery_url) as proxy:
        box.configure(bigquery=box.environment["bigquery"] | {"endpoint": proxy.url})
        assert box.run()["errors"] == []
        proxy.requests.clear()

        report = erase(box, "who", ANN)
        assert report["errors"] == []
        assert removed(report) == {"lake.visits": 1, "rejected.visits": 1, "mart.copy": 1}
        assert "time travel" in report["left"]["copies"][0]
        assert people_in(box, "mart.copy") == {BOB, "c"}
        assert box.rows("rejected.visits") == []

        lose_the_state(box)
        load = {"from": "landing/visits/{date}/*.json"}
        box.table(
            "lake.direct",
            "day DATE, who STRING, n INT64",
            load=load,
            partition=two_days | {"end": "2026-03-02"},
            subject=["who"],
            bigquery={"direct_load": "always"},
        )
        rows = [{"who": who, "n": 1} for who in (ANN, BOB, None)]
        box.deliver("visits/2026-03-02/a.json", "\n".join(map(json.dumps, rows)))
        box.amend("lake.visits", load={"from": "landing/visits/{date}/a.csv"})
        assert box.run("lake.direct", "lake.visits", force=True)["errors"] == []
        assert people_in(box, "lake.direct") == {BOB, None}
        assert people_in(box, "lake.visits") == {BOB}
        with box.session() as session:
            assert session.catalog.records("lake.direct")[key_of(2)].rows == 2
            (salt,) = set(re.findall(r'"salt":"(\w+)"', str(session.warehouse.erasure_entries())))
    assert any("sourceUris" in job["load"] for job in proxy.jobs("load"))
    assert salt not in json.dumps(proxy.jobs())
    assert not [request.path for request in proxy.requests if ANN.encode() in request.body]
    assert traces(box, ANN) == []
