"""The guard in front of a small app on loopback, which notes the requests that reach it."""

import socket
import threading
from types import SimpleNamespace

import pytest
import requests
import uvicorn
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Route, WebSocketRoute
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tabflow_assets.core.environment import Environment
from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.orchestration.host.web_ui import guarded
from tabflow_assets_tests.orchestration.host.browser import browser_page
from tabflow_assets_tests.servers.api import Reply, api_server, in_turn
from tabflow_assets_tests.servers.tools import wait_until

PASSWORD = "pässword: long"
LINK = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
OPEN_SOCKET = """url => new Promise(done => {
    const socket = new WebSocket(url);
    socket.onmessage = event => done(event.data);
    socket.onerror = () => done("refused"); })"""


@pytest.fixture
def ui(request):
    """Its parameter is the names of a machine that others can reach."""
    ui = SimpleNamespace(
        reached=[], environment=Environment(alerts={"ui_url": "https://ui.example/"})
    )

    async def page(request):
        ui.reached.append(request.url.path)
        return HTMLResponse("the UI", headers={"Content-Security-Policy": "object-src 'none'"})

    async def stream(websocket):
        await websocket.accept()
        await websocket.send_text("logs")
        await websocket.close()

    routes = [
        WebSocketRoute("/graphql", stream),
        Route("/{path:path}", page, methods=["GET", "POST"]),
    ]
    app = guarded(Starlette(routes=routes), lambda: ui.environment, getattr(request, "param", ()))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ui.port = listener.getsockname()[1]
        ui.url, ui.socket_url = f"http://127.0.0.1:{ui.port}", f"ws://127.0.0.1:{ui.port}/graphql"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started, "the server")
        yield ui
        server.should_exit = True
        thread.join()


def status(ui, headers=None, method="POST", path="/graphql", **more):
    before = len(ui.reached)
    code = requests.request(method, ui.url + path, headers=headers, timeout=60, **more).status_code
    assert len(ui.reached) - before == (code == 200)
    return code


def socket_status(ui, host, **options):
    """Connects to the server itself, whatever name it asks for."""
    with socket.create_connection(("127.0.0.1", ui.port)) as connection:
        try:
            with connect(f"ws://{host}/graphql", sock=connection, proxy=None, **options) as stream:
                return stream.recv(60) and 200
        except InvalidStatus as refusal:
            return refusal.response.status_code


def test_requests_and_sockets_are_taken_from_its_own_pages_alone(ui):
    expected = {
        ("127.0.0.1:3000", None): 200,
        ("127.0.0.1:3000", "http://127.0.0.1:3000"): 200,
        ("localhost:9000", "http://localhost:9000"): 200,  # an SSH tunnel
        ("[::1]:9000", "http://[::1]:9000"): 200,
        ("ui.example", "https://ui.example"): 200,
        ("127.0.0.1:3000", "https://ui.example"): 200,  # a proxy that rewrites the host
        ("127.0.0.1:3000", "http://other.example"): 403,
        ("127.0.0.1:3000", "http://127.0.0.1:8888"): 403,
        ("127.0.0.1:3000", "https://ui.example:8443"): 403,
        ("127.0.0.1:3000", "https://ui.example.other.example"): 403,
        ("127.0.0.1:3000", "null"): 403,
        ("127.0.0.1:3000", "http://[broken"): 403,
        ("other.example:3000", "http://other.example:3000"): 403,
        ("other.example:3000", None): 403,
        ("localhost.other.example", None): 403,
        ("192.0.2.1:3000", None): 403,
    }

    assert {(h, o): status(ui, {"Host": h, "Origin": o}) for h, o in expected} == expected
    assert {(h, o): socket_status(ui, h, origin=o) for h, o in expected} == expected


@pytest.mark.parametrize("ui", [{"Etl-1"}], indirect=True)
def test_off_loopback_it_also_answers_to_the_machines_name_and_to_addresses(ui):
    expected = {"etl-1:3000": 200, "192.0.2.1:3000": 200, "other.example:3000": 403}

    assert {host: status(ui, {"Host": host}) for host in expected} == expected


def test_another_site_may_link_to_a_page_and_do_nothing_else(ui):
    assert status(ui, LINK, "GET", "/assets/lake/orders") == 200
    assert status(ui, LINK, "POST", "/report_asset_check/lake/orders") == 403
    for path in ("/graphql?query={version}", "/%67raphql", "/notebook", "/download_debug/1"):
        assert status(ui, LINK, "GET", path) == 403
    assert status(ui, LINK | {"Sec-Fetch-Dest": "iframe"}, "GET", "/") == 403
    for site, code in {"cross-site": 403, "same-site": 403, "same-origin": 200}.items():
        assert status(ui, {"Sec-Fetch-Site": site, "Sec-Fetch-Mode": "no-cors"}, "GET") == code


def test_a_get_carries_no_mutation_however_it_is_written(ui):
    expected = {
        ("mutation { a }",): 403,
        ("\ufeff# a query\n,,mutation{a}",): 403,
        ("query A { a } mutation B { b }",): 403,
        ("{ a }", "mutation { a }"): 403,
        ("mutation" + "{a" * 2000 + "}" * 2000,): 403,
        ('query mutation { mutation(text: "mutation { a }") }',): 200,
    }

    assert {q: status(ui, method="GET", params={"query": q}) for q in expected} == expected
    assert status(ui, params={"query": "mutation { a }"}) == 200
    assert status(ui, method="GET", path="/assets", params={"query": "orders+"}) == 200


def test_no_answer_may_be_framed_and_dagsters_own_policy_stays(ui):
    headers = requests.get(ui.url, timeout=60).headers

    assert headers["Content-Security-Policy"] == "object-src 'none', frame-ancestors 'self'"
    assert headers["X-Frame-Options"] == "SAMEORIGIN"


def test_a_password_is_asked_of_every_request_and_socket(ui):
    ui.environment = Environment(ui_password=PASSWORD)
    right = ("anyone", PASSWORD.encode())

    assert status(ui, auth=right) == 200
    assert status(ui, {"Origin": "http://other.example"}, auth=right) == 403
    for wrong in (None, ("anyone", ""), ("anyone", right[1][:-1]), (right[1], "")):
        assert status(ui, method="GET", path="/", auth=wrong) == 401
    for malformed in ("Basic", "Basic é", "Basic a", "Bearer x"):
        assert status(ui, {"Authorization": malformed}) == 401
    assert socket_status(ui, "localhost") == 403
    assert socket_status(ui, "anyone:wrong@localhost") == 403
    signed = requests.Request("GET", ui.url, auth=right).prepare().headers
    assert socket_status(ui, "localhost", additional_headers=dict(signed)) == 200


def test_a_short_password_is_refused_without_being_shown(sandbox):
    sandbox.configure(ui_password="s3c")

    with pytest.raises(InvalidProject, match="at least 8 characters") as refusal:
        sandbox.load()

    assert "s3c" not in str(refusal.value)


def test_in_a_browser_that_has_signed_in_only_a_link_gets_through_from_another_site(ui):
    ui.environment = Environment(ui_password="correct-horse")
    lure = f"""<img src="{ui.url}/image"><iframe src="{ui.url}/frame"></iframe>
        <a href="{ui.url}/linked">Open in Dagster</a>"""
    reply = Reply(lure.encode(), headers={"Content-Type": "text/html"})
    with api_server(in_turn(reply)) as other, browser_page() as page:
        page.goto(ui.url.replace("//", "//anyone:correct-horse@") + "/first")
        page.goto(ui.url + "/second")
        assert page.evaluate(OPEN_SOCKET, ui.socket_url) == "logs"

        page.goto(other.url)
        assert page.evaluate(OPEN_SOCKET, ui.socket_url) == "refused"
        post = "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})"
        page.evaluate(post + ".then(() => 0, () => 0)", f"{ui.url}/posted")
        page.get_by_role("link").click()
        page.get_by_text("the UI", exact=True).wait_for()

    assert [path for path in ui.reached if "favicon" not in path] == [
        "/first",
        "/second",
        "/linked",
    ]
