import pytest

from tabflow_assets.ingest import limits
from tabflow_assets_tests.ingest.deliveries import lake, read, refusal

SCHEMA = "id INT64, name STRING"
NAMES = lake(SCHEMA)


def file_with(name, encoding):
    return f"id,name\r\n1,{name}\r\n".encode(encoding)


@pytest.mark.parametrize("declared", [None, "cp932", "utf-16"])
@pytest.mark.parametrize("actual", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_decides(declared, actual):
    data = "\ufeff".encode(actual) + file_with("東京 🙂", actual)
    assert read(lake(SCHEMA, encoding=declared), data) == [(1, "東京 🙂")]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Café", "cp1252"),
        ("Dvořák Plzeň", "cp1250"),
        ("髙橋①～表ソ", "cp932"),
        ("東京", "iso2022_jp"),
        ("北京", "gbk"),
        ("Müller", "cp850"),
        ("Tokyo", "utf-16-le"),
    ],
)
def test_what_is_not_utf8_is_refused_until_its_encoding_is_declared(name, encoding):
    assert "Set load.encoding" in refusal(NAMES, file_with(name, encoding))
    declared = lake(SCHEMA, encoding=encoding.removesuffix("-le"))
    assert read(declared, file_with(name, encoding)) == [(1, name)]


def test_a_bad_byte_is_named_by_line_in_any_block():
    rows = limits.BLOCK_BYTES // 500
    text = "id,name\n" + f"1,{'東' * 333}\n" * rows
    assert f"line {rows + 2}:" in refusal(NAMES, text.encode() + b"2,a\xff\n")
