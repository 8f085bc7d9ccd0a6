import pytest

from tabflow_assets.ingest import limits
from tabflow_assets_tests.ingest.deliveries import DAY, lake, read, refusal

SCHEMA = "name STRING, clicks INT64, cost FLOAT64"
ADS = lake(SCHEMA)
HEADER = "name,clicks,cost\n"
ROWS = [("a", 1234, 0.5), ("b, c", 2, None)]
BODY = 'a,1234,0.5\n"b, c",2,\n'


@pytest.mark.parametrize(
    "text",
    [
        HEADER + BODY,
        (HEADER + BODY).replace("\n", "\r"),
        HEADER + BODY + "\x1a",
        HEADER + BODY + '\n\n"Weekly report"\n\n(c) 2026 Example\n',
        HEADER + BODY + ",,\nFor internal use,,\n",
        "Account,12345,\n" + HEADER + BODY,
        'Report, "daily"\nname,Acme\n\n' + HEADER + BODY,
        HEADER + '\na,1234,0.5\n,,\n  \n"", ,\u3000\n"b, c",2,\n,,\n',
        " NAME ,Ｃｌｉｃｋｓ,Cost\n" + BODY,
        'cost|name|clicks\n0.5|a|1234\n|"b, c"|2',
        "sep=;\nname;clicks;cost\na;1.234;0,5\nb, c;2;\n",
        "name;clicks;cost\na;1,234;0.5\nb, c;2;\n",
        "name\tclicks\tcost\na\t1,234\t0.5\nb, c\t2\t\n",
        "name\tclicks\tcost\na\t1.234\t0,5\nb, c\t2\t\n",
        'clicks, name, cost\n1234, a, 0.5\n2, "b, c", \n',
        '"clicks", "name", "cost"\n1234, "a", 0.5\n2, "b, c", \n',
        'name,clicks,cost,\na,1234,0.5,\n"b, c",2,\n',
    ],
)
def test_every_layout_reads_the_same(text):
    assert read(ADS, text) == ROWS


@pytest.mark.parametrize("text", ["", "\n\n", "\ufeff", HEADER, HEADER.strip(), ",,\n"])
def test_a_file_without_data_has_no_rows(text):
    assert read(ADS, text) == []


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        (HEADER + "a,1,2\nb,2\n", "line 3", "2 fields, but the header has 3"),
        (HEADER + "a,1,234,\n", "line 2", "4 fields"),
        (HEADER + BODY + "\ufeffName,clicks,cost\n" + BODY, "line 4", "header is repeated"),
        (HEADER + '"a\nb",1,2\n\n"c,1,2\n', "line 5", "never closes"),
        (HEADER + '"a"b,1,2\n', "line 2", "after its closing quote"),
        (HEADER + '"a\nb",1,2\n\nc,x,2\n', 'line 5, column "clicks"', '"x"'),
        (HEADER + "a,1,2\n\0\0\0", "line 3", "NUL"),
        ("name,Name,cost\na,b,1\n", 'line 1, column "name"', "given twice"),
        (",name,clicks\n0,a,1\n", "line 2", "no name in the header"),
        (BODY, "line 1", "load.header"),
        ("z,5,1.5\n" + HEADER + BODY, "line 1", "above the header"),
        (HEADER + BODY + "1) A note\n2) Another\n", "line 4", "set load.footer"),
        (HEADER + BODY + "\n# Users\ncountry,users\nJP,5\n", "line 5", "several tables"),
        (HEADER + BODY + "\nLast week\n" + HEADER + BODY, "line 5", "another one starts"),
        (HEADER + BODY + "\nland,users,share\nJP,5,1\n", "line 5", "several tables"),
        (HEADER + BODY + "Total_Rows,2\nland,n,a,b\nJP,5,1,2\n", "line 5", "several tables"),
        (HEADER + '"a,1,2\nb,2,3\nc",3,4\n', "line 2", "load.quote"),
        ('name\tclicks\n"a\t1\nb"\t2\n', "line 2", "load.quote"),
        (HEADER + '"say \\"hi\\"",1,2\n', "line 2", "load.escape"),
        ("name\tcost\na\t1.234\nb\t987\n", 'line 2, column "cost"', "load.decimal_mark"),
        ("name|clicks\na|1,234\n", 'line 2, column "clicks"', "load.decimal_mark"),
        (HEADER + "a,25.000,1\n", 'line 2, column "clicks"', "load.decimal_mark"),
        ("name;clicks;cost\na;1;1.234\n", 'line 2, column "cost"', "ambiguous"),
        ("name;clicks;cost\na;1,000;2\n", 'line 2, column "clicks"', "load.decimal_mark"),
        ("name;cost\na;1.5\nb;2,5\nc;1,234\n", 'line 4, column "cost"', "ambiguous"),
    ],
)
def test_a_broken_or_ambiguous_file_is_refused_by_line(text, place, cause):
    message = refusal(ADS, text)
    assert message.startswith(f"landing/a.csv, {place}:")
    assert cause in message


def test_a_repeated_header_is_noticed_among_strings_too():
    assert "repeated" in refusal(lake("a STRING, b STRING"), "a,b\n1,2\nA,B\n")


def test_a_stray_quote_inside_a_value_is_text():
    assert read(ADS, HEADER + '5" disk,1,\n3" disk,2,\n') == [
        ('5" disk', 1, None),
        ('3" disk', 2, None),
    ]


def test_the_decimal_mark_may_be_settled_by_a_much_later_row():
    rows = read(lake("a INT64, b FLOAT64"), "a;b\n" + "1;1,234\n" * 300_000 + "1;0,5\n")
    assert rows[0] == (1, 1.234)


def test_the_decimal_mark_can_be_declared():
    assert read(lake(SCHEMA, decimal_mark=","), HEADER + 'a,1.234,"1,234"\n') == [
        ("a", 1234, 1.234)
    ]


def test_a_whole_number_with_three_zeros_after_a_point_follows_the_files_other_numbers():
    assert read(ADS, HEADER + "a,25.000,0.5\n") == [("a", 25, 0.5)]
    assert read(ADS, "name\tclicks\tcost\na\t25.000\t0,5\n") == [("a", 25000, 0.5)]
    assert read(lake(SCHEMA, decimal_mark="."), HEADER + "a,25.000,\n") == [("a", 25, None)]
    assert "load.decimal_mark" in refusal(ADS, '{"clicks": "25.000"}', "a.json")


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"header": False}, BODY),
        ({"header": False}, "a|1234|0.5|\nb, c|2||\n"),
        ({"header": False, "separator": "\x01"}, "a\x011234\x010.5\nb, c\x012\x01\n"),
        ({"separator": "¦"}, "name¦clicks¦cost\na¦1234¦0.5\nb, c¦2¦\n"),
        ({"separator": " "}, 'name clicks cost\na 1234 0.5\n"b, c" 2 ""\n'),
        ({"quote": "'"}, HEADER + BODY.replace('"', "'")),
        ({"escape": "\\"}, HEADER + "a,1234,0.5\nb\\, c,2,\\N\n"),
        ({"escape": "\\"}, HEADER + 'a,1234,0.5\n"b, c",2,\\N\n'),
        ({"comment": "#"}, "#name,cost\n" + HEADER + '#"x,1,2\n' + BODY + "#y,1,2"),
        ({"footer": "Note"}, HEADER + BODY + 'Notes: none\nx,1,2\n"never closed'),
        ({"footer": "Big"}, HEADER + BODY + '"Big" Corp.\n'),
        ({"footer": "land"}, HEADER + BODY + "\nland,users,share\nJP,5,1\n"),
        ({"null_values": {"Cost": ["a"]}}, HEADER + 'a,1234,0.5\n"b, c",2,a\n'),
    ],
)
def test_a_declared_dialect_reads_the_same(settings, text):
    assert read(lake(SCHEMA, **settings), text) == ROWS


def test_escapes_are_read_as_mysql_and_postgresql_write_them():
    table = lake("n INT64, t STRING", escape="\\", quote="", null_values=["NULL"])
    cells = [r"a\nb\t", r"C:\\new", r"\N", r"\\N", "a\\\nb\\\tc", '"q']
    rows = read(table, "n\tt\n" + "".join(f"1\t{cell}\n" for cell in cells))
    assert [text for _, text in rows] == ["a\nb\t", r"C:\new", None, r"\N", "a\nb\tc", '"q']


def test_data_is_not_taken_for_a_footer_a_comment_or_swallowed_rows():
    assert read(lake(SCHEMA, footer="Note"), HEADER + "Notebook,1,2\n") == [("Notebook", 1, 2)]
    assert read(lake(SCHEMA, comment="#"), HEADER + '"a\n#b",1,2\n') == [("a\n#b", 1, 2)]
    assert read(ADS, HEADER + "a,1,2\n\nb,1,2\n\nc,,\n")[-1] == ("c", None, None)
    assert read(ADS, HEADER + "a,1,2\n\nc,,\n")[-1] == ("c", None, None)
    address = 'n,t\n1,"Main St\nTown, IL"\n'
    for schema in ("n INT64, t STRING", "n STRING, t STRING"):
        assert read(lake(schema), address)[0][1] == "Main St\nTown, IL"
    assert read(lake(SCHEMA, quote='"'), HEADER + '"a,1,2\nc",3,4\n') == [("a,1,2\nc", 3, 4)]


def test_rows_with_no_header_may_lack_the_day_and_the_last_columns_that_are_excused():
    table = lake("day DATE, a INT64, b STRING", partition="day", header=False)
    assert read(table, "1,x\n") == read(table, "2025-11-02,1,x\n") == [(DAY, 1, "x")]
    assert "the table has 3" in refusal(table, "1\n")
    assert "no column" in refusal(table, "2025-11-02,1,x,y\n")
    assert "Remove load.header" in refusal(table, "a,b\n1,x\n")
    single = lake("day DATE, a INT64", partition="day", header=False)
    assert read(single, "1\n") == read(single, "2025-11-02,1\n") == [(DAY, 1)]
    lenient = lake("a INT64, b STRING, c STRING", header=False, may_lack=["c"])
    assert read(lenient, "1,x\n") == [(1, "x", None)]
    assert "load.separator" in refusal(lake("a STRING, b STRING", header=False), "x,y\tz\n")


def test_advice_is_never_to_set_what_is_set():
    table = lake(SCHEMA, escape="\\", footer="Note", encoding="utf-8")
    for text in (b'"a"b,1,2\n', b"a,1\n", b"\xff,1,2\n"):
        message = refusal(table, HEADER.encode() + text).lower()
        assert not any(f"set load.{key}" in message for key in ("escape", "footer", "encoding"))


def test_a_row_over_the_limit_is_refused():
    assert "32 MB" in refusal(ADS, HEADER + "x" * (limits.MAX_ROW_BYTES + 1))
