"""Signs in to a site, and shares the session between threads and processes.

For the same reason nobody signs out.
"""

import hashlib
import re
import ssl
import threading
import time
import uuid
import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import requests
import tableauserverclient as tsc
from tableauserverclient.models.tableau_auth import Credentials as SignInRequest

from tabflow_assets.assets.datasource.policy import Policy
from tabflow_assets.assets.datasource.state import SiteMemory
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.replies import error_in
from tabflow_assets.core.tableau import ConnectedApp, TableauSettings
from tabflow_assets.state.database import StateStore

_SCOPES = ("content:read", "tasks:read", "tasks:run", "jobs:read", "jobs:update")
_VERIFY_SCOPES = ("viz_data_service:read",)
_WARNING_SCOPES = ("labels:read", "labels:create", "labels:update", "labels:delete")
# Tableau allows ten minutes. Half leaves room for either clock to be wrong.
_JWT_SECONDS = 300
_VERSION_WITH_SERVER_INFO = "2.4"
_VERSION_WITH_TOKENS = "3.6"
_LONGEST_TIMEOUT = 120.0
_NOTICE_OF_EXPIRY = timedelta(days=14)


class TableauCredentials:
    def __init__(self, settings: TableauSettings, *, verifies: bool) -> None:
        self._settings = settings
        app = settings.connected_app
        secret = app.secret_value if app else settings.token_secret or settings.password
        self._secret = secret.get_secret_value() if secret else ""
        self._user = app.username if app else settings.token_name or settings.username or ""
        self._hidden = {self._secret, escape(self._secret, {'"': "&quot;"})}
        self._scopes = [
            *_SCOPES,
            *(_VERIFY_SCOPES if verifies else ()),
            *(_WARNING_SCOPES if settings.quality_warnings else ()),
        ]

    @cached_property
    def fingerprint(self) -> str:
        """Tells whether a stored session was opened with these very credentials."""
        settings = self._settings
        scopes = self._scopes if settings.connected_app else []
        salt = repr((settings.server, settings.site, self._user, scopes)).encode()
        return hashlib.scrypt(self._secret.encode(), salt=salt, n=2**12, r=8, p=1).hex()

    @property
    def advice(self) -> str:
        if self._settings.connected_app:
            keys, more = "`connected_app`", ", and that the app is enabled"
        elif self._settings.token_name:
            keys, more = "`token_name`, `token_secret`", ", and that the token has not expired"
        else:
            keys, more = "`username`, `password`", ""
        return f"Check {keys} and `site` in tabflow.yaml{more}"

    def request(self) -> SignInRequest:
        site = self._settings.site
        if app := self._settings.connected_app:
            return tsc.JWTAuth(self._new_jwt(app), site_id=site)
        if self._settings.token_name:
            return tsc.PersonalAccessTokenAuth(self._user, self._secret, site_id=site)
        return tsc.TableauAuth(self._user, self._secret, site_id=site)

    def also_hide(self, secrets: Iterable[str]) -> None:
        self._hidden = self._hidden.union(secrets)

    def hide(self, text: str) -> str:
        for secret in sorted(self._hidden, key=len, reverse=True):
            # Blanking a very short secret would give it away, by the holes in ordinary words.
            if len(secret) >= 4:
                text = text.replace(secret, "***")
        return text

    def _new_jwt(self, app: ConnectedApp) -> str:
        import jwt

        claims = {
            "iss": app.client_id,
            "sub": app.username,
            "aud": "tableau",
            "jti": str(uuid.uuid4()),
            "exp": int(time.time()) + _JWT_SECONDS,
            "scp": [f"tableau:{scope}" for scope in self._scopes],
        }
        headers = {"kid": app.secret_id, "iss": app.client_id}
        # Tableau chooses the secret, so a warning about its length helps nobody.
        with warnings.catch_warnings(action="ignore"):
            token = jwt.encode(claims, self._secret, algorithm="HS256", headers=headers)
        self.also_hide([token])
        return token


@dataclass(frozen=True, repr=False)
class _Stored:
    fingerprint: str
    api_version: str
    site_id: str
    user_id: str
    token: str
    secret_expires_at: float | None = None


class SharedSession:
    def __init__(
        self,
        settings: TableauSettings,
        credentials: TableauCredentials,
        state: StateStore,
        memory: SiteMemory,
        policy: Policy,
        ca_file: Path | None,
    ) -> None:
        self.credentials = credentials
        self.address = settings.server
        self._state, self._memory = state, memory
        self._ca_file = ca_file
        self._guard = threading.Lock()
        self._token: str | None = None
        self._refusal: errors.SiteUnusable | None = None
        self._timeout = policy.request_timeout
        self._token_name = settings.token_name
        self._secret_expires_at: float | None = None
        self.server = self._new_server()

    def allow_more_time(self) -> None:
        """After a time-out, in case the server is only slow."""
        self._timeout = min(_LONGEST_TIMEOUT, 2 * self._timeout)
        self.server.add_http_options({"timeout": self._timeout})

    def token(self, ended: str | None = None) -> str:
        """Makes `server` ready. Signs in only if nobody has since `ended` stopped working."""
        with self._guard:
            if self._refusal:
                # A wrong secret is tried once: more could lock the account.
                raise self._refusal
            if self._token is None or self._token == ended:
                self._check_ca_file()
                with self._state.lock("tableau-sign-in"):
                    stored = self._stored_unless(ended) or self._sign_in()
                self.credentials.also_hide([stored.token])
                self.server.version = stored.api_version
                # The client has no public way to resume a session.
                self.server._set_auth(stored.site_id, stored.user_id, stored.token)
                self._token, self._secret_expires_at = stored.token, stored.secret_expires_at
            return self._token

    def expiry_notice(self) -> str | None:
        """Once signed in, a warning if the personal access token ends within two weeks."""
        if not (self._token_name and self._secret_expires_at):
            return None
        at = datetime.fromtimestamp(self._secret_expires_at, UTC)
        if at - datetime.now(UTC) > _NOTICE_OF_EXPIRY:
            return None
        return (
            f'the personal access token "{self._token_name}" expires on {at:%Y-%m-%d} (UTC), and '
            "nothing can be refreshed after that. Create a new one, and put it in `token_secret`"
        )

    def ask_api_version(self) -> str:
        """The client's own probe swallows every failure, and then stays at a useless version."""
        server = self._new_server()
        server.version = _VERSION_WITH_SERVER_INFO
        try:
            reply = server.server_info.get_unauthenticated_request(server.server_info.baseurl)
        except (errors.Gone, errors.Forbidden, errors.SessionEnded):
            return _VERSION_WITH_TOKENS
        if not (version := re.search(r"restApiVersion>\s*(\d+\.\d+)", reply.text)):
            raise errors.NoReply(f"{self.address} does not answer as Tableau does")
        return version[1]

    def _stored_unless(self, ended: str | None) -> _Stored | None:
        stored = _Stored(**found) if (found := self._memory.recall("session")) else None
        if stored and stored.fingerprint == self.credentials.fingerprint and stored.token != ended:
            return stored
        return None

    def _sign_in(self) -> _Stored:
        server = self._new_server()
        server.version = self.ask_api_version()
        # The client drops what the reply says of the token's expiry.
        replies: list[str] = []
        server.session.hooks["response"].append(lambda reply, **_: replies.append(reply.text))
        try:
            server.auth.sign_in(self.credentials.request())
        except (errors.Terminal, errors.SessionEnded) as error:
            self._refusal = errors.SiteUnusable(
                f"the sign-in to {self.address} failed: {error}. {self.credentials.advice}",
                error.code,
            )
            raise self._refusal from None
        fingerprint = self.credentials.fingerprint
        ids = (server.site_id, server.user_id)
        stored = _Stored(fingerprint, server.version, *ids, server.auth_token, _expiry(replies))
        self._memory.remember("session", asdict(stored))
        return stored

    def _check_ca_file(self) -> None:
        if self._ca_file:
            try:
                ssl.create_default_context(cafile=self._ca_file)
            except OSError:
                raise errors.SiteUnusable(
                    f"{self._ca_file} is missing, or holds no certificate in PEM form. "
                    "Correct `tableau.ca_file` in tabflow.yaml"
                ) from None

    def _new_server(self) -> tsc.Server:
        options: dict[str, object] = {"timeout": self._timeout}
        if self._ca_file:
            options["verify"] = str(self._ca_file)
        return tsc.Server(self.address, http_options=options, session_factory=self._new_http)

    def _new_http(self) -> requests.Session:
        http = requests.Session()
        # A proxy named in the environment could not reach our loopback, simulator or tunnel.
        http.trust_env = not self.address.startswith("http://127.0.0.1:")
        http.hooks["response"].append(self._raise_our_error)
        return http

    def _raise_our_error(self, reply: requests.Response, **_: Any) -> None:
        if error := error_in(reply, self.credentials.hide):
            raise error


def _expiry(replies: Iterable[str]) -> float | None:
    """Tableau writes days, hours and minutes. What cannot be that is hours, minutes and seconds."""
    if not (found := re.search(r'TimeToExpiration="(\d{1,6}):(\d\d?):(\d\d?)"', "".join(replies))):
        return None
    first, second, third = map(int, found.groups())
    return time.time() + (
        first * 86400 + second * 3600 + third * 60 if second < 24 else first * 3600 + second * 60
    )
