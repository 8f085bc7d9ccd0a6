"""`latest` and `history` take in only the new days, and end as a build from scratch would."""

import json
import os
from contextlib import contextmanager

import pytest

from tabflow_assets.assets.table.drop import drop_table
from tabflow_assets.assets.table.migrate import apply_schemas
from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.tools.sql_tests import prepare_tests, run_test
from tabflow_assets_tests.sandbox import days_in

LATEST = {"of": "lake.feed", "key": ["id"], "order": "seq", "deleted": "op = 'D' -- gone"}
HISTORY = {"of": "lake.feed", "key": ["id"], "track": ["plan"]}


def feed(box, kind, columns=None, **load):
    days = {"column": "day", "start": "2026-03-01", "end": "2026-03-05"}
    load = {"from": "landing/{date}/*.csv", **load}
    box.table(
        "lake.feed",
        "day DATE, id INT64, plan STRING, seq INT64, op STRING",
        load=load,
        partition=days,
    )
    settings = {kind: LATEST if kind == "latest" else HISTORY}
    if columns:
        box.table("warehouse.users", columns, **settings)
    else:
        box.write("warehouse/users.yaml", settings)
    return box


def take(box, day, *lines, file="a", **flags):
    """Delivers a day, runs, and returns the errors."""
    lines = (line + "," * (3 - line.count(",")) for line in lines)
    box.deliver(f"2026-03-0{day}/{file}.csv", "\n".join(["id,plan,seq,op", *lines]) + "\n")
    return " ".join(map(str, box.run(**flags)["errors"]))


def spans(box):
    rows = box.rows("warehouse.users")
    return {(*row[:2], *(day and int(day[-2:]) for day in row[2:])) for row in rows}


@contextmanager
def unreadable(box, *days, table="feed"):
    """Swaps stored days of the feed for files that fail any query, unnoticed by their records."""
    folder = box.folder / ".tabflow/local/warehouse/lake" / table
    files = [folder / f"2026-03-0{day}.parquet" for day in days]
    saved = [(file, file.read_bytes(), file.stat()) for file in files]

    def put(file, content, stat):
        file.write_bytes(content)
        os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    for file, content, stat in saved:
        put(file, bytes(len(content)), stat)
    yield
    for each in saved:
        put(*each)


def test_latest_keeps_the_newest_row_whatever_order_the_changes_come_in(anywhere):
    box = feed(anywhere, "latest", "id INT64, plan STRING")
    assert not take(box, 1, "1,free,1", "2,free,1", "3,free,5", "3,team,4")
    assert not take(box, 3, "1,pro,3", "2,,9,D", "2,,9,D")
    assert box.rows("warehouse.users") == [(1, "pro"), (3, "free")]
    # Older changes that come late neither replace a row, nor bring a deleted one back.
    assert not take(box, 2, "1,team,2", "2,pro,8", "4,free")
    assert box.rows("warehouse.users") == [(1, "pro"), (3, "free"), (4, "free")]
    # The newest changes are taken back, so those before them count again.
    assert not take(box, 3, "3,pro,5")
    assert box.rows("warehouse.users") == [(1, "team"), (2, "pro"), (3, "pro"), (4, "free")]
    assert box.status()["tables"]["warehouse.users"]["current"] == ["all"]


def test_history_follows_changes_nulls_absences_and_corrections(sandbox):
    box = feed(sandbox, "history")
    assert not take(box, 1, "1,free", "2,", "3,pro")
    assert not take(box, 3, "1,pro", "2,", "2,", "3,pro")
    assert spans(box) == {
        (1, "free", 1, 3),
        (1, "pro", 3, None),
        (2, None, 1, None),
        (3, "pro", 1, None),
    }
    assert box.status()["tables"]["warehouse.users"]["provisional"] == ["all"]
    assert not take(box, 2, "1,pro", "2,team")
    assert spans(box) == {
        *((1, "free", 1, 2), (1, "pro", 2, None), (3, "pro", 1, 2), (3, "pro", 3, None)),
        *((2, None, 1, 2), (2, "team", 2, 3), (2, None, 3, None)),
    }
    assert not take(box, 2, "1,free", "2,", "3,pro")
    assert not take(box, 4)
    assert spans(box) == {(1, "free", 1, 3), (1, "pro", 3, 4), (2, None, 1, 4), (3, "pro", 1, 4)}


def test_a_day_for_which_no_file_came_ends_no_key(sandbox):
    box = feed(sandbox, "history", if_missing="empty")
    take(box, 1, "1,free")
    assert spans(box) == {(1, "free", 1, None)}
    take(box, 3)
    assert spans(box) == {(1, "free", 1, 3)}


@pytest.mark.parametrize("kind", ["latest", "history"])
def test_a_new_day_or_more_of_the_last_reads_no_other_day(sandbox, kind):
    box = feed(sandbox, kind)
    take(box, 1, "1,free,1", "2,free,1")
    take(box, 2, "1,pro,2", "2,free,1")
    with unreadable(box, 1, 2):
        assert not take(box, 3, "1,team,3")
        assert not take(box, 3, "2,pro,4", file="b")
        merged = box.rows("warehouse.users")
        assert box.run("warehouse.users", force=True)["errors"]
    assert not box.run("warehouse.users", force=True)["errors"]
    assert box.rows("warehouse.users") == merged


@pytest.mark.parametrize(("kind", "fix"), [("latest", "latest.order"), ("history", "history.key")])
def test_two_different_rows_for_one_key_stop_the_table_and_keep_its_rows(sandbox, kind, fix):
    box = feed(sandbox, kind)
    take(box, 1, "1,free,1")
    before = box.rows("warehouse.users")
    error = take(box, 2, "1,pro,2", "1,team,2")
    assert "warehouse/users.yaml" in error
    assert "on 2026-03-02" in error
    assert fix in error
    assert box.rows("warehouse.users") == before
    assert not take(box, 2, "1,pro,2")


def test_columns_of_any_type_and_name_are_merged(sandbox):
    nested = {"name": "r", "type": "RECORD", "fields": [{"name": "n", "type": "INT64"}]}
    plain = {"day": "DATE", "t": "STRING", "order": "TIMESTAMP", "d": "JSON", "s": "FLOAT64"}
    columns = [{"name": name, "type": kind} for name, kind in plain.items()]
    columns += [nested, {"name": "tags", "type": "STRING", "mode": "REPEATED"}]
    days = {"column": "day", "start": "2026-03-01", "end": "2026-03-03"}
    sandbox.table("lake.feed", columns, load={"from": "landing/{date}.jsonl"}, partition=days)
    common = {"of": "lake.feed", "key": "t"}
    sandbox.write("mart/tags.yaml", {"history": common | {"track": ["tags", "r", "d", "s"]}})
    sandbox.write("mart/r.yaml", {"latest": common | {"order": "order", "deleted": "r.n < 0"}})
    for day, tags in enumerate((["a"], ["a"], ["a", "b"]), 1):
        row = {"t": "k", "d": {"x": 1}, "s": 0.5, "r": {"n": 1}, "tags": tags}
        sandbox.deliver(f"2026-03-0{day}.jsonl", json.dumps(row))
        assert sandbox.run()["errors"] == []
    assert [(row[1], row[-2]) for row in sandbox.rows("mart.tags")] == [
        (["a", "b"], "2026-03-03"),
        (["a"], "2026-03-01"),
    ]
    assert [(row[0], row[-1]) for row in sandbox.rows("mart.r")] == [("2026-03-03", ["a", "b"])]


def test_a_failed_check_publishes_nothing_and_loses_no_change(sandbox):
    box = feed(sandbox, "latest", "id INT64, plan STRING")
    box.amend("warehouse.users", checks={"accepted_values": {"plan": ["free", "pro"]}})
    take(box, 1, "1,free,1")
    assert "not one of free, pro" in take(box, 2, "1,gold,2", "2,pro,2")
    assert box.rows("warehouse.users") == [(1, "free")]
    assert not take(box, 3, "1,pro,3")
    assert box.rows("warehouse.users") == [(1, "pro"), (2, "pro")]


@pytest.mark.parametrize("kind", ["latest", "history"])
def test_rows_from_days_that_are_gone_stay_until_their_loss_is_accepted(sandbox, kind):
    box = feed(sandbox, kind)
    take(box, 1, "1,free,1", "2,free,1")
    take(box, 2, "1,pro,2", "2,free,0")
    with box.session() as session:
        drop_table(session, "lake.feed")
    box.amend("lake.feed", partition={"column": "day", "start": "2026-03-02", "end": "2026-03-05"})
    assert not box.run()["errors"]
    before = box.rows("warehouse.users")
    assert any("2026-03-01" in row for row in before)
    assert "lake.feed 2026-03-01" in box.why("warehouse.users")["chain"][0]["days"][0]["reason"]

    error = str(box.run("warehouse.users", force=True)["errors"])
    assert "lake.feed 2026-03-01, now expired or gone" in error
    assert "tabflow run warehouse.users --force --accept-loss" in error
    assert box.rows("warehouse.users") == before
    assert not box.run("warehouse.users", force=True, accept_loss=True)["errors"]
    assert not any("2026-03-01" in row for row in box.rows("warehouse.users"))


def test_latest_is_migrated_renamed_and_dropped_with_its_changes(sandbox):
    box = feed(sandbox, "latest", "id INT64, plan STRING, seq INT64")
    take(box, 1, "1,free,1", "2,,5,D")
    feed(box, "latest", "id INT64, plan STRING")
    with box.session() as session:
        list(apply_schemas(session, breaking=True, rebuild=True))
    for file in box.folder.glob("warehouse/users.*"):
        file.rename(file.with_name(file.name.replace("users", "people")))
    box.amend("warehouse.people", renamed_from="warehouse.users")
    assert days_in(box.run(), "built") == {}
    with unreadable(box, 1):
        assert not take(box, 2, "2,pro,4", "3,pro,1")
    assert box.rows("warehouse.people") == [(1, "free"), (3, "pro")]
    with box.session() as session:
        drop_table(session, "warehouse.people")
        assert session.warehouse.stored_tables() == ["lake.feed"]


def test_a_merge_follows_its_feed_to_a_new_name_and_starts_afresh_on_another(sandbox):
    box = feed(sandbox, "latest", "id INT64, plan STRING")

    def read(name):
        box.write("warehouse/users.yaml", {"latest": LATEST | {"of": name}})
        box.write("mart/plans.yaml", {"history": HISTORY | {"of": name}})

    read("lake.feed")
    take(box, 1, "1,free,1", "2,free,1")
    for file in box.folder.glob("lake/feed.*"):
        file.rename(file.with_name(file.name.replace("feed", "changes")))
    box.amend("lake.changes", renamed_from="lake.feed")
    read("lake.changes")
    assert days_in(box.run(), "built") == {}
    with unreadable(box, 1, table="changes"):
        assert not take(box, 2, "1,pro,2")

    sql = "SELECT * FROM lake.changes WHERE day = @partition_date"
    box.write("warehouse/later.sql", sql)
    box.write("warehouse/later.yaml", {"partition": {"column": "day", "start": "2026-03-02"}})
    read("warehouse.later")
    assert not box.run()["errors"]
    assert box.rows("warehouse.users") == [(1, "pro")]
    assert box.rows("mart.plans") == [(1, "pro", "2026-03-02", None)]

    box.table("warehouse.users", "id INT64, plan STRING", "SELECT id, plan FROM lake.changes")
    assert "tabflow drop latest.warehouse_users" in str(box.run()["warnings"])
    with box.session() as session:
        drop_table(session, "latest.warehouse_users")
    assert "latest.warehouse_users" not in str(box.run()["warnings"])


def test_latest_takes_corrections_after_its_feed_went_from_days_to_months(sandbox):
    box, header = feed(sandbox, "latest", "id INT64, plan STRING"), "day,id,plan,seq,op\n"
    box.amend("lake.feed", load={"from": "landing/*.csv", "keep": "latest"})
    box.deliver("a.csv", f"{header}2026-03-01,1,free,1,\n2026-03-02,2,free,1,\n")
    box.run()
    box.amend("lake.feed", partition={"column": "day", "start": "2026-03-01", "every": "month"})
    with box.session() as session:
        list(apply_schemas(session, breaking=True))
    box.deliver("a.csv", f"{header}2026-03-01,1,free,1,\n2026-03-02,2,pro,1,\n")
    assert not box.run()["errors"]
    assert box.rows("warehouse.users") == [(1, "free"), (2, "pro")]


def test_a_fault_in_a_feed_is_not_blamed_on_its_merge(sandbox):
    feed(sandbox, "latest").write("lake/feed.yaml", "load: 3")
    broken = sandbox.load(partial=True).broken
    assert (broken["lake.feed"].is_faulty, broken["warehouse.users"].is_faulty) == (True, False)


def test_lineage_marks_and_sql_tests_follow_the_settings(sandbox):
    box = feed(sandbox, "latest")
    box.write("mart/plans.yaml", {"history": HISTORY})
    box.amend("lake.feed", personal=["plan"])
    rows = [
        {"day": "2026-03-01", "id": 1, "plan": "free", "seq": 2},
        {"day": "2026-03-02", "id": 1, "plan": "pro", "seq": 1},
    ]
    ended = [{"plan": "free", "valid_to": "2026-03-02"}, {"plan": "pro", "valid_to": None}]
    for table, expected in (("warehouse.users", [{"plan": "free"}]), ("mart.plans", ended)):
        test = {"table": table, "given": {"lake.feed": rows}, "expect": expected}
        box.write(f"tests/{table}.yaml", test)
        assert box.load().tables[table].personal == {"plan"}
    with box.session() as session:
        results = [run_test(session, test) for test in prepare_tests(session.project)]
    assert [(result.diff, result.error) for result in results] == [(None, None)] * 2


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"latest": LATEST, "history": HISTORY}, "of one kind. Remove latest or history"),
        ({"latest": LATEST, "view": True}, "of one kind"),
        ({"latest": LATEST, "partition": {"column": "day"}}, "one whole.*Remove partition"),
        ({"latest": LATEST | {"of": "lake.fed"}}, 'not a table.*"lake.feed"'),
        ({"latest": LATEST | {"of": "warehouse.whole"}}, "has none. Give it a `partition`"),
        ({"latest": LATEST | {"of": "warehouse.users"}}, "in a cycle"),
        ({"latest": LATEST | {"order": "sequ"}}, '"sequ" is not a column.*"seq"'),
        ({"latest": LATEST | {"deleted": "opp = 'D'"}}, r"users.yaml, line \d+: .*opp"),
        ({"latest": LATEST | {"deleted": "op"}}, "users.yaml"),
        ({"latest": LATEST | {"deleted": "day < CURRENT_DATE"}}, "only the row's own columns"),
        ({"history": HISTORY | {"track": ["id"]}}, '"id" is named twice'),
        ({"history": HISTORY | {"track": ["day"]}}, '"day" is new in each day'),
    ],
)
def test_a_merge_that_makes_no_sense_is_refused_with_what_to_write(sandbox, settings, said):
    feed(sandbox, "latest").write("warehouse/users.yaml", settings)
    sandbox.write("warehouse/whole.sql", "SELECT 1 AS id")
    with pytest.raises(InvalidProject, match=said):
        sandbox.load()
