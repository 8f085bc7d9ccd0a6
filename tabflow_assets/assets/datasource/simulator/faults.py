"""The ways in which a real server, or the network before it, misbehaves."""

import random
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from tabflow_assets.assets.datasource.simulator.messages import Refusal, Reply


@dataclass(frozen=True)
class InjectedFault:
    reply: Reply | None = None
    """Sent in place of the true one. None drops the connection."""
    takes_effect: bool = False
    """Whether the request is carried out all the same."""
    ends_sessions: bool = False
    """If so, the request is then answered truly."""
    delay: float = 0.0


def web_page(status: int, retry_after: str | None = None) -> Reply:
    """As a gateway or a firewall answers."""
    headers = {"Retry-After": retry_after} if retry_after else {}
    return Reply(status, b"<html><body><p>Try again later</body></html>", "text/html", headers)


def refusal(code: str, detail: str = "") -> Reply:
    return Refusal(code, detail).as_xml()


EVERYDAY_FAULTS = (
    InjectedFault(),
    InjectedFault(takes_effect=True),
    InjectedFault(web_page(502)),
    InjectedFault(web_page(503)),
    InjectedFault(web_page(504), takes_effect=True),
    InjectedFault(Reply(200, b"<?xml version='1.0'?><tsResp"), takes_effect=True),
    InjectedFault(web_page(429)),
    InjectedFault(refusal("429000", "Please retry after 0.01 seconds.")),
    InjectedFault(ends_sessions=True),
)


class Faults:
    """Decides which requests go wrong. Routes are named as in `api.py`."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._next: defaultdict[str, deque[InjectedFault]] = defaultdict(deque)
        self._always: dict[str, InjectedFault] = {}
        self._share = 0.0
        self._random = random.Random(0)
        self._choices: Sequence[InjectedFault] = ()

    def next(self, route: str, *faults: InjectedFault) -> None:
        self._next[route].extend(faults)

    def always(self, route: str, fault: InjectedFault) -> None:
        """The route "*" stands for all."""
        self._always[route] = fault

    def at_random(
        self, share: float, seed: int, choices: Sequence[InjectedFault] = EVERYDAY_FAULTS
    ) -> None:
        self._share, self._random, self._choices = share, random.Random(seed), choices

    def clear(self) -> None:
        with self._guard:
            self._next.clear()
            self._always.clear()
            self._share = 0.0

    def draw(self, route: str) -> InjectedFault | None:
        with self._guard:
            if self._next[route]:
                return self._next[route].popleft()
            if self._random.random() < self._share:
                return self._random.choice(self._choices)
            return self._always.get(route) or self._always.get("*")
