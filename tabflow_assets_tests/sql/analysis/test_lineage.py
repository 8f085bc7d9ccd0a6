import pytest

from tabflow_assets_tests.sql.analysis.tables import check


def origins(sql):
    """Of the column `v`, with those that are only counted in brackets."""
    found = check(sql, "v STRING", None).lineage.columns["v"]
    return " ".join(o.column if o.carries else f"({o.column})" for o in found)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("WITH c AS (SELECT email AS e, os FROM lake.users) SELECT UPPER(e) AS v FROM c", "email"),
        ("SELECT os AS v FROM lake.users WHERE email != '' ORDER BY id", "os"),
        ("SELECT os AS v FROM lake.users UNION ALL SELECT email FROM lake.users", "email os"),
        ("SELECT TO_HEX(SHA256(email)) AS v FROM lake.users", "email"),
        ("SELECT MAX(email) AS v FROM lake.users GROUP BY os", "email"),
        ("SELECT MAX_BY(os, email) AS v FROM lake.users", "email os"),
        ("SELECT IF(email LIKE 'a%', 'a', 'b') AS v FROM lake.users", "email"),
        ("SELECT TO_JSON_STRING(u) AS v FROM (SELECT id, os FROM lake.users) u", "id os"),
        ("SELECT s.b AS v FROM (SELECT STRUCT(email AS a, os AS b) AS s FROM lake.users)", "os"),
        ("SELECT ARRAY_AGG(u ORDER BY id)[OFFSET(0)].os AS v FROM lake.users u", "id os"),
        (
            "SELECT s.a AS v FROM (SELECT STRUCT('' AS a, '' AS b) AS s UNION ALL "
            "SELECT STRUCT(email AS b, os AS a) FROM lake.users)",
            "email",
        ),
        (
            "SELECT * REPLACE (email AS v) FROM (SELECT email, os AS v FROM lake.users)",
            "email",
        ),
        ("SELECT part AS v FROM lake.users, UNNEST(SPLIT(email, '@')) AS part", "email"),
        ("SELECT city AS v FROM (SELECT profile.* FROM lake.users)", "profile"),
        ("SELECT ios AS v FROM lake.users PIVOT(MAX(email) FOR os IN ('ios'))", "email (os)"),
        ("SELECT v FROM lake.users UNPIVOT(v FOR k IN (email, os))", "email os"),
        ("SELECT (SELECT email FROM lake.users u WHERE u.id = a.id) AS v FROM lake.a", "email"),
        (
            "SELECT EXISTS(SELECT 1 FROM UNNEST(tags) t WHERE t = email) AS v FROM lake.users",
            "email tags",
        ),
        ("SELECT ARRAY(SELECT AS STRUCT id, os FROM lake.users) AS v", "id os"),
        (
            "SELECT LAG(email) OVER (PARTITION BY os ORDER BY id) AS v FROM lake.users",
            "email id (os)",
        ),
        ("SELECT id AS v FROM lake.a FULL JOIN lake.users USING (id)", "id id"),
        (
            "CREATE TEMP FUNCTION f(a STRING, b STRING) AS (b); "
            "SELECT f(os, email) AS v FROM lake.users",
            "email",
        ),
        ("SELECT other.scramble(email) AS v FROM lake.users", "email"),
        ("SELECT ARRAY_TRANSFORM(tags, t -> t || email) AS v FROM lake.users", "email tags"),
        ("SELECT HLL_COUNT.INIT(email) AS v FROM lake.users", "email"),
        ("SELECT v FROM ML.PREDICT(MODEL m.m, (SELECT email FROM lake.users))", "email"),
        (
            "WITH RECURSIVE r AS (SELECT os AS v, email AS w, id FROM lake.users "
            "UNION ALL SELECT w, v, id FROM r) SELECT v FROM r",
            "email os",
        ),
        ("SELECT COUNT(DISTINCT email) AS v FROM lake.users", "(email)"),
        (
            "SELECT COUNTIF(email = '') / APPROX_COUNT_DISTINCT(id) AS v FROM lake.users",
            "(email) (id)",
        ),
        ("SELECT COUNT(id) + MAX(id) AS v FROM lake.users", "id"),
        ("SELECT SUM(c) AS v FROM (SELECT COUNT(email) AS c FROM lake.users)", "(email)"),
        ("SELECT COUNT(*) AS v FROM lake.users GROUP BY email", ""),
    ],
)
def test_a_column_is_traced_to_its_origins(sql, expected):
    assert origins(sql) == expected


def test_filters_and_joins_count_as_reads():
    sql = "SELECT os AS v FROM lake.users JOIN lake.a USING (id) WHERE n > 0"
    assert check(sql, "v STRING", None).lineage.reads == (
        ("lake.a", "id"),
        ("lake.a", "n"),
        ("lake.users", "id"),
        ("lake.users", "os"),
    )


def test_a_long_chain_of_shared_ctes_is_followed_once():
    chain = [f"c{i + 1} AS (SELECT x.v || y.v AS v FROM c{i} x, c{i} y)" for i in range(40)]
    sql = f"WITH c0 AS (SELECT email AS v FROM lake.users), {', '.join(chain)} SELECT v FROM c40"
    assert origins(sql) == "email"


def test_lineage_follows_named_arguments_and_long_chains():
    first = "CREATE TEMP FUNCTION first_of(a STRING, b STRING) AS (a);"
    assert origins(f"{first} SELECT first_of(b => os, a => email) AS v FROM lake.users") == "email"
    joined, summed = " || ".join(["email", *["os"] * 350]), " - ".join(["id"] * 350)
    assert origins(f"SELECT {joined} AS v FROM lake.users") == "email os"
    assert origins(f"SELECT CAST({summed} AS STRING) AS v FROM lake.users") == "id"
