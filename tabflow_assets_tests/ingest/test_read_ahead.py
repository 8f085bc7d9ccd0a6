import io
import threading
from datetime import UTC, datetime

import pytest

from tabflow_assets.core.errors import DataError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.ingest.read_ahead import ReadAhead
from tabflow_assets_tests.ingest.deliveries import lake, rows_of

TABLE = lake("n INT64")
MANY = 300_000


def stored(generation):
    return [StoredFile("landing/a.csv", 1, "", datetime(2026, 1, 1, tzinfo=UTC), generation)]


def reading_ahead(versions):
    """Once it has opened the first version of the file. Also returns the versions opened."""
    opened, has_begun = [], threading.Event()

    def open_file(file):
        opened.append(file.generation)
        has_begun.set()
        return io.BytesIO(versions[file.generation].encode())

    ahead = ReadAhead(open_file)
    ahead.start(TABLE, {None: stored("1")})
    has_begun.wait()
    return ahead, opened


def test_a_day_goes_on_from_where_it_was_and_is_read_once():
    ahead, opened = reading_ahead({"1": "n\n" + "".join(f"{n}\n" for n in range(MANY))})
    assert rows_of(ahead.delivery(TABLE, None, stored("1")), TABLE) == [(n,) for n in range(MANY)]
    assert opened == ["1"]


def test_a_file_that_was_replaced_meanwhile_is_read_afresh():
    ahead, _ = reading_ahead({"1": "n\n1\n", "2": "n\n2\n"})
    assert rows_of(ahead.delivery(TABLE, None, stored("2")), TABLE) == [(2,)]


def test_a_fault_that_was_met_ahead_still_fails_the_day():
    ahead, _ = reading_ahead({"1": "n\n1\nmany\n"})
    with pytest.raises(DataError, match="line 3"):
        rows_of(ahead.delivery(TABLE, None, stored("1")), TABLE)
