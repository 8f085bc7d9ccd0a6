"""The answers come from reference/record.py."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest

from scripts.sql_cases import Verdict, judge
from scripts.sql_docs import PAGE, with_current_lists
from tabflow_assets.sql.local.allow_list import ALLOWED

HERE = Path(__file__).parent
# Failures that the manual admits to: an invalid literal that no row reaches, and overflow.
ADMITTED = re.compile(r"cannot succeed|a number or a date is out of range")


def stored_cases():
    cases = defaultdict(list)
    for file in sorted(HERE.glob("reference/answers/*.jsonl")):
        for line in file.read_text(encoding="utf-8").split("\n")[:-1]:
            name, sql, *answer = json.loads(line)
            outcome = {"type": answer[0], "value": answer[1]} if answer else {"error": True}
            cases[name].append({"sql": sql, **outcome})
    return cases


CASES = stored_cases()


@pytest.mark.parametrize("name", CASES)
def test_the_local_answer_is_that_of_the_reference_or_none(connection, name):
    judged = [(case, *judge(connection, case)) for case in CASES[name]]
    wrong = [
        (case, outcome)
        for case, verdict, outcome in judged
        if verdict is Verdict.DIFFERENT
        or (verdict is Verdict.FAILED and not ADMITTED.search(outcome))
    ]
    assert wrong == []
    matched = sum(verdict is Verdict.MATCHED for _, verdict, _ in judged)
    assert matched >= len(judged) * (1 if name == "query" else 0.4), "too many are refused"


def test_every_allowed_function_has_an_answer_that_is_not_an_error():
    answered = {name for name, cases in CASES.items() if any("value" in case for case in cases)}
    written = " ".join(case["sql"] for case in CASES["query"] if "value" in case)
    written += (HERE / "test_documented_functions.py").read_text(encoding="utf-8")
    unchecked = [
        name
        for name in ALLOWED.keys() - answered
        if not re.search(rf"\b{re.escape(name.removesuffix(' value'))}[ (]", written)
    ]
    assert unchecked == []


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        ({"sql": "SELECT 1 v", "type": "INT64", "value": 2}, Verdict.DIFFERENT),
        ({"sql": "SELECT 1 v", "type": "FLOAT64", "value": 1}, Verdict.DIFFERENT),
        ({"sql": "SELECT 1 v", "error": True}, Verdict.DIFFERENT),
        ({"sql": "SELECT 1 / 0 v", "type": "INT64", "value": 1}, Verdict.FAILED),
        ({"sql": "SELECT SESSION_USER() v", "error": True}, Verdict.REFUSED),
    ],
)
def test_the_judge_notices_each_kind_of_mismatch(connection, case, verdict):
    assert judge(connection, case)[0] is verdict


def test_the_docs_list_what_is_allowed_now():
    page = PAGE.read_text(encoding="utf-8")
    assert "`SAFE_DIVIDE`" in page
    assert with_current_lists(page) == page, "Run scripts/sql_docs.py."
