"""Generated tables come back unchanged from every dialect, and damaged files never crash."""

import csv
import gzip
import io
import json
import random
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
from tabflow_assets.ingest.formats.csv_file import Dialect
from tabflow_assets.ingest.formats.text import Block, Text
from tabflow_assets_tests.ingest.deliveries import lake, read
from tabflow_assets_tests.ingest.files import avro, workbook, zipped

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


@settings(max_examples=60)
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
    marked = {"decimal_mark": "," if comma else ".", "quote": '"', "totals_row": False}
    table = lake(TABLE.schema, encoding=encoding, **marked)
    assert read(table, gzip.compress(data) if "gzip" in options else data) == rows


WORDS = ["pens", "total gym", "All Saints", '27" screen', '"big', "a,b;c|d", "x\ny", r"C:\n", "#1"]


def drawn_report(draw):
    """A report's text, the settings that describe it, and its rows."""
    rows = [
        (f"{draw.choice(WORDS)} {n}", draw.randrange(5000), Decimal(draw.randrange(10**5)) / 100)
        for n in range(draw.randint(2, 8))
    ]
    separator = draw.choice(",;\t|\x01")
    load = {"separator": separator, "header": draw.random() < 0.8, "decimal_mark": "."}
    load |= draw.choice([{}, {"quote": "'"}, {"quote": "", "escape": "\\"}])

    def totals(label, part):
        return (label, sum(row[1] for row in part), sum(row[2] for row in part))

    label = draw.choice(["Total", "Total: Account", "Total (all)", "合計", "Summe", "", "Kaikki"])
    body = draw.choice([rows, [*rows, totals(label, rows)], [totals(label, rows), *rows]])
    if len(rows) > 3 and draw.random() < 0.3:
        word = draw.choice(["Subtotal", "Total", ""])
        body = [*rows[:2], totals(word, rows[:2]), *rows[2:], totals(word, rows[2:])]
    load |= {"totals_row": True} if body is not rows or draw.random() < 0.5 else {}
    out, quote = io.StringIO(), load.get("quote", '"')
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]) if quote else csv.QUOTE_NONE
    writer = csv.writer(
        out,
        delimiter=separator,
        quotechar=quote or None,
        escapechar=load.get("escape"),
        quoting=quoting,
    )
    if load["header"]:
        writer.writerows([*draw.choice([[], [["Report"], ["March 2026"], []]]), ["t", "n", "cost"]])
    writer.writerows(body)
    footer = draw.choice([[], [[], ["(c) 2026 Example"], ["Internal"]], [["Note 1"], ["Note 2"]]])
    writer.writerows(footer)
    return out.getvalue(), load | ({"footer": "Note"} if footer and footer[0] else {}), rows


def test_a_report_gives_its_rows_with_its_settings_and_those_or_a_refusal_with_fewer():
    draw, schema = random.Random(0), "t STRING, n INT64, cost NUMERIC"
    for _ in range(300):
        text, load, rows = drawn_report(draw)
        assert read(lake(schema, **load), text) == rows, (text, load)
        # Nothing in a file shows that its backslashes or apostrophes are more than text.
        kept = {k: v for k, v in load.items() if k in ("quote", "escape") or draw.random() < 0.5}
        with suppress(DataError):
            assert read(lake(schema, **kept), text) == rows, (text, kept)


def test_any_small_table_is_read_or_refused_whatever_its_labels_and_gaps():
    draw = random.Random(0)
    cells = [
        "",
        "",
        "a",
        "b",
        "Total",
        "Total: x",
        "total x",
        "All",
        "0",
        "1",
        "2",
        "3",
        "-1",
        "1,5",
    ]
    for _ in range(250):
        lines = [
            draw.choices(cells, k=draw.choice([3, 3, 3, 3, 0, 1, 4]))
            for _ in range(draw.randrange(6))
        ]
        schema = draw.choice(["a STRING, b STRING, c STRING", "a STRING, b INT64, c NUMERIC"])
        table = lake(schema, totals_row=draw.choice([None, True, "Total"]), max_rejected_rows=9)
        with suppress(DataError):
            assert len(read(table, "a;b;c\n" + "\n".join(map(";".join, lines)))) <= len(lines)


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


@settings(max_examples=200)
@given(st.lists(st.sampled_from(["a", ",", ",", '"', '""', '"a"', "\n", "\r\n", "\r", " "])))
def test_the_quick_splitter_agrees_with_the_careful_one(pieces):
    data, dialect = "".join(pieces).encode(), Dialect(",", TABLE.settings.load)
    for width in (1, 2, 3):
        if (quick := dialect.columns(data, width)) is not None:
            found = zip(*(column.to_pylist() for column in quick), strict=True)
            careful = dialect.rows(Block(data, 1))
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
    text = Text(io.BytesIO(b"a" + b"\r\n" * 3_000_000), None)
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
    avro({"id": "long", "name": "string"}, [(1, "a")], "deflate"),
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
