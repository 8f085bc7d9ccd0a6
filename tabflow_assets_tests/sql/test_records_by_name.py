"""A RECORD's fields reach the declared ones of the same name, in whatever order they come."""

import pytest


def record(name, *fields, mode="NULLABLE"):
    listed = [{"name": f, "type": "STRING"} if isinstance(f, str) else f for f in fields]
    return {"name": name, "type": "RECORD", "mode": mode, "fields": listed}


PERSON = record("person", "given", "family", record("home", "city", "street"))
TRIPS = record("trips", "origin", "goal", mode="REPEATED")


def test_fields_in_another_order_are_matched_by_name(anywhere):
    sql = """SELECT id,
      IF(id = 1, STRUCT(STRUCT('High St' AS street, 'Leeds' AS city) AS home, 'Doe' AS FAMILY,
                        'Jo' AS given), NULL) AS person,
      [STRUCT('LHR' AS goal, 'HND' AS origin), STRUCT('JFK' AS goal, 'LHR' AS origin)] AS trips
    FROM UNNEST([1, 2]) AS id"""
    anywhere.table("mart.t", [{"name": "id", "type": "INT64"}, PERSON, TRIPS], sql)

    assert anywhere.run()["errors"] == []

    person = {"given": "Jo", "family": "Doe", "home": {"city": "Leeds", "street": "High St"}}
    trips = [{"origin": "HND", "goal": "LHR"}, {"origin": "LHR", "goal": "JFK"}]
    assert anywhere.rows("mart.t") == [(1, person, trips), (2, None, trips)]


def test_an_unchecked_query_is_matched_by_name_too(sandbox):
    sql = "SELECT [STRUCT('LHR' AS goal, 'HND' AS origin)] AS trips FROM UNNEST([ARRAY_MAX([1])])"
    sandbox.table("mart.t", [TRIPS], sql, allow_unchecked_sql=True)

    assert sandbox.run()["errors"] == []
    assert sandbox.rows("mart.t") == [([{"origin": "HND", "goal": "LHR"}],)]


@pytest.mark.parametrize("fields", ["'a' AS goal, 'b' AS start", "'a' AS goal, 'b'"])
def test_a_field_that_would_land_in_another_is_refused_and_no_cast_is_advised(sandbox, fields):
    sandbox.table("mart.t", [TRIPS], f"SELECT [STRUCT({fields})] AS trips")

    with pytest.raises(Exception, match="Give each field the name") as raised:
        sandbox.load()

    assert "CAST" not in str(raised.value)
