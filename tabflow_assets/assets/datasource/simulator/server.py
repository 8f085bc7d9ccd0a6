"""Serves a simulated site over HTTP, on loopback only."""

import json
import ssl
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tabflow_assets.assets.datasource.simulator.api import Api
from tabflow_assets.assets.datasource.simulator.faults import Faults
from tabflow_assets.assets.datasource.simulator.messages import HttpRequest, Reply
from tabflow_assets.assets.datasource.simulator.site import Published, Rows, Site
from tabflow_assets.assets.datasource.state import SiteMemory
from tabflow_assets.assets.datasource.verification import TableSource
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import Datasource, TableauSettings

# One below the default of `max_concurrent`, so that a large project meets it as a real one would.
_READ_LIMIT = 3
_SHORT_JOB, _LONG_JOB = 0.01, 1.2
_SECONDS_FOR_ALL = 5.0


class Visit(NamedTuple):
    route: str
    at: float
    faulty: bool


class Simulator(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, site: Site, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.site = site
        self.api = Api(site)
        self.faults = Faults()
        self.visits: list[Visit] = []

    def settings(self, **overrides: object) -> TableauSettings:
        """Settings that sign in to this server with its token."""
        accounts = self.api.accounts
        token = {"token_name": accounts.user, "token_secret": accounts.secret}
        values = {"server": self.url, "site": accounts.site, **token, **overrides}
        return TableauSettings.model_validate(values)

    def answer(self, request: HttpRequest) -> Reply | None:
        route, carry_out = self.api.route(request)
        fault = self.faults.draw(route)
        self.visits.append(Visit(route, time.time(), fault is not None))
        if fault is None:
            return carry_out()
        if fault.ends_sessions:
            self.api.accounts.end_sessions()
            return carry_out()
        if fault.takes_effect:
            carry_out()
        time.sleep(fault.delay)
        return fault.reply

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A client may hang up, or be killed, at any moment.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Simulator

    def _serve(self) -> None:
        address = urlsplit(self.path)
        request = HttpRequest(
            self.command,
            address.path,
            dict(parse_qsl(address.query)),
            self.headers.get("X-Tableau-Auth"),
            self.rfile.read(int(self.headers.get("Content-Length", 0))),
        )
        reply = self.server.answer(request)
        if reply is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        headers = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
        for name, value in {**headers, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_DELETE = _serve  # noqa: N815

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are kept in `visits` instead."""


@contextmanager
def serve(site: Site, tls: ssl.SSLContext | None = None) -> Iterator[Simulator]:
    with Simulator(site, tls) as simulator:
        threading.Thread(target=simulator.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield simulator
        finally:
            simulator.shutdown()


@contextmanager
def simulate_project(
    project: Project, tables: TableSource, memory: SiteMemory
) -> Iterator[TableauSettings]:
    """Serves a site on which its datasources are published, and gives the settings for it.

    The totals of incremental extracts are kept in `memory`, so that they grow from run to run.
    """
    content: dict[str, Published] = {}
    kept: set[str] = set()
    for datasource in project.datasources.values():
        published = _publish(datasource, tables)
        if datasource.settings.says_incremental and _may_be_kept(project, datasource):
            kept.add(published.id)
            stored = memory.recall("simulated_rows", published.id)
            if stored.get("of") == repr(published.fields + published.measures):
                published.extract = [Rows(*part) for part in stored["rows"]]
        if published.fields or published.id not in content:
            content[published.id] = published

    def keep(published: Published) -> None:
        if published.id in kept:
            rows = json.loads(json.dumps(published.extract, default=str))
            shape = repr(published.fields + published.measures)
            memory.remember("simulated_rows", {"of": shape, "rows": rows}, published.id)

    site = Site(list(content.values()), read_limit=_READ_LIMIT, on_refresh=keep)
    for published in site.content:
        published.seconds = _job_seconds(len(site.content))
    with serve(site) as simulator:
        yield simulator.settings(poll_interval="50ms", retry_delay="200ms", timeout="1m")


def _job_seconds(datasources: int) -> float:
    """A large project's jobs last long enough to overlap, even on a busy machine."""
    if datasources <= 2 * _READ_LIMIT:
        return _SHORT_JOB
    return min(_LONG_JOB, _SECONDS_FOR_ALL * _READ_LIMIT / datasources)


def _publish(datasource: Datasource, tables: TableSource) -> Published:
    settings = datasource.settings
    published = Published(
        name=settings.name or datasource.name,
        project=settings.project_path or ("Default",),
        kind=settings.kind,
        id=settings.id or "",
    )
    if settings.verify:
        published.fields, published.measures = (settings.verify.field,), (*settings.verify.sums,)
        published.source = partial(_read, datasource, tables, published)
    if settings.says_incremental:
        published.tasks += ("IncrementExtractTask",)
    return published


def _may_be_kept(project: Project, datasource: Datasource) -> bool:
    """No personal value goes into the state database."""
    if (verify := datasource.settings.verify) is None:
        return False
    table = project.tables[datasource.reads[0]]
    return not any(map(table.is_personal, (verify.column, *verify.sums.values())))


def _read(
    datasource: Datasource, tables: TableSource, published: Published, after: object
) -> Sequence[Rows]:
    try:
        return [Rows(*totals[:3]) for totals in tables.measure_days(datasource, after)]
    except TabflowError as error:
        published.failures = [str(error)]
        return ()
