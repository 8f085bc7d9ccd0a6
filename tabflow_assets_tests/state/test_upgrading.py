from datetime import UTC, datetime, timedelta

import pytest

from tabflow_assets.assets.datasource.state import RefreshHistory, SiteMemory
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.state import schema
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.notifications import Notifications

AT = datetime(2026, 3, 1, 5, 6, 7, 123456, tzinfo=UTC)
RECORD = BuildRecord(WHOLE, "v", "d", AT, complete=True)


@pytest.fixture
def old(connect, monkeypatch):
    """A database in format 1."""
    with monkeypatch.context() as patch:
        patch.setattr(schema, "STATE_FORMAT", 1)
        return connect()


def test_format_1_opens_whole_and_its_history_takes_the_first_address_that_it_sees(old, connect):
    old.execute("INSERT INTO local_records VALUES ('t', 'all', '1-2-3;', ?)", [RECORD.to_json()])
    old.execute("INSERT INTO refresh_site VALUES ('pause starts', '9.5')")
    old.execute("INSERT INTO refresh_history VALUES ('a', 'v1', 5, NULL, NULL, 0, 1, 1, 0)")

    state = connect()

    def version_at(address):
        return RefreshHistory(state, addresses={"a": address}).state_of("a").tables_version

    assert [version_at(address) for address in ("here", "there", "here")] == ["v1", None, "v1"]
    assert Cache(state, "records t").entries() == {"all": ("", RECORD.to_json())}
    assert SiteMemory(connect()).paused_until("starts") == 9.5


def test_a_notice_of_format_1_is_still_sent_and_only_later_ones_have_a_time(old, connect):
    old.execute("INSERT INTO notices VALUES ('t', 'data a', 'id', 'all', 'old', 0)")

    notices = Notifications(connect())
    notices.add("t", {"data b": (WHOLE, "new"), "frozen c": (WHOLE, "other")}, AT)

    assert [notice.message for notice in notices.unsent()] == ["new", "old", "other"]
    assert [(at, notice.message) for at, notice in notices.about_data(AT)] == [(AT, "new")]
    assert notices.about_data(AT + timedelta(seconds=1)) == []


def test_format_1_opens_although_some_of_its_tables_were_never_made(old, connect):
    for table in ("local_records", "notices"):
        old.execute(f"DROP TABLE {table}")
    state = connect()
    assert (Cache(state, "records t").entries(), Notifications(state).unsent()) == ({}, [])


@pytest.mark.parametrize(
    ("table", "owner", "scope"),
    [
        ("bigquery_cache", "", "bigquery"),
        ("file_digests", "", "digests"),
        ("manifests", "", "manifests"),
        ("extraction_receipts", "'t',", "receipts t"),
    ],
)
def test_what_format_1_had_cached_is_kept(old, connect, table, owner, scope):
    old.execute(f"INSERT INTO {table} VALUES ({owner} 'key', 'stamp', 'value')")
    assert Cache(connect(), scope).entries() == {"key": ("stamp", "value")}
