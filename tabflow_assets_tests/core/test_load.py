import pytest
from pydantic import ValidationError

from tabflow_assets.core.load import Load


def load(**keys):
    return Load.model_validate({"from": "landing/*", **keys})


@pytest.mark.parametrize("name", ["Shift_JIS", "sjis", "Windows-31J", "CP932"])
def test_every_name_of_shift_jis_means_the_one_that_windows_writes(name):
    assert load(encoding=name).encoding == "cp932"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"encoding": "klingon"}, "not a text encoding"),
        ({"encoding": "base64"}, "not a text encoding"),
        ({"date_format": "dd/mm/yyyy"}, "the year, the month and the day"),
        ({"date_format": "%d/%M/%Y"}, "the year, the month and the day"),
        ({"date_format": "%d/%m/%Y %H:%m"}, "each once"),
        ({"date_format": "%d/%m/%Y %s"}, "%s or %Q alone"),
        ({"separator": "\\t"}, "one character"),
        ({"separator": "|", "quote": "|"}, "must differ"),
        ({"escape": '"'}, "must differ"),
        ({"format": "json", "header": False}, "no use in json"),
        ({"null_values": {"a": [["NA"]]}}, "by column"),
        ({"date_format": "%d/%m/%Y %I:%M"}, "12-hour clock"),
    ],
)
def test_a_setting_that_would_misread_files_is_refused(keys, cause):
    with pytest.raises(ValidationError, match=cause):
        load(**keys)


def test_only_settings_that_can_alter_rows_count_towards_a_definition():
    assert load(wait_for="_SUCCESS", decimal_mark=",").result_settings() == {"decimal_mark": ","}
    assert load(quote='"', header=True).result_settings() == {}
    assert load(null_values=["NA", 0], totals_row="").result_settings() == {
        "null_values": ["NA", "0"],
        "totals_row": "",
    }
