import os
from datetime import UTC, date, datetime, timedelta

import pytest

from tabflow_assets_tests.projects.orders_and_totals import lose_state
from tabflow_assets_tests.sandbox import Sandbox

START = date(2026, 1, 5)
USUAL = {"ios": 30, "android": 30}


def watch_events(box, days, watch, **settings):
    """`days` has the rows of each `os`, for each day from the first."""
    partition = {"column": "day", "start": START, "end": START + timedelta(len(days) - 1)}
    load = {"from": "landing/events/{date}.csv"}
    schema = "day DATE, n INT64, os STRING"
    box.table("lake.events", schema, load=load, partition=partition, watch=watch, **settings)
    for index, rows in enumerate(days):
        lines = "".join(f"{index},{os}\n" * count for os, count in rows.items())
        box.deliver(f"events/{START + timedelta(index)}.csv", f"n,os\n{lines}")


def warnings(box):
    """By the day's index."""
    report = box.run()
    assert not report["errors"]
    found = report["warnings"]
    return [(w["day"] and (date.fromisoformat(w["day"]) - START).days, w["message"]) for w in found]


def test_a_new_value_is_told_once_and_the_first_week_only_learns(sandbox):
    days = [USUAL] * 6 + [USUAL | {"tv": 1}] + [USUAL | {"web": 2, "": 1}] * 2
    watch_events(sandbox, days, {"new_values": ["os"], "nulls": ["os"]})
    assert warnings(sandbox) == [(7, 'Column "os" has a new value, "web", in 2 rows.')]
    assert sandbox.run(force=True)["warnings"] == []


def test_a_group_that_leaves_its_weekdays_level_is_told_and_weekends_are_not(sandbox):
    days = [USUAL if index % 7 < 5 else {"ios": 10, "android": 10} for index in range(36)]
    days[20] = days[30] = {"ios": 30, "android": 15}
    days[35] = {"android": 39}
    watch_events(sandbox, days, {"volume_by": ["os"]})
    volume = 'The volume where "os" is '
    assert warnings(sandbox) == [
        (30, volume + '"android" is 50% down: 15 rows, against 30 on a Wednesday.'),
        (35, volume + '"ios" is 100% down: 0 rows, against 30 on a Monday.'),
    ]


def test_a_small_group_that_halves_is_told_too(sandbox):
    days = [{"ios": 4, "android": 4}] * 28 + [{"ios": 4, "android": 2}]
    watch_events(sandbox, days, {"volume_by": ["os"]})
    assert [day for day, _ in warnings(sandbox)] == [28]


def test_a_jump_in_nulls_is_told(sandbox):
    days = [{"ios": 19, "": 1}] * 8 + [{"ios": 18, "": 2}, {"ios": 12, "": 8}]
    watch_events(sandbox, days, {"nulls": ["os"]})
    assert warnings(sandbox) == [(9, 'Column "os" is NULL in 40% of rows, up from 5%.')]


def test_files_that_come_later_and_later_are_told_once_and_one_late_file_is_not(sandbox):
    hours = [1] * 10 + [20] + [1] * 9 + [1 + step / 2 for step in range(20)]
    watch_events(sandbox, [USUAL] * len(hours), {"lateness": True})
    for index, delay in enumerate(hours):
        came = datetime(2026, 1, 6, tzinfo=UTC) + timedelta(index, hours=delay)
        file = sandbox.folder / f"landing/events/{START + timedelta(index)}.csv"
        os.utime(file, (came.timestamp(), came.timestamp()))
    ((day, message),) = warnings(sandbox)
    assert day == 25
    assert "in the last week, 2h after the day's end; in the three weeks before it, 1h" in message


@pytest.mark.thorough
def test_a_provisional_day_is_watched_once_it_is_complete_with_no_rebuild(anywhere):
    anywhere.now = datetime(2026, 1, 12, 12, tzinfo=UTC)
    watch_events(anywhere, [{"ios": 1}] * 7 + [{"web": 1}], {"new_values": ["os"]})
    assert warnings(anywhere) == []
    anywhere.wait(days=1)
    report = anywhere.run()
    assert report["tables"]["lake.events"]["built"] == []
    assert [warning["day"] for warning in report["warnings"]] == ["2026-01-12"]


def test_a_watch_added_later_reads_the_history_and_a_lost_state_repeats_nothing(sandbox):
    watch_events(sandbox, [USUAL] * 7 + [{"web": 1}], {})
    sandbox.run()
    sandbox.amend("lake.events", watch={"new_values": ["os"]})
    assert [day for day, _ in warnings(sandbox)] == [7]
    lose_state(sandbox)
    watch_events(sandbox, [USUAL] * 7 + [{"web": 1}, {"web": 1, "tv": 1}], {"new_values": ["os"]})
    assert warnings(sandbox) == [(8, 'Column "os" has a new value, "tv", in 1 row.')]


def test_a_personal_value_reaches_neither_a_warning_nor_the_state(sandbox):
    days = [USUAL] * 7 + [{"ana@example.com": 1}]
    watch_events(sandbox, days, {"new_values": ["os"]}, personal=["os"])
    assert warnings(sandbox) == [(7, 'Column "os" has a new value, (personal), in 1 row.')]
    for file in (sandbox.folder / ".tabflow" / "local").glob("state.db*"):
        assert b"ana@example" not in file.read_bytes()


@pytest.mark.parametrize(("values", "said"), [(50, "49 other values"), (1001, "too many to watch")])
def test_a_flood_of_values_is_one_warning(sandbox, values, said):
    days = [USUAL] * 7 + [{f"v{n}": 1 for n in range(values)}] * 2
    watch_events(sandbox, days, {"new_values": ["os"]})
    ((day, message),) = warnings(sandbox)
    assert day == 7
    assert said in message


def test_an_unpartitioned_table_is_judged_against_its_last_build(sandbox):
    watch = {"new_values": ["plan"]}
    sandbox.table("lake.plans", "plan STRING", load={"from": "landing/plans.csv"}, watch=watch)
    sandbox.deliver("plans.csv", "plan\nfree\n")
    assert warnings(sandbox) == []
    sandbox.deliver("plans.csv", "plan\nfree\npro\n")
    assert warnings(sandbox) == [(None, 'Column "plan" has a new value, "pro", in 1 row.')]


def test_a_table_that_another_tool_writes_is_watched_too(google_cloud, tmp_path):
    box, client = Sandbox(tmp_path / "project", google_cloud), google_cloud.bigquery()
    dataset = client.create_dataset(box.environment["bigquery"]["datasets"]["lake"]).dataset_id
    for day, os_name in (("20260105", "ios"), ("20260112", "web")):
        client.query(f"CREATE TABLE {dataset}.events_{day} AS SELECT '{os_name}' AS os").result()
    partition = {"column": "day", "start": START, "end": START + timedelta(7)}
    settings = {"external": f"{dataset}.events_*", "watch": {"new_values": ["os"]}}
    box.table("lake.events", "day DATE, os STRING", partition=partition, **settings)
    assert warnings(box) == [(7, 'Column "os" has a new value, "web", in 1 row.')]
    assert warnings(box) == []
