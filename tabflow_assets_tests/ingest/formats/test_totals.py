import pytest

from tabflow_assets.ingest import limits
from tabflow_assets_tests.ingest.deliveries import lake, read, refusal
from tabflow_assets_tests.ingest.files import workbook

SCHEMA = "shop STRING, clicks INT64, cost NUMERIC"
HEADER = "shop,clicks,cost\n"
A, B, C = "A,1200,30.5\n", "B,800,10\n", "C,7,1\n"


def shops(table, text):
    return [row[0] for row in read(table, HEADER + text)]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        *[
            (f"{A}{B}{label},2000,40.5\n", 4)
            for label in ("Total", "TOTAL (2 rows)", "Grand total", "合計", "Gesamt", "All shops")
        ],
        *[(f"{A}{B}{label},2000,40.51\n", 4) for label in ("", " --", "Yhteensä", "East Total")],
        (f"{A}{B}Total: Shops,2000,40.5\nTotal: Account,9000,99\nTotal: Video,0,0\n", 4),
        (f"{A}{B}Total,1500,\n", 4),
        (f"{A}{B}Total,,\n", 4),
        (f"{A}{B}Total - Search,900,12\nTotal - Account,9000,99\n", 4),
        (f"{A}{B}Total_Rows,2\nTotal_Amount,40.5\n", 4),
        (f"{A}{B}Total,2000,40.5\nExported by Vendor,,\n", 4),
        (f"{A}{B}Total,2000,40.5\n\n(c) Vendor\n", 4),
        (f"{A}{B}Total,2000,40.5\nAverage,1000,20.25\nMax,1200,30.5\n", 4),
        (f"{A}{B}Average,1000,20.25\nTotal,2000,40.5\n", 4),
        (f"{A}{B}Average,1000,20.25\n", 4),
        (f"{A}{B}Yhteensä: Haku,2000,40.5\nYhteensä: Tili,9000,99\nYhteensä: Video,0,0\n", 4),
        (f"Total,2000,40.5\n{A}{B}", 2),
        (f",2000,40.5\n{A}{B}", 2),
        (f",2000,40.5\n{A}{B},2000,40.5\n", 2),
        (f",2000,40.5,Grand total\n{A}{B}", 2),
        (f"{A}Subtotal,1200,30.5\n{B}Subtotal,800,10\nTotal,2000,40.5\n", 3),
        (f"{A}Total,1200,30.5\n{B}Total,800,10\n", 3),
    ],
)
def test_totals_fail_the_day_until_the_setting_leaves_them_out(text, line):
    message = refusal(lake(SCHEMA, max_rejected_rows=5), HEADER + text)
    assert message.startswith(f"landing/a.csv, line {line}:")
    assert "load.totals_row" in message
    assert shops(lake(SCHEMA, totals_row=True), text) == ["A", "B"]


@pytest.mark.parametrize("label", ["", "East Total", "Total", "NULL", "East"])
def test_subtotals_are_found_by_their_sums(label):
    text = f"{A}{B}{label},2000,40.5\n{C}{label},7,1\nGrand Total,2007,41.5\n"
    assert shops(lake(SCHEMA, totals_row=True), text) == ["A", "B", "C"]


def test_a_pivot_may_have_its_subtotals_above_their_rows():
    text = f"East,2000,40.5\n{A}{B}West,7,1\n{C}"
    assert "line 2" in refusal(lake(SCHEMA), HEADER + text)
    assert shops(lake(SCHEMA, totals_row=True), text) == ["A", "B", "C"]


def test_a_pivot_may_have_several_levels_and_hold_means():
    table = lake("fy STRING, area STRING, shop STRING, n NUMERIC", totals_row="Total")
    text = "fy,area,shop,n\n2025,E,a,12\n2025,E,b,30\n2025,E Total,,21\n2025,W,c,3\n"
    text += "2025,W Average,,3\n2025 Total,,,15\nGrand Total,,,15\n"
    assert [row[2] for row in read(table, text)] == ["a", "b", "c"]


def test_entries_of_a_ledger_that_balance_are_no_subtotals():
    text = "account,side,n\nrent,D,120.5\ntax,D,310\nbank,C,430.5\nfuel,D,77\ncash,C,77\n"
    assert len(read(lake("account STRING, side STRING, n NUMERIC", totals_row=True), text)) == 5


def test_a_name_that_starts_like_totals_is_not_dropped_for_an_empty_cell_or_a_dash():
    table = lake("shop STRING, note STRING, n INT64", totals_row="Total")
    assert len(read(table, "shop,note,n\nA,x,12\nB,y,30\nTotal Gym,,18\n")) == 3
    assert len(read(table, "shop,note,n\nA,x,12\nB,y,30\ntotal gym price,,900\n")) == 3
    table, diesel = lake(SCHEMA, totals_row="Total"), "Total - Diesel,900,20\n"
    assert len(shops(table, f"{A}{B}{diesel}Total,2900,60.5\n")) == 3
    assert "does not add up" in refusal(table, HEADER + A + B + diesel)


@pytest.mark.parametrize("setting", [None, "Total", True])
@pytest.mark.parametrize(
    "text",
    [
        A + "total gym price,8,1\n",
        A + "total gym price,1200,1\n",
        A + B + "total gym price,9000,99\n",
        A + "Total,7,1\n" + B,
        A + B + "Total,7,1\n",
        A + "total_users,5000,99\n" + B,
        "A,10,100.25\nB,20,200.5\nC,30,300.75\n",
        A + B + ",7,1\n",
        A + B + "Max,1000,20.25\n",
        A + B + "Average,7,1\n",
        A + B + "A Total,9000,99\n",
        "A,1,\nB,2,\nC,3,\nD,1,\nE,2,\nF,3,\n",
    ],
)
def test_no_row_of_data_is_dropped_or_refused_for_looking_like_totals(text, setting):
    assert len(shops(lake(SCHEMA, totals_row=setting), text)) == text.count("\n")


def test_small_figures_and_ids_that_add_up_are_no_totals():
    assert shops(lake(SCHEMA), "A,1,\n,1,\n") == ["A", None]
    assert (
        len(read(lake("id INT64, name STRING, n INT64"), "id,name,n\n1,a,10\n2,b,20\n3,,30")) == 3
    )


def test_a_row_that_is_much_like_the_last_one_is_no_total_of_it():
    table = lake("carrier STRING, flight INT64, miles INT64, departs INT64")
    text = "carrier,flight,miles,departs\nAA,9301,733,605\nUS,2183,214,1700\nUS,2185,214,1800\n"
    assert len(read(table, text)) == 3


def test_a_label_among_texts_alone_is_data_unless_its_row_is_unlike_the_others():
    table = lake("a STRING, b STRING", totals_row="Total")
    assert len(read(table, "a,b\nx,y\ntotal,z\n")) == 2
    assert len(read(table, "a,b\nx,y\ntotal,z\nv,w\ntotal,z\n")) == 4
    assert len(read(table, "a,b\nx,y\nTotal of all but removed,\n")) == 1


@pytest.mark.parametrize(
    "last", ["Total of 2 results,,9", ",Total,9", "2025-11-01 - 2025-11-02,,3"]
)
def test_totals_need_not_have_a_day(last):
    text = f"day,shop,n\n2025-11-01,A,1\n2025-11-02,B,2\n{last}\n"
    assert "totals_row" in refusal(lake("day DATE, shop STRING, n INT64"), text)
    assert len(read(lake("day DATE, shop STRING, n INT64", totals_row=True), text)) == 2


def test_a_grand_total_proves_that_the_rows_in_it_are_data():
    table = lake(SCHEMA, totals_row="Total")
    assert shops(table, f"{A}{B},2000,40.5\nTotal,4000,81\n") == ["A", "B", None]
    assert shops(table, f"{A}{B}Total,5000,50\n{C}Total,7007,91.5\n") == ["A", "B", "Total", "C"]
    assert "does not add up" in refusal(table, f"{HEADER}{A}{B}Total,5000,50\n{C}")


def test_the_setting_says_which_totals_are_meant():
    assert shops(lake(SCHEMA, totals_row="Net"), f"{A}{B}Net: all,1500,35\n") == ["A", "B"]
    assert shops(lake(SCHEMA, totals_row="Grand total"), f",9,9,Grand total\n{A}{B}") == ["A", "B"]
    assert shops(lake(SCHEMA, totals_row="Made"), f"{A}{B}Made on Monday\n") == ["A", "B"]
    unlabelled = f"{A}{B},2000,40.5\n"
    assert "to true" in refusal(lake(SCHEMA, totals_row="Total"), HEADER + unlabelled)
    for none in ("", False):
        assert shops(lake(SCHEMA, totals_row=none), unlabelled) == ["A", "B", None]


def test_totals_are_found_among_texts_in_other_spellings_and_in_a_sheet():
    texts = lake("shop STRING, cost STRING", totals_row=True)
    assert len(read(texts, "shop;cost\nA;1.200,50 €\nB;900,00 €\n;2.100,50 €\n")) == 2
    assert len(read(texts, "shop,cost\n,30\nA,30\n")) == 1
    rows = [["shop", "clicks"], ["A", 12], ["B", 8], [None, 20], [], ["Confidential"]]
    assert len(read(lake(SCHEMA, totals_row=True), workbook(data=rows), "a.xlsx")) == 2


@pytest.mark.parametrize("place", [0, 1500, 3000])
def test_totals_are_found_in_any_block_of_a_long_file(monkeypatch, place):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 8000)
    rows = [f"s{n},{n % 17 + 1},\n" for n in range(3000)]
    total = sum(n % 17 + 1 for n in range(3000))
    row = f"{'Subtotal' if place == 1500 else ''},{total},\n"
    text = "".join([*rows[:place], row, *rows[place:]])
    assert f"line {place + 2}:" in refusal(lake(SCHEMA), HEADER + text)
    assert len(shops(lake(SCHEMA, totals_row=True), text)) == 3000
    for tail in (f"Total,{total},\nAverage,9,\n", f"Kaikki: A,{total},\nKaikki: B,3,\n"):
        assert len(shops(lake(SCHEMA, totals_row=True), "".join(rows) + tail)) == 3000
    # A row that only outweighs its neighbours is data.
    assert len(shops(lake(SCHEMA), f",{total // 2},\n" + "".join(rows))) == 3001
