"""Where a `subject` mark gets to, and what `validate` says of the tables that it does not."""

import pytest

from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.project.subjects import trace_subjects

QUERIES = {
    "cast": "SELECT CAST(user_id AS STRING) AS a, n FROM lake.u",
    "joined": "SELECT COALESCE(x.user_id, 0) AS a, y.n FROM lake.u x JOIN lake.u y USING (n)",
    "nested": "SELECT STRUCT(n, user_id AS id) AS r FROM lake.u",
    "unnested": "SELECT r.id AS a, r.n FROM mart.nested",
    "counted": "SELECT COUNT(DISTINCT user_id) AS n FROM lake.u",
    "hashed": "SELECT SHA256(CAST(user_id AS STRING)) AS h FROM lake.u",
    "rehashed": "SELECT h FROM mart.hashed",
    "emails": "SELECT email FROM lake.u",
    "friends": "SELECT MIN(user_id) AS a, ARRAY_AGG(user_id) AS others FROM lake.u GROUP BY n",
}


def test_the_mark_follows_unchanged_values_and_validate_names_the_rest(sandbox):
    settings = {"load": {"from": "landing/u.csv"}, "personal": ["email"], "subject": ["User_Id"]}
    sandbox.table("lake.u", "user_id INT64, email STRING, n INT64", **settings)
    for name, sql in QUERIES.items():
        sandbox.write(f"mart/{name}.sql", sql)
    code = "def build(inputs, day): ..."
    sandbox.table("mart.code", "user_id INT64", python=code, inputs=["mart.cast"])

    def unreached():
        found = [w.message.split() for w in sandbox.load().warnings if "erasure" in w.message]
        return {words[3].removeprefix("mart.").rstrip(":") for words in found}

    project = sandbox.load()
    traced = trace_subjects(project, project.tables.values())
    assert {name: list(own) for name, own in traced.items() if own} == {
        "lake.u": ["user_id"],
        "mart.nested": ["r.id"],
        **{f"mart.{name}": ["a"] for name in ("cast", "joined", "unnested", "friends")},
    }
    assert unreached() == {"hashed", "rehashed", "emails", "friends", "code"}
    sandbox.write("mart/hashed.yaml", {"subject": ["h"]})
    sandbox.write("mart/friends.yaml", {"subject": []})
    sandbox.amend("mart.code", subject="user_id")
    assert unreached() == {"emails"}


@pytest.mark.parametrize(("name", "said"), [("usr", 'Did you mean "user"'), ("ids", "array")])
def test_a_subject_is_one_known_value_for_each_row(sandbox, name, said):
    sandbox.table("lake.u", "user INT64, ids INT64*", load={"from": "landing/u"}, subject=[name])
    with pytest.raises(InvalidProject, match=said):
        sandbox.load()
