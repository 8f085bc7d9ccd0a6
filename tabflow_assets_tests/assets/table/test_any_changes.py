"""Any sequence of schema changes keeps every value that was not dropped on purpose."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tabflow_assets.assets.table.migrate import undo
from tabflow_assets.core.errors import UsageError
from tabflow_assets_tests.projects.orders_and_totals import define_orders, migrate
from tabflow_assets_tests.sandbox import Sandbox

READ_AS = {"INT64": int, "STRING": str, "NUMERIC": int, "FLOAT64": float}
EXACT_IN_A_FLOAT = 2**53


@dataclass(frozen=True)
class Expected:
    """A column, whose values are whole numbers in whichever type."""

    name: str
    values: tuple
    type: str = "INT64"
    mode: str = ""

    def as_read(self, row):
        value = self.values[row]
        found = [] if value is None else [READ_AS[self.type](value)]
        return found if self.mode == "*" else next(iter(found), None)


def changed(data, columns, fresh):
    """The next columns, their settings, and whether the change must be refused."""
    kind = data.draw(st.sampled_from(["retype", "mode", "rename", "add", "fill", "drop", "move"]))
    index = data.draw(st.integers(0, len(columns) - 1))
    old, others = columns[index], columns[:index] + columns[index + 1 :]
    if kind == "add":
        return [*columns, Expected(fresh, (None,) * 3)], {}, False
    if kind == "fill":
        return (
            [*columns, Expected(fresh, (0, 10, 20), mode="!")],
            {fresh: {"fill": "id * 10"}},
            False,
        )
    if kind == "drop":
        return others or columns, {}, False
    if kind == "rename":
        return [*others, replace(old, name=fresh)], {fresh: {"renamed_from": old.name}}, False
    if kind == "mode":
        mode = data.draw(st.sampled_from(["", "!", "*"]))
        return [*others, replace(old, mode=mode)], {}, mode == "!" and None in old.values
    if kind == "retype":
        new = data.draw(st.sampled_from(list(READ_AS)))
        rounds = new == "FLOAT64" and EXACT_IN_A_FLOAT + 1 in old.values
        return [*others, replace(old, type=new)], {}, rounds
    return [old, *others], {}, False


def declare(box, columns, column_settings=None):
    schema = "".join(f", {column.name} {column.type}{column.mode}" for column in columns)
    define_orders(box, f"day DATE!, id INT64!{schema}", columns=column_settings or {})


def assert_holds(box, columns):
    names = ", ".join(column.name for column in columns)
    with box.session() as session:
        sql = f"SELECT {names} FROM lake.orders ORDER BY id"
        with session.warehouse.query(sql) as rows:
            found = [list(row.values()) for row in rows.as_dicts()]
    assert found == [[column.as_read(row) for column in columns] for row in range(3)]


@settings(max_examples=6)
@given(st.data())
def test_no_sequence_of_changes_loses_a_value(data):
    value = st.one_of(st.integers(-999, 999), st.sampled_from([None, EXACT_IN_A_FLOAT + 1]))
    columns = [Expected(name, data.draw(st.tuples(value, value, value))) for name in "ab"]
    with tempfile.TemporaryDirectory() as folder:
        box = Sandbox(Path(folder))
        declare(box, columns)
        for day, rows in ((1, [0, 1]), (2, [2])):
            lines = [f"{row},{columns[0].values[row]},{columns[1].values[row]}" for row in rows]
            text = "\n".join(["id,a,b", *lines]).replace("None", "")
            box.deliver(f"orders/2026-03-0{day}/a.csv", text)
        box.run()
        for day in (1, 2):
            box.remove(f"orders/2026-03-0{day}/a.csv")

        for step in range(6):
            wanted, column_settings, must_refuse = changed(data, columns, f"c{step}")
            declare(box, wanted, column_settings)
            try:
                migrated = any(applied.migrated for applied in migrate(box))
            except UsageError:
                assert must_refuse
            else:
                assert not must_refuse
                assert_holds(box, wanted)
                if migrated and data.draw(st.integers(0, 4)) == 4:
                    with box.session() as session:
                        undo(session, session.project.tables["lake.orders"])
                else:
                    columns = wanted
            declare(box, columns)
            assert not box.run()["errors"]
            assert_holds(box, columns)
