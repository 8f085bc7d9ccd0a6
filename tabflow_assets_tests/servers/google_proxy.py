"""A proxy in front of an emulator, which notes each request and can answer in its place."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests


@dataclass
class Request:
    upstream: str
    method: str
    path: str
    headers: dict
    body: bytes

    @cached_property
    def job(self):
        """The job that it submits, if any."""
        if self.method != "POST" or not re.search(r"/jobs(\?|$)", self.path):
            return None
        text = self.body.decode(errors="replace")
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]

    @property
    def step(self):
        return self.job and self.job["configuration"].get("labels", {}).get("tabflow_step")

    def forward(self):
        return requests.request(
            self.method, self.upstream + self.path, data=self.body, headers=self.headers, timeout=60
        )


def refusal(status, reason, message="refused"):
    errors = [{"reason": reason, "message": message}]
    return status, {"error": {"code": status, "message": message, "errors": errors}}


def job_in_state(request, state, **status):
    return 200, request.job | {"status": {"state": state, **status}}


def failed_job(request, reason, message="failed"):
    return job_in_state(request, "DONE", errorResult={"reason": reason, "message": message})


HANG_UP = object()


class Proxy(ThreadingHTTPServer):
    """`intercept` gets each request, and returns None, a status with JSON, or `HANG_UP`.

    What it lets pass goes to `rules`, which does the same.
    """

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.intercept = self.rules = lambda request: None

    def jobs(self, step=None):
        """The configuration of each job that was submitted, dry runs aside."""
        return [r.job["configuration"] for r in self.requests if r.step and step in (None, r.step)]

    def intercept_once(self, step, answer):
        def intercept(request):
            if request.step != step:
                return None
            self.intercept = lambda request: None
            return answer(request)

        self.intercept = intercept


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.server.upstream, self.command, self.path, dict(self.headers), body)
        self.server.requests.append(request)
        answer = self.server.intercept(request) or self.server.rules(request)
        if answer is HANG_UP:
            return
        if answer:
            status, content = answer[0], json.dumps(answer[1]).encode()
            headers = {"Content-Type": "application/json"}
        else:
            reply = request.forward()
            status, content = reply.status_code, reply.content
            kept = ("Content-Type", "Content-Range", "Location", "Range")
            headers = {name: reply.headers[name] for name in kept if name in reply.headers}
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _handle  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def proxy_to(upstream):
    with Proxy(upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy
        proxy.shutdown()
