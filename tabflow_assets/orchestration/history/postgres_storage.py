"""Dagster's storage in the `state:` database, so that every machine sees the same runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as db

from tabflow_assets.core.errors import TransientError, require_extra
from tabflow_assets.core.project import Project
from tabflow_assets.state.postgres import connection_options, schema_name


@contextmanager
def postgres_storage(project: Project) -> Iterator[dict[str, object]]:
    """Gives the instance's settings. Inside the block no other machine creates the tables."""
    require_extra("dagster_postgres", "postgres", "`state`")
    assert project.environment.state is not None
    schema = f"{schema_name(project.name, project.env_name)}_dagster"
    url = _url(project.environment.state.get_secret_value(), schema)
    # By name, since the UI shows the settings, and dagster.yaml is on disk.
    variable = schema.upper()
    os.environ[variable] = url.render_as_string(hide_password=False)
    engine = db.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=db.NullPool)
    try:
        with engine.connect() as connection:
            connection.execute(db.select(db.func.pg_advisory_lock(db.func.hashtext(schema))))
            if not db.inspect(connection).has_schema(schema):
                connection.execute(db.schema.CreateSchema(schema))
            yield {"storage": {"postgres": {"postgres_url": {"env": variable}}}}
    except db.exc.DBAPIError as error:
        cause = str(error.orig).strip().splitlines()[0]
        raise TransientError(
            f"Dagster's tables cannot be set up in the `state` database: {cause}. "
            f"Check that it is up, and that its user may create the schema {schema}."
        ) from None


def _url(state: str, schema: str) -> db.URL:
    options = connection_options(state)
    options["options"] = f"{options.get('options', '')} -csearch_path={schema}".strip()
    user, password, database = (options.pop(key, None) for key in ("user", "password", "dbname"))
    return db.URL.create("postgresql+psycopg2", user, password, database=database, query=options)
