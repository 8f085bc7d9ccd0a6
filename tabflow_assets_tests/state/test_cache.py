from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.state.cache import LAST_CHARACTER, Cache
from tabflow_assets.warehouse.local.folder import StoredDay

RECORD = BuildRecord(WHOLE, "v", "d", datetime(2026, 3, 1, tzinfo=UTC), complete=True)


def test_a_value_is_replaced_and_needs_its_stamp(state):
    cache = Cache(state, "a")
    for stamp in ("old", "new"):
        cache.put({"key": (stamp, f"{stamp} value")})
    assert cache.get("key", "new") == "new value"
    assert (cache.get("key", "old"), cache.get("other")) == (None, None)


def test_entries_are_found_by_a_range_of_keys_in_any_script(state):
    cache, keys = Cache(state, "a"), ["a/1", "a/Z", "a/広告", "a/🎉", "A/1", "a_1", "a0"]
    cache.put(dict.fromkeys(keys, ("s", "v")))
    assert cache.entries().keys() == set(keys)
    assert cache.entries("a/", "a/" + LAST_CHARACTER).keys() == set(keys[:4])
    assert cache.entries("a/1", "a/Z").keys() == set(keys[:2])


def test_forgetting_and_clearing_leave_other_scopes_alone(state):
    one, other, entries = Cache(state, "a"), Cache(state, "b"), dict.fromkeys("12", ("s", "v"))
    for cache in (one, other):
        cache.put(entries)
    one.forget(["1"])
    assert one.entries().keys() == {"2"}
    one.clear()
    assert (one.entries(), other.entries()) == ({}, entries)


@pytest.mark.parametrize(
    "day",
    [
        StoredDay("s", RECORD),
        StoredDay("s", RECORD, "0a1b2c3d"),
        StoredDay("s", replace(RECORD, damage="cut\nshort"), readable=False),
    ],
)
def test_a_local_day_comes_back_as_it_was_cached(day):
    assert StoredDay.from_entry(*day.to_entry()) == day
