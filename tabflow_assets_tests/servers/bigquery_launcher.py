"""Serves the BigQuery emulator, in its own interpreter, offline and in UTC: PORT is its argument.

The emulator scans its whole catalogue several times for each request, which would be most of the
test suite's time. So the catalogue is kept small, and a read is not repeated until a write.
"""

import gc
import json
import re
import sys

import duckdb
import uvicorn
from local_bigquery import app
from starlette.requests import Request
from starlette.responses import Response

connect = duckdb.connect
connections = []

TABLE = re.compile(r"/bigquery/v2/projects/[^/]+/datasets/([^/]+)/tables/([\w-]+)(/data)?")
JOB = re.compile(r"(/upload)?/bigquery/v2/projects/[^/]+/(jobs|queries)(/.*)?")
# These can change a table without naming it.
FAR_REACHING = re.compile(r"drop\s+schema|execute\s+immediate|\bcall\s")


def connect_offline(*arguments, config=None, **options):
    # On tables this small, one thread takes a third less processor time than several.
    offline = {**(config or {}), "autoinstall_known_extensions": False, "threads": 1}
    # As an option, the zone would be applied before the extension that knows zones is loaded.
    zone = offline.pop("TimeZone", "UTC")
    connections.append(connect(*arguments, config=offline, **options))
    return connections[-1].execute(f"SET GLOBAL TimeZone = '{zone}'")


def drop_results():
    """Each query's result is a table, which the emulator would keep for ever."""
    with connections[0].cursor() as cursor:
        cursor.execute("DROP SCHEMA emulator._results CASCADE; CREATE SCHEMA emulator._results")


def reaches(write, dataset, table):
    """Whether a request may change a table. `write` is its text, or None if that does not tell."""
    return write is None or (dataset in write and table in write)


class RememberedReads:
    """The emulator, with each reply about a table kept until a request may have changed it."""

    def __init__(self):
        self._replies = {}
        self._writes = {}
        """The requests and jobs that have not been seen to end."""

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        if (request.method, scope["path"]) == ("DELETE", "/results"):
            drop_results()
            self._writes.clear()
            return await Response()(scope, receive, send)
        if request.method != "GET":
            messages = await self._write(request)
        elif table := TABLE.fullmatch(scope["path"]):
            messages = await self._read(request, table[1].lower(), table[2].lower())
        else:
            messages = await ask(request)
            self._note_job(request, messages, None)
        for message in messages:
            await send(message)
        return None

    async def _read(self, request, dataset, table):
        key = dataset, table, str(request.url), request.headers.get("authorization")
        if kept := self._replies.get(key):
            return kept
        if any(reaches(write, dataset, table) for write in self._writes.values()):
            return await ask(request)
        # A write that begins in the meantime takes this place away.
        place = self._replies[key] = []
        messages = await ask(request)
        # A view changes with its tables, and a table that expires changes with the time.
        if messages[0]["status"] == 200 and not re.search(b'"view"|"expir', body_of(messages)):
            place += messages
        return messages

    async def _write(self, request):
        text = (request.url.path + (await request.body()).decode("latin-1")).lower()
        is_plain = request.method == "POST" and "content-encoding" not in request.headers
        write = text if is_plain and not FAR_REACHING.search(text) else None
        self._replies = {k: v for k, v in self._replies.items() if not reaches(write, *k[:2])}
        self._writes[id(request)] = write
        try:
            messages = await ask(request)
            self._note_job(request, messages, write)
        finally:
            self._writes.pop(id(request), None)
        return messages

    def _note_job(self, request, messages, write):
        if JOB.fullmatch(request.url.path) and (body := body_of(messages)).startswith(b"{"):
            reply = json.loads(body)
            job = reply.get("jobReference", {}).get("jobId")
            if reply.get("jobComplete") or reply.get("status", {}).get("state") == "DONE":
                self._writes.pop(job, None)
            elif job:
                self._writes.setdefault(job, write)


async def ask(request):
    """The messages of the emulator's reply."""
    unread, messages = [{"type": "http.request", "body": await request.body()}], []

    async def receive():
        return unread.pop() if unread else await request.receive()

    async def send(message):
        messages.append(message)

    try:
        await app(request.scope, receive, send)
    except Exception:
        # It raises a fault of its own again after it has replied with it.
        if not messages:
            raise
    return messages


def body_of(messages):
    return b"".join(message.get("body", b"") for message in messages)


if __name__ == "__main__":
    duckdb.connect = connect_offline
    gc.set_threshold(200_000)
    options = {"host": "127.0.0.1", "port": int(sys.argv[1]), "lifespan": "off"}
    uvicorn.run(RememberedReads(), access_log=False, **options)
