"""Posts to Slack and pings the heartbeat, with their retries."""

import logging
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from tabflow_assets.core.backoff import Backoff, parse_retry_after
from tabflow_assets.monitoring.state import Outbox, OutboxMessage

_TIMEOUTS = (3, 10)
_LONGEST_RETRY_AFTER = 3600
_QUICK_PAUSES = (0.3, 1.0)
_BACKOFF = Backoff.of_seconds(2, 30)
# Slack takes one message a second, after a short burst.
_BURST = 8
_WORTH_A_DATE_SECONDS = 300
_NEVER_ACCEPTED = ("invalid_payload", "no_text")

logger = logging.getLogger(__name__)


@dataclass
class NotAccepted(Exception):
    reason: str
    """It never holds the URL."""
    passing: bool = False
    """Whether the same request may do better in a moment, and surely had no effect."""
    retry_after: float = 0
    word: str = ""
    """The service's own name for the error."""


def post_to_slack(url: str, text: str) -> None:
    _post(url, json={"text": text, "unfurl_links": False})


def ping(url: str, note: str, *, failed: bool) -> None:
    if failed:
        address, mark, query = url.partition("?")
        url = f"{address.rstrip('/')}/fail{mark}{query}"
    # Healthchecks answers 200 also to a ping that it did not count.
    if ignored := re.match(r"OK \((not found|rate limited)\)", _post(url, data=note.encode())):
        raise NotAccepted(f"it answered {ignored[0]}")


def _post(url: str, **body: Any) -> str:
    import requests

    try:
        # Slack redirects an unknown webhook to a page that answers 200.
        reply = requests.post(url.strip(), timeout=_TIMEOUTS, allow_redirects=False, **body)
    except requests.ReadTimeout:
        raise NotAccepted(f"it gave no answer in {_TIMEOUTS[1]}s") from None
    except requests.exceptions.SSLError:
        raise NotAccepted("its TLS certificate could not be verified") from None
    except ValueError:
        raise NotAccepted("its address in tabflow.yaml is not a URL") from None
    except OSError:
        raise NotAccepted("it could not be reached", passing=True) from None
    status, text = reply.status_code, reply.text.strip()
    if 200 <= status < 300:
        return text
    # Any longer answer may be a proxy's page that quotes the URL.
    word = text if re.fullmatch(r"[a-z_ ]{1,40}", text) and text not in urlsplit(url).path else ""
    pause = parse_retry_after(reply.headers.get("Retry-After", "")) or 0
    raise NotAccepted(
        f"it answered {status} {word}".strip(),
        passing=status in (408, 429) or status >= 500,
        retry_after=min(pause, _LONGEST_RETRY_AFTER),
        word=word,
    )


def is_due(message: OutboxMessage) -> bool:
    """Whether a process that looks every few seconds should try it now."""
    pause = _BACKOFF.pause(message.tries + 1, jitter=0)
    return time.time() >= max(message.not_before, message.tried_at + pause)


def deliver(outbox: Outbox, webhook: str, deadline: float) -> None:
    """Its caller holds the outbox's lock. No request starts after the deadline."""
    pauses, sent, earliest = list(_QUICK_PAUSES), 0, 0.0
    while message := outbox.first():
        start = max(time.time(), earliest, message.not_before)
        if start > deadline:
            return
        time.sleep(max(0, start - time.time()))
        try:
            post_to_slack(webhook, _dated(message))
        except NotAccepted as refusal:
            if refusal.word not in _NEVER_ACCEPTED:
                now = time.time()
                outbox.put_off(message, refusal.reason, now, now + refusal.retry_after)
                if not (refusal.passing and (pauses or refusal.retry_after)):
                    return
                earliest = now + (0 if refusal.retry_after else pauses.pop(0))
                continue
            # Kept, it would hold up all that follow.
            logger.warning("Slack refused this alert, as %s:\n%s", refusal.word, message.text)
        outbox.remove(message)
        sent += 1
        earliest = time.time() + (sent >= _BURST)


def send_heartbeat(url: str, note: str, *, failed: bool) -> None:
    pauses = list(_QUICK_PAUSES)
    while True:
        try:
            ping(url, note, failed=failed)
        except NotAccepted as refusal:
            if pauses and refusal.passing and not refusal.retry_after:
                time.sleep(pauses.pop(0))
                continue
            logger.warning("The heartbeat was not taken: %s.", refusal.reason)
        return


def _dated(message: OutboxMessage) -> str:
    if time.time() - message.queued_at < _WORTH_A_DATE_SECONDS:
        return message.text
    raised = datetime.fromtimestamp(message.queued_at, UTC)
    return f"{message.text}\nThis is from {raised:%Y-%m-%d %H:%M} UTC, and could not be sent then."
