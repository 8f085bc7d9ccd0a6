"""The list of erased people in BigQuery, and the SQL that finds their rows.

The job log keeps every query's text and parameters. So no value, digest or salt is ever in one:
they reach BigQuery as the rows of a load.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.erasure import DIGEST_LENGTH, SPELLINGS, Erased
from tabflow_assets.core.schema import Column, ColumnType, Schema, schema_to_json
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.state.cache import Cache
from tabflow_assets.warehouse.bigquery.connection import Connection
from tabflow_assets.warehouse.bigquery.jobs import Jobs

DIGESTS = tuple(Column(name, ColumnType.STRING) for name in ("part", "salt", "digest"))
"""The columns of the temporary table that a condition reads."""
_ENTRIES = (Column("entry", ColumnType.STRING),)
_DESCRIPTION = "Digests of the people whom Tabflow keeps out of every load. Do not edit or delete."


def list_id(connection: Connection) -> TableId:
    return connection.settings.internal_id("erased")


def read_entries(connection: Connection, cache: Cache) -> list[str]:
    """Starts no job, and fetches the entries only if the table has changed."""
    place = list_id(connection)
    if (stored := connection.table(place)) is None:
        return []
    key = f"entries {place}"
    stamp = " ".join(str(stored.get(k)) for k in ("creationTime", "lastModifiedTime", "numRows"))
    if (text := cache.get(key, stamp)) is None:
        text = "\n".join(entry for (entry,) in connection.text_rows(place, ["entry"]) or ())
        cache.put({key: (stamp, text)})
    return text.splitlines()


def add_entries(connection: Connection, cache: Cache, entries: Sequence[str]) -> None:
    """One load adds all or none."""
    place = list_id(connection)
    resource = {"description": _DESCRIPTION, "schema": {"fields": schema_to_json(_ENTRIES)}}
    connection.create_table(place, resource)
    _load(Jobs(connection), [{"entry": entry} for entry in entries], _ENTRIES, place)
    cache.forget([f"entries {place}"])


def load_condition(jobs: Jobs, erased: Erased, digests: TableId) -> str:
    """Fills an empty table of `DIGESTS`. Returns SQL that is true of a row `t` that must go."""
    parts = list(dict.fromkeys((c.people, SPELLINGS[c.type]) for c in erased))
    rows: list[Mapping[str, str]] = []
    for part, (people, spelling) in enumerate(parts):
        rows.append({"part": str(part), "salt": people.salt + spelling})
        rows += ({"part": str(part), "digest": d} for d in people.digests.get(spelling, ()))
    _load(jobs, rows, DIGESTS, digests)
    tests = []
    for path, kind, people in erased:
        value = ".".join(["t", *map(quote_name, path.split("."))])
        text = f"TO_HEX({value})" if kind is ColumnType.BYTES else f"CAST({value} AS STRING)"
        own = f"FROM {digests.sql} AS d WHERE d.part = '{parts.index((people, SPELLINGS[kind]))}'"
        salted = f"CONCAT((SELECT MAX(d.salt) {own}), IFNULL({text}, ''))"
        digest = f"SUBSTR(TO_HEX(SHA256({salted})), 1, {DIGEST_LENGTH})"
        tests.append(f"{digest} IN (SELECT d.digest {own} AND d.digest IS NOT NULL)")
    return f"({' OR '.join(tests)})"


def _load(jobs: Jobs, rows: Sequence[Mapping[str, str]], schema: Schema, into: TableId) -> None:
    with TemporaryDirectory(prefix="tabflow-") as folder:
        path = Path(folder, "rows.json")
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
        jobs.load(path, "NEWLINE_DELIMITED_JSON", schema, into)
