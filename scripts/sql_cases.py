"""Runs BigQuery queries locally and compares each with its reference answer.

    python scripts/sql_cases.py CASES.json

The file is an array of {"topic", "sql"} with either "type" and "value", or "error". Each query
gives one row with a column `v`. Exits 1 on any silent difference, or if under 97% match.
"""

import json
import math
import re
import sys
from collections import Counter
from enum import StrEnum
from pathlib import Path

import duckdb

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.sql.json_values import json_value
from tabflow_assets.sql.local.engine import connect, explain_failure, prepare
from tabflow_assets.sql.local.errors import NotSupportedLocally
from tabflow_assets.sql.local.translate import translate
from tabflow_assets.sql.script import SqlError

FLOAT_TOLERANCE = 1e-12
LEAST_MATCHED = 0.97


class Verdict(StrEnum):
    MATCHED = "matched"
    REFUSED = "refused"
    FAILED = "failed where BigQuery answers"
    DIFFERENT = "silently different"


def rows_of(connection, query, parameters=None):
    """As `tabflow query --format json` gives them."""
    prepare(connection, query)
    table = connection.sql(query.sql, params=parameters).to_arrow_table()
    assert table.schema.names == [column.name for column in query.schema]
    rows = table.cast(arrow_schema(query.schema)).to_pylist()
    return [{c.name: json_value(row[c.name], c) for c in query.schema} for row in rows]


def judge(connection, case):
    """The verdict, and what happened locally."""
    must_fail = "error" in case or _has_null_element(case["value"], case["type"])
    on_failure = Verdict.MATCHED if must_fail else Verdict.FAILED
    try:
        query = translate(case["sql"], {})
        rows = rows_of(connection, query)
    except NotSupportedLocally as error:
        return Verdict.REFUSED, str(error)
    except SqlError as error:
        return on_failure, str(error)
    except (duckdb.DataError, duckdb.InvalidInputException) as error:
        return on_failure, explain_failure(error)
    except duckdb.Error as error:
        return Verdict.FAILED, explain_failure(error)
    type = re.sub(r"_field_\d+ ", "", query.schema[0].sql_type)
    values = [row["v"] for row in rows]
    same = "error" not in case and type == case["type"] and _same(values, [case["value"]], type)
    return Verdict.MATCHED if same else Verdict.DIFFERENT, f"{type} {values!r}"


def _has_null_element(value, type):
    """The evaluator allows one in a result's array, and BigQuery does not."""
    return type.startswith("ARRAY") and None in (value or [])


def _same(got, expected, type):
    if isinstance(got, list):
        # BigQuery writes a NULL array into a result as an empty one.
        expected = [] if expected is None and "ARRAY" in type else expected
        if not isinstance(expected, list) or len(got) != len(expected):
            return False
        return all(_same(a, b, type) for a, b in zip(got, expected, strict=True))
    if isinstance(got, dict) and isinstance(expected, dict):
        return got.keys() == expected.keys() and all(_same(got[k], expected[k], type) for k in got)
    if "FLOAT64" in type and isinstance(got, int | float) and isinstance(expected, int | float):
        return math.isclose(got, expected, rel_tol=FLOAT_TOLERANCE)
    return got == expected and isinstance(got, bool) == isinstance(expected, bool)


def main(path: Path) -> int:
    cases = json.loads(path.read_text(encoding="utf-8"))
    connection, counts = connect(), Counter[Verdict]()
    for case in cases:
        verdict, outcome = judge(connection, case)
        counts[verdict] += 1
        if verdict is not Verdict.MATCHED:
            expected = "an error" if "error" in case else f"{case['type']} {case['value']!r}"
            print(f"{verdict}: {case['sql']}\n  expected {expected}\n  got {outcome}")
    print(f"{len(cases)} cases:", ", ".join(f"{counts[each]} {each}" for each in Verdict))
    enough = counts[Verdict.MATCHED] >= LEAST_MATCHED * max(len(cases), 1)
    return 0 if enough and not counts[Verdict.DIFFERENT] else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
