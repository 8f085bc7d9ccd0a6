import csv
import io
import math
from datetime import date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo, available_timezones

import pytest

from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets_tests.ingest.deliveries import DAY, deliver, lake, read, refusal, rows_of

at = datetime.fromisoformat


def file_with(text):
    out = io.StringIO()
    csv.writer(out).writerows([["id", "a"], [1, text]])
    return out.getvalue()


def table_of(kind, **settings):
    column = kind if isinstance(kind, Column) else Column("a", ColumnType(kind))
    return lake([Column("id", ColumnType.INT64), column], **settings)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        *[
            ("INT64", t, 1234)
            for t in ("1,234", " 1234 ", "+1234", "1234.0", "１，２３４", "1\xa0234")
        ],
        ("INT64", "1e+05", 100_000),
        ("INT64", "1,23,456", 123_456),
        ("INT64", "−5", -5),
        ("INT64", "-9223372036854775808", -(2**63)),
        ("INT64", " ", None),
        ("FLOAT64", "1,234.5", 1234.5),
        ("FLOAT64", "1'234.5", 1234.5),
        ("NUMERIC", "1.2500000000000", Decimal("1.25")),
        ("NUMERIC", "9" * 29 + "." + "9" * 9, Decimal("9" * 29 + "." + "9" * 9)),
        ("BIGNUMERIC", "-001.50e-20", "-0.000000000000000000015"),
        *[("STRING", t, t) for t in ("007", " padded ", "NA", "null", "1e5", "a\r\nb", "=1+1")],
        ("BOOL", " Yes", True),
        ("BYTES", "AP8=", b"\0\xff"),
        *[
            ("DATE", t, DAY)
            for t in (
                *(
                    "2025/11/2",
                    "2025年11月2日",
                    "２０２５年１１月２日(日)",
                    "2025.11.02",
                    "20251102",
                ),
                *("2025-11-02 00:00:00", "2025-Nov-02"),
            )
        ],
        ("DATE", "0001-01-01", date.min),
        ("DATETIME", "2025/11/2 1:05 PM", at("2025-11-02 13:05")),
        ("DATETIME", "2025/11/2 12:05 am", at("2025-11-02 00:05")),
        ("DATETIME", "2025年11月2日 9時5分", at("2025-11-02 09:05")),
        ("DATETIME", "20251102090500", at("2025-11-02 09:05")),
        *[
            ("TIMESTAMP", t, at("2025-11-02 01:00Z"))
            for t in (
                *("2025-11-02T10:00:00+09:00", "2025-11-02 10:00 +0900", "20251102T010000Z"),
                *("2025-11-02 10:00:00 Asia/Tokyo", "2025-11-02T01:00:00.000000999Z"),
                *("2025-11-01 20:00:00 -0500 CDT", "2025-11-02 10:00:00 GMT+0900 (Japan Time)"),
                *("2025-11-02T02:00:00+01:00[Europe/Paris]", "2025-11-01 9:00 PM America/New_York"),
            )
        ],
        ("TIME", "9:05:01.5", time(9, 5, 1, 500_000)),
        ("JSON", '{"a": [1.10, 1e30, "é"]}', '{"a":[1.10,1e30,"é"]}'),
        ("GEOGRAPHY", "POINT(1 2)", "POINT(1 2)"),
    ],
)
def test_a_spelling_is_read_exactly(kind, text, value):
    assert read(table_of(kind), file_with(text)) == [(1, value)]


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        *[
            ("INT64", t, "not an INT64")
            for t in ("1.5", "0x10", "1_000", "10²", "12 34", "¥5", "nan")
        ],
        ("INT64", "9223372036854775808", "outside the range"),
        ("INT64", "1.23457E+15", "lost its last digits"),
        ("INT64", "NA", "load.null_values"),
        ("FLOAT64", "12,5", "load.decimal_mark"),
        ("FLOAT64", "12%", "not a FLOAT64"),
        ("FLOAT64", "1e999", "outside the range"),
        ("FLOAT64", "9007199254740993", "more digits"),
        ("NUMERIC", "0.0000000001", "9 decimal places"),
        ("NUMERIC", str(2**128 + 1), "too large"),
        (Column("a", ColumnType.NUMERIC, precision=5, scale=2), "1.234", "2 decimal places"),
        (Column("a", ColumnType.NUMERIC, precision=5, scale=2), "1000", "too large"),
        ("BIGNUMERIC", "6e38", "too large"),
        (Column("a", ColumnType.STRING, max_length=2), "日本語", "3 characters"),
        ("BOOL", "2", "not a BOOL"),
        ("BYTES", "é", "base64"),
        *[("DATE", t, "load.date_format") for t in ("03/11/2025", "31.01.2025", "25/11/02")],
        ("DATE", "2025-02-29", "no such day"),
        ("DATE", "0000-01-01", "no such day"),
        ("DATE", "2025-11-02 10:00", "time of day"),
        ("DATE", "45963", "is a number"),
        ("DATETIME", "2025-11-02T10:00:00Z", "has a time zone"),
        ("TIMESTAMP", "2025-11-02 10:00 CST", "ambiguous time zone"),
        ("TIMESTAMP", "2025-11-02 10-11", "not a time of day"),
        ("TIMESTAMP", "9999-12-31T23:00:00-05:00", "outside the years"),
        ("TIME", "25:00", "not a TIME"),
        ("JSON", "{a}", "not valid JSON"),
        ("JSON", "[NaN]", "not finite"),
        ("JSON", "[" * 5000, "levels deep"),
        ("GEOGRAPHY", "Tokyo", "WKT"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_value_that_does_not_fit_is_refused_with_its_place(kind, text, cause):
    message = refusal(table_of(kind), file_with(text))
    assert message.startswith('landing/a.csv, line 2, column "a":')
    assert cause in message


def test_nan_is_kept_with_a_warning():
    table = table_of("FLOAT64")
    delivery = deliver(table, {"a.csv": file_with("NaN")})
    assert math.isnan(rows_of(delivery, table)[0][1])
    assert "load.null_values" in delivery.warnings[0]


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%d/%m/%Y %H:%M"])
def test_one_date_format_serves_dates_timestamps_and_iso(date_format):
    table = lake("d DATE, t TIMESTAMP", date_format=date_format, zone="Asia/Tokyo")
    rows = read(table, "d,t\n2/11/2025,02/11/2025 10:00:30\n2025-11-02,2025-11-02T01:00:30Z\n")
    assert rows == [(DAY, at("2025-11-02 01:00:30Z"))] * 2


def test_a_timestamp_without_an_offset_needs_a_zone():
    assert "load.timezone" in refusal(
        table_of("TIMESTAMP", zone=None), file_with("2025-11-02 10:00")
    )


@pytest.mark.parametrize("text", ["2025-11-02 01:30:00", "2025-03-09 02:30:00"])
def test_a_local_time_that_a_clock_change_repeats_or_skips_is_refused(text):
    assert "clock change" in refusal(
        table_of("TIMESTAMP", zone="America/New_York"), file_with(text)
    )


def test_every_iana_zone_name_is_read():
    names = sorted(available_timezones() - {"localtime"})
    rows = read(lake("t TIMESTAMP"), "t\n" + "".join(f"2026-07-01 08:15:00 {n}\n" for n in names))
    assert rows == [(datetime(2026, 7, 1, 8, 15, tzinfo=ZoneInfo(name)),) for name in names]


def test_an_abbreviation_is_read_where_the_zone_has_it_at_that_time():
    table = table_of("TIMESTAMP", zone="America/Los_Angeles", date_format="%a %b %d %T %Z %Y")
    for text, utc in {
        "2025-11-02 01:30 PDT": "08:30",
        "2025-11-02 01:30 PST": "09:30",
        "Sun Nov 2 01:30:00 PST 2025": "09:30",
    }.items():
        assert read(table, file_with(text)) == [(1, at(f"2025-11-02 {utc}Z"))]
    for text in ("2025-07-01 10:00 PST", "2025-07-01 10:00 CDT"):
        assert "America/Los_Angeles" in refusal(table, file_with(text))


@pytest.mark.parametrize(
    ("code", "count", "fraction", "wrong"),
    [("%s", 1762045200, ".25", 1762045200000), ("%Q", 1762045200000, ".0009", 1762045200)],
)
def test_counts_since_the_epoch_are_read_in_their_declared_unit(code, count, fraction, wrong):
    table, moment = lake("t TIMESTAMP, d DATE", date_format=code), at("2025-11-02 01:00Z")
    assert read(table, f"t,d\n{count},20251102\n") == [(moment, DAY)]
    assert read(table, f'{{"t": {count}}}\n', "a.json") == [(moment, None)]
    finer = read(table, f'{{"t": {count}{fraction}}}\n', "a.json")[0][0]
    assert finer.microsecond == (250_000 if code == "%s" else 0)
    assert "load.date_format" in refusal(table, f"t\n{wrong}\n")
