import pytest

from tabflow_assets_tests.assets.export.domains import Domains


@pytest.fixture
def domains(tmp_path):
    return Domains(tmp_path)


@pytest.fixture
def sent(domains):
    """Both days have been exported, and nothing has been received."""
    domains.visit(1, east=3, west=1)
    domains.visit(2, east=2, west=4)
    assert domains.send()["built"] == ["2026-03-01", "2026-03-02"]
    return domains
