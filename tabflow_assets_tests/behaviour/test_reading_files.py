"""The settings for reading files, in a whole project."""

import pytest

from tabflow_assets.core.errors import InvalidProject


def test_a_path_in_the_project_is_read_and_followed_in_every_environment(anywhere):
    anywhere.table("lake.plans", "id INT64", load={"from": "./*.csv"})
    anywhere.write("plans.csv", "id\n1\n")
    anywhere.run()
    anywhere.write("plans.csv", "id\n2\n")
    anywhere.run()
    assert anywhere.rows("lake.plans") == [(2,)]


def test_bigquery_never_loads_past_a_setting_for_reading(anywhere):
    settings = {"null_values": {"b": ["NA"]}, "date_format": "%Q", "comment": "#"}
    load = {"from": "landing/t/*", **settings}
    always = {"direct_load": "always"}
    anywhere.table("lake.t", "a STRING, b STRING, t TIMESTAMP", load=load, bigquery=always)
    anywhere.deliver("t/a.json", '{"a": "NA", "b": "NA", "t": 1000}\n')
    anywhere.run()
    assert anywhere.rows("lake.t") == [("NA", None, "1970-01-01T00:00:01Z")]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"load": {"from": "./../a.csv"}}, "must be a storage root"),
        (
            {"load": {"from": "./a.json"}, "extract": {"http": {"url": "http://127.0.0.1"}}},
            "Name a",
        ),
        ({"load": {"from": "./a", "format": "lines"}}, "one STRING column"),
        ({"load": {"from": "./a", "null_values": {"idd": ["NA"]}}}, 'Did you mean "id"'),
        ({"load": {"from": "./a", "null_values": {"id": {"a": 1}}}}, "by column"),
        ({"load": {"from": "./a", "totals_row": ["Total"]}}, "the label of the totals"),
    ],
)
def test_settings_that_cannot_work_are_refused_with_one_message(sandbox, settings, said):
    sandbox.table("lake.t", "id INT64", **settings)
    with pytest.raises(InvalidProject) as raised:
        sandbox.load()
    (problem,) = raised.value.problems
    assert said in str(problem)


def test_a_project_file_that_is_not_utf8_is_refused(sandbox):
    sandbox.write("lake/t.yaml", "load: {from: ./a.csv}".encode("utf-16"))
    with pytest.raises(InvalidProject, match="Save the file as UTF-8"):
        sandbox.load()
