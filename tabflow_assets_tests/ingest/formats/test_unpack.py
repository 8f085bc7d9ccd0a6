import bz2
import gzip
import zlib

import pyarrow as pa
import pytest

from tabflow_assets.ingest import limits
from tabflow_assets_tests.ingest.deliveries import deliver, lake, read, refusal, rows_of
from tabflow_assets_tests.ingest.files import zipped

PAIRS = lake("a INT64, b FLOAT64")
CSV = b"a,b\n1,2\n"


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.CSV.GZ", gzip.compress(CSV)),
        ("a.csv", gzip.compress(CSV)),
        ("a.csv.gz", CSV),
        ("a.csv.gz", gzip.compress(CSV[:5]) + gzip.compress(CSV[5:])),
        ("a.csv.zst", zstd(CSV[:5]) + zstd(CSV[5:])),
        ("000000", CSV),
        ("a.log", b'{"a":1,"b":2}'),
    ],
    ids=range(7),
)
def test_packing_and_format_are_told_from_the_content(name, data):
    assert read(PAIRS, data, name) == [(1, 2)]


@pytest.mark.parametrize("data", [b"", gzip.compress(b""), zipped({})], ids=range(3))
def test_an_empty_package_has_no_rows(data):
    assert read(PAIRS, data, "a.csv.gz") == []


def test_each_member_of_a_zip_is_a_file_of_its_own():
    data = zipped(
        {
            "x/a.csv.gz": gzip.compress(b"a;b\n1;1,234\n2;0,5\n"),
            "b.json": b'{"a":3}',
            "__MACOSX/x/._a.csv.gz": b"\0\5",
            ".DS_Store": b"\0",
        }
    )
    assert read(PAIRS, data, "a.zip") == [(1, 1.234), (2, 0.5), (3, None)]
    assert "a.zip/b.csv, line 2" in refusal(PAIRS, zipped({"a.csv": CSV, "b.csv": "a\nx"}), "a.zip")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv.gz", gzip.compress(CSV)[:-4], "cut off"),
        ("a.csv.gz", gzip.compress(CSV)[:-8] + bytes(8), "damaged"),
        ("a.csv.gz", gzip.compress(CSV) + b"2,3\n", "damaged"),
        ("a.csv.gz", gzip.compress(CSV)[:5], "cut off"),
        ("a.csv.zst", zstd(CSV)[:-2], "cut off"),
        ("a.zip", zipped({"a.csv": CSV})[:-10], "cut off"),
        (
            "a.zip",
            zipped({"a.zip": zipped({"a.zip": zipped({"a.gz": gzip.compress(CSV)})})}),
            "limit",
        ),
        ("a.csv", b"\n<!DOCTYPE html>\n<title>a,b</title>", "HTML"),
        ("a.parquet", b"<?xml version='1.0'?><Error/>", "XML"),
        ("a.parquet", CSV, "load.format"),
        ("a.csv.bz2", bz2.compress(CSV), "bzip2"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(50), ".xls"),
        ("a.xlsx", zipped({"xl/workbook.xml": "<"}), "damaged"),
    ],
    ids=range(13),
)
def test_a_damaged_or_foreign_file_is_refused_by_name(name, data, cause):
    message = refusal(PAIRS, data, name)
    assert message.startswith(f"landing/{name}")
    assert cause in message


def test_a_file_that_unpacks_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", limits.MB)
    data = CSV + b"\n" * (5 * limits.MB)
    assert "500 times" in refusal(PAIRS, gzip.compress(data), "a.csv.gz")
    assert "500 times" in refusal(PAIRS, zstd(data), "a.csv.zst")
    assert "500 times" in refusal(PAIRS, zipped({"a.csv": data}), "a.zip")


def test_members_with_the_same_bytes_count_once():
    data = zipped({"a.csv": CSV, "b.csv": b"a,b\n3,4\n", "a (1).csv": CSV, "x": b"", "y": b""})
    delivery = deliver(PAIRS, {"a.zip": data})
    assert rows_of(delivery, PAIRS) == [(1, 2), (3, 4)]
    assert delivery.warnings == [
        "landing/a.zip/a (1).csv: it has the same content as landing/a.zip/a.csv, so they count "
        "once. To count both, set load.duplicates to keep."
    ]


def test_members_that_only_share_a_checksum_both_count():
    members = {word: f"a\n{word}\n" for word in ("plumless", "buckeroo")}
    assert len({zlib.crc32(text.encode()) for text in members.values()}) == 1
    assert read(lake("a STRING"), zipped(members), "a.zip") == [("plumless",), ("buckeroo",)]
