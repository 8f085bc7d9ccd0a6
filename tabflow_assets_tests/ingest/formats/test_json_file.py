import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabflow_assets.core.errors import DataError
from tabflow_assets.core.schema import Column, ColumnMode, ColumnType
from tabflow_assets.ingest import limits
from tabflow_assets_tests.ingest.deliveries import columns, deliver, lake, read, refusal, rows_of

EVENTS = lake("id INT64 REQUIRED, name STRING")
ITEM = Column("item", ColumnType.RECORD, fields=columns("sku STRING REQUIRED, tags INT64 REPEATED"))
ORDERS = lake(
    [*columns("id INT64"), ITEM, Column("more", ITEM.type, ColumnMode.REPEATED, ITEM.fields)]
)
GOOD = '{"id":1,"name":"a"}\n'


@pytest.mark.parametrize(
    "text",
    [
        GOOD + '{"id":2}\n',
        '\ufeff{"ID":1,"Name":"a"}\r\n\r\n{"id":2.0,"name":null}',
        '{"id":"1","name":"a"}{"id":"2"}',
        '[{"id":1,"name":"a"},{"id":2}]',
        json.dumps([{"id": 1, "name": "a"}, {"id": 2}], indent=2),
        json.dumps({"id": 1, "name": "a"}, indent=2) + "\n" + json.dumps({"id": 2}, indent=2),
    ],
)
def test_every_layout_reads_the_same(text):
    assert read(EVENTS, text, "a.json") == [(1, "a"), (2, None)]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ('{"id":1.5}', "not an INT64"),
        ('{"id":true}', "not an INT64"),
        ('{"id":' + "9" * 5000 + "}", "not an INT64"),
        ('{"name":"a"}', "REQUIRED"),
        ('{"id":1,"extra":null}', "lake/ads.schema.json"),
        ('{"id":1,"id":2}', "twice"),
        ('{"id":1,"ID":2}', "twice"),
        ('{"id":1,"name":{"a":1}}', "not a STRING"),
        ('{"id":1,"name":"\\ud800"}', "Unicode"),
        ('{"id":1,"name":"a', "cut off"),
        ('{"error":"quota"}', "error reply"),
        ("null", "not a JSON object"),
        ('{"name":' + "[" * 100_000, "levels deep"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.parametrize("as_array", [False, True])
def test_a_bad_record_is_refused_wherever_it_stands(last, cause, as_array):
    text = "[" + GOOD.replace("\n", ",\n") * 500 + last + "]" if as_array else GOOD * 500 + last
    message = refusal(EVENTS, text, "a.json")
    assert message.startswith("landing/a.json, line 501")
    assert cause in message


def test_an_array_that_never_closes_is_refused():
    assert "never closes" in refusal(EVENTS, "[" + GOOD, "a.json")


def test_an_array_is_read_across_blocks(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1000)
    rows = [(n, "é🙂" * (n % 50)) for n in range(1500)]
    text = json.dumps([{"id": n, "name": name} for n, name in rows])
    assert read(EVENTS, text, "a.json") == rows


def test_an_empty_string_and_a_number_keep_their_spelling_in_a_string():
    assert read(EVENTS, '{"id":1,"name":""}\n{"id":2,"name":1.10}', "a.json") == [
        (1, ""),
        (2, "1.10"),
    ]


def test_a_json_column_keeps_any_value_with_all_its_digits():
    rows = read(lake("a JSON"), '{"a":"x"}\n{"a":{"n":0.10000000000000000001}}', "a.json")
    assert rows == [('"x"',), ('{"n":0.10000000000000000001}',)]


def test_numeric_is_not_read_through_a_float():
    number = "12345678901234567890.123456789"
    assert read(lake("a NUMERIC"), f'{{"a":{number}}}\n', "a.json") == [(Decimal(number),)]


@pytest.mark.parametrize("number", ["4e29", "4" + "0" * 29 + ".0"])
def test_a_number_too_large_for_numeric_does_not_wrap_around(number):
    assert "too large" in refusal(lake("a NUMERIC"), f'{{"a":{number}}}\n', "a.json")


def test_nested_fields_are_filled_and_an_absent_array_is_empty():
    rows = read(
        ORDERS, '{"id":1,"item":{"SKU":"a"},"more":[{"sku":"b","tags":[1]}]}\n{"id":2}\n', "a.json"
    )
    assert rows == [(1, {"sku": "a", "tags": []}, [{"sku": "b", "tags": [1]}]), (2, None, [])]


@pytest.mark.parametrize(
    ("members", "column", "cause"),
    [
        ('"item":{}', "item.sku", "REQUIRED"),
        ('"more":[{"sku":"a","size":1}]', "more.size", 'the fields of "more"'),
        ('"item":{"sku":"a","tags":[1.5]}', "item.tags", "not an INT64"),
        ('"item":{"sku":"a","tags":[null]}', "item.tags", "holds a null"),
        ('"more":{"sku":"a"}', "more", "not an array"),
        ('"item":5', "item", "not a RECORD"),
    ],
)
def test_a_bad_nested_field_is_named_by_its_path(members, column, cause):
    message = refusal(ORDERS, f'{{"id":1}}\n{{{members}}}\n', "a.json")
    assert f'line 2, column "{column}"' in message
    assert cause in message


def test_unknown_keys_can_be_left_out_without_losing_a_known_one_in_another_case():
    table = lake("id INT64, name STRING", unknown_columns="warn")
    delivery = deliver(
        table, {"a.json": '{"id":1,"x":[2]}\n' * 20, "b.json": GOOD * 20 + '{"id":2,"NAME":"b"}\n'}
    )
    assert rows_of(delivery, table)[-1] == (2, "b")
    assert delivery.warnings == [
        'landing/a.json: column "x" is not declared in lake/ads.schema.json, so it was left out.'
    ]


LITERALS = st.sampled_from(
    [
        *(
            "1",
            "-0",
            "1.5",
            "1.0",
            "1e3",
            "1e-12",
            "0.1000000000",
            "9007199254740993",
            "4e29",
            "1e38",
            "1e400",
        ),
        *(f"{2**128 + 1}.5", f"{2**119}.0", "0e99", "01", "NaN", "true", "null", "[]", "[1]", "{}"),
        *('"1"', '""', '"NA"', '"1,5"', '"2025-11-02"', '"\\u0000"', '"0x1"', '"1e3"'),
    ]
)


@pytest.mark.parametrize(
    "kind", ["INT64", "FLOAT64", "NUMERIC", "BOOL", "STRING", "DATE", "INT64 REPEATED"]
)
@settings(max_examples=60)
@given(literals=st.lists(LITERALS, min_size=1, max_size=4))
def test_records_read_the_same_on_both_paths(kind, literals):
    """A blank line sends its block down the careful path."""
    table = lake(f"id INT64, a {kind}", null_values=["NA"])

    def outcome(text):
        try:
            return [(n, None if a != a else a) for n, a in read(table, text, "a.json")]
        except DataError:
            return None

    for chosen in (literals, *([literal] for literal in literals)):
        records = [f'{{"id":1,"a":{literal}}}' for literal in chosen]
        lines = "\n".join(records) + "\n"
        assert outcome(lines) == outcome(f"[{','.join(records)}]") == outcome("\n" + lines)


@pytest.mark.parametrize("key", ['"単価/円"', '"\\u5358\\u4FA1\\/\\u5186" '])
def test_a_quoted_numeric_after_plain_ones_is_read_as_text(key):
    table = lake(
        "price NUMERIC", columns={"単価/円": "price"}, null_values=["-1"], decimal_mark=","
    )
    plain = f"{{{key}:1.5}}\n" * 20
    assert read(table, plain + f'{{{key}: "1.234"}}', "a.json")[-1] == (Decimal(1234),)
    assert read(table, plain + f'{{{key}: "-1"}}', "a.json")[-1] == (None,)


@pytest.mark.parametrize("prices", ['["4e29"]', '[1, "4e29"]', '["\\u0034e29"]', '["1e0x1"]'])
def test_a_quoted_numeric_that_does_not_fit_is_refused_after_plain_ones(prices):
    table = lake([Column("item", ColumnType.RECORD, fields=columns("prices NUMERIC REPEATED"))])
    text = '{"item":{"prices":[1.5]}}\n' * 20 + f'{{"item":{{"prices":{prices}}}}}\n'
    assert 'line 21, column "item.prices"' in refusal(table, text, "a.json")


def test_an_undeclared_map_is_not_made_into_a_column_for_each_key(monkeypatch):
    monkeypatch.delattr("pyarrow.json.read_json")
    text = "".join(f'{{"id":{n},"seen":{{"user{n}":1}}}}\n' for n in range(2000))
    rows = read(lake("id INT64", unknown_columns="warn"), text, "a.json")
    assert rows == [(n,) for n in range(2000)]
