import pytest

from tabflow_assets.assets.extraction.sources.function import FunctionSource
from tabflow_assets.core.errors import DataError, TabflowError
from tabflow_assets_tests.assets.extraction.tables import DAY, lake_table


@pytest.fixture
def call(tmp_path):
    def call(code, personal=(), **settings):
        (tmp_path / "ads.py").write_text(code)
        extract = {"python": {"file": "ads.py", **settings}}
        table = lake_table(extract, personal=frozenset(personal))
        FunctionSource(table.settings.extract.python, table, tmp_path).fetch(DAY, tmp_path / "out")
        return (tmp_path / "out").read_text().splitlines()

    return call


def test_yielded_rows_keep_their_digits_dates_and_bytes(call):
    code = (
        "from decimal import Decimal\n"
        "def report(day, account):\n"
        "    yield dict(day=day, account=account, cost=Decimal('1.10'), id=2**70, raw=b'a')\n"
    )
    assert call(code, function="report", arguments={"account": "007"}) == [
        '{"day":"2026-03-08","account":"007","cost":1.10,"id":1180591620717411303424,"raw":"YQ=="}'
    ]


def test_a_data_frame_keeps_large_integers_and_its_named_index(call):
    code = (
        "import pandas as pd\n"
        "def extract(day):\n"
        "    ids = pd.array([2**62 + 1, None], dtype='Int64')\n"
        "    at = pd.to_datetime(['2026-03-08 01:00Z', None])\n"
        "    return pd.DataFrame(dict(k=['a', 'b'], id=ids, x=[0.5, None], at=at)).set_index('k')\n"
    )
    assert call(code) == [
        '{"k":"a","id":4611686018427387905,"x":0.5,"at":"2026-03-08T01:00:00+00:00"}',
        '{"k":"b","id":null,"x":null,"at":null}',
    ]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def extract(day):\n    yield {}\n    1 / 0", "ads.py, line 3: ZeroDivisionError"),
        ("def extract(day):\n    raise SystemExit(3)", "ads.py, line 2: SystemExit"),
        ("def extract(day):\n    pass", "gave NoneType"),
        ("def extract(day):\n    return [1]", "gave int"),
        ("def extrakt(day):\n    pass", 'does not define extract.*Did you mean "extrakt"'),
        ("def extract(day:\n", "SyntaxError.*line 1"),
    ],
)
def test_a_faulty_function_is_named_without_a_traceback(call, code, message):
    with pytest.raises(TabflowError, match=message):
        call(code)


def test_arguments_and_personal_values_stay_out_of_errors(call):
    code = "def extract(day, key):\n    raise ValueError(f'{key} for ann')"
    with pytest.raises(TabflowError, match=r"ValueError: \*\*\* for ann"):
        call(code, arguments={"key": "k-123456"})
    with pytest.raises(TabflowError, match=r"line 2: ValueError\.$"):
        call(code, personal=["name"], arguments={"key": "k-123456"})


def test_what_pandas_means_by_missing_is_null_in_dicts_too(call):
    code = (
        "import numpy as np, pandas as pd\n"
        "def extract(day):\n"
        "    yield dict(a=float('nan'), b=pd.NaT, c=pd.NA, d={'e': [np.float32('nan')]}, f='NaN')\n"
    )
    assert call(code) == ['{"a":null,"b":null,"c":null,"d":{"e":[null]},"f":"NaN"}']


def test_a_value_that_json_cannot_hold_is_a_fault_of_the_data(call):
    with pytest.raises(DataError, match="a set cannot be written as JSON"):
        call("def extract(day):\n    return [{'a': {1}}]")
