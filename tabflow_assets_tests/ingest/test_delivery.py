import io
import json
import re
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tabflow_assets.core.errors import DataError, TransientError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.ingest.delivery import Delivery, RejectedRow
from tabflow_assets.storage.local import LocalRoot
from tabflow_assets.storage.root import FileChanged
from tabflow_assets_tests.ingest.deliveries import (
    DAY,
    columns,
    deliver,
    lake,
    read,
    refusal,
    rows_of,
)

SCHEMA = "day DATE REQUIRED, name STRING, clicks INT64"
DAILY = lake(SCHEMA, partition="day")
LENIENT = lake(SCHEMA, partition="day", max_rejected_rows=3)


def test_the_files_of_one_day_may_differ_in_everything():
    table = lake(SCHEMA, partition="day", columns={"クリック数": "clicks"}, encoding="cp932")
    files = {
        "a.csv": "レポート\nクリック数,name\n1,秋\n".encode("cp932"),
        "b.tsv": "Day\tｸﾘｯｸ数\n2025/11/2\t1 002\n".encode("utf-16"),
        "c.json": '{"clicks":3}\n{"day":"2025-11-02","name":"c"}\n',
    }
    rows = rows_of(deliver(table, files), table)
    assert rows == [(DAY, "秋", 1), (DAY, None, 1002), (DAY, None, 3), (DAY, "c", None)]


def test_a_row_of_another_day_fails_the_day_whatever_is_allowed():
    message = refusal(LENIENT, "day,clicks\n2025-11-02,1\n2025-11-03,1\n")
    assert 'line 3, column "day"' in message
    assert "2025-11-03" in message


def test_an_empty_day_cell_is_not_filled():
    assert "no value" in refusal(DAILY, "day,clicks\n2025-11-02,1\n,1\n")


def test_the_earliest_fault_is_the_one_named():
    assert 'line 2, column "b"' in refusal(lake("a INT64, b INT64"), "a,b\n1,x\ny,2\n")


def test_an_unknown_column_comes_with_the_line_that_declares_it():
    message = refusal(LENIENT, "name,click,Unit Cost\na,1,2.5\n")
    assert 'line 1, column "click"' in message
    assert 'Did you mean "clicks"?' in message
    assert "lake/ads.schema.json" in message
    assert json.dumps({"name": "unit_cost", "type": "NUMERIC", "mode": "NULLABLE"}) in message
    assert '"Unit Cost": unit_cost' in message


def test_unknown_columns_can_be_left_out_with_a_warning():
    table = lake("a INT64", unknown_columns="warn")
    delivery = deliver(table, {"a.csv": ",a,b\n0,1,2\n"})
    assert rows_of(delivery, table) == [(1,)]
    assert len(delivery.warnings) == 2


def test_an_absent_required_column_is_named():
    assert 'line 1, column "b"' in refusal(lake("a INT64, b INT64 REQUIRED"), "a\n1\n")


def test_columns_may_swap_names():
    table = lake("a INT64, b INT64", columns={"a": "b", "b": "a"})
    assert read(table, "a,b\n1,2\n") == [(2, 1)]
    assert read(table, '{"a":1}\n' * 20 + '{"b":2}\n', "a.json")[-2:] == [(None, 1), (2, None)]


def test_allowed_bad_rows_are_kept_with_their_place_and_reason():
    files = {"a.csv": "name,clicks\na,1\nb,1.5\nc\n", "b.json": '{"clicks":\n{"clicks":2}\n'}
    delivery = deliver(LENIENT, files)
    assert rows_of(delivery, LENIENT) == [(DAY, "a", 1), (DAY, None, 2)]
    reason = 'column "clicks": "1.5" is not an INT64 (a whole number).'
    assert delivery.rejected[0] == RejectedRow("landing/a.csv", 3, reason, "b,1.5")
    assert [(row.line, row.text) for row in delivery.rejected[1:]] == [(4, "c"), (1, '{"clicks":')]


def test_one_bad_row_too_many_fails_the_day():
    message = refusal(LENIENT, "name,clicks\na,1\n" + "b,x\n" * 4)
    assert "line 6" in message
    assert "load.max_rejected_rows" in message


def test_a_day_of_nothing_but_bad_rows_fails():
    assert "Every row was bad" in refusal(LENIENT, "name,clicks\nb,x\n")


@pytest.mark.parametrize(
    "text", ["id,n\nsecret,1\n", "secret,1\n", "id,n\nsecret\n", '{"id":"secret"}', '{"id":secret}']
)
def test_a_personal_value_is_never_shown(text):
    assert "secret" not in refusal(lake("id INT64, n INT64", personal=["id"]), text, "a")


@pytest.mark.parametrize("row", ["1984-05-06,,", f"{DAY},1984-05-06,"])
def test_a_personal_value_that_slipped_into_another_column_is_not_shown(row):
    table = lake("day DATE, n INT64, born DATE", partition="day", personal=["born"])
    assert "1984" not in refusal(table, f"day,n,born\n{row}\n")


def test_a_row_that_was_taken_for_the_header_is_not_shown():
    schema, text = "email STRING, name STRING, channel STRING", "ann@x.com,Ann Lee,email\nb,c,web\n"
    assert not re.search("ann@|Lee", refusal(lake(schema, personal=["email"]), text))
    table = lake(schema, personal=["email"], unknown_columns="warn")
    delivery = deliver(table, {"a.csv": text})
    rows_of(delivery, table)
    assert [warning.split('"')[1] for warning in delivery.warnings] == ["number 1", "number 2"]


def test_an_undeclared_column_of_a_personal_table_is_told_by_its_place_and_its_likely_meaning():
    table = lake("email STRING, name STRING, region STRING", personal=["email"])
    message = refusal(table, "email,name,regoin,ann\na,b,c,d\n")
    assert "column number 3, nor 1 other." in message
    assert 'Did you mean "region"?' in message
    assert not re.search(r"regoin|\bann\b", message)


@pytest.mark.parametrize("unknown", ["fail", "warn"])
@pytest.mark.parametrize("allowed", [0, 5])
@pytest.mark.parametrize(
    "text",
    [
        '{"id":1}\n{"secret":{"id":1}}\n',
        '{"id":1,"secret":2}\n',
        '{"id":1,"more":{"secret":2}}\n',
        '{"id":1,"by":{"secret":2}}\n',
        '{"id":1}\n{"id":1,"secret":1,"secret":2}\n',
        '[{"id":1,"by":{"secret":1,"secret":2}}]',
        "id,email,secret\n1,a,2\n1,a\n",
    ],
)
def test_a_name_that_comes_from_the_data_of_a_personal_table_is_never_shown(text, allowed, unknown):
    nested = Column("by", ColumnType.RECORD, fields=columns("n INT64"))
    schema = (*columns("id INT64, email STRING"), nested)
    table = lake(schema, personal=["email"], unknown_columns=unknown, max_rejected_rows=allowed)
    delivery, said = deliver(table, {"a": text}), []
    try:
        rows_of(delivery, table)
    except DataError as error:
        said.append(str(error))
    said += [*delivery.warnings, *(row.reason for row in delivery.rejected)]
    assert said
    assert "secret" not in " ".join(said)


def test_a_value_cannot_steer_the_terminal_or_flood_it():
    message = refusal(lake("a INT64"), "a\n\x1b[2J\x9b" + "x" * 9999)
    assert message.replace("\n", "").isprintable()
    assert len(message) < 400


def test_a_file_that_grew_while_it_was_read_is_not_blamed_for_its_content(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a,b\n" + "1,2\n" * 1_500_000 + "1")
    root = LocalRoot("landing", tmp_path)
    batches = Delivery(
        lake("a INT64, b INT64"), WHOLE, root.list("landing/", bool), root.open
    ).batches()
    next(batches)
    with path.open("a") as file:
        file.write("0")
    with pytest.raises(FileChanged):
        list(batches)


def test_an_outage_in_mid_file_is_not_taken_for_damage():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() or size > 512:
                raise TransientError("The bucket went away.")
            return super().read(size)

    out = io.BytesIO()
    pq.write_table(pa.table({"a": range(1000)}), out)
    file = StoredFile("landing/a.parquet", 1, "", datetime.now(UTC))
    with pytest.raises(TransientError):
        list(Delivery(lake("a INT64"), WHOLE, [file], lambda _: Failing(out.getvalue())).batches())


def test_batches_stay_small_however_long_the_file():
    sizes = [
        len(b) for b in deliver(lake("a INT64"), {"a.csv": "a\n" + "123456789\n" * 10**6}).batches()
    ]
    assert sum(sizes) == 10**6
    assert max(sizes) <= 400_000


def test_decoding_does_not_import_pandas(tmp_path):
    pq.write_table(
        pa.table({"t": pa.array([0], pa.timestamp("ns", "UTC")), "n": [0.5]}), tmp_path / "p"
    )
    script = f"""
import sys
from tabflow_assets_tests.ingest.deliveries import deliver, lake
table = lake("day DATE, t TIMESTAMP, n NUMERIC, b BOOL, r INT64 REPEATED", partition="day",
             zone="Asia/Tokyo", null_values=["NA"], max_rejected_rows=1)
files = {{
    "a.csv": "t;n;b\\n2025-11-02 10:00:00;1,234;true\\nNA;0,5;2\\n",
    "b.json": '{{"t":"2025/11/2","r":[1],"n":1.5,"b":true}}\\n',
    "c.parquet": open({str(tmp_path / "p")!r}, "rb").read(),
}}
print(sum(map(len, deliver(table, files).batches())), "pandas" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "3 False\n", result.stderr


def test_rejected_rows_are_open_to_query(sandbox):
    sandbox.table("lake.ads", "n INT64", load={"from": "landing/*.csv", "max_rejected_rows": 1})
    sandbox.deliver("a.csv", "n\n1\n1.5\n")
    sandbox.run()
    assert sandbox.rows("lake.ads") == [(1,)]
    assert sandbox.query("SELECT file, line, text FROM rejected.ads") == [
        ("landing/a.csv", 3, "1.5")
    ]
