import logging
import ssl
import stat
from contextlib import closing
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, refusal
from tabflow_assets.assets.datasource.simulator.server import serve
from tabflow_assets.assets.datasource.simulator.site import Site
from tabflow_assets.state.sqlite import SqliteState
from tabflow_assets_tests.assets.datasource.bench import Bench, statuses

WAYS = ["token", "password", "connected app"]
WRONG = "wrong-<secret>&" + "x" * 32


def sign_in_by(bench, way, secret=None):
    user, secret = bench.api.accounts.user, secret or bench.api.accounts.secret
    app = {"client_id": user, "secret_id": user, "secret_value": secret, "username": user}
    bench.settings.update(token_name=None, token_secret=None)
    bench.settings.update(
        {
            "token": {"token_name": user, "token_secret": secret},
            "password": {"username": user, "password": secret},
            "connected app": {"connected_app": app},
        }[way]
    )


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_signing_in_works_and_is_renewed_when_the_session_ends(bench, way):
    bench.api.accounts.site = "acme"
    sign_in_by(bench, way)
    bench.settings["quality_warnings"] = True
    bench.publish("sales", {"verify": {"field": "Day", "column": "day"}})
    bench.faults.next("read_job", InjectedFault(ends_sessions=True))
    outcome = bench.refresh_one()
    assert (outcome.status, outcome.attempts, outcome.warnings) == ("refreshed", 1, ())
    assert len(bench.visits("sign_in")) == 2


@pytest.mark.parametrize("way", WAYS)
def test_a_wrong_secret_is_tried_once_even_with_a_session_stored(bench, way):
    bench.publish_many(3, seconds=0)
    sign_in_by(bench, way)
    bench.refresh("d0")
    sign_in_by(bench, way, WRONG)
    outcomes = bench.refresh()
    assert statuses(outcomes) == {"failed"}
    assert all("401001" in o.message and "tabflow.yaml" in o.message for o in outcomes.values())
    assert len(bench.visits("sign_in")) == 2


def test_runs_share_one_session_and_threads_renew_it_once(bench):
    bench.publish_many(4, seconds=0.2)
    bench.refresh("d0")
    bench.faults.next("read_job", InjectedFault(ends_sessions=True))
    assert statuses(bench.refresh()) == {"refreshed"}
    assert len(bench.visits("sign_in")) == 2


def test_a_session_that_ends_twice_is_not_taken_for_a_missing_scope(bench):
    bench.publish("sales")
    bench.faults.next("read_job", *[InjectedFault(ends_sessions=True)] * 2)
    outcome = bench.refresh_one()
    assert (outcome.status, outcome.attempts) == ("refreshed", 1)
    assert len(bench.visits("sign_in")) == 3


def test_a_missing_scope_is_reported_after_one_more_sign_in(bench):
    sign_in_by(bench, "connected app")
    bench.settings["max_concurrent"] = 1
    bench.api.accounts.withheld_scopes = frozenset({"tableau:jobs:read"})
    bench.publish_many(3)
    outcomes = bench.refresh()
    assert all("could not read a job" in o.message for o in outcomes.values())
    assert (len(bench.visits("sign_in")), len(bench.jobs)) == (2, 1)


def test_a_secret_that_the_server_echoes_reaches_no_message_log_or_file(bench, caplog):
    caplog.set_level(logging.DEBUG)
    secret = bench.api.accounts.secret
    bench.settings["max_attempts"] = 2
    bench.publish("sales", failures=[f"Bad login {secret}"] * 2)
    bench.faults.next("sign_in", InjectedFault(refusal("401001", f"{secret} is wrong")))
    said = repr([bench.refresh(), bench.refresh(), bench.events]) + caplog.text
    assert "*** is wrong" in said
    assert "Bad login ***" in said
    assert secret not in said
    for file in bench.folder.glob("state.db*"):
        assert secret.encode() not in file.read_bytes()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


def self_signed(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Private CA")])
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key")
    return context


@pytest.mark.parametrize(
    ("ca_file", "words"),
    [("ca.pem", ": refreshed"), (None, "is not trusted"), ("absent.pem", "absent.pem is missing")],
)
def test_a_private_ca_is_trusted_only_when_it_is_named(tmp_path, ca_file, words):
    with (
        serve(Site(), self_signed(tmp_path)) as simulator,
        closing(SqliteState(tmp_path / "state.db")) as state,
    ):
        bench = Bench(simulator, state, tmp_path)
        bench.settings["ca_file"] = ca_file
        bench.publish("sales")
        assert words in bench.refresh_one().message
