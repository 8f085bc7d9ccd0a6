"""Serves Dagster's UI, to its own pages only.

Dagster's server answers whoever reaches it, and a browser lets any site reach it.
"""

import base64
import hashlib
import hmac
import ipaddress
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster_webserver.webserver import DagsterWebserver
from graphql import GraphQLError, OperationDefinitionNode, OperationType, parse
from starlette.authentication import AuthenticationBackend, AuthenticationError
from starlette.datastructures import MutableHeaders
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from tabflow_assets.core.environment import Environment

# How the paths start that run or fetch something. All others are the UI's one page and its files.
_NOT_PAGES = ("/graphql", "/notebook", "/dagit/notebook", "/download_debug/", "/logs/")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'self'",
    "X-Frame-Options": "SAMEORIGIN",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_SET_UI_URL = "If that is the UI's own address, set it as `alerts.ui_url` in tabflow.yaml."
_SECONDS_TO_STOP = 2


def guarded(
    app: ASGIApp, environment: Callable[[], Environment], public_names: Collection[str] = ()
) -> ASGIApp:
    """The app behind both checks. `public_names` are the machine's, where others can reach it.

    The environment is asked on each request, so a reload changes the password and `ui_url`.
    """
    signed_in = AuthenticationMiddleware(app, _Password(environment), _ask_for_password)
    return _OwnPagesOnly(signed_in, environment, {name.lower() for name in public_names})


class _OwnPagesOnly:
    def __init__(
        self, app: ASGIApp, environment: Callable[[], Environment], public_names: Collection[str]
    ) -> None:
        self._app, self._environment, self._public_names = app, environment, public_names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).append(name, value)
            await send(message)

        app = self._app
        if scope["type"] != "lifespan" and (refusal := self._refusal(HTTPConnection(scope))):
            # A WebSocket that is closed before it is accepted gets a 403 too.
            is_http = scope["type"] == "http"
            app = PlainTextResponse(f"{refusal}\n", 403) if is_http else WebSocketClose()
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> str | None:
        headers, ui_url = request.headers, self._environment().alerts.ui_url
        host, origin = headers.get("host", ""), headers.get("origin")
        given = _origin_of(ui_url or "")
        asked = _origin_of(f"http://{host}")
        if not asked or not (self._is_own_name(asked[1]) or (given and given[1] == asked[1])):
            return f"The UI does not answer to the name {host}. {_SET_UI_URL}"
        if origin is not None:
            # The port counts, since another port of this machine is another program's site.
            sender = _origin_of(origin)
            if not sender or sender not in (given, _origin_of(f"{sender[0]}://{host}")):
                return f"The UI takes no requests from pages of {origin}. {_SET_UI_URL}"
        elif headers.get("sec-fetch-site") in ("cross-site", "same-site") and not _is_link(request):
            return "Other sites may link to the UI's pages, and nothing more."
        queries = (
            request.query_params.getlist("query") if request.scope["path"] == "/graphql" else []
        )
        if request.scope.get("method") != "POST" and any(map(_may_mutate, queries)):
            return "GET is for well-formed GraphQL queries. Send a mutation by POST."
        return None

    def _is_own_name(self, name: str) -> bool:
        """Any site can point a name of its own at us, but no site can do that with an address."""
        try:
            return ipaddress.ip_address(name).is_loopback or bool(self._public_names)
        except ValueError:
            return name == "localhost" or name in self._public_names


def _origin_of(url: str) -> tuple[str, str, int] | None:
    """The scheme, host and port, or None if it is no web address."""
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname else None


def _is_link(request: HTTPConnection) -> bool:
    """Whether it opens one of the UI's pages in a tab, as a link in Slack does."""
    return (
        request.scope.get("method") == "GET"
        and request.headers.get("sec-fetch-mode") == "navigate"
        and request.headers.get("sec-fetch-dest", "document") == "document"
        and not request.scope["path"].startswith(_NOT_PAGES)
    )


def _may_mutate(query: str) -> bool:
    try:
        definitions = parse(query).definitions
    except (GraphQLError, RecursionError):
        # What is nested too deeply for this thread's stack may not be for Dagster's.
        return True
    return any(
        isinstance(node, OperationDefinitionNode) and node.operation is OperationType.MUTATION
        for node in definitions
    )


class _Password(AuthenticationBackend):
    """HTTP Basic authentication, with any user name."""

    def __init__(self, environment: Callable[[], Environment]) -> None:
        self._environment = environment

    async def authenticate(self, conn: HTTPConnection) -> None:
        if (password := self._environment().ui_password) is None:
            return
        scheme, _, encoded = conn.headers.get("authorization", "").partition(" ")
        try:
            given = base64.b64decode(encoded).partition(b":")[2]
        except ValueError:
            raise AuthenticationError from None
        # Digests have one length, so the time taken does not tell the password's either.
        digests = (
            hashlib.sha256(p).digest() for p in (given, password.get_secret_value().encode())
        )
        if scheme.lower() != "basic" or not hmac.compare_digest(*digests):
            raise AuthenticationError


def _ask_for_password(_request: HTTPConnection, _error: AuthenticationError) -> Response:
    challenge = {"WWW-Authenticate": 'Basic realm="Tabflow", charset="UTF-8"'}
    return PlainTextResponse("Sign in with any name and the `ui_password`.\n", 401, challenge)


@contextmanager
def serving_ui(
    workspace: WorkspaceProcessContext,
    listener: socket.socket,
    environment: Callable[[], Environment],
    public_names: Collection[str] = (),
) -> Iterator[threading.Thread]:
    app = guarded(DagsterWebserver(workspace).create_asgi_app(), environment, public_names)
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="web-server", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join(_SECONDS_TO_STOP)
