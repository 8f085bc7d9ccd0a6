import pytest

from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.core.export import export_named_by
from tabflow_assets.project.domains import check_domains
from tabflow_assets.tools.doctor import diagnose_handoffs
from tabflow_assets_tests.assets.export.domains import COLUMNS, DAYS, EXPORT


def faults(box):
    with pytest.raises(InvalidProject) as refusal:
        box.load()
    return str(refusal.value)


def together(domains):
    return check_domains([domains.owner.load(), domains.receiver.load()])


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (
            {"columns": ["day", "SOMEONE"]},
            'line 4: "someone" is personal, so it cannot leave: '
            "lake.visits.email -> mart.users.someone.",
        ),
        ({"table": "mart.user"}, 'Did you mean "mart.users"?'),
        ({"columns": ["regoin"]}, 'Did you mean "region"?'),
        ({"columns": ["day", "Day"]}, "listed twice"),
        ({"min_group": {"column": "region", "at_least": 2}}, '"region" is STRING'),
        ({"min_group": {"column": "people", "at_least": 2}}, '"people" is not a column'),
        ({"to": "outbox/users/"}, "needs {date}"),
        ({"to": "outbx/{date}/"}, 'Did you mean "outbox"?'),
        ({"to": "outbox/../{date}/"}, '"outbox/../{date}/" must be'),
        ({"to": "outbox/{date}/a.parquet"}, "one folder"),
        ({"to": "gs://bucket/{date}/"}, "name the bucket under `storage`"),
    ],
)
def test_a_faulty_export_is_refused_with_its_place(domains, change, fault):
    domains.export(**change)
    found = faults(domains.owner)
    assert found.startswith("exports/users.yaml, line ")
    assert fault in found


def test_two_exports_cannot_share_a_folder(domains):
    domains.owner.write("exports/more.yaml", EXPORT | {"to": "outbox/users/dt={date:%Y-%m-%d}"})
    assert "exports/more.yaml writes to the same folder" in faults(domains.owner)


def test_a_python_table_leaves_only_once_its_settings_say_what_is_personal(domains):
    code, days = "def build(inputs, day):\n    pass\n", {"column": "day"}
    domains.owner.table("mart.guess", COLUMNS, python=code, inputs=["lake.visits"], partition=days)
    domains.export(table="mart.guess", columns=["users"])
    assert "`personal: []`" in faults(domains.owner)
    domains.owner.amend("mart.guess", personal=[])
    assert list(domains.owner.load().exports) == ["export.users"]


@pytest.mark.parametrize("load", [{"if_missing": "empty"}, {"wait_for": "_OK"}, {"format": "csv"}])
def test_settings_that_would_overrule_the_manifest_are_refused(domains, load):
    domains.receive(**load)
    assert f"Remove {next(iter(load))}." in faults(domains.receiver)


@pytest.mark.parametrize(
    ("receiver", "fault"),
    [
        ({"columns": "day DATE!, region INT64, users INT64"}, '"region" is exported as STRING'),
        ({"columns": f"{COLUMNS}, age INT64"}, '"age", which is not exported'),
        ({"partition": DAYS | {"timezone": "Asia/Tokyo"}}, "Set partition.timezone to UTC"),
        ({"partition": None, "from": "inbox/users/"}, "only one of them is partitioned"),
    ],
)
def test_a_mismatch_between_projects_is_reported(domains, receiver, fault):
    domains.receive(**receiver)
    (problem,) = together(domains).problems
    assert problem.file.startswith("receiver/lake/users.")
    assert "export.users of owner" in problem.message
    assert fault in problem.message


def test_hand_offs_that_wait_for_each_other_are_a_cycle(domains):
    back = EXPORT | {"table": "lake.users", "to": "inbox/back/dt={date}/"}
    domains.receiver.write("exports/back.yaml", back)
    load = {"from": "outbox/back/dt={date}/", "handoff": True}
    domains.owner.table("lake.back", COLUMNS, load=load, partition=DAYS)
    assert together(domains).problems == []
    domains.export(table="lake.back")
    (problem,) = together(domains).problems
    assert "cycle" in problem.message
    assert "export.back of receiver -> lake.back of owner" in problem.message


def test_a_hand_off_that_no_project_exports_is_a_warning(domains):
    domains.receive(**{"from": "inbox/others/dt={date}/"})
    found = together(domains)
    assert (found.links, found.problems) == ([], [])
    assert "none of these projects exports to" in found.warnings[0].message


def test_validate_reports_the_faults_of_every_project(domains):
    domains.export(columns=["someone"])
    domains.receive(wait_for="_OK")
    told = domains.owner.cli("validate", "--project", ".", "../receiver", exit_code=2).stderr
    assert "owner/exports/users.yaml" in told
    assert "receiver/lake/users.yaml" in told


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("inbox/users/dt={date}/*.parquet", "export.users"),
        ("inbox/members/users/{date:%Y/%m/%d}/", "export.users"),
        ("inbox/users", "export.users"),
        ("inbox/{date}/", None),
    ],
)
def test_the_folder_before_the_day_names_the_export(path, name):
    assert export_named_by(path) == name


def test_doctor_gives_the_least_roles_of_each_side(domains):
    for box, role in ((domains.owner, "objectAdmin"), (domains.receiver, "objectViewer")):
        with box.session() as session:
            (finding,) = diagnose_handoffs(session)
        assert finding.message.startswith(f"This side needs roles/storage.{role} on")


def test_a_personal_field_keeps_its_whole_column_from_leaving(domains):
    fields = [{"name": "who", "type": "RECORD", "fields": [{"name": "email", "type": "STRING"}]}]
    domains.owner.table(
        "lake.people", fields, load={"from": "landing/p.json"}, personal="who.email"
    )
    domains.export(table="lake.people", columns=["who"], min_group=None, to="outbox/people/")
    assert faults(domains.owner).endswith("lake.people.who. Leave it out, or export a count of it.")
