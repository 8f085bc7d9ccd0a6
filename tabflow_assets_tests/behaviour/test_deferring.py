"""An environment with `defer_to` builds what differs, and only reads the rest."""

import pytest

from tabflow_assets.assets.table.drop import drop_environment
from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.poller import Poller
from tabflow_assets_tests.projects.regions import BY_REGION, Branch, lay_out, production_writes
from tabflow_assets_tests.sandbox import days_in


def test_only_what_differs_is_built_and_nothing_is_written_to_production(anywhere):
    prod = lay_out(anywhere, days=2)
    if prod.bucket:
        prod.amend("mart.sales", table=f"{prod.environment['bigquery']['datasets']['mart']}.named")
    prod.run()
    with production_writes(prod) as writes:
        dev = Branch(prod)
        assert days_in(dev.run(), "built") == {}
        assert dev.rows("mart.total") == [(90,)]
        dev.write("mart/sales.sql", BY_REGION.replace("SUM(amount)", "SUM(amount) * 2"))
        assert days_in(dev.run(), "built") == {"mart.sales": [1, 2], "mart.total": ["all"]}
        assert dev.rows("mart.total") == [(180,)]
        with dev.session() as session:
            assert session.warehouse.stored_tables() == ["mart.sales", "mart.total"]
            drop_environment(session)
            assert session.warehouse.stored_tables() == []
            if settings := session.project.environment.bigquery:
                assert not session.warehouse.connection.dataset(*min(settings.own_datasets))
    assert writes.elsewhere
    assert writes.to_production == []


def test_it_follows_production_takes_any_change_of_columns_and_defers_again(sandbox):
    prod = lay_out(sandbox, days=2)
    prod.run()
    dev = Branch(prod)
    dev.write("mart/total.sql", "SELECT COUNT(*) AS amount FROM mart.sales")
    assert days_in(dev.run(), "built") == {"mart.total": ["all"]}
    prod.deliver("orders/2026-03-02.csv", "id,shop,amount,email\n9,a,1,x\n")
    prod.run("mart.sales")
    assert days_in(dev.run(), "built") == {"mart.total": ["all"]}
    assert dev.rows("mart.total") == [(3,)]
    dev.write("mart/total.sql", "SELECT 'none' AS other FROM mart.sales LIMIT 1")
    dev.run()
    assert dev.rows("mart.total") == [("none",)]
    dev.write("mart/total.sql", "SELECT SUM(amount) AS amount FROM mart.sales")
    assert days_in(dev.run(), "built") == {}
    assert dev.rows("mart.total") == [(90,)]
    assert "it is read from local" in str(dev.why("mart.total"))

    dev.write("seeds/shops.csv", "shop,region\na,west\nb,west\n")
    assert list(days_in(dev.run(), "built")) == ["lake.shops", "mart.sales", "mart.total"]


def test_automation_takes_up_a_table_that_production_has_since_changed(sandbox):
    prod = lay_out(sandbox, days=1)
    prod.run()
    dev = Branch(prod)
    with dev.session() as session:
        poller = Poller(session, Request(mode=Mode.AUTOMATIC))
        assert poller.poll()[0].work.names == []
        prod.write("mart/total.sql", "SELECT COUNT(*) AS amount FROM mart.sales")
        prod.run()
        dev.wait(minutes=2)
        assert poller.poll(["mart.total"])[0].work.names == ["mart.total"]


def test_it_exports_extracts_and_refreshes_only_what_it_sets_up_itself(sandbox):
    prod = lay_out(sandbox, days=1)
    prod.configure(storage={"landing": "./landing", "out": "./out"})
    prod.write(
        "exports/sales.yaml", {"table": "mart.sales", "to": "out/{date}", "columns": ["day"]}
    )
    prod.write("fetch.py", "def rows(day):\n    return []\n")
    prod.amend(
        "lake.orders",
        extract={"python": {"file": "fetch.py", "function": "rows"}},
        load={"from": "landing/o/{date}/*"},
    )

    project = Branch(prod, storage={"out": "out/"}, extract=True).load()
    assert (project.exports, project.extractions) == ({}, {})
    assert project.environment.skips_tableau
    own = {"landing": "./mine", "out": "./my-out"}
    assert not Branch(prod, storage=own).load().extractions
    project = Branch(prod, storage=own, extract=True).load()
    assert (len(project.exports), len(project.extractions)) == (1, 1)


@pytest.mark.parametrize(
    ("prod", "dev", "fault"),
    [
        ({}, {"defer_to": "prd"}, 'no other environment "prd"'),
        ({}, {"defer_to": "dev"}, 'no other environment "dev"'),
        ({"defer_to": "dev"}, {}, "itself defers"),
        ({"bigquery": {"project": "p"}}, {}, "both must be local or both BigQuery"),
        (
            {"bigquery": {"project": "p"}},
            {"bigquery": {"project": "p", "datasets": {"mart": "m", "tabflow": "t"}}},
            "would write to p.lake, p.warehouse",
        ),
    ],
)
def test_a_deferral_that_cannot_work_or_would_write_to_production_is_invalid(
    sandbox, prod, dev, fault
):
    environments = {"prod": prod, "dev": {"defer_to": "prod", **dev}}
    sandbox.write("tabflow.yaml", {"name": "x", "environments": environments})
    with pytest.raises(InvalidProject, match=rf"tabflow.yaml.*{fault}"):
        sandbox.load(env="dev")


def test_it_needs_none_of_productions_secrets_and_names_its_dataset_by_a_variable(
    sandbox, monkeypatch
):
    prod = {"bigquery": {"project": "p", "credentials": "${KEY}"}, "state": "${STATE}"}
    dev = {"defer_to": "prod", "bigquery": {"project": "d", "single_dataset": "pr_${PR}"}}
    sandbox.write("tabflow.yaml", {"name": "x", "environments": {"prod": prod, "dev": dev}})
    monkeypatch.setenv("PR", "7")
    project = sandbox.load(env="dev")
    ours, theirs = project.environment.bigquery, project.base.environment.bigquery
    assert str(ours.place_of("mart.sales")) == "d.pr_7.mart__sales"
    assert str(theirs.place_of("mart.sales")) == "p.mart.sales"
    assert (theirs.job_project, theirs.credentials) == ("d", None)
