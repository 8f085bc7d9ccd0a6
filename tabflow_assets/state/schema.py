"""The state database's tables, as numbered migrations. A released migration never changes."""

from collections.abc import Callable
from typing import Any

from tabflow_assets.core.stored import check_format

STATE_FORMAT = 2

_FIRST_TABLES = """
alert_marks (name TEXT PRIMARY KEY, value TEXT);
bigquery_cache (name TEXT PRIMARY KEY, stamp TEXT, content TEXT);
extraction_receipts (name TEXT, day TEXT, digest TEXT, receipt TEXT, PRIMARY KEY (name, day));
extraction_tokens (name TEXT PRIMARY KEY, sealed TEXT);
failures (name TEXT, day TEXT, attempt TEXT, message TEXT, failed_at TEXT, outage BIGINT,
    times BIGINT, run_id TEXT, PRIMARY KEY (name, day));
file_digests (path {ordered_text} PRIMARY KEY, generation TEXT, digest TEXT);
incidents (kind TEXT, grouping_key TEXT, subjects TEXT, since TEXT, run_id TEXT, title TEXT,
    ended TEXT);
local_records (name TEXT, day TEXT, stamp TEXT, record TEXT, PRIMARY KEY (name, day));
manifests (path {ordered_text} PRIMARY KEY, stamp TEXT, content TEXT);
notices (name TEXT, subject TEXT, id TEXT UNIQUE, day TEXT, message TEXT, sent BIGINT,
    PRIMARY KEY (name, subject));
outbox (number BIGINT PRIMARY KEY, text TEXT, queued_at DOUBLE PRECISION, tries BIGINT,
    tried_at DOUBLE PRECISION, not_before DOUBLE PRECISION, error TEXT);
profiles (name TEXT, day TEXT, stamp TEXT, profile TEXT, PRIMARY KEY (name, day));
profiles_since (id BIGINT PRIMARY KEY, since TEXT);
refresh_history (name TEXT PRIMARY KEY, tables_version TEXT, succeeded_at DOUBLE PRECISION,
    failed_at DOUBLE PRECISION, failure TEXT, failed_runs BIGINT NOT NULL,
    typical_duration DOUBLE PRECISION, typical_wait DOUBLE PRECISION, simulated BIGINT NOT NULL);
refresh_site (topic TEXT PRIMARY KEY, value TEXT NOT NULL);
refresh_slots (content_id TEXT PRIMARY KEY, name TEXT NOT NULL, seat BIGINT, job_id TEXT,
    tables_version TEXT, sent_at DOUBLE PRECISION, held_until DOUBLE PRECISION NOT NULL,
    crowd BIGINT NOT NULL, probe BIGINT NOT NULL, running BIGINT NOT NULL);
run_seats (seat BIGINT PRIMARY KEY, run_id TEXT NOT NULL);
store_identity (id BIGINT PRIMARY KEY, token TEXT);
timed_builds (name TEXT PRIMARY KEY, began TEXT)
"""

_MIGRATIONS = {
    1: [f"CREATE TABLE IF NOT EXISTS {table}" for table in _FIRST_TABLES.split(";")],
    2: [
        "CREATE TABLE cache "
        "(scope TEXT, name {ordered_text}, stamp TEXT, value TEXT, PRIMARY KEY (scope, name))",
        "INSERT INTO cache SELECT 'bigquery', name, stamp, content FROM bigquery_cache",
        "INSERT INTO cache SELECT 'digests', path, generation, digest FROM file_digests",
        "INSERT INTO cache SELECT 'manifests', path, stamp, content FROM manifests",
        "INSERT INTO cache SELECT 'receipts ' || name, day, digest, receipt "
        "FROM extraction_receipts",
        # With no stamp, as format 1 never looked at the rows, and kept dropped tables' records.
        "INSERT INTO cache SELECT 'records ' || name, day, '', record FROM local_records",
        "DROP TABLE bigquery_cache",
        "DROP TABLE file_digests",
        "DROP TABLE manifests",
        "DROP TABLE extraction_receipts",
        "DROP TABLE local_records",
        "ALTER TABLE notices ADD COLUMN given_at DOUBLE PRECISION",
        "ALTER TABLE refresh_history ADD COLUMN address TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE refresh_history ADD COLUMN details TEXT NOT NULL DEFAULT '{}'",
        "CREATE TABLE spending (day TEXT, name TEXT, step TEXT, bytes BIGINT, jobs BIGINT, "
        "PRIMARY KEY (day, name, step))",
        "CREATE TABLE rebuilds (name TEXT PRIMARY KEY, day TEXT, bytes BIGINT, partitions BIGINT)",
        "CREATE TABLE rebuild_holds (name TEXT, day TEXT, budget BIGINT, "
        "held_until DOUBLE PRECISION, hourly BIGINT, PRIMARY KEY (name, day))",
        "CREATE TABLE history (name TEXT, day TEXT, happened_at DOUBLE PRECISION, kind TEXT, "
        "reason TEXT, rows_before BIGINT, rows_after BIGINT, changed BIGINT, run_id TEXT, "
        "details TEXT)",
        "CREATE INDEX history_by_day ON history (name, day, happened_at)",
        # A pause now says when it began, too.
        "UPDATE refresh_site SET value = '[0, ' || value || ']' WHERE topic LIKE '%pause %'",
    ],
}


def migrate(execute: Callable[[str], list[Any]], ordered_text: str) -> None:
    """Brings a database, even an empty one, to the present format. Call it in a transaction.

    `ordered_text` is the type of a text column that sorts by code point, whatever the locale.
    """
    execute("CREATE TABLE IF NOT EXISTS state_format (version BIGINT PRIMARY KEY)")
    ((stored,),) = execute("SELECT COALESCE(MAX(version), 0) FROM state_format")
    check_format(stored, STATE_FORMAT, "the state database")
    if stored < STATE_FORMAT:
        # Format 1 made each table at its first use, so it may lack some.
        for version in range(stored + 1 if stored > 1 else 1, STATE_FORMAT + 1):
            for statement in _MIGRATIONS[version]:
                execute(statement.replace("{ordered_text}", ordered_text))
        execute(f"INSERT INTO state_format VALUES ({STATE_FORMAT})")
