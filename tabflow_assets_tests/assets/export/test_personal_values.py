"""Stored days may come from earlier definitions, whose personal values must not get out."""

from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from tabflow_assets.assets.table.migrate import apply_schemas
from tabflow_assets.core.records import Restatement
from tabflow_assets.core.request import Mode
from tabflow_assets_tests.sandbox import key_of

DAY = "2026-03-01"
BY_DAY = {"column": "day"}
ON_DAYS = "WHERE day BETWEEN @start_date AND @end_date"
USERS = "day DATE, email STRING, region STRING"
LABELS = "day DATE, label STRING"
NOTE = Restatement("2026-03-20T12:00:00+00:00", "ann", "clean")
COPY = "def build(inputs, day):\n    return inputs['warehouse.labels']\n"


def users(box, columns=USERS, marks=("email",)):
    days = {**BY_DAY, "start": DAY, "end": "2026-03-02"}
    load = {"from": "landing/{date}/*.csv"}
    box.table("lake.users", columns, load=load, partition=days, personal=[*marks])


def labels(box, source, **settings):
    sql = f"SELECT day, {source} AS label FROM lake.users {ON_DAYS}"
    box.table("warehouse.labels", LABELS, sql, partition=BY_DAY, **settings)


def reader(box, name, of, **settings):
    box.table(name, LABELS, f"SELECT day, label FROM {of} {ON_DAYS}", partition=BY_DAY, **settings)


def chain(box, source="email", marks=("email",), region="east", **settings):
    box.configure(storage={**box.environment["storage"], "outbox": "./outbox"})
    users(box, marks=marks)
    labels(box, source, **settings)
    reader(box, "mart.labels", "warehouse.labels")
    box.deliver(f"{DAY}/a.csv", f"email,region\nann@example.com,{region}\n")
    assert box.run()["errors"] == []


def export(box, table="mart.labels", column="label"):
    settings = {"table": table, "columns": ["day", column], "to": "outbox/out/{date}/"}
    box.write("exports/out.yaml", settings)


def exported(box):
    files = sorted(box.folder.glob("outbox/out/*/*.parquet"))
    return [value for file in files for value in pq.read_table(file).column(1).to_pylist()]


def said(report):
    return " ".join(entry["message"] for entry in report["warnings"] + report["errors"])


def amend_records(box, names, **changes):
    with box.session() as session:
        for table in map(session.project.tables.get, names or session.project.tables):
            records = session.warehouse.records([table])[table.name].values()
            session.warehouse.update_records(
                table, [replace(record, **changes) for record in records]
            )


def forget_notes(box):
    amend_records(box, (), personal=None)


def migrate(box):
    with box.session() as session:
        list(apply_schemas(session, breaking=True))


def restate(box, name):
    box.run(name, first=DAY, last=DAY, restatement=NOTE)


def test_a_frozen_outdated_input_holds_an_export_tables_away_until_it_is_restated(sandbox):
    box = sandbox
    chain(box, freeze_after="1d")
    labels(box, "region", freeze_after="1d")
    reader(box, "mart.far", "mart.labels")
    export(box, "mart.far")
    assert "`tabflow restate warehouse.labels`" in said(box.run())
    assert exported(box) == []
    restate(box, "warehouse.labels")
    box.run()
    assert exported(box) == ["east"]


@pytest.mark.parametrize("history", ["noted", "not noted", "marked later"])
@pytest.mark.parametrize("frozen", ["warehouse.labels", "mart.labels"])
def test_rows_that_came_from_a_personal_column_wait_whatever_was_noted(sandbox, history, frozen):
    chain(sandbox, marks=() if history == "marked later" else ("email",))
    if history == "not noted":
        forget_notes(sandbox)
    users(sandbox)
    labels(sandbox, "region")
    sandbox.amend(frozen, freeze_after="1d")
    reader(sandbox, "mart.far", "mart.labels")
    export(sandbox, "mart.far")
    assert f"`tabflow restate {frozen}`" in said(sandbox.run())
    assert exported(sandbox) == []


def test_an_outdated_input_that_can_be_rebuilt_must_be(sandbox):
    chain(sandbox)
    labels(sandbox, "region")
    export(sandbox)
    report = sandbox.run("export.out", force=True, mode=Mode.AUTOMATIC)
    assert "`tabflow run warehouse.labels --outdated`" in said(report)
    assert exported(sandbox) == []
    sandbox.run()
    assert exported(sandbox) == ["east"]


def test_a_python_table_vouches_only_for_the_marks_of_today(sandbox):
    chain(sandbox, freeze_after="1d")
    labels(sandbox, "region", freeze_after="1d")
    inputs = ["warehouse.labels"]
    sandbox.table("mart.copy", LABELS, python=COPY, inputs=inputs, partition=BY_DAY, personal=[])
    export(sandbox, "mart.copy")
    assert "may hold personal values" in said(sandbox.run())
    assert exported(sandbox) == []


def test_an_input_that_gets_a_clean_note_under_its_old_version_frees_its_readers(sandbox):
    chain(sandbox, region="ann@example.com", freeze_after="1d")
    labels(sandbox, "region", freeze_after="1d")
    export(sandbox)
    with sandbox.session() as session:
        table = session.project.tables["warehouse.labels"]
        (old,) = session.warehouse.records([table])[table.name].values()
        rebuilt = session.personal_values().noted(table, replace(old, definition=table.fingerprint))
        session.warehouse.update_records(table, [rebuilt])
    report = sandbox.run()
    assert report["tables"]["mart.labels"]["built"] == []
    assert report["exports"]["export.out"]["built"] == [DAY]


def test_a_mark_that_is_removed_on_purpose_frees_even_frozen_days(sandbox):
    chain(sandbox, "region", marks=("email", "region"), freeze_after="1d")
    labels(sandbox, "LOWER(region)", freeze_after="1d")
    users(sandbox)
    export(sandbox)
    sandbox.run()
    assert exported(sandbox) == ["east"]


def test_a_mark_that_goes_with_its_query_still_counts(sandbox):
    chain(sandbox, marks=(), freeze_after="1d", personal=["label"])
    labels(sandbox, "region", freeze_after="1d")
    export(sandbox)
    assert "came from warehouse.labels.label" in said(sandbox.run())
    assert exported(sandbox) == []


def test_days_without_notes_leave_where_todays_definitions_built_them(sandbox):
    chain(sandbox, "region")
    forget_notes(sandbox)
    export(sandbox)
    assert said(sandbox.run()) == ""
    assert exported(sandbox) == ["east"]


def test_a_day_without_a_note_that_has_left_holds_neither_itself_nor_a_later_reader(sandbox):
    chain(sandbox, "region", freeze_after="1d")
    sql = (
        "SELECT @partition_date AS day, MIN(label) AS label FROM warehouse.labels "
        "WHERE day BETWEEN DATE_SUB(@partition_date, INTERVAL 1 DAY) AND @partition_date"
    )
    days = {**BY_DAY, "start": DAY}
    sandbox.table("mart.labels", LABELS, sql, partition=days, lookback="1d")
    export(sandbox)
    sandbox.run()
    forget_notes(sandbox)
    labels(sandbox, "LOWER(region)", freeze_after="1d")
    sandbox.deliver("2026-03-02/a.csv", "email,region\nbob@example.com,west\n")
    assert sandbox.run()["exports"]["export.out"]["built"] == ["2026-03-02"]


@pytest.mark.parametrize(
    ("columns", "marks", "how"),
    [
        (f"{USERS}, account STRING", ["email"], {"fill": "LOWER(email)"}),
        ("day DATE, region STRING, account STRING", [], {"fill": "email"}),
        ("day DATE, region STRING, account STRING", [], {"renamed_from": "email"}),
        (
            "day DATE, email STRING, account BYTES",
            ["email"],
            {"renamed_from": "region", "convert": "CAST(email AS BYTES)"},
        ),
    ],
)
def test_a_migration_launders_nothing(sandbox, columns, marks, how):
    launder(sandbox, columns, marks, how)


def test_a_migration_launders_nothing_in_days_without_notes(sandbox):
    launder(sandbox, f"{USERS}, account STRING", ["email"], {"fill": "email"}, noted=False)


def launder(box, columns, marks, how, noted=True):
    box.configure(storage={**box.environment["storage"], "outbox": "./outbox"})
    users(box)
    box.deliver(f"{DAY}/a.csv", "email,region\nann@example.com,east\n")
    box.run()
    if not noted:
        forget_notes(box)
    box.remove(f"{DAY}/a.csv")
    users(box, columns, marks)
    box.amend("lake.users", columns={"account": how})
    migrate(box)
    box.amend("lake.users", columns=None)
    export(box, "lake.users", "account")
    assert "came from lake.users.email" in said(box.run())
    assert exported(box) == []


def test_a_harmless_fill_leaves_and_the_migration_forgets_what_described_the_old_rows(sandbox):
    chain(sandbox)
    amend_records(sandbox, ["lake.users"], content="old", spans={"at": ((1, 2),)})
    sandbox.remove(f"{DAY}/a.csv")
    users(sandbox, f"{USERS}, channel STRING")
    sandbox.amend("lake.users", columns={"channel": {"fill": "'email'"}})
    migrate(sandbox)
    with sandbox.session() as session:
        records = session.warehouse.records([session.project.tables["lake.users"]])
    record = records["lake.users"][key_of(1)]
    assert (record.content, record.spans) == ("", {})
    export(sandbox, "lake.users", "channel")
    sandbox.run()
    assert exported(sandbox) == ["email"]


@pytest.mark.thorough
def test_checks_watches_and_failures_quote_nothing_from_an_outdated_input(anywhere):
    box = anywhere
    chain(box, freeze_after="1d")
    labels(box, "region", freeze_after="1d")
    checks = {"accepted_values": {"label": ["east"]}}
    checks["custom"] = {"any": "SELECT w.label FROM mart.checked, warehouse.labels AS w"}
    watch = {"volume_by": ["label"], "custom": {"any": "SELECT label FROM mart.watched"}}
    reader(box, "mart.checked", "warehouse.labels", checks=checks)
    reader(box, "mart.watched", "warehouse.labels", watch=watch)
    value = "IF(label = '', '', ERROR(label))"
    failing = f"SELECT day, {value} AS label FROM warehouse.labels {ON_DAYS}"
    box.table("mart.failing", LABELS, failing, partition=BY_DAY)
    text = said(box.run())
    for expected in ("is not one of east", "checks.custom.any", "watch.custom.any", "withheld"):
        assert expected in text
    assert "ann@" not in text
    assert not any(b"ann@" in f.read_bytes() for f in box.folder.glob(".tabflow/*/state.db*"))


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("rows.pivot(columns='email', values='region')", "does not declare column number 1"),
        ("pandas.DataFrame({'n': rows.email, 'label': ''})", 'column "n"'),
        ("pandas.DataFrame({'n': 1, 'label': rows.email})", "is not one of east"),
    ],
)
def test_a_python_table_with_personal_inputs_quotes_nothing_it_returns(sandbox, returned, expected):
    chain(sandbox)
    code = "import pandas\ndef build(inputs, day):\n    rows = inputs['lake.users']\n"
    code += f"    return {returned}\n"
    settings = {"personal": [], "checks": {"accepted_values": {"label": ["east"]}}}
    sandbox.table(
        "mart.slip", "n INT64, label STRING", None, code, inputs=["lake.users"], **settings
    )
    text = said(sandbox.run())
    assert expected in text
    assert "ann@" not in text
