import gc
import os
from pathlib import Path

from hypothesis import HealthCheck, settings

# Set before any client is imported, and inherited by every process that a test starts.
os.environ.update(
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    DAGSTER_DISABLE_TELEMETRY="1",
    NO_PROXY="127.0.0.1,localhost",
)
for name in ("TABFLOW_PROJECT", "TABFLOW_ENV", "DAGSTER_HOME", "GOOGLE_APPLICATION_CREDENTIALS"):
    os.environ.pop(name, None)

pytest_plugins = [
    "tabflow_assets_tests.sandbox",
    "tabflow_assets_tests.servers.google",
    "tabflow_assets_tests.servers.mariadb",
    "tabflow_assets_tests.servers.postgres",
    "tabflow_assets_tests.servers.s3",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# As in the command: most objects are modules, which the collector would scan again and again.
gc.set_threshold(200_000)

# The fixtures that start a server, and the parameters with which others ask for one.
SERVERS = {"google_emulators", "postgres", "mariadb", "s3", "bigquery"}
# The tests that start processes, go through Dagster, or build project after project. They go
# first, in this order, so that no worker is left alone with a long file at the end.
SLOW = (
    "orchestration/host/",
    "warehouse/bigquery/",
    "assets/table/",
    "orchestration/",
    "released/",
    "docs/",
    "behaviour/",
    "cli/",
    "monitoring/",
    "assets/export/",
    "assets/extraction/",
    "sql/analysis/test_batching_soundness.py",
    "sql/analysis/test_reads_soundness.py",
    "sql/local/test_reference_answers.py",
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out servers and slow tests")
    parser.addoption("--thorough", action="store_true", help="add the tests that are marked so")


def needs_server(item):
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return not SERVERS.isdisjoint([*item.fixturenames, *(v for v in values if isinstance(v, str))])


def turn(item):
    path = item.path.relative_to(Path(__file__).parent).as_posix()
    return next((n for n, start in enumerate(SLOW) if path.startswith(start)), len(SLOW))


def is_wanted(config, item):
    if config.getoption("quick"):
        return turn(item) == len(SLOW) and not needs_server(item)
    if config.getoption("thorough") or not item.get_closest_marker("thorough"):
        return True
    # Of a test for both warehouses, the local case is cheap.
    return hasattr(item, "callspec") and not needs_server(item)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(config, item)])
    items[:] = sorted((item for item in items if is_wanted(config, item)), key=turn)
