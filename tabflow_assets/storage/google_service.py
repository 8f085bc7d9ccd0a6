"""Deadlines and retries for requests to Google, whose clients would wait for ten minutes."""

import time
from collections.abc import Callable
from typing import TypeVar

import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError
from google.auth.exceptions import RefreshError, TransportError

from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.errors import TransientError

T = TypeVar("T")

TRANSIENT_REASONS = {
    "backendError",
    "internalError",
    "jobBackendError",
    "jobInternalError",
    "jobRateLimitExceeded",
    "rateLimitExceeded",
    "tableUnavailable",
}
_TRANSIENT_STATUSES = {408, 429, 502, 503, 504}
_NO_ANSWER = (
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
    TransportError,
)
# Seconds to wait for one reply, and to keep retrying. A service that has never answered is
# more likely misnamed than busy, so it gets less of both.
BEFORE_CONTACT = 15.0, 6.0
AFTER_CONTACT = 60.0, 40.0
_OUTAGE_REMEMBERED_SECONDS = 20


def reason_of(error: GoogleAPICallError) -> str:
    details = [detail for detail in error.errors if isinstance(detail, dict)]
    return str(details[0].get("reason", "")) if details else ""


def message_of(error: GoogleAPICallError) -> str:
    """Google's own words, without the request that the client puts before them."""
    details = [detail for detail in error.errors if isinstance(detail, dict)]
    message = details[0].get("message") if details else None
    return str(message or f"HTTP status {error.code}").rstrip(".")


def _is_transient(error: GoogleAPICallError) -> bool:
    reason = reason_of(error)
    unexplained = error.code == 500 and not reason
    return reason in TRANSIENT_REASONS or error.code in _TRANSIENT_STATUSES or unexplained


class GoogleService:
    def __init__(self, name: str, address_advice: str, sign_in_advice: str) -> None:
        self._name = name
        self._address_advice = address_advice
        self._sign_in_advice = sign_in_advice
        self._limits = BEFORE_CONTACT
        self._outage, self._outage_ends = "", 0.0

    def call(self, request: Callable[[float], T]) -> T:
        """Sends a request that is safe to repeat, giving it its time-out.

        Passing faults are retried, and end as an `TransientError`. A refusal is raised as it came.
        """
        if time.monotonic() < self._outage_ends:
            # Otherwise every table in turn would sit through the same retries.
            raise TransientError(self._outage)
        timeout, patience = self._limits
        deadline, waits = time.monotonic() + patience, Backoff.of_seconds(0.25, 8).pauses()
        while True:
            try:
                answer = request(timeout)
            except GoogleAPICallError as error:
                if error.code == 401:
                    raise self._refused_sign_in(message_of(error)) from None
                if not _is_transient(error):
                    self._limits = AFTER_CONTACT
                    raise
                fault = f"keeps failing: {message_of(error)}. Run again later."
            except RefreshError as error:
                if not error.retryable:
                    raise self._refused_sign_in(str(error.args[0])) from None
                fault = "cannot be signed in to just now. Run again later."
            except _NO_ANSWER as error:
                fault = f"cannot be reached ({type(error).__name__}). {self._address_advice}"
            else:
                self._limits = AFTER_CONTACT
                return answer
            if time.monotonic() + (wait := next(waits)) > deadline:
                self._outage = f"{self._name} {fault}"
                self._outage_ends = time.monotonic() + _OUTAGE_REMEMBERED_SECONDS
                raise TransientError(self._outage)
            time.sleep(wait)

    def _refused_sign_in(self, cause: str) -> TransientError:
        return TransientError(
            f"{self._name} refused the credentials: {cause}. {self._sign_in_advice}"
        )
