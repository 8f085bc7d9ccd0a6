"""Sends requests to one API: paced, retried, and with its secrets kept to its own host."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from http.cookiejar import DefaultCookiePolicy
from itertools import islice
from typing import Protocol, TypeVar
from urllib.parse import urljoin, urlsplit

import requests

from tabflow_assets.assets.extraction.sources.json_lines import parse_if_json, to_json
from tabflow_assets.assets.extraction.sources.replies import holds, value_at
from tabflow_assets.assets.extraction.sources.source import Redactor, SourceDown
from tabflow_assets.core.backoff import Backoff, parse_retry_after
from tabflow_assets.core.errors import DataError, TransientError, UsageError
from tabflow_assets.core.extract import HttpSource
from tabflow_assets.core.settings import format_duration
from tabflow_assets.core.version import VERSION

T = TypeVar("T")

_MOST_REDIRECTS = 5
_LONGEST_PAUSE = 60.0
_LONGEST_THROTTLE = 900.0
_ATTEMPTS = 5
# Their pauses add up to two minutes, which outlasts a quota by the minute.
_ATTEMPTS_WHILE_THROTTLED = 8
_ERROR_BYTES = 4 << 10
_ERROR_CHUNKS = 64


@dataclass(frozen=True)
class Call:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes | None = field(default=None, repr=False)


class Credentials(Protocol):
    def authorization(self) -> str | None: ...

    def renew(self) -> bool:
        """Whether the next authorization will be a new one."""


class Retryable(Exception):
    """The same request may well succeed in a moment."""

    def __init__(self, cause: str, asked_wait: float | None = None, down: bool = False) -> None:
        super().__init__(cause)
        self.asked_wait = asked_wait
        self.down = down


class Throttled(Retryable):
    def __init__(self, cause: str, asked_wait: float | None) -> None:
        super().__init__(cause, asked_wait, down=True)


class Refused(DataError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def origin(url: str) -> str:
    """All of an address that is safe to show: paths and queries can hold tokens."""
    try:
        # As requests will read it, which is not always as urlsplit does.
        parts = urlsplit(requests.Request("GET", url).prepare().url or "")
        port = (
            "" if parts.port in (None, {"https": 443}.get(parts.scheme, 80)) else f":{parts.port}"
        )
    except ValueError:
        return "an address that is not valid"
    return f"{parts.scheme}://{parts.hostname}{port}"


class HttpClient:
    def __init__(self, settings: HttpSource, redactor: Redactor, show_replies: bool) -> None:
        self._settings = settings
        self._redactor = redactor
        self._show_replies = show_replies
        self._next_start = 0.0
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"tabflow/{VERSION}"
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        # Otherwise requests would swap our Authorization header for one from ~/.netrc.
        self._session.auth = lambda request: request

    def close(self) -> None:
        self._session.close()

    def send(
        self,
        call: Call,
        read: Callable[[requests.Response], T],
        credentials: Credentials | None = None,
    ) -> T:
        """What `read` makes of the reply. If the reply breaks off, both are done again."""
        failures, throttled, renewed = 0, 0.0, False
        while True:
            try:
                return self._attempt(call, read, credentials)
            except Refused as refusal:
                if refusal.status != 401:
                    raise
                if renewed or not (credentials and credentials.renew()):
                    raise SourceDown(f"{refusal} Check the credentials.") from None
                renewed = True
            except Retryable as problem:
                if problem.asked_wait is None:
                    failures += 1
                    time.sleep(self._pause_after(failures, problem, call))
                    continue
                wait = max(problem.asked_wait, self._settings.retry_delay.total_seconds(), 0.1)
                throttled += max(wait, _LONGEST_THROTTLE / 50)
                if throttled > _LONGEST_THROTTLE:
                    asked = format_duration(timedelta(seconds=wait))
                    raise SourceDown(
                        f"{origin(call.url)} {problem} It asks for a wait of {asked}. Run again "
                        "later, or lower max_requests_per_minute."
                    ) from None
                time.sleep(wait)
                renewed = False

    def wait_if_throttled(self, parsed: object, reply: requests.Response) -> None:
        """Has `send` wait and ask again, if the reply holds what `retry_if` names."""
        test = self._settings.retry_if
        if test and holds(test, parsed):
            found = self._redactor.excerpt(to_json(value_at(parsed, test.path)))
            cause = f'answered {reply.status_code} with {found} at "{test.path}".'
            raise Throttled(cause, _asked_wait(reply.headers))

    def _pause_after(self, failures: int, problem: Retryable, call: Call) -> float:
        usual = _ATTEMPTS_WHILE_THROTTLED if isinstance(problem, Throttled) else _ATTEMPTS
        if failures >= (self._settings.max_attempts or usual):
            error = SourceDown if problem.down else TransientError
            raise error(f"{origin(call.url)} {problem} Attempts: {failures}.") from None
        first = self._settings.retry_delay.total_seconds()
        return Backoff.of_seconds(first, max(first, _LONGEST_PAUSE)).pause(failures)

    def _attempt(
        self, call: Call, read: Callable[[requests.Response], T], credentials: Credentials | None
    ) -> T:
        if credentials and (authorization := credentials.authorization()):
            call = replace(call, headers={**call.headers, "Authorization": authorization})
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                with self._request(call) as reply:
                    if not reply.is_redirect:
                        self._check_status(reply)
                        return read(reply)
                    call = self._redirected(call, reply)
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise Retryable("broke off its TLS connection.") from None
            raise SourceDown(
                f"The certificate of {origin(call.url)} is not trusted. "
                "If a private authority signed it, name that in REQUESTS_CA_BUNDLE."
            ) from None
        except (requests.exceptions.InvalidHeader, UnicodeEncodeError):
            raise UsageError(
                "A token or header holds a line break, or another character that HTTP forbids."
            ) from None
        except requests.Timeout:
            waited = format_duration(self._settings.timeout)
            raise Retryable(f"did not answer within {waited}.") from None
        except requests.ConnectionError:
            raise Retryable("could not be reached, or dropped the connection.", down=True) from None
        except requests.RequestException as error:
            raise Retryable(f"sent a broken reply ({type(error).__name__}).") from None
        raise DataError(f"{origin(call.url)} redirected more than {_MOST_REDIRECTS} times.")

    def _request(self, call: Call) -> requests.Response:
        if rate := self._settings.max_requests_per_minute:
            time.sleep(max(0.0, self._next_start - time.monotonic()))
            self._next_start = time.monotonic() + 60 / rate
        return self._session.request(
            "GET" if call.body is None else "POST",
            call.url,
            headers=dict(call.headers),
            data=call.body,
            timeout=self._settings.timeout.total_seconds(),
            allow_redirects=False,
            stream=True,
        )

    def _redirected(self, call: Call, reply: requests.Response) -> Call:
        target = urljoin(call.url, reply.headers["Location"])
        if call.body is not None and _has_moved(call.url, target, reply.status_code):
            raise DataError(
                f"{origin(call.url)} redirected a POST with {reply.status_code}, which would drop "
                "its body. Change the address to where the API is now."
            )
        body = call.body if reply.status_code in (307, 308) else None
        if origin(target) == origin(call.url):
            return Call(target, call.headers, body)
        # A report's download link often lies on another host. It gets nothing of ours.
        downgraded = origin(call.url).startswith("https:") and not target.startswith("https:")
        if body is not None or downgraded or self._redactor.finds_secret_in(target):
            raise DataError(
                f"{origin(call.url)} redirected to {origin(target)}, which was not followed, "
                "as that could give away a secret. If the API has moved, change the address."
            )
        return Call(target)

    def _check_status(self, reply: requests.Response) -> None:
        status = reply.status_code
        if status in (200, 201, 203, 204):
            return
        # A chunked reply comes in pieces, and `retry_if` needs all of it.
        start = b"".join(islice(reply.iter_content(_ERROR_BYTES), _ERROR_CHUNKS))
        said = start.decode(errors="replace").strip()
        self.wait_if_throttled(parse_if_json(said), reply)
        cause = f"answered {status}"
        if said and self._show_replies and not said.startswith("<"):
            cause += f": {self._redactor.excerpt(said)}"
        cause = cause.removesuffix(".") + "."
        asked_wait = _asked_wait(reply.headers)
        if status == 429:
            raise Throttled(cause, asked_wait)
        if status in (202, 403, 503) and asked_wait is not None:
            raise Retryable(cause, asked_wait)
        if status in (202, 408) or status >= 500:
            raise Retryable(cause)
        raise Refused(status, f"{origin(reply.url)} {cause}")


def _has_moved(url: str, target: str, status: int) -> bool:
    """As opposed to pointing to the result, which some APIs do with a 302 to another host."""
    old, new = (urlsplit(each).path.rstrip("/") for each in (url, target))
    return status == 301 or (status == 302 and (origin(url) == origin(target) or old == new))


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    asked = headers.get("Retry-After", "")
    if not asked and headers.get("X-RateLimit-Remaining") == "0":
        asked = headers.get("X-RateLimit-Reset", "")
    wait = parse_retry_after(asked)
    # Some APIs give seconds to wait, and others a Unix time.
    return max(0.0, min(wait - time.time(), 1e8)) if wait and wait > 1e9 else wait
