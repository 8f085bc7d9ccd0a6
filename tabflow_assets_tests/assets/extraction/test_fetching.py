import gzip
import json
import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest

from tabflow_assets.assets import open_session
from tabflow_assets.assets.extraction.fetch import diagnose_extraction
from tabflow_assets.core.files import Outlook
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.core.status import State
from tabflow_assets.engine.asset import Action
from tabflow_assets.engine.plan import observe_and_plan, select
from tabflow_assets.engine.runner import open_runner
from tabflow_assets.project.loader import load_project
from tabflow_assets_tests.projects.extracted_ads import write_project
from tabflow_assets_tests.servers.api import Reply, api_server, in_turn
from tabflow_assets_tests.servers.relay import cutting_relay

NAME = "extract.ads"
FIRST, SECOND, THIRD = (PartitionKey.of(date(2020, 3, day)) for day in (1, 2, 3))


class Shop:
    """A project whose clock the test moves. Each call has a session of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.now = datetime(2020, 3, 3, 12, tzinfo=UTC)

    def define(self, extract, start=FIRST, end=WHOLE, **options):
        days = {"start": start.value_or_none, "end": end.value_or_none}
        write_project(self.folder, extract, **days, **options)

    def session(self):
        return open_session(load_project(self.folder), lambda: self.now)

    def whole_plan(self, **flags):
        request = Request(**flags)
        with self.session() as session:
            return observe_and_plan(session, select(session, request), request)

    def plan(self, **flags):
        """The days that would be fetched, and why."""
        plans = self.whole_plan(**flags).assets[NAME].partitions
        return {plan.key: plan.reason for plan in plans if plan.action is Action.RUN}

    def extract(self, **flags):
        with self.session() as session, open_runner(session, Request(**flags)) as runner:
            return runner.run_step(NAME, "test")

    def failed_days(self):
        """As `status` shows them."""
        plans = self.whole_plan(mode=Mode.AUTOMATIC).assets[NAME].partitions
        return {plan.key for plan in plans if plan.state is State.FAILED}

    def outlook(self):
        """What the lake table is told of its days."""
        with self.session() as session:
            asset = session.graph[NAME]
            return asset.outlook(session, list(asset.partitioning.keys(self.now)))

    def file(self, day):
        (file,) = (self.folder / f"landing/ads/dt={day}").iterdir()
        return file

    def ids(self, day):
        return [
            json.loads(line)["id"]
            for line in gzip.decompress(self.file(day).read_bytes()).splitlines()
        ]


def page(*ids):
    return {"data": [{"id": number} for number in ids]}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def api():
    with api_server(in_turn(page(1, 2))) as server:
        yield server


@pytest.fixture
def by_day(api):
    return {"http": {"url": api.url + "/{date}", "records": "data", "max_attempts": 1}}


def test_a_repeated_extraction_replaces_open_days_and_leaves_closed_ones(shop, api, by_day):
    shop.define(by_day | {"refetch": "1d"})
    assert {day: landed.rows for day, landed in shop.extract().done.items()} == dict.fromkeys(
        [FIRST, SECOND, THIRD], 2
    )
    api.answer = in_turn(page(3))
    shop.extract()
    assert [shop.ids(day) for day in (FIRST, SECOND, THIRD)] == [[1, 2], [3], [3]]


def test_the_same_rows_in_another_order_leave_the_file_untouched(shop, api, by_day):
    shop.define(by_day)
    shop.extract()
    before = shop.file(THIRD).stat()
    api.answer = in_turn(page(2, 1))
    assert not shop.extract().done[THIRD].metadata["changed"]
    assert shop.file(THIRD).stat().st_mtime_ns == before.st_mtime_ns


def test_a_failure_on_a_later_page_keeps_the_last_whole_day(shop, api, by_day):
    shop.define(by_day)
    shop.extract()
    api.answer = in_turn(Reply(page(7), headers={"Link": '</more>; rel="next"'}), Reply(status=500))
    assert "lake/ads.yaml: Page 2:" in shop.extract().failed[THIRD]
    assert (shop.ids(THIRD), shop.failed_days()) == ([1, 2], {THIRD})
    api.answer = in_turn(page(7))
    shop.extract()
    assert (shop.ids(THIRD), shop.failed_days()) == ([7], set())


def test_a_day_stays_unfinished_until_it_is_fetched_after_its_end(shop, api, by_day):
    shop.define(by_day, end=THIRD)
    shop.extract()
    shop.now += timedelta(days=30)
    assert shop.outlook() == {THIRD: Outlook(True, None)}
    assert list(shop.plan(mode=Mode.AUTOMATIC)) == [THIRD]
    shop.extract(mode=Mode.AUTOMATIC)
    assert shop.outlook() == shop.plan() == {}


def test_automation_waits_for_its_cadence_and_after_a_failure(shop, api, by_day):
    shop.define(by_day)
    shop.extract(mode=Mode.AUTOMATIC)
    assert (shop.plan(mode=Mode.AUTOMATIC), list(shop.plan())) == ({}, [THIRD])
    shop.now += timedelta(hours=1)
    api.answer = in_turn(Reply(status=500))
    assert list(shop.extract(mode=Mode.AUTOMATIC).failed) == [THIRD]
    assert shop.plan(mode=Mode.AUTOMATIC) == {}
    shop.now += timedelta(minutes=1)
    assert list(shop.plan(mode=Mode.AUTOMATIC)) == [THIRD]


@pytest.mark.parametrize("lost", [[".tabflow"], [".tabflow", "landing/_extracted"]])
def test_losing_the_state_and_even_the_receipts_fetches_no_closed_day(shop, by_day, lost):
    shop.define(by_day, end=SECOND)
    shop.extract()
    for folder in lost:
        shutil.rmtree(shop.folder / folder)
    assert shop.plan() == {}


def test_a_receipt_for_other_bytes_never_excuses_a_write(shop, api, by_day):
    shop.define(by_day, start=THIRD)
    shop.extract()
    shop.file(THIRD).write_bytes(gzip.compress(b'{"id": 9}\n'))
    assert shop.extract().done[THIRD].metadata["changed"]
    assert shop.ids(THIRD) == [1, 2]


def test_an_empty_answer_replaces_rows_only_if_the_loss_is_accepted(shop, api, by_day):
    shop.define(by_day, end=FIRST)
    shop.extract()
    api.answer = in_turn(page())
    again = {"names": (NAME,), "force": True}
    assert "--accept-loss" in shop.extract(**again).failed[FIRST]
    assert (shop.ids(FIRST), shop.plan(), shop.failed_days()) == ([1, 2], {}, set())
    shop.extract(**again, accept_loss=True)
    assert shop.ids(FIRST) == []


def test_a_bad_day_fails_alone_but_a_refused_token_stops_them_all(shop, api, by_day):
    shop.define(by_day)
    api.answer = in_turn(Reply(status=401))
    assert (len(shop.extract().failed), len(api.asked)) == (3, 1)
    api.answer = lambda asked: Reply(status=400) if str(THIRD) in asked.path else page(1)
    outcome = shop.extract()
    assert (set(outcome.done), set(outcome.failed)) == ({FIRST, SECOND}, {THIRD})


def test_a_reply_that_trips_a_library_fails_its_day_without_raising(shop, api, by_day):
    shop.define(by_day, start=THIRD)
    api.answer = in_turn(Reply(page(1), headers={"Link": '<http://[broken>; rel="next"'}))
    assert "unexpected ValueError" in shop.extract().failed[THIRD]


def test_runs_at_the_same_time_fetch_a_closed_day_once(shop, api, by_day):
    shop.define(by_day, end=SECOND)
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(lambda _: shop.extract(), range(3)))
    assert sorted(len(outcome.done) for outcome in outcomes) == [0, 0, 2]
    assert len(api.asked) == 2


def test_a_snapshot_lands_on_its_own_day_only_and_a_missed_one_stops_failing(shop, api):
    shop.define({"http": {"url": api.url, "records": "data"}, "snapshot": True}, start=THIRD)
    shop.extract()
    shop.now += timedelta(days=1)
    api.answer = in_turn(Reply(status=400), page(5))
    (missed,) = shop.extract().failed
    shop.now += timedelta(days=1)
    assert list(shop.extract(names=(NAME,), force=True).done) == [PartitionKey.of(date(2020, 3, 5))]
    assert (shop.ids(THIRD), shop.failed_days()) == ([1, 2], set())
    ((day, (is_owed, why_never)),) = shop.outlook().items()
    assert (day, is_owed) == (missed, False)
    assert "no snapshot was taken" in why_never


def test_a_buckets_many_files_land_as_one_once_their_marker_is_there(shop, s3):
    bucket, client = s3.new_bucket(), s3.client()
    source = {"from": "vendor/{date}/**/*.csv", "wait_for": "_OK"}
    shop.define({"files": source}, storage={"vendor": f"s3://{bucket}"})

    def deliver(name, content=b""):
        client.put_object(Bucket=bucket, Key=f"{FIRST}/{name}", Body=content)

    for name, content in {"a.csv": b"1", "eu/a.csv": b"2", "twin.csv": b"1"}.items():
        deliver(name, content)
    assert shop.plan() == shop.extract().waiting == {}
    deliver("_OK")
    assert list(shop.extract().done) == [FIRST]
    assert shop.plan() == {}
    deliver("late.csv", b"3")
    assert shop.plan() == {FIRST: f"vendor/{FIRST}/late.csv came"}
    shop.extract()
    with zipfile.ZipFile(shop.file(FIRST)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert members == {"a.csv": b"1", "eu/a.csv": b"2", "late.csv": b"3"}


def test_a_copy_that_breaks_off_at_its_second_file_lands_neither(shop, s3):
    bucket = s3.new_bucket()
    for name, content in {"a.csv": b"1", "b.csv": bytes(100_000)}.items():
        s3.client().put_object(Bucket=bucket, Key=f"{FIRST}/{name}", Body=content)
    with cutting_relay(s3.port, after_bytes=3000, cuts=100) as relay:
        vendor = f"s3://{bucket}?endpoint=http://127.0.0.1:{relay.port}"
        shop.define({"files": {"from": "vendor/{date}/*.csv"}}, storage={"vendor": vendor})
        assert "b.csv) cannot be read" in shop.extract().failed[FIRST]
    assert not (shop.folder / "landing").exists()


def test_a_bucket_that_cannot_be_listed_is_a_failure_that_clears_when_it_is_back(shop, s3):
    bucket = f"{s3.new_bucket()}-later"
    shop.define({"files": {"from": "vendor/{date}.csv"}}, storage={"vendor": f"s3://{bucket}"})
    assert "NoSuchBucket" in shop.whole_plan().state.errors[NAME]
    assert "NoSuchBucket" in shop.extract().error
    s3.client().create_bucket(Bucket=bucket)
    assert shop.extract().error is None
    assert (shop.plan(), shop.failed_days()) == ({}, set())


def test_days_can_land_in_a_bucket(shop, s3, by_day):
    bucket = s3.new_bucket()
    shop.define(by_day, end=FIRST, storage={"landing": f"s3://{bucket}"})
    shop.extract()
    assert shop.plan() == {}
    assert [item["Key"] for item in s3.client().list_objects_v2(Bucket=bucket)["Contents"]] == [
        f"_extracted/lake.ads/{FIRST}.receipt",
        f"ads/dt={FIRST}/extract.jsonl.gz",
    ]


def test_a_missing_extra_is_named_with_its_install_command(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    shop.define({"database": {"url": "mysql://127.0.0.1/shop", "table": "t"}}, start=WHOLE)
    assert 'pip install -e ".[mysql]"' in shop.extract().failed[WHOLE]


def test_a_diagnosis_tries_the_source_and_lands_nothing(shop, api, by_day):
    shop.define(by_day)
    api.answer = in_turn(page(1), Reply(status=401))
    with shop.session() as session:
        table = session.project.tables["lake.ads"]
        findings = [diagnose_extraction(session, table) for _ in range(2)]
    assert [finding.level for finding in findings] == ["ok", "error"]
    assert not (shop.folder / "landing").exists()
