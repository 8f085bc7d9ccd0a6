import pytest
from pydantic import ValidationError

from tabflow_assets.core.bigquery import (
    BigQuerySettings,
    TableId,
    TableOptions,
    format_size,
    parse_size,
)


@pytest.mark.parametrize(
    ("written", "shown"), [("200GB", "200 GB"), ("1.5 tib", "1.5 TB"), (1000, "1000 B")]
)
def test_sizes_are_read_and_shown_in_bigquerys_units(written, shown):
    assert format_size(parse_size(written)) == shown


@pytest.mark.parametrize(
    ("text", "project"),
    [("ga4.events_*", "own"), ("other-1.ga4.events_*", "other-1"), ("a:ga4.events_*", "a")],
)
def test_a_table_may_name_its_project(text, project):
    assert TableId.parse(text, "own") == (project, "ga4", "events_*")


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"project": "acme`; --"}, "not a project id"),
        ({"datasets": {"marts": "reports"}}, 'Did you mean "mart"'),
        ({"datasets": {"mart": "my-reports"}}, "not a dataset name"),
        ({"datasets": {"mart": "tabflow"}}, "that no layer uses"),
        ({"maximum_bytes_billed": "lots"}, "not a size"),
        ({"credentials": '{"private_key": "x"}'}, "not the key itself"),
        ({"endpoint": "localhost:9050"}, "not a URL"),
    ],
)
def test_bad_settings_are_refused(given, complaint):
    with pytest.raises(ValidationError, match=complaint):
        BigQuerySettings(**{"project": "acme"} | given)


@pytest.mark.parametrize("labels", [{"Team": "a"}, {"team": "a b"}, {"tabflow_run": "a"}])
def test_labels_that_bigquery_would_refuse_or_that_are_ours_are_refused(labels):
    with pytest.raises(ValidationError, match=r"label"):
        TableOptions(labels=labels)
