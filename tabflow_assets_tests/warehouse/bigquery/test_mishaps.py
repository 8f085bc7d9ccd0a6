"""Moments at which a day could be taken for empty."""

from contextlib import suppress
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pytest

from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.warehouse.bigquery import queries, stage
from tabflow_assets_tests.projects.orders_and_totals import migrate


def test_nothing_is_published_after_an_unexpected_error_lost_spooled_rows(orders, monkeypatch):
    orders.proxy.intercept_once("load", lambda request: (200, ["no job"]))

    def rows(record):
        return [pa.RecordBatch.from_pylist([{"day": record.day.value, "id": 7}])]

    with orders.session() as session:
        table = session.project.tables["lake.orders"]
        (first,) = session.warehouse.records([table])[table.name].values()
        second = replace(first, day=PartitionKey.of(date(2026, 1, 2)))
        with session.warehouse.stage(table, "test") as staged:
            staged.add_rows(first, rows(first))
            monkeypatch.setattr(stage, "SPOOLED_BYTES_PER_LOAD", 1)
            with suppress(Exception):
                staged.add_rows(second, rows(second))
            with pytest.raises(TransientError, match="unexpected"):
                staged.publish([first])

    assert orders.ids() == [1]


def test_a_reader_between_a_swaps_renames_waits_and_never_sees_no_rows(orders, monkeypatch):
    seen = []

    def read():
        try:
            seen.append(orders.dicts("SELECT COUNT(*) AS n FROM lake.orders"))
        except TransientError as error:
            seen.append(str(error))

    def come_back(request):
        if "swap-lake-orders" in request.path:
            orders.proxy.intercept = lambda request: None
            orders.sql("ALTER TABLE {lake}.away RENAME TO orders")

    def read_in_the_gap(request):
        orders.sql("ALTER TABLE {lake}.orders RENAME TO away")
        with monkeypatch.context() as impatient:
            impatient.setattr(queries, "SWAP_PATIENCE_SECONDS", 0)
            read()
        orders.proxy.intercept = come_back
        read()

    orders.define_orders("day DATE, id STRING")
    orders.proxy.intercept_once("swap", read_in_the_gap)
    migrate(orders)

    assert "lake.orders is being migrated" in seen[0]
    assert seen[1] == [{"n": 1}]
