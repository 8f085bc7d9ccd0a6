import pytest

from tabflow_assets_tests.assets.export.domains import USERS, Domains

BAD_CAST = "CAST(email AS INT64)"
VALUES = {
    "STRING": "''",
    "BYTES": "b'\\x00\\xff'",
    "INT64": "9223372036854775807",
    "FLOAT64": "0.1",
    "NUMERIC": "NUMERIC '1.000000001'",
    "BOOL": "TRUE",
    "DATE": "DATE '2026-03-01'",
    "DATETIME": "DATETIME '2026-03-01 01:02:03.000004'",
    "TIME": "TIME '01:02:03'",
    "TIMESTAMP": "TIMESTAMP '2026-03-01 01:02:03+09'",
    "JSON": """JSON '{"a":[1]}'""",
}


@pytest.fixture(params=["local", "bigquery"])
def either(request, tmp_path):
    cloud = request.getfixturevalue("google_cloud") if request.param == "bigquery" else None
    return Domains(tmp_path, cloud)


def test_an_unpartitioned_table_of_every_type_arrives_unchanged(either):
    fields = [{"name": kind.lower() + "_", "type": kind} for kind in VALUES]
    fields.append({"name": "order", "type": "RECORD", "mode": "REPEATED", "fields": fields[:1]})
    values = ", ".join(f"{value} AS {kind.lower()}_" for kind, value in VALUES.items())
    either.owner.table(
        "mart.every", fields, f"SELECT {values}, [STRUCT('x' AS string_)] AS `order`"
    )
    names = [field["name"] for field in fields]
    either.export(table="mart.every", columns=names, min_group=None, to="outbox/users")
    either.receive(fields, None, **{"from": "inbox/users/"})
    assert either.owner.run("export.users")["exports"]["export.users"]["built"] == ["all"]
    assert either.receiver.run()["errors"] == []
    assert either.receiver.rows("lake.users") == either.owner.rows("mart.every") != []


@pytest.mark.parametrize(
    ("either", "value"),
    [("local", "LENGTH(ERROR(email))"), ("local", BAD_CAST), ("bigquery", BAD_CAST)],
    indirect=["either"],
)
def test_a_query_that_fails_on_a_personal_value_does_not_quote_it(either, value):
    either.owner.write("mart/users.sql", USERS.replace("DISTINCT email", value))
    either.visit(1, east=1)
    (error,) = either.owner.run("mart.users")["errors"]
    assert "mart/users.sql" in error["message"]
    assert "east0" not in error["message"]


@pytest.mark.thorough
def test_a_frozen_day_that_was_dropped_and_built_anew_keeps_its_delivered_figures(either):
    either.owner.amend("mart.users", freeze_after="1d")
    either.visit(1, east=3)
    either.visit(2, east=2)
    either.send()
    with either.owner.session() as session:
        session.warehouse.drop("mart.users")
    either.visit(1, east=9)
    report = either.send()
    assert (report["built"], report["failed"]) == ([], ["2026-03-01"])
    assert [row["users"] for row in either.exported(1)] == [3]


def test_a_correction_is_followed_through_a_bucket(tmp_path, google_cloud):
    domains = Domains(tmp_path, google_cloud)
    for box in (domains.owner, domains.receiver):
        box.configure(bigquery=None)
    for users in (3, 5):
        domains.visit(1, east=users, west=1)
        assert domains.send()["built"] == domains.load()["built"] == ["2026-03-01"]
        assert domains.received() == [(1, "east", users)]
        assert len(domains.files(1)) == 2


def test_a_fixed_error_text_is_shown_although_the_query_reads_personal_values(domains):
    domains.owner.write(
        "mart/users.sql", USERS.replace("MAX(email)", "MAX(IF(email = '', '', ERROR('no way')))")
    )
    domains.visit(1, east=1)
    assert "no way" in domains.owner.run("mart.users")["errors"][0]["message"]
