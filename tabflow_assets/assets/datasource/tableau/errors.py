"""Tableau's failures, and how its replies are read as one or the other."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from xml.etree.ElementTree import ParseError

import requests
from defusedxml.ElementTree import fromstring
from urllib3.exceptions import NewConnectionError

from tabflow_assets.core.backoff import parse_retry_after
from tabflow_assets.core.errors import TabflowError, TransientError

# For a job that was cleaned up, or is of a kind that cannot be read by its id.
_JOB_UNREADABLE = "400031"
_LONGEST_TEXT = 600
_LONGEST_WAIT = 86400.0
_UNITS = {
    "ms|millis": 0.001,
    "se[ckg]|s\\b|秒|초": 1.0,
    "min|分|분": 60.0,
    "hour|heure|hora|stund|時間|小时|시간": 3600.0,
}
_SPAN = rf"(\d+(?:\.\d+)?)\s*({'|'.join(_UNITS)})"


class TableauError(TabflowError):
    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code
        """Tableau's code, such as 409093, or else the HTTP status."""


class Transient(TableauError, TransientError):
    """The same request may succeed later."""


class Unreachable(Transient):
    """The request had no effect."""


class NoReply(Transient):
    """A time-out, a dropped connection or a 5xx: the request may have had its effect."""


class Throttled(Transient):
    def __init__(self, message: str, code: str, wait: float | None) -> None:
        super().__init__(message, code)
        self.wait = wait
        """The seconds that Tableau asked for, if it did."""


class AlreadyQueued(Transient):
    """Another job refreshes this extract, and it may have read the tables before they changed."""


class SessionEnded(Transient):
    """Or a connected app lacks a scope: Tableau has one code for both."""


class JobFailed(Transient):
    """A job ran, and the extract does not hold the new rows."""

    def __init__(self, message: str, signature: str = "", lasting_after: int = 0) -> None:
        super().__init__(message)
        self.signature = signature
        """The same for failures with one cause. Empty for those that are known to pass."""
        self.lasting_after = lasting_after
        """How many of these in a row show that no job will mend it."""


class ReadLimitHit(JobFailed):
    """The job failed on a limit of its source because others ran beside it."""


class Terminal(TableauError):
    """Asking again would get the same answer."""


class Forbidden(Terminal):
    pass


class Gone(Terminal):
    pass


class SiteUnusable(Terminal):
    """No datasource can be refreshed in this run."""


class ScopeMissing(SiteUnusable):
    """A new session is refused one kind of request."""


class Stopped(Exception):
    """The queue was closed. It unwinds a thread, and leaves its job recorded."""


def error_in(reply: requests.Response, hide: Callable[[str], str]) -> TableauError | None:
    """`hide` takes secrets out of text, which a server or a proxy may echo."""
    status = reply.status_code
    if status < 300 and re.match(rb"\s*<(!doctype html|html)", reply.content, re.IGNORECASE):
        return NoReply("the server sent a web page in place of an answer")
    if status < 400:
        return None
    code, text = _code_and_text(reply)
    message = f"Tableau answered {code} ({one_line(hide(text))})"
    if status == 429:
        return Throttled(message, code, _named_wait(reply, text))
    if code == _JOB_UNREADABLE:
        return Gone(message, code)
    if code == "409093":
        return AlreadyQueued(message, code)
    if code in ("401002", "401000", "401"):
        return SessionEnded(message, code)
    if status == 408 or (status >= 500 and status != 501):
        return NoReply(message, code)
    by_status = {401: SiteUnusable, 403: Forbidden, 404: Gone}
    return by_status.get(status, Terminal)(message, code)


def error_for(failure: requests.RequestException, server: str) -> TableauError:
    if isinstance(failure, requests.exceptions.SSLError) and "CERTIFICATE_VERIFY" in str(failure):
        return SiteUnusable(
            f"the certificate of {server} is not trusted, or is for another name. If a private CA "
            "signed it, name that CA's PEM file in `tableau.ca_file` in tabflow.yaml"
        )
    cause = getattr(failure.args[0], "reason", None) if failure.args else None
    if isinstance(failure, requests.ConnectTimeout) or isinstance(cause, NewConnectionError):
        return Unreachable(f"{server} cannot be reached")
    if isinstance(failure, requests.Timeout):
        return NoReply(f"{server} did not answer in time")
    return NoReply(f"the connection to {server} broke ({type(failure).__name__})")


def one_line(text: str) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}..."


def _code_and_text(reply: requests.Response) -> tuple[str, str]:
    with suppress(ParseError, ValueError):
        error = fromstring(reply.content).find("{*}error")
        if error is not None and (code := error.get("code")):
            return code, ": ".join(part.strip() for part in error.itertext() if part.strip())
    with suppress(ValueError, KeyError, TypeError):
        body = json.loads(reply.content)
        return str(body["errorCode"]), str(body.get("message", ""))
    return str(reply.status_code), reply.reason or "no details"


def _named_wait(reply: requests.Response, text: str) -> float | None:
    wait = parse_retry_after(reply.headers.get("Retry-After", ""))
    if wait is None:
        # Tableau's own text may be in any language. A proxy's page is trusted only in English.
        spans = re.findall(rf"(?:retry|again) (?:after|in) {_SPAN}", reply.text, re.IGNORECASE)
        if spans := spans or re.findall(_SPAN, text, re.IGNORECASE):
            number, unit = spans[-1]
            seconds = next(s for names, s in _UNITS.items() if re.match(names, unit.lower()))
            wait = float(number) * seconds
    return min(wait, _LONGEST_WAIT) if wait and wait > 0 else None
