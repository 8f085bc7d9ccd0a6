"""The ways to sign in to an API.

A token is encrypted with the one in the project's settings, so whoever can read it could already
have had it. It is kept in the state database and beside the landed files, and survives the loss
of either. A newly configured token has a new place, so it is never overridden by an old one.
"""

import base64
import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus, urlencode

import requests
from cryptography.fernet import Fernet, InvalidToken
from pydantic import SecretStr

from tabflow_assets.assets.extraction.landing import Notes
from tabflow_assets.assets.extraction.sources.http_client import (
    Call,
    Credentials,
    HttpClient,
    Refused,
    Retryable,
    origin,
)
from tabflow_assets.assets.extraction.sources.source import Redactor, SourceDown
from tabflow_assets.assets.extraction.state import Extractions
from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.extract import HttpSource, OAuth

_TOKEN_FORMAT = 1
_RENEW_EARLY = 0.9


class KeptToken:
    def __init__(self, name: str, key: bytes, store: Extractions, notes: Notes) -> None:
        self._name = name
        self._cipher = Fernet(base64.urlsafe_b64encode(key))
        self._store = store
        self._notes = notes
        self._rotations = 0

    def read(self) -> str | None:
        copies = [self._store.sealed_token(self._name), self._notes.find(f"tokens/{self._name}")]
        tokens: list[tuple[int, str]] = []
        for sealed in filter(None, copies):
            with suppress(InvalidToken, ValueError):
                stored = json.loads(self._cipher.decrypt(sealed))
                tokens.append((stored["rotations"], stored["token"]))
        self._rotations, token = max(tokens, default=(0, ""))
        return token or None

    def write(self, token: str) -> None:
        stored = {"format": _TOKEN_FORMAT, "rotations": self._rotations + 1, "token": token}
        sealed = self._cipher.encrypt(json.dumps(stored).encode()).decode()
        self._store.keep_sealed_token(self._name, sealed)
        # One copy is safe already, and landing the day will report the same outage.
        with suppress(TransientError):
            self._notes.write(f"tokens/{self._name}", sealed)


class TokenVault:
    def __init__(self, store: Extractions, notes: Notes) -> None:
        self._store = store
        self._notes = notes

    @contextmanager
    def holding(self, client_id: str, configured: str) -> Iterator[KeptToken]:
        """The successor of a configured token, for this process alone."""
        derived = hashlib.sha512(f"tabflow\n{client_id}\n{configured}".encode()).digest()
        name = derived[32:48].hex()
        with self._store.token_lock(name):
            yield KeptToken(name, derived[:32], self._store, self._notes)


def credentials_for(
    settings: HttpSource, client: HttpClient, vault: TokenVault, redactor: Redactor
) -> Credentials:
    if settings.oauth:
        return _OAuthCredentials(settings.oauth, client, vault, redactor)
    if settings.token is not None:
        return _Fixed(f"Bearer {_revealed(settings.token, redactor)}")
    if settings.username is not None:
        name, password = (_revealed(s, redactor) for s in (settings.username, settings.password))
        return _Fixed(_basic(name, password, redactor))
    return _Fixed(None)


def _revealed(secret: SecretStr | None, redactor: Redactor) -> str:
    text = "" if secret is None else secret.get_secret_value().strip()
    redactor.add(text)
    return text


def _basic(name: str, password: str, redactor: Redactor) -> str:
    encoded = base64.b64encode(f"{name}:{password}".encode()).decode()
    redactor.add(encoded)
    return f"Basic {encoded}"


@dataclass(frozen=True, repr=False)
class _Fixed:
    header: str | None

    def authorization(self) -> str | None:
        return self.header

    def renew(self) -> bool:
        return False


class _OAuthCredentials:
    def __init__(
        self, settings: OAuth, client: HttpClient, vault: TokenVault, redactor: Redactor
    ) -> None:
        self._settings = settings
        self._client = client
        self._vault = vault
        self._redactor = redactor
        self._url = settings.token_url.get_secret_value()
        self._access_token = ""
        self._expires = 0.0

    def authorization(self) -> str:
        if time.monotonic() >= self._expires:
            grant = self._new_grant()
            self._access_token = str(grant["access_token"])
            self._redactor.add(self._access_token)
            self._expires = float("inf")
            with suppress(KeyError, TypeError, ValueError):
                self._expires = time.monotonic() + float(grant["expires_in"]) * _RENEW_EARLY
        return f"Bearer {self._access_token}"

    def renew(self) -> bool:
        self._expires = 0.0
        return True

    def _new_grant(self) -> dict[str, Any]:
        if self._settings.refresh_token is None:
            return self._ask({"grant_type": "client_credentials"})
        configured = _revealed(self._settings.refresh_token, self._redactor)
        # Under a lock: a provider that rotates tokens may revoke them all if one is used twice.
        with self._vault.holding(self._settings.client_id, configured) as kept:
            current = kept.read() or configured
            self._redactor.add(current)
            grant = self._ask({"grant_type": "refresh_token", "refresh_token": current})
            if (rotated := grant.get("refresh_token")) and rotated != current:
                self._redactor.add(str(rotated))
                kept.write(str(rotated))
        return grant

    def _ask(self, form: dict[str, str]) -> dict[str, Any]:
        oauth = self._settings
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "Accept": "application/json",
        }
        secret = _revealed(oauth.client_secret, self._redactor)
        if oauth.client_auth == "basic":
            pair = quote_plus(oauth.client_id), quote_plus(secret)
            headers["Authorization"] = _basic(*pair, self._redactor)
        else:
            form |= {"client_id": oauth.client_id, "client_secret": secret}
        form["scope"] = oauth.scope or ""
        body = urlencode({key: value for key, value in form.items() if value}).encode()
        try:
            return self._client.send(Call(self._url, headers, body), self._read_grant)
        except Refused as refusal:
            raise SourceDown(
                f"No access token was issued: {refusal} Check client_id and client_secret. "
                "If the refresh token has expired or was revoked, set a new one."
            ) from None

    def _read_grant(self, reply: requests.Response) -> dict[str, Any]:
        try:
            grant = json.loads(reply.content)
        except ValueError:
            raise Retryable("sent a token reply that is not JSON.", down=True) from None
        if not isinstance(grant, dict) or not grant.get("access_token"):
            said = self._redactor.excerpt(grant.get("error", "")) if isinstance(grant, dict) else ""
            raise Refused(400, f"{origin(self._url)} sent no access_token ({said or 'no reason'}).")
        return grant
