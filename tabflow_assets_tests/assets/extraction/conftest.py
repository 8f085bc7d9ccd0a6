import json
import time

import pytest

from tabflow_assets.assets.extraction.landing import Notes
from tabflow_assets.assets.extraction.sources.api import ApiSource
from tabflow_assets.assets.extraction.sources.auth import TokenVault
from tabflow_assets.assets.extraction.state import Extractions
from tabflow_assets.state.sqlite import SqliteState
from tabflow_assets.storage.local import LocalRoot
from tabflow_assets_tests.assets.extraction.tables import DAY, lake_table
from tabflow_assets_tests.servers.api import api_server


@pytest.fixture
def api():
    with api_server() as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    """Each pause that was asked for. None is waited out."""
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


@pytest.fixture
def fetch(api, tmp_path, pauses):
    """Fetches a day from the API as a new process would, and gives its records or its bytes."""

    def fetch(personal=(), raw=False, columns=None, **settings):
        settings = {"url": f"{api.url}/ads", "records": "data", **settings}
        table = lake_table({"http": settings}, columns=columns, personal=frozenset(personal))
        state, target = SqliteState(tmp_path / "state/state.db"), tmp_path / "day.jsonl"
        vault = TokenVault(Extractions(state), Notes(LocalRoot("landing", tmp_path / "landing")))
        try:
            ApiSource(table.settings.extract.http, table, vault).fetch(DAY, target)
        finally:
            state.close()
        landed = target.read_bytes()
        return landed if raw else [json.loads(line) for line in landed.splitlines()]

    return fetch
