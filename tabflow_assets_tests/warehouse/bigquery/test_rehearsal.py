import re
from pathlib import Path

import pytest

import tabflow_assets
from tabflow_assets.tools.rehearsal import rehearse
from tabflow_assets_tests.servers.google_proxy import refusal


def left_over(site):
    datasets = [each.dataset_id for each in site.client.list_datasets()]
    return [name for name in datasets if "rehearsal" in name] + list(site.bucket.list_blobs())


def test_a_rehearsal_sends_every_kind_of_job_and_leaves_nothing(site):
    with site.session() as session, rehearse(session) as findings:
        found = list(findings)

    assert [finding for finding in found if finding.level == "error"] == []
    source = "".join(f.read_text() for f in Path(tabflow_assets.__file__).parent.rglob("*.py"))
    steps = set(re.findall(r'\.query\(\s*"([a-z]+)",', source))
    assert steps - {request.step for request in site.proxy.requests} == set()
    assert left_over(site) == []


def test_its_report_names_nobody_and_ctrl_c_leaves_nothing(site):
    message = "ann@acme.example may not run jobs in acme-data: bigquery.jobs.create"
    site.proxy.intercept = lambda r: refusal(403, "accessDenied", message) if r.job else None

    def until_the_first_error():
        with site.session() as session, rehearse(session) as findings:
            error = next(finding for finding in findings if finding.level == "error")
            assert "ACCOUNT may not run jobs in PROJECT" in error.message
            assert left_over(site)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        until_the_first_error()

    assert left_over(site) == []
