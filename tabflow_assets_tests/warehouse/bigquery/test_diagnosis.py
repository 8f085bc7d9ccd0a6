from tabflow_assets.tools.doctor import diagnose_google
from tabflow_assets_tests.servers.google_proxy import proxy_to, refusal


def errors(site):
    with site.session() as session:
        return {f.subject: f.message for f in diagnose_google(session) if f.level == "error"}


def test_a_new_environment_is_healthy_and_is_left_untouched(site):
    site.define_orders()
    site.client.create_dataset(site.dataset("lake"))

    assert errors(site) == {}

    datasets = {dataset.dataset_id for dataset in site.client.list_datasets()}
    assert site.dataset("tabflow") not in datasets
    assert list(site.client.list_tables(site.dataset("lake"))) == []


def test_each_missing_role_is_named(orders, google_cloud, monkeypatch):
    def deny(request):
        if b"tabflow_doctor" in request.body and b"lake_" in request.body:
            return refusal(403, "accessDenied", "Permission bigquery.tables.create denied")
        return (200, {"permissions": []}) if "testIamPermissions" in request.path else None

    orders.proxy.intercept = deny
    with proxy_to(google_cloud.storage_url) as storage:
        storage.intercept = lambda r: (200, {"permissions": []}) if "/iam/" in r.path else None
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", storage.url)
        found = errors(orders)

    assert "roles/bigquery.dataEditor" in found.pop(f"BigQuery dataset {orders.dataset('lake')}")
    assert "roles/bigquery.dataEditor" in found.pop("BigQuery table lake.orders")
    assert "roles/storage.objectViewer" in found.pop("Storage root landing")
    assert found == {}


def test_a_dataset_in_another_location_and_an_absent_external_table_are_errors(site):
    site.client.create_dataset(site.dataset("tabflow"))
    site.table("lake.events", "id INT64", external="absent.events")
    site.set_bigquery(location="EU")

    found = errors(site)

    assert "jobs run in EU" in found[f"BigQuery dataset {site.dataset('tabflow')}"]
    assert "lake/events.yaml" in found["BigQuery table lake.events"]
