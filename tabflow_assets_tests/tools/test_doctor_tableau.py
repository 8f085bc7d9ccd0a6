from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, refusal, web_page
from tabflow_assets.tools.doctor import diagnose_tableau

pytest_plugins = ["tabflow_assets_tests.servers.tableau"]


def problems(sandbox):
    with sandbox.session() as session:
        findings = list(diagnose_tableau(session))
    assert findings
    return {(f.subject, f.level): f.message for f in findings if f.level != "ok"}


def test_a_sound_site_has_no_problem_and_is_not_changed(sandbox, tableau):
    tableau.configure(quality_warnings=True)
    tableau.publish("sales")
    tableau.define("sales")
    assert problems(sandbox) == {}
    assert (tableau.jobs, tableau.api.warnings) == ([], {})


def test_every_fault_of_the_datasources_is_found_in_one_go(sandbox, tableau):
    tableau.api.accounts.administrator = False
    tableau.faults.always("metadata", InjectedFault(web_page(404)))
    sandbox.table("mart.sales", "day DATE", sql="SELECT DATE '2026-01-01' AS day")
    tableau.publish("scheduled", schedule_minutes=10)
    tableau.publish("suspended", failure_count=5)
    tableau.publish("theirs", owned=False)
    tableau.publish("verified", fields=("Date",))
    for key in ("scheduled", "suspended", "missing"):
        tableau.define(key)
    tableau.define("theirs", incremental=False)
    tableau.define("verified", reads="mart.sales", verify={"field": "Day", "column": "day"})
    expected = {
        ("Tableau jobs", "warning"): "no administrator",
        ("Tableau Metadata API", "warning"): "It is off",
        ("tableau.missing", "error"): "datasources/missing.yaml",
        ("tableau.scheduled", "warning"): "its own schedule (Hourly)",
        ("tableau.suspended", "warning"): "5 times in a row",
        ("tableau.theirs", "warning"): "Someone else owns it",
        ("tableau.verified", "error"): "`verify.field`",
    }
    found = problems(sandbox)
    assert found.keys() == expected.keys()
    assert all(words in found[key] for key, words in expected.items())


def test_a_wrong_secret_is_one_error_after_one_try(sandbox, tableau):
    tableau.define("sales")
    tableau.configure(token_secret="wrong")
    assert list(problems(sandbox)) == [("Tableau sign-in", "error")]
    assert tableau.routes().count("sign_in") == 1


def test_a_connected_app_that_cannot_read_jobs_is_found_before_any_is_started(sandbox, tableau):
    names = dict.fromkeys(["client_id", "secret_id", "username"], tableau.api.accounts.user)
    app = {**names, "secret_value": tableau.secret}
    tableau.configure(token_name=None, token_secret=None, connected_app=app)
    tableau.api.version = "3.24"
    tableau.api.accounts.withheld_scopes = frozenset({"tableau:jobs:read"})
    assert list(problems(sandbox)) == [("Tableau sign-in", "warning"), ("Tableau jobs", "error")]


def test_a_long_pause_is_reported_and_not_waited_for(sandbox, tableau):
    tableau.faults.next("list_content", InjectedFault(refusal("429000", "Retry after 29 minutes")))
    assert "a pause of 29m" in problems(sandbox)["Tableau sign-in", "error"]


def test_a_user_who_is_refused_a_job_is_warned_that_no_refresh_may_count(sandbox, tableau):
    tableau.api.accounts.administrator = False
    tableau.faults.always("read_job", InjectedFault(refusal("403004", "Forbidden")))
    assert "may not read" in problems(sandbox)["Tableau jobs", "warning"]
