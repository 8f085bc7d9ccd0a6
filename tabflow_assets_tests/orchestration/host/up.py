"""A running `tabflow up`, as seen through its UI's API."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import requests

from tabflow_assets.assets.datasource.simulator.server import serve
from tabflow_assets.assets.datasource.simulator.site import Published, Site
from tabflow_assets_tests.servers.tools import free_port, wait_until

REPOSITORY = {"repositoryName": "__repository__", "repositoryLocationName": "tabflow"}
FINISHED = {"SUCCESS", "FAILURE", "CANCELED"}
_RUNS = """{ runsOrError { ... on Runs { results {
    id status tags { key value } assetSelection { path } } } } }"""
_TICKS = """query($sensor: SensorSelector!) { sensorOrError(sensorSelector: $sensor) {
    ... on Sensor { sensorState { ticks(limit: 1) { status timestamp skipReason } } } } }"""


class Up:
    def __init__(self, sandbox):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = sandbox.folder.with_name(f"up-{self.port}.log")
        with self._log.open("w") as log:
            self.process = sandbox.start(
                "up", "--port", str(self.port), stdout=log, stderr=log, start_new_session=True
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, condition, what):
        def check():
            assert self.process.poll() is None, self.output
            return condition()

        try:
            return wait_until(check, what)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.output}\n{self.runs()}") from None

    def ask(self, query, **variables):
        body = {"query": query, "variables": variables}
        reply = requests.post(f"{self.url}/graphql", json=body, timeout=60).json()
        assert not reply.get("errors"), reply
        return next(iter(reply["data"].values()))

    def runs(self):
        """The oldest first."""
        return [
            {
                **run,
                "tags": {tag["key"]: tag["value"] for tag in run["tags"]},
                "names": sorted(".".join(key["path"]) for key in run["assetSelection"] or ()),
            }
            for run in reversed(self.ask(_RUNS)["results"])
        ]

    def last_tick(self):
        sensor = {**REPOSITORY, "sensorName": "tabflow_arrivals"}
        return next(iter(self.ask(_TICKS, sensor=sensor)["sensorState"]["ticks"]), None)

    def wait_for_tick(self):
        """One that begins after this call, and its status."""
        before = self.last_tick()

        def new():
            tick = self.last_tick()
            is_new = tick and (not before or tick["timestamp"] > before["timestamp"])
            return is_new and tick["status"] != "STARTED" and tick

        return self.wait_for(new, "a tick")

    def settle(self):
        """Waits until no run is under way, and a tick after that has found nothing to do."""

        def idle():
            runs = self.runs()
            if any(run["status"] not in FINISHED for run in runs):
                return False
            # A tick also skips when the one before it has just started a run.
            return self.wait_for_tick()["status"] == "SKIPPED" and self.runs() == runs

        self.wait_for(idle, "all work to end")

    def processes(self):
        """The ids of those that are alive in its session."""
        listing = subprocess.check_output(["ps", "-eo", "pid=,sid=,stat="], text=True)
        rows = map(str.split, listing.splitlines())
        return [
            int(p)
            for p, session, state in rows
            if int(session) == self.process.pid and state[0] != "Z"
        ]

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not self.processes(), "every process to end")


@contextmanager
def running_up(sandbox):
    up = Up(sandbox)
    try:
        up.wait_for(lambda: up.url in up.output, "the UI")
        yield up
    finally:
        up.kill()


@contextmanager
def tableau_site(sandbox, *names):
    """A simulator that outlives any run, with these datasources, as the sandbox's Tableau."""
    with serve(Site([Published(name) for name in names])) as simulator:
        accounts = simulator.api.accounts
        sandbox.configure(
            tableau={
                "server": simulator.url,
                "site": accounts.site,
                "token_name": accounts.user,
                "token_secret": accounts.secret,
                "poll_interval": "200ms",
            }
        )
        yield simulator.site
