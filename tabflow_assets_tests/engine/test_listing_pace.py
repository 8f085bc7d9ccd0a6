"""What an idle `up` asks of a bucket, and how soon it still sees a file."""

from datetime import UTC, datetime, timedelta

import pytest

from tabflow_assets_tests.engine.test_scheduler import running
from tabflow_assets_tests.sandbox import Sandbox, key_of
from tabflow_assets_tests.servers.google_proxy import proxy_to

DAY = timedelta(days=1)
DOLLARS_A_LISTING = 0.005 / 1000


@pytest.fixture
def proxy(google_cloud, monkeypatch):
    with proxy_to(google_cloud.storage_url) as proxy:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.url)
        yield proxy


def deliver(sandbox, day):
    sandbox.deliver(f"ads/{day}/a.csv", "n\n1\n")
    sandbox.deliver(f"ads/{day}/_SUCCESS", "")


def seconds_until_seen(daemon, day):
    for seconds in range(5, 3600, 5):
        daemon.sandbox.wait(seconds=5)
        if launches := daemon.tick():
            assert key_of(str(day)) in launches[0].work.keys
            daemon.carry_out(launches[0])
            assert daemon.settle() == []
            return seconds
    raise AssertionError("It was never seen.")


def test_idle_listing_is_cheap_and_files_are_still_seen_soon(google_cloud, proxy, tmp_path):
    sandbox = Sandbox(tmp_path / "project", google_cloud)
    sandbox.configure(bigquery=None)
    # Some hours after the markers, which the emulator stamps by the real clock.
    sandbox.now = datetime.now(UTC).replace(hour=12) + DAY
    today = sandbox.now.date()
    load = {"from": "landing/ads/{date}/*.csv", "wait_for": "_SUCCESS"}
    partition = {"column": "day", "start": today - 20 * DAY}
    sandbox.table("lake.ads", "day DATE, n INT64", load=load, partition=partition)
    for day in (today - 20 * DAY, today - 2 * DAY, today - DAY):
        deliver(sandbox, day)
    with running(sandbox) as daemon:
        daemon.settle()
        proxy.requests.clear()
        for _ in range(12 * 20):
            sandbox.wait(seconds=5)
            assert daemon.tick() == []
        # Three years of files and markers take three pages, so each whole look takes two more.
        whole = sum("startOffset" not in request.path for request in proxy.requests)
        a_month = (len(proxy.requests) + 2 * whole) * 3 * 24 * 30
        assert 0 < 20 * a_month * DOLLARS_A_LISTING < 10

        deliver(sandbox, today)
        assert seconds_until_seen(daemon, today) <= 60
        deliver(sandbox, today - 19 * DAY)
        assert 60 < seconds_until_seen(daemon, today - 19 * DAY) <= 15 * 60
