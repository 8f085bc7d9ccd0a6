from datetime import UTC, datetime

from tabflow_assets.assets.datasource.state import RefreshHistory, SiteMemory
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.state.record_cache import RecordCache, StoredDay

RECORD = BuildRecord(WHOLE, "v", "d", datetime(2026, 3, 1, tzinfo=UTC), complete=True)


def test_format_1_opens_whole_and_its_history_takes_the_first_address_that_it_sees(connect):
    old = connect()
    old.execute("UPDATE state_format SET version = 1")
    old.create_tables(
        "local_records (name TEXT, day TEXT, stamp TEXT, record TEXT, PRIMARY KEY (name, day))",
        "refresh_site (topic TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "refresh_history (name TEXT PRIMARY KEY, tables_version TEXT, "
        "succeeded_at DOUBLE PRECISION, failed_at DOUBLE PRECISION, failure TEXT, "
        "failed_runs BIGINT NOT NULL, typical_duration DOUBLE PRECISION, "
        "typical_wait DOUBLE PRECISION, simulated BIGINT NOT NULL)",
    )
    old.execute("INSERT INTO local_records VALUES ('t', 'all', '1-2-3;', ?)", [RECORD.to_json()])
    old.execute("INSERT INTO refresh_site VALUES ('pause starts', '9.5')")
    old.execute("INSERT INTO refresh_history VALUES ('a', 'v1', 5, NULL, NULL, 0, 1, 1, 0)")

    state = connect()

    def version_at(address):
        return RefreshHistory(state, addresses={"a": address}).state_of("a").tables_version

    assert [version_at(address) for address in ("here", "there", "here")] == ["v1", None, "v1"]
    assert RecordCache(state).of("t") == {"all": StoredDay("", RECORD)}
    assert SiteMemory(connect()).paused_until("starts") == 9.5


def test_format_1_opens_although_no_store_had_made_its_tables(connect):
    connect().execute("UPDATE state_format SET version = 1")
    assert RecordCache(connect()).of("t") == {}
