from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tabflow_assets.assets.datasource.state import RefreshHistory
from tabflow_assets.core.environment import Schedule
from tabflow_assets.core.partitions import KeyRange
from tabflow_assets.engine import poller, scheduler
from tabflow_assets.engine.runner import open_runner
from tabflow_assets.engine.scheduler import ActiveRun, Lane, Scheduler, scheduled_launches
from tabflow_assets_tests.projects.extracted_ads import write_project
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver, total

CHAIN = ["lake.orders", "mart.orders_daily", "tableau.orders"]
TODAY = day(79)
HOUR = timedelta(hours=1)


class Daemon:
    """Ticks on the sandbox's clock, and runs a launch only when told to."""

    def __init__(self, sandbox, session):
        self.sandbox, self.session = sandbox, session
        self.scheduler, self.touched = Scheduler(session), set()

    def tick(self, *active):
        touched, self.touched = self.touched, set()
        self.last = self.scheduler.tick(active, touched)
        return self.last.launches

    def carry_out(self, launch):
        request = replace(launch.request, names=launch.request.names or tuple(launch.work.names))
        with self.sandbox.session() as session, open_runner(session, request) as runner:
            runner.prepare(runner.graph.upstream(launch.work.names))
            runner.run_here(launch.work)
        self.touched.update(launch.work.names)

    def settle(self):
        done = []
        while launches := self.tick():
            for launch in launches:
                self.carry_out(launch)
            done += launches
            assert len(done) < 10
        return done


@contextmanager
def running(sandbox):
    with sandbox.session() as session:
        yield Daemon(sandbox, session)


@pytest.fixture
def shop(sandbox):
    define_feed(sandbox)
    for number in (1, 2, 3):
        deliver(sandbox, day(number))
    return sandbox


@pytest.fixture
def daemon(shop):
    with running(shop) as daemon:
        daemon.settle()
        yield daemon


def started(launch, **changes):
    return ActiveRun(frozenset(launch.work.names), launch.work.keys, launch.lane, **changes)


def names(launches):
    return [launch.work.names for launch in launches]


def test_a_late_file_is_one_run_from_its_day_to_the_datasource(shop, daemon):
    deliver(shop, day(2), 10, file="late")

    (launch,) = daemon.settle()

    assert (launch.lane, launch.work.names) == (Lane.BUILD, CHAIN)
    assert launch.work.keys == KeyRange(day(2), day(2))
    assert total(shop) == 13


def test_work_that_a_run_will_do_is_not_started_again(shop, daemon):
    deliver(shop, day(4))
    (launch,) = daemon.tick()

    assert daemon.tick(started(launch)) == []


def test_a_file_that_arrives_during_a_build_causes_one_more(shop, daemon):
    deliver(shop, day(4))
    (launch,) = daemon.tick()
    daemon.carry_out(launch)
    deliver(shop, day(4), 10, file="meanwhile")

    assert daemon.tick(started(launch)) == []
    assert names(daemon.settle()) == [CHAIN]
    assert total(shop) == 14


def test_a_refresh_that_takes_hours_holds_up_no_build_and_is_followed_by_another(shop, daemon):
    slow = ActiveRun(frozenset({"tableau.orders"}), age=3 * HOUR, refreshing=True)
    deliver(shop, day(4))

    (build,) = daemon.tick(slow)
    daemon.carry_out(build)

    assert build.work.names == CHAIN[:2]
    assert daemon.tick(slow) == []
    (refresh,) = daemon.settle()
    assert (refresh.lane, refresh.work.names) == (Lane.REFRESH, ["tableau.orders"])


def test_unrelated_tables_get_runs_of_their_own(shop):
    define_feed(shop, "refunds")
    deliver(shop, day(1), name="refunds")

    with running(shop) as daemon:
        assert names(daemon.tick()) == [CHAIN, [n.replace("orders", "refunds") for n in CHAIN]]


def test_a_backfill_goes_in_chunks_behind_today_and_refreshes_at_its_end(sandbox, monkeypatch):
    monkeypatch.setattr(scheduler, "CHUNK_PARTITIONS", 35)
    define_feed(sandbox)
    for number in [*range(1, 71), 79]:
        deliver(sandbox, day(number))

    with running(sandbox) as daemon:
        launches = daemon.settle()

    assert [(each.lane, each.work.keys, each.work.names) for each in launches] == [
        (Lane.BUILD, KeyRange(TODAY, TODAY), CHAIN),
        (Lane.BACKFILL, KeyRange(day(36), day(70)), CHAIN[:2]),
        (Lane.BACKFILL, KeyRange(day(1), day(35)), CHAIN),
    ]
    assert total(sandbox) == 71


def test_today_goes_ahead_of_a_long_run_that_a_person_started(shop, daemon):
    everything = ActiveRun(frozenset(CHAIN), KeyRange(day(1), TODAY))
    deliver(shop, day(4))
    deliver(shop, TODAY)

    assert daemon.tick(everything) == []
    (launch,) = daemon.tick(replace(everything, age=HOUR))
    assert (launch.work.names, launch.work.keys) == (CHAIN, KeyRange(TODAY, TODAY))


def test_a_lookback_longer_than_a_chunk_still_converges(sandbox, monkeypatch):
    monkeypatch.setattr(scheduler, "CHUNK_PARTITIONS", 10)
    define_feed(sandbox, last=day(45), lookback="30d")
    for number in range(1, 46):
        deliver(sandbox, day(number))

    with running(sandbox) as daemon:
        daemon.settle()

    assert total(sandbox) == 15


def test_a_tick_only_reads_and_a_run_notes_that_a_day_is_complete(shop, daemon):
    deliver(shop, TODAY)
    daemon.settle()
    shop.wait(days=1)

    def record():
        return daemon.session.catalog.records("mart.orders_daily")[TODAY]

    before = record()
    (launch,) = daemon.tick()
    assert (record(), before.complete) == (before, False)
    daemon.carry_out(launch)
    assert (record().complete, record().built_at) == (True, before.built_at)
    assert daemon.tick() == []


def test_a_bad_file_fails_once_and_is_tried_again_when_it_changes_or_at_night(shop, daemon):
    deliver(shop, day(4), "many")
    assert len(daemon.settle()) == 1
    shop.wait(hours=5)
    assert daemon.tick() == []

    (repair,) = scheduled_launches(daemon.session, Schedule(cron="0 4 * * *"))
    assert repair.work.keys == KeyRange(day(4), day(4))
    assert not repair.request.outdated

    deliver(shop, day(4), 4)
    daemon.settle()
    assert total(shop) == 7


def test_a_run_that_changes_nothing_is_repeated_ever_more_slowly(shop, daemon):
    deliver(shop, day(4))
    seconds = []
    for second in range(0, 130, 5):
        seconds += [second] * len(daemon.tick())
        shop.wait(seconds=5)

    assert seconds == [0, 5, 35, 95]


def test_a_breaking_schema_change_stops_its_own_tables_and_no_others(shop):
    define_feed(shop, "refunds")
    shop.run()
    shop.write("lake/orders.schema.json", '[{"name": "day", "type": "DATE"}, '
               '{"name": "amount", "type": "INT64", "mode": "REQUIRED"}]')  # fmt: skip
    deliver(shop, day(4))
    deliver(shop, day(4), name="refunds")

    with running(shop) as daemon:
        assert names(daemon.settle()) == [[n.replace("orders", "refunds") for n in CHAIN]]
        assert "schema apply --breaking" in daemon.last.refused["lake.orders"]


def test_automation_leaves_outdated_days_alone(shop):
    shop.run()
    sql = (shop.folder / "mart/orders_daily.sql").read_text()
    shop.write("mart/orders_daily.sql", sql.replace("SUM(amount)", "SUM(amount) * 100"))
    deliver(shop, day(4))

    with running(shop) as daemon:
        daemon.settle()

    assert total(shop) == 103


def test_a_deadline_starts_a_refresh_with_no_change(shop):
    shop.write("datasources/orders.yaml", {"name": "orders", "fresh_within": "2h"})

    with running(shop) as daemon:
        daemon.settle()
        # Refreshes are timed by the real clock.
        shop.now = datetime.now(UTC) + 2 * HOUR
        assert names(daemon.tick()) == [["tableau.orders"]]


def test_with_much_history_recent_days_are_seen_at_once_and_old_ones_in_turn(shop, monkeypatch):
    feeds = ["orders", "refunds", "visits"]
    for name in feeds[1:]:
        define_feed(shop, name)
    monkeypatch.setattr(poller, "PARTITIONS_PER_TICK", 1)

    with running(shop) as daemon:
        daemon.settle()
        daemon.tick()
        for name in feeds:
            deliver(shop, day(9), name=name)
        old = [len(daemon.settle()) for _ in feeds]
        for name in feeds:
            deliver(shop, TODAY, name=name)
        recent = daemon.tick()

    assert sum(old) == len(feeds)
    assert [launch.work.keys for launch in recent] == [KeyRange(TODAY, TODAY)] * len(feeds)


def test_downtime_of_weeks_is_caught_up(shop, daemon):
    for later in range(1, 21):
        deliver(shop, TODAY.shifted(later))
    shop.wait(days=20)

    daemon.settle()

    assert total(shop) == 23


def test_a_forced_schedule_rebuilds_only_its_tables_and_days(shop, daemon):
    for number in (76, 77, 78):
        deliver(shop, day(number))
    daemon.settle()
    schedule = Schedule(cron="0 4 * * *", run="mart.orders_daily", lookback="2d", force=True)

    (launch,) = scheduled_launches(daemon.session, schedule)

    assert launch.work.names == ["mart.orders_daily"]
    assert launch.work.keys == KeyRange(day(77), day(78))


def test_a_late_file_is_exported_in_the_same_run(shop):
    shop.configure(storage={"landing": "./landing", "outbox": "./outbox"})
    export = {"table": "mart.orders_daily", "columns": ["day", "total"]}
    shop.write("exports/daily.yaml", {**export, "to": "outbox/daily/dt={date}/"})

    with running(shop) as daemon:
        daemon.settle()
        deliver(shop, day(9))
        (launch,) = daemon.settle()

    assert set(launch.work.names) == {*CHAIN, "export.daily"}
    assert list((shop.folder / f"outbox/daily/dt={day(9)}").glob("*.parquet"))


def test_a_renamed_table_keeps_its_days_and_is_not_built_again(shop):
    shop.run()
    renamed_at = shop.now
    for file in (shop.folder / "mart").iterdir():
        file.rename(file.with_name(file.name.replace("orders_daily", "sales")))
    shop.amend("mart.sales", renamed_from="mart.orders_daily")
    (shop.folder / "datasources/orders.yaml").unlink()

    with running(shop) as daemon:
        assert names(daemon.settle()) == [["mart.sales"]]
        records = daemon.session.catalog.records("mart.sales")
    assert len(records) == len(shop.rows("mart.sales")) == 3
    assert all(record.built_at < renamed_at for record in records.values())


def test_snapshots_are_fetched_each_day_even_while_their_table_is_stopped(sandbox):
    sandbox.write("plans.py", "def extract(day):\n    return [{'id': 1}]\n")
    settings = {
        "load": {"from": "landing/plans/dt={date}/*"},
        "extract": {"python": {"file": "plans.py"}, "snapshot": True},
        "partition": {"column": "day", "start": TODAY.label},
    }
    sandbox.table("lake.plans", "day DATE!, id INT64", **settings)
    with running(sandbox) as daemon:
        assert names(daemon.settle()) == [["extract.plans", "lake.plans"]]

    sandbox.table("lake.plans", "day DATE!, id STRING", **settings)
    sandbox.wait(days=1)
    with running(sandbox) as daemon:
        assert names(daemon.settle()) == [["extract.plans"]]
        assert list(daemon.last.refused) == ["lake.plans"]
    assert list((sandbox.folder / f"landing/plans/dt={TODAY.shifted(1)}").iterdir())


def test_a_schedule_keeps_its_lookback_when_its_run_also_fetches(sandbox):
    write_project(sandbox.folder, {"python": {"file": "ads.py"}}, start=day(1).value)
    sandbox.write("ads.py", "def extract(day):\n    return []")
    with sandbox.session() as session:
        (launch,) = scheduled_launches(session, Schedule(cron="0 4 * * *", lookback="1d"))
    assert launch.request.first == day(78)


def test_a_real_servers_history_does_not_count_for_the_simulator(shop):
    shop.run()
    with shop.session() as session:
        last = RefreshHistory.of(session.project, session.state).state_of("tableau.orders")
        RefreshHistory(session.state).record_success(
            "tableau.orders", last.tables_version, at=shop.now, duration=HOUR, wait=HOUR
        )
    assert shop.run()["datasources"]["tableau.orders"]["status"] == "refreshed"


def test_a_new_watch_does_not_take_a_failed_day_for_mended(shop):
    shop.run()
    deliver(shop, day(2), "many")
    shop.run()
    shop.amend("lake.orders", watch={"nulls": ["amount"]})
    with running(shop) as daemon:
        assert len(daemon.settle()) == 1
    assert shop.status()["tables"]["lake.orders"]["failed"] == [day(2).label]


def test_asking_for_an_extraction_takes_in_its_table_in_every_mode(sandbox):
    write_project(sandbox.folder, {"python": {"file": "ads.py"}}, start=day(1).value)
    sandbox.write("ads.py", "def extract(day):\n    return []")
    schedule = Schedule(cron="0 4 * * *", run="extract.ads", lookback="1d")
    with sandbox.session() as session:
        assert names(scheduled_launches(session, schedule)) == [["extract.ads", "lake.ads"]]
