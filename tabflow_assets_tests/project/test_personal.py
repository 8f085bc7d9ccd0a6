from pathlib import Path

from tabflow_assets.core.partitions import UNPARTITIONED
from tabflow_assets.core.query import Lineage, Origin
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.core.table import Input, PythonSource, SqlSource, Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.project.personal import trace_personal

SQL, PYTHON = SqlSource(""), PythonSource(Path(), "")


def table(name, columns, source=None, reads=None, personal=None):
    schema = tuple(Column(column, ColumnType.STRING) for column in columns.split())
    inputs = {reads: Input()} if reads else {}
    return {
        name: Table(name, schema, TableSettings(personal=personal), UNPARTITIONED, source, inputs)
    }


USERS = table("lake.users", "email os", personal=["EMAIL"])


def test_the_mark_follows_values_across_tables_and_counting_removes_it():
    tables = table("mart.m", "who", SQL, "warehouse.w") | USERS
    tables |= table("warehouse.w", "contact people os", SQL, "lake.users", personal=[])
    lineage = {
        "mart.m": Lineage({"who": (Origin("warehouse.w", "contact", True),)}),
        "warehouse.w": Lineage(
            {
                "contact": (Origin("lake.users", "os", True), Origin("lake.users", "email", True)),
                "people": (Origin("lake.users", "email", False),),
                "os": (Origin("lake.users", "os", True),),
            }
        ),
    }
    traced = trace_personal(tables, lineage)
    assert list(traced["warehouse.w"]) == ["contact"]
    assert traced["mart.m"] == {"who": ("lake.users.email", "warehouse.w.contact", "mart.m.who")}


def test_every_column_of_a_python_table_is_personal_until_its_settings_say_which():
    def traced(personal):
        tables = USERS | table("mart.p", "a b", PYTHON, "lake.users", personal)
        return trace_personal(tables, {})["mart.p"]

    assert traced(None) == {name: ("lake.users.email", f"mart.p.{name}") for name in "ab"}
    assert list(traced(["b"])) == ["b"]
    assert traced([]) == {}


def test_a_python_table_that_reads_nothing_personal_has_no_mark():
    tables = table("lake.ads", "cost") | table("mart.p", "a", PYTHON, "lake.ads")
    assert trace_personal(tables, {}) == {"lake.ads": {}, "mart.p": {}}
