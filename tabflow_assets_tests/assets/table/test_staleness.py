"""What is decided about one day, from its record and its inputs alone."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tabflow_assets.assets.table.staleness import DayDecision
from tabflow_assets.core.partitions import Periodic
from tabflow_assets.core.records import BuildRecord, Failure, Restatement
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.core.status import Caveat, InputStatus, State
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets_tests.sandbox import key_of

NOW = datetime(2026, 3, 20, tzinfo=UTC)
DAY, OLD_DAY = key_of(15), key_of(1)
TABLE = Table(
    "lake.sales",
    (Column("day", ColumnType.DATE),),
    TableSettings.model_validate({"freeze_after": "10d", "checks": {"min_rows": 1}}),
    Periodic("day", ZoneInfo("UTC"), OLD_DAY),
    fingerprint="today's",
)
AUTOMATIC, FORCED, OUTDATED = (
    Request(mode=Mode.AUTOMATIC),
    Request(force=True),
    Request(outdated=True),
)
RESTATING = Request(restatement=Restatement("now", "me", "refunds"))
CHANGED, OLD = {"change": "a new file"}, {"definition": "yesterday's"}
HELD = {"missing": "its input failed", "held_by": Caveat(State.FAILED)}


def decide(record=(), inputs=(), request=None, day=DAY, failure=None):
    stored = BuildRecord(day, "v1", TABLE.fingerprint, NOW, complete=True, rows=5)
    stored = None if record is None else replace(stored, **dict(record))
    status = InputStatus(**{"complete": True, **dict(inputs)})
    return DayDecision(TABLE, day, status, stored, failure, request or Request(), NOW).decide()


@pytest.mark.parametrize(
    ("record", "inputs", "asked", "expected"),
    [
        ({}, {}, None, "current NONE"),
        (None, {}, None, "stale RUN"),
        (None, {"missing": "no file"}, FORCED, "waiting NONE"),
        ({}, CHANGED, AUTOMATIC, "stale RUN"),
        ({}, {}, FORCED, "stale RUN"),
        ({}, HELD, None, "waiting NONE"),
        ({}, CHANGED | {"fault": "a file moved"}, None, "failed REFUSE"),
        ({}, {"vanished": "its files are gone"}, FORCED, "current NONE"),
        (OLD, {}, AUTOMATIC, "outdated NONE"),
        (OLD, {}, OUTDATED, "outdated RUN"),
        (OLD, CHANGED, AUTOMATIC, "stale RUN"),
        ({}, {"outdated_input": "lake.rates"}, OUTDATED, "outdated NONE"),
        ({"complete": False}, {"complete": False}, None, "provisional NONE"),
        ({"complete": False}, {}, None, "current UPDATE"),
        ({"complete": False, "rows": 0}, {}, None, "stale RUN"),
        ({}, {"complete": False, "lacks": "lake.rates 2026-03-02"}, None, "provisional UPDATE"),
        ({}, {"unloaded": "lake.rates"}, None, "provisional NONE"),
        ({"damage": "its file is cut"}, {}, AUTOMATIC, "stale RUN"),
        ({"damage": "its file is cut"}, {"vanished": "gone"}, None, "failed REFUSE"),
    ],
)
def test_an_open_day(record, inputs, asked, expected):
    plan = decide(record, inputs, asked)
    assert f"{plan.state} {plan.action.name}" == expected


@pytest.mark.parametrize(
    ("record", "inputs", "asked", "expected"),
    [
        ({}, {}, None, "frozen NONE"),
        ({}, CHANGED, None, "frozen HOLD"),
        ({}, {}, FORCED, "frozen HOLD"),
        (OLD, {}, OUTDATED, "frozen HOLD"),
        ({}, HELD, None, "frozen NONE"),
        ({}, {}, RESTATING, "stale RUN"),
        (None, {}, None, "stale RUN"),
        ({"complete": False}, CHANGED, None, "stale RUN"),
        ({"damage": "its file is cut"}, {}, None, "failed REFUSE"),
    ],
)
def test_a_day_past_its_freeze(record, inputs, asked, expected):
    plan = decide(record, inputs, asked, OLD_DAY)
    assert f"{plan.state} {plan.action.name}" == expected


@pytest.mark.parametrize(
    ("mode", "is_outage", "seconds_ago", "same_work", "expected"),
    [
        (Mode.MANUAL, False, 0, True, "failed RUN"),
        (Mode.REPAIR, False, 0, True, "failed RUN"),
        (Mode.AUTOMATIC, False, 9999, True, "failed NONE"),
        (Mode.AUTOMATIC, False, 0, False, "stale RUN"),
        (Mode.AUTOMATIC, True, 14, True, "failed NONE"),
        (Mode.AUTOMATIC, True, 15, True, "failed RUN"),
    ],
)
def test_a_day_that_failed(mode, is_outage, seconds_ago, same_work, expected):
    attempt = decide({}, CHANGED).attempt if same_work else "other work"
    failure = Failure(attempt, "it broke", NOW - timedelta(seconds=seconds_ago), is_outage)
    plan = decide({}, CHANGED, Request(mode=mode), failure=failure)
    assert f"{plan.state} {plan.action.name}" == expected
