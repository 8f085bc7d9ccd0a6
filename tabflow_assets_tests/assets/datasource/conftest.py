from contextlib import closing

import pytest

from tabflow_assets.assets.datasource.policy import Policy
from tabflow_assets.assets.datasource.simulator.server import serve
from tabflow_assets.assets.datasource.simulator.site import Site
from tabflow_assets.state.sqlite import SqliteState
from tabflow_assets_tests.assets.datasource.bench import Bench
from tabflow_assets_tests.state.conftest import connect, opening, state  # noqa: F401


@pytest.fixture
def bench(tmp_path):
    with serve(Site()) as simulator, closing(SqliteState(tmp_path / "state.db")) as store:
        yield Bench(simulator, store, tmp_path)


@pytest.fixture
def little_patience(monkeypatch):
    """Shortens the least time for which an outage is sat out, which no setting does."""
    monkeypatch.setattr(Policy, "patience", 0.3)
    monkeypatch.setattr(Policy, "stops_resending", lambda _, tries, seconds: tries >= 3)
