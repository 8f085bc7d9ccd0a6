"""Reads a reply from Tableau, or the lack of one, as one of its failures."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from xml.etree.ElementTree import ParseError

import requests
from defusedxml.ElementTree import fromstring
from urllib3.exceptions import NewConnectionError

from tabflow_assets.assets.datasource.tableau.errors import (
    AlreadyQueued,
    Forbidden,
    Gone,
    NoReply,
    SessionEnded,
    SiteUnusable,
    TableauError,
    Terminal,
    Throttled,
    Unreachable,
    one_line,
)
from tabflow_assets.core.backoff import parse_retry_after

# For a job that was cleaned up, or is of a kind that cannot be read by its id.
_JOB_UNREADABLE = "400031"
_LONGEST_WAIT = 86400.0
_UNITS = {
    "ms|millis": 0.001,
    "se[ckg]|s\\b|秒|초": 1.0,
    "min|分|분": 60.0,
    "hour|heure|hora|stund|時間|小时|시간": 3600.0,
}
_SPAN = rf"(\d+(?:\.\d+)?)\s*({'|'.join(_UNITS)})"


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
