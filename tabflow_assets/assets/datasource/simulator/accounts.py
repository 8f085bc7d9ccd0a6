"""Signing in to the simulator: one user, with a token, a password and a connected app."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from tabflow_assets.assets.datasource.simulator.messages import Refusal

_LONGEST_JWT = 600


@dataclass(frozen=True)
class _Session:
    by_token: bool = False
    scopes: frozenset[str] | None = None
    """None unless a connected app opened it."""


@dataclass
class Accounts:
    site: str = ""
    user: str = "tabflow"
    """Also the token's name, and the connected app's client id and secret id."""
    secret: str = field(default_factory=lambda: secrets.token_hex(24))
    administrator: bool = True
    withheld_scopes: frozenset[str] = frozenset()
    _sessions: dict[str, _Session] = field(default_factory=dict)
    _used_jwts: set[str] = field(default_factory=set)

    def sign_in(self, credentials: Mapping[str, str], site: str) -> str:
        if site != self.site:
            raise Refusal("401001", "The site does not exist.")
        token_pair = [credentials.get(f"personalAccessToken{key}") for key in ("Name", "Secret")]
        if "jwt" in credentials:
            session = _Session(scopes=self._scopes(credentials["jwt"]) - self.withheld_scopes)
        elif token_pair == [self.user, self.secret]:
            self._sessions = {key: s for key, s in self._sessions.items() if not s.by_token}
            session = _Session(by_token=True)
        elif [credentials.get("name"), credentials.get("password")] == [self.user, self.secret]:
            session = _Session()
        else:
            raise Refusal("401001", "The credentials are not valid.")
        token = secrets.token_urlsafe(24)
        self._sessions[token] = session
        return token

    def authorise(self, token: str | None, scope: str) -> None:
        session = self._sessions.get(token or "")
        if session is None or (session.scopes is not None and scope not in session.scopes):
            raise Refusal("401002", "Invalid authentication credentials were provided.")

    def end_sessions(self) -> None:
        self._sessions = {}

    def _scopes(self, token: str) -> frozenset[str]:
        import jwt

        try:
            header = jwt.get_unverified_header(token)
            required = ["exp", "jti", "scp"]
            claims = jwt.decode(
                token,
                self.secret,
                ["HS256"],
                {"require": required},
                audience="tableau",
                issuer=self.user,
                subject=self.user,
            )
        except jwt.PyJWTError as error:
            raise Refusal("401001", f"The JWT is not valid: {error}.") from None
        known_key = header.get("kid") == header.get("iss") == self.user
        short_lived = claims["exp"] <= time.time() + _LONGEST_JWT
        if not known_key or not short_lived or claims["jti"] in self._used_jwts:
            raise Refusal("401001", "The JWT is not valid.")
        self._used_jwts.add(claims["jti"])
        return frozenset(claims["scp"])
