"""Generated tables come back unchanged from every dialect, and damaged files never crash."""

import csv
import gzip
import io
import json
from contextlib import suppress
from datetime import UTC
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import DataError
from tabflow_assets.ingest.formats import csv_syntax
from tabflow_assets.ingest.formats.text import Block, Text
from tabflow_assets_tests.ingest.deliveries import lake, read
from tabflow_assets_tests.ingest.files import workbook, zipped

TABLE = lake("id INT64, name STRING, ratio FLOAT64, cost NUMERIC, ok BOOL, day DATE, at TIMESTAMP")
NAMES = [column.name for column in TABLE.schema]

rows = st.lists(
    st.tuples(
        st.integers(-(2**63), 2**63 - 1),
        st.none() | st.text('a7 ,;|"\t\r\n\\の', min_size=1),
        st.none() | st.floats(allow_nan=False, allow_infinity=False),
        st.none() | st.decimals(-(10**15), 10**15, places=3),
        st.none() | st.booleans(),
        st.none() | st.dates(),
        st.none() | st.datetimes().map(lambda moment: moment.replace(tzinfo=UTC)),
    ),
    max_size=6,
).map(lambda drawn: [*drawn, (1, "見本です", 0.5, Decimal(1), True, None, None)])


def cell(value, comma, grouped):
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return "" if value is None else str(value)
    text = format(value, "," if grouped else "")
    return text.translate(str.maketrans(".,", ",.")) if comma else text


@settings(max_examples=120)
@given(
    rows=rows,
    order=st.permutations(range(len(NAMES))),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp932"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    options=st.sets(st.sampled_from(["comma", "grouped", "title", "gaps", "upper", "gzip"])),
)
def test_a_table_survives_every_csv_dialect(rows, order, separator, encoding, quoting, options):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=quoting)
    writer.writerows([["Report", "2025"], []] if "title" in options else [])
    writer.writerow(NAMES[i].upper() if "upper" in options else NAMES[i] for i in order)
    comma = "comma" in options and separator != ","
    for row in rows:
        writer.writerow(cell(row[i], comma, "grouped" in options) for i in order)
        writer.writerows([[""] * len(order)] if "gaps" in options else [])
    data = out.getvalue().encode(encoding)
    assert read(TABLE, gzip.compress(data) if "gzip" in options else data) == rows


def as_json(rows, layout):
    records = [dict(zip(NAMES, row, strict=True)) for row in rows]
    if layout == "lines":
        return "".join(json.dumps(record, default=str) + "\n" for record in records).encode()
    return json.dumps(records, default=str, indent=1, ensure_ascii=False).encode()


def as_parquet(rows):
    out = io.BytesIO()
    records = [dict(zip(NAMES, row, strict=True)) for row in rows]
    pq.write_table(pa.Table.from_pylist(records, arrow_schema(TABLE.schema)), out)
    return out.getvalue()


@settings(max_examples=50)
@given(rows)
def test_a_table_survives_json_and_parquet(rows):
    for data in (as_json(rows, "lines"), as_json(rows, "array"), as_parquet(rows)):
        assert read(TABLE, data, "a") == rows


@settings(max_examples=400)
@given(st.lists(st.sampled_from(["a", ",", ",", '"', '""', '"a"', "\n", "\r\n", "\r", " "])))
def test_the_quick_splitter_agrees_with_the_careful_one(pieces):
    data, dialect = "".join(pieces).encode(), csv_syntax.Dialect(",")
    for width in (1, 2, 3):
        if (quick := csv_syntax.split_quickly(data, dialect, width)) is not None:
            found = zip(*(column.to_pylist() for column in quick), strict=True)
            careful = csv_syntax.split_carefully(Block(data, 1), dialect)
            assert [list(row) for row in found if "".join(row).strip()] == [
                r.cells for r in careful
            ]


@pytest.mark.parametrize("stray", ["", '5" disk,0\n'])
def test_quoted_line_breaks_may_straddle_blocks(stray):
    text = "x" * 997 + "\r\n" + "y" * 1000
    table = lake("name STRING, n INT64")
    found = read(table, f"name,n\n{stray}" + "".join(f'"{text}",{n}\n' for n in range(4000)))
    assert found[bool(stray) :] == [(text, n) for n in range(4000)]


def test_line_numbers_hold_across_blocks_that_split_a_crlf():
    text = Text(io.BytesIO(b"a" + b"\r\n" * 3_000_000), None, print)
    while text.take():
        pass
    assert text.line == 3_000_001


SAMPLE = [(1, 'a,"é"', 0.5, Decimal("1.5"), True, None, None)] * 2
FILES = [
    'id;name;cost\n1;"a\n";1.234\n2;é;0,5\n'.encode(),
    as_json(SAMPLE, "lines"),
    as_json(SAMPLE, "array"),
    as_parquet(SAMPLE),
    gzip.compress(as_json(SAMPLE, "lines"), mtime=0),
    zipped({"a.csv": "id\n1\n"}),
    workbook(data=[["id"], [1]]),
]


@pytest.mark.parametrize("data", FILES, ids=range(len(FILES)))
@settings(max_examples=60)
@given(where=st.floats(0, 1), cut=st.sampled_from([0, 1, 1, 3, 9999]), junk=st.binary(max_size=3))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(data, where, cut, junk):
    at = int(where * len(data))
    with suppress(DataError):
        assert isinstance(read(TABLE, data[:at] + junk + data[at + cut :], "a"), list)
