import json
import os
from urllib.parse import urlsplit

import pytest
import requests
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth.transport.requests import Request

from tabflow_assets.core.bigquery import BigQuerySettings
from tabflow_assets.core.errors import TransientError
from tabflow_assets.storage.google_credentials import google_credentials, sign_in_advice
from tabflow_assets.storage.google_service import GoogleService
from tabflow_assets_tests.servers.google_proxy import proxy_to, refusal

ROBOT = "robot@acme-data.iam.gserviceaccount.com"


@pytest.fixture(autouse=True)
def no_default_credentials(monkeypatch, tmp_path):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path / "gcloud"))


@pytest.fixture
def tokens(tmp_path):
    """A token server, and a key.json that names it."""

    def issue(request):
        if request.path.endswith(":generateAccessToken"):
            return 200, {"accessToken": "robot-token", "expireTime": "2999-01-01T00:00:00Z"}
        return 200, {"access_token": "own-token", "expires_in": 3600}

    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with proxy_to(None) as server:
        server.intercept = issue
        key = {"type": "service_account", "client_email": "me@acme-data.iam.gserviceaccount.com"}
        key |= {"private_key": pem.decode(), "token_uri": f"{server.url}/token"}
        (tmp_path / "key.json").write_text(json.dumps(key))
        yield server


def token(server, folder, **given):
    """Signs in, with every request sent to our own server whatever host it names."""

    class Redirected(requests.Session):
        def request(self, method, url, **options):
            return super().request(method, server.url + urlsplit(url).path, **options)

    settings = BigQuerySettings(project="acme-data", **given)
    credentials = google_credentials(settings, folder)
    service = GoogleService("BigQuery", "", sign_in_advice(settings))
    service.call(lambda timeout: credentials.refresh(Request(Redirected())))
    return credentials.token


def test_a_key_file_signs_in_without_changing_the_process(tokens, tmp_path):
    before = dict(os.environ)

    assert token(tokens, tmp_path, credentials="key.json") == "own-token"
    assert os.environ == before


def test_default_credentials_can_impersonate_an_account(tokens, tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))

    assert token(tokens, tmp_path, impersonate=ROBOT) == "robot-token"
    assert ROBOT in tokens.requests[-1].path


def test_a_refused_impersonation_names_the_role(tokens, tmp_path):
    issue = tokens.intercept
    tokens.intercept = lambda r: refusal(403, "forbidden") if ROBOT in r.path else issue(r)

    with pytest.raises(TransientError, match=r"roles/iam\.serviceAccountTokenCreator"):
        token(tokens, tmp_path, credentials="key.json", impersonate=ROBOT)


def test_missing_credentials_say_what_to_set(tmp_path):
    with pytest.raises(TransientError, match=r"application-default login.*bigquery\.credentials"):
        google_credentials(None, tmp_path)


@pytest.mark.parametrize("content", [None, "s3cret", '["s3cret"]', '{"private_key": "s3cret"}'])
def test_a_bad_key_file_is_named_and_never_quoted(tmp_path, content):
    if content:
        (tmp_path / "key.json").write_text(content)

    with pytest.raises(TransientError, match=r"key\.json") as failure:
        google_credentials(BigQuerySettings(project="acme", credentials="key.json"), tmp_path)
    assert "s3cret" not in str(failure.value)
