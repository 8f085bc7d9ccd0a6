import gzip
import json

from hypothesis import given
from hypothesis import strategies as st

from tabflow_assets.assets.extraction.sources.json_lines import parse_exactly, to_json, write_lines

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(values)
def test_any_json_value_is_written_back_on_one_line_as_it_was(value):
    line = to_json(parse_exactly(json.dumps(value, indent=1)))
    assert line == json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def test_half_a_surrogate_pair_stays_escaped(tmp_path):
    write_lines([[to_json(parse_exactly(r'{"a":"\ud83d"}'))]], tmp_path / "day")
    assert (tmp_path / "day").read_text() == '{"a":"\\ud83d"}\n'


def test_equal_rows_give_equal_compressed_bytes(tmp_path):
    first, second = tmp_path / "a.gz", tmp_path / "b.gz"
    write_lines([["{}", "{}"]], first)
    write_lines([["{}"], [], ["{}"]], second)
    assert first.read_bytes() == second.read_bytes()
    assert gzip.decompress(first.read_bytes()) == b"{}\n{}\n"


def test_the_content_ignores_order_but_not_repeats(tmp_path):
    contents = [write_lines([rows], tmp_path / "day").content for rows in ("ab", "ba", "abbb")]
    assert contents[0] == contents[1] != contents[2]
