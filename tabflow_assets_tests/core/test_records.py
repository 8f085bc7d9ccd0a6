from datetime import date

import pytest

from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.core.records import BuildRecord, version_of

FORMAT_1 = (
    '{"format":1,"day":"2026-03-02","version":"v1","definition":"d1",'
    '"built_at":"2026-03-03T00:00:00+00:00","complete":true,"rows":2,'
    '"files":[["landing/a.csv","sha256:ab","2026-03-02T23:00:00+00:00",null]],'
    '"inputs":{"lake.a":["x","2026-03-01","2026-03-02"],"lake.b":["y"]},'
    '"adopted":false,"rejected_rows":0,"restatements":[["2026-04-01","finance","refunds"]]}'
)


def test_a_record_of_format_1_opens_whole():
    record = BuildRecord.from_json(FORMAT_1)
    assert record.inputs["lake.a"].days == KeyRange(
        PartitionKey.of(date(2026, 3, 1)), PartitionKey.of(date(2026, 3, 2))
    )
    assert record.restatements[0].reason == "refunds"
    assert BuildRecord.from_json(record.to_json()) == record


def test_the_digest_of_input_versions_stays_what_users_have_stored():
    record = BuildRecord.from_json(FORMAT_1)
    assert version_of({record.day: record}) == "44f9b491960be12c6ce7"


def test_a_record_from_a_newer_release_is_refused_not_misread():
    with pytest.raises(UsageError, match="Upgrade"):
        BuildRecord.from_json(FORMAT_1.replace('"format":1', '"format":3'))
