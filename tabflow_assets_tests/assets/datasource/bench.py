"""A project, a state database and the simulator, wired as a run wires them."""

from contextlib import contextmanager
from datetime import date
from zoneinfo import ZoneInfo

from tabflow_assets.assets.datasource.queue import open_queue
from tabflow_assets.assets.datasource.simulator.site import Published, Rows
from tabflow_assets.assets.datasource.state import RefreshHistory
from tabflow_assets.assets.datasource.tableau.client import Totals
from tabflow_assets.core.environment import Environment
from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import Datasource, DatasourceSettings

QUICK = {"poll_interval": "30ms", "retry_delay": "20ms"}
FOREVER = 3600


class Tables:
    """One table, of one day."""

    def __init__(self):
        self.published = "v1"
        self.days = [Rows(120, date(2026, 3, 14))]

    def version(self, datasource):
        return self.published if datasource.reads else ""

    def records(self, datasource):
        return {}

    def measure(self, datasource, since=None):
        (day,) = self.days
        return Totals(*day)

    def measure_days(self, datasource, after):
        return [self.measure(datasource)]


class Bench:
    def __init__(self, simulator, state, folder):
        self.simulator, self.state, self.folder = simulator, state, folder
        self.site, self.faults, self.api = simulator.site, simulator.faults, simulator.api
        self.tables = Tables()
        self.datasources, self.declared_tables, self.events = {}, {}, []
        self.settings = dict(QUICK)

    def publish(self, name, define=None, **details):
        """Puts it on the site, and defines it in the project as `tableau.NAME`."""
        details = {"fields": ("Day",), "source": lambda after: self.tables.days, **details}
        content = Published(name, **details)
        self.site.content.append(content)
        self.define(name, **{"name": name, "kind": content.kind, **(define or {})})
        return content

    def publish_many(self, count, **details):
        return [self.publish(f"d{number}", **details) for number in range(count)]

    def define(self, key, **settings):
        settings = DatasourceSettings.model_validate({"reads": "mart.sales", **settings})
        self.datasources[key] = Datasource(f"tableau.{key}", settings)

    @property
    def project(self):
        environment = Environment(tableau=self.simulator.settings(**self.settings))
        datasources = {datasource.name: datasource for datasource in self.datasources.values()}
        zone = ZoneInfo("UTC")
        return Project(self.folder, "t", zone, "t", environment, self.declared_tables, datasources)

    @contextmanager
    def running(self, *keys, only_if_due=False):
        with open_queue(self.project, self.state, self.tables, self.events.append) as queue:
            chosen = [self.datasources[key] for key in keys or self.datasources]
            queue.submit(chosen, only_if_due=only_if_due)
            yield queue

    def refresh(self, *keys, only_if_due=False):
        with self.running(*keys, only_if_due=only_if_due) as queue:
            return outcomes_of(queue)

    def refresh_one(self, *keys, only_if_due=False):
        (outcome,) = self.refresh(*keys, only_if_due=only_if_due).values()
        return outcome

    def history(self, key):
        return RefreshHistory(self.state).state_of(f"tableau.{key}")

    def visits(self, route):
        return [visit for visit in self.simulator.visits if visit.route == route]

    @property
    def jobs(self):
        return list(self.site.jobs.values())

    def said(self, words):
        return [event for event in self.events if words in event.message]


def outcomes_of(queue):
    return {outcome.name.removeprefix("tableau."): outcome for outcome in queue.finish()}


def statuses(outcomes):
    return {outcome.status for outcome in outcomes.values()}
