import base64
import shutil

import pytest

from tabflow_assets.assets.extraction.sources.source import SourceDown
from tabflow_assets_tests.servers.api import Reply, in_turn


class RotatingProvider:
    """Each refresh token works once, and each access token for two pages."""

    def __init__(self):
        self.issued = self.uses_left = 0

    def __call__(self, asked):
        if asked.path == "/token":
            if asked.form["refresh_token"] != f"refresh-{self.issued}":
                return Reply({"error": "invalid_grant", "sent": asked.form}, 400)
            self.issued, self.uses_left = self.issued + 1, 2
            tokens = {f"{kind}_token": f"{kind}-{self.issued}" for kind in ("access", "refresh")}
            return tokens | {"expires_in": 3600}
        self.uses_left -= 1
        if self.uses_left < 0 or asked.headers["Authorization"] != f"Bearer access-{self.issued}":
            return Reply(status=401)
        page = int(asked.query.get("p", 1))
        return {"data": [{"id": page}] if page <= 3 else []}


@pytest.fixture
def oauth(api):
    api.answer = RotatingProvider()
    return {
        "token_url": f"{api.url}/token",
        "client_id": "app",
        "client_secret": "app-secret",
        "refresh_token": "refresh-0",
    }


def test_a_token_that_expires_between_pages_is_renewed(api, fetch, oauth):
    rows = fetch(oauth=oauth, paging={"by": "page", "param": "p"})
    assert [row["id"] for row in rows] == [1, 2, 3]
    assert api.answer.issued == 2


@pytest.mark.parametrize("lost", ["state", "landing"])
def test_a_rotated_refresh_token_outlives_either_of_its_stores(fetch, oauth, tmp_path, lost):
    fetch(oauth=oauth)
    fetch(oauth=oauth)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"refresh-" not in stored
    shutil.rmtree(tmp_path / lost)
    assert fetch(oauth=oauth) == [{"id": 1}]


def test_a_revoked_token_is_explained_and_a_newly_configured_one_is_used(api, fetch, oauth):
    fetch(oauth=oauth)
    api.answer.issued = 50
    with pytest.raises(SourceDown, match=r"invalid_grant.*set a new one") as error:
        fetch(oauth=oauth)
    assert "refresh-1" not in str(error.value)
    assert "app-secret" not in str(error.value)
    assert fetch(oauth=oauth | {"refresh_token": "refresh-50"}) == [{"id": 1}]


def test_client_credentials_can_be_sent_as_basic_authentication(api, fetch, oauth):
    api.answer = in_turn({"access_token": "granted"}, {"data": []})
    fetch(oauth=oauth | {"refresh_token": None, "client_auth": "basic", "scope": "ads.read"})
    grant, report = api.asked
    assert grant.form == {"grant_type": "client_credentials", "scope": "ads.read"}
    assert base64.b64decode(grant.headers["Authorization"].split()[1]) == b"app:app-secret"
    assert report.headers["Authorization"] == "Bearer granted"


def test_a_name_and_password_are_sent_as_basic_authentication(api, fetch):
    api.answer = in_turn({"data": []})
    fetch(username="ann", password="合言葉")
    assert base64.b64decode(api.asked[0].headers["Authorization"][6:]).decode() == "ann:合言葉"
