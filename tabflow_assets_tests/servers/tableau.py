"""A sandbox project whose `tableau` section names a simulator."""

import pytest

from tabflow_assets.assets.datasource.simulator.server import serve
from tabflow_assets.assets.datasource.simulator.site import Published, Site


class TableauSite:
    def __init__(self, sandbox, simulator):
        self.sandbox, self.simulator = sandbox, simulator
        self.site, self.faults, self.api = simulator.site, simulator.faults, simulator.api
        self.secret = simulator.api.accounts.secret
        self.settings = {"server": simulator.url, "token_name": simulator.api.accounts.user}
        sandbox.write(".env", f"TABLEAU_TOKEN={self.secret}\n")
        self.configure(token_secret="${TABLEAU_TOKEN}", poll_interval="50ms", retry_delay="20ms")

    def configure(self, **settings):
        self.settings.update(settings)
        self.sandbox.configure(tableau=self.settings)

    def publish(self, name, *project, **details):
        self.site.content.append(Published(name, project or ("Default",), **details))
        return self.site.content[-1]

    def define(self, key, **settings):
        self.sandbox.write(f"datasources/{key}.yaml", {"name": key, **settings})

    @property
    def jobs(self):
        return list(self.site.jobs.values())

    def routes(self):
        return [visit.route for visit in self.simulator.visits]


@pytest.fixture
def tableau(sandbox):
    with serve(Site()) as simulator:
        yield TableauSite(sandbox, simulator)
