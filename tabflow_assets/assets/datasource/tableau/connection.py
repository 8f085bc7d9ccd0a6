"""Sends requests through Tableau's client, with the pauses, repeats and sign-ins that it lacks."""

import random
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar
from xml.etree.ElementTree import ParseError

import requests
import tableauserverclient as tsc
from tableauserverclient.server.endpoint.exceptions import TableauError as ClientError
from tableauserverclient.server.exceptions import EndpointUnavailableError

from tabflow_assets.assets.datasource.policy import Policy
from tabflow_assets.assets.datasource.state import SiteMemory
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.auth import SharedSession
from tabflow_assets.assets.datasource.tableau.replies import error_for
from tabflow_assets.core.settings import format_duration

T = TypeVar("T")
Request = Callable[[tsc.Server], T]

_MOST_RENEWALS = 5
LONG_PAUSE_SECONDS = 10.0
# How the client fails on a reply that is cut short or is not what it expects.
_UNREADABLE = (ParseError, ValueError, LookupError, AttributeError, TypeError)


class TableauConnection:
    """Safe to share between threads. A `purpose` completes "Tabflow could not ..."."""

    def __init__(self, session: SharedSession, memory: SiteMemory, policy: Policy) -> None:
        self.session = session
        self.policy = policy
        self._memory = memory
        self._stopped = threading.Event()
        self._has_worked: set[str] = set()
        self._lacks_scope: set[str] = set()
        self.on_long_pause: Callable[[str], None] = _refuse_to_wait
        """Told why, before a long wait for a 429. Only the queue has the time to sit one out."""

    def stop(self) -> None:
        self._stopped.set()

    def raise_if_stopped(self) -> None:
        self.sleep(0)

    def sleep(self, seconds: float) -> None:
        if self._stopped.wait(max(0.0, seconds)):
            raise errors.Stopped

    def ask(
        self,
        purpose: str,
        request: Request[T],
        *,
        most_tries: int | None = None,
        own_quota: bool = False,
    ) -> T:
        """For a request that is safe to repeat.

        With `own_quota`, its 429 pauses no other request, and a long wait is not sat out.
        """
        began, tries = time.monotonic(), 0
        while True:
            tries += 1
            try:
                return self.send(purpose, request)
            except errors.Throttled as error:
                wait = error.wait or self.policy.retry_pause(tries, random.random())
                if own_quota and wait > LONG_PAUSE_SECONDS:
                    raise
                if not own_quota:
                    self._memory.pause("requests", time.time() + wait)
                spent = time.monotonic() - began
                if tries == most_tries or self.policy.is_hopeless(error, tries, spent):
                    raise
                if own_quota and self.policy.stops_resending(tries, spent):
                    raise
            except (errors.NoReply, errors.Unreachable):
                spent = time.monotonic() - began
                if tries == most_tries or self.policy.stops_resending(tries, spent):
                    raise
                wait = self.policy.resend_pause(tries, random.random())
            self._sit_out(wait)

    def send(self, purpose: str, request: Request[T]) -> T:
        """Repeats the request only after an ended session, when it surely had no effect."""
        ended, renewals = None, 0
        while True:
            self._wait_out_pause()
            token = self._token(ended)
            try:
                answer = self._translated(lambda: request(self.session.server))
            except errors.SessionEnded as error:
                if not self._is_worth_renewing(purpose, token, renewals):
                    self._lacks_scope.add(purpose)
                    raise _scope_missing(purpose, error) from None
                ended, renewals = token, renewals + 1
            else:
                self._has_worked.add(purpose)
                return answer

    def is_down(self) -> bool:
        """Tells a server that is down from one that fails on a single item."""
        for tries in range(1, 4):
            try:
                self._translated(self.session.ask_api_version)
            except (errors.NoReply, errors.Unreachable):
                self.sleep(self.policy.resend_pause(tries, random.random()))
            except errors.TableauError:
                return False
            else:
                return False
        return True

    def _is_worth_renewing(self, purpose: str, token: str, renewals: int) -> bool:
        if renewals >= _MOST_RENEWALS:
            return False
        first_refusal = not renewals and purpose not in self._lacks_scope
        # What has worked before lacks no scope, so its session really did end again.
        if purpose in self._has_worked or first_refusal:
            return True
        return bool(self._has_worked) and self._has_ended(token)

    def _has_ended(self, token: str) -> bool:
        """Tells an ended session from a missing scope, by a request that every session may make."""
        try:
            one_row = tsc.RequestOptions(pagesize=1)
            self._translated(lambda: self.session.server.datasources.get(one_row))
        except errors.TableauError as error:
            return isinstance(error, errors.Transient)
        return self._token(None) != token

    def _token(self, ended: str | None) -> str:
        try:
            return self._translated(lambda: self.session.token(ended))
        except errors.NoReply as error:
            # Only the sign-in is in doubt: the request itself was never sent.
            raise errors.Unreachable(str(error), error.code) from None

    def _wait_out_pause(self) -> None:
        self.raise_if_stopped()
        while (left := self._memory.paused_until("requests") - time.time()) > 0:
            self._sit_out(left)

    def _sit_out(self, seconds: float) -> None:
        if seconds > LONG_PAUSE_SECONDS:
            pause = format_duration(timedelta(seconds=seconds))
            self.on_long_pause(f"the site has had too many requests, and needs a pause of {pause}")
        self.sleep(seconds)

    def _translated(self, call: Callable[[], T]) -> T:
        try:
            return call()
        except requests.JSONDecodeError:
            raise errors.NoReply("Tableau's reply could not be read") from None
        except requests.RequestException as failure:
            if isinstance(failure, requests.ReadTimeout):
                self.session.allow_more_time()
            raise error_for(failure, self.session.address) from None
        except (ClientError, EndpointUnavailableError) as failure:
            raise errors.Terminal(self.session.credentials.hide(str(failure).strip())) from None
        except _UNREADABLE as failure:
            kind = type(failure).__name__
            raise errors.NoReply(f"Tableau's reply could not be read ({kind})") from None


def _refuse_to_wait(reason: str) -> None:
    raise errors.SiteUnusable(f"{reason}. Try again after that", "429")


def _scope_missing(purpose: str, error: errors.SessionEnded) -> errors.ScopeMissing:
    return errors.ScopeMissing(
        f"Tabflow could not {purpose}, even after signing in again: {error}. A connected app may "
        "lack the scope, and before API 3.27 it may be unable to read jobs: use a personal access "
        "token there. If you use one, check that nothing else signs in with it",
        error.code,
    )
