"""A user's project in a temporary folder, with a clock that the test sets."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from tabflow_assets.assets import open_session
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import Restatement
from tabflow_assets.core.request import Request
from tabflow_assets.engine.runner import bring_up_to_date, open_runner
from tabflow_assets.monitoring.alerts import SlaTimer
from tabflow_assets.monitoring.status import status
from tabflow_assets.monitoring.why import explain
from tabflow_assets.project.loader import load_project
from tabflow_assets.sql.json_values import json_value
from tabflow_assets_tests.forking import run_forked

TABFLOW = [sys.executable, "-m", "tabflow_assets"]


def schema_json(columns):
    """From "day DATE!, tags STRING*, n INT64", where ! is REQUIRED and * is REPEATED."""
    if not isinstance(columns, str):
        return json.dumps(columns, indent=1)
    modes = {"!": "REQUIRED", "*": "REPEATED"}
    fields = [
        {"name": name, "type": kind.rstrip("!*"), "mode": modes.get(kind[-1], "NULLABLE")}
        for name, kind in map(str.split, columns.split(","))
    ]
    return "[\n" + ",\n".join(map(json.dumps, fields)) + "\n]\n"


class Sandbox:
    """With `cloud`, its tables are on the BigQuery emulator and its files in a bucket."""

    def __init__(self, folder, cloud=None):
        self.folder = folder
        self.now = datetime(2026, 3, 20, 12, tzinfo=UTC)
        self.bucket = cloud.new_bucket() if cloud else None
        self.environment = {"storage": {"landing": "./landing"}}
        if cloud:
            self.environment["storage"]["landing"] = f"gs://{self.bucket.name}"
            self.environment["bigquery"] = cloud.new_settings()
        self.head = {"name": "sandbox", "timezone": "UTC"}
        self.configure()

    def configure(self, timezone=None, **environment):
        self.head["timezone"] = timezone or self.head["timezone"]
        self.environment.update(environment)
        self.write("tabflow.yaml", {**self.head, "environments": {"local": self.environment}})

    def write(self, path, content):
        """Text, bytes, or a dict to be written as YAML."""
        if isinstance(content, dict):
            content = yaml.safe_dump(content, allow_unicode=True, sort_keys=False)
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)

    def table(self, name, columns, sql=None, python=None, **settings):
        stem = name.replace(".", "/")
        self.write(f"{stem}.schema.json", schema_json(columns))
        self.write(f"{stem}.yaml", settings)
        if sql or python:
            self.write(f"{stem}.sql" if sql else f"{stem}.py", sql or python)

    def amend(self, name, **settings):
        """Changes some of a table's settings; None removes one."""
        path = name.replace(".", "/") + ".yaml"
        merged = yaml.safe_load((self.folder / path).read_text()) | settings
        self.write(path, {key: value for key, value in merged.items() if value is not None})

    def deliver(self, path, content):
        """`path` starts under the landing root."""
        if self.bucket:
            self.bucket.blob(path).upload_from_string(content)
        else:
            self.write(f"landing/{path}", content)
            # As if it had been whole for a while, so that automation need not wait for it.
            os.utime(self.folder / "landing" / path, (time.time() - 5,) * 2)

    def remove(self, path):
        if self.bucket:
            self.bucket.blob(path).delete()
        else:
            (self.folder / "landing" / path).unlink()

    def wait(self, **duration):
        self.now += timedelta(**duration)

    def load(self, **options):
        return load_project(self.folder, **options)

    @contextmanager
    def session(self, **options):
        with open_session(self.load(**options), self._tick) as session:
            yield session

    def _tick(self):
        self.now += timedelta(milliseconds=1)
        return self.now

    def run(self, *names, first=None, last=None, reporter=None, **flags):
        """As `tabflow run --json`, but on the test's clock, and calling the steps directly."""
        days = [key_of(day) if day else None for day in (first, last)]
        request = Request(names, *days, **flags)
        with self.session() as session, open_runner(session, request, reporter) as runner:
            runner.reporters.listeners.append(SlaTimer(session))
            return bring_up_to_date(runner, lambda _, work: runner.run_here(work, "test")).to_json()

    def restate(self, name, day, reason):
        """As `tabflow restate --yes` for one day, without the preview or what follows it."""
        note = Restatement(self.now.isoformat(timespec="seconds"), "tester", reason)
        return self.run(name, first=day, last=day, restatement=note)

    def status(self):
        """As `tabflow status --json`, but on the test's clock."""
        with self.session() as session:
            return json.loads(json.dumps(status(session).to_json()))

    def why(self, name, day=None):
        """As `tabflow why --json`, but on the test's clock."""
        with self.session() as session:
            explanation = explain(session, name, key_of(day) if day else None)
            return json.loads(json.dumps(explanation.to_json()))

    def query(self, sql):
        """Rows as tuples of the values that `tabflow query --format json` writes."""
        with self.session() as session, session.warehouse.query(sql) as rows:
            return [tuple(map(json_value, row.values(), rows.schema)) for row in rows.as_dicts()]

    def rows(self, name):
        return sorted(self.query(f"SELECT * FROM {name}"), key=repr)

    def start(self, *arguments, env=None, **options):
        """Starts the real command, which runs on the real clock."""
        options = {"stdin": subprocess.DEVNULL, "encoding": "utf-8", **options}
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        variables = os.environ | (env or {})
        return subprocess.Popen([*TABFLOW, *arguments], cwd=self.folder, env=variables, **options)

    def cli(self, *arguments, exit_code=0, env=None):
        """Runs the command to its end. With `env`, which imports may read, it starts afresh."""
        if env is None:
            done = run_forked(self.folder, arguments)
        else:
            process = self.start(*arguments, env=env)
            output = process.communicate()
            done = subprocess.CompletedProcess(arguments, process.returncode, *output)
        assert done.returncode == exit_code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def cli_json(self, *arguments, exit_code=0, env=None):
        return json.loads(self.cli(*arguments, "--json", exit_code=exit_code, env=env).stdout)


def key_of(day):
    """From "2026-03-02", or from 2 for that day of March 2026."""
    return PartitionKey.parse(f"2026-03-{day:02}" if isinstance(day, int) else day)


def days_in(report, outcome):
    """The tables with days of that outcome, such as "built", and those days of the month."""
    return {
        name: [day if day == "all" else int(day[-2:]) for day in entry[outcome]]
        for name, entry in report["tables"].items()
        if entry[outcome]
    }


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path / "project")


@pytest.fixture(params=["local", "bigquery"])
def anywhere(request, tmp_path):
    """A sandbox on each warehouse in turn."""
    cloud = request.getfixturevalue("google_cloud") if request.param == "bigquery" else None
    return Sandbox(tmp_path / "project", cloud)
