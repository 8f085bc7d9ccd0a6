import hashlib
import shutil
from dataclasses import replace
from datetime import UTC, date, datetime

import pyarrow.parquet as pq
import pytest

from tabflow_assets.assets.table.migrate import apply_schemas
from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.records import Restatement
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.plan import make_plan, observe
from tabflow_assets.engine.runner import dry_run, open_runner
from tabflow_assets.engine.scheduler import Scheduler
from tabflow_assets.monitoring.status import status
from tabflow_assets.storage.local import LocalRoot
from tabflow_assets_tests.assets.export.domains import USERS

FIRST, SECOND = "2026-03-01", "2026-03-02"


class Killed(BaseException):
    pass


def break_writes(monkeypatch, error, after=0):
    """Lets so many puts and deletes through."""
    left = iter(range(after))

    def breaking(real):
        def call(*arguments):
            if next(left, None) is None:
                raise error
            real(*arguments)

        return call

    for method in ("put", "delete"):
        monkeypatch.setattr(LocalRoot, method, breaking(getattr(LocalRoot, method)))


def test_only_listed_columns_and_large_enough_groups_leave(sent):
    assert sent.exported(1) == [{"day": date(2026, 3, 1), "region": "east", "users": 3}]
    assert [row["users"] for row in sent.exported(2)] == [2, 4]
    everything = b"".join(sent.files(1).values())
    assert b"example.com" not in everything
    assert b"west" not in everything
    manifest, data = sent.manifest(1), sent.part(1).read_bytes()
    assert (manifest["format"], manifest["day"], manifest["timezone"]) == (1, FIRST, "UTC")
    assert [field["name"] for field in manifest["schema"]] == ["day", "region", "users"]
    assert manifest["files"][0]["sha256"] == hashlib.sha256(data).hexdigest()


def test_a_group_of_unknown_size_is_withheld(domains):
    domains.owner.write(
        "mart/users.sql", USERS.replace("COUNT(DISTINCT email)", "NULLIF(COUNT(*), 3)")
    )
    domains.visit(1, east=3, west=2)
    domains.send()
    assert [row["region"] for row in domains.exported(1)] == ["west"]


def test_a_day_leaves_only_once_it_is_complete(domains):
    domains.owner.now = datetime(2026, 3, 2, 12, tzinfo=UTC)
    domains.visit(2, east=2)
    assert domains.send() == {"built": [], "failed": [], "waiting": [FIRST, SECOND], "frozen": []}
    assert domains.files(2) == {}
    domains.owner.wait(days=1)
    assert domains.send()["built"] == [SECOND]


def test_a_correction_replaces_the_files_of_its_day_alone(sent):
    before = sent.files(1), sent.files(2)
    (sent.folder(1) / "notes.txt").write_text("not ours")
    sent.visit(1, east=5)
    assert sent.send()["built"] == [FIRST]
    assert [row["users"] for row in sent.exported(1)] == [5]
    assert sent.files(1).keys() & before[0].keys() == {"_manifest.json"}
    assert "notes.txt" in sent.files(1)
    assert sent.files(2) == before[1]


def test_losing_the_state_exports_nothing_again(sent):
    for file in (sent.owner.folder / ".tabflow/local").glob("state.db*"):
        file.unlink()
    assert sent.send()["built"] == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"columns": ["users"]}, [{"users": 2}, {"users": 4}]),
        (
            {"min_group": {"column": "users", "at_least": 3}},
            [{"day": date(2026, 3, 2), "region": "west", "users": 4}],
        ),
    ],
)
def test_a_narrower_export_leaves_no_wider_file_behind(sent, change, expected):
    sent.export(**change)
    assert sent.send(mode=Mode.AUTOMATIC)["built"] == [FIRST, SECOND]
    assert sent.exported(2) == expected


@pytest.mark.parametrize(("writes", "users"), [(0, 3), (1, 3), (2, 5)])
def test_a_kill_at_any_write_leaves_one_whole_version(sent, monkeypatch, writes, users):
    sent.visit(1, east=5)
    with monkeypatch.context() as patch:
        break_writes(patch, Killed(), after=writes)
        with pytest.raises(Killed):
            sent.send()
    sent.load()
    assert sent.received()[0] == (1, "east", users)
    assert sent.send()["failed"] == []
    assert [row["users"] for row in sent.exported(1)] == [5]


def test_a_failed_day_stays_failed_while_its_table_holds_it_up(sent, monkeypatch):
    sent.visit(1, east=5)
    with monkeypatch.context() as patch:
        break_writes(patch, TransientError("the bucket is down."))
        sent.send()
    sent.owner.deliver(f"dt={FIRST}/bad.csv", "no,such\n1,2\n")
    sent.owner.run()
    assert sent.owner.status()["exports"]["export.users"]["failed"] == [FIRST]


def test_a_failed_day_is_retried_by_automation_after_a_pause(sent, monkeypatch):
    sent.visit(1, east=5)
    with monkeypatch.context() as patch:
        break_writes(patch, TransientError("the bucket is down."))
        assert sent.send(mode=Mode.AUTOMATIC)["failed"] == [FIRST]
    assert sent.send(mode=Mode.AUTOMATIC)["built"] == []
    assert sent.owner.status()["exports"]["export.users"]["failed"] == [FIRST]
    sent.owner.wait(minutes=1)
    assert sent.send(mode=Mode.AUTOMATIC)["built"] == [FIRST]
    with sent.owner.session() as session:
        assert session.failures.all() == {}


def test_damage_in_the_bucket_is_repaired(sent):
    sent.part(1).write_bytes(sent.part(1).read_bytes()[::-1])
    (sent.folder(2) / "_manifest.json").write_text("{")
    assert sent.send()["built"] == [FIRST, SECOND]
    assert sent.load()["built"] == [FIRST, SECOND]


def test_another_environments_folder_is_taken_over_only_by_name_and_force(sent):
    sent.edit_manifest(1, environment="prod")
    (error,) = sent.owner.run(force=True)["errors"]
    assert 'the "prod" environment of owner' in error["message"]
    assert sent.owner.run("export.users", force=True)["errors"] == []
    assert sent.manifest(1)["environment"] == "local"


def test_a_newer_tabflows_manifest_is_never_replaced(sent):
    sent.edit_manifest(1, format=2)
    assert sent.owner.run("export.users", force=True)["errors"][0]["day"] == FIRST
    assert sent.manifest(1)["format"] == 2


def test_rows_of_an_earlier_definition_wait_since_they_may_be_personal(sent):
    sent.owner.write("mart/users.sql", USERS.replace("MAX(email)", "'nobody'"))
    sent.export(columns=["day", "someone"])
    assert sent.send(mode=Mode.AUTOMATIC)["waiting"] == [FIRST, SECOND]
    assert sent.send(outdated=True)["built"] == [FIRST, SECOND]
    assert sent.exported(1)[0]["someone"] == "nobody"


def test_frozen_rows_of_an_earlier_definition_leave_only_by_name_and_force(sent):
    sent.owner.amend("mart.users", freeze_after="1d")
    sent.owner.write("mart/users.sql", USERS.replace("MAX(email)", "'nobody'"))
    sent.export(columns=["day", "someone"])
    report = sent.owner.run(force=True)
    assert report["exports"]["export.users"]["waiting"] == [FIRST, SECOND]
    assert "may hold personal values" in report["warnings"][-1]["message"]
    assert "someone" not in sent.exported(1)[0]
    forced = sent.owner.run("export.users", force=True)
    assert forced["exports"]["export.users"]["built"] == [FIRST, SECOND]


def test_a_frozen_column_that_has_left_before_leaves_again_in_its_new_type(sent):
    columns = "day DATE!, region STRING, users NUMERIC, someone STRING"
    sent.owner.table("mart.users", columns, partition={"column": "day"}, freeze_after="1d")
    with sent.owner.session() as session:
        list(apply_schemas(session, breaking=True))
    assert sent.send()["built"] == [FIRST, SECOND]
    assert repr(sent.exported(1)[0]["users"]) == "Decimal('3.000000000')"


@pytest.mark.parametrize("convert", ["users * 100", "users + 0.25"])
def test_frozen_figures_that_a_migration_alters_do_not_replace_those_delivered(sent, convert):
    delivered = sent.files(1)
    sent.owner.table("mart.users", "day DATE!, region STRING, users NUMERIC, someone STRING")
    settings = {"partition": {"column": "day"}, "columns": {"users": {"convert": convert}}}
    sent.owner.amend("mart.users", freeze_after="1d", **settings)
    with sent.owner.session() as session:
        list(apply_schemas(session, breaking=True))
    assert sent.send()["failed"] == [FIRST, SECOND]
    assert sent.files(1) == delivered


@pytest.fixture
def lost(sent):
    """The receiver has both days, which are frozen, and the owner's tables and state are gone."""
    sent.load()
    sent.owner.amend("mart.users", freeze_after="1d")
    shutil.rmtree(sent.owner.folder / ".tabflow")
    return sent


def restate(domains, day):
    note = Restatement("2026-03-20T12:00:00+00:00", "ann", "refunds")
    domains.owner.run("mart.users", first=day, last=day, restatement=note)


def test_frozen_days_that_are_built_anew_with_the_same_rows_pass_quietly(lost):
    # As another version of Arrow would have written it.
    part = lost.part(2)
    pq.write_table(pq.read_table(part).take([1, 0]), part, compression="gzip")
    data = part.read_bytes()
    listed = {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "md5": None}
    lost.edit_manifest(2, files=[lost.manifest(2)["files"][0] | listed])
    lost.load()
    parts = lost.part(1), lost.part(2)
    report = lost.owner.run()
    assert (
        report["errors"] == report["warnings"] == report["exports"]["export.users"]["built"] == []
    )
    assert (lost.part(1), lost.part(2)) == parts
    assert lost.load()["built"] == []
    with lost.owner.session() as session:
        assert Scheduler(session).tick().launches == []


def test_other_figures_replace_a_frozen_days_delivery_only_once_it_is_restated(lost):
    lost.visit(1, east=9)
    delivered = lost.files(1)
    (error,) = lost.owner.run()["errors"]
    assert f"tabflow restate mart.users --from {FIRST} --to {FIRST}" in error["message"]
    assert lost.owner.run("export.users", force=True)["errors"][0]["day"] == FIRST
    assert lost.files(1) == delivered
    lost.owner.wait(days=1)
    with lost.owner.session() as session:
        assert Scheduler(session).tick().launches == []
        found = status(session)
        assert found.to_json()["exports"]["export.users"]["failed"] == [FIRST]
        assert [entry.cause for entry in found.attention] == [error["message"]]
    restate(lost, FIRST)
    assert lost.send(mode=Mode.AUTOMATIC)["built"] == [FIRST]
    assert [row["users"] for row in lost.exported(1)] == [9]


def test_tables_restored_from_before_a_restatement_do_not_undo_its_delivery(sent, tmp_path):
    sent.owner.amend("mart.users", freeze_after="1d")
    home = sent.owner.folder / ".tabflow"
    restate(sent, FIRST)
    shutil.copytree(home, tmp_path / "backup")
    sent.visit(1, east=9)
    restate(sent, FIRST)
    assert FIRST in sent.send()["built"]
    shutil.rmtree(home)
    shutil.copytree(tmp_path / "backup", home)
    assert sent.send()["failed"] == [FIRST]
    assert [row["users"] for row in sent.exported(1)] == [9]


def test_a_correction_from_before_the_freeze_still_leaves_after_it(sent):
    sent.owner.amend("mart.users", freeze_after="30d")
    sent.visit(1, east=9)
    sent.owner.run("mart.users")
    sent.owner.wait(days=30)
    assert sent.send()["built"] == [FIRST]


def test_a_table_that_is_provisional_over_a_gap_never_leaves(total):
    total.export(table="mart.total", columns=["users"], to="outbox/total/", allow_provisional=True)
    total.owner.run("mart.total")
    with total.owner.session() as session:
        request = Request(("export.users",), force=True)
        state = observe(session, {"export.users": [WHOLE]})
        record = replace(
            state.records["mart.total"][WHOLE], complete=False, lacks=f"mart.users {FIRST}"
        )
        state = replace(state, records={**state.records, "mart.total": {WHOLE: record}})
        plan = make_plan(session.graph, {"export.users": [WHOLE]}, state, request)
    (whole,) = plan.assets["export.users"].partitions
    assert (whole.state, whole.has_work) == ("waiting", False)
    assert f"mart.users {FIRST}" in whole.reason


@pytest.fixture
def total(domains):
    """An unpartitioned export, at a time when the last day has ended but is not complete."""
    owner = domains.owner
    owner.now = datetime(2026, 3, 3, 1, tzinfo=UTC)
    owner.amend("lake.visits", load={"from": "landing/dt={date}/*.csv", "complete_after": "3h"})
    owner.table("mart.sum", "users INT64", "SELECT SUM(u.users) AS users FROM mart.users u")
    owner.table("mart.total", "users INT64", "SELECT users FROM mart.sum")
    domains.export(table="mart.total", columns=["users"], to="outbox/total/")
    domains.visit(1, east=3)
    domains.visit(2, east=2)
    return domains


def test_an_unpartitioned_table_leaves_once_the_days_that_it_reads_are_complete(total):
    report = total.owner.run()
    assert report["exports"]["export.users"]["waiting"] == ["all"]
    assert f"mart.users {SECOND}, which is not complete" in report["warnings"][0]["message"]
    assert not total.shared.exists()
    total.owner.wait(hours=3)
    assert total.send()["built"] == ["all"]


def test_an_unpartitioned_table_may_be_allowed_to_read_provisional_days(total):
    total.export(table="mart.total", columns=["users"], to="outbox/total/", allow_provisional=True)
    assert total.send()["built"] == ["all"]


def test_an_export_is_no_more_current_than_its_table(sent):
    query = sent.owner.folder / "mart/users.sql"
    query.write_text(query.read_text().replace("COUNT(", "2 * COUNT("))
    assert sent.owner.status()["exports"]["export.users"]["outdated"] == [FIRST, SECOND]


def test_a_dry_run_names_the_days_and_writes_nothing(domains):
    domains.visit(1, east=2)
    with domains.owner.session() as session, open_runner(session, Request()) as run:
        plan = dry_run(run).to_json()["plan"]
    assert plan["export.users"]["days"] == {FIRST: "it was never exported"}
    assert not domains.shared.exists()


def test_idle_ticks_read_no_manifest_again_and_a_lost_day_is_noticed(sent, monkeypatch):
    sent.load()
    sent.send()
    monkeypatch.setattr(LocalRoot, "open", lambda _, file: pytest.fail(f"{file.path} was read"))
    for box in (sent.receiver, sent.owner):
        with box.session() as session:
            assert Scheduler(session).tick().launches == []
    shutil.rmtree(sent.folder(1))
    with sent.owner.session() as session:
        (launch,) = Scheduler(session).tick().launches
    assert (launch.work.names, str(launch.work.keys)) == (["export.users"], FIRST)
