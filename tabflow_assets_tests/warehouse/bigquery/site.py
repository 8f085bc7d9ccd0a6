"""A sandbox on the emulators, behind a proxy, with a view of what other tools would see."""

import copy
import shutil

from tabflow_assets.core.request import Request
from tabflow_assets.engine.runner import bring_up_to_date, open_runner
from tabflow_assets_tests.sandbox import Sandbox, days_in
from tabflow_assets_tests.servers.bigquery_rules import BigQueryRules

DAYS = {"column": "day", "start": "2026-01-01", "end": "2026-01-03"}


def columns(spec):
    """From text such as `day DATE, id INT64 REQUIRED`, to nest or to add to."""
    keys = ("name", "type", "mode")
    return [dict(zip(keys, column.split(), strict=False)) for column in spec.split(",")]


class Site(Sandbox):
    def __init__(self, folder, cloud, proxy):
        super().__init__(folder, cloud)
        self.client, self.proxy = cloud.bigquery(), proxy
        self.set_bigquery(endpoint=proxy.url)

    def set_bigquery(self, **settings):
        self.configure(bigquery=self.environment["bigquery"] | settings)

    def follow_bigquerys_rules(self, bytes_per_value=0):
        """From now on the proxy adds expiry, dated partitions, refusals and bytes billed."""
        rules = self.proxy.rules = BigQueryRules(self.proxy.upstream, lambda: self.now)
        rules.bytes_per_value = bytes_per_value
        return rules

    def define_orders(self, schema="day DATE, id INT64", **settings):
        usual = {"load": {"from": "landing/orders/{date}/*"}, "partition": DAYS}
        self.table("lake.orders", schema, **usual | settings)

    def deliver_day(self, day, content, name="a.csv"):
        self.deliver(f"orders/2026-01-{day:02}/{name}", content)

    def dataset(self, key):
        return self.environment["bigquery"]["datasets"][key]

    def stored(self, name):
        layer, _, rest = name.partition(".")
        return self.client.get_table(f"{self.dataset(layer)}.{rest}")

    def sql(self, text):
        """Runs it as another tool would. `{lake}` stands for that dataset."""
        text = text.format(**self.environment["bigquery"]["datasets"])
        return [tuple(row) for row in self.client.query_and_wait(text, job_retry=None)]

    def ids(self):
        return sorted(row["id"] for row in self.client.list_rows(self.stored("lake.orders")))

    def teammate(self):
        """The same project in another folder, with no state."""
        other = copy.copy(self)
        other.folder = self.folder.with_name("teammate")
        shutil.copytree(self.folder, other.folder, ignore=shutil.ignore_patterns(".tabflow"))
        return other

    def outcome(self, name):
        """Of one table, in a run of everything."""
        with self.session() as session, open_runner(session, Request()) as runner:
            report = bring_up_to_date(runner, lambda _, work: runner.run_here(work, "test"))
        return report.results[name]

    def built(self):
        """The days of the month that a run built of each table. Nothing may fail."""
        report = self.run()
        assert report["errors"] == []
        return days_in(report, "built")

    def failure(self, name):
        (message,) = [error["message"] for error in self.run()["errors"] if error["name"] == name]
        return message

    def dicts(self, sql):
        with self.session() as session, session.warehouse.query(sql) as rows:
            return rows.as_dicts()
