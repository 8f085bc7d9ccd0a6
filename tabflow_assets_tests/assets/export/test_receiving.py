import shutil
from datetime import UTC, datetime

import pytest

from tabflow_assets.core.request import Mode
from tabflow_assets_tests.assets.export.domains import COLUMNS, DAYS

FIRST, SECOND = "2026-03-01", "2026-03-02"
ALL_ROWS = [(1, "east", 3), (2, "east", 2), (2, "west", 4)]


def refusal(domains, **flags):
    (error,) = domains.receiver.run(**flags)["errors"]
    assert error["day"] == FIRST
    return error["message"]


def listing(domains, **changes):
    domains.edit_manifest(1, files=[domains.manifest(1)["files"][0] | changes])


@pytest.mark.parametrize("ending", ["", "/", "/*", "/*.parquet"])
def test_a_day_is_exactly_what_its_manifest_lists(sent, ending):
    sent.receive(**{"from": "inbox/users/dt={date}" + ending})
    shutil.copy(sent.part(2), sent.folder(1) / "stray.parquet")
    assert sent.load()["built"] == [FIRST, SECOND]
    assert sent.received() == ALL_ROWS
    assert sent.load()["built"] == []


def test_files_with_no_manifest_wait(sent):
    (sent.folder(1) / "_manifest.json").unlink()
    assert sent.load() == {"built": [SECOND], "failed": [], "waiting": [FIRST], "frozen": []}


DAMAGE = {
    "is missing": lambda d: d.part(1).unlink(),
    "has 4 bytes": lambda d: d.part(1).write_bytes(b"PAR1"),
    "checksum": lambda d: d.part(1).write_bytes(d.part(1).read_bytes().replace(b"east", b"west")),
    "not have the checksum": lambda d: listing(
        d, sha256=d.manifest(1)["files"][0]["sha256"][:32] * 2
    ),
    "says 9": lambda d: listing(d, rows=9),
    "its own folder": lambda d: listing(d, name=f"../dt={SECOND}/{d.part(2).name}"),
    "not JSON": lambda d: (d.folder(1) / "_manifest.json").write_bytes(b'{"format\xff\0'),
    "is damaged": lambda d: (d.folder(1) / "_manifest.json").write_text("[]"),
    '"files" is missing or wrong': lambda d: d.edit_manifest(1, files=[]),
    "a file twice": lambda d: d.edit_manifest(1, files=d.manifest(1)["files"] * 2),
    "schema cannot be read": lambda d: d.edit_manifest(1, schema=[{"name": "day"}]),
    "not have the columns": lambda d: d.edit_manifest(1, schema=d.manifest(1)["schema"][:2]),
    "newer Tabflow": lambda d: d.edit_manifest(1, format=2),
    f"is for {SECOND}": lambda d: shutil.copytree(d.folder(2), d.folder(1), dirs_exist_ok=True),
    "partition.timezone to Asia/Tokyo": lambda d: d.edit_manifest(1, timezone="Asia/Tokyo"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_day_is_never_loaded_and_says_why(sent, cause):
    DAMAGE[cause](sent)
    assert cause in refusal(sent)
    assert sent.received() == ALL_ROWS[1:]


def test_automation_loads_a_day_once_it_is_repaired(sent):
    whole = sent.part(1).read_bytes()
    sent.part(1).write_bytes(whole[::-1])
    assert sent.load(mode=Mode.AUTOMATIC)["failed"] == [FIRST]
    sent.part(1).write_bytes(whole)
    assert sent.load(mode=Mode.AUTOMATIC)["built"] == [FIRST]


def test_a_correction_replaces_the_day_even_with_no_rows(sent):
    sent.load()
    sent.visit(1, east=1)
    sent.visit(2, north=7)
    sent.send()
    assert sent.load()["built"] == [FIRST, SECOND]
    assert sent.received() == [(2, "north", 7)]


def test_a_column_that_stops_being_exported_fails_the_day_until_it_may_be_lacking(sent):
    sent.load()
    sent.export(columns=["day", "users"])
    sent.send()
    assert sent.load()["failed"] == [FIRST, SECOND]
    assert sent.received() == ALL_ROWS
    sent.receive(may_lack=["region"])
    assert sent.load()["built"] == [FIRST, SECOND]
    assert sent.received()[0] == (1, None, 3)


def test_the_same_rows_exported_again_rebuild_nothing(sent):
    sent.load()
    assert sent.send(force=True)["built"] == [FIRST, SECOND]
    assert sent.load() == {"built": [], "failed": [], "waiting": [], "frozen": []}


def test_an_older_hand_off_is_refused_even_if_the_owners_clock_went_back(sent, tmp_path):
    shutil.copytree(sent.folder(1), tmp_path / "backup")
    sent.owner.now = datetime(2026, 3, 10, tzinfo=UTC)
    sent.visit(1, east=5)
    sent.send()
    sent.load()
    shutil.copytree(tmp_path / "backup", sent.folder(1), dirs_exist_ok=True)
    assert "older than the one already loaded" in refusal(sent, force=True, accept_loss=True)
    assert sent.received()[0] == (1, "east", 5)


def test_a_manifest_or_files_that_vanish_remove_no_rows(sent):
    sent.load()
    (sent.folder(1) / "_manifest.json").unlink()
    sent.part(2).unlink()
    report = sent.receiver.run(force=True)
    assert (report["errors"], len(report["warnings"])) == ([], 2)
    assert sent.received() == ALL_ROWS


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("day DATE!, region STRING, users STRING", '"users" is exported as INT64'),
        ("day DATE!, users INT64", '"region" is exported, and lake/users.schema.json does not'),
        (f"{COLUMNS}, age INT64!", 'declares "age", which is not exported'),
    ],
)
def test_columns_that_do_not_fit_are_refused(sent, columns, cause):
    sent.receive(columns)
    assert cause in refusal(sent, last=FIRST)


def test_columns_may_be_renamed_left_out_or_filled_in(sent):
    sent.export(columns=["region", "users"])
    sent.send()
    sent.receive("day DATE!, members INT64, age INT64", unknown_columns="warn")
    load = {"from": "inbox/users/dt={date}", "handoff": True, "unknown_columns": "warn"}
    sent.receiver.amend("lake.users", load=load | {"columns": {"users": "members"}}, partition=DAYS)
    sent.load()
    assert sent.received() == [(1, 3, None), (2, 2, None), (2, 4, None)]
