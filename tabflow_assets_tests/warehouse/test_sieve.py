import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabflow_assets.core.erasure import ErasedColumn, Mentions
from tabflow_assets.core.schema import ColumnType
from tabflow_assets.warehouse.sieve import matches, people_of

TEXTS = st.lists(st.none() | st.text(max_size=40), max_size=8)
NUMBERS = st.lists(st.none() | st.integers(-(2**63), 2**63 - 1), max_size=8)


@settings(max_examples=40)
@given(TEXTS, NUMBERS, st.integers(0, 3))
def test_exactly_the_listed_values_match_wherever_a_batch_is_cut(texts, numbers, cut):
    for values, kind, arrow in (
        (texts, ColumnType.STRING, pa.string()),
        (numbers, ColumnType.INT64, pa.int64()),
    ):
        listed = {value for value in values[::2] if value is not None}
        erased = [ErasedColumn("who", kind, people_of("salt", map(str, listed)))]
        batch = pa.record_batch({"Who": pa.array(values, arrow)}).slice(cut)
        assert matches(erased, batch).tolist() == [value in listed for value in values[cut:]]


def test_digests_and_hints_stay_as_users_have_them_stored():
    assert people_of("salt", ["ann@example.test", "007"]).digests == {
        "text": {
            "aea6a116334308a0dcf4b3ae28cec5b6": 701945,
            "714d15dd4b7424d283818fa62dc7b637": 480707,
        },
        "number": {"bb691f3d8fac9f98fc10c17bfc8d7538": 211585},
    }


@pytest.mark.parametrize(
    ("message", "clean"),
    [
        ('line 7: 7 rows, such as "7".', 'line 7: 7 rows, such as "(erased)".'),
        ('such as "2026-03-07, 7, 70"', 'such as "2026-03-07, (erased), 70"'),
        ("such as (id=7, n=17)", "such as (id=(erased), n=17)"),
        ("KeyError: ann@example.test.", "KeyError: (erased)."),
        ("joann@example.test", "joann@example.test"),
    ],
)
def test_a_short_value_is_scrubbed_only_where_a_message_quotes_it(message, clean):
    assert Mentions([people_of("salt", ["7", "ann@example.test"])]).scrubbed(message) == clean


def test_a_rejected_row_is_theirs_if_any_cell_is():
    mentions = Mentions([people_of("salt", ["7", "Ann Lee"])])
    theirs = ["7,x", 'x;"Ann Lee";y', '{"id": 7, "n":', "id:7\tn:x", "x|Ann Lee"]
    others = ["17,2026/3/7,7.5", '{"id": 77}', "Ann,Lee"]
    assert [row for row in theirs + others if mentions.in_row(row)] == theirs
