"""The warehouse and Tableau as Dagster resources, for Tabflow's assets and for a user's own.

They have no config, since `tabflow.yaml` says where both are, for the command line too.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, cast

import dagster as dg

from tabflow_assets.assets import open_session
from tabflow_assets.core.errors import TabflowError, UsageError
from tabflow_assets.core.project import Project
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.asset import Facts
from tabflow_assets.engine.runner import open_runner
from tabflow_assets.engine.session import Session

if TYPE_CHECKING:
    import pandas as pd
    from google.cloud import bigquery

    from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse


class WarehouseResource(dg.ConfigurableResource[Any]):
    """The environment's tables, in BigQuery or in local files. It runs BigQuery SQL on either."""

    project: dg.ResourceDependency[Project]

    def session(self) -> AbstractContextManager[Session]:
        return open_session(self.project)

    def query(self, sql: str) -> "pd.DataFrame":
        """The rows of a read-only query that names tables as `mart.sales`."""
        from tabflow_assets.ingest.frames import to_dataframe

        with as_step_failure(), self.session() as session, session.warehouse.query(sql) as rows:
            return to_dataframe(rows.batches, rows.schema)

    @contextmanager
    def get_client(self) -> Iterator["bigquery.Client"]:
        """A client with the environment's credentials, like that of `BigQueryResource`."""
        if self.project.environment.bigquery is None:
            raise dg.Failure(f"{self.project.env_name} has no `bigquery`. Use `query` instead.")
        with self.session() as session:
            yield cast("BigQueryWarehouse", session.warehouse).connection.client


class TableauResource(dg.ConfigurableResource[Any]):
    """The environment's Tableau site, or the simulator. Its refreshes share one cap on jobs."""

    project: dg.ResourceDependency[Project]

    def refresh(self, *names: str) -> None:
        """Refreshes these datasources, due or not, and waits until each is verified."""
        with as_step_failure(), open_session(self.project) as session:
            if not names or not session.graph.queued.issuperset(names):
                raise UsageError(f"Name some of {', '.join(sorted(session.graph.queued))}.")
            with open_runner(session, Request(names, mode=Mode.REFRESH)) as runner:
                errors = [result.error for result in runner.finish_jobs(names) if result.error]
        if errors:
            raise dg.Failure("\n".join(errors))

    def observe(self, names: Sequence[str]) -> Mapping[str, Facts]:
        """How these datasources stand on the site now, whoever refreshed them."""
        with as_step_failure(), open_session(self.project) as session:
            kinds = session.graph.by_kind(names)
            monitors = filter(None, (kind.monitor(self.project) for kind in kinds))
            looks = (monitor.look(session, {})[0] for monitor in monitors)
            return {name: facts for look in looks for name, facts in look.items() if name in names}


@contextmanager
def as_step_failure() -> Iterator[None]:
    """Our errors say all that there is to say, so the UI shows them without a chain of causes."""
    try:
        yield
    except TabflowError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
