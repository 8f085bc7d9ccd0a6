"""`tabflow schema infer`, as a user runs it."""

import json

REPORT = "Report\n\nCampaign ID;Cost\n007;1.234,5\n008;NA\n"


def test_the_schema_alone_goes_to_standard_output(tmp_path, sandbox):
    sample = tmp_path / "report [1].csv"
    sample.write_text(REPORT)
    result = sandbox.cli("schema", "infer", str(sample))
    drafted = [(column["name"], column["type"]) for column in json.loads(result.stdout)]
    assert drafted == [("campaign_id", "STRING"), ("Cost", "NUMERIC")]
    assert "Campaign ID: campaign_id" in result.stderr


def test_a_written_draft_loads_its_samples_and_is_never_overwritten(sandbox):
    sandbox.deliver("ads/dt=2026-03-18/a.csv", REPORT)
    sandbox.deliver("ads/dt=2026-03-18/_SUCCESS", "")
    sandbox.cli("schema", "infer", "landing/ads", "--table", "lake.ads")
    sandbox.run()
    assert sandbox.rows("lake.ads") == [
        ("2026-03-18", "007", "1234.5"),
        ("2026-03-18", "008", None),
    ]
    again = sandbox.cli("schema", "infer", "landing/ads", "--table", "ads", exit_code=2)
    assert "already exists" in again.stderr


def test_samples_may_lie_in_a_storage_root(sandbox):
    sandbox.configure(storage={"inbox": "./elsewhere"})
    sandbox.write("elsewhere/ads/a.csv", REPORT)
    assert "from: inbox/ads/*.csv" in sandbox.cli("schema", "infer", "inbox/ads").stderr
    assert "No file matches" in sandbox.cli("schema", "infer", "inbox/none", exit_code=2).stderr
